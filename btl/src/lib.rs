//! The byte transfer layer: moves tagged fragments between two ranks, and never waits.
//!
//! A [`Component`] opens, publishes an address and yields one [`Module`] for each rail.

pub mod active_message;
pub mod batch;
mod breakage;
mod burst;
pub mod component;
pub mod copy;
pub mod doorbell;
pub mod free_list;
pub mod heap;
mod loopback;
pub mod module;
pub mod node;
pub mod ofi;
pub mod parameter;
mod probation;
pub mod process_copy;
pub mod region;
mod signals;
#[cfg(feature = "simulation")]
pub mod simulation;
pub mod sm;
pub mod tcp;
mod thread;
pub use thread::thread;
mod view;
mod watcher;
mod words;

pub use active_message::{Framework, Tag, split};
pub use component::{Component, Job, Modex};
pub use doorbell::Doorbell;
pub use module::*;
pub use probation::Probation;
pub use signals::with_signals_blocked;
pub use sm::{Express, Relay, Run};
pub use view::View;

/// Every BTL of this build.
pub const COMPONENTS: &[Component] = &[loopback::COMPONENT, sm::COMPONENT, ofi::COMPONENT, tcp::COMPONENT];
