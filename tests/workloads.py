"""Jobs that each drive one mechanism or get into one trouble, and what `limpid why` says of them."""

import json
from typing import Any, NamedTuple

from harness import Limpid, Process, wait_until


class Workload(NamedTuple):
    """A run of `programs/burst.c`, and what it must cause."""

    messages: int
    bytes: int
    params: dict[str, object]
    grown: tuple[str, ...] = ()
    """Free lists that grow."""
    refused: tuple[str, ...] = ()
    """Free lists that refuse a fragment."""
    actions: tuple[str, ...] = ()
    """What the PML does about the refusals."""
    btl: str = "sm"


STARVED: dict[str, object] = {"btl_sm_free_list_max": 4}
# One descriptor, which a chunk holds until the socket has taken all of it.
ONE_DESCRIPTOR: dict[str, object] = {
    "btl_tcp_free_list_num": 0,
    "btl_tcp_free_list_max": 1,
    "btl_tcp_socket_buffer": "16k",
}

WORKLOADS = {
    "starved_eager": Workload(200, 2000, STARVED, refused=("eager",), actions=("queued",)),
    "starved_max": Workload(40, 30_000, STARVED, refused=("max",), actions=("shrunk", "queued")),
    "starved_user": Workload(4, 2_000_000, ONE_DESCRIPTOR, grown=("user",), refused=("user",), btl="tcp"),
    # These overflow a fast box too, so that fragments overtake what it holds.
    "growing_eager": Workload(200, 2000, {}, grown=("eager",)),
    "growing_long": Workload(12, 200_000, {}, grown=("max",)),
}


def run(limpid: Limpid, name: str, *options: object, **how: Any) -> Process:
    """Runs a workload as the job `name`, and sees that every message arrived intact and in order."""
    messages, size, params, *_, btl = WORKLOADS[name]
    params = params | {"job_name": name, "btl": btl}
    job = limpid.run(2, limpid.compile("burst.c"), messages, size, params=params, options=options, **how)
    assert job.stdout == f"{messages} intact\n"
    return job


def crash(limpid: Limpid, **how: Any) -> Process:
    """A job whose rank 1 is killed once rank 0 has waited long for it."""
    job = start(limpid, 2, "crash", **how)
    wait_until(lambda: "in MPI_Recv" in limpid.execute(limpid.command, "why", "--watch=0s").stdout, "a note")
    (limpid.folder / "end").touch()
    assert job.wait(check=False).status != 0
    (limpid.folder / "end").unlink()
    return job


def start(limpid: Limpid, ranks: int, case: str, **how: Any) -> Process:
    """Starts a case of `programs/trouble.c`, and returns once all its ranks run."""
    return limpid.start(ranks, limpid.compile("trouble.c"), case, **how).wait_for("ready")


def why(limpid: Limpid, *words: object, watch: str = "400ms") -> Any:
    """The JSON about the only job."""
    (job,) = json.loads(limpid.execute(limpid.command, "why", "--json", "--watch", watch, *words).stdout)
    return job


def finding(limpid: Limpid, kind: str, ranks: list[int], *words: object) -> str:
    """The text of a finding about those ranks. A loaded machine may need more than one look."""

    def look() -> str | None:
        findings = why(limpid, *words)["findings"]
        print(findings)
        return next((it["text"] for it in findings if (it["kind"], it["ranks"]) == (kind, ranks)), None)

    return wait_until(look, f"a finding of the kind {kind}")
