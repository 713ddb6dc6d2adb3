//! Fragments that belong to whichever rank of a pair last read them.
//!
//! Writing lines that have just been read costs less than taking them back from the other core, so ranks that
//! trade long messages trade these.

use crate::copy::{LINE, touch};
use crate::words::Base;

/// The sizes of fragment that go in a relay, if there is one.
pub const SIZES: std::ops::RangeInclusive<usize> = 4 << 10..=(64 << 10) + LINE;
/// One rank makes no more relays than this many peers could need. More would leave the caches before their next use.
pub const PAIRS: usize = 2;

/// A fragment that has come to belong to this rank, with the bytes in it that are still of interest.
#[derive(Clone, Copy)]
pub struct Relay {
    base: Base,
    room: Room,
    /// They end where the fragment's bytes do.
    len: usize,
}

impl Relay {
    pub(super) fn new(base: Base, start: usize, len: usize) -> Self {
        Self { base, room: Room { at: start / LINE * LINE, read: start % LINE + len }, len }
    }

    /// Leaves only the last `len` bytes.
    pub fn ending(self, len: usize) -> Self {
        Self { len: len.min(self.len), ..self }
    }

    /// # Safety
    /// Its module is open, and has not taken it back.
    pub unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: the caller's promise; until then only this rank uses the bytes.
        unsafe { self.base.bytes(self.room.at + self.room.read - self.len, self.len) }
    }
}

#[derive(Clone, Copy)]
struct Room {
    /// The offset of a relay's first line for bytes, and how far from there this rank has read.
    at: usize,
    read: usize,
}

/// Those that this rank holds for one peer.
#[derive(Default)]
pub struct Relays {
    /// In the order in which they came.
    held: Vec<Room>,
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

    #[inline]
    pub fn keep(&mut self, relay: Relay) {
        self.held.push(relay.room);
    }

    /// The offset of room for `size` bytes. It is in the latest relay of those that brought most nearly as many, whose
    /// lines this core is likeliest to hold. There is none unless that room `fits`.
    #[inline]
    pub fn take(&mut self, base: Base, size: usize, fits: impl FnOnce(usize) -> bool) -> Option<usize> {
        let places = (0..self.held.len()).rev().filter(|_| SIZES.contains(&size));
        let place = places.min_by_key(|&place| self.held[place].read.abs_diff(size))?;
        let Room { at, read } = fits(self.held[place].at).then(|| self.held.remove(place))?;
        let written = size.next_multiple_of(LINE);
        if read > written {
            // SAFETY: the relay is this rank's, and mapped for writing.
            unsafe { touch(base.pointer(at + written), read - written) };
        }
        Some(at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_takes_the_latest_relay_of_the_nearest_size() {
        let mut memory = vec![0_u64; 4 << 14];
        // SAFETY: the relays lie inside the vector, which outlives them.
        let base = unsafe { Base::new(memory.as_mut_ptr().cast()) };
        let mut relays = Relays::default();
        for (place, len) in [4 << 10, 32 << 10, 32 << 10, 8 << 10].into_iter().enumerate() {
            relays.keep(Relay::new(base, place << 17, len));
        }
        let places = [100, 5 << 10, 30 << 10, 64 << 10, 64 << 10, 8 << 10];
        let places = places.map(|size| relays.take(base, size, |_| true).map(|at| at >> 17));
        assert_eq!(places, [None, Some(0), Some(2), Some(1), Some(3), None]);
    }
}
