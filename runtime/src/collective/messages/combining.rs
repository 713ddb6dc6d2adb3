//! Reductions. The order of operands depends on the ranks alone, never on timing.

use std::ops::Range;

use smallvec::SmallVec;

use crate::collective::bracket::Bracket;
use crate::collective::packed::{Bytes, Packed, Reduction, ranges, share, shares};
use crate::collective::team::Team;

impl Team<'_> {
    pub async fn reduce(&self, reduction: Reduction<'_>, root: usize) {
        if self.goes_round(reduction.input.len(), reduction.kernel) {
            return Box::pin(self.reduce_in_ring(reduction, Some(root))).await;
        }
        let Reduction { input, output, kernel } = reduction;
        let holder = |ranks: &Range<usize>| if ranks.contains(&root) { root } else { ranks.start };
        let (mut partial, mut landing, mut spare) = (input, None, None);
        for theirs in Bracket::of(self.size).opponents(self.me) {
            let is_left = self.me < theirs.start;
            if self.me != root && (!is_left || theirs.contains(&root)) {
                return self.send(holder(&theirs), &partial.buffer()).await;
            }
            let incoming = **landing.get_or_insert_with(|| Packed::scratch(input.len()));
            self.receive(holder(&theirs), incoming.buffer()).await;
            let total = if self.me == root {
                output
            } else {
                **spare.get_or_insert_with(|| Packed::scratch(input.len()))
            };
            let (left, right) = if is_left { (partial, incoming) } else { (incoming, partial) };
            total.combine(kernel, left, right);
            partial = total;
        }
        output.copy_from(partial);
    }

    async fn reduce_in_ring(&self, reduction: Reduction<'_>, root: Option<usize>) {
        let places: Vec<_> = ranges(shares(reduction, self.size)).collect();
        let gets_all = root.is_none_or(|root| root == self.me);
        let spare = Packed::scratch(if gets_all { 0 } else { places[self.me].len() });
        let own = if gets_all { reduction.output.part(places[self.me].clone()) } else { *spare };
        let is_free = gets_all && reduction.output != reduction.input;
        self.go_round(Reduction { output: own, ..reduction }, &places, is_free.then_some(reduction.output))
            .await;
        let all =
            if gets_all { reduction.output.blocks(shares(reduction, self.size)) } else { Default::default() };
        match root {
            Some(root) => self.gather((!gets_all).then_some(&own.buffer()), &all, root, false).await,
            None => self.pass_round(&all, None).await,
        }
    }

    /// Each rank's share starts at the next rank, and gathers operands on its way round. Shares pass through their
    /// places in `room`, if the caller has that much to spare.
    async fn go_round(
        &self,
        Reduction { input, output, kernel }: Reduction<'_>,
        places: &[Range<usize>],
        room: Option<Bytes>,
    ) {
        let longest = places.iter().map(Range::len).max().unwrap_or(0);
        let spare = Packed::scratch(if room.is_some() { 0 } else { longest * (self.size - 1).min(2) });
        let mut leaving = input.part(places[self.before(1)].clone());
        for phase in 1..self.size {
            let (place, start) = (&places[self.before(phase + 1)], (phase - 1) % 2 * longest);
            let coming =
                room.map_or_else(|| spare.part(start..start + place.len()), |room| room.part(place.clone()));
            self.exchange(self.after(1), &leaving.buffer(), self.before(1), coming.buffer()).await;
            leaving = if phase + 1 == self.size { output } else { coming };
            leaving.combine(kernel, coming, input.part(place.clone()));
        }
    }

    /// Ranks pair off at doubling distances. While the data is long each keeps only half, and the halves are
    /// put together on the way back.
    pub async fn allreduce(&self, reduction: Reduction<'_>) {
        if self.goes_round(reduction.input.len(), reduction.kernel) {
            return Box::pin(self.reduce_in_ring(reduction, None)).await;
        }
        let Reduction { input, output, kernel } = reduction;
        let bracket = Bracket::of(self.size);
        let seat = bracket.seat(self.me);
        let is_paired = bracket.ranks(seat..seat + 1).len() == 2;
        if is_paired && self.me % 2 == 1 {
            self.send(self.me - 1, &input.buffer()).await;
            return self.receive(self.me - 1, output.buffer()).await;
        }
        let (incoming, mut partial) = (Packed::scratch(input.len()), input);
        if is_paired {
            self.receive(self.me + 1, incoming.buffer()).await;
            output.combine(kernel, input, *incoming);
            partial = output;
        }

        let mut halved = SmallVec::<(usize, Range<usize>, Range<usize>), 2>::new();
        let mut kept = 0..input.len();
        for other in (0..bracket.rounds).map(|round| seat ^ (1 << round)) {
            let (peer, mut given) = (bracket.ranks(other..other + 1).start, kept.clone());
            if self.halves(kept.len()) {
                let middle = kept.start + share(kept.len(), kernel.unit(), 2, 0).end;
                let (low, high) = (kept.start..middle, middle..kept.end);
                (kept, given) = if seat < other { (low, high) } else { (high, low) };
                halved.push((peer, kept.clone(), given.clone()));
            }
            let (mine, theirs) = (partial.part(kept.clone()), incoming.part(0..kept.len()));
            self.exchange(peer, &partial.part(given).buffer(), peer, theirs.buffer()).await;
            let (left, right) = if seat < other { (mine, theirs) } else { (theirs, mine) };
            output.part(kept.clone()).combine(kernel, left, right);
            partial = output;
        }
        output.copy_from(partial);
        for (peer, kept, given) in halved.into_iter().rev() {
            self.exchange(peer, &output.part(kept).buffer(), peer, output.part(given).buffer()).await;
        }
        if is_paired {
            self.send(self.me + 1, &output.buffer()).await;
        }
    }

    /// `places` says where each rank's share lies in `input`, from which `output` is apart.
    pub async fn reduce_scatter(&self, reduction: Reduction<'_>, places: &[Range<usize>]) {
        if self.goes_round(reduction.input.len(), reduction.kernel) {
            return self.go_round(reduction, places, None).await;
        }
        let total = Packed::scratch(if self.me == 0 { reduction.input.len() } else { 0 });
        self.reduce(Reduction { output: *total, ..reduction }, 0).await;
        let all = if self.me == 0 { total.blocks(places.iter().map(Range::len)) } else { Default::default() };
        self.scatter(&all, Some(&reduction.output.buffer()), 0, false).await
    }

    /// After each round a rank's partial result covers twice as many ranks, ending with itself.
    pub async fn scan(&self, Reduction { input, output, kernel }: Reduction<'_>, is_exclusive: bool) {
        let [mut incoming, mut spare] = [None, None];
        let scratch = |kept: &mut Option<Packed>| **kept.get_or_insert_with(|| Packed::scratch(input.len()));
        let (mut round, mut partial) = (self.round(), input);
        for distance in self.doublings() {
            if self.me + distance < self.size {
                round.send(self.me + distance, &partial.buffer());
            }
            let Some(from) = self.me.checked_sub(distance) else {
                round.finish().await;
                continue;
            };
            let theirs = if distance == 1 && output != input { output } else { scratch(&mut incoming) };
            round.receive(from, theirs.buffer()).finish().await;
            // An exclusive scan needs the partial result only to pass it on.
            if !is_exclusive || self.me + 2 * distance < self.size {
                let wider = if is_exclusive { scratch(&mut spare) } else { output };
                wider.combine(kernel, theirs, partial);
                partial = wider;
            }
            match distance {
                _ if !is_exclusive => {}
                1 => output.copy_from(theirs),
                _ => output.combine(kernel, theirs, output),
            }
        }
        if !is_exclusive {
            output.copy_from(partial);
        }
    }
}
