//! The point-to-point messaging layer: MPI's matching and protocols over any set of BTL modules.
//!
//! It is a deterministic state machine. It makes no system call, starts no thread and is handed its clock,
//! so a simulated BTL can drive it.

mod active;
mod arrival;
mod attended;
mod backlog;
mod bundle;
mod completion;
pub mod datatype;
mod endpoint;
mod envelope;
mod fallback;
mod flow;
mod getting;
mod hoard;
mod inflow;
mod inline;
mod loans;
pub mod log;
mod matching;
mod message;
mod part;
mod pool;
mod progress;
pub mod protocol;
mod rail;
mod receive;
mod rendezvous;
mod replies;
mod request;
mod send;
mod shortcut;
mod synchronous;
mod wire;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

pub use arrival::ActiveHandler;
pub use attended::Reception;
pub use completion::Pending;
pub use envelope::{Arrival, Context, Envelope, Rank, Tag};
use limpid_btl::active_message::{DuplicateTag, Table};
use limpid_btl::{Fault, Module, Peer, RemoteKey};
use limpid_telemetry::{RailProbe, Recorder};
pub use pool::Spares;
pub use receive::MessageHandle;
pub use replies::Replies;
pub use request::{Completion, RequestId};
pub use send::{Mode, Outgoing};

use crate::arrival::Handler;
use crate::pool::{Handle, Pool};

limpid_btl::parameters! {
    pub struct Settings {
        /// Memory for messages that arrive before their receives. When it is spent, senders are held back.
        unexpected_budget: usize = 4 << 20, Size(1 << 10..=1 << 40);
        /// The most that the budget grows to, for a program that would hang without more buffering.
        unexpected_limit: usize = 8 << 30, Size(1 << 10..=1 << 46);
        /// Ready send requests that each rail keeps.
        request_cache_size: usize = 64, Count(0..=1 << 16);
    }
}

impl Settings {
    pub const PREFIX: &str = "pml_";
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{} requests are already in progress; complete some first", RequestId::LIMIT)]
    TooManyRequests,
    #[error("a buffered send needs {needed} bytes, and the attached buffer has {free} free")]
    BufferFull { needed: usize, free: usize },
    #[error("an active message of {len} bytes is longer than the limit of {limit}")]
    ActiveTooLong { len: usize, limit: usize },
    #[error("the handle names nothing in progress")]
    UnknownHandle,
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// Time since any fixed moment.
pub type Clock = Box<dyn Fn() -> Duration + Send>;

pub struct Pml {
    rails: Vec<rail::Rail>,
    batches: bool,
    table: Table<Handler>,
    sleepers: Option<limpid_btl::Doorbell>,
    state: State,
}

/// All that a handler may change. The rails are apart, since one of them is calling it.
struct State {
    me: Peer,
    /// Some host of the job has more ranks than cores.
    is_crowded: bool,
    endpoints: endpoint::Endpoints,
    receives: request::Receives,
    posted: matching::Posted,
    /// The request that the rank is blocked on.
    awaited: RequestId,
    /// Delivering or sending stopped only to give the other its turn.
    has_paused: bool,
    /// The fragment being delivered has ended a receive of the program's.
    has_filled: bool,
    unexpected: matching::Unexpected,
    messages: Pool<message::Message>,
    /// How many of them may lack bytes.
    stand_ins: usize,
    incoming: inflow::Incoming,
    spares: Spares,
    flow: flow::Flow,
    sends: request::Sends,
    errands: Pool<rendezvous::Errand>,
    /// Matched receives that could get their bytes themselves.
    exposed: VecDeque<Handle>,
    loans: loans::Loans,
    /// Registrations to end, with their rails.
    withdrawn: Vec<(usize, RemoteKey)>,
    replies: Replies,
    attached: usize,
    buffered: usize,
    buffered_sends: usize,
    fault: Option<Fault>,
    probes: Arc<[RailProbe]>,
    clock: Clock,
    protocol: Option<Box<dyn protocol::Protocol>>,
}

impl Pml {
    pub fn new(
        (me, peers): (Peer, usize),
        modules: Vec<Box<dyn Module>>,
        settings: &Settings,
        recorder: &Recorder,
        clock: Clock,
    ) -> Self {
        // Every job crosses the wrap of the sequence early, so that it is no rare event.
        const FIRST: wire::Sequence = wire::Sequence(u32::MAX - 9);
        let rails: Vec<_> = modules.into_iter().map(|module| rail::Rail::new(module, recorder)).collect();
        let flow = flow::Flow::new(settings, peers, recorder.pml());
        // The budget, and what senders may have on its way when that is spent. Past 8 of them, windows shrink.
        let most_stored = settings.unexpected_budget + (peers - 1).clamp(1, 8) * flow.window;
        let state = State {
            me,
            is_crowded: false,
            endpoints: endpoint::Endpoints::new(peers, FIRST, flow.window),
            receives: Default::default(),
            posted: Default::default(),
            awaited: RequestId::NONE,
            has_paused: false,
            has_filled: false,
            unexpected: Default::default(),
            messages: Pool::default(),
            stand_ins: 0,
            incoming: Default::default(),
            spares: Spares::new(most_stored),
            flow,
            sends: request::Sends::new(rails.len(), settings.request_cache_size),
            errands: Pool::default(),
            exposed: VecDeque::new(),
            loans: Default::default(),
            withdrawn: Vec::new(),
            replies: Replies::default(),
            attached: 0,
            buffered: 0,
            buffered_sends: 0,
            fault: None,
            probes: rails.iter().map(|rail| rail.probe.clone()).collect(),
            clock,
            protocol: None,
        };
        let batches = rails.iter().any(|rail| rail.module.batches());
        let mut pml = Self { rails, batches, table: Table::default(), sleepers: None, state };
        for (kind, handler) in arrival::OWN_HANDLERS {
            pml.add_handler(kind, handler).expect("the PML's tags differ");
        }
        pml
    }

    /// Gives another framework's tag its handler. Messages that came earlier were counted and dropped.
    pub fn register(&mut self, tag: limpid_btl::Tag, handler: ActiveHandler) -> Result<(), DuplicateTag> {
        self.add_handler(tag, Handler::Foreign(handler))
    }

    fn add_handler(&mut self, tag: limpid_btl::Tag, handler: Handler) -> Result<(), DuplicateTag> {
        self.table.register(
            tag,
            handler,
            self.rails.iter_mut().map(|rail| &mut *rail.module as &mut dyn Module),
        )
    }

    /// Sets how many bytes buffered sends may keep.
    pub fn attach_buffer(&mut self, bytes: usize) {
        self.state.attached = bytes;
    }

    pub fn has_buffered_sends(&self) -> bool {
        self.state.buffered_sends > 0
    }
}

impl State {
    fn buffer_room(&self) -> usize {
        self.attached.saturating_sub(self.buffered)
    }

    #[cold]
    fn fail(&mut self, fault: Fault) {
        self.fault.get_or_insert(fault);
    }
}
