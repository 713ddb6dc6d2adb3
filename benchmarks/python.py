"""Times calls through mpi4py: python.py latency|pickled|allreduce SIZE. Prints "VALUE UNIT"."""

import statistics
import sys
from collections.abc import Callable

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.rank, int(sys.argv[2])
data, result = bytearray(SIZE), bytearray(SIZE)


def latency() -> None:
    for sender in 0, 1:
        if RANK == sender:
            WORLD.Send(data, 1 - RANK)
        else:
            WORLD.Recv(data, sender)


def pickled() -> None:
    if RANK == 0:
        WORLD.send(data, 1)
        assert len(WORLD.recv(source=1)) == SIZE
    else:
        WORLD.send(WORLD.recv(source=0), 0)


def allreduce() -> None:
    WORLD.Allreduce([data, MPI.DOUBLE], [result, MPI.DOUBLE])


def elapsed(step: Callable[[], None], calls: int) -> float:
    WORLD.Barrier()
    start = MPI.Wtime()
    for _ in range(calls):
        step()
    return float(WORLD.bcast(MPI.Wtime() - start))


CASES = {"latency": (latency, 2), "pickled": (pickled, 2), "allreduce": (allreduce, 1)}
step, operations = CASES[sys.argv[1]]
calls = 1
elapsed(step, calls)
while elapsed(step, calls) < 0.02:
    calls *= 2
seconds = statistics.median(elapsed(step, calls) for _ in range(7))
if RANK == 0:
    print(f"{seconds / calls / operations * 1e6:.4g} us")
