//! `--metrics` and `--metrics-file`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use limpid_telemetry::{Detail, Exposition, is_stream};

use super::{Job, Watcher};

#[derive(Args)]
#[group(id = "exposition")]
pub struct Options {
    /// Serve /metrics at HOST:PORT, or at a port on loopback; port 0 takes any that is free
    #[arg(long, value_name = "ADDR")]
    pub metrics: Option<String>,
    /// Keep the Prometheus text in this file, while the job runs and at its end
    #[arg(long, value_name = "PATH", value_parser = super::output_path())]
    pub metrics_file: Option<PathBuf>,
    /// Sum series over the `node`, or give each `rank` its own
    #[arg(long, default_value = "node", value_name = "node|rank")]
    pub detail: Detail,
}

impl Options {
    pub fn watcher(&self, job: &Job) -> Result<Option<Box<dyn Watcher>>> {
        let exposition = Arc::new(Exposition::of_job(&job.name, self.detail));
        if let Some(address) = &self.metrics {
            let bound = exposition.serve(address)?;
            crate::warn(format_args!("metrics at http://{bound}/metrics"));
        }
        let Some(path) = self.metrics_file.clone() else { return Ok(None) };
        let mut file = MetricsFile { exposition, path };
        file.look()?;
        Ok(Some(Box::new(file)))
    }
}

struct MetricsFile {
    exposition: Arc<Exposition>,
    path: PathBuf,
}

impl Watcher for MetricsFile {
    fn look(&mut self) -> Result<()> {
        // A stream gets only the final text.
        if is_stream(&self.path) { Ok(()) } else { self.finish() }
    }

    fn finish(&mut self) -> Result<()> {
        self.exposition
            .write_file(&self.path)
            .with_context(|| format!("cannot write metrics to {:?}", self.path))
    }
}
