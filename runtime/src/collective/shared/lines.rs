//! The cache lines of the stage: how they are written, and what their readers do with them.
//!
//! Overwriting lines that another core has read and still holds can be ten times slower than a copy, depending on
//! the processor and on where the two cores lie. So where readers can, they leave no line shared.

use std::time::Instant;

use limpid_btl::Probation;
use limpid_pml::datatype::Buffer;

use super::board::Board;
use crate::collective::packed::Bytes;
use crate::collective::stores::{Stores, stream};

/// A shorter write ends before its stores do, and so cannot be timed.
const TIMED: usize = 8 << 10;
/// Streaming that seems to cost more than this many nanoseconds for each KiB has met page faults.
const DEAREST: u64 = 100;

/// What becomes of the lines of a slot. Ranks that differ on it lose only time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lines {
    /// Their only reader writes them next.
    Kept,
    /// Each reader takes them over, which leaves them ready for another core to write.
    HandedBack,
    /// Several cores hold them at once.
    Shared,
}

impl Lines {
    /// As [`Bytes::unpack`].
    #[inline(always)]
    pub fn read(self, stores: Stores, from: Bytes, into: &Buffer, offset: usize) {
        match self {
            Self::HandedBack => stores.take_over(from, into, offset),
            Self::Kept if stores == Stores::Cached => from.pull(into, offset),
            _ => stores.unpack(from, into, offset),
        }
    }
}

impl Board {
    /// For a slot that all other ranks read. A few ranks that share cores seldom do so at the same time.
    #[inline(always)]
    pub(super) fn lines_for_all(&self) -> Lines {
        match self.size() {
            2 => Lines::Kept,
            3 | 4 if self.process.is_oversubscribed => Lines::HandedBack,
            _ => Lines::Shared,
        }
    }
}

/// Writes to the stage. Stores that go round the caches cost the same everywhere, so long writes to shared lines are
/// timed, and the pen streams for as long as that is much the faster.
pub struct Pen {
    /// Of writes through the caches. Its stints are counted in bytes.
    probation: Probation,
    /// The least that streaming took in the last stint, in nanoseconds for each KiB.
    streaming_cost: u64,
}

impl Default for Pen {
    fn default() -> Self {
        Self { probation: Probation::new(2, 1 << 20..=64 << 20), streaming_cost: 50 }
    }
}

impl Pen {
    /// Fills `into` from `buffer`'s stream at `offset`.
    #[inline(always)]
    pub fn write(&mut self, lines: Lines, into: Bytes, buffer: &Buffer, offset: usize) {
        match Bytes::of(buffer) {
            _ if lines != Lines::Shared => into.hand_over(buffer, offset),
            Some(all) if into.len() >= TIMED => self.write_timed(all.part(offset..offset + into.len()), into),
            _ => into.pack(buffer, offset),
        }
    }

    fn write_timed(&mut self, from: Bytes, into: Bytes) {
        let start = Instant::now();
        let cost = || (start.elapsed().as_nanos() as u64) * 1024 / into.len() as u64;
        if self.probation.sits_out(into.len()) {
            stream::<false>(from, into);
            self.streaming_cost = self.streaming_cost.min(cost());
        } else {
            into.hand_over(&from.buffer(), 0);
            if self.probation.judge(cost() / 5 * 2 < self.streaming_cost) {
                self.streaming_cost = DEAREST;
            }
        }
    }
}
