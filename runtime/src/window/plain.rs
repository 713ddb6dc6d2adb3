//! The commonest cases of [`Window::perform`]: adjacent bytes on both sides, in a part that is mapped.
//!
//! Each says whether that was the case. If not, it did nothing.

use std::ptr::with_exposed_provenance_mut;

use limpid_pml::Rank;
use limpid_pml::datatype::{Buffer, Predefined};
use limpid_telemetry::{Access, Path};

use super::accumulate::STEP;
use super::control::Control;
use super::{Flavor, Window};
use crate::reduction::Op;

/// A rank, a displacement in its part, and a number of bytes.
type Place = (Rank, isize, usize);

impl Window {
    /// Where the bytes are, if there are any and they may be accessed there now.
    #[inline(always)]
    fn find_plain(&self, (rank, displacement, len): Place) -> Option<(*mut u8, Control)> {
        let part = self.parts.get(rank.index())?;
        let (start, control) = (part.extent.address?, part.control?);
        let offset = (displacement as usize).saturating_mul(part.extent.unit);
        let is_inside = displacement >= 0 && len > 0 && offset.saturating_add(len) <= part.extent.size;
        (is_inside && self.may_access(part) && self.flavor != Flavor::Dynamic)
            .then(|| (with_exposed_provenance_mut(start + offset), control))
    }

    /// A put from `origin` if it `IS_PUT`, and otherwise a get. It is for as many bytes as that has.
    #[inline(always)]
    pub fn copy_plain<const IS_PUT: bool>(&self, rank: Rank, displacement: isize, origin: &Buffer) -> bool {
        let len = origin.len();
        let Some((start, _)) = self.find_plain((rank, displacement, len)) else { return false };
        // SAFETY: the bytes were found to lie in the part.
        unsafe { if IS_PUT { origin.pack_raw(0, start, len) } else { origin.unpack_raw(0, start, len) } };
        self.count_access(if IS_PUT { Access::Put } else { Access::Get }, Path::Direct, len);
        true
    }

    /// Arithmetic on a few numbers, of one type in all three places.
    ///
    /// # Safety
    /// `operand`, and `result` if there is one, are valid for `len` bytes, which are whole elements with no padding.
    #[inline(always)]
    pub unsafe fn accumulate_plain(
        &self,
        place @ (_, _, len): Place,
        (op, element): (&Op, Predefined),
        operand: *const u8,
        result: Option<*mut u8>,
    ) -> bool {
        let Some((values, control)) = self.find_plain(place).filter(|_| len <= STEP) else { return false };
        let Some(kernel) = op.arithmetic(element) else { return false };
        control.atomically(
            // SAFETY: the caller's promise, and the bytes were found to lie in the part.
            #[inline(always)]
            || unsafe {
                if let Some(result) = result {
                    Buffer::bytes(result, len).unpack_raw(0, values, len);
                }
                kernel.fold(operand, values, len);
            },
        );
        self.count_access(Access::Accumulate, Path::Direct, len);
        true
    }
}
