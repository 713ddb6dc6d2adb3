"""Looks for cliffs: runs Intel's MPI benchmarks over all sizes, odd ones too, on Limpid and on the peers that can
load them. Lists each size at which Limpid is over 15% behind the best peer in every round, and draws the curves.
Only the first round runs every size. Each later one runs those that have been behind so far.
"""

import argparse
import os
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import plots
from libraries import INTEL, LIMPID, OUTPUT, Library, isolate, libraries, side_by_side

CLIFF = 1.15
# The columns that hold the time of one operation, in the order of preference.
COLUMNS = ["t_max[usec]", "t[usec]", "t_pure[usec]"]

# Microseconds, by benchmark and bytes.
Times = dict[tuple[str, int], float]


def read(output: str) -> Times:
    times: Times = {}
    for name, table in re.findall(
        r"^# Benchmarking (\w+)(.*?)(?=^# Benchmarking|\Z)", output, re.MULTILINE | re.DOTALL
    ):
        heading: list[str] = []
        for words in map(str.split, table.splitlines()):
            if "#repetitions" in words:
                heading = words
            elif words and words[0].isdigit() and len(words) == len(heading):
                row = dict(zip(heading, map(float, words), strict=True))
                time = next(row[column] for column in COLUMNS if column in row)
                # An aggregated mode may follow, and an operation on no bytes may take no time.
                if time > 0:
                    times.setdefault((name, int(row.get("#bytes", 0))), time)
    return times


def play(
    runs: Mapping[str, Library], ranks: int, command: list[object], sizes: Iterable[int]
) -> dict[str, Times]:
    sizes = sorted(set(sizes))
    (OUTPUT / "sizes").write_text("".join(f"{size}\n" for size in sizes))
    # IMB cuts each size down to the largest of -msglog.
    words = [
        *command,
        "-npmin",
        ranks,
        "-msglen",
        OUTPUT / "sizes",
        "-msglog",
        max(sizes[-1].bit_length(), 2),
    ]

    def measure(_: str, library: Library) -> Times | None:
        ended = library.run(ranks, words, patience=3600)
        return ended and read(ended[0])

    return side_by_side(runs, measure, tries=1)[0]


def leads(times: Mapping[str, Times]) -> Times:
    """Limpid's lead over the best peer, at each point that it and some peer have."""
    peers = [theirs for name, theirs in times.items() if name != LIMPID]
    return {
        point: min(theirs[point] for theirs in peers if point in theirs) / ours
        for point, ours in times[LIMPID].items()
        if any(point in theirs for theirs in peers)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("limpid", type=Path, help="an installation")
    parser.add_argument("benchmarks", nargs="*", help="such as PingPong; by default all of the suite")
    parser.add_argument("--suite", default="MPI1", choices=["MPI1", "NBC", "RMA"])
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 3, 4, 8])
    parser.add_argument("--smallest", type=int, default=1, help="in bytes")
    parser.add_argument("--largest", type=int, default=64 << 20, help="in bytes")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=100, help="of each size, up to 8 MiB in all")
    parser.add_argument("--peers", nargs="+", help="by default Intel MPI, and MPICH if each rank has a core")
    arguments = parser.parse_args()
    isolate()
    every = (size for power in range(0, 40, 2) for size in (1 << power, (2 << power) + 3 * power + 1))
    sizes = [size for size in every if arguments.smallest <= size <= arguments.largest]
    # This policy warms each size up. Under a lower limit on time, IMB would leave out the long sizes.
    command = [INTEL / f"bin/IMB-{arguments.suite}", "-iter_policy", "dynamic", "-time", 1000]
    command += ["-iter", f"{arguments.repeats},8", "-mem", 1.1]
    for ranks in arguments.ranks:
        # MPICH never yields, so on a shared core each of its steps takes a time slice.
        peers = arguments.peers or ["Intel MPI", *["MPICH"] * (ranks <= len(os.sched_getaffinity(0)))]
        runs = {
            name: it for name, it in libraries("sm", arguments.limpid).items() if name in [*peers, LIMPID]
        }
        times = play(runs, ranks, [*command, *arguments.benchmarks], sizes)
        first = leads(times)
        behind = {point: [lead] for point, lead in first.items() if lead < 1 / CLIFF}
        for _ in range(1, arguments.rounds):
            if behind:
                names = sorted({name for name, _ in behind})
                again = leads(play(runs, ranks, [*command, *names], (size for _, size in behind)))
                behind = {at: [*seen, again[at]] for at, seen in behind.items() if again[at] < 1 / CLIFF}
        for (name, size), seen in behind.items():
            print(f"{ranks} ranks, {name}, {size} bytes: lead {statistics.median(seen):.2f}")
        mean = statistics.geometric_mean(first.values())
        print(
            f"{ranks} ranks: mean lead {mean:.2f} over {len(first)} points, {len(behind)} cliffs", flush=True
        )
        curves: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
        for library, measured in times.items():
            for (name, size), time in measured.items():
                curves[name][library][size] = time
        plots.curves(curves, OUTPUT / f"sweep-{arguments.suite}-{ranks}.png")


if __name__ == "__main__":
    main()
