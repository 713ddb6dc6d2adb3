//! Epochs in which the target takes part: fences, and post, start, complete and wait.

use std::sync::atomic::Ordering::Relaxed;

use limpid_pml::Rank;
use limpid_telemetry::Awaited;

use super::flush::Depth;
use super::signal::Signal;
use super::{Epoch, State, Window};
use crate::communicator::Group;
use crate::error::Subject;
use crate::wait::Inquiry;
use crate::{Error, Result};

/// The most polls that a test of an epoch makes while they keep bringing messages.
const POLLS_PER_TEST: usize = 16;

impl Window {
    /// Completes every rank's accesses and, if `opens`, lets this rank access all others until the next fence.
    pub async fn fence(&self, opens: bool) -> Result<()> {
        self.state.lock().ensure_not_accessing()?;
        let _span = self.probe.synchronising("fence");
        self.settle_all(Depth::Remote).await?;
        self.process().serve_now_and_then();
        self.communicator.barrier().await?;
        self.is_fenced.store(opens, Relaxed);
        self.report_refusal()
    }

    /// Exposes this rank's part to `origins`, and tells them so unless `is_checked` is false.
    pub fn post(&self, origins: &Group, is_checked: bool) -> Result<()> {
        let ranks = self.ranks_of(origins)?;
        self.process().serve_now_and_then();
        let (pml, state) = (&mut *self.process().pml(), &mut *self.state.lock());
        state.ensure_not_posted()?;
        for &rank in ranks.iter().filter(|_| is_checked) {
            self.signal(pml, state, Signal::Posted, rank)?;
        }
        state.posted = Some(ranks);
        pml.flush();
        Ok(())
    }

    /// Opens an epoch on `targets`, once they have posted. If `is_checked` is false they are known to have.
    pub async fn start(&self, targets: &Group, is_checked: bool) -> Result<()> {
        let mut absent = self.ranks_of(targets)?;
        self.process().serve_now_and_then();
        {
            let mut state = self.state.lock();
            state.ensure_not_accessing()?;
            state.started = Some(absent.clone());
        }
        absent.iter().for_each(|rank| self.parts[rank.index()].enter(Epoch::Started));
        if is_checked {
            let _span = self.probe.synchronising("start");
            let posted = |inquiry: Option<&mut Inquiry>| {
                self.strike_off(&mut self.state.lock(), &mut absent, Signal::Posted, inquiry).then_some(())
            };
            self.process().until(posted).await;
        }
        Ok(())
    }

    /// Ends once the targets have been sent word of it, so that they need nothing more of this rank.
    pub async fn complete(&self) -> Result<()> {
        let mut untold = Vec::new();
        {
            let (pml, state) = (&mut *self.process().pml(), &mut *self.state.lock());
            let not_started =
                || Error::invalid(Subject::Epoch, format_args!("MPI_Win_start has not been called"));
            for rank in state.started.take().ok_or_else(not_started)? {
                self.parts[rank.index()].enter(Epoch::None);
                let is_message = self.signal(pml, state, Signal::Completed, rank)?;
                untold.extend(Some(self.peer(rank)).filter(|&peer| is_message && pml.has_backlog(peer)));
            }
            pml.flush();
        }
        if !untold.is_empty() {
            let told = self.process().until(|inquiry| {
                untold.retain(|&peer| self.process().pml().has_backlog(peer));
                if let Some(inquiry) = inquiry {
                    untold.iter().for_each(|peer| inquiry.add(|| Some(Awaited::Transfer { peer: peer.0 })));
                }
                untold.is_empty().then_some(())
            });
            told.await;
        }
        self.settle_all(Depth::Local).await?;
        self.report_refusal()
    }

    /// Ends the exposure epoch, once all its origins have completed.
    pub async fn wait(&self) -> Result<()> {
        let _span = self.probe.synchronising("wait");
        self.process().until(|inquiry| self.try_wait(inquiry)).await
    }

    /// As [`wait`](Self::wait), but says whether the epoch has ended in place of waiting.
    pub fn test(&self) -> Result<bool> {
        // Programs test just once after a barrier, and a rail may yield one message at a poll.
        for _ in 0..POLLS_PER_TEST {
            if !self.has_messages || !self.process().progress() {
                break;
            }
        }
        let inquire = |inquiry: &mut Inquiry| {
            let state = &mut *self.state.lock();
            let mut absent = state.posted.clone().unwrap_or_default();
            absent.retain(|&rank| !self.heed(state, Signal::Completed, rank, false));
            self.await_epoch(&absent, inquiry);
        };
        self.process().test(inquire, || self.try_wait(None)).transpose().map(|ended| ended.is_some())
    }

    fn try_wait(&self, inquiry: Option<&mut Inquiry>) -> Option<Result<()>> {
        let state = &mut *self.state.lock();
        let Some(mut absent) = state.posted.take() else {
            return Some(Err(Error::invalid(
                Subject::Epoch,
                format_args!("MPI_Win_post has not been called"),
            )));
        };
        if self.strike_off(state, &mut absent, Signal::Completed, inquiry) {
            return Some(Ok(()));
        }
        state.posted = Some(absent);
        None
    }

    /// Uses up the signal of each absent rank that has given it, and says whether none is absent now.
    fn strike_off(
        &self,
        state: &mut State,
        absent: &mut Vec<Rank>,
        signal: Signal,
        inquiry: Option<&mut Inquiry>,
    ) -> bool {
        let mut arrives = |rank| self.heed(state, signal, rank, true);
        while absent.pop_if(|rank| arrives(*rank)).is_some() {}
        if let Some(inquiry) = inquiry {
            absent.retain(|&rank| !arrives(rank));
            self.await_epoch(absent, inquiry);
        }
        absent.is_empty()
    }

    fn await_epoch(&self, absent: &[Rank], inquiry: &mut Inquiry) {
        let peers = absent.iter().map(|&rank| self.peer(rank).0).collect();
        inquiry.add(|| Some(Awaited::Epoch { window: self.communicator.describe(), peers }));
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<Rank>> {
        let rank = |&peer| {
            self.communicator.group().rank_of(peer).ok_or_else(|| {
                Error::invalid(
                    Subject::Group,
                    format_args!("the group has {peer} of the world, and the window does not"),
                )
            })
        };
        group.peers().iter().map(rank).collect()
    }
}
