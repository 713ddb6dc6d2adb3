//! Who waits for whom, and which waits can never end.
//!
//! Every doubt is settled in favour of the job: a rank that cannot be seen, or that may yet act, frees all who
//! wait for it.

use std::collections::{BTreeMap, BTreeSet};

use limpid_telemetry::{Awaited, Note, SendState, Until};

use crate::observe::job::{Job, Rank, UNEXPECTED_BYTES};

/// Whose act one awaited operation needs.
enum Need<'a> {
    Each(&'a [u32]),
    /// A note does not list a communicator's members, so any rank of the job may do.
    Anyone,
}

fn need<'a>(job: &Job, awaited: &'a Awaited) -> Need<'a> {
    let one = |peer| Need::Each(std::slice::from_ref(peer));
    // What the library sees to unaided needs only that the peer is still there to call it.
    let unless = |unaided: fn(&Rank) -> bool, peer| match job.ranks.get(peer) {
        Some(rank) if !(rank.is_running() && unaided(rank)) => one(peer),
        _ => Need::Each(&[]),
    };
    match awaited {
        Awaited::Receive { from, .. } | Awaited::Probe { from, .. } => {
            from.as_ref().map_or(Need::Anyone, one)
        }
        Awaited::Send { to, state: SendState::Unmatched | SendState::Lent, .. } => one(to),
        Awaited::Send { to, state: SendState::NoCredit, .. } => {
            unless(|it| exhausted_budget(it).is_none(), to)
        }
        Awaited::Send { to: peer, .. } | Awaited::Transfer { peer } => unless(|_| true, peer),
        Awaited::Collective { peers, .. } | Awaited::Epoch { peers, .. } if !peers.is_empty() => {
            Need::Each(peers)
        }
        Awaited::Lock { holder: Some(holder), .. } => one(holder),
        Awaited::Collective { .. } | Awaited::Epoch { .. } | Awaited::Lock { .. } => Need::Anyone,
    }
}

/// The hard limit of a rank's unexpected budget, if senders are held back by it.
pub fn exhausted_budget(rank: &Rank) -> Option<u64> {
    let limit = rank.now.total("limpid_pml_unexpected_limit_bytes", &[]);
    let has_refused = rank.now.total("limpid_pml_budget_exhaustions_total", &[]) > 0;
    // Senders are held back until half of the budget is free again.
    (has_refused && rank.now.total(UNEXPECTED_BYTES, &[]) > limit / 2).then_some(limit)
}

pub struct WaitGraph<'a> {
    job: &'a Job,
    /// The ranks whose waits can never end.
    pub doomed: BTreeMap<u32, &'a Note>,
    ended: BTreeSet<u32>,
}

impl<'a> WaitGraph<'a> {
    /// Takes the stalled ranks whose notes satisfy `suspect`, and strikes out each that someone can still free.
    pub fn new(job: &'a Job, suspect: impl Fn(&Note) -> bool) -> WaitGraph<'a> {
        let awake = job.ranks.values().filter(|rank| rank.has_searched() && !rank.now.stopped);
        let stalled =
            awake.filter_map(|rank| Some((rank.number(), rank.stalled().filter(|it| suspect(it))?)));
        let ended = job.ranks.values().filter(|rank| !rank.is_running()).map(Rank::number).collect();
        let mut graph = WaitGraph { job, doomed: stalled.collect(), ended };

        let mut waiters = BTreeMap::<Option<u32>, Vec<u32>>::new();
        for (&rank, note) in &graph.doomed {
            for awaited in &note.awaited {
                let peers = match need(job, awaited) {
                    Need::Each(peers) => peers.iter().copied().map(Some).collect(),
                    Need::Anyone => vec![None],
                };
                peers.into_iter().for_each(|peer| waiters.entry(peer).or_default().push(rank));
            }
        }
        let mut doubtful: Vec<u32> = graph.doomed.keys().copied().collect();
        while let Some(rank) = doubtful.pop() {
            if graph.doomed.get(&rank).is_some_and(|note| graph.can_end(note)) {
                graph.doomed.remove(&rank);
                doubtful.extend([Some(rank), None].iter().filter_map(|peer| waiters.remove(peer)).flatten());
            }
        }
        graph
    }

    fn can_act(&self, rank: &u32) -> bool {
        !self.doomed.contains_key(rank) && !self.ended.contains(rank)
    }

    fn can_be_met(&self, awaited: &Awaited) -> bool {
        match need(self.job, awaited) {
            Need::Each(peers) => peers.iter().all(|peer| self.can_act(peer)),
            Need::Anyone => self.doomed.len() + self.ended.len() < self.job.process().size as usize,
        }
    }

    fn can_end(&self, note: &Note) -> bool {
        let mut met = note.awaited.iter().map(|awaited| self.can_be_met(awaited));
        match note.until {
            Until::All => met.all(|met| met),
            Until::Any => note.omitted > 0 || note.awaited.is_empty() || met.any(|met| met),
        }
    }

    /// The ranks that keep a doomed rank waiting. For a wildcard, one stands for all.
    fn blockers(&self, rank: u32) -> impl Iterator<Item = u32> {
        let unmet = self.doomed[&rank].awaited.iter().filter(|awaited| !self.can_be_met(awaited));
        unmet.flat_map(move |awaited| match need(self.job, awaited) {
            Need::Each(peers) => peers.iter().copied().filter(|peer| !self.can_act(peer)).collect(),
            Need::Anyone => {
                let mut others = self.doomed.keys().filter(|&&other| other != rank).chain(&self.ended);
                vec![others.next().copied().unwrap_or(rank)]
            }
        })
    }

    /// Cycles that share no rank, each in the order of its waits.
    pub fn cycles(&self) -> Vec<Vec<u32>> {
        let (mut cycles, mut visited) = (Vec::new(), BTreeSet::new());
        for &start in self.doomed.keys() {
            let (mut path, mut next) = (Vec::new(), Some(start));
            while let Some(rank) = next.filter(|&rank| visited.insert(rank)) {
                path.push(rank);
                next = self.blockers(rank).find(|peer| self.doomed.contains_key(peer));
            }
            if let Some(first) = path.iter().position(|&rank| Some(rank) == next) {
                cycles.push(path.split_off(first));
            }
        }
        cycles
    }

    /// The ranks that wait for one that has ended, and those that have.
    pub fn abandoned(&self) -> (Vec<u32>, Vec<u32>) {
        let ended = |rank: u32| self.blockers(rank).filter(|peer| self.ended.contains(peer));
        let waiters: Vec<_> =
            self.doomed.keys().copied().filter(|&rank| ended(rank).next().is_some()).collect();
        let gone: BTreeSet<_> = waiters.iter().flat_map(|&rank| ended(rank)).collect();
        (waiters, gone.into_iter().collect())
    }
}
