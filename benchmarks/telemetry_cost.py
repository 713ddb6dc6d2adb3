#!/usr/bin/env python3
"""What telemetry costs: builds the library with and without it, and compares them on short messages."""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

from libraries import HERE, TARGET

WITH, WITHOUT = (TARGET / "telemetry-cost" / name for name in ["with", "without"])
MOST_INSTRUCTIONS = 12


def output(*words: object) -> str:
    return subprocess.check_output([str(word) for word in words], text=True)


def build(prefix: Path, profile: str) -> None:
    """Makes two copies of an installation, each with a library built from this tree."""
    cargo = ["cargo", "build", f"--profile={profile}", "-p", "limpid-mpi", "-p", "limpid-telemetry"]
    for copy, features in [(WITH, ""), (WITHOUT, "limpid-telemetry/compiled-out")]:
        subprocess.run([*cargo, f"--features={features}"], cwd=HERE.parent, check=True)
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(prefix, copy, symlinks=True)
        shutil.copy(TARGET / profile / "libmpi.so", copy / "lib/libmpi.so.12")
        output(copy / "bin/mpicc", "-O2", "-o", copy / "short", HERE / "short_messages.c")


def instructions(copy: Path, batch: int) -> float:
    """To send and to receive one message."""
    callgrind = ["valgrind", "-q", "--tool=callgrind", "--toggle-collect=counted"]
    messages = int(output(copy / "bin/limpid", "run", "-n", 2, *callgrind, copy / "short", "count", batch))
    total = 0
    for path in Path().glob("callgrind.out.*"):
        total += sum(map(int, re.findall(r"(?m)^totals: (\d+)", path.read_text())))
        path.unlink()
    return total / messages


def count() -> bool:
    added = []
    for name, batch in [("request and reply", 1), ("stream", 32)]:
        full, bare = (instructions(copy, batch) for copy in [WITH, WITHOUT])
        added.append(round(full - bare))
        print(f"{name}: {full:.1f} instructions a message, {bare:.1f} without telemetry: {full - bare:+.1f}")
    return max(added) <= MOST_INSTRUCTIONS


class Exporter(subprocess.Popen[str]):
    def __init__(self) -> None:
        super().__init__([WITH / "bin/limpid", "exporter", "--listen=0"], stderr=subprocess.PIPE, text=True)
        assert self.stderr
        self.url = self.stderr.readline().split()[-1]

    def scrape(self) -> float:
        """Gives the milliseconds that it took."""
        opener, start = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.perf_counter()
        opener.open(self.url).read()
        return (time.perf_counter() - start) * 1e3

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.wait()


def speed(copy: Path, exporter: Exporter | None = None, *options: str) -> list[float]:
    words = [str(copy / "bin/limpid"), "run", "-n", "2", *options, str(copy / "short"), "time"]
    job, patience = subprocess.Popen(words, stdout=subprocess.PIPE, text=True), 0.1
    while True:
        try:
            return [float(word) for word in job.communicate(timeout=patience)[0].split()]
        except subprocess.TimeoutExpired:
            patience = 1
            if exporter:
                exporter.scrape()


def compare(rounds: int) -> None:
    with Exporter() as exporter:
        cases: dict[str, Callable[[], list[float]]] = {
            "without": lambda: speed(WITHOUT),
            "with": lambda: speed(WITH),
            "scraped each second": lambda: speed(WITH, exporter),
            "traced": lambda: speed(WITH, None, "--trace=trace"),
        }
        results = [[case() for case in cases.values()] for _ in range(rounds)]
    for name, runs in zip(cases, zip(*results, strict=True), strict=True):
        latency, rate, long = map(statistics.median, zip(*runs, strict=True))
        print(f"{name}: {latency:.3f} us, {rate:.1f} M messages/s; 512 KiB in {long:.2f} us")


def scrape() -> None:
    """The pages of 64 real ranks, and then ten copies of each."""
    output(WITH / "bin/limpid", "run", "-n", 64, WITH / "short", "meet")
    pages = list(Path().glob("limpid-*/*-*"))
    with Exporter() as exporter:
        for copies in [1, 10]:
            for page in pages:
                for number in range(1, copies):
                    shutil.copy(page, f"{page}-{number}")
            times = [exporter.scrape() for _ in range(21)]
            print(
                f"{len(pages) * copies} ranks: {statistics.median(times):.1f} ms, at worst {max(times):.1f}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    building = commands.add_parser("build", help="do this first, and after each change")
    building.add_argument("prefix", type=Path, help="an installation of this tree")
    building.add_argument("--profile", default="release", choices=["release", "quick"])
    commands.add_parser("count", help=f"instructions; fails if telemetry adds over {MOST_INSTRUCTIONS}")
    commands.add_parser("time", help="latency and rate").add_argument("--rounds", type=int, default=5)
    commands.add_parser("scrape", help="the time that a scrape takes")
    arguments = parser.parse_args()
    if arguments.command == "build":
        return build(arguments.prefix, arguments.profile)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        os.chdir(folder)
        os.environ["LIMPID_TELEMETRY_DIR"] = folder
        if arguments.command == "time":
            compare(arguments.rounds)
        elif arguments.command == "scrape":
            scrape()
        elif not count():
            sys.exit(f"telemetry adds more than {MOST_INSTRUCTIONS} instructions")


if __name__ == "__main__":
    main()
