//! A rank that waits by testing or probing in a loop. Its time counts as waiting, and a long loop is noted.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::{Duration, Instant};

use limpid_telemetry::Note;
use rustix::time::{ClockId, clock_gettime};

use crate::exclusive::{Exclusive, Threads};
use crate::process::Process;
use crate::wait::{Inquiry, NOTE_AFTER};

/// A loop is timed from this many failures on, or from the next tick of the coarse clock.
const FIRST_FAILURES: u64 = 256;
/// A rank that uses more processor time than this between two tests is computing, and not waiting.
const IDLE_WORK: Duration = Duration::from_micros(5);
/// What it may use besides each time that it gives up its core, as a sleep between tests does.
const SWITCH_WORK: Duration = Duration::from_micros(50);
/// One failed test in this many is timed, since a test of many requests or sockets is work too.
const TIMED_EVERY: u64 = 256;
/// After a tick of the clock with this many failures, only one in `GLANCE_EVERY` reads it.
const TIGHT_LOOP: u64 = 4096;
const GLANCE_EVERY: u64 = 16;
/// A timed test that takes longer was probably interrupted.
const LONGEST_TEST: Duration = Duration::from_micros(50);

pub(crate) struct Polling {
    /// Since the last success. Threads may lose each other's counts, which only delays a note.
    failures: AtomicU64,
    tick: AtomicI64,
    /// A failure reads the clock if its number has none of these bits.
    unwatched: AtomicU64,
    /// What a test takes, in nanoseconds.
    test_time: AtomicU64,
    streak: Exclusive<Option<Streak>>,
}

struct Streak {
    start: Instant,
    messages: u64,
    counted: Mark,
    noted: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Mark {
    time: Instant,
    usage: Usage,
    failures: u64,
}

/// This process's processor time and context switches so far.
#[derive(Clone, Copy)]
struct Usage {
    work: Duration,
    switches: u32,
}

impl Usage {
    fn now() -> Self {
        // SAFETY: the structure is plain numbers, and the call only fills it in.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &mut usage);
            usage
        };
        let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        Self {
            work: time(usage.ru_utime) + time(usage.ru_stime),
            switches: (usage.ru_nvcsw + usage.ru_nivcsw) as u32,
        }
    }
}

impl Polling {
    /// # Safety
    /// As for [`Exclusive::new`].
    pub(crate) unsafe fn new(threads: Threads) -> Self {
        // SAFETY: the caller's promise.
        let streak = unsafe { Exclusive::new(threads, None) };
        Self { failures: 0.into(), tick: 0.into(), unwatched: 0.into(), test_time: 0.into(), streak }
    }

    /// Whether the last test did.
    #[inline(always)]
    pub(crate) fn has_failed(&self) -> bool {
        self.failures.load(Relaxed) != 0
    }

    /// The time, if the test that starts now is one of those that are timed.
    #[inline(always)]
    pub(crate) fn start_timing(&self) -> Option<Instant> {
        (self.failures.load(Relaxed) % TIMED_EVERY == 16).then(Instant::now)
    }

    /// The time since `mark`, if the rank has done little but fail its tests.
    fn idle_since(&self, mark: &Mark, now: Instant, failures: u64) -> Option<Duration> {
        let (time, tests) = (now - mark.time, failures.saturating_sub(mark.failures) + 1);
        let each = IDLE_WORK + Duration::from_nanos(self.test_time.load(Relaxed));
        let allowed = each * tests.try_into().unwrap_or(u32::MAX);
        // The usage takes a system call, which a tight loop is spared.
        let is_idle = time <= allowed || {
            let (Usage { work, switches }, before) = (Usage::now(), mark.usage);
            work.saturating_sub(before.work) <= allowed + SWITCH_WORK * switches.wrapping_sub(before.switches)
        };
        (is_idle && time < Note::LEASE).then_some(time)
    }
}

impl Process {
    #[inline(always)]
    pub(crate) fn test_failed(&self, timed_since: Option<Instant>, describe: &mut dyn FnMut(&mut Inquiry)) {
        let Polling { failures, unwatched, test_time, .. } = &self.polling;
        if let Some(start) = timed_since {
            test_time.store(start.elapsed().min(LONGEST_TEST).as_nanos() as u64, Relaxed);
        }
        let count = failures.load(Relaxed) + 1;
        failures.store(count, Relaxed);
        if count & unwatched.load(Relaxed) == 0 {
            self.read_clock(count, describe);
        }
    }

    #[inline(never)]
    fn read_clock(&self, count: u64, describe: &mut dyn FnMut(&mut Inquiry)) {
        let (tick, now) = (&self.polling.tick, clock_gettime(ClockId::MonotonicCoarse).tv_nsec);
        if count == FIRST_FAILURES || now != tick.load(Relaxed) {
            tick.store(now, Relaxed);
            self.follow_streak(count, describe);
        }
    }

    /// A test has succeeded, or the rank has begun to wait in earnest.
    #[inline]
    pub(crate) fn stop_polling(&self) {
        if self.polling.has_failed() {
            self.end_streak();
        }
    }

    #[inline(never)]
    fn end_streak(&self) {
        let failures = self.polling.failures.load(Relaxed);
        self.polling.failures.store(0, Relaxed);
        let Some(streak) = self.polling.streak.lock().take() else { return };
        self.polling.unwatched.store(0, Relaxed);
        let idle = self.polling.idle_since(&streak.counted, Instant::now(), failures);
        self.count_wait(idle.unwrap_or_default(), streak.noted.is_some());
    }

    #[cold]
    fn follow_streak(&self, failures: u64, describe: &mut dyn FnMut(&mut Inquiry)) {
        let (now, messages) = (Instant::now(), self.wait_probe.messages());
        let mark = Mark { time: now, usage: Usage::now(), failures };
        let fresh = Streak { start: now, messages, counted: mark, noted: None };
        let mut guard = self.polling.streak.lock();
        let Some(streak) = &mut *guard else { return *guard = Some(fresh) };
        let is_tight = failures >= streak.counted.failures + TIGHT_LOOP;
        self.polling.unwatched.store(if is_tight { GLANCE_EVERY - 1 } else { 0 }, Relaxed);
        let Some(idle) =
            self.polling.idle_since(&streak.counted, now, failures).filter(|_| streak.messages == messages)
        else {
            let was_noted = std::mem::replace(streak, fresh).noted.is_some();
            drop(guard);
            return self.count_wait(Duration::ZERO, was_noted);
        };
        streak.counted = mark;
        let (age, is_due) = (now - streak.start, now - streak.noted.unwrap_or(streak.start) >= NOTE_AFTER);
        if is_due {
            streak.noted = Some(now);
        }
        drop(guard);
        self.count_wait(idle, false);
        if is_due {
            let mut inquiry = Inquiry::default();
            describe(&mut inquiry);
            self.note(None, age, inquiry);
        }
    }
}
