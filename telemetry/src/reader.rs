//! Reading other processes' pages, which takes no lock of theirs and trusts nothing in them.

use std::collections::HashMap;
use std::ffi::CString;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Instant;

use rustix::fs::OFlags;

use crate::directory::{self, Directory, LINGER, Listed, is_locked};
use crate::layout::{MAGIC, MAX_WORDS};
use crate::{Snapshot, State, Unreadable};

/// The most that one reading takes from one user, who could otherwise use up the exporter's memory.
const MOST_BYTES: u64 = 512 << 20;

/// Finds the pages of this node.
pub struct Reader {
    root: PathBuf,
    /// The names of the jobs to read, if not all.
    jobs: Option<Vec<String>>,
    /// When this reader first saw each crashed rank's page. It may not be allowed to mark that in the page.
    crashes: HashMap<CString, Instant>,
}

#[derive(Default)]
pub struct Reading {
    /// In order of job, step and rank.
    pub snapshots: Vec<Snapshot>,
    /// Pages that are damaged or of another version.
    pub unreadable: usize,
}

impl Reader {
    /// Reads every job that this process may.
    pub fn all() -> Reader {
        Reader { root: directory::root(), jobs: None, crashes: HashMap::new() }
    }

    /// Reads this user's job of that name, in all its steps.
    pub fn of_job(job: &str) -> Reader {
        Reader::of_jobs(&[job])
    }

    pub fn of_jobs(jobs: &[impl AsRef<str>]) -> Reader {
        let jobs = jobs.iter().map(|job| crate::recorder::clip(job.as_ref()).into());
        Reader { jobs: Some(jobs.collect()), ..Reader::all() }
    }

    /// Looks in `root` in place of [`directory::root`].
    pub fn within(self, root: impl Into<PathBuf>) -> Reader {
        Reader { root: root.into(), ..self }
    }

    pub fn read(&mut self) -> Reading {
        let directories = match self.jobs {
            Some(_) => Directory::mine(&self.root).into_iter().collect(),
            None => Directory::all(&self.root),
        };
        let mut reading = Reading::default();
        let earlier = std::mem::take(&mut self.crashes);
        for directory in directories {
            directory.sweep();
            directory.hold_still();
            let mut allowance = MOST_BYTES;
            let jobs = match &self.jobs {
                Some(names) => names.iter().flat_map(|name| directory.jobs(Some(name))).collect(),
                None => directory.jobs(None),
            };
            for job in jobs {
                let (first, mut current) = (reading.snapshots.len(), false);
                for Listed { name, age } in job.pages {
                    // A page that grew while it was read looks cut short.
                    let mut attempt = || read_page(&directory, &name, &mut allowance);
                    match attempt().or_else(|_| attempt()) {
                        Ok(snapshot) => {
                            if snapshot.state == State::Dead {
                                let seen = earlier.get(&name).copied().unwrap_or_else(Instant::now);
                                current |= seen.elapsed() < LINGER;
                                self.crashes.insert(name, seen);
                            } else {
                                current |= snapshot.state == State::Running || age < LINGER;
                            }
                            reading.snapshots.push(snapshot);
                        }
                        Err(Unreadable::Blank) => {}
                        // This reader may not be allowed to remove a page that has expired.
                        Err(_) => {
                            let is_live = || {
                                directory.page(&name, OFlags::RDONLY).is_ok_and(|(file, _)| is_locked(&file))
                            };
                            reading.unreadable += usize::from(age < LINGER || is_live());
                        }
                    }
                }
                if !current {
                    reading.snapshots.truncate(first);
                }
            }
        }
        reading.snapshots.sort_by(|Snapshot { process: a, .. }, Snapshot { process: b, .. }| {
            (&a.job, &a.step, a.rank).cmp(&(&b.job, &b.step, b.rank))
        });
        reading
    }

    /// As [`Reader::read`], and also asks the system which ranks are stopped.
    pub fn look(&mut self) -> Reading {
        let mut reading = self.read();
        for snapshot in reading.snapshots.iter_mut().filter(|snapshot| snapshot.state == State::Running) {
            snapshot.stopped = is_stopped(snapshot.process.pid);
        }
        reading
    }
}

/// Uses `pread`, since a mapping would raise SIGBUS if the file were cut short.
pub(crate) fn read_page(
    directory: &Directory,
    name: &CString,
    allowance: &mut u64,
) -> Result<Snapshot, Unreadable> {
    // It may have been swept away since the directory was listed.
    let (file, length) = directory.page(name, OFlags::RDONLY).map_err(|_| Unreadable::Blank)?;
    let length = length.min(MAX_WORDS as u64 * 8);
    *allowance = allowance.checked_sub(length).ok_or(Unreadable::Damaged)?;
    // A rank writes the magic number after it has taken its lock, so testing the lock cannot get in its way.
    let mut magic = [0; 8];
    if file.read_exact_at(&mut magic, MAGIC as u64 * 8).is_err() || magic == [0; 8] {
        return Err(Unreadable::Blank);
    }
    // The lock comes before the words, or a rank that finalized and left between the two would seem dead.
    let locked = is_locked(&file);
    let mut words = vec![0_u64; length as usize / 8];
    file.read_exact_at(bytemuck::cast_slice_mut(&mut words), 0).map_err(|_| Unreadable::Damaged)?;
    Snapshot::decode(words, locked)
}

fn is_stopped(pid: u32) -> bool {
    let status = std::fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    // The state follows the command's name, which is in brackets and may hold any byte.
    matches!(status.rsplit(|&byte| byte == b')').next(), Some([b' ', b'T' | b't', ..]))
}
