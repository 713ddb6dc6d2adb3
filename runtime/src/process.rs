//! One rank's state. There is no global one, so a test can hold a whole job.

use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use limpid_btl::parameter::Values;
use limpid_btl::{Job, Module};
use limpid_pml::{Clock, Pml, RequestId};
use limpid_telemetry::WaitProbe;

use crate::collective;
use crate::communicator::Registry;
use crate::crowd::Crowd;
use crate::exclusive::{Exclusive, Guard, Threads};
use crate::polling::Polling;
use crate::replay::Logging;
use crate::request::Operations;
use crate::task::Tasks;
use crate::wait::Patience;
use crate::window::Windows;
use crate::wireup::Wireup;
use crate::yielding::Yielding;

pub struct Process {
    pub(crate) pml: Exclusive<Pml>,
    pub(crate) operations: Exclusive<Operations>,
    pub(crate) tasks: Tasks,
    pub(crate) communicators: Exclusive<Registry>,
    /// Changes whenever something advances that the PML does not know of.
    pub(crate) steps: AtomicUsize,
    /// See [`Process::serve_now_and_then`].
    pub(crate) unserved_calls: AtomicU32,
    pub(crate) windows: Windows,
    pub(crate) patience: Patience,
    pub(crate) polls: u32,
    pub(crate) yielding: Yielding,
    pub(crate) collectives: collective::Common,
    pub(crate) polling: Polling,
    pub(crate) wait_probe: WaitProbe,
    pub(crate) wireup: Option<Arc<Wireup>>,
    /// Set, as the rank starts, if it records or replays.
    pub(crate) logging: OnceLock<Arc<Logging>>,
    /// Whether a rail may hold messages back until a flush.
    batches: bool,
    pub threads: Threads,
    pub is_oversubscribed: bool,
    pub job: Job,
    pub values: Values,
}

/// What a process is made of.
pub struct Parts {
    pub job: Job,
    pub modules: Vec<Box<dyn Module>>,
    pub values: Values,
    pub is_oversubscribed: bool,
    /// `None` where no launcher started the rank, as in a simulation.
    pub wireup: Option<Arc<Wireup>>,
    pub clock: Clock,
}

impl Process {
    /// # Safety
    /// With [`Threads::OneAtATime`], no two threads use the process, or anything made from it, at once.
    pub unsafe fn new(parts: Parts, threads: Threads) -> Arc<Self> {
        let Parts { job, modules, values, is_oversubscribed, wireup, clock } = parts;
        let settings = limpid_pml::Settings::read(limpid_pml::Settings::PREFIX, &values);
        let patience = Patience::read(Patience::PREFIX, &values);
        let mut pml = Pml::new((job.me, job.size()), modules, &settings, &job.recorder, clock);
        pml.send_further_ahead(is_oversubscribed, |btl| {
            !values.0.contains_key(&format!("btl_{btl}_rndv_eager_limit"))
        });
        if threads == Threads::Multiple {
            pml.wake_with(job.doorbell.clone());
        }
        // SAFETY: the caller's promise.
        unsafe {
            Arc::new(Self {
                batches: pml.batches(),
                pml: Exclusive::new(threads, pml),
                operations: Exclusive::new(threads, Operations::default()),
                tasks: Tasks::new(threads),
                communicators: Exclusive::new(threads, Registry::default()),
                steps: AtomicUsize::new(0),
                unserved_calls: AtomicU32::new(0),
                windows: Windows::new(&values),
                polls: patience.polls(is_oversubscribed),
                patience,
                collectives: collective::Common::new(&values, &job),
                polling: Polling::new(threads),
                yielding: Yielding::new(is_oversubscribed.then_some(Crowd::of(&job))),
                wait_probe: job.recorder.waits(),
                wireup,
                logging: OnceLock::new(),
                threads,
                is_oversubscribed,
                job,
                values,
            })
        }
    }

    /// Hold it for one step only: never across a wait, an `await` or a user's callback.
    #[inline(always)]
    pub fn pml(&self) -> Guard<'_, Pml> {
        self.pml.lock()
    }

    /// Guards `value` in the way that this process's threads need.
    pub fn exclusive<T>(&self, value: T) -> Exclusive<T> {
        // SAFETY: the promise made to `new` covers what is made from the process.
        unsafe { Exclusive::new(self.threads, value) }
    }

    pub fn wireup(&self) -> Option<&Wireup> {
        self.wireup.as_deref()
    }

    /// Moves messages and tasks on, and says whether any message moved.
    #[inline]
    pub fn progress(&self) -> bool {
        self.progress_toward(RequestId::NONE)
    }

    #[inline(never)]
    pub(crate) fn progress_toward(&self, awaited: RequestId) -> bool {
        let moved = self.pml().progress_toward(awaited);
        if moved {
            self.wake_threads();
        }
        if self.tasks.has_any() {
            self.run_tasks();
        }
        moved
    }

    /// A wait or a test ends a burst of sends, even if it finds that it has nothing to wait for.
    #[inline(always)]
    pub fn end_burst(&self) {
        #[inline(never)]
        fn flush(process: &Process) {
            process.pml().flush();
        }
        if self.batches {
            flush(self);
        }
    }

    /// Another thread may be asleep, waiting for what this one has just brought about.
    #[inline(always)]
    pub(crate) fn wake_threads(&self) {
        if self.threads == Threads::Multiple {
            self.job.doorbell.ring();
        }
    }

    /// Ends the whole job.
    pub fn abort(&self, code: i32, message: &str) -> ! {
        match &self.wireup {
            Some(wireup) => wireup.abort(code, message),
            None => panic!("{}: {message}", self.job.me),
        }
    }
}

/// The clock of a real process.
pub fn monotonic_clock() -> Clock {
    let start = Instant::now();
    Box::new(move || start.elapsed())
}
