//! Attributes and names.

use std::sync::atomic::{AtomicI32, Ordering};

use limpid::wireup::{self, Wireup};

use super::prelude::*;

pub fn comm_create_keyval(
    caller: Caller,
    comm_copy_attr_fn: CommCopyAttrFunction,
    comm_delete_attr_fn: CommDeleteAttrFunction,
    comm_keyval: Out<Constant>,
    extra_state: Attribute,
) -> Result {
    attribute::create_keyval::<Comm, false>(
        caller,
        comm_copy_attr_fn,
        comm_delete_attr_fn,
        comm_keyval,
        extra_state,
    )
}

#[doc(alias = "MPI_Keyval_free")]
pub fn comm_free_keyval(caller: Caller, comm_keyval: InOut<i32>) -> Result {
    attribute::free_keyval::<Comm>(caller, comm_keyval)
}

pub fn comm_set_attr(caller: Caller, comm: &Comm, comm_keyval: Choice, attribute_val: Attribute) -> Result {
    attribute::set(caller, comm.handle, comm_keyval, attribute_val)
}

/// Every communicator has the predefined attributes, as programs written for MPICH expect.
pub fn comm_get_attr(
    caller: Caller,
    comm: &Comm,
    comm_keyval: Choice,
    attribute_val: AttributeOut,
    flag: Out<bool>,
) -> Result {
    const KEYS: [Constant; 7] = [TAG_UB, HOST, IO, WTIME_IS_GLOBAL, LASTUSEDCODE, APPNUM, UNIVERSE_SIZE];
    static VALUES: [AtomicI32; KEYS.len()] = [const { AtomicI32::new(0) }; _];
    let Some(index) = KEYS.iter().position(|&key| comm_keyval == key) else {
        return attribute::get(caller, comm.handle, comm_keyval, attribute_val, flag);
    };
    let value = match KEYS[index] {
        TAG_UB => Some(i32::MAX),
        HOST => Some(PROC_NULL.of(caller)),
        IO => Some(ANY_SOURCE.of(caller)),
        WTIME_IS_GLOBAL => Some(0),
        LASTUSEDCODE => Some(crate::code::codes().last(caller)),
        APPNUM => ask_launcher(Wireup::appnum)?,
        _ => ask_launcher(Wireup::universe_size)?,
    };
    if let Some(value) = value {
        VALUES[index].store(value, Ordering::Relaxed);
        let by_value = caller.binding == Binding::Fortran;
        attribute_val.set(if by_value { value as isize } else { VALUES[index].as_ptr() as isize })?;
    }
    flag.set(value.is_some())
}

fn ask_launcher(
    question: fn(&Wireup) -> std::result::Result<Option<u32>, wireup::Error>,
) -> Result<Option<i32>> {
    let answer = process()?.wireup().map_or(Ok(None), question).map_err(limpid::Error::from)?;
    Ok(answer.map(|value| value as i32))
}

#[doc(alias = "MPI_Attr_delete")]
pub fn comm_delete_attr(comm: &Comm, comm_keyval: Choice) -> Result {
    attribute::delete(comm.handle, comm_keyval)
}

pub fn keyval_create(
    caller: Caller,
    copy_fn: CommCopyAttrFunction,
    delete_fn: CommDeleteAttrFunction,
    keyval: Out<Constant>,
    extra_state: OldAttribute,
) -> Result {
    attribute::create_keyval::<Comm, true>(caller, copy_fn, delete_fn, keyval, extra_state)
}

pub fn attr_put(caller: Caller, comm: &Comm, keyval: Choice, attribute_val: OldAttribute) -> Result {
    comm_set_attr(caller, comm, keyval, attribute_val)
}

pub fn attr_get(
    caller: Caller,
    comm: &Comm,
    keyval: Choice,
    attribute_val: OldAttributeOut,
    flag: Out<bool>,
) -> Result {
    comm_get_attr(caller, comm, keyval, attribute_val, flag)
}

pub fn type_create_keyval(
    caller: Caller,
    type_copy_attr_fn: TypeCopyAttrFunction,
    type_delete_attr_fn: TypeDeleteAttrFunction,
    type_keyval: Out<Constant>,
    extra_state: Attribute,
) -> Result {
    attribute::create_keyval::<Datatype, false>(
        caller,
        type_copy_attr_fn,
        type_delete_attr_fn,
        type_keyval,
        extra_state,
    )
}

pub fn type_free_keyval(caller: Caller, type_keyval: InOut<i32>) -> Result {
    attribute::free_keyval::<Datatype>(caller, type_keyval)
}

pub fn type_set_attr(
    caller: Caller,
    datatype: &Datatype,
    type_keyval: Choice,
    attribute_val: Attribute,
) -> Result {
    attribute::set(caller, datatype.handle, type_keyval, attribute_val)
}

pub fn type_get_attr(
    caller: Caller,
    datatype: &Datatype,
    type_keyval: Choice,
    attribute_val: AttributeOut,
    flag: Out<bool>,
) -> Result {
    attribute::get(caller, datatype.handle, type_keyval, attribute_val, flag)
}

pub fn type_delete_attr(datatype: &Datatype, type_keyval: Choice) -> Result {
    attribute::delete(datatype.handle, type_keyval)
}

pub fn comm_set_name(comm: &Comm, comm_name: Text) -> Result {
    // The runtime's copy is for `limpid why`.
    *lock(&comm.name) = comm_name.to_string_lossy().into();
    details::set_name(comm.handle.number(), comm_name)
}

pub fn comm_get_name(caller: Caller, comm: Option<&Comm>, comm_name: TextOut, resultlen: Out<u32>) -> Result {
    let handle = comm.map_or(Handle::NULL, |comm| comm.handle);
    let default = match handle.number() {
        _ if comm.is_none() => "MPI_COMM_NULL",
        number if number == COMM_WORLD.mpich => "MPI_COMM_WORLD",
        number if number == COMM_SELF.mpich => "MPI_COMM_SELF",
        _ => "",
    };
    details::get_name(caller, handle.number(), default, comm_name, resultlen)
}

pub fn type_set_name(datatype: &Datatype, type_name: Text) -> Result {
    details::set_name(datatype.handle.number(), type_name)
}

pub fn type_get_name(
    caller: Caller,
    datatype: Option<&Datatype>,
    type_name: TextOut,
    resultlen: Out<u32>,
) -> Result {
    let (handle, default) = datatype.map_or((Handle::NULL, "MPI_DATATYPE_NULL"), |datatype| {
        (datatype.handle, datatype.inner.as_predefined().map_or("", |predefined| predefined.name()))
    });
    details::get_name(caller, handle.number(), default, type_name, resultlen)
}
