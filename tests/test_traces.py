"""Spans of real jobs: over OTLP, in a timeline, and on standard error."""

import re
import socket
from collections import Counter

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

import workloads
from harness import wait_until
from spans import Collector, named, timeline, traced

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319d", "b7ad6b7169203331"
DROPPED = "limpid_trace_dropped_spans_total"
LONG = 400_000


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector


def ping_pong(limpid, messages=10, ranks=2, **how):
    """That many long messages."""
    return limpid.run(ranks, limpid.compile("steady.c"), messages // 10, LONG, **how)


def lone_rank(limpid, **how):
    return limpid.run(1, limpid.compile("steady.c"), 0, 0, **how)


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_each_counted_trouble_is_a_span_too(limpid, collector, name):
    job = workloads.run(limpid, name, "--trace=timeline", env=collector.env)
    workload, counted = workloads.WORKLOADS[name], job.metrics.total
    assert counted(DROPPED) == 0 and job.stderr == ""
    kinds = [
        ("free_list_growth", "limpid_free_list_growths_total", "list", workload.grown),
        ("allocation_failure", "limpid_fragment_allocation_failures_total", "list", workload.refused),
        ("fallback", "limpid_pml_fallbacks_total", "action", workload.actions),
    ]
    for spans in collector.spans, timeline(limpid.folder / "timeline"):
        for span, counter, label, values in kinds:
            for labels in ({"btl": workload.btl, label: value} for value in values):
                assert len(named(spans, span, **labels)) == counted(counter, **labels) > 0
        gaps = named(spans, "sequence_gap", btl="sm", layer="btl")
        assert len(gaps) == counted("limpid_sequence_reordered_total")
        assert gaps or name != "growing_eager"
        assert len(named(spans, "rendezvous", side="send")) == counted("limpid_pml_rendezvous_total")


def test_ranks_share_one_trace_in_which_a_receive_links_to_its_send(limpid, collector):
    job = ping_pong(limpid, params={"job_name": "linked"}, env=collector.env)
    spans = {span.raw.span_id: span for span in collector.spans}
    assert len(spans) == len(collector.spans) == job.metrics.total("limpid_trace_spans_total") + 1
    [trace] = {span.raw.trace_id for span in spans.values()}
    [root] = [span for span in spans.values() if span.raw.parent_span_id not in spans]
    assert (root.name, root.raw.parent_span_id) == ("job", b"")
    assert sorted(span.rank for span in named(spans.values(), "start_up")) == [0, 1]
    assert {"service.name": "steady", "mpi.job": "linked", "mpi.size": 2}.items() <= root.resource.items()
    assert {(path, it["Content-Type"]) for path, it in collector.requests} == {
        ("/v1/traces", "application/x-protobuf")
    }

    receives = named(spans.values(), "rendezvous", side="receive")
    assert len(receives) == 10
    for receive in receives:
        [link] = receive.raw.links
        send = spans[link.span_id]
        assert (link.trace_id, send.rank, send.raw.kind) == (trace, 1 - receive.rank, Span.SPAN_KIND_PRODUCER)
        assert send.fields["messaging.operation.type"] == send.fields["side"] == "send"
        assert send.fields["bytes.sm"] == receive.fields["messaging.message.body.size"] == LONG
        assert 0 < receive.fields["bytes.sm"] <= LONG
        assert send.fields["messaging.message.id"] == receive.fields["messaging.message.id"]

    ping_pong(limpid, env=collector.env)
    assert len({span.raw.trace_id for span in collector.spans}) == 2


def test_the_standard_variables_are_honoured(limpid, collector):
    env = {
        "TRACEPARENT": f"00-{TRACE}-{CALLER}-01",
        "TRACESTATE": "site=a",
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"{collector.url}/not-this",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{collector.url}/spans",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "HTTP/protobuf",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=a%20b, x-queue=short",
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS": "",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "0",
        "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "2",
        "OTEL_SERVICE_NAME": "climate",
        "OTEL_RESOURCE_ATTRIBUTES": "service.name=other, project=sea%2Cice",
    }
    assert ping_pong(limpid, env=env).stderr == ""
    assert {(span.raw.trace_id.hex(), span.raw.trace_state) for span in collector.spans} == {
        (TRACE, "site=a")
    }
    [job] = named(collector.spans, "job")
    assert job.raw.parent_span_id.hex() == CALLER
    assert (job.resource["service.name"], job.resource["project"]) == ("climate", "sea,ice")
    assert {(path, it["x-team"], it["x-queue"]) for path, it in collector.requests} == {
        ("/spans", "a b", "short")
    }
    assert len(collector.requests) >= 10


@pytest.mark.parametrize(
    "env",
    [
        {"OTEL_SDK_DISABLED": "TRUE"},
        {"OTEL_TRACES_EXPORTER": "none"},
        {"OTEL_TRACES_SAMPLER": "Always_Off"},
        {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"},
        {"TRACEPARENT": f"00-{TRACE}-{CALLER}-00"},
    ],
    ids=" ".join,
)
def test_export_can_be_turned_off(limpid, collector, env):
    assert lone_rank(limpid, env=collector.env | env).stderr == ""
    assert not collector.requests


@pytest.mark.parametrize(
    "name, value, is_sent",
    [
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc", False),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "https://127.0.0.1:{port}", False),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "127.0.0.1:{port}", False),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s", True),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", True),
        ("OTEL_TRACES_SAMPLER", "sometimes", True),
        ("OTEL_SDK_DISABLED", "1", True),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: Bearer x", True),
        ("OTEL_RESOURCE_ATTRIBUTES", "no value", True),
        ("TRACEPARENT", TRACE, True),
        ("LIMPID_LOG", "limpid=loud", True),
        ("LIMPID_LOG", "debgu", True),
    ],
)
def test_a_bad_variable_gets_one_warning_and_the_job_runs(limpid, collector, name, value, is_sent):
    job = ping_pong(limpid, env=collector.env | {name: value.format(port=collector.server_port)})
    [warning] = job.stderr.splitlines()
    assert name in warning and bool(collector.spans) == is_sent


@pytest.mark.parametrize("is_listening", [False, True], ids=["refusing", "silent"])
def test_a_dead_collector_costs_only_counted_spans(limpid, is_listening):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if is_listening:
            dead.listen()
        address = f"127.0.0.1:{dead.getsockname()[1]}"
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{address}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": 3_600_000,
            "OTEL_BSP_MAX_QUEUE_SIZE": 16,
        }
        job = ping_pong(
            limpid, 500, env=env, params={"trace_flush_timeout": "100ms" if is_listening else "30s"}
        )
    [warning] = job.stderr.splitlines()
    assert ("trace_flush_timeout" if is_listening else f"{address}: io: Connection refused") in warning
    assert job.metrics.total("limpid_trace_spans_total") == 0
    assert job.metrics.total(DROPPED) > 1000 and job.metrics.total(DROPPED, reason="undelivered") > 0
    assert job.metrics.total(DROPPED, reason="queue_full") > 0 or not is_listening


def test_only_what_the_protocol_calls_transient_is_tried_again(limpid):
    patient = {"params": {"trace_flush_timeout": "30s"}}
    with Collector((503, b"")) as busy:
        job = lone_rank(limpid, env=busy.env, **patient)
    assert named(busy.spans, "start_up") and job.metrics.total(DROPPED) == 0
    with Collector((400, b"")) as refusing:
        job = lone_rank(limpid, env=refusing.env, **patient)
    assert "400" in job.stderr and not named(refusing.spans, "start_up")
    partial = ExportTraceServiceResponse(partial_success={"rejected_spans": 1, "error_message": "too\x1bold"})
    with Collector((200, partial.SerializeToString())) as choosy:
        job = lone_rank(limpid, env=choosy.env, **patient)
    assert r"too\u{1b}old" in job.stderr and job.metrics.total(DROPPED) == 1


def test_a_flood_of_one_kind_is_bounded_and_counted(limpid):
    limits = {"trace_burst": 20, "trace_rate": 0}
    job, spans = traced(limpid, 2, limpid.compile("steady.c"), 50, LONG, params=limits)
    assert Counter(span.rank for span in named(spans, "rendezvous")) == {0: 20, 1: 20}
    dropped = job.metrics.total(DROPPED, reason="over_limit")
    assert dropped >= 1000 - 40 and f"the timeline lacks {dropped:.0f} spans" in job.stderr


@pytest.mark.parametrize("how", ["abort", "exit"])
def test_a_rank_that_ends_early_delivers_its_open_spans(limpid, collector, how):
    job, slices = traced(limpid, 2, limpid.compile("unfinished.c"), how, env=collector.env, check=False)
    assert job.status == 3
    [span] = named(collector.spans, "rendezvous", tag=9)
    assert span.raw.status.code == Status.STATUS_CODE_ERROR
    assert len(named(slices, "rendezvous", tag=9, cut_short=True)) == 1


def test_the_timeline_has_nested_slices_and_a_flow_for_each_message(limpid):
    _, spans = traced(limpid, 2, limpid.compile("burst.c"), 12, LONG)
    assert [(span.rank, span.depth) for span in named(spans, "rank")] == [(0, 0), (1, 0)]
    assert [span.depth for span in named(spans, "start_up")] == [1, 1]
    sends, receives = (named(spans, "rendezvous", side=side) for side in ["send", "receive"])
    assert [[*it.raw.flow_ids] for it in sends] == [[*it.raw.terminating_flow_ids] for it in receives]
    assert len({span.raw.flow_ids[0] for span in sends}) == len({span.raw.track_uuid for span in sends}) == 12


def test_writing_and_checking_a_log_are_slices(limpid):
    program = [limpid.compile("race.c"), "stream", 2]
    job, spans = traced(limpid, 2, *program, params={"record": "log"})
    written = job.metrics.total("limpid_log_written_bytes_total")
    assert sum(span.fields["bytes"] for span in named(spans, "log_write")) == written > 1_600_000
    assert len(named(traced(limpid, 2, *program, params={"replay": "log"})[1], "log_survey")) == 2


def test_a_long_wait_is_a_slice_even_if_the_job_is_then_killed(limpid):
    job = limpid.start(2, limpid.compile("unfinished.c"), "hang", options=["--trace=timeline"])
    wait_until(
        lambda: job.wait_for("sent").metrics.samples and job.metrics.total("limpid_rank_blocked_seconds"),
        "a long wait",
    )
    job.popen.terminate()
    job.wait(check=False)
    spans = timeline(limpid.folder / "timeline")
    assert [span.rank for span in named(spans, "rank", cut_short=True)] == [0, 1]
    assert [(span.rank, span.depth) for span in named(spans, "wait", call="MPI_Wait", cut_short=True)] == [
        (0, 1)
    ]


def test_a_timeline_that_cannot_be_written_stops_the_job_before_it_starts(limpid):
    job = limpid.run(1, "touch", "started", options=["--trace=no/such/folder"], check=False)
    assert job.status == 1 and "no/such/folder" in job.stderr and not (limpid.folder / "started").exists()


@pytest.mark.parametrize("option", ["--trace", "--report", "--metrics-file"])
def test_an_option_that_lacks_its_file_does_not_overwrite_the_program(limpid, option):
    (limpid.folder / "solver").write_text("#!/bin/sh\n")
    job = limpid.execute(limpid.command, "run", option, "./solver", "input", check=False)
    assert "is a program" in job.stderr and (limpid.folder / "solver").read_text() == "#!/bin/sh\n"


def test_a_rust_program_that_allows_it_is_traced(limpid):
    _, spans = traced(limpid, 2, limpid.command, "demo", "--as-rank", "--steps=1")
    assert [span.rank for span in named(spans, "start_up")] == [0, 1]


def test_limpid_log_filters_by_level_and_by_name(limpid):
    def logged(filter):
        lines = ping_pong(limpid, env={"LIMPID_LOG": filter}).stderr.splitlines()
        return Counter(re.match(r"limpid: rank [01]: \d+\.\d{6} [A-Z]+ (\w+)", line)[1] for line in lines)

    assert logged("warn") == {}
    assert logged("rendezvous") == {"rendezvous": 20}
    assert logged("INFO, free_list_growth=off") == {"start_up": 2}
    assert logged("debug").keys() >= {"start_up", "rendezvous"}
