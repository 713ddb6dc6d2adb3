//! The types of a call's parameters. Each knows how the caller's ABI spells it, so that a call's
//! logic need not. `build/vocabulary.rs` says what they are in C and Fortran.

mod buffer;
mod pointer;
mod status;
mod value;
mod variable;

pub use buffer::*;
pub use pointer::*;
pub use status::*;
pub use value::*;

use crate::error::Result;
use crate::object::{Handle, Info, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    Mpich,
    Standard,
    /// Only calls about attributes arrive so. Fortran's other calls come through MPICH's ABI.
    Fortran,
}

/// The entry point that was called. It is a constant there, so a hot call keeps no trace of it.
#[derive(Clone, Copy)]
#[repr(C, align(4))]
pub struct Caller {
    /// Where its name is in `NAMES`, after a byte for the length. Pointers would need relocating at load.
    entry: u16,
    pub binding: Binding,
    /// Whether it is a `_c` form.
    pub large: bool,
}

impl Caller {
    #[inline(always)]
    pub const fn new(entry: u16, binding: Binding, large: bool) -> Self {
        Self { entry, binding, large }
    }

    #[inline(always)]
    pub fn name(self) -> &'static str {
        let rest = &crate::entries::NAMES[self.entry.into()..];
        &rest[1..][..rest.as_bytes()[0].into()]
    }

    #[inline(always)]
    pub fn is_standard(self) -> bool {
        self.binding == Binding::Standard
    }
}

/// What can be passed in.
pub trait Argument: Sized {
    /// Whether it takes 8 bytes in memory rather than 4.
    #[inline(always)]
    fn is_wide(_caller: Caller) -> bool {
        false
    }

    /// # Safety
    /// If the word is a pointer that this type does not refuse, it is valid for whatever the
    /// standard lets the call do with it. That is what makes the methods of these types safe.
    unsafe fn decode(word: isize, caller: Caller, name: &'static str) -> Result<Self>;
}

/// What can be passed out.
pub trait Output {
    /// Whether it takes 8 bytes in memory rather than 4.
    #[inline(always)]
    fn is_wide(_caller: Caller) -> bool {
        false
    }

    fn encode(self, caller: Caller) -> isize;
}

/// # Safety
/// As for [`Argument::decode`].
#[inline(always)]
pub unsafe fn decode<T: Argument>(word: isize, caller: Caller, name: &'static str) -> Result<T> {
    // SAFETY: the caller's promise is the same.
    unsafe { T::decode(word, caller, name) }
}

pub use limpid::pml::Mode;

/// Which of a collective's three forms was called.
pub enum Form {
    Blocking,
    Immediate(Out<Handle<Request>>),
    Persistent(Out<Handle<Request>>),
}

#[derive(Clone, Copy)]
pub enum FormKind {
    Blocking,
    Immediate,
    Persistent,
}

impl Form {
    /// # Safety
    /// As for [`Argument::decode`].
    #[inline(always)]
    pub unsafe fn decode(kind: FormKind, info: isize, request: isize, caller: Caller) -> Result<Self> {
        // SAFETY: the caller's promise is the same.
        let request = || unsafe { decode(request, caller, "request") };
        Ok(match kind {
            FormKind::Blocking => Self::Blocking,
            FormKind::Immediate => Self::Immediate(request()?),
            FormKind::Persistent => {
                // SAFETY: a handle is no pointer.
                unsafe { decode::<Option<&Info>>(info, caller, "info") }?;
                Self::Persistent(request()?)
            }
        })
    }
}
