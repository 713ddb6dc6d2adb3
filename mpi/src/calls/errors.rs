//! Errors and their handlers.

use super::prelude::*;
use crate::code::codes;
use crate::error::raise;

#[doc(alias = "MPI_Errhandler_create")]
pub fn comm_create_errhandler(
    caller: Caller,
    comm_errhandler_fn: CommErrhandlerFunction,
    errhandler: Out<Handle<Errhandler>>,
) -> Result {
    Errhandler::create::<Comm>(caller, comm_errhandler_fn, errhandler)
}

#[doc(alias = "MPI_Errhandler_set")]
pub fn comm_set_errhandler(comm: &Comm, errhandler: Handle<Errhandler>) -> Result {
    Errhandler::set(comm.handle, errhandler)
}

#[doc(alias = "MPI_Errhandler_get")]
pub fn comm_get_errhandler(comm: &Comm, errhandler: Out<Handle<Errhandler>>) -> Result {
    Errhandler::get(comm.handle, errhandler)
}

pub fn comm_call_errhandler(caller: Caller, comm: &Comm, errorcode: i32) -> Result {
    raise::<Comm>(Error::from_user(errorcode, "the program"), caller, comm.handle.encode(caller));
    Ok(())
}

pub fn errhandler_free(errhandler: InOut<Handle<Errhandler>>) -> Result {
    let handle = errhandler.get()?;
    handle.object("errhandler")?;
    Errhandler::release(handle);
    errhandler.set(Handle::NULL)
}

pub fn error_class(caller: Caller, errorcode: i32, errorclass: Out<i32>) -> Result {
    errorclass.set(codes().explain(errorcode, caller)?.0)
}

pub fn error_string(caller: Caller, errorcode: i32, string: TextOut, resultlen: Out<u32>) -> Result {
    let text = codes().explain(errorcode, caller)?.1;
    resultlen.set(string.write_text(MAX_ERROR_STRING.of(caller) as usize, &text)?)
}

pub fn add_error_class(caller: Caller, errorclass: Out<i32>) -> Result {
    errorclass.set(codes().add(None, caller))
}

pub fn add_error_code(caller: Caller, errorclass: i32, errorcode: Out<i32>) -> Result {
    let mut codes = codes();
    match codes.explain(errorclass, caller) {
        Ok((class, _)) if class == errorclass => errorcode.set(codes.add(Some(class), caller)),
        _ => fail!(ERR_ARG, "errorclass is {errorclass}, which is no class"),
    }
}

pub fn add_error_string(caller: Caller, errorcode: i32, string: Text) -> Result {
    match codes().added(errorcode, caller) {
        Some(added) => added.1 = string.to_bytes().into(),
        None => return fail!(ERR_ARG, "errorcode is {errorcode}, which the program did not add"),
    }
    Ok(())
}
