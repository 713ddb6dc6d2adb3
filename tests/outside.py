"""Prebuilt programs from other projects, which .ci/setup installs.

Each function runs one under Limpid, checks its results and Limpid's byte counters, and returns the job.
`how` takes the arguments of `Limpid.run`. To start a program in another way, use its `_command`, and give the
output to its `check_`.
"""

import math
import re
import sys
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple

from harness import PROGRAMS, TOOLS, Limpid, Process, Words

SYSTEM = Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH")

# Give either as `params`.
SMALL_LIMITS = {"btl_sm_free_list_max": 2, "btl_sm_fbox_size": "1k", "pml_unexpected_budget": "16k"}
BTLS = ["sm", "tcp", "ofi"]
SMALLEST_LIMITS = {
    **{f"btl_{btl}_free_list_{bound}": 1 for btl in ["self", *BTLS] for bound in ("num", "inc", "max")},
    **{f"btl_{btl}_{size}": 192 for btl in BTLS for size in ("eager_limit", "max_send_size")},
    "btl_sm_rndv_eager_limit": 0,
    "btl_sm_pipeline_depth": 1,
    "btl_sm_fbox_size": 256,
    "btl_sm_fbox_threshold": 1,
    "btl_tcp_rndv_eager_limit": 192,
    "btl_ofi_rndv_eager_limit": 192,
    "btl_ofi_max_posted_recv": 1,
    "pml_unexpected_budget": 1024,
    "pml_request_cache_size": 0,
}


def netpipe(limpid: Limpid, largest: int = 8 << 20, **how: Any) -> Process:
    """Debian's NetPIPE for MPICH, checking its data. It takes two ranks, and stops early if a message takes a second."""
    job = limpid.run(2, "NPmpich2", "-i", "-n", 20, "-u", largest, **how)
    checks = re.findall(r"(\d+) bytes .* Integrity check (\w+)", job.stderr)
    assert {outcome for _, outcome in checks} == {"passed"}, job
    job.metrics.assert_carried(20 * sum(int(size) for size, _ in checks))
    return job


MPI4PY_POINT_TO_POINT = ["test_p2p_buf", "test_p2p_buf_matched", "test_p2p_obj", "test_p2p_obj_matched"]
MPI4PY_COLLECTIVES = ["test_cco_buf", "test_cco_vec", "test_cco_obj", "test_cco_nb_buf", "test_cco_ngh_buf"]


class Tally(NamedTuple):
    """As rank 0 of a unittest run counts: `run` includes `skipped`."""

    run: int
    skipped: int


def mpi4py_command(*arguments: object) -> Words:
    """The test suite from mpi4py's source package: all of it, or the modules or tests named."""
    return [sys.executable, TOOLS / "mpi4py-tests/main.py", "--no-builddir", "-q", "-f", *arguments]


def check_mpi4py(output: str, ranks: int) -> Tally:
    """`output` is the standard error of all ranks. Returns the most that any rank ran and skipped."""
    runs = [int(count) for count in re.findall(r"^Ran (\d+) tests? in", output, re.MULTILINE)]
    skips = [int(count or 0) for count in re.findall(r"^OK(?: \(skipped=(\d+)\))?$", output, re.MULTILINE)]
    assert len(runs) == len(skips) == ranks and min(runs) > max(skips), output[-4000:]
    return Tally(max(runs), max(skips))


def mpi4py(limpid: Limpid, ranks: int, *arguments: object, **how: Any) -> Process:
    job = limpid.run(ranks, *mpi4py_command(*arguments), **how)
    check_mpi4py(job.stderr, ranks)
    job.metrics.assert_carried()
    return job


def mpi4py_suite(limpid: Limpid, ranks: int, *arguments: object, **how: Any) -> Process:
    """All of the suite that Limpid is meant to pass. The tests of sessions and partitioned sends skip themselves."""
    needs_files = ["-e", r"test_(file|io|subclass)\.", "-x", "TestErrhandlerFile", "-x", "SafeFreeCreated"]
    needs_dynamic_processes = ["-e", r"test_(dynproc|spawn)\."]
    # Without fault tolerance, mpi4py's stand-in has the ranks start their collectives in different orders.
    needs_fault_tolerance = ["-x", "testIAgree"]
    # It expects that an MPI of version 3.1 has no MPI_Type_contiguous_c.
    misjudges = ["-x", "testContiguousBigMPI"]
    left_out = needs_files + needs_dynamic_processes + needs_fault_tolerance + misjudges
    return mpi4py(limpid, ranks, *left_out, *arguments, **how)


def lammps_command(problem: str = "melt", **variables: int) -> Words:
    """`problem` is melt or pppm. Their variables are `cells` and `steps`."""
    program = Path(sysconfig.get_path("platlib")) / "lammps/lmp"
    settings = [word for name, value in variables.items() for word in ("-var", name, value)]
    return [program, "-log", "none", "-nocite", "-in", PROGRAMS / f"{problem}.lammps", *settings]


def thermodynamics(output: str) -> list[float]:
    """The table that LAMMPS prints as it runs, row after row."""
    table = re.search(r"^ *Step .*?\n(.*?)^Loop time", output, re.MULTILINE | re.DOTALL)
    assert table, output
    return [float(word) for word in table[1].split()]


def check_lammps(limpid: Limpid, output: str, problem: str = "melt") -> None:
    """Compares with two ranks of Debian's MPICH, which run once a session."""
    reference = limpid.built / f"lammps-{problem}"
    if not reference.exists():
        library = limpid.built / "mpich/libmpi.so.12"
        if not library.exists():
            library.parent.mkdir()
            library.symlink_to(SYSTEM / "libmpich.so.12")
        launcher = [*limpid.namespace().enter, "mpiexec.hydra", "-hosts", "localhost", "-n", 2]
        job = limpid.execute(*launcher, *lammps_command(problem), env={"LD_LIBRARY_PATH": library.parent})
        reference.write_text(job.stdout)
    for ours, theirs in zip(thermodynamics(output), thermodynamics(reference.read_text()), strict=True):
        assert math.isclose(ours, theirs, rel_tol=1e-6), output


def lammps(limpid: Limpid, ranks: int, problem: str = "melt", **how: Any) -> Process:
    job = limpid.run(ranks, *lammps_command(problem), **how)
    assert f" on {ranks} procs" in job.stdout, job
    check_lammps(limpid, job.stdout, problem)
    job.metrics.assert_carried(100_000)
    return job


SCALAPACK = {"xdlu": "LU.dat", "xdqr": "QR.dat", "xdinv": "INV.dat", "xdtrd": "TRD.dat"}


def scalapack(limpid: Limpid, ranks: int, program: str, **how: Any) -> Process:
    """One of Debian's testers. It skips the grids in its input that need more ranks."""
    testers = SYSTEM / "scalapack/mpich-tests"
    (limpid.folder / SCALAPACK[program]).write_bytes((testers / SCALAPACK[program]).read_bytes())
    job = limpid.run(ranks, testers / program, **how)
    passed, failed = (
        [int(count) for count in re.findall(rf"(\d+) tests completed and {outcome}", job.stdout)]
        for outcome in ("passed", "failed")
    )
    assert passed and all(passed) and failed and not any(failed), job
    job.metrics.assert_carried()
    return job


def imb(limpid: Limpid, ranks: int, suite: str = "MPI1", *arguments: object, **how: Any) -> Process:
    """Intel's benchmarks, which check no data. With no `arguments`: a few rounds of each size to 64 KiB."""
    arguments = arguments or ("-msglog", 16, "-iter", 3)
    job = limpid.run(ranks, TOOLS / f"imb/IMB-{suite}", "-npmin", ranks, *arguments, **how)
    assert "All processes entering MPI_Finalize" in job.stdout, job
    job.metrics.assert_carried()
    return job


def blacs(limpid: Limpid, **how: Any) -> Process:
    """Debian's tester of the BLACS, in Fortran. Its last test is to abort the job."""
    testers = SYSTEM / "scalapack/mpich-tests/BLACS"
    for data in testers.glob("*.dat"):
        (limpid.folder / data.name).write_bytes(data.read_bytes())
    job = limpid.run(4, testers / "xFbtest", check=False, **how)
    # Sends and broadcasts in five precisions; sums, maxima and minima in four.
    tallies = re.findall(r"TESTS; +(\d+) PASSED, +\d+ SKIPPED, +(\d+) FAILED", job.stdout)
    assert len(tallies) == 22 and all(int(passed) and not int(failed) for passed, failed in tallies), job
    assert "MPI_Abort with error code -1" in job.stderr, job
    assert job.metrics.total("limpid_btl_received_bytes_total") > 1_000_000
    return job
