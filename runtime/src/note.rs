//! What a waiting rank writes on its page. The PML's lock sees to it that the page has one writer at a time.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use limpid_telemetry::{Held, Note};

use crate::communicator::is_users;
use crate::exclusive::Threads;
use crate::process::Process;
use crate::wait::{Call, Inquiry};

impl Process {
    /// Says what a long wait is for. With no `call`, it is a loop of tests.
    pub(crate) fn note(&self, call: Option<Call>, age: Duration, inquiry: Inquiry) {
        self.check_marks(&inquiry.marks);
        let held: Vec<_> = self
            .pml()
            .unexpected()
            .filter(|held| is_users(held.envelope.context))
            .take(8 * Note::MOST)
            .collect();
        let (near, far): (Vec<_>, Vec<_>) = held.into_iter().partition(|held| inquiry.needs(held.peer));
        let held = near.into_iter().chain(far).take(Note::MOST).map(|held| Held {
            from: held.peer.0,
            tag: held.envelope.tag.0 as i32,
            communicator: self.describe_context(held.envelope.context),
        });
        let Inquiry { until, awaited, omitted, .. } = inquiry;
        let note = Note {
            call: call.unwrap_or("a polling loop").into(),
            age,
            until,
            awaited,
            omitted,
            held: held.collect(),
            steps: self.steps.load(Relaxed) as u64,
            polls: call.is_none(),
            has_threads: self.threads == Threads::Multiple,
        };
        let pml = self.pml();
        pml.publish_queues();
        self.wait_probe.blocked(&note);
    }

    pub(crate) fn count_wait(&self, time: Duration, withdraws_note: bool) {
        let _one_writer = self.pml();
        self.wait_probe.waited(time);
        if withdraws_note {
            self.wait_probe.unblocked();
        }
    }
}
