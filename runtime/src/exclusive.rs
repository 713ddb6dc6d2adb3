//! A lock that costs no atomic operation in a program that promised one thread at a time.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::biased_lock::BiasedLock;

/// Which threads may call into a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    OneAtATime,
    Multiple,
}

/// It is held only for steps that do not wait, so a thread that finds it taken spins and yields.
pub struct Exclusive<T> {
    /// Under [`Threads::Multiple`] this stays set, which sends every caller to `lock`.
    is_busy: AtomicBool,
    lock: BiasedLock,
    threads: Threads,
    value: UnsafeCell<T>,
}

// SAFETY: a guard has the value to itself, by the lock or by the promise made to `new`.
unsafe impl<T: Send> Sync for Exclusive<T> {}

pub struct Guard<'a, T> {
    held: &'a AtomicBool,
    value: &'a mut T,
}

impl<T> Exclusive<T> {
    /// # Safety
    /// With [`Threads::OneAtATime`], calls from different threads are ordered by the caller's own means.
    pub const unsafe fn new(threads: Threads, value: T) -> Self {
        Self {
            is_busy: AtomicBool::new(matches!(threads, Threads::Multiple)),
            lock: BiasedLock::new(),
            threads,
            value: UnsafeCell::new(value),
        }
    }

    /// # Panics
    /// If this thread holds it already, under [`Threads::OneAtATime`].
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        let held = if self.is_busy.load(Relaxed) {
            self.contend()
        } else {
            self.is_busy.store(true, Relaxed);
            &self.is_busy
        };
        // SAFETY: `held` was clear, and is set until the guard is dropped.
        Guard { held, value: unsafe { &mut *self.value.get() } }
    }

    #[cold]
    fn contend(&self) -> &AtomicBool {
        assert!(
            self.threads == Threads::Multiple,
            "MPI was called from two threads at once, or from within itself"
        );
        self.lock.take()
    }

    /// Whether several threads have used it of late, so that none should hold it while it polls.
    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.threads == Threads::Multiple && !self.lock.has_favourite()
    }

    /// Whether a thread is waiting for the lock, so that one which merely polls should stand back.
    #[inline]
    pub fn is_contended(&self) -> bool {
        self.lock.is_contended()
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.value
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        self.value
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.held.store(false, Release);
    }
}
