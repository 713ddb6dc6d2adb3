//! The word that announces a message on any of a pair's paths.

use crate::Tag;

/// A message's place in the order of all that one rank sends another. It wraps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sequence(pub u16);

impl Sequence {
    /// Returns this number and moves on to the next.
    #[inline]
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self(self.0.wrapping_add(1)))
    }

    #[inline]
    pub fn is_before(self, other: Self) -> bool {
        (self.0.wrapping_sub(other.0) as i16) < 0
    }
}

/// Where a message's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// They follow the header.
    Inline = 1,
    /// The next word is their offset in the segment.
    Elsewhere = 2,
    /// As `Elsewhere`, in a relay that now belongs to the receiver.
    Relay = 4,
    /// There are none: the next word is the offset of the sender's new fast box.
    FastBox = 3,
}

/// ```text
/// bits  0..16 sequence   16..24 tag   24..27 form   27 side   32..64 length
/// ```
/// Never zero, which stands for no message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header(pub u64);

pub const HEADER: usize = size_of::<Header>();

impl Header {
    #[inline]
    pub fn new(sequence: Sequence, form: Form, len: usize) -> Self {
        Self(u64::from(sequence.0) | (form as u64) << 24 | (len as u64) << 32)
    }

    #[inline]
    pub fn tagged(self, tag: Tag) -> Self {
        Self(self.0 | u64::from(tag.0) << 16)
    }

    /// Says which of a pair's two ranks wrote it.
    #[inline]
    pub fn on_side(self, side: bool) -> Self {
        Self(self.0 | u64::from(side) << 27)
    }

    #[inline]
    pub fn side(self) -> bool {
        self.0 >> 27 & 1 != 0
    }

    #[inline]
    pub fn sequence(self) -> Sequence {
        Sequence(self.0 as u16)
    }

    #[inline]
    pub fn tag(self) -> Tag {
        Tag((self.0 >> 16) as u8)
    }

    #[inline]
    pub fn is(self, form: Form) -> bool {
        self.0 >> 24 & 7 == form as u64
    }

    /// Whether this is message `sequence`, inline and shorter than `bound`, which is a power of two.
    #[inline]
    pub fn is_inline(self, sequence: Sequence, bound: usize) -> bool {
        let free = Self((bound as u64 - 1) << 32).tagged(Tag(u8::MAX));
        self.0 & !free.0 == Self::new(sequence, Form::Inline, 0).0
    }

    /// Whether this is message `sequence`, inline and with that tag.
    #[inline]
    pub fn is_inline_for(self, sequence: Sequence, tag: Tag) -> bool {
        self.0 as u32 == Self::new(sequence, Form::Inline, 0).tagged(tag).0 as u32
    }

    #[inline]
    pub fn len(self) -> usize {
        (self.0 >> 32) as usize
    }
}

/// How far a receiver has read one sender: the next sequence that it expects, and its place in the fast box.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt(pub u64);

impl Receipt {
    #[inline]
    pub fn new(expected: Sequence, position: u32) -> Self {
        Self(u64::from(expected.0) << 32 | u64::from(position))
    }

    /// How many of the messages `sent` so far have been read.
    #[inline]
    pub fn messages(self, sent: u64) -> u64 {
        sent - u64::from((sent as u16).wrapping_sub((self.0 >> 32) as u16))
    }

    #[inline]
    pub fn position(self) -> u32 {
        self.0 as u32
    }
}
