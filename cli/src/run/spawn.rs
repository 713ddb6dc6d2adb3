//! Starts the ranks' processes.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::io::{Errno, FdFlags};
use rustix::process::{self, Pid, Resource, Rlimit, Signal};

use super::binding::Binding;
use super::output::{Sink, Stream};
use super::{Job, Program};
use crate::exec::CannotStart;
use crate::linkage;

/// Two pipes, the PMI socket, a claim on a core, and a handle on a wrapped process.
const FILES_PER_RANK: u64 = 5;
const OTHER_FILES: u64 = 24;

pub struct Launched {
    pub pid: Pid,
    pub appnum: usize,
    pub socket: OwnedFd,
    pub streams: Vec<Stream>,
}

/// Raises this process's limit on open files, and returns the old one for the ranks.
pub fn make_room(ranks: u32) -> Result<Rlimit> {
    let limit = process::getrlimit(Resource::Nofile);
    let (needed, hard) = (u64::from(ranks) * FILES_PER_RANK + OTHER_FILES, limit.maximum.unwrap_or(u64::MAX));
    ensure!(
        needed <= hard,
        "a job of {ranks} needs {needed} open files, and the hard limit is {hard}; \
         raise `ulimit -Hn` or start fewer ranks"
    );
    process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    Ok(limit)
}

/// Ranks stay in the user's process group and rank 0 inherits standard input, so a terminal just works.
pub fn ranks(
    job: &Job,
    programs: &[Program],
    binding: &Binding,
    label: bool,
    open_files: Rlimit,
    mask: libc::sigset_t,
) -> Result<Vec<Launched>> {
    let models =
        programs.iter().map(|program| model(program, &job.environment)).collect::<Result<Vec<_>>>()?;
    let appnums =
        programs.iter().enumerate().flat_map(|(appnum, program)| (0..program.ranks).map(move |_| appnum));
    let supervisor = process::getpid();
    let start = |(rank, appnum): (u32, usize)| {
        let (socket, theirs) = UnixStream::pair().context("cannot make a socket for a rank")?;
        socket.set_nonblocking(true)?;
        rustix::net::sockopt::set_socket_passcred(&socket, true)?;
        let (descriptor, cores) = (theirs.as_raw_fd(), binding.of(rank));

        let mut command = copy(&models[appnum]);
        command.env("PMI_FD", descriptor.to_string());
        command.envs(["PMI_RANK", "MPI_LOCALRANKID"].map(|name| (name, rank.to_string())));
        command.envs(["PMI_SIZE", "MPI_LOCALNRANKS"].map(|name| (name, job.size.to_string())));
        if rank > 0 {
            command.stdin(Stdio::null());
        }
        // A lone rank has nobody's lines to break, and may be a debugger that wants the terminal.
        if job.size > 1 || label {
            command.stdout(Stdio::piped()).stderr(Stdio::piped());
        }
        let prepare = move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if process::getppid() != Some(supervisor) {
                return Err(Errno::SRCH.into());
            }
            // SAFETY: `theirs` is open until the child has started.
            rustix::io::fcntl_setfd(unsafe { BorrowedFd::borrow_raw(descriptor) }, FdFlags::empty())?;
            cores.iter().try_for_each(|cores| rustix::thread::sched_setaffinity(None, cores))?;
            process::setrlimit(Resource::Nofile, open_files)?;
            // SAFETY: the set is initialised.
            unsafe { libc::sigprocmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut()) };
            Ok(())
        };
        // SAFETY: `prepare` only makes system calls.
        let child = unsafe { command.pre_exec(prepare) }.spawn();
        let child = child
            .map_err(|cause| CannotStart::new(&command, cause))
            .with_context(|| format!("rank {rank}"))?;

        let pid = Pid::from_child(&child);
        let label = label.then_some(rank);
        let out = child.stdout.map(|pipe| Stream::new(pipe.into(), Sink::Out, label));
        let error = child.stderr.map(|pipe| Stream::new(pipe.into(), Sink::Error, label));
        Ok(Launched { pid, appnum, socket: socket.into(), streams: out.into_iter().chain(error).collect() })
    };
    (0..).zip(appnums).map(start).collect()
}

/// What the ranks of one program have in common. `environment` is the whole job's.
pub fn model(program: &Program, environment: &[(OsString, OsString)]) -> Result<Command> {
    let surround = |mut command: Command| {
        command.args(&program.words[1..]).envs(program.environment.iter().chain(environment).cloned());
        program.folder.iter().for_each(|folder| _ = command.current_dir(folder));
        command
    };
    let mut command = locate(&program.words[0], surround);
    if let Some(folder) = &program.folder {
        ensure!(folder.is_dir(), "cannot start ranks in {folder:?}, which is not a folder");
        if let Some(config) = limpid::telemetry::environment::path("LIMPID_CONFIG")
            .and_then(|path| std::path::absolute(path).ok())
            && program.environment.iter().all(|(name, _)| name != "LIMPID_CONFIG")
        {
            command.env("LIMPID_CONFIG", config);
        }
    }
    linkage::load_limpid(&mut command)?;
    Ok(command)
}

/// The command for `name`, to which `surround` gives its arguments, folder and environment.
fn locate(name: &OsStr, surround: impl Fn(Command) -> Command) -> Command {
    let command = surround(Command::new(name));
    // Job scripts say `mpiexec a.out`, which other launchers look for in the current folder too.
    let here = std::path::Path::new(".").join(name);
    let is_only_here =
        linkage::locate(&command, name).is_none() && linkage::locate(&command, here.as_ref()).is_some();
    if is_only_here { surround(Command::new(here)) } else { command }
}

fn copy(model: &Command) -> Command {
    let mut command = Command::new(model.get_program());
    command.args(model.get_args());
    for (name, value) in model.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    model.get_current_dir().iter().for_each(|folder| _ = command.current_dir(folder));
    command
}
