//! The PML's headers. Handles cross the wire, never pointers.
//!
//! Envelopes, pieces, cancels and other frameworks' messages start with the pair's sequence number, and are
//! handled in that order whichever rail brought them. The other kinds may pass them.

use bytemuck::{Pod, Zeroable};
pub use limpid_btl::split;
use limpid_btl::{Framework, Peer, Tag as Kind};

use crate::pool::Handle;
use crate::{Arrival, Context, Envelope, Rank, Tag};

/// [`Match`], then the whole payload.
pub const EAGER: Kind = Kind::new(Framework::Pml, 0);
/// [`Start`], a key if [`EXPOSED`], then the payload's last bytes.
pub const START: Kind = Kind::new(Framework::Pml, 1);
/// A [`Sequence`], then the bytes before those of the last piece or [`START`].
pub const PIECE: Kind = Kind::new(Framework::Pml, 2);
/// [`Cancel`].
pub const CANCEL: Kind = Kind::new(Framework::Pml, 3);
/// [`Ack`], then keys to the receiver's buffer.
pub const ACK: Kind = Kind::new(Framework::Pml, 4);
/// [`Span`] with an offset, then bytes.
pub const DATA: Kind = Kind::new(Framework::Pml, 5);
/// [`Span`] with the number of bytes that a put has placed.
pub const LANDED: Kind = Kind::new(Framework::Pml, 6);
/// The [`Handle`]s of sends whose receives have all their bytes.
pub const FIN: Kind = Kind::new(Framework::Pml, 7);
/// The [`Handle`] of a send that was cancelled before it matched.
pub const CANCELLED: Kind = Kind::new(Framework::Pml, 8);
/// A `u64` of bytes.
pub const CREDIT: Kind = Kind::new(Framework::Pml, 9);
/// Several [`EAGER`] messages, each with its own sequence number. See [`crate::bundle`].
pub const BUNDLE: Kind = Kind::new(Framework::Pml, 10);
/// Stands for a [`FIN`] of [`Handle::LONE`].
pub const LONE_FIN: Kind = Kind::new(Framework::Pml, 11);
/// As [`EAGER`], of the synchronous send that is named [`Handle::LONE`].
pub const LONE: Kind = Kind::new(Framework::Pml, 12);

#[inline(always)]
pub fn is_sequenced(kind: Kind) -> bool {
    !(ACK.0..=LONE_FIN.0).contains(&kind.0)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Sequence(pub u32);

impl Sequence {
    #[inline(always)]
    pub fn advance(&mut self) {
        self.0 = self.0.wrapping_add(1);
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Match {
    pub sequence: Sequence,
    context: u32,
    /// The element code is in the top byte.
    source: u32,
    tag: u32,
}

impl Match {
    #[inline(always)]
    pub fn new(sequence: Sequence, envelope: &Envelope, element: u8) -> Self {
        let source = envelope.source.0 | u32::from(element) << 24;
        Self { sequence, context: envelope.context.0, source, tag: envelope.tag.0 }
    }

    #[inline(always)]
    pub fn arrival(&self, peer: Peer, len: usize) -> Arrival {
        let source = Rank(self.source % Rank::LIMIT);
        let envelope = Envelope { context: Context(self.context), source, tag: Tag(self.tag) };
        Arrival { envelope, peer, element: (self.source >> 24) as u8, len }
    }
}

/// The sender waits for an [`ACK`].
pub const WANTS_ACK: u32 = 1;
/// The sender is out of credit.
pub const NO_CREDIT: u32 = 2;
/// With credit the payload would have been sent unasked, so the receiver may fetch it before a match.
pub const HELD: u32 = 4;
/// The receiver may get the payload itself, and answers [`FIN`].
pub const EXPOSED: u32 = 8;
/// The receiver had better get it all, and answer with [`FIN`] in place of an ACK.
pub const LENT: u32 = 16;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Start {
    pub matching: Match,
    pub len: u64,
    pub send: Handle,
    /// The bytes that come without an [`ACK`].
    pub unasked: u32,
    pub flags: u32,
}

/// No length or credit is larger, so sums of them do not overflow.
pub const MOST_BYTES: u64 = 1 << 48;
/// No BTL's `rndv_eager_limit` or `eager_limit` can be set higher.
const MOST_UNASKED: u64 = 16 << 20;

impl Start {
    /// Of a synchronous message that comes whole.
    #[inline(always)]
    pub fn synchronous(matching: Match, send: Handle, len: usize) -> Self {
        Self { matching, len: len as u64, send, unasked: len as u32, flags: WANTS_ACK }
    }

    /// Whether a rank could have sent this. The receiver sets memory aside on its word.
    pub fn is_possible(&self) -> bool {
        let most = if self.flags & HELD == 0 { MOST_BYTES } else { MOST_UNASKED };
        self.len <= most && u64::from(self.unasked) <= self.len.min(MOST_UNASKED)
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Cancel {
    pub sequence: Sequence,
    pub send: Handle,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Ack {
    pub send: Handle,
    pub receive: Handle,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    pub receive: Handle,
    pub bytes: u64,
}

/// The message and its payload, if the fragment is a whole one with that sequence number.
#[inline(always)]
pub fn whole(sequence: Sequence, from: Peer, kind: Kind, bytes: &[u8]) -> Option<(Arrival, &[u8])> {
    let (matching, payload) = split::<Match>(bytes).filter(|_| kind == EAGER)?;
    (matching.sequence == sequence).then(|| (matching.arrival(from, payload.len()), payload))
}

/// Writes a header and returns the space after it.
#[inline(always)]
pub fn put<H: Pod>(space: &mut [u8], header: H) -> &mut [u8] {
    let (front, rest) = space.split_at_mut(size_of::<H>());
    front.copy_from_slice(bytemuck::bytes_of(&header));
    rest
}
