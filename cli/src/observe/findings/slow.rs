//! Findings about a job that moves, but could move faster.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use limpid_telemetry::Happening;

use super::{Finding, Kind};
use crate::observe::job::{BACKLOG, FAILURES, Job, Rank, SENT_BYTES, UNEXPECTED_BYTES, UNEXPECTED_MESSAGES};
use crate::observe::text::{self, amount, percent, plain, subject};

/// A shorter look says more about start-up and the scheduler than about the program.
const SHORTEST_SPAN: Duration = Duration::from_millis(200);
/// Ranks that wait less than this share of their time are not being held up much.
pub const MUCH_WAITING: f64 = 0.3;
/// This much unexpected memory is a flood; so is a quarter of it that is growing.
const FLOOD_BYTES: u64 = 256 << 10;
/// A few long messages that came early are none.
const FLOOD_MESSAGES: u64 = 8;
const MOST_FLOODS: usize = 4;

pub fn find(job: &Job) -> impl Iterator<Item = Finding> {
    floods(job).chain(exhausted_lists(job)).chain(straggler(job))
}

/// The ranks that wait far less than the rest are those whom the rest wait for.
fn straggler(job: &Job) -> Option<Finding> {
    // A job that has ended is judged by its whole life, of which a crash leaves no measure.
    let fit = |rank: &&Rank| match job.is_running() {
        true => rank.is_running() && !rank.now.stopped,
        false => rank.now.state == limpid_telemetry::State::Finalized,
    };
    let measured = job.ranks.values().filter(fit).filter(|rank| rank.span() >= SHORTEST_SPAN);
    let mut shares: Vec<_> = measured.map(|rank| (rank.waiting(), rank.number())).collect();
    shares.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (usual, _) = *shares.get(shares.len() / 2).filter(|(share, _)| *share >= MUCH_WAITING)?;
    shares.retain(|(share, _)| *share < usual / 2.0);
    let (most, _) = *shares.last()?;
    let mut ranks: Vec<_> = shares.iter().map(|&(_, rank)| rank).collect();
    let slowest = &job.ranks[&ranks[0]].now.process;
    ranks.sort_unstable();
    let text = format!(
        "{} for {}{} of the time, and most ranks for {}. Look at rank {}: process {} on {}.",
        subject(&ranks, "waits", "wait"),
        if ranks.len() > 1 { "at most " } else { "" },
        percent(most),
        percent(usual),
        slowest.rank,
        slowest.pid,
        plain(&slowest.host),
    );
    Some(Finding { kind: Kind::Straggler, ranks, text })
}

fn floods(job: &Job) -> impl Iterator<Item = Finding> {
    let mut holders: Vec<_> =
        job.ranks.values().map(|rank| (rank.now.total(UNEXPECTED_BYTES, &[]), rank)).collect();
    holders.retain(|&(held, rank)| {
        held >= FLOOD_BYTES / if rank.gain(UNEXPECTED_BYTES, &[]) > 0 { 4 } else { 1 }
            && rank.now.total(UNEXPECTED_MESSAGES, &[]) >= FLOOD_MESSAGES
    });
    holders.sort_by_key(|&(held, _)| std::cmp::Reverse(held));
    holders.into_iter().take(MOST_FLOODS).filter_map(|(held, rank)| {
        let (sender, share) = rank.now.unexpected_shares().max_by_key(|&(_, bytes)| bytes)?;
        let growth = match rank.rate(UNEXPECTED_BYTES, &[]) as u64 {
            rate if rate > 0 && rank.is_running() => format!(", growing by {}/s", text::bytes(rate)),
            _ => String::new(),
        };
        let text = format!(
            "rank {sender} sends faster than rank {0} receives. Rank {0} holds {1} unexpected messages in \
             {2}{growth}; {3} of that is from rank {sender}.",
            rank.number(),
            rank.now.total(UNEXPECTED_MESSAGES, &[]),
            text::bytes(held),
            percent((share as f64 / held as f64).min(1.0)),
        );
        Some(Finding { kind: Kind::Flood, ranks: vec![sender], text })
    })
}

/// Of one BTL, whose lists share their limit.
#[derive(Default)]
struct Exhaustion<'a> {
    ranks: BTreeSet<u32>,
    failures: BTreeMap<&'a str, u64>,
    limit: u64,
    /// The last that each list refused, in each rank.
    peers: BTreeSet<u32>,
}

/// The lists that refused a fragment between the looks, or whose refusals are still parked.
fn exhausted_lists(job: &Job) -> impl Iterator<Item = Finding> {
    let mut btls = BTreeMap::<_, Exhaustion<'_>>::new();
    for rank in job.ranks.values() {
        for list in rank.now.lists().filter(|list| list.failures > 0) {
            let [btl, name] = list.labels else { continue };
            if rank.now.total(BACKLOG, &[]) == 0 && rank.gain(FAILURES, &[("btl", btl), ("list", name)]) == 0
            {
                continue;
            }
            let entry = btls.entry(btl).or_default();
            entry.ranks.insert(rank.number());
            let failures = entry.failures.entry(name).or_default();
            *failures = failures.saturating_add(list.failures);
            // The limits of a BTL's rails add up.
            let rails = rank.now.samples().filter(|it| it.metric.name == SENT_BYTES && it.labels[0] == *btl);
            entry.limit = list.limit / rails.count().max(1) as u64;
            entry.peers.extend(rank.now.events().iter().rev().find_map(|event| match event.happening {
                Happening::Refused { list, peer } if list.name() == name => Some(peer),
                _ => None,
            }));
        }
    }
    btls.into_iter().map(|(btl, Exhaustion { ranks, failures, limit, peers })| {
        let ranks = Vec::from_iter(ranks);
        let lists = failures.iter().map(|(name, &count)| format!("{} by the {name} list", amount(count, "refusal")));
        let parked = ranks.iter().map(|rank| job.ranks[rank].now.total(BACKLOG, &[])).fold(0, u64::saturating_add);
        let text = plain(&format!(
            "{} run out of {btl} fragments ({}){}. Raise btl_{btl}_free_list_max from {limit}, or have {} call \
             MPI sooner.",
            subject(&ranks, "has", "have"),
            lists.collect::<Vec<_>>().join(", "),
            if parked > 0 { format!(", with {} parked now", amount(parked, "operation")) } else { String::new() },
            if peers.len() == 1 { text::ranks(&Vec::from_iter(peers)) } else { "the receivers".into() },
        ));
        Finding { kind: Kind::ExhaustedList, ranks, text }
    })
}
