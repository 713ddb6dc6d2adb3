//! Why nothing outlives a job, however it ends.
//!
//! The process that the user started stays behind as a guard, and its child supervises the job. Both adopt
//! orphans, so whichever survives the other can find and kill every descendant, even one in a new session.
//! If both are killed at once, the kernel kills the ranks.

use std::io::{self, PipeReader, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::process::ExitCode;
use std::ptr::null_mut;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::poll::is_readable;

/// The signals that end a job, and those that are only passed on to it.
const ENDING: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];
pub const PASSING: [Signal; 3] = [Signal::USR1, Signal::USR2, Signal::ALARM];

/// Marks a signal that the terminal sent to the whole process group.
const FROM_TERMINAL: u8 = 0x80;

/// The supervisor's end of its tie to the guard.
pub struct Guard {
    /// Readable when [`Guard::hear`] has news.
    pub pipe: PipeReader,
    /// The signal mask that ranks start with.
    pub mask: libc::sigset_t,
}

pub enum News {
    Signal { signal: Signal, ranks_have_it: bool },
    GuardDied,
}

impl Guard {
    pub fn hear(&self) -> News {
        let mut byte = [0];
        let signal = (&self.pipe).read_exact(&mut byte).ok();
        match signal.and_then(|()| Signal::from_named_raw((byte[0] & !FROM_TERMINAL).into())) {
            Some(signal) => News::Signal { signal, ranks_have_it: byte[0] & FROM_TERMINAL != 0 },
            None => News::GuardDied,
        }
    }

    /// Waits for work whose pipe ends when it does, after a byte if it has failed. It may be stuck on a reader, so a
    /// signal that ends jobs leaves it only `grace`. The error names that signal if the work was not done by then.
    pub fn attend(
        &self,
        done: PipeReader,
        patience: Option<Duration>,
        grace: Duration,
    ) -> Result<(), Option<Signal>> {
        let is_done = |time| is_readable(&[done.as_fd()], Some(time));
        while is_readable(&[done.as_fd(), self.pipe.as_fd()], patience) && !is_done(Duration::ZERO) {
            match self.hear() {
                News::Signal { signal, .. } if PASSING.contains(&signal) => {}
                // One signal often comes twice: to the launcher, and to its process group.
                _ if is_done(grace) => break,
                News::Signal { signal, .. } => return Err(Some(signal)),
                News::GuardDied => break,
            }
        }
        let has_succeeded = is_done(Duration::ZERO) && rustix::io::read(&done, &mut [0]) == Ok(0);
        if has_succeeded { Ok(()) } else { Err(None) }
    }
}

/// Runs `job` in a new process, passes signals on to it, and returns the status that it gives.
pub fn supervise(job: impl FnOnce(Guard) -> Result<u8>) -> Result<ExitCode> {
    // A signal that the user's shell ignores, as `nohup` has it do, stays ignored.
    let awaited = set_of(
        ENDING.into_iter().chain(PASSING).filter(|&signal| !is_ignored(signal)).chain([Signal::CHILD]),
    );
    let mut mask = set_of([]);
    // SAFETY: the sets are initialised, and the default action needs no handler.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_BLOCK, &awaited, &mut mask);
    }
    let (pipe, news) = io::pipe()?;
    process::set_child_subreaper(Some(process::getpid()))?;
    // SAFETY: the caller has no other thread, so the child may do anything.
    let result = match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()).context("cannot start the job's supervisor"),
        0 => {
            drop(news);
            process::set_child_subreaper(Some(process::getpid()))?;
            // Out of the way of `killall -9 limpid`.
            rustix::thread::set_name(c"limpid-job")?;
            let result = job(Guard { pipe, mask });
            kill_descendants();
            std::process::exit(result.unwrap_or_else(crate::report).into())
        }
        supervisor => stand_guard(supervisor, &awaited, news),
    };
    // SAFETY: the set is initialised.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &mask, null_mut()) };
    result
}

fn stand_guard(supervisor: i32, awaited: &libc::sigset_t, mut news: io::PipeWriter) -> Result<ExitCode> {
    loop {
        let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
        // SAFETY: the set is initialised, and zeroes are a valid `siginfo_t`.
        let (signal, info) = unsafe { (libc::sigwaitinfo(awaited, info.as_mut_ptr()), info.assume_init()) };
        if signal == libc::SIGCHLD {
            let Some((_, status)) = process::waitpid(Pid::from_raw(supervisor), WaitOptions::NOHANG)? else {
                continue;
            };
            if let Some(code) = status.exit_status() {
                return Ok(ExitCode::from(code as u8));
            }
            kill_descendants();
            bail!(
                "the job's supervisor was killed by signal {}",
                status.terminating_signal().unwrap_or_default()
            );
        } else if signal > 0 {
            // A hang-up reaches only the session's leader.
            let is_from_terminal =
                info.si_code == libc::SI_KERNEL && [libc::SIGINT, libc::SIGQUIT].contains(&signal);
            let _ = news.write_all(&[signal as u8 | if is_from_terminal { FROM_TERMINAL } else { 0 }]);
        }
    }
}

/// Takes the supervisor out of the job's process group, so that it outlives a SIGKILL to that group.
pub fn step_aside() {
    // With SIGTTOU blocked it may still write to the terminal.
    // SAFETY: the set is initialised.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &set_of([Signal::TTOU]), null_mut()) };
    let _ = process::setpgid(None, None);
}

/// A descriptor that is readable when a child has ended.
pub fn child_signals() -> io::Result<OwnedFd> {
    // SAFETY: the set is initialised.
    match unsafe { libc::signalfd(-1, &set_of([Signal::CHILD]), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new.
        descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor) }),
    }
}

/// Kills and reaps children, and then the orphans that they leave, until there are none.
pub fn kill_descendants() {
    let is_child = |id| {
        process::waitid(id, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
    };
    while is_child(WaitId::All) {
        let listed = std::fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
        let killed: Vec<Pid> = (listed.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)))
            // `/proc` may be another namespace's, whose numbers mean other processes here.
            .filter(|&pid| is_child(WaitId::Pid(pid)) && process::kill_process(pid, Signal::KILL).is_ok())
            .collect();
        if killed.is_empty() {
            break;
        }
        // Any child rather than these: a traced one cannot be reaped before its tracer has gone.
        let _ = process::wait(WaitOptions::empty());
        while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
    }
}

fn set_of(signals: impl IntoIterator<Item = Signal>) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal.as_raw());
        }
        set.assume_init()
    }
}

fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only reads, and zeroes are a valid `sigaction`.
    unsafe {
        libc::sigaction(signal.as_raw(), std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
