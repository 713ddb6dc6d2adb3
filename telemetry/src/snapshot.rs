//! A page's content at one moment. The words may be anything, so nothing in them is trusted.

use std::mem::offset_of;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::catalogue::{FreeList, METRICS, Pml, Rail};
use crate::layout::*;
use crate::metric::Group;
use crate::{Event, Kind, Metric, Note};

/// Who wrote a page.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    pub job: String,
    pub step: String,
    pub rank: u32,
    pub size: u32,
    pub pid: u32,
    pub host: String,
    pub program: String,
    /// Nanoseconds since the epoch.
    pub started: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Finalized,
    /// Gone without finalizing.
    Dead,
}

impl State {
    pub const ALL: [State; 3] = [State::Running, State::Finalized, State::Dead];

    pub const fn name(self) -> &'static str {
        match self {
            State::Running => "running",
            State::Finalized => "finalized",
            State::Dead => "dead",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("its rank has not written it yet")]
    Blank,
    #[error("another version of Limpid wrote it")]
    OtherVersion,
    #[error("it is damaged")]
    Damaged,
}

/// One series of one rank.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    pub metric: &'static Metric,
    /// The values of `metric.labels`.
    pub labels: &'a [String],
    pub(crate) words: &'a [u64],
}

impl<'a> Sample<'a> {
    /// The value, or a histogram's sum. Times are in nanoseconds.
    pub fn value(&self) -> u64 {
        self.words[self.words.len() - 1]
    }

    /// A histogram's count in each bucket; not cumulative.
    pub fn buckets(&self) -> &'a [u64] {
        &self.words[..self.words.len() - 1]
    }

    pub fn label(&self, name: &str) -> Option<&'a str> {
        Some(&self.labels[self.metric.labels.iter().position(|label| *label == name)?])
    }
}

/// How one rank uses one free list.
#[derive(Clone, Copy, Debug)]
pub struct ListUse<'a> {
    /// The BTL's name and the list's.
    pub labels: &'a [String],
    pub failures: u64,
    pub size: u64,
    pub in_use: u64,
    pub limit: u64,
}

#[derive(Clone, Debug)]
struct Block {
    group: usize,
    labels: Vec<String>,
    cells: Range<usize>,
    row: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub process: Process,
    pub state: State,
    /// When it was taken, in nanoseconds since the epoch on the rank's node.
    pub taken: u64,
    /// A signal or a debugger has stopped the rank. Only [`Reader::look`](crate::Reader::look) finds this out.
    pub stopped: bool,
    words: Vec<u64>,
    blocks: Vec<Block>,
}

impl Snapshot {
    /// Reads a copy of a page. `locked` says that its rank still holds the lock.
    pub(crate) fn decode(mut words: Vec<u64>, locked: bool) -> Result<Snapshot, Unreadable> {
        match words[..] {
            [] | [0, ..] => return Err(Unreadable::Blank),
            [MAGIC_VALUE, VERSION_VALUE, used, ..] if (BLOCKS..=words.len()).contains(&(used as usize)) => {
                words.truncate(used as usize);
            }
            [MAGIC_VALUE, version, ..] if version != VERSION_VALUE => return Err(Unreadable::OtherVersion),
            _ => return Err(Unreadable::Damaged),
        }
        let (process, _) = decode_blob::<Process>(&words[PROCESS]).ok_or(Unreadable::Damaged)?;
        let blocks = blocks(&words).filter(|_| process.rank < process.size).ok_or(Unreadable::Damaged)?;
        // Sending costs one store less for leaving this sum to readers.
        for block in blocks.iter().filter(|block| block.group == Rail::NUMBER) {
            words[block.cells.start] = sum(words[block.row.clone()].iter().copied());
        }
        let state = match words[STATE] {
            FINALIZED => State::Finalized,
            _ if locked => State::Running,
            _ => State::Dead,
        };
        Ok(Snapshot { process, state, taken: now(), stopped: false, words, blocks })
    }

    /// Snapshots as they travel from an exporter to `limpid why` on another node.
    pub fn pack(snapshots: &[Snapshot]) -> Vec<u8> {
        let pages: Vec<_> = snapshots.iter().map(|it| (&it.words, it.state, it.taken, it.stopped)).collect();
        postcard::to_vec(&pages).expect("these types always serialise")
    }

    pub fn unpack(bytes: &[u8]) -> Result<Vec<Snapshot>, Unreadable> {
        let pages: Vec<(Vec<u64>, State, u64, bool)> =
            postcard::from_bytes(bytes).map_err(|_| Unreadable::Damaged)?;
        let decode = |(words, state, taken, stopped)| {
            Ok(Snapshot { taken, stopped, ..Snapshot::decode(words, state == State::Running)? })
        };
        pages.into_iter().map(decode).collect()
    }

    pub fn samples(&self) -> impl Iterator<Item = Sample<'_>> {
        self.blocks().flat_map(|(.., samples)| samples)
    }

    /// The group, the labels and the samples of each block.
    pub(crate) fn blocks(
        &self,
    ) -> impl Iterator<Item = (usize, &[String], impl Iterator<Item = Sample<'_>>)> {
        self.blocks.iter().map(|block| {
            let samples = METRICS[block.group].iter().scan(block.cells.start, |start, metric| {
                let words = &self.words[*start..][..metric.kind.words()];
                *start += words.len();
                Some(Sample { metric, labels: &block.labels, words })
            });
            (block.group, &block.labels[..], samples)
        })
    }

    /// The sum of a metric's series that have these labels. Times are in nanoseconds. A histogram gives its
    /// count, or with `_sum` after its name, its sum.
    ///
    /// # Panics
    /// If no page keeps a metric of that name.
    pub fn total(&self, metric: &str, labels: &[(&str, &str)]) -> u64 {
        let name = metric.trim_suffix("_sum").trim_suffix("_count");
        assert!(crate::catalogue::recorded().any(|metric| metric.name == name), "no metric is named {name}");
        let wanted = self.samples().filter(|sample| {
            sample.metric.name == name && labels.iter().all(|&(key, value)| sample.label(key) == Some(value))
        });
        sum(wanted.map(|sample| match sample.metric.kind {
            Kind::Histogram if !metric.ends_with("_sum") => sum(sample.buckets().iter().copied()),
            _ => sample.value(),
        }))
    }

    fn rows<G: Group>(&self) -> impl Iterator<Item = &[u64]> {
        let blocks = self.blocks.iter().filter(|block| block.group == G::NUMBER);
        blocks.map(|block| &self.words[block.row.clone()])
    }

    /// Payload bytes sent to each rank. In a job of over 1,024 ranks, peers are taken modulo 1,024.
    pub fn traffic(&self) -> Vec<u64> {
        let columns = self.process.size.min(MAX_COLUMNS) as usize;
        (0..columns).map(|peer| sum(self.rows::<Rail>().filter_map(|row| row.get(peer).copied()))).collect()
    }

    /// Senders, and the memory that their unexpected messages hold here.
    pub fn unexpected_shares(&self) -> impl Iterator<Item = (u32, u64)> {
        let words = self.rows::<Pml>().flatten();
        let shares = words.map(|word| ((word >> SHARE_BITS) as u32, word & ((1 << SHARE_BITS) - 1)));
        shares.filter(|&(_, bytes)| bytes > 0)
    }

    pub fn lists(&self) -> impl Iterator<Item = ListUse<'_>> {
        self.blocks.iter().filter(|block| block.group == FreeList::NUMBER).map(|block| {
            let cell = |offset: usize| self.words[block.cells.start + offset / 8];
            ListUse {
                labels: &block.labels,
                failures: cell(offset_of!(FreeList, failures)),
                size: cell(offset_of!(FreeList, size)),
                in_use: cell(offset_of!(FreeList, in_use)),
                limit: cell(offset_of!(FreeList, limit)),
            }
        })
    }

    /// When the wait that the rank is in began, if it has grown long. This tells one wait from the next.
    pub fn blocked_since(&self) -> Option<u64> {
        // Time stands still for a rank that is stopped or dead.
        let is_awake = self.state == State::Running && !self.stopped;
        let has_lapsed = is_awake && (1..self.taken).contains(&self.words[NOTE_LAPSES]);
        Some(self.words[BLOCKED_SINCE]).filter(|&since| since != 0 && !has_lapsed)
    }

    /// Rises each time that a blocked rank looks for messages in vain and says so again.
    pub fn pulse(&self) -> u64 {
        self.words[NOTE_COUNT]
    }

    /// The time from `moment`, in nanoseconds since the epoch, to this snapshot.
    pub fn age(&self, moment: u64) -> Duration {
        Duration::from_nanos(self.taken.saturating_sub(moment))
    }

    /// What the rank is blocked on, or was when it died.
    pub fn note(&self) -> Option<Note> {
        let age = self.age(self.blocked_since()?);
        decode_blob(&self.words[NOTE]).map(|(note, _)| Note { age, ..note })
    }

    /// The rank's last events, oldest first.
    pub fn events(&self) -> Vec<Event> {
        let count = self.words[EVENT_COUNT];
        let mut events: Vec<_> = (count.saturating_sub(EVENT_SLOTS as u64)..count)
            .filter_map(|number| {
                let slot = &self.words[EVENTS][number as usize % EVENT_SLOTS * EVENT_WORDS..];
                let happening = postcard::from_bytes(bytemuck::cast_slice(&slot[1..4])).ok()?;
                Some(Event { age: self.age(slot[0]), happening, times: slot[4] })
            })
            .collect();
        events.sort_by_key(|event| std::cmp::Reverse(event.age));
        events
    }
}

fn blocks(words: &[u64]) -> Option<Vec<Block>> {
    let mut blocks = Vec::new();
    let mut rest = &words[BLOCKS..];
    while let Some((&head, tail)) = rest.split_first() {
        let (group, length) = ((head >> 32) as usize, head as u32 as usize);
        let metrics = METRICS.get(group)?;
        let (labels, tail) = decode_blob::<Vec<String>>(tail)?;
        let cells: usize = metrics.iter().map(|metric| metric.kind.words()).sum();
        if labels.len() != metrics[0].labels.len() || length < cells {
            return None;
        }
        let start = words.len() - tail.len();
        rest = tail.get(length..)?;
        blocks.push(Block { group, labels, cells: start..start + cells, row: start + cells..start + length });
    }
    Some(blocks)
}

fn sum(values: impl Iterator<Item = u64>) -> u64 {
    values.fold(0, u64::saturating_add)
}
