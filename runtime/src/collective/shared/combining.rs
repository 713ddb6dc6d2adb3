//! Reductions. They group their operands just as those by message do, and so give the same bits.

use std::ops::Range;

use limpid_telemetry::CollectiveKind as Kind;

use super::board::Board;
use super::lines::Lines;
use super::rounds::SEAT_ROOM;
use super::stage::{Layout, even_windows, windows};
use crate::collective::bracket::Bracket;
use crate::collective::packed::{Bytes, Packed, Reduction, share};
use crate::reduction::Kernel;

/// Bytes that are combined at a time, few enough for the first-level cache.
const BLOCK: usize = 4 << 10;
/// Up to this many bytes from all ranks together, reading them all costs less than a second wait.
const DIRECT: usize = 32 << 10;

/// Room for the partial results of one block.
pub(super) fn scratch(size: usize) -> Packed {
    Packed::scratch(size.ilog2() as usize * BLOCK)
}

/// Who gets the result of a reduction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    All,
    Root(usize),
    /// Each rank gets its share.
    Shares,
}

impl Audience {
    pub(super) fn gets_all(self, place: usize) -> bool {
        self == Self::All || self == Self::Root(place)
    }

    pub(super) fn kind(self) -> Kind {
        match self {
            Self::All => Kind::Allreduce,
            Self::Root(_) => Kind::Reduce,
            Self::Shares => Kind::ReduceScatter,
        }
    }
}

impl Board {
    /// A user's operation on a large structure cannot be cut to fit.
    #[inline]
    pub fn suits(&self, kernel: &Kernel) -> bool {
        kernel.unit() <= BLOCK
    }

    /// Combines all ranks' operands in `into`, which is this rank's own or apart from them all.
    #[inline(always)]
    fn fold_block(&self, kernel: &Kernel, into: Bytes, operand: impl Fn(usize) -> Bytes) {
        if self.size() == 2 {
            return into.combine(kernel, operand(0), operand(1));
        }
        let (bracket, scratch) = (Bracket::of(self.size()), *self.scratch);
        // Each seat's operand meets the winners that wait for it, and the result waits in turn at the next level.
        let waiting = move |level: u32| match level == bracket.rounds {
            true => into,
            false => scratch.part(level as usize * BLOCK..level as usize * BLOCK + into.len()),
        };
        let mut previous = Bytes::EMPTY;
        for seat in 0..1_usize << bracket.rounds {
            let (ranks, last) = (bracket.ranks(seat..seat + 1), seat.trailing_ones());
            let (mut entrant, total) = (operand(ranks.start), waiting(last));
            if ranks.len() == 2 {
                total.combine(kernel, entrant, operand(ranks.start + 1));
                entrant = total;
            }
            for level in 0..last {
                total.combine(kernel, if level == 0 { previous } else { waiting(level) }, entrant);
                entrant = total;
            }
            previous = entrant;
        }
    }

    fn fold(&self, kernel: &Kernel, into: Bytes, operand: impl Fn(usize) -> Bytes) {
        let most = if into.len() <= BLOCK { BLOCK } else { BLOCK / kernel.unit() * kernel.unit() };
        for block in windows(into.len(), most) {
            self.fold_block(kernel, into.part(block.clone()), |place| operand(place).part(block.clone()));
        }
    }

    /// Ends an allreduce whose operands all ranks have brought to a round.
    #[inline(always)]
    pub fn fold_round(&self, Reduction { input, output, kernel }: Reduction<'_>) {
        let (me, seated) = (self.me, self.seated(input.len()));
        self.fold_block(kernel, output, move |place| if place == me { input } else { seated(place) });
    }

    /// A reduction that follows the bracket.
    pub async fn reduce(&mut self, reduction: Reduction<'_>, audience: Audience) {
        let (len, unit) = (reduction.input.len(), reduction.kernel.unit());
        if audience == Audience::All && len <= SEAT_ROOM {
            return self.in_one_round(Kind::Allreduce, Some(reduction)).await;
        }
        self.begin(audience.kind(), len);
        for window in even_windows(len, self.stage.piece(self.size()), unit) {
            let output =
                if audience.gets_all(self.me) { reduction.output.part(window.clone()) } else { Bytes::EMPTY };
            let part = Reduction { input: reduction.input.part(window.clone()), output, ..reduction };
            if window.len() * (self.size() - 2) <= DIRECT {
                let wanted = |place| 0..if audience.gets_all(place) { window.len() } else { 0 };
                let layout = if audience == Audience::All { Layout::Swap } else { Layout::Onward };
                self.reduce_directly(part, layout, wanted).await;
            } else {
                self.reduce_in_shares(part, audience).await;
            }
        }
    }

    /// Whether [`reduce_scatter`](Self::reduce_scatter) can take so many bytes.
    pub fn holds_whole(&self, len: usize) -> bool {
        len <= self.stage.piece(self.size())
    }

    pub async fn reduce_scatter(&mut self, reduction: Reduction<'_>, places: &[Range<usize>]) {
        self.begin(Kind::ReduceScatter, reduction.input.len());
        self.reduce_directly(reduction, Layout::Alternate, |place| places[place].clone()).await;
    }

    /// Each rank posts its operand, and combines the part of them all that it wants.
    async fn reduce_directly(
        &mut self,
        Reduction { input, output, kernel }: Reduction<'_>,
        layout: Layout,
        wanted: impl Fn(usize) -> Range<usize>,
    ) {
        let (len, own) = (input.len(), wanted(self.me));
        let step = self.step(layout, self.size(), len, len);
        let lines = match layout {
            Layout::Onward => Lines::HandedBack,
            Layout::Swap if self.size() == 2 => Lines::Kept,
            _ => Lines::Shared,
        };
        if self.others().any(|place| !wanted(place).is_empty()) {
            self.room_for::<false>(step).await;
            self.pen.write(lines, self.slot_of(step, self.me, len), &input.buffer(), 0);
            self.post(step, 1);
            if let Layout::Onward = layout {
                self.claim_next_cell(len);
            }
        }
        if !own.is_empty() {
            self.hear_all(step, 1).await;
            let operand = |place| if place == self.me { input } else { self.slot_of(step, place, len) };
            self.fold(kernel, output, |place| operand(place).part(own.clone()));
            if lines == Lines::HandedBack {
                self.others().for_each(|place| operand(place).touch());
            }
        }
        self.pass(step);
        self.count(|place| (wanted(place).len(), own.len()));
    }

    /// Each rank posts its operand, combines one share of them all, and posts that in its place.
    async fn reduce_in_shares(
        &mut self,
        Reduction { input, output, kernel }: Reduction<'_>,
        audience: Audience,
    ) {
        let (len, size) = (input.len(), self.size());
        let share_of = |place| share(len, kernel.unit(), size, place);
        let (step, own) = (self.step(Layout::Alternate, size, len, usize::MAX), share_of(self.me));
        let slot = self.slot_of(step, self.me, len);
        self.room_for::<false>(step).await;
        self.pen.write(Lines::Shared, slot, &input.buffer(), 0);
        self.post(step, 1);
        self.hear_all(step, 1).await;
        self.fold(kernel, slot.part(own.clone()), |place| self.slot_of(step, place, len).part(own.clone()));
        self.post(step, 2);
        if audience.gets_all(self.me) {
            self.hear_all(step, 2).await;
            for place in 0..size {
                output.part(share_of(place)).copy_from(self.slot_of(step, place, len).part(share_of(place)));
            }
        }
        self.pass(step);
        let bytes =
            |from, to| share_of(to).len() + if audience.gets_all(to) { share_of(from).len() } else { 0 };
        self.count(|place| (bytes(self.me, place), bytes(place, self.me)));
    }
}
