//! From ranks' snapshots to the series that are exposed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::str::FromStr;

use crate::catalogue::{self, BLOCKED, BUCKETS, LISTS_AT_LIMIT, RANK_SUMS, RANKS};
use crate::layout::add_words;
use crate::{Kind, Metric, Snapshot, State, Unit};

/// How finely a job's series are split.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    /// Summed over the node's ranks, apart from the few `limpid_rank_` series.
    #[default]
    Node,
    /// Each has a `rank` label.
    Rank,
}

impl FromStr for Detail {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "node" => Ok(Detail::Node),
            "rank" => Ok(Detail::Rank),
            _ => Err("the detail is either `node` or `rank`"),
        }
    }
}

/// What tells one series of a metric from the others.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key<'a> {
    pub job: Option<&'a str>,
    pub rank: Option<u32>,
    /// The values of the metric's first labels.
    pub labels: &'a [String],
    pub state: Option<&'static str>,
}

/// One line of the exposition.
pub(crate) struct Line<'a> {
    /// Follows the name, in the parts of a histogram.
    pub suffix: Option<&'static str>,
    pub labels: &'a [(&'static str, String)],
    pub bound: Option<String>,
    pub value: Value,
}

pub(crate) enum Value {
    Whole(u64),
    Seconds(f64),
}

#[derive(Default)]
pub(crate) struct Table<'a> {
    /// Metrics are statics, so an address names one, and is cheaper to hash than its name.
    metrics: HashMap<*const Metric, BTreeMap<Key<'a>, Vec<u64>>>,
}

/// Each job's steps that run, or else the last to start.
fn present_steps(snapshots: &[Snapshot]) -> HashSet<(&String, &String)> {
    let standing = |it: &Snapshot| (it.state == State::Running, !it.process.is_summary(), it.process.started);
    let mut last = HashMap::new();
    for snapshot in snapshots {
        let best = last.entry(&snapshot.process.job).or_insert(snapshot);
        *best = std::cmp::max_by_key(*best, snapshot, |it| standing(it));
    }
    let running = snapshots.iter().filter(|it| it.state == State::Running);
    running.chain(last.into_values()).map(|it| (&it.process.job, &it.process.step)).collect()
}

impl<'a> Table<'a> {
    pub fn of(snapshots: &'a [Snapshot], detail: Detail) -> Table<'a> {
        let mut table = Table::default();
        let present = present_steps(snapshots);
        for snapshot in snapshots {
            let job = Key { job: Some(&snapshot.process.job), ..Key::default() };
            let rank = Key { rank: Some(snapshot.process.rank), ..job };
            let usual = if detail == Detail::Rank { rank } else { job };
            let running = snapshot.state == State::Running;
            // What an earlier step held at its end says nothing of the job.
            let is_past = !present.contains(&(&snapshot.process.job, &snapshot.process.step));

            for sample in snapshot.samples().filter(|it| !is_past || it.metric.kind != Kind::Gauge) {
                table.add(sample.metric, Key { labels: sample.labels, ..usual }, sample.words);
                for sum in RANK_SUMS.iter().filter(|sum| sum.of == sample.metric.name) {
                    table.add(&sum.metric, rank, sample.words);
                }
            }
            for list in snapshot.lists() {
                let at_limit = running && list.limit > 0 && list.size >= list.limit;
                table.add(&LISTS_AT_LIMIT, Key { labels: list.labels, ..usual }, &[at_limit.into()]);
            }
            for state in State::ALL {
                let key = Key { state: Some(state.name()), ..job };
                table.add(&RANKS, key, &[(snapshot.state == state && !snapshot.process.is_summary()).into()]);
            }
            let since = snapshot.blocked_since().filter(|_| running);
            table.add(&BLOCKED, rank, &[since.map_or(0, |since| snapshot.taken.saturating_sub(since))]);
        }
        table
    }

    pub fn add(&mut self, metric: &'static Metric, key: Key<'a>, words: &[u64]) {
        add_words(self.metrics.entry(metric).or_default().entry(key).or_default(), words);
    }

    /// The metrics that have a series, in the catalogue's order.
    pub fn metrics(&self) -> impl Iterator<Item = &'static Metric> {
        catalogue::all().filter(|&metric| self.metrics.contains_key(&std::ptr::from_ref(metric)))
    }

    pub fn lines(&self, metric: &'static Metric, mut take: impl FnMut(Line<'_>)) {
        let unit = metric.unit();
        for (key, words) in self.metrics.get(&std::ptr::from_ref(metric)).into_iter().flatten() {
            let mut labels = Vec::from_iter(key.job.map(|job| ("mpi_job", job.to_owned())));
            labels.extend(metric.labels.iter().copied().zip(key.labels.iter().cloned()));
            labels.extend(key.state.map(|state| ("state", state.to_owned())));
            labels.extend(key.rank.map(|rank| ("rank", rank.to_string())));
            let mut line = |suffix, bound, value| take(Line { suffix, labels: &labels, bound, value });

            let Some((&last, buckets)) = words.split_last() else { continue };
            let value =
                if unit == Unit::Seconds { Value::Seconds(seconds(last)) } else { Value::Whole(last) };
            if metric.kind != Kind::Histogram {
                line(None, None, value);
                continue;
            }
            let bounds = BUCKETS.iter().map(|&bound| seconds(bound).to_string()).chain(["+Inf".into()]);
            let mut count = 0_u64;
            for (bound, &bucket) in bounds.zip(buckets) {
                count = count.saturating_add(bucket);
                line(Some("bucket"), Some(bound), Value::Whole(count));
            }
            line(Some("sum"), None, value);
            line(Some("count"), None, Value::Whole(count));
        }
    }
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}
