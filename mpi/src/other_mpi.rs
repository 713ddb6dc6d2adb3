//! A second MPI in the process, in which a call could run in place of Limpid.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A loaded MPI library that was not installed with this one.
pub fn find() -> Option<PathBuf> {
    const NAMES: [&str; 5] = ["libmpi.", "libmpich.", "libmpi_abi.", "libmpifort.", "libmpichfort."];
    unsafe extern "C" fn note(library: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, and `found` is the vector below.
        let (name, found) =
            unsafe { (CStr::from_ptr((*library).dlpi_name), &mut *found.cast::<Vec<PathBuf>>()) };
        let path = Path::new(OsStr::from_bytes(name.to_bytes()));
        let file = path.file_name().unwrap_or_default().as_bytes();
        if NAMES.iter().any(|name| file.starts_with(name.as_bytes())) {
            found.push(path.into());
        }
        0
    }
    let mut found = Vec::<PathBuf>::new();
    // SAFETY: `note` expects this vector.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut found).cast()) };
    if found.len() < 2 {
        return None;
    }
    // SAFETY: the record is plain data, and the address of a function here names this library.
    let own = unsafe {
        let mut own: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(find as *const c_void, &mut own);
        Path::new(OsStr::from_bytes(CStr::from_ptr(own.dli_fname).to_bytes()))
    };
    let folder = |path: &Path| Some(path.canonicalize().ok()?.parent()?.to_owned());
    found.into_iter().filter(|path| path != own).find(|path| {
        let is_main = path.file_name().is_some_and(|file| file.as_bytes().starts_with(NAMES[0].as_bytes()));
        is_main || path.parent() != own.parent() && folder(path) != folder(own)
    })
}
