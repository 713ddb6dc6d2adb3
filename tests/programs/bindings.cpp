// MPICH's C++ bindings, from its own library. With an argument, it makes an operation through them.
#include <mpi.h>

static void keep(const void *, void *, int, const MPI::Datatype &) {}

int main(int argc, char **argv) {
    MPI::Init(argc, argv);
    int rank = MPI::COMM_WORLD.Get_rank(), sum = 0;
    MPI::COMM_WORLD.Allreduce(&rank, &sum, 1, MPI::INT, MPI::SUM);
    if (argc > 1) MPI::Op().Init(keep, true);
    MPI::Finalize();
    return sum != 3;
}
