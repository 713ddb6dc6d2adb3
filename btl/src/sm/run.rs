//! The short messages that stand next in a fast box, for a sink to read in one tight loop.

use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering::Acquire;

use super::fast_box::record_size;
use super::header::{HEADER, Header, Sequence};
use crate::copy::{LINE, SHORT, WORTHWHILE, prefetch};
use crate::words::{Base, Words};
use crate::{ShortHeader, Tag, split};

/// Further ahead, the reader would take lines that the writer has yet to fill.
const AHEAD: usize = 2 * LINE;

/// It ends at `end`, and at whatever is not a short record in its turn.
#[derive(Clone)]
pub struct Run {
    next: Base,
    end: usize,
    /// Records are likely to come at least up to this address.
    horizon: usize,
    pub(super) expected: Sequence,
}

impl Run {
    /// The records that start in `range`.
    #[inline(always)]
    pub(super) fn new(base: Base, range: Range<usize>, expected: Sequence) -> Self {
        Self { next: base.ahead(range.start), end: base.pointer(range.end).addr(), horizon: 0, expected }
    }

    /// The offset of the first record that is left.
    #[inline(always)]
    pub(super) fn at(&self, base: Base) -> usize {
        self.next.pointer(0).addr() - base.pointer(0).addr()
    }

    /// So many more fragments are likely. Each one's place shows only in the one before, so their lines are asked for
    /// ahead of need.
    #[inline(always)]
    pub fn expect(&mut self, fragments: usize) {
        self.horizon = self.next.pointer(fragments * record_size(0) as usize).addr();
        self.ask_for(LINE);
    }

    #[inline(always)]
    fn ask_for(&self, ahead: usize) {
        if self.next.pointer(ahead).addr() < self.horizon {
            prefetch(self.next.pointer(ahead));
        }
    }

    /// The header of the next record, or a blank one.
    #[inline(always)]
    fn header(&self) -> Header {
        if self.next.pointer(0).addr() < self.end { Header(self.next.load(0, Acquire)) } else { Header(0) }
    }

    /// The next fragment, if it has that tag, and is a header and a [`SHORT`] payload. It stays.
    #[inline(always)]
    pub fn peek_short(&self, tag: Tag) -> Option<(ShortHeader, &[u8])> {
        let header = self.header();
        if !header.is_inline_for(self.expected, tag) {
            return None;
        }
        let payload = header.len().wrapping_sub(ShortHeader::SIZE);
        if payload > SHORT {
            return None;
        }
        // SAFETY: the sender leaves these bytes alone until a receipt covers them.
        split(unsafe { self.next.bytes(HEADER, ShortHeader::SIZE + payload) })
    }

    /// Passes the fragment just seen.
    ///
    /// # Safety
    /// [`peek_short`](Self::peek_short) has given it, with a payload of that length.
    #[inline(always)]
    pub unsafe fn pass_short(&mut self, payload: usize) {
        self.pass(ShortHeader::SIZE + payload);
    }

    #[inline(always)]
    fn pass(&mut self, len: usize) {
        self.expected.take();
        self.next = self.next.ahead(record_size(len) as usize);
        self.ask_for(AHEAD);
    }

    /// Gives `deliver` each fragment until it breaks, as [`Sink::deliver`](crate::Sink::deliver) would get them.
    #[inline(always)]
    pub fn deliver(&mut self, mut deliver: impl FnMut(Tag, &[u8]) -> ControlFlow<()>) -> ControlFlow<()> {
        loop {
            let header = self.header();
            if !header.is_inline(self.expected, WORTHWHILE) {
                return ControlFlow::Continue(());
            }
            // SAFETY: the sender leaves these bytes alone until a receipt covers them.
            let flow = deliver(header.tag(), unsafe { self.next.bytes(HEADER, header.len()) });
            self.pass(header.len());
            flow?;
        }
    }
}
