//! All that a rank keeps about one peer on its node, and how the paths between them regain one order.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use limpid_telemetry::{Layer, RailProbe};

use super::delay::pass_cycles;
use super::fast_box::{self, Cursor};
use super::header::{Form, HEADER, Header, Receipt, Sequence};
use super::relay::{self, Relay, Relays};
use super::reply_slot::{self, ReplySlot};
use super::run::Run;
use crate::copy::{LINE, WORTHWHILE, ask_to_own, prefetch};
use crate::free_list::{Fragment, FreeLists};
use crate::node::{APART, Node};
use crate::words::{Base, Words};
use crate::{Doorbell, Peer, Sink, Tag};

/// After so many messages from one fast box, and the run that they end in, the other boxes get their turn.
const BURST: u16 = 256;
/// The most bytes of records that make one run.
const LONGEST_RUN: u32 = 8 << 10;
/// So many messages in one poll make a stream. Its reader gives the writer a head start of some cycles, since on its
/// heels it would take each line away half written.
const STREAM: u16 = 4;
const HEAD_START: i32 = 800;
/// Short records make a burst once they have filled this many bytes, or all that an idle poll has claimed.
const BEFORE_BURST: u32 = 128;
/// The most bytes of a fast box that are claimed ahead, in a burst and by an idle poll.
const BURST_CLAIM: u32 = 2 << 10;
const RESTING_CLAIM: u32 = 4 << 10;
/// The reader's prefetching takes some claimed lines away, so each record asks again for those this far ahead.
const RECLAIMED: [usize; 2] = [LINE, 3 * LINE];

/// For a longer message it matters in which order the lines are written and read.
pub const SEVERAL_LINES: usize = 3 * LINE;
/// So much of such a message is on its way from the other core while the sink finds out where it goes.
const FORESEEN: usize = 1 << 10;

/// A message that has its number and its place in the slot or the outbox, and lacks its bytes and its tag.
#[derive(Clone, Copy, Default)]
pub struct Record {
    at: usize,
    header: Header,
}

impl Record {
    #[inline(always)]
    pub fn bytes(self) -> usize {
        self.at + HEADER
    }
}

pub struct Link {
    pub peer: Peer,
    pub bell: Doorbell,
    pub fifo: usize,
    /// The reply slot lies in front of the lower rank's fast box.
    is_lower: bool,
    slot: ReplySlot,

    /// Messages sent so far. The low bits are the sequence.
    pub sent: u64,
    outbox: Cursor,
    /// The longest payload to put in the outbox; 0 without one.
    pub inline_limit: usize,
    /// The offset in the outbox up to which records need no look at the room; 0 without one.
    cleared: usize,
    /// The outbox position at the last idle poll.
    rested: u32,
    /// Messages left until the pair counts as busy and gets a fast box.
    pub until_busy: usize,
    /// The last receipt read, and where the peer writes them.
    receipt: Receipt,
    receipt_in: usize,
    pub in_flight: VecDeque<(u64, Fragment<usize>)>,
    /// A small fragment that only this peer uses, and the message that is in it.
    pub reserve: usize,
    pub in_reserve: Option<u64>,

    pub relays: Relays,

    expected: Sequence,
    inbox: Option<Cursor>,
    /// The inbox position up to which lines have been touched.
    touched: u32,
    /// The last poll reached the writer of a stream, and its sink wants more.
    has_caught_up: bool,
    receipt_out: usize,
}

impl Link {
    #[cold]
    pub fn new(node: &Node, me: Peer, peer: Peer, reserve: usize, until_busy: usize) -> Self {
        Self {
            peer,
            bell: node.doorbell(peer),
            fifo: node.fifo(peer),
            is_lower: me < peer,
            slot: ReplySlot::default(),
            sent: 0,
            outbox: Cursor::default(),
            inline_limit: 0,
            cleared: 0,
            rested: 0,
            until_busy,
            receipt: Receipt(0),
            receipt_in: node.receipt(peer, me),
            in_flight: VecDeque::new(),
            reserve,
            in_reserve: None,
            relays: Relays::default(),
            expected: Sequence(0),
            inbox: None,
            touched: 0,
            has_caught_up: false,
            receipt_out: node.receipt(me, peer),
        }
    }

    /// The bytes that a fast box occupies, with the reply slot in front of it.
    pub const fn fast_box_footprint(capacity: usize) -> usize {
        APART + fast_box::footprint(capacity)
    }

    pub fn open_outbox(&mut self, at: usize, capacity: usize, inline_limit: usize) {
        self.outbox = Cursor::new(at + APART, capacity);
        self.inline_limit = inline_limit.min(fast_box::longest_payload(capacity));
        self.open_own_slot();
    }

    #[inline(always)]
    pub fn has_outbox(&self) -> bool {
        self.inline_limit > 0
    }

    fn open_inbox(&mut self, at: usize, capacity: usize) {
        self.inbox = Some(Cursor::new(at + APART, capacity));
        if !self.is_lower {
            self.slot = ReplySlot::open(at, false);
        }
        self.open_own_slot();
    }

    /// The lower rank starts to use the slot once each rank polls the other, which it does from the other's first
    /// box on.
    fn open_own_slot(&mut self) {
        if self.is_lower && self.has_outbox() && self.inbox.is_some() {
            self.slot = ReplySlot::open(self.outbox.start() - APART, true);
        }
    }

    /// The header of the next message, which takes its number.
    #[inline(always)]
    pub fn number(&mut self, form: Form, len: usize) -> Header {
        self.sent += 1;
        Header::new(Sequence(self.sent.wrapping_sub(1) as u16), form, len)
    }

    /// A record of `size` bytes, if a place is known without a look at the peer's receipt.
    #[inline(always)]
    pub fn ready_record(&mut self, base: Base, size: usize) -> Option<Record> {
        if size <= reply_slot::LONGEST_PAYLOAD
            && let Some((at, side)) = self.slot.give_up()
        {
            return Some(Record { at, header: self.number(Form::Inline, size).on_side(side) });
        }
        let at = self.take_cleared(base, size)?;
        Some(Record { at, header: self.number(Form::Inline, size) })
    }

    /// A record of `size` bytes, if they can go with no fragment.
    #[inline(always)]
    pub fn record(&mut self, base: Base, size: usize) -> Option<Record> {
        if size > self.inline_limit || self.relays.has_one_for(size) {
            return None;
        }
        self.ready_record(base, size)
            .or_else(|| Some(Record { at: self.clear(base, size)?, header: self.number(Form::Inline, size) }))
    }

    /// A record that says where the bytes of a fragment are, if the outbox has room.
    #[inline]
    pub fn announcement(&mut self, base: Base, header: Header, bytes: usize) -> Option<Record> {
        let record = Record { at: self.take_cleared(base, 8).or_else(|| self.clear(base, 8))?, header };
        base.store(record.bytes(), bytes as u64, Relaxed);
        Some(record)
    }

    /// Sends the last record, whose bytes have been written.
    #[inline(always)]
    pub fn publish(&self, base: Base, record: Record, tag: Tag) {
        base.store(record.at, record.header.tagged(tag).0, Release);
        self.bell.ring();
    }

    #[inline(always)]
    fn take_cleared(&mut self, base: Base, payload: usize) -> Option<usize> {
        let at = self.outbox.reserve_within(&base, payload, self.cleared)?;
        RECLAIMED.into_iter().for_each(|ahead| ask_to_own(base.pointer(at + ahead)));
        Some(at)
    }

    /// Finds room for a record. A short one comes here only within a burst, for which lines are claimed ahead: the
    /// writer would otherwise wait for each in turn.
    #[inline(never)]
    fn clear(&mut self, base: Base, payload: usize) -> Option<usize> {
        let size = fast_box::record_size(payload);
        let ahead = if size <= LINE as u32 { BURST_CLAIM } else { 0 };
        let room = self.has_outbox().then(|| self.room(base, size.max(ahead)))?.checked_sub(size)?;
        let at = self.outbox.reserve(&base, payload);
        self.outbox.claim(&base, room.min(ahead));
        self.cleared = self.outbox.within_lap(room.min((ahead / 2).max(BEFORE_BURST)));
        Some(at)
    }

    /// The room in the outbox. The peer's receipt is read only if less than `wanted` is known of.
    fn room(&mut self, base: Base, wanted: u32) -> u32 {
        if self.outbox.room(self.receipt.position()) < wanted {
            self.receipt = Receipt(base.load(self.receipt_in, Acquire));
        }
        self.outbox.room(self.receipt.position())
    }

    /// A rank with nothing to read claims lines for a little more than it last wrote.
    #[inline(never)]
    fn rest(&mut self, base: Base) {
        let position = self.outbox.position();
        let written = position.wrapping_sub(std::mem::replace(&mut self.rested, position)).min(RESTING_CLAIM);
        let ahead = written + written / 8;
        let room = self.room(base, ahead.max(BEFORE_BURST));
        self.outbox.claim(&base, room.min(ahead));
        self.cleared = self.outbox.within_lap(room.min(ahead.max(BEFORE_BURST)));
    }

    /// Returns the fragments that the peer has read to their lists, and says whether it holds none now.
    pub fn reclaim(&mut self, base: Base, lists: &mut FreeLists<usize>) -> bool {
        self.receipt = Receipt(base.load(self.receipt_in, Acquire));
        let read = self.receipt.messages(self.sent);
        while let Some((_, fragment)) = self.in_flight.pop_front_if(|(number, _)| *number < read) {
            lists.give_back(fragment);
        }
        self.in_reserve.take_if(|number| *number < read);
        self.holds_nothing()
    }

    #[inline]
    pub fn holds_nothing(&self) -> bool {
        self.in_flight.is_empty() && self.in_reserve.is_none()
    }

    /// Whether nothing waits in the slot or the inbox.
    #[inline(always)]
    pub fn is_idle(&mut self, base: Base) -> bool {
        self.inbox.is_none_or(|inbox| inbox.peek(&base).is_none()) && self.slot.peek(&base).is_none()
    }

    /// Delivers what waits in the slot and the inbox. `None` if nothing did. The rank polls that many `peers`.
    #[inline(always)]
    pub fn poll(&mut self, base: Base, peers: usize, sink: &mut dyn Sink) -> Option<ControlFlow<()>> {
        self.slot.hold_back(peers, || self.inbox.is_none_or(|inbox| inbox.peek(&base).is_none()));
        if std::mem::take(&mut self.has_caught_up) {
            pass_cycles(HEAD_START / peers as i32);
        }
        let Some(mut flow) = self.deliver_next(base, sink) else {
            if self.outbox.position() != self.rested {
                self.rest(base);
            }
            return None;
        };
        let [stream, last] = [STREAM - 1, BURST].map(|count| Sequence(self.expected.0.wrapping_add(count)));
        while flow.is_continue() && self.expected.is_before(last) {
            flow = self.deliver_run(base, sink);
            if flow.is_continue() {
                let Some(next) = self.deliver_next(base, sink) else {
                    self.has_caught_up = !self.expected.is_before(stream);
                    break;
                };
                flow = next;
            }
        }
        self.acknowledge(base);
        Some(flow)
    }

    #[inline(always)]
    fn deliver_run(&mut self, base: Base, sink: &mut dyn Sink) -> ControlFlow<()> {
        let Some(inbox) = self.inbox.as_mut().filter(|inbox| inbox.peek(&base).is_some()) else {
            return ControlFlow::Continue(());
        };
        let mut run = Run::new(base, inbox.at()..inbox.within_lap(LONGEST_RUN), self.expected);
        let flow = sink.deliver_run(self.peer, &mut run);
        self.expected = run.expected;
        inbox.go_to(run.at(base));
        flow
    }

    /// A message that is ahead of its turn stays where it is: the one before it is on its way.
    #[inline(always)]
    fn deliver_next(&mut self, base: Base, sink: &mut dyn Sink) -> Option<ControlFlow<()>> {
        let expected = self.expected;
        let is_next = |header: &Header| header.sequence() == expected;
        let inbox = self.inbox.as_mut()?;
        let (header, at) = if let Some(header) = inbox.peek(&base).filter(is_next) {
            let at = inbox.at();
            inbox.pass(header);
            (header, at)
        } else {
            let header = self.slot.peek(&base).filter(is_next)?;
            self.slot.take_turn();
            (header, self.slot.at)
        };
        Some(self.deliver(base, header, at, sink))
    }

    /// Delivers the message from the FIFO whose header is at `at`, and says whether it opened a fast box.
    pub fn deliver_queued(&mut self, base: Base, at: usize, sink: &mut dyn Sink, probe: &RailProbe) -> bool {
        let header = Header(base.load(at, Relaxed));
        if header.sequence() != self.expected {
            probe.reordered(Layer::Btl);
            let _gap = probe.gap(Layer::Btl, self.peer.0, self.expected.0.into(), header.sequence().0.into());
            // The sender published the earlier messages first, so they are all there.
            while header.sequence() != self.expected {
                let _ = self.deliver_next(base, sink).expect("a peer's messages leave no gap");
            }
        }
        let opens_box = header.is(Form::FastBox);
        if opens_box {
            self.expected.take();
            self.open_inbox(base.load(at + HEADER, Relaxed) as usize, header.len());
        } else {
            let _ = self.deliver(base, header, at, sink);
        }
        self.acknowledge(base);
        opens_box
    }

    #[inline(always)]
    fn deliver(&mut self, base: Base, header: Header, at: usize, sink: &mut dyn Sink) -> ControlFlow<()> {
        self.expected.take();
        if !header.is(Form::Inline) || header.len() > SEVERAL_LINES {
            return self.deliver_long(base, header, at, sink);
        }
        // SAFETY: the sender leaves these bytes alone until a receipt covers them or this rank replies.
        sink.deliver(self.peer, header.tag(), unsafe { base.bytes(at + HEADER, header.len()) })
    }

    #[inline(never)]
    fn deliver_long(
        &mut self,
        base: Base,
        header: Header,
        at: usize,
        sink: &mut dyn Sink,
    ) -> ControlFlow<()> {
        let inbox = self.inbox.filter(|_| header.is(Form::Inline));
        let start = if inbox.is_some() { at + HEADER } else { base.load(at + HEADER, Relaxed) as usize };
        // SAFETY: the sender leaves these bytes alone until a receipt covers them or the relay comes back.
        let bytes = unsafe { base.bytes(start, header.len()) };
        bytes.iter().take(FORESEEN).step_by(LINE).for_each(|byte| prefetch(byte));
        if header.is(Form::Relay) {
            let mut relay = Some(Relay::new(base, start, header.len()));
            let flow = sink.deliver_kept(self.peer, header.tag(), bytes, &mut relay);
            relay.into_iter().for_each(|relay| self.relays.keep(relay));
            return flow;
        }
        let flow = sink.deliver(self.peer, header.tag(), bytes);
        if inbox.is_some() && header.len() < WORTHWHILE {
            return flow;
        }
        self.relays.would_return |= relay::SIZES.contains(&header.len());
        if let Some(inbox) = inbox {
            // The sink has touched these lines.
            self.touched = inbox.position();
        }
        // The sender may be waiting for this very space.
        self.acknowledge(base);
        flow
    }

    #[inline(always)]
    fn acknowledge(&mut self, base: Base) {
        let position = self.inbox.as_ref().map_or(0, |inbox| {
            inbox.touch(&base, std::mem::replace(&mut self.touched, inbox.position()));
            inbox.position()
        });
        base.store(self.receipt_out, Receipt::new(self.expected, position).0, Release);
        self.bell.ring();
    }
}
