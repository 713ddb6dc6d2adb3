//! A job's course, in memory that does not grow with its length.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use limpid_telemetry::Snapshot;

use crate::observe::findings::{self, Finding, Kind};
use crate::observe::job::*;

const MOST_POINTS: usize = 256;
const FIRST_INTERVAL: Duration = Duration::from_millis(50);
/// The shortest time between the two looks from which findings are drawn.
const WATCH: Duration = Duration::from_millis(800);

/// The job's totals at one moment, by the plot and the line in it.
struct Point {
    seconds: f64,
    totals: BTreeMap<(&'static str, String), f64>,
}

/// One line of a plot: its name, and its times and values.
pub type Curve = (String, Vec<(f64, f64)>);

/// The metrics that are followed, and the label that splits each into lines.
const FOLLOWED: [(&str, Option<&str>); 6] = [
    (SENT_BYTES, Some("btl")),
    (SENT_MESSAGES, Some("btl")),
    (FALLBACKS, Some("action")),
    (WAITED, None),
    (BACKLOG, None),
    (UNEXPECTED_BYTES, None),
];

pub struct Timeline {
    start: Instant,
    interval: Duration,
    points: Vec<Point>,
    judged: (Instant, Vec<Snapshot>),
    /// The last findings of each kind while the job ran, and when they were made.
    pub findings: BTreeMap<Kind, (Duration, Vec<Finding>)>,
}

impl Timeline {
    pub fn new() -> Timeline {
        let (start, origin) = (Instant::now(), Point { seconds: 0.0, totals: BTreeMap::new() });
        let judged = (start, Vec::new());
        Timeline { start, interval: FIRST_INTERVAL, points: vec![origin], judged, findings: BTreeMap::new() }
    }

    pub fn interval(&self) -> Duration {
        self.interval
    }

    pub fn add(&mut self, snapshots: &[Snapshot]) {
        if self.points.len() == MOST_POINTS {
            self.points = std::mem::take(&mut self.points).into_iter().step_by(2).collect();
            self.interval *= 2;
        }
        let mut totals = BTreeMap::new();
        for sample in snapshots.iter().flat_map(Snapshot::samples) {
            for (metric, label) in FOLLOWED.into_iter().filter(|(metric, _)| *metric == sample.metric.name) {
                let line = label.and_then(|label| sample.label(label)).unwrap_or_default();
                *totals.entry((metric, line.to_owned())).or_default() += sample.value() as f64;
            }
        }
        self.points.push(Point { seconds: self.start.elapsed().as_secs_f64(), totals });

        if self.judged.0.elapsed() >= WATCH {
            let jobs = Job::all(&self.judged.1, snapshots);
            let found = jobs.iter().find(|job| job.is_running()).map_or_default(findings::find);
            for alike in found.chunk_by(|a, b| a.kind == b.kind) {
                self.findings.insert(alike[0].kind, (self.start.elapsed(), alike.to_vec()));
            }
            self.judged = (Instant::now(), snapshots.to_vec());
        }
    }

    pub fn seconds(&self) -> f64 {
        self.points.last().map_or(0.0, |point| point.seconds)
    }

    /// The lines of a gauge that ever left zero.
    pub fn levels(&self, metric: &'static str) -> Vec<Curve> {
        let lines = self.points.iter().flat_map(|point| &point.totals);
        let lines = lines.filter(|&(key, &value)| key.0 == metric && value > 0.0).map(|(key, _)| key);
        let curve = |key: &(&'static str, String)| {
            let value = |point: &Point| (point.seconds, point.totals.get(key).copied().unwrap_or(0.0));
            (key.1.clone(), self.points.iter().map(value).collect())
        };
        lines.collect::<std::collections::BTreeSet<_>>().into_iter().map(curve).collect()
    }

    /// The lines of a counter as steps, each at its rate from one point to the next.
    pub fn rates(&self, metric: &'static str) -> Vec<Curve> {
        let step = |&[(from, before), (to, after)]: &[(f64, f64); 2]| {
            let rate = (after - before).max(0.0) / (to - from).max(1e-3);
            [(from, rate), (to, rate)]
        };
        let steps = |(name, points): Curve| (name, points.array_windows().flat_map(step).collect());
        self.levels(metric).into_iter().map(steps).collect()
    }
}
