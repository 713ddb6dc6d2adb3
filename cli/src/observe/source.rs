//! Where `top` and `why` get their snapshots: this node's pages, or several nodes' endpoints.

use std::time::Duration;

use anyhow::Context;
use limpid_telemetry::{PAGES_PATH, Reader, Reading, Snapshot, State};

use super::exporter::PORT;
use super::job::Job;
use super::text::{amount, plain};

const PATIENCE: Duration = Duration::from_secs(5);
const MOST_BYTES: u64 = 256 << 20;
const MOST_THREADS: usize = 64;

#[derive(clap::Args)]
pub struct Source {
    /// A job's name or id, a step or a program [default: those running, or else the last to end]
    job: Option<String>,
    /// Ask these nodes' exporters (HOST, HOST:PORT or URL) in place of reading this node's pages
    #[arg(long, value_name = "ADDR", value_delimiter = ',')]
    from: Vec<String>,
}

#[derive(Default)]
pub struct Look {
    pub snapshots: Vec<Snapshot>,
    /// What could not be seen, and why.
    pub warnings: Vec<String>,
}

impl Source {
    pub fn look(&self) -> anyhow::Result<Look> {
        let mut look = if self.from.is_empty() { read() } else { self.ask()? };
        if let Some(name) = &self.job {
            let file = name.rsplit('/').next().unwrap_or(name);
            look.snapshots.retain(|Snapshot { process, .. }| {
                process.job == *name || process.step == *name || process.program == file
            });
        }
        Ok(look)
    }

    /// A node that does not answer may be the very trouble, so the others' answers are used without it.
    fn ask(&self) -> anyhow::Result<Look> {
        let nodes = Vec::from_iter(self.from.iter().filter(|node| !node.trim().is_empty()));
        anyhow::ensure!(!nodes.is_empty(), "--from names no node");
        let replies: Vec<_> = std::thread::scope(|scope| {
            let shares = nodes.chunks(nodes.len().div_ceil(MOST_THREADS));
            let threads: Vec<_> = shares
                .map(|share| scope.spawn(|| share.iter().map(|it| fetch(it)).collect::<Vec<_>>()))
                .collect();
            threads.into_iter().flat_map(|thread| thread.join().expect("fetching does not panic")).collect()
        });
        let mut look = Look::default();
        for reply in replies {
            match reply {
                Ok(snapshots) => look.snapshots.extend(snapshots),
                Err(error) => look.warnings.push(plain(&format!("{error:#}"))),
            }
        }
        anyhow::ensure!(look.warnings.len() < nodes.len(), look.warnings.join("; "));
        Ok(look)
    }

    /// Looks twice, that long apart, unless nothing runs.
    pub fn watch(&self, time: Duration) -> anyhow::Result<Vec<Job>> {
        let (mut before, mut now) = (Look::default(), self.look()?);
        if now.snapshots.iter().any(|snapshot| snapshot.state == State::Running) {
            std::thread::sleep(time);
            before = std::mem::replace(&mut now, self.look()?);
        }
        now.warnings.iter().for_each(crate::warn);
        Ok(Source::current(&before.snapshots, &now.snapshots))
    }

    /// The jobs that are running, or else the last to end.
    pub fn current(before: &[Snapshot], now: &[Snapshot]) -> Vec<Job> {
        let (running, ended): (Vec<_>, Vec<_>) = Job::all(before, now).into_iter().partition(Job::is_running);
        if running.is_empty() {
            ended.into_iter().min_by_key(Job::silence).into_iter().collect()
        } else {
            running
        }
    }

    /// What to say when there is no job.
    pub fn absence(&self) -> String {
        let named = self.job.as_ref().map_or_default(|job| format!(" named {job:?}"));
        let place = if self.from.is_empty() { "this node" } else { "those nodes" };
        format!("no Limpid job{named} has run on {place} in the last few minutes")
    }
}

fn read() -> Look {
    let Reading { snapshots, unreadable } = Reader::all().look();
    let pages = amount(unreadable as u64, "page");
    let warning = format!("left out {pages}, damaged or written by another version of Limpid");
    Look { snapshots, warnings: Vec::from_iter((unreadable > 0).then_some(warning)) }
}

/// Fills in the host or the port of an exporter that was given no `--listen`.
fn pages_url(address: &str) -> String {
    let given = address.trim().trim_prefix("http://").trim_end_matches('/').trim_suffix("/metrics");
    let (host, port) = match given.rsplit_once(':').filter(|_| !given.ends_with(']')) {
        Some(both) => both,
        None if given.parse::<u16>().is_ok() => ("", given),
        None => (given, PORT),
    };
    format!("http://{}:{port}{PAGES_PATH}", if host.is_empty() { "127.0.0.1" } else { host })
}

fn fetch(address: &str) -> anyhow::Result<Vec<Snapshot>> {
    let request = ureq::get(pages_url(address)).config();
    let reply = request.proxy(None).max_redirects(0).timeout_global(Some(PATIENCE)).build().call();
    let bytes = reply
        .and_then(|reply| reply.into_body().into_with_config().limit(MOST_BYTES).read_to_vec())
        .with_context(|| format!("no answer from an exporter at {address:?}"))?;
    Snapshot::unpack(&bytes).with_context(|| format!("cannot use the answer from {address:?}"))
}

#[test]
fn an_address_may_leave_out_its_host_or_its_port() {
    for (address, meant) in [
        ("node1", "node1:9747"),
        (" http://node1:80/metrics/", "node1:80"),
        ("[::1]", "[::1]:9747"),
        ("[::1]:80", "[::1]:80"),
        ("80", "127.0.0.1:80"),
        (":80", "127.0.0.1:80"),
    ] {
        assert_eq!(pages_url(address), format!("http://{meant}/pages"));
    }
}
