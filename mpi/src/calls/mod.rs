//! The MPI calls. A `pub fn` here is the call of the same name, and its signature is all that the
//! build script knows of it: see `build/call.rs` and `build/vocabulary.rs`.

/// Declares calls that prebuilt programs must find, but that only report an error.
macro_rules! unsupported {
    ($($declarations:tt)*) => {};
}

pub mod attributes;
pub mod collectives;
pub mod collectives_neighbourhood;
pub mod collectives_reducing;
pub mod communicators;
pub mod datatype_constructors;
pub mod datatype_contents;
pub mod datatypes;
pub mod environment;
pub mod errors;
pub mod groups;
pub mod info;
pub mod operations;
pub mod packing;
pub mod point_to_point;
pub mod probes;
pub mod requests;
pub mod requests_control;
pub mod statuses;
pub mod tools;
pub mod topologies;
pub mod unsupported;
pub mod windows;
pub mod windows_access;
pub mod windows_epochs;

/// What every file of calls needs.
mod prelude {
    pub use limpid::telemetry::lock;

    pub use crate::argument::*;
    pub use crate::constant::*;
    pub(crate) use crate::error::fail;
    pub use crate::error::{Blame, Error, Result};
    pub use crate::object::*;
    pub use crate::world::process;
}
