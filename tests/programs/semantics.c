/* Corners of the standard that the outside programs do not reach. Two ranks or more. */
#include <stddef.h>

#include "check.h"

static int rank, ranks, next, previous;

static void empty_statuses(void) {
    MPI_Request none = MPI_REQUEST_NULL;
    MPI_Status status;
    int count, index, flag;
    for (int turn = 0; turn < 10; turn++) {
        int call = turn % 5;
        if (turn == 5) MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, WORLD, &none);
        memset(&status, 0x55, sizeof status);
        if (call == 4) MPI_Request_get_status(none, &flag, &status);
        if (call == 0) MPI_Wait(&none, &status);
        if (call == 1) MPI_Test(&none, &flag, &status);
        if (call == 2) MPI_Waitany(1, &none, &index, &status);
        if (call == 3) MPI_Waitall(1, &none, &status);
        MPI_Get_count(&status, MPI_INT, &count);
        CHECK(status.MPI_SOURCE == MPI_ANY_SOURCE && status.MPI_TAG == MPI_ANY_TAG && count == 0);
        CHECK(status.MPI_ERROR == MPI_SUCCESS);
    }
    MPI_Request_free(&none);
}

/* An operation outlives the handles of its communicator and datatype. */
static void early_frees(void) {
    enum { N = 30000 };
    int *out = calloc(2 * N, sizeof *out), *in = calloc(2 * N, sizeof *in);
    for (int i = 0; i < 2 * N; i++) out[i] = rank + i;
    MPI_Comm comm;
    MPI_Datatype every_other;
    MPI_Request requests[2];
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_vector(N, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Send_init(out, 1, every_other, next, 0, comm, &requests[0]);
    MPI_Recv_init(in, 1, every_other, previous, 0, comm, &requests[1]);
    MPI_Type_free(&every_other);
    MPI_Comm_free(&comm);
    MPI_Startall(2, requests);
    MPI_Request_free(&requests[0]);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Request_free(&requests[1]);
    for (int i = 0; i < 2 * N; i++) CHECK(in[i] == (i % 2 ? 0 : previous + i));
    MPI_Barrier(WORLD);
    free(out), free(in);
}

static void add_pairs(void *left, void *right, int *count, MPI_Datatype *type) {
    int size = 0;
    MPI_Pack(left, 1, *type, (int[2]){0}, 2 * sizeof(int), &size, MPI_COMM_SELF);
    CHECK(size == 2 * sizeof(int));
    for (int i = 0; i < 2 * *count; i++) ((int *)right)[i] += ((int *)left)[i];
}

static void a_users_operation_sees_a_datatype_that_was_freed(void) {
    MPI_Datatype pair, other;
    MPI_Op add;
    MPI_Request request;
    int sums[2] = {1, rank};
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(add_pairs, 1, &add);
    MPI_Iallreduce(MPI_IN_PLACE, sums, 1, pair, add, WORLD, &request);
    MPI_Type_free(&pair);
    MPI_Op_free(&add);
    MPI_Type_contiguous(3, MPI_INT, &other);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_free(&other);
    CHECK(sums[0] == ranks && sums[1] == ranks * (ranks - 1) / 2);
}

static void absolute_addresses_and_partial_elements(void) {
    struct { char letter; double real; } record = {'a' + rank, rank};
    int number = rank, count;
    MPI_Aint addresses[3];
    MPI_Datatype scattered;
    MPI_Status status;
    MPI_Get_address(&record.letter, &addresses[0]);
    MPI_Get_address(&number, &addresses[1]);
    MPI_Get_address(&record.real, &addresses[2]);
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, addresses, (MPI_Datatype[]){MPI_CHAR, MPI_INT, MPI_DOUBLE}, &scattered);
    MPI_Type_commit(&scattered);
    MPI_Sendrecv_replace(MPI_BOTTOM, 1, scattered, next, 0, previous, 0, WORLD, &status);
    CHECK(record.letter == 'a' + previous && number == previous && record.real == previous);
    MPI_Sendrecv("z", 1, MPI_CHAR, next, 0, MPI_BOTTOM, 1, scattered, previous, 0, WORLD, &status);
    CHECK(record.letter == 'z' && number == previous);
    MPI_Get_count(&status, scattered, &count);
    CHECK(count == MPI_UNDEFINED);
    MPI_Get_elements(&status, scattered, &count);
    CHECK(count == 1);
    MPI_Type_free(&scattered);
}

static int handled;

static void count_error(MPI_Comm *comm, int *code, ...) { handled += *comm != WORLD && class_of(*code) != 0; }

/* A long message for a short buffer, among others, on a communicator that inherited its handler. */
static void truncation(void) {
    enum { N = 50000 };
    int *out = calloc(N, sizeof *out), in[3] = {1, 1, 1};
    MPI_Comm parent, comm;
    MPI_Errhandler handler;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_split(parent, 0, 0, &comm);
    MPI_Comm_free(&parent);
    for (int i = 0; i < 2; i++) {
        MPI_Irecv(&in[i], 1, MPI_INT, previous, i, comm, &requests[i]);
        MPI_Isend(out, i ? N : 1, MPI_INT, next, i, comm, &requests[2 + i]);
    }
    CHECK(MPI_Waitall(4, requests, statuses) == MPI_ERR_IN_STATUS && handled == 1);
    for (int i = 0; i < 4; i++) CHECK(class_of(statuses[i].MPI_ERROR) == (i == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
    CHECK(in[0] == 0 && in[1] == 0 && in[2] == 1);
    MPI_Comm_free(&comm);
    free(out);
}

/* Creations on different parents complete in any order. */
static void overlapping_duplicates(void) {
    MPI_Comm parents[2], copies[2];
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++) MPI_Comm_dup(WORLD, &parents[i]);
    for (int i = 0; i < 2; i++) MPI_Comm_idup(parents[i ^ rank % 2], &copies[i ^ rank % 2], &requests[i]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 2; i++) {
        int least = i + rank;
        MPI_Allreduce(MPI_IN_PLACE, &least, 1, MPI_INT, MPI_MIN, copies[i]);
        CHECK(least == i);
        MPI_Comm_free(&copies[i]), MPI_Comm_free(&parents[i]);
    }
}

static void many_communicators(void) {
    enum { N = 3000 };
    static MPI_Comm comms[N];
    for (int i = 0; i < N; i++) MPI_Comm_dup(i % 100 ? MPI_COMM_SELF : WORLD, &comms[i]);
    for (int i = 0; i < N; i++) MPI_Barrier(comms[i]), MPI_Comm_free(&comms[i]);
}

static MPI_Comm library;

static int reset_library(MPI_Comm comm, int key, void *value, void *state) {
    library = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

/* Once a communicator is disconnected, the buffers of its freed requests are the program's again. */
static void disconnection(int is_exchange) {
    enum { N = 1 << 20 };
    char *out = memset(malloc(N), 1, N), *in = calloc(N, 1);
    MPI_Request request;
    int key;
    MPI_Comm_dup(WORLD, &library);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, reset_library, &key, NULL);
    MPI_Comm_set_attr(library, key, NULL), MPI_Comm_free_keyval(&key);
    if (rank == 0) usleep(50000);
    if (is_exchange) {
        MPI_Isendrecv(out, N, MPI_CHAR, next, 0, in, N, MPI_CHAR, previous, 0, library, &request);
    } else {
        MPI_Isend(out, N, MPI_CHAR, next, 0, library, &request), MPI_Request_free(&request);
        MPI_Irecv(in, N, MPI_CHAR, previous, 0, library, &request);
    }
    MPI_Request_free(&request);
    MPI_Comm_disconnect(&library);
    memset(out, 0, N);
    CHECK(!memchr(in, 0, N));
    free(out), free(in);
}

/* The world's handler is fatal meanwhile. */
static void an_operations_error_goes_to_its_communicator(void) {
    MPI_Comm comm;
    MPI_Request request;
    int data[2] = {0};
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Bsend_init(data, 1, MPI_INT, next, 0, comm, &request);
    CHECK(class_of(MPI_Start(&request)) == MPI_ERR_BUFFER);
    MPI_Request_free(&request);
    MPI_Igather(data, 2, MPI_INT, rank ? NULL : (int[64]){0}, 1, MPI_INT, 0, comm, &request);
    CHECK(class_of(MPI_Wait(&request, MPI_STATUS_IGNORE)) == (rank ? MPI_SUCCESS : MPI_ERR_TRUNCATE));
    MPI_Irecv(data, 1, MPI_INT, rank, 0, comm, &request), MPI_Send((int[2]){0}, 2, MPI_INT, rank, 0, comm);
    MPI_Comm_free(&comm);
    CHECK(class_of(MPI_Wait(&request, MPI_STATUS_IGNORE)) == MPI_ERR_TRUNCATE);
}

static void guided_splits_and_the_names_of_nothing(void) {
    MPI_Comm comm;
    MPI_Info info;
    char name[MPI_MAX_OBJECT_NAME];
    int number;
    char key[MPI_MAX_INFO_KEY + 1] = {0};
    MPI_Info_create(&info), MPI_Info_set(info, memset(key, 'k', MPI_MAX_INFO_KEY), "longest");
    key[MPI_MAX_INFO_KEY] = '!', MPI_Info_get_nthkey(info, 0, key), MPI_Info_free(&info);
    CHECK(key[0] == 'k' && key[MPI_MAX_INFO_KEY] == '!');
    MPI_Info_create(&info), MPI_Info_set(info, "mpi_hw_resource_type", "mpi_shared_memory");
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &comm);
    MPI_Comm_size(comm, &number), MPI_Comm_free(&comm), MPI_Info_free(&info);
    CHECK(number == ranks);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_UNGUIDED, 0, MPI_INFO_NULL, &comm);
    MPI_Comm_get_name(comm, name, &number);
    CHECK(!strcmp(name, "MPI_COMM_NULL"));
    MPI_Type_get_name(MPI_DATATYPE_NULL, name, &number);
    CHECK(!strcmp(name, "MPI_DATATYPE_NULL"));
}

static void an_empty_message_needs_no_datatype(void) {
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(NULL, 0, MPI_DATATYPE_NULL, previous, MPI_ANY_TAG, WORLD, &request);
    MPI_Send(NULL, 0, MPI_DATATYPE_NULL, next, 7, WORLD);
    status.MPI_ERROR = -1;
    MPI_Waitall(1, &request, &status);
    CHECK(status.MPI_TAG == 7 && status.MPI_ERROR == MPI_SUCCESS);
    MPI_Bcast(NULL, 0, MPI_DATATYPE_NULL, 0, WORLD);
    MPI_Alltoallv(NULL, (int[8]){0}, (int[8]){0}, MPI_DATATYPE_NULL, NULL, (int[8]){0}, (int[8]){0}, MPI_DATATYPE_NULL, WORLD);
    MPI_Allgather(NULL, 0, MPI_DATATYPE_NULL, NULL, 0, MPI_DATATYPE_NULL, WORLD);
}

static void a_graph_may_have_no_process_for_a_neighbour(void) {
    int ends[2] = {rank ? previous : MPI_PROC_NULL, next ? next : MPI_PROC_NULL}, got[2] = {-7, -7}, from[2], to[2];
    MPI_Comm line;
    MPI_Dist_graph_create_adjacent(WORLD, 2, ends, MPI_UNWEIGHTED, 2, ends, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &line);
    MPI_Dist_graph_neighbors(line, 2, from, MPI_UNWEIGHTED, 2, to, MPI_UNWEIGHTED);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, got, 1, MPI_INT, line);
    for (int i = 0; i < 2; i++)
        CHECK(from[i] == ends[i] && to[i] == ends[i] && got[i] == (ends[i] == MPI_PROC_NULL ? -7 : ends[i]));
    MPI_Comm_free(&line);
}

static int free_key(MPI_Comm comm, int key, void *value, void *state) { return MPI_Comm_free_keyval(&key); }

static void a_key_lasts_while_it_is_attached(void) {
    MPI_Comm copies[2];
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_key, &key, NULL);
    for (int i = 0; i < 2; i++) MPI_Comm_dup(WORLD, &copies[i]), MPI_Comm_set_attr(copies[i], key, NULL);
    for (int i = 0; i < 2; i++) CHECK(MPI_Comm_free(&copies[i]) == MPI_SUCCESS);
}

static intptr_t deleted;

/* Libraries hang their clean-up on MPI_COMM_SELF. It runs newest first, while MPI still works. */
static int clean_up(MPI_Comm comm, int key, void *value, void *state) {
    int finalized;
    MPI_Finalized(&finalized);
    CHECK(!finalized && comm == MPI_COMM_SELF);
    deleted = 10 * deleted + (intptr_t)value;
    return MPI_Barrier(WORLD);
}

/* Rank 0 never has to wait in these loops, and must move messages all the same. */
static void loops_that_never_wait(void) {
    int word = 0, is_cancelled = rank == 0, has_sent = 0, all_know = 0;
    MPI_Request message, sum;
    MPI_Status status;
    MPI_Barrier(WORLD);
    if (rank == 1) usleep(10000), MPI_Send(&word, 1, MPI_INT, 0, 77, WORLD);
    while (is_cancelled) {
        MPI_Irecv(&word, 1, MPI_INT, 1, 77, WORLD, &message);
        MPI_Cancel(&message), MPI_Wait(&message, &status), MPI_Test_cancelled(&status, &is_cancelled);
    }

    if (rank == 0) MPI_Irecv(&word, 1, MPI_INT, 1, 78, WORLD, &message);
    for (int turn = 0; !all_know; turn++) {
        if (rank == 0) usleep(1000);
        if (rank == 1 && turn == 10) MPI_Issend(&word, 1, MPI_INT, 0, 78, WORLD, &message);
        if (rank == 1 && turn >= 10) MPI_Test(&message, &has_sent, MPI_STATUS_IGNORE);
        MPI_Iallreduce(&has_sent, &all_know, 1, MPI_INT, MPI_MAX, WORLD, &sum), MPI_Wait(&sum, MPI_STATUS_IGNORE);
    }
    if (rank == 0) MPI_Wait(&message, MPI_STATUS_IGNORE);
}

/* Rank 0 probes only to make progress, while it polls its memory. The probe succeeds, on a message that it leaves. */
static void a_probe_that_succeeds_makes_progress(void) {
    int word = 0, found, *flag;
    MPI_Request message;
    MPI_Win win;
    MPI_Win_allocate(sizeof *flag, 1, MPI_INFO_NULL, WORLD, &flag, &win);
    *flag = 0;
    MPI_Win_lock_all(0, win), MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Irecv(&word, 1, MPI_INT, 1, 80, WORLD, &message), MPI_Probe(1, 79, WORLD, MPI_STATUS_IGNORE);
        while (!*(volatile int *)flag) MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
        MPI_Wait(&message, MPI_STATUS_IGNORE), MPI_Recv(NULL, 0, MPI_INT, 1, 79, WORLD, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        MPI_Send(NULL, 0, MPI_INT, 0, 79, WORLD), usleep(10000), MPI_Ssend(&word, 1, MPI_INT, 0, 80, WORLD);
        MPI_Put(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    }
    MPI_Win_unlock_all(win), MPI_Win_free(&win);
}

/* Programs count on this, though MPI does not promise it. */
static void one_probe_sees_what_was_sent_before_a_barrier(void) {
    for (int round = 0, found; round < 40; round++) {
        for (int tag = 1; tag <= 2 && rank == 1; tag++) MPI_Send(NULL, 0, MPI_INT, 0, tag, WORLD);
        if (rank == 0) usleep(200);
        MPI_Barrier(WORLD);
        if (rank == 0) MPI_Iprobe(1, 2, WORLD, &found, MPI_STATUS_IGNORE), CHECK(found);
        for (int tag = 1; tag <= 2 && rank == 0; tag++) MPI_Recv(NULL, 0, MPI_INT, 1, tag, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
    }
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &ranks);
    next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    empty_statuses(), early_frees(), a_users_operation_sees_a_datatype_that_was_freed();
    absolute_addresses_and_partial_elements(), truncation(), overlapping_duplicates(), many_communicators();
    disconnection(0), disconnection(1), a_key_lasts_while_it_is_attached();
    an_empty_message_needs_no_datatype(), a_graph_may_have_no_process_for_a_neighbour();
    an_operations_error_goes_to_its_communicator(), guided_splits_and_the_names_of_nothing();
    loops_that_never_wait(), a_probe_that_succeeds_makes_progress();
    one_probe_sees_what_was_sent_before_a_barrier();
    for (intptr_t value = 1; value <= 2; value++) {
        int key;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, clean_up, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)value);
        MPI_Comm_free_keyval(&key);
    }
    MPI_Finalize();
    CHECK(deleted == 21);
    return 0;
}
