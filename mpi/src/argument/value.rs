//! Arguments that are numbers.

use super::{Argument, Binding, Caller, Output};
use crate::constant::*;
use crate::error::{Result, fail};

/// `int`, or `MPI_Count` in a `_c` form. Never negative. A `u32` is the same, but always an `int`.
pub type Count = usize;
/// `int`, or `MPI_Count` in a `_c` form.
pub type Stride = i64;
/// `int`, or `MPI_Aint` in a `_c` form.
pub type Displacement = i64;
/// `MPI_Aint`, or `MPI_Count` in a `_c` form.
pub type Extent = isize;
pub type Aint = isize;
/// Always `MPI_Count`.
pub type LargeCount = isize;
/// A place in an array, which Fortran counts from one.
pub type Index = i32;

/// A user's pointer, or Fortran's integer, that the library only keeps and hands back.
pub type Attribute = isize;
/// From Fortran, the address of the variable, which callbacks may change.
pub type SharedAttribute = isize;
pub type OldAttribute = isize;

/// The address of a user's function. It may be null.
pub type Callback = isize;
pub type UserFunction = Callback;
pub type CommCopyAttrFunction = Callback;
pub type CommDeleteAttrFunction = Callback;
pub type CommErrhandlerFunction = Callback;
pub type TypeCopyAttrFunction = Callback;
pub type TypeDeleteAttrFunction = Callback;
pub type WinCopyAttrFunction = Callback;
pub type WinDeleteAttrFunction = Callback;
pub type WinErrhandlerFunction = Callback;
pub type GrequestQueryFunction = Callback;
pub type GrequestFreeFunction = Callback;
pub type GrequestCancelFunction = Callback;

/// The command line, which Limpid does not read.
pub type Argc = isize;
pub type Argv = isize;

/// Written to an [`Out<Count>`](super::Out), it reads as `MPI_UNDEFINED`.
pub const UNDEFINED_COUNT: Count = usize::MAX;
/// `MPI_UNDEFINED` in every ABI.
pub const UNDEFINED_INT: i32 = UNDEFINED.in_binding(Binding::Mpich);

/// A rank, or one of the special values below.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Rank(pub i32);

impl Rank {
    pub const ANY: Self = Self(ANY_SOURCE.in_binding(Binding::Mpich));
    pub const NULL: Self = Self(PROC_NULL.in_binding(Binding::Mpich));
    pub const ROOT: Self = Self(ROOT.in_binding(Binding::Mpich));
    pub const UNDEFINED: Self = Self(UNDEFINED_INT);
}

impl From<limpid::pml::Rank> for Rank {
    #[inline(always)]
    fn from(rank: limpid::pml::Rank) -> Self {
        Self(rank.0 as i32)
    }
}

impl From<Option<limpid::pml::Rank>> for Rank {
    fn from(rank: Option<limpid::pml::Rank>) -> Self {
        rank.map_or(Self::NULL, Self::from)
    }
}

/// A negative rank becomes one that no communicator has.
impl From<Rank> for limpid::pml::Rank {
    #[inline(always)]
    fn from(rank: Rank) -> Self {
        Self(rank.0 as u32)
    }
}

/// The last pair makes this a permutation, so that a bad rank stays bad.
const SPECIAL_RANKS: [Constant; 4] = [ANY_SOURCE, PROC_NULL, ROOT, Constant::new(-4, -2, -4)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tag(pub i32);

impl Tag {
    pub const ANY: Self = Self(ANY_TAG.in_binding(Binding::Mpich));
}

const SPECIAL_TAGS: [Constant; 2] = [ANY_TAG, Constant::new(-2, -1, -2)];

#[inline(always)]
fn translate(value: i32, special: &[Constant], from: Binding, to: Binding) -> i32 {
    if from == to || value >= 0 {
        return value;
    }
    special.iter().find(|each| each.in_binding(from) == value).map_or(value, |each| each.in_binding(to))
}

/// An integer to compare with constants.
#[derive(Clone, Copy)]
pub struct Choice {
    pub value: i32,
    binding: Binding,
}

impl PartialEq<Constant> for Choice {
    fn eq(&self, constant: &Constant) -> bool {
        self.value == constant.in_binding(self.binding)
    }
}

impl Choice {
    /// What `options` pairs with it.
    pub fn among<T: Copy>(self, name: &str, options: &[(Constant, T)]) -> Result<T> {
        match options.iter().find(|option| self == option.0) {
            Some(option) => Ok(option.1),
            None => fail!(ERR_ARG, "{name} is {}, which is none of the constants allowed", self.value),
        }
    }
}

#[inline(always)]
fn natural(word: isize, name: &'static str) -> Result<usize> {
    if word >= 0 {
        return Ok(word as usize);
    }
    fail!(
        match name {
            "ndims" => ERR_DIMS,
            _ if name.contains("count") => ERR_COUNT,
            _ => ERR_ARG,
        },
        "{name} is {word}, but cannot be negative"
    )
}

#[inline(always)]
fn fit(value: impl TryInto<isize>, caller: Caller) -> isize {
    let fits = |word: &isize| caller.large || i32::try_from(*word).is_ok();
    value.try_into().ok().filter(fits).unwrap_or(UNDEFINED_INT as isize)
}

/// One row a type: whether it is wide, how it is decoded, and how it is encoded.
macro_rules! numbers {
    (|$value:ident, $caller:ident, $name:ident| $($kind:ty: $wide:expr, $decode:expr, $encode:expr;)*) => {$(
        #[allow(unused_variables, clippy::unnecessary_cast)]
        impl Argument for $kind {
            #[inline(always)]
            fn is_wide($caller: Caller) -> bool {
                $wide
            }

            #[inline(always)]
            unsafe fn decode($value: isize, $caller: Caller, $name: &'static str) -> Result<Self> {
                Ok($decode)
            }
        }

        #[allow(unused_variables, clippy::unnecessary_cast)]
        impl Output for $kind {
            #[inline(always)]
            fn is_wide($caller: Caller) -> bool {
                $wide
            }

            #[inline(always)]
            fn encode(self, $caller: Caller) -> isize {
                let $value = self;
                $encode as isize
            }
        }
    )*};
}

numbers! {
    |value, caller, name|
    i32: false, value as i32, value;
    u32: false, natural(value, name)? as u32, value;
    bool: false, value != 0, value;
    isize: true, value, value;
    usize: caller.large, natural(value, name)?, fit(value, caller);
    i64: caller.large, value as i64, fit(value, caller);
    Choice: false, Choice { value: value as i32, binding: caller.binding }, value.value;
    Rank: false,
        Rank(translate(value as i32, &SPECIAL_RANKS, caller.binding, Binding::Mpich)),
        translate(value.0, &SPECIAL_RANKS, Binding::Mpich, caller.binding);
    Tag: false,
        Tag(translate(value as i32, &SPECIAL_TAGS, caller.binding, Binding::Mpich)),
        translate(value.0, &SPECIAL_TAGS, Binding::Mpich, caller.binding);
}

impl Output for Constant {
    fn encode(self, caller: Caller) -> isize {
        self.of(caller) as isize
    }
}
