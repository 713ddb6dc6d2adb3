//! Writing a collective's results. Where they cannot stay in the caches anyway, stores that go straight to memory
//! are twice as fast, and leave the caches to the data that is still to be read.

use limpid_btl::copy::{self, LINE};
use limpid_pml::datatype::Buffer;

use super::packed::Bytes;
use super::team::fits;
use crate::Result;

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

/// Empties the start of `shared` into `out`, and fills it again from `next`, a line at a time. All lie apart.
pub(super) fn relay(next: Bytes, shared: Bytes, out: Bytes) {
    let mut done = 0;
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        done = next.len().min(out.len()) / LINE * LINE;
        // SAFETY: the processor has AVX, and the parts are equally long.
        unsafe { relay_lines(next.part(0..done), shared.part(0..done), out.part(0..done)) };
    }
    shared.part(done..out.len()).take_over(&out.buffer(), done);
    shared.part(done..next.len()).pack(&next.buffer(), done);
}

/// # Safety
/// The three are equally long, by a multiple of [`LINE`].
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn relay_lines(next: Bytes, shared: Bytes, out: Bytes) {
    use std::arch::x86_64::{_mm256_loadu_si256, _mm256_storeu_si256};
    let line = |line: usize| {
        for at in [line * LINE, line * LINE + LINE / 2] {
            // SAFETY: the caller's promise, and the one made to `Bytes::new`.
            unsafe {
                let [next, shared, out] = [next, shared, out].map(|bytes| bytes.start().add(at).cast());
                _mm256_storeu_si256(out, _mm256_loadu_si256(shared));
                _mm256_storeu_si256(shared, _mm256_loadu_si256(next));
            }
        }
    };
    // Two lanes keep more lines on their way from the other core.
    let lines = shared.len() / LINE;
    (0..lines / 2).for_each(|first| [first, first + lines / 2].into_iter().for_each(line));
    (lines / 2 * 2..lines).for_each(line);
}
