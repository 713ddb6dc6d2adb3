//! Grids of ranks. The last coordinate runs fastest.

use limpid_pml::Rank;

use super::Neighbours;
use crate::error::{Subject, among, ensure};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub len: u32,
    pub is_periodic: bool,
}

/// A grid, and this rank's place in it.
#[derive(Debug)]
pub struct Cartesian {
    pub dimensions: Box<[Dimension]>,
    rank: Rank,
    size: usize,
}

impl Cartesian {
    /// Fails unless the grid fits in `ranks`.
    pub(super) fn new(dimensions: &[Dimension], rank: Rank, ranks: usize) -> Result<Self> {
        let size =
            dimensions.iter().fold(1usize, |size, dimension| size.saturating_mul(dimension.len as usize));
        ensure!(size > 0, Subject::Dimensions, "a dimension has no length");
        ensure!(size <= ranks, Subject::Argument, "the grid has {size} places, and there are {ranks} ranks");
        Ok(Self { dimensions: dimensions.into(), rank, size })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn coordinates(&self, rank: Rank) -> Result<Vec<u32>> {
        among(rank.index(), self.size)?;
        Ok(self.axes().map(|(dimension, stride)| rank.0 / stride % dimension.len).collect())
    }

    /// Coordinates wrap in periodic dimensions.
    pub fn rank(&self, coordinates: &[i32]) -> Result<Rank> {
        let (given, needed) = (coordinates.len(), self.dimensions.len());
        ensure!(
            given == needed,
            Subject::Dimensions,
            "{given} coordinates were given for {needed} dimensions"
        );
        let term = |((dimension, stride), &coordinate): ((Dimension, u32), &i32)| {
            let place = dimension.wrap(coordinate.into()).ok_or_else(|| {
                let len = dimension.len;
                Error::invalid(
                    Subject::Argument,
                    format_args!(
                        "coordinate {coordinate} is outside a dimension of {len} that is not periodic"
                    ),
                )
            });
            Ok(place? * stride)
        };
        self.axes().zip(coordinates).map(term).sum::<Result<_>>().map(Rank)
    }

    /// The source and the destination of a shift along one dimension. `None` lies beyond an edge.
    pub fn shift(&self, direction: usize, displacement: i32) -> Result<[Option<Rank>; 2]> {
        let count = self.dimensions.len();
        let axis = self.axes().nth(direction).ok_or_else(|| {
            Error::invalid(
                Subject::Argument,
                format_args!("there is no direction {direction} in {count} dimensions"),
            )
        })?;
        Ok(self.along(axis, displacement.into()))
    }

    fn along(&self, (dimension, stride): (Dimension, u32), displacement: i64) -> [Option<Rank>; 2] {
        let own = self.rank.0 / stride % dimension.len;
        let at =
            |step| Some(Rank(self.rank.0 - own * stride + dimension.wrap(i64::from(own) + step)? * stride));
        [at(-displacement), at(displacement)]
    }

    pub(super) fn neighbours(&self) -> Neighbours {
        let both: Box<[_]> = self.axes().flat_map(|axis| self.along(axis, 1)).collect();
        Neighbours { sources: both.clone(), destinations: both }
    }

    /// The kept dimensions, and the lowest rank that shares this one's other coordinates.
    pub(super) fn slice(&self, keeps: &[bool]) -> Result<(Vec<Dimension>, Rank)> {
        let (given, needed) = (keeps.len(), self.dimensions.len());
        ensure!(given == needed, Subject::Dimensions, "{given} choices were given for {needed} dimensions");
        let kept = || self.axes().zip(keeps).filter_map(|(axis, keep)| keep.then_some(axis));
        let within: u32 =
            kept().map(|(dimension, stride)| self.rank.0 / stride % dimension.len * stride).sum();
        Ok((kept().map(|axis| axis.0).collect(), Rank(self.rank.0 - within)))
    }

    /// Each dimension, with the difference in rank between neighbours along it.
    fn axes(&self) -> impl Iterator<Item = (Dimension, u32)> {
        self.dimensions.iter().scan(self.size as u32, |stride, &dimension| {
            *stride /= dimension.len;
            Some((dimension, *stride))
        })
    }
}

impl Dimension {
    fn wrap(self, coordinate: i64) -> Option<u32> {
        let wrapped = coordinate.rem_euclid(self.len.into());
        (self.is_periodic || wrapped == coordinate).then_some(wrapped as u32)
    }
}

/// Replaces the zeros in `lens` so that the product is `ranks`: the longest first, and each as short as can be.
pub fn balance_dimensions(ranks: u32, lens: &mut [u32]) -> Result<()> {
    ensure!(ranks > 0, Subject::Argument, "a grid needs at least one rank");
    let fixed = lens.iter().fold(1u64, |product, &len| product.saturating_mul(len.max(1).into()));
    let free = lens.iter().filter(|&&len| len == 0).count();
    let rest = (u64::from(ranks) / fixed) as u32;
    ensure!(
        u64::from(rest) * fixed == u64::from(ranks) && (free > 0 || rest == 1),
        Subject::Dimensions,
        "{ranks} ranks do not fill a grid whose given dimensions multiply to {fixed}"
    );
    let small = (1..=rest.isqrt()).filter(|divisor| rest.is_multiple_of(*divisor));
    let mut divisors: Vec<_> =
        small.flat_map(|divisor| [divisor, rest / divisor]).filter(|&divisor| divisor > 1).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut factors = factorise(rest, free.min(32) as u32, &divisors).expect("a number is its own factor");
    lens.iter_mut().filter(|len| **len == 0).for_each(|len| *len = factors.pop().unwrap_or(1));
    Ok(())
}

/// At most `count` of the rising `divisors` whose product is `number`, the largest last and as small as can be.
fn factorise(number: u32, count: u32, divisors: &[u32]) -> Option<Vec<u32>> {
    if number == 1 {
        return Some(Vec::new());
    }
    let divisors: Vec<_> =
        divisors.iter().copied().filter(|divisor| number.is_multiple_of(*divisor)).collect();
    // Without this, a large prime factor would have every split of the rest tried in vain.
    let strip = |rest: u32, &divisor: &u32| {
        std::iter::successors(Some(rest), |rest| rest.is_multiple_of(divisor).then(|| rest / divisor))
            .last()
            .unwrap_or(rest)
    };
    if divisors.iter().fold(number, strip) != 1 {
        return None;
    }
    let mut large_enough =
        divisors.iter().enumerate().filter(|(_, divisor)| divisor.saturating_pow(count) >= number);
    large_enough.find_map(|(at, &largest)| {
        let mut factors = factorise(number / largest, count - 1, &divisors[..=at])?;
        factors.push(largest);
        Some(factors)
    })
}
