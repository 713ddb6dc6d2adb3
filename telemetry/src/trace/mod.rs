//! Limpid's own `tracing` subscriber, which sends a rank's spans to a collector, a timeline and standard error.
//!
//! It is installed only if the program [allows](allow) it and the environment asks for one of the three.

mod log;
mod otlp;
mod outlet;
mod span;
mod spool;
mod subscriber;
mod timeline;

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use spool::{SPOOL_VARIABLE, Spool};
pub use timeline::Timeline;

use crate::Recorder;
use log::Log;
use otlp::Collector;
use outlet::Outlet;
use spool::SpoolWriter;
use subscriber::Subscriber;

static IS_ALLOWED: AtomicBool = AtomicBool::new(false);
/// Rank 0 warns for all, as the others would say the same.
static IS_SPEAKER: AtomicBool = AtomicBool::new(false);
/// With the id of the process that installed it, since a forked child has none of its threads.
static INSTALLED: OnceLock<(u32, Arc<Subscriber>)> = OnceLock::new();

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Spans of one kind that may be recorded in a row.
    pub burst: usize,
    /// Spans of one kind that may be recorded each second after that.
    pub rate: usize,
    /// The longest that [`finish`] waits.
    pub flush_timeout: Duration,
}

/// Lets Limpid install its own global `tracing` subscriber when it starts, if `OTEL_*`, `LIMPID_LOG` or
/// `limpid run --trace` asks for one. The program's own spans then go the same way. Call it before Limpid starts.
pub fn allow() {
    IS_ALLOWED.store(true, Relaxed);
}

/// Whether [`start`] has anything to do.
pub fn is_wanted() -> bool {
    let is_set = |name| crate::environment::value(name).is_some();
    IS_ALLOWED.load(Relaxed) && (is_set(log::VARIABLE) || is_set(SPOOL_VARIABLE) || otlp::is_wanted())
}

/// Installs the subscriber and starts its threads. What cannot be done is only a warning, since a job is
/// worth more than its trace.
pub fn start(recorder: &Recorder, limits: Limits) {
    let (process, probe) = (recorder.snapshot().process, recorder.trace());
    IS_SPEAKER.store(process.rank == 0, Relaxed);
    let log = usable(Log::open(process.rank));
    let collector = usable(Collector::open(&process)).map(|sink| Outlet::start(sink, &probe));
    let spool = usable(SpoolWriter::open(&process)).map(|sink| Outlet::start(sink, &probe));
    let outlets = [collector, spool].into_iter().filter_map(|outlet| usable(outlet.transpose())).collect();

    let subscriber = Arc::new(Subscriber::new(&process, limits, log, outlets, probe));
    match tracing::subscriber::set_global_default(Arc::clone(&subscriber)) {
        Ok(()) => _ = INSTALLED.set((process.pid, subscriber)),
        Err(_) => warn("the program has a `tracing` subscriber of its own, which gets all spans"),
    }
}

/// Reads the variables that [`start`] reads, and starts nothing.
#[cfg(fuzzing)]
pub fn read_environment(recorder: &Recorder) {
    _ = Log::open(0);
    _ = Collector::open(&recorder.snapshot().process).map(|sink| sink.as_ref().map(outlet::Sink::batching));
}

/// Ends the spans that are open and delivers all, within the flush timeout. Later spans are not recorded.
pub fn finish() {
    if let Some((pid, subscriber)) = INSTALLED.get()
        && *pid == std::process::id()
    {
        subscriber.finish();
    }
}

fn usable<T>(opened: Result<Option<T>, String>) -> Option<T> {
    opened.inspect_err(|cause| warn(cause)).ok()?
}

fn warn(text: &str) {
    if IS_SPEAKER.load(Relaxed) {
        let _ = std::io::stderr().write_all(format!("limpid: warning: {text}\n").as_bytes());
    }
}

/// An empty variable counts as unset, as OpenTelemetry specifies.
fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}
