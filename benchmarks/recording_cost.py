"""What recording costs: runs each case with and without it, in pairs, and prints the median ratio of the times."""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

from compare import Case, measure
from libraries import LIMPID, OUTPUT, Library, isolate, libraries, side_by_side

# Each with whether payloads are recorded too.
CASES = {
    "speed.c sm 2 latency 8": False,
    "features.c sm 2 wildcards 100": False,
    "lammps sm 2 melt 10": True,
    "lammps sm 4 melt 10": True,
}


def ratio(case: Case, plain: Library, has_payloads: bool) -> float:
    with tempfile.TemporaryDirectory(dir=OUTPUT) as folder:
        options = ["--record", folder, *["--outcomes-only"] * (not has_payloads)]
        runs = {"without": plain, "with": plain._replace(launcher=[*plain.launcher, *options])}
        figures, *_ = side_by_side(runs, partial(measure, case), tries=1)
    return figures["with"][0] / figures["without"][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("limpid", type=Path, help="an installation")
    parser.add_argument("--pairs", type=int, default=11)
    arguments = parser.parse_args()
    isolate()
    plain = libraries("sm", arguments.limpid)[LIMPID]
    print("| Case | Recorded | Ratio |\n|---|---|--:|")
    for text, has_payloads in CASES.items():
        ratios = [ratio(Case(*text.split()), plain, has_payloads) for _ in range(arguments.pairs)]
        recorded = "Payloads too" if has_payloads else "Outcomes"
        print(f"| {text} | {recorded} | {statistics.median(ratios):.2f} |", flush=True)


if __name__ == "__main__":
    main()
