//! Where pages are kept: `limpid-UID` in `/dev/shm`, or in `LIMPID_TELEMETRY_DIR`.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};
use rustix::process::geteuid;

use crate::Process;
use crate::layout::{FOUND_DEAD, SEED, STATE, hash, now};

/// How long a job's pages outlast its last rank.
pub const LINGER: Duration = Duration::from_secs(300);
/// Looking through the directory at every start would slow a run of short jobs.
const SWEEP_INTERVAL: Duration = Duration::from_secs(20);
/// Beyond this many pages, the oldest jobs that have ended go before their time.
const CROWD: usize = 8192;
/// A file whose time is that of the last sweep.
const STAMP: &str = "swept";
const PREFIX_LENGTH: usize = 17;

/// The folder that holds each user's directory of pages.
pub fn root() -> PathBuf {
    crate::environment::path("LIMPID_TELEMETRY_DIR").unwrap_or_else(|| "/dev/shm".into())
}

/// One user's pages.
pub(crate) struct Directory {
    handle: File,
    owner: u32,
}

/// The files of one job, in all its steps.
pub(crate) struct JobFiles {
    pub names: Vec<CString>,
    /// Since the last of them was made, finalized or found dead.
    pub age: Duration,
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
        let mut jobs = HashMap::<[u8; PREFIX_LENGTH], JobFiles>::new();
        for entry in Dir::read_from(&self.handle).into_iter().flatten().map_while(Result::ok) {
            let name = entry.file_name();
            if let Some(job) = name.to_bytes().first_chunk()
                && job.starts_with(wanted.as_bytes())
                && let Some(age) = self.age(name)
            {
                let files = jobs.entry(*job).or_insert(JobFiles { names: Vec::new(), age });
                files.age = files.age.min(age);
                files.names.push(name.into());
            }
        }
        jobs.into_values().collect()
    }

    /// The time since a regular file of the owner's was changed.
    fn age(&self, name: impl rustix::path::Arg) -> Option<Duration> {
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

    /// Removes the pages of jobs that ended a while ago, unless that was seen to lately.
    pub fn sweep(&self) {
        if self.owner != geteuid().as_raw() || self.age(STAMP).is_some_and(|age| age < SWEEP_INTERVAL) {
            return;
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        if let Ok(stamp) = rustix::fs::openat(&self.handle, STAMP, flags, Mode::RUSR | Mode::WUSR) {
            let _ = File::from(stamp).set_modified(SystemTime::now());
        }
        let mut jobs = self.jobs(None);
        jobs.sort_by_key(|job| job.age);
        let mut pages = 0;
        for job in jobs {
            let due = job.age >= LINGER || pages > CROWD && job.age >= SWEEP_INTERVAL;
            pages += job.names.len();
            if due && job.names.iter().filter(|name| self.is_wanted(name)).count() == 0 {
                for name in job.names {
                    let _ = rustix::fs::unlinkat(&self.handle, name, AtFlags::empty());
                }
            }
        }
    }

    /// Whether a page's rank lives, or is only now found dead. Nothing recorded the moment of a crash, so its
    /// minutes start here.
    fn is_wanted(&self, name: &CString) -> bool {
        let Ok((file, _)) = self.page(name, OFlags::RDWR) else { return true };
        let (mut state, offset) = ([0; 8], STATE as u64 * 8);
        is_locked(&file)
            || file.read_exact_at(&mut state, offset).is_ok()
                && state == [0; 8]
                && file.write_all_at(&FOUND_DEAD.to_ne_bytes(), offset).is_ok()
    }

    /// A new page's file, locked.
    pub fn create(&self, process: &Process) -> io::Result<File> {
        let name = format!("{}{}-{}-{:x}", prefix(&process.job), process.rank, process.pid, process.started);
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::openat(&self.handle, name, flags, Mode::RUSR | Mode::WUSR)?);
        file.try_lock()?;
        Ok(file)
    }
}

/// Whether the rank that made this page lives.
pub(crate) fn is_locked(page: &File) -> bool {
    matches!(page.try_lock_shared(), Err(TryLockError::WouldBlock))
}

fn path(root: &Path, owner: u32) -> PathBuf {
    root.join(format!("limpid-{owner}"))
}

/// How the names of a job's pages start. A job's own name may be any text.
fn prefix(job: &str) -> String {
    format!("{:016x}-", hash(SEED, job.as_bytes()))
}
