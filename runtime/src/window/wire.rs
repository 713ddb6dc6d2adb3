//! The one-sided framework's active messages. Each starts with a [`Head`], and those from one rank are served
//! in the order in which they were sent.

use bytemuck::{Pod, Zeroable};
use limpid_btl::Framework;
pub use limpid_btl::split;
use limpid_pml::Tag;

use crate::reduction::Op;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
#[repr(u8)]
pub enum Kind {
    /// [`Access`], then the bytes.
    Put,
    /// [`Access`]. Answered by `Fetched`.
    Get,
    /// [`Access`], then the operand.
    Accumulate,
    /// The same, answered by `Fetched`.
    GetAccumulate,
    /// [`Access`], the new value and the expected one. Answered by `Fetched`.
    CompareSwap,
    /// [`Access`]. The bytes follow as a message tagged [`TO_TARGET`].
    LongPut,
    /// [`Access`]. The bytes return as a message tagged [`TO_ORIGIN`].
    LongGet,
    /// A slot or [`MORE`], then a piece of a datatype's encoding.
    Layout,
    /// Answered by `Flushed`, once all earlier accesses are complete.
    Flush,
    /// 1 if exclusive, and otherwise 0. Answered by `Granted`.
    Lock,
    /// The same byte. A `Flush` that then releases the lock.
    Unlock,
    /// The origin's access epoch has ended.
    Complete,

    /// The bytes that the oldest unanswered access asked for. None if it was refused.
    Fetched,
    Flushed,
    Granted,
    /// To a rank that waits for a lock: the world rank of one that holds it.
    Holder,
    /// An access lay outside the attached memory, and was dropped.
    Refused,
    /// The target's exposure epoch has begun.
    Posted,
}

impl Kind {
    #[inline]
    pub const fn tag(self) -> limpid_btl::Tag {
        limpid_btl::Tag::new(Framework::OneSided, self as u8)
    }

    #[inline]
    pub fn is_for_origin(self) -> bool {
        self as u8 >= Self::Fetched as u8
    }
}

pub const TO_TARGET: Tag = Tag(0);
pub const TO_ORIGIN: Tag = Tag(1);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    /// The receiver's context for the window.
    pub window: u32,
    /// The sender's rank in the window.
    pub source: u32,
}

/// Pieces no larger than this let the target apply one while the origin writes the next.
pub const PIECE: usize = 16 << 10;
/// The datatypes of each origin that a target remembers.
pub const SLOTS: usize = 8;
/// In place of a slot: the encoding goes on in the next message.
pub const MORE: u8 = u8::MAX;
/// In place of a slot: the bytes lie side by side.
pub const CONTIGUOUS: u8 = u8::MAX;

/// Some or all of the packed stream of `len` bytes that a layout selects at `offset` in the target's part.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Access {
    pub offset: i64,
    pub len: u64,
    /// This message's piece of the stream. A long access is not cut up.
    pub start: u64,
    pub piece: u32,
    pub layout: u8,
    /// Places in [`OPS`] and in `Predefined::ALL`.
    pub op: u8,
    pub element: u8,
    /// 1 if a put or an accumulate is also a `Flush`. Its origin has nothing else outstanding.
    pub confirms: u8,
}

pub static OPS: [Op; 14] = {
    use Op::*;
    [
        Sum, Replace, NoOp, Max, Min, Product, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr, BitXor,
        MaxLoc, MinLoc,
    ]
};
