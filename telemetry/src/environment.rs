//! Environment variables, as people write them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A container's environment file keeps the quotes and carriage returns that a shell or an editor would drop.
pub fn unquoted(value: &OsStr) -> &OsStr {
    let bytes = value.as_bytes().trim_ascii();
    let inside = |[open, close]: [&str; 2]| bytes.strip_circumfix(open.as_bytes(), close.as_bytes());
    OsStr::from_bytes(
        [["\"", "\""], ["'", "'"], ["“", "”"], ["‘", "’"]].into_iter().find_map(inside).unwrap_or(bytes),
    )
}

/// No shell expands a tilde in a file, or in `--param=record=~/log`.
pub fn with_home(path: &OsStr) -> PathBuf {
    match (path.as_bytes().strip_prefix(b"~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(OsStr::from_bytes(rest)),
        _ => Path::new(path).to_owned(),
    }
}

/// What `variables` give for `name`, unless that is nothing. Any letter case will do, and the one given wins.
pub fn value_in(variables: impl IntoIterator<Item = (OsString, OsString)>, name: &str) -> Option<OsString> {
    let spellings = variables.into_iter().filter(|(variable, _)| variable.eq_ignore_ascii_case(name));
    let (_, value) = spellings.max_by_key(|(variable, _)| variable == name)?;
    Some(unquoted(&value).to_owned()).filter(|value| !value.is_empty())
}

/// As [`value_in`], for this process.
pub fn value(name: &str) -> Option<OsString> {
    value_in(std::env::vars_os(), name)
}

/// The file or folder that the variable `name` names.
pub fn path(name: &str) -> Option<PathBuf> {
    value(name).map(|value| with_home(&value))
}
