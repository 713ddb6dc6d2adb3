//! Moving messages, and what the PML needs from a rank that waits or closes.

use std::time::Duration;

use limpid_btl::{Doorbell, Fault, Peer};

use crate::arrival::Arrivals;
use crate::flow::STALL_TICK;
use crate::getting::AWAY_AFTER;
use crate::{Pml, RequestId, State};

impl Pml {
    /// Polls every rail and drains the backlogs. Says whether anything moved.
    #[inline]
    pub fn progress(&mut self) -> bool {
        self.progress_toward(RequestId::NONE)
    }

    /// As [`progress`](Self::progress), but leaves further arrivals for later once `awaited` has ended.
    #[inline(always)]
    pub fn progress_toward(&mut self, awaited: RequestId) -> bool {
        self.state.awaited = awaited;
        self.poll_rails(0) | (self.state.has_chores() && self.follow_up_polls())
    }

    /// From now on, rings `doorbell` when a send's own poll has moved anything, since a thread may sleep until then.
    pub fn wake_with(&mut self, doorbell: Doorbell) {
        self.sleepers = Some(doorbell);
    }

    /// As [`progress`](Self::progress), within a call whose caller does not hear of it.
    pub(crate) fn progress_aside(&mut self) -> bool {
        let moved = self.progress();
        self.sleepers.iter().filter(|_| moved).for_each(Doorbell::ring);
        moved
    }

    /// Whether neither [`progress`](Self::progress) nor [`stalled`](Self::stalled) would have anything to do.
    #[inline(always)]
    pub fn is_idle(&mut self) -> bool {
        !(self.state.has_chores() | self.minds_stalls())
            && self.rails.iter_mut().all(|rail| rail.is_dormant || rail.module.is_idle())
    }

    /// Sends, and polls again, for as long as each leads to the other.
    #[inline(never)]
    fn follow_up_polls(&mut self) -> bool {
        const MOST_PAUSES: usize = 64;
        let (me, mut moved, mut has_got, mut rounds) = (self.state.me, false, false, 0);
        loop {
            // Nobody else has a part in a rank's messages to itself, so they go as far as they can at once.
            let has_sent_own = self.state.endpoints.listed.contains(&me) && self.drain(me);
            moved |= has_sent_own | self.follow_up();
            // One is enough for a call, and its end shows in the next poll.
            if !has_got && self.get_lent() {
                has_got = true;
                (moved, self.state.has_paused) = (true, true);
            }
            if !(std::mem::take(&mut self.state.has_paused) && rounds < MOST_PAUSES || has_sent_own) {
                return moved;
            }
            moved |= self.poll_rails(0);
            rounds += 1;
        }
    }

    /// Polls the rails from that one on, and says whether anything moved.
    #[inline(always)]
    pub(crate) fn poll_rails(&mut self, first: usize) -> bool {
        let Self { rails, table, state, .. } = self;
        let mut moved = false;
        for (index, rail) in (first..).zip(&mut rails[first..]).filter(|(_, rail)| !rail.is_dormant) {
            moved |= rail.module.progress(&mut Arrivals { state, table, rail: index, probe: &rail.probe });
        }
        moved
    }

    /// Does what the handlers could not, and says whether anything left.
    #[inline(always)]
    pub(crate) fn do_chores(&mut self) -> bool {
        self.state.has_chores() && self.follow_up()
    }

    #[inline(never)]
    fn follow_up(&mut self) -> bool {
        if !self.state.replies.is_empty() {
            let mut replies = std::mem::take(&mut self.state.replies);
            if let Err(error) = self.send_replies(&mut replies) {
                self.state.fail(Fault(format!("cannot answer an active message: {error}")));
            }
            self.state.replies = replies;
        }
        let moved = self.drain_backlogs();
        for (rail, key) in self.state.withdrawn.drain(..) {
            self.rails[rail].module.deregister(key);
        }
        self.flush();
        moved
    }

    /// Whether a rail may hold fragments back until it is flushed.
    pub fn batches(&self) -> bool {
        self.batches
    }

    /// Sends what the rails have batched.
    #[inline(always)]
    pub fn flush(&mut self) {
        if self.batches {
            self.flush_rails();
        }
    }

    #[inline(never)]
    fn flush_rails(&mut self) {
        self.rails.iter_mut().for_each(|rail| rail.module.flush());
    }

    /// Whether the PML has use for [`stalled`](Self::stalled).
    #[inline]
    pub fn minds_stalls(&self) -> bool {
        self.state.flow.could_grow() | !self.state.exposed.is_empty() | self.state.fault.is_some()
    }

    /// Whether [`stalled`](Self::stalled) will ask which peers the rank needs.
    #[inline]
    pub fn minds_needs(&self) -> bool {
        self.state.flow.could_grow()
    }

    /// The rank waits or polls in vain. `needs` says whether it is blocked until that peer sends more.
    ///
    /// A fault, after which nothing can be relied on to end, is reported here.
    pub fn stalled(&mut self, needs: &dyn Fn(Peer) -> bool) -> Result<(), Fault> {
        if self.state.flow.could_grow() {
            self.state.grow_budget(Some(needs));
        }
        if !self.state.exposed.is_empty() {
            self.get_missing();
        }
        self.state.fault.clone().map_or(Ok(()), Err)
    }

    /// The rank keeps making calls that need not wait, and nothing moves.
    pub fn idled(&mut self) {
        if self.state.flow.could_grow() {
            self.state.grow_budget(None);
        }
    }

    /// Makes the rails ring the doorbell, and returns how soon the rank must look again regardless.
    pub fn prepare_sleep(&mut self) -> Option<Duration> {
        let own = [(self.state.flow.could_grow(), STALL_TICK), (!self.state.exposed.is_empty(), AWAY_AFTER)];
        let own = own.into_iter().filter_map(|(applies, time)| applies.then_some(time));
        self.rails.iter_mut().filter_map(|rail| rail.module.prepare_sleep()).chain(own).min()
    }

    /// Brings the gauges up to date that the message path does not keep.
    pub fn publish_queues(&self) {
        self.state.flow.probe.posted(self.state.posted.len());
    }

    /// Whether anything waits to be sent to `peer`.
    pub fn has_backlog(&self, peer: Peer) -> bool {
        self.state.endpoints.peek(peer).is_some_and(|endpoint| !endpoint.backlog.ordered.is_empty())
    }

    pub fn has_any_backlog(&self) -> bool {
        let is_waiting =
            |&peer| self.state.endpoints.peek(peer).is_some_and(|endpoint| !endpoint.backlog.is_empty());
        self.state.endpoints.listed.iter().any(is_waiting)
    }

    /// Whether the rank has asked for bytes that have yet to come.
    pub fn is_receiving(&self) -> bool {
        self.state.incoming.has_any()
    }

    /// Whether all that the rails took has left this process's care.
    pub fn is_drained(&mut self) -> bool {
        self.rails.iter_mut().all(|rail| rail.module.is_drained())
    }

    pub fn closing(&mut self) {
        self.publish_queues();
        self.rails.iter_mut().for_each(|rail| rail.module.closing());
    }

    /// Closes the rails. Nothing can be sent afterwards.
    pub fn close(&mut self) {
        let State { endpoints, clock, .. } = &mut self.state;
        // Credit for the last messages may still be parked, and is of no use now.
        while let Some(peer) = endpoints.listed.pop() {
            endpoints.get(peer).backlog.control_attempt.unpark(&self.rails, clock);
        }
        endpoints.clear();
        self.rails.clear();
    }

    /// Gives up the table of handlers, which a closed PML has no use for.
    pub fn take_handlers(&mut self) -> impl Sized + use<> {
        std::mem::take(&mut self.table)
    }
}

impl State {
    #[inline(always)]
    pub(crate) fn has_chores(&self) -> bool {
        !self.endpoints.listed.is_empty()
            | !self.replies.is_empty()
            | !self.withdrawn.is_empty()
            | !self.loans.waiting.is_empty()
    }
}
