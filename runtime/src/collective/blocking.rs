//! The way from a blocking call to its algorithm. For short data the usual way would outweigh the work, so where all
//! ranks are at one board, the commonest collectives go straight to it.

use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Waker};

use limpid_pml::datatype::Buffer;
use limpid_telemetry::CollectiveKind as Kind;

use super::crew::Crew;
use super::packed::{Bytes, Reduction};
use super::shared::{Board, Turn};
use super::team::{Failure, Team, copy};
use super::{Blocks, Collective, Root};
use crate::Result;
use crate::communicator::Communicator;
use crate::wait::Call;

impl Communicator {
    /// Waits for a collective.
    #[inline(always)]
    pub fn run_collective(&self, call: Call, collective: Collective) -> Result<()> {
        self.process.serve_now_and_then();
        let summary = collective.summary();
        if collective.is_empty() && !self.is_inter() {
            return self.run_alone(summary, || Ok(()));
        }
        match &collective {
            _ if let Some(reduction) = collective.round()
                && let Some(turn) = self.seated() =>
            {
                self.sit(call, turn, summary, reduction)
            }
            Collective::Allreduce { send, receive, kernel }
            | Collective::Reduce { send, receive, kernel, .. }
                if let Some(reduction) = Reduction::plain(send.as_ref(), receive, kernel)
                    && let Some(turn) = self.seated() =>
            {
                let _span = self.count(summary);
                self.reduce_now(call, turn, reduction, collective.root_within())
            }
            Collective::Broadcast { buffer, root: Root::Rank(root) } if let Some(turn) = self.seated() => {
                let _span = self.count(summary);
                self.broadcast_now(call, turn, buffer, root.index())
            }
            Collective::Gather { send, receive, root: Root::Rank(root), .. }
                if let Some(turn) = self.seated() =>
            {
                let _span = self.count(summary);
                self.gather_now(call, turn, send.as_ref(), receive, root.index())
            }
            Collective::Scatter { send, receive, root: Root::Rank(root), .. }
                if let Some(turn) = self.seated() =>
            {
                let _span = self.count(summary);
                self.scatter_now(call, turn, send, receive.as_ref(), root.index())
            }
            Collective::Allgather { send, receive } if let Some(turn) = self.seated() => {
                let _span = self.count(summary);
                self.allgather_now(call, turn, send.as_ref(), receive)
            }
            Collective::Alltoall { send, receive }
                if self.has_shared_form(&collective)
                    && let Some(turn) = self.seated() =>
            {
                let _span = self.count(summary);
                self.alltoall_now(call, turn, send.as_ref(), receive)
            }
            Collective::Scan { send, receive, kernel, is_exclusive }
                if let Some(reduction) = Reduction::plain(send.as_ref(), receive, kernel)
                    && let Some(turn) = self.seated() =>
            {
                let _span = self.count(summary);
                self.scan_now(call, turn, reduction, *is_exclusive)
            }
            _ if self.size() == 1 && !self.is_inter() => self.run_as_only_rank(call, collective),
            _ => self.run_any(call, collective),
        }
    }

    /// Runs a collective for which this rank needs no other.
    #[inline(always)]
    fn run_alone(&self, summary: (Kind, usize), work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.next_tag();
        self.process.end_burst();
        let _span = self.count(summary);
        work()
    }

    #[inline(never)]
    fn run_as_only_rank(&self, call: Call, collective: Collective) -> Result<()> {
        let Some((from, to)) = collective.only_copy() else { return self.run_any(call, collective) };
        self.run_alone(collective.summary(), || copy(&from, &to))
    }

    /// Runs a non-blocking collective to its end if that takes no wait, which saves it a task.
    #[inline]
    pub(super) fn run_if_ready(&self, collective: &Collective) -> Option<Result<()>> {
        let Collective::Broadcast { buffer, root: Root::Rank(root) } = collective else { return None };
        let mut turn = self.seated()?;
        turn.board()?.can_broadcast_at_once(buffer.len(), root.index()).then(|| {
            let _span = self.count(collective.summary());
            self.broadcast_now("", turn, buffer, root.index())
        })
    }

    /// A turn at the board, if all ranks are at it and no other collective is under way.
    #[inline(always)]
    fn seated(&self) -> Option<Turn<'_>> {
        if self.collectives.is_seated.load(Relaxed) { self.collectives.queue.free_turn() } else { None }
    }

    #[inline(always)]
    fn sit(
        &self,
        call: Call,
        mut turn: Turn<'_>,
        summary: (Kind, usize),
        reduction: Option<Reduction<'_>>,
    ) -> Result<()> {
        let board = turn.seated_board(true);
        board.sit(summary.0, reduction.map_or(Bytes::EMPTY, |reduction| reduction.input));
        self.next_tag();
        self.process.end_burst();
        let _span = self.count(summary);
        if !board.glance_at_round() {
            self.await_round(call, board);
        }
        reduction.into_iter().for_each(|reduction| board.fold_round(reduction));
        Ok(())
    }

    #[cold]
    fn await_round(&self, call: Call, board: &Board) {
        self.process.block_on(call, board.await_round());
    }

    #[inline(never)]
    fn broadcast_now(&self, call: Call, turn: Turn<'_>, buffer: &Buffer, root: usize) -> Result<()> {
        self.now(call, turn, |board, team| {
            team.check(to_end(board.broadcast::<true>(buffer, root)), buffer.len())
        })
    }

    #[inline(never)]
    fn reduce_now(
        &self,
        call: Call,
        turn: Turn<'_>,
        reduction: Reduction<'_>,
        root: Option<usize>,
    ) -> Result<()> {
        let output =
            if root.is_none_or(|root| root == self.rank.index()) { reduction.output } else { Bytes::EMPTY };
        self.now(call, turn, |board, team| {
            self.process.block_on(
                call,
                Crew::new(*team, Some(board)).reduce_for(Reduction { output, ..reduction }, root),
            )
        })
    }

    #[inline(never)]
    fn gather_now(
        &self,
        call: Call,
        turn: Turn<'_>,
        send: Option<&Buffer>,
        receive: &Blocks,
        root: usize,
    ) -> Result<()> {
        self.now(call, turn, |board, team| to_end(board.gather::<true>(team, send, receive, root)))
    }

    #[inline(never)]
    fn scatter_now(
        &self,
        call: Call,
        turn: Turn<'_>,
        send: &Blocks,
        receive: Option<&Buffer>,
        root: usize,
    ) -> Result<()> {
        self.now(call, turn, |board, team| to_end(board.scatter::<true>(team, send, receive, root)))
    }

    #[inline(never)]
    fn allgather_now(
        &self,
        call: Call,
        turn: Turn<'_>,
        send: Option<&Buffer>,
        receive: &Blocks,
    ) -> Result<()> {
        self.now(call, turn, |board, team| {
            team.note(team.place_own(send, receive, team.size));
            self.process.block_on(call, board.allgather(receive));
        })
    }

    #[inline(never)]
    fn alltoall_now(
        &self,
        call: Call,
        turn: Turn<'_>,
        send: Option<&Blocks>,
        receive: &Blocks,
    ) -> Result<()> {
        self.now(call, turn, |board, team| {
            self.process.block_on(call, Crew::new(*team, Some(board)).alltoall::<true>(send, receive))
        })
    }

    #[inline(never)]
    fn scan_now(
        &self,
        call: Call,
        turn: Turn<'_>,
        reduction: Reduction<'_>,
        is_exclusive: bool,
    ) -> Result<()> {
        self.now(call, turn, |board, team| {
            if !to_end(board.scan::<true>(reduction, is_exclusive)) {
                self.process.block_on(call, team.scan(reduction, is_exclusive));
            }
        })
    }

    #[inline(always)]
    fn now(&self, call: Call, mut turn: Turn<'_>, run: impl FnOnce(&mut Board, &Team<'_>)) -> Result<()> {
        let (board, failure) = (turn.seated_board(true), Failure::default());
        board.call = call;
        self.process.end_burst();
        run(board, &Team::of(self, self.next_tag(), false, &failure));
        failure.outcome()
    }

    #[inline(never)]
    fn run_any(&self, call: Call, collective: Collective) -> Result<()> {
        self.process.block_on(call, self.perform(&collective, self.next_tag(), false))
    }
}

/// Runs a future whose waits block. Since it is polled only once, its state can stay in registers.
#[inline(always)]
fn to_end<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        std::task::Poll::Ready(output) => output,
        std::task::Poll::Pending => unreachable!("a wait that blocks is never pending"),
    }
}
