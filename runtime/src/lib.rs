//! An MPI library that you can see into.
//!
//! ```
//! use limpid::ANY_TAG;
//!
//! fn main() -> limpid::Result<()> {
//!     limpid::run(|world| {
//!         let (rank, size) = (world.rank(), world.size());
//!         let sending = world.start_send(vec![rank as f64; 4], (rank + 1) % size, 0)?;
//!         let (data, status) = world.receive_vec::<f64>((rank + size - 1) % size, ANY_TAG)?;
//!         sending.wait()?;
//!         println!("rank {rank} got {data:?} from rank {}", status.source);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! Start the program with `limpid run -n 4 PROGRAM`, or with any launcher that speaks PMI.
//! Nearly everything is a method of [`Communicator`].

// The hidden modules are for the C interface and the command, and are no part of the safe interface.
mod api;
mod biased_lock;
#[doc(hidden)]
pub mod collective;
#[doc(hidden)]
pub mod communicator;
mod crowd;
mod endpoint;
mod error;
#[doc(hidden)]
pub mod exclusive;
mod note;
mod outcome;
#[doc(hidden)]
pub mod parameters;
#[doc(hidden)]
pub mod point_to_point;
mod polling;
#[doc(hidden)]
pub mod process;
#[doc(hidden)]
pub mod reduction;
#[doc(hidden)]
pub mod replay;
#[doc(hidden)]
pub mod request;
#[doc(hidden)]
pub mod selection;
mod serving;
#[doc(hidden)]
pub mod start;
mod stdout;
mod task;
mod traces;
mod wait;
#[doc(hidden)]
pub mod window;
#[doc(hidden)]
pub mod wireup;
mod yielding;

pub use api::*;
pub use error::{Error, Result, Subject};
#[doc(hidden)]
pub use limpid_btl as btl;
#[doc(hidden)]
pub use limpid_pml as pml;
#[doc(hidden)]
pub use limpid_telemetry as telemetry;
pub use limpid_telemetry::trace::allow as allow_tracing;
