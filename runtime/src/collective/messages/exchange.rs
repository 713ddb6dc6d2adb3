//! Data that goes from every rank to every other.

use limpid_pml::Rank;
use limpid_pml::datatype::Buffer;

use crate::collective::Blocks;
use crate::collective::packed::{Packed, ranges};
use crate::collective::team::{Team, copy};

/// The most peers that a rank exchanges with at once, which bounds the requests and unexpected messages.
const WINDOW: usize = 32;

impl Team<'_> {
    pub async fn barrier(&self) {
        for distance in self.doublings() {
            self.exchange(self.after(distance), &Buffer::default(), self.before(distance), Buffer::default())
                .await;
        }
    }

    /// A barrier with two messages for each rank, in which the first rank alone runs `meanwhile`.
    pub async fn barrier_around(&self, meanwhile: impl Future<Output = ()>) {
        let children = self.me * WINDOW + 1..self.size.min((self.me + 1) * WINDOW + 1);
        let mut round = self.round();
        for child in children.clone() {
            round.receive(child, Buffer::default());
        }
        round.finish().await;
        match self.me.checked_sub(1).map(|before| before / WINDOW) {
            Some(parent) => self.exchange(parent, &Buffer::default(), parent, Buffer::default()).await,
            None => meanwhile.await,
        }
        for child in children {
            round.send(child, &Buffer::default());
        }
        round.finish().await
    }

    /// Every place among `size`, in an order in which any two ranks come to each other at the same step.
    pub fn pairings(&self, size: usize) -> impl Iterator<Item = usize> + Clone + use<> {
        let me = self.me;
        (0..size).map(move |step| (step + size - me) % size)
    }

    pub fn others(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        let me = self.me;
        self.pairings(self.size).filter(move |&place| place != me)
    }

    /// Sends a block to each of `peers` and receives one from each. An empty block is no message.
    pub async fn exchange_with(
        &self,
        peers: impl Iterator<Item = usize>,
        send: impl Fn(usize) -> Buffer,
        receive: impl Fn(usize) -> Buffer,
    ) {
        let mut round = self.round();
        for (step, peer) in peers.enumerate() {
            let (send, receive) = (send(peer), receive(peer));
            if !receive.is_empty() {
                round.receive(peer, receive);
            }
            if !send.is_empty() {
                round.send(peer, &send);
            }
            if (step + 1) % WINDOW == 0 {
                round.finish().await;
            }
        }
        round.finish().await
    }

    /// This rank's block is already in its place.
    pub async fn allgather(&self, blocks: &Blocks) {
        if self.is_few() {
            self.exchange_with(self.others(), |_| blocks.get(self.me), |from| blocks.get(from)).await
        } else if self.gathers_in_ring(blocks) {
            self.pass_round(blocks, None).await
        } else {
            Box::pin(self.allgather_by_doubling(blocks)).await
        }
    }

    /// Hands each block round the ring, but for the rank that has them all.
    pub(super) async fn pass_round(&self, blocks: &Blocks, has_all: Option<usize>) {
        let mut round = self.round();
        for step in 0..self.size - 1 {
            if has_all != Some(self.me) {
                round.receive(self.before(1), blocks.get(self.before(step + 1)));
            }
            if has_all != Some(self.after(1)) {
                round.send(self.after(1), &blocks.get(self.before(step)));
            }
            round.finish().await;
        }
    }

    /// Bruck's algorithm: the blocks that a rank holds, counted from its own, double in each round.
    async fn allgather_by_doubling(&self, blocks: &Blocks) {
        let places: Vec<_> = ranges((0..self.size).map(|at| blocks.get(self.after(at)).len())).collect();
        let held = Packed::scratch(places[self.size - 1].end);
        let run = |first: usize, count: usize| held.part(places[first].start..places[first + count - 1].end);
        run(0, 1).pack(&blocks.get(self.me), 0);
        for distance in self.doublings() {
            let count = distance.min(self.size - distance);
            let (send, receive) = (run(0, count).buffer(), run(distance, count).buffer());
            self.exchange(self.before(distance), &send, self.after(distance), receive).await;
        }
        (1..self.size).for_each(|at| run(at, 1).unpack(&blocks.get(self.after(at)), 0));
    }

    pub async fn alltoall(&self, send: Option<&Blocks>, receive: &Blocks) {
        if let Some(len) = send.unwrap_or(receive).uniform_len()
            && self.trades_by_doubling(len)
        {
            return Box::pin(self.alltoall_by_doubling(send.unwrap_or(receive), receive, len)).await;
        }
        let Some(send) = send else {
            return Box::pin(self.alltoall_in_place(|peer| receive.get(peer))).await;
        };
        let own = copy(&send.get(self.me), &receive.get(self.me));
        self.exchange_with(self.others(), |to| send.get(to), |from| receive.get(from)).await;
        self.note(own);
    }

    /// Those who ask for this form lack the memory for a second copy, so one block is set aside at a time.
    pub async fn alltoall_in_place(&self, block: impl Fn(usize) -> Buffer) {
        for peer in self.others() {
            let aside = Packed::copy_of(&block(peer));
            self.exchange_with(peer..peer + 1, |_| aside.buffer(), &block).await;
        }
    }

    /// Bruck's algorithm: a block travels, in each round, as far as one bit of its distance says.
    async fn alltoall_by_doubling(&self, send: &Blocks, receive: &Blocks, len: usize) {
        let [held, leaving, coming] =
            [self.size, self.size / 2, self.size / 2].map(|count| Packed::scratch(count * len));
        let block = |of: &Packed, at: usize| of.part(at * len..(at + 1) * len);
        (0..self.size).for_each(|at| block(&held, at).pack(&send.get(self.after(at)), 0));
        for distance in self.doublings() {
            let moving = (0..self.size).filter(|at| at & distance != 0).enumerate();
            moving.clone().for_each(|(nth, at)| block(&leaving, nth).copy_from(block(&held, at)));
            let [send, receive] =
                [&leaving, &coming].map(|all| all.part(0..moving.clone().count() * len).buffer());
            self.exchange(self.after(distance), &send, self.before(distance), receive).await;
            moving.for_each(|(nth, at)| block(&held, at).copy_from(block(&coming, nth)));
        }
        (0..self.size).for_each(|at| block(&held, at).unpack(&receive.get(self.before(at)), 0));
    }

    /// `sources` and `destinations` pair a block's index with a rank. Messages of one pair match in this order.
    pub async fn neighbours(
        &self,
        (send, destinations): (&Blocks, impl Iterator<Item = (usize, Rank)>),
        (receive, sources): (&Blocks, impl Iterator<Item = (usize, Rank)>),
    ) {
        let mut round = self.round();
        round.is_only = true;
        for (index, rank) in sources {
            round.receive(rank.index(), receive.get(index));
        }
        for (index, rank) in destinations {
            round.send(rank.index(), &send.get(index));
        }
        round.finish().await
    }
}
