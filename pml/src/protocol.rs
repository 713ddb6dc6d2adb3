//! Protocol interposition: one protocol may wrap the PML, to watch or to steer all that timing decides.
//!
//! With none selected the shortest paths make one more test: whether a blocking receive had a wildcard. Otherwise a
//! protocol turns tests that they make anyway: a route has no plain `express`, the unexpected queue is never clear, and
//! a receive bears a mark.

use serde::{Deserialize, Serialize};

use crate::datatype::Buffer;
use crate::request::{Marks, Phase};
use crate::{Arrival, Context, Envelope, Error, Outgoing, Pml, Rank, RequestId, State, Tag};

/// No hook can call the PML. Each runs before anything leaves that could depend on what it is told.
pub trait Protocol: Send {
    fn sending(&mut self, outgoing: &Outgoing, buffer: &Buffer) -> Course;

    /// Follows each send.
    fn sent(&mut self, outgoing: &Outgoing, len: usize, started: &Started);

    /// The commonest case of [`sent`](Self::sent).
    fn sent_inline(&mut self, outgoing: &Outgoing, len: usize) {
        self.sent(outgoing, len, &Ok(None));
    }

    /// Returns the source to receive from in place of `source`.
    fn receiving(&mut self, context: Context, source: Rank, tag: Tag) -> Rank;

    /// The request of the last [`receiving`](Self::receiving), if it needs one.
    fn posted(&mut self, request: RequestId);

    /// A receive from any source has matched a message from that one.
    fn matched(&mut self, _request: RequestId, _source: Rank) {}

    /// As [`matched`](Self::matched), for the last receive, which has no request.
    fn last_matched(&mut self, _source: Rank) {}

    /// Says whether to try.
    fn cancelling(&mut self, request: RequestId) -> bool;

    fn cancelled(&mut self, _request: RequestId) {}

    /// A sender has cancelled a message that a probe here had found.
    fn withdrawn_after_probe(&mut self) {}

    /// The program asks something that timing decides. The layer above knows how to find the answer.
    fn asking(&mut self, question: Question) -> Ruling;

    /// What was found for a [`Ruling::Open`] question. `None` is a poll that failed.
    fn answered(&mut self, _question: Question, _answer: Option<u64>) {}

    /// A task, such as a non-blocking collective, starts or ends a step. When it does so is up to timing.
    fn in_task(&mut self, is_inside: bool);

    /// The program uses something that no hook sees, such as "one-sided windows".
    fn bypassed(&mut self, feature: &str);

    /// Tells the user how far the protocol has come, given what the rank is `doing`.
    fn situation(&self, doing: String) -> String {
        doing
    }

    /// Whether the program has gone further than the protocol lets it.
    fn has_stopped(&self) -> bool {
        false
    }

    /// Changes whenever the protocol comes further.
    fn steps(&self) -> u64 {
        0
    }

    /// The rank has left its job.
    fn close(&mut self) {}
}

/// What [`Pml::send`] returns.
pub type Started = Result<Option<RequestId>, Error>;

/// What becomes of a send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Course {
    Pass,
    /// It passes even if it is buffered and the attached buffer is full.
    Force,
    /// It is complete, and nothing leaves.
    Swallow,
    /// Nothing leaves, and only a cancel ends it.
    Hold,
}

/// Logs hold these, so variants and fields keep their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Question {
    /// Whether that many requests have all ended.
    All { requests: u32 },
    /// The place of one that has ended.
    Any { requests: u32, waits: bool },
    /// How many have ended. As many `Member` questions follow.
    Count { requests: u32 },
    /// The place of the next of those.
    Member,
    /// The source of a message that the pattern accepts, below 32 bits of the sum of its tag and length.
    Probe { context: u32, source: u32, tag: u32, waits: bool },
    /// The nanoseconds since the last answer to this question.
    Time,
    /// Whether anything moved.
    Progress,
    /// The rank starts to leave its job. The answer is zero.
    Finalize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    /// Timing decides.
    Open,
    Fails,
    /// The answer is this, however long it takes to come true.
    Answer(u64),
    /// The call does not return.
    Never,
}

/// A protocol's own state for each pooled send and receive, in that request's slot of a pool of its own.
/// The PML's records are thus no larger for it.
#[derive(Default)]
pub struct PerRequest<T> {
    pools: [Vec<T>; 2],
}

impl<T: Default> PerRequest<T> {
    /// It is as the slot's last user left it.
    #[inline]
    pub fn of(&mut self, request: RequestId) -> &mut T {
        let (pool, index) = (&mut self.pools[usize::from(request.is_send())], request.index() as usize);
        if pool.len() <= index {
            pool.resize_with(index + 1, T::default);
        }
        &mut pool[index]
    }
}

impl Pml {
    /// Selects the protocol, before any traffic.
    pub fn interpose(&mut self, protocol: Box<dyn Protocol>) {
        self.state.endpoints.is_interposed = true;
        self.state.protocol = Some(protocol);
        self.state.unexpected.never_clear();
    }

    /// # Panics
    /// If none is selected.
    #[inline]
    pub fn protocol(&mut self) -> &mut dyn Protocol {
        self.state.protocol.as_deref_mut().expect("a protocol is selected")
    }

    /// Takes in a whole message that no rail brought. Nobody is given credit for it.
    pub fn feed(&mut self, arrival: Arrival, payload: &[u8]) {
        self.state.flow.lift_budget();
        self.state.on_eager(arrival, payload, &self.rails[0].probe);
    }

    #[inline(always)]
    pub(crate) fn send_interposed(&mut self, outgoing: &Outgoing, buffer: &Buffer) -> Started {
        let course = self.protocol().sending(outgoing, buffer);
        if matches!(course, Course::Pass | Course::Force)
            && outgoing.mode.is_plain()
            && (self.send_express::<true>(outgoing, buffer) || self.send_inline::<true>(outgoing, buffer))
        {
            self.protocol().sent_inline(outgoing, buffer.len());
            return Ok(None);
        }
        self.send_on_course(course, outgoing, buffer)
    }

    #[inline(never)]
    fn send_on_course(&mut self, course: Course, outgoing: &Outgoing, buffer: &Buffer) -> Started {
        let started = match course {
            Course::Pass => self.send_by_request(*outgoing, buffer.clone()),
            Course::Force => {
                let attached = std::mem::replace(&mut self.state.attached, usize::MAX);
                let started = self.send_by_request(*outgoing, buffer.clone());
                self.state.attached = attached;
                started
            }
            Course::Swallow => Ok(None),
            Course::Hold => self.state.sends.take(0, &self.rails[0].probe).map(|index| {
                let send = &mut self.state.sends[index];
                (send.peer, send.envelope) = (outgoing.peer, outgoing.envelope);
                Some(RequestId::send(index))
            }),
        };
        self.protocol().sent(outgoing, buffer.len(), &started);
        started
    }

    /// Tells the protocol of a receive, and returns the pattern to use for it.
    #[inline(always)]
    pub(crate) fn steer(&mut self, pattern: Envelope) -> Envelope {
        let Envelope { context, source, tag } = pattern;
        Envelope { source: self.protocol().receiving(context, source, tag), ..pattern }
    }

    /// Matches or posts a receive of which the protocol, if there is one, has heard.
    #[inline(never)]
    pub(crate) fn receive_steered(&mut self, index: u32) -> RequestId {
        let pattern = self.state.receives.pool[index].arrival.envelope;
        if pattern.source == Rank::ANY
            && self.state.protocol.is_some()
            && let Some(arrival) = self.probe(pattern)
        {
            self.state.tell_matched(arrival.envelope.source);
        }
        let request = self.consume_or_post(index);
        self.state.tell_posted(request);
        request
    }
}

impl State {
    /// Tells the protocol, if there is one, what the last receive has matched before it became a request.
    #[inline(always)]
    pub(crate) fn tell_matched(&mut self, source: Rank) {
        if let Some(protocol) = &mut self.protocol {
            protocol.last_matched(source);
        }
    }

    /// Tells the protocol, if there is one, which request the last receive has become.
    pub(crate) fn tell_posted(&mut self, request: RequestId) {
        let Some(protocol) = &mut self.protocol else { return };
        let receive = &mut self.receives.pool[request.index()];
        if receive.phase == Phase::Waiting && receive.arrival.envelope.source == Rank::ANY {
            receive.marks = Marks::WATCHED;
        }
        protocol.posted(request);
    }

    /// A posted receive that bears a mark has matched.
    #[inline(never)]
    pub(crate) fn marked_match(&mut self, index: u32) {
        let receive = &self.receives.pool[index];
        if let Some(protocol) = self.protocol.as_mut().filter(|_| receive.marks.has(Marks::WATCHED)) {
            protocol.matched(RequestId::receive(index), receive.arrival.envelope.source);
        }
        if receive.phase == Phase::Done && receive.marks.has(Marks::DETACHED) {
            self.receives.release(index);
        }
    }

    pub(crate) fn cancelled(&mut self, request: RequestId) {
        if let Some(protocol) = &mut self.protocol {
            protocol.cancelled(request);
        }
    }
}
