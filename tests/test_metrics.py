"""What Prometheus learns of real jobs, from the exporter and from a job's own endpoint."""

import json
import os
import shutil
import socket
from pathlib import Path

import workloads
from harness import Metrics
from prometheus import Prometheus, announced, assert_well_formed, exporter, fetch
from workloads import WORKLOADS, start

AWKWARD = 'a "b" \\n \\\\" {c="d"}\n# e\r\t\x1b[31m <f> é\\'


def test_promql_finds_each_mechanism(limpid):
    address = exporter(limpid)
    prometheus = Prometheus(limpid, address)
    for name in WORKLOADS:
        workloads.run(limpid, name)
    limpid.run(2, limpid.compile("steady.c"), 200, 8, params={"job_name": "quiet"})
    limpid.run(2, limpid.compile("trouble.c"), "exchange", params={"job_name": AWKWARD})
    assert_well_formed(fetch(address))
    prometheus.scraped()

    def total(metric, job, **labels):
        selector = ",".join(f"{key}={json.dumps(it)}" for key, it in {"mpi_job": job, **labels}.items())
        return prometheus.value(f"sum(limpid_{metric}{{{selector}}})")

    for name, it in WORKLOADS.items():
        sent, received = (total(f"btl_{way}_bytes_total", name, btl=it.btl) for way in ["sent", "received"])
        assert sent == received == it.messages * it.bytes, name
        assert total("pml_backlog", name) == 0, name
        for grown in it.grown:
            assert total("free_list_growths_total", name, btl=it.btl, list=grown) > 0, (name, grown)
        for refused in it.refused:
            assert total("fragment_allocation_failures_total", name, list=refused) > 0, (name, refused)
        for action in it.actions:
            assert total("pml_fallbacks_total", name, btl=it.btl, action=action) > 0, (name, action)
        queued = total("pml_fallbacks_total", name, action="queued")
        assert total("pml_fallback_duration_seconds_count", name) == queued, name
        assert (total("pml_fallback_duration_seconds_sum", name) > 0) == (queued > 0), name

    assert total("sm_spills_total", "growing_eager") > 0
    assert total("sequence_reordered_total", "growing_eager", layer="btl") > 0
    for metric in ["cache_hits", "cache_growths", "pool_takes"]:
        assert total(f"request_{metric}_total", "starved_eager") > 0, metric
    assert total("btl_sent_messages_total", "quiet") >= 2000
    assert total("fragment_allocation_failures_total", "quiet") == total("pml_fallbacks_total", "quiet") == 0
    assert total("btl_sent_bytes_total", AWKWARD) == 2000
    fleet, jobs = (prometheus.value(f"sum(limpid_{it}_fallbacks_total)") for it in ["node", "pml"])
    assert fleet == jobs


def test_steady_traffic_leaves_the_heap_alone(limpid):
    for size in [8, 2000, 400_000]:
        assert limpid.run(2, limpid.compile("steady.c"), 50, size).stdout == "0 allocations\n" * 2, size


def test_prometheus_discovers_a_job_that_serves_itself(limpid, tmp_path):
    targets = tmp_path / "targets"
    env = {"LIMPID_METRICS": 0, "LIMPID_METRICS_FILE_SD": targets, "LIMPID_METRICS_DETAIL": "rank"}
    workloads.crash(limpid, env=env)
    job = start(limpid, 3, "cue", env=env)
    (target,) = targets.iterdir()
    assert_well_formed(fetch(json.loads(target.read_text())[0]["targets"][0]))
    senders = Prometheus(limpid, file_sd=targets).scraped().query("limpid_btl_sent_bytes_total > 0")
    assert sorted(labels["rank"] for labels, _ in senders) == ["0", "1", "2"]
    (tmp_path / "end").touch()
    job.wait()
    assert list(targets.iterdir()) == []


def test_a_job_says_which_port_it_took(limpid):
    job = start(limpid, 2, "cycle", env={"LIMPID_METRICS": 0})
    assert Metrics(fetch(announced(job))).total("limpid_ranks", state="running") == 2


def test_a_taken_port_is_only_a_warning(limpid):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        job = limpid.run(
            3, limpid.compile("trouble.c"), "exchange", env={"LIMPID_METRICS": taken.getsockname()[1]}
        )
    (warning,) = job.stderr.splitlines()
    assert "LIMPID_METRICS" in warning and "in use" in warning
    job.metrics.assert_carried(3000)


def test_counters_never_fall_as_steps_start_end_and_crash(limpid, tmp_path):
    address, params, highest = exporter(limpid), {"job_name": "steps"}, {}

    def scrape_until_end(job):
        while True:
            has_ended, metrics = job.status is not None, Metrics(fetch(address))
            counters = [
                it for it in metrics.samples if it.name.endswith(("_total", "_bucket", "_sum", "_count"))
            ]
            now = {(it.name, *it.labels.items()): it.value for it in counters}
            assert {key: value for key, value in highest.items() if now.get(key, -1) < value} == {}
            highest.update(now)
            if has_ended:
                return metrics

    (tmp_path / "end").touch()
    for ranks, case in [(4, "exchange"), (2, "crash"), (3, "exchange")]:
        metrics = scrape_until_end(limpid.start(ranks, limpid.compile("trouble.c"), case, params=params))
    assert (
        metrics.total("limpid_btl_sent_bytes_total") == metrics.total("limpid_node_sent_bytes_total") == 7000
    )

    # Gauges tell of the step that runs or ran last, not of those before it.
    (tmp_path / "end").unlink()
    job = start(limpid, 2, "cue", params=params | {"btl_sm_free_list_max": 50})
    assert Metrics(fetch(address)).total("limpid_free_list_limit", btl="sm", list="eager") == 100
    (tmp_path / "end").touch()
    assert scrape_until_end(job).total("limpid_free_list_limit", btl="sm", list="eager") == 100


def test_another_user_can_neither_read_nor_write_a_jobs_pages(limpid):
    root = Path(os.environ["LIMPID_TELEMETRY_DIR"])
    root.chmod(0o1777)
    start(limpid, 2, "cycle", inside=["sh", "-c", 'umask 0; exec "$@"', "-"])
    pages = root / f"limpid-{os.getuid()}"
    page = next(pages.glob("*-*"))
    stranger = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    for words in [["ls", pages], ["cat", page], ["tee", "-a", page], ["touch", pages / "new"], ["rm", page]]:
        attempt = limpid.execute(*stranger, *words, check=False, env={"LC_ALL": "C"})
        assert attempt.status != 0 and "Permission denied" in attempt.stderr, words

    # The installation may lie where that user cannot go.
    command = shutil.copy(limpid.command, root)
    assert "no Limpid job" in limpid.execute(*stranger, command, "why", check=False).stderr
    # This is the right that the systemd unit grants.
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    address = announced(limpid.spawn(*stranger, *reading, command, "exporter", "--listen=0"))
    assert Metrics(fetch(address)).total("limpid_ranks", state="running") == 2


def test_a_job_runs_where_no_page_can_be_made(limpid):
    job = limpid.run(2, limpid.compile("burst.c"), 5, 8, env={"LIMPID_TELEMETRY_DIR": "/dev/null/none"})
    assert job.stdout == "5 intact\n"
