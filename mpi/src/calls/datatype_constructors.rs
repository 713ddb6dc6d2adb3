//! Datatype constructors.

use limpid::pml::datatype::{self as inner, Constructor, DistributedAxis, Distribution, Order, SubarrayAxis};

use super::prelude::*;

pub(super) const ORDERS: [(Constant, Order); 2] = [(ORDER_C, Order::C), (ORDER_FORTRAN, Order::Fortran)];

fn construct(large: bool, constructor: Constructor, newtype: Out<Handle<Datatype>>) -> Result {
    newtype.set(Datatype::handle_for(inner::Datatype::new(constructor)?, large)?)
}

fn strides(array: Array<Stride>, count: Count) -> Result<Vec<isize>> {
    Ok(array.read(count)?.into_iter().map(|stride| stride as isize).collect())
}

pub fn type_dup(oldtype: &Datatype, newtype: Out<Handle<Datatype>>) -> Result {
    let handle =
        Datatype::handle_for(inner::Datatype::new(Constructor::Dup { old: oldtype.inner.clone() })?, false)?;
    if oldtype.is_committed() {
        handle.object("newtype")?.commit();
    }
    attribute::copy_all(oldtype.handle, handle)?;
    newtype.set(handle)
}

pub fn type_contiguous(
    caller: Caller,
    count: Count,
    oldtype: &Datatype,
    newtype: Out<Handle<Datatype>>,
) -> Result {
    construct(caller.large, Constructor::Contiguous { count, old: oldtype.inner.clone() }, newtype)
}

pub fn type_vector(
    caller: Caller,
    count: Count,
    blocklength: Count,
    stride: Stride,
    oldtype: &Datatype,
    newtype: Out<Handle<Datatype>>,
) -> Result {
    let (stride, old) = (stride as isize, oldtype.inner.clone());
    construct(caller.large, Constructor::Vector { count, length: blocklength, stride, old }, newtype)
}

#[doc(alias = "MPI_Type_hvector")]
pub fn type_create_hvector(
    caller: Caller,
    count: Count,
    blocklength: Count,
    stride: Extent,
    oldtype: &Datatype,
    newtype: Out<Handle<Datatype>>,
) -> Result {
    let old = oldtype.inner.clone();
    construct(caller.large, Constructor::Hvector { count, length: blocklength, stride, old }, newtype)
}

pub fn type_indexed(
    caller: Caller,
    count: Count,
    array_of_blocklengths: Array<Count>,
    array_of_displacements: Array<Stride>,
    oldtype: &Datatype,
    newtype: Out<Handle<Datatype>>,
) -> Result {
    let (lengths, displacements) =
        (array_of_blocklengths.read(count)?, strides(array_of_displacements, count)?);
    construct(
        caller.large,
        Constructor::Indexed { lengths, displacements, old: oldtype.inner.clone() },
        newtype,
    )
}

#[doc(alias = "MPI_Type_hindexed")]
pub fn type_create_hindexed(
    caller: Caller,
    count: Count,
    array_of_blocklengths: Array<Count>,
    array_of_displacements: Array<Extent>,
    oldtype: &Datatype,
    newtype: Out<Handle<Datatype>>,
) -> Result {
    let (lengths, displacements) = (array_of_blocklengths.read(count)?, array_of_displacements.read(count)?);
    construct(
        caller.large,
        Constructor::Hindexed { lengths, displacements, old: oldtype.inner.clone() },
        newtype,
    )
}

pub fn type_create_indexed_block(
    caller: Caller,
    count: Count,
    blocklength: Count,
    array_of_displacements: Array<Stride>,
    oldtype: &Datatype,
    newtype: Out<Handle<Datatype>>,
) -> Result {
    let (displacements, old) = (strides(array_of_displacements, count)?, oldtype.inner.clone());
    construct(caller.large, Constructor::IndexedBlock { length: blocklength, displacements, old }, newtype)
}

pub fn type_create_hindexed_block(
    caller: Caller,
    count: Count,
    blocklength: Count,
    array_of_displacements: Array<Extent>,
    oldtype: &Datatype,
    newtype: Out<Handle<Datatype>>,
) -> Result {
    let (displacements, old) = (array_of_displacements.read(count)?, oldtype.inner.clone());
    construct(caller.large, Constructor::HindexedBlock { length: blocklength, displacements, old }, newtype)
}

#[doc(alias = "MPI_Type_struct")]
pub fn type_create_struct(
    caller: Caller,
    count: Count,
    array_of_blocklengths: Array<Count>,
    array_of_displacements: Array<Extent>,
    array_of_types: Array<&Datatype>,
    newtype: Out<Handle<Datatype>>,
) -> Result {
    let (lengths, displacements) = (array_of_blocklengths.read(count)?, array_of_displacements.read(count)?);
    let members = array_of_types.read(count)?.iter().map(|member| member.inner.clone()).collect();
    construct(caller.large, Constructor::Struct { lengths, displacements, members }, newtype)
}

pub fn type_create_subarray(
    caller: Caller,
    ndims: u32,
    array_of_sizes: Array<Count>,
    array_of_subsizes: Array<Count>,
    array_of_starts: Array<Count>,
    order: Choice,
    oldtype: &Datatype,
    newtype: Out<Handle<Datatype>>,
) -> Result {
    let n = ndims as usize;
    let (sizes, subsizes, starts) =
        (array_of_sizes.read(n)?, array_of_subsizes.read(n)?, array_of_starts.read(n)?);
    let axes = Vec::from_fn(n, |i| SubarrayAxis { size: sizes[i], subsize: subsizes[i], start: starts[i] });
    let (order, old) = (order.among("order", &ORDERS)?, oldtype.inner.clone());
    construct(caller.large, Constructor::Subarray { axes, order, old }, newtype)
        .blame("array_of_sizes, array_of_subsizes or array_of_starts")
}

/// In the standard ABI `MPI_DISTRIBUTE_DFLT_DARG` is 19, which therefore cannot be a block's length.
pub fn type_create_darray(
    caller: Caller,
    size: u32,
    rank: u32,
    ndims: u32,
    array_of_gsizes: Array<Count>,
    array_of_distribs: Array<Choice>,
    array_of_dargs: Array<Choice>,
    array_of_psizes: Array<u32>,
    order: Choice,
    oldtype: &Datatype,
    newtype: Out<Handle<Datatype>>,
) -> Result {
    let n = ndims as usize;
    let (sizes, processes) = (array_of_gsizes.read(n)?, array_of_psizes.read(n)?);
    let (kinds, blocks) = (array_of_distribs.read(n)?, array_of_dargs.read(n)?);
    let axis = |i: usize| {
        let block = (blocks[i] != DISTRIBUTE_DFLT_DARG).then_some(blocks[i].value.max(0) as usize);
        let options = [
            (DISTRIBUTE_BLOCK, Distribution::Block(block)),
            (DISTRIBUTE_CYCLIC, Distribution::Cyclic(block)),
            (DISTRIBUTE_NONE, Distribution::Whole),
        ];
        let distribution = kinds[i].among("an element of array_of_distribs", &options)?;
        Ok(DistributedAxis { size: sizes[i], distribution, processes: processes[i] as usize })
    };
    let (axes, order) = ((0..n).map(axis).collect::<Result<_>>()?, order.among("order", &ORDERS)?);
    let (ranks, rank, old) = (size as usize, rank as usize, oldtype.inner.clone());
    construct(caller.large, Constructor::Darray { ranks, rank, axes, order, old }, newtype)
        .blame("rank, array_of_dargs or array_of_psizes")
}

pub fn type_create_resized(
    caller: Caller,
    oldtype: &Datatype,
    lb: Extent,
    extent: Extent,
    newtype: Out<Handle<Datatype>>,
) -> Result {
    construct(caller.large, Constructor::Resized { lower: lb, extent, old: oldtype.inner.clone() }, newtype)
}

pub fn type_create_f90_real(p: i32, r: i32, newtype: Out<Handle<Datatype>>) -> Result {
    construct(false, Constructor::F90Real { precision: p.try_into().ok(), range: r.try_into().ok() }, newtype)
}

pub fn type_create_f90_complex(p: i32, r: i32, newtype: Out<Handle<Datatype>>) -> Result {
    construct(
        false,
        Constructor::F90Complex { precision: p.try_into().ok(), range: r.try_into().ok() },
        newtype,
    )
}

pub fn type_create_f90_integer(r: u32, newtype: Out<Handle<Datatype>>) -> Result {
    construct(false, Constructor::F90Integer { range: r }, newtype)
}

pub fn type_match_size(typeclass: Choice, size: u32, datatype: Out<Handle<Datatype>>) -> Result {
    let options = [
        (TYPECLASS_INTEGER, &[INTEGER1, INTEGER2, INTEGER4, INTEGER8, INTEGER16][..]),
        (TYPECLASS_REAL, &[REAL4, REAL8, REAL16]),
        (TYPECLASS_COMPLEX, &[COMPLEX8, COMPLEX16, COMPLEX32]),
    ];
    let mut types = typeclass
        .among("typeclass", &options)?
        .iter()
        .filter_map(|each| Handle::<Datatype>::new(each.mpich).find());
    match types.find(|each| each.width() == size) {
        Some(found) => datatype.set(found.handle),
        None => fail!(ERR_ARG, "size is {size}, which no type of this class has"),
    }
}
