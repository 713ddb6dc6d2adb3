//! Counters that outlive jobs, made by adding up what each page gained since it was last read.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use crate::catalogue::NODE_SUMS;
use crate::directory::LINGER;
use crate::series::{Key, Table};
use crate::{Process, Snapshot};

/// A series must be there before its first job, so the BTLs are named here and not learnt from pages.
const BTLS: [&str; 4] = ["self", "sm", "tcp", "ofi"];

/// By the place in `NODE_SUMS` and the BTL.
type Counts = BTreeMap<(usize, Option<usize>), u64>;

pub(crate) struct Lifetime {
    totals: Counts,
    pages: HashMap<Process, (Instant, Counts)>,
    /// The time of the last update, in nanoseconds since the epoch.
    updated: u64,
    btls: [[String; 1]; BTLS.len()],
}

impl Lifetime {
    /// Starts from zero. What `snapshots` have counted may have been exposed by an earlier exporter.
    pub fn new(snapshots: &[Snapshot]) -> Lifetime {
        let btls = BTLS.map(|btl| [btl.into()]);
        let mut lifetime = Lifetime { totals: Counts::new(), pages: HashMap::new(), updated: 0, btls };
        lifetime.update(snapshots);
        lifetime.totals.clear();
        lifetime
    }

    pub fn update(&mut self, snapshots: &[Snapshot]) {
        let now = Instant::now();
        let updated = std::mem::replace(&mut self.updated, crate::layout::now());
        for snapshot in snapshots.iter().filter(|snapshot| !snapshot.process.is_summary()) {
            // A job's next step brings back the pages of its earlier ones, which were counted and forgotten.
            let is_back = Duration::from_nanos(updated.saturating_sub(snapshot.process.started)) >= LINGER;
            let first = || (now, if is_back { counts(snapshot) } else { Counts::new() });
            let (seen, before) = self.pages.entry(snapshot.process.clone()).or_insert_with(first);
            *seen = now;
            for (series, count) in counts(snapshot) {
                let (before, total) =
                    (before.entry(series).or_default(), self.totals.entry(series).or_default());
                *total = total.wrapping_add(count.saturating_sub(*before));
                *before = count.max(*before);
            }
        }
        // A page that was missed once must not be counted again from zero.
        self.pages.retain(|_, (seen, _)| now - *seen < LINGER);
    }

    pub fn add_to<'a>(&'a self, table: &mut Table<'a>) {
        for (index, sum) in NODE_SUMS.iter().enumerate() {
            let total = |btl| [self.totals.get(&(index, btl)).copied().unwrap_or(0)];
            if sum.metric.labels.is_empty() {
                table.add(&sum.metric, Key::default(), &total(None));
                continue;
            }
            for (btl, labels) in self.btls.iter().enumerate() {
                table.add(&sum.metric, Key { labels, ..Key::default() }, &total(Some(btl)));
            }
        }
    }
}

fn counts(snapshot: &Snapshot) -> Counts {
    let mut counts = Counts::new();
    for sample in snapshot.samples().filter(|sample| sample.value() > 0) {
        for (index, sum) in NODE_SUMS.iter().enumerate().filter(|(_, sum)| sum.of == sample.metric.name) {
            let btl = sum.metric.labels.first().and_then(|label| sample.label(label));
            let count = counts.entry((index, BTLS.iter().position(|&name| Some(name) == btl))).or_default();
            *count = count.saturating_add(sample.value());
        }
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Recorder;

    #[test]
    fn a_page_that_comes_back_after_it_was_forgotten_is_not_counted_again() {
        let recorder = Recorder::private(2);
        recorder.rail("sm", "0").sent(1, 100);
        let total_if_started = |ago: Duration| {
            let (mut lifetime, mut page) = (Lifetime::new(&[]), recorder.snapshot());
            page.process.started = crate::layout::now() - ago.as_nanos() as u64;
            lifetime.update(&[page]);
            lifetime.totals.values().sum::<u64>()
        };
        assert_eq!([Duration::ZERO, 2 * LINGER].map(total_if_started), [100, 0]);
    }
}
