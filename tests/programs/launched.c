/* A ring exchange, after which the last rank does what the argument says while the others wait for it. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORDS = 1000 };

static void ignore(int signal) { (void)signal; }

/* Without SA_RESTART, so that every blocking call is interrupted. */
static void start_signal_storm(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
}

static void start_children(void) {
    pid_t child = fork();
    if (child == 0) exit(0);
    while (waitpid(child, NULL, 0) != child) {}
    if (system("test ! -S /proc/self/fd/${PMI_FD:-none}") != 0) MPI_Abort(MPI_COMM_WORLD, 9);
}

int main(int argc, char **argv) {
    const char *act = argc > 1 ? argv[1] : "";
    int rank, size, *appnum, has_appnum, out[WORDS], in[WORDS];
    if (!strcmp(act, "disturb")) start_signal_storm();
    if (!strcmp(act, "crash")) puts("banner");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (!strcmp(act, "disturb")) start_children();

    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int i = 0; i < WORDS; i++) out[i] = rank * WORDS + i;
    MPI_Sendrecv(out, WORDS, MPI_INT, next, 0, in, WORDS, MPI_INT, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < WORDS; i++)
        if (in[i] != previous * WORDS + i) MPI_Abort(MPI_COMM_WORLD, 8);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &appnum, &has_appnum);
    printf("rank %d of %d in program %d\n", rank, size, has_appnum ? *appnum : 0);
    MPI_Barrier(MPI_COMM_WORLD);

    if (rank == size - 1) {
        if (!strcmp(act, "abort")) MPI_Abort(MPI_COMM_WORLD, 5);
        if (!strcmp(act, "leave")) return 0;
        if (!strcmp(act, "crash")) puts("last words"), raise(SIGKILL);
        if (!strcmp(act, "hang")) pause();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();

    if (!strcmp(act, "late")) {
        if (rank == size - 1) return 3;
        usleep(200000);
        puts("results written");
    }
    return 0;
}
