//! Waiting: spin, then yield, then sleep until the doorbell rings.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use limpid_btl::Peer;
use limpid_pml::{Envelope, RequestId};
use limpid_telemetry::{Awaited, Note, Resting, Until};

use crate::process::Process;
use crate::yielding::{LINGER, Lingering, yield_now};

/// The name of the call that waits, such as `MPI_Recv`.
pub type Call = &'static str;

/// Polls between two looks at the clock.
const POLLS: u32 = 64;
/// A wait this long is noted on the rank's page, and the note is renewed this often.
pub(crate) const NOTE_AFTER: Duration = Duration::from_millis(100);
/// The longest sleep of a thread that shares tasks with others.
const TASK_TICK: Duration = Duration::from_millis(5);

limpid_btl::parameters! {
    pub struct Patience {
        /// How long a rank with a core of its own polls before it starts to yield.
        spin: Duration = Duration::from_micros(50), Time(Duration::ZERO..=Duration::from_secs(3600));
        /// How long it then yields between polls before it sleeps.
        yielding: Duration = Duration::from_millis(5), Time(Duration::ZERO..=Duration::from_secs(3600));
        /// How long a rank sleeps, if nothing wakes it, before it renews the note that `limpid why` reads. To see a deadlock, `--watch` must be over twice as long.
        sleep: Duration = NOTE_AFTER, Time(Duration::from_millis(1)..=Duration::from_secs(3600));
    }
}

impl Patience {
    pub const PREFIX: &str = "wait_";

    /// How many polls make a round.
    pub(crate) fn polls(&self, is_oversubscribed: bool) -> u32 {
        if is_oversubscribed || self.spin.is_zero() { 1 } else { POLLS }
    }
}

/// Asks a condition that does not hold yet what it is waiting for.
#[derive(Default)]
pub struct Inquiry {
    pub until: Until,
    pub awaited: Vec<Awaited>,
    pub omitted: u32,
    /// The envelopes of the collectives by message among them.
    pub(crate) marks: Vec<Envelope>,
}

impl Inquiry {
    pub fn add(&mut self, awaited: impl FnOnce() -> Option<Awaited>) {
        if self.is_full() {
            self.omitted += 1;
        } else {
            self.awaited.extend(awaited());
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.awaited.len() >= Note::MOST
    }

    /// Whether the wait cannot end before `peer` has sent something more.
    pub(crate) fn needs(&self, peer: Peer) -> bool {
        let names = |awaited: &Awaited| match awaited {
            Awaited::Receive { from, .. } | Awaited::Probe { from, .. } => *from == Some(peer.0),
            Awaited::Collective { peers, .. } | Awaited::Epoch { peers, .. } => peers.contains(&peer.0),
            _ => false,
        };
        match self.until {
            Until::All => self.awaited.iter().any(names),
            Until::Any => !self.awaited.is_empty() && self.awaited.iter().all(names),
        }
    }
}

/// A wait that has outlasted its first polls.
struct Vigil<'a> {
    process: &'a Process,
    call: Call,
    start: Instant,
    counted: Instant,
    idle_since: Instant,
    steps: usize,
    noted: Option<Instant>,
    /// How long it may poll as a rank with a core of its own does.
    free_spin: Duration,
    lingering: Lingering,
    has_rested: bool,
    span: Option<Box<Resting>>,
}

impl Process {
    /// Makes progress until `ready` gives a value. When it is handed an inquiry, it says what it lacks.
    #[inline(always)]
    pub fn wait<T>(&self, call: Call, ready: impl FnMut(Option<&mut Inquiry>) -> Option<T>) -> T {
        self.wait_toward(call, RequestId::NONE, ready)
    }

    #[inline(always)]
    pub(crate) fn wait_toward<T>(
        &self,
        call: Call,
        awaited: RequestId,
        mut ready: impl FnMut(Option<&mut Inquiry>) -> Option<T>,
    ) -> T {
        self.end_burst();
        let (mut left, mut moved) = (self.polls, false);
        loop {
            if let Some(value) = ready(None) {
                return value;
            }
            if left == 0 {
                break;
            }
            moved |= self.progress_toward(awaited);
            left -= 1;
        }
        let mut value = None;
        self.keep_vigil(call, awaited, moved, &mut |inquiry| {
            value = ready(inquiry);
            value.is_some()
        });
        value.expect("a vigil ends with a value")
    }

    /// Goes on with a wait that has outlasted its first polls, until `is_ready` has held once.
    #[inline(never)]
    fn keep_vigil(&self, call: Call, awaited: RequestId, mut moved: bool, is_ready: &mut Ready<'_>) {
        let (mut vigil, has_held) = (Vigil::new(self, call), Cell::new(false));
        let mut is_ready = |inquiry: Option<&mut Inquiry>| {
            has_held.set(has_held.get() || is_ready(inquiry));
            has_held.get()
        };
        loop {
            moved = vigil.rest(moved, &mut is_ready);
            for _ in 0..self.polls {
                if is_ready(None) {
                    return;
                }
                moved |= self.progress_toward(awaited);
            }
            if is_ready(None) {
                return;
            }
        }
    }

    /// Makes progress once and looks at `ready`. Repeated failures count as waiting, for what `describe` says.
    #[inline(always)]
    pub fn test<T>(&self, describe: impl FnMut(&mut Inquiry), ready: impl FnMut() -> Option<T>) -> Option<T> {
        self.test_toward(RequestId::NONE, describe, ready)
    }

    #[inline(always)]
    fn test_toward<T>(
        &self,
        awaited: RequestId,
        mut describe: impl FnMut(&mut Inquiry),
        mut ready: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        let timed_since = self.polling.start_timing();
        if let Some(value) = ready() {
            self.end_burst();
            self.stop_polling();
            self.serve_now_and_then();
            return Some(value);
        }
        let mut moved = false;
        // A first test polls in any case, since a rail readies itself for the next sends when it finds nothing.
        if !self.polling.has_failed() || self.tasks.has_any() || !self.pml().is_idle() {
            moved = self.progress_toward(awaited);
            // That poll may have ended at another message, with the one sought just behind it.
            let is_cut_short = moved && awaited != RequestId::NONE;
            if let Some(value) = ready().or_else(|| (is_cut_short && self.progress()).then(&mut ready)?) {
                self.stop_polling();
                return Some(value);
            }
            self.report_stall(&|_| false);
        }
        self.test_failed(timed_since, &mut describe);
        if !moved {
            self.give_way();
        }
        None
    }

    /// Nothing has moved in a call that the program may be waiting in a loop of.
    pub(crate) fn polled_in_vain(&self) {
        self.report_stall(&|_| false);
        self.give_way();
    }

    /// Yields if another rank may need this core, or another thread the PML.
    #[inline(always)]
    fn give_way(&self) {
        if self.is_oversubscribed || self.pml.is_contended() {
            yield_now();
        }
    }

    /// Waits in `call` for what `find` finds, or with no call [tests](Self::test) for it.
    #[inline(always)]
    pub(crate) fn wait_or_test<T>(
        &self,
        call: Option<Call>,
        awaited: RequestId,
        describe: impl Fn(&mut Inquiry),
        find: impl Fn() -> Option<T>,
    ) -> Option<T> {
        let Some(call) = call else { return self.test_toward(awaited, describe, find) };
        Some(self.wait_toward(call, awaited, |inquiry| {
            inquiry.into_iter().for_each(&describe);
            find()
        }))
    }

    /// Something has advanced outside the PML, so no thread should go to sleep on what it saw before.
    #[inline]
    pub fn stepped(&self) {
        self.steps.store(self.steps.load(Relaxed).wrapping_add(1), Relaxed);
        self.job.doorbell.ring();
    }

    #[inline]
    pub(crate) fn report_stall(&self, needs: &dyn Fn(Peer) -> bool) {
        let mut pml = self.pml();
        if pml.minds_stalls()
            && let Err(fault) = pml.stalled(needs)
        {
            drop(pml);
            self.abort(1, &fault.0);
        }
    }
}

type Ready<'a> = dyn FnMut(Option<&mut Inquiry>) -> bool + 'a;

impl<'a> Vigil<'a> {
    #[cold]
    fn new(process: &'a Process, call: Call) -> Self {
        process.stop_polling();
        let (now, steps) = (Instant::now(), process.steps.load(Relaxed));
        Self {
            process,
            call,
            start: now,
            counted: now,
            idle_since: now,
            steps,
            noted: None,
            free_spin: process.yielding.free_spin(process.patience.spin),
            lingering: Lingering::default(),
            has_rested: false,
            span: None,
        }
    }

    /// Passes the time between two rounds of polls, and says whether anything moved meanwhile.
    /// It returns at once after `is_ready` has held.
    #[cold]
    fn rest(&mut self, moved: bool, is_ready: &mut Ready<'_>) -> bool {
        let (process, now) = (self.process, Instant::now());
        let steps = process.steps.load(Relaxed);
        let moved = moved | (std::mem::replace(&mut self.steps, steps) != steps);
        if moved {
            self.idle_since = now;
            self.lingering.end(&process.yielding);
        }
        if let Some(replay) = process.replay().filter(|replay| replay.is_due(now)) {
            let mut inquiry = Inquiry::default();
            if is_ready(Some(&mut inquiry)) || replay.attend(process, (self.call, self.start), &inquiry) {
                return true;
            }
        }
        let is_note_due = now - self.noted.unwrap_or(self.start) >= NOTE_AFTER;
        let minds_stalls = process.pml().minds_stalls();
        if is_note_due || minds_stalls {
            let mut inquiry = Inquiry::default();
            // Filling it in uses the heap.
            let asks = is_note_due || process.pml().minds_needs();
            if asks && is_ready(Some(&mut inquiry)) {
                return false;
            }
            process.report_stall(&|peer| inquiry.needs(peer));
            if is_note_due {
                process.note(Some(self.call), now - self.start, inquiry);
                process.count_wait(now - std::mem::replace(&mut self.counted, now), false);
                // A note of very many requests takes a while, and must not make the next one due.
                self.noted = Some(Instant::now());
            }
        }

        let (spin, idle) = (process.patience.spin, now - self.idle_since);
        let mut may_spin =
            || idle < self.free_spin || self.lingering.goes_on(&process.yielding, idle < LINGER);
        if moved || idle < spin && !process.pml.is_contended() && may_spin() {
            return false;
        }
        if !std::mem::replace(&mut self.has_rested, true) {
            self.span = process.wait_probe.resting(self.call);
            process.yielding.rests();
        }
        if process.is_oversubscribed {
            self.free_spin = Duration::ZERO;
        }
        if idle < self.free_spin + process.patience.yielding && process.yielding.attempt(now) {
            return false;
        }
        self.sleep(is_ready)
    }

    fn sleep(&mut self, is_ready: &mut Ready<'_>) -> bool {
        let process = self.process;
        // In this order, since a rail's thread may ring at once, and then only once.
        let armed = process.job.doorbell.arm();
        let soonest = process.pml().prepare_sleep();
        if process.progress() || is_ready(None) {
            return true;
        }
        {
            let mut pml = process.pml();
            pml.flush();
            process.wait_probe.slept();
        }
        let longest =
            if process.tasks.may_be_missed(process.threads) { TASK_TICK } else { process.patience.sleep };
        process.job.doorbell.sleep(armed, soonest.map_or(longest, |soonest| soonest.min(longest)));
        false
    }
}

impl Drop for Vigil<'_> {
    #[cold]
    fn drop(&mut self) {
        self.lingering.end(&self.process.yielding);
        self.process.count_wait(self.counted.elapsed(), self.noted.is_some());
    }
}
