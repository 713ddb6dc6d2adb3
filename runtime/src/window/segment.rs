//! The segment that a window's ranks on one node share. The first of these *members* makes it.
//!
//! ```text
//! 0            the control words of each member, in order
//! then         the signals for each member
//! next page    the memory of each member, if the window allocates it
//! ```

use std::io;

use limpid_btl::View;
use limpid_btl::region::{Backing, Region};
use rustix::param::page_size;

use super::control::Control;
use super::heap::{self, Place, node_memory};
use super::signal::Signals;

/// Where a segment's pages are.
pub enum Pages {
    /// There is one member.
    Private,
    Own(Backing),
    /// A [`Block`] of the first member's.
    InHeap(Place),
}

/// A segment that holds no member's memory. It comes from the heap, whose blocks and views are used again.
pub struct Block {
    address: usize,
    pub place: Place,
}

impl Block {
    pub fn new(members: usize) -> Option<Self> {
        let start = heap::allocate(head(members))?;
        // SAFETY: the block is that long, and nobody else has it yet.
        unsafe { start.write_bytes(0, head(members)) };
        Some(Self { address: start.expose_provenance(), place: heap::locate(start.addr(), 0)? })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: a window lasts until all its members have come to free it.
        unsafe { heap::free(std::ptr::with_exposed_provenance_mut(self.address)) };
    }
}

fn head(members: usize) -> usize {
    (members * Control::SIZE + Signals::size(members)).next_multiple_of(page_size())
}

pub struct Segment {
    pub view: View,
    /// Of each member's memory.
    offsets: Vec<usize>,
}

impl Segment {
    /// Each member reserves its own memory, so that the pages lie near it.
    pub fn map(pages: &Pages, sizes: &[u64], place: usize, gaps: bool) -> io::Result<Self> {
        let head = head(sizes.len());
        let total = sizes.iter().fold(0, |total: u64, &size| total.saturating_add(size));
        if total > node_memory() as u64 {
            return Err(io::Error::other(format!("{total} bytes are more than the node has")));
        }
        let (mut offsets, mut end) = (Vec::new(), head);
        for &size in sizes {
            offsets.push(end);
            end += (size as usize).next_multiple_of(if gaps { page_size() } else { 1 });
        }
        let view = match pages {
            Pages::Private => Region::private(end)?.into(),
            Pages::InHeap(place) => View::open(*place, end)?,
            Pages::Own(backing) => {
                backing.reserve(0, head)?;
                if sizes[place] > 0 {
                    backing.reserve(offsets[place], sizes[place] as usize)?;
                }
                backing.map(end)?.into()
            }
        };
        Ok(Self { view, offsets })
    }

    pub fn memory(&self, place: usize) -> usize {
        self.view.start().expose_provenance() + self.offsets[place]
    }

    /// # Safety
    /// The view outlives every use of the result.
    pub unsafe fn control(&self, place: usize) -> Control {
        assert!(place < self.offsets.len());
        // SAFETY: the caller's promise, and the layout above.
        unsafe { Control::at(self.view.start().add(place * Control::SIZE)) }
    }

    /// # Safety
    /// As for [`control`](Self::control).
    pub unsafe fn signals(&self) -> Signals {
        let members = self.offsets.len();
        // SAFETY: the caller's promise, and the layout above.
        unsafe { Signals::at(self.view.start().add(members * Control::SIZE), members) }
    }
}
