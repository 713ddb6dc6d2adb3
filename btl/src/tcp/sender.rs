//! The sending half of a rail: its routes to peers, its free lists, and when frames are written.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;
use limpid_telemetry::NetworkProbe;

use super::channel::Channel;
use super::frame::{self, HEADER, Put};
use super::interface::Path;
use super::loan::{LOAN, Pipe};
use super::outbox::{Body, Frame, Head, Outbox};
use super::{Call, NAME, Shared};
use crate::burst::Burst;
use crate::free_list::{FreeLists, HeapBytes, Limits};
use crate::watcher::{Watch, lock};
use crate::*;

/// A batch of this size is written without waiting for more.
const BATCH: usize = 512 << 10;
/// A fragment this short is written at the end of one that waits, which is cheaper than gathering it.
const SHORT: usize = 1 << 10;

pub enum State {
    /// The first send dials these paths. With `is_sole`, no other rail leads to the peer.
    Idle {
        paths: Vec<Path>,
        is_sole: bool,
    },
    /// A sole rail takes fragments meanwhile, since none could take them in its place.
    Dialling {
        is_sole: bool,
    },
    Open,
    Unreachable(String),
}

/// How a rail sends to one peer.
pub struct Route {
    pub channel: Arc<Channel>,
    pub state: State,
    burst: Burst,
    /// Written puts whose receipts have yet to come.
    lent: VecDeque<Frame>,
    /// Fragments taken and not yet back, and whether the reserved one is among them.
    held: usize,
    is_reserve_taken: bool,
}

enum Loans {
    /// Nothing long enough has been put yet.
    Unopened,
    Ready(Pipe),
    /// A connection has the pipe, or the user or the system rules it out.
    Unavailable,
}

pub struct Sender {
    rail: usize,
    shared: Arc<Shared>,
    pub watch: Arc<Watch>,
    lists: FreeLists<HeapBytes, Vec<u8>>,
    pub routes: HashMap<Peer, Route>,
    allocated: Option<(Head, Purpose)>,
    /// Channels with frames in their outboxes.
    pending: Vec<Arc<Channel>>,
    flushes: u64,
    loans: Loans,
    pub ended: Vec<Token>,
    probe: NetworkProbe,
}

impl Sender {
    pub fn new(rail: usize, shared: Arc<Shared>, watch: Arc<Watch>, limits: &Limits) -> Self {
        let attributes = shared.attributes(rail);
        Self {
            rail,
            lists: FreeLists::new(&shared.job, &attributes, limits, |size| HeapBytes::supply(HEADER + size)),
            probe: shared.job.recorder.network(NAME, &attributes.rail),
            loans: if shared.settings.zero_copy { Loans::Unopened } else { Loans::Unavailable },
            shared,
            watch,
            routes: HashMap::new(),
            allocated: None,
            pending: Vec::new(),
            flushes: 0,
            ended: Vec::new(),
        }
    }

    pub fn set_state(&mut self, peer: Peer, state: State) {
        let route = self.routes.entry(peer).or_insert_with(|| Route {
            channel: self.shared.channel(self.rail, peer),
            state: State::Open,
            burst: Burst::default(),
            lent: VecDeque::new(),
            held: 0,
            is_reserve_taken: false,
        });
        route.state = state;
    }

    /// Says whether the rail takes something for `peer` now, and starts to connect if it has yet to.
    #[inline]
    fn admit(&mut self, peer: Peer, purpose: Purpose) -> Result<(), Refusal> {
        let route = self.routes.get_mut(&peer).ok_or(Refusal::Unreachable)?;
        if let State::Idle { ref mut paths, is_sole } = route.state {
            self.shared.calls.push(Call {
                rail: self.rail,
                channel: route.channel.clone(),
                paths: std::mem::take(paths),
            });
            self.watch.nudge();
            route.state = State::Dialling { is_sole };
        }
        match route.state {
            State::Open if purpose != Purpose::Bulk || !lock(&route.channel.outbox).is_blocked => Ok(()),
            State::Dialling { is_sole: true } if purpose != Purpose::Bulk => Ok(()),
            State::Unreachable(_) => Err(Refusal::Unreachable),
            _ => Err(Refusal::Busy),
        }
    }

    #[inline]
    pub fn allocate(&mut self, peer: Peer, size: usize, purpose: Purpose) -> Result<&mut [u8], Refusal> {
        self.admit(peer, purpose)?;
        let mut taken = self.lists.for_size(size).take(peer);
        if taken.is_err() && self.flush() {
            taken = self.lists.for_size(size).take(peer);
        }
        let route = self.routes.get_mut(&peer).ok_or(Refusal::Unreachable)?;
        let head = match taken {
            Ok(fragment) => Head::Fragment(fragment, HEADER + size),
            Err(_) if purpose.may_reserve(size, route.is_reserve_taken, route.held == 0) => {
                route.is_reserve_taken = true;
                Head::Reserved(vec![0; HEADER + size])
            }
            Err(refusal) => return Err(refusal),
        };
        route.held += 1;
        Ok(&mut self.allocated.insert((head, purpose)).0.bytes_mut()[HEADER..])
    }

    /// Has `fill` write a short fragment behind those that already wait for `peer`. Says whether any do.
    #[inline]
    pub fn join_batch(&mut self, peer: Peer, tag: Tag, size: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        if self.pending.is_empty() || size > SHORT {
            return false;
        }
        let Some(route) = self.routes.get(&peer) else { return false };
        let mut outbox = lock(&route.channel.outbox);
        let Some(space) = outbox.append(HEADER + size, BATCH) else { return false };
        let (header, payload) = space.split_at_mut(HEADER);
        header.copy_from_slice(&frame::fragment_header(tag, size));
        fill(payload);
        drop(outbox);
        self.shared.unwritten.set(&self.watch);
        true
    }

    #[inline]
    pub fn send(&mut self, peer: Peer, tag: Tag) {
        let Some((mut head, purpose)) = self.allocated.take() else { return };
        let (header, payload) = head.bytes_mut().split_at_mut(HEADER);
        let has_joined = purpose == Purpose::Message
            && self.join_batch(peer, tag, payload.len(), |space| space.copy_from_slice(payload));
        let Some(route) = self.routes.get_mut(&peer) else { return };
        if has_joined {
            return release(Frame { head, body: None }, route, &mut self.lists, &mut self.ended);
        }
        header.copy_from_slice(&frame::fragment_header(tag, payload.len()));
        let may_wait = purpose == Purpose::Followed
            || purpose == Purpose::Message && route.burst.continues(self.flushes);
        let channel = route.channel.clone();
        if self.post(channel, Frame { head, body: None }, may_wait) {
            self.routes.entry(peer).and_modify(|route| route.burst.start(self.flushes));
        }
    }

    pub fn transfer(
        &mut self,
        peer: Peer,
        transfer: Transfer<'_>,
        bytes: *const [u8],
        token: Token,
    ) -> Result<(), Refusal> {
        self.admit(peer, Purpose::Bulk)?;
        let channel = self.routes[&peer].channel.clone();
        let mut descriptor = self.lists.user.take(peer)?;
        let (headers, mut is_lent) = (&mut descriptor.item, false);
        headers.clear();
        match transfer {
            Transfer::Send { tag, header } => {
                headers.extend(frame::fragment_header(tag, header.len() + bytes.len()));
                headers.extend(header);
            }
            Transfer::Put { .. } if bytes.is_empty() => {
                self.ended.push(token);
                self.lists.user.give_back(descriptor);
                return Ok(());
            }
            Transfer::Put { key, offset } => {
                is_lent = self.repays_loan(bytes, offset.wrapping_add(key.0[2] as usize))
                    && self.offer_pipe(&channel);
                headers.extend(
                    Put { window: key.0[1], offset: offset as u64, length: bytes.len(), receipt: is_lent }
                        .header(),
                );
            }
            Transfer::Get { .. } => unreachable!("tcp does not claim that it can get"),
        }
        let body = Some(Body { bytes, token, is_lent });
        self.post(channel, Frame { head: Head::Descriptor(descriptor), body }, false);
        Ok(())
    }

    /// A loan makes the receiver's part the dearer, so it does not pay for a rank that is receiving too. That part is
    /// a copy to `target`, of which only the place in its page counts.
    fn repays_loan(&self, bytes: *const [u8], target: usize) -> bool {
        bytes.len() >= LOAN
            && !copy::stalls_string_move(bytes.addr(), target)
            && lock(&self.shared.windows).is_empty()
    }

    /// Says whether `channel` now has the pipe.
    fn offer_pipe(&mut self, channel: &Channel) -> bool {
        let mut outbox = lock(&channel.outbox);
        match std::mem::replace(&mut self.loans, Loans::Unavailable) {
            Loans::Unopened => outbox.pipe = Pipe::open().ok(),
            Loans::Ready(pipe) => outbox.pipe = Some(pipe),
            Loans::Unavailable => {}
        }
        outbox.pipe.is_some()
    }

    /// Queues `frame`, and writes it now unless it `may_wait` in a batch that is still short.
    /// Says whether it was due.
    #[inline]
    pub fn post(&mut self, channel: Arc<Channel>, frame: Frame, may_wait: bool) -> bool {
        let mut outbox = lock(&channel.outbox);
        outbox.push(frame);
        let is_due = !may_wait || outbox.unwritten >= BATCH;
        if is_due && !outbox.is_blocked {
            self.push_out(&channel, &mut outbox);
        }
        if !outbox.is_empty() {
            let is_listed = std::mem::replace(&mut outbox.is_listed, true);
            drop(outbox);
            self.shared.unwritten.set(&self.watch);
            if !is_listed {
                self.pending.push(channel);
            }
        }
        is_due
    }

    /// Writes what the socket takes and takes back what is written. Says whether anything moved.
    fn push_out(&mut self, channel: &Channel, outbox: &mut Outbox) -> bool {
        let mut moved = channel.socket().is_some_and(|socket| outbox.write(socket));
        self.probe.wrote(std::mem::take(&mut outbox.writes));
        let Some(route) = self.routes.get_mut(&channel.peer) else { return moved };
        while let Some(frame) = outbox.take_written() {
            moved = true;
            if frame.is_lent() {
                route.lent.push_back(frame);
            } else {
                release(frame, route, &mut self.lists, &mut self.ended);
            }
        }
        if outbox.is_empty()
            && let Some(pipe) = outbox.pipe.take()
        {
            self.loans = Loans::Ready(pipe);
        }
        moved
    }

    /// Says whether anything moved.
    #[inline]
    pub fn flush(&mut self) -> bool {
        self.flushes += 1;
        !self.pending.is_empty() && self.flush_pending()
    }

    fn flush_pending(&mut self) -> bool {
        let (mut pending, mut moved) = (std::mem::take(&mut self.pending), false);
        pending.retain(|channel| {
            let mut outbox = lock(&channel.outbox);
            moved |= self.push_out(channel, &mut outbox);
            outbox.is_listed = !outbox.is_empty();
            outbox.is_listed
        });
        if !pending.is_empty() {
            self.shared.unwritten.set(&self.watch);
        }
        self.pending = pending;
        moved
    }

    /// `peer` has read that many more lent buffers.
    pub fn receipts(&mut self, peer: Peer, count: usize) {
        self.flush();
        let Some(route) = self.routes.get_mut(&peer) else { return };
        for _ in 0..count {
            let Some(frame) = route.lent.pop_front() else { return };
            self.probe.lent(frame.body.as_ref().map_or(0, |body| body.bytes.len()));
            release(frame, route, &mut self.lists, &mut self.ended);
        }
    }

    pub fn is_drained(&mut self) -> bool {
        self.flush();
        self.pending.is_empty() && self.routes.values().all(|route| route.lent.is_empty())
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.pending.iter().for_each(|channel| lock(&channel.outbox).abandon());
    }
}

#[inline]
fn release(
    frame: Frame,
    route: &mut Route,
    lists: &mut FreeLists<HeapBytes, Vec<u8>>,
    ended: &mut Vec<Token>,
) {
    match frame.head {
        Head::Fragment(fragment, _) => {
            route.held -= 1;
            lists.give_back(fragment);
        }
        Head::Reserved(_) => {
            route.held -= 1;
            route.is_reserve_taken = false;
        }
        Head::Descriptor(descriptor) => lists.user.give_back(descriptor),
        Head::Receipt => {}
    }
    ended.extend(frame.body.map(|body| body.token));
}
