/* A profiler's use of MPI_T, on two ranks. Rank 0 prints every variable. */
#include "check.h"

#define OK(call) CHECK((call) == MPI_SUCCESS)

static MPI_T_cvar_handle control(const char *name) {
    int index, count;
    MPI_T_cvar_handle handle;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    return handle;
}

static MPI_T_pvar_handle watch(MPI_T_pvar_session session, const char *name, int class) {
    int index, count;
    MPI_T_pvar_handle handle;
    OK(MPI_T_pvar_get_index(name, class, &index));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    return handle;
}

static unsigned long long value(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
    unsigned long long number;
    OK(MPI_T_pvar_read(session, handle, &number));
    return number;
}

static void exchange(int rank) {
    static char bytes[1000];
    MPI_Sendrecv_replace(bytes, sizeof bytes, MPI_BYTE, 1 - rank, 0, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void print(const char *kind, const char *name, MPI_Datatype type, const void *data) {
    printf("%s %s ", kind, name);
    if (type == MPI_CHAR) puts(data);
    else if (type == MPI_INT) printf("%d\n", *(const int *)data);
    else if (type == MPI_DOUBLE) printf("%g\n", *(const double *)data);
    else printf("%llu\n", *(const unsigned long long *)data);
}

static void print_all(MPI_T_pvar_session session) {
    int total, members, count, unused;
    char name[200];
    MPI_Datatype type;
    OK(MPI_T_cvar_get_num(&total));
    OK(MPI_T_category_get_info(0, NULL, NULL, NULL, NULL, &members, &unused, &unused));
    CHECK(members == total);
    for (int index = 0; index < total; index++) {
        MPI_T_cvar_handle handle;
        OK(MPI_T_cvar_get_info(index, name, &(int){sizeof name}, NULL, &type, NULL, NULL, NULL, NULL, NULL));
        OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
        void *data = calloc(count, 8);
        OK(MPI_T_cvar_read(handle, data));
        print("control", name, type, data);
        free(data);
        OK(MPI_T_cvar_handle_free(&handle));
    }
    OK(MPI_T_pvar_get_num(&total));
    for (int index = 0; index < total; index++) {
        int class;
        OK(MPI_T_pvar_get_info(index, name, &(int){sizeof name}, NULL, &class, &type, NULL, NULL, NULL, NULL, NULL,
                               NULL, NULL));
        unsigned long long data = value(session, watch(session, name, class));
        print("performance", name, type, &data);
    }
    CHECK(MPI_T_pvar_handle_alloc(session, total, NULL, &(MPI_T_pvar_handle){0}, &count) == MPI_T_ERR_INVALID_INDEX);
}

int main(void) {
    int rank, number;
    CHECK(MPI_T_cvar_get_num(&number) == MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &number));
    CHECK(number == MPI_THREAD_MULTIPLE);
    CHECK(MPI_T_cvar_get_num(NULL) == MPI_T_ERR_INVALID);
    CHECK(MPI_T_cvar_get_index("no_such", &number) == MPI_T_ERR_INVALID_NAME);

    char cut[4];
    int room = 0;
    OK(MPI_T_category_get_info(0, cut, &room, NULL, NULL, NULL, NULL, NULL));
    CHECK(room == sizeof "parameters");
    OK(MPI_T_category_get_info(0, cut, &(int){sizeof cut}, NULL, NULL, NULL, NULL, NULL));
    CHECK(!strcmp(cut, "par"));

    MPI_T_cvar_handle most = control("btl_sm_free_list_max");
    OK(MPI_T_cvar_write(most, &(unsigned long){77}));
    CHECK(MPI_T_cvar_write(most, &(unsigned long){0}) == MPI_T_ERR_INVALID);
    CHECK(MPI_T_cvar_write(control("oversubscribed"), "perhaps") == MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_write(control("oversubscribed"), "yes"));

    MPI_T_pvar_session first, second;
    OK(MPI_T_pvar_session_create(&first));
    OK(MPI_T_pvar_session_create(&second));
    MPI_T_pvar_handle all = watch(first, "limpid_btl_sent_bytes_total", MPI_T_PVAR_CLASS_AGGREGATE);
    OK(MPI_T_pvar_start(first, all));
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    CHECK(MPI_T_cvar_write(most, &(unsigned long){78}) == MPI_T_ERR_CVAR_SET_NEVER);

    exchange(rank);
    MPI_T_pvar_handle some = watch(second, "limpid_btl_sent_bytes_total", MPI_T_PVAR_CLASS_AGGREGATE);
    MPI_T_pvar_handle level = watch(second, "limpid_free_list_limit{btl=\"sm\",list=\"eager\"}", MPI_T_PVAR_CLASS_LEVEL);
    CHECK(value(second, level) == 77 && MPI_T_pvar_start(second, level) == MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK(MPI_T_pvar_reset(second, level) == MPI_T_ERR_PVAR_NO_WRITE);
    OK(MPI_T_pvar_start(second, MPI_T_PVAR_ALL_HANDLES));
    exchange(rank);
    OK(MPI_T_pvar_stop(second, some));
    exchange(rank);
    unsigned long long taken;
    OK(MPI_T_pvar_readreset(second, some, &taken));
    CHECK(taken == 1000 && value(second, some) == 0 && value(first, all) == 3000);
    CHECK(MPI_T_pvar_read(first, some, &taken) == MPI_T_ERR_INVALID_HANDLE);
    if (rank == 0) print_all(second);

    MPI_Finalize();
    CHECK(value(first, all) >= 3000);
    OK(MPI_T_pvar_session_free(&first));
    CHECK(first == MPI_T_PVAR_SESSION_NULL && MPI_T_pvar_start(first, all) == MPI_T_ERR_INVALID_SESSION);
    OK(MPI_T_finalize());
    CHECK(MPI_T_finalize() == MPI_T_ERR_NOT_INITIALIZED);
}
