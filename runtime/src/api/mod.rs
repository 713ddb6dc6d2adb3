//! The safe interface: what the crate's root exports.
#![warn(missing_docs)]

mod active;
mod collective;
mod communicator;
mod completion;
mod create;
mod element;
mod operation;
mod point_to_point;
mod request;
mod scope;
mod session;

pub use active::ActiveMessage;
pub use communicator::{Communicator, Shared};
pub use completion::CompletionSet;
pub use element::{Element, Number};
pub use operation::{Combine, Op};
pub use point_to_point::{ANY_SOURCE, ANY_TAG, Status};
pub use request::{Readable, Request, Writable};
pub use scope::Scope;
pub use session::{run, run_threaded};
