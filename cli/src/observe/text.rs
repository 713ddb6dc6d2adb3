//! Figures, ranks and waits in words.

use std::fmt::Write;
use std::time::Duration;

use limpid_telemetry::{Awaited, Communicator, Note, SendState, State, Until};

use super::job::Rank;

/// Users' text, with nothing left in it that a terminal would act on.
pub fn plain(text: &str) -> String {
    let mut shown = String::new();
    for letter in text.chars() {
        match letter {
            '"' | '\'' | '\\' => shown.push(letter),
            // Only the start of a string has its accents and vowel signs escaped.
            _ => shown.extend(format!(" {letter}").escape_debug().skip(1)),
        }
    }
    shown
}

pub fn bytes(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

pub fn count(count: f64) -> String {
    match count {
        1e9.. => format!("{:.1} G", count / 1e9),
        1e6.. => format!("{:.1} M", count / 1e6),
        1e4.. => format!("{:.1} k", count / 1e3),
        // An empty sum is minus zero.
        _ => format!("{:.0}", count.abs()),
    }
}

/// Such as `1 rank` or `2 ranks`.
pub fn amount(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn time(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        1..120 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// Such as `rank 3` or `ranks 0-2, 5`.
pub fn ranks(numbers: &[u32]) -> String {
    const MOST_RUNS: usize = 12;
    let mut text = String::from(if numbers.len() == 1 { "rank" } else { "ranks" });
    let mut runs = numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b));
    for (index, run) in runs.by_ref().take(MOST_RUNS).enumerate() {
        let _ = write!(text, "{} {}", if index == 0 { "" } else { "," }, run[0]);
        if let [_, .., last] = run {
            let _ = write!(text, "-{last}");
        }
    }
    match runs.flatten().count() {
        0 => text,
        more => format!("{text} and {more} more"),
    }
}

/// The ranks as the subject of a verb, such as `rank 3 waits`.
pub fn subject(numbers: &[u32], one: &str, several: &str) -> String {
    format!("{} {}", ranks(numbers), if numbers.len() == 1 { one } else { several })
}

pub fn communicator(communicator: &Communicator) -> String {
    match &*communicator.name {
        "" => format!("the communicator with context {}", communicator.context),
        name => plain(name),
    }
}

pub fn tag(tag: Option<i32>) -> String {
    tag.map_or("any tag".into(), |tag| format!("tag {tag}"))
}

/// What a rank is doing, without the time that it has taken. With `relative`, peers are given as offsets, so
/// that the ranks of a ring or a grid read alike.
pub fn activity(rank: &Rank, relative: bool) -> String {
    let wait = rank.note.as_ref().map(|note| wait(note, relative.then_some(rank.number())));
    match (rank.now.state, rank.now.stopped, wait) {
        (State::Finalized, ..) => "finalized".into(),
        (State::Dead, _, None) => "dead".into(),
        (State::Dead, _, Some(wait)) => format!("died in {wait}"),
        (_, true, None) => "stopped".into(),
        (_, true, Some(wait)) => format!("stopped in {wait}"),
        (_, _, Some(wait)) => format!("in {wait}"),
        _ => "running".into(),
    }
}

fn wait(note: &Note, origin: Option<u32>) -> String {
    const MOST_SHOWN: usize = 3;
    let mut parts: Vec<_> = note.awaited.iter().map(|item| awaited(item, origin)).collect();
    parts.dedup();
    let more = note.omitted as usize + parts.len().saturating_sub(MOST_SHOWN);
    parts.truncate(MOST_SHOWN);
    parts.extend((more > 0).then(|| format!("{more} more")));
    let joint = if note.until == Until::All { "; and " } else { "; or " };
    format!("{}{}{}", plain(&note.call), if parts.is_empty() { "" } else { ": " }, parts.join(joint))
}

fn awaited(awaited: &Awaited, origin: Option<u32>) -> String {
    let peer = |peer: u32| match origin {
        Some(origin) => format!("its rank {:+}", i64::from(peer) - i64::from(origin)),
        None => format!("rank {peer}"),
    };
    let peers = |peers: &[u32]| match peers {
        [] => String::new(),
        [one] => format!(", waiting for {}", peer(*one)),
        _ => format!(", waiting for {}", ranks(peers)),
    };
    match awaited {
        Awaited::Receive { from, tag: wanted, communicator: on }
        | Awaited::Probe { from, tag: wanted, communicator: on } => {
            let verb = if matches!(awaited, Awaited::Probe { .. }) { "probe" } else { "receive" };
            format!(
                "{verb} from {}, {}, on {}",
                from.map_or("any rank".into(), peer),
                tag(*wanted),
                communicator(on)
            )
        }
        Awaited::Send { to, tag, communicator: on, state } => {
            let state = match state {
                SendState::Unmatched => "no receive has matched it",
                SendState::Lent => "the receiver has not matched it, or has not waited or tested since",
                SendState::NoCredit => "the receiver's unexpected budget is spent",
                SendState::Parked => "parked for want of a fragment",
            };
            format!("send to {}, tag {tag}, on {} ({state})", peer(*to), communicator(on))
        }
        Awaited::Transfer { peer: with } => format!("a matched message moving to or from {}", peer(*with)),
        // Whom each rank waits for next is the algorithm's affair, and would set like ranks apart.
        Awaited::Collective { communicator: on, .. } => format!("collective on {}", communicator(on)),
        Awaited::Lock { window, target, holder } => {
            let holder = holder.map_or_default(|holder| format!(", held by {}", peer(holder)));
            format!("lock of {} in {}{holder}", peer(*target), self::window(window))
        }
        Awaited::Epoch { window, peers: absent } => {
            format!("epoch of {}{}", self::window(window), peers(absent))
        }
    }
}

pub fn window(window: &Communicator) -> String {
    match &*window.name {
        "" => format!("the window with context {}", window.context),
        name => format!("window {}", plain(name)),
    }
}
