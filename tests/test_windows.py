"""One-sided communication in real jobs. runtime/tests/windows.rs has the simulated ones."""

import pytest

import outside
from hosts import Hosts
from workloads import finding

FLAVORS = ["allocate", "shared", "alloc_mem", "mixed", "create", "dynamic"]
MODULES = ["test_rma", "test_rma_nb", "test_win", "test_util_sync"]
BYTES = "limpid_window_bytes_total"


def run(limpid, ranks, btl, *words, params=(), **how):
    job = limpid.run(ranks, limpid.compile("windows.c"), *words, params=dict(params, btl=btl), **how)
    job.metrics.assert_carried(btl=btl)
    assert job.metrics.total("limpid_windows") == job.metrics.total("limpid_pml_backlog") == 0
    return job.metrics


@pytest.mark.parametrize(
    "btl, flavor", [*(("sm", it) for it in FLAVORS), ("tcp", "allocate"), ("tcp", "shared")]
)
def test_traffic_takes_the_shortest_path(limpid, btl, flavor):
    metrics = run(limpid, 3, btl, "traffic", flavor, 15)
    by_message = metrics.total(BYTES, path="message")
    is_mapped = flavor == "shared" or (btl == "sm" and flavor in ("allocate", "alloc_mem"))
    assert (by_message == 0) == is_mapped and metrics.total(BYTES, path="direct") > 0
    assert metrics.total("limpid_btl_sent_bytes_total") > by_message


@pytest.mark.parametrize("btl", ["sm", "tcp"])
@pytest.mark.parametrize("ranks, rounds", [(3, 15), pytest.param(6, 300, marks=pytest.mark.long)])
def test_heavy_traffic_ends_with_the_smallest_limits(limpid, btl, ranks, rounds):
    params = {**outside.SMALLEST_LIMITS, "window_in_flight": "64KiB", "btl_sm_single_copy": "false"}
    metrics = run(limpid, ranks, btl, "traffic", "dynamic", rounds, params=params, timeout=20 * rounds)
    # Whether tcp runs out of fragments depends on how fast the kernel takes them.
    assert btl == "tcp" or metrics.total("limpid_pml_fallbacks_total", btl=btl) > 0
    assert metrics.total("limpid_window_throttles_total") > 0


@pytest.mark.parametrize("btl, flavor", [("sm", "allocate"), ("sm", "create"), ("tcp", "create")])
def test_threads_share_an_epoch(limpid, btl, flavor):
    run(limpid, 2, btl, "threads", flavor, 200, params={"window_put_eager_limit": "8KiB"})


@pytest.mark.parametrize("flavor", ["allocate", "create"])
def test_a_rank_that_polls_its_own_part_serves_others(limpid, flavor):
    run(limpid, 2, "sm", "polling", flavor)


def test_locking_all_does_not_deadlock_with_writers(limpid):
    run(limpid, 4, "tcp", "crossing", "allocate", 1000)


@pytest.mark.parametrize("flavor", ["allocate", "create", "dynamic"])
def test_wrong_calls_are_refused_and_change_nothing(limpid, flavor):
    run(limpid, 2, "sm", "errors", flavor)


def test_a_free_that_reports_an_error_keeps_nobody_waiting(limpid):
    run(limpid, 2, "sm", "refused_at_last", "dynamic")


@pytest.mark.parametrize("btl", ["sm", "tcp"])
def test_a_target_needs_nothing_of_an_origin_that_has_completed(limpid, btl):
    run(limpid, 4, btl, "completed", "create", 50, params=outside.SMALLEST_LIMITS)


@pytest.mark.parametrize("flavor", ["allocate", "alloc_mem", "create", "dynamic"])
def test_a_neighbour_need_not_be_in_mpi(limpid, flavor):
    metrics = run(limpid, 2, "sm", "absent", flavor, params={"window_single_copy_min": 0})
    assert metrics.total(BYTES, path="single_copy" if flavor in ("create", "dynamic") else "direct") > 0


def test_messages_stand_in_where_single_copy_is_denied(limpid):
    deny = limpid.compile("deny.c")
    metrics = run(
        limpid, 2, "sm", "traffic", "create", 15, inside=[deny, "process_vm_readv", deny, "process_vm_writev"]
    )
    assert metrics.total("limpid_sm_single_copy_denied_total") >= 2
    assert metrics.total(BYTES, path="single_copy") == 0 < metrics.total(BYTES, path="message")


@pytest.mark.parametrize("flavor", ["allocate", "mixed"])
def test_neighbours_and_strangers_share_locks_and_atomics(limpid, flavor):
    job = (
        Hosts(limpid).cable("eth0", "10.0.0.0/24").run(4, limpid.compile("windows.c"), "traffic", flavor, 15)
    )
    job.metrics.assert_carried(btl="tcp")
    assert job.metrics.total(BYTES, path="direct") > 0 < job.metrics.total(BYTES, path="message")


@pytest.mark.parametrize("case", ["traffic", "errors"])
def test_the_standard_abi(limpid, case):
    job = limpid.run(2, limpid.compile("windows.c", compiler="mpicc_abi"), case, "create", 15)
    job.metrics.assert_carried()


def test_fortran(limpid):
    assert limpid.run(3, limpid.compile("windows.f90")).metrics.total(BYTES) > 0


@pytest.mark.parametrize(
    "btl, case, words",
    [
        ("sm", "held_lock", "rank 1 waits for the lock on rank 0's part of window grid, which rank 2 holds"),
        ("tcp", "held_lock", "rank 1 waits for the lock on rank 0's part of window grid, which rank 2 holds"),
        ("sm", "open_epoch", "rank 1 waits for rank 2 to end an access epoch of window grid"),
    ],
)
def test_why_names_the_rank_to_blame(limpid, btl, case, words):
    limpid.start(3, limpid.compile("windows.c"), case, params={"btl": btl}).wait_for("ready")
    assert words in finding(limpid, case, [2])


def test_a_recording_is_marked_and_the_job_goes_on(limpid):
    metrics = run(limpid, 2, "sm", "traffic", "dynamic", 5, params={"record": "log"})
    assert metrics.total("limpid_log_marks_total") == 2


@pytest.mark.parametrize("btl", ["sm", "tcp"])
def test_mpi4py(limpid, btl):
    job = outside.mpi4py(limpid, 2, *MODULES, params={"btl": btl}, timeout=300)
    assert outside.check_mpi4py(job.stderr, 2) == (228, 0)


@pytest.mark.parametrize("btl", ["sm", "tcp"])
def test_imb(limpid, btl):
    job = outside.imb(limpid, 2, "RMA", params={"btl": btl}, timeout=300)
    assert job.metrics.total(BYTES, path="direct" if btl == "sm" else "message") > 1 << 20
