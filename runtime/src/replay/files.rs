//! A log's folder and files. Only their user can read them.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use limpid_pml::log::{Archive, Sink, Stream};
use limpid_telemetry::LogProbe;
use memmap2::MmapMut;
use rustix::fs::{Advice, FallocateFlags, fadvise, fallocate};

/// The folder that holds a job's log.
pub struct Folder(PathBuf);

impl Folder {
    /// The program may change its working directory later.
    pub fn new(path: impl AsRef<Path>) -> io::Result<Self> {
        std::path::absolute(path).map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Makes the folder if need be, and fails if it has a log of `rank`.
    pub fn prepare(&self, rank: u32) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        match self.0.join(Stream::Events.name(rank)).symlink_metadata() {
            Ok(_) => Err(io::Error::other("it holds a log already; name another folder, or remove this one")),
            Err(_) => Ok(()),
        }
    }

    /// The file never takes more than `limit` bytes.
    pub(super) fn create(
        &self,
        stream: Stream,
        rank: u32,
        limit: u64,
        probe: &LogProbe,
    ) -> io::Result<Output> {
        let create = |path| OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path);
        let (path, tail_path) = (self.0.join(stream.name(rank)), self.0.join(stream.tail_name(rank)));
        let (file, mut tail) = (create(&path)?, create(&tail_path)?);
        // A store to a page that has no room on the disk raises SIGBUS, so the pages are written first, and
        // a file system that would copy them on each write is asked not to. Others refuse, and need not.
        let _ = rustix::fs::ioctl_setflags(&tail, rustix::fs::IFlags::NOCOW);
        tail.write_all(&vec![0; stream.tail_len()])?;
        // SAFETY: the file is new and private, and nothing but this mapping writes to it.
        let tail = unsafe { MmapMut::map_mut(&tail) }?;
        Ok(Output { file, len: 0, allotted: 0, limit, path, tail, tail_path, probe: probe.clone() })
    }
}

/// A file is opened for each read, since a rank that runs alone may read thousands.
impl Archive for Folder {
    fn read(&self, name: &str, offset: u64, into: &mut [u8]) -> io::Result<usize> {
        // Opening a pipe would wait for ever.
        let mut file =
            OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(self.0.join(name))?;
        let len = file.metadata()?.len().saturating_sub(offset).min(into.len() as u64) as usize;
        if len > 0 {
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut into[..len])?;
        }
        Ok(len)
    }
}

pub(super) struct Output {
    file: File,
    len: u64,
    allotted: u64,
    limit: u64,
    path: PathBuf,
    tail: MmapMut,
    tail_path: PathBuf,
    probe: LogProbe,
}

impl Output {
    /// A file system finds room for a long stretch at much less cost than for each write. If it cannot or will not,
    /// the writes find out.
    fn allot_ahead(&mut self) {
        const MOST: u64 = 16 << 20;
        if self.len > self.allotted {
            let end = self.limit.min(self.len + (self.len / 4).min(MOST));
            let ahead = end.saturating_sub(self.allotted);
            let _ = fallocate(&self.file, FallocateFlags::KEEP_SIZE, self.allotted, ahead);
            self.allotted = end;
        }
    }

    /// A log that stayed in the page cache would take ever new memory, which is slow and is the job's. The first
    /// advice on a page starts its write, and a later one drops it.
    fn spare_cache(&self, len_before: u64) {
        const STEP: u64 = 2 << 20;
        if len_before / STEP != self.len / STEP {
            let _ = fadvise(&self.file, self.len.saturating_sub(3 * STEP), None, Advice::DontNeed);
        }
    }

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write {:?}: {error}", self.path))
    }
}

impl Sink for Output {
    #[inline(always)]
    fn tail(&mut self) -> &mut [u64] {
        // SAFETY: a mapping starts on a page, and any bytes make a word.
        unsafe { std::slice::from_raw_parts_mut(self.tail.as_mut_ptr().cast(), self.tail.len() / 8) }
    }

    fn append(&mut self, range: Range<usize>) -> io::Result<()> {
        let before = self.len;
        self.len += range.len() as u64;
        self.allot_ahead();
        let written = self.probe.writing(range.len(), || {
            (&self.file).write_all(&self.tail[range]).inspect(|()| self.spare_cache(before))
        });
        written.map_err(|error| self.named(error))
    }

    fn close(&mut self) -> io::Result<()> {
        // This gives back what was allotted past the end.
        self.file.set_len(self.len).map_err(|error| self.named(error))?;
        // A network file system reports a failed write only now, when a descriptor is closed.
        let descriptor = std::os::fd::IntoRawFd::into_raw_fd(self.file.try_clone()?);
        // SAFETY: the descriptor is this call's own.
        if unsafe { libc::close(descriptor) } != 0 {
            return Err(self.named(io::Error::last_os_error()));
        }
        match std::fs::remove_file(&self.tail_path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(self.named(io::Error::other("the log was removed while the job ran")))
            }
            removed => removed.map_err(|error| self.named(error)),
        }
    }
}
