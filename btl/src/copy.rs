//! Copying through memory that two cores use in turns.
//!
//! An AMD processor moves a line between cores quickly as long as each of them writes it. Once a core has only
//! read it, the next writer pays several times as much. So a reader writes to each line that it has read.

use std::mem::MaybeUninit;

pub const LINE: usize = 64;
pub const SHORT: usize = 32;
pub(crate) const PAGE: usize = 4096;

/// So many bytes and their source outgrow a core's share of the last-level cache.
pub const UNCACHED: usize = 8 << 20;
/// Shorter copies gain nothing from [`hand_over`] and [`take_over`].
pub const WORTHWHILE: usize = 512;
/// What a fragment of that size may hold besides the bytes that are copied out of it.
#[cfg(target_arch = "x86_64")]
const LONGEST_HEADER: usize = 2 * LINE;
/// Below this, a string move's start-up costs more than it saves.
#[cfg(target_arch = "x86_64")]
const STRING_MOVE: usize = 2048;

/// Copies from `N` to `2 * N` bytes, as two words that may overlap.
///
/// # Safety
/// As for [`std::ptr::copy`].
#[inline(always)]
pub unsafe fn both_ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise; both words are inside the `len` bytes, and admit padding.
    unsafe {
        let head = from.cast::<MaybeUninit<[u8; N]>>().read();
        let tail = from.add(len - N).cast::<MaybeUninit<[u8; N]>>().read();
        to.cast::<MaybeUninit<[u8; N]>>().write(head);
        to.add(len - N).cast::<MaybeUninit<[u8; N]>>().write(tail);
    }
}

/// As [`both_ends`], but the length `USUAL` is copied to addresses that do not depend on `len`.
///
/// A message's length comes from another core, late. A program that reads the bytes would otherwise run ahead of a
/// store whose address is not known yet, and its work would be thrown away.
///
/// # Safety
/// As for [`both_ends`].
#[inline(always)]
unsafe fn word_or_ends<const USUAL: usize, const N: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { if len == USUAL { both_ends::<USUAL>(from, to, USUAL) } else { both_ends::<N>(from, to, len) } }
}

/// Copies up to [`SHORT`] bytes with no call.
///
/// # Safety
/// As for [`std::ptr::copy`].
#[inline(always)]
pub unsafe fn short(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise; each arm has the length that it needs.
    unsafe {
        if len == 8 {
            both_ends::<8>(from, to, 8);
        } else if len > 16 {
            word_or_ends::<32, 16>(from, to, len);
        } else if len > 8 {
            word_or_ends::<16, 8>(from, to, len);
        } else if len >= 4 {
            word_or_ends::<4, 4>(from, to, len);
        } else if len >= 2 {
            word_or_ends::<2, 2>(from, to, len);
        } else if len == 1 {
            both_ends::<1>(from, to, 1);
        }
    }
}

/// Copies by [`short`] if it can, and otherwise by `long`.
///
/// # Safety
/// As for both.
#[inline(always)]
pub unsafe fn short_or(long: unsafe fn(*const u8, *mut u8, usize), from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { if len <= SHORT { short(from, to, len) } else { long(from, to, len) } }
}

/// Whether a string move between these addresses, as the C library and the kernel make, would be over ten times slower
/// than usual. It is on AMD's Zen where the target lies just past the source's place in a page, as `malloc`'s long
/// blocks lie past aligned ones.
#[inline]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn stalls_string_move(from: usize, to: usize) -> bool {
    #[cfg(target_arch = "x86_64")]
    return (1..LINE / 2).contains(&(to.wrapping_sub(from) % PAGE)) && x86::favours_writers();
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Copies within what this core alone uses.
///
/// # Safety
/// As for [`std::ptr::copy`].
#[inline]
pub unsafe fn plain(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if len >= STRING_MOVE
        && stalls_string_move(from.addr(), to.addr())
        && from.addr().abs_diff(to.addr()) >= len
    {
        // SAFETY: the caller's promise, the ranges lie apart, and the processor has AVX2.
        return unsafe { x86::copy::<false>(from, to, len, 0) };
    }
    // SAFETY: the caller's promise.
    unsafe { std::ptr::copy(from, to, len) }
}

/// Copies into lines that another core may have in its cache.
///
/// On most processors a string move can overwrite whole lines without fetching them. C libraries differ in when they
/// use it.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(never)]
pub unsafe fn hand_over(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if len >= STRING_MOVE {
        if x86::is_before_zen4() || stalls_string_move(from.addr(), to.addr()) {
            // SAFETY: the caller's promise, and the processor has AVX2.
            return unsafe { x86::copy::<false>(from, to, len, 0) };
        }
        // SAFETY: the caller's promise, and the ABI keeps the direction flag clear.
        return unsafe {
            std::arch::asm!("rep movsb", inout("rsi") from => _, inout("rdi") to => _, inout("rcx") len => _,
                options(nostack, preserves_flags));
        };
    }
    // SAFETY: the caller's promise.
    unsafe { std::ptr::copy_nonoverlapping(from, to, len) }
}

/// Copies out of lines that another core will write again, and [`touch`]es them on the way.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`], and as for [`touch`].
#[inline(never)]
pub unsafe fn take_over(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { pull::<true>(from, to, len) }
}

/// Copies out of lines that another core has written. Unless this core will write them next, it `TOUCHES` them.
///
/// # Safety
/// As for [`take_over`].
#[inline(always)]
pub unsafe fn pull<const TOUCHES: bool>(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if len >= WORTHWHILE - LONGEST_HEADER && x86::favours_writers() {
        let ahead = if x86::is_before_zen4() { PAGE / 4 } else { PAGE };
        // SAFETY: the caller's promise, and the processor has AVX2.
        return unsafe { x86::copy::<TOUCHES>(from, to, len, ahead) };
    }
    // SAFETY: the caller's promise.
    unsafe { std::ptr::copy_nonoverlapping(from, to, len) }
}

/// Copies with stores that go straight to memory, and are ordered before any later one. That is faster where the
/// target cannot stay in the caches anyway, and leaves them to what is still to be read. Where `from` is shared, it
/// `TOUCHES` its lines.
///
/// # Safety
/// As for [`take_over`].
#[inline(never)]
pub unsafe fn stream<const TOUCHES: bool>(from: *const u8, to: *mut u8, len: usize) {
    let head = to.align_offset(LINE).min(len);
    let mut done = head;
    // SAFETY: the caller's promise; the processor has AVX2, and the middle part is whole lines of the target.
    unsafe {
        std::ptr::copy_nonoverlapping(from, to, head);
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            done += (len - head) / LINE * LINE;
            x86::stream::<TOUCHES>(from.add(head), to.add(head), done - head);
        }
        std::ptr::copy_nonoverlapping(from.add(done), to.add(done), len - done);
    }
}

/// Writes a byte of each line that has just been read back to its place.
///
/// # Safety
/// The bytes are mapped for writing, and no other thread or process changes them meanwhile.
#[inline]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub unsafe fn touch(start: *const u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if x86::favours_writers() {
        // SAFETY: the caller's promise.
        (0..len).step_by(LINE).for_each(|at| unsafe { x86::rewrite(start.add(at)) });
    }
}

/// Starts to fetch each page of a range that is about to be copied. The processor's own prefetching stops at the
/// end of a page, and would wait there for the next one's address and first lines.
#[inline]
pub fn foresee(start: *const u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if x86::is_before_zen4() {
        return;
    }
    for page in (start.addr().next_multiple_of(PAGE)..start.addr() + len).step_by(PAGE) {
        (0..4).for_each(|line| prefetch(start.with_addr(page + line * LINE)));
    }
}

/// Starts to fetch the line that holds `byte`.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn prefetch(byte: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch of any address is harmless.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(byte.cast())
    }
}

/// Starts to fetch a line for writing. It may not take one that this core has only read from the other cores.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn ask_to_own<T>(word: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect but on the caches, and a processor that lacks this one ignores it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) word, options(nostack, preserves_flags, readonly));
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        __m256i, _mm_sfence, _mm256_loadu_si256, _mm256_storeu_si256, _mm256_stream_si256,
    };

    use super::{LINE, prefetch};

    /// The shortest copies that ask ahead, and that run in lanes.
    const MIDDLING: usize = 2 << 10;
    const LONG: usize = 20 << 10;
    const LANES: usize = 4;

    /// Only AMD has SSE4a.
    #[inline]
    pub fn favours_writers() -> bool {
        is_x86_feature_detected!("sse4a") && is_x86_feature_detected!("avx2")
    }

    /// These have a slow string move, and gain little from being asked far ahead.
    #[inline]
    pub fn is_before_zen4() -> bool {
        favours_writers() && !is_x86_feature_detected!("avx512f")
    }

    /// # Safety
    /// As for [`touch`](super::touch).
    #[inline(always)]
    pub unsafe fn rewrite(byte: *const u8) {
        // SAFETY: the byte keeps its value, so to the program this is a read.
        unsafe {
            std::arch::asm!("mov byte ptr [{}], {}", in(reg) byte, in(reg_byte) *byte,
                options(nostack, preserves_flags, readonly));
        }
    }

    /// Lines come no faster than they are asked for, so a short copy asks for those `ahead` by so many bytes. A long
    /// one runs in several lanes, each of which the processor fetches ahead.
    ///
    /// # Safety
    /// As for [`pull`](super::pull), with at least a line to copy.
    #[target_feature(enable = "avx2")]
    pub unsafe fn copy<const TOUCHES: bool>(from: *const u8, to: *mut u8, len: usize, ahead: usize) {
        // SAFETY: the caller's promise; each line is inside the `len` bytes.
        let line = |at: usize| unsafe {
            let (from, to) = (from.add(at).cast::<__m256i>(), to.add(at).cast::<__m256i>());
            let halves = (_mm256_loadu_si256(from), _mm256_loadu_si256(from.add(1)));
            _mm256_storeu_si256(to, halves.0);
            _mm256_storeu_si256(to.add(1), halves.1);
            if TOUCHES {
                rewrite(from.cast());
            }
        };
        line(0);
        // The stores are aligned from here on.
        let mut start = LINE - to.addr() % LINE;
        if (MIDDLING..LONG).contains(&len) && ahead > 0 {
            (LINE..ahead.min(len)).step_by(LINE).for_each(|at| prefetch(from.wrapping_add(at)));
            while start + ahead < len {
                prefetch(from.wrapping_add(start + ahead));
                line(start);
                start += LINE;
            }
        } else if len >= LONG {
            // An odd number of lines keeps the lanes from competing for the same sets of the cache.
            let lane = (((len - start) / LINE / LANES - 1) | 1) * LINE;
            for at in (start..start + lane).step_by(LINE) {
                (0..LANES).for_each(|index| line(at + index * lane));
            }
            start += LANES * lane;
        }
        (start..len - LINE).step_by(LINE).for_each(line);
        line(len - LINE);
    }

    /// # Safety
    /// As for [`stream`](super::stream), with a target of whole lines.
    #[target_feature(enable = "avx2")]
    pub unsafe fn stream<const TOUCHES: bool>(from: *const u8, to: *mut u8, len: usize) {
        let touches = TOUCHES && favours_writers();
        for line in (0..len).step_by(LINE) {
            // SAFETY: the caller's promise.
            unsafe {
                for at in [line, line + LINE / 2] {
                    _mm256_stream_si256(to.add(at).cast(), _mm256_loadu_si256(from.add(at).cast()));
                }
                if touches {
                    rewrite(from.add(line));
                }
            }
        }
        _mm_sfence();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_copy_is_exact_where_a_string_move_would_stall_even_if_the_ranges_overlap() {
        let pattern: Vec<u8> = (0..20 * PAGE).map(|at| (at % 251) as u8).collect();
        for distance in [1, 16, PAGE + 31, 9 * PAGE + 16] {
            for len in [PAGE, PAGE + 77, 8 * PAGE + 5] {
                let (mut copied, mut model) = (pattern.clone(), pattern.clone());
                let start = copied.as_mut_ptr();
                // SAFETY: both ranges are inside the vector.
                unsafe { plain(start, start.add(distance), len) };
                model.copy_within(..len, distance);
                assert_eq!(copied, model);
            }
        }
    }

    #[test]
    fn copies_are_exact_at_every_length_and_alignment() {
        let pattern: Vec<u8> = (0..34_000).map(|at| (at % 251 + 1) as u8).collect();
        for copy in [plain, hand_over, take_over, pull::<false>, stream::<true>] {
            let long = (4000..33_000).step_by(277);
            let lengths = (380..600).chain(2040..2120).chain(long);
            let short = (0..290).flat_map(|len| (0..LINE).map(move |by| (len, by)));
            for (len, shift) in short.chain(lengths.flat_map(|len| [0, 1, 33, 63].map(|by| (len, by)))) {
                let (mut from, mut to) = (pattern.clone(), vec![0; len + 2 * LINE]);
                // SAFETY: both ranges are inside their vectors.
                unsafe { short_or(copy, from.as_mut_ptr().add(7), to.as_mut_ptr().add(shift), len) };
                assert_eq!(to[shift..][..len], pattern[7..][..len]);
                assert!(to[..shift].iter().chain(&to[shift + len..]).all(|&byte| byte == 0));
                assert_eq!(from, pattern);
            }
        }
    }
}
