//! A bounded queue of finished spans, and the thread that empties it. A rank never waits for either.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::span::Span;
use super::warn;
use crate::lock;
use crate::probe::{Loss, TraceProbe};

const TOO_SLOW: &str = "the rank has waited for as long as trace_flush_timeout allows";

#[derive(Clone, Copy)]
pub struct Batching {
    /// The longest that a span waits for its batch to fill.
    pub delay: Duration,
    pub batch: usize,
    pub queue: usize,
}

impl Default for Batching {
    /// The queue holds a few kinds' whole bursts, since its thread may share one core with a spinning rank.
    fn default() -> Self {
        Self { delay: Duration::from_secs(1), batch: 512, queue: 32_768 }
    }
}

#[derive(Debug)]
pub struct Failure {
    /// At most this many were lost.
    pub spans: usize,
    pub cause: String,
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self { spans: usize::MAX, cause }
    }
}

pub trait Sink: Send + 'static {
    /// How a warning names it.
    const NAME: &str;

    fn batching(&self) -> Batching;

    fn write(&mut self, spans: &[Arc<Span>]) -> Result<(), Failure>;
}

pub struct Outlet {
    queue: Sender<Arc<Span>>,
    thread: Thread,
    shared: Arc<Shared>,
}

struct Shared {
    name: &'static str,
    batching: Batching,
    probe: TraceProbe,
    /// Spans queued or being written, which no counter has counted yet.
    pending: AtomicUsize,
    is_closed: AtomicBool,
    /// The rank's own span, from its end until it is written.
    root: Mutex<Option<Arc<Span>>>,
    /// Its lock also keeps the thread and a rank that gives up on it from counting the same spans.
    has_warned: Mutex<bool>,
}

impl Outlet {
    pub fn start<S: Sink>(sink: S, probe: &TraceProbe) -> Result<Outlet, String> {
        let (queue, queued) = channel();
        let (pending, is_closed, root, has_warned) = Default::default();
        let (name, batching, probe) = (S::NAME, sink.batching(), probe.clone());
        let shared = Arc::new(Shared { name, batching, probe, pending, is_closed, root, has_warned });
        let theirs = Arc::clone(&shared);
        let thread =
            thread::Builder::new().name("limpid-trace".into()).spawn(move || theirs.work(sink, &queued));
        let thread =
            thread.map_err(|cause| format!("cannot start a thread to send spans to {name}: {cause}"))?;
        Ok(Outlet { queue, thread: thread.thread().clone(), shared })
    }

    pub fn offer(&self, span: &Arc<Span>) {
        let Shared { pending, batching, probe, .. } = &*self.shared;
        if pending.load(SeqCst) >= batching.queue {
            probe.dropped(Loss::QueueFull, 1);
            return;
        }
        let queued = pending.fetch_add(1, SeqCst) + 1;
        // The thread is gone only once the outlet has been closed.
        let _ = self.queue.send(Arc::clone(span));
        if queued == batching.batch {
            self.thread.unpark();
        }
    }

    /// The rank's own span is the parent of all the others, so it goes ahead of them, even if the queue is full.
    pub fn close(&self, root: &Arc<Span>) {
        self.shared.pending.fetch_add(1, SeqCst);
        *lock(&self.shared.root) = Some(Arc::clone(root));
        self.shared.is_closed.store(true, SeqCst);
        self.thread.unpark();
    }

    pub fn drain(&self, deadline: Instant) {
        while self.shared.pending.load(SeqCst) > 0 {
            if Instant::now() >= deadline {
                return self.shared.settle(usize::MAX, Err(TOO_SLOW.to_owned().into()));
            }
            thread::sleep(Duration::from_micros(200));
        }
    }
}

impl Shared {
    fn work(&self, mut sink: impl Sink, queued: &Receiver<Arc<Span>>) {
        loop {
            let is_closed = self.is_closed.load(SeqCst);
            if !is_closed && self.pending.load(SeqCst) < self.batching.batch {
                thread::park_timeout(self.batching.delay);
            }
            let root = lock(&self.root).take();
            let batch: Vec<_> = root.into_iter().chain(queued.try_iter()).take(self.batching.batch).collect();
            if batch.is_empty() {
                if is_closed {
                    return;
                }
                continue;
            }
            match sink.write(&batch) {
                // The rank is waiting to exit, and the other batches would fare no better.
                Err(failure) if failure.spans > batch.len() && self.is_closed.load(SeqCst) => {
                    return self.settle(usize::MAX, Err(failure));
                }
                outcome => self.settle(batch.len(), outcome),
            }
        }
    }

    /// Counts the fate of up to that many pending spans.
    fn settle(&self, spans: usize, outcome: Result<(), Failure>) {
        let mut has_warned = lock(&self.has_warned);
        let spans = spans.min(self.pending.load(SeqCst));
        let lost = outcome.as_ref().err().map_or(0, |failure| failure.spans.min(spans));
        self.probe.exported(spans - lost);
        self.probe.dropped(Loss::Undelivered, lost);
        if let Err(Failure { cause, .. }) = outcome
            && lost > 0
            && !std::mem::replace(&mut *has_warned, true)
        {
            warn(&format!("spans for {} are being dropped: {cause}", self.name));
        }
        // Last, since the process may exit as soon as none is pending.
        self.pending.fetch_sub(spans, SeqCst);
    }
}
