//! `--trace`.

use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use limpid_telemetry::trace::{SPOOL_VARIABLE, Spool};
use limpid_telemetry::{Reader, State, create_file};

use super::{Job, Watcher, try_out};

struct TimelineFile {
    spool: Spool,
    pages: Reader,
    step: String,
    path: PathBuf,
}

pub fn watcher(path: &Path, job: &mut Job) -> Result<Box<dyn Watcher>> {
    try_out(path, || create_file(path).map(drop).with_context(|| cannot_write(path)))?;
    let spool = Spool::create().context("cannot make a temporary file for the ranks' spans; check TMPDIR")?;
    job.environment.push((SPOOL_VARIABLE.into(), spool.path().into()));
    let (pages, step) = (Reader::of_job(&job.name), job.step.clone());
    Ok(Box::new(TimelineFile { spool, pages, step, path: path.into() }))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write a timeline to {path:?}")
}

impl Watcher for TimelineFile {
    fn finish(&mut self) -> Result<()> {
        let mut timeline = self.spool.read().context("cannot read the ranks' spans")?;
        for page in self.pages.read().snapshots {
            if page.state == State::Dead && page.process.step.starts_with(&self.step) {
                timeline.complete(&page);
            }
        }
        if timeline.is_empty() {
            crate::warn(
                "no rank added to the timeline; a Rust program does so only after `limpid::allow_tracing()`",
            );
        } else if let spans @ 1.. = timeline.over_limit() {
            crate::warn(format_args!("the timeline lacks {spans} spans; raise trace_burst or trace_rate"));
        }
        let written = create_file(&self.path).and_then(|file| timeline.write(BufWriter::new(file)));
        written.with_context(|| cannot_write(&self.path))
    }
}
