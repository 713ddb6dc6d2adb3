//! The root of a long gather would copy every lent block by itself, while their owners wait. So it lends each of them
//! the room for its block, and they all copy at once. It still copies any block whose owner could not.

use bytemuck::Zeroable;
use limpid_pml::datatype::Buffer;

use super::board::Board;
use super::flow::Flow;
use super::loans::Loan;
use super::stage::Step;
use crate::collective::packed::Bytes;

/// Shorter blocks are better left in the root's own cache.
const SHORTEST: usize = 256 << 10;
/// A sender's phase after its parcel.
const FILLED: usize = 2;

impl Board {
    /// One room stands for all, so that a short gather pays little for the question.
    #[inline(always)]
    pub(super) fn repays_rooms(&self, room: impl Fn(usize) -> Buffer) -> bool {
        room(usize::from(self.me == 0)).len() >= SHORTEST && self.suits_loans(self.size(), self.size())
    }

    /// The root has no parcels to send, so its slot is free for a loan to each rank.
    fn rooms(&self, step: Step, root: usize) -> Bytes {
        self.slot(step, root, root, self.size() * size_of::<Loan>())
    }

    fn room_that_holds(&self, step: Step, root: usize, from: usize, len: usize) -> Option<Loan> {
        Some(self.rooms(step, root).get::<Loan>(from * size_of::<Loan>())).filter(|room| room.len >= len)
    }

    #[inline(never)]
    pub(super) fn lend_rooms(&self, step: Step, room: impl Fn(usize) -> Buffer) {
        for from in self.others() {
            let loan = Loan::of(&room(from)).unwrap_or(Loan::zeroed());
            self.rooms(step, self.me).set(from * size_of::<Loan>(), loan);
        }
        self.post(step, 1);
    }

    /// Copies a block that this rank has lent, if the root has lent it the room.
    #[inline(never)]
    pub(super) fn fill_room(&self, step: Step, flow: &Flow, block: &Buffer) {
        let root = flow.receivers.start;
        if self.has_posted(root, step.number, 1)
            && let Some(room) = self.room_that_holds(step, root, self.me, block.len())
        {
            // The room is long enough.
            self.access(step, room, |room| _ = flow.stores(block.len()).copy(block, &room.buffer()));
            self.post_noted(step, FILLED, self.note(self.me, step.number));
        }
    }

    /// Waits for a rank that has lent `len` bytes to copy them itself, and says whether it has.
    #[inline(always)]
    pub(super) async fn is_room_filled<const BLOCKS: bool>(
        &self,
        step: Step,
        from: usize,
        len: usize,
    ) -> bool {
        if self.room_that_holds(step, self.me, from, len).is_none() {
            return false;
        }
        self.posted::<BLOCKS>(from, step.number, FILLED).await;
        !self.has_declined(from, step)
    }
}
