//! The standard output of C.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

/// A launcher reads through a pipe, where C would hold back a hung or killed rank's last lines.
pub(crate) fn flush_lines() {
    /// Leak checkers look after the stream has let go of it.
    #[used]
    static BUFFER: AtomicPtr<libc::c_char> = AtomicPtr::new(std::ptr::null_mut());
    // SAFETY: `stdout` is always valid.
    let size = unsafe { __fbufsize(stdout) };
    // On a stream that has a buffer, the mode takes effect only with a new one. A single byte stands for no buffering.
    if size > 1 {
        BUFFER.store(vec![0; size].leak().as_mut_ptr(), Relaxed);
    }
    // SAFETY: as above, and a buffer is of that size and the stream's for good.
    unsafe { libc::setvbuf(stdout, BUFFER.load(Relaxed), libc::_IOLBF, size) };
}

pub(crate) fn flush() {
    // SAFETY: `stdout` is always valid.
    unsafe { libc::fflush(stdout) };
}
