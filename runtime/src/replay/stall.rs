//! What a replay does when a rank waits. Alone, the rank is fed from the logs of those that it waits for.
//! In a whole job, ranks that wait long tell rank 0, which ends the job once all of them do.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use limpid_btl::{Framework, Peer, Tag};
use limpid_pml::log::Feed;
use limpid_telemetry::{Awaited, Note, lock};

use crate::outcome::HALTED;
use crate::process::Process;
use crate::wait::{Call, Inquiry};

/// A rank's account of its wait.
const REPORT: Tag = Tag::new(Framework::Pml, Tag::PER_FRAMEWORK - 1);
/// Time is counted in ticks that the rank was awake for, so that stopping the job for a while changes nothing.
const TICK: Duration = Duration::from_millis(100);
/// A report holds for this many ticks. It is well below the least patience, so that one cannot outlast the
/// message that ends its wait.
const FRESH: u64 = 4;
const RANKS_SHOWN: usize = 16;
const LONGEST_REPORT: usize = 400;

pub(crate) enum Replay {
    Alone(Box<Mutex<Feed>>),
    Together(Arc<Mutex<Watch>>),
}

pub(crate) struct Watch {
    patience: u64,
    ticks: u64,
    ticked: Instant,
    /// The start of the rank's wait and the protocol's steps, and the tick since which they have been so.
    still: Option<((Instant, u64), u64)>,
    /// At rank 0: each rank's last report, and the tick at which it came.
    reports: BTreeMap<Peer, (u64, String)>,
}

impl Replay {
    pub(super) fn together(process: &Process, patience: Duration) -> Self {
        let patience = patience.div_duration_f64(TICK) as u64;
        let watch =
            Watch { patience, ticks: 0, ticked: Instant::now(), still: None, reports: BTreeMap::new() };
        let watch = Arc::new(Mutex::new(watch));
        let shared = watch.clone();
        let hear = move |from, report: &[u8], _: &mut _| {
            let mut watch = lock(&shared);
            let heard = (watch.ticks, String::from_utf8_lossy(report).into());
            watch.reports.insert(from, heard);
        };
        process.pml().register(REPORT, Box::new(hear)).expect("the tag is the replay's own");
        Self::Together(watch)
    }

    /// Whether [`attend`](Self::attend) has anything to do.
    pub fn is_due(&self, now: Instant) -> bool {
        match self {
            Self::Alone(_) => true,
            Self::Together(watch) => now.saturating_duration_since(lock(watch).ticked) >= TICK,
        }
    }

    /// The rank has waited in `call` since `start`. Says whether it has been given a message.
    pub fn attend(&self, process: &Process, (call, start): (Call, Instant), inquiry: &Inquiry) -> bool {
        match self {
            Self::Alone(feed) => feed_awaited(process, &mut lock(feed), call, inquiry),
            Self::Together(watch) => {
                tick(process, watch, (call, start), inquiry);
                false
            }
        }
    }
}

/// The ranks whose messages the wait is for. `None` if that could be any.
fn senders(inquiry: &Inquiry) -> Option<Vec<u32>> {
    let mut senders = Vec::new();
    for awaited in &inquiry.awaited {
        match awaited {
            Awaited::Receive { from, .. } | Awaited::Probe { from, .. } => senders.push((*from)?),
            Awaited::Collective { peers, .. } => {
                senders.extend(Some(peers).filter(|peers| !peers.is_empty())?)
            }
            _ => {}
        }
    }
    Some(senders)
}

fn account(process: &Process, call: Call, inquiry: &Inquiry) -> String {
    process.pml().protocol().situation(match senders(inquiry).as_deref() {
        Some([first, ..]) => format!("waits for rank {first} in {call}"),
        _ => format!("waits in {call}"),
    })
}

/// Reads only as far ahead in each log as the wait needs, so that memory stays flat.
fn feed_awaited(process: &Process, feed: &mut Feed, call: Call, inquiry: &Inquiry) -> bool {
    if inquiry.awaited.is_empty() {
        return false;
    }
    let mut has_fed = false;
    let senders = senders(inquiry).unwrap_or_else(|| (0..process.job.size() as u32).collect());
    // An inquiry walks all the wait's requests, so one that leaves out many must bring many.
    let each = 1 + inquiry.omitted as usize / senders.len().max(Note::MOST);
    for sender in senders.into_iter().flat_map(|sender| std::iter::repeat_n(sender, each)) {
        match feed.next(Peer(sender)) {
            Ok(Some((arrival, payload))) => {
                process.pml().feed(arrival, payload);
                has_fed = true;
            }
            Ok(None) => {}
            Err(error) => process.abort(1, &format!("cannot replay any further: {error}")),
        }
    }
    if !has_fed {
        let account = account(process, call, inquiry);
        process
            .abort(1, &format!("the replay can go no further: no log has what the rank needs. It {account}"));
    }
    true
}

fn tick(process: &Process, watch: &Mutex<Watch>, (call, start): (Call, Instant), inquiry: &Inquiry) {
    let is_moving = |awaited: &Awaited| matches!(awaited, Awaited::Transfer { .. });
    let is_blocked = (call == HALTED || !inquiry.awaited.is_empty())
        && !inquiry.awaited.iter().any(is_moving)
        && !process.pml().has_any_backlog();
    let state = (start, process.pml().protocol().steps());
    let ticks = {
        let mut watch = lock(watch);
        (watch.ticks, watch.ticked) = (watch.ticks + 1, Instant::now());
        let since =
            watch.still.filter(|still| still.0 == state && is_blocked).map_or(watch.ticks, |still| still.1);
        watch.still = Some((state, since));
        if watch.ticks - since < watch.patience {
            return;
        }
        watch.ticks
    };
    let (account, first) = (account(process, call, inquiry), Peer(0));
    if process.job.me != first {
        let mut pml = process.pml();
        let room = pml.active_limit(first).unwrap_or(0).min(LONGEST_REPORT);
        // A rank that cannot reach rank 0 has a fault, which the wait reports.
        let _ = pml.send_active(first, REPORT, &[&account.as_bytes()[..account.floor_char_boundary(room)]]);
        return pml.flush();
    }
    let mut watch = lock(watch);
    watch.reports.insert(first, (ticks, account));
    watch.reports.retain(|_, report| ticks - report.0 <= FRESH);
    if watch.reports.len() == process.job.size() {
        let lines =
            watch.reports.iter().take(RANKS_SHOWN).map(|(rank, report)| format!("\n  {rank} {}", report.1));
        process.abort(1, &format!("the replay can go no further:{}", lines.collect::<String>()));
    }
}
