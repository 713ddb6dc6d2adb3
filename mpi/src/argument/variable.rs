//! Arguments that point to the value of a tool's variable.

use super::Address;
use super::pointer::copy_text;
use crate::constant::*;
use crate::error::{Result, fail};

impl Address {
    fn pointer<T>(self) -> Result<*mut T> {
        if self.is_special() {
            fail!(ERR_ARG, "{} is a null pointer", self.name)
        } else {
            Ok(self.address.cast())
        }
    }

    /// The one number here, of the type that the call prescribes.
    pub fn load<T: Copy>(self) -> Result<T> {
        // SAFETY: the caller of the MPI function vouches for this memory.
        Ok(unsafe { self.pointer::<T>()?.read_unaligned() })
    }

    pub fn store<T: Copy>(self, number: T) -> Result {
        // SAFETY: as for `load`.
        unsafe { self.pointer::<T>()?.write_unaligned(number) };
        Ok(())
    }

    pub fn load_text(self) -> Result<String> {
        // SAFETY: as for `load`.
        Ok(unsafe { std::ffi::CStr::from_ptr(self.pointer()?) }.to_string_lossy().into())
    }

    /// Writes as much of `text` as fits in `ROOM` bytes with its terminator.
    pub fn store_text<const ROOM: usize>(self, text: &str) -> Result {
        const { assert!(ROOM > 0) };
        // SAFETY: as for `load`, and there is room for the terminator.
        unsafe { copy_text(text.as_bytes(), self.pointer()?, ROOM) };
        Ok(())
    }
}
