//! Ranks that work together through their board where they have one that suits, and by message otherwise.

use std::ops::Range;

use limpid_pml::datatype::Buffer;

use super::Blocks;
use super::packed::{Packed, Reduction, ranges, shares};
use super::shared::{Audience, Board};
use super::team::{Team, copy};

pub(super) struct Crew<'a> {
    pub team: Team<'a>,
    pub board: Option<&'a mut Board>,
}

impl<'a> Crew<'a> {
    #[inline(always)]
    pub fn new(team: Team<'a>, mut board: Option<&'a mut Board>) -> Self {
        board.iter_mut().for_each(|board| board.is_attended = !team.is_unattended);
        Self { team, board }
    }

    pub async fn barrier(&mut self) {
        let Some(board) = &mut self.board else { return self.team.barrier().await };
        board.barrier().await;
    }

    /// A barrier in which the first rank alone runs `meanwhile`.
    pub async fn barrier_around(&mut self, meanwhile: impl Future<Output = ()>) {
        let Some(board) = &mut self.board else { return self.team.barrier_around(meanwhile).await };
        board.barrier().await;
        if self.team.me == 0 {
            meanwhile.await;
        }
        board.broadcast::<false>(&Buffer::default(), 0).await;
    }

    pub async fn broadcast(&mut self, buffer: &Buffer, root: usize) {
        let Some(board) = &mut self.board else { return self.team.broadcast(buffer, root).await };
        let buffer = if self.team.has_failed() && self.team.me == root { &Buffer::default() } else { buffer };
        self.team.check(board.broadcast::<false>(buffer, root).await, buffer.len());
    }

    pub async fn gather(&mut self, send: Option<&Buffer>, receive: &Blocks, root: usize, is_uniform: bool) {
        match &mut self.board {
            Some(board) => board.gather::<false>(&self.team, send, receive, root).await,
            None => self.team.gather(send, receive, root, is_uniform).await,
        }
    }

    pub async fn scatter(&mut self, send: &Blocks, receive: Option<&Buffer>, root: usize, is_uniform: bool) {
        match &mut self.board {
            Some(board) => board.scatter::<false>(&self.team, send, receive, root).await,
            None => self.team.scatter(send, receive, root, is_uniform).await,
        }
    }

    /// This rank's block is already in its place.
    pub async fn allgather(&mut self, blocks: &Blocks) {
        let Some(board) = &mut self.board else { return self.team.allgather(blocks).await };
        board.allgather(blocks).await;
    }

    pub async fn alltoall<const BLOCKS: bool>(&mut self, send: Option<&Blocks>, receive: &Blocks) {
        let team = &self.team;
        match (&mut self.board, send.unwrap_or(receive).uniform_len(), send) {
            (_, Some(len), Some(send)) if receive.uniform_len().is_some_and(|room| room < len) => {
                Box::pin(self.truncated_alltoall(send, receive, len)).await
            }
            (Some(board), Some(len), _) if board.suits_alltoall(len) => {
                board.alltoall(team, send, receive, len).await
            }
            (Some(board), None, Some(send)) if board.suits_varying_alltoall() => {
                board.varying_alltoall::<BLOCKS>(team, send, receive).await
            }
            (Some(board), None, None) if board.suits_varying_alltoall() => {
                board.varying_alltoall_in_place(team, receive).await
            }
            _ => team.alltoall(send, receive).await,
        }
    }

    /// An alltoall whose blocks of `len` bytes are too long for `receive`.
    async fn truncated_alltoall(&mut self, send: &Blocks, receive: &Blocks, len: usize) {
        let scratch = Packed::scratch(len * self.team.size);
        let whole = scratch.blocks(std::iter::repeat_n(len, self.team.size));
        self.alltoall::<false>(Some(send), &whole).await;
        (0..self.team.size).for_each(|from| self.team.note(copy(&whole.get(from), &receive.get(from))));
    }

    pub async fn reduce(&mut self, reduction: Reduction<'_>, root: usize) {
        self.reduce_for(reduction, Some(root)).await
    }

    pub async fn allreduce(&mut self, reduction: Reduction<'_>) {
        self.reduce_for(reduction, None).await
    }

    pub async fn reduce_for(&mut self, reduction: Reduction<'_>, root: Option<usize>) {
        let audience = root.map_or(Audience::All, Audience::Root);
        match (self.board.as_mut().filter(|board| board.suits(reduction.kernel)), root) {
            (Some(board), _) if self.team.goes_round(reduction.input.len(), reduction.kernel) => {
                let places: Vec<_> = ranges(shares(reduction, self.team.size)).collect();
                board.reduce_in_ring(reduction, &places, audience).await;
            }
            (Some(board), _) => board.reduce(reduction, audience).await,
            (None, Some(root)) => self.team.reduce(reduction, root).await,
            (None, None) => self.team.allreduce(reduction).await,
        }
    }

    pub async fn scan(&mut self, reduction: Reduction<'_>, is_exclusive: bool) {
        if let Some(board) = &mut self.board
            && board.scan::<false>(reduction, is_exclusive).await
        {
            return;
        }
        self.team.scan(reduction, is_exclusive).await
    }

    /// `output` is apart from `input`.
    pub async fn reduce_scatter(&mut self, reduction: Reduction<'_>, shares: &[usize]) {
        let places: smallvec::SmallVec<Range<usize>, 8> = ranges(shares.iter().copied()).collect();
        match self.board.as_mut().filter(|board| board.suits(reduction.kernel)) {
            Some(board) if self.team.goes_round(reduction.input.len(), reduction.kernel) => {
                board.reduce_in_ring(reduction, &places, Audience::Shares).await;
            }
            Some(board) if board.holds_whole(reduction.input.len()) => {
                board.reduce_scatter(reduction, &places).await
            }
            _ => self.team.reduce_scatter(reduction, &places).await,
        }
    }
}
