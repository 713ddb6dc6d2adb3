/* Times datatypes, communicators, collectives, windows and threads: features CASE SIZE.
   Prints "VALUE UNIT"; exits 3 on wrong data. */
#include <mpi.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { ROUNDS = 5, WINDOW = 64, THREADS = 2 };
static int rank, size, count;
static MPI_Datatype type;
static char *data;

static void require(int holds) {
    if (!holds) fprintf(stderr, "wrong data\n"), MPI_Abort(WORLD, 3);
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static double elapsed(void (*step)(void), long calls) {
    MPI_Barrier(WORLD);
    double took = MPI_Wtime();
    for (long i = 0; i < calls; i++) step();
    took = MPI_Wtime() - took;
    MPI_Bcast(&took, 1, MPI_DOUBLE, 0, WORLD);
    return took;
}

/* The median, over rounds of at least 10 ms. */
static double microseconds(void (*step)(void)) {
    double took[ROUNDS];
    long calls = 1;
    for (elapsed(step, 1); elapsed(step, calls) < 0.01;) calls *= 2;
    for (int i = 0; i < ROUNDS; i++) took[i] = elapsed(step, calls) / calls * 1e6;
    qsort(took, ROUNDS, sizeof *took, ascending);
    return took[ROUNDS / 2];
}

/* Each of these makes a type for about SIZE bytes of data, whose first byte is at offset 0. */
static void bytes(void) { MPI_Type_dup(MPI_BYTE, &type), count = size; }

static void particles(void) {
    struct particle { double position[3], force[3]; int id; char kind; float charge; };
    MPI_Aint offsets[] = {offsetof(struct particle, position), offsetof(struct particle, id),
                          offsetof(struct particle, kind), offsetof(struct particle, charge)};
    MPI_Datatype members[] = {MPI_DOUBLE, MPI_INT, MPI_CHAR, MPI_FLOAT};
    MPI_Type_create_struct(4, (int[]){3, 1, 1, 1}, offsets, members, &type);
    count = size / 33 + 1;
}

/* A face of a cube of doubles, two cells deep in the dimension that runs fastest. */
static void face(void) {
    int edge = 2;
    while (16 * edge * edge < size) edge++;
    MPI_Type_create_subarray(3, (int[]){edge, edge, edge}, (int[]){edge, edge, 2}, (int[3]){0}, MPI_ORDER_C, MPI_DOUBLE, &type);
    count = 1;
}

/* The left half of a square of doubles. */
static void tile(void) {
    int edge = 2;
    while (4 * edge * edge < size) edge += 2;
    MPI_Type_create_subarray(2, (int[]){edge, edge}, (int[]){edge, edge / 2}, (int[2]){0}, MPI_ORDER_C, MPI_DOUBLE, &type);
    count = 1;
}

/* Runs of one to four doubles at uneven distances, as in the halo of a mesh. */
static void ragged(void) {
    int runs = size / 20 + 1, *lengths = calloc(runs, sizeof(int)), *starts = calloc(runs, sizeof(int));
    for (int i = 0, at = 0; i < runs; i++) starts[i] = at, lengths[i] = 1 + rand() % 4, at += lengths[i] + 1 + rand() % 8;
    MPI_Type_indexed(runs, lengths, starts, MPI_DOUBLE, &type);
    count = 1;
}

static void round_trip(void) {
    char before = *data;
    for (int from = 0; from < 2; from++)
        if (rank == from) ++*data, MPI_Send(data, count, type, !rank, 0, WORLD);
        else MPI_Recv(data, count, type, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    require(*data == (char)(before + 2));
}

static double latency(void (*layout)(void)) {
    MPI_Aint lower, extent;
    layout();
    MPI_Type_commit(&type);
    MPI_Type_get_extent(type, &lower, &extent);
    data = memset(malloc(count * extent), 1, count * extent);
    double took = microseconds(round_trip) / 2;
    MPI_Type_free(&type);
    return took;
}

/* A communicator's whole life, with one use. */
static void use(MPI_Comm comm) {
    int one = 1, sum, ranks;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    MPI_Comm_size(comm, &ranks);
    require(sum == ranks);
    MPI_Comm_free(&comm);
}

static void duplicate(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm), use(comm);
}

static void split(void) {
    MPI_Comm comm;
    MPI_Comm_split(WORLD, rank / 2, -rank, &comm), use(comm);
}

/* A library's call: a communicator of its own, for SIZE sums. */
static void fleeting(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0, sum; i < size; i++) MPI_Allreduce(&i, &sum, 1, MPI_INT, MPI_MAX, comm), require(sum == i);
    MPI_Comm_free(&comm);
}

/* A window for one put. */
static void brief_window(void) {
    MPI_Win win;
    int theirs = -1;
    MPI_Win_create(&theirs, sizeof theirs, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&rank, 1, MPI_INT, rank ^ 1, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    require(theirs == (rank ^ 1));
}

/* SIZE allreduces under way at once. */
static void outstanding(void) {
    int values[size];
    MPI_Request requests[size];
    for (int i = 0; i < size; i++)
        values[i] = i * !rank, MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, WORLD, &requests[i]);
    MPI_Waitall(size, requests, MPI_STATUSES_IGNORE);
    require(values[size - 1] == size - 1);
}

static void synchronous(void) {
    int word = 0;
    if (rank == 1) MPI_Recv(&word, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE), word++;
    MPI_Ssend(&word, 1, MPI_INT, !rank, 0, WORLD);
    if (rank == 0) MPI_Recv(&word, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    require(word == 1);
}

static void rooted(void) {
    static MPI_Comm own = MPI_COMM_NULL;
    int word = rank, sum = 0;
    if (own == MPI_COMM_NULL) MPI_Comm_dup(WORLD, &own);
    MPI_Reduce(&word, &sum, 1, MPI_INT, MPI_SUM, 0, own), MPI_Bcast(&sum, 1, MPI_INT, 0, own);
    require(sum == 1);
}

static void persistent(void) {
    static MPI_Request request = MPI_REQUEST_NULL;
    static int sum;
    if (request == MPI_REQUEST_NULL) MPI_Allreduce_init(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    sum = 0, MPI_Start(&request), MPI_Wait(&request, MPI_STATUS_IGNORE);
    require(sum == 1);
}

static void exscan(void) {
    static int *ones, *below;
    int count = size / sizeof(int);
    if (!ones) ones = calloc(size, 1), below = calloc(size, 1), ones[count - 1] = 1;
    below[count - 1] = 0;
    MPI_Exscan(ones, below, count, MPI_INT, MPI_SUM, WORLD);
    require(rank == 0 || below[count - 1] == rank);
}

/* SIZE receives, completed one by one. */
static void any(void) {
    MPI_Request requests[size];
    int got[size], index;
    for (int i = 0; i < size; i++) MPI_Irecv(&got[i], 1, MPI_INT, !rank, 0, WORLD, &requests[i]);
    for (int i = 0; i < size; i++) MPI_Send(&i, 1, MPI_INT, !rank, 0, WORLD);
    for (int i = 0; i < size; i++) MPI_Waitany(size, requests, &index, MPI_STATUS_IGNORE), require(got[index] == index);
}

/* SIZE receives from any source, with distinct tags, are matched last first. */
static void wildcards(void) {
    MPI_Request requests[size];
    int got[size];
    for (int i = 0; i < size && rank == 1; i++) MPI_Irecv(&got[i], 1, MPI_INT, MPI_ANY_SOURCE, i, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    for (int i = size; rank == 0 && i--;) MPI_Send(&i, 1, MPI_INT, 1, i, WORLD);
    if (rank == 1) MPI_Waitall(size, requests, MPI_STATUSES_IGNORE), require(got[size - 1] == size - 1);
    MPI_Barrier(WORLD);
}

/* Each of these starts a collective on blocks of SIZE bytes, and gives what the last word of the result must be. */
static int ranks, *given, *got;
static MPI_Request started;
static int ibarrier(int turn) { return MPI_Ibarrier(WORLD, &started), 0; }
static int ibcast(int turn) { return MPI_Ibcast(rank ? got : given, count, MPI_INT, 0, WORLD, &started), rank ? turn : 0; }
static int iallreduce(int turn) { return MPI_Iallreduce(given, got, count, MPI_INT, MPI_SUM, WORLD, &started), turn * ranks; }
static int ialltoall(int turn) { return MPI_Ialltoall(given, count, MPI_INT, got, count, MPI_INT, WORLD, &started), turn; }
static int (*start)(int turn);

/* Each rank writes to every cache line that it sends, as an application would. */
static void start_and_wait(void) {
    static int turn;
    int blocks = start == ialltoall ? ranks : start == ibcast ? rank == 0 : 1;
    turn = turn % 1000 + 1;
    for (int block = 0; block < blocks; block++)
        for (int at = (count - 1) % 16; at < count; at += 16) given[block * count + at] = turn;
    int expected = start(turn);
    MPI_Wait(&started, MPI_STATUS_IGNORE);
    require(got[count - 1] == expected);
}

/* `memory` is "-allocated" for the library's, or empty for malloc's. */
static double immediate(int (*each)(int), const char *memory) {
    MPI_Comm_size(WORLD, &ranks);
    start = each, count = size / sizeof(int), got = calloc(ranks, size);
    if (*memory) MPI_Alloc_mem(ranks * size, MPI_INFO_NULL, &given);
    else given = malloc(ranks * size);
    memset(given, 0, ranks * size);
    return microseconds(start_and_wait);
}

static MPI_Win window;
static void put(void) { ++*data, MPI_Put(data, size, MPI_BYTE, 1, 0, size, MPI_BYTE, window); }
static void get(void) { *data = 0, MPI_Get(data, size, MPI_BYTE, 1, 0, size, MPI_BYTE, window); }
static void add(void) { MPI_Accumulate(data, size / 4, MPI_INT, 1, 0, size / 4, MPI_INT, MPI_SUM, window); }
static void (*one_access)(void);

/* 1,000 accesses from rank 0, each flushed, while rank 1 waits in a barrier. */
static void accesses(void) {
    for (int i = 0; i < 1000 && rank == 0; i++) one_access(), MPI_Win_flush(1, window);
    MPI_Barrier(WORLD);
}

/* `memory` is "allocated" for the library's, or "created" for malloc's. */
static double one_sided(void (*each)(void), const char *memory) {
    char *part;
    if (!strcmp(memory, "allocated")) MPI_Win_allocate(size, 1, MPI_INFO_NULL, WORLD, &part, &window);
    else MPI_Win_create(part = malloc(size), size, 1, MPI_INFO_NULL, WORLD, &window);
    data = calloc(size, 1), one_access = each, memset(part, 1, size);
    MPI_Win_lock_all(0, window);
    double took = microseconds(accesses) / 1000;
    char last = *data;
    if (rank == 0) get(), MPI_Win_flush(1, window), require(*data == (each == put ? last : 1));
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    return took;
}

/* 100 windows of messages from rank 0 to rank 1, each answered. */
static void *stream(void *thread) {
    int tag = (size_t)thread;
    char *buffer = calloc(WINDOW, size);
    MPI_Request requests[WINDOW];
    for (char turn = 0; turn < 100; turn++) {
        for (int i = 0; i < WINDOW; i++)
            if (rank == 0) buffer[i * size] = turn, MPI_Isend(buffer + i * size, size, MPI_BYTE, 1, tag, WORLD, &requests[i]);
            else MPI_Irecv(buffer + i * size, size, MPI_BYTE, 0, tag, WORLD, &requests[i]);
        MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
        require(buffer[(WINDOW - 1) * size] == turn);
        if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, 1, tag, WORLD, MPI_STATUS_IGNORE);
        else MPI_Send(NULL, 0, MPI_BYTE, 0, tag, WORLD);
    }
    free(buffer);
    return NULL;
}

static void one_stream(void) { stream(0); }

static void streams(void) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, stream, (void *)i);
    for (size_t i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

int main(int argc, char **argv) {
    const char *name = argc == 3 ? argv[1] : "", *unit = "us";
    int level, wanted = strncmp(name, "multiple", 8) ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
    double value = 0;
    MPI_Init_thread(&argc, &argv, wanted, &level);
    MPI_Comm_rank(WORLD, &rank);
    size = atoi(argv[argc - 1]);
    if (!strcmp(name, "struct")) value = latency(particles);
    else if (!strcmp(name, "face")) value = latency(face);
    else if (!strcmp(name, "tile")) value = latency(tile);
    else if (!strcmp(name, "ragged")) value = latency(ragged);
    else if (!strcmp(name, "dup")) value = microseconds(duplicate);
    else if (!strcmp(name, "split")) value = microseconds(split);
    else if (!strcmp(name, "fleeting")) value = microseconds(fleeting);
    else if (!strcmp(name, "window")) value = microseconds(brief_window);
    else if (!strcmp(name, "outstanding")) value = microseconds(outstanding) / size;
    else if (!strcmp(name, "synchronous")) value = microseconds(synchronous) / 2;
    else if (!strcmp(name, "rooted")) value = microseconds(rooted);
    else if (!strcmp(name, "persistent")) value = microseconds(persistent);
    else if (!strcmp(name, "exscan")) value = microseconds(exscan);
    else if (!strcmp(name, "waitany")) value = microseconds(any) / size;
    else if (!strcmp(name, "wildcards")) value = microseconds(wildcards) / size;
    else if (!strcmp(name, "ibarrier")) value = immediate(ibarrier, "");
    else if (!strcmp(name, "ibcast")) value = immediate(ibcast, "");
    else if (!strcmp(name, "iallreduce")) value = immediate(iallreduce, "");
    else if (!strncmp(name, "ialltoall", 9)) value = immediate(ialltoall, name + 9);
    else if (!strncmp(name, "put-", 4)) value = one_sided(put, name + 4);
    else if (!strncmp(name, "get-", 4)) value = one_sided(get, name + 4);
    else if (!strncmp(name, "add-", 4)) value = one_sided(add, name + 4);
    else if (!strcmp(name, "multiple-latency")) value = latency(bytes);
    else if (!strcmp(name, "multiple-rate")) value = 100 * WINDOW / microseconds(one_stream), unit = "M/s";
    else if (!strcmp(name, "multiple-threads")) value = THREADS * 100 * WINDOW / microseconds(streams), unit = "M/s";
    else fprintf(stderr, "no such case\n"), MPI_Abort(WORLD, 2);
    if (rank == 0) printf("%.4g %s\n", value, unit);
    return MPI_Finalize();
}
