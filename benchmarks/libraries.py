"""The MPI libraries under comparison, each at the fastest settings found, and how to time one beside the others."""

import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
OMPI, MPICH, INTEL = (CACHE / "limpid-peers" / name for name in ("ompi", "mpich", "intel"))
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parent / "target")).resolve()
OUTPUT = TARGET / "benchmarks"
LIMPID = "Limpid"
# A cache line that takes longer than this shows that something else was running.
CONTENDED_NS = 500

T = TypeVar("T")


class Library(NamedTuple):
    launcher: Sequence[object]
    env: Mapping[str, object]
    # The installation whose binary interface it has.
    abi: Path = MPICH

    def run(self, ranks: int, words: Sequence[object], patience: int) -> tuple[str, float] | None:
        """The job's output and its seconds, or None if it took too long. A failure ends the comparison."""
        command = [str(word) for word in ("timeout", "-k", 2, patience, *self.launcher, "-n", ranks, *words)]
        env = os.environ | {name: str(value) for name, value in self.env.items()}
        start = time.perf_counter()
        job = subprocess.run(
            command, env=env, text=True, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
        took = time.perf_counter() - start
        if took >= patience:
            return None
        if job.returncode != 0:
            sys.exit(f"{job.stderr}{' '.join(command)} failed with status {job.returncode}")
        return job.stdout, took


def libraries(path: str, limpid: Path) -> dict[str, Library]:
    """`path` is sm, tcp, ofi, or starved: shared memory, with two fragments in each list and no fast box."""
    is_networked = path in ("tcp", "ofi")
    ompi = [OMPI / "bin/mpiexec", "--allow-run-as-root", "--oversubscribe"]
    ob1 = f"--mca pml ob1 --mca btl self,{'tcp' if is_networked else 'sm'} --mca btl_tcp_if_include lo"
    if path == "starved":
        ob1 += " --mca btl_sm_free_list_num 2 --mca btl_sm_free_list_max 2 --mca btl_sm_fbox_max 0"
    ucx = {"UCX_TLS": "self,tcp"} if is_networked else {}
    mpich = {"LD_LIBRARY_PATH": MPICH / "lib", "MPIR_CVAR_NOLOCAL": int(is_networked)}
    intel = {"I_MPI_ROOT": INTEL, "I_MPI_FABRICS": "ofi" if is_networked else "shm", "FI_PROVIDER": "tcp"}
    chosen: dict[str, dict[str, object]] = {
        "sm": {},
        "tcp": {"LIMPID_BTL": "self,tcp"},
        "ofi": {"LIMPID_BTL": "self,ofi", "LIMPID_BTL_OFI_PROVIDER": "tcp", "LD_LIBRARY_PATH": MPICH / "lib"},
        "starved": {"LIMPID_BTL_SM_FREE_LIST_MAX": 2, "LIMPID_BTL_SM_FBOX_MAX": 0},
    }
    found = {
        "Open MPI ob1": Library([*ompi, *ob1.split()], {}, OMPI),
        "Open MPI UCX": Library(
            [*ompi, *"--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any".split()], ucx, OMPI
        ),
        "MPICH": Library([MPICH / "bin/mpiexec", "-hosts", "localhost", "-bind-to", "core"], ucx | mpich),
        "Intel MPI": Library(
            [INTEL / "bin/mpiexec.hydra", "-hosts", "localhost"],
            intel | {"LD_LIBRARY_PATH": f"{INTEL}/lib:{MPICH}/lib"},
        ),
        LIMPID: Library([limpid / "bin/limpid", "run", "--metrics-file", OUTPUT / "metrics"], chosen[path]),
    }
    # Of the peers, only Intel MPI goes through libfabric. Both use the copy that came with MPICH.
    # Only ob1 has free lists and fast boxes to limit.
    only = {"ofi": ["Intel MPI", LIMPID], "starved": ["Open MPI ob1", LIMPID]}
    return {name: found[name] for name in only.get(path, found)}


def isolate() -> None:
    """Starts over in a network namespace with only loopback, since the peers would pick a real interface."""
    if "BENCHMARK_ISOLATED" not in os.environ:
        os.environ["BENCHMARK_ISOLATED"] = "1"
        script = 'ip link set lo up && exec "$@"'
        os.execvp("unshare", ["unshare", "--net", "sh", "-c", script, "-", sys.executable, *sys.argv])
    OUTPUT.mkdir(parents=True, exist_ok=True)
    subprocess.run(["gcc", "-O2", "-pthread", "-o", OUTPUT / "line", HERE / "line.c"], check=True)


def line_time() -> int:
    return int(subprocess.check_output([OUTPUT / "line"]))


def side_by_side(
    runs: Mapping[str, Library], measure: Callable[[str, Library], T | None], tries: int = 3
) -> tuple[dict[str, T], int, bool]:
    """Measures each library once, in random order. Also gives the cache-line time, and whether it was steady.

    A virtual machine's cores may share a cache in one second and not in the next, which moves every figure
    severalfold. A round in which that happened is tried again.
    """
    for _ in range(tries):
        figures, lines = {}, [line_time()]
        for name in random.sample(list(runs), len(runs)):
            if (figure := measure(name, runs[name])) is not None:
                figures[name] = figure
            lines.append(line_time())
        if is_steady := max(lines) < min(2 * min(lines), CONTENDED_NS):
            break
    return figures, int(statistics.median(lines)), is_steady
