//! The constructors of MPI 3.1 §4.1.2 and §17.1.9.

use std::{iter, slice};

use super::typemap::{Piece, Typemap, scaled};
use super::{Datatype, DatatypeError, DistributedAxis, Order, Predefined, Result, SubarrayAxis, array};

/// A call that builds a derived type, with the standard's arguments. Lengths are in elements of
/// `old`, and so are strides and displacements unless the variant says bytes.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub enum Constructor {
    Dup {
        #[serde(skip)]
        old: Datatype,
    },
    Contiguous {
        count: usize,
        #[serde(skip)]
        old: Datatype,
    },
    Vector {
        count: usize,
        length: usize,
        stride: isize,
        #[serde(skip)]
        old: Datatype,
    },
    /// The stride is in bytes.
    Hvector {
        count: usize,
        length: usize,
        stride: isize,
        #[serde(skip)]
        old: Datatype,
    },
    Indexed {
        lengths: Vec<usize>,
        displacements: Vec<isize>,
        #[serde(skip)]
        old: Datatype,
    },
    /// The displacements are in bytes.
    Hindexed {
        lengths: Vec<usize>,
        displacements: Vec<isize>,
        #[serde(skip)]
        old: Datatype,
    },
    IndexedBlock {
        length: usize,
        displacements: Vec<isize>,
        #[serde(skip)]
        old: Datatype,
    },
    /// The displacements are in bytes.
    HindexedBlock {
        length: usize,
        displacements: Vec<isize>,
        #[serde(skip)]
        old: Datatype,
    },
    /// The displacements are in bytes.
    Struct {
        lengths: Vec<usize>,
        displacements: Vec<isize>,
        #[serde(skip)]
        members: Vec<Datatype>,
    },
    Subarray {
        axes: Vec<SubarrayAxis>,
        order: Order,
        #[serde(skip)]
        old: Datatype,
    },
    Darray {
        ranks: usize,
        rank: usize,
        axes: Vec<DistributedAxis>,
        order: Order,
        #[serde(skip)]
        old: Datatype,
    },
    /// Both are in bytes.
    Resized {
        lower: isize,
        extent: isize,
        #[serde(skip)]
        old: Datatype,
    },
    /// `None` stands for `MPI_UNDEFINED`.
    F90Real {
        precision: Option<u32>,
        range: Option<u32>,
    },
    /// `None` stands for `MPI_UNDEFINED`.
    F90Complex {
        precision: Option<u32>,
        range: Option<u32>,
    },
    F90Integer {
        range: u32,
    },
}

/// gfortran's real kinds on x86-64: decimal digits, decimal range, and the real and complex types.
const REAL_KINDS: [(u32, u32, [Predefined; 2]); 4] = [
    (6, 37, [Predefined::Real4, Predefined::Complex8]),
    (15, 307, [Predefined::Real8, Predefined::Complex16]),
    (18, 4931, [Predefined::LongDouble, Predefined::CLongDoubleComplex]),
    (33, 4931, [Predefined::Real16, Predefined::Complex32]),
];

/// The integer kinds, by decimal range.
const INTEGER_KINDS: [(u32, Predefined); 5] = [
    (2, Predefined::Integer1),
    (4, Predefined::Integer2),
    (9, Predefined::Integer4),
    (18, Predefined::Integer8),
    (38, Predefined::Integer16),
];

macro_rules! members {
    ($constructor:expr, $one:path, $none:expr) => {
        match $constructor {
            Self::Dup { old }
            | Self::Contiguous { old, .. }
            | Self::Vector { old, .. }
            | Self::Hvector { old, .. }
            | Self::Indexed { old, .. }
            | Self::Hindexed { old, .. }
            | Self::IndexedBlock { old, .. }
            | Self::HindexedBlock { old, .. }
            | Self::Subarray { old, .. }
            | Self::Darray { old, .. }
            | Self::Resized { old, .. } => $one(old),
            Self::Struct { members, .. } => members,
            Self::F90Real { .. } | Self::F90Complex { .. } | Self::F90Integer { .. } => $none,
        }
    };
}

impl Constructor {
    /// The types among its arguments.
    pub fn members(&self) -> &[Datatype] {
        members!(self, slice::from_ref, &[])
    }

    pub(super) fn members_mut(&mut self) -> &mut [Datatype] {
        members!(self, slice::from_mut, &mut [])
    }

    pub(super) fn typemap(&self) -> Result<Typemap> {
        let kind = |kind: Predefined| Ok(Datatype::predefined(kind).typemap().clone());
        let piece = match self {
            Self::Dup { old } => return Ok(old.typemap().clone()),
            Self::Contiguous { count, old } => old.typemap().block(*count)?,
            Self::Vector { count, length, stride, old } => {
                let stride = if *count > 1 { scaled(*stride, old.extent())? } else { 0 };
                old.typemap().block(*length)?.repeated(*count, stride)?
            }
            Self::Hvector { count, length, stride, old } => {
                old.typemap().block(*length)?.repeated(*count, *stride)?
            }
            Self::Indexed { lengths, displacements, old } => {
                same_count(lengths.len(), displacements.len())?;
                old.typemap().blocks(lengths.iter().copied(), displacements, old.extent())?
            }
            Self::Hindexed { lengths, displacements, old } => {
                same_count(lengths.len(), displacements.len())?;
                old.typemap().blocks(lengths.iter().copied(), displacements, 1)?
            }
            Self::IndexedBlock { length, displacements, old } => {
                old.typemap().blocks(iter::repeat(*length), displacements, old.extent())?
            }
            Self::HindexedBlock { length, displacements, old } => {
                old.typemap().blocks(iter::repeat(*length), displacements, 1)?
            }
            Self::Struct { lengths, displacements, members } => {
                same_count(lengths.len(), displacements.len())?;
                same_count(members.len(), displacements.len())?;
                let contents = lengths.iter().copied().zip(members.iter().map(Datatype::typemap));
                Piece::structure(contents, displacements)?
            }
            Self::Subarray { axes, order, old } => array::subarray(axes, *order, old)?,
            Self::Darray { ranks, rank, axes, order, old } => {
                array::darray(*ranks, *rank, axes, *order, old)?
            }
            Self::Resized { lower, extent, old } => old.typemap().block(1)?.resized(*lower, *extent)?,
            Self::F90Real { precision, range } => return kind(real_kind(*precision, *range)?[0]),
            Self::F90Complex { precision, range } => return kind(real_kind(*precision, *range)?[1]),
            Self::F90Integer { range } => return kind(integer_kind(*range)?),
        };
        Ok(piece.finish())
    }
}

fn same_count(blocks: usize, displacements: usize) -> Result<()> {
    if blocks == displacements {
        return Ok(());
    }
    Err(DatatypeError::Argument(format!("there are {blocks} blocks but {displacements} displacements")))
}

fn real_kind(precision: Option<u32>, range: Option<u32>) -> Result<[Predefined; 2]> {
    if precision.or(range).is_none() {
        return Err(DatatypeError::Argument("a real kind needs a precision or a range".into()));
    }
    let (precision, range) = (precision.unwrap_or(0), range.unwrap_or(0));
    let kind = REAL_KINDS.iter().find(|kind| precision <= kind.0 && range <= kind.1);
    kind.map(|kind| kind.2).ok_or_else(|| {
        DatatypeError::Argument(format!("no real kind has precision {precision} and range {range}"))
    })
}

fn integer_kind(range: u32) -> Result<Predefined> {
    let kind = INTEGER_KINDS.iter().find(|kind| range <= kind.0);
    kind.map(|kind| kind.1)
        .ok_or_else(|| DatatypeError::Argument(format!("no integer kind has range {range}")))
}
