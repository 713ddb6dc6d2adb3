"""Times a list of cases on Limpid and on each peer. Prints a table of the figures, and draws Limpid's lead."""

import argparse
import functools
import math
import re
import statistics
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import plots
from libraries import HERE, LIMPID, MPICH, OMPI, OUTPUT, TARGET, Library, isolate, libraries, side_by_side

HIGHER_IS_BETTER = {"M/s", "GB/s"}
# A mean leaves these out and counts no lead as more than 4, so that a few lopsided cases cannot carry it.
NOT_MESSAGING, LARGEST_LEAD = {"startup", "flood"}, 4.0
PATIENCE = 20

Figures = dict[str, tuple[float, str]]


class Case(NamedTuple):
    program: str
    path: str
    ranks: str
    name: str
    size: str

    def __str__(self) -> str:
        return " ".join(self)


@functools.cache
def compiled(source: str, abi: Path) -> Path:
    program, lib = OUTPUT / f"{source}-{abi.name}", abi / "lib"
    flags = [f"-I{abi}/include", f"-L{lib}", f"-Wl,-rpath{'' if abi == OMPI else '-link'},{lib}"]
    if source.endswith(".c"):
        command = ["gcc", "-pthread", HERE / source, *flags, "-lmpi"]
    else:
        sources = ["-fwrapv", "-fallow-argument-mismatch", f"-J{OUTPUT}", HERE / "module.f90", HERE / source]
        bindings = "-lmpi_mpifh" if abi == OMPI else "-lmpifort"
        command = ["gfortran", f"-I{OUTPUT}", *sources, *flags, bindings, "-lmpi"]
    subprocess.run([*map(str, command), "-O2", "-w", "-o", program], check=True)
    return program


def command(case: Case, name: str, library: Library) -> Sequence[object] | None:
    """None if the library cannot load the program. The peers run the Rust program's twin in C."""
    arguments = [case.name, case.size]
    if case.program == "lammps":
        lammps = Path(sysconfig.get_path("platlib")) / "lammps/lmp"
        problem = HERE.parent / f"tests/programs/{case.name}.lammps"
        words = [lammps, "-log", "none", "-in", problem, "-var", "cells", case.size, "-var", "steps", 500]
        return words if library.abi == MPICH else None
    if case.program == "python.py":
        chosen = [f"MPI4PY_LIBMPI={OMPI}/lib/libmpi.so.40"] if library.abi == OMPI else []
        return ["env", *chosen, sys.executable, HERE / case.program, *arguments]
    if case.program == "speed.rs" and name == LIMPID:
        return [TARGET / "release/examples/speed", *arguments]
    return [compiled(case.program.replace(".rs", ".c"), library.abi), *arguments]


def measure(case: Case, name: str, library: Library) -> tuple[float, str] | None:
    words = command(case, name, library)
    if not words or not (ended := library.run(int(case.ranks), words, PATIENCE)):
        return None
    output, seconds = ended
    if case.name == "startup":
        return seconds * 1e3, "ms"
    if loop := re.search(r"^Loop time of (\S+)", output, re.MULTILINE):
        return float(loop[1]) * 1e3, "ms"
    value, unit = output.split()[-2:]
    return float(value), unit


def lead(figures: Figures, peers: Sequence[str]) -> float:
    """Limpid's ratio to the best of `peers`: above 1 is ahead, and 0 if Limpid gave no figure."""
    cost = {name: 1 / value if unit in HIGHER_IS_BETTER else value for name, (value, unit) in figures.items()}
    return min(cost.get(peer, math.inf) for peer in peers) / cost[LIMPID] if LIMPID in cost else 0


def mean_lead(results: dict[Case, Figures], peers: Sequence[str]) -> float:
    counted = [
        figures
        for case, figures in results.items()
        if case.name not in NOT_MESSAGING and any(peer in figures for peer in peers)
    ]
    return statistics.geometric_mean([min(lead(figures, peers), LARGEST_LEAD) for figures in counted] or [1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("limpid", type=Path, help="an installation")
    parser.add_argument("cases", type=Path, help="such as cases.txt or interfaces.txt")
    parser.add_argument(
        "--rounds", type=int, default=3, help="of which the one with the median lead is shown"
    )
    parser.add_argument("--only", default="", help="a regular expression that chooses cases")
    arguments = parser.parse_args()
    isolate()
    lines = [line.split() for line in arguments.cases.read_text().splitlines() if not line.startswith("#")]
    cases = [Case(*line) for line in lines if line and re.search(arguments.only, " ".join(line))]
    names = list(libraries("sm", arguments.limpid))
    peers = [name for name in names if name != LIMPID]
    print("| Case | Unit | Line, ns |", *(f"{name} |" for name in names), "Lead |")
    print("|---|---|" + "--:|" * (len(names) + 2))
    results = {}
    for case in cases:
        runs, once = libraries(case.path, arguments.limpid), functools.partial(measure, case)
        rounds = [side_by_side(runs, once) for _ in range(arguments.rounds)]
        if any(LIMPID not in figures for figures, _, _ in rounds):
            sys.exit(f"Limpid took over {PATIENCE} s for {case}")
        rounds = sorted([each for each in rounds if each[2]] or rounds, key=lambda each: lead(each[0], peers))
        figures, line, is_steady = rounds[(len(rounds) - 1) // 2]
        results[case] = figures
        cells = [case, figures[LIMPID][1], f"{line}{'' if is_steady else '?'}"]
        cells += [f"{figures[name][0]:.4g}" if name in figures else "" for name in names]
        print("|", *(f"{cell} |" for cell in cells), f"{lead(figures, peers):.2f} |", flush=True)
    means = [f"{peer} {mean_lead(results, [peer]):.2f}" for peer in peers]
    print(f"\nMean lead: {', '.join(means)}; the best of each case {mean_lead(results, peers):.2f}")
    leads = {
        peer: {str(case): lead(figures, [peer]) for case, figures in results.items() if peer in figures}
        for peer in peers
    }
    if not arguments.only:
        plots.leads([str(case) for case in results], leads, OUTPUT / f"{arguments.cases.stem}.png")


if __name__ == "__main__":
    main()
