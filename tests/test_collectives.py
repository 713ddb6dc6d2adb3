"""Collectives under every algorithm: their results, their bits, their errors and what they show of themselves."""

import re

import pytest

from harness import wait_until
from hosts import Hosts
from spans import named, traced
from workloads import why

MESSAGES, BOARD = {"coll_shared": "no"}, {"coll_shared_after": 0}
ALGORITHMS = {
    "default": {},
    "messages": MESSAGES,
    "trees": MESSAGES | {"coll_few": 1, "coll_long": "1G"},
    "rings": MESSAGES | {"coll_few": 1, "coll_long": 8},
    "board": BOARD | {"coll_long": "1G"},
    "board_rings": BOARD | {"coll_long": 8},
}
BOTH_PATHS = pytest.mark.parametrize("path", [MESSAGES, BOARD], ids=["messages", "board"])


def case(limpid, ranks, name, params, **how):
    return limpid.run(ranks, limpid.compile("collective_cases.c"), name, params=params, **how)


def check_model(limpid, ranks, algorithm, rounds, largest):
    params = ALGORITHMS[algorithm]
    job = limpid.run(
        ranks, limpid.compile("collectives.c"), ranks, rounds, largest, params=params, timeout=600
    )
    assert job.stdout == f"{21 * rounds} collectives agree with the model\n"
    job.metrics.assert_carried(at_least=ranks - 1)
    if algorithm != "default":
        assert (job.metrics.total("limpid_collective_boards") > 0) == (ranks > 1 and "board" in algorithm)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("ranks", range(1, 10))
def test_every_collective_agrees_with_a_naive_model(limpid, ranks, algorithm):
    check_model(limpid, ranks, algorithm, 20, 100_000 // ranks**2)


@pytest.mark.long
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("ranks", [2, 3, 8, 13, 33])
def test_longer_runs_agree_too(limpid, ranks, algorithm):
    check_model(limpid, ranks, algorithm, 200, 500_000 // ranks)


@pytest.mark.parametrize("algorithm", ["messages", "board", "board_rings"])
def test_two_hosts_agree_too_and_only_their_first_ranks_use_the_network(limpid, algorithm):
    hosts, params = Hosts(limpid).cable("eth0", "10.0.0.0/24"), ALGORITHMS[algorithm]
    job = hosts.run(5, limpid.compile("collectives.c"), 1, 20, 10_000, params=params)
    assert job.stdout == "420 collectives agree with the model\n"
    metrics = hosts.run(6, limpid.compile("collective_cases.c"), "two_doubles", params=params).metrics
    assert metrics.total("limpid_btl_sent_bytes_total", btl="tcp") == 100 * 2 * 16
    assert metrics.total("limpid_collective_boards") == (0 if algorithm == "messages" else 6)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_immediate_allreduce_of_two_doubles_in_place(limpid, algorithm):
    case(limpid, 4, "two_doubles", ALGORITHMS[algorithm])


@pytest.mark.parametrize("ranks", [2, 7, 13])
def test_sums_have_the_same_bits_on_every_rank_run_and_path(limpid, ranks):
    digests = {case(limpid, ranks, "bits", params).stdout for params in [{}, MESSAGES, BOARD, BOARD]}
    assert len(digests) == 1 and digests != {""}


@BOTH_PATHS
@pytest.mark.parametrize("name", ["moving", "outstanding", "persistent", "threads"])
def test_other_operations_go_on_meanwhile(limpid, name, path):
    case(limpid, 3, name, path).metrics.assert_carried()


@pytest.mark.parametrize("ranks", [2, 5, 17])
def test_short_and_long_blocks_mix_at_a_board(limpid, ranks):
    case(limpid, ranks, "ragged", BOARD).metrics.assert_carried(btl="sm")


@pytest.mark.parametrize("ranks", [2, 5])
@pytest.mark.parametrize("name", ["lent", "lent_by_some", "declined"])
def test_long_blocks_in_the_librarys_memory_are_lent(limpid, ranks, name):
    job, spans = traced(limpid, ranks, limpid.compile("collective_cases.c"), name, params=BOARD)
    job.metrics.assert_carried(btl="sm")
    # Three times each of scatter, gather, alltoall and alltoallv.
    everything = 3 * 280_004 * (ranks - 1) * (2 + 2 * ranks)
    lent = job.metrics.total("limpid_collective_lent_bytes_total")
    assert lent == everything if name == "lent" else 0 < lent < everything
    assert everything <= job.metrics.total("limpid_btl_sent_bytes_total") < everything + 1000
    assert {span.rank for span in named(spans, "declined_loan")} == ({0} if name == "declined" else set())


def test_a_lent_block_stays_within_its_room(limpid):
    assert case(limpid, 3, "lent_unevenly", BOARD).metrics.total("limpid_collective_lent_bytes_total") > 0


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("name", ["vast", "openers"])
def test_results_hold_beyond_the_caches_and_whoever_leaves_a_barrier_first(limpid, ranks, name):
    case(limpid, ranks, name, BOARD).metrics.assert_carried(btl="sm")


@BOTH_PATHS
def test_bytes_count_once_for_each_destination(limpid, path):
    metrics = case(limpid, 2, "megabytes", path).metrics
    metrics.assert_carried(at_least=3 << 20, btl="sm")
    assert metrics.total("limpid_btl_sent_bytes_total") < (3 << 20) + 100
    assert metrics.total("limpid_collectives_total", operation="alltoall") == 2


@pytest.mark.parametrize("ranks", [2, 5])
def test_ranks_that_sleep_at_once_are_woken(limpid, ranks):
    job = case(limpid, ranks, "uneven", BOARD | {"wait_spin": 0, "wait_yielding": 0})
    assert job.metrics.total("limpid_wait_sleeps_total") > 0


@pytest.mark.parametrize("ranks", [3, 5])
def test_one_long_broadcast_earns_a_board_by_its_roots_length(limpid, ranks):
    assert case(limpid, ranks, "long_broadcast", {}).metrics.total("limpid_collective_boards") == ranks


def test_a_rank_may_be_late_for_the_broadcast_that_earns_a_board(limpid):
    assert case(limpid, 4, "late_broadcast", {}).metrics.total("limpid_collective_boards") == 4


def test_the_world_soon_gets_a_board_but_never_in_a_short_collective_that_a_rank_may_leave_early(limpid):
    assert case(limpid, 2, "hasty_roots", {}).metrics.total("limpid_collective_boards") == 0
    metrics = case(limpid, 2, "three_barriers", {}).metrics
    assert metrics.total("limpid_collective_boards") == 2
    assert 1 << 20 < metrics.total("limpid_collective_board_bytes") < 2 << 20


@pytest.mark.parametrize("ranks", [2, 5])
@pytest.mark.parametrize("most", [3, 32])
def test_a_communicator_takes_up_the_board_that_all_its_ranks_have_freed(limpid, ranks, most):
    program, params = limpid.compile("collective_cases.c"), BOARD | {"coll_shared_max": most}
    job, spans = traced(limpid, ranks, program, "fleeting", params=params)
    assert 25 * ranks <= job.metrics.total("limpid_collective_board_reuses_total") <= 38 * ranks
    assert job.metrics.total("limpid_collective_boards") == 0 and named(spans, "board_reuse")


def test_only_a_few_of_a_thousand_communicators_get_memory(limpid):
    metrics = case(limpid, 2, "communicators", BOARD).metrics
    assert metrics.total("limpid_collective_board_refusals_total") == 2 * (1000 - 32)
    assert metrics.total("limpid_collective_boards") == metrics.total("limpid_collective_board_bytes") == 0
    idle = case(limpid, 2, "communicators", {}).metrics
    assert idle.total("limpid_collective_board_refusals_total") == 0


@BOTH_PATHS
def test_256_ranks_run_an_alltoall_and_an_allreduce(limpid, path):
    metrics = case(limpid, 256, "wide", path, timeout=300).metrics
    metrics.assert_carried(at_least=256 * 255 * 4)
    assert metrics.total("limpid_collective_board_bytes") < 256 * (70 << 10)


@BOTH_PATHS
def test_a_bad_argument_is_named(limpid, path):
    case(limpid, 2, "arguments", path)


@pytest.mark.parametrize("algorithm", ["messages", "trees", "board"])
def test_a_rank_with_too_little_room_strands_no_other(limpid, algorithm):
    case(limpid, 6, "truncated", ALGORITHMS[algorithm])


def test_nor_does_it_on_another_host(limpid):
    hosts = Hosts(limpid).cable("eth0", "10.0.0.0/24")
    hosts.run(6, limpid.compile("collective_cases.c"), "truncated", params=BOARD)


@pytest.mark.parametrize(
    "name, words",
    [
        ("other_count", ["allreduce of 200 bytes", "allreduce of 400 bytes"]),
        ("other_call", ["barrier", "allreduce of 4 bytes"]),
        ("other_form", ["alltoall of varying lengths", "alltoall of 4 bytes"]),
    ],
)
def test_ranks_that_disagree_end_the_job_with_both_calls(limpid, name, words):
    job = case(limpid, 2, name, BOARD, check=False)
    assert job.status != 0 and all(word in job.stderr for word in words), job


@pytest.mark.parametrize("path", [{}, BOARD], ids=["messages", "board"])
@pytest.mark.parametrize("ranks", [2, 5])
@pytest.mark.parametrize(
    "name, words",
    [("other_algorithm", ["allreduce met|bytes met"]), ("refused_alone", ["allreduce", "barrier"])],
)
def test_a_rank_that_takes_another_way_strands_no_other(limpid, ranks, name, words, path):
    job = case(limpid, ranks, name, path, check=False)
    assert job.status != 0 and all(re.search(word, job.stderr) for word in words), job


@BOTH_PATHS
@pytest.mark.parametrize("name, absent", [("absent", [2]), ("absent_from_gather", [1, 3])])
def test_why_names_the_ranks_that_are_missing(limpid, path, name, absent):
    limpid.start(4, limpid.compile("collective_cases.c"), name, params=path).wait_for("ready", 4)

    def missing():
        return [it["ranks"] for it in why(limpid)["findings"] if it["kind"] == "missing_from_collective"]

    wait_until(lambda: missing() == [absent], f"{absent} to be named")


def test_a_collective_and_a_refusal_are_spans(limpid):
    program = limpid.compile("collective_cases.c")
    _, spans = traced(limpid, 2, program, "megabytes", params=BOARD | {"coll_shared_max": 0})
    assert {span.rank for span in named(spans, "collective", operation="alltoall", bytes=1 << 20)} == {0, 1}
    assert any("coll_shared_max" in span.fields["reason"] for span in named(spans, "board_refusal"))
