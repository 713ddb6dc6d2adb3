//! Pages as Prometheus text.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use metrics::Label;
use metrics_exporter_prometheus::LabelSet;
use metrics_exporter_prometheus::formatting::{write_help_line, write_metric_line, write_type_line};

use crate::catalogue::{NODE_JOBS, NODE_UNREADABLE};
use crate::lifetime::Lifetime;
use crate::series::{Key, Table, Value};
use crate::{Detail, Reader, Snapshot, State, lock, replace_file};

/// What an endpoint or a metrics file shows.
pub struct Exposition {
    detail: Detail,
    source: Mutex<Source>,
}

struct Source {
    reader: Reader,
    lifetime: Option<Lifetime>,
}

impl Exposition {
    /// One job's series on this node.
    pub fn of_job(job: &str, detail: Detail) -> Exposition {
        Exposition { detail, source: Source { reader: Reader::of_job(job), lifetime: None }.into() }
    }

    /// The jobs that `reader` finds, and the `limpid_node_` series. These miss a job unless
    /// [`Exposition::text`] is called within [`SHORTEST_STAY`](crate::directory::SHORTEST_STAY) of its end.
    pub fn of_node(mut reader: Reader, detail: Detail) -> Exposition {
        let lifetime = Some(Lifetime::new(&reader.read().snapshots));
        Exposition { detail, source: Source { reader, lifetime }.into() }
    }

    pub(crate) fn look(&self) -> Vec<Snapshot> {
        lock(&self.source).reader.look().snapshots
    }

    /// Reads the pages anew.
    pub fn text(&self) -> String {
        let Source { reader, lifetime } = &mut *lock(&self.source);
        let reading = reader.read();
        let mut table = Table::of(&reading.snapshots, self.detail);
        if let Some(lifetime) = lifetime {
            lifetime.update(&reading.snapshots);
            lifetime.add_to(&mut table);
            let running = reading.snapshots.iter().filter(|snapshot| snapshot.state == State::Running);
            let jobs: HashSet<_> = running.map(|snapshot| &snapshot.process.job).collect();
            table.add(&NODE_JOBS, Key::default(), &[jobs.len() as u64]);
            table.add(&NODE_UNREADABLE, Key::default(), &[reading.unreadable as u64]);
        }
        render(&table)
    }

    pub fn write_file(&self, path: &Path) -> io::Result<()> {
        replace_file(path, self.text().as_bytes())
    }
}

/// Uses the exporter's formatting without its recorder, which has no way to set a histogram's buckets or to
/// count fractions of a second.
fn render(table: &Table<'_>) -> String {
    let mut text = String::new();
    for metric in table.metrics() {
        write_help_line(&mut text, metric.name, None, None, metric.help);
        write_type_line(&mut text, metric.name, None, None, metric.kind.name());
        table.lines(metric, |line| {
            // The formatter takes a backslash for the start of an escape, and so would lose some.
            let labels =
                line.labels.iter().map(|(name, value)| Label::new(*name, value.replace('\\', r"\\")));
            let key = metrics::Key::from_parts(metric.name, labels.collect::<Vec<_>>());
            let labels = LabelSet::from_key_and_global(&key, &Default::default());
            let value: &dyn std::fmt::Display = match &line.value {
                Value::Whole(value) => value,
                Value::Seconds(value) => value,
            };
            let bound = line.bound.map(|bound| ("le", bound));
            write_metric_line(&mut text, metric.name, line.suffix, &labels, bound, value, None);
        });
    }
    text
}
