//! Handles, and the objects that they stand for.

pub mod attribute;
mod communicator;
mod datatype;
pub mod details;
mod errhandler;
mod info;
mod op;
mod request;
mod table;
mod window;

use std::marker::PhantomData;

pub use communicator::{Comm, Group};
pub use datatype::Datatype;
pub use errhandler::{Errhandler, HeldErrhandler};
pub use info::Info;
pub use op::Op;
pub use request::{Message, Request, report};
pub use table::{Table, set_threaded};
pub use window::Win;

use crate::argument::{Argument, Binding, Caller, InOut, Output};
use crate::constant::{Constant, HANDLES, Predefined};
use crate::error::{Result, fail};

/// A kind of object. [`object!`] implements it.
pub trait Object: Sized + 'static {
    const NULL: Predefined;
    /// The class of error for a bad handle.
    const CLASS: Constant;

    fn table() -> &'static Table<Self>;
    fn predefined(number: i32) -> Option<&'static Self>;
}

macro_rules! object {
    ($kind:ty, $null:expr, $class:expr, $predefined:expr) => {
        impl $crate::object::Object for $kind {
            const NULL: $crate::constant::Predefined = $null;
            const CLASS: $crate::constant::Constant = $class;

            #[inline(always)]
            fn table() -> &'static $crate::object::Table<Self> {
                static TABLE: $crate::object::Table<$kind> = $crate::object::Table::new();
                &TABLE
            }

            #[inline(always)]
            fn predefined(number: i32) -> Option<&'static Self> {
                $predefined(number)
            }
        }
    };
}
pub(crate) use object;

/// A handle as MPICH's ABI has it, which may be null or invalid. Only predefined handles have
/// other values in the standard ABI.
pub struct Handle<K>(i32, PhantomData<fn() -> K>);

/// Set in the handles of all objects that the program makes, and in no predefined one.
const MADE: i32 = 0xc000_0000_u32 as i32;

/// MPICH's value of each predefined handle of the standard ABI.
static FROM_STANDARD: [i32; 0x300] = {
    let mut table = [0; 0x300];
    let mut index = 0;
    while index < HANDLES.len() {
        if HANDLES[index].standard >= 0 {
            table[HANDLES[index].standard as usize] = HANDLES[index].mpich;
        }
        index += 1;
    }
    table
};

/// The handle `number`, of any kind, as `binding` spells it.
pub fn spell(number: i32, binding: Binding) -> isize {
    if binding != Binding::Standard || number & MADE == MADE {
        return number as isize;
    }
    HANDLES.iter().find(|each| each.mpich == number).map_or(0, |each| each.standard as isize)
}

impl<K> Handle<K> {
    #[inline(always)]
    pub const fn new(number: i32) -> Self {
        Self(number, PhantomData)
    }

    #[inline(always)]
    pub const fn number(self) -> i32 {
        self.0
    }

    #[inline(always)]
    pub fn from_word(word: isize, caller: Caller) -> Self {
        match FROM_STANDARD.get(word as usize) {
            Some(&number) if caller.is_standard() => Self::new(number),
            _ => Self::new(word as i32),
        }
    }
}

impl<K: Object> Handle<K> {
    pub const NULL: Self = Self::new(K::NULL.mpich);

    /// Enters an object, which may want to know its own handle.
    #[inline(always)]
    pub fn insert_with(make: impl FnOnce(Self) -> K) -> Result<Self> {
        // MPICH's null handles hold nothing but their kind.
        match K::table().insert(MADE | K::NULL.mpich, |number| make(Self::new(number))) {
            Some(number) => Ok(Self::new(number)),
            None => {
                fail!(crate::constant::ERR_NO_MEM, "16 million handles of one kind are in use; free some")
            }
        }
    }

    #[inline(always)]
    pub fn insert(object: K) -> Result<Self> {
        Self::insert_with(|_| object)
    }

    #[inline(always)]
    pub fn find(self) -> Option<&'static K> {
        K::predefined(self.0).or_else(|| K::table().get(self.0))
    }

    /// The object, or an error about the argument `name`.
    #[inline(always)]
    pub fn object(self, name: &'static str) -> Result<&'static K> {
        match self.find() {
            Some(object) => Ok(object),
            None => fail!(K::CLASS, "{}", self.complaint(name)),
        }
    }

    fn complaint(self, name: &str) -> String {
        match self.0 {
            _ if self == Self::NULL => format!("{name} is the null handle"),
            _ if let Some(reason) = crate::world::why_not_running() => reason.into(),
            0x20..0x300 => {
                format!("{name} is {:#x}, a handle of the standard ABI: load libmpi_abi.so.1", self.0)
            }
            number => format!("{name} is {number:#x}, which is no such handle or has been freed"),
        }
    }

    /// Takes the object out of its table. No reference to it may be used afterwards.
    #[inline(always)]
    pub fn remove(self) -> Option<K> {
        K::table().remove(self.0)
    }
}

impl<K: Object> InOut<Handle<K>> {
    /// The handle, if it is one that may be freed.
    pub fn to_free(&self) -> Result<Handle<K>> {
        let (handle, name) = (self.get()?, self.name());
        handle.object(name)?;
        match K::predefined(handle.0) {
            Some(_) => fail!(K::CLASS, "{name} is predefined, and cannot be freed"),
            None => Ok(handle),
        }
    }

    /// Takes the object, and leaves the null handle.
    pub fn free(&self) -> Result<Option<K>> {
        self.free_after(|_| Ok(()))
    }

    /// As [`free`](Self::free), unless `prepare` fails. The user's callbacks may meanwhile change the variable.
    pub fn free_after(&self, prepare: impl FnOnce(Handle<K>) -> Result) -> Result<Option<K>> {
        let handle = self.to_free()?;
        prepare(handle)?;
        let object = handle.remove();
        self.set(Handle::NULL)?;
        Ok(object)
    }
}

impl<K> Clone for Handle<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Handle<K> {}

impl<K> PartialEq for Handle<K> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<K: Object> Output for Handle<K> {
    #[inline(always)]
    fn is_wide(caller: Caller) -> bool {
        caller.is_standard()
    }

    #[inline(always)]
    fn encode(self, caller: Caller) -> isize {
        match caller.is_standard() {
            false => self.0 as isize,
            true if self == Self::NULL => K::NULL.standard as isize,
            true => spell(self.0, Binding::Standard),
        }
    }
}

/// The three ways to take a handle: unchecked, as its object, or as its object unless it is null.
macro_rules! arguments {
    ($($kind:ty: |$handle:ident, $name:pat_param| $decode:expr;)*) => {$(
        impl<K: Object> Argument for $kind {
            #[inline(always)]
            fn is_wide(caller: Caller) -> bool {
                caller.is_standard()
            }

            #[inline(always)]
            unsafe fn decode(word: isize, caller: Caller, $name: &'static str) -> Result<Self> {
                let $handle = Handle::<K>::from_word(word, caller);
                $decode
            }
        }
    )*};
}

arguments! {
    Handle<K>: |handle, _| Ok(handle);
    &K: |handle, name| handle.object(name);
    Option<&K>: |handle, name| if handle == Handle::NULL { Ok(None) } else { handle.object(name).map(Some) };
}
