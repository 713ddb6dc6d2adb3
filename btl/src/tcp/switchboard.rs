//! Makes connections, on the thread of `tcp`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use limpid_telemetry::{Connecting, NetworkProbe};

use super::channel::{Channel, Connection};
use super::handshake::{Handshake, Hello, Verdict};
use super::interface::Path;
use super::listener::Listener;
use super::steward::Steward;
use super::{Call, NAME, News, STRIPE, Shared, socket};
use crate::watcher::{Duty, Round, lock};
use crate::{Fault, Peer};

/// How long an address has to itself before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
/// Accepted connections that have yet to prove themselves. Further ones wait in the kernel.
const MOST_UNPROVEN: usize = 128;
/// With that many, how long each may keep its place. A rank that loses it dials again.
const CROWDED_PATIENCE: Duration = Duration::from_millis(250);
/// How often deadlines are looked at, and so the most of a suspension that counts toward them.
const TICK: Duration = Duration::from_millis(100);
const REDIALS: usize = 8;
pub const CHECK_NETWORK: &str = "Check the firewall, or choose the network with btl_tcp_if_include";
const ALLOW_FILES: &str = "Raise the hard limit on open files, `ulimit -Hn`";

fn is_out_of_files(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// A [`Call`] being worked through, a path at a time.
struct Dial {
    call: Call,
    tried: usize,
    /// When the next path is tried even though earlier ones have not failed.
    next_at: Instant,
    deadline: Instant,
    /// Attempts that may yet give a connection.
    live: usize,
    redials: usize,
    failures: BTreeSet<String>,
    remedy: &'static str,
    _span: Connecting,
}

struct Attempt {
    handshake: Handshake,
    /// For an accepted connection, the first rail of its interface.
    rail: usize,
    /// `None` if the other end dialled.
    path: Option<Path>,
    since: Instant,
}

impl Attempt {
    fn is_unproven_caller(&self) -> bool {
        self.path.is_none() && !self.handshake.is_proven()
    }
}

pub struct Switchboard {
    shared: Arc<Shared>,
    listeners: Vec<Listener>,
    dials: HashMap<(usize, Peer), Dial>,
    attempts: Vec<Attempt>,
    /// My rail, the peer and its rail, for each connection kept.
    pairs: HashSet<(u32, Peer, u32)>,
    steward: Steward,
    /// For each rail.
    probes: Vec<NetworkProbe>,
}

impl Duty for Switchboard {
    fn attend(&mut self, round: &mut Round) {
        self.accept(round);
        for attempt in std::mem::take(&mut self.attempts) {
            self.advance(attempt, round);
        }
        self.dial(round);
        self.await_handshakes(round);
        if !self.attempts.is_empty() || !self.dials.is_empty() {
            round.wake_at(round.now + TICK);
        }
        self.steward.attend(round);
    }
}

impl Switchboard {
    pub fn new(shared: Arc<Shared>, listeners: Vec<Listener>) -> Self {
        let probe = |rail| shared.job.recorder.network(NAME, &shared.rail_name(rail));
        Self {
            probes: (0..shared.news.len()).map(probe).collect(),
            steward: Steward::new(shared.clone()),
            shared,
            listeners,
            dials: HashMap::new(),
            attempts: Vec::new(),
            pairs: HashSet::new(),
        }
    }

    fn tell(&self, rail: usize, news: News) {
        self.shared.news[rail].push(news);
        self.shared.job.doorbell.ring();
    }

    fn room(&self) -> usize {
        MOST_UNPROVEN
            .saturating_sub(self.attempts.iter().filter(|attempt| attempt.is_unproven_caller()).count())
    }

    fn accept(&mut self, round: &Round) {
        let mut room = self.room();
        for Listener { port, socket } in
            self.listeners.iter().filter(|listener| round.is_ready(&listener.socket))
        {
            let rail = port.interface * self.shared.settings.links;
            while room > 0 {
                match socket.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC) {
                    Ok((socket, _)) => {
                        let handshake = Handshake::accept(socket, port.address);
                        self.attempts.push(Attempt { handshake, rail, path: None, since: round.now });
                        room -= 1;
                    }
                    Err(error) if is_out_of_files(&error) => {
                        let fault = format!("tcp cannot accept a connection: {error}. {ALLOW_FILES}");
                        self.tell(rail, News::Fault(Fault(fault)));
                        return self.listeners.clear();
                    }
                    Err(_) => break,
                }
            }
        }
    }

    fn await_handshakes(&mut self, round: &mut Round) {
        let is_crowded = self.room() == 0;
        for mut attempt in std::mem::take(&mut self.attempts) {
            let handshake = &mut attempt.handshake;
            let crowds = is_crowded && attempt.path.is_none();
            let deadline =
                attempt.since + if crowds { CROWDED_PATIENCE } else { self.shared.settings.timeout };
            if !handshake.is_binding() && deadline <= round.now {
                self.fail(attempt, &ErrorKind::TimedOut.into());
                continue;
            }
            round.wake_on(
                &handshake.socket,
                if handshake.is_connecting() { libc::POLLOUT } else { libc::POLLIN },
            );
            self.attempts.push(attempt);
        }
        if self.room() > 0 {
            self.listeners.iter().for_each(|listener| round.wake_on(&listener.socket, libc::POLLIN));
        }
    }

    fn advance(&mut self, mut attempt: Attempt, round: &Round) {
        if !round.is_ready(&attempt.handshake.socket) {
            return self.attempts.push(attempt);
        }
        let (links, is_caller) = (self.shared.settings.links as u32, attempt.path.is_none());
        let place = |theirs: &Hello| {
            let rail = attempt.rail as u32 + if is_caller { theirs.link % links } else { 0 };
            (rail, rail % links)
        };
        let pair = |handshake: &Handshake| (handshake.mine.rail, handshake.peer(), handshake.theirs.rail);
        let judge = |handshake: &Handshake| match self.pairs.contains(&pair(handshake)) {
            true => Verdict::Duplicate,
            false => Verdict::Keep,
        };
        match attempt.handshake.advance(&self.shared.job, place, judge) {
            Ok(Verdict::Keep) => {
                self.pairs.insert(pair(&attempt.handshake));
                self.adopt(attempt.handshake);
            }
            // The connection that was kept has arrived or is about to, so a dial still counts this as live.
            Ok(Verdict::Duplicate) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.attempts.push(attempt),
            Err(error) => self.fail(attempt, &error),
        }
    }

    fn fail(&mut self, attempt: Attempt, error: &io::Error) {
        if attempt.is_unproven_caller() {
            self.probes[attempt.rail].stranger_dropped();
        }
        let dial = self.dials.get_mut(&(attempt.rail, attempt.handshake.peer()));
        let (Some(path), Some(dial)) = (attempt.path, dial) else { return };
        dial.live -= 1;
        dial.failures.insert(format!("{} ({error})", path.to));
        if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset)
            && dial.redials < REDIALS
        {
            dial.redials += 1;
            dial.call.paths.push(path);
        }
    }

    fn adopt(&mut self, handshake: Handshake) {
        let (rail, peer, socket) = (handshake.mine.rail as usize, handshake.peer(), handshake.socket);
        socket::establish(
            &socket,
            self.shared.is_striped(rail).then_some(STRIPE as u32),
            &self.shared.settings,
        );
        let remote = socket.peer_addr().ok().and_then(|address| address.as_socket());
        let mut channel = self.shared.channel(rail, peer);
        if channel.socket().is_some() {
            // Several of the peer's rails lead to this one, which sends on the first connection only.
            channel = Channel::new(peer);
        }
        let connection = channel.connection.get_or_init(|| Connection { socket, remote });
        lock(&channel.outbox).write(&connection.socket);
        self.dials.remove(&(rail, peer));
        self.probes[rail].connected();
        self.steward.channels.push(channel.clone());
        self.tell(rail, News::Connected(channel));
    }

    fn dial(&mut self, round: &mut Round) {
        while let Some(call) = self.shared.calls.pop() {
            if call.channel.socket().is_none() {
                let (rail, peer) = (call.rail, call.channel.peer);
                let dial = Dial {
                    call,
                    tried: 0,
                    next_at: round.now,
                    deadline: round.now + self.shared.settings.timeout,
                    live: 0,
                    redials: 0,
                    failures: BTreeSet::new(),
                    remedy: CHECK_NETWORK,
                    _span: self.probes[rail].connecting(peer.0),
                };
                self.dials.insert((rail, peer), dial);
            }
        }
        for ((rail, peer), mut dial) in std::mem::take(&mut self.dials) {
            self.try_paths(&mut dial, round);
            if dial.live > 0 && round.now < dial.deadline {
                self.dials.insert((rail, peer), dial);
                continue;
            }
            let unanswered = self
                .attempts
                .iter()
                .filter(|attempt| (attempt.rail, attempt.handshake.peer()) == (rail, peer));
            let timeout = self.shared.settings.timeout;
            let silent = |path: Path| format!("{} (no answer within btl_tcp_timeout, {timeout:?})", path.to);
            dial.failures.extend(unanswered.filter_map(|attempt| attempt.path).map(silent));
            let why = Vec::from_iter(dial.failures).join(", ");
            self.probes[rail].left_out(peer.0, &why);
            self.tell(rail, News::Unreachable(peer, format!("tried {why}. {}", dial.remedy)));
        }
    }

    fn try_paths(&mut self, dial: &mut Dial, round: &mut Round) {
        while let Some(&path) = dial.call.paths.get(dial.tried) {
            if dial.live > 0 && round.now < dial.next_at {
                return round.wake_at(dial.next_at);
            }
            dial.tried += 1;
            match socket::dial(path, &self.shared.settings) {
                Ok(socket) => {
                    let handshake = Handshake::dial(socket, path.to, dial.call.channel.peer);
                    self.attempts.push(Attempt {
                        handshake,
                        rail: dial.call.rail,
                        path: Some(path),
                        since: round.now,
                    });
                    dial.live += 1;
                    dial.next_at = round.now + HEAD_START;
                }
                Err(error) => {
                    if is_out_of_files(&error) {
                        dial.remedy = ALLOW_FILES;
                    }
                    dial.failures.insert(format!("{} ({error})", path.to));
                }
            }
        }
    }
}
