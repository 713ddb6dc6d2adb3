//! A Rust program's time in a job.

use std::collections::VecDeque;
use std::mem::DropGuard;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use limpid_telemetry::lock;

use super::Communicator;
use crate::exclusive::Threads;
use crate::process::Process;
use crate::request::Request;
use crate::start::Member;
use crate::{Error, Result};

/// The status with which Rust ends a program that panics.
const PANIC_STATUS: i32 = 101;

/// Joins the job, gives `body` the communicator of all ranks, and leaves the job when it returns `Ok`.
///
/// With no launcher the job has one rank. A process can join once.
///
/// If `body` panics, the whole job ends at once. If it returns an error, so does `run`, without
/// waiting for the other ranks: the launcher ends them when this process exits.
///
/// Messaging stays on this thread and takes no lock; see [`run_threaded`] otherwise.
pub fn run<T, E: From<Error>>(body: impl FnOnce(&Communicator) -> Result<T, E>) -> Result<T, E> {
    run_with(Threads::OneAtATime, body)
}

/// As [`run`], and other threads may communicate too, through [`Communicator::share`].
///
/// Join them before `body` returns. Their later calls fail, and one that is then still waiting gets no message.
pub fn run_threaded<T, E: From<Error>>(body: impl FnOnce(&Communicator) -> Result<T, E>) -> Result<T, E> {
    run_with(Threads::Multiple, body)
}

fn run_with<T, E: From<Error>>(
    threads: Threads,
    body: impl FnOnce(&Communicator) -> Result<T, E>,
) -> Result<T, E> {
    static HAS_JOINED: AtomicBool = AtomicBool::new(false);
    if HAS_JOINED.swap(true, Relaxed) {
        return Err(
            Error::Usage("this process has already joined its job; call limpid::run once".into()).into()
        );
    }
    // SAFETY: no handle is `Send` or `Sync` but `Shared`, which is made only under `Threads::Multiple`.
    let member = unsafe { Member::join(threads, &[]) }?;
    // Leaked, so that a request can refer to it with neither a lifetime nor an atomic count.
    let session: &'static Session = Box::leak(Box::new(Session {
        process: member.process.clone(),
        has_left: AtomicBool::new(false),
        has_orphans: AtomicBool::new(false),
        orphans: Mutex::default(),
    }));
    let world = Communicator::new(session, member.world.clone());
    let value = session.guarded(|_| body(&world))?;
    world.in_turn(|| session.leave(&member))?;
    Ok(value)
}

pub(super) struct Session {
    pub process: Arc<Process>,
    has_left: AtomicBool,
    has_orphans: AtomicBool,
    orphans: Mutex<VecDeque<Orphan>>,
}

/// A request that was dropped while in progress, with the buffer that it still uses.
type Orphan = (Request, Box<dyn Send>);

impl Session {
    fn leave(&self, member: &Member) -> Result<()> {
        const CALL: &str = "limpid::run";
        self.has_left.store(true, Relaxed);
        // A collective whose request was dropped must choose its way as it does on the ranks that wait for it.
        self.process.wait(CALL, |_| self.process.tasks.have_ended().then_some(()));
        member.leave(CALL)?;
        self.reap();
        // What a handler owns may need the PML when it is dropped.
        let handlers = self.process.pml().take_handlers();
        drop(handlers);
        Ok(())
    }

    /// Runs one call of the interface.
    #[inline(always)]
    pub fn call<T>(&self, call: impl FnOnce(&Process) -> Result<T>) -> Result<T> {
        if self.has_left.load(Relaxed) {
            return Err(Error::Request("this rank has left its job: limpid::run has returned"));
        }
        if self.has_orphans.load(Relaxed) {
            self.reap();
        }
        self.guarded(call)
    }

    /// Ends the job if `work` unwinds, as from a user's handler: operations in progress may still
    /// point into the frames that would be lost, and other ranks may be waiting.
    #[inline(always)]
    pub fn guarded<T>(&self, work: impl FnOnce(&Process) -> T) -> T {
        let guard = DropGuard::new(self, |session| session.abort_for_panic());
        let value = work(&self.process);
        DropGuard::dismiss(guard);
        value
    }

    #[cold]
    pub fn abort_for_panic(&self) -> ! {
        self.process.abort(PANIC_STATUS, "panicked, which ends the job")
    }

    /// Keeps `buffer` until `request` has ended, and cancels that if it `is_receive`.
    #[cold]
    pub fn adopt(&self, request: Request, is_receive: bool, buffer: Box<dyn Send>) {
        // A request can outlive the job, and then nothing moves any more. Nothing else fails here.
        if is_receive {
            let _ = self.call(|process| process.cancel(request));
        }
        let _ = self.call(|process| Ok(process.progress()));
        self.change_orphans(|orphans| orphans.push_back((request, buffer)));
        self.reap();
    }

    /// Frees the first orphans for as long as they have ended. The next goes to the back, so each has its turn.
    #[cold]
    fn reap(&self) {
        while let Some(orphan) = self.change_orphans(VecDeque::pop_front) {
            if self.process.finish(orphan.0).is_none() {
                return self.change_orphans(|orphans| orphans.push_back(orphan));
            }
        }
    }

    fn change_orphans<T>(&self, change: impl FnOnce(&mut VecDeque<Orphan>) -> T) -> T {
        let mut orphans = lock(&self.orphans);
        let result = change(&mut orphans);
        self.has_orphans.store(!orphans.is_empty(), Relaxed);
        result
    }
}
