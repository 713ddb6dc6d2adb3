//! Waiting for other ranks at the board.

use std::future::poll_fn;
use std::hint::spin_loop;
use std::ops::Range;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};

use limpid_telemetry::Awaited;
use rustix::thread::sched_getcpu;

use super::board::Board;
use super::purpose::Purpose;
use super::stage::Step;
use crate::wait::Inquiry;
use crate::yielding::{Lingering, yield_now};

/// Looks at the board before a wait starts to move messages too. They take a few microseconds.
pub(super) const GLANCES: u32 = 64;
/// Looks by a rank that shares its core, while all whom it waits for run on others: about one change of process.
const SHARED_GLANCES: u32 = 100;
/// Turns that such a rank gives away before it waits in the usual way.
const YIELDS: u32 = 8;
/// Reading the clock would slow a short wait by a tenth, so while they stay short only one in so many is timed.
const UNTIMED: u32 = 15;
const LONG_YIELD: Duration = Duration::from_micros(100);

impl Board {
    /// Whether all ranks have passed an `earlier` step than the `present` one.
    #[inline(always)]
    pub(super) fn have_all_passed(&mut self, earlier: u64, present: u64) -> bool {
        if self.slowest < earlier {
            self.slowest = self.others().map(|place| self.passed(place)).fold(present - 1, u64::min);
        }
        self.slowest >= earlier
    }

    /// Waits until this rank may write its part of `step`.
    #[inline(always)]
    pub(super) fn room_for<const BLOCKS: bool>(&mut self, step: Step) -> impl Future<Output = ()> {
        let unknown = if self.have_all_passed(step.follows, step.number) { 0 } else { self.size() };
        let board = &*self;
        board.wait::<BLOCKS>(0..unknown, move |place| board.passed(place) >= step.follows)
    }

    #[inline(always)]
    pub(super) fn posted<const BLOCKS: bool>(
        &self,
        place: usize,
        number: u64,
        phases: usize,
    ) -> impl Future<Output = ()> {
        self.wait::<BLOCKS>(place..place + 1, move |place| self.has_posted(place, number, phases))
    }

    /// Waits for a rank that may or may not post in `step`.
    #[inline(always)]
    pub(super) fn posted_or_passed<const BLOCKS: bool>(
        &self,
        place: usize,
        step: Step,
    ) -> impl Future<Output = ()> {
        self.wait::<BLOCKS>(place..place + 1, move |place| {
            self.has_posted(place, step.number, 1) || self.passed(place) >= step.number
        })
    }

    /// Waits until all that are due have passed `step`.
    #[inline(always)]
    pub(super) fn all_passed<const BLOCKS: bool>(
        &self,
        is_due: impl Fn(usize) -> bool + Copy + Unpin,
        step: Step,
    ) -> impl Future<Output = ()> {
        self.wait::<BLOCKS>(0..self.size(), move |place| !is_due(place) || self.passed(place) >= step.number)
    }

    /// Waits for the first of `places` to post. Until then, all of them that are due and have not are missed.
    #[inline(always)]
    pub(super) fn first_posted<const BLOCKS: bool>(
        &self,
        places: Range<usize>,
        is_due: impl Fn(usize) -> bool + Copy + Unpin,
        number: u64,
    ) -> impl Future<Output = ()> {
        let (first, has) = (places.start, move |place| self.has_posted(place, number, 1));
        let places = if has(first) { 0..0 } else { places };
        self.wait::<BLOCKS>(places, move |place| {
            has(first) || place != first && (has(place) || !is_due(place))
        })
    }

    /// Waits for a rank to post in `step`, and makes sure that it is in the same collective.
    #[inline(always)]
    pub(super) async fn hear<const BLOCKS: bool>(&self, place: usize, step: Step, phases: usize) {
        self.posted::<BLOCKS>(place, step.number, phases).await;
        self.compare(place, Purpose(self.note(place, step.number)));
    }

    #[inline(always)]
    pub(super) async fn hear_all(&mut self, step: Step, phases: usize) {
        let has_posted = |place| place == self.me || self.has_posted(place, step.number, phases);
        self.wait::<false>(0..self.size(), has_posted).await;
        self.others().for_each(|place| self.compare(place, Purpose(self.note(place, step.number))));
        self.all_have_posted(step);
    }

    /// With `BLOCKS` the wait is over before this returns, so an algorithm made of such waits is a plain function.
    #[inline(always)]
    fn wait<const BLOCKS: bool>(
        &self,
        places: Range<usize>,
        has: impl Fn(usize) -> bool + Copy + Unpin,
    ) -> impl Future<Output = ()> {
        let is_over = places.clone().all(has) || self.glance(places.clone(), has);
        if BLOCKS && !is_over {
            self.block(places.clone(), has);
        }
        let mut rest = self.settle(places, has);
        poll_fn(
            move |context| {
                if BLOCKS || is_over { Poll::Ready(()) } else { Pin::new(&mut rest).poll(context) }
            },
        )
    }

    #[cold]
    fn block(&self, places: Range<usize>, has: impl Fn(usize) -> bool + Unpin) {
        self.process.block_on(self.call, self.settle(places, has));
    }

    /// Says whether all at `places` have what it takes, after a short wait if the caller has nothing else to do.
    #[inline(always)]
    pub(super) fn glance(&self, mut places: Range<usize>, has: impl Fn(usize) -> bool) -> bool {
        if self.is_attended && self.process.is_oversubscribed {
            return self.give_way(places, has);
        }
        let mut glances = 0..if self.is_attended { GLANCES } else { 0 };
        places.all(|place| has(place) || glances.any(|_| (spin_loop(), has(place)).1))
    }

    /// Yields to the ranks that share this core. Once those have all come, it is quicker to watch for the rest.
    #[inline(always)]
    fn give_way(&self, places: Range<usize>, has: impl Fn(usize) -> bool) -> bool {
        let (mut glances, mut yields) = (SHARED_GLANCES, 0);
        // All must come to a round. In a wait for a few, they may be far behind, and watching may not pay.
        let (is_for_all, mut lingering) = (places.len() == self.size(), Lingering::default());
        let (core, cores) = (sched_getcpu() as u32, self.last_cores());
        if cores[self.me].load(Relaxed) != core {
            cores[self.me].store(core, Relaxed);
        }
        loop {
            // A process that has just been switched to mispredicts most branches, so this loop has none.
            let (mut lacks_any, mut lacks_here) = (false, false);
            for (place, theirs) in places.clone().zip(&cores[places.clone()]) {
                let lacks = !has(place);
                lacks_any |= lacks;
                lacks_here |= lacks & (theirs.load(Relaxed) == core);
            }
            if !lacks_any {
                lingering.end(&self.process.yielding);
                return true;
            }
            let has_time = glances > 0;
            if !lacks_here
                && if is_for_all { has_time } else { lingering.goes_on(&self.process.yielding, has_time) }
            {
                glances -= 1;
                spin_loop();
            } else if yields == YIELDS || yields > 0 && self.process.progress() || !self.yield_core() {
                return false;
            } else {
                yields += 1;
            }
        }
    }

    /// Yields, or says that the rank had better sleep.
    #[inline(always)]
    fn yield_core(&self) -> bool {
        let Some(untimed) = self.untimed.load(Relaxed).checked_sub(1) else { return self.yield_timed() };
        self.untimed.store(untimed, Relaxed);
        yield_now();
        true
    }

    #[cold]
    fn yield_timed(&self) -> bool {
        let start = Instant::now();
        let has_yielded = self.process.yielding.attempt(start);
        let time = start.elapsed();
        self.process.count_wait(time, false);
        self.untimed.store(if has_yielded && time < LONG_YIELD { UNTIMED } else { 0 }, Relaxed);
        has_yielded
    }

    /// The usual wait, which moves messages, sleeps, and says what it lacks.
    #[inline(always)]
    pub(super) fn settle(
        &self,
        mut places: Range<usize>,
        has: impl Fn(usize) -> bool + Unpin,
    ) -> impl Future<Output = ()> + Unpin {
        self.process.until(move |inquiry| {
            places.start = places.clone().find(|&place| !has(place)).unwrap_or(places.end);
            if places.is_empty() {
                if self.doing(self.me).load(Relaxed) != 0 {
                    self.doing(self.me).store(0, Relaxed);
                }
            } else if let Some(inquiry) = inquiry {
                self.explain(places.clone().filter(|&place| !has(place)).collect(), inquiry);
            }
            places.is_empty().then_some(())
        })
    }

    #[cold]
    fn explain(&self, missing: Vec<usize>, inquiry: &mut Inquiry) {
        self.doing(self.me).store(self.purpose.0, Relaxed);
        for &place in &missing {
            let theirs = Purpose(self.doing(place).load(Relaxed));
            if theirs.count() == self.purpose.count() && theirs.0 != 0 {
                self.compare(place, theirs);
            }
        }
        inquiry.add(|| {
            let peers = missing.iter().map(|&place| self.neighbours[place].peer.0).collect();
            Some(Awaited::Collective { communicator: self.process.describe_context(self.context), peers })
        });
    }
}
