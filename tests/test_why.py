"""`limpid why` on real jobs that are stuck, slow, dead or healthy."""

import json
import os
import signal
import socket
import time
from pathlib import Path

import pytest

from harness import wait_until
from prometheus import exporter
from workloads import crash, finding, start, why


def kinds(job):
    return [it["kind"] for it in job["findings"]]


def pid(limpid, rank):
    return why(limpid, watch="0s")["ranks"][rank]["pid"]


@pytest.mark.parametrize(
    "case, size, kind, ranks, words",
    [
        (
            "cycle",
            3,
            "deadlock",
            [0, 1, 2],
            "rank 0 waits for rank 1, which waits for rank 2, which waits for rank 0",
        ),
        ("unsafe_sends", 2, "deadlock", [0, 1], "rank 0 waits for rank 1"),
        ("polled_cycle", 2, "cycle", [0, 1], "polling"),
        ("probed_cycle", 2, "cycle", [0, 1], "polling"),
        ("busy_cycle", 2, "cycle", [0, 1], "polling"),
        ("polled_straggler", 3, "straggler", [2], "Look at rank 2"),
        ("wrong_tag", 2, "near_miss", [0], "waits for tag 5 from rank 1, and holds tag 6 from that peer"),
        (
            "skipped_barrier",
            5,
            "missing_from_collective",
            [2],
            "rank 2 is not in the MPI_Barrier on MPI_COMM_WORLD",
        ),
        ("straggler", 4, "straggler", [2], "Look at rank 2"),
        ("flood", 3, "flood", [2], "rank 2 sends faster than rank 0 receives"),
    ],
)
def test_names_the_cause(limpid, case, size, kind, ranks, words):
    start(limpid, size, case)
    assert words in finding(limpid, kind, ranks)


def test_names_the_parameter_that_raises_an_exhausted_list(limpid):
    start(limpid, 2, "absent_receiver", params={"btl_sm_free_list_max": 4})
    assert "Raise btl_sm_free_list_max from 4" in finding(limpid, "exhausted_list", [0])


def test_names_the_budgets_hard_limit(limpid):
    start(limpid, 3, "flood", params={"pml_unexpected_budget": "64k", "pml_unexpected_limit": "128k"})
    os.kill(pid(limpid, 1), signal.SIGSTOP)
    text = finding(limpid, "budget_exhausted", [0])
    assert "128.0 KiB" in text and "pml_unexpected_limit" in text


def test_groups_like_ranks(limpid):
    start(limpid, 12, "cycle")
    finding(limpid, "deadlock", list(range(12)))
    text = limpid.execute(limpid.command, "why", "--watch=0s", "trouble").stdout
    assert "ranks 0-10: in MPI_Recv: receive from its rank +1, tag 7, on MPI_COMM_WORLD, for " in text


def test_groups_the_ranks_of_a_collective(limpid):
    start(limpid, 6, "skipped_barrier")
    line = "ranks 0-1, 3-5: in MPI_Barrier: collective on MPI_COMM_WORLD, for "
    wait_until(lambda: line in limpid.execute(limpid.command, "why", "--watch=0s").stdout, line)


def test_answers_for_a_stopped_rank(limpid):
    start(limpid, 3, "straggler")
    os.kill(pid(limpid, 1), signal.SIGSTOP)
    assert "kill -CONT" in finding(limpid, "stopped", [1])
    assert "deadlock" not in kinds(why(limpid))


def test_tells_a_crashed_jobs_last_events(limpid):
    crash(limpid)
    text = limpid.execute(limpid.command, "why").stdout
    assert "Only rank 1 was not in a long wait" in text
    assert "rank 0: died in MPI_Recv: receive from rank 1" in text
    assert "Last events of rank 1" in text and "waited long for rank 1" in text


@pytest.mark.parametrize("case", ["probing_workers", "fine_workers"])
def test_a_rank_that_probes_between_pieces_of_work_is_not_waiting(limpid, case):
    start(limpid, 2, case, params={"oversubscribed": "no"})
    job = why(limpid)
    assert job["findings"] == [] and [rank["note"] for rank in job["ranks"]] == [None, None]


def test_the_note_of_a_rank_that_gives_up_polling_lapses(limpid):
    start(limpid, 2, "giving_up")
    finding(limpid, "cycle", [0, 1])
    os.kill(pid(limpid, 0), signal.SIGUSR1)
    wait_until(lambda: why(limpid)["ranks"][0]["note"] is None, "the note to lapse")
    assert "cycle" not in kinds(why(limpid))


def test_joins_the_exporters_of_several_nodes(limpid, tmp_path):
    """Here a node is a directory of pages, and the ranks talk over TCP."""
    apart = 'LIMPID_TELEMETRY_DIR=node$((PMI_RANK % 2)) exec "$0" cycle'
    network, program = limpid.namespace().enter, limpid.compile("trouble.c")
    limpid.start(3, "sh", "-c", apart, program, params={"btl": "self,tcp"}, inside=network).wait_for("ready")
    nodes = [exporter(limpid, env={"LIMPID_TELEMETRY_DIR": tmp_path / node}) for node in ["node0", "node1"]]
    assert "rank 1, which waits" in finding(limpid, "deadlock", [0, 1, 2], "--from", ",".join(nodes))

    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        silent = f"127.0.0.1:{dead.getsockname()[1]}"
        answer = limpid.execute(limpid.command, "why", "--watch=400ms", "--from", f"{nodes[0]},{silent}")
        assert "Deadlock" not in answer.stdout and "1 rank cannot be seen" in answer.stdout
        assert f'no answer from an exporter at "{silent}"' in answer.stderr
        assert limpid.execute(limpid.command, "why", "--from", silent, check=False).status == 1


def test_a_glance_does_not_call_a_deadlocked_job_well(limpid):
    start(limpid, 3, "cycle")
    answer = limpid.execute(limpid.command, "why", "--watch=10ms").stdout
    assert "can miss a deadlock" in answer and "nothing wrong" not in answer


def test_says_so_when_there_is_no_job(limpid):
    answer = limpid.execute(limpid.command, "why", "nameless", check=False)
    assert answer.status == 1 and 'no Limpid job named "nameless"' in answer.stderr


def test_says_that_it_left_out_a_damaged_page(limpid):
    limpid.run(2, limpid.compile("trouble.c"), "exchange")
    os.truncate(next(Path(os.environ["LIMPID_TELEMETRY_DIR"]).glob("*/*-*")), 100)
    answer = limpid.execute(limpid.command, "why")
    assert "left out 1 page" in answer.stderr and "1 rank cannot be seen" in answer.stdout


def test_never_calls_a_busy_job_deadlocked(limpid):
    for case in ["ring", "wildcard"]:
        start(limpid, 4, case)
    looks = []
    for _ in range(500):
        looks.append(limpid.spawn(limpid.command, "why", "--json", "--watch=300ms"))
        time.sleep(0.005)
    jobs = [job for look in looks for job in json.loads(look.wait().stdout)]
    assert len(jobs) == 1000
    assert any(sum(rank["note"] is not None for rank in job["ranks"]) >= 3 for job in jobs)
    assert {it["kind"] for job in jobs for it in job["findings"]} <= {"straggler"}
