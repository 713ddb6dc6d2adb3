//! Copying small elements a cache line at a time, with AVX-512's masked moves and byte permutes.
//!
//! Besides saving instructions, whole-line accesses keep many more lines of a shared ring in flight
//! than word-sized ones do. Masks keep every access off the gaps, which may be another thread's.

use std::arch::x86_64::{
    __m512i, _mm512_mask_permutexvar_epi8, _mm512_mask_storeu_epi8, _mm512_maskz_loadu_epi8,
    _mm512_permutexvar_epi8, _mm512_setzero_si512,
};
use std::mem::transmute;

use super::copy::Direction;
use super::plan::Plan;

const LINE: usize = 64;
const MAX_WINDOWS: usize = 4;
/// Fewer groups than this do not repay aligning the windows.
const ALIGNED_GROUPS: usize = 64;

/// How a group of elements maps to one vector of packed bytes.
#[derive(Debug)]
pub(super) struct Shuffle {
    elements: usize,
    bytes: usize,
    stride: isize,
    windows: Vec<Window>,
}

/// A vector's worth of memory.
#[derive(Clone, Copy, Debug)]
struct Window {
    offset: isize,
    in_memory: u64,
    in_packed: u64,
    /// For each packed byte, where it is in this window.
    gather: [u8; LINE],
    /// The inverse.
    scatter: [u8; LINE],
}

impl Window {
    /// The same bytes as part of one whole line, if they are in one. A move across two costs more, even masked.
    fn aligned(mut self, memory: *mut u8) -> Self {
        let shift = memory.wrapping_offset(self.offset).addr() % LINE;
        if (1..=self.in_memory.leading_zeros() as usize).contains(&shift) {
            self.offset = self.offset.wrapping_sub_unsigned(shift);
            self.in_memory <<= shift;
            self.gather = self.gather.map(|at| at + shift as u8);
            self.scatter.copy_within(..LINE - shift, shift);
        }
        self
    }
}

impl Shuffle {
    /// The largest group that fits, if it takes fewer moves than copying run by run.
    pub fn new(plan: &Plan) -> Option<Self> {
        if plan.size > LINE || !is_x86_feature_detected!("avx512vbmi") {
            return None;
        }
        let mut places = Vec::new();
        let mut moves = 0;
        plan.element.for_each_run(0, &mut |offset, length| {
            places.extend((0..length).map(|byte| offset.wrapping_add_unsigned(byte)));
            moves += length.count_ones().min(2) as usize;
        });
        let shuffle =
            (1..=LINE / plan.size).rev().find_map(|elements| Self::group(plan, &places, elements))?;
        (2 * shuffle.windows.len() <= moves * shuffle.elements).then_some(shuffle)
    }

    fn group(plan: &Plan, places: &[isize], elements: usize) -> Option<Self> {
        let stride = plan.extent.checked_mul(elements as isize)?;
        let shifts = (0..elements as isize).map(|index| index * plan.extent);
        let mut bytes: Vec<(isize, u8)> = shifts
            .flat_map(|shift| places.iter().map(move |place| place.wrapping_add(shift)))
            .zip(0..)
            .collect();
        bytes.sort_unstable();
        let mut windows: Vec<Window> = Vec::new();
        for &(place, lane) in &bytes {
            if windows.last().is_none_or(|window| place.abs_diff(window.offset) >= LINE) {
                windows.push(Window {
                    offset: place,
                    in_memory: 0,
                    in_packed: 0,
                    gather: [0; LINE],
                    scatter: [0; LINE],
                });
            }
            let window = windows.last_mut()?;
            let at = place.abs_diff(window.offset);
            window.in_memory |= 1 << at;
            window.in_packed |= 1 << lane;
            window.gather[lane as usize] = at as u8;
            window.scatter[at] = lane;
        }
        (windows.len() <= MAX_WINDOWS).then_some(Self { elements, bytes: bytes.len(), stride, windows })
    }

    /// Copies as many whole groups as `count` elements hold, and returns how many elements that was.
    ///
    /// # Safety
    /// `memory` must be valid for `count` elements of the plan, and `packed` for their bytes.
    pub unsafe fn copy<D: Direction>(&self, memory: *mut u8, packed: *mut u8, count: usize) -> usize {
        let groups = count / self.elements;
        // SAFETY: the caller's promise; a shuffle exists only where the processor has the features.
        unsafe {
            match self.windows.len() {
                1 => self.groups::<D, 1>(memory, packed, groups),
                2 => self.groups::<D, 2>(memory, packed, groups),
                3 => self.groups::<D, 3>(memory, packed, groups),
                _ => self.groups::<D, MAX_WINDOWS>(memory, packed, groups),
            }
        }
        groups * self.elements
    }

    #[target_feature(enable = "avx512vbmi")]
    unsafe fn groups<D: Direction, const N: usize>(
        &self,
        mut memory: *mut u8,
        mut packed: *mut u8,
        groups: usize,
    ) {
        let windows: [Window; N] = std::array::from_fn(|index| self.windows[index]);
        let is_worth_aligning = groups >= ALIGNED_GROUPS && self.stride % LINE as isize == 0;
        let windows = if is_worth_aligning { windows.map(|window| window.aligned(memory)) } else { windows };
        let (stride, bytes, used) = (self.stride, self.bytes, u64::MAX >> (LINE - self.bytes));
        for _ in 0..groups {
            // SAFETY: the masks select only the bytes of this group, for which the caller vouches.
            unsafe {
                let mut line = if D::PACK {
                    _mm512_setzero_si512()
                } else {
                    _mm512_maskz_loadu_epi8(used, packed.cast())
                };
                for window in &windows {
                    let at = memory.wrapping_offset(window.offset).cast();
                    if D::PACK {
                        let gather = transmute::<[u8; LINE], __m512i>(window.gather);
                        let data = _mm512_maskz_loadu_epi8(window.in_memory, at);
                        line = _mm512_mask_permutexvar_epi8(line, window.in_packed, gather, data);
                    } else {
                        let scatter = transmute::<[u8; LINE], __m512i>(window.scatter);
                        _mm512_mask_storeu_epi8(at, window.in_memory, _mm512_permutexvar_epi8(scatter, line));
                    }
                }
                if D::PACK {
                    _mm512_mask_storeu_epi8(packed.cast(), used, line);
                }
            }
            memory = memory.wrapping_offset(stride);
            packed = packed.wrapping_add(bytes);
        }
    }
}
