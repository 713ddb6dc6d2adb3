//! Fragments that belong to whichever rank of a pair last read them.
//!
//! Writing lines that have just been read costs less than taking them back from the other core, so ranks that
//! trade long messages trade these.

use crate::copy::{LINE, touch};
use crate::words::Base;

/// The sizes of fragment that go in a relay, if there is one.
pub const SIZES: std::ops::RangeInclusive<usize> = 4 << 10..=(64 << 10) + LINE;
/// One rank makes no more relays than this many peers could need.
pub const PAIRS: usize = 8;

#[derive(Clone, Copy)]
struct Relay {
    /// The offset of its room for bytes, and how much of that this rank has read.
    room: usize,
    read: usize,
}

/// Those that this rank holds for one peer.
#[derive(Default)]
pub struct Relays {
    /// The next to use is last.
    held: Vec<Relay>,
    /// How many have come since one was taken. They are used first, in the order in which they came, so that
    /// each chunk of an answer lies where that chunk of the question did.
    fresh: usize,
    /// Whether the peer has sent long messages, so that relays would come back.
    pub would_return: bool,
    /// How many this rank has made, or tried to.
    pub made: usize,
}

impl Relays {
    #[inline]
    pub fn has_one_for(&self, size: usize) -> bool {
        SIZES.contains(&size) && !self.held.is_empty()
    }

    /// `room` is the offset of a line, and the bytes that were read end on one.
    #[inline]
    pub fn keep(&mut self, room: usize, read: usize) {
        self.held.insert(self.held.len() - self.fresh, Relay { room, read: read.next_multiple_of(LINE) });
        self.fresh += 1;
    }

    /// The offset of room for `size` bytes.
    #[inline]
    pub fn take(&mut self, base: Base, size: usize) -> Option<usize> {
        let Relay { room, read } = self.held.pop_if(|_| SIZES.contains(&size))?;
        self.fresh = 0;
        let written = size.next_multiple_of(LINE);
        if read > written {
            // SAFETY: the relay is this rank's, and mapped for writing.
            unsafe { touch(base.pointer(room + written), read - written) };
        }
        Some(room)
    }
}
