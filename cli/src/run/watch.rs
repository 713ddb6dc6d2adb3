//! Things that look at a job while it runs, each on a thread of its own so that none can delay the job's end.

use std::io::{self, PipeReader, Write};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

pub trait Watcher: Send {
    /// The time between looks.
    fn period(&self) -> Duration {
        Duration::from_secs(1)
    }

    /// Called while the job runs. Only the first error is shown, and none harms the job.
    fn look(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called when the last rank has gone. An error makes a successful job's status 1.
    fn finish(&mut self) -> Result<()>;
}

pub struct Watching(Vec<(Sender<()>, JoinHandle<Result<()>>)>);

pub fn start(watchers: Vec<Box<dyn Watcher>>) -> Result<Watching> {
    let start = |mut watcher: Box<dyn Watcher>| {
        let (end, ended) = channel();
        let thread = std::thread::Builder::new().spawn(move || {
            let mut has_failed = false;
            while ended.recv_timeout(watcher.period()) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = watcher.look()
                    && !std::mem::replace(&mut has_failed, true)
                {
                    crate::warn(format_args!("{error:#}"));
                }
            }
            watcher.finish()
        });
        Ok((end, thread.context("cannot start a thread")?))
    };
    watchers.into_iter().map(start).collect::<Result<_>>().map(Watching)
}

impl Watching {
    /// Finishes every watcher and shows their errors. The pipe then ends, after one byte if there were any.
    pub fn finish(mut self) -> io::Result<PipeReader> {
        let (done, mut doing) = io::pipe()?;
        if !self.0.is_empty() {
            std::thread::Builder::new().spawn(move || self.join() || doing.write_all(&[1]).is_ok())?;
        }
        Ok(done)
    }

    /// Returns whether there was no error.
    fn join(&mut self) -> bool {
        let threads: Vec<_> = self.0.drain(..).map(|(_, thread)| thread).collect();
        let results =
            threads.into_iter().map(|thread| thread.join().map_err(|_| anyhow!("a watcher panicked"))?);
        results.filter_map(Result::err).map(|error| crate::warn(format_args!("{error:#}"))).count() == 0
    }
}

/// A job that failed to start must not leave a half-written file.
impl Drop for Watching {
    fn drop(&mut self) {
        self.join();
    }
}
