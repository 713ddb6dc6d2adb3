//! Writing a collective's results. Where they cannot stay in the caches anyway, stores that go straight to memory
//! are twice as fast, and leave the caches to the data that is still to be read.

use limpid_btl::copy::{LINE, touch};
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

/// Copies between bytes that lie apart, with stores that go straight to memory and are ordered before any later one.
/// With `TAKES_OVER`, `from` is shared memory, whose lines are [`touch`]ed.
#[inline(never)]
pub(super) fn stream<const TAKES_OVER: bool>(from: Bytes, into: Bytes) {
    let head = into.start().align_offset(LINE).min(into.len());
    let lines = head..head + (into.len() - head) / LINE * LINE;
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        for end in [0..head, lines.end..into.len()] {
            into.part(end.clone()).copy_from(from.part(end));
        }
        // SAFETY: the processor has AVX, and these are whole lines of `into`.
        return unsafe { stream_lines::<TAKES_OVER>(from.part(lines.clone()), into.part(lines)) };
    }
    into.copy_from(from)
}

/// # Safety
/// The two are equally long, and `into` is made of whole cache lines.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn stream_lines<const TAKES_OVER: bool>(from: Bytes, into: Bytes) {
    use std::arch::x86_64::{_mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};
    for line in (0..into.len()).step_by(LINE) {
        // SAFETY: the caller's promise, and the one made to `Bytes::new`. Shared lines are mapped for writing.
        unsafe {
            for at in [line, line + LINE / 2] {
                _mm256_stream_si256(
                    into.start().add(at).cast(),
                    _mm256_loadu_si256(from.start().add(at).cast()),
                );
            }
            if TAKES_OVER {
                touch(from.start().add(line), 1);
            }
        }
    }
    _mm_sfence();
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
    for at in (0..shared.len()).step_by(LINE / 2) {
        // SAFETY: the caller's promise, and the one made to `Bytes::new`.
        unsafe {
            let [next, shared, out] = [next, shared, out].map(|bytes| bytes.start().add(at).cast());
            _mm256_storeu_si256(out, _mm256_loadu_si256(shared));
            _mm256_storeu_si256(shared, _mm256_loadu_si256(next));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_exact_at_every_length_and_alignment() {
        let pattern: Vec<u8> = (0..300).map(|at| (at % 251 + 1) as u8).collect();
        for (len, shift) in (0..290).flat_map(|len| (0..LINE).map(move |shift| (len, shift))) {
            let (mut from, mut into) = (pattern.clone(), vec![0; len + 2 * LINE]);
            // SAFETY: both ranges are inside their vectors, which outlive the copy.
            unsafe {
                stream::<true>(
                    Bytes::new(from[7..].as_mut_ptr(), len),
                    Bytes::new(into[shift..].as_mut_ptr(), len),
                )
            };
            assert_eq!(into[shift..][..len], pattern[7..][..len]);
            assert!(into[..shift].iter().chain(&into[shift + len..]).all(|&byte| byte == 0));
            assert_eq!(from, pattern);
        }
    }
}
