//! Fragments in the node's arena. Each starts with a line that lets it travel through the FIFO:
//! ```text
//! 0 FIFO link   8 sender   16 header   24 offset of the bytes   32 room reserved   40 room   64 the room
//! ```
//! A page costs as much as copying it many times, so a fragment gets those of its room only as its messages need them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use limpid_telemetry::SmProbe;

use crate::copy::{LINE, PAGE};
use crate::node::{APART, Node};
use crate::words::{Base, Words};

pub const SENDER: usize = 8;
pub const QUEUED_HEADER: usize = 16;
const RESERVED: usize = 32;
const ROOM: usize = 40;

/// The bytes that a fragment for `size` occupies.
pub const fn footprint(size: usize) -> usize {
    (LINE + size).next_multiple_of(APART)
}

/// The offset of the fragment whose bytes are at `bytes`.
pub const fn start_of(bytes: usize) -> usize {
    bytes / LINE * LINE - LINE
}

/// Whether a fragment of this rank's has the pages for `size` bytes, and for the rest of their last line.
#[inline(always)]
pub fn holds(base: Base, fragment: usize, size: usize) -> bool {
    size <= base.load(fragment + RESERVED, Relaxed) as usize
}

/// How much of a fragment's `room` lies in the pages that `size` bytes need.
fn paged(fragment: usize, room: usize, size: usize) -> usize {
    room.min((fragment + LINE + size).next_multiple_of(PAGE) - fragment - LINE)
}

/// Where a rank gets its fragments.
#[derive(Clone)]
pub struct Store {
    pub node: Arc<Node>,
    pub probe: SmProbe,
}

impl Store {
    /// The offsets of so many new fragments for `size` bytes, or of fewer if memory is short. The last few, as many as
    /// are to be `whole`, get all their pages at once.
    pub fn make(&self, count: usize, size: usize, whole: usize) -> Vec<usize> {
        let (base, room) = (self.node.base(), footprint(size) - LINE);
        let Ok(start) = self.node.set_aside(count * footprint(size)) else { return Vec::new() };
        let begin = |index: usize| {
            let fragment = start + index * footprint(size);
            let reserved = if index < whole { room } else { paged(fragment, room, 0) };
            self.reserve(fragment, LINE + reserved).then(|| {
                base.store(fragment + RESERVED, reserved as u64, Relaxed);
                base.store(fragment + ROOM, room as u64, Relaxed);
                fragment
            })
        };
        (0..count).rev().filter_map(begin).collect()
    }

    /// Says whether the fragment now [`holds`] that size.
    #[inline(always)]
    pub fn fit(&self, base: Base, fragment: usize, size: usize) -> bool {
        holds(base, fragment, size) || self.widen(base, fragment, size)
    }

    #[cold]
    fn widen(&self, base: Base, fragment: usize, size: usize) -> bool {
        let [had, room] = [RESERVED, ROOM].map(|word| base.load(fragment + word, Relaxed) as usize);
        let wanted = paged(fragment, room, size);
        let has_grown = self.reserve(fragment + LINE + had, wanted - had);
        if has_grown {
            base.store(fragment + RESERVED, wanted as u64, Relaxed);
        }
        has_grown
    }

    fn reserve(&self, offset: usize, len: usize) -> bool {
        self.node.reserve(offset, len).inspect(|()| self.probe.reserved(len)).is_ok()
    }
}
