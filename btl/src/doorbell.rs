//! How a rank sleeps, and is woken.
//!
//! The sleeper sets a flag, runs a barrier and looks for work once more. A waker publishes its work, runs a
//! barrier and looks at the flag. `membarrier` lets the sleeper pay for both barriers.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, compiler_fence, fence};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use rustix::thread::{MembarrierCommand, futex, membarrier};

use crate::words::{Base, Words};

const ASLEEP: u64 = 1;
/// The owner may not call `membarrier`, so its wakers fence.
const NEEDS_FENCE: u64 = 2;
/// The higher bits count rings, so that one thread's arming cannot hide a ring from another thread.
const RING: u64 = 4;

fn arm(words: &impl Words, at: usize) -> u64 {
    words.update(at, SeqCst, |word| Some(word | ASLEEP)) | ASLEEP
}

/// Clears the flag, and says whether it was set.
fn disarm(words: &impl Words, at: usize) -> bool {
    let rung = |word| (word & ASLEEP != 0).then(|| (word & !ASLEEP) + RING);
    words.update(at, SeqCst, rung) & ASLEEP != 0
}

/// Wakes one rank, from any thread or any process of its node.
#[derive(Clone)]
pub struct Doorbell {
    word: Base,
    /// All ones if a sleeper's `membarrier` cannot reach this process.
    always_fence: u64,
    _memory: Arc<dyn Send + Sync>,
}

/// Proof of [`Doorbell::arm`]. A ring since then ends the sleep at once.
pub struct Armed(u32);

impl Default for Doorbell {
    /// A doorbell that only this process can ring.
    fn default() -> Self {
        let memory = Arc::new(CachePadded::new(AtomicU64::new(NEEDS_FENCE)));
        // SAFETY: the word lives as long as `_memory`, and only offset 0 is used.
        let word = unsafe { Base::new(memory.as_ptr().cast()) };
        Self { word, always_fence: 0, _memory: memory }
    }
}

impl Doorbell {
    /// Asks to be reached by other processes' `membarrier`, and says whether that is allowed.
    pub fn register_process() -> bool {
        membarrier(MembarrierCommand::RegisterGlobalExpedited).is_ok()
    }

    /// # Safety
    /// `word` is an aligned word inside `memory`.
    pub(crate) unsafe fn shared(word: *mut u8, memory: Arc<dyn Send + Sync>, is_registered: bool) -> Self {
        let always_fence = if is_registered { 0 } else { u64::MAX };
        // SAFETY: the caller's promise, and only offset 0 is used.
        Self { word: unsafe { Base::new(word) }, always_fence, _memory: memory }
    }

    /// Call after publishing work for the owner. While the owner is awake it costs one load.
    #[inline]
    pub fn ring(&self) {
        compiler_fence(SeqCst);
        if (self.word.load(0, Relaxed) | self.always_fence) & (ASLEEP | NEEDS_FENCE) != 0 {
            self.ring_fenced();
        }
    }

    #[cold]
    fn ring_fenced(&self) {
        fence(SeqCst);
        if disarm(&self.word, 0) {
            let _ = futex::wake(self.futex(), futex::Flags::empty(), i32::MAX as u32);
        }
    }

    /// Whether the owner has announced a sleep, and no ring has come since.
    pub fn is_armed(&self) -> bool {
        self.word.load(0, Relaxed) & ASLEEP != 0
    }

    /// Announces a sleep. The owner then looks for work once more before it calls [`sleep`](Self::sleep).
    pub fn arm(&self) -> Armed {
        let word = arm(&self.word, 0);
        if word & NEEDS_FENCE == 0 && membarrier(MembarrierCommand::GlobalExpedited).is_err() {
            // The word now differs from the one returned, so this first sleep ends at once.
            self.word.update(0, SeqCst, |word| Some(word | NEEDS_FENCE));
        }
        fence(SeqCst);
        Armed(word as u32)
    }

    /// Sleeps until a ring, a signal or the timeout, and says whether the time ran out.
    pub fn sleep(&self, armed: Armed, timeout: Duration) -> bool {
        let timeout = futex::Timespec::try_from(timeout).ok();
        let woken = futex::wait(self.futex(), futex::Flags::empty(), armed.0, timeout.as_ref());
        woken == Err(rustix::io::Errno::TIMEDOUT)
    }

    fn futex(&self) -> &AtomicU32 {
        let low_half = if cfg!(target_endian = "big") { 4 } else { 0 };
        // SAFETY: half of a live word. Only the kernel accesses it at this width.
        unsafe { AtomicU32::from_ptr(self.word.pointer(low_half).cast()) }
    }
}

#[cfg(test)]
mod tests {
    use loom::sync::atomic::fence;

    use super::*;
    use crate::words::model::Model;

    /// Loom has no `membarrier`; a fence on each side is what that call stands for.
    #[test]
    fn a_sleeper_sees_the_work_or_is_woken() {
        const BELL: usize = 0;
        loom::model(|| {
            let memory = Model::new(24);
            let wakers = [8, 16].map(|work| {
                let memory = memory.clone();
                loom::thread::spawn(move || {
                    memory.store(work, 1, Relaxed);
                    fence(SeqCst);
                    disarm(&memory, BELL)
                })
            });
            let armed = arm(&memory, BELL);
            fence(SeqCst);
            let saw_all = memory.load(8, Relaxed) + memory.load(16, Relaxed) == 2;
            let wakes = wakers.map(|waker| waker.join().unwrap());
            let is_woken = wakes.contains(&true) && memory.load(BELL, Relaxed) != armed;
            assert!(saw_all || is_woken);
        });
    }
}
