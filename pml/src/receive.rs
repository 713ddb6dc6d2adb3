//! Receives and probes, and the messages that arrive before them.

use limpid_btl::copy::{short_or, take_over};
use limpid_btl::{Peer, Run};
use limpid_telemetry::RailProbe;

use crate::datatype::Buffer;
use crate::endpoint::Control;
use crate::pool::Handle;
use crate::request::{Marks, Phase, Receive};
use crate::{Arrival, Context, Envelope, Error, Pml, Rank, RequestId, State, Tag, wire};

const SHORT: usize = 16;

/// An unexpected message.
#[derive(Default)]
pub struct Message {
    pub arrival: Arrival,
    body: Body,
    /// A matched probe has taken it out of the queue.
    is_claimed: bool,
}

enum Body {
    Short([u8; SHORT]),
    Stored(Vec<u8>),
    /// The receive record that takes its fragments, and that the matching receive will adopt.
    StandIn(u32),
}

impl Default for Body {
    fn default() -> Self {
        Self::Short([0; SHORT])
    }
}

impl Message {
    /// Not for a stand-in.
    #[inline(always)]
    fn unpack(&self, into: &Buffer) -> Arrival {
        match &self.body {
            Body::Short(bytes) => fill(into, 0, &bytes[..self.arrival.len]),
            Body::Stored(bytes) => fill(into, 0, bytes),
            Body::StandIn(_) => unreachable!("a stand-in is adopted"),
        }
        self.arrival
    }
}

/// A message that a matched probe has claimed. Below 2^32 - 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageHandle(pub u32);

#[inline(always)]
pub(crate) fn fill(buffer: &Buffer, offset: usize, bytes: &[u8]) {
    // SAFETY: the bytes are a fragment's, or the PML's own copy of one.
    unsafe { buffer.take_over(offset, bytes) };
}

impl Receive {
    #[inline(always)]
    fn complete(&mut self, arrival: Arrival, payload: &[u8]) {
        (self.arrival, self.phase) = (arrival, Phase::Done);
        fill(&self.buffer, 0, payload);
    }
}

impl Pml {
    #[inline(always)]
    pub fn receive(&mut self, pattern: Envelope, buffer: Buffer) -> Result<RequestId, Error> {
        self.state.flow.regained = 0;
        self.receive_by(Self::receive_slowly, pattern, buffer)
    }

    /// Posts a receive. If there is more to do than that, `otherwise` is given its index.
    #[inline(always)]
    pub(crate) fn receive_by(
        &mut self,
        otherwise: impl FnOnce(&mut Self, u32) -> RequestId,
        pattern: Envelope,
        buffer: Buffer,
    ) -> Result<RequestId, Error> {
        if self.state.unexpected.is_clear() {
            return self.state.post(pattern, buffer);
        }
        let index = self.state.receives.take(Phase::Waiting, pattern, buffer)?;
        Ok(otherwise(self, index))
    }

    /// Receives a whole message that is here already, with no request. Failing that, it changes nothing.
    #[inline(always)]
    pub(crate) fn take_whole(&mut self, pattern: Envelope, buffer: &Buffer) -> Option<Arrival> {
        let state = &mut self.state;
        if state.stand_ins > 0 {
            return None;
        }
        let number = state.unexpected.take(&pattern)?;
        let arrival = state.messages[number].unpack(buffer);
        state.discard(number);
        Some(arrival)
    }

    #[inline(never)]
    fn receive_slowly(&mut self, index: u32) -> RequestId {
        match self.state.protocol {
            Some(_) => {
                let pattern = self.steer(self.state.receives.pool[index].arrival.envelope);
                self.state.receives.pool[index].arrival.envelope = pattern;
                self.receive_steered(index)
            }
            None => self.consume_or_post(index),
        }
    }

    #[inline(always)]
    pub(crate) fn consume_or_post(&mut self, index: u32) -> RequestId {
        let pattern = self.state.receives.pool[index].arrival.envelope;
        if let Some(message) = self.state.unexpected.take(&pattern) {
            return self.consume(message, index);
        }
        self.state.posted.push(pattern, index);
        RequestId::receive(index)
    }

    /// The oldest message here that `pattern` accepts.
    #[inline(always)]
    pub fn probe(&mut self, pattern: Envelope) -> Option<Arrival> {
        if self.state.unexpected.is_clear() {
            return None;
        }
        let message = &self.state.messages[self.state.unexpected.find(&pattern)?];
        if let Body::StandIn(index) = message.body {
            self.state.receives.pool[index].inflow.was_probed = true;
        }
        Some(message.arrival)
    }

    /// As [`probe`](Self::probe), and keeps the message for [`receive_claimed`](Self::receive_claimed).
    pub fn claim(&mut self, pattern: Envelope) -> Option<(MessageHandle, Arrival)> {
        let message = self.state.unexpected.take(&pattern)?;
        self.state.messages[message].is_claimed = true;
        Some((MessageHandle(message), self.state.messages[message].arrival))
    }

    /// The message, if the handle is that of one still claimed.
    pub fn claimed(&self, message: MessageHandle) -> Option<Arrival> {
        self.state.messages.get(message.0).filter(|message| message.is_claimed).map(|message| message.arrival)
    }

    pub fn receive_claimed(&mut self, message: MessageHandle, buffer: Buffer) -> Result<RequestId, Error> {
        self.claimed(message).ok_or(Error::UnknownHandle)?;
        let index = self.state.receives.take(Phase::Waiting, Envelope::default(), buffer)?;
        self.state.messages[message.0].is_claimed = false;
        Ok(self.consume(message.0, index))
    }

    /// Gives a message that has left the queue to the receive at `index`.
    #[inline(always)]
    fn consume(&mut self, number: u32, index: u32) -> RequestId {
        let state = &mut self.state;
        let (message, receive) = (&state.messages[number], &mut state.receives.pool[index]);
        if let Body::StandIn(stand_in) = message.body {
            return self.adopt(number, stand_in, index);
        }
        (receive.arrival, receive.phase) = (message.unpack(&receive.buffer), Phase::Done);
        state.discard(number);
        self.do_chores();
        RequestId::receive(index)
    }

    /// Makes a stand-in the receive itself, in place of the one at `index`.
    #[inline(never)]
    fn adopt(&mut self, number: u32, stand_in: u32, index: u32) -> RequestId {
        let state = &mut self.state;
        let buffer = std::mem::take(&mut state.receives.pool[index].buffer);
        state.receives.release(index);
        let receive = &mut state.receives.pool[stand_in];
        receive.inflow.hoard.empty_into(&buffer, (&mut self.rails, receive.arrival.peer), &mut state.spares);
        receive.buffer = buffer;
        state.discard(number);
        state.matched(stand_in);
        self.drain_backlogs();
        RequestId::receive(stand_in)
    }

    /// The unexpected messages, oldest first.
    pub fn unexpected(&self) -> impl Iterator<Item = Arrival> {
        self.state.unexpected.iter().map(|message| self.state.messages[message].arrival)
    }
}

impl State {
    /// For a receive that no unexpected message suits.
    #[inline(always)]
    pub(crate) fn post(&mut self, pattern: Envelope, buffer: Buffer) -> Result<RequestId, Error> {
        let index = self.receives.take(Phase::Waiting, pattern, buffer)?;
        self.posted.push(pattern, index);
        Ok(RequestId::receive(index))
    }

    /// Says whether the caller now has what it waits for.
    #[inline(always)]
    pub(crate) fn on_eager(&mut self, arrival: Arrival, payload: &[u8], probe: &RailProbe) -> bool {
        probe.whole_received(payload.len());
        let Some(index) = self.posted.take(&arrival.envelope) else {
            self.store(arrival, payload);
            return false;
        };
        let is_satisfied = self.awaited == RequestId::receive(index) || self.posted.len() == 0;
        let receive = &mut self.receives.pool[index];
        receive.complete(arrival, payload);
        if receive.marks != Marks::NONE {
            self.marked_match(index);
        }
        self.passed_through(arrival.peer, payload.len());
        is_satisfied
    }

    /// As [`on_eager`](Self::on_eager), for as long as each message of a run is for the oldest receive. The books
    /// are kept once for all of them.
    #[inline(never)]
    pub(crate) fn fill_in_order(&mut self, from: Peer, run: &mut Run, probe: &RailProbe) -> bool {
        let Self { endpoints, posted, receives, awaited, .. } = self;
        let Some(endpoint) = endpoints.existing(from).filter(|endpoint| endpoint.gap.is_none()) else {
            return false;
        };
        let (mut expected, mut bytes) = (endpoint.expected, 0);
        let messages = posted.take_while(|pattern, index| {
            let receive = &mut receives.pool[index];
            let take = |kind, fragment: &[u8]| {
                let (arrival, payload) = wire::whole(expected, from, kind, fragment)?;
                let is_plain = receive.marks == Marks::NONE && *awaited != RequestId::receive(index);
                (is_plain && pattern.accepts(&arrival.envelope)).then(|| {
                    expected.advance();
                    bytes += payload.len();
                    receive.complete(arrival, payload);
                })
            };
            run.next_if(take).is_some()
        });
        endpoint.expected = expected;
        probe.wholes_received(messages, bytes);
        self.all_passed_through(from, messages, bytes);
        messages > 0 && self.posted.len() == 0
    }

    #[inline(always)]
    fn store(&mut self, arrival: Arrival, payload: &[u8]) {
        let len = payload.len();
        let body = &mut self.keep(arrival, len).body;
        if let (Body::Short(bytes), true) = (body, len <= SHORT) {
            // SAFETY: the array has room for the payload.
            return unsafe { short_or(take_over, payload.as_ptr(), bytes.as_mut_ptr(), len) };
        }
        self.store_long(payload);
    }

    /// Gives the message last kept its payload.
    #[inline(never)]
    fn store_long(&mut self, payload: &[u8]) {
        let mut bytes = self.spares.take(payload.len());
        // SAFETY: the vector is as long as the payload, which is a fragment's.
        unsafe { take_over(payload.as_ptr(), bytes.as_mut_ptr(), payload.len()) };
        self.messages[self.unexpected.last()].body = Body::Stored(bytes);
    }

    /// Queues a message from this rank.
    pub(crate) fn store_own(&mut self, arrival: Arrival, buffer: &Buffer) {
        if let (Body::Short(bytes), ..=SHORT) = (&mut self.keep(arrival, arrival.len).body, arrival.len) {
            return buffer.pack(0, &mut bytes[..arrival.len]);
        }
        let mut bytes = self.spares.take(arrival.len);
        buffer.pack(0, &mut bytes);
        self.messages[self.unexpected.last()].body = Body::Stored(bytes);
    }

    /// Queues a message whose `payload` bytes go to the receive record at `index`.
    pub(crate) fn keep_stand_in(&mut self, arrival: Arrival, payload: usize, index: u32) {
        self.stand_ins += 1;
        self.keep(arrival, payload).body = Body::StandIn(index);
    }

    /// Queues a message that keeps `payload` bytes. Its body is a short one until the caller sets another.
    #[inline(always)]
    fn keep(&mut self, arrival: Arrival, payload: usize) -> &mut Message {
        let number = self.messages.take();
        self.unexpected.push(arrival.envelope, number);
        self.stored(arrival.peer, payload);
        let message = &mut self.messages[number];
        message.arrival = arrival;
        message
    }

    /// Forgets a message that has left the queue. Its stand-in, if any, stays with the caller.
    #[inline(always)]
    fn discard(&mut self, number: u32) {
        let message = self.messages.release(number);
        let Arrival { peer, len, .. } = message.arrival;
        let payload = if matches!(message.body, Body::Short(_)) { len } else { self.discard_body(number) };
        self.consumed(peer, payload);
    }

    /// Returns how many bytes it kept.
    #[inline(never)]
    fn discard_body(&mut self, number: u32) -> usize {
        match std::mem::take(&mut self.messages[number].body) {
            Body::StandIn(index) => {
                self.stand_ins -= 1;
                let inflow = &mut self.receives.pool[index].inflow;
                inflow.flags &= !wire::HELD;
                inflow.is_stand_in = false;
                inflow.hoard.discard()
            }
            Body::Stored(bytes) => {
                let payload = bytes.len();
                self.spares.give_back(bytes);
                payload
            }
            Body::Short(_) => 0,
        }
    }

    /// Withdraws a message that nothing has matched or fetched.
    pub(crate) fn on_cancel(&mut self, peer: Peer, send: Handle) {
        let name = |peer: Peer, send: Handle| {
            let [index, generation] = bytemuck::cast(send);
            Envelope { context: Context(generation), source: Rank(peer.0), tag: Tag(index) }
        };
        let cancellable = |number: u32| match self.messages[number] {
            Message { body: Body::StandIn(index), arrival, .. } => {
                let inflow = &self.receives.pool[index].inflow;
                (inflow.flags & wire::WANTS_ACK != 0).then(|| (index, name(arrival.peer, inflow.send)))
            }
            _ => None,
        };
        let nameless = Envelope { source: Rank::ANY, ..Envelope::default() };
        let name_of = |number| cancellable(number).map_or(nameless, |(_, name)| name);
        let Some(number) = self.unexpected.find_named(name(peer, send), name_of) else { return };
        let Some((index, _)) = cancellable(number) else { return };
        if let Some(protocol) = self.protocol.as_mut().filter(|_| self.receives.pool[index].inflow.was_probed)
        {
            protocol.withdrawn_after_probe();
        }
        self.unexpected.remove(number);
        self.discard(number);
        self.receives.release(index);
        self.endpoints.control(peer, Control::Cancelled { send });
    }
}
