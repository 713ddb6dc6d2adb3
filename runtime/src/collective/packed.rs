//! Packed bytes, in a caller's buffer or in scratch memory. Reductions work on these alone.

use std::ops::{Deref, Range};

use bytemuck::Pod;
use limpid_btl::copy;
use limpid_pml::datatype::Buffer;

use super::{Blocks, scratch};
use crate::reduction::Kernel;

/// Adjacent bytes. Like a [`Buffer`], it is used only while its maker vouches for the memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Bytes {
    start: *mut u8,
    len: usize,
}

// SAFETY: the maker vouches for the memory on whichever thread uses it.
unsafe impl Send for Bytes {}
// SAFETY: the pointer and length never change.
unsafe impl Sync for Bytes {}

impl Bytes {
    pub const EMPTY: Self = Self { start: std::ptr::dangling_mut(), len: 0 };

    /// # Safety
    /// The bytes are valid whenever this value, or one made from it, is used.
    #[inline(always)]
    pub unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self { start, len }
    }

    /// The buffer's own memory, if it has no gaps.
    #[inline(always)]
    pub fn of(buffer: &Buffer) -> Option<Self> {
        Some(Self { start: buffer.contiguous()?, len: buffer.len() })
    }

    #[inline(always)]
    pub fn start(self) -> *mut u8 {
        self.start
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len, "a part lies outside its bytes");
        Self { start: self.start.wrapping_add(range.start), len: range.len() }
    }

    #[inline(always)]
    pub fn buffer(self) -> Buffer {
        // SAFETY: the promise made to `new`.
        unsafe { Buffer::bytes(self.start, self.len) }
    }

    /// Cuts it into blocks of these lengths.
    pub fn blocks(self, lens: impl Iterator<Item = usize>) -> Blocks {
        ranges(lens).map(|range| self.part(range).buffer()).collect()
    }

    /// Fills it from `buffer`'s stream at `offset`.
    #[inline(always)]
    pub fn pack(self, buffer: &Buffer, offset: usize) {
        assert!(offset + self.len <= buffer.len(), "a copy runs past the end of its buffer");
        // SAFETY: the range is inside the stream, and the promise made to `new` covers the rest.
        unsafe { buffer.pack_raw(offset, self.start, self.len) }
    }

    /// As [`pack`](Self::pack), into shared lines for another core to read.
    #[inline(always)]
    pub fn hand_over(self, buffer: &Buffer, offset: usize) {
        match Self::of(buffer).map(|all| all.part(offset..offset + self.len)) {
            // SAFETY: the two are equally long, and a buffer is no part of a board.
            Some(from) if self.len >= copy::WORTHWHILE => unsafe {
                copy::hand_over(from.start, self.start, self.len)
            },
            _ => self.pack(buffer, offset),
        }
    }

    /// Writes it to `buffer`'s stream at `offset`.
    #[inline(always)]
    pub fn unpack(self, buffer: &Buffer, offset: usize) {
        assert!(offset + self.len <= buffer.len(), "a copy runs past the end of its buffer");
        // SAFETY: as in `pack`.
        unsafe { buffer.unpack_raw(offset, self.start, self.len) }
    }

    /// As [`unpack`](Self::unpack), from shared lines that this core writes next.
    #[inline(always)]
    pub fn pull(self, buffer: &Buffer, offset: usize) {
        match Self::of(buffer).map(|all| all.part(offset..offset + self.len)) {
            // SAFETY: the two are equally long, and a buffer is no part of a board.
            Some(into) if self.len >= copy::WORTHWHILE => unsafe {
                copy::pull::<false>(self.start, into.start, self.len)
            },
            _ => self.unpack(buffer, offset),
        }
    }

    /// As [`unpack`](Self::unpack), from shared lines that no one else reads just now and another core writes next.
    #[inline]
    pub fn take_over(self, buffer: &Buffer, offset: usize) {
        // SAFETY: the promise made to `new`, and shared lines are mapped for writing.
        unsafe { buffer.take_over(offset, std::slice::from_raw_parts(self.start, self.len)) }
    }

    /// The same for lines that have been read already.
    #[inline]
    pub fn touch(self) {
        if self.len >= copy::WORTHWHILE {
            // SAFETY: the promise made to `new`, and shared lines are mapped for writing.
            unsafe { copy::touch(self.start, self.len) }
        }
    }

    #[inline(always)]
    pub fn get<T: Pod>(self, at: usize) -> T {
        // SAFETY: the part is as long as the value, and the promise made to `new` covers the rest.
        unsafe { self.part(at..at + size_of::<T>()).start.cast::<T>().read_unaligned() }
    }

    #[inline(always)]
    pub fn set<T: Pod>(self, at: usize, value: T) {
        // SAFETY: as in `get`.
        unsafe { self.part(at..at + size_of::<T>()).start.cast::<T>().write_unaligned(value) }
    }

    /// `source` is either these very bytes or apart from them.
    #[inline(always)]
    pub fn copy_from(self, source: Self) {
        if self.start != source.start {
            self.pack(&source.buffer(), 0);
        }
    }

    /// `self = left op right`. Each operand is either these very bytes or apart from them.
    #[inline(always)]
    pub fn combine(self, kernel: &Kernel, left: Self, right: Self) {
        assert!(left.len == self.len && right.len == self.len, "operands differ in length");
        // SAFETY: all three are valid for that length, and algorithms cut only at the kernel's unit.
        unsafe { kernel.combine(left.start, right.start, self.start, self.len) }
    }
}

/// The places of blocks of these lengths, laid end to end.
pub(super) fn ranges(lens: impl Iterator<Item = usize>) -> impl Iterator<Item = Range<usize>> {
    lens.scan(0, |end, len| {
        *end += len;
        Some(*end - len..*end)
    })
}

/// Part `index` when `len` bytes are cut into `count` nearly equal parts at multiples of `unit`.
#[inline]
pub(super) fn share(len: usize, unit: usize, count: usize, index: usize) -> Range<usize> {
    let each = len.div_ceil(count).next_multiple_of(unit);
    len.min(index * each)..len.min((index + 1) * each)
}

/// The lengths of the shares when a reduction is cut for `count` ranks.
pub(super) fn shares(reduction: Reduction<'_>, count: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |index| share(reduction.input.len(), reduction.kernel.unit(), count, index).len())
}

/// Packed bytes, with the scratch memory that holds them if they are not the caller's own.
pub(super) struct Packed {
    bytes: Bytes,
    scratch: Vec<u8>,
}

impl Packed {
    /// Its bytes are initialised, since a peer that gives the collective another length leaves some unwritten.
    #[inline(always)]
    pub fn scratch(len: usize) -> Self {
        let mut scratch = scratch::take(len);
        Self { bytes: Bytes { start: scratch.as_mut_ptr(), len }, scratch }
    }

    pub fn copy_of(buffer: &Buffer) -> Self {
        let copy = Self::scratch(buffer.len());
        copy.pack(buffer, 0);
        copy
    }

    /// The buffer's contents.
    #[inline(always)]
    pub fn input(buffer: &Buffer) -> Self {
        Self::lent(buffer).unwrap_or_else(|| Self::copy_of(buffer))
    }

    /// Room for what [`deliver`](Self::deliver) will leave in the buffer.
    #[inline(always)]
    pub fn output(buffer: &Buffer) -> Self {
        Self::lent(buffer).unwrap_or_else(|| Self::scratch(buffer.len()))
    }

    #[inline(always)]
    pub fn deliver(&self, buffer: &Buffer) {
        if self.scratch.capacity() > 0 {
            self.unpack(buffer, 0);
        }
    }

    #[inline(always)]
    fn lent(buffer: &Buffer) -> Option<Self> {
        Some(Self { bytes: Bytes::of(buffer)?, scratch: Vec::new() })
    }
}

impl Drop for Packed {
    #[inline(always)]
    fn drop(&mut self) {
        if self.scratch.capacity() > 0 {
            scratch::give_back(std::mem::take(&mut self.scratch));
        }
    }
}

impl Deref for Packed {
    type Target = Bytes;

    #[inline(always)]
    fn deref(&self) -> &Bytes {
        &self.bytes
    }
}

/// One rank's part in a reduction. `output` is `input` itself or apart from it.
#[derive(Clone, Copy)]
pub(super) struct Reduction<'a> {
    pub input: Bytes,
    /// Empty at a rank that gets no result.
    pub output: Bytes,
    pub kernel: &'a Kernel,
}

impl<'a> Reduction<'a> {
    /// On the buffers' own memory, if neither has gaps. Without `send`, the operand is in `receive`.
    #[inline(always)]
    pub fn plain(send: Option<&Buffer>, receive: &Buffer, kernel: &'a Kernel) -> Option<Self> {
        Some(Self { input: Bytes::of(send.unwrap_or(receive))?, output: Bytes::of(receive)?, kernel })
    }
}
