//! Locks. A rank takes one itself where it maps the control words, and otherwise asks their owner to.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use limpid_btl::Peer;
use limpid_pml::{Rank, Replies};
use limpid_telemetry::{Awaited, Delay};

use super::control::{Control, LockKind, Ticket};
use super::flush::Depth;
use super::wire::Kind;
use super::{Epoch, State, Window};
use crate::Result;
use crate::error::{Subject, ensure};
use crate::wait::Call;

/// Those who wait are told who holds the lock once it has not changed hands for this many polls.
const STEADY_POLLS: u32 = 256;

/// A lock that has been asked for: with this ticket, or else by message.
struct Claim(Option<(Control, Ticket)>);

struct Waiter {
    rank: Rank,
    ticket: Ticket,
    /// The holder that it was last told of.
    told: Option<u32>,
    _span: Delay,
}

#[derive(Default)]
pub struct Queue {
    waiters: VecDeque<Waiter>,
    /// The holder, and for how many polls it has been that.
    seen: (Option<u32>, u32),
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }
}

impl Epoch {
    /// The lock that was really taken.
    fn lock(self) -> Option<LockKind> {
        match self {
            Self::Shared => Some(LockKind::Shared),
            Self::Exclusive => Some(LockKind::Exclusive),
            _ => None,
        }
    }

    fn locked(kind: Option<LockKind>) -> Self {
        match kind {
            Some(LockKind::Shared) => Self::Shared,
            Some(LockKind::Exclusive) => Self::Exclusive,
            None => Self::Unchecked,
        }
    }
}

impl Window {
    /// Ends once the lock is held. `None` opens the epoch without one, for a program that rules out conflicts.
    pub async fn lock(&self, rank: Rank, kind: Option<LockKind>) -> Result<()> {
        if let Some(claim) = self.begin_lock(rank, kind)? {
            self.acquire(rank, claim).await;
        }
        Ok(())
    }

    /// The blocking form of [`lock`](Self::lock).
    #[inline(always)]
    pub fn lock_in(&self, call: Call, rank: Rank, kind: Option<LockKind>) -> Result<()> {
        if let Some(claim) = self.begin_lock(rank, kind)? {
            self.acquire_in(call, rank, claim);
        }
        Ok(())
    }

    #[inline(never)]
    fn acquire_in(&self, call: Call, rank: Rank, claim: Claim) {
        self.process().block_on(call, self.acquire(rank, claim))
    }

    /// Returns the claim to wait for, if there is one.
    #[inline(always)]
    fn begin_lock(&self, rank: Rank, kind: Option<LockKind>) -> Result<Option<Claim>> {
        let part = self.part(rank)?;
        {
            let mut state = self.state.lock();
            state.ensure_not_started()?;
            ensure!(part.epoch() == Epoch::None, Subject::Epoch, "this rank has locked rank {} already", {
                rank.0
            });
            part.enter(Epoch::locked(kind));
            state.locks += 1;
        }
        let Some(kind) = kind else { return Ok(None) };
        self.ask(rank, kind)?;
        Ok(self.claim(rank, kind))
    }

    /// A shared lock on every rank, unless `is_checked` is false.
    ///
    /// Each is asked for only once those before it are held. A reader queues behind a waiting writer, so two ranks
    /// that came by the locks in different orders could wait for each other.
    pub async fn lock_all(&self, is_checked: bool) -> Result<()> {
        {
            let mut state = self.state.lock();
            state.ensure_not_accessing()?;
            state.is_locked_all = true;
        }
        self.parts.iter().for_each(|part| part.enter(Epoch::locked(is_checked.then_some(LockKind::Shared))));
        if is_checked {
            for rank in self.ranks() {
                self.ask(rank, LockKind::Shared)?;
                if let Some(claim) = self.claim(rank, LockKind::Shared) {
                    self.acquire(rank, claim).await;
                }
            }
        }
        Ok(())
    }

    pub async fn unlock(&self, rank: Rank) -> Result<()> {
        if self.begin_unlock(rank)? { Ok(()) } else { self.end_unlock(rank).await }
    }

    /// The blocking form of [`unlock`](Self::unlock).
    #[inline(always)]
    pub fn unlock_in(&self, call: Call, rank: Rank) -> Result<()> {
        if self.begin_unlock(rank)? { Ok(()) } else { self.end_unlock_in(call, rank) }
    }

    #[inline(never)]
    fn end_unlock_in(&self, call: Call, rank: Rank) -> Result<()> {
        self.process().block_on(call, self.end_unlock(rank))
    }

    /// Says whether that was all, as nothing is needed of the target.
    #[inline(always)]
    fn begin_unlock(&self, rank: Rank) -> Result<bool> {
        let part = self.locked_part(rank)?;
        {
            let mut state = self.state.lock();
            ensure!(!state.is_locked_all, Subject::Epoch, "MPI_Win_lock_all is ended by MPI_Win_unlock_all");
            state.locks -= 1;
        }
        let is_done = self.remote_lock(rank).is_none() && self.is_settled(rank, part);
        if is_done {
            self.leave(rank);
            self.serve_others(Some(rank));
        }
        Ok(is_done)
    }

    async fn end_unlock(&self, rank: Rank) -> Result<()> {
        let settled = self.settle(rank, Depth::Remote, self.remote_lock(rank)).await;
        self.leave(rank);
        settled
    }

    pub async fn unlock_all(&self) -> Result<()> {
        let was_locked = std::mem::take(&mut self.state.lock().is_locked_all);
        ensure!(was_locked, Subject::Epoch, "MPI_Win_lock_all has not been called");
        for rank in self.ranks().filter(|&rank| self.remote_lock(rank).is_some()) {
            self.goal(rank, Depth::Remote, self.remote_lock(rank))?;
        }
        self.settle_all(Depth::Remote).await?;
        self.ranks().for_each(|rank| self.leave(rank));
        self.serve_others(None);
        self.report_refusal()
    }

    /// The words of a lock that this rank takes itself. Its holders must be able to wake each other.
    #[inline(always)]
    fn near_lock(&self, rank: Rank) -> Option<Control> {
        self.parts[rank.index()]
            .control
            .filter(|_| !self.neighbours.is_empty() || rank == self.communicator.rank)
    }

    /// The lock that `rank` has taken for this one.
    #[inline(always)]
    fn remote_lock(&self, rank: Rank) -> Option<LockKind> {
        self.parts[rank.index()].epoch().lock().filter(|_| self.near_lock(rank).is_none())
    }

    #[inline(always)]
    fn ask(&self, rank: Rank, kind: LockKind) -> Result<()> {
        if self.near_lock(rank).is_none() {
            let pml = &mut *self.process().pml();
            self.send(pml, rank, Kind::Lock, &[(kind == LockKind::Exclusive).into()], &[])?;
            pml.flush();
        }
        Ok(())
    }

    /// Takes a near lock's ticket. `None` means that the lock is held.
    #[inline(always)]
    fn claim(&self, rank: Rank, kind: LockKind) -> Option<Claim> {
        let near = self.near_lock(rank).map(|control| (control, control.ask(kind)));
        let is_held = near.is_some_and(|(control, ticket)| control.admits(ticket, self.process().job.me));
        (!is_held).then_some(Claim(near))
    }

    async fn acquire(&self, rank: Rank, Claim(near): Claim) {
        let (process, target) = (self.process(), self.peer(rank).0);
        let span = near.map(|_| {
            let _one_writer = process.pml();
            self.probe.lock_contended(target)
        });
        let held = process.until(|inquiry| {
            let (is_held, holder) = match near {
                Some((control, ticket)) => (control.admits(ticket, process.job.me), control.holder()),
                None => {
                    let mut state = self.state.lock();
                    let outbound = state.outbound.get(rank);
                    (std::mem::take(&mut outbound.is_granted), outbound.holder)
                }
            };
            if let Some(inquiry) = inquiry {
                inquiry.add(|| Some(Awaited::Lock { window: self.communicator.describe(), target, holder }));
            }
            is_held.then_some(())
        });
        held.await;
        drop(span);
    }

    /// Ends the epoch on `rank`, whose accesses are complete.
    #[inline(always)]
    fn leave(&self, rank: Rank) {
        let part = &self.parts[rank.index()];
        let held = part.epoch().lock().zip(self.near_lock(rank));
        part.enter(Epoch::None);
        match held {
            Some((kind, control)) => self.release(control, kind, self.process().job.me),
            None => fence(SeqCst),
        }
    }

    #[inline]
    pub(super) fn release(&self, control: Control, kind: LockKind, holder: Peer) {
        if control.release(kind, holder) {
            self.process().stepped();
            self.neighbours.iter().for_each(|doorbell| doorbell.ring());
        }
    }

    /// `from` has asked for this rank's lock.
    pub(super) fn enqueue(&self, state: &mut State, from: Rank, kind: LockKind, replies: &mut Replies) {
        let ticket = self.own_control().ask(kind);
        if self.own_control().admits(ticket, self.peer(from)) {
            self.reply(replies, from, Kind::Granted, 0);
            return;
        }
        let span = self.probe.lock_contended(self.process().job.me.0);
        state.queue.waiters.push_back(Waiter { rank: from, ticket, told: None, _span: span });
        self.attend(state);
    }

    /// Gives this rank's lock to those whose turn it is.
    pub(super) fn grant(&self, state: &mut State, replies: &mut Replies) {
        let (Queue { waiters, seen }, control) = (&mut state.queue, self.own_control());
        while let Some(next) = waiters.pop_front_if(|next| control.admits(next.ticket, self.peer(next.rank)))
        {
            self.reply(replies, next.rank, Kind::Granted, 0);
        }
        let holder = control.holder();
        *seen = (holder, if seen.0 == holder { seen.1 + 1 } else { 0 });
        if let (Some(holder), STEADY_POLLS) = *seen {
            for waiter in waiters.iter_mut().filter(|waiter| waiter.told != Some(holder)) {
                waiter.told = Some(holder);
                self.reply(replies, waiter.rank, Kind::Holder, 4).copy_from_slice(&holder.to_ne_bytes());
            }
        }
        seen.1 %= STEADY_POLLS;
    }
}
