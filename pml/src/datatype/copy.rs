//! The loops that carry out a copy plan.
//!
//! Every function here needs `memory` to be valid for the bytes that its part of the plan selects,
//! and `packed` for as many adjacent bytes. Addresses in memory wrap, since the base may be null.

use std::mem::MaybeUninit;

use limpid_btl::copy::{plain, short_or};

use super::plan::{Node, Plan, Run, Shape};

/// Structures with at most this many runs are copied one member at a time over a tile of elements,
/// so that each loop has a fixed width.
const TILED_RUNS: usize = 16;
/// The memory that a tile spans, which must stay in the first-level cache.
const TILE_BYTES: usize = 4096;
/// Runs that span so much memory, with so short a stride, are copied in lanes, each of which the processor fetches ahead.
const LANED_SPAN: usize = 192 << 10;
const LANED_STRIDE: usize = 96;
const LANES: usize = 4;
/// The runs that a lane copies at a time.
const TURN: usize = 8;
/// Fewer elements than this do not repay setting up vectors.
#[cfg(target_arch = "x86_64")]
const SHUFFLED_ELEMENTS: usize = 32;

/// Which way bytes move.
pub(super) trait Direction: Sized {
    const PACK: bool;

    /// The source and the destination.
    #[inline(always)]
    fn ends(memory: *mut u8, packed: *mut u8) -> (*const u8, *mut u8) {
        if Self::PACK { (memory, packed) } else { (packed, memory) }
    }

    /// Copies `len` bytes from `skip` on. Not generic, so that the loops are compiled once.
    unsafe fn planned(plan: &Plan, memory: *mut u8, skip: usize, packed: *mut u8, len: usize);
}

pub(super) struct Pack;
pub(super) struct Unpack;

impl Direction for Pack {
    const PACK: bool = true;

    unsafe fn planned(plan: &Plan, memory: *mut u8, skip: usize, packed: *mut u8, len: usize) {
        // SAFETY: the module's contract.
        unsafe { repeat::<Self>(plan, memory, skip, packed, len) }
    }
}

impl Direction for Unpack {
    const PACK: bool = false;

    unsafe fn planned(plan: &Plan, memory: *mut u8, skip: usize, packed: *mut u8, len: usize) {
        // SAFETY: the module's contract.
        unsafe { repeat::<Self>(plan, memory, skip, packed, len) }
    }
}

/// Copies exactly `N` bytes.
#[inline(always)]
unsafe fn exact<D: Direction, const N: usize>(memory: *mut u8, packed: *mut u8, _len: usize) {
    let (from, to) = D::ends(memory, packed);
    // SAFETY: the module's contract; the type has no alignment and admits padding.
    unsafe { to.cast::<MaybeUninit<[u8; N]>>().write(from.cast::<MaybeUninit<[u8; N]>>().read()) }
}

/// Copies from `N` to `2 * N` bytes, as two words that may overlap.
#[inline(always)]
unsafe fn both_ends<D: Direction, const N: usize>(memory: *mut u8, packed: *mut u8, len: usize) {
    let (from, to) = D::ends(memory, packed);
    // SAFETY: the module's contract.
    unsafe { limpid_btl::copy::both_ends::<N>(from, to, len) }
}

/// Copies any number of adjacent bytes.
#[inline(always)]
pub(super) unsafe fn run<D: Direction>(memory: *mut u8, packed: *mut u8, len: usize) {
    let (from, to) = D::ends(memory, packed);
    // SAFETY: the module's contract.
    unsafe { short_or(plain, from, to, len) }
}

/// Evaluates a loop with `$copy` bound to the best way of copying `$length` bytes.
macro_rules! by_length {
    ($length:expr, $copy:ident => $body:expr) => {
        by_length!($length, $copy, $body;
            1 => exact::<D, 1>, 2 => exact::<D, 2>, 3 => exact::<D, 3>, 4 => exact::<D, 4>,
            5..=7 => both_ends::<D, 4>, 8 => exact::<D, 8>, 9..=15 => both_ends::<D, 8>, 16 => exact::<D, 16>,
            17..=32 => both_ends::<D, 16>, 33..=64 => both_ends::<D, 32>, 65..=128 => both_ends::<D, 64>,
            _ => run::<D>)
    };
    ($length:expr, $copy:ident, $body:expr; $($lengths:pat => $function:expr),*) => {
        match $length {
            $($lengths => {
                let $copy = $function;
                $body
            })*
        }
    };
}

/// Copies `count` runs of `length` bytes that are `stride` apart in memory and `step` apart when packed.
unsafe fn strided<D: Direction>(
    mut memory: *mut u8,
    stride: isize,
    mut packed: *mut u8,
    step: usize,
    length: usize,
    count: usize,
) {
    // SAFETY: the module's contract.
    unsafe {
        by_length!(length, copy => for _ in 0..count {
            copy(memory, packed, length);
            memory = memory.wrapping_offset(stride);
            packed = packed.wrapping_add(step);
        })
    }
}

/// As [`strided`], for runs that are packed side by side. Returns how many it has copied, from the first on.
#[inline(never)]
unsafe fn in_lanes<D: Direction>(
    memory: *mut u8,
    stride: isize,
    packed: *mut u8,
    length: usize,
    count: usize,
) -> usize {
    // An odd number of turns keeps the lanes from competing for the same sets of the cache.
    let lane = ((count / LANES / TURN - 1) | 1) * TURN;
    // SAFETY: the module's contract; every lane ends before `count`.
    unsafe {
        by_length!(length, copy => for turn in (0..lane).step_by(TURN) {
            for first in (0..LANES).map(|index| index * lane + turn) {
                let (memory, packed) = (memory.wrapping_offset(stride * first as isize), packed.add(length * first));
                (0..TURN).for_each(|run| copy(memory.wrapping_offset(stride * run as isize), packed.add(length * run), length));
            }
        })
    }
    LANES * lane
}

/// Copies `count` whole elements.
unsafe fn whole<D: Direction>(plan: &Plan, memory: *mut u8, packed: *mut u8, count: usize) {
    #[cfg(target_arch = "x86_64")]
    if count >= SHUFFLED_ELEMENTS
        && let Some(shuffle) = plan.shuffle.get_or_init(|| super::shuffle::Shuffle::new(plan))
    {
        // SAFETY: the module's contract, split in two.
        unsafe {
            let done = shuffle.copy::<D>(memory, packed, count);
            let memory = memory.wrapping_offset(plan.extent.wrapping_mul(done as isize));
            return by_runs::<D>(plan, memory, packed.add(done * plan.size), count - done);
        }
    }
    // SAFETY: the module's contract.
    unsafe { by_runs::<D>(plan, memory, packed, count) }
}

unsafe fn by_runs<D: Direction>(plan: &Plan, memory: *mut u8, packed: *mut u8, count: usize) {
    let (body, stride) = (&plan.element, plan.extent);
    let at = |index: usize| memory.wrapping_offset(stride.wrapping_mul(index as isize));
    // SAFETY: the module's contract; each body's packed bytes follow the last one's.
    unsafe {
        if body.is_run() {
            let (run_at, size) = (|index| at(index).wrapping_offset(body.offset), body.size);
            let is_long =
                stride.unsigned_abs() <= LANED_STRIDE && stride.unsigned_abs() * count >= LANED_SPAN;
            let done = if is_long { in_lanes::<D>(run_at(0), stride, packed, size, count) } else { 0 };
            return strided::<D>(run_at(done), stride, packed.add(done * size), size, size, count - done);
        }
        let tile = TILE_BYTES / stride.unsigned_abs().clamp(1, 128);
        if count >= 4 && body.size <= 512 && body.runs().is_some_and(|runs| runs <= TILED_RUNS) {
            for first in (0..count).step_by(tile) {
                let (count, mut packed) = (tile.min(count - first), packed.add(first * body.size));
                body.for_each_run(0, &mut |offset, length| {
                    strided::<D>(at(first).wrapping_offset(offset), stride, packed, body.size, length, count);
                    packed = packed.add(length);
                });
            }
        } else {
            (0..count)
                .for_each(|index| part::<D>(body, at(index), 0, packed.add(index * body.size), body.size));
        }
    }
}

/// Splits `len` bytes from `skip` on, in a stream of items of `size` bytes, into the part of an
/// item at either end and the whole items between. Both callbacks get an item's index and the
/// bytes done so far; `partial` also gets its own skip and length, and `whole` a count.
#[inline(always)]
fn split(
    size: usize,
    skip: usize,
    len: usize,
    partial: impl Fn(usize, usize, usize, usize),
    whole: impl FnOnce(usize, usize, usize),
) {
    let (mut index, inside) = if skip < size { (0, skip) } else { (skip / size, skip % size) };
    let mut done = 0;
    if inside > 0 {
        done = len.min(size - inside);
        partial(index, 0, inside, done);
        index += 1;
    }
    if len - done >= size {
        let count = (len - done) / size;
        whole(index, done, count);
        (index, done) = (index + count, done + count * size);
    }
    if done < len {
        partial(index, done, 0, len - done);
    }
}

/// Copies `len` bytes from `skip` on, of successive elements.
unsafe fn repeat<D: Direction>(plan: &Plan, memory: *mut u8, skip: usize, packed: *mut u8, len: usize) {
    let (body, stride) = (&plan.element, plan.extent);
    let at = |index: usize| memory.wrapping_offset(stride.wrapping_mul(index as isize));
    // SAFETY: the module's contract; `split` stays inside the range.
    unsafe {
        split(
            body.size,
            skip,
            len,
            |index, done, skip, len| part::<D>(body, at(index), skip, packed.add(done), len),
            |index, done, count| whole::<D>(plan, at(index), packed.add(done), count),
        );
    }
}

/// Copies `len` bytes from `skip` on, of runs of one length.
unsafe fn blocks<D: Direction>(
    length: usize,
    offsets: &[isize],
    memory: *mut u8,
    skip: usize,
    packed: *mut u8,
    len: usize,
) {
    // SAFETY: the module's contract; `split` stays inside the range.
    unsafe {
        split(
            length,
            skip,
            len,
            |index, done, skip, len| {
                run::<D>(memory.wrapping_offset(offsets[index]).wrapping_add(skip), packed.add(done), len);
            },
            |index, done, count| {
                let mut packed = packed.add(done);
                by_length!(length, copy => for offset in &offsets[index..index + count] {
                    copy(memory.wrapping_offset(*offset), packed, length);
                    packed = packed.add(length);
                })
            },
        );
    }
}

/// Copies `len` bytes from `skip` on, of runs of differing lengths.
unsafe fn ragged<D: Direction>(runs: &[Run], memory: *mut u8, skip: usize, packed: *mut u8, len: usize) {
    let end = skip + len;
    let first = if skip == 0 { 0 } else { runs.partition_point(|run| run.start <= skip) - 1 };
    for piece in runs[first..].iter().take_while(|run| run.start < end) {
        let (from, to) = (piece.start.max(skip), (piece.start + piece.length).min(end));
        let memory = memory.wrapping_offset(piece.offset).wrapping_add(from - piece.start);
        // SAFETY: the module's contract; the piece is clipped to the range.
        unsafe { run::<D>(memory, packed.add(from - skip), to - from) };
    }
}

/// Copies `len` of a node's bytes from `skip` on.
unsafe fn part<D: Direction>(node: &Node, memory: *mut u8, skip: usize, packed: *mut u8, len: usize) {
    let memory = memory.wrapping_offset(node.offset);
    // SAFETY: the module's contract; each piece is clipped to the range.
    unsafe {
        match &node.shape {
            Shape::Run => {
                let (from, to) = D::ends(memory.wrapping_add(skip), packed);
                plain(from, to, len);
            }
            Shape::Repeat(plan) => repeat::<D>(plan, memory, skip, packed, len),
            Shape::Blocks { length, offsets } => blocks::<D>(*length, offsets, memory, skip, packed, len),
            Shape::Runs(runs) => ragged::<D>(runs, memory, skip, packed, len),
            Shape::List(parts) => {
                let (first, end) = (parts.partition_point(|(start, _)| *start <= skip) - 1, skip + len);
                for (start, piece) in parts[first..].iter().take_while(|(start, _)| *start < end) {
                    let (from, to) = (skip.max(*start), (start + piece.size).min(end));
                    part::<D>(piece, memory, from - start, packed.add(from - skip), to - from);
                }
            }
        }
    }
}
