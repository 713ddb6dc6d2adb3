//! Receiving a message that comes in more than one fragment, or that waits for an ACK.

use limpid_btl::copy::UNCACHED;
use limpid_btl::{Fault, Peer, RemoteKey};
use limpid_telemetry::{RailProbe, Side};

use crate::datatype::Buffer;
use crate::endpoint::Control;
use crate::request::{Marks, Phase, Receive};
use crate::wire::{self, Ack, Start};
use crate::{Arrival, State};

/// The messages that a rank has asked for and that are not yet whole.
#[derive(Default)]
pub struct Incoming {
    bytes: usize,
    /// The most bytes that they have had since there were none.
    most: usize,
}

impl Incoming {
    pub fn has_any(&self) -> bool {
        self.bytes > 0
    }

    /// Whether they and their sources outgrow a rank's share of the last-level cache, which is less in a crowd.
    #[inline]
    pub fn is_flood(&self, is_crowded: bool) -> bool {
        self.most > if is_crowded { UNCACHED / 4 } else { UNCACHED }
    }

    fn add(&mut self, len: usize) {
        self.most = if self.bytes == 0 { len } else { self.most.max(self.bytes + len) };
        self.bytes += len;
    }
}

impl State {
    pub(crate) fn on_start(
        &mut self,
        peer: Peer,
        start: Start,
        exposure: Option<(usize, RemoteKey)>,
        probe: &RailProbe,
    ) {
        probe.message_received();
        let (arrival, unasked) = (start.matching.arrival(peer, start.len as usize), start.unasked as usize);
        let posted = self.posted.take(&arrival.envelope);
        let stand_in = || self.receives.take(Phase::Moving, arrival.envelope, Buffer::default());
        let index = match posted.map_or_else(stand_in, Ok) {
            Ok(index) => index,
            Err(error) => return self.fail(Fault(format!("cannot keep a message from {peer}: {error}"))),
        };
        let handle = self.receives.pool.handle(index);
        let receive = &mut self.receives.pool[index];
        (receive.arrival, receive.phase) = (arrival, Phase::Moving);
        let (inflow, flags) = (&mut *receive.inflow, start.flags);
        // The other fields were blank again when the record's last message ended.
        (inflow.received, inflow.sequence, inflow.send) = (0, start.matching.sequence, start.send);
        (inflow.flags, inflow.exposure, inflow.got) = (flags, exposure, 0);
        self.endpoints.get(peer).assembly = (handle, arrival.len);
        if posted.is_some() {
            if receive.marks != Marks::NONE {
                self.marked_match(index);
            }
            self.passed_through(peer, unasked);
            if flags != 0 {
                self.matched(index);
            }
        } else {
            (inflow.is_stand_in, inflow.was_probed) = (true, false);
            inflow.hoard.expect(unasked);
            self.keep_stand_in(arrival, unasked, index);
        }
        if flags & wire::NO_CREDIT != 0 {
            self.starved(peer, Some(handle).filter(|&handle| self.receives.is_held(handle)));
        }
    }

    /// Asks for a payload that its sender holds for want of credit.
    pub(crate) fn fetch(&mut self, index: u32) -> Arrival {
        let Receive { arrival, ref mut inflow, .. } = self.receives.pool[index];
        inflow.hoard.expect(arrival.len);
        self.acknowledge(index);
        arrival
    }

    pub(crate) fn matched(&mut self, index: u32) {
        let (handle, receive) = (self.receives.pool.handle(index), &mut self.receives.pool[index]);
        let can_get =
            receive.inflow.exposure.is_some() && receive.buffer.plain_room(receive.arrival.len).is_some();
        let (is_lent, len) = (receive.inflow.flags & wire::LENT != 0, receive.arrival.len);
        if can_get && is_lent && self.accepts_loan(len) {
            self.loans.waiting.push_back(handle);
        } else {
            self.receives.pool[index].inflow.flags &= !wire::LENT;
            self.exposed.extend(can_get.then_some(handle));
        }
        self.acknowledge(index);
    }

    /// Sends the ACK, if the sender still waits for one and has not lent the message.
    fn acknowledge(&mut self, index: u32) {
        let receive = &mut self.receives.pool[index];
        let (Arrival { peer, envelope, len, .. }, inflow) = (receive.arrival, &mut receive.inflow);
        if inflow.flags & wire::WANTS_ACK != 0 {
            inflow.flags &= !(wire::WANTS_ACK | wire::HELD);
            // A message that came whole before its match has ended already.
            inflow.is_incoming = receive.phase == Phase::Moving;
            self.incoming.add(if inflow.is_incoming { len } else { 0 });
            let span =
                self.flow.rendezvous(Side::Receive, (peer, self.me, inflow.sequence), envelope.tag, len);
            if inflow.is_incoming {
                inflow.span = span;
            }
            if inflow.flags & wire::LENT == 0 {
                self.ask_for(index);
            }
        }
    }

    pub(crate) fn ask_for(&mut self, index: u32) {
        let Receive { arrival, ref inflow, .. } = self.receives.pool[index];
        let ack = Ack { send: inflow.send, receive: self.receives.pool.handle(index) };
        self.endpoints.control(arrival.peer, Control::Ack(ack));
    }

    #[inline]
    pub(crate) fn count_received(&mut self, index: u32, bytes: usize, probe: &RailProbe) {
        let receive = &mut self.receives.pool[index];
        let inflow = &mut receive.inflow;
        // Where the sender's bytes meet those that the receiver got, some come twice.
        let bytes = bytes.min(receive.arrival.len - inflow.received);
        probe.received(bytes);
        inflow.received += bytes;
        inflow.span.carried(probe, bytes);
        if inflow.received < receive.arrival.len || inflow.is_getting {
            return;
        }
        receive.phase = Phase::Done;
        self.has_filled = !inflow.is_stand_in;
        inflow.span = Default::default();
        if std::mem::take(&mut inflow.is_incoming) {
            self.incoming.bytes -= receive.arrival.len;
        }
        if !inflow.keys.is_empty() {
            self.withdrawn.append(&mut inflow.keys);
        }
        if inflow.exposure.take().is_some() {
            self.endpoints.control(receive.arrival.peer, Control::Fin { send: inflow.send });
        }
        if receive.marks.has(Marks::DETACHED) {
            self.receives.release(index);
        }
        while self.exposed.pop_front_if(|&mut first| self.receives.moving(first).is_none()).is_some() {}
    }
}
