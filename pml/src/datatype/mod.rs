//! Datatypes: where in memory a message's bytes lie.
//!
//! A [`Datatype`] is immutable and ready for use as soon as it is built. A [`Buffer`] applies one
//! to a caller's memory, which the rest of the library then sees as a stream of packed bytes.

mod array;
mod buffer;
mod constructor;
mod copy;
mod encoding;
mod external;
mod plan;
mod predefined;
#[cfg(target_arch = "x86_64")]
mod shuffle;
mod signature;
#[cfg(test)]
mod tests;
mod typemap;

use std::sync::{Arc, OnceLock};

pub use array::{DistributedAxis, Distribution, Order, SubarrayAxis};
pub use buffer::Buffer;
pub use constructor::Constructor;
pub use predefined::{Category, Predefined, Scalar};
pub use typemap::Bounds;
use typemap::Typemap;

/// How deeply constructors may nest. Copying and freeing a type recurse this far.
pub const MAX_DEPTH: usize = 1024;

/// Why a datatype could not be built or applied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DatatypeError {
    /// A size, an extent or a displacement is too large.
    #[error("the datatype's size or extent does not fit in 63 bits")]
    Overflow,
    /// The constructors nest too deeply.
    #[error("datatypes nest more than {MAX_DEPTH} deep; give the members to one constructor")]
    TooDeep,
    /// An argument is impossible, for the reason given.
    #[error("{0}")]
    Argument(String),
}

type Result<T> = std::result::Result<T, DatatypeError>;

/// A predefined or derived datatype. Clones share one description.
#[derive(Clone, Debug)]
pub struct Datatype(Kind);

#[derive(Clone, Debug)]
#[repr(usize)]
enum Kind {
    Predefined(Predefined),
    Derived(Arc<Derived>),
}

#[derive(Debug)]
struct Derived {
    constructor: Constructor,
    typemap: Typemap,
}

impl Datatype {
    /// The type that MPI names so.
    #[inline]
    pub const fn predefined(predefined: Predefined) -> Self {
        Self(Kind::Predefined(predefined))
    }

    /// Builds a derived type, in time and memory proportional to the constructor's arguments.
    pub fn new(constructor: Constructor) -> Result<Self> {
        let mut typemap = constructor.typemap()?;
        typemap.depth = 1 + constructor.members().iter().map(|old| old.typemap().depth).max().unwrap_or(0);
        if typemap.depth > MAX_DEPTH {
            return Err(DatatypeError::TooDeep);
        }
        Ok(Self(Kind::Derived(Arc::new(Derived { constructor, typemap }))))
    }

    /// `count` elements of this type, one after another.
    pub fn contiguous(&self, count: usize) -> Result<Self> {
        Self::new(Constructor::Contiguous { count, old: self.clone() })
    }

    /// `count` blocks of `length` elements of this type, whose starts are `stride` elements apart.
    pub fn vector(&self, count: usize, length: usize, stride: isize) -> Result<Self> {
        Self::new(Constructor::Vector { count, length, stride, old: self.clone() })
    }

    /// Which predefined type this is, if it is one.
    #[inline]
    pub const fn as_predefined(&self) -> Option<Predefined> {
        match self.0 {
            Kind::Predefined(predefined) => Some(predefined),
            Kind::Derived(_) => None,
        }
    }

    /// The call that built a derived type: its envelope and contents.
    pub fn constructor(&self) -> Option<&Constructor> {
        match &self.0 {
            Kind::Predefined(_) => None,
            Kind::Derived(derived) => Some(&derived.constructor),
        }
    }

    /// The one predefined type that all its data has, if there is data and only one. A pair counts
    /// as one type.
    #[inline]
    pub fn element(&self) -> Option<Predefined> {
        match &self.0 {
            Kind::Predefined(predefined) => Some(*predefined),
            Kind::Derived(derived) => derived.typemap.element,
        }
    }

    /// The bytes of data in one element.
    #[inline]
    pub fn size(&self) -> usize {
        match &self.0 {
            Kind::Predefined(predefined) => predefined.size(),
            Kind::Derived(derived) => derived.typemap.plan.size,
        }
    }

    /// The bytes of data in `count` elements.
    #[inline]
    pub fn packed_size(&self, count: usize) -> Result<usize> {
        typemap::product(count, self.size())
    }

    /// The bounds that place successive elements.
    pub fn bounds(&self) -> Bounds {
        self.typemap().bounds
    }

    /// The bounds of the data itself.
    pub fn true_bounds(&self) -> Bounds {
        self.typemap().true_bounds
    }

    /// The distance from one element to the next.
    #[inline]
    pub fn extent(&self) -> isize {
        match self.0 {
            Kind::Predefined(predefined) if !predefined.is_padded() => predefined.size() as isize,
            _ => self.bounds().extent(),
        }
    }

    /// The bounds of the data in `count` elements: what a temporary copy must allocate.
    pub fn span(&self, count: usize) -> Result<Bounds> {
        match count {
            0 => Ok(Bounds::default()),
            _ => self.true_bounds().repeated(count, self.extent()),
        }
    }

    /// Whether any number of elements are their own packed form, starting at the buffer's address.
    #[inline]
    pub fn is_dense(&self) -> bool {
        match &self.0 {
            Kind::Predefined(predefined) => !predefined.is_padded(),
            Kind::Derived(derived) => derived.typemap.plan.is_dense(),
        }
    }

    /// Calls `visit` with the displacement and length of each run of bytes in `count` elements, in
    /// packed order. [`Self::span`] must accept `count`.
    pub fn for_each_run(&self, count: usize, visit: &mut dyn FnMut(isize, usize)) {
        let plan = &self.typemap().plan;
        if count > 0 && plan.size > 0 {
            plan.element.clone().repeated(count, plan.extent).for_each_run(0, visit);
        }
    }

    fn typemap(&self) -> &Typemap {
        static PREDEFINED: [OnceLock<Typemap>; Predefined::ALL.len()] =
            [const { OnceLock::new() }; Predefined::ALL.len()];
        match &self.0 {
            Kind::Predefined(which) => {
                PREDEFINED[*which as usize].get_or_init(|| Typemap::predefined(*which))
            }
            Kind::Derived(derived) => &derived.typemap,
        }
    }
}

impl Default for Datatype {
    fn default() -> Self {
        Self::BYTE
    }
}

impl From<Predefined> for Datatype {
    fn from(predefined: Predefined) -> Self {
        Self::predefined(predefined)
    }
}

/// Types are equal when one is a clone of the other.
impl PartialEq for Datatype {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Kind::Predefined(ours), Kind::Predefined(theirs)) => ours == theirs,
            (Kind::Derived(ours), Kind::Derived(theirs)) => Arc::ptr_eq(ours, theirs),
            _ => false,
        }
    }
}

impl Eq for Datatype {}
