//! Accumulates and atomic operations on memory that this process can address, whoever asked for them.

use std::mem::MaybeUninit;

use limpid_pml::datatype::{Buffer, Datatype, Predefined};

use super::control::Control;
use crate::reduction::{Kernel, Op, OpError};

/// The bytes that are combined under one hold of the lock, with and without packing them first. Both are multiples
/// of every predefined type's size.
const STAGED_STEP: usize = 16 * 480;
pub const STEP: usize = 256 * 480;

/// The largest value that can be compared and swapped.
pub const WIDEST: usize = 16;

/// A stream, an offset in it and a length.
type Range<'a> = (&'a Buffer, usize, usize);

/// Programs count on other MPIs doing arithmetic on `MPI_BYTE` here, which the standard does not define.
#[inline(always)]
pub fn resolve(op: &Op, datatype: &Datatype) -> Result<Kernel, OpError> {
    static OCTET: Datatype = Datatype::UINT8_T;
    op.kernel(if datatype.element() == Some(Predefined::Byte) { &OCTET } else { datatype })
}

/// Combines the bytes of `target` with the front of the operand, if there is one, and leaves
/// what they were at the front of `result`.
#[inline(always)]
pub fn accumulate(
    control: Control,
    target: Range<'_>,
    operand: Option<(&Kernel, &Buffer)>,
    result: Option<&Buffer>,
) {
    if target.0.contiguous().is_some() && operand.is_none_or(|(_, operand)| operand.contiguous().is_some()) {
        in_steps::<0>(control, target, operand, result)
    } else {
        in_stages(control, target, operand, result)
    }
}

#[inline(never)]
fn in_stages(
    control: Control,
    target: Range<'_>,
    operand: Option<(&Kernel, &Buffer)>,
    result: Option<&Buffer>,
) {
    in_steps::<STAGED_STEP>(control, target, operand, result)
}

#[inline(always)]
fn in_steps<const STAGE: usize>(
    control: Control,
    (target, start, len): Range<'_>,
    operand: Option<(&Kernel, &Buffer)>,
    result: Option<&Buffer>,
) {
    assert!(start + len <= target.len() && result.is_none_or(|result| len <= result.len()));
    assert!(operand.is_none_or(|(_, operand)| len <= operand.len()));
    let (mut theirs, mut ours) = ([MaybeUninit::uninit(); STAGE], [MaybeUninit::uninit(); STAGE]);
    let mut done = 0;
    while done < len {
        let step = (len - done).min(if STAGE == 0 { STEP } else { STAGE });
        // SAFETY: the ranges lie in their streams, as asserted, and a step holds whole elements.
        unsafe {
            let operand = operand.map(|(kernel, operand)| (kernel, packed(operand, done, step, &mut theirs)));
            control.atomically(
                #[inline(always)]
                || {
                    let values = packed(target, start + done, step, &mut ours);
                    if let Some(result) = result {
                        result.unpack_raw(done, values, step);
                    }
                    if let Some((kernel, operand)) = operand {
                        kernel.fold(operand, values, step);
                        if target.contiguous().is_none() {
                            target.unpack_raw(start + done, values, step);
                        }
                    }
                },
            );
        }
        done += step;
    }
}

/// Where a range of the stream lies side by side: in place if it can, and otherwise in `stage`.
///
/// # Safety
/// The range is inside the stream, and no longer than the stage if that is needed.
#[inline(always)]
unsafe fn packed(buffer: &Buffer, offset: usize, len: usize, stage: &mut [MaybeUninit<u8>]) -> *mut u8 {
    if let Some(start) = buffer.contiguous() {
        return start.wrapping_add(offset);
    }
    // SAFETY: the caller's promise.
    unsafe { buffer.pack_raw(offset, stage.as_mut_ptr().cast(), len) };
    stage.as_mut_ptr().cast()
}

/// `values` holds the new value and then the expected one. The old one is left in `old`.
#[inline]
pub fn compare_and_swap(control: Control, target: &Buffer, values: &[u8], old: &mut [u8]) {
    let (new, expected) = values.split_at(old.len());
    control.atomically(|| {
        target.pack(0, old);
        if old == expected {
            target.unpack(0, new);
        }
    });
}
