//! Sends and receives in progress, and the per-BTL cache of ready requests.

use limpid_btl::{Peer, RemoteKey, Tag as Kind};
use limpid_telemetry::{RailProbe, Rendezvous};

use crate::datatype::Buffer;
use crate::fallback::Attempt;
use crate::hoard::Hoard;
use crate::pool::{Handle, Pool};
use crate::wire::{self, Sequence};
use crate::{Arrival, Envelope, Error};

/// A send or a receive that has been started and not yet finished or detached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(u32);

impl RequestId {
    /// Sends, or receives, that can be in progress at once.
    pub const LIMIT: u32 = 1 << 24;
    /// Every id's [`bits`](Self::bits) are below this.
    pub const BITS_LIMIT: u32 = 2 * Self::LIMIT;
    /// Names no request: no pool grows to its index.
    pub const NONE: Self = Self(Self::LIMIT - 1);
    /// A rank that awaits this may be content with the first unexpected message.
    pub const UNEXPECTED: Self = Self(Self::BITS_LIMIT - 1);

    #[inline(always)]
    pub const fn bits(self) -> u32 {
        self.0
    }

    #[inline(always)]
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    #[inline(always)]
    pub(crate) fn send(index: u32) -> Self {
        Self(index | Self::LIMIT)
    }

    #[inline(always)]
    pub(crate) fn receive(index: u32) -> Self {
        Self(index)
    }

    #[inline(always)]
    pub fn is_send(self) -> bool {
        self.0 >= Self::LIMIT
    }

    #[inline(always)]
    pub(crate) fn index(self) -> u32 {
        self.0 % Self::LIMIT
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    Sent,
    /// `room` is the size of the buffer. Bytes past it were dropped.
    Received {
        arrival: Arrival,
        room: usize,
    },
    Cancelled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Free,
    /// A receive is posted, or a send's envelope has yet to leave.
    Waiting,
    Moving,
    Done,
    Cancelled,
}

impl Phase {
    #[inline(always)]
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

/// What a send record carries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cargo {
    #[default]
    Message,
    /// A message of another framework.
    Active(Kind),
    /// A request to withdraw that send.
    Cancel(Handle),
}

#[derive(Default)]
pub struct Send {
    pub phase: Phase,
    /// Nobody will ask how it ended.
    pub is_detached: bool,
    pub cargo: Cargo,
    pub peer: Peer,
    pub envelope: Envelope,
    pub element: u8,
    pub is_synchronous: bool,
    /// The caller may go off to compute before it ends.
    pub is_unattended: bool,
    /// See [`Part::overlaps`](crate::part::Part::overlaps).
    pub overlaps: bool,
    pub buffer: Buffer,
    /// The PML's own copy, which `buffer` then points into.
    pub copy: Vec<u8>,
    /// It counts against the attached buffer.
    pub is_buffered: bool,
    /// The bytes handed to rails, and how many of them need no ACK.
    pub sent: usize,
    pub unasked: usize,
    pub awaits_ack: bool,
    pub lacks_credit: bool,
    pub is_lent: bool,
    pub receive: Handle,
    /// Keys to the receiver's buffer.
    pub keys: Vec<RemoteKey>,
    /// The rail and key under which the receiver may read `buffer`.
    pub exposure: Option<(usize, RemoteKey)>,
    pub transfers: usize,
    /// It is on a backlog.
    pub is_queued: bool,
    /// Its place in the peer's [`Line`](crate::endpoint::Line), while it waits there.
    pub ticket: u32,
    pub attempt: Attempt,
    pub span: Rendezvous,
    /// The rail whose cache it returns to.
    home: Option<usize>,
}

/// What is unusual about a receive. One test finds that nothing is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Marks(u8);

impl Marks {
    pub const NONE: Self = Self(0);
    /// Nobody will ask how it ended.
    pub const DETACHED: Self = Self(1);
    /// The protocol hears of its match.
    pub const WATCHED: Self = Self(2);

    #[inline(always)]
    pub fn has(self, mark: Self) -> bool {
        self.0 & mark.0 != 0
    }

    pub fn add(&mut self, mark: Self) {
        self.0 |= mark.0;
    }
}

/// A receive, or the stand-in that takes a long message's bytes until a receive matches it.
#[derive(Default)]
#[repr(C)]
pub struct Receive {
    pub phase: Phase,
    pub marks: Marks,
    pub buffer: Buffer,
    /// Until the match, its envelope is the pattern.
    pub arrival: Arrival,
    /// Apart, so that many receives fit the cache.
    pub inflow: Box<Inflow>,
}

/// The state of a message that came in more than one fragment.
#[derive(Default)]
pub struct Inflow {
    pub received: usize,
    pub sequence: Sequence,
    pub send: Handle,
    pub flags: u32,
    /// The rail and key under which the sender's buffer can be read.
    pub exposure: Option<(usize, RemoteKey)>,
    /// Whether the receiver is reading there, and how many bytes at the start it has read.
    pub is_getting: bool,
    pub got: usize,
    /// It counts among the bytes that the rank has asked for.
    pub is_incoming: bool,
    /// The rails and keys under which the sender may put.
    pub keys: Vec<(usize, RemoteKey)>,
    pub hoard: Hoard,
    pub is_stand_in: bool,
    /// A probe has reported the message, and left it.
    pub was_probed: bool,
    pub span: Rendezvous,
}

#[derive(Clone, Default)]
struct Cache {
    ready: Vec<u32>,
    size: usize,
}

/// The global pool of send requests, behind a bounded cache for each rail.
pub struct Sends {
    pub pool: Pool<Send>,
    caches: Vec<Cache>,
    cache_limit: usize,
}

impl Sends {
    pub fn new(rails: usize, cache_limit: usize) -> Self {
        Self { pool: Pool::default(), caches: vec![Cache::default(); rails], cache_limit }
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.pool.in_use() < RequestId::LIMIT as usize
    }

    /// A record that is blank but for its phase.
    pub fn take(&mut self, rail: usize, probe: &RailProbe) -> Result<u32, Error> {
        let has_room = self.has_room();
        let cache = &mut self.caches[rail];
        let index = if let Some(index) = cache.ready.pop() {
            probe.request_cache_hit();
            index
        } else if !has_room {
            return Err(Error::TooManyRequests);
        } else {
            let index = self.pool.take();
            let grows = cache.size < self.cache_limit;
            cache.size += usize::from(grows);
            self.pool[index].home = grows.then_some(rail);
            if grows {
                probe.request_cache_grew()
            } else {
                probe.request_from_pool()
            }
            index
        };
        self.pool[index].phase = Phase::Waiting;
        Ok(index)
    }

    pub fn release(&mut self, index: u32) {
        let send = &mut self.pool[index];
        let (home, mut keys) = (send.home, std::mem::take(&mut send.keys));
        keys.clear();
        *send = Send { home, keys, ..Send::default() };
        match home {
            Some(rail) => {
                self.pool.retire(index);
                self.caches[rail].ready.push(index);
            }
            None => _ = self.pool.release(index),
        }
    }
}

impl std::ops::Index<u32> for Sends {
    type Output = Send;

    #[inline(always)]
    fn index(&self, index: u32) -> &Send {
        &self.pool[index]
    }
}

impl std::ops::IndexMut<u32> for Sends {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut Send {
        &mut self.pool[index]
    }
}

#[derive(Default)]
pub struct Receives {
    pub pool: Pool<Receive>,
}

impl Receives {
    /// Only the fields that every receive needs are set.
    #[inline(always)]
    pub fn take(&mut self, phase: Phase, envelope: Envelope, buffer: Buffer) -> Result<u32, Error> {
        let (index, receive) = self.pool.take_below(RequestId::NONE.0).ok_or(Error::TooManyRequests)?;
        (receive.phase, receive.marks) = (phase, Marks::NONE);
        receive.buffer.assign(buffer);
        receive.arrival.envelope = envelope;
        Ok(index)
    }

    #[inline(always)]
    pub fn release(&mut self, index: u32) {
        let receive = self.pool.release(index);
        receive.phase = Phase::Free;
        receive.buffer.forget_datatype();
    }

    /// The receive, if it still waits for bytes.
    pub fn moving(&self, handle: Handle) -> Option<u32> {
        self.pool.resolve(handle).filter(|&index| self.pool[index].phase == Phase::Moving)
    }

    /// Whether this is a stand-in for a payload that its sender still holds.
    pub fn is_held(&self, handle: Handle) -> bool {
        self.pool.resolve(handle).is_some_and(|index| self.pool[index].inflow.flags & wire::HELD != 0)
    }
}
