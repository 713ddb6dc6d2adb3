/* Jobs that are stuck, slow or merely busy, for an observer to tell apart. The argument names one.
 * Each prints "ready" once all ranks have started, and most then go on until they are killed. */
#include <sched.h>
#include <signal.h>
#include <time.h>

#include "check.h"

static int rank, size, next, previous;
static char buffer[1 << 20];

static void send_to(int peer, int tag, int bytes) { MPI_Send(buffer, bytes, MPI_BYTE, peer, tag, WORLD); }

static void receive(int peer, int tag) {
    MPI_Recv(buffer, sizeof buffer, MPI_BYTE, peer, tag, WORLD, MPI_STATUS_IGNORE);
}

static void cycle(void) { receive(next, 7); }

static void polled_cycle(void) {
    MPI_Request request;
    MPI_Irecv(buffer, 1, MPI_BYTE, next, 7, WORLD, &request);
    for (int done = 0; !done; usleep(100)) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void probed_cycle(void) {
    for (int found = 0; !found; sched_yield()) MPI_Iprobe(next, 7, WORLD, &found, MPI_STATUS_IGNORE);
}

/* Each test looks at a thousand requests, and nothing comes between two. */
static void busy_cycle(void) {
    enum { COUNT = 1000 };
    static MPI_Request requests[COUNT];
    for (int i = 0; i < COUNT; i++) MPI_Irecv(buffer + i, 1, MPI_BYTE, next, 7, WORLD, &requests[i]);
    for (int done = 0; !done;) MPI_Testall(COUNT, requests, &done, MPI_STATUSES_IGNORE);
}

/* The same probes, from ranks that have that many microseconds of work to do between two. */
static void probe_between_work(int microseconds) {
    for (int found = 0; !found;) {
        for (clock_t end = clock() + microseconds; clock() < end;) continue;
        MPI_Iprobe(next, 7, WORLD, &found, MPI_STATUS_IGNORE);
    }
}

static void probing_workers(void) { probe_between_work(1000); }

static void fine_workers(void) { probe_between_work(25); }

/* Each rank polls until it is sent SIGUSR1, and then stays out of MPI. */
static void giving_up(void) {
    sigset_t signals;
    for (int found; sigpending(&signals), !sigismember(&signals, SIGUSR1); usleep(100))
        MPI_Iprobe(next, 7, WORLD, &found, MPI_STATUS_IGNORE);
    pause();
}

static void polled_straggler(void) {
    for (MPI_Request request;;) {
        usleep(rank == 2 ? 50000 : 100);
        MPI_Ibarrier(WORLD, &request);
        for (int done = 0; !done; usleep(100)) MPI_Testall(1, &request, &done, MPI_STATUSES_IGNORE);
    }
}

static void unsafe_sends(void) { MPI_Ssend(buffer, 8, MPI_BYTE, next, 3, WORLD); }

static void wrong_tag(void) {
    if (rank == 1) send_to(0, 6, 8);
    if (rank == 0) receive(1, 5);
}

static void skipped_barrier(void) {
    if (rank == 2) receive(0, 1);
    MPI_Barrier(WORLD);
}

static void straggler(void) {
    for (double sum = 0;;) {
        usleep(rank == 2 ? 20000 : 100);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    }
}

/* Rank 0 takes what rank 1 sends, and leaves what rank 2 sends. */
static void flood(void) {
    for (;; usleep(1000))
        if (rank == 0) receive(1, 1);
        else send_to(0, rank, rank == 2 ? 2000 : 8);
}

static void absent_receiver(void) {
    while (rank == 0) send_to(1, 1, 2000);
    pause();
}

/* Rank 1 holds all that rank 0 sends, since it waits for another tag. */
static void hoard(void) {
    while (rank == 0) send_to(1, 1, 2000);
    receive(0, 2);
}

/* Rank 1 has to fetch a long message by itself. */
static void absent_sender(void) {
    MPI_Request request;
    if (rank == 0) {
        MPI_Isend(buffer, sizeof buffer, MPI_BYTE, 1, 1, WORLD, &request);
        await_file("received"), unlink("received");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        receive(0, 1);
        fclose(fopen("received", "w"));
    }
}

static void crash(void) {
    if (rank != 1) receive(1, 1);
    await_file("end");
    raise(SIGKILL);
}

/* A token goes round, and now and then is held for long enough that the others write a note. */
static void pass_token(int source) {
    srand(rank);
    if (rank == 0) send_to(next, 1, 8);
    for (;;) {
        receive(source, 1);
        if (rand() % 8 == 0) usleep(rand() % 600000);
        send_to(source == MPI_ANY_SOURCE ? (rank + 1 + rand() % (size - 1)) % size : next, 1, 8);
    }
}

static void ring(void) { pass_token(previous); }

static void wildcard(void) { pass_token(MPI_ANY_SOURCE); }

static void exchange(void) {
    MPI_Sendrecv_replace(buffer, 1000, MPI_BYTE, next, 1, previous, 1, WORLD, MPI_STATUS_IGNORE);
}

/* Ranks exchange messages, and end together once the file "end" exists. */
static void cue(void) {
    for (int ends = 0; !ends; usleep(1000)) {
        exchange();
        ends = access("end", F_OK) == 0;
        MPI_Bcast(&ends, 1, MPI_INT, 0, WORLD);
    }
}

static const Case CASES[] = {
    CASE(cycle), CASE(polled_cycle), CASE(probed_cycle), CASE(busy_cycle), CASE(probing_workers), CASE(fine_workers),
    CASE(giving_up), CASE(polled_straggler), CASE(unsafe_sends), CASE(wrong_tag), CASE(skipped_barrier),
    CASE(straggler), CASE(flood), CASE(absent_receiver), CASE(hoard), CASE(absent_sender), CASE(crash), CASE(ring),
    CASE(wildcard), CASE(exchange), CASE(cue), {0}};

int main(int argc, char **argv) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    MPI_Barrier(WORLD);
    if (rank == 0) puts("ready");
    fflush(stdout);
    run_case(argv[1], CASES);
    return MPI_Finalize();
}
