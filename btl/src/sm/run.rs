//! The short messages that stand next in a fast box, for a sink to read in one tight loop.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Acquire;

use super::fast_box::Cursor;
use super::header::{HEADER, Header, Sequence};
use crate::Tag;
use crate::copy::WORTHWHILE;
use crate::words::{Base, Words};

/// It ends at `last`, and at whatever is not a short record in its turn.
pub struct Run {
    pub(super) base: Base,
    pub(super) inbox: Cursor,
    pub(super) expected: Sequence,
    pub(super) last: Sequence,
}

impl Run {
    /// Offers `take` the next fragment, as [`Sink::deliver`](crate::Sink::deliver) would. With `None` it stays.
    #[inline(always)]
    pub fn next_if<T>(&mut self, take: impl FnOnce(Tag, &[u8]) -> Option<T>) -> Option<T> {
        let at = self.inbox.at();
        let header = Header(self.base.load(at, Acquire));
        if self.expected == self.last || !header.is_inline(self.expected, WORTHWHILE) {
            return None;
        }
        // SAFETY: the sender leaves these bytes alone until a receipt covers them.
        let taken = take(header.tag(), unsafe { self.base.bytes(at + HEADER, header.len()) })?;
        self.expected.take();
        self.inbox.pass_inline(header.len());
        Some(taken)
    }

    /// Gives `deliver` each fragment until it breaks.
    #[inline(always)]
    pub fn deliver(&mut self, mut deliver: impl FnMut(Tag, &[u8]) -> ControlFlow<()>) -> ControlFlow<()> {
        while let Some(flow) = self.next_if(|tag, bytes| Some(deliver(tag, bytes))) {
            flow?;
        }
        ControlFlow::Continue(())
    }
}
