"""Prebuilt programs pass unchanged, under the default limits and the smallest."""

from functools import partial

import pytest

import outside
from harness import TOOLS
from hosts import Hosts
from outside import SMALLEST_LIMITS

RANKS = pytest.mark.parametrize("ranks", [2, 4])
LONG = 1800
MPI4PY_SLOW = "cco_(?!obj|ngh_obj)|p2p_buf\\.|rma|datatype|op\\.|pack\\.|util"


def test_netpipe(limpid):
    assert outside.netpipe(limpid).stderr.count("Integrity check passed") == 42


def test_netpipe_with_the_smallest_limits(limpid):
    outside.netpipe(limpid, 512 << 10, params=SMALLEST_LIMITS)


def test_mpichs_cxx_bindings_load_and_refuse_only_callbacks(limpid):
    program = limpid.compile("bindings.cpp", compiler="/usr/bin/mpicxx.mpich")
    limpid.run(3, program, env={"LD_BIND_NOW": 1}).metrics.assert_carried()
    assert "MPII_Op_set_cxx is not supported" in limpid.run(3, program, "operation", check=False).stderr


@RANKS
@pytest.mark.parametrize("problem", ["melt", "pppm"])
def test_lammps_gives_mpichs_answer(limpid, ranks, problem):
    outside.lammps(limpid, ranks, problem)


@RANKS
@pytest.mark.parametrize("program", outside.SCALAPACK)
def test_scalapack(limpid, ranks, program):
    outside.scalapack(limpid, ranks, program)


@RANKS
@pytest.mark.parametrize("suite", ["MPI1", "NBC"])
def test_imb(limpid, ranks, suite):
    outside.imb(limpid, ranks, suite)


@RANKS
def test_mpi4pys_quick_modules(limpid, ranks):
    outside.mpi4py_suite(limpid, ranks, "-e", f"test_({MPI4PY_SLOW})", timeout=300)


@RANKS
def test_mpi4pys_subclasses_but_that_of_files(limpid, tmp_path, ranks):
    """The module opens a file as it is imported, so a copy that ends before that part runs in its place."""
    before, _ = (TOOLS / "mpi4py-tests/test_subclass.py").read_text().split("class MyFile(")
    (tmp_path / "subclasses.py").write_text(before)
    job = limpid.run(ranks, *outside.mpi4py_command("--path", tmp_path, "subclasses"))
    assert outside.check_mpi4py(job.stderr, ranks) == (37, 1)
    job.metrics.assert_carried()


def test_sends_to_oneself_do_not_wait_for_fragments(limpid):
    outside.mpi4py(limpid, 2, "test_p2p_obj", "-k", "testManyISendAndRecv", params=SMALLEST_LIMITS)


@pytest.mark.long
@RANKS
def test_mpi4pys_whole_suite(limpid, ranks):
    job = outside.mpi4py_suite(limpid, ranks, timeout=LONG)
    print(outside.check_mpi4py(job.stderr, ranks))


@pytest.mark.long
@RANKS
@pytest.mark.parametrize("suite", ["MPI1", "NBC"])
def test_imb_at_all_its_sizes(limpid, ranks, suite):
    outside.imb(limpid, ranks, suite, "-iter", 10, timeout=LONG)


EVERY_PROGRAM = {
    # With 192-byte fragments, this is over 5,000 of them.
    "netpipe": partial(outside.netpipe, largest=1 << 20),
    **{problem: partial(outside.lammps, ranks=4, problem=problem) for problem in ("melt", "pppm")},
    **{program: partial(outside.scalapack, ranks=4, program=program) for program in outside.SCALAPACK},
    **{suite: partial(outside.imb, ranks=4, suite=suite) for suite in ("MPI1", "NBC", "RMA")},
    "blacs": outside.blacs,
    "mpi4py": outside.mpi4py_suite,
}
# Each name lists BTLs. With `sm` among several, the ranks are on two hosts; otherwise the BTLs share each pair.
PATHS = ["sm", "tcp", "ofi", "sm+tcp", "sm+ofi", "tcp+ofi"]


@pytest.mark.long
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("program", EVERY_PROGRAM)
def test_the_counters_add_up_under_the_smallest_limits(limpid, program, path):
    btls = path.split("+")
    is_on_two_hosts = path.startswith("sm+")
    params = SMALLEST_LIMITS | {"btl": ",".join(btls)}
    if "ofi" in btls:
        params |= {"btl_ofi_provider": "tcp;ofi_rxm", "btl_ofi_exclusivity": 0}
    if is_on_two_hosts:
        how = {"around": Hosts(limpid).cable("eth0", "10.0.0.0/24").placing()}
    else:
        how = {"inside": limpid.namespace().enter}
    if program == "mpi4py":
        how["ranks"] = 3 if is_on_two_hosts else 2

    metrics = EVERY_PROGRAM[program](limpid, params=params, timeout=LONG, **how).metrics
    # NetPIPE has two ranks, and so only one for each host.
    for btl in btls[1:] if program == "netpipe" and is_on_two_hosts else btls:
        assert metrics.total("limpid_btl_received_bytes_total", btl=btl) > 0, btl
    # The BLACS tester ends by aborting its job.
    if program != "blacs":
        metrics.assert_settled()
        for btl in btls:
            metrics.assert_carried(0, btl=btl)
