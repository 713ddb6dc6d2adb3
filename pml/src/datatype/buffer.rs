//! A caller's memory, seen as a stream of packed bytes.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

use limpid_btl::copy::{WORTHWHILE, foresee, hand_over, pull, short_or, stream, take_over, touch};

use super::copy::{self, Direction, Pack, Unpack};
use super::plan::Plan;
use super::{Datatype, Kind};

/// A longer stream and its fragments together outgrow a core's own cache.
const CACHED: usize = 512 << 10;

/// A caller's memory, seen as a stream of packed bytes that can be read or written at any offset.
#[derive(Clone, Debug)]
pub struct Buffer {
    base: *mut u8,
    len: usize,
    /// Absent when the stream is the `len` bytes at `base`.
    plan: Option<Arc<Plan>>,
}

/// Packed bytes on their way, few enough to stay in the first-level cache.
#[repr(align(64))]
struct Stage([MaybeUninit<u8>; 8 << 10]);

// SAFETY: whoever makes a buffer vouches for its memory on whichever thread uses it.
unsafe impl Send for Buffer {}
// SAFETY: the description never changes through a shared reference.
unsafe impl Sync for Buffer {}

impl Default for Buffer {
    #[inline]
    fn default() -> Self {
        Self { base: ptr::dangling_mut(), len: 0, plan: None }
    }
}

impl Buffer {
    /// `count` elements at `base`, which is null when the type holds absolute addresses.
    ///
    /// # Safety
    /// Whenever this buffer or a clone is packed, the bytes that the type selects must be valid
    /// for reads; whenever it is unpacked, for writes. [`Datatype::packed_size`] must accept `count`.
    #[inline]
    pub unsafe fn new(base: *mut u8, count: usize, datatype: &Datatype) -> Self {
        match datatype.0 {
            Kind::Predefined(which) if !which.is_padded() => {
                Self { base, len: count * which.size(), plan: None }
            }
            _ => Self::planned(base, count, &datatype.typemap().plan),
        }
    }

    /// `len` adjacent bytes.
    ///
    /// # Safety
    /// As for [`Self::new`].
    #[inline]
    pub unsafe fn bytes(base: *mut u8, len: usize) -> Self {
        Self { base, len, plan: None }
    }

    fn planned(base: *mut u8, count: usize, plan: &Arc<Plan>) -> Self {
        let len = count * plan.size;
        if len == 0 || plan.element.is_run() && (count == 1 || plan.extent == plan.size as isize) {
            Self { base: base.wrapping_offset(plan.element.offset), len, plan: None }
        } else {
            Self { base, len, plan: Some(plan.clone()) }
        }
    }

    /// As `*self = other`, which would take a detour over the stack.
    #[inline(always)]
    pub fn assign(&mut self, other: Self) {
        (self.base, self.len) = (other.base, other.len);
        self.plan = other.plan;
    }

    /// Lets go of the plan, which may be large, in a buffer that is not used again.
    #[inline(always)]
    pub(crate) fn forget_datatype(&mut self) {
        if self.plan.is_some() {
            std::hint::cold_path();
            *self = Self::default();
        }
    }

    /// The length of the packed stream in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the stream has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Shortens the stream to at most `len` bytes.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// The stream's address, if it lies in memory as it is. An empty stream's may be null.
    #[inline]
    pub fn contiguous(&self) -> Option<*mut u8> {
        self.plan.is_none().then_some(self.base)
    }

    /// The stream's address, if it lies in memory as it is and has room for `len` bytes.
    #[inline(always)]
    pub fn plain_room(&self, len: usize) -> Option<*mut u8> {
        self.contiguous().filter(|_| len <= self.len)
    }

    /// The `len` bytes before `offset` will be copied after the present chunk.
    #[inline]
    fn foresee(&self, offset: usize, len: usize) {
        if let Some(start) = self.contiguous().filter(|_| self.len > CACHED) {
            foresee(start.wrapping_add(offset.saturating_sub(len)), len.min(offset));
        }
    }

    /// Fills `into` from the stream at `offset`.
    ///
    /// # Panics
    /// If the stream ends too soon.
    #[inline]
    pub fn pack(&self, offset: usize, into: &mut [u8]) {
        self.check(offset, into.len());
        // SAFETY: the range is inside the stream, and the slice is ours to write.
        unsafe { self.pack_raw(offset, into.as_mut_ptr(), into.len()) }
    }

    /// The whole stream.
    pub fn packed(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.len());
        // SAFETY: the vector has room for the stream, which then fills it.
        unsafe {
            self.pack_raw(0, bytes.as_mut_ptr(), self.len());
            bytes.set_len(self.len());
        }
        bytes
    }

    /// As [`Self::pack`], into memory that another core will read.
    #[inline]
    pub fn hand_over(&self, offset: usize, into: &mut [u8]) {
        let Some(start) = self.contiguous().filter(|_| into.len() >= WORTHWHILE) else {
            return self.pack(offset, into);
        };
        self.check(offset, into.len());
        self.foresee(offset, into.len());
        // SAFETY: the range is inside the stream, and the slice is ours to write.
        unsafe { hand_over(start.add(offset), into.as_mut_ptr(), into.len()) }
    }

    /// Writes `from` to the stream at `offset`.
    ///
    /// # Panics
    /// If the stream ends too soon.
    #[inline]
    pub fn unpack(&self, offset: usize, from: &[u8]) {
        self.check(offset, from.len());
        // SAFETY: the range is inside the stream, and the slice is readable.
        unsafe { self.unpack_raw(offset, from.as_ptr(), from.len()) }
    }

    /// Writes as much of `from` as the stream has room for, from a fragment that another core will write again.
    ///
    /// # Safety
    /// `from` lies in writable memory.
    #[inline(always)]
    pub unsafe fn take_over(&self, offset: usize, from: &[u8]) {
        let len = from.len().min(self.len.saturating_sub(offset));
        // SAFETY: the range is inside the stream, and the caller vouches for the slice.
        unsafe {
            match &self.plan {
                None => short_or(take_over, from.as_ptr(), self.base.wrapping_add(offset), len),
                Some(plan) => Self::take_over_planned(plan, self.base, offset, &from[..len]),
            }
        }
    }

    /// As [`Self::take_over`], for one of several chunks. The fragment needs no touching if it `is_kept`. A long
    /// stream is written past the caches if more is coming than they could hold, which `is_flood` says.
    ///
    /// # Safety
    /// As for [`Self::take_over`].
    #[inline]
    pub unsafe fn take_chunk(&self, offset: usize, from: &[u8], is_kept: bool, is_flood: bool) {
        let len = from.len().min(self.len.saturating_sub(offset));
        let is_streamed = self.len > CACHED && is_flood;
        self.foresee(offset, if is_streamed { 0 } else { len });
        let target = self.contiguous().filter(|_| len > 0).map(|start| start.wrapping_add(offset));
        // SAFETY: the range is inside the stream or empty, and the caller vouches for the slice.
        unsafe {
            match (target, is_kept) {
                (Some(to), true) if is_streamed => stream::<false>(from.as_ptr(), to, len),
                (Some(to), false) if is_streamed => stream::<true>(from.as_ptr(), to, len),
                (Some(to), true) => pull::<false>(from.as_ptr(), to, len),
                (Some(to), false) => pull::<true>(from.as_ptr(), to, len),
                (None, true) if len > 0 => self.unpack_raw(offset, from.as_ptr(), len),
                (None, _) => self.take_over(offset, from),
            }
        }
    }

    #[inline(never)]
    unsafe fn take_over_planned(plan: &Plan, base: *mut u8, offset: usize, from: &[u8]) {
        if !from.is_empty() {
            // SAFETY: as in `take_over`; unpacking only reads `from`.
            unsafe {
                Unpack::planned(plan, base, offset, from.as_ptr().cast_mut(), from.len());
                touch(from.as_ptr(), from.len());
            }
        }
    }

    /// [`Self::pack`] with no check, into memory that need not be initialised.
    ///
    /// # Safety
    /// The range must be inside the stream, and `into` valid for `len` bytes of writes.
    #[inline]
    pub unsafe fn pack_raw(&self, offset: usize, into: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.transfer::<Pack>(offset, into, len) }
    }

    /// [`Self::unpack`] with no check.
    ///
    /// # Safety
    /// The range must be inside the stream, and `from` valid for `len` bytes of reads.
    #[inline]
    pub unsafe fn unpack_raw(&self, offset: usize, from: *const u8, len: usize) {
        // SAFETY: the caller's promise; unpacking only reads `from`.
        unsafe { self.transfer::<Unpack>(offset, from.cast_mut(), len) }
    }

    /// Writes the stream of `source` to this one, as far as the shorter goes.
    #[inline]
    pub fn copy_from(&self, source: &Self) {
        let len = self.len.min(source.len);
        // SAFETY: both streams have `len` bytes, and a contiguous one is valid at its address.
        unsafe {
            match (self.contiguous(), source.contiguous()) {
                (_, Some(from)) => self.unpack_raw(0, from, len),
                (Some(into), None) => source.pack_raw(0, into, len),
                (None, None) => self.relay(source, len),
            }
        }
    }

    fn relay(&self, source: &Self, len: usize) {
        let Stage(stage) = &mut Stage([MaybeUninit::uninit(); _]);
        for offset in (0..len).step_by(stage.len()) {
            let part = stage.len().min(len - offset);
            // SAFETY: the range is inside both streams and fits the stage, which packing fills.
            unsafe {
                source.pack_raw(offset, stage.as_mut_ptr().cast(), part);
                self.unpack_raw(offset, stage.as_ptr().cast(), part);
            }
        }
    }

    #[inline]
    fn check(&self, offset: usize, len: usize) {
        assert!(offset <= self.len && len <= self.len - offset, "a copy runs past the end of its buffer");
    }

    #[inline(always)]
    unsafe fn transfer<D: Direction>(&self, offset: usize, packed: *mut u8, len: usize) {
        // SAFETY: the caller vouches for the range and `packed`, and the buffer's maker for the rest.
        unsafe {
            match &self.plan {
                None => copy::run::<D>(self.base.wrapping_add(offset), packed, len),
                Some(plan) => D::planned(plan, self.base, offset, packed, len),
            }
        }
    }
}

const _: () = assert!(size_of::<Buffer>() <= 32);
