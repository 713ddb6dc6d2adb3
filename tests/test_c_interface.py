"""The C interface: its errors, and the corners of the standard."""

import re
import sys

import pytest

from harness import PROGRAMS, ROOT
from outside import SMALLEST_LIMITS, SYSTEM

BOTH_ABIS = pytest.mark.parametrize("compiler", ["mpicc", "mpicc_abi"])


def test_the_manual_lists_every_function(limpid):
    symbols = limpid.execute("nm", "-D", "--defined-only", limpid.prefix / "lib/libmpi.so.12").stdout
    table = (ROOT / "docs/mpi.md").read_text().partition("| Area |")[2]
    listed = {
        *re.findall(r"`(?!MPI_)(\w+)`", table),
        *(f"{name}_c" for name in re.findall(r"`(\w+)`ᶜ", table)),
    }
    assert listed == set(re.findall(r" T MPI_(\w+)", symbols)), "run `make docs`"


def test_no_malformed_argument_of_any_call_crashes(limpid):
    job = limpid.execute(sys.executable, PROGRAMS / "malformed.py", limpid.prefix)
    assert int(job.stdout.split()[-2]) > 2000


@BOTH_ABIS
def test_a_wrong_argument_gives_its_class_and_is_named(limpid, compiler):
    limpid.run(2, limpid.compile("refused.c", compiler=compiler)).metrics.assert_carried()


@pytest.mark.parametrize(
    "mistake, message",
    [
        ("before", "MPI_Barrier: .*MPI_Init has not been called"),
        ("after", "MPI_Recv: .*MPI_Finalize has been called"),
        ("rank", "MPI_Send: bad rank: dest is 9"),
        ("abort", "MPI_Send: bad rank: dest is 9"),
    ],
)
def test_errors_are_fatal_by_default(limpid, mistake, message):
    job = limpid.run(2, limpid.compile("misplaced.c"), mistake, check=False)
    assert job.status != 0 and re.search(message, job.stderr), job


def test_an_abort_before_init_does_not_wrap_round_to_success(limpid):
    job = limpid.execute(limpid.compile("misplaced.c"), "give_up", check=False)
    assert job.status == 1 and "MPI_Abort with error code 256" in job.stderr, job


def test_init_refuses_to_run_beside_another_mpi(limpid):
    env = {"LD_PRELOAD": f"{limpid.prefix}/lib/libmpi.so.12:{SYSTEM}/libmpich.so.12"}
    job = limpid.execute(limpid.compile("launched.c"), env=env, check=False)
    assert job.status != 0 and "another MPI" in job.stderr and f"{SYSTEM}/libmpich.so.12" in job.stderr


@BOTH_ABIS
def test_corners_of_the_standard(limpid, compiler):
    limpid.run(3, limpid.compile("semantics.c", compiler=compiler)).metrics.assert_carried(300_000)


@pytest.mark.parametrize("case", ["some", "btls", "collectives", "roots"])
def test_calls_that_succeed_at_once_starve_no_other_message(limpid, case):
    limpid.run(2, limpid.compile("unheard.c"), case)


@pytest.mark.parametrize("case", ["freed", "buffered"])
def test_a_send_that_nobody_waits_for_is_received_and_counted_while_its_rank_is_away(limpid, case):
    limpid.run(2, limpid.compile("unheard.c"), case).metrics.assert_carried(2**20)


@pytest.mark.parametrize("btl", ["self,sm", "self,tcp"])
def test_a_job_ends_in_the_middle_of_a_message_that_nobody_waits_for(limpid, btl):
    how = {"params": {"btl": btl}, "inside": limpid.namespace().enter}
    assert limpid.run(2, limpid.compile("unheard.c"), "unawaited", **how).stderr == ""


@pytest.mark.parametrize("params, rounds", [({}, 200), (SMALLEST_LIMITS, 9)], ids=["default", "smallest"])
@pytest.mark.parametrize("btl", ["self,sm", "self,tcp"])
def test_threads_call_at_once(limpid, btl, params, rounds):
    how = {"params": params | {"btl": btl}, "inside": limpid.namespace().enter}
    limpid.run(3, limpid.compile("threads.c"), rounds, **how).metrics.assert_carried(10**6)


@pytest.mark.parametrize("program", ["semantics.c", "refused.c"])
def test_valgrind_finds_nothing(limpid, program):
    valgrind = ["valgrind", "-q", "--error-exitcode=9", "--leak-check=full", "--show-leak-kinds=definite"]
    limpid.run(2, *valgrind, "--errors-for-leak-kinds=definite", limpid.compile(program), timeout=180)
