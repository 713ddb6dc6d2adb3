//! How data is cut into steps, and where on a board's stage each lies. All ranks work that out alike, so none has to be told.

use std::ops::Range;

use super::board::APART;

const GRANULES: usize = 32;
/// The most that a rank writes to a slot at once, so that it is read while still in the writer's cache.
pub const PIECE: usize = 128 << 10;

/// `0..len` in parts of at most `most`. There is always one.
#[inline(always)]
pub fn windows(len: usize, most: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    let count = if len <= most { 1 } else { len.div_ceil(most) };
    (0..count).map(move |index| index * most..len.min((index + 1) * most))
}

/// As [`windows`], cut at multiples of `unit` and nearly equal, so that their slots lie alike.
///
/// The last comes first. Programs go through their data forward, so its end is what the caches still hold, and
/// its start is what they want next.
#[inline(always)]
pub fn even_windows(len: usize, most: usize, unit: usize) -> impl Iterator<Item = Range<usize>> {
    let even = || len.div_ceil(len.div_ceil(most / unit * unit)).next_multiple_of(unit);
    windows(len, if len <= most { len } else { even() }).rev()
}

/// How much of `window` lies below `len`.
pub fn within(window: &Range<usize>, len: usize) -> Range<usize> {
    window.start.min(len)..window.end.min(len)
}

/// Where on the stage a step's data goes.
#[derive(Clone, Copy)]
pub enum Layout {
    /// After the last step's, so that a writer can run ahead of its readers.
    Onward,
    /// In the two halves by turns. Steps in which all hear from all then never wait for room.
    Alternate,
    /// The same, for a step in which each rank writes only its own slots and hears from all. A pair needs no second
    /// half for that: each writes the slot that it has just read.
    Swap,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub number: u64,
    /// All ranks must have passed this one before any writes.
    pub follows: u64,
    /// Where the first slot is, or zero if the data is in the cells.
    pub start: usize,
    pub stride: usize,
    /// Flips at each use of a place, so that a pair of ranks can write the lines that they last read.
    pub is_flipped: bool,
}

impl Step {
    #[inline(always)]
    pub fn is_in_cells(self) -> bool {
        self.start == 0
    }

    #[inline(always)]
    pub fn in_cells(self) -> Self {
        Self { start: 0, ..self }
    }
}

pub struct Stage {
    start: usize,
    /// A power of two.
    granule: usize,
    is_for_pair: bool,
    /// For each granule, the last step that used it.
    used: [u64; GRANULES],
    onward: usize,
    alternations: usize,
    /// A pair's last swap: its step, and the number and stride of its slots.
    swap: (u64, usize, usize),
    is_swapped: bool,
}

impl Stage {
    pub fn new(bytes: Range<usize>, ranks: usize) -> Self {
        Self {
            start: bytes.start,
            granule: bytes.len() / GRANULES,
            is_for_pair: ranks == 2,
            used: [0; _],
            onward: 0,
            alternations: 0,
            swap: (0, 0, 0),
            is_swapped: false,
        }
    }

    /// The most that a step can hold and leave room for the next.
    #[inline(always)]
    pub fn half(&self) -> usize {
        self.granule * (GRANULES / 2)
    }

    /// The most that each of so many slots should hold.
    #[inline]
    pub fn piece(&self, slots: usize) -> usize {
        if slots * PIECE <= self.half() { PIECE } else { self.half() / slots / APART * APART }
    }

    /// The room in each of so many slots that together take the least of the stage.
    #[inline(always)]
    pub fn share_of_granule(&self, slots: usize) -> usize {
        self.granule >> slots.next_power_of_two().trailing_zeros()
    }

    /// Gives a step that would be in the cells so many slots here instead.
    #[inline]
    pub fn lay_out(&mut self, step: Step, layout: Layout, slots: usize) -> Step {
        let stride = step.stride.next_multiple_of(APART);
        let count = (slots * stride + self.granule - 1) >> self.granule.trailing_zeros();
        let is_swap = matches!(layout, Layout::Swap) && self.is_for_pair;
        let first = match layout {
            Layout::Onward if self.onward + count <= GRANULES => self.onward,
            Layout::Alternate | Layout::Swap if !is_swap => {
                self.alternations += 1;
                self.alternations % 2 * (GRANULES / 2)
            }
            _ => 0,
        };
        self.onward = first + count;
        let used = self.used[first..first + count].iter_mut();
        let mut last = used.map(|used| std::mem::replace(used, step.number)).fold(0, u64::max);
        if is_swap {
            self.is_swapped ^= true;
            // Of a swap like this one, the other rank may still be reading, but only the slot that it writes next.
            last -= u64::from(
                std::mem::replace(&mut self.swap, (step.number, slots, stride)) == (last, slots, stride),
            );
        }
        let is_flipped = if is_swap { self.is_swapped } else { self.alternations & 2 != 0 };
        Step {
            follows: step.follows.max(last),
            start: self.start + first * self.granule,
            stride,
            is_flipped,
            ..step
        }
    }

    /// Makes the next onward step start at the beginning.
    pub fn rewind(&mut self) {
        self.onward = 0;
    }
}
