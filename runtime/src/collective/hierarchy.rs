//! A communicator that spans nodes. Each node's ranks work together, and only its leader uses the network.

use std::collections::HashMap;

use limpid_pml::Rank;
use limpid_pml::datatype::Buffer;

use super::Blocks;
use super::crew::Crew;
use super::packed::{Packed, Reduction, ranges};
use super::team::Team;
use crate::communicator::Communicator;

/// Which ranks share a node. Nodes are numbered in the order of their first ranks, which lead them.
pub(super) struct Hierarchy {
    node_of: Vec<u32>,
    leaders: Vec<Rank>,
    /// The ranks of this rank's node, in rising order.
    pub neighbours: Vec<Rank>,
    /// Each node has a run of ranks, so reducing node by node keeps the operands in order.
    pub is_in_order: bool,
}

impl Hierarchy {
    pub fn of(communicator: &Communicator) -> Self {
        let (mut numbers, mut leaders) = (HashMap::new(), Vec::new());
        let ranks = (0..).map(Rank).zip(&communicator.targets);
        let node_of = ranks.map(|(rank, target)| {
            *numbers.entry(communicator.process.job.nodes[target.peer.index()]).or_insert_with(|| {
                leaders.push(rank);
                leaders.len() as u32 - 1
            })
        });
        let node_of: Vec<_> = node_of.collect();
        let is_neighbour = |rank: &Rank| node_of[rank.index()] == node_of[communicator.rank.index()];
        let neighbours = (0..node_of.len() as u32).map(Rank).filter(is_neighbour).collect();
        Self { is_in_order: node_of.is_sorted(), node_of, leaders, neighbours }
    }

    /// Whether there are both several nodes and a node with several ranks.
    pub fn has_two_levels(&self) -> bool {
        (2..self.node_of.len()).contains(&self.leaders.len())
    }

    /// Whether all ranks are on one node.
    pub fn is_flat(&self) -> bool {
        self.leaders.len() == 1
    }

    /// The place of a rank among this rank's neighbours, if it is one.
    pub fn place(&self, rank: usize) -> Option<usize> {
        self.neighbours.binary_search(&Rank(rank as u32)).ok()
    }
}

/// One rank's part in a collective on two levels.
pub(super) struct Levels<'a> {
    pub hierarchy: &'a Hierarchy,
    pub all: Team<'a>,
    pub node: Crew<'a>,
}

impl<'a> Levels<'a> {
    /// The nodes' leaders, if this rank is one.
    fn leaders(&self) -> Option<Team<'a>> {
        let Hierarchy { node_of, leaders, .. } = self.hierarchy;
        (self.node.team.me == 0).then(|| self.all.subset(leaders, node_of[self.all.me] as usize))
    }

    pub async fn barrier(&mut self) {
        let leaders = self.leaders();
        self.node.barrier_around(async { leaders.expect("the first rank leads").barrier().await }).await
    }

    pub async fn broadcast(&mut self, buffer: &Buffer, root: usize) {
        let near_root = self.hierarchy.place(root);
        if let Some(root) = near_root {
            self.node.broadcast(buffer, root).await;
        }
        if let Some(leaders) = self.leaders() {
            leaders.broadcast(buffer, self.hierarchy.node_of[root] as usize).await;
        }
        if near_root.is_none() {
            self.node.broadcast(buffer, 0).await;
        }
    }

    pub async fn reduce(&mut self, reduction: Reduction<'_>, root: usize) {
        let (leaders, root_node) = (self.leaders(), self.hierarchy.node_of[root] as usize);
        let (me, root_leader) = (self.all.me, self.hierarchy.leaders[root_node].index());
        let spare = Packed::scratch(if leaders.is_some() && me != root { reduction.input.len() } else { 0 });
        let total = if me == root && me == root_leader { reduction.output } else { *spare };
        self.node.reduce(Reduction { output: total, ..reduction }, 0).await;
        if let Some(leaders) = leaders {
            leaders.reduce(Reduction { input: total, output: total, ..reduction }, root_node).await;
        }
        match (me == root_leader, me == root) {
            (true, false) => self.all.send(root, &total.buffer()).await,
            (false, true) => self.all.receive(root_leader, reduction.output.buffer()).await,
            _ => {}
        }
    }

    pub async fn allreduce(&mut self, reduction: Reduction<'_>) {
        self.node.reduce(reduction, 0).await;
        if let Some(leaders) = self.leaders() {
            leaders.allreduce(Reduction { input: reduction.output, ..reduction }).await;
        }
        self.node.broadcast(&reduction.output.buffer(), 0).await
    }

    /// This rank's block is already in its place. Blocks travel sorted by node.
    pub async fn allgather(&mut self, blocks: &Blocks) {
        let Hierarchy { node_of, neighbours, .. } = self.hierarchy;
        let mut order: Vec<_> = (0..self.all.size).collect();
        order.sort_by_key(|&rank| node_of[rank]);
        let len = |&rank: &usize| blocks.get(rank).len();
        let in_place = self.hierarchy.is_in_order.then(|| blocks.joined(self.all.size)).flatten();
        let sorted =
            in_place.as_ref().map_or_else(|| Packed::scratch(order.iter().map(len).sum()), Packed::output);
        let node_lens = order
            .chunk_by(|&one, &next| node_of[one] == node_of[next])
            .map(|node| node.iter().map(len).sum());
        let node_lens: Vec<usize> = node_lens.collect();

        let start = node_lens[..node_of[self.all.me] as usize].iter().sum();
        let near = sorted.part(start..sorted.len()).blocks(neighbours.iter().map(|rank| len(&rank.index())));
        let own = (in_place.is_none() || self.node.team.me > 0).then(|| blocks.get(self.all.me));
        self.node.team.gather(own.as_ref(), &near, 0, false).await;
        if let Some(leaders) = self.leaders() {
            leaders.allgather(&sorted.blocks(node_lens.into_iter())).await;
        }
        self.node.broadcast(&sorted.buffer(), 0).await;
        if in_place.is_none() {
            for (&rank, range) in order.iter().zip(ranges(order.iter().map(len))) {
                sorted.part(range).unpack(&blocks.get(rank), 0);
            }
        }
    }
}
