//! Collectives through memory that a communicator's ranks on one node share.
//!
//! A communicator starts with messages and gets its [`Board`] once it has run enough collectives to repay the
//! cost. All of its ranks count the same calls, so they come to that point together.

mod board;
mod combining;
mod flow;
mod lines;
mod loans;
mod moving;
mod parcels;
mod purpose;
mod ring;
mod rooms;
mod rounds;
mod scan;
mod set_up;
mod stage;
mod wait;

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};

pub(super) use board::Board;
pub(super) use combining::Audience;
pub(super) use rounds::SEAT_ROOM;
pub(super) use set_up::Shelf;

use super::team::Team;
use crate::communicator::Communicator;
use crate::task::Lane;
use crate::wait::Inquiry;

/// Lets a communicator's collectives use its board one at a time, in the order in which they started.
#[derive(Default)]
pub(super) struct Queue {
    issued: AtomicUsize,
    served: AtomicUsize,
    held: UnsafeCell<Held>,
    lane: OnceLock<Arc<Lane>>,
}

#[derive(Default)]
struct Held {
    board: Option<Box<Board>>,
    /// The weight of the collectives that went by message, and what it must pass before the next attempt.
    weight: usize,
    postponed: usize,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.board.take().into_iter().for_each(|board| board.process.clone().collectives.shelf.put(board));
    }
}

// SAFETY: only the one `Turn` that is being served touches `held`.
unsafe impl Sync for Queue {}

pub(super) struct Turn<'a>(&'a Queue);

impl Queue {
    /// The user orders a communicator's collectives, so only one thread at a time takes a ticket.
    #[inline(always)]
    fn ticket(&self) -> usize {
        let ticket = self.issued.load(Relaxed);
        self.issued.store(ticket + 1, Relaxed);
        ticket
    }

    pub async fn turn(&self, communicator: &Communicator) -> Turn<'_> {
        let ticket = self.ticket();
        let is_served = |inquiry: Option<&mut Inquiry>| {
            if let Some(inquiry) = inquiry {
                inquiry.add(|| Some(communicator.process.describe_turn(communicator.context)));
            }
            (self.served.load(Acquire) == ticket).then_some(())
        };
        if is_served(None).is_none() {
            communicator.process.until(is_served).await;
        }
        Turn(self)
    }

    /// For a collective that is about to start: once it has, the lane in which it waits for its turn, if it does.
    #[inline]
    pub fn lane_of_next<'a>(&'a self) -> impl FnOnce() -> Option<&'a Arc<Lane>> {
        let ticket = self.issued.load(Relaxed);
        move || {
            let waits = self.issued.load(Relaxed) > ticket && self.served.load(Acquire) < ticket;
            waits.then(|| self.lane.get_or_init(Arc::default))
        }
    }

    #[inline(always)]
    pub fn is_busy(&self) -> bool {
        self.served.load(Acquire) != self.issued.load(Relaxed)
    }

    /// A turn, if nothing is ahead of it.
    #[inline(always)]
    pub fn free_turn(&self) -> Option<Turn<'_>> {
        (!self.is_busy()).then(|| {
            self.ticket();
            Turn(self)
        })
    }
}

impl Drop for Turn<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.served.store(self.0.served.load(Relaxed) + 1, Release);
    }
}

impl Turn<'_> {
    #[inline(always)]
    fn held(&mut self) -> &mut Held {
        // SAFETY: a turn exists only while it is served.
        unsafe { &mut *self.0.held.get() }
    }

    #[inline(always)]
    pub fn board(&mut self) -> Option<&mut Board> {
        self.held().board.as_deref_mut()
    }

    /// The board of a seated communicator. See [`Board::is_attended`].
    #[inline(always)]
    pub fn seated_board(&mut self, is_attended: bool) -> &mut Board {
        let board = self.board().expect("a seated communicator has a board");
        board.is_attended = is_attended;
        board
    }

    /// Counts a collective of `len` bytes toward the board, and says whether the time for it has come.
    ///
    /// Setting it up makes each rank wait for all, and programs may expect to leave a rooted collective or a scan
    /// before the others have come. So it is due in such a one only if that counts as long.
    #[inline]
    pub fn is_board_due(&mut self, team: &Team<'_>, len: usize, is_one_way: bool) -> bool {
        /// The bytes that weigh as much as one more call.
        const HEAVY: usize = 16 << 10;
        /// Messages need memory of their own, which soon costs more than the board's.
        const LASTING: usize = 32;
        let (held, after) = (self.held(), team.settings().shared_after);
        let each = if team.communicator.collectives.is_lasting && !team.is_unattended { LASTING } else { 1 };
        held.weight = held.weight.saturating_add((1 + len / HEAVY) * each);
        held.weight > after.max(held.postponed)
            && (!is_one_way || len >= HEAVY || after == 0)
            && team.communicator.process.collectives.shelf.is_open()
    }

    pub async fn set_up(&mut self, node: &Team<'_>) {
        let outcome = set_up::obtain(node).await;
        let (held, process) = (self.held(), &node.communicator.process);
        match outcome {
            Ok(board) => held.board = Some(board),
            Err(reason) => {
                held.postponed = held.weight.saturating_mul(4);
                let _one_writer = process.pml();
                process.collectives.probe.board_refused(&reason);
            }
        }
    }
}
