//! Users' operations, which see elements as they lie in memory rather than packed.

use std::mem::MaybeUninit;
use std::sync::Arc;

use limpid_btl::copy::plain;
use limpid_pml::datatype::{Buffer, Datatype};

use super::OpError;

/// The strictest alignment of any predefined type.
const ALIGNMENT: usize = align_of::<u128>();
/// Unpacked copies are made this many bytes at a time, unless one element is larger.
const STAGE_BYTES: usize = 64 << 10;
/// Wider elements come of absolute addresses on both the stack and the heap.
const MAX_SPAN: isize = 1 << 36;

type Function = dyn Fn(*const u8, *mut u8, usize, &Datatype) + Send + Sync;

/// A function of the user's, made by [`Op::user`](super::Op::user).
pub struct UserOp {
    pub(super) commutative: bool,
    pub(super) function: Box<Function>,
}

impl UserOp {
    pub(super) fn suited(self: &Arc<Self>, datatype: &Datatype) -> Result<Arc<Self>, OpError> {
        match datatype.true_bounds().extent() {
            span if span > MAX_SPAN => Err(OpError::Sparse(span)),
            _ => Ok(self.clone()),
        }
    }

    /// See [`Kernel::combine`](super::Kernel::combine).
    pub(super) unsafe fn combine(
        &self,
        datatype: &Datatype,
        left: *const u8,
        right: *const u8,
        out: *mut u8,
        len: usize,
    ) {
        if len == 0 {
            return;
        }
        let size = datatype.size();
        let aligned = (left.addr() | out.addr()).trailing_zeros() >= (size | ALIGNMENT).trailing_zeros();
        if datatype.is_dense() && aligned && left != out {
            if right != out {
                // SAFETY: the caller vouches for both.
                unsafe { plain(right, out, len) };
            }
            return (self.function)(left, out, len / size, datatype);
        }
        // The function writes over its right operand, so that takes a detour through the first-level cache.
        let mut detour = MaybeUninit::<[u128; 512]>::uninit();
        if datatype.is_dense() && aligned && size <= size_of_val(&detour) {
            let (most, detour) = (size_of_val(&detour) / size * size, detour.as_mut_ptr().cast());
            for done in (0..len).step_by(most) {
                let part = most.min(len - done);
                // SAFETY: the part fits the detour, and lies inside `len`.
                unsafe {
                    plain(right.add(done), detour, part);
                    (self.function)(left.add(done), detour, part / size, datatype);
                    plain(detour, out.add(done), part);
                }
            }
            return;
        }
        let batch = (STAGE_BYTES / datatype.extent().unsigned_abs().max(size)).clamp(1, len / size);
        let (mut first, mut second) = (Stage::new(datatype, batch), Stage::new(datatype, batch));
        let (first, second) = (first.base(), second.base());
        for done in (0..len).step_by(batch * size) {
            let count = batch.min((len - done) / size);
            // SAFETY: each stage spans `batch` elements, and the packed ranges are inside `len`.
            unsafe {
                let result = Buffer::new(second, count, datatype);
                Buffer::new(first, count, datatype).unpack_raw(0, left.add(done), result.len());
                result.unpack_raw(0, right.add(done), result.len());
                (self.function)(first, second, count, datatype);
                result.pack_raw(0, out.add(done), result.len());
            }
        }
    }
}

/// Room for unpacked elements.
struct Stage {
    /// A sparse type may span far more than it holds, so these are not cleared.
    words: Box<[MaybeUninit<u128>]>,
    lower: isize,
}

impl Stage {
    fn new(datatype: &Datatype, count: usize) -> Self {
        let span = datatype.span(count).expect("a batch spans one element or little more than a stage");
        // Functions assign whole C structures, whose padding lies beyond the data.
        let padding = datatype.extent().unsigned_abs().min(STAGE_BYTES).next_multiple_of(ALIGNMENT);
        let lower = (span.lower & !(ALIGNMENT as isize - 1)).wrapping_sub_unsigned(padding);
        let bytes = span.upper.wrapping_sub(lower) as usize + padding;
        Self { words: Box::new_uninit_slice(bytes.div_ceil(ALIGNMENT)), lower }
    }

    fn base(&mut self) -> *mut u8 {
        self.words.as_mut_ptr().cast::<u8>().wrapping_offset(self.lower.wrapping_neg())
    }
}
