//! What a rail offers the PML.

use std::fmt;
use std::ops::ControlFlow;
use std::time::Duration;

pub use limpid_telemetry::List;

use crate::{Express, Relay, Run, Tag};

/// A process of the job, by its rank in the world.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Peer(pub u32);

impl Peer {
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "rank {}", self.0)
    }
}

/// The size that every module can carry in a peer's reserved capacity, and so the smallest `eager_limit`.
pub const RESERVED_SIZE: usize = 192;

/// A module's fixed properties. Fragment sizes include the PML's header.
#[derive(Clone, Debug)]
pub struct Attributes {
    pub btl: &'static str,
    /// Tells this module from the BTL's others, such as `eth0`.
    pub rail: String,
    /// Of the modules that reach a peer, only those with the highest value carry its traffic.
    pub exclusivity: u32,
    pub latency: Duration,
    /// The size of an `eager` fragment.
    pub eager_limit: usize,
    /// How much of a message may leave before its receive has matched.
    pub rndv_eager_limit: usize,
    /// The size of a `max` fragment.
    pub max_send_size: usize,
    pub abilities: Abilities,
    pub pipeline: Pipeline,
}

/// What a module can do beyond sending copies.
#[derive(Clone, Copy, Debug, Default)]
pub struct Abilities {
    pub send_in_place: bool,
    /// Only this rank sends on it, so it needs no progress until it has been chosen for a peer.
    pub is_private: bool,
    pub put: bool,
    pub get: bool,
}

/// How a long message is cut up on a module that can put.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pipeline {
    /// Shorter messages are sent, not put.
    pub min_rdma_pipeline_size: usize,
    /// This much of a message is sent before the rest is put.
    pub rdma_pipeline_send_length: usize,
    /// The size of one put, and of one to a peer that other rails lead to as well.
    pub rdma_pipeline_frag_size: usize,
    pub stripe_size: usize,
}

/// What a fragment is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// At most [`RESERVED_SIZE`] bytes that unblock the peer. May use the peer's reserved capacity.
    Control,
    /// The start of a message. A request of at most [`RESERVED_SIZE`] bytes may use the reserved capacity
    /// if the peer holds no other fragment, so that stalled peers cannot starve the rest.
    Message,
    /// As `Message`, for a fragment that more of its message is about to follow.
    Followed,
    /// A further chunk of a long message, which the module paces with [`Refusal::Busy`].
    Bulk,
}

impl Purpose {
    /// Whether `size` bytes that find no fragment may use the peer's reserved capacity.
    #[inline]
    pub(crate) fn may_reserve(self, size: usize, is_reserve_taken: bool, holds_nothing: bool) -> bool {
        size <= RESERVED_SIZE && if self == Self::Control { !is_reserve_taken } else { holds_nothing }
    }
}

/// Why a module did not take something now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The free list is at its limit, or this peer holds its share of it. The PML falls back.
    Exhausted(List),
    /// The rail is connecting, or has enough in flight to stay busy. This is pacing, not a failure.
    Busy,
    /// The rail never reached this peer and has taken nothing for it. [`Module::unreachable`] says why.
    Unreachable,
}

/// Names a registered buffer to the peer that may reach into it. Only the module that made it reads it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct RemoteKey(pub [u64; 4]);

/// The caller's name for a transfer, handed back when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token(pub u64);

/// An operation on the caller's own buffer. It takes a descriptor from the `user` list.
#[derive(Clone, Copy, Debug)]
pub enum Transfer<'a> {
    /// Arrives as one fragment: `header`, then the buffer. Together they fit `max_send_size`.
    Send {
        tag: Tag,
        header: &'a [u8],
    },
    /// Once this has ended, a fragment sent on the same rail arrives after the bytes are in place.
    Put {
        key: RemoteKey,
        offset: usize,
    },
    Get {
        key: RemoteKey,
        offset: usize,
    },
}

/// How a transfer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The system does not allow it and the module will not try again. The bytes must travel as fragments.
    Denied,
}

/// A fault that ends the job. The text names the peer, the rail, the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub String);

/// Where a module hands what it finds during [`Module::progress`].
pub trait Sink {
    /// A fragment arrived; `bytes` has no particular alignment. `Break` says that the caller now has what
    /// it waits for, so a module that can cheaply leave the rest for the next call should.
    ///
    /// The bytes lie in writable memory. A sink that gets [`WORTHWHILE`](crate::copy::WORTHWHILE) or more
    /// reads them with [`take_over`](crate::copy::take_over), or touches them.
    fn deliver(&mut self, from: Peer, tag: Tag, bytes: &[u8]) -> ControlFlow<()>;

    /// As [`deliver`](Self::deliver), for bytes that need no touching, since this rank will write them next.
    /// A sink that takes the `relay` may read them later, and then gives it to [`Module::take_back`].
    fn deliver_kept(
        &mut self,
        from: Peer,
        tag: Tag,
        bytes: &[u8],
        _relay: &mut Option<Relay>,
    ) -> ControlFlow<()> {
        self.deliver(from, tag, bytes)
    }

    /// As [`deliver`](Self::deliver), for each fragment of a run.
    fn deliver_run(&mut self, from: Peer, run: &mut Run) -> ControlFlow<()> {
        run.deliver(|tag, bytes| self.deliver(from, tag, bytes))
    }

    fn transfer_ended(&mut self, token: Token, outcome: Outcome);

    fn fault(&mut self, fault: Fault);
}

/// A peer and the tag of its handler. With this and [`ShortHeader`] a short message's arguments fit registers.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Destination {
    pub tag: Tag,
    _gap: [u8; 3],
    pub peer: Peer,
}

impl Destination {
    #[inline(always)]
    pub fn new(peer: Peer, tag: Tag) -> Self {
        Self { tag, _gap: [0; 3], peer }
    }
}

#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct ShortHeader(u128);

impl ShortHeader {
    pub(crate) const SIZE: usize = size_of::<Self>();

    /// # Safety
    /// `payload` is valid for reads, and `space` for writes of both.
    #[inline(always)]
    pub(crate) unsafe fn write_with(self, payload: *const [u8], space: *mut u8) {
        use crate::copy::{hand_over, short_or};
        // SAFETY: the caller's promise.
        unsafe {
            space.cast::<Self>().write_unaligned(self);
            short_or(hand_over, payload.cast(), space.add(Self::SIZE), payload.len());
        }
    }
}

/// # Safety
/// As for [`Module::send_whole`].
#[inline(never)]
pub(crate) unsafe fn allocate_and_send<M: Module + ?Sized>(
    module: &mut M,
    to: Destination,
    header: ShortHeader,
    payload: *const [u8],
) -> bool {
    let Ok(space) = module.allocate(to.peer, ShortHeader::SIZE + payload.len(), Purpose::Message) else {
        return false;
    };
    // SAFETY: the caller's promise, and the space has that size.
    unsafe { header.write_with(payload, space.as_mut_ptr()) };
    module.send(to.peer, to.tag);
    true
}

/// One rail. Fragments to a peer arrive once each, in the order of their [`Module::send`] calls.
pub trait Module: Send {
    fn attributes(&self) -> &Attributes;

    /// Whether this rail may lead to `peer`. Asked once, at the first traffic with that peer.
    fn reaches(&mut self, peer: Peer) -> bool;

    /// Why a network rail does not reach `peer`, or answered [`Refusal::Unreachable`], with the addresses.
    fn unreachable(&self, _peer: Peer) -> Option<String> {
        None
    }

    /// Space for a fragment of exactly `size` bytes, at most `max_send_size`. The caller fills it, and its
    /// next call on this module is [`Module::send`].
    fn allocate(&mut self, peer: Peer, size: usize, purpose: Purpose) -> Result<&mut [u8], Refusal>;

    /// Sends the fragment just allocated. A module that batches may hold it until the next
    /// [`Module::flush`] or [`Module::progress`], but no longer than about a millisecond.
    fn send(&mut self, peer: Peer, tag: Tag);

    /// [`allocate`](Self::allocate) and [`send`](Self::send) in one, for a message that is `header` and then
    /// `payload`. Says whether there was space.
    ///
    /// # Safety
    /// `payload` is valid for reads.
    unsafe fn send_whole(&mut self, to: Destination, header: ShortHeader, payload: *const [u8]) -> bool {
        // SAFETY: the caller's promise.
        unsafe { allocate_and_send(self, to, header, payload) }
    }

    /// A quicker way for short messages to a peer that the rail reaches, if it has one.
    fn express(&mut self, _peer: Peer) -> Option<Express> {
        None
    }

    fn flush(&mut self) {}

    /// A message went round this [private](Abilities::is_private) rail. Its receiver may be asleep.
    fn bypassed(&mut self) {}

    /// Whether [`Module::flush`] ever has anything to do.
    fn batches(&self) -> bool {
        false
    }

    /// Moves what can move now, and says whether anything did.
    fn progress(&mut self, sink: &mut dyn Sink) -> bool;

    /// Whether `progress` is known to find nothing. It is for a rail that can tell much sooner than that.
    fn is_idle(&mut self) -> bool {
        false
    }

    /// Ends a sink's use of a relay that came from `peer`.
    fn take_back(&mut self, _peer: Peer, _relay: Relay) {}

    /// Lets `peer` put into or get from `buffer`, as the module's abilities allow.
    ///
    /// # Safety
    /// `buffer` stays valid until [`Module::deregister`].
    unsafe fn register(&mut self, _peer: Peer, _buffer: *mut [u8]) -> Result<RemoteKey, Refusal> {
        Err(Refusal::Exhausted(List::User))
    }

    /// As [`register`](Self::register), only if getting all of `buffer` would cost the peer no more than one plain copy.
    /// A rail that can put never lends.
    fn lend(&mut self, _buffer: *const [u8]) -> Option<RemoteKey> {
        None
    }

    fn deregister(&mut self, _key: RemoteKey) {}

    /// Whether `key` was made by the module at the other end of this rail. Keys start with a word that no
    /// other BTL uses.
    fn accepts(&self, _peer: Peer, _key: &RemoteKey) -> bool {
        false
    }

    /// Starts a transfer that the module's abilities allow. Its end is reported during a later `progress`.
    ///
    /// # Safety
    /// `buffer` stays valid, and is given no other contents, until the transfer has ended.
    unsafe fn transfer(
        &mut self,
        _peer: Peer,
        _transfer: Transfer<'_>,
        _buffer: *mut [u8],
        _token: Token,
    ) -> Result<(), Refusal> {
        Err(Refusal::Exhausted(List::User))
    }

    /// Called for each new entry of the active-message table.
    fn tag_registered(&mut self, _tag: Tag) {}

    /// The rank is about to sleep, after one more `progress`. From now on an arrival, or freed space that
    /// someone was refused, must ring the job's [`Doorbell`](crate::Doorbell). Returns how soon the module
    /// needs progress regardless.
    fn prepare_sleep(&mut self) -> Option<Duration> {
        None
    }

    /// Whether everything sent has left this process's care, so that it may close.
    fn is_drained(&mut self) -> bool {
        true
    }

    /// The rank is finalizing and has no traffic left: a peer that goes away is no longer a fault.
    fn closing(&mut self) {}
}
