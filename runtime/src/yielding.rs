//! Giving up the core for a moment, as long as that is only a moment.
//!
//! Beside a busy stranger each yield costs a whole time slice, whereas a sleeper runs soon after it is woken. A yield
//! to ranks of the same job may be as slow, but loses nothing.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use crate::crowd::Crowd;

/// A yield this long gave the core to something that kept it.
const SLOW: Duration = Duration::from_millis(1);
/// One slow yield is chance. Another within this time is not.
const SOON: Duration = Duration::from_millis(5);
/// Yields then stop for this many times as long as that one took, which bounds the cost of trying again.
const ABSTINENCE: u32 = 16;
const LONGEST_ABSTINENCE: Duration = Duration::from_millis(500);

/// How long a rank that shares its core may poll before it yields: about one change of process.
pub(crate) const LINGER: Duration = Duration::from_micros(2);
/// Where that is in vain, it is tried in only one of so many waits.
const RAREST_LINGER: u32 = 64;
/// See [`Solitude`].
const VAIN_WAITS: u32 = 3;
const MOST_DOUBT: u32 = 1000;
const SOLITARY_SPIN: Duration = Duration::from_micros(50);

/// Lets others run on this core.
///
/// After a change of process the processor predicts returns to the kernel's addresses, and the first such mistake
/// takes a quarter as long as the change itself. Calls that never return give it harmless addresses to predict.
#[inline(always)]
pub(crate) fn yield_now() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the system call touches no memory, and what the calls push is dropped again. The loader turns on no
    // shadow stack for Rust's objects, which are not marked as fit for one.
    unsafe {
        std::arch::asm!(
            "syscall", ".rept {calls}", "call 2f", "int3", "2:", ".endr", "add rsp, 8 * {calls}",
            calls = const 12, inout("rax") libc::SYS_sched_yield => _, out("rcx") _, out("r11") _,
        );
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::thread::yield_now();
}

pub(crate) struct Yielding {
    origin: Instant,
    /// Nanoseconds from `origin` to the end of the last slow yield and of any abstinence after it.
    resumes: AtomicU64,
    /// The waits between two that linger, and how many of those are left.
    pause: AtomicU32,
    left: AtomicU32,
    solitude: Solitude,
    crowd: Option<Crowd>,
}

impl Yielding {
    /// `crowd` is absent where each rank has a core.
    pub fn new(crowd: Option<Crowd>) -> Self {
        let (resumes, pause, left, solitude) = Default::default();
        Self { origin: Instant::now() - SOON, resumes, pause, left, solitude, crowd }
    }

    /// Yields, or says that the caller had better sleep.
    pub fn attempt(&self, now: Instant) -> bool {
        let is_due = now >= self.resumes();
        if is_due {
            self.crowd.iter().for_each(|crowd| crowd.spread(now));
            yield_now();
            let time = now.elapsed();
            if time >= SLOW {
                self.was_slow(now, time);
            }
        }
        is_due
    }

    /// Call as a wait begins. Says for how much of `spin` it may poll as on a core of its own.
    #[inline]
    pub fn free_spin(&self, spin: Duration) -> Duration {
        match &self.crowd {
            None => spin,
            Some(crowd) if self.solitude.holds(crowd.stir()) => spin.min(SOLITARY_SPIN),
            Some(_) => Duration::ZERO,
        }
    }

    /// The wait gives up its core.
    pub fn rests(&self) {
        self.solitude.has_yielded.store(true, Relaxed);
    }

    fn resumes(&self) -> Instant {
        self.origin + Duration::from_nanos(self.resumes.load(Relaxed))
    }

    #[cold]
    fn was_slow(&self, start: Instant, time: Duration) {
        let is_again = start < self.resumes() + SOON;
        let has_strangers = self.crowd.as_ref().is_none_or(|crowd| crowd.has_strangers(start + time));
        let abstinence = (time * ABSTINENCE * u32::from(is_again && has_strangers)).min(LONGEST_ABSTINENCE);
        self.resumes.store((start + time + abstinence - self.origin).as_nanos() as u64, Relaxed);
    }
}

/// Finds out that a rank yields only to ranks that are in long waits themselves. It may then poll as if it had its core
/// to itself. Two such partners on different cores would otherwise seldom be running at the same time.
#[derive(Default)]
struct Solitude {
    has_yielded: AtomicBool,
    /// The waits in a row in which it has yielded in vain.
    vain: AtomicU32,
    /// How many more of those it takes, because polling has been in vain too.
    doubt: AtomicU32,
}

impl Solitude {
    /// For a new wait. `is_undisturbed` if no other rank has begun one on this core since the last.
    #[inline]
    fn holds(&self, is_undisturbed: bool) -> bool {
        let (vain, doubt) = (self.vain.load(Relaxed), self.doubt.load(Relaxed));
        let (held, has_yielded) = (vain >= VAIN_WAITS + doubt, self.has_yielded.load(Relaxed));
        let (vain, doubt) = match (held, has_yielded) {
            (true, true) => (0, (2 * doubt + VAIN_WAITS).min(MOST_DOUBT)),
            (true, false) => (vain, doubt.saturating_sub(1)),
            (false, _) => (vain + u32::from(has_yielded), doubt),
        };
        let vain = if is_undisturbed { vain } else { 0 };
        self.has_yielded.store(false, Relaxed);
        self.vain.store(vain, Relaxed);
        self.doubt.store(doubt, Relaxed);
        vain >= VAIN_WAITS + doubt
    }
}

/// Whether a wait on a shared core polls for a moment before it yields. That pays while the partner is running on
/// another core, and the two then keep each other running.
#[derive(Default, PartialEq)]
pub(crate) enum Lingering {
    #[default]
    Undecided,
    On,
    Over,
}

impl Lingering {
    /// `has_time` is false once the moment has passed.
    #[inline]
    pub fn goes_on(&mut self, yielding: &Yielding, has_time: bool) -> bool {
        let Yielding { pause, left, .. } = yielding;
        if *self == Self::Undecided {
            *self = if left.load(Relaxed) == 0 { Self::On } else { Self::Over };
            left.store(left.load(Relaxed).saturating_sub(1), Relaxed);
        }
        if *self == Self::On && !has_time {
            *self = Self::Over;
            pause.store((2 * pause.load(Relaxed) + 1).min(RAREST_LINGER - 1), Relaxed);
            left.store(pause.load(Relaxed), Relaxed);
        }
        *self == Self::On
    }

    /// Something has moved.
    #[inline]
    pub fn end(&mut self, yielding: &Yielding) {
        if std::mem::take(self) == Self::On {
            yielding.pause.store(yielding.pause.load(Relaxed) / 2, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_slow_yields_in_a_row_lead_to_sleep() {
        let yielding = Yielding::new(None);
        let (start, slice) = (Instant::now(), Duration::from_millis(4));
        yielding.was_slow(start, slice);
        assert_eq!(yielding.resumes(), start + slice);
        yielding.was_slow(start + slice, slice);
        assert!(!yielding.attempt(start + slice * 10));
        let later = yielding.resumes() + SOON;
        yielding.was_slow(later, slice);
        assert_eq!(yielding.resumes(), later + slice);
    }

    #[test]
    fn a_rank_polls_once_its_yields_have_been_in_vain_and_seldom_if_that_is_in_vain_too() {
        let solitude = Solitude::default();
        let polls = |is_undisturbed: bool, pays: bool| {
            let holds = solitude.holds(is_undisturbed);
            solitude.has_yielded.store(!(holds && pays), Relaxed);
            holds
        };
        let count = |is_undisturbed, pays| (0..10_000).filter(|_| polls(is_undisturbed, pays)).count() as u32;
        assert_eq!(count(true, true), 10_000 - VAIN_WAITS);
        assert_eq!(count(false, true), 0);
        assert!((1..20).contains(&count(true, false)));
        assert!(count(true, true) >= 10_000 - VAIN_WAITS - MOST_DOUBT);
    }

    #[test]
    fn lingering_grows_rare_while_it_is_in_vain_and_returns_once_it_pays() {
        let yielding = Yielding::new(None);
        let lingers = |pays: bool| {
            let mut lingering = Lingering::default();
            let has_lingered = lingering.goes_on(&yielding, true);
            assert!(pays || !lingering.goes_on(&yielding, false));
            lingering.end(&yielding);
            has_lingered.then_some(())
        };
        assert!((0..100 * RAREST_LINGER).filter_map(|_| lingers(false)).count() < 110);
        assert!(
            (0..100 * RAREST_LINGER).filter_map(|_| lingers(true)).count() >= 99 * RAREST_LINGER as usize
        );
    }
}
