//! What MPICH's library of C++ bindings names besides MPI's functions. It does not load without these.

use crate::world::end_job;

/// They give `MPI::` its callbacks, and some cannot return an error.
macro_rules! missing {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> ! {
            let advice = "is not supported; make operations, error handlers and keys with MPI's C functions";
            end_job(1, &format!("{} {advice}", stringify!($name)))
        }
    )*};
}

missing! {
    MPII_Errhandler_set_cxx MPII_Keyval_set_proxy MPII_Op_set_cxx
    MPIX_Comm_create_errhandler_x MPIX_File_create_errhandler_x MPIX_Win_create_errhandler_x MPIX_Op_create_x
}
