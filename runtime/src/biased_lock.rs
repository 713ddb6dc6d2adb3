//! A spin lock that a thread takes with plain stores once it has had it to itself for a while.
//!
//! An atomic swap waits for every earlier store, and those to another rank's memory are slow. Yet most programs
//! that ask for `MPI_THREAD_MULTIPLE` call from one thread at a time. So the favoured thread only marks its seat and
//! checks that it is still favoured, and a thread that ends the favour pays for both fences with `membarrier`.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, compiler_fence};

use crossbeam_utils::Backoff;
use rustix::thread::{MembarrierCommand, membarrier};

/// The turns in a row that earn the favour. Ending it costs about as much as so many swaps.
const STREAK: u32 = 1024;
/// Only the first threads to earn it can be favoured.
const SEATS: usize = 8;
const NOBODY: usize = SEATS;

static MAY_FAVOUR: LazyLock<bool> =
    LazyLock::new(|| membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok());

thread_local! {
    /// An active message's handler runs under the PML's lock, so a call from within it would wait for itself.
    pub(crate) static IS_IN_HANDLER: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub(crate) fn refuse_in_handler() {
    assert!(!IS_IN_HANDLER.get(), "an active message's handler cannot use a communicator, only `reply`");
}

/// A thread keeps its seat for good, since it may mark it long after it lost the favour.
struct Seat {
    thread: AtomicUsize,
    is_inside: AtomicBool,
}

pub(crate) struct BiasedLock {
    is_taken: AtomicBool,
    contenders: AtomicU32,
    /// This, the next two, and the seats' threads change only under `is_taken`.
    favoured: AtomicUsize,
    last_thread: AtomicUsize,
    streak: AtomicU32,
    seats: [Seat; SEATS],
}

impl BiasedLock {
    pub const fn new() -> Self {
        Self {
            is_taken: AtomicBool::new(false),
            contenders: AtomicU32::new(0),
            favoured: AtomicUsize::new(NOBODY),
            last_thread: AtomicUsize::new(0),
            streak: AtomicU32::new(0),
            seats: [const { Seat { thread: AtomicUsize::new(0), is_inside: AtomicBool::new(false) } }; _],
        }
    }

    /// Returns the flag whose clearing, with release ordering, gives the lock up.
    #[inline(always)]
    pub fn take(&self) -> &AtomicBool {
        let me = limpid_btl::thread();
        let favoured = self.favoured.load(Relaxed);
        if let Some(seat) = self.seats.get(favoured)
            && seat.thread.load(Relaxed) == me
            && !seat.is_inside.load(Relaxed)
        {
            seat.is_inside.store(true, Relaxed);
            compiler_fence(SeqCst);
            if self.favoured.load(Acquire) == favoured {
                return &seat.is_inside;
            }
            seat.is_inside.store(false, Release);
        }
        self.take_in_turn(me)
    }

    #[inline(never)]
    fn take_in_turn(&self, me: usize) -> &AtomicBool {
        if self.is_taken.swap(true, Acquire) {
            self.wait_while(|| self.is_taken.load(Relaxed) || self.is_taken.swap(true, Acquire));
        }
        if let Some(seat) = self.seats.get(self.favoured.load(Relaxed)) {
            self.favoured.store(NOBODY, Relaxed);
            membarrier(MembarrierCommand::PrivateExpedited).expect("the process has registered for it");
            self.wait_while(|| seat.is_inside.load(Acquire));
        }
        let streak =
            if self.last_thread.load(Relaxed) == me { self.streak.load(Relaxed) % STREAK + 1 } else { 1 };
        self.last_thread.store(me, Relaxed);
        self.streak.store(streak, Relaxed);
        if streak == STREAK
            && let Some(place) =
                self.seats.iter().position(|seat| [me, 0].contains(&seat.thread.load(Relaxed)))
            && *MAY_FAVOUR
        {
            // The favour starts inside the seat, so whoever takes `is_taken` next waits for this turn to end.
            let seat = &self.seats[place];
            seat.thread.store(me, Relaxed);
            seat.is_inside.store(true, Relaxed);
            self.favoured.store(place, Relaxed);
            self.is_taken.store(false, Release);
            return &seat.is_inside;
        }
        &self.is_taken
    }

    fn wait_while(&self, is_held: impl Fn() -> bool) {
        refuse_in_handler();
        self.contenders.fetch_add(1, Relaxed);
        let backoff = Backoff::new();
        while is_held() {
            backoff.snooze();
        }
        self.contenders.fetch_sub(1, Relaxed);
    }

    /// Whether one thread has had it to itself for a while.
    #[inline]
    pub fn has_favourite(&self) -> bool {
        self.favoured.load(Relaxed) != NOBODY
    }

    #[inline]
    pub fn is_contended(&self) -> bool {
        self.contenders.load(Relaxed) > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_turn_is_lost_as_the_favour_comes_and_goes() {
        const BURSTS: usize = 50;
        const TURNS: usize = 3 * STREAK as usize;
        const THREADS: usize = SEATS + 2;
        let (lock, sum) = (BiasedLock::new(), AtomicUsize::new(0));
        let burst = || {
            for _ in 0..TURNS {
                let held = lock.take();
                sum.store(std::hint::black_box(sum.load(Relaxed)) + 1, Relaxed);
                held.store(false, Release);
            }
            std::thread::sleep(std::time::Duration::from_micros(20));
        };
        burst();
        assert_eq!(lock.has_favourite(), *MAY_FAVOUR);
        std::thread::scope(|scope| {
            (0..THREADS).for_each(|_| drop(scope.spawn(|| (0..BURSTS).for_each(|_| burst()))));
        });
        assert_eq!(sum.into_inner(), (1 + THREADS * BURSTS) * TURNS);
    }
}
