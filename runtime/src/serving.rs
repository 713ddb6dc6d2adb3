//! Calls that have nothing to wait for. A program may repeat one until a peer gets on, which needs this rank's progress.

use std::sync::atomic::Ordering::Relaxed;

use crate::process::Process;

/// One in this many such calls moves messages and tasks on.
const CALLS_PER_TURN: u32 = 64;

impl Process {
    /// Counts such a call.
    #[inline(always)]
    pub(crate) fn serve_now_and_then(&self) {
        let calls = self.unserved_calls.load(Relaxed) + 1;
        self.unserved_calls.store(calls, Relaxed);
        if calls >= CALLS_PER_TURN {
            self.serve();
        }
    }

    /// The rank is about to poll for a collective's messages. More polls would make the next one's unexpected.
    #[inline(always)]
    pub(crate) fn put_off_serving(&self) {
        self.unserved_calls.store(0, Relaxed);
    }

    #[inline(never)]
    fn serve(&self) {
        self.put_off_serving();
        if !self.progress() {
            self.pml().idled();
        }
    }
}
