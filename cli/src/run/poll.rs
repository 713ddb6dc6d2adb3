//! Waiting for descriptors.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

/// Whether any of `sources` becomes readable in that time.
pub fn is_readable(sources: &[BorrowedFd], patience: Option<Duration>) -> bool {
    let mut sources = Vec::from_iter(sources.iter().map(|source| PollFd::new(source, PollFlags::IN)));
    retry_on_intr(|| poll(&mut sources, patience.map(timespec).as_ref())).is_ok_and(|ready| ready > 0)
}

pub fn timespec(time: Duration) -> Timespec {
    time.try_into().unwrap_or(Timespec { tv_sec: i64::MAX, tv_nsec: 0 })
}
