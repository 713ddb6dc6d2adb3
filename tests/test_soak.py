"""Random traffic, while ranks are stopped, continued and killed."""

import contextlib
import os
import random
import signal
import time
from pathlib import Path

import pytest

from harness import all_gone, wait_until
from hosts import Hosts
from outside import SMALL_LIMITS, SMALLEST_LIMITS

LIMITS = {"default": {}, "small": SMALL_LIMITS, "smallest": SMALLEST_LIMITS}


def start(limpid, ranks, seconds, threads, seed=1, **how):
    job = limpid.start(ranks, limpid.compile("soak.c"), seconds, threads, seed, **how)
    return job, job.wait_for("pid", ranks, timeout=300).numbers("pid")


def finish(job, ranks, timeout=120):
    checked = job.wait(timeout).numbers("checked")
    assert len(checked) == ranks and all(checked)
    job.metrics.assert_settled()
    print(f"{sum(checked)} messages, {job.metrics.total('limpid_btl_sent_bytes_total'):.0f} bytes")


def stop_and_continue(job, pids, seconds):
    chance, handles = random.Random(1), [os.pidfd_open(pid) for pid in pids]
    end = time.monotonic() + seconds
    while job.status is None and time.monotonic() < end:
        victims = chance.sample(handles, chance.randint(1, len(handles)))
        for sent, longest in (signal.SIGSTOP, chance.choice([0.002, 0.02, 0.25])), (signal.SIGCONT, 0.03):
            for victim in victims:
                with contextlib.suppress(ProcessLookupError):
                    signal.pidfd_send_signal(victim, sent)
            time.sleep(chance.uniform(0, longest))
    for handle in handles:
        os.close(handle)


@pytest.mark.parametrize(
    "ranks, threads, limits, seconds",
    [
        (2, 1, "default", 1.5),
        (2, 3, "small", 1.5),
        (5, 1, "smallest", 1.5),
        (5, 3, "default", 1.5),
        (64, 2, "default", 2),
        *(pytest.param(ranks, 2, "default", 600, marks=pytest.mark.long) for ranks in (2, 5, 64)),
    ],
)
def test_ranks_that_are_stopped_and_continued_lose_nothing(limpid, ranks, threads, limits, seconds):
    job, pids = start(limpid, ranks, seconds, threads, params=LIMITS[limits])
    stop_and_continue(job, pids, seconds)
    finish(job, ranks)


@pytest.mark.parametrize("seconds", [1.5, pytest.param(30, marks=pytest.mark.long)])
@pytest.mark.parametrize("limits", ["default", "smallest"])
@pytest.mark.parametrize("btl", ["tcp", "ofi"])
def test_nor_do_those_on_two_hosts(limpid, btl, limits, seconds):
    params = LIMITS[limits] | {"btl": f"sm,{btl}", "btl_ofi_provider": "tcp;ofi_rxm"}
    placing = Hosts(limpid).cable("eth0", "10.0.0.0/24").placing()
    job, pids = start(limpid, 4, seconds, 2, params=params, around=placing)
    stop_and_continue(job, pids, seconds)
    finish(job, 4)
    job.metrics.assert_carried(btl=btl)


@pytest.mark.parametrize(
    "ranks, threads, limits, fencing",
    [
        (2, 1, "default", ""),
        (2, 1, "small", ""),
        (3, 3, "small", ""),
        (2, 1, "small", "1"),
        (2, 2, "small", "01"),
    ],
)
def test_no_wake_up_is_lost(limpid, ranks, threads, limits, fencing):
    """Ranks sleep at once and until they are woken, so a lost wake-up is a hang. Some may not call membarrier."""
    params = LIMITS[limits] | {"wait_spin": 0, "wait_yielding": 0, "wait_sleep": "1h"}
    deny = (
        f'case "{fencing}" in *$PMI_RANK*) exec {limpid.compile("deny.c")} membarrier "$@";; esac; exec "$@"'
    )
    job = limpid.start(ranks, "sh", "-c", deny, "-", limpid.compile("soak.c"), 1.5, threads, 2, params=params)
    finish(job, ranks)
    assert job.metrics.total("limpid_wait_sleeps_total") > 0


def start_to_be_killed(limpid, chance):
    """Returns at a random moment, from before MPI_Init to the thick of the traffic."""
    words = ["sh", "-c", 'echo rank$PMI_RANK $$; exec "$@"', "-", limpid.compile("soak.c"), 300, 2, 1]
    job = limpid.start(4, *words)
    while len(pids := [pid for rank in range(4) for pid in job.numbers(f"rank{rank}")]) < 4:
        assert job.status is None, job
        time.sleep(0.001)
    time.sleep(chance.choice([0.002, 0.02, 0.2]) * chance.random())
    return job, pids


@pytest.mark.parametrize("kills", [20, pytest.param(500, marks=pytest.mark.long)])
def test_a_rank_killed_at_any_moment_ends_the_job_and_is_named(limpid, kills):
    chance, longest = random.Random(kills), 0
    for _ in range(kills):
        (job, pids), victim = start_to_be_killed(limpid, chance), chance.randrange(4)
        killed = time.monotonic()
        os.kill(pids[victim], signal.SIGKILL)
        assert job.wait(check=False).status == 137
        longest = max(longest, time.monotonic() - killed)
        assert job.stderr.splitlines()[-1].startswith(f"limpid: rank {victim} was killed by signal 9"), job
        assert all_gone(pids)
    print(f"the slowest job ended after {longest:.3f} s")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_an_ended_launcher_leaves_no_rank_and_no_segment(limpid, ending):
    job, pids = start_to_be_killed(limpid, random.Random(ending))
    maps = Path(f"/proc/{job.wait_for('pid', 4).numbers('pid')[0]}/maps").read_text().splitlines()
    shared = [line.split(maxsplit=5)[5] for line in maps if line.split()[1].endswith("s")]
    # The kernel frees a segment with no name when its last process ends.
    named = [name for name in shared if not name.startswith("/memfd:limpid")]
    assert len(named) == 1 < len(shared) and named[0].startswith(os.environ["LIMPID_TELEMETRY_DIR"])
    os.kill(pids[0], signal.SIGSTOP)
    os.kill(job.pid, ending)
    assert job.wait(check=False).status != 0
    wait_until(lambda: all_gone(pids), "every rank to go")
