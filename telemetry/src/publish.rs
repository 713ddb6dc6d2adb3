//! A rank's series in its host's `metrics` recorder.

use crate::series::{Table, Value};
use crate::{Detail, Kind, Recorder};

impl Recorder {
    /// Sets this rank's series, with their present values, in the `metrics` recorder that the host installed.
    /// The facade's counters are whole numbers, so times go in as gauges; a histogram goes in as its parts.
    pub fn publish(&self) {
        let snapshots = [self.snapshot()];
        let table = Table::of(&snapshots, Detail::Rank);
        for metric in table.metrics() {
            table.lines(metric, |line| {
                let name =
                    line.suffix.map_or(metric.name.into(), |suffix| format!("{}_{suffix}", metric.name));
                let labels: Vec<_> =
                    line.labels.iter().cloned().chain(line.bound.map(|it| ("le", it))).collect();
                let value = match line.value {
                    Value::Whole(value) if metric.kind != Kind::Gauge => {
                        metrics::describe_counter!(name.clone(), metric.help);
                        return metrics::counter!(name, &labels).absolute(value);
                    }
                    Value::Whole(value) => value as f64,
                    Value::Seconds(value) => value,
                };
                metrics::describe_gauge!(name.clone(), metric.help);
                metrics::gauge!(name, &labels).set(value);
            });
        }
    }
}
