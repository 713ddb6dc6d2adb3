/* Arguments that are well formed but wrong. Each must give its class, and a message that names it. Two ranks. */
#include <limits.h>

#include "check.h"

#define REFUSED(class, argument, call) refused(__LINE__, MPI_ERR_##class, argument, #call, call)
#define INTS(...) ((int[]){__VA_ARGS__})

static void refused(int line, int class, const char *argument, const char *call, int code) {
    char text[MPI_MAX_ERROR_STRING];
    int len;
    MPI_Error_string(code, text, &len);
    size_t name = strcspn(call, "(");
    if (class_of(code) != class || strncmp(text, call, name) || !strstr(text + name, argument))
        fail(__FILE__, line, text);
}

static int rank, data[8], n;
static MPI_Comm comm;
static MPI_Group group;
static MPI_Datatype type;
static MPI_Request request;

static void messages(void) {
    REFUSED(RANK, "dest", MPI_Send(data, 1, MPI_INT, 2, 0, WORLD));
    REFUSED(RANK, "dest", MPI_Send(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD));
    REFUSED(TAG, "tag", MPI_Send(data, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD));
    REFUSED(BUFFER, "buf", MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD));
    REFUSED(BUFFER, "buffer", MPI_Bsend(data, 1, MPI_INT, 0, 0, WORLD));
    REFUSED(BUFFER, "buffer", MPI_Buffer_attach(NULL, 100));
    REFUSED(COUNT, "count", MPI_Send_c(data, LLONG_MAX, MPI_INT, 0, 0, WORLD));
    REFUSED(RANK, "source", MPI_Probe(2, 0, WORLD, MPI_STATUS_IGNORE));
    REFUSED(ARG, "status", MPI_Get_count(MPI_STATUS_IGNORE, MPI_INT, &n));

    MPI_Irecv(data, 1, MPI_INT, rank, 0, WORLD, &request);
    MPI_Request stale = request;
    REFUSED(REQUEST, "request", MPI_Start(&request));
    REFUSED(REQUEST, "request", MPI_Grequest_complete(request));
    MPI_Send(data + 1, 2, MPI_INT, rank, 0, WORLD);
    REFUSED(TRUNCATE, "count", MPI_Wait(&request, MPI_STATUS_IGNORE));
    REFUSED(REQUEST, "request", MPI_Request_get_status(stale, &n, MPI_STATUS_IGNORE));
    REFUSED(REQUEST, "request", MPI_Cancel(&stale));
    REFUSED(REQUEST, "request", MPI_Wait(&stale, MPI_STATUS_IGNORE));
    REFUSED(REQUEST, "request", MPI_Request_free(&request));
    REFUSED(REQUEST, "request", MPI_Cancel(&request));
    MPI_Request junk[] = {MPI_REQUEST_NULL, (MPI_Request)0x7654321};
    REFUSED(REQUEST, "array_of_requests", MPI_Waitany(2, junk, &n, MPI_STATUS_IGNORE));
    REFUSED(REQUEST, "array_of_requests", MPI_Waitall(2, junk, MPI_STATUSES_IGNORE));
}

static void datatypes(void) {
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    REFUSED(TYPE, "datatype", MPI_Send(data, 1, type, 0, 0, WORLD));
    MPI_Datatype stale = type;
    MPI_Type_free(&type);
    REFUSED(TYPE, "datatype", MPI_Type_size(stale, &n));
    REFUSED(TYPE, "datatype", MPI_Type_free(&(MPI_Datatype){MPI_INT}));
    REFUSED(ARG, "extent", MPI_Type_contiguous_c(LLONG_MAX, MPI_INT, &type));
    REFUSED(ARG, "array_of_blocklengths", MPI_Type_indexed(1, INTS(-1), INTS(0), MPI_INT, &type));
    REFUSED(ARG, "array_of_starts",
            MPI_Type_create_subarray(1, INTS(4), INTS(3), INTS(2), MPI_ORDER_C, MPI_INT, &type));
    REFUSED(ARG, "order", MPI_Type_create_subarray(1, INTS(4), INTS(3), INTS(0), 0, MPI_INT, &type));
    REFUSED(ARG, "position", MPI_Pack(data, 2, MPI_INT, data + 4, 4, INTS(0), WORLD));
    REFUSED(TRUNCATE, "position", MPI_Unpack(data, 4, INTS(0), data + 4, 2, MPI_INT, WORLD));
    REFUSED(OP, "op", MPI_Reduce_local(data, data + 4, 1, MPI_FLOAT, MPI_BAND));
}

static void communicators(void) {
    MPI_Group all;
    MPI_Comm_group(WORLD, &all);
    REFUSED(RANK, "ranks", MPI_Group_incl(all, 1, INTS(2), &group));
    REFUSED(RANK, "ranks", MPI_Group_excl(all, 2, INTS(1, 1), &group));
    REFUSED(RANK, "ranks1", MPI_Group_translate_ranks(all, 1, INTS(2), all, data));
    REFUSED(ARG, "ranges", MPI_Group_range_incl(all, 1, (int[][3]){{0, 1, 0}}, &group));
    REFUSED(GROUP, "group", MPI_Comm_create_group(WORLD, MPI_GROUP_NULL, 0, &comm));
    REFUSED(ARG, "color", MPI_Comm_split(WORLD, -1, 0, &comm));
    REFUSED(COMM, "comm", MPI_Comm_free(&(MPI_Comm){WORLD}));
    REFUSED(COMM, "comm", MPI_Comm_remote_size(WORLD, &n));
    REFUSED(COMM, "intercomm", MPI_Intercomm_merge(WORLD, 0, &comm));
    REFUSED(RANK, "local_leader", MPI_Intercomm_create(WORLD, 2, WORLD, 0, 0, &comm));
    REFUSED(KEYVAL, "keyval", MPI_Comm_set_attr(WORLD, MPI_TAG_UB, NULL));
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    REFUSED(GROUP, "group", MPI_Comm_create(MPI_COMM_SELF, all, &comm));
    MPI_Group_free(&all);
}

static void topologies(void) {
    REFUSED(TOPOLOGY, "comm", MPI_Cartdim_get(WORLD, &n));
    REFUSED(DIMS, "dims", MPI_Dims_create(7, 2, INTS(2, 0)));
    REFUSED(ARG, "dims", MPI_Cart_create(WORLD, 1, INTS(3), INTS(0), 0, &comm));
    REFUSED(RANK, "edges", MPI_Graph_create(WORLD, 2, INTS(1, 2), INTS(1, 2), 0, &comm));
    REFUSED(RANK, "destinations", MPI_Dist_graph_create_adjacent(WORLD, 0, NULL, MPI_UNWEIGHTED, 1, INTS(2),
                                                                 MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &comm));
    MPI_Cart_create(WORLD, 1, INTS(2), INTS(0), 0, &comm);
    REFUSED(ARG, "coords", MPI_Cart_rank(comm, INTS(2), &n));
    REFUSED(RANK, "rank", MPI_Cart_coords(comm, 2, 1, data));
    REFUSED(ARG, "direction", MPI_Cart_shift(comm, 1, 1, &n, &n));
    MPI_Comm_free(&comm);
}

static void collectives(void) {
    REFUSED(ROOT, "root", MPI_Bcast(data, 1, MPI_INT, 2, WORLD));
    REFUSED(OP, "op", MPI_Allreduce(data, data + 4, 1, MPI_INT, MPI_MAXLOC, WORLD));
    REFUSED(BUFFER, "recvbuf", MPI_Allreduce(data, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD));
    REFUSED(COUNT, "recvcounts", MPI_Allgatherv(data, 1, MPI_INT, data + 4, INTS(1, -1), INTS(0, 1), MPI_INT, WORLD));
    REFUSED(TOPOLOGY, "comm", MPI_Neighbor_allgather(data, 1, MPI_INT, data + 4, 1, MPI_INT, WORLD));
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    messages(), datatypes(), communicators(), topologies(), collectives();
    MPI_File file;
    REFUSED(UNSUPPORTED_OPERATION, "", MPI_File_open(WORLD, "name", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    REFUSED(OTHER, "once", MPI_Init(NULL, NULL));
    MPI_Sendrecv(&rank, 1, MPI_INT, !rank, 0, &n, 1, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(n == !rank);
    return MPI_Finalize();
}
