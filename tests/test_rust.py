"""The crate's safe interface and its examples, as jobs."""

import re

import pytest

from harness import Metrics
from outside import SMALLEST_LIMITS

STARVED = SMALLEST_LIMITS | {"btl_sm_max_send_size": 32768}
PARTS = [
    "messages",
    "mismatches",
    "abandoned",
    "completion",
    "communicators",
    "collectives",
    "active",
    "threads",
]


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("params", [{}, {"btl": "self,tcp"}, STARVED], ids=["sm", "tcp", "starved"])
def test_each_part_of_the_interface(limpid, programs, part, params):
    job = limpid.run(4, programs["safe_api"], part, params=params, inside=limpid.namespace().enter)
    assert job.stderr == "" and job.metrics.total("limpid_btl_received_bytes_total") > 100_000


@pytest.mark.long
def test_abandoned_requests_touch_no_freed_memory(limpid, programs):
    valgrind = ["valgrind", "-q", "--error-exitcode=9", "--undef-value-errors=no"]
    limpid.run(2, *valgrind, programs["safe_api"], "abandoned", timeout=600)


@pytest.mark.parametrize(
    "how, status, message",
    [
        ("panic", 101, "in the body"),
        ("panic-in-scope", 101, "in a scope"),
        ("panic-in-handler", 101, "in the handler"),
        ("call-in-handler-with-threads", 101, "cannot use a communicator"),
        ("local-call-in-handler-with-threads", 101, "cannot use a communicator"),
        ("error", 1, "there is no rank 99 among 3"),
        ("abort", 7, "had enough"),
    ],
)
def test_a_rank_that_ends_badly_ends_the_job_and_is_named(limpid, programs, how, status, message):
    job = limpid.run(3, programs["safe_api"], how, check=False)
    assert job.status == status and message in job.stderr and "rank 1" in job.stderr.splitlines()[-1], job


@pytest.mark.parametrize("ranks", [1, 3])
def test_the_examples(limpid, programs, ranks):
    assert limpid.run(ranks, programs["ring"]).stdout == f"the list went through {list(range(ranks))}\n"
    assert limpid.run(ranks, programs["primes"]).stdout == "9592 primes\n"
    assert limpid.run(ranks, programs["heat"]).stdout == "the mean temperature is 50.0\n"
    tickets = re.findall(r"ticket (\d+)", limpid.run(ranks, programs["tickets"]).stdout)
    assert sorted(map(int, tickets)) == list(range(ranks))


def test_metrics_and_spans_reach_the_hosts_recorder_and_subscriber(limpid, programs):
    job = limpid.run(2, programs["observed"])
    metrics = Metrics(job.stdout)
    assert metrics.total("steps_total") == 3
    assert metrics.total("limpid_btl_sent_bytes_total", btl="sm", rank="0") == 3 << 20
    assert all(f"{span}{{" in job.stderr for span in ("step", "start_up", "rendezvous")), job
