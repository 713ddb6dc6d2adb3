//! Arguments that point to values, arrays and text.

use std::ffi::CStr;
use std::marker::PhantomData;

use super::{Argument, Caller, Output};
use crate::constant::*;
use crate::error::{Result, fail};

/// A caller's array, whose length the call knows. It may be null as long as that is zero.
pub struct Array<T> {
    address: isize,
    caller: Caller,
    name: &'static str,
    element: PhantomData<T>,
}

/// An array that is written, and perhaps read first.
pub type ArrayOut<T> = Array<T>;

/// An array that is known not to be null.
pub struct Slice<T> {
    array: Array<T>,
    len: usize,
}

/// Where a result goes.
pub struct Out<T>(Array<T>);
pub type InOut<T> = Out<T>;
/// A result that is not wanted if the pointer is null.
pub type MaybeOut<T> = Option<Out<T>>;

/// `void *` in C, though it points to a pointer.
pub type AddressOut = Out<isize>;
pub type AttributeOut = Out<isize>;
pub type OldAttributeOut = Out<isize>;
pub type Detached = Out<isize>;

/// Triples of first rank, last rank and stride.
pub type Ranges = Array<i32>;
pub type Weights = Array<u32>;
pub type WeightsOut = Array<u32>;

impl<T> Clone for Slice<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self { array: Array { element: PhantomData, ..self.array }, len: self.len }
    }
}

impl<T> Argument for Array<T> {
    #[inline(always)]
    unsafe fn decode(address: isize, caller: Caller, name: &'static str) -> Result<Self> {
        Ok(Self { address, caller, name, element: PhantomData })
    }
}

impl<T> Array<T> {
    #[inline(always)]
    pub fn first(&self, len: usize) -> Result<Slice<T>> {
        let name = self.name;
        // No page is mapped this low, where the special pointers of the ABIs lie.
        if len > 0 && (self.address as usize) < 4096 {
            return fail!(ERR_ARG, "{name} is null, but must have {len} elements");
        }
        Ok(Slice { array: Self { element: PhantomData, ..*self }, len })
    }

    pub fn is_unweighted(&self) -> bool {
        self.address as usize == UNWEIGHTED
    }

    pub fn read(&self, len: usize) -> Result<Vec<T>>
    where
        T: Argument,
    {
        let slice = self.first(len)?;
        // A wrong length must not exhaust memory before a wrong value is met.
        let mut values = Vec::with_capacity(len.min(1 << 20));
        for index in 0..len {
            values.push(slice.get(index)?);
        }
        Ok(values)
    }

    /// Writes as many of `values` as fit in `room`.
    pub fn write(&self, room: usize, values: impl IntoIterator<Item = T>) -> Result
    where
        T: Output,
    {
        let values: Vec<_> = values.into_iter().take(room).collect();
        let slice = self.first(values.len())?;
        values.into_iter().enumerate().for_each(|(index, value)| slice.set(index, value));
        Ok(())
    }

    /// # Safety
    /// The array has an element `index`.
    #[inline(always)]
    unsafe fn load(&self, index: usize) -> Result<T>
    where
        T: Argument,
    {
        // SAFETY: the element exists, and whoever made this array vouched for it.
        unsafe {
            let word = match T::is_wide(self.caller) {
                true => (self.address as *const isize).add(index).read_unaligned(),
                false => (self.address as *const i32).add(index).read_unaligned() as isize,
            };
            T::decode(word, self.caller, self.name)
        }
    }

    /// # Safety
    /// The array has an element `index`.
    #[inline(always)]
    unsafe fn store(&self, index: usize, value: T)
    where
        T: Output,
    {
        let word = value.encode(self.caller);
        // SAFETY: the element exists, and whoever made this array vouched for it.
        unsafe {
            match T::is_wide(self.caller) {
                true => (self.address as *mut isize).add(index).write_unaligned(word),
                false => (self.address as *mut i32).add(index).write_unaligned(word as i32),
            }
        }
    }
}

impl<T> Slice<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Result<T>
    where
        T: Argument,
    {
        assert!(index < self.len);
        // SAFETY: the index was just checked.
        unsafe { self.array.load(index) }
    }

    #[inline(always)]
    pub fn set(&self, index: usize, value: T)
    where
        T: Output,
    {
        assert!(index < self.len);
        // SAFETY: the index was just checked.
        unsafe { self.array.store(index, value) }
    }
}

impl<T> Argument for Out<T> {
    #[inline(always)]
    unsafe fn decode(address: isize, caller: Caller, name: &'static str) -> Result<Self> {
        match address {
            0 => fail!(ERR_ARG, "{name} is a null pointer"),
            _ => Ok(Self(Array { address, caller, name, element: PhantomData })),
        }
    }
}

impl<T> Argument for MaybeOut<T> {
    unsafe fn decode(address: isize, caller: Caller, name: &'static str) -> Result<Self> {
        Ok((address != 0).then_some(Out(Array { address, caller, name, element: PhantomData })))
    }
}

impl<T> Out<T> {
    #[inline(always)]
    pub fn name(&self) -> &'static str {
        self.0.name
    }

    #[inline(always)]
    pub fn get(&self) -> Result<T>
    where
        T: Argument,
    {
        // SAFETY: it is not null, so it points to one element.
        unsafe { self.0.load(0) }
    }

    /// Never fails, but is how most calls end.
    #[inline(always)]
    pub fn set(&self, value: T) -> Result
    where
        T: Output,
    {
        // SAFETY: it is not null, so it points to one element.
        unsafe { self.0.store(0, value) };
        Ok(())
    }
}

/// Valid during the call only.
pub type Text = &'static CStr;

impl Argument for Text {
    unsafe fn decode(address: isize, _: Caller, name: &'static str) -> Result<Self> {
        match address {
            0 => fail!(ERR_ARG, "{name} is a null pointer"),
            // SAFETY: the caller vouches for it.
            _ => Ok(unsafe { CStr::from_ptr(address as *const _) }),
        }
    }
}

pub type TextOut = Array<u8>;

impl TextOut {
    /// Writes as much of `text` as fits in `room` bytes with its terminator, and returns how much.
    pub fn write_text(self, room: usize, text: &[u8]) -> Result<u32> {
        if room == 0 {
            return Ok(0);
        }
        let into = self.first(room)?.array.address as *mut u8;
        // SAFETY: the caller of the MPI function has `room` bytes there.
        Ok(unsafe { copy_text(text, into, room) } as u32)
    }
}

/// As [`TextOut::write_text`].
///
/// # Safety
/// `into` is valid for writes of `room` bytes, which is at least 1.
pub(super) unsafe fn copy_text(text: &[u8], into: *mut u8, room: usize) -> usize {
    let len = text.len().min(room - 1);
    // SAFETY: the caller's promise, and `room` is more than `len`.
    unsafe {
        into.copy_from(text.as_ptr(), len);
        into.add(len).write(0);
    }
    len
}
