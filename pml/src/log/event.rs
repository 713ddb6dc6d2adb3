//! What a log holds. The order of the variants and fields here is part of the format.

use std::fmt;

use limpid_btl::Peer;
use serde::{Deserialize, Serialize};

use super::Host;
use crate::protocol::Question;
use crate::{Arrival, Context, Envelope, Outgoing, Rank, Tag};

/// What a replay needs to know before the first event.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub rank: u32,
    /// The node of each rank of the job, as runs: a node, and how many ranks in a row it has.
    pub nodes: Vec<(u32, u32)>,
    /// The launcher's name for the job, which all its ranks share.
    pub step: String,
    /// The version of Limpid that wrote it.
    pub release: String,
    pub has_payloads: bool,
    pub appnum: Option<u32>,
    /// The names and values of the parameters that decide which messages a collective sends.
    pub parameters: Vec<(String, String)>,
    /// The folder that the rank was started in, and then the words of its command.
    pub command: Vec<Vec<u8>>,
}

impl Header {
    pub fn size(&self) -> u32 {
        self.nodes.iter().fold(0, |size, run| size.saturating_add(run.1))
    }

    pub(super) fn is_sound(&self) -> bool {
        let size = self.size();
        self.rank < size && size <= Rank::LIMIT && self.nodes.iter().all(|run| run.0 < size)
    }

    /// Ties each of a job's streams to that job and to its rank.
    pub(super) fn seal(&self) -> [u32; 2] {
        [crc32fast::hash(self.step.as_bytes()), self.rank]
    }
}

/// Who started a send or a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    Program,
    Collective,
    /// A non-blocking collective, so its place among the other events is up to timing.
    Task,
}

impl Origin {
    #[inline]
    pub(super) fn of(context: Context, is_in_task: bool, host: &dyn Host) -> Self {
        match is_in_task {
            true => Self::Task,
            false if host.is_users(context) => Self::Program,
            false => Self::Collective,
        }
    }
}

/// A message, as its sender logs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub origin: Origin,
    /// The receiver's rank in the world.
    pub to: u32,
    pub context: u32,
    /// The sender's rank in the communicator.
    pub source: u32,
    pub tag: u32,
    pub element: u8,
    pub len: u64,
}

impl Message {
    #[inline]
    pub(super) fn new(origin: Origin, outgoing: &Outgoing, len: usize) -> Self {
        let Outgoing { peer, envelope: Envelope { context, source, tag }, element, .. } = *outgoing;
        Self {
            origin,
            to: peer.0,
            context: context.0,
            source: source.0,
            tag: tag.0,
            element,
            len: len as u64,
        }
    }

    pub(super) fn arrival(&self, peer: Peer) -> Arrival {
        let envelope =
            Envelope { context: Context(self.context), source: Rank(self.source), tag: Tag(self.tag) };
        Arrival { envelope, peer, element: self.element, len: self.len as usize }
    }
}

/// Sends and receives that no task started are *operations*. `back` names one by how many have followed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// A text follows: what the log could not hold, or nothing if the rank finalized.
    End,
    Send(Message),
    Receive {
        origin: Origin,
        context: u32,
        source: u32,
        tag: u32,
    },
    /// A receive from any source took a message from that one.
    Matched {
        back: u64,
        source: u32,
    },
    Cancelled {
        back: u64,
    },
    /// That many polls in a row failed.
    Missed {
        polls: u32,
    },
    Answered {
        question: Question,
        answer: u64,
    },
}

/// A stream remembers this many events, and writes a repeat of one as a single byte.
pub(super) const SLOTS: usize = 128;
/// No event is longer.
pub(super) const LONGEST: usize = 48;

impl Event {
    #[inline]
    pub(super) fn receive(origin: Origin, Envelope { context, source, tag }: Envelope) -> Self {
        Self::Receive { origin, context: context.0, source: source.0, tag: tag.0 }
    }

    /// Where the writer remembers it. The stream names the slot, so readers do not depend on this.
    #[inline(always)]
    pub(super) fn slot(&self) -> usize {
        let mix = |kind: u32, [a, b, c]: [u32; 3]| {
            let key = kind ^ a.rotate_left(3) ^ b.rotate_left(11) ^ c.rotate_left(19);
            (key.wrapping_mul(0x9e37_79b1) >> (32 - SLOTS.ilog2())) as usize
        };
        match *self {
            Self::Send(Message { to, context, tag, len, .. }) => mix(1, [len as u32 ^ context, to, tag]),
            Self::Receive { context, source, tag, .. } => mix(2, [context, source, tag]),
            Self::Matched { back, source } => mix(3, [back as u32, source, 0]),
            // These seldom repeat, and would only drive out others.
            Self::End | Self::Cancelled { .. } | Self::Missed { .. } => 0,
            Self::Answered { question: Question::Time, .. } => 0,
            Self::Answered { question: Question::Probe { tag, .. }, answer } => {
                mix(4, [answer as u32, tag, 0])
            }
            Self::Answered { answer, .. } => mix(5, [answer as u32, 0, 0]),
        }
    }

    /// As `==` for the kinds that a program repeats most, and in a form that is small once it is inlined.
    #[inline(always)]
    pub(super) fn repeats(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Send(ours), Self::Send(theirs)) => ours == theirs,
            (
                Self::Receive { origin, context, source, tag },
                Self::Receive { origin: o, context: c, source: s, tag: t },
            ) => (origin, context, source, tag) == (o, c, s, t),
            (Self::Matched { back, source }, Self::Matched { back: b, source: s }) => {
                (back, source) == (b, s)
            }
            _ => false,
        }
    }

    pub(super) fn is_operation(&self) -> bool {
        matches!(self, Self::Send(Message { origin, .. }) | Self::Receive { origin, .. } if *origin != Origin::Task)
    }
}

/// The call, as a noun.
impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = |noun: &str, number: u32| match number {
            u32::MAX => format!("any {noun}"),
            number => format!("{noun} {number}"),
        };
        let pattern = |context, source, tag| {
            format!("from {} with {} (context {context})", named("rank", source), named("tag", tag))
        };
        let verb = |waits| if waits { "wait for" } else { "test of" };
        match *self {
            Self::Send(Message { origin, to, context, tag, len, .. }) => {
                let whose = if origin == Origin::Program { "a" } else { "a collective's" };
                write!(out, "{whose} send of {len} bytes to rank {to} with tag {tag} (context {context})")
            }
            Self::Receive { origin, context, source, tag } => {
                let whose = if origin == Origin::Program { "a" } else { "a collective's" };
                write!(out, "{whose} receive {}", pattern(context, source, tag))
            }
            Self::Missed { .. } => write!(out, "a test or probe that fails"),
            Self::Answered { question, .. } => match question {
                Question::All { requests } => write!(out, "a test of {requests} requests"),
                Question::Any { requests, waits } => {
                    write!(out, "a {} any of {requests} requests", verb(waits))
                }
                Question::Count { .. } | Question::Member => {
                    write!(out, "a wait for or test of some requests")
                }
                Question::Probe { context, source, tag, waits } => {
                    let kind = if waits { "blocking" } else { "non-blocking" };
                    write!(out, "a {kind} probe {}", pattern(context, source, tag))
                }
                Question::Time => write!(out, "a look at the clock"),
                Question::Progress => write!(out, "a call to make progress"),
                Question::Finalize => write!(out, "the call to finalize"),
            },
            Self::End | Self::Matched { .. } | Self::Cancelled { .. } => write!(out, "{self:?}"),
        }
    }
}
