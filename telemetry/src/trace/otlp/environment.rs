//! The `OTEL_*` variables that the SDK does not read, or reads otherwise than their specification says.

use std::collections::HashMap;
use std::time::Duration;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::Sampler;
use percent_encoding::percent_decode_str;

use crate::trace::outlet::Batching;
use crate::trace::{variable, warn};

const PROTOCOL: &str = "http/protobuf";
const FOR_TRACES: &str = "OTEL_EXPORTER_OTLP_TRACES_";

/// The name of an exporter's setting for traces if that is set, or else of the same for all signals.
fn setting(suffix: &str) -> String {
    let for_traces = format!("{FOR_TRACES}{suffix}");
    if variable(&for_traces).is_some() { for_traces } else { format!("OTEL_EXPORTER_OTLP_{suffix}") }
}

/// The SDK would export by default, but an MPI job opens no connection that nobody asked for.
pub fn is_wanted() -> bool {
    let names_otlp = |names: String| names.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp"));
    variable("OTEL_TRACES_EXPORTER").map_or_else(|| variable(&setting("ENDPOINT")).is_some(), names_otlp)
        && parsed("OTEL_SDK_DISABLED", "true or false", |text| text.to_ascii_lowercase().parse().ok())
            != Some(true)
}

pub fn check_transport() -> Result<(), String> {
    let (protocol, endpoint) = (setting("PROTOCOL"), setting("ENDPOINT"));
    if let Some(other) = variable(&protocol).filter(|it| !it.eq_ignore_ascii_case(PROTOCOL)) {
        return Err(format!(
            "{protocol} is {other:?}, and Limpid speaks only {PROTOCOL}, which collectors serve at port 4318"
        ));
    }
    if variable(&endpoint).is_some_and(|url| !url.to_ascii_lowercase().starts_with("http://")) {
        return Err(format!(
            "{endpoint} must start with http://; for https, send through a collector on the node or cluster"
        ));
    }
    Ok(())
}

/// The SDK would take the variable with any space or quotes around it.
pub fn endpoint() -> String {
    let name = setting("ENDPOINT");
    let address = variable(&name).unwrap_or_else(|| "http://localhost:4318".into());
    if name.starts_with(FOR_TRACES) { address } else { format!("{}/v1/traces", address.trim_suffix('/')) }
}

/// A value that cannot be used gets a warning, and then counts as unset.
fn parsed<T>(name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let text = variable(name)?;
    let value = parse(&text);
    if value.is_none() {
        warn(&format!("{name}={text:?} is ignored: it must be {expected}"));
    }
    value
}

fn milliseconds(name: &str) -> Option<Duration> {
    parsed(name, "a number of milliseconds", |text| text.parse::<u32>().ok())
        .map(|time| Duration::from_millis(time.into()))
}

/// For one batch with its retries.
pub fn timeout() -> Duration {
    match milliseconds(&setting("TIMEOUT")) {
        Some(Duration::ZERO) => Duration::from_millis(u32::MAX.into()),
        time => time.unwrap_or(Duration::from_secs(10)),
    }
}

/// The exporter decodes them. It would let an empty variable for traces hide the one for all signals.
pub fn headers() -> HashMap<String, String> {
    let name = setting("HEADERS");
    let text = variable(&name).unwrap_or_default();
    // The warning leaves the text out, since it may hold a secret.
    if text.split_terminator(',').any(|pair| !pair.contains('=')) {
        warn(&format!("a part of {name} is ignored: each must be NAME=VALUE"));
    }
    let pairs = text.split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (name.trim().into(), value.trim().into())).collect()
}

pub fn batching() -> Batching {
    let usual = Batching::default();
    let count = |name| parsed(name, "a number above zero", |text| text.parse().ok().filter(|&it| it > 0));
    let queue = count("OTEL_BSP_MAX_QUEUE_SIZE").unwrap_or(usual.queue);
    let batch = count("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").unwrap_or(usual.batch).min(queue);
    // With no delay at all the thread would spin.
    let delay = milliseconds("OTEL_BSP_SCHEDULE_DELAY").unwrap_or(usual.delay).max(Duration::from_millis(1));
    Batching { delay, batch, queue }
}

pub fn sampler() -> Sampler {
    let ratio = || {
        let parse = |text: &str| text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
        parsed("OTEL_TRACES_SAMPLER_ARG", "a number from 0 to 1", parse).unwrap_or(1.0)
    };
    let parse = |name: &str| {
        let name = name.to_ascii_lowercase();
        let of_root = name.strip_prefix("parentbased_");
        let sampler = match of_root.unwrap_or(&name) {
            "always_on" => Sampler::AlwaysOn,
            "always_off" => Sampler::AlwaysOff,
            "traceidratio" => Sampler::TraceIdRatioBased(ratio()),
            _ => return None,
        };
        Some(if of_root.is_some() { Sampler::ParentBased(sampler.into()) } else { sampler })
    };
    parsed("OTEL_TRACES_SAMPLER", "always_on, always_off or traceidratio, or one after parentbased_", parse)
        .unwrap_or_else(|| Sampler::ParentBased(Sampler::AlwaysOn.into()))
}

/// The span under which the job was started. It is invalid if there is none.
pub fn caller() -> Context {
    use opentelemetry::trace::TraceContextExt;

    let extract = |parent: &str| {
        let state = variable("TRACESTATE").unwrap_or_default();
        let headers = HashMap::from([("traceparent".into(), parent.into()), ("tracestate".into(), state)]);
        let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
        Some(context).filter(|context| context.span().span_context().is_valid())
    };
    parsed("TRACEPARENT", "a W3C traceparent: 00-TRACE-SPAN-FLAGS", extract).unwrap_or_default()
}

/// What the user says of the job, with `OTEL_SERVICE_NAME` last as it takes precedence.
pub fn attributes() -> Vec<KeyValue> {
    let decode = |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
    let pair = |pair: &str| {
        let (key, value) = pair.split_once('=')?;
        Some(KeyValue::new(decode(key)?, decode(value)?))
    };
    let pairs = |text: &str| text.split_terminator(',').map(pair).collect::<Option<Vec<_>>>();
    let mut attributes = parsed("OTEL_RESOURCE_ATTRIBUTES", "KEY=VALUE,...", pairs).unwrap_or_default();
    attributes.extend(variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)));
    attributes
}
