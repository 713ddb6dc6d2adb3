/* What collectives promise beyond their results: collective_cases CASE. */
#include "check.h"
#include <pthread.h>
#include <sys/resource.h>

#define REPEAT(times) for (int turn = 0; turn < (times); turn++)

static int rank, size;

static int total(MPI_Comm comm, int each) {
    MPI_Allreduce(MPI_IN_PLACE, &each, 1, MPI_INT, MPI_SUM, comm);
    return each;
}

static void two_doubles(void) {
    REPEAT(100) {
        double pair[2] = {rank, turn};
        MPI_Request request;
        MPI_Iallreduce(MPI_IN_PLACE, pair, 2, MPI_DOUBLE, MPI_SUM, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(pair[0] == size * (size - 1) / 2 && pair[1] == turn * size);
    }
}

/* Prints a digest of sums whose rounding shows the order of their operands. */
static void bits(void) {
    enum { MOST = 150001 };
    static double mine[MOST], sum[MOST], again[MOST];
    unsigned long digest = 0, lowest;
    srand48(rank);
    REPEAT(MOST) mine[turn] = (drand48() - 0.5) * (1L << lrand48() % 40);
    for (int count = 1; count <= MOST; count = count * 7 + 3) {
        MPI_Request request;
        MPI_Allreduce(mine, sum, count, MPI_DOUBLE, MPI_SUM, WORLD);
        MPI_Ireduce(mine, again, count, MPI_DOUBLE, MPI_SUM, count % size, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(rank != count % size || !memcmp(sum, again, count * sizeof *sum));
        REPEAT(count * 8) digest = digest * 1099511628211 + ((unsigned char *)sum)[turn];
        MPI_Scan(mine, sum, count, MPI_DOUBLE, MPI_SUM, WORLD);
        MPI_Exscan(mine, again, count, MPI_DOUBLE, MPI_SUM, WORLD);
        unsigned long scans = 0;
        REPEAT(count * 8) scans = scans * 31 + ((unsigned char *)sum)[turn] + 7 * ((unsigned char *)again)[turn] * !!rank;
        MPI_Allreduce(MPI_IN_PLACE, &scans, 1, MPI_UNSIGNED_LONG, MPI_BXOR, WORLD);
        digest ^= scans;
    }
    MPI_Allreduce(&digest, &lowest, 1, MPI_UNSIGNED_LONG, MPI_MIN, WORLD);
    CHECK(digest == lowest);
    if (rank == 0) printf("%lx\n", digest);
}

/* Every rank sends a megabyte to each other rank, and the first another to each. */
static void megabytes(void) {
    char *data = calloc(2 * size, 1 << 20);
    MPI_Alltoall(data, 1 << 20, MPI_BYTE, data + (size << 20), 1 << 20, MPI_BYTE, WORLD);
    MPI_Bcast(data, 1 << 20, MPI_BYTE, 0, WORLD);
}

/* Rank 1 comes to the barrier only once rank 0, inside it, has received. */
static void moving(void) {
    enum { LEN = 4 << 20 };
    char *data = calloc(LEN, 1);
    REPEAT(3) {
        MPI_Request request = MPI_REQUEST_NULL;
        if (rank == 0) MPI_Irecv(data, LEN, MPI_BYTE, 1, 0, WORLD, &request);
        if (rank == 1) MPI_Ssend(data, LEN, MPI_BYTE, 0, 0, WORLD);
        MPI_Barrier(WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

/* Ranks come late by turns, and roots run ahead of their readers. */
static void uneven(void) {
    static int data[20000];
    REPEAT(300) {
        int root = turn / 100 % size, count = turn % 2 ? 1 : 20000, sum;
        if (rank == turn / 50 % size && turn % 50 == 0) usleep(20000);
        data[count - 1] = rank == root ? turn : -1;
        MPI_Bcast(data, count, MPI_INT, root, WORLD);
        CHECK(data[count - 1] == turn);
        if (turn < 200) continue;
        MPI_Reduce(&turn, &sum, 1, MPI_INT, MPI_SUM, 0, WORLD);
        CHECK(rank != 0 || sum == turn * size);
    }
    REPEAT(200) CHECK(total(WORLD, turn) == turn * size);
}

static void outstanding(void) {
    enum { COUNT = 5000 };
    int values[COUNT];
    MPI_Request requests[COUNT];
    REPEAT(COUNT) {
        values[turn] = turn;
        MPI_Iallreduce(MPI_IN_PLACE, &values[turn], 1, MPI_INT, MPI_SUM, WORLD, &requests[turn]);
    }
    CHECK(total(WORLD, 1) == size);
    REPEAT(COUNT) MPI_Wait(&requests[COUNT - 1 - turn], MPI_STATUS_IGNORE);
    REPEAT(COUNT) CHECK(values[turn] == turn * size);
}

/* Odd and even ranks start two persistent collectives in opposite orders. */
static void persistent(void) {
    int values[2];
    MPI_Request requests[2];
    REPEAT(2) MPI_Allreduce_init(MPI_IN_PLACE, &values[turn], 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[turn]);
    REPEAT(100) {
        values[0] = turn, values[1] = -turn;
        MPI_Start(&requests[rank % 2]), MPI_Start(&requests[!(rank % 2)]);
        REPEAT(2) MPI_Wait(&requests[turn], MPI_STATUS_IGNORE);
        CHECK(values[0] == turn * size && values[1] == -turn * size);
    }
    REPEAT(2) MPI_Request_free(&requests[turn]);
}

static void *on_thread(void *comm) {
    REPEAT(200) {
        MPI_Request request;
        MPI_Ibarrier(*(MPI_Comm *)comm, &request);
        CHECK(total(*(MPI_Comm *)comm, turn) == turn * size);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return NULL;
}
static void threads(void) {
    MPI_Comm comms[3];
    pthread_t ids[3];
    REPEAT(3) MPI_Comm_dup(WORLD, &comms[turn]);
    REPEAT(3) pthread_create(&ids[turn], NULL, on_thread, &comms[turn]);
    REPEAT(3) pthread_join(ids[turn], NULL);
}

/* All of them live until MPI_Finalize. */
static void communicators(void) {
    REPEAT(1000) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        REPEAT(2) CHECK(total(comm, 1) == size);
    }
}

/* Communicators of the same ranks, in two orders, come and go. In each tenth turn the first rank frees its own late. */
static void fleeting(void) {
    enum { COUNT = 20000 };
    static int data[COUNT];
    MPI_Comm comm, late = MPI_COMM_NULL;
    REPEAT(40) {
        int place;
        MPI_Comm_split(WORLD, 0, turn % 2 ? -rank : rank, &comm), MPI_Comm_rank(comm, &place);
        data[COUNT - 1] = place;
        MPI_Bcast(data, COUNT, MPI_INT, turn % size, comm);
        CHECK(data[COUNT - 1] == turn % size);
        for (int more = turn % 3; more--;) CHECK(total(comm, turn) == turn * size);
        if (turn % 10 == 2 && late != MPI_COMM_NULL) MPI_Comm_free(&late);
        if (turn % 10 == 0 && rank == 0) late = comm; else MPI_Comm_free(&comm);
    }
}

static void wide(void) {
    int *given = malloc(size * sizeof *given), *got = malloc(size * sizeof *got);
    REPEAT(size) given[turn] = rank * size + turn;
    MPI_Alltoall(given, 1, MPI_INT, got, 1, MPI_INT, WORLD);
    REPEAT(size) CHECK(got[turn] == turn * size + rank);
    MPI_Allreduce(given, got, size, MPI_INT, MPI_MAX, WORLD);
    REPEAT(size) CHECK(got[turn] == (size - 1) * size + turn);
    CHECK(total(WORLD, 1) == size);
}

static void refused(int code, int class, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    int len;
    MPI_Error_string(code, text, &len), MPI_Error_class(code, &code);
    if (code != class || !strstr(text, words)) fprintf(stderr, "wanted %s, got %s\n", words, text);
    CHECK(code == class && strstr(text, words));
}
static void arguments(void) {
    int data[64] = {0}, into[64], counts[2] = {1, -1}, places[2] = {0, 1};
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    refused(MPI_Bcast(data, 1, MPI_INT, size, WORLD), MPI_ERR_ROOT, "root is 2");
    refused(MPI_Reduce(data, into, 1, MPI_INT, MPI_SUM, MPI_ROOT, WORLD), MPI_ERR_ROOT, "MPI_Reduce");
    refused(MPI_Bcast(NULL, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER, "buffer is a null");
    refused(MPI_Allreduce(data, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "recvbuf");
    refused(MPI_Allreduce(data, into, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP, "MPI_BAND");
    refused(MPI_Scan(data, into, 1, MPI_INT, MPI_REPLACE, WORLD), MPI_ERR_OP, "MPI_REPLACE");
    refused(MPI_Allgather(data, -1, MPI_INT, into, 1, MPI_INT, WORLD), MPI_ERR_COUNT, "sendcount");
    refused(MPI_Alltoall(data, 1, MPI_INT, into, 1, MPI_DATATYPE_NULL, WORLD), MPI_ERR_TYPE, "recvtype");
    refused(MPI_Alltoall(data, 2, MPI_INT, into, 1, MPI_INT, WORLD), MPI_ERR_TRUNCATE, "8 bytes");
    refused(MPI_Alltoall(data, 1, MPI_INT, data, 1, MPI_INT, WORLD), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    refused(MPI_Allgatherv(data, 1, MPI_INT, into, counts, places, MPI_INT, WORLD), MPI_ERR_COUNT, "recvcounts");
    refused(MPI_Allgatherv(data, 1, MPI_INT, into, places, NULL, MPI_INT, WORLD), MPI_ERR_ARG, "displs");
    refused(MPI_Neighbor_allgather(data, 1, MPI_INT, into, 1, MPI_INT, WORLD), MPI_ERR_TOPOLOGY, "MPI_Neighbor");

    REPEAT(64) data[turn] = rank == 0;
    int code = MPI_Bcast(data, rank == 0 ? 64 : 3, MPI_INT, 0, WORLD);
    if (rank == 1) refused(code, MPI_ERR_TRUNCATE, "256 bytes");
    CHECK(data[2] == 1 && data[3] == (rank == 0));
    CHECK(total(WORLD, 1) == size);
}

/* One rank at a time has too little room. All return, and none succeeds with wrong data. */
static void truncated(void) {
    enum { MOST = 16 * 6000 };
    static int given[MOST], got[MOST];
    int counts[16], places[16], rooms[16];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int count = 6; count <= 6000; count *= 10) for (int cramped = 0; cramped < size; cramped++) REPEAT(5) {
        int room = count - (rank == cramped), root = turn == 1 ? cramped : (cramped + size - 2) % size, code, class;
        for (int at = 0; at < size; at++) counts[at] = count, rooms[at] = room, places[at] = at * count;
        for (int at = 0; at < size * count; at++) given[at] = count + cramped + turn, got[at] = -1;
        if (turn == 0) code = MPI_Bcast(rank == root ? given : got, room, MPI_INT, root, WORLD);
        if (turn == 1) code = MPI_Gather(given, count, MPI_INT, got, room, MPI_INT, root, WORLD);
        if (turn == 2) code = MPI_Scatter(given, count, MPI_INT, got, room, MPI_INT, root, WORLD);
        if (turn == 3) code = MPI_Alltoall(given, count, MPI_INT, got, room, MPI_INT, WORLD);
        if (turn == 4) code = MPI_Alltoallv(given, counts, places, MPI_INT, got, rooms, places, MPI_INT, WORLD);
        int filled = turn == 1 || turn == 0 && rank == root ? 0 : turn < 3 ? count : size * count;
        MPI_Error_class(code, &class);
        if (rank == cramped) CHECK(class == MPI_ERR_TRUNCATE && got[turn % 2 ? size * room : room] == -1);
        for (int at = 0; at < filled && code == MPI_SUCCESS; at++) CHECK(got[at] == given[0]);
        CHECK(total(WORLD, 1) == size);
    }
}

/* The first call, with too little room at one rank. */
static void long_broadcast(void) {
    enum { COUNT = 1 << 20 };
    static int data[COUNT];
    int room = rank ? COUNT : COUNT / 8, class;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 1) REPEAT(COUNT) data[turn] = turn + 1;
    MPI_Error_class(MPI_Bcast(data, room, MPI_INT, 1, WORLD), &class);
    CHECK(class == (rank ? MPI_SUCCESS : MPI_ERR_TRUNCATE));
    REPEAT(COUNT) CHECK(data[turn] == (turn < room ? turn + 1 : 0));
    CHECK(total(WORLD, 1) == size);
}

/* Rank 3 waits long for its parent, while others already set up the board. */
static void late_broadcast(void) {
    enum { COUNT = 1 << 20 };
    static int data[COUNT];
    if (rank == 0) data[COUNT - 1] = 7;
    if (rank == 2) usleep(500000);
    MPI_Bcast(data, COUNT, MPI_INT, 0, WORLD);
    CHECK(data[COUNT - 1] == 7);
}

/* Each root leaves its collective before it sends what the others wait for. MPI allows a hang, but few libraries do. */
static void hasty_roots(void) {
    REPEAT(200) {
        int value = turn, sum = 0;
        if (rank) MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
        if (!rank) MPI_Send(&value, 1, MPI_INT, 1, 0, WORLD), MPI_Recv(&sum, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Reduce(&value, &sum, 1, MPI_INT, MPI_SUM, 0, WORLD);
        if (rank) MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
        CHECK(rank || sum == 2 * turn);
    }
}

static void three_barriers(void) { REPEAT(3) MPI_Barrier(WORLD); }

static void other_count(void) {
    static int data[100];
    MPI_Barrier(WORLD);
    MPI_Allreduce(MPI_IN_PLACE, data, rank ? 100 : 50, MPI_INT, MPI_SUM, WORLD);
}

static void other_call(void) { MPI_Barrier(WORLD), rank ? total(WORLD, 1) : MPI_Barrier(WORLD); }

static void other_algorithm(void) {
    static int data[100000];
    MPI_Allreduce(MPI_IN_PLACE, data, rank == 1 ? 100000 : 50, MPI_INT, MPI_SUM, WORLD);
}

/* One rank's call is refused, and it goes on to finalize. */
static void refused_alone(void) {
    int value = 1;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Allreduce(MPI_IN_PLACE, &value, rank == 1 ? -1 : 1, MPI_INT, MPI_SUM, WORLD);
}

static void other_form(void) {
    int out[2] = {0}, in[2], ones[] = {1, 1}, places[] = {0, 1};
    MPI_Barrier(WORLD);
    if (rank) MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, WORLD);
    else MPI_Alltoallv(out, ones, places, MPI_INT, in, ones, places, MPI_INT, WORLD);
}

static void absent(void) {
    MPI_Barrier(WORLD), puts("ready"), fflush(stdout);
    rank == 2 ? pause() : total(WORLD, 1);
}

static void absent_from_gather(void) {
    int all[8];
    MPI_Barrier(WORLD), puts("ready"), fflush(stdout);
    rank % 2 ? pause() : MPI_Gather(&rank, 1, MPI_INT, all, 1, MPI_INT, 0, WORLD);
    pause();
}

/* Blocks of all lengths meet in one call, some ranks come late, and senders run ahead. */
static void ragged(void) {
    enum { MOST = 400000 };
    static const int LENS[] = {0, 1, 11, 12, 139, 140, 141, 1000, 4096, 4097, 70000, MOST};
    int *all = malloc(size * MOST * sizeof *all), *own = malloc(MOST * sizeof *own), counts[size], places[size];
    REPEAT(400) {
        int root = turn / 40 % size, kinds = turn % 8 ? 8 : 12;
        MPI_Request request = MPI_REQUEST_NULL;
        for (int to = 0; to < size; to++) {
            counts[to] = LENS[lrand48() % kinds], places[to] = to * MOST;
            for (int at = 0; at < counts[to] && rank == root; at++) all[places[to] + at] = turn + to + at;
        }
        if (turn % 37 == rank) usleep(2000);
        if (turn % 3) MPI_Scatterv(all, counts, places, MPI_INT, own, counts[rank], MPI_INT, root, WORLD);
        else MPI_Iscatterv(all, counts, places, MPI_INT, own, counts[rank], MPI_INT, root, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int at = 0; at < counts[rank]; at++) CHECK(own[at]++ == turn + rank + at);
        if (turn > 200 && turn < 300) continue;
        MPI_Gatherv(own, counts[rank], MPI_INT, all, counts, places, MPI_INT, root, WORLD);
        for (int from = 0; from < size && rank == root; from++)
            for (int at = 0; at < counts[from]; at++) CHECK(all[places[from] + at] == turn + from + at + 1);
    }
}

/* A scatter, a gather and two alltoalls of long blocks, from memory that is new each time. */
static void trade(int is_allocated) {
    enum { COUNT = 70001 };
    int *given, *got, counts[size], places[size];
    MPI_Alloc_mem(size * COUNT * sizeof *got, MPI_INFO_NULL, &got);
    REPEAT(size) counts[turn] = COUNT, places[turn] = turn * COUNT;
    REPEAT(12) {
        MPI_Aint bytes = (size * COUNT + 1) * sizeof *given << turn / 4;
        if (is_allocated) MPI_Alloc_mem(bytes, MPI_INFO_NULL, &given);
        else given = malloc(bytes);
        int *data = given + 1, root = turn % size;
        for (int at = 0; at < size * COUNT; at++) data[at] = turn + rank * size * COUNT + at;
        if (turn % 4 == 0) MPI_Scatter(data, COUNT, MPI_INT, got, COUNT, MPI_INT, root, WORLD);
        if (turn % 4 == 1) MPI_Gather(data, COUNT, MPI_INT, got, COUNT, MPI_INT, root, WORLD);
        if (turn % 4 == 2) MPI_Alltoall(data, COUNT, MPI_INT, got, COUNT, MPI_INT, WORLD);
        if (turn % 4 == 3) MPI_Alltoallv(data, counts, places, MPI_INT, got, counts, places, MPI_INT, WORLD);
        /* It is the program's again as soon as the call returns. */
        memset(data, 0, size * COUNT * sizeof *data);
        int blocks = turn % 4 == 0 ? 1 : turn % 4 == 1 && rank != root ? 0 : size;
        for (int at = 0; at < blocks * COUNT; at++) {
            int from = turn % 4 == 0 ? root : at / COUNT, to = turn % 4 == 1 ? 0 : rank;
            CHECK(got[at] == turn + (from * size + to) * COUNT + at % COUNT);
        }
        if (is_allocated) MPI_Free_mem(given);
        else free(given);
    }
    MPI_Free_mem(got);
}
static void lent(void) { trade(1); }
static void lent_by_some(void) { trade(rank > 0); }

/* The first rank can open no other's memory. */
static void declined(void) {
    void *first;
    MPI_Barrier(WORLD), MPI_Alloc_mem(1, MPI_INFO_NULL, &first);
    if (rank == 0) setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0});
    trade(1);
}

/* Lent blocks that are longer than their rooms, or shorter. */
static void lent_unevenly(void) {
    enum { ROOM = 70000 };
    int *given, *got, class;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Alloc_mem((ROOM + 1) * sizeof *given, MPI_INFO_NULL, &given);
    MPI_Alloc_mem((size * ROOM + 1) * sizeof *got, MPI_INFO_NULL, &got);
    REPEAT(ROOM + 1) given[turn] = rank + 1;
    for (int more = -1; more <= 1; more += 2) {
        memset(got, 0, (size * ROOM + 1) * sizeof *got);
        MPI_Error_class(MPI_Gather(given, ROOM + (rank ? more : 0), MPI_INT, got, ROOM, MPI_INT, 0, WORLD), &class);
        CHECK(class == (rank == 0 && more > 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
        if (rank == 0) REPEAT(size * ROOM + 1) {
            int is_left = turn == size * ROOM || more < 0 && turn >= ROOM && turn % ROOM == ROOM - 1;
            CHECK(got[turn] == (is_left ? 0 : turn / ROOM + 1));
        }
    }
}

/* Too much for the caches, at odd addresses. */
static void vast(void) {
    enum { COUNT = 2200001 };
    int *given = (int *)malloc((size * COUNT + 1) * sizeof *given) + 1, *got = (int *)calloc(size * COUNT + 4, sizeof *got) + 3;
    int sum = size * (size - 1) / 2;
    REPEAT(size * COUNT) given[turn] = turn + rank;
    MPI_Alltoall(given, COUNT, MPI_INT, got, COUNT, MPI_INT, WORLD);
    REPEAT(size * COUNT) CHECK(got[turn] == rank * COUNT + turn % COUNT + turn / COUNT);
    MPI_Allgather(given, COUNT, MPI_INT, got, COUNT, MPI_INT, WORLD);
    REPEAT(size * COUNT) CHECK(got[turn] == turn % COUNT + turn / COUNT);
    MPI_Allreduce(given, got, COUNT, MPI_INT, MPI_SUM, WORLD);
    REPEAT(COUNT) CHECK(got[turn] == size * turn + sum);
    MPI_Reduce_scatter_block(given, got, COUNT, MPI_INT, MPI_SUM, WORLD);
    REPEAT(COUNT) CHECK(got[turn] == size * (rank * COUNT + turn) + sum);
    MPI_Scatter(given, COUNT, MPI_INT, got, COUNT, MPI_INT, 1, WORLD);
    REPEAT(COUNT) CHECK(got[turn] == rank * COUNT + turn + 1);
    MPI_Bcast(rank ? got : given, COUNT, MPI_INT, 0, WORLD);
    REPEAT(COUNT) CHECK(rank == 0 || got[turn] == turn);
    CHECK(got[-1] == 0 && got[size * COUNT] == 0);
}

/* Barriers, each followed by a broadcast whose root often changes. Some ranks come late, and one sends meanwhile. */
static void openers(void) {
    REPEAT(2000) {
        int root = turn / 3 % size, value = rank == root ? turn : -1, note = turn;
        if (turn % 101 == rank) usleep(1000);
        if (rank == root) MPI_Send(&note, 1, MPI_INT, (root + 1) % size, 0, WORLD);
        if (rank == (root + 1) % size) MPI_Recv(&note, 1, MPI_INT, root, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
        MPI_Bcast(&value, 1, MPI_INT, root, WORLD);
        CHECK(value == turn && note == turn);
    }
}

static const Case CASES[] = {
    CASE(two_doubles), CASE(bits), CASE(megabytes), CASE(moving), CASE(uneven), CASE(outstanding), CASE(persistent),
    CASE(threads), CASE(communicators), CASE(wide), CASE(arguments), CASE(other_count), CASE(other_call), CASE(absent),
    CASE(truncated), CASE(absent_from_gather), CASE(ragged), CASE(other_form), CASE(lent), CASE(lent_by_some),
    CASE(declined), CASE(lent_unevenly), CASE(vast), CASE(openers), CASE(other_algorithm), CASE(refused_alone),
    CASE(long_broadcast), CASE(late_broadcast), CASE(hasty_roots), CASE(three_barriers),
    CASE(fleeting), {0},
};

int main(int argc, char **argv) {
    int level = strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
    MPI_Init_thread(&argc, &argv, level, &level);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);
    run_case(argv[1], CASES);
    return MPI_Finalize();
}
