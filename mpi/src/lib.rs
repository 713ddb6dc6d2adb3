//! The C and Fortran interfaces.
//!
//! Each public function in [`calls`] is an MPI call, written once. The build script reads their
//! signatures and derives the entry points of both ABIs, the headers and the Fortran bindings.
//! [`argument`] reads and writes what a caller passes, and [`object`] has what handles stand for.
//!
//! Entry points are `extern "C"`, so a panic ends the process instead of unwinding into C.
#![allow(clippy::too_many_arguments, reason = "the standard fixes the signatures")]

mod argument;
mod calls;
mod code;
mod constant;
mod cxx;
mod error;
mod object;
mod other_mpi;
mod tool;
mod world;

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
mod entries {
    use crate::argument::{Binding, Caller, Form, FormKind, Mode, decode};
    use crate::error::{Error, Result, raise};

    #[inline(always)]
    fn run(call: impl FnOnce() -> Result) -> Result {
        call()
    }

    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}
