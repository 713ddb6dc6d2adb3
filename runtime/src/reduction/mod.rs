//! Reduction operations (MPI 3.1 §5.9).
//!
//! A collective resolves an [`Op`] and a datatype to a [`Kernel`] once, and then applies it to
//! *packed* data: it never needs to know the type's layout, even for a user's operation.

mod arithmetic;
mod loops;
#[cfg(test)]
mod tests;
mod user;

use std::fmt;
use std::sync::Arc;

use limpid_pml::datatype::{Datatype, Predefined};
use loops::Loop;
pub use user::UserOp;

/// A way of combining two elements.
#[derive(Clone)]
#[repr(u8)]
pub enum Op {
    /// `MPI_MAX`
    Max,
    /// `MPI_MIN`
    Min,
    /// `MPI_SUM`; integers wrap.
    Sum,
    /// `MPI_PROD`; integers wrap.
    Product,
    /// `MPI_LAND`
    LogicalAnd,
    /// `MPI_LOR`
    LogicalOr,
    /// `MPI_LXOR`
    LogicalXor,
    /// `MPI_BAND`
    BitAnd,
    /// `MPI_BOR`
    BitOr,
    /// `MPI_BXOR`
    BitXor,
    /// `MPI_MAXLOC`
    MaxLoc,
    /// `MPI_MINLOC`
    MinLoc,
    /// `MPI_REPLACE`: the left operand. For one-sided calls only.
    Replace,
    /// `MPI_NO_OP`: the right operand. For one-sided calls only.
    NoOp,
    /// A function of the user's.
    User(Arc<UserOp>),
}

/// Why an operation cannot be applied to a datatype.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OpError {
    /// The standard does not define the operation for this type.
    #[error("{op} is not defined for {}", .element.name())]
    Undefined {
        /// The operation's name.
        op: &'static str,
        /// What the datatype is made of.
        element: Predefined,
    },
    /// A predefined operation met a structure of several types.
    #[error("{0} needs a datatype made of one predefined type; define an operation for this one")]
    Mixed(&'static str),
    /// A user's operation needs a copy of one element with its gaps, which cannot be allocated.
    #[error("one element of the datatype spans {0} bytes; use relative displacements in a reduction")]
    Sparse(isize),
}

impl Op {
    /// An operation that calls `function(left, inout, count, datatype)`, which must set
    /// `inout[i] = left[i] op inout[i]`. Both point to `count` aligned elements laid out as the
    /// datatype says.
    pub fn user(
        commutative: bool,
        function: impl Fn(*const u8, *mut u8, usize, &Datatype) + Send + Sync + 'static,
    ) -> Self {
        Self::User(Arc::new(UserOp { commutative, function: Box::new(function) }))
    }

    /// Whether the operands may be swapped.
    #[inline]
    pub fn is_commutative(&self) -> bool {
        match self {
            Self::User(user) => user.commutative,
            _ => !self.is_one_sided_only(),
        }
    }

    /// Whether collectives must refuse it.
    #[inline]
    pub fn is_one_sided_only(&self) -> bool {
        matches!(self, Self::Replace | Self::NoOp)
    }

    /// Its place in the list above.
    #[inline(always)]
    fn number(&self) -> usize {
        // SAFETY: an enum with this representation starts with its discriminant.
        unsafe { *std::ptr::from_ref(self).cast::<u8>() }.into()
    }

    /// Its name in the standard.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Max => "MPI_MAX",
            Self::Min => "MPI_MIN",
            Self::Sum => "MPI_SUM",
            Self::Product => "MPI_PROD",
            Self::LogicalAnd => "MPI_LAND",
            Self::LogicalOr => "MPI_LOR",
            Self::LogicalXor => "MPI_LXOR",
            Self::BitAnd => "MPI_BAND",
            Self::BitOr => "MPI_BOR",
            Self::BitXor => "MPI_BXOR",
            Self::MaxLoc => "MPI_MAXLOC",
            Self::MinLoc => "MPI_MINLOC",
            Self::Replace => "MPI_REPLACE",
            Self::NoOp => "MPI_NO_OP",
            Self::User(_) => "a user's operation",
        }
    }

    /// The code that applies it to `datatype` on this processor.
    #[inline(always)]
    pub fn kernel(&self, datatype: &Datatype) -> Result<Kernel, OpError> {
        match datatype.element().and_then(|element| self.arithmetic(element)) {
            Some(kernel) => Ok(kernel),
            None => self.other_kernel(datatype),
        }
    }

    /// The commonest case of [`kernel`](Self::kernel): arithmetic that the standard defines for `element`.
    #[inline(always)]
    pub fn arithmetic(&self, element: Predefined) -> Option<Kernel> {
        Some(Kernel { code: Code::Loop(arithmetic::select(self, element)?), unit: element.size() })
    }

    #[inline(never)]
    fn other_kernel(&self, datatype: &Datatype) -> Result<Kernel, OpError> {
        let (unit, code) = match (self, datatype.element()) {
            (Self::User(user), _) => (datatype.size(), Code::User(user.suited(datatype)?, datatype.clone())),
            (Self::Replace, element) => (element.map_or(1, Predefined::size), Code::Loop(loops::left)),
            (Self::NoOp, element) => (element.map_or(1, Predefined::size), Code::Loop(loops::right)),
            (_, Some(element)) => return Err(OpError::Undefined { op: self.name(), element }),
            (_, None) if datatype.size() == 0 => (1, Code::Loop(loops::right)),
            (_, None) => return Err(OpError::Mixed(self.name())),
        };
        Ok(Kernel { unit: unit.max(1), code })
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// An operation resolved for one datatype. It works on packed bytes at any alignment.
#[derive(Clone)]
pub struct Kernel {
    unit: usize,
    code: Code,
}

#[derive(Clone)]
enum Code {
    Loop(Loop),
    User(Arc<UserOp>, Datatype),
}

impl Kernel {
    /// Data may be split at any multiple of this many packed bytes. It is never zero, and only a
    /// user's operation makes it larger than 32.
    #[inline]
    pub fn unit(&self) -> usize {
        self.unit
    }

    /// Whether the operands may be swapped, in a collective.
    #[inline]
    pub fn is_commutative(&self) -> bool {
        match &self.code {
            Code::Loop(_) => true,
            Code::User(user, _) => user.commutative,
        }
    }

    /// Whether applying it runs the user's code.
    #[inline]
    pub fn is_user(&self) -> bool {
        matches!(self.code, Code::User(..))
    }

    /// `inout = left op inout`, over `len` packed bytes.
    ///
    /// # Safety
    /// As for [`Self::combine`].
    #[inline]
    pub unsafe fn fold(&self, left: *const u8, inout: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.combine(left, inout, inout, len) }
    }

    /// `out = left op right`, over `len` packed bytes.
    ///
    /// # Safety
    /// `len` is a multiple of [`Self::unit`], and each pointer is valid for that many bytes of the
    /// datatype's packed form. `out` may equal either operand, but not overlap one otherwise.
    #[inline]
    pub unsafe fn combine(&self, left: *const u8, right: *const u8, out: *mut u8, len: usize) {
        debug_assert!(len.is_multiple_of(self.unit));
        // SAFETY: the caller's promise; the loop was chosen for this processor.
        unsafe {
            match &self.code {
                Code::Loop(code) => code(left, right, out, len),
                Code::User(user, datatype) => user.combine(datatype, left, right, out, len),
            }
        }
    }
}
