//! `limpid run --report`: watches a job, and writes one self-contained page about it.

mod page;
mod plot;
mod timeline;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use limpid_telemetry::{Reader, Snapshot, replace_file};

use super::job::Job;
use crate::run::{self, Watcher};
use timeline::Timeline;

struct Report {
    path: PathBuf,
    reader: Reader,
    step: String,
    timeline: Timeline,
}

pub fn watcher(path: &Path, job: &run::Job) -> Result<Box<dyn Watcher>> {
    let (reader, step) = (Reader::of_job(&job.name), job.step.clone());
    let report = Report { path: path.into(), reader, step, timeline: Timeline::new() };
    run::try_out(path, || report.write(""))?;
    Ok(Box::new(report))
}

impl Report {
    fn sample(&mut self) -> Vec<Snapshot> {
        let mut snapshots = self.reader.look().snapshots;
        snapshots.retain(|snapshot| snapshot.process.step.starts_with(&self.step));
        self.timeline.add(&snapshots);
        snapshots
    }

    fn write(&self, page: &str) -> Result<()> {
        replace_file(&self.path, page.as_bytes())
            .with_context(|| format!("cannot write a report to {:?}", self.path))
    }
}

impl Watcher for Report {
    fn period(&self) -> Duration {
        self.timeline.interval()
    }

    fn look(&mut self) -> Result<()> {
        self.sample();
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        // A rank's script may have run several MPI programs in turn.
        let longest = Job::all(&[], &self.sample()).into_iter().max_by_key(Job::lifetime);
        self.write(&page::render(longest.as_ref(), &self.timeline).into_string())
    }
}
