"""Runs the installed product under a watchdog. Tests reach it through the fixtures in conftest.py."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "tests/programs"
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "limpid"

T = TypeVar("T")
Words = Sequence[object]


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = 30) -> T:
    """The first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.02)
    return value


def all_gone(pids: Iterable[int]) -> bool:
    def is_gone(pid: int) -> bool:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return Path(f"/proc/{pid}/stat").read_text().rsplit(") ")[-1][0] == "Z"
        return True

    return all(map(is_gone, pids))


class Metrics:
    """Prometheus text, parsed."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    def total(self, name: str, **labels: str) -> float:
        """The sum of the series called `name` that have these labels. The name must be present."""
        named = [sample for sample in self.samples if sample.name == name]
        assert named, f"no series is called {name}"
        return sum(sample.value for sample in named if labels.items() <= sample.labels.items())

    def assert_carried(self, at_least: int = 1, **labels: str) -> None:
        """Shows that Limpid, and no other MPI, moved the job's bytes, and that all of them arrived."""
        sent = self.total("limpid_btl_sent_bytes_total", **labels)
        received = self.total("limpid_btl_received_bytes_total", **labels)
        assert sent == received >= at_least, f"sent {sent}, received {received}, expected {at_least} or more"

    def assert_settled(self) -> None:
        """Shows that a job that has ended holds nothing: no message, no parked operation, no fragment."""
        self.assert_carried()
        messages = [self.total(f"limpid_btl_{way}_messages_total") for way in ("sent", "received")]
        assert messages[0] == messages[1], f"messages sent and received: {messages}"
        for gauge in "free_list_in_use", "pml_backlog", "pml_unexpected_bytes", "pml_unexpected_messages":
            assert self.total(f"limpid_{gauge}") == 0, f"{gauge} ends above zero"


class Process:
    """A command in a session of its own. Its output can be read while it runs."""

    def __init__(
        self, words: Words, folder: Path, env: Mapping[str, object], stdin: bytes, cwd: Path
    ) -> None:
        self.words, self.folder = [str(word) for word in words], folder
        (folder / "in").write_bytes(stdin)
        environment = os.environ | {name: str(value) for name, value in env.items()}
        with (
            open(folder / "in") as source,
            open(folder / "out", "w") as out,
            open(folder / "err", "w") as err,
        ):
            self.popen = subprocess.Popen(
                self.words,
                stdin=source,
                stdout=out,
                stderr=err,
                env=environment,
                cwd=cwd,
                start_new_session=True,
            )
        self.pid = self.popen.pid

    @property
    def status(self) -> int | None:
        return self.popen.poll()

    @property
    def stdout(self) -> str:
        return (self.folder / "out").read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return (self.folder / "err").read_text(errors="replace")

    @property
    def metrics(self) -> Metrics:
        """The job's --metrics-file, as it is now."""
        return Metrics((self.folder / "metrics").read_text())

    def numbers(self, label: str) -> list[int]:
        """From each line of output that reads `LABEL NUMBER`."""
        return [int(number) for number in re.findall(rf"^{label} (\d+)$", self.stdout, re.MULTILINE)]

    def wait(self, timeout: float = 60, check: bool = True) -> "Process":
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.popen.wait(timeout)
        assert self.status is not None, f"still running after {timeout} s: {self}"
        assert self.status == 0 or not check, f"status {self.status}: {self}"
        return self

    def wait_for(self, text: str, count: int = 1, timeout: float = 30) -> "Process":
        """Returns once the output holds `text` that many times."""

        def is_there() -> bool:
            has_ended = self.status is not None
            found = (self.stdout + self.stderr).count(text) >= count
            assert found or not has_ended, f"ended without printing {text!r}: {self}"
            return found

        wait_until(is_there, repr(text), timeout)
        return self

    def kill(self) -> None:
        if self.status is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.popen.wait()

    def __repr__(self) -> str:
        return f"{' '.join(self.words)}\n{self.stdout[-4000:]}{self.stderr[-4000:]}"


class Limpid:
    """An installation, as one test uses it. Whatever the test starts is killed when it ends."""

    def __init__(self, prefix: Path, built: Path, folder: Path) -> None:
        self.prefix, self.built, self.folder = prefix, built, folder
        self.command = prefix / "bin/limpid"
        self.processes: list[Process] = []

    def spawn(
        self, *words: object, env: Mapping[str, object] = {}, stdin: bytes = b"", cwd: Path | None = None
    ) -> Process:
        """Starts any command, in the test's folder."""
        return self._spawn(lambda _: words, env, stdin, cwd)

    def execute(self, *words: object, timeout: float = 60, check: bool = True, **how: Any) -> Process:
        """Runs any command to its end. Takes the arguments of `spawn`."""
        return self.spawn(*words, **how).wait(timeout, check)

    def start(
        self,
        ranks: int,
        *words: object,
        params: Mapping[str, object] = {},
        options: Words = (),
        inside: Words = (),
        around: Words = (),
        env: Mapping[str, object] = {},
        stdin: bytes = b"",
        cwd: Path | None = None,
    ) -> Process:
        """Starts `limpid run` with a metrics file and further `options`, under the command `inside`.

        Each rank runs under the command `around`.
        """
        settings = [f"--param={name}={value}" for name, value in params.items()]
        launcher = [*inside, self.command, "run", "-n", ranks, *settings, *options, "--metrics-file"]
        return self._spawn(lambda folder: [*launcher, folder / "metrics", *around, *words], env, stdin, cwd)

    def run(self, ranks: int, *words: object, timeout: float = 60, check: bool = True, **how: Any) -> Process:
        """Runs a job to its end. Takes the arguments of `start`."""
        return self.start(ranks, *words, **how).wait(timeout, check)

    def compile(self, source: str, *flags: str, compiler: str | Path | None = None) -> Path:
        """Builds a file of tests/programs, once a session, with the installed wrapper for its language."""
        suffix = Path(source).suffix
        compiler = compiler or {".c": "mpicc", ".cpp": "mpicxx"}.get(suffix, "mpifort")
        program = self.built / f"{hash((source, flags, compiler)) % 2**32:x}" / Path(source).stem
        if not program.exists():
            program.parent.mkdir(exist_ok=True)
            wrapper = self.prefix / "bin" / compiler
            words = [
                wrapper,
                "-O1",
                "-g",
                "-Wall",
                "-o",
                program,
                PROGRAMS / source,
                *flags,
                "-lm",
                "-pthread",
            ]
            self.execute(*words, cwd=program.parent)
        return program

    def namespace(self) -> "Namespace":
        return Namespace(self)

    def _spawn(
        self, words: Callable[[Path], Words], env: Mapping[str, object], stdin: bytes, cwd: Path | None
    ) -> Process:
        folder = Path(tempfile.mkdtemp(prefix="process-", dir=self.folder))
        self.processes.append(Process(words(folder), folder, env, stdin, cwd or self.folder))
        return self.processes[-1]


class Namespace:
    """A private network with only loopback, which Limpid takes for a node of its own.

    Put `enter` before a command, or give it as `inside`. `ip link set DEVICE netns PID` takes `pid`.
    """

    def __init__(self, limpid: Limpid) -> None:
        holder = limpid.spawn(
            "unshare", "--net", "sh", "-c", "ip link set lo up && echo up && exec sleep inf"
        )
        self.pid = holder.wait_for("up\n").pid
        self.enter = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]
