//! Writing a collective's results. Where they cannot stay in the caches anyway, stores that go straight to memory
//! are twice as fast, and leave the caches to the data that is still to be read.

use limpid_btl::copy;
use limpid_pml::datatype::Buffer;

use super::packed::Bytes;
use crate::Result;
use crate::error::fits;

/// What the last-level caches of a server cannot be expected to keep: for each rank, and in any case.
const CACHE_EACH: usize = 2 << 20;
const LEAST_CACHE: usize = 16 << 20;
/// A shorter copy would spend its time on the fence that ends a stream.
const LEAST_STREAM: usize = 4 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stores {
    Cached,
    Streamed,
}

impl Stores {
    /// For so many ranks of a node, whose buffers together hold so many blocks of `len` bytes.
    #[inline(always)]
    pub fn suiting(ranks: usize, blocks: usize, len: usize) -> Self {
        let outgrows = || len.saturating_mul(blocks) >= (ranks * CACHE_EACH).max(LEAST_CACHE);
        if len >= LEAST_STREAM && outgrows() { Self::Streamed } else { Self::Cached }
    }

    /// As [`Bytes::unpack`].
    #[inline(always)]
    pub fn unpack(self, from: Bytes, into: &Buffer, offset: usize) {
        match self.target(from, into, offset) {
            Some(into) => stream::<false>(from, into),
            None => from.unpack(into, offset),
        }
    }

    /// As [`Bytes::take_over`].
    #[inline(always)]
    pub fn take_over(self, from: Bytes, into: &Buffer, offset: usize) {
        match self.target(from, into, offset) {
            Some(into) => stream::<true>(from, into),
            None => from.take_over(into, offset),
        }
    }

    /// What a rank would send to itself.
    #[inline(always)]
    pub fn copy(self, send: &Buffer, receive: &Buffer) -> Result<()> {
        if let Some(from) = Bytes::of(send)
            && let Some(into) = self.target(from, receive, 0)
            && from.start().addr().abs_diff(into.start().addr()) >= from.len()
        {
            stream::<false>(from, into);
        } else {
            receive.copy_from(send);
        }
        fits(send.len(), receive.len())
    }

    /// Where in `into` to stream all of `from`, if anywhere.
    #[inline(always)]
    fn target(self, from: Bytes, into: &Buffer, offset: usize) -> Option<Bytes> {
        let end = offset + from.len();
        (self == Self::Streamed && from.len() >= LEAST_STREAM && end <= into.len()).then_some(())?;
        Some(Bytes::of(into)?.part(offset..end))
    }
}

/// As [`copy::stream`], between equally many bytes that lie apart.
#[inline(always)]
pub(super) fn stream<const TAKES_OVER: bool>(from: Bytes, into: Bytes) {
    // SAFETY: the promise made to `Bytes::new`. Shared lines are mapped for writing.
    unsafe { copy::stream::<TAKES_OVER>(from.start(), into.start(), from.len().min(into.len())) }
}
