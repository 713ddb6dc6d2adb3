"""Recording jobs and replaying them: whole, one rank alone, and from logs that are cut or damaged."""

import os
import re
import shutil
import signal
import sys

import pytest

import outside
from harness import PROGRAMS, ROOT
from hosts import Hosts

BTLS = {"sm": {"btl": "self,sm"}, "tcp": {"btl": "self,tcp", "btl_tcp_if_include": "lo"}}


def record(limpid, ranks, *words, options=(), **how):
    return limpid.run(ranks, *words, options=["--label", "--record", "log", *options], **how)


def race(limpid, ranks, *arguments, **how):
    return record(limpid, ranks, limpid.compile("race.c"), *arguments, **how)


def replay(limpid, *words, params=(), **how):
    settings = [f"--param={name}={value}" for name, value in dict(params, replay_patience="1s").items()]
    return limpid.execute(limpid.command, "replay", "log", *settings, *words, **how)


def failure(limpid, *words):
    failed = replay(limpid, *words, check=False)
    assert failed.status not in (0, 101), failed
    return failed.stderr


def lines(job):
    """Each rank's output, from a job with labels."""
    by_rank = {}
    for rank, line in re.findall(r"^\[(\d+)\] (.*)", job.stdout, re.MULTILINE):
        by_rank.setdefault(int(rank), []).append(line)
    return by_rank


def check_alone(limpid, recorded):
    for rank, expected in lines(recorded).items():
        assert replay(limpid, "--rank", rank).stdout.splitlines() == expected


@pytest.mark.parametrize("btl", BTLS)
@pytest.mark.parametrize(
    ("language", "times"), [("c", 20), ("python", 3), pytest.param("python", 20, marks=pytest.mark.long)]
)
def test_a_race_replays_to_the_recorded_output_every_time(limpid, language, times, btl):
    program = (
        [limpid.compile("race.c"), "farm"] if language == "c" else [sys.executable, PROGRAMS / "race.py"]
    )
    recorded = record(limpid, 4, *program, 30, params=BTLS[btl])
    recorded.metrics.assert_carried(btl=btl)
    assert len(lines(recorded)[0]) >= 33
    free = limpid.run(4, *program, 30, params=BTLS[btl], options=["--label"])
    assert lines(free) != lines(recorded)
    for _ in range(times):
        assert lines(replay(limpid, "--label", params=BTLS[btl])) == lines(recorded)
    check_alone(limpid, recorded)


@pytest.mark.parametrize("options", [[], ["--outcomes-only"]])
def test_every_family_of_calls_replays_and_over_another_btl(limpid, options):
    recorded = race(limpid, 3, "medley", 20, options=options)
    for params in BTLS.values():
        assert lines(replay(limpid, "--label", params=params)) == lines(recorded)
    total = recorded.metrics.total
    assert total("limpid_log_events_total") > 0 < total("limpid_log_merged_polls_total")
    assert total("limpid_log_written_bytes_total") == sum(
        it.stat().st_size for it in limpid.folder.glob("log/*")
    )
    if options:
        assert total("limpid_log_payload_bytes_total") == 0
        assert "record with payloads" in failure(limpid, "--rank", 1)
    else:
        assert total("limpid_log_payload_bytes_total") >= total("limpid_btl_sent_bytes_total") > 0
        check_alone(limpid, recorded)


def test_a_job_of_two_hosts_replays_on_one(limpid):
    program = [limpid.compile("race.c"), "medley", 5]
    hosts = Hosts(limpid).cable("eth0", "10.1.0.0/24")
    recorded = hosts.run(6, *program, options=["--label", "--record", "log"])
    recorded.metrics.assert_carried(btl="tcp")
    assert lines(replay(limpid, "--label", "--", *program)) == lines(recorded)
    assert replay(limpid, "--rank", 3, "--", *program).stdout.splitlines() == lines(recorded)[3]


def test_a_rust_program_replays_but_for_its_active_messages(limpid, programs):
    recorded = record(limpid, 4, programs["safe_api"], "race")
    assert lines(replay(limpid, "--label")) == lines(recorded) and len(lines(recorded)[3]) == 5
    check_alone(limpid, recorded)
    shutil.rmtree(limpid.folder / "log")
    assert (
        "stops at this first use of active messages"
        in record(limpid, 2, programs["safe_api"], "active").stderr
    )
    assert "stopped before active messages" in failure(limpid, "--rank", 1)


def test_one_rank_of_lammps_replays_alone(limpid):
    def physics(output):
        """The rest of what LAMMPS prints is times from a clock of its own."""
        return [line for line in output if not re.search(r"CPU|Loop time|Performance|wall time|\|", line)]

    recorded = record(limpid, 4, *outside.lammps_command())
    recorded.metrics.assert_carried(100_000)
    alone = replay(limpid, "--rank", 0).stdout
    assert len(outside.thermodynamics(alone)) == 30
    assert physics(alone.splitlines()) == physics(lines(recorded)[0])
    replay(limpid, "--rank", 2)


@pytest.mark.parametrize("victim", [0, 2])
def test_a_killed_rank_replays_up_to_its_death(limpid, victim):
    program = limpid.compile("race.c")
    job = limpid.start(3, program, "farm", 10**9, options=["--label", "--record", "log"])
    job.wait_for("[2] job", 20)
    os.kill(int(re.search(rf"pid (\d+) is rank {victim}", job.stderr)[1]), signal.SIGKILL)
    printed = lines(job.wait(check=False))

    def check(replayed, rank):
        """The last line may be one that the rank was about to print."""
        assert replayed[: len(printed[rank])] == printed[rank] and len(replayed) <= len(printed[rank]) + 1

    alone = replay(limpid, "--rank", victim, check=False)
    check(alone.stdout.splitlines(), victim)
    assert alone.status == 1 and "the log is cut short" in alone.stderr.splitlines()[-1]
    whole = replay(limpid, "--label", check=False)
    for rank in range(3):
        check(lines(whole)[rank], rank)
    assert whole.status == 1 and "the replay can go no further" in whole.stderr


def test_a_rank_that_never_waits_stops_at_the_end_of_its_log(limpid):
    race(limpid, 2, "unwaited", 0, env={"DIES": 1}, check=False)
    assert "rank 0 stopped before a send" in failure(limpid)


def test_a_crash_in_a_run_of_failed_polls_happens_again_in_a_debugger(limpid):
    recorded = race(limpid, 2, "crash", 7, check=False)
    whole = replay(limpid, "--label", check=False)
    assert whole.status == recorded.status == 128 + signal.SIGABRT and lines(whole) == lines(recorded)
    debugger = ["gdb", "-nx", "-batch", "-ex", "run", "-ex", "frame function main", "-ex", "print polls"]
    program = limpid.compile("race.c", "-O0")
    assert "$1 = 7" in replay(limpid, "--rank", 1, "--", *debugger, "--args", program, "crash", 7).stdout


def test_a_program_that_departs_is_stopped_at_the_first_differing_call(limpid):
    program = limpid.compile("race.c")
    race(limpid, 2, "stream", 4)
    send = "a send of 800000 bytes to rank 1 with tag {} (context 0)".format
    for how in [], ["--rank", 0]:
        departure = "rank 0: the program departs from its log at call 3: "
        assert f"{departure}it makes {send(1)} where the log has {send(0)}" in failure(
            limpid, *how, "--", program, "stream", 4, "tag"
        )
        assert f"{departure}{send(0)} has other contents than were recorded, from byte 0" in failure(
            limpid, *how, "--", program, "stream", 4, "contents"
        )
    tolerant = replay(limpid, "--", program, "stream", 4, "contents", params={"replay_contents": "warn"})
    assert tolerant.stderr.count("has other contents") == 1
    assert "makes the call to finalize where the log has a receive" in failure(
        limpid, "--rank", 1, "--", program, "stream", 3
    )
    launched = limpid.run(3, program, "stream", 4, params={"replay": "log"}, check=False)
    assert "it is the log of a job of 2 ranks" in launched.stderr


@pytest.mark.parametrize(
    ("name", "feature"),
    [("threads", "a second thread"), ("window", "windows"), ("withdrawn", "a probe had found")],
)
def test_what_cannot_be_replayed_is_marked_and_the_replay_stops_there(limpid, name, feature):
    recorded = race(limpid, 2, name, 0)
    assert (
        re.search(f"the recording stops at .*{feature}", recorded.stderr) and lines(recorded)[1][1] == "after"
    )
    assert recorded.metrics.total("limpid_log_marks_total") == 2
    alone = replay(limpid, "--rank", 1, check=False)
    assert alone.stdout.splitlines() == lines(recorded)[1][:1]
    assert alone.status == 1 and feature in alone.stderr.splitlines()[-1]


def test_a_log_is_private_and_never_overwritten_under_any_launcher(limpid):
    program, folder = limpid.compile("race.c"), limpid.folder / "log"
    launcher = [*limpid.namespace().enter, "mpiexec.hydra", "-hosts", "localhost", "-n", 2]
    command = [limpid.command, "exec", "--param", "record=log", program, "farm", 5]
    recorded = limpid.execute(*launcher, *command)
    before = {file: file.read_bytes() for file in folder.iterdir()}
    assert {file.stat().st_mode & 0o777 for file in before} == {0o600} and folder.stat().st_mode & 0o077 == 0
    for again in limpid.execute(*command, check=False), race(limpid, 2, "farm", 5, check=False):
        assert again.status and "it holds a log already" in again.stderr
    assert before == {file: file.read_bytes() for file in folder.iterdir()}
    assert sorted(replay(limpid).stdout.splitlines()) == sorted(recorded.stdout.splitlines())
    os.chown(folder / "rank-0.events", 12345, 12345)
    assert "another user's" in failure(limpid)


@pytest.mark.parametrize("bound", ["parameter", "ulimit", "disk"])
def test_a_full_disk_or_a_limit_ends_the_job_and_leaves_a_log_that_replays(limpid, bound):
    on_small_disk = 'mkdir small && mount -t tmpfs -o size=3m none small && cd small && "$@"; cp -r log ..'
    how, cause = {
        "parameter": ({"params": {"record_limit": "3m"}}, "limit of 3145728 bytes"),
        "ulimit": ({"inside": ["prlimit", "--fsize=3145728"], "params": BTLS["tcp"]}, "ulimit -f"),
        "disk": (
            {"inside": ["unshare", "--mount", "sh", "-c", on_small_disk, "-"]},
            "No space left on device",
        ),
    }[bound]
    recorded = race(limpid, 2, "stream", 100, check=False, **how)
    assert re.search(f"rank 0: cannot record any further: .*{cause}", recorded.stderr), recorded
    assert "rank 0: 3 calls, 3 messages; the log is cut short\n" in replay(limpid, "--list").stdout
    assert "after call 3 of 3" in failure(limpid, "--rank", 0)


@pytest.mark.parametrize("messages", [60, pytest.param(13_000, marks=pytest.mark.long)])
def test_memory_stays_flat(limpid, messages):
    def peak(job):
        assert f"last {messages - 1}," in job.stdout
        return max(int(peak) << 10 for peak in re.findall(r"VmHWM:\s*(\d+) kB", job.stdout))

    try:
        recorded = race(limpid, 2, "stream", messages, timeout=600)
        assert (limpid.folder / "log/rank-0.payloads").stat().st_size > messages * 800_000
        for job in recorded, replay(limpid, timeout=600), replay(limpid, "--rank", 1, timeout=600):
            assert peak(job) < 32 << 20
    finally:
        shutil.rmtree(limpid.folder / "log")


def test_damaged_logs_give_clear_errors(limpid):
    recorded = race(limpid, 2, "farm", 300)
    events, payloads = limpid.folder / "log/rank-0.events", limpid.folder / "log/rank-1.payloads"
    whole = events.read_bytes()

    events.write_bytes(whole[: len(whole) // 2])
    for how in ["--rank", 0], []:
        cut = replay(limpid, *how, check=False)
        shown = [line for line in cut.stdout.splitlines() if " from " in line]
        assert cut.status == 1 and "the log is cut short" in cut.stderr
        assert 0 < len(shown) < 300 and shown == lines(recorded)[0][: len(shown)]
    for contents, error in [
        (whole[:1500] + bytes([whole[1500] ^ 1]) + whole[1501:], "is damaged: the block at byte 1024"),
        (whole[:100], "is cut short before the end of its header"),
        (whole[:8] + b"\x07" + whole[9:], "has version 7 of the format"),
        (b"hello", "is not a Limpid log"),
        ((limpid.folder / "log/rank-1.events").read_bytes(), "was written by another job or rank"),
    ]:
        events.write_bytes(contents)
        for how in [], ["--rank", 0], ["--list"]:
            assert f"rank-0.events {error}" in failure(limpid, *how)
    events.write_bytes(whole)
    payloads.write_bytes(payloads.read_bytes()[:9000] + b"?" + payloads.read_bytes()[9001:])
    for how in [], ["--rank", 0], ["--list"]:
        assert "rank-1.payloads is damaged: the block at byte 8192" in failure(limpid, *how)
    payloads.unlink()
    assert "cannot read rank-1.payloads" in failure(limpid, "--rank", 0)


@pytest.mark.parametrize("name", ["whole", "killed"])
def test_logs_of_the_first_version_still_open(limpid, name):
    """Never record these again: they stand for the logs that users have kept."""
    kept = ROOT / "tests/logs/version-1"
    shutil.copytree(kept / name, limpid.folder / "log")
    assert replay(limpid, "--list").stdout == (kept / f"{name}.txt").read_text()
