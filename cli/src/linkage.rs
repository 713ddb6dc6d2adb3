//! Makes a program load Limpid, whichever MPICH it was linked against.
//!
//! The library path is enough for most programs, and disturbs least: sanitizers and linked `PMPI_` tools keep
//! their place in the search order. Only preloading beats a `DT_RPATH`, so that is added unless the program is
//! known to have none.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use elf::{ElfStream, abi, endian::AnyEndian};

use crate::installation::Installation;

const MPICH: [&str; 4] = ["libmpi.so.12", "libmpich.so.12", "libmpifort.so.12", "libmpichfort.so.12"];
const STANDARD: [&str; 1] = ["libmpi_abi.so.1"];

/// A wrapper such as `env` or `valgrind` names its program within this many words.
const WORDS_SEARCHED: usize = 32;

/// The MPI libraries that an executable names.
struct Linkage {
    program: PathBuf,
    libraries: Vec<String>,
    has_rpath: bool,
}

/// Adds to the environment of `command`, whose program, arguments, folder and own variables are already set.
pub fn load_limpid(command: &mut Command) -> Result<()> {
    let installation = Installation::find()?;
    let linkage = find_mpi_program(command);
    let mut family = &MPICH[..];
    if let Some(Linkage { program, libraries, .. }) = &linkage {
        if let Some(library) = libraries.iter().find(|library| is_open_mpi(library)) {
            bail!(
                "{program:?} is linked against Open MPI ({library}), whose binary interface differs from Limpid's; \
                 rebuild it with Limpid's mpicc, or use a build for MPICH"
            );
        }
        for library in libraries {
            installation.library(library)?;
        }
        if libraries.iter().any(|library| STANDARD.contains(&&**library)) {
            family = &STANDARD;
        }
    }
    let Ok(main_library) = installation.library(family[0]) else { return Ok(()) };
    if inherited(command, "MPI4PY_LIBMPI").is_empty() {
        command.env("MPI4PY_LIBMPI", main_library);
    }

    // The loader cuts a preloaded path at a space, so such a folder is named through the library path.
    let lib = installation.lib();
    let has_space = lib.as_os_str().as_bytes().contains(&b' ');
    let searched = installation.links().or(has_space.then(|| lib.clone()));
    if let Some(folder) = &searched {
        let path = inherited(command, "LD_LIBRARY_PATH");
        command.env("LD_LIBRARY_PATH", join([folder.as_os_str(), &path]));
    }

    // An outer `limpid` may have preloaded another family, on behalf of a script.
    let path_of = |library: &&str| if has_space { library.into() } else { lib.join(library) };
    let ours: Vec<PathBuf> = MPICH.iter().chain(&STANDARD).map(path_of).collect();
    let inherited = inherited(command, "LD_PRELOAD");
    let mut preload: Vec<PathBuf> =
        env::split_paths(&inherited).filter(|path| !ours.contains(path)).collect();
    if searched.is_none() || linkage.is_none_or(|linkage| linkage.has_rpath) {
        preload.extend(family.iter().map(path_of));
    }
    match join(preload.iter().map(|path| path.as_os_str())) {
        none if none.is_empty() => command.env_remove("LD_PRELOAD"),
        paths => command.env("LD_PRELOAD", paths),
    };
    Ok(())
}

/// The value that `command` would see.
fn inherited(command: &Command, name: &str) -> OsString {
    let own = command.get_envs().find(|(key, _)| *key == name).map(|(_, value)| value.map(OsStr::to_owned));
    own.unwrap_or_else(|| env::var_os(name)).unwrap_or_default()
}

/// Leaves out empty entries, which would mean the current folder.
fn join<'a>(entries: impl IntoIterator<Item = &'a OsStr>) -> OsString {
    entries.into_iter().filter(|entry| !entry.is_empty()).collect::<Vec<_>>().join(OsStr::new(":"))
}

fn is_open_mpi(library: &str) -> bool {
    library.starts_with("libmpi_mpifh.so") || library.starts_with("libmpi.so.") && library != MPICH[0]
}

/// The first executable on the command line that is linked against an MPI, even inside `sh -c '...'`.
fn find_mpi_program(command: &Command) -> Option<Linkage> {
    let arguments = command.get_args().flat_map(|argument| {
        let pieces = argument.as_bytes().split(|byte| b" \t\n;&|()'\"".contains(byte));
        [argument].into_iter().chain(pieces.map(OsStr::from_bytes).filter(move |piece| *piece != argument))
    });
    let words = [command.get_program()].into_iter().chain(arguments);
    let mut words =
        words.filter(|word| !word.is_empty() && !word.as_bytes().starts_with(b"-")).take(WORDS_SEARCHED);
    words.find_map(|word| read_linkage(locate(command, word)?))
}

/// The executable that `execvp` would find for `word`.
pub fn locate(command: &Command, word: &OsStr) -> Option<PathBuf> {
    let path = if word.as_bytes().contains(&b'/') { OsString::new() } else { inherited(command, "PATH") };
    let start = command.get_current_dir().unwrap_or(Path::new(""));
    env::split_paths(&path).map(|folder| start.join(folder).join(word)).find(|path| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    })
}

fn read_linkage(program: PathBuf) -> Option<Linkage> {
    let mut file = ElfStream::<AnyEndian, _>::open_stream(File::open(&program).ok()?).ok()?;
    let entries: Vec<_> = file.dynamic().ok()??.iter().collect();
    let dynamic = file.section_headers().iter().find(|section| section.sh_type == abi::SHT_DYNAMIC)?;
    let strings = *file.section_headers().get(dynamic.sh_link as usize)?;
    let strings = file.section_data_as_strtab(&strings).ok()?;
    let libraries: Vec<String> = (entries.iter().filter(|entry| entry.d_tag == abi::DT_NEEDED))
        .filter_map(|entry| strings.get(entry.d_val() as usize).ok())
        .filter(|library| MPICH.contains(library) || STANDARD.contains(library) || is_open_mpi(library))
        .map(str::to_owned)
        .collect();
    let has_rpath = entries.iter().any(|entry| entry.d_tag == abi::DT_RPATH);
    (!libraries.is_empty()).then_some(Linkage { program, libraries, has_rpath })
}
