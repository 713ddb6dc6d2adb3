//! Arguments that point to a message's data.

use limpid::pml::datatype::Buffer;

use super::{Argument, Caller};
use crate::constant::*;
use crate::error::{Result, fail, out_of_line};
use crate::object::{Datatype, Handle};

#[derive(Clone, Copy)]
pub struct Address {
    pub address: *mut u8,
    pub(super) in_place: isize,
    pub(super) name: &'static str,
}

pub type SendBuffer = Address;
pub type RecvBuffer = Address;

impl Argument for Address {
    #[inline(always)]
    unsafe fn decode(word: isize, caller: Caller, name: &'static str) -> Result<Self> {
        Ok(Self { address: word as *mut u8, in_place: IN_PLACE.of(caller) as isize, name })
    }
}

impl Address {
    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        self.address as isize == self.in_place
    }

    /// Null and `MPI_IN_PLACE` of either ABI, in one comparison.
    #[inline(always)]
    pub(super) fn is_special(self) -> bool {
        (self.address as usize).wrapping_add(1) <= 2
    }

    /// `count` elements here, if they are adjacent and need no closer look.
    #[inline(always)]
    pub fn plain(self, count: usize, datatype: &Datatype) -> Option<Buffer> {
        let width = datatype.width() as usize;
        let is_plain = width != 0 && !self.is_special() && count <= i32::MAX as usize;
        // SAFETY: the caller of the MPI function vouches for this memory, and the product fits.
        is_plain.then(|| unsafe { Buffer::bytes(self.address, count * width) })
    }

    /// `count` elements here.
    #[inline(always)]
    pub fn buffer(self, count: usize, datatype: &Datatype) -> Result<Buffer> {
        self.plain(count, datatype).map_or_else(|| self.buffer_at(0, count, datatype), Ok)
    }

    /// As [`buffer`](Self::buffer), for a message, whose datatype is the argument `name`. See [`Handle::of`].
    #[inline(always)]
    pub fn message(self, count: usize, datatype: Handle<Datatype>, name: &'static str) -> Result<Buffer> {
        self.buffer(count, datatype.of(count, name)?)
    }

    /// `count` elements, `offset` bytes from here.
    #[inline(always)]
    pub fn block(self, offset: isize, count: usize, datatype: &Datatype) -> Result<Buffer> {
        let moved = Self { address: self.address.wrapping_offset(offset), ..self };
        let plain = moved.plain(count, datatype).filter(|_| !self.is_special());
        plain.map_or_else(|| self.buffer_at(offset, count, datatype), Ok)
    }

    /// Runs `call` on the [`buffer`](Self::buffer). It is compiled apart for a plain one, which then stays in
    /// registers.
    #[inline(always)]
    pub fn with(self, count: usize, datatype: &Datatype, call: impl FnOnce(Buffer) -> Result) -> Result {
        match self.plain(count, datatype) {
            Some(buffer) => call(buffer),
            None => out_of_line(move || call(self.buffer_at(0, count, datatype)?)),
        }
    }

    #[inline(never)]
    fn buffer_at(self, offset: isize, count: usize, datatype: &Datatype) -> Result<Buffer> {
        self.check(offset, count, datatype)?;
        // SAFETY: the caller of the MPI function vouches for this memory, and the size was checked.
        Ok(unsafe { Buffer::new(self.address.wrapping_offset(offset), count, &datatype.inner) })
    }

    pub fn check(self, offset: isize, count: usize, datatype: &Datatype) -> Result {
        let name = self.name;
        if count > 0 && !datatype.is_committed() {
            return fail!(ERR_TYPE, "the datatype of {name} is not committed; call MPI_Type_commit");
        }
        let Ok(bytes) = datatype.inner.packed_size(count) else {
            return fail!(ERR_COUNT, "the count of {name} is {count}, which no memory could hold");
        };
        if bytes > 0 && self.is_in_place() {
            return fail!(ERR_BUFFER, "{name} cannot be MPI_IN_PLACE here");
        }
        // MPI_BOTTOM is null too, but then the datatype holds addresses.
        if bytes > 0
            && self.address.is_null()
            && datatype.inner.true_bounds().lower.wrapping_add(offset) < 4096
        {
            return fail!(ERR_BUFFER, "{name} is a null pointer, but must hold {bytes} bytes");
        }
        Ok(())
    }
}
