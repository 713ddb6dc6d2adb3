//! Files that others read while they are kept up to date.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::Stat;
use rustix::stdio::{stderr, stdout};

/// This process's standard output or error, if `path` leads to the same file.
fn own_stream(path: &Path) -> Option<BorrowedFd<'static>> {
    let identity = |status: Stat| (status.st_dev, status.st_ino);
    let file = rustix::fs::stat(path).map(identity).ok()?;
    [stdout(), stderr()].into_iter().find(|stream| rustix::fs::fstat(stream).map(identity) == Ok(file))
}

/// Whether `path` cannot be replaced: it is a device, a pipe, or where this process's output goes.
pub fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|status| !status.is_file() && !status.is_dir()) || own_stream(path).is_some()
}

/// As [`File::create`], but keeps what this process's output has put there.
pub fn create_file(path: &Path) -> io::Result<File> {
    own_stream(path).map_or_else(|| File::create(path), |stream| stream.try_clone_to_owned().map(File::from))
}

/// Replaces a file in one step, so that no reader sees half of it. A stream is simply written to.
pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    if is_stream(path) {
        return create_file(path)?.write_all(content);
    }
    replace_file_locked(&path.canonicalize().or_else(|_| std::path::absolute(path))?, content).map(drop)
}

/// Puts a new file at the absolute `path`. Where the file system has locks, it is locked from its first moment
/// until the result is dropped.
pub fn replace_file_locked(path: &Path, content: &[u8]) -> io::Result<File> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(content)?;
    let _ = file.as_file().try_lock();
    Ok(file.persist(path)?)
}
