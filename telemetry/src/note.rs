//! What a rank is blocked on. Ranks here are always ranks of the world.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Written once a wait has grown long, and again when what it says has changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// Such as `MPI_Recv`.
    pub call: String,
    /// How long the call has waited.
    pub age: Duration,
    pub until: Until,
    /// What is still incomplete. More than [`Note::MOST`] are never kept.
    pub awaited: Vec<Awaited>,
    /// How many more are incomplete than are listed.
    pub omitted: u32,
    /// Some of the unexpected messages held, best those from the awaited peers. At most [`Note::MOST`].
    pub held: Vec<Held>,
    /// Changes when anything advances that moves no message, such as a collective in shared memory.
    pub steps: u64,
    /// The rank tests or probes in a loop, which it may leave at any time and without a word.
    pub polls: bool,
    /// Other threads may call MPI.
    pub has_threads: bool,
}

impl Note {
    pub const MOST: usize = 32;
    /// The note of a rank that polls lapses unless it is renewed within this time.
    pub const LEASE: Duration = Duration::from_millis(1500);

    /// Whether the rank may act without this wait ending.
    pub fn may_act(&self) -> bool {
        self.polls || self.has_threads
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Until {
    #[default]
    All,
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Awaited {
    /// An unmatched receive. `None` is a wildcard.
    Receive {
        from: Option<u32>,
        tag: Option<i32>,
        communicator: Communicator,
    },
    Probe {
        from: Option<u32>,
        tag: Option<i32>,
        communicator: Communicator,
    },
    Send {
        to: u32,
        tag: i32,
        communicator: Communicator,
        state: SendState,
    },
    /// A matched message whose bytes are on their way.
    Transfer {
        peer: u32,
    },
    /// `peers` are those that this rank must hear from next, or empty if it cannot tell.
    Collective {
        communicator: Communicator,
        peers: Vec<u32>,
    },
    /// A lock on `target`'s part of a window.
    Lock {
        window: Communicator,
        target: u32,
        holder: Option<u32>,
    },
    /// A one-sided epoch that `peers` have yet to open or close.
    Epoch {
        window: Communicator,
        peers: Vec<u32>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SendState {
    /// The envelope has left, and no receive has matched it.
    Unmatched,
    /// It would have been buffered, but the receiver's budget is spent.
    NoCredit,
    /// It is on the backlog.
    Parked,
    /// The receiver is to copy it, and says nothing until it has.
    Lent,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Communicator {
    /// The same on all of its ranks.
    pub context: u32,
    /// Empty if it has none.
    pub name: String,
}

/// An unexpected message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub from: u32,
    pub tag: i32,
    pub communicator: Communicator,
}
