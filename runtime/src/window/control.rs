//! The words that guard one part of a window. Its owner and the ranks that map them all use the same ones.
//!
//! The window lock serves in order of arrival, so neither readers nor writers starve (Mellor-Crummey and
//! Scott, 1991). `asked` and `released` each count writers in the low half and readers in the high half.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use crossbeam_utils::{Backoff, CachePadded};
use limpid_btl::Peer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    Shared,
    Exclusive,
}

impl LockKind {
    fn weight(self) -> u64 {
        if self == Self::Exclusive { 1 } else { 1 << 32 }
    }
}

struct Lock {
    asked: AtomicU64,
    released: AtomicU64,
    /// One more than the world rank of a holder, or zero. It only serves to explain a wait.
    holder: AtomicU32,
}

/// All zeros is the first state.
#[repr(C)]
struct Words {
    lock: CachePadded<Lock>,
    is_accumulating: CachePadded<AtomicBool>,
    /// The starts and ends of some of a dynamic window's regions, which the owner writes. An end of zero marks a
    /// free entry. Accesses to other regions go by message.
    attached: [[AtomicUsize; 2]; 48],
}

#[derive(Clone, Copy)]
pub struct Control(&'static Words);

/// A place in the lock's queue.
#[derive(Clone, Copy)]
pub struct Ticket {
    kind: LockKind,
    ahead: u64,
}

impl Control {
    pub const SIZE: usize = size_of::<Words>();

    /// # Safety
    /// `start` is the start of a page plus a multiple of [`Self::SIZE`], in memory that began as zeros, is used
    /// for nothing else, and outlives every use of the result.
    pub unsafe fn at(start: *mut u8) -> Self {
        // SAFETY: the caller's promise, and the words are all atomic.
        Self(unsafe { &*start.cast() })
    }

    #[inline]
    pub fn ask(self, kind: LockKind) -> Ticket {
        Ticket { kind, ahead: self.0.lock.asked.fetch_add(kind.weight(), AcqRel) }
    }

    /// Says whether `peer`, whose ticket this is, now holds the lock.
    #[inline]
    pub fn admits(self, ticket: Ticket, peer: Peer) -> bool {
        let released = self.0.lock.released.load(Acquire);
        let is_due = match ticket.kind {
            LockKind::Exclusive => released == ticket.ahead,
            LockKind::Shared => released as u32 == ticket.ahead as u32,
        };
        if is_due {
            self.0.lock.holder.store(peer.0 + 1, Relaxed);
        }
        is_due
    }

    /// Says whether that may let another have the lock. A reader can only have kept out a writer.
    #[inline]
    pub fn release(self, kind: LockKind, peer: Peer) -> bool {
        let lock = &self.0.lock;
        if self.holder() == Some(peer.0) {
            lock.holder.store(0, Relaxed);
        }
        let released = lock.released.fetch_add(kind.weight(), SeqCst).wrapping_add(kind.weight());
        let asked = lock.asked.load(SeqCst);
        if kind == LockKind::Shared { asked as u32 != released as u32 } else { asked != released }
    }

    #[inline]
    pub fn holder(self) -> Option<u32> {
        self.0.lock.holder.load(Relaxed).checked_sub(1)
    }

    pub fn attached(self, start: usize, size: usize) {
        if let Some([first, end]) = self.0.attached.iter().find(|[_, end]| size > 0 && end.load(Relaxed) == 0)
        {
            first.store(start, Relaxed);
            end.store(start.saturating_add(size), Release);
        }
    }

    pub fn detached(self, start: usize) {
        let entries = self.0.attached.iter().filter(|[first, _]| first.load(Relaxed) == start);
        entries.for_each(|[_, end]| end.store(0, Relaxed));
    }

    #[inline]
    pub fn is_attached(self, start: usize, len: usize) -> bool {
        self.0
            .attached
            .iter()
            .any(|[first, end]| start + len <= end.load(Acquire) && first.load(Relaxed) <= start)
    }

    /// Runs a short step that no other accumulate or atomic operation on the part overlaps.
    #[inline(always)]
    pub fn atomically(self, step: impl FnOnce()) {
        let flag = &*self.0.is_accumulating;
        if flag.swap(true, Acquire) {
            contend(flag);
        }
        step();
        flag.store(false, Release);
    }
}

#[cold]
fn contend(flag: &AtomicBool) {
    let backoff = Backoff::new();
    while flag.load(Relaxed) || flag.swap(true, Acquire) {
        backoff.snooze();
    }
}
