//! Data that only moves: broadcasts, long scatters, allgathers and alltoalls.

use limpid_pml::datatype::Buffer;
use limpid_telemetry::CollectiveKind as Kind;
use smallvec::SmallVec;

use super::board::{APART, Board, CELLS};
use super::lines::Lines;
use super::loans::Loan;
use super::purpose::Purpose;
use super::rounds::SEAT_ROOM;
use super::stage::{Layout, PIECE, Step, even_windows, windows, within};
use crate::collective::Blocks;
use crate::collective::packed::{Bytes, Packed};
use crate::collective::stores::Stores;
use crate::collective::team::Team;
use crate::error::fits;

/// What a rank does in a stream.
#[derive(Clone, Copy)]
enum Part {
    Writes,
    Reads,
    Passes,
}

impl Board {
    /// Whether a broadcast of `len` bytes would end without a wait or an error. An empty one never comes to the board.
    #[inline]
    pub fn can_broadcast_at_once(&mut self, len: usize, root: usize) -> bool {
        let number = self.next_step();
        (1..=self.cell_room()).contains(&len)
            && match self.me == root {
                true => self.have_all_passed(number - CELLS, number),
                false => self.has_posted(root, number, 1) && Purpose(self.note(root, number)).figure() == len,
            }
    }

    /// The root's length counts, as it would in a message, and is returned.
    pub async fn broadcast<const BLOCKS: bool>(&mut self, buffer: &Buffer, root: usize) -> usize {
        self.begin_from(root, Kind::Broadcast, root);
        // A pair that takes turns then writes the lines that it has just read.
        let takes_turns = std::mem::replace(&mut self.last_root, root) != root;
        if takes_turns && self.size() == 2 {
            self.stage.rewind();
        }
        let mut len = buffer.len();
        if self.me != root {
            self.posted::<BLOCKS>(root, self.next_step(), 1).await;
            len = self.figure_from(root, self.next_step());
        }
        let lines = match self.lines_for_all() {
            Lines::Kept if !takes_turns || len > 2 * self.stage.half() => Lines::HandedBack,
            lines => lines,
        };
        let part = if self.me == root { Part::Writes } else { Part::Reads };
        self.stream::<BLOCKS>(root, (part, lines), buffer, len).await;
        if self.me == root {
            self.claim_next_cell(len);
        } else if takes_turns {
            self.claim_next_stamp();
        }
        self.count(|place| (if self.me == root { len } else { 0 }, if place == root { len } else { 0 }));
        len
    }

    /// The root's blocks, one after another. It first tells all ranks their lengths.
    pub(super) async fn deal(&mut self, team: &Team<'_>, root: usize, block: impl Fn(usize) -> Buffer) {
        let (me, is_root) = (self.me, self.me == root);
        let len = |to| if is_root && to != root { block(to).len() } else { 0 };
        let mut lens: SmallVec<usize, 8> = (0..self.size()).map(len).collect();
        // SAFETY: `lens` outlives the stream, and any bytes make valid lengths.
        let table = unsafe { Buffer::bytes(lens.as_mut_ptr().cast(), size_of_val(&*lens)) };
        let part = if is_root { Part::Writes } else { Part::Reads };
        self.stream::<false>(root, (part, Lines::Shared), &table, table.len()).await;
        for (to, &len) in lens.iter().enumerate().filter(|(_, len)| **len > 0) {
            let (part, block) =
                if is_root || to == me { (part, block(to)) } else { (Part::Passes, Buffer::default()) };
            self.stream::<false>(root, (part, Lines::HandedBack), &block, len).await;
            if is_root {
                self.count_sent(to, len);
            } else if to == me {
                self.count_received(len);
                team.note(fits(len, block.len()));
            }
        }
    }

    /// Moves `len` bytes from the root's buffer. A reader keeps as many as its own has room for.
    async fn stream<const BLOCKS: bool>(
        &mut self,
        root: usize,
        (part, lines): (Part, Lines),
        buffer: &Buffer,
        len: usize,
    ) {
        // A scatter's root has as much as all its ranks.
        let buffers = self.size() << u32::from(self.purpose.kind() == Kind::Scatter);
        let stores = Stores::suiting(self.size(), buffers, len);
        let chunk = (len / 4).next_power_of_two().clamp(8 << 10, 64 << 10);
        for window in windows(len, 2 * PIECE).rev() {
            let step = self.step(Layout::Onward, 1, window.len(), window.len());
            let slot = self.slot(step, root, 0, window.len());
            let chunks = windows(window.len(), chunk).rev().enumerate();
            match part {
                Part::Writes => {
                    self.room_for::<BLOCKS>(step).await;
                    for (done, chunk) in chunks {
                        self.pen.write(lines, slot.part(chunk.clone()), buffer, window.start + chunk.start);
                        self.post_noted(step, done + 1, self.purpose.with_figure(len).0);
                    }
                }
                Part::Reads => {
                    for (done, chunk) in chunks {
                        self.posted::<BLOCKS>(root, step.number, done + 1).await;
                        let kept =
                            within(&(window.start + chunk.start..window.start + chunk.end), buffer.len());
                        let bytes = slot.part(chunk.start..chunk.start + kept.len());
                        lines.read(stores, bytes, buffer, kept.start);
                    }
                    if self.size() == 2 {
                        self.slowest = step.number;
                    }
                }
                Part::Passes => {}
            }
            self.pass(step);
        }
    }

    /// This rank's block is already in its place.
    pub async fn allgather(&mut self, blocks: &Blocks) {
        let (own, lens) = (blocks.get(self.me), blocks.lens(self.size()));
        let longest = blocks.uniform_len().or_else(|| lens.max()).unwrap_or(0);
        if blocks.uniform_len().is_some() && longest <= SEAT_ROOM {
            let own = Packed::input(&own);
            self.round(Kind::Allgather, *own).await;
            return self.others().for_each(|from| self.seated(longest)(from).unpack(&blocks.get(from), 0));
        }
        self.begin(Kind::Allgather, longest);
        let lines = self.lines_for_all();
        let stores = Stores::suiting(self.size(), self.size(), blocks.lens(self.size()).sum());
        for window in even_windows(longest, self.stage.piece(self.size()), APART) {
            let step = self.step(Layout::Swap, self.size(), window.len(), window.len());
            self.room_for::<false>(step).await;
            let part = within(&window, own.len());
            let slot = self.slot_of(step, self.me, part.len());
            self.pen.write(lines, slot, &own, part.start);
            self.post(step, 1);
            self.hear_all(step, 1).await;
            for from in self.others() {
                let block = blocks.get(from);
                let part = within(&window, block.len());
                lines.read(stores, self.slot_of(step, from, part.len()), &block, part.start);
            }
            self.pass(step);
        }
        self.count(|place| (own.len(), blocks.get(place).len()));
    }

    /// Among very many ranks a pair's slot is too small to be worth the steps.
    pub fn suits_alltoall(&self, len: usize) -> bool {
        let piece = self.stage.piece(self.size() * self.size());
        len <= 4 * piece || piece >= 4 << 10
    }

    /// All blocks have `len` bytes. Without `send`, they leave from `receive`.
    pub async fn alltoall(&mut self, team: &Team<'_>, send: Option<&Blocks>, receive: &Blocks, len: usize) {
        /// The phases of a step. A rank that cannot lend its blocks goes straight to the second.
        const WOULD_LEND: usize = 1;
        const WRITTEN: usize = 2;
        let (size, stores) = (self.size(), Stores::suiting(self.size(), 2 * self.size() * self.size(), len));
        let mut lendable =
            send.filter(|send| Loan::of(&send.get(0)).is_some() && self.suits_loans(size, size));
        self.begin(Kind::Alltoall, len);
        for window in even_windows(len, self.stage.piece(size * size), APART) {
            let step = self.step(Layout::Swap, size * size, window.len(), (size - 1) * window.len());
            self.room_for::<false>(step).await;
            if let Some(send) = lendable.take() {
                self.post(step, WOULD_LEND);
                self.hear_all(step, WOULD_LEND).await;
                if !self.others().any(|place| self.has_posted(place, step.number, WRITTEN)) {
                    self.pass(step);
                    return Box::pin(self.varying_alltoall::<false>(team, send, receive)).await;
                }
            }
            for to in self.others() {
                let slot = self.between(step, self.me, to, window.len());
                slot.hand_over(&send.unwrap_or(receive).get(to), window.start);
            }
            self.post(step, WRITTEN);
            if let (Some(send), 0) = (send, window.start) {
                // The caller has seen that the blocks fit.
                let _ = stores.copy(&send.get(self.me), &receive.get(self.me));
            }
            self.hear_all(step, WRITTEN).await;
            for from in self.others() {
                let slot = self.between(step, from, self.me, window.len());
                Lines::Kept.read(stores, slot, &receive.get(from), window.start);
            }
            self.pass(step);
        }
        self.count(|_| (len, len));
    }

    /// The slot for what goes from one rank to another. A pair trades its two slots each time.
    #[inline]
    fn between(&self, step: Step, from: usize, to: usize, len: usize) -> Bytes {
        if step.is_in_cells() {
            let nth = to - usize::from(to > from);
            return self.slot(step, from, 0, (nth + 1) * len).part(nth * len..(nth + 1) * len);
        }
        let (row, column) = if step.is_flipped { (to, from) } else { (from, to) };
        self.slot(step, from, row * self.size() + column, len)
    }
}
