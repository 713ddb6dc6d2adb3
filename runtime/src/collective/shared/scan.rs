//! Short scans. Each rank posts its operand once, and combines those of the ranks before it.

use limpid_telemetry::CollectiveKind as Kind;

use super::board::Board;
use super::stage::{Layout, Step};
use crate::collective::packed::{Bytes, Reduction};
use crate::reduction::Kernel;

impl Board {
    /// Says whether that was all. Of a long scan it only compares the calls: by message, each rank combines far fewer
    /// operands.
    pub async fn scan<const BLOCKS: bool>(
        &mut self,
        Reduction { input, output, kernel }: Reduction<'_>,
        is_exclusive: bool,
    ) -> bool {
        let (me, is_short) = (self.me, input.len() <= self.cell_room());
        self.begin(Kind::Scan, input.len());
        let len = if is_short { input.len() } else { 0 };
        let step = self.step(Layout::Onward, self.size(), len, len);
        if me + 1 < self.size() {
            self.room_for::<BLOCKS>(step).await;
            self.slot_of(step, me, len).hand_over(&input.buffer(), 0);
            self.post(step, 1);
            self.claim_next_cell(len);
        }
        for place in 0..me {
            self.hear::<BLOCKS>(place, step, 1).await;
        }
        let own = (!is_exclusive).then_some(input);
        if is_short && let Some(total) = self.extend_back((step, kernel), own, (me, self.size()), output) {
            output.copy_from(total);
        }
        self.pass(step);
        self.count(|place| if place > me { (len, 0) } else { (0, len) });
        is_short
    }

    /// Puts the operands of the ranks less than `width` before `last` in front of `total`, and returns where the
    /// result is: in `room`, unless it is one operand. They are grouped as by message, which gives the same bits.
    fn extend_back(
        &self,
        (step, kernel): (Step, &Kernel),
        mut total: Option<Bytes>,
        (last, width): (usize, usize),
        room: Bytes,
    ) -> Option<Bytes> {
        for level in 0..width.min(last + 1).next_power_of_two().ilog2() as usize {
            let (distance, len) = (1 << level, room.len());
            let mut theirs = self.slot_of(step, last - distance, len);
            if level > 0 {
                let room = self.scratch.part((level - 1) * len..level * len);
                theirs = self.extend_back((step, kernel), Some(theirs), (last - distance, distance), room)?;
            }
            total = Some(total.map_or(theirs, |total| {
                room.combine(kernel, theirs, total);
                room
            }));
        }
        total
    }
}
