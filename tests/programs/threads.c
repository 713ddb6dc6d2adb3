/* Threads that all call MPI at once: threads ROUNDS. */
#include <pthread.h>

#include "check.h"

enum { THREADS = 4, LONGEST = 80000 };
static int rank, ranks, rounds, key;
static MPI_Comm own[THREADS];
static _Atomic long claimed;

static void exchange(int thread, int round, int *out, int *in) {
    int count = round % 8 ? round % 100 + 1 : LONGEST, previous = (rank + ranks - 1) % ranks;
    MPI_Datatype type;
    MPI_Request requests[2];
    for (int i = 0; i < count; i++) out[i] = rank + thread + round + i;
    MPI_Type_contiguous(count, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Irecv(in, 1, type, previous, thread, WORLD, &requests[0]);
    (round % 3 ? MPI_Isend : MPI_Issend)(out, 1, type, (rank + 1) % ranks, thread, WORLD, &requests[1]);
    MPI_Type_free(&type);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++) CHECK(in[i] == previous + thread + round + i);
}

/* Any thread may take any of these messages, but only one does. */
static void compete(int round) {
    MPI_Message message;
    MPI_Request request;
    int got;
    MPI_Isend(&round, 1, MPI_INT, (rank + round) % ranks, THREADS, WORLD, &request);
    MPI_Mprobe(MPI_ANY_SOURCE, THREADS, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(&got, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    claimed += got;
}

static void collect(int thread, int round) {
    MPI_Comm copy;
    MPI_Request request;
    void *value;
    int sum = thread + round, found;
    MPI_Comm_dup(own[thread], &copy);
    MPI_Comm_get_attr(copy, key, &value, &found);
    CHECK(found && value == &own[thread]);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, own[thread]);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == (thread + round) * ranks * ranks);
    MPI_Comm_free(&copy);
}

static void *work(void *comm) {
    int thread = (MPI_Comm *)comm - own, is_main, *buffer = malloc(2 * LONGEST * sizeof *buffer);
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    MPI_Comm_set_attr(own[thread], key, comm);
    for (int round = 0; round < rounds; round++) {
        exchange(thread, round, buffer, buffer + LONGEST);
        compete(round);
        if (round % 4 == 0) collect(thread, round);
    }
    free(buffer);
    return NULL;
}

int main(int argc, char **argv) {
    int level;
    pthread_t threads[THREADS];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    CHECK(level == MPI_THREAD_MULTIPLE);
    rounds = atoi(argv[1]);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &ranks);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(WORLD, &own[i]), pthread_create(&threads[i], NULL, work, &own[i]);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL), MPI_Comm_free(&own[i]);
    CHECK(claimed == (long)THREADS * rounds * (rounds - 1) / 2);
    return MPI_Finalize();
}
