//! Where pages are kept: `limpid-UID` in `/dev/shm`, or in `LIMPID_TELEMETRY_DIR`.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};
use rustix::process::geteuid;

use crate::Process;
use crate::layout::{SEED, hash, now};

/// How long a job's pages outlast its last rank.
pub const LINGER: Duration = Duration::from_secs(300);
/// The least that a page outlasts its rank, where there are very many. It is also the time between two sweeps, since
/// one at every start would slow a run of short jobs.
pub const SHORTEST_STAY: Duration = Duration::from_secs(20);
/// How long a reader waits for a sweep that is replacing pages, whose process may have been stopped.
const PATIENCE: Duration = Duration::from_secs(1);
/// A file whose time is that of the last sweep.
const STAMP: &str = "swept";
const PREFIX_LENGTH: usize = 17;

pub const ROOT_VARIABLE: &str = "LIMPID_TELEMETRY_DIR";

/// The folder that holds each user's directory of pages.
pub fn root() -> PathBuf {
    crate::environment::path(ROOT_VARIABLE).unwrap_or_else(|| "/dev/shm".into())
}

/// One user's pages.
pub(crate) struct Directory {
    handle: File,
    owner: u32,
}

/// The files of one job, in all its steps.
pub(crate) struct JobFiles {
    /// The newest first. Never empty.
    pub pages: Vec<Listed>,
}

pub(crate) struct Listed {
    pub name: CString,
    /// Since it was made, finalized or found dead.
    pub age: Duration,
}

impl JobFiles {
    pub fn age(&self) -> Duration {
        self.pages[0].age
    }
}

impl Directory {
    /// Refuses a link, and a directory that is not private to the user whom it is named for.
    fn open(root: &Path, owner: u32) -> io::Result<Directory> {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle = File::from(rustix::fs::open(path(root, owner), flags, Mode::empty())?);
        let status = handle.metadata()?;
        if status.uid() != owner || status.mode() & 0o077 != 0 {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok(Directory { handle, owner })
    }

    /// This user's directory, made if need be.
    pub fn mine(root: &Path) -> io::Result<Directory> {
        let me = geteuid().as_raw();
        Directory::open(root, me).or_else(|_| {
            DirBuilder::new().recursive(true).mode(0o700).create(path(root, me))?;
            Directory::open(root, me)
        })
    }

    /// The directories of all users that this process may read.
    pub fn all(root: &Path) -> Vec<Directory> {
        let entries = std::fs::read_dir(root).into_iter().flatten().flatten();
        let owners = entries.filter_map(|entry| {
            let owner = entry.file_name().to_str()?.strip_prefix("limpid-")?.parse().ok()?;
            (entry.path() == path(root, owner)).then_some(owner)
        });
        owners.filter_map(|owner| Directory::open(root, owner).ok()).collect()
    }

    /// The files of each job, or of the one named.
    pub fn jobs(&self, only: Option<&str>) -> Vec<JobFiles> {
        let wanted = only.map_or_default(prefix);
        let mut jobs = HashMap::<[u8; PREFIX_LENGTH], Vec<Listed>>::new();
        for entry in Dir::read_from(&self.handle).into_iter().flatten().map_while(Result::ok) {
            let name = entry.file_name();
            if let Some(job) = name.to_bytes().first_chunk()
                && job.starts_with(wanted.as_bytes())
                && let Some(age) = self.age(name)
            {
                jobs.entry(*job).or_default().push(Listed { name: name.into(), age });
            }
        }
        jobs.values_mut().for_each(|pages| pages.sort_unstable_by_key(|page| page.age));
        jobs.into_values().map(|pages| JobFiles { pages }).collect()
    }

    /// The time since a regular file of the owner's was changed.
    pub fn age(&self, name: impl rustix::path::Arg) -> Option<Duration> {
        let status = rustix::fs::statat(&self.handle, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        let regular = FileType::from_raw_mode(status.st_mode).is_file() && status.st_uid == self.owner;
        let changed = Duration::new(u64::try_from(status.st_mtime).ok()?, status.st_mtime_nsec as u32);
        regular.then(|| Duration::from_nanos(now()).abs_diff(changed))
    }

    /// Opens a page, and gives its length. It follows no link, and does not block on a FIFO.
    pub fn page(&self, name: &CString, access: OFlags) -> io::Result<(File, u64)> {
        let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::openat(&self.handle, name, flags, Mode::empty())?);
        let status = file.metadata()?;
        if !status.is_file() || status.uid() != self.owner {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok((file, status.len()))
    }

    pub fn remove(&self, name: impl rustix::path::Arg) {
        let _ = rustix::fs::unlinkat(&self.handle, name, AtFlags::empty());
    }

    /// Says whether this process is to sweep: the directory is its user's, and none has lately.
    pub fn claim_sweep(&self) -> bool {
        if self.owner != geteuid().as_raw() || self.age(STAMP).is_some_and(|age| age < SHORTEST_STAY) {
            return false;
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        if let Ok(stamp) = rustix::fs::openat(&self.handle, STAMP, flags, Mode::RUSR | Mode::WUSR) {
            let _ = File::from(stamp).set_modified(SystemTime::now());
        }
        true
    }

    /// Makes a change that no reader may see half done, unless one is reading.
    pub fn while_unread(&self, change: impl FnOnce()) {
        if self.handle.try_lock().is_ok() {
            change();
            let _ = self.handle.unlock();
        }
    }

    /// Waits for such a change to end, and keeps others off until this is dropped.
    pub fn hold_still(&self) {
        let start = Instant::now();
        while is_locked(&self.handle) && start.elapsed() < PATIENCE {
            std::thread::sleep(PATIENCE / 200);
        }
    }

    /// A new page's file, locked.
    pub fn create(&self, process: &Process) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file =
            File::from(rustix::fs::openat(&self.handle, name_of(process), flags, Mode::RUSR | Mode::WUSR)?);
        file.try_lock()?;
        Ok(file)
    }
}

/// Of a page, whether the rank that made it lives. If not, `file` now has a shared lock.
pub(crate) fn is_locked(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

fn path(root: &Path, owner: u32) -> PathBuf {
    root.join(format!("limpid-{owner}"))
}

pub(crate) fn name_of(process: &Process) -> String {
    format!("{}{}-{}-{:x}", prefix(&process.job), process.rank, process.pid, process.started)
}

/// How the names of a job's pages start. A job's own name may be any text.
fn prefix(job: &str) -> String {
    format!("{:016x}-", hash(SEED, job.as_bytes()))
}
