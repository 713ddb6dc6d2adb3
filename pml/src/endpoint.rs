//! All that the PML keeps about one peer. It is made at the first traffic with that peer.

use std::collections::VecDeque;
use std::time::Duration;

use hashbrown::HashMap;
use limpid_btl::{Peer, Tag as Kind};
use limpid_telemetry::Gap;

use crate::fallback::Attempt;
use crate::flow::Account;
use crate::pool::Handle;
use crate::rail::Route;
use crate::wire::{Ack, Sequence};

/// A message that unblocks the peer, and so may pass parked envelopes.
#[derive(Clone, Copy, Debug)]
pub enum Control {
    Ack(Ack),
    /// It follows its put on that rail. Until it has left, the put counts among the send's transfers.
    Landed {
        rail: usize,
        send: u32,
        bytes: usize,
    },
    Fin {
        send: Handle,
    },
    Cancelled {
        send: Handle,
    },
    Credit(usize),
}

/// Sends in the order of their starts. Any of them can leave the line without a search.
#[derive(Default)]
pub struct Line {
    /// Neither end is a gap.
    sends: VecDeque<u32>,
    first_ticket: u32,
}

impl Line {
    const GAP: u32 = u32::MAX;

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.sends.is_empty()
    }

    /// Gaps included.
    pub fn len(&self) -> usize {
        self.sends.len()
    }

    pub fn front(&self) -> Option<u32> {
        self.sends.front().copied()
    }

    pub fn back(&self) -> Option<u32> {
        self.sends.back().copied()
    }

    /// The sends before the first gap.
    pub fn front_run(&self) -> impl Iterator<Item = u32> {
        self.sends.iter().copied().take_while(|&send| send != Self::GAP)
    }

    /// Returns the send's ticket.
    pub fn push_back(&mut self, send: u32) -> u32 {
        self.sends.push_back(send);
        self.first_ticket.wrapping_add(self.sends.len() as u32 - 1)
    }

    pub fn pop_front(&mut self) {
        while self.sends.pop_front().is_some() {
            self.first_ticket = self.first_ticket.wrapping_add(1);
            if self.front() != Some(Self::GAP) {
                break;
            }
        }
    }

    pub fn remove(&mut self, ticket: u32) {
        match ticket.wrapping_sub(self.first_ticket) {
            0 => self.pop_front(),
            place => self.sends[place as usize] = Self::GAP,
        }
        while self.sends.pop_back_if(|last| *last == Self::GAP).is_some() {}
    }
}

/// What waits to be sent to one peer.
#[derive(Default)]
pub struct Backlog {
    pub control: VecDeque<Control>,
    pub control_attempt: Attempt,
    /// Sends whose envelope or unasked bytes have yet to leave. None passes another.
    pub ordered: Line,
    /// Sends that have their ACK.
    pub bulk: VecDeque<u32>,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.control.is_empty() && self.ordered.is_empty() && self.bulk.is_empty()
    }
}

/// A fragment that came ahead of its turn.
pub struct Early {
    pub rail: usize,
    pub kind: Kind,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Endpoint {
    pub route: Route,
    pub next: Sequence,
    pub backlog: Backlog,
    is_listed: bool,
    pub account: Account,
    /// Sends that wait for their ACK.
    pub unanswered: usize,
    /// One of them may have left without its handle, and so be as short as a standard send.
    pub lone: Option<u32>,

    pub expected: Sequence,
    /// What that was when this rank last started a message of several fragments.
    pub expected_at_start: Sequence,
    /// Bounded by the peer's credit, which is not returned for them yet.
    pub early: HashMap<Sequence, Early>,
    pub gap: Option<Gap>,
    /// The receive that pieces belong to, and the offset at which the next one ends.
    pub assembly: (Handle, usize),
    /// When a receive that could get its bytes itself first found no chunk from the peer, unless one has come since.
    pub quiet_since: Option<Duration>,
}

pub struct Endpoints {
    all: Vec<Option<Box<Endpoint>>>,
    /// Peers that may have a backlog.
    pub listed: Vec<Peer>,
    first: Sequence,
    window: usize,
    pub is_interposed: bool,
}

impl Endpoints {
    pub fn new(peers: usize, first: Sequence, window: usize) -> Self {
        Self { all: Vec::from_fn(peers, |_| None), listed: Vec::new(), first, window, is_interposed: false }
    }

    #[inline(always)]
    pub fn existing(&mut self, peer: Peer) -> Option<&mut Endpoint> {
        self.all.get_mut(peer.index())?.as_deref_mut()
    }

    /// The peer's endpoint, if none of its fragments waits for an earlier one.
    #[inline(always)]
    pub fn without_gap(&mut self, peer: Peer) -> Option<&mut Endpoint> {
        self.existing(peer).filter(|endpoint| endpoint.gap.is_none())
    }

    pub fn peek(&self, peer: Peer) -> Option<&Endpoint> {
        self.all.get(peer.index())?.as_deref()
    }

    #[inline(always)]
    pub fn get(&mut self, peer: Peer) -> &mut Endpoint {
        #[cold]
        fn create(first: Sequence, window: usize, is_interposed: bool) -> Box<Endpoint> {
            Box::new(Endpoint {
                route: Route::new(is_interposed),
                next: first,
                expected: first,
                account: Account::new(window),
                ..Endpoint::default()
            })
        }
        self.all[peer.index()].get_or_insert_with(|| create(self.first, self.window, self.is_interposed))
    }

    /// The peer's backlog, which every progress call drains from now on.
    pub fn backlog(&mut self, peer: Peer) -> &mut Backlog {
        if !std::mem::replace(&mut self.get(peer).is_listed, true) {
            self.listed.push(peer);
        }
        &mut self.get(peer).backlog
    }

    /// Takes the peer at `place` off the list if its backlog is empty, and says whether it did.
    pub fn unlist_if_drained(&mut self, place: usize) -> bool {
        let endpoint = self.get(self.listed[place]);
        endpoint.is_listed = !endpoint.backlog.is_empty();
        let is_drained = !endpoint.is_listed;
        if is_drained {
            self.listed.swap_remove(place);
        }
        is_drained
    }

    pub fn clear(&mut self) {
        self.all.fill_with(|| None);
        self.listed.clear();
    }

    pub fn control(&mut self, peer: Peer, control: Control) {
        self.backlog(peer).control.push_back(control);
    }
}
