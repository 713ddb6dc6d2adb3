//! A rail's operations in flight. The rank and the watcher's thread take turns to drive them.
//!
//! libfabric says little about a peer that is gone, so each rail exposes a *beacon*: a word that peers read by
//! RMA. A read needs no posted receive, so a rank that computes still answers. One opens each route, and
//! others check on a peer that has gone quiet.

use std::cell::UnsafeCell;
use std::collections::VecDeque;

use hashbrown::HashMap;
use limpid_telemetry::{Connecting, NetworkProbe};

use super::endpoint::{Buffer, Completion, Endpoint, Error, Operation, Region, Window};
use super::sys::*;
use crate::breakage::Breakage;
use crate::free_list::Fragment;
use crate::{Fault, Peer, Token};

/// A peer is given up when this many check-ups in a row find its beacon unread.
pub const CHECKUPS: u32 = 4;

/// A place in the `user` list, with room for the headers of a send in place once it has made one.
pub type Descriptor = Fragment<Option<Buffer>>;

pub enum Work {
    Receive(Buffer),
    Fragment {
        fragment: Fragment<Buffer>,
        len: usize,
        is_bulk: bool,
    },
    /// A fragment in the peer's reserved capacity.
    Reserved {
        buffer: Buffer,
        len: usize,
    },
    Transfer {
        descriptor: Descriptor,
        how: How,
        region: Region,
        token: Token,
    },
    Beacon,
}

impl Work {
    /// The envelope and the fragment of work that was allocated.
    #[inline]
    pub fn message(&mut self) -> &mut [u8] {
        match self {
            Self::Fragment { fragment, len, .. } => &mut fragment.item.bytes[..*len],
            Self::Reserved { buffer, len } => &mut buffer.bytes[..*len],
            _ => unreachable!("only fragments are allocated"),
        }
    }
}

pub enum How {
    /// After this many bytes of the descriptor's buffer.
    Send(usize),
    Put(Window),
    Get(Window),
}

pub enum State {
    Idle,
    Connecting { _span: Connecting },
    Open,
    Unreachable(String),
}

pub struct Contact {
    address: u64,
    beacon: Window,
    pub state: State,
    /// Operations that the provider has answered with `FI_EAGAIN`.
    pub deferred: usize,
    is_heard: bool,
    /// Check-ups since the beacon read that is under way began.
    unanswered: Option<u32>,
}

/// What a provider may scribble on, and behind it the number of its slot.
#[repr(C)]
struct Context(UnsafeCell<fi_context2>, usize);

struct Slot {
    context: Box<Context>,
    work: Option<(Peer, Work)>,
}

pub struct Traffic {
    /// First, so that it closes before the buffers that it was given.
    pub endpoint: Endpoint,
    /// Its first word is for peers to read, and receives what is read of theirs.
    pub beacon: Buffer,
    pub contacts: HashMap<Peer, Contact>,
    slots: Vec<Slot>,
    vacant: Vec<usize>,
    deferred: VecDeque<usize>,
    /// A sealed fragment that is still collecting a burst.
    pub batch: Option<(Peer, Work)>,
    completions: Vec<Completion>,
    /// Work for the rank to take back, with the length received.
    pub finished: VecDeque<(Peer, Work, usize)>,
    /// Receive buffers that the next poll posts again, so that no arrival waits for that.
    pub spent: Vec<Buffer>,
    /// Operations other than receives that have yet to complete.
    pub outgoing: usize,
    /// There has been a check-up since the rank last did its part of one.
    pub is_audit_due: bool,
    pub breakage: Breakage,
    pub probe: NetworkProbe,
}

// SAFETY: `completions` holds pointers only during `poll`.
unsafe impl Send for Traffic {}

impl Traffic {
    pub fn new(mut endpoint: Endpoint, probe: NetworkProbe) -> Result<Self, Error> {
        Ok(Self {
            beacon: endpoint.buffer(8, FI_READ | FI_REMOTE_READ)?,
            endpoint,
            contacts: HashMap::new(),
            slots: Vec::new(),
            vacant: Vec::new(),
            deferred: VecDeque::new(),
            batch: None,
            completions: Vec::new(),
            finished: VecDeque::new(),
            spent: Vec::new(),
            outgoing: 0,
            is_audit_due: false,
            breakage: Breakage::default(),
            probe,
        })
    }

    pub fn add_contact(&mut self, peer: Peer, address: u64, beacon: Window) {
        let contact =
            Contact { address, beacon, state: State::Idle, deferred: 0, is_heard: false, unanswered: None };
        self.contacts.insert(peer, contact);
    }

    pub fn read_beacon(&mut self, peer: Peer) {
        self.contacts.entry(peer).and_modify(|contact| contact.unanswered = Some(0));
        self.start(peer, Work::Beacon);
    }

    /// Starts the batch, if there is one.
    #[inline]
    pub fn flush(&mut self) {
        if let Some((peer, work)) = self.batch.take() {
            self.start(peer, work);
        }
    }

    /// Sends `message` with no more ado, if it is short and the provider has room.
    #[inline]
    pub fn inject(&mut self, peer: Peer, message: &[u8]) -> bool {
        let is_sent = self.endpoint.inject(self.contacts[&peer].address, message);
        self.probe.wrote(is_sent.into());
        is_sent
    }

    /// Hands `work` to the provider, now or as soon as it has room. A receive ignores `peer`.
    #[inline]
    pub fn start(&mut self, peer: Peer, work: Work) {
        let number = self.vacant.pop().unwrap_or_else(|| {
            let context =
                Box::new(Context(UnsafeCell::new(fi_context2 { internal: [0; 8] }), self.slots.len()));
            self.slots.push(Slot { context, work: None });
            self.slots.len() - 1
        });
        if !matches!(work, Work::Receive(_)) {
            self.outgoing += 1;
            self.probe.wrote(1);
        }
        self.slots[number].work = Some((peer, work));
        self.post(number, false);
    }

    fn post(&mut self, number: usize, was_deferred: bool) {
        let Slot { context, work: Some((peer, work)) } = &self.slots[number] else { return };
        let mut contact = self.contacts.get_mut(peer).filter(|_| !matches!(work, Work::Receive(_)));
        if let Some(contact) = &mut contact {
            contact.deferred -= usize::from(was_deferred);
            if matches!(contact.state, State::Unreachable(_)) {
                return self.complete(number, Err(Error("fi_readmsg", libc::ETIMEDOUT)));
            }
        }
        let to = contact.as_ref().map_or(FI_ADDR_UNSPEC, |contact| contact.address);
        let operation = match work {
            Work::Receive(buffer) => Operation::Receive(buffer.region.part(buffer.region.len())),
            Work::Fragment { fragment: Fragment { item: buffer, .. }, len, .. }
            | Work::Reserved { buffer, len } => Operation::Send(to, buffer.region.part(*len), None),
            Work::Transfer { descriptor, how, region, .. } => {
                let body = region.part(region.len());
                match (how, &descriptor.item) {
                    (How::Send(len), Some(headers)) => {
                        Operation::Send(to, headers.region.part(*len), Some(body))
                    }
                    (How::Send(_), None) => unreachable!("a send in place has headers"),
                    (How::Put(window), _) => Operation::Write(to, body, *window),
                    (How::Get(window), _) => Operation::Read(to, body, *window),
                }
            }
            Work::Beacon => {
                let beacon = contact.as_ref().map_or(self.beacon.region.window, |contact| contact.beacon);
                Operation::Read(to, self.beacon.region.part(8), beacon)
            }
        };
        // SAFETY: the slot keeps the context and the regions until the completion.
        match unsafe { self.endpoint.post(operation, (&raw const **context).cast_mut().cast()) } {
            Ok(_) => {}
            Err(Error(_, FI_EAGAIN)) => {
                contact.into_iter().for_each(|contact| contact.deferred += 1);
                self.deferred.push_back(number);
            }
            Err(error) => self.complete(number, Err(error)),
        }
    }

    /// Drives the provider, and says whether anything completed.
    #[inline]
    pub fn poll(&mut self) -> bool {
        while let Some(buffer) = self.spent.pop() {
            self.start(Peer::default(), Work::Receive(buffer));
        }
        self.endpoint.poll(&mut self.completions);
        let is_any = !self.completions.is_empty();
        for index in 0..self.completions.len() {
            let (context, result) = self.completions[index];
            let result = result.map_err(|cause| Error("fi_cq_read", cause));
            // SAFETY: a completion's context is null, or one that `post` gave out and its slot still holds.
            match unsafe { context.cast::<Context>().as_ref() } {
                Some(context) => self.complete(context.1, result),
                None => result.err().into_iter().for_each(|error| self.break_down(error)),
            }
        }
        self.completions.clear();
        for _ in 0..self.deferred.len() {
            self.deferred.pop_front().into_iter().for_each(|number| self.post(number, true));
        }
        is_any
    }

    fn complete(&mut self, number: usize, result: Result<usize, Error>) {
        let Some((peer, work)) = self.slots[number].work.take() else { return };
        self.vacant.push(number);
        self.outgoing -= usize::from(!matches!(work, Work::Receive(_)));
        match (work, result) {
            (Work::Beacon, Ok(_)) => self.answered(peer),
            (work, Ok(len)) => self.finished.push_back((peer, work, len)),
            // The job's ranks agree on the size, so this is a stranger's. As an empty arrival, it is dropped.
            (work @ Work::Receive(_), Err(Error(_, FI_ETRUNC | FI_EMSGSIZE))) => {
                self.finished.push_back((peer, work, 0))
            }
            (Work::Receive(_), Err(error)) => self.break_down(error),
            (_, Err(error)) => self.give_up(peer, self.endpoint.describe(error)),
        }
    }

    fn answered(&mut self, peer: Peer) {
        self.contacts.entry(peer).and_modify(|contact| contact.unanswered = None);
        self.heard(peer);
    }

    #[inline]
    pub fn heard(&mut self, peer: Peer) {
        let Some(contact) = self.contacts.get_mut(&peer) else { return };
        contact.is_heard = true;
        if matches!(contact.state, State::Idle | State::Connecting { .. }) {
            contact.state = State::Open;
            self.probe.connected();
        }
    }

    /// The provider and the device.
    pub fn name(&self) -> String {
        format!("ofi rail {} ({})", self.endpoint.offer.domain, self.endpoint.offer.provider)
    }

    fn break_down(&mut self, error: Error) {
        self.breakage.lose_peer(format!("{} failed: {}", self.name(), self.endpoint.describe(error)));
    }

    /// A registration failed.
    pub fn starve(&mut self, error: Error) {
        let (name, cause) = (self.name(), self.endpoint.describe(error));
        self.breakage.fail(Fault(format!("{name} cannot register memory: {cause}. Raise `ulimit -l`")));
    }

    pub fn give_up(&mut self, peer: Peer, cause: String) {
        let name = self.name();
        let Some(contact) = self.contacts.get_mut(&peer) else { return };
        match contact.state {
            State::Unreachable(_) => {}
            State::Idle | State::Connecting { .. } => {
                self.probe.left_out(peer.0, &cause);
                contact.state = State::Unreachable(cause);
            }
            State::Open => self.breakage.lose_connection(format_args!("{peer} on {name}"), &cause),
        }
    }

    /// Counts check-ups and not time, so that a job that was suspended as a whole carries on.
    #[cold]
    pub fn check_up(&mut self) {
        self.is_audit_due = true;
        let (mut quiet, mut silent) = (Vec::new(), Vec::new());
        for (&peer, contact) in &mut self.contacts {
            match (std::mem::take(&mut contact.is_heard), &mut contact.unanswered) {
                (true, Some(checkups)) => *checkups = 0,
                (false, Some(CHECKUPS)) => silent.push(peer),
                (false, Some(checkups)) => *checkups += 1,
                (false, None) if matches!(contact.state, State::Open) => quiet.push(peer),
                (_, None) => {}
            }
        }
        quiet.into_iter().for_each(|peer| self.read_beacon(peer));
        silent.into_iter().for_each(|peer| self.give_up(peer, "no answer within btl_ofi_timeout".into()));
    }
}
