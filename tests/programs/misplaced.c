/* A mistake under the default handler: misplaced give_up|before|after|rank|abort. */
#include "check.h"

int main(int argc, char **argv) {
    MPI_Comm comm;
    if (!strcmp(argv[1], "give_up")) MPI_Abort(WORLD, 256);
    if (!strcmp(argv[1], "before")) MPI_Barrier(WORLD);
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(WORLD, &comm);
    if (!strcmp(argv[1], "abort")) MPI_Comm_set_errhandler(comm, MPI_ERRORS_ABORT);
    if (strcmp(argv[1], "after")) MPI_Send(NULL, 0, MPI_INT, 9, 0, comm);
    MPI_Finalize();
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    return 0;
}
