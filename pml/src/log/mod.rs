//! Message logging: a protocol that records what timing decides, and one that replays it.
//!
//! `docs/replay.md` gives the format. Files belong to the layer above, which hands in a [`Sink`] or an [`Archive`].

mod event;
mod fates;
mod feed;
mod reader;
mod recording;
mod replaying;
mod stream;
#[cfg(test)]
mod tests;
mod writer;

use std::io;

pub use event::{Event, Header, Message, Origin};
pub use fates::{Fate, Fates};
pub use feed::Feed;
pub use reader::{Ending, Events};
pub use recording::Recording;
pub use replaying::{Manner, Replaying};
pub use stream::{Payloads, Stream, VERSION};

use crate::Context;

/// Where one stream of a log is written.
pub trait Sink: Send {
    /// [`Stream::tail_len`] bytes, at first zero, whose contents outlive the process.
    fn tail(&mut self) -> &mut [u64];

    /// Adds that range of the tail's bytes to the end of the stream's file.
    fn append(&mut self, range: std::ops::Range<usize>) -> io::Result<()>;

    /// The file is complete, so the tail can go.
    fn close(&mut self) -> io::Result<()>;
}

/// The files of a job's log, by name.
pub trait Archive: Send + Sync {
    /// Fills `into` from `offset`, or as much of it as the file has, and returns how much that was.
    fn read(&self, name: &str, offset: u64, into: &mut [u8]) -> io::Result<usize>;
}

/// The rank, as the logging protocols need it.
pub trait Host: Send + Sync {
    /// Whether messages on `context` are the program's own, and not part of a collective.
    fn is_users(&self, context: Context) -> bool;

    fn warn(&self, message: &str);

    /// The recording has ended before the program.
    fn left_off(&self) {}

    /// Ends the job.
    fn abort(&self, message: &str) -> !;
}

/// Why a log cannot be read. Each names a file.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {0}: {1}")]
    Unreadable(String, io::Error),
    #[error("{0} is not a Limpid log")]
    Foreign(String),
    #[error("{0} has version {1} of the format, and this Limpid reads version {VERSION}")]
    Version(String, u32),
    #[error("{0} is cut short before the end of its header")]
    Headless(String),
    #[error(
        "{0} is damaged: the block at byte {1} fails its checksum. To replay what comes before, cut the file there"
    )]
    Checksum(String, u64),
    #[error("{0} is damaged: what it holds makes no sense")]
    Senseless(String),
    #[error("{0} was written by another job or rank")]
    Stray(String),
    #[error("{0} was not kept, and a rank cannot run alone without it: record with payloads")]
    NoPayloads(String),
}

/// What a log cannot hold, since the order of two threads' calls is up to timing.
const THREADS: &str = "calls from a second thread";
