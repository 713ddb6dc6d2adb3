//! Files that others read while they are kept up to date.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Replaces a file in one step, so that no reader sees half of it. A device or pipe is simply written to.
pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    if path.metadata().is_ok_and(|status| !status.is_file()) {
        return std::fs::write(path, content);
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
