//! The arithmetic of type maps (MPI 3.1 §4.1): bounds, markers and padding, without the map itself.

use std::sync::Arc;

use super::plan::{Node, Plan, Sequence, Shape};
use super::{DatatypeError::Overflow, Predefined, Result};

/// A range of displacements in bytes. A resized type's may run backwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    /// The lower bound.
    pub lower: isize,
    /// The upper bound.
    pub upper: isize,
}

impl Bounds {
    /// The distance from the lower bound to the upper.
    pub fn extent(self) -> isize {
        self.upper - self.lower
    }

    fn checked(lower: i128, upper: i128) -> Result<Self> {
        let narrow = |wide| isize::try_from(wide).map_err(|_| Overflow);
        let bounds = Self { lower: narrow(lower)?, upper: narrow(upper)? };
        narrow(upper - lower).and(Ok(bounds))
    }

    fn shifted(self, by: isize) -> Result<Self> {
        Self::checked(self.lower as i128 + by as i128, self.upper as i128 + by as i128)
    }

    /// The bounds of one or more copies, `stride` bytes apart.
    pub(super) fn repeated(self, count: usize, stride: isize) -> Result<Self> {
        let last = scaled(count - 1, stride)? as i128;
        Self::checked(self.lower as i128 + last.min(0), self.upper as i128 + last.max(0))
    }
}

/// A size in bytes, which must also be valid as an offset.
#[inline]
pub(super) fn product(count: usize, size: usize) -> Result<usize> {
    match count.checked_mul(size) {
        Some(bytes) if bytes <= isize::MAX as usize => Ok(bytes),
        _ => Err(Overflow),
    }
}

/// The displacement of element `index`.
pub(super) fn scaled(index: impl TryInto<isize>, extent: isize) -> Result<isize> {
    index.try_into().ok().and_then(|index| index.checked_mul(extent)).ok_or(Overflow)
}

/// All that is known of a finished type.
#[derive(Clone, Debug)]
pub(super) struct Typemap {
    pub plan: Arc<Plan>,
    pub bounds: Bounds,
    pub true_bounds: Bounds,
    pub element: Option<Predefined>,
    /// The number of entries that hold data.
    pub primitives: usize,
    /// The size in the external32 representation.
    pub external_size: usize,
    pub depth: usize,
    marked: Marked,
    alignment: usize,
}

/// Which bounds were set explicitly. Those prevail over the data's in every type built on this one.
#[derive(Clone, Copy, Debug, Default)]
struct Marked {
    lower: bool,
    upper: bool,
    /// Some were by `MPI_LB` or `MPI_UB`, and not by resizing.
    by_marker: bool,
}

impl Typemap {
    pub fn predefined(which: Predefined) -> Self {
        let (size, alignment) = (which.size(), which.alignment());
        let mut data = Sequence::default();
        let mut end = 0_usize;
        for scalar in which.scalars() {
            end = end.next_multiple_of(scalar.size());
            data.push(Node::run(end as isize, scalar.size()));
            end += scalar.size();
        }
        let extent = end.next_multiple_of(alignment) as isize;
        Self {
            plan: Plan::new(data.finish(), extent),
            bounds: Bounds { lower: 0, upper: extent },
            true_bounds: Bounds { lower: 0, upper: end as isize },
            element: Some(which),
            primitives: if which.members().is_some() { 2 } else { size.min(1) },
            external_size: which.external_size(),
            depth: 0,
            marked: Marked {
                lower: which == Predefined::Lb,
                upper: which == Predefined::Ub,
                by_marker: matches!(which, Predefined::Lb | Predefined::Ub),
            },
            alignment,
        }
    }

    /// `length` elements, as every constructor's blocks are.
    pub fn block(&self, length: usize) -> Result<Piece> {
        let piece = Piece {
            data: self.plan.element.clone(),
            bounds: self.bounds,
            true_bounds: self.true_bounds,
            element: self.element,
            primitives: self.primitives,
            external_size: self.external_size,
            marked: self.marked,
            alignment: self.alignment,
        };
        let mut piece = piece.repeated(length, self.plan.extent)?;
        // A type may have millions of blocks, which can all share this plan.
        if let Shape::Repeat(body) = &mut piece.data.shape
            && (body.size, body.extent, self.plan.element.offset) == (self.plan.size, self.plan.extent, 0)
        {
            *body = self.plan.clone();
        }
        Ok(piece)
    }

    /// Blocks of these lengths, at displacements of so many `unit`s.
    pub fn blocks(
        &self,
        lengths: impl Iterator<Item = usize>,
        displacements: &[isize],
        unit: isize,
    ) -> Result<Piece> {
        let is_marked = self.marked.lower || self.marked.upper;
        if is_marked || !self.plan.is_dense() || self.plan.size == 0 {
            return Piece::join(place(lengths.zip(std::iter::repeat(self)), displacements, unit));
        }
        // Programs may list thousands of blocks at every step. Each is one run here, which spares it a piece of its own.
        let (mut data, mut count, mut lower, mut upper) = (Sequence::default(), 0, i128::MAX, i128::MIN);
        for (length, &displacement) in lengths.zip(displacements).filter(|&(length, _)| length > 0) {
            let (offset, size) = (scaled(displacement, unit)?, product(length, self.plan.size)?);
            count += length;
            product(count, self.plan.size)?;
            (lower, upper) = (lower.min(offset as i128), upper.max(offset as i128 + size as i128));
            data.push_run(offset, size);
        }
        let bounds = if count == 0 { Bounds::default() } else { Bounds::checked(lower, upper)? };
        Ok(Piece { data: data.finish(), bounds, true_bounds: bounds, ..self.block(count)? })
    }
}

/// Blocks of these lengths and types, at displacements of so many `unit`s.
fn place<'a>(
    contents: impl Iterator<Item = (usize, &'a Typemap)>,
    displacements: &[isize],
    unit: isize,
) -> impl Iterator<Item = Result<Piece>> {
    let blocks = contents.zip(displacements).filter(|((length, _), _)| *length > 0);
    blocks.map(move |((length, old), &at)| old.block(length)?.shifted(scaled(at, unit)?))
}

/// A type map under construction.
#[derive(Clone, Default)]
pub(super) struct Piece {
    data: Node,
    bounds: Bounds,
    true_bounds: Bounds,
    element: Option<Predefined>,
    primitives: usize,
    external_size: usize,
    marked: Marked,
    alignment: usize,
}

impl Piece {
    fn is_empty(&self) -> bool {
        self.data.size == 0 && !self.marked.lower && !self.marked.upper
    }

    pub fn repeated(self, count: usize, stride: isize) -> Result<Self> {
        if count == 0 || self.is_empty() {
            return Ok(Self::default());
        }
        let has_data = product(count, self.data.size)? > 0;
        Ok(Self {
            bounds: self.bounds.repeated(count, stride)?,
            true_bounds: if has_data { self.true_bounds.repeated(count, stride)? } else { self.true_bounds },
            primitives: self.primitives * count,
            external_size: self.external_size * count,
            data: self.data.repeated(count, stride),
            ..self
        })
    }

    pub fn shifted(self, by: isize) -> Result<Self> {
        if self.is_empty() {
            return Ok(self);
        }
        Ok(Self {
            bounds: self.bounds.shifted(by)?,
            true_bounds: self.true_bounds.shifted(if self.data.size > 0 { by } else { 0 })?,
            data: self.data.shifted(by),
            ..self
        })
    }

    pub fn resized(self, lower: isize, extent: isize) -> Result<Self> {
        let bounds = Bounds { lower: 0, upper: extent }.shifted(lower)?;
        Ok(Self { bounds, marked: Marked { lower: true, upper: true, by_marker: false }, ..self })
    }

    /// Rounds the extent up as a C compiler does a structure's, unless the upper bound is explicit.
    fn padded(self) -> Result<Self> {
        if self.marked.upper || self.data.size == 0 {
            return Ok(self);
        }
        let padding = (-(self.bounds.extent() as i128)).rem_euclid(self.alignment as i128);
        let bounds = Bounds::checked(self.bounds.lower as i128, self.bounds.upper as i128 + padding)?;
        Ok(Self { bounds, ..self })
    }

    /// The standard lets a resized member's bounds stand for the whole. Where that would leave other members outside,
    /// programs mean MPICH's rule, under which all count.
    pub fn structure<'a>(
        contents: impl Iterator<Item = (usize, &'a Typemap)> + Clone,
        displacements: &[isize],
    ) -> Result<Self> {
        let members = || place(contents.clone(), displacements, 1);
        let whole = Self::join(members())?;
        let is_outside = |Self { data, marked, bounds, .. }: Self| {
            data.size > 0
                && !marked.upper
                && (bounds.lower < whole.bounds.lower || bounds.upper > whole.bounds.upper)
        };
        if whole.marked.upper && !whole.marked.by_marker && members().flatten().any(is_outside) {
            return Self::join(members().map(|member| Ok(Self { marked: Marked::default(), ..member? })))?
                .padded();
        }
        whole.padded()
    }

    pub fn join(pieces: impl Iterator<Item = Result<Self>>) -> Result<Self> {
        let mut data = Sequence::default();
        let mut whole = Self::default();
        for piece in pieces {
            let piece = piece?;
            if !piece.is_empty() {
                whole.include(&piece)?;
                data.push(piece.data);
            }
        }
        Ok(Self { data: data.finish(), ..whole })
    }

    /// Accounts for everything about `next` but the arrangement of its data.
    fn include(&mut self, next: &Self) -> Result<()> {
        fn outer(ours: (bool, isize), theirs: (bool, isize), pick: fn(isize, isize) -> isize) -> i128 {
            (match (ours.0, theirs.0) {
                (true, false) => ours.1,
                (false, true) => theirs.1,
                _ => pick(ours.1, theirs.1),
            }) as i128
        }
        let (ours, theirs) = (if self.is_empty() { next.bounds } else { self.bounds }, next.bounds);
        self.bounds = Bounds::checked(
            outer((self.marked.lower, ours.lower), (next.marked.lower, theirs.lower), isize::min),
            outer((self.marked.upper, ours.upper), (next.marked.upper, theirs.upper), isize::max),
        )?;
        self.marked.lower |= next.marked.lower;
        self.marked.upper |= next.marked.upper;
        self.marked.by_marker |= next.marked.by_marker;
        if next.data.size == 0 {
            return Ok(());
        }
        if self.data.size == 0 {
            (self.true_bounds, self.element) = (next.true_bounds, next.element);
        }
        self.true_bounds = Bounds::checked(
            self.true_bounds.lower.min(next.true_bounds.lower) as i128,
            self.true_bounds.upper.max(next.true_bounds.upper) as i128,
        )?;
        self.element = self.element.filter(|_| self.element == next.element);
        self.alignment = self.alignment.max(next.alignment);
        self.data.size = product(1, self.data.size + next.data.size)?;
        self.primitives += next.primitives;
        self.external_size += next.external_size;
        Ok(())
    }

    pub fn finish(self) -> Typemap {
        Typemap {
            element: self.element.filter(|_| self.data.size > 0),
            plan: Plan::new(self.data, self.bounds.extent()),
            bounds: self.bounds,
            true_bounds: self.true_bounds,
            primitives: self.primitives,
            external_size: self.external_size,
            depth: 0,
            marked: self.marked,
            alignment: self.alignment,
        }
    }
}
