"""Traffic on one node that has broken other MPIs, and surroundings that are short of something."""

import os
import re
from pathlib import Path

import pytest

from outside import SMALL_LIMITS

LIMITS = pytest.mark.parametrize("params", [{}, SMALL_LIMITS], ids=["default", "small"])
MIB = 1 << 20


@pytest.fixture
def program(limpid):
    return limpid.compile("pressure.c")


@pytest.fixture
def run(limpid, program):
    """Runs a case of pressure.c, and checks that the counters add up."""

    def run(ranks, *case, **how):
        job = limpid.run(ranks, program, *case, **how)
        assert job.stdout.count("finished") == ranks and job.stderr == ""
        job.metrics.assert_settled()
        return job

    return run


def test_order_holds_across_the_wrap_on_paths_that_overtake(run):
    metrics = run(2, "wrap", 150_000).metrics
    for name in "sm_spills", "sequence_reordered", "pml_rendezvous":
        assert metrics.total(f"limpid_{name}_total") > 0, name


@pytest.mark.parametrize("size, messages", [("64k", 500_000), ("1k", 50_000)])
def test_no_message_is_torn_as_a_fast_box_wraps(run, size, messages):
    job = run(2, "bursts", messages, params={"btl_sm_fbox_size": size})
    assert job.metrics.total("limpid_sm_fast_boxes_total") == 2


@pytest.mark.parametrize("seconds", [1, pytest.param(60, marks=pytest.mark.long)])
@pytest.mark.parametrize("ranks, size, mebibytes", [(2, 8, 32), (2, 30_000, 32), (5, 1000, 48)])
def test_a_slow_consumers_memory_is_flat(run, ranks, size, mebibytes, seconds):
    job = run(ranks, "slow_consumer", seconds, size, timeout=seconds + 60)
    print(job.numbers("VmHWM"))
    assert job.numbers("VmHWM")[0] < mebibytes * MIB


@LIMITS
def test_all_is_delivered_when_a_rank_overfills_its_queues_and_finalizes(run, params):
    assert run(2, "overfill", 10_000, params=params).metrics.total("limpid_pml_fallbacks_total") > 0


@pytest.mark.long
@pytest.mark.parametrize("gibibytes", [2, 4])
@pytest.mark.parametrize("ranks, sender", [(1, "present"), (2, "present"), (2, "away")])
def test_a_message_past_32_bits_is_whole(run, ranks, sender, gibibytes):
    size = (gibibytes << 30) + MIB
    job = run(ranks, "huge", size, sender, params={"btl_sm_single_copy": sender == "away"}, timeout=600)
    job.metrics.assert_carried(size, btl="self" if ranks == 1 else "sm")


def test_unexpected_messages_that_stay_in_their_relays_are_whole(run):
    run(2, "traded", 600)


@pytest.mark.parametrize("inside", [[], ["process_vm_readv"]], ids=["allowed", "denied"])
def test_a_message_that_both_ranks_copy_is_whole_and_counted_once(limpid, run, inside):
    size = 3 * MIB + 77
    metrics = run(2, "shared", size, inside=inside and [limpid.compile("deny.c"), *inside]).metrics
    assert metrics.total("limpid_btl_received_bytes_total", btl="sm") // size == 20
    assert (metrics.total("limpid_sm_single_copy_bytes_total") > 0) == (not inside)


@LIMITS
@pytest.mark.parametrize("variant", ["mapped", "refused"])
def test_a_long_message_in_the_librarys_memory_is_copied_once_if_it_can_be(limpid, run, variant, params):
    inside = [limpid.compile("deny.c"), "process_vm_readv"]
    metrics = run(2, "lent", 0, variant, params=params, inside=inside).metrics
    assert metrics.total("limpid_sm_single_copy_bytes_total") == (4 * 600_000 if variant == "mapped" else 0)
    assert metrics.total("limpid_sm_single_copy_denied_total") == 1 + (variant == "refused")


@pytest.mark.parametrize("ranks, size", [(2, 300_001), (2, 8 * MIB + 77), (5, MIB)])
def test_exchanges_of_lent_messages_are_whole_and_counted_once(run, ranks, size):
    metrics = run(ranks, "lent_round", size).metrics
    assert metrics.total("limpid_btl_received_bytes_total", btl="sm") // size == 20 * ranks
    assert metrics.total("limpid_sm_single_copy_bytes_total") >= ranks * size


@LIMITS
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_message_too_long_for_its_receive_is_cut_and_reported(run, ranks, params):
    run(ranks, "truncation", params=params)


def test_messages_arrive_quietly_where_single_copy_is_denied(limpid, run):
    assert run(2, "away", 10).metrics.total("limpid_sm_single_copy_bytes_total") > 0
    metrics = run(2, "away", 10, inside=[limpid.compile("deny.c"), "process_vm_readv"]).metrics
    assert metrics.total("limpid_sm_single_copy_denied_total") == 1
    assert metrics.total("limpid_sm_single_copy_bytes_total") == 0


@pytest.mark.parametrize("ranks, waiting", [(2, "blocking"), (2, "polling"), (3, "blocking")])
def test_ranks_may_all_send_200_mb_before_they_receive(run, ranks, waiting):
    assert run(ranks, "exchange", 200_000_000, waiting).metrics.total("limpid_pml_budget_growths_total") > 0


@pytest.mark.parametrize("variant", ["plain", "synchronous", "polling", "wildcard"])
def test_the_last_of_200_000_queued_sends_can_be_received_first(run, variant):
    run(2, "last_first", 200_000, variant)


@pytest.mark.parametrize("variant", ["here", "here scattered", "arrived", "arrived scattered"])
def test_half_a_million_sends_can_be_cancelled_in_any_order(run, variant):
    """A search for each would take many minutes."""
    run(2, "cancels", 500_000, variant)


def test_a_thousand_long_sends_wait_without_a_refusal_and_arrive_while_their_sender_is_away(run):
    assert run(2, "outstanding", 1000).metrics.total("limpid_fragment_allocation_failures_total") == 0


def test_a_blocked_rank_leaves_the_processor_alone(run):
    used = run(6, "blocked", params={"oversubscribed": "no"}).numbers("microseconds")
    print(used)
    assert max(used) < 100_000


def test_ranks_that_outnumber_their_cores_never_spin(run):
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    job = run(
        5, "ring", 2000, params={"wait_spin": "1h", "wait_yielding": 0}, inside=["taskset", "-c", cores]
    )
    assert job.metrics.total("limpid_wait_sleeps_total") > 0


def test_children_and_signals_spoil_no_message(run):
    run(2, "children", 20)


def test_many_communicators_and_the_highest_tag(run):
    run(2, "communicators", 100_000)


def test_a_ranks_memory_hardly_grows_with_the_job(run):
    def memory(ranks):
        job = run(ranks, "ring", 20, timeout=120)
        return (sum(job.numbers("RssAnon")) + job.metrics.total("limpid_sm_reserved_bytes")) / ranks

    few, many = memory(25), memory(256)
    print(few, many)
    assert many < 1.5 * few


def test_fragments_get_their_pages_as_needed_unless_the_lists_are_sized(run):
    def reserved(**params):
        return run(2, "ring", 5, params=params).metrics.total("limpid_sm_reserved_bytes")

    assert reserved() < 2 * 2 * (64 << 10) and reserved(btl_sm_free_list_num=4) > 2 * 4 * (64 << 10)


@pytest.mark.parametrize("size, is_full", [("4k", False), ("48k", False), ("1m", True)])
def test_a_job_runs_with_a_tiny_or_full_dev_shm(limpid, program, size, is_full):
    filling = "cat /dev/zero >/dev/shm/filler;" if is_full else ""
    script = f'mount -t tmpfs -o size={size} none /dev/shm || exit; {filling} exec "$@"'
    inside = ["env", "-u", "LIMPID_TELEMETRY_DIR", "unshare", "--mount", "sh", "-c", script, "-"]
    assert limpid.run(2, program, "wrap", 6000, inside=inside).stdout == "finished\n" * 2


def test_a_job_runs_in_less_address_space_than_its_free_lists_could_take(run):
    run(16, "exchange", 2_000_000, inside=["prlimit", f"--as={256 * MIB}"])


@pytest.mark.parametrize(
    "limit, values, words",
    [
        ("as", [16 * MIB, 24 * MIB, 32 * MIB, 256 * MIB], "ulimit -v|memory allocation of|failed to map"),
        ("fsize", [0, 4096, MIB, 8 * MIB], "ulimit -f"),
    ],
    ids=["as", "fsize"],
)
def test_a_rank_that_is_short_of_memory_runs_or_says_so(limpid, program, limit, values, words):
    case = [program, "exchange", 20_000_000]
    jobs = [limpid.run(2, "prlimit", f"--{limit}={most}", *case, check=False) for most in values]
    assert jobs[0].status != 0 and jobs[-1].status == 0
    for job in jobs:
        assert job.status == 0 or re.search(words, job.stderr), job


def test_ranks_that_poll_carry_on_when_their_fragments_can_get_no_more_pages(run):
    metrics = run(2, "pinched", 2_000_000, "polling").metrics
    assert metrics.total("limpid_fragment_allocation_failures_total") > 0


def test_another_user_can_neither_reach_a_jobs_messages_and_logs_nor_join_it(limpid):
    shared = Path(os.environ["LIMPID_TELEMETRY_DIR"])
    shared.chmod(0o1777)
    careless = [*limpid.namespace().enter, "sh", "-c", 'umask 0; exec "$@"', "-"]
    words = [limpid.compile("soak.c"), 300, 1, 1]
    job = limpid.start(2, *words, inside=careless, options=["--record", shared / "log"]).wait_for("pid", 2)
    rank = Path(f"/proc/{job.numbers('pid')[0]}")
    segments = [file for file in (rank / "fd").iterdir() if "memfd:limpid" in os.readlink(file)]
    logs = list((shared / "log").iterdir())
    assert segments and logs

    stranger = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", "LC_ALL=C", "sh", "-c"]
    opening = [f": {way}{file}" for file in [*segments, *logs, rank / "mem"] for way in ("<", ">>")]
    for attempt in [*opening, f": >{shared}/log/new"]:
        assert "Permission denied" in limpid.execute(*stranger, attempt, check=False).stderr, attempt
    # The ranks inherit their connections to the launcher, so there is nothing to connect to.
    assert limpid.execute(*careless, "ss", "--listening", "--no-header", "-tuxw").stdout == ""
