//! Ordered sets of processes.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use limpid_btl::Peer;
use limpid_pml::Rank;

use crate::Result;
use crate::error::{Subject, among, ensure};

/// An ordered set of processes. A clone shares the original's memory.
#[derive(Clone, Debug, Default)]
pub struct Group(Arc<Members>);

#[derive(Debug, Default)]
struct Members {
    peers: Box<[Peer]>,
    ranks: OnceLock<HashMap<Peer, Rank>>,
}

/// How alike two groups or two communicators are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Identical,
    /// Two communicators over identical groups.
    Congruent,
    /// The same members in another order.
    Similar,
    Unequal,
}

impl Group {
    /// The peers must differ.
    pub(crate) fn of(peers: impl Iterator<Item = Peer>) -> Self {
        Self(Arc::new(Members { peers: peers.collect(), ranks: OnceLock::new() }))
    }

    /// By rank.
    pub fn peers(&self) -> &[Peer] {
        &self.0.peers
    }

    pub fn size(&self) -> usize {
        self.peers().len()
    }

    pub fn rank_of(&self, peer: Peer) -> Option<Rank> {
        if self.peers().get(peer.index()) == Some(&peer) {
            return Some(Rank(peer.0));
        }
        self.0.ranks.get_or_init(|| self.iter().zip((0..).map(Rank)).collect()).get(&peer).copied()
    }

    pub fn peer(&self, rank: Rank) -> Result<Peer> {
        Ok(self.peers()[among(rank.index(), self.size())?])
    }

    /// The rank in `other` of the process that has `rank` here.
    pub fn translate(&self, rank: Rank, other: &Self) -> Result<Option<Rank>> {
        Ok(other.rank_of(self.peer(rank)?))
    }

    pub fn compare(&self, other: &Self) -> Likeness {
        if self.peers() == other.peers() {
            Likeness::Identical
        } else if self.size() == other.size() && self.iter().all(|peer| other.has(peer)) {
            Likeness::Similar
        } else {
            Likeness::Unequal
        }
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::of(self.iter().chain(other.iter().filter(|&peer| !self.has(peer))))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self::of(self.iter().filter(|&peer| other.has(peer)))
    }

    pub fn difference(&self, other: &Self) -> Self {
        Self::of(self.iter().filter(|&peer| !other.has(peer)))
    }

    /// Those ranks, in that order.
    pub fn include(&self, ranks: &[Rank]) -> Result<Self> {
        self.mark(ranks)?;
        Ok(Self::of(ranks.iter().map(|rank| self.peers()[rank.index()])))
    }

    pub fn exclude(&self, ranks: &[Rank]) -> Result<Self> {
        let marks = self.mark(ranks)?;
        Ok(Self::of(self.iter().zip(marks).filter_map(|(peer, is_named)| (!is_named).then_some(peer))))
    }

    /// Each range is a first rank, a last rank and a stride.
    pub fn include_ranges(&self, ranges: &[[i32; 3]]) -> Result<Self> {
        self.include(&self.expand(ranges)?)
    }

    pub fn exclude_ranges(&self, ranges: &[[i32; 3]]) -> Result<Self> {
        self.exclude(&self.expand(ranges)?)
    }

    /// A list longer than the group is wrong already, so it is cut short for `mark` to refuse.
    fn expand(&self, ranges: &[[i32; 3]]) -> Result<Vec<Rank>> {
        let mut ranks = Vec::new();
        for range in ranges {
            let [first, last, stride] = range.map(i64::from);
            ensure!(
                stride != 0 && (last - first) * stride.signum() >= 0,
                Subject::Argument,
                "a stride of {stride} does not lead from rank {first} to rank {last}"
            );
            let steps = (0..=(last - first) / stride).take(self.size() + 1 - ranks.len());
            ranks.extend(steps.map(|step| Rank((first + step * stride) as u32)));
        }
        Ok(ranks)
    }

    fn mark(&self, ranks: &[Rank]) -> Result<Vec<bool>> {
        let mut marks = vec![false; self.size()];
        for &rank in ranks {
            self.peer(rank)?;
            ensure!(!marks[rank.index()], Subject::Rank, "rank {} is named twice", rank.0);
            marks[rank.index()] = true;
        }
        Ok(marks)
    }

    fn iter(&self) -> impl Iterator<Item = Peer> {
        self.peers().iter().copied()
    }

    fn has(&self, peer: Peer) -> bool {
        self.rank_of(peer).is_some()
    }
}
