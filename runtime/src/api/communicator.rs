//! Communicators.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use limpid_pml::Rank;

use super::session::Session;
use crate::error::among;
use crate::exclusive::Threads;
use crate::{Error, Result, communicator};

/// A set of ranks, whose messages are kept apart from those of every other communicator.
///
/// Tags run from 0 to `i32::MAX`. Messages from one rank to another are matched in the order in
/// which they were sent. A clone is another handle to the same communicator.
///
/// It stays on its thread; see [`share`](Self::share).
///
/// ```compile_fail,E0277
/// fn elsewhere(world: &limpid::Communicator) {
///     std::thread::scope(|threads| drop(threads.spawn(|| world.barrier())));
/// }
/// ```
#[derive(Clone)]
pub struct Communicator {
    pub(super) session: &'static Session,
    pub(super) inner: Arc<communicator::Communicator>,
    pub(super) is_in_collective: Arc<AtomicBool>,
    on_one_thread: PhantomData<*const ()>,
}

/// A [`Communicator`] that any thread may use, and to which it dereferences.
#[derive(Clone, Debug)]
pub struct Shared(Communicator);

// SAFETY: it is made only where the process locks its state, and a communicator holds nothing else
// that is tied to a thread.
unsafe impl Send for Shared {}
// SAFETY: as for `Send`.
unsafe impl Sync for Shared {}

impl Deref for Shared {
    type Target = Communicator;

    #[inline]
    fn deref(&self) -> &Communicator {
        &self.0
    }
}

impl Communicator {
    pub(super) fn new(session: &'static Session, inner: Arc<communicator::Communicator>) -> Self {
        Self { session, inner, is_in_collective: Arc::default(), on_one_thread: PhantomData }
    }

    /// This process's place in it, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.inner.rank().index()
    }

    /// How many ranks it has.
    #[inline]
    pub fn size(&self) -> usize {
        self.inner.size()
    }

    /// A handle for other threads, in a job that was joined by [`run_threaded`](crate::run_threaded).
    pub fn share(&self) -> Result<Shared> {
        match self.session.process.threads {
            Threads::Multiple => Ok(Shared(self.clone())),
            Threads::OneAtATime => {
                Err(Error::Usage("to share a communicator, join the job with limpid::run_threaded".into()))
            }
        }
    }

    /// The time since some moment in the past. Unlike other clocks, it is recorded and replayed.
    pub fn time(&self) -> Duration {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
        let now = now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64;
        Duration::from_nanos(self.session.call(|process| Ok(process.time(now))).unwrap_or(now))
    }

    /// Prints `message` and ends every rank of the job, with `status`.
    pub fn abort(&self, status: i32, message: &str) -> ! {
        self.session.process.abort(status, message)
    }

    /// Sets this rank's present metrics in the `metrics` recorder that the program has installed.
    pub fn publish_metrics(&self) {
        self.session.process.pml().publish_queues();
        self.session.process.job.recorder.publish();
    }

    #[inline(always)]
    pub(super) fn checked_rank(&self, rank: usize) -> Result<Rank> {
        among(rank, self.size()).map(|rank| Rank(rank as u32))
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Communicator")
            .field("rank", &self.rank())
            .field("size", &self.size())
            .finish()
    }
}
