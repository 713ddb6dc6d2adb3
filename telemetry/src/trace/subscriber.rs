//! Decides which spans are recorded, and keeps them while they are open.
//!
//! It stands in for `tracing_subscriber`'s registry, which cannot list its spans: those still open when a rank
//! aborts are the ones that say what it was doing.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tracing::callsite::Identifier;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata};

use super::Limits;
use super::log::Log;
use super::outlet::Outlet;
use super::span::{Fields, Ids, OVER_LIMIT, RANK, Role, Span, Value};
use crate::layout::now;
use crate::probe::{Loss, TraceProbe};
use crate::{Process, lock};

thread_local! {
    static ENTERED: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

pub struct Subscriber {
    rank: u32,
    ids: Ids,
    root: Span,
    limits: Limits,
    log: Option<Log>,
    outlets: Vec<Outlet>,
    probe: TraceProbe,
    count: AtomicU64,
    over_limit: AtomicU64,
    is_finished: AtomicBool,
    allowances: Mutex<Vec<Allowance>>,
    open: Mutex<HashMap<u64, Open>>,
}

/// How many more spans one place in the code may make. A flood of one kind thus cannot hide a rare kind.
struct Allowance {
    place: Identifier,
    spans: usize,
    reckoned: u64,
}

struct Open {
    span: Span,
    metadata: &'static Metadata<'static>,
    handles: usize,
}

impl Subscriber {
    pub fn new(
        process: &Process,
        limits: Limits,
        log: Option<Log>,
        outlets: Vec<Outlet>,
        probe: TraceProbe,
    ) -> Self {
        let (rank, ids) = (process.rank, Ids::of(process));
        let root = Span {
            name: RANK.into(),
            id: ids.named((RANK, rank)),
            parent: ids.job(),
            is_scoped: true,
            start: process.started,
            ..Span::default()
        };
        let (count, over_limit, is_finished, allowances, open) = Default::default();
        Self {
            rank,
            ids,
            root,
            limits,
            log,
            outlets,
            probe,
            count,
            over_limit,
            is_finished,
            allowances,
            open,
        }
    }

    /// Other crates' debugging would swamp the trace of a program that has allowed this subscriber.
    fn exports(&self, metadata: &Metadata<'_>) -> bool {
        let is_own_span = metadata.is_span() && metadata.target().starts_with("limpid");
        !self.outlets.is_empty() && *metadata.level() <= if is_own_span { Level::DEBUG } else { Level::INFO }
    }

    fn log_of(&self, metadata: &Metadata<'_>) -> Option<&Log> {
        self.log.as_ref().filter(|log| log.wants(metadata))
    }

    fn wants(&self, metadata: &Metadata<'_>) -> bool {
        self.exports(metadata) || self.log_of(metadata).is_some()
    }

    /// Allowances are topped up on the second, so all ranks record the same stretches of a flood, and both
    /// sides of its messages.
    fn is_within_limit(&self, place: Identifier) -> bool {
        let (Limits { burst, rate, .. }, second) = (self.limits, now() / 1_000_000_000);
        let mut allowances = lock(&self.allowances);
        let index = allowances.iter().position(|allowance| allowance.place == place).unwrap_or_else(|| {
            allowances.push(Allowance { place, spans: burst, reckoned: second });
            allowances.len() - 1
        });
        let Allowance { spans, reckoned, .. } = &mut allowances[index];
        let seconds = second.saturating_sub(std::mem::replace(reckoned, second));
        let allowed = burst.max(rate).min(spans.saturating_add(rate.saturating_mul(seconds as usize)));
        *spans = allowed.saturating_sub(1);
        allowed > 0
    }

    fn begin(&self, name: &'static str, fields: Fields, parent: Option<&Id>, is_scoped: bool) -> Span {
        let numbered = || (self.ids.named((self.rank, self.count.fetch_add(1, Relaxed))), Role::None);
        let (id, role) = self.ids.message(&fields).unwrap_or_else(numbered);
        let entered = || ENTERED.try_with(|entered| entered.borrow().last().copied()).ok()?;
        let parent = if is_scoped { entered() } else { parent.map(Id::into_u64) }.unwrap_or(self.root.id);
        let start = now();
        Span {
            name: name.into(),
            id,
            parent,
            role,
            is_scoped,
            is_cut_short: false,
            start,
            end: start,
            fields,
        }
    }

    fn deliver(&self, span: Span, metadata: &Metadata<'_>) {
        if let Some(log) = self.log_of(metadata) {
            log.write(&span, metadata);
        }
        if self.exports(metadata) {
            let span = Arc::new(span);
            self.outlets.iter().for_each(|outlet| outlet.offer(&span));
        }
    }

    pub fn finish(&self) {
        if self.is_finished.swap(true, Relaxed) {
            return;
        }
        let end = now();
        // A signal handler that exits may have interrupted the holder of the lock.
        let open = self.open.try_lock().map_or_default(|mut open| std::mem::take(&mut *open));
        for Open { span, metadata, .. } in open.into_values() {
            self.deliver(Span { end: end.max(span.start), is_cut_short: true, ..span }, metadata);
        }
        self.log.iter().for_each(Log::finish);
        let mut root = Span { end: end.max(self.root.start), ..self.root.clone() };
        root.fields.set(OVER_LIMIT, Value::Whole(self.over_limit.load(Relaxed) as i64));
        let root = Arc::new(root);
        self.outlets.iter().for_each(|outlet| outlet.close(&root));
        let deadline = Instant::now() + self.limits.flush_timeout;
        self.outlets.iter().for_each(|outlet| outlet.drain(deadline));
    }
}

impl tracing::Subscriber for Subscriber {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if self.wants(metadata) { Interest::sometimes() } else { Interest::never() }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        let exported = if self.outlets.is_empty() { LevelFilter::OFF } else { LevelFilter::DEBUG };
        Some(self.log.as_ref().map_or(exported, |log| log.max_level().max(exported)))
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        if self.is_finished.load(Relaxed) || !self.wants(metadata) {
            return false;
        }
        let is_within_limit = self.is_within_limit(metadata.callsite());
        if !is_within_limit {
            self.over_limit.fetch_add(1, Relaxed);
            self.probe.dropped(Loss::OverLimit, 1);
        }
        is_within_limit
    }

    fn new_span(&self, attributes: &Attributes<'_>) -> Id {
        let metadata = attributes.metadata();
        let mut fields = Fields(Vec::with_capacity(metadata.fields().len()));
        attributes.record(&mut fields);
        let span = self.begin(metadata.name(), fields, attributes.parent(), attributes.is_contextual());
        let id = span.id;
        lock(&self.open).insert(id, Open { span, metadata, handles: 1 });
        Id::from_u64(id)
    }

    fn record(&self, id: &Id, values: &Record<'_>) {
        // Formatting a value runs the program's code, so it happens outside the lock.
        let mut fields = Fields::default();
        values.record(&mut fields);
        if let Some(open) = lock(&self.open).get_mut(&id.into_u64()) {
            fields.0.into_iter().for_each(|(name, value)| open.span.fields.set(name, value));
        }
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, event: &Event<'_>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        self.deliver(self.begin("event", fields, event.parent(), event.is_contextual()), event.metadata());
    }

    fn enter(&self, id: &Id) {
        let _ = ENTERED.try_with(|entered| entered.borrow_mut().push(id.into_u64()));
    }

    fn exit(&self, id: &Id) {
        let _ = ENTERED.try_with(|entered| {
            let mut entered = entered.borrow_mut();
            entered.iter().rposition(|&it| it == id.into_u64()).map(|place| entered.remove(place))
        });
    }

    fn clone_span(&self, id: &Id) -> Id {
        lock(&self.open).entry(id.into_u64()).and_modify(|open| open.handles += 1);
        id.clone()
    }

    fn try_close(&self, id: Id) -> bool {
        let mut all = lock(&self.open);
        let Some(mut open) = all.remove(&id.into_u64()) else { return false };
        open.handles -= 1;
        if open.handles > 0 {
            all.insert(id.into_u64(), open);
            return false;
        }
        drop(all);
        self.deliver(Span { end: now().max(open.span.start), ..open.span }, open.metadata);
        true
    }
}
