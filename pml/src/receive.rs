//! Receives and probes.

use limpid_btl::copy::short;
use limpid_btl::{Peer, Run};
use limpid_telemetry::RailProbe;

use crate::datatype::Buffer;
use crate::message::Body;
use crate::request::{Marks, Phase};
use crate::wire::Match;
use crate::{Arrival, Envelope, Error, Pml, RequestId, State, wire};

/// A message that a matched probe has claimed. Below 2^32 - 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageHandle(pub u32);

#[inline(always)]
pub(crate) fn fill(buffer: &Buffer, bytes: &[u8]) {
    // SAFETY: the bytes are a fragment's, or the PML's own copy of one.
    unsafe { buffer.take_over(0, bytes) };
}

/// As [`fill`], for space of the same length.
#[inline(always)]
pub(crate) fn copy_out(bytes: &[u8], space: &mut [u8]) {
    // SAFETY: the buffer is the slice, and lasts no longer.
    fill(&unsafe { Buffer::bytes(space.as_mut_ptr(), space.len()) }, bytes);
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
        Some(state.unpack(number, buffer))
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
    #[inline(always)]
    pub fn claim(&mut self, pattern: Envelope) -> Option<(MessageHandle, Arrival)> {
        if self.state.unexpected.is_clear() {
            return None;
        }
        let message = self.state.unexpected.take(&pattern)?;
        self.state.messages[message].is_claimed = true;
        self.state.flow.regained = 0;
        Some((MessageHandle(message), self.state.messages[message].arrival))
    }

    /// The message, if the handle is that of one still claimed.
    #[inline(always)]
    pub fn claimed(&self, message: MessageHandle) -> Option<Arrival> {
        self.state.messages.get(message.0).filter(|message| message.is_claimed).map(|message| message.arrival)
    }

    pub fn receive_claimed(&mut self, message: MessageHandle, buffer: Buffer) -> Result<RequestId, Error> {
        self.claimed(message).ok_or(Error::UnknownHandle)?;
        let index = self.state.receives.take(Phase::Waiting, Envelope::default(), buffer)?;
        self.state.messages[message.0].is_claimed = false;
        Ok(self.consume(message.0, index))
    }

    /// Receives a claimed message that is here whole, with no request. Failing that, it changes nothing.
    #[inline(always)]
    pub fn take_claimed(&mut self, handle: MessageHandle, buffer: &Buffer) -> Option<Arrival> {
        let (_, MessageHandle(number)) = (self.claimed(handle)?, handle);
        let message = &mut self.state.messages[number];
        (!matches!(message.body, Body::StandIn(_))).then(|| message.is_claimed = false)?;
        let arrival = self.state.unpack(number, buffer);
        self.do_chores();
        Some(arrival)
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
    /// Copies out a whole message that has left the queue, and forgets it.
    #[inline(always)]
    fn unpack(&mut self, number: u32, buffer: &Buffer) -> Arrival {
        let arrival = self.messages[number].unpack(buffer);
        self.discard(number);
        arrival
    }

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
            self.store(
                arrival,
                #[inline(always)]
                move |space| copy_out(payload, space),
            );
            return self.awaited == RequestId::UNEXPECTED && self.messages.in_use() == 1;
        };
        let is_satisfied = self.awaited == RequestId::receive(index) || self.posted.len() == 0;
        self.fill_posted(index, arrival, payload);
        is_satisfied
    }

    /// Ends a receive that has just left the queue.
    #[inline(always)]
    pub(crate) fn fill_posted(&mut self, index: u32, arrival: Arrival, payload: &[u8]) {
        let receive = &mut self.receives.pool[index];
        (receive.arrival, receive.phase) = (arrival, Phase::Done);
        fill(&receive.buffer, payload);
        if receive.marks != Marks::NONE {
            self.marked_match(index);
        }
        self.passed_through(arrival.peer, payload.len());
    }

    /// As [`on_eager`](Self::on_eager), for as long as each message of a run is short and for the oldest receive. The
    /// loop calls nothing, and the books are kept once for all of them.
    #[inline(never)]
    pub(crate) fn fill_in_order(&mut self, from: Peer, run: &mut Run, probe: &RailProbe) -> bool {
        let Self { endpoints, posted, receives, .. } = self;
        let Some(endpoint) = endpoints.without_gap(from) else {
            return false;
        };
        let (mut expected, mut bytes, mut rest) = (endpoint.expected, 0, run.clone());
        let mut receives = receives.pool.records();
        rest.expect(posted.len());
        for (pattern, index) in posted.oldest() {
            let Some((header, payload)) = rest.peek_short(wire::EAGER) else { break };
            let (matching, len): (Match, _) = (bytemuck::cast(header), payload.len());
            let (arrival, receive) = (matching.arrival(from, len), receives.at(*index));
            if matching.sequence != expected || !pattern.accepts(&arrival.envelope) {
                break;
            }
            let Some(place) = receive.buffer.plain_room(len).filter(|_| receive.marks == Marks::NONE) else {
                break;
            };
            (receive.arrival, receive.phase) = (arrival, Phase::Done);
            // SAFETY: the payload is short and has room there, and it is the one just seen.
            unsafe {
                short(payload.as_ptr(), place, len);
                rest.pass_short(len);
            }
            expected.advance();
            bytes += len;
        }
        let messages = expected.0.wrapping_sub(endpoint.expected.0) as usize;
        posted.remove_oldest(messages);
        (endpoint.expected, *run) = (expected, rest);
        probe.wholes_received(messages, bytes);
        self.all_passed_through(from, messages, bytes);
        messages > 0 && (self.posted.len() == 0 || self.phase(self.awaited).has_ended())
    }
}
