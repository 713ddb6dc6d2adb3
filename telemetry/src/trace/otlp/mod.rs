//! Spans for an OpenTelemetry collector, as protobuf over HTTP.

mod client;
mod environment;

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use opentelemetry::trace::{Link, SpanContext, SpanKind, Status, TraceContextExt, TraceFlags};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_otlp::{RetryPolicy, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use opentelemetry_sdk::trace::{SamplingDecision, ShouldSample, SpanData, SpanExporter, SpanLinks};

pub use environment::is_wanted;

use super::outlet::{Batching, Failure, Sink};
use super::span::{Ids, Role, Span, Value};
use crate::Process;
use client::Client;

pub struct Collector {
    exporter: opentelemetry_otlp::SpanExporter,
    client: Arc<Client>,
    /// That of the job's span, which rank 0 sends.
    job: SpanContext,
    /// From `TRACEPARENT`, or else invalid.
    caller: SpanContext,
    rank: u32,
}

impl Collector {
    pub fn open(process: &Process) -> Result<Option<Collector>, String> {
        if !is_wanted() {
            return Ok(None);
        }
        Collector::configure(process).map_err(|cause| format!("no spans are sent over OTLP: {cause}"))
    }

    fn configure(process: &Process) -> Result<Option<Collector>, String> {
        environment::check_transport()?;
        let (context, ids) = (environment::caller(), Ids::of(process));
        let caller = context.span().span_context().clone();
        let trace = if caller.is_valid() { caller.trace_id() } else { ids.trace().into() };
        // The samplers go by the trace id and the caller, so all ranks decide alike.
        let verdict =
            environment::sampler().should_sample(Some(&context), trace, "job", &SpanKind::Internal, &[], &[]);
        if verdict.decision != SamplingDecision::RecordAndSample {
            return Ok(None);
        }
        let job = SpanContext::new(trace, ids.job().into(), TraceFlags::SAMPLED, false, verdict.trace_state);

        // Few and quick, because a rank that is exiting waits for them.
        let pause = Duration::from_millis(25);
        let retries =
            RetryPolicy::default().with_max_retries(2).with_initial_delay(pause).with_max_jitter(pause);
        let timeout = environment::timeout();
        let client = Arc::new(Client::new(timeout));
        let builder = opentelemetry_otlp::SpanExporter::builder().with_http().with_timeout(timeout);
        let builder = builder.with_retry_policy(retries).with_shared_http_client(client.clone());
        let builder = builder.with_endpoint(environment::endpoint()).with_headers(environment::headers());
        let mut exporter = builder.build().map_err(|cause| cause.to_string().escape_debug().to_string())?;
        exporter.set_resource(&resource(process));
        Ok(Some(Collector { exporter, client, job, caller, rank: process.rank }))
    }

    fn context(&self, id: u64, is_remote: bool) -> SpanContext {
        let job = &self.job;
        SpanContext::new(job.trace_id(), id.into(), job.trace_flags(), is_remote, job.trace_state().clone())
    }

    fn convert(&self, span: &Span, scope: &InstrumentationScope) -> SpanData {
        let mut attributes: Vec<_> =
            span.fields.0.iter().map(|(name, value)| KeyValue::new(name.clone(), attribute(value))).collect();
        let mut links = SpanLinks::default();
        // The messaging conventions keep CONSUMER for messages that are pushed to their receiver.
        let span_kind = match span.role {
            Role::None => SpanKind::Internal,
            Role::Send => {
                attributes.extend(messaging(span, "send", span.id));
                SpanKind::Producer
            }
            Role::Receive(send) => {
                attributes.extend(messaging(span, "receive", send));
                links.links.push(Link::with_context(self.context(send, true)));
                SpanKind::Client
            }
        };
        SpanData {
            span_context: self.context(span.id, false),
            parent_span_id: span.parent.into(),
            parent_span_is_remote: self.rank != 0 && self.is_root(span),
            span_kind,
            name: span.name.clone(),
            start_time: UNIX_EPOCH + Duration::from_nanos(span.start),
            end_time: UNIX_EPOCH + Duration::from_nanos(span.end),
            attributes,
            dropped_attributes_count: 0,
            events: Default::default(),
            links,
            status: if span.is_cut_short { Status::error("the rank ended first") } else { Status::Unset },
            instrumentation_scope: scope.clone(),
        }
    }

    fn is_root(&self, span: &Span) -> bool {
        self.job.span_id() == span.parent.into()
    }
}

impl Sink for Collector {
    const NAME: &str = "the OTLP collector";

    fn batching(&self) -> Batching {
        environment::batching()
    }

    fn write(&mut self, spans: &[Arc<Span>]) -> Result<(), Failure> {
        let scope = InstrumentationScope::builder("limpid").with_version(env!("CARGO_PKG_VERSION")).build();
        let roots = spans.iter().filter(|span| self.rank == 0 && self.is_root(span));
        let job = roots.map(|root| SpanData {
            span_context: self.job.clone(),
            parent_span_id: self.caller.span_id(),
            parent_span_is_remote: self.caller.is_valid(),
            name: "job".into(),
            attributes: Vec::new(),
            ..self.convert(root, &scope)
        });
        let batch = spans.iter().map(|span| self.convert(span, &scope)).chain(job).collect();
        let outcome = futures_executor::block_on(self.exporter.export(batch));
        self.client.take_failure().map_or(outcome.map_err(|cause| cause.to_string().into()), Err)
    }
}

fn resource(process: &Process) -> Resource {
    let described = Resource::builder_empty().with_service_name(process.program.clone()).with_attributes([
        KeyValue::new("service.instance.id", format!("{}/{}", process.step, process.rank)),
        KeyValue::new("host.name", process.host.clone()),
        KeyValue::new("process.pid", i64::from(process.pid)),
        KeyValue::new("mpi.job", process.job.clone()),
        KeyValue::new("mpi.rank", i64::from(process.rank)),
        KeyValue::new("mpi.size", i64::from(process.size)),
    ]);
    described
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_attributes(environment::attributes())
        .build()
}

fn attribute(value: &Value) -> opentelemetry::Value {
    match value.clone() {
        Value::Flag(flag) => flag.into(),
        Value::Whole(number) => number.into(),
        Value::Real(number) => number.into(),
        Value::Text(text) => text.into(),
    }
}

fn messaging(span: &Span, operation: &'static str, message: u64) -> [KeyValue; 6] {
    let field = |name| span.fields.whole(name).unwrap_or_default();
    [
        KeyValue::new("messaging.system", "mpi"),
        KeyValue::new("messaging.operation.name", operation),
        KeyValue::new("messaging.operation.type", operation),
        KeyValue::new("messaging.destination.name", format!("rank {}", field("to"))),
        KeyValue::new("messaging.message.id", format!("{message:016x}")),
        KeyValue::new("messaging.message.body.size", field("bytes")),
    ]
}
