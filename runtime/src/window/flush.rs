//! Waiting for accesses to be complete.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use limpid_pml::{Pml, Rank};
use limpid_telemetry::Awaited;

use super::access::unattached;
use super::control::LockKind;
use super::origin::{Outbound, Tally};
use super::wire::Kind;
use super::{Epoch, Part, Window};
use crate::error::{Subject, ensure};
use crate::wait::{Call, Inquiry};
use crate::{Error, Result};

/// One in this many polls of memory moves messages on, and yields the core if ranks share it.
const POLLS_PER_TURN: u32 = 32;

/// How complete accesses must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// The origin's buffers may be used again.
    Local,
    /// They have taken effect at the target too.
    Remote,
}

impl Outbound {
    fn has_reached(&self, goal: &Tally) -> bool {
        let ended = &self.ended;
        ended.flushes >= goal.flushes && ended.fetches >= goal.fetches && ended.transfers >= goal.transfers
    }

    pub fn is_settled(&self) -> bool {
        !self.is_dirty && self.has_reached(&self.started)
    }
}

impl Window {
    /// Completes this rank's accesses to `rank`, on which it holds a lock.
    pub async fn flush(&self, rank: Rank, depth: Depth) -> Result<()> {
        if self.flush_directly(rank, depth)? { Ok(()) } else { self.settle(rank, depth, None).await }
    }

    /// The blocking form of [`flush`](Self::flush).
    #[inline(always)]
    pub fn flush_in(&self, call: Call, rank: Rank, depth: Depth) -> Result<()> {
        if self.flush_directly(rank, depth)? { Ok(()) } else { self.settle_in(call, rank, depth) }
    }

    #[inline(never)]
    fn settle_in(&self, call: Call, rank: Rank, depth: Depth) -> Result<()> {
        self.process().block_on(call, self.settle(rank, depth, None))
    }

    /// Says whether that was all, as no message to `rank` is outstanding.
    #[inline(always)]
    fn flush_directly(&self, rank: Rank, depth: Depth) -> Result<bool> {
        let is_settled = self.is_settled(rank, self.locked_part(rank)?);
        if is_settled && depth == Depth::Remote {
            fence(SeqCst);
        }
        // A local flush may have nothing to wait for, however much is outstanding.
        if is_settled || depth == Depth::Local {
            self.serve_others(Some(rank));
        }
        Ok(is_settled)
    }

    #[inline(always)]
    pub(super) fn is_settled(&self, rank: Rank, part: &Part) -> bool {
        part.extent.address.is_some() || {
            let mut state = self.state.lock();
            state.refuser.is_none() && state.outbound.get(rank).is_settled()
        }
    }

    #[inline(always)]
    pub(super) fn locked_part(&self, rank: Rank) -> Result<&Part> {
        let part = self.part(rank)?;
        if matches!(part.epoch(), Epoch::None | Epoch::Started) {
            return Err(Error::invalid(
                Subject::Epoch,
                format_args!("this rank holds no lock on rank {}", { rank.0 }),
            ));
        }
        Ok(part)
    }

    /// Completes all of this rank's accesses. It holds a lock.
    pub async fn flush_all(&self, depth: Depth) -> Result<()> {
        let holds_any = {
            let state = self.state.lock();
            state.locks > 0 || state.is_locked_all
        };
        ensure!(holds_any, Subject::Epoch, "this rank holds no lock");
        self.settle_all(depth).await?;
        self.serve_others(None);
        self.report_refusal()
    }

    /// Orders this rank's loads and stores with the accesses of others.
    pub fn sync(&self) {
        fence(SeqCst);
        self.serve_others(None);
    }

    /// A program may poll memory with calls that have nothing to wait for, while the rank that will change it
    /// needs this one's progress or its core. That is likeliest if the memory may be this rank's own.
    #[inline(always)]
    pub(super) fn serve_others(&self, polled: Option<Rank>) {
        let polls = self.polls.load(Relaxed).wrapping_add(1);
        self.polls.store(polls, Relaxed);
        if polls.is_multiple_of(POLLS_PER_TURN)
            || self.has_messages && polled.is_none_or(|rank| rank == self.communicator.rank)
        {
            self.make_progress(polls);
        }
    }

    #[inline(never)]
    fn make_progress(&self, polls: u32) {
        let process = self.process();
        if !process.progress() && polls.is_multiple_of(POLLS_PER_TURN) {
            process.polled_in_vain();
        }
    }

    /// Asks the target to confirm all that was sent to it, and then to release the lock if one is given.
    pub(super) fn send_flush(
        &self,
        pml: &mut Pml,
        rank: Rank,
        outbound: &mut Outbound,
        lock: Option<LockKind>,
    ) -> Result<()> {
        match lock {
            Some(kind) => self.send(pml, rank, Kind::Unlock, &[(kind == LockKind::Exclusive).into()], &[])?,
            None => self.send(pml, rank, Kind::Flush, &[], &[])?,
        }
        outbound.started.flushes += 1;
        (outbound.is_dirty, outbound.cost) = (false, 0);
        Ok(())
    }

    /// Starts to complete the accesses to `rank`, and returns what must end for that.
    pub(super) fn goal(&self, rank: Rank, depth: Depth, lock: Option<LockKind>) -> Result<(Rank, Tally)> {
        let (pml, state) = (&mut *self.process().pml(), &mut *self.state.lock());
        let outbound = state.outbound.list(rank);
        if lock.is_some() || depth == Depth::Remote && outbound.is_dirty {
            self.send_flush(pml, rank, outbound, lock)?;
        }
        pml.flush();
        let flushes = if depth == Depth::Remote { outbound.started.flushes } else { 0 };
        Ok((rank, Tally { flushes, ..outbound.started }))
    }

    /// Drops the goals at the front that have been reached, and gives a value once none is left.
    #[inline(always)]
    fn reached(&self, goals: &mut &[(Rank, Tally)], inquiry: Option<&mut Inquiry>) -> Option<()> {
        let outbound = &mut self.state.lock().outbound;
        while let [(rank, goal), rest @ ..] = *goals
            && outbound.get(*rank).has_reached(goal)
        {
            *goals = rest;
        }
        if let Some(inquiry) = inquiry {
            for (rank, _) in goals.iter().filter(|(rank, goal)| !outbound.get(*rank).has_reached(goal)) {
                inquiry.add(|| Some(Awaited::Transfer { peer: self.peer(*rank).0 }));
            }
        }
        goals.is_empty().then_some(())
    }

    pub(super) async fn reach(&self, mut goals: &[(Rank, Tally)]) {
        self.process().until(|inquiry| self.reached(&mut goals, inquiry)).await
    }

    pub(super) async fn settle(&self, rank: Rank, depth: Depth, lock: Option<LockKind>) -> Result<()> {
        self.reach(&[self.goal(rank, depth, lock)?]).await;
        self.report_refusal()
    }

    pub(super) async fn settle_all(&self, depth: Depth) -> Result<()> {
        if depth == Depth::Remote {
            fence(SeqCst);
        }
        let unsettled = {
            let outbound = &mut self.state.lock().outbound;
            outbound.retain(|_, outbound| !outbound.is_settled());
            outbound.listed().to_vec()
        };
        if !unsettled.is_empty() {
            let goals = unsettled.into_iter().map(|rank| self.goal(rank, depth, None));
            self.reach(&goals.collect::<Result<Vec<_>>>()?).await;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn report_refusal(&self) -> Result<()> {
        self.state.lock().refuser.take().map_or(Ok(()), |rank| Err(unattached(rank)))
    }
}
