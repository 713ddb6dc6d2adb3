//! What protocol code tells telemetry. Each probe method states one fact.
//!
//! Spans that outlive the call that opens them are never entered, and have no parent.

mod collective;
mod free_list;
mod log;
mod memory;
mod network;
mod pml;
mod rail;
mod sm;
mod trace;
mod wait;
mod window;

pub use collective::{CollectiveKind, CollectiveProbe, InCollective};
pub use free_list::{FreeListProbe, List};
pub use log::{LogProbe, ReplayProbe};
pub use memory::MemoryProbe;
pub use network::{Connecting, NetworkProbe};
pub use pml::{MessageId, PmlProbe, Rendezvous, Side};
pub use rail::{Action, Gap, Layer, Parked, RailProbe};
pub use sm::SmProbe;
pub(crate) use trace::{Loss, TraceProbe};
pub use wait::{Resting, WaitProbe};
pub use window::{Access, Delay, Path, WindowProbe};
