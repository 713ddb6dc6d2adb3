//! Type maps written out entry by entry, as the standard defines them, and random types to compare.

use rand::RngExt;
use rand::rngs::SmallRng;

use crate::datatype::Constructor::*;
use crate::datatype::{Bounds, Datatype, DistributedAxis, Distribution, Order, Predefined, SubarrayAxis};

#[derive(Default)]
pub struct Model {
    pub entries: Vec<(Predefined, isize)>,
    /// Where each copy of a member began and ended, padding included.
    implied: Vec<(isize, isize)>,
    /// The same for bounds that a type has set, which prevail.
    marks: Vec<(isize, isize)>,
}

impl Model {
    pub fn of(datatype: &Datatype) -> Self {
        let Some(constructor) = datatype.constructor() else {
            let which = datatype.as_predefined().unwrap();
            return match which.members() {
                Some([value, index]) => {
                    let offset = value.size().max(index.size()) as isize;
                    Self {
                        entries: vec![(value, 0), (index, offset)],
                        implied: vec![(0, 2 * offset)],
                        marks: vec![],
                    }
                }
                None => Self {
                    entries: vec![(which, 0)],
                    implied: vec![(0, which.size() as isize)],
                    marks: vec![],
                },
            };
        };
        let olds: Vec<_> = constructor.members().iter().map(Self::of).collect();
        let extent = olds.first().map_or(0, |old| old.bounds().extent());
        let spaced = |count: usize, length: usize, stride: isize| {
            (0..count as isize).map(|at| (length, at * stride)).collect()
        };
        let listed = |lengths: &[usize], at: &[isize], unit: isize| {
            at.iter().zip(lengths.iter().cycle()).map(|(at, length)| (*length, at * unit)).collect()
        };
        let mut resized = None;
        let mut array = |order: &Order, sizes: Vec<usize>, selects: &dyn Fn(usize, usize) -> bool| {
            let total: usize = sizes.iter().product();
            resized = Some((0, total as isize * extent));
            let selected = (0..total).filter(|linear| {
                sizes.iter().enumerate().all(|(axis, size)| {
                    let faster = if *order == Order::C { &sizes[axis + 1..] } else { &sizes[..axis] };
                    selects(axis, linear / faster.iter().product::<usize>() % size)
                })
            });
            selected.map(|linear| (1, linear as isize * extent)).collect()
        };
        let blocks: Vec<(usize, isize)> = match constructor {
            Dup { .. } => vec![(1, 0)],
            Contiguous { count, .. } => vec![(*count, 0)],
            Vector { count, length, stride, .. } => spaced(*count, *length, stride * extent),
            Hvector { count, length, stride, .. } => spaced(*count, *length, *stride),
            Indexed { lengths, displacements, .. } => listed(lengths, displacements, extent),
            Hindexed { lengths, displacements, .. } | Struct { lengths, displacements, .. } => {
                listed(lengths, displacements, 1)
            }
            IndexedBlock { length, displacements, .. } => listed(&[*length], displacements, extent),
            HindexedBlock { length, displacements, .. } => listed(&[*length], displacements, 1),
            Subarray { axes, order, .. } => {
                array(order, axes.iter().map(|axis| axis.size).collect(), &|axis, index| {
                    (axes[axis].start..axes[axis].start + axes[axis].subsize).contains(&index)
                })
            }
            Darray { rank, axes, order, .. } => {
                array(order, axes.iter().map(|axis| axis.size).collect(), &|axis, index| {
                    let DistributedAxis { size, distribution, processes } = axes[axis];
                    let length = match distribution {
                        Distribution::Whole => return true,
                        Distribution::Block(length) => length.unwrap_or(size.div_ceil(processes)),
                        Distribution::Cyclic(length) => length.unwrap_or(1),
                    };
                    let faster: usize = axes[axis + 1..].iter().map(|axis| axis.processes).product();
                    index / length % processes == rank / faster % processes
                })
            }
            Resized { lower, extent, .. } => {
                resized = Some((*lower, lower + extent));
                vec![(1, 0)]
            }
            F90Real { .. } | F90Complex { .. } | F90Integer { .. } => unreachable!(),
        };
        let (mut model, mut members) = (Self::default(), Vec::new());
        for ((length, displacement), old) in blocks.into_iter().zip(olds.iter().cycle()) {
            model.append(old, length, displacement);
            let mut member = Self::default();
            member.append(old, length, displacement);
            members.extend(Some(member).filter(|member| !member.entries.is_empty()));
        }
        let Bounds { lower, upper } = model.bounds();
        let is_outside = |member: &Self| {
            member.marks.is_empty() && (member.bounds().lower < lower || member.bounds().upper > upper)
        };
        if matches!(constructor, Struct { .. }) && members.iter().any(is_outside) {
            model.marks.clear();
            model.implied =
                members.iter().map(Self::bounds).map(|bounds| (bounds.lower, bounds.upper)).collect();
        }
        if let Some(marks) = resized {
            model.marks = vec![marks];
        }
        if matches!(constructor, Struct { .. }) && model.marks.is_empty() && !model.entries.is_empty() {
            let alignment = model.entries.iter().map(|entry| entry.0.alignment()).max().unwrap();
            let bounds = model.bounds();
            let padded = (bounds.extent() as usize).next_multiple_of(alignment) as isize;
            model.implied = vec![(bounds.lower, bounds.lower + padded)];
        }
        model
    }

    pub fn append(&mut self, old: &Self, length: usize, displacement: isize) {
        let extent = old.bounds().extent();
        for shift in (0..length as isize).map(|at| displacement + at * extent) {
            self.entries.extend(old.entries.iter().map(|(which, at)| (*which, at + shift)));
            self.implied.extend(old.implied.iter().map(|(lower, upper)| (lower + shift, upper + shift)));
            self.marks.extend(old.marks.iter().map(|(lower, upper)| (lower + shift, upper + shift)));
        }
    }

    pub fn bounds(&self) -> Bounds {
        hull(if self.marks.is_empty() { &self.implied } else { &self.marks }.iter().copied())
    }

    pub fn true_bounds(&self) -> Bounds {
        hull(self.entries.iter().map(|(which, at)| (*at, at + which.size() as isize)))
    }

    /// The displacement of each packed byte.
    pub fn bytes(&self) -> Vec<isize> {
        self.entries.iter().flat_map(|(which, at)| *at..at + which.size() as isize).collect()
    }
}

fn hull(ranges: impl Iterator<Item = (isize, isize)>) -> Bounds {
    let (lower, upper) = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
    Bounds { lower, upper }
}

pub fn random_type(rng: &mut SmallRng, depth: usize) -> Datatype {
    use Predefined as P;
    const LEAVES: [P; 9] = [
        P::Byte,
        P::Short,
        P::Int,
        P::Long,
        P::Double,
        P::CDoubleComplex,
        P::ShortInt,
        P::DoubleInt,
        P::TwoReal,
    ];
    if depth == 0 {
        return LEAVES[rng.random_range(0..LEAVES.len())].into();
    }
    let old = random_type(rng, depth - 1);
    let most = if rng.random_ratio(1, 4) && old.size() < 100 { 24 } else { 4 };
    let [count, length] =
        [most, 4].map(|most| if rng.random_ratio(1, 30) { 0 } else { rng.random_range(1..=most) });
    let stride = rng.random_range(-4..9_i32) as isize;
    let lengths = (0..count).map(|_| rng.random_range(0..4)).collect();
    let displacements: Vec<_> =
        (0..count as isize).map(|at| 5 * at + rng.random_range(-2..2_i32) as isize).collect();
    let scale = old.extent().abs() + rng.random_range(0..2_i32) as isize;
    let in_bytes = displacements.iter().map(|at| at * scale).collect();
    let order = if rng.random() { Order::C } else { Order::Fortran };
    let sizes: Vec<usize> = (0..rng.random_range(1..4)).map(|_| rng.random_range(1..6)).collect();
    let constructor = match rng.random_range(0..13) {
        0 => Dup { old },
        1 => Contiguous { count, old },
        2 => Vector { count, length, stride, old },
        3 => Hvector { count, length, stride: stride * scale, old },
        4 => Indexed { lengths, displacements, old },
        5 => Hindexed { lengths, displacements: in_bytes, old },
        6 => IndexedBlock { length, displacements, old },
        7 => HindexedBlock { length, displacements: in_bytes, old },
        8 => Resized { lower: stride, extent: rng.random_range(-1..3_i32) as isize * scale, old },
        9 => {
            let axes = sizes.iter().map(|&size| {
                let subsize = rng.random_range(1..=size);
                SubarrayAxis { size, subsize, start: rng.random_range(0..=size - subsize) }
            });
            Subarray { axes: axes.collect(), order, old }
        }
        10 => {
            let axes = sizes.iter().map(|&size| {
                let (processes, length) = (rng.random_range(1..4), rng.random_range(1..4));
                let (distribution, processes) = match rng.random_range(0..5) {
                    0 => (Distribution::Whole, 1),
                    1 => (Distribution::Block(None), processes),
                    2 => (Distribution::Block(Some(size.div_ceil(processes) + length - 1)), processes),
                    3 => (Distribution::Cyclic(None), processes),
                    _ => (Distribution::Cyclic(Some(length)), processes),
                };
                DistributedAxis { size, distribution, processes }
            });
            let axes: Vec<_> = axes.collect();
            let ranks = axes.iter().map(|axis| axis.processes).product();
            Darray { ranks, rank: rng.random_range(0..ranks), axes, order, old }
        }
        // Only these mix types, so they come twice as often.
        _ => {
            let members =
                (0..count).map(|at| if at % 2 == 0 { old.clone() } else { random_type(rng, depth / 2) });
            Struct { lengths, displacements: in_bytes, members: members.collect() }
        }
    };
    Datatype::new(constructor).unwrap()
}
