//! How a datatype was made.

use limpid::pml::datatype::{Constructor, Distribution, Order};

use super::datatype_constructors::ORDERS;
use super::prelude::*;

pub fn type_get_envelope(
    caller: Caller,
    datatype: &Datatype,
    num_integers: Out<u32>,
    num_addresses: Out<u32>,
    num_datatypes: Out<u32>,
    combiner: Out<Constant>,
) -> Result {
    let contents = Contents::of(datatype, caller)?;
    num_integers.set(contents.integers.len() as u32)?;
    num_addresses.set(contents.addresses.len() as u32)?;
    num_datatypes.set(members(datatype).len() as u32)?;
    combiner.set(contents.combiner)
}

pub fn type_get_envelope_c(
    caller: Caller,
    datatype: &Datatype,
    num_integers: Out<LargeCount>,
    num_addresses: Out<LargeCount>,
    num_large_counts: Out<LargeCount>,
    num_datatypes: Out<LargeCount>,
    combiner: Out<Constant>,
) -> Result {
    let contents = Contents::of(datatype, caller)?;
    num_integers.set(contents.integers.len() as isize)?;
    num_addresses.set(contents.addresses.len() as isize)?;
    num_large_counts.set(contents.large_counts.len() as isize)?;
    num_datatypes.set(members(datatype).len() as isize)?;
    combiner.set(contents.combiner)
}

pub fn type_get_contents(
    caller: Caller,
    datatype: &Datatype,
    max_integers: i32,
    max_addresses: i32,
    max_datatypes: i32,
    array_of_integers: ArrayOut<i32>,
    array_of_addresses: ArrayOut<Aint>,
    array_of_datatypes: ArrayOut<Handle<Datatype>>,
) -> Result {
    let room = [max_integers, max_addresses, 0, max_datatypes].map(|most| most as isize);
    Contents::of(datatype, caller)?.write(
        datatype,
        room,
        array_of_integers,
        array_of_addresses,
        array_of_datatypes,
    )
}

pub fn type_get_contents_c(
    caller: Caller,
    datatype: &Datatype,
    max_integers: LargeCount,
    max_addresses: LargeCount,
    max_large_counts: LargeCount,
    max_datatypes: LargeCount,
    array_of_integers: ArrayOut<i32>,
    array_of_addresses: ArrayOut<Aint>,
    array_of_large_counts: ArrayOut<LargeCount>,
    array_of_datatypes: ArrayOut<Handle<Datatype>>,
) -> Result {
    let contents = Contents::of(datatype, caller)?;
    let room = [max_integers, max_addresses, max_large_counts, max_datatypes];
    contents.write(datatype, room, array_of_integers, array_of_addresses, array_of_datatypes)?;
    array_of_large_counts.write(usize::MAX, contents.large_counts)
}

fn members(datatype: &Datatype) -> &[limpid::pml::datatype::Datatype] {
    datatype.inner.constructor().map_or(&[], Constructor::members)
}

/// A constructor's arguments, sorted into the arrays of `MPI_Type_get_contents`.
struct Contents {
    combiner: Constant,
    large: bool,
    integers: Vec<isize>,
    addresses: Vec<isize>,
    large_counts: Vec<isize>,
}

impl Contents {
    fn of(datatype: &Datatype, caller: Caller) -> Result<Self> {
        let sort = |large| {
            let mut contents = Self {
                combiner: COMBINER_NAMED,
                large,
                integers: vec![],
                addresses: vec![],
                large_counts: vec![],
            };
            if let Some(constructor) = datatype.inner.constructor() {
                contents.combiner = contents.add(constructor, caller);
            }
            contents
        };
        // A member of another type does not remember how it was made, but its numbers may tell.
        let mut contents = sort(datatype.large && caller.large);
        if contents.integers.iter().any(|&integer| i32::try_from(integer).is_err()) {
            contents = sort(true);
        }
        if contents.large && !caller.large {
            return fail!(ERR_TYPE, "datatype has large counts; call {}_c", caller.name());
        }
        Ok(contents)
    }

    fn counts(&mut self, values: impl IntoIterator<Item = usize>) -> &mut Self {
        let array = if self.large { &mut self.large_counts } else { &mut self.integers };
        array.extend(values.into_iter().map(|value| value as isize));
        self
    }

    fn strides(&mut self, values: &[isize]) -> &mut Self {
        self.counts(values.iter().map(|&value| value as usize))
    }

    fn bytes(&mut self, values: &[isize]) -> &mut Self {
        if self.large { &mut self.large_counts } else { &mut self.addresses }.extend(values);
        self
    }

    fn ints(&mut self, values: impl IntoIterator<Item = i32>) -> &mut Self {
        self.integers.extend(values.into_iter().map(|value| value as isize));
        self
    }

    fn lengths(&mut self, lengths: &[usize]) -> &mut Self {
        self.counts([lengths.len()]).counts(lengths.iter().copied())
    }

    /// Returns the combiner.
    fn add(&mut self, constructor: &Constructor, caller: Caller) -> Constant {
        use Constructor::*;
        let named = |order: &Order| {
            ORDERS.iter().filter(|each| each.1 == *order).map(|each| each.0.of(caller)).next()
        };
        let defined = |value: &Option<u32>| value.map_or(UNDEFINED_INT, |value| value as i32);
        let (combiner, _) = match constructor {
            Dup { .. } => (COMBINER_DUP, self),
            Contiguous { count, .. } => (COMBINER_CONTIGUOUS, self.counts([*count])),
            Vector { count, length, stride, .. } => {
                (COMBINER_VECTOR, self.counts([*count, *length]).strides(&[*stride]))
            }
            Hvector { count, length, stride, .. } => {
                (COMBINER_HVECTOR, self.counts([*count, *length]).bytes(&[*stride]))
            }
            Indexed { lengths, displacements, .. } => {
                (COMBINER_INDEXED, self.lengths(lengths).strides(displacements))
            }
            Hindexed { lengths, displacements, .. } => {
                (COMBINER_HINDEXED, self.lengths(lengths).bytes(displacements))
            }
            Struct { lengths, displacements, .. } => {
                (COMBINER_STRUCT, self.lengths(lengths).bytes(displacements))
            }
            IndexedBlock { length, displacements, .. } => {
                (COMBINER_INDEXED_BLOCK, self.counts([displacements.len(), *length]).strides(displacements))
            }
            HindexedBlock { length, displacements, .. } => {
                (COMBINER_HINDEXED_BLOCK, self.counts([displacements.len(), *length]).bytes(displacements))
            }
            Subarray { axes, order, .. } => {
                self.ints([axes.len() as i32]).counts(axes.iter().map(|axis| axis.size));
                self.counts(axes.iter().map(|axis| axis.subsize)).counts(axes.iter().map(|axis| axis.start));
                (COMBINER_SUBARRAY, self.ints(named(order)))
            }
            Darray { ranks, rank, axes, order, .. } => {
                let dealt = axes.iter().map(|axis| match axis.distribution {
                    Distribution::Block(block) => (DISTRIBUTE_BLOCK, block),
                    Distribution::Cyclic(block) => (DISTRIBUTE_CYCLIC, block),
                    Distribution::Whole => (DISTRIBUTE_NONE, None),
                });
                let default = DISTRIBUTE_DFLT_DARG.of(caller);
                self.ints([*ranks, *rank, axes.len()].map(|value| value as i32));
                self.counts(axes.iter().map(|axis| axis.size))
                    .ints(dealt.clone().map(|axis| axis.0.of(caller)));
                self.ints(dealt.map(|axis| axis.1.map_or(default, |block| block as i32)));
                (COMBINER_DARRAY, self.ints(axes.iter().map(|axis| axis.processes as i32)).ints(named(order)))
            }
            Resized { lower, extent, .. } => (COMBINER_RESIZED, self.bytes(&[*lower, *extent])),
            F90Real { precision, range } => (COMBINER_F90_REAL, self.ints([precision, range].map(defined))),
            F90Complex { precision, range } => {
                (COMBINER_F90_COMPLEX, self.ints([precision, range].map(defined)))
            }
            F90Integer { range } => (COMBINER_F90_INTEGER, self.ints([*range as i32])),
        };
        combiner
    }

    /// Writes all but the large counts, if the arrays have `room`.
    fn write(
        &self,
        datatype: &Datatype,
        room: [isize; 4],
        integers: ArrayOut<i32>,
        addresses: ArrayOut<Aint>,
        datatypes: ArrayOut<Handle<Datatype>>,
    ) -> Result {
        if self.combiner == COMBINER_NAMED {
            return fail!(ERR_TYPE, "datatype is predefined, and has no contents");
        }
        let needed =
            [self.integers.len(), self.addresses.len(), self.large_counts.len(), members(datatype).len()];
        let names = ["max_integers", "max_addresses", "max_large_counts", "max_datatypes"];
        if let Some(i) = (0..names.len()).find(|&i| room[i] < needed[i] as isize) {
            return fail!(ERR_ARG, "{} is {}, but {} are needed", names[i], room[i], needed[i]);
        }
        integers.write(usize::MAX, self.integers.iter().map(|&integer| integer as i32))?;
        addresses.write(usize::MAX, self.addresses.iter().copied())?;
        let datatypes = datatypes.first(needed[3])?;
        for (index, member) in members(datatype).iter().enumerate() {
            let handle = Datatype::handle_for(member.clone(), false)?;
            handle.object("a member")?.commit();
            datatypes.set(index, handle);
        }
        Ok(())
    }
}
