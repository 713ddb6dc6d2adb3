//! What a rank counts, and how other processes read it.
//!
//! A rank makes one [`Recorder`], which owns its page, and hands out probes. Protocol code tells a probe what
//! happened; the probe decides what is counted, kept as an event and traced. Readers turn pages into
//! [`Snapshot`]s.

pub mod catalogue;
mod cell;
pub mod directory;
pub mod environment;
mod event;
mod exposition;
mod http;
mod layout;
mod lifetime;
mod metric;
mod note;
mod page;
mod probe;
mod publish;
mod reader;
mod recorder;
mod replace;
mod series;
mod snapshot;
mod summary;
mod sweep;
pub mod trace;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use event::{Event, Happening};
pub use exposition::Exposition;
pub use http::PAGES_PATH;
pub use metric::{Kind, Metric, Unit};
pub use note::{Awaited, Communicator, Held, Note, SendState, Until};
pub use probe::*;
pub use reader::{Reader, Reading};
pub use recorder::{Identity, Recorder};
pub use replace::{create_file, is_stream, replace_file, replace_file_locked};
pub use series::Detail;
pub use snapshot::{ListUse, Process, Sample, Snapshot, State, Unreadable};

/// Locks a mutex even after a panic under it, since ending the job may need what it guards.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
