//! Chooses a path for each message: the reply slot, the fast box, or a fragment.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use limpid_telemetry::{RailProbe, SmProbe};

use super::express::OwnLink;
use super::fragment::{QUEUED_HEADER, SENDER, Store, footprint, holds, start_of};
use super::header::{Form, HEADER, Header};
use super::link::{Link, Record};
use super::single_copy::SingleCopy;
use super::{PREFIX, Settings, fifo, relay};
use crate::copy::LINE;
use crate::free_list::{Fragment, FreeLists, Limits, Supply};
use crate::node::{APART, Node};
use crate::parameter::Values;
use crate::words::{Base, Words};
use crate::*;

/// What the last `allocate` handed out.
#[derive(Clone, Copy)]
enum Path {
    Inline(Record),
    Fragment { bytes: usize, form: Form, size: usize },
}

pub struct Sm {
    base: Base,
    fifo: usize,
    /// By world rank, made at the first message to or from that peer.
    links: Vec<Option<OwnLink>>,
    /// Peers with a fast box to this rank, and the one to poll first.
    polled: Vec<Peer>,
    turn: usize,
    allocated: Path,
    lists: FreeLists<usize>,
    store: Store,
    /// Peers that may hold fragments.
    holders: Vec<Peer>,
    arrivals: Vec<usize>,
    single_copy: SingleCopy,
    reserves: usize,
    /// The most relays that it makes for a peer, and how many more it may make for all.
    relays: usize,
    spare_relays: usize,
    is_closing: bool,
    me: Peer,
    node: Arc<Node>,
    settings: Settings,
    attributes: Attributes,
    rail_probe: RailProbe,
    probe: SmProbe,
}

impl Sm {
    pub fn new(job: &Job, node: Arc<Node>, values: &Values) -> Result<Self, Fault> {
        let (settings, limits) = (Settings::load(values), &Limits::read(PREFIX, values));
        // Whoever sizes the lists wants their cost paid at the start.
        let is_lavish = values.0.contains_key(&format!("{PREFIX}free_list_num"));
        let attributes = Attributes {
            btl: "sm",
            rail: "0".into(),
            exclusivity: 2,
            latency: Duration::from_nanos(100),
            eager_limit: settings.eager_limit,
            rndv_eager_limit: settings.rndv_eager_limit,
            max_send_size: settings.max_send_size,
            abilities: Abilities { get: settings.single_copy, ..Abilities::default() },
            pipeline: Pipeline::default(),
        };
        let probe = job.recorder.sm();
        // With these in hand every pair can make headway, however short memory becomes.
        let reserved = node.ranks().len() * footprint(RESERVED_SIZE);
        let reserves = node.carve(reserved).map_err(Node::exhausted)?;
        probe.reserved(reserved);
        let store = Store { node: node.clone(), probe: probe.clone() };
        let supply = |size| -> Supply<usize> {
            // A message that cannot be cut needs one whole fragment, however short memory becomes.
            let (store, mut least) = (store.clone(), 1);
            Box::new(move |count| {
                store.make(count, size, if is_lavish { count } else { std::mem::take(&mut least) })
            })
        };
        Ok(Self {
            base: node.base(),
            fifo: node.fifo(job.me),
            links: Vec::from_fn(job.size(), |_| None),
            polled: Vec::new(),
            turn: 0,
            allocated: Path::Inline(Record::default()),
            lists: FreeLists::new(job, &attributes, limits, supply),
            store,
            holders: Vec::new(),
            arrivals: Vec::new(),
            single_copy: SingleCopy::new(settings.single_copy),
            reserves,
            relays: settings.relays(limits),
            spare_relays: relay::PAIRS * settings.relays(limits),
            is_closing: false,
            me: job.me,
            rail_probe: job.recorder.rail(attributes.btl, &attributes.rail),
            node,
            settings,
            attributes,
            probe,
        })
    }

    #[inline(always)]
    fn link(&mut self, peer: Peer) -> &mut OwnLink {
        self.links[peer.index()].get_or_insert_with(|| {
            let reserve = self.reserves;
            self.reserves += footprint(RESERVED_SIZE);
            OwnLink::new(Link::new(&self.node, self.me, peer, reserve, self.settings.fbox_threshold))
        })
    }

    /// Takes back every fragment that its peer has read.
    #[inline(never)]
    fn sweep(&mut self) {
        self.holders.retain(|peer| {
            self.links[peer.index()].as_mut().is_some_and(|link| !link.reclaim(self.base, &mut self.lists))
        });
    }

    #[inline]
    fn allocate_fragment(&mut self, peer: Peer, size: usize, purpose: Purpose) -> Result<usize, Refusal> {
        let (base, store) = (self.base, &self.store);
        let fits = |room: usize| store.fit(base, room - LINE, size);
        let relay = self.links[peer.index()].as_mut().and_then(|link| link.relays.take(base, size, fits));
        let (room, form) = match relay {
            Some(room) => (room, Form::Relay),
            None => (self.take_fragment(peer, size, purpose)? + LINE, Form::Elsewhere),
        };
        // A payload is usually whole lines behind a short header, so ending on a line aligns the payload.
        let bytes = room + size.wrapping_neg() % LINE;
        self.allocated = Path::Fragment { bytes, form, size };
        Ok(bytes)
    }

    /// Doubles the relays that this rank has made for the peer, as far as the limits allow.
    #[cold]
    fn make_relays(&mut self, peer: Peer) {
        let made = self.link(peer).relays.made;
        let count = made.clamp(1, self.relays - made);
        self.link(peer).relays.made += count;
        if let Some(left) = self.spare_relays.checked_sub(count) {
            self.spare_relays = left;
            for fragment in self.store.make(count, *relay::SIZES.end(), 0) {
                self.take_back(peer, Relay::new(self.base, fragment + LINE, 0));
            }
        }
    }

    /// Takes a fragment for the peer's next sequence number.
    #[inline(never)]
    fn take_fragment(&mut self, peer: Peer, size: usize, purpose: Purpose) -> Result<usize, Refusal> {
        let (most, link) = (self.relays, self.link(peer));
        let is_spill = link.has_outbox() && size <= link.inline_limit;
        if relay::SIZES.contains(&size)
            && link.relays.would_return
            && link.has_outbox()
            && link.relays.made < most
        {
            self.make_relays(peer);
        }
        let link = self.link(peer);
        link.until_busy = link.until_busy.saturating_sub(1);
        if link.until_busy == 0 {
            self.open_fast_box(peer);
        }
        let depth = if purpose == Purpose::Bulk { self.settings.pipeline_depth } else { usize::MAX };
        let list = self.lists.for_size(size);
        if !list.ready(peer).is_some_and(|&fragment| holds(self.base, fragment, size))
            || list.held_by(peer) >= depth
        {
            self.sweep();
        }
        let list = self.lists.for_size(size);
        if list.held_by(peer) >= depth {
            return Err(Refusal::Busy);
        }
        let taken = list.take_if(peer, |&fragment| self.store.fit(self.base, fragment, size));
        let link = self.link(peer);
        let (sequence, held_nothing) = (link.sent, link.holds_nothing());
        let at = match taken {
            Ok(fragment @ Fragment { item, .. }) => {
                link.in_flight.push_back((sequence, fragment));
                item
            }
            Err(_) if purpose.may_reserve(size, link.in_reserve.is_some(), held_nothing) => {
                link.in_reserve = Some(sequence);
                link.reserve
            }
            Err(refusal) => return Err(refusal),
        };
        if held_nothing {
            self.holders.push(peer);
        }
        if is_spill {
            self.probe.spilled();
        }
        Ok(at)
    }

    /// Gives a busy pair its fast box, if the peer may have another and memory allows.
    #[cold]
    fn open_fast_box(&mut self, peer: Peer) {
        let capacity = self.settings.fbox_size;
        let (count, most) = (self.node.fast_box_count(peer), self.settings.fbox_max as u64);
        let claim = |boxes| (boxes < most).then_some(boxes + 1);
        self.link(peer).until_busy = usize::MAX;
        if self.base.update(count, Relaxed, claim) >= most {
            return;
        }
        // The announcement travels in the box's own memory, so it needs no fragment.
        let size = Link::fast_box_footprint(capacity);
        let Ok(at) = self.node.carve(APART + size) else { return };
        self.probe.reserved(size);
        self.probe.fast_box_opened(peer.0);
        let header = self.link(peer).number(Form::FastBox, capacity);
        self.enqueue(peer, at, header, at + APART);
        let inline_limit = self.settings.eager_limit;
        self.link(peer).open_outbox(at + APART, capacity, inline_limit);
    }

    #[inline(never)]
    fn enqueue(&mut self, peer: Peer, fragment: usize, header: Header, offset: usize) {
        let base = self.base;
        base.store(fragment + SENDER, self.me.0.into(), Relaxed);
        base.store(fragment + QUEUED_HEADER, header.0, Relaxed);
        base.store(fragment + QUEUED_HEADER + HEADER, offset as u64, Relaxed);
        let link = self.link(peer);
        fifo::push(&base, link.fifo, fragment);
        link.bell.ring();
    }

    /// A fragment too long for the fast box is announced there, which is cheaper. The rest go through the FIFO.
    #[inline]
    fn send_fragment(&mut self, peer: Peer, tag: Tag, bytes: usize, form: Form, size: usize) {
        let (base, link) = (self.base, self.link(peer));
        let header = link.number(form, size);
        if (size > link.inline_limit || form == Form::Relay)
            && let Some(record) = link.announcement(base, header, bytes)
        {
            return link.publish(base, record, tag);
        }
        self.enqueue(peer, start_of(bytes), header.tagged(tag), bytes);
    }

    #[inline(never)]
    fn drain_fifo(&mut self, sink: &mut dyn Sink) {
        let base = self.base;
        fifo::take_all(&base, self.fifo, &mut self.arrivals);
        while let Some(at) = self.arrivals.pop() {
            let peer = Peer(base.load(at + SENDER, Relaxed) as u32);
            self.link(peer);
            if let Some(link) = &mut self.links[peer.index()]
                && link.deliver_queued(base, at + QUEUED_HEADER, sink, &self.rail_probe)
            {
                self.polled.push(peer);
            }
        }
    }
}

impl Drop for Sm {
    /// No receipt is awaited for a rank's last messages. They stay in the segment, and their lists end here.
    fn drop(&mut self) {
        for link in self.links.iter_mut().flatten() {
            link.in_flight.drain(..).for_each(|(_, fragment)| self.lists.give_back(fragment));
        }
    }
}

impl Module for Sm {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn reaches(&mut self, peer: Peer) -> bool {
        peer != self.me && self.node.ranks().binary_search(&peer).is_ok()
    }

    #[inline]
    fn allocate(&mut self, peer: Peer, size: usize, purpose: Purpose) -> Result<&mut [u8], Refusal> {
        let base = self.base;
        let bytes = match self.links[peer.index()].as_mut().and_then(|link| link.record(base, size)) {
            Some(record) => {
                self.allocated = Path::Inline(record);
                record.bytes()
            }
            None => self.allocate_fragment(peer, size, purpose)?,
        };
        // SAFETY: the space is reserved, and this rank's alone until `send` publishes it.
        Ok(unsafe { std::slice::from_raw_parts_mut(base.pointer(bytes), size) })
    }

    #[inline]
    fn send(&mut self, peer: Peer, tag: Tag) {
        match (self.base, self.allocated) {
            (base, Path::Inline(record)) => self.link(peer).publish(base, record, tag),
            (_, Path::Fragment { bytes, form, size }) => self.send_fragment(peer, tag, bytes, form, size),
        }
    }

    fn express(&mut self, peer: Peer) -> Option<Express> {
        let base = self.base;
        Some(self.link(peer).express(base))
    }

    #[inline]
    fn progress(&mut self, sink: &mut dyn Sink) -> bool {
        let mut moved = false;
        if self.single_copy.has_ended() {
            self.single_copy.report(&mut self.lists.user, sink);
            moved = true;
        }
        if !fifo::is_empty(&self.base, self.fifo) {
            self.drain_fifo(sink);
            moved = true;
        }
        for _ in 0..self.polled.len() {
            self.turn = if self.turn == 0 { self.polled.len() } else { self.turn } - 1;
            let Some(link) = &mut self.links[self.polled[self.turn].index()] else { continue };
            if let Some(flow) = link.poll(self.base, self.polled.len(), sink) {
                moved = true;
                if flow.is_break() {
                    break;
                }
            }
        }
        moved
    }

    fn is_idle(&mut self) -> bool {
        let is_idle = |peer: &Peer| match self.links.get_mut(peer.index()) {
            Some(Some(link)) => link.is_idle(self.base),
            _ => true,
        };
        self.polled.iter().all(is_idle)
            && fifo::is_empty(&self.base, self.fifo)
            && !self.single_copy.has_ended()
    }

    fn take_back(&mut self, peer: Peer, relay: Relay) {
        self.link(peer).relays.keep(relay);
    }

    unsafe fn register(&mut self, _peer: Peer, buffer: *mut [u8]) -> Result<RemoteKey, Refusal> {
        Ok(self.single_copy.expose(buffer))
    }

    fn lend(&mut self, buffer: *const [u8]) -> Option<RemoteKey> {
        self.settings.single_copy.then(|| SingleCopy::lend(buffer))?
    }

    fn accepts(&self, _peer: Peer, key: &RemoteKey) -> bool {
        self.single_copy.accepts(key)
    }

    unsafe fn transfer(
        &mut self,
        peer: Peer,
        transfer: Transfer<'_>,
        buffer: *mut [u8],
        token: Token,
    ) -> Result<(), Refusal> {
        let Transfer::Get { key, offset } = transfer else { return Err(Refusal::Unreachable) };
        let descriptor = self.lists.user.take(peer)?;
        // SAFETY: the caller's promise.
        unsafe { self.single_copy.get(descriptor, (key, offset), buffer, token, &self.probe) };
        Ok(())
    }

    fn prepare_sleep(&mut self) -> Option<Duration> {
        self.sweep();
        None
    }

    /// Unread messages stay in the segment after this process has gone, so a closing rank need not wait.
    fn is_drained(&mut self) -> bool {
        self.sweep();
        self.holders.is_empty() || self.is_closing
    }

    fn closing(&mut self) {
        self.is_closing = true;
    }
}
