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

/// Where a rank gets its fragments.
#[derive(Clone)]
pub struct Store {
    node: Arc<Node>,
    probe: SmProbe,
    /// New fragments get all their pages at once.
    is_lavish: bool,
}

impl Store {
    pub fn new(node: Arc<Node>, probe: SmProbe, is_lavish: bool) -> Self {
        Self { node, probe, is_lavish }
    }

    /// The offsets of so many new fragments for `size` bytes, or of fewer if memory is short. The last comes first in
    /// the arena.
    pub fn make(&self, count: usize, size: usize) -> Vec<usize> {
        let (base, each) = (self.node.base(), footprint(size));
        let Ok(start) = self.node.set_aside(count * each) else { return Vec::new() };
        let first = if self.is_lavish { each } else { LINE };
        let fragments = (0..count).rev().map(|index| start + index * each);
        let begin = |&fragment: &usize| {
            base.store(fragment + RESERVED, (first - LINE) as u64, Relaxed);
            base.store(fragment + ROOM, (each - LINE) as u64, Relaxed);
        };
        fragments.filter(|&fragment| self.reserve(fragment, first)).inspect(begin).collect()
    }

    /// Says whether a fragment of this rank's now has the pages for `size` bytes, and for the rest of their last line.
    #[inline(always)]
    pub fn fit(&self, base: Base, fragment: usize, size: usize) -> bool {
        size <= base.load(fragment + RESERVED, Relaxed) as usize || self.widen(base, fragment, size)
    }

    #[cold]
    fn widen(&self, base: Base, fragment: usize, size: usize) -> bool {
        let [had, most] = [RESERVED, ROOM].map(|word| base.load(fragment + word, Relaxed) as usize);
        let room = fragment + LINE;
        let wanted = most.min((room + size).next_multiple_of(PAGE) - room);
        let has_grown = self.reserve(room + had, wanted - had);
        if has_grown {
            base.store(fragment + RESERVED, wanted as u64, Relaxed);
        }
        has_grown
    }

    fn reserve(&self, offset: usize, len: usize) -> bool {
        self.node.reserve(offset, len).inspect(|()| self.probe.reserved(len)).is_ok()
    }
}
