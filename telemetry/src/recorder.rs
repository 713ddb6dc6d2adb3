//! A rank's telemetry as a whole.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::cell::{Cells, ENABLED};
use crate::directory::{self, Directory};
use crate::layout::{MAX_COLUMNS, now};
use crate::metric::Group;
use crate::page::Page;
use crate::{Happening, Process, Snapshot};

/// Which rank a page belongs to.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// The `mpi_job` label: the scheduler's id where there is one.
    pub job: String,
    /// Tells apart the worlds that share a `job`. The same in all ranks of one world.
    pub step: String,
    pub rank: u32,
    pub size: u32,
}

/// Owns a rank's page and makes its probes.
#[derive(Clone)]
pub struct Recorder {
    pub(crate) page: Arc<Page>,
    columns: u32,
}

impl Recorder {
    /// A recorder that other processes can read, unless no page can be made.
    pub fn create(identity: Identity) -> Recorder {
        Recorder::create_in(&directory::root(), identity)
    }

    /// As [`Recorder::create`], with `root` in place of [`directory::root`].
    pub fn create_in(root: &Path, identity: Identity) -> Recorder {
        let process = describe(identity);
        let directory = ENABLED.then(|| Directory::mine(root).ok()).flatten();
        let file = directory.and_then(|directory| {
            // The page comes first, as it keeps the job's earlier steps from expiring.
            let file = directory.create(&process).ok();
            directory.sweep();
            file
        });
        Recorder::new(file, &process)
    }

    /// A recorder that only this process can read, for rank 0 of `size`.
    pub fn private(size: u32) -> Recorder {
        Recorder::new(None, &Process { size, pid: std::process::id(), ..Process::default() })
    }

    fn new(file: Option<std::fs::File>, process: &Process) -> Recorder {
        let page = Arc::new(Page::new(file, process));
        page.remember(Happening::Started);
        Recorder { page, columns: process.size.min(MAX_COLUMNS).next_power_of_two() }
    }

    pub(crate) fn cells<G: Group>(&self, labels: &[&str]) -> Cells<G> {
        Cells::new(&self.page, labels)
    }

    pub(crate) fn cells_with_row<G: Group>(&self, labels: &[&str]) -> Cells<G> {
        Cells::with_row(&self.page, labels, self.columns)
    }

    /// What a reader would see now.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::decode(self.page.copy(), true).expect("a rank's own page is whole")
    }

    /// See [`Snapshot::total`].
    pub fn total(&self, metric: &str, labels: &[(&str, &str)]) -> u64 {
        self.snapshot().total(metric, labels)
    }

    /// The rank has ended in good order.
    pub fn finalized(&self) {
        self.page.remember(Happening::Finalized);
        self.page.finalize();
    }
}

fn describe(identity: Identity) -> Process {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    Process {
        job: clip(&identity.job).into(),
        step: clip(&identity.step).into(),
        rank: identity.rank,
        size: identity.size,
        pid: std::process::id(),
        host: rustix::system::uname().nodename().to_string_lossy().into(),
        program: clip(&program.file_name().unwrap_or_default().to_string_lossy()).into(),
        started: now(),
    }
}

/// As much of a name as a page keeps.
pub(crate) fn clip(name: &str) -> &str {
    &name[..name.floor_char_boundary(200)]
}
