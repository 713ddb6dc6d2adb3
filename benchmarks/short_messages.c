/* Messages of 8 bytes between two ranks, for telemetry_cost.py.
 *
 * count BATCH  The ranks take turns outside MPI, so no call waits and its instructions can be counted.
 *              In a batch of 1 the ranks answer each other. Prints how many messages were counted.
 * time         Prints the latency in microseconds, the rate in millions a second, and, as only long messages
 *              have spans, the latency of 512 KiB.
 * meet         Any number of ranks start and end, and so leave their pages. */
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { WARM_UP = 64, TURNS = 512, WINDOW = 64, LAPS = 21, LONG = 512 << 10 };
static int rank;
static int bytes = 8;
static char payload[LONG];

static void move(int sends, int count) {
    for (int message = 0; message < count; message++)
        if (sends) MPI_Send(payload, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        else MPI_Recv(payload, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

__attribute__((noipa)) static void counted(int sends, int count) { move(sends, count); }

static void count(int batch) {
    int file = open("turn", O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, sizeof(int)) != 0) abort();
    atomic_int *now = mmap(NULL, sizeof *now, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) unlink("turn");
    for (int turn = 0; turn < WARM_UP + TURNS; turn++) {
        int sends = rank == (batch == 1 ? turn % 2 : 0);
        while (*now != 2 * turn + !sends) sched_yield();
        (turn < WARM_UP ? move : counted)(sends, batch);
        ++*now;
    }
    while (*now != 2 * (WARM_UP + TURNS)) sched_yield();
    if (rank == 0) printf("%d\n", TURNS * batch);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median time in which `batch` messages go out and one comes back. */
static double round_trip(int batch) {
    double laps[LAPS];
    int trips = bytes == LONG ? 200 : 200000 / (batch + 4);
    for (int lap = 0; lap < LAPS; lap++) {
        double start = MPI_Wtime();
        for (int trip = 0; trip < trips; trip++) move(rank == 0, batch), move(rank == 1, 1);
        laps[lap] = (MPI_Wtime() - start) / trips;
    }
    qsort(laps, LAPS, sizeof *laps, ascending);
    return laps[LAPS / 2];
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(argv[1], "count") == 0) {
        count(atoi(argv[2]));
    } else if (strcmp(argv[1], "time") == 0) {
        double latency = round_trip(1) / 2, rate = WINDOW / round_trip(WINDOW);
        bytes = LONG;
        double rendezvous = round_trip(1) / 2;
        if (rank == 0) printf("%f %f %f\n", latency * 1e6, rate / 1e6, rendezvous * 1e6);
    }
    return MPI_Finalize();
}
