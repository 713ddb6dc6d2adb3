"""The dashboards and alerts, against the catalogue and against real jobs. No Grafana takes part."""

import json
import re
import shutil
import signal
import sys
import time

import pytest

import workloads
from harness import ROOT, wait_until
from prometheus import Prometheus, exporter
from spans import Collector

FOLDER = ROOT / "dashboards"
BOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("json/*.json"))}
ALERTS = (FOLDER / "alerts.yml").read_text()

# A new panel needs a job that makes its queries rise above zero: ranks, program, arguments and parameters.
# Each of these runs twice under one name, with a scrape between, so that its counters have a rate.
ENDING = {
    "starved": (2, "burst.c", [40, 30_000], workloads.STARVED),
    "bundling": (2, "burst.c", [200, 8], workloads.STARVED | {"btl_sm_fbox_max": 0}),
    "growing": (2, "burst.c", [200, 2000], {}),
    "pooled": (2, "burst.c", [12, 600_000], {"pml_request_cache_size": 4}),
    "steady": (2, "steady.c", [2, 600_000], {"trace_burst": 4, "wait_spin": 0, "wait_yielding": 0}),
    "boards": (2, "collective_cases.c", ["communicators"], {"coll_shared_after": 0}),
    "reusing": (2, "collective_cases.c", ["fleeting"], {"coll_shared_after": 0}),
    "lent": (2, "collective_cases.c", ["lent"], {"coll_shared_after": 0}),
    "away": (2, "trouble.c", ["absent_sender"], {}),
    "tcp": (2, "steady.c", [1, 2_000_000], {"btl": "self,tcp", "btl_tcp_if_include": "lo"}),
    "windows": (2, "windows.c", ["traffic", "create", 5], {"window_in_flight": "8k"}),
    "recorded": (2, "race.c", ["farm", 5], {"record": "log"}),
    "replayed": (2, "race.c", ["farm", 5], {"replay": "log"}),
}
# These never end, so that gauges show them.
LASTING = {
    "parked": (2, "trouble.c", ["absent_receiver"], workloads.STARVED),
    "locked": (3, "windows.c", ["held_lock"], {}),
    "hoarding": (2, "trouble.c", ["hoard"], {"pml_unexpected_budget": "64k", "pml_unexpected_limit": "256k"}),
}
# The tests of their mechanisms cause these. Here their series must be present, and may be zero.
FAULTS = [
    "limpid_btl_rails_left_out_total",
    "limpid_btl_rerouted_total",
    "limpid_btl_strangers_total",
    "limpid_btl_unknown_tags_total",
    "limpid_log_marks_total",
    "limpid_node_unreadable_pages",
    "limpid_sm_single_copy_denied_total",
    "limpid_pml_declined_loans_total",
]


def panels(board):
    return [panel for panel in BOARDS[board]["panels"] if panel["type"] != "row"]


def targets():
    return [
        (board, panel, target) for board in BOARDS for panel in panels(board) for target in panel["targets"]
    ]


def metrics_in(text):
    return {re.sub("_(bucket|sum|count)$", "", name) for name in re.findall(r"\blimpid_\w+", text)}


def filled(expression, job=".+"):
    """As Grafana would send it."""
    values = {"job": ".+", "instance": ".+", "mpi_job": job, "__rate_interval": "1m", "__range": "3600s"}
    return re.sub(r"\$(\w+)", lambda variable: values[variable[1]], expression)


def shown(prometheus, target, since, job=".+"):
    """The values that a panel would get for one of its queries."""
    query = filled(target["expr"], job)
    if target.get("instant"):
        return [value for _, value in prometheus.query(query)]
    graph = prometheus.api("query_range", query=query, start=since, end=time.time(), step=0.2)["result"]
    return [float(value) for series in graph for _, value in series["values"]]


def target_of(board, title):
    [[target]] = [panel["targets"] for panel in panels(board) if panel["title"] == title]
    return target


def start(limpid, name, ranks, program, arguments, params, env=None):
    return limpid.start(
        ranks, limpid.compile(program), *arguments, params=params | {"job_name": name}, env=env or {}
    )


def check_a_job_between_two_scrapes(limpid, prometheus, since):
    fleet, total = target_of("limpid-fleet", "Fallbacks"), target_of("limpid-job", "Fallbacks")
    assert set(wait_until(lambda: shown(prometheus, fleet, since), "two scrapes", 60)) == {0}
    prometheus.server.popen.send_signal(signal.SIGSTOP)
    fallbacks = workloads.run(limpid, "starved_eager").metrics.total("limpid_pml_fallbacks_total")
    prometheus.server.popen.send_signal(signal.SIGCONT)
    prometheus.scraped()
    assert prometheus.value('max_over_time(limpid_ranks{state="running"}[1h])') == 0
    assert shown(prometheus, total, since, "starved_eager") == [fallbacks] != [0]
    assert shown(prometheus, total, since, "another") == []
    wait_until(lambda: any(shown(prometheus, fleet, since)), "the fleet's graph to rise")


def test_every_query_shows_real_jobs(limpid):
    prometheus, since = Prometheus(limpid, exporter(limpid), interval="1s"), time.time()
    for _, program, *_ in (ENDING | LASTING).values():
        limpid.compile(program)
    check_a_job_between_two_scrapes(limpid, prometheus, since)

    with Collector() as collector:
        for lasting in [], LASTING:
            for name, job in ENDING.items():
                start(limpid, name, *job, collector.env).wait()
            shutil.rmtree(limpid.folder / "log")
            for name in lasting:
                start(limpid, name, *LASTING[name])
            prometheus.scraped()

    def is_empty(target):
        values = shown(prometheus, target, since)
        return not (values if metrics_in(target["expr"]) <= {*FAULTS} else any(value > 0 for value in values))

    empty, deadline = targets(), time.monotonic() + 30
    while empty := [each for each in empty if is_empty(each[2])]:
        assert time.monotonic() < deadline, [
            (board, it["title"], target["expr"]) for board, it, target in empty
        ]
        prometheus.scraped()

    for variable in (
        it for board in BOARDS.values() for it in board["templating"]["list"] if it["type"] == "query"
    ):
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        choices = prometheus.api(f"label/{label}/values", **{"match[]": filled(series)})
        assert {*choices} >= {*ENDING, *LASTING} if label == "mpi_job" else len(choices) == 1


def test_panels_and_the_catalogue_have_the_same_metrics():
    """A test of the telemetry crate holds the reference to the catalogue."""
    reference = {*re.findall(r"^\| `(limpid_\w+)`", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE)}
    assert metrics_in(" ".join(target["expr"] for *_, target in targets())) == reference
    assert metrics_in(ALERTS) <= reference


@pytest.mark.parametrize("board", BOARDS)
def test_the_rules_of_grafanas_linter_hold(board):
    variables = {variable["name"]: variable for variable in BOARDS[board]["templating"]["list"]}
    assert (variables["datasource"]["type"], variables["datasource"]["query"]) == ("datasource", "prometheus")
    assert all(
        variables[name]["multi"] and variables[name]["allValue"] == ".+" for name in ["job", "instance"]
    )
    assert BOARDS[board]["editable"] is False
    assert len({panel["id"] for panel in BOARDS[board]["panels"]}) == len(BOARDS[board]["panels"])
    for panel in panels(board):
        assert panel["title"] and panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
        assert panel["datasource"]["uid"] == "${datasource}"
        for expression in (target["expr"] for target in panel["targets"]):
            assert "vector(" not in expression
            assert not re.search(r'\blimpid_\w+\b(?!\{job=~"\$job", instance=~"\$instance")', expression)
            assert set(re.findall(r"\brate\([^[]*\[(.*?)\]", expression)) <= {"$__rate_interval"}
            assert {*re.findall(r"\$([a-z]\w+)", expression)} <= variables.keys()


def test_the_json_is_what_the_generator_writes(limpid):
    (made := limpid.folder / "json").mkdir()
    limpid.execute(sys.executable, "-B", FOLDER / "generate.py", made)
    written = {path.stem: json.loads(path.read_text()) for path in made.iterdir()}
    assert [board for board in BOARDS | written if BOARDS.get(board) != written.get(board)] == [], (
        "run generate.py"
    )


def test_each_alert_fires_for_its_trouble_alone_and_has_a_runbook(limpid):
    limpid.execute("promtool", "check", "config", FOLDER / "prometheus.yml")
    limpid.execute("promtool", "test", "rules", FOLDER / "alerts.test.yml")
    alerts = re.findall(r"- alert: (\w+)", ALERTS)
    assert {*re.findall(r"alertname: (\w+)", (FOLDER / "alerts.test.yml").read_text())} == {*alerts}
    assert re.findall(r"^### (\w+)", (ROOT / "docs/dashboards.md").read_text(), re.MULTILINE) == alerts
    assert re.findall(r"runbook: docs/dashboards.md#(\w+)", ALERTS) == [alert.lower() for alert in alerts]
