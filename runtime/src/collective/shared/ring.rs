//! Long reductions that commute. Each rank's share starts at the next rank and goes round the ring, gathering
//! operands where it lies. Every operand is thus read once, and never copied but for the first.

use std::ops::Range;

use limpid_btl::copy::LINE;

use super::board::Board;
use super::combining::Audience;
use super::stage::{Layout, even_windows, windows, within};
use crate::collective::packed::{Bytes, Reduction};
use crate::collective::stores::Stores;
use crate::reduction::Kernel;

/// A result is combined and copied out in turns this short, so that the cache misses of the two overlap.
const WEAVE: usize = 2 << 10;
/// Each turn that streams ends with a fence.
const STREAMED_WEAVE: usize = 16 << 10;
/// The most of a share that goes round at a time. It stays in the second-level cache.
const SLOT: usize = 256 << 10;

/// The bytes of a share that lie in a window.
fn part_of(share: &Range<usize>, window: &Range<usize>) -> Range<usize> {
    let part = within(window, share.len());
    share.start + part.start..share.start + part.end
}

/// Adds the last operand to `total`, and copies the result to `output`, unless that is empty.
fn complete(kernel: &Kernel, total: Bytes, operand: Bytes, output: Bytes, stores: Stores) {
    let weave = if stores == Stores::Cached { WEAVE } else { STREAMED_WEAVE };
    for block in windows(total.len(), weave.next_multiple_of(kernel.unit())) {
        let total = total.part(block.clone());
        total.combine(kernel, total, operand.part(block.clone()));
        if output.len() > 0 {
            stores.unpack(total, &output.buffer(), block.start);
        }
    }
}

impl Board {
    pub async fn reduce_in_ring(
        &mut self,
        reduction: Reduction<'_>,
        places: &[Range<usize>],
        audience: Audience,
    ) {
        let (size, me, len) = (self.size(), self.me, reduction.input.len());
        let stores = Stores::suiting(size, if audience == Audience::All { 2 * size } else { size + 1 }, len);
        self.begin(audience.kind(), len);
        if size == 2 && audience == Audience::All && stores == Stores::Cached {
            self.shuttle(reduction, places).await;
        } else {
            self.go_round(reduction, places, audience, stores).await;
        }
        let bytes = |from: usize, to: usize| {
            let passed_on = if to == (from + 1) % size { len - places[from].len() } else { 0 };
            passed_on + if audience.gets_all(to) { places[from].len() } else { 0 }
        };
        self.count(|place| (bytes(me, place), bytes(place, me)));
    }

    async fn go_round(
        &mut self,
        Reduction { input, output, kernel }: Reduction<'_>,
        places: &[Range<usize>],
        audience: Audience,
        stores: Stores,
    ) {
        let (size, me) = (self.size(), self.me);
        let behind = |distance: usize| (me + size - distance) % size;
        let longest = places.iter().map(Range::len).max().unwrap_or(0);
        // The less of the stage that calls use, the more of it the caches keep.
        self.stage.rewind();
        let most = SLOT.min(2 * self.stage.half() / size.next_power_of_two());
        for window in even_windows(longest, most, kernel.unit()) {
            let step = self.step(Layout::Onward, size, window.len(), usize::MAX);
            let part = |owner: usize| part_of(&places[owner], &window);
            self.room_for::<false>(step).await;
            let slot = |owner: usize| self.slot(step, me, owner, part(owner).len());
            slot(behind(1)).hand_over(&input.buffer(), part(behind(1)).start);
            self.post(step, 1);
            for phase in 1..size - 1 {
                let owner = behind(phase + 1);
                self.hear::<false>(behind(1), step, phase).await;
                slot(owner).combine(kernel, slot(owner), input.part(part(owner)));
                self.post(step, phase + 1);
            }
            self.hear::<false>(behind(1), step, size - 1).await;
            let own = match audience {
                Audience::Shares => output.part(within(&window, output.len())),
                _ if audience.gets_all(me) => output.part(part(me)),
                _ => Bytes::EMPTY,
            };
            complete(kernel, slot(me), input.part(part(me)), own, stores);
            self.post(step, size);
            for owner in self.others().filter(|_| audience.gets_all(me)) {
                self.hear::<false>(owner, step, size).await;
                // The ranks start at different results, so each has one to itself and can take its lines over.
                stores.take_over(slot(owner), &output.buffer(), part(owner).start);
            }
            self.pass(step);
            // What came round the ring had passed every rank.
            self.slowest = step.number - 1;
        }
    }

    /// A pair's allreduce. Each line that brings a result takes the next operand back, and so never travels empty.
    async fn shuttle(&mut self, Reduction { input, output, kernel }: Reduction<'_>, places: &[Range<usize>]) {
        let (me, other, longest) = (self.me, 1 - self.me, places[0].len().max(places[1].len()));
        let most = SLOT.min(self.stage.half() / 2);
        let mut windows = even_windows(longest, most, kernel.unit()).peekable();
        let step = self.step(Layout::Alternate, 2, longest.min(most), usize::MAX);
        let theirs =
            |window: Option<&Range<usize>>| window.map_or(0..0, |window| part_of(&places[other], window));
        let (mut away, mut phase) = (theirs(windows.peek()), 1);
        self.room_for::<false>(step).await;
        let slot = |owner, part: &Range<usize>| self.slot(step, me, owner, part.len());
        slot(other, &away).hand_over(&input.buffer(), away.start);
        while let Some(window) = windows.next() {
            let (own, next) = (part_of(&places[me], &window), theirs(windows.peek()));
            self.post(step, phase);
            self.hear::<false>(other, step, phase).await;
            complete(kernel, slot(me, &own), input.part(own.clone()), output.part(own), Stores::Cached);
            self.post(step, phase + 1);
            self.hear::<false>(other, step, phase + 1).await;
            relay(input.part(next.clone()), self.slot(step, me, other, step.stride), output.part(away));
            (away, phase) = (next, phase + 2);
        }
        self.pass(step);
        self.slowest = step.number - 1;
    }
}

/// Empties the start of `shared` into `out`, and fills it again from `next`, a line at a time. All lie apart.
fn relay(next: Bytes, shared: Bytes, out: Bytes) {
    let mut done = 0;
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        done = next.len().min(out.len()) / LINE * LINE;
        // SAFETY: the processor has AVX, and the parts are equally long.
        unsafe { relay_lines(next.part(0..done), shared.part(0..done), out.part(0..done)) };
    }
    shared.part(done..out.len()).take_over(&out.buffer(), done);
    shared.part(done..next.len()).pack(&next.buffer(), done);
}

/// # Safety
/// The three are equally long, by a multiple of [`LINE`].
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn relay_lines(next: Bytes, shared: Bytes, out: Bytes) {
    use std::arch::x86_64::{_mm256_loadu_si256, _mm256_storeu_si256};
    let line = |line: usize| {
        for at in [line * LINE, line * LINE + LINE / 2] {
            // SAFETY: the caller's promise, and the one made to `Bytes::new`.
            unsafe {
                let [next, shared, out] = [next, shared, out].map(|bytes| bytes.start().add(at).cast());
                _mm256_storeu_si256(out, _mm256_loadu_si256(shared));
                _mm256_storeu_si256(shared, _mm256_loadu_si256(next));
            }
        }
    };
    // Two lanes keep more lines on their way from the other core.
    let lines = shared.len() / LINE;
    (0..lines / 2).for_each(|first| [first, first + lines / 2].into_iter().for_each(line));
    (lines / 2 * 2..lines).for_each(line);
}
