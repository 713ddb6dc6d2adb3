//! Serves the ranks' wire-up, and ends the job when one of them fails.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::epoll;
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions};

use super::guard::{self, Guard, News, PASSING};
use super::output::Forwarding;
use super::pmi_server::{Answer, Server};
use super::pmi_socket::PmiSocket;
use super::poll::{is_readable, timespec};
use super::spawn::Launched;
use super::verdict::{Fate, Verdict};
use super::watch::Watching;
use super::{Job, Options};

/// How long a wrapper whose MPI program died has to exit with a status that says more.
const WRAPPER_PATIENCE: Duration = Duration::from_millis(300);
/// What the ranks left in the background, such as a `tee`, has this long to finish.
const BACKGROUND_PATIENCE: Duration = Duration::from_secs(1);
/// How long the last output, and then a file that goes to a pipe, may still take once the launcher is told to end.
const OUTPUT_GRACE: Duration = Duration::from_millis(300);
const STREAM_GRACE: Duration = Duration::from_secs(5);

/// What a descriptor in the poller stands for, in the high half of its token. The low half is a rank.
const GUARD: u64 = 0;
const CHILDREN: u64 = 1;
const SOCKET: u64 = 2;
const WRAPPED: u64 = 3;

struct Rank {
    /// Until it is reaped.
    pid: Option<Pid>,
    socket: PmiSocket,
    /// The MPI program, if `pid` is only a script or a debugger around it.
    wrapped: Option<OwnedFd>,
}

/// What happens at a deadline.
#[derive(Clone, Copy)]
enum Due {
    TimeLimit(Duration),
    Blame(usize),
    Kill,
}

pub struct Supervisor<'a> {
    options: &'a Options,
    guard: Guard,
    poller: OwnedFd,
    children: OwnedFd,
    server: Server,
    ranks: Vec<Rank>,
    running: HashMap<Pid, usize>,
    forwarding: Forwarding,
    deadlines: Vec<(Instant, Due)>,
    /// Of the ranks that have exited in good order, the one that ran the fewest MPI programs.
    first_to_leave: Option<usize>,
    most_sessions: u32,
    verdict: Option<Verdict>,
    is_ending: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(job: &Job, options: &'a Options, guard: Guard, launched: Vec<Launched>) -> Result<Self> {
        guard::step_aside();
        let server = Server::new(&job.step, launched.iter().map(|rank| rank.appnum));
        let (poller, children) = (epoll::create(epoll::CreateFlags::CLOEXEC)?, guard::child_signals()?);
        listen(&poller, &guard.pipe, GUARD, 0)?;
        listen(&poller, &children, CHILDREN, 0)?;
        let (mut ranks, mut running, mut all_streams) = (Vec::new(), HashMap::new(), Vec::new());
        for (rank, Launched { pid, socket, streams, .. }) in launched.into_iter().enumerate() {
            listen(&poller, &socket, SOCKET, rank)?;
            running.insert(pid, rank);
            all_streams.extend(streams);
            ranks.push(Rank { pid: Some(pid), socket: PmiSocket::new(socket), wrapped: None });
        }
        Ok(Self {
            options,
            guard,
            poller,
            children,
            server,
            ranks,
            running,
            forwarding: Forwarding::start(all_streams)?,
            deadlines: Vec::new(),
            first_to_leave: None,
            most_sessions: 0,
            verdict: None,
            is_ending: false,
        })
    }

    /// Returns the job's status once no process of it is left.
    pub fn run(mut self, watching: Watching) -> Result<u8> {
        if let Some(limit) = self.options.timeout.filter(|limit| !limit.is_zero()) {
            self.schedule(limit, Due::TimeLimit(limit));
        }
        self.watch()?;
        self.running.keys().for_each(|&pid| _ = process::kill_process(pid, Signal::KILL));
        guard::kill_descendants();

        let was_told_to_end = matches!(self.verdict, Some(Verdict::Signalled(_) | Verdict::TimedOut(_)));
        let patience = was_told_to_end.then_some(self.options.kill_after.max(OUTPUT_GRACE));
        let output = self.guard.attend(self.forwarding.finish(), patience, OUTPUT_GRACE);
        let grace = if self.options.writes_to_stream() { STREAM_GRACE } else { Duration::MAX };
        let patience = (was_told_to_end || matches!(output, Err(Some(_)))).then_some(grace);
        let files = self.guard.attend(watching.finish()?, patience, grace);
        if let Err(Some(signal)) = output.and(files) {
            self.verdict.get_or_insert(Verdict::Signalled(signal));
        }
        if let Some(rank) = self.server.stranger {
            crate::warn(format_args!(
                "rank {rank} ran on another MPI, not on Limpid; is it linked statically?"
            ));
        }
        self.verdict.iter().for_each(crate::warn);
        Ok(self.verdict.map_or(output.and(files).is_err().into(), |verdict| verdict.status()))
    }

    /// Returns when every child has gone, or it is time to kill the rest.
    fn watch(&mut self) -> Result<()> {
        let mut events = Vec::with_capacity(64);
        loop {
            let next = self.deadlines.last().map(|(time, _)| time.saturating_duration_since(Instant::now()));
            // Older kernels take the wait as 32 bits of milliseconds.
            let wait = next.map(|wait| timespec(wait.min(Duration::from_secs(3600))));
            events.clear();
            retry_on_intr(|| {
                epoll::wait(&self.poller, rustix::buffer::spare_capacity(&mut events), wait.as_ref())
            })?;
            for token in events.iter().map(|event| event.data.u64()) {
                match (token >> 32, token as u32 as usize) {
                    (GUARD, _) => match self.guard.hear() {
                        News::Signal { signal, ranks_have_it } => self.forward(signal, ranks_have_it),
                        News::GuardDied => return Ok(()),
                    },
                    (CHILDREN, _) if !self.reap() => return Ok(()),
                    (SOCKET, rank) => _ = self.serve(rank),
                    (WRAPPED, rank) => self.lose_wrapped(rank),
                    _ => {}
                }
            }
            while let Some((_, due)) = self.deadlines.pop_if(|(time, _)| *time <= Instant::now()) {
                match due {
                    Due::TimeLimit(limit) => self.fail(Verdict::TimedOut(limit)),
                    Due::Blame(rank) => self.fail(Verdict::Rank(rank, Fate::NeverFinalized)),
                    Due::Kill => return Ok(()),
                }
            }
        }
    }

    fn schedule(&mut self, wait: Duration, due: Due) {
        self.deadlines.extend(Instant::now().checked_add(wait).map(|time| (time, due)));
        self.deadlines.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
    }

    /// Answers what `rank` has sent. Returns whether there may be more to read.
    fn serve(&mut self, rank: usize) -> bool {
        let socket = &mut self.ranks[rank].socket;
        let sender = (!self.server.clients[rank].is_inside).then(|| socket.sender()).flatten();
        let has_read = socket.read().map_err(|error| self.refuse(rank, format!("broke wire-up: {error}")));
        while let Some(request) = self.ranks[rank].socket.requests.take() {
            match self.server.answer(rank, &request) {
                Answer::Reply(line) => self.reply(rank, &line),
                Answer::Welcome(line) => {
                    self.welcome(rank, sender);
                    self.reply(rank, line);
                }
                Answer::Release(line) => (0..self.ranks.len()).for_each(|rank| self.reply(rank, line)),
                Answer::Wait => {}
                Answer::Abort(status) => self.fail(Verdict::Rank(rank, Fate::Aborted(status))),
                Answer::Refuse(how) => self.refuse(rank, format!("{how}: {request:.60?}")),
            }
        }
        has_read == Ok(true)
    }

    fn reply(&mut self, rank: usize, line: &str) {
        if self.ranks[rank].socket.reply(line).is_err() {
            self.refuse(rank, "does not read its PMI replies".into());
        }
    }

    fn refuse(&mut self, rank: usize, how: String) {
        self.fail(Verdict::Rank(rank, Fate::Misbehaved(how)));
        self.ranks[rank].socket.close();
    }

    fn welcome(&mut self, rank: usize, sender: Option<Pid>) {
        let wrapped = sender.filter(|&pid| Some(pid) != self.ranks[rank].pid);
        let wrapped = wrapped.and_then(|pid| process::pidfd_open(pid, PidfdFlags::empty()).ok());
        self.ranks[rank].wrapped =
            wrapped.filter(|handle| listen(&self.poller, handle, WRAPPED, rank).is_ok());
        self.most_sessions = self.most_sessions.max(self.server.clients[rank].sessions);
        self.check_that_all_can_join();
    }

    fn check_that_all_can_join(&mut self) {
        if let Some(rank) =
            self.first_to_leave.filter(|&rank| self.server.clients[rank].sessions < self.most_sessions)
        {
            self.fail(Verdict::Rank(rank, Fate::NeverJoined));
        }
    }

    fn lose_wrapped(&mut self, rank: usize) {
        while self.serve(rank) {}
        // The event may be for an earlier program of the same script.
        let has_ended = self.ranks[rank]
            .wrapped
            .take_if(|handle| is_readable(&[handle.as_fd()], Some(Duration::ZERO)))
            .is_some();
        if has_ended && self.server.clients[rank].is_inside && self.ranks.len() > 1 {
            self.schedule(WRAPPER_PATIENCE, Due::Blame(rank));
        }
    }

    /// Collects the children that have ended. Returns whether any is left.
    fn reap(&mut self) -> bool {
        let _ = rustix::io::read(&self.children, &mut [0; size_of::<libc::signalfd_siginfo>()]);
        loop {
            let (pid, status) = match process::wait(WaitOptions::NOHANG) {
                Ok(Some(ended)) => ended,
                running => return running.is_ok(),
            };
            if let Some(rank) = self.running.remove(&pid) {
                self.ranks[rank].pid = None;
                while self.serve(rank) {}
                self.judge(rank, ExitStatus::from_raw(status.as_raw()));
                if self.running.is_empty() && !self.is_ending {
                    self.deadlines.retain(|(_, due)| !matches!(due, Due::TimeLimit(_)));
                    self.schedule(BACKGROUND_PATIENCE, Due::Kill);
                }
            }
        }
    }

    fn judge(&mut self, rank: usize, status: ExitStatus) {
        let client = &self.server.clients[rank];
        let fate = match status.code().map(|code| code as u8) {
            None => {
                // A peer that loses its connection to a dying rank can abort before the death is reported.
                let is_own_doing = status.signal() == Some(libc::SIGTERM);
                self.verdict.take_if(|first| {
                    !is_own_doing && matches!(first, Verdict::Rank(other, Fate::Aborted(_)) if *other != rank)
                });
                Fate::Killed(status)
            }
            Some(0) if client.is_inside => Fate::NeverFinalized,
            Some(code @ 1..) if client.is_inside || client.sessions == 0 => Fate::Exited(code),
            // After `MPI_Finalize` nobody waits for this rank, so the others may finish their own work.
            Some(code) => {
                if code != 0 {
                    self.verdict.get_or_insert(Verdict::Rank(rank, Fate::Exited(code)));
                }
                let leavers = self.first_to_leave.into_iter().chain([rank]);
                self.first_to_leave = leavers.min_by_key(|&rank| self.server.clients[rank].sessions);
                return self.check_that_all_can_join();
            }
        };
        self.fail(Verdict::Rank(rank, fate));
    }

    fn forward(&mut self, signal: Signal, ranks_have_it: bool) {
        if PASSING.contains(&signal) {
            // A wrapper would die of these, so only its program gets them.
            for rank in &self.ranks {
                let _ = rank.signal_wrapped(signal) || rank.signal(signal);
            }
        } else if !ranks_have_it {
            self.end(Verdict::Signalled(signal), Some(signal));
        } else if self.ranks.len() > 1 {
            // A lone rank owns the terminal, and an interpreter or a debugger carries on after an interrupt.
            self.end(Verdict::Signalled(signal), None);
        }
    }

    fn fail(&mut self, verdict: Verdict) {
        self.end(verdict, Some(Signal::TERM));
    }

    fn end(&mut self, verdict: Verdict, signal: Option<Signal>) {
        // A rank that aborts is already on its way out, flushing its files.
        let leaving = if let Verdict::Rank(rank, Fate::Aborted(_)) = verdict { Some(rank) } else { None };
        self.verdict.get_or_insert(verdict);
        if !std::mem::replace(&mut self.is_ending, true) {
            self.schedule(self.options.kill_after, Due::Kill);
            for (_, rank) in self.ranks.iter().enumerate().filter(|(rank, _)| Some(*rank) != leaving) {
                for signal in signal.into_iter().chain([Signal::CONT]) {
                    rank.signal(signal);
                    rank.signal_wrapped(signal);
                }
            }
        }
    }
}

impl Rank {
    fn signal(&self, signal: Signal) -> bool {
        self.pid.is_some_and(|pid| process::kill_process(pid, signal).is_ok())
    }

    fn signal_wrapped(&self, signal: Signal) -> bool {
        self.wrapped.as_ref().is_some_and(|handle| process::pidfd_send_signal(handle, signal).is_ok())
    }
}

fn listen(poller: &OwnedFd, source: impl AsFd, kind: u64, rank: usize) -> io::Result<()> {
    Ok(epoll::add(
        poller,
        source,
        epoll::EventData::new_u64(kind << 32 | rank as u64),
        epoll::EventFlags::IN,
    )?)
}
