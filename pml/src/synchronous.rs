//! Short synchronous sends, which leave whole and are answered by a [`wire::FIN`] if their receive is posted.
//!
//! Most programs have one at a time under way to a peer. That *lone* send and its answer need no handle.

use bytemuck::Zeroable;
use limpid_btl::Peer;
use limpid_btl::copy::WORTHWHILE;
use limpid_telemetry::{RailProbe, Side};

use crate::datatype::Buffer;
use crate::endpoint::Control;
use crate::fallback::Size;
use crate::part::{Head, Part};
use crate::pool::Handle;
use crate::request::Phase;
use crate::wire::{self, Match, Sequence, Start};
use crate::{Arrival, Outgoing, Pml, RequestId, State};

impl Pml {
    /// Sends the message if it is short and can leave now.
    #[inline(never)]
    pub(crate) fn send_synchronous(&mut self, outgoing: &Outgoing, buffer: &Buffer) -> Option<RequestId> {
        let (State { endpoints, sends, flow, me, .. }, peer, len) =
            (&mut self.state, outgoing.peer, buffer.len());
        let endpoint = endpoints.existing(peer).filter(|endpoint| endpoint.is_open_to(len))?;
        (len < WORTHWHILE && size_of::<Start>() + len < endpoint.route.inline_bound).then_some(())?;
        let rail = &mut self.rails[endpoint.route.next_rail];
        let index = sends.take(endpoint.route.next_rail, &rail.probe).ok()?;
        let matching = Match::new(endpoint.next, &outgoing.envelope, outgoing.element);
        let part = Part { buffer, sent: 0, allowed: len, overlaps: false };
        if endpoint.lone.is_none()
            && endpoint.route.send_express::<false>(wire::LONE, matching, buffer).is_some()
        {
            endpoint.lone = Some(index);
        } else if let start = Start::synchronous(matching, sends.pool.handle(index), len)
            && part.send(rail, peer, Head::Start(start, &[]), Size::Eager).is_err()
        {
            sends.release(index);
            return None;
        }
        let send = &mut sends[index];
        (send.phase, send.peer, send.envelope, send.unasked) = (Phase::Moving, peer, outgoing.envelope, len);
        send.buffer.assign(buffer.clone());
        send.await_ack(endpoint, flow, (*me, endpoint.next));
        send.count(&rail.probe, len);
        rail.probe.message_sent();
        endpoint.has_sent(len);
        endpoint.route.take_turn();
        Some(RequestId::send(index))
    }

    /// Tells `peer` that its lone send has been received.
    #[inline(never)]
    pub(crate) fn answer_lone(&mut self, peer: Peer) {
        let route = &self.state.endpoints.get(peer).route;
        if route.send_express::<false>(wire::LONE_FIN, Match::zeroed(), &Buffer::default()).is_none() {
            self.state.endpoints.control(peer, Control::Fin { send: Handle::LONE });
        }
    }
}

impl State {
    /// Says whether this was such a message, and has met its receive.
    #[inline(always)]
    pub(crate) fn on_synchronous(
        &mut self,
        from: Peer,
        start: &Start,
        payload: &[u8],
        probe: &RailProbe,
    ) -> bool {
        let arrival = start.matching.arrival(from, payload.len());
        let is_it =
            start.flags == wire::WANTS_ACK && start.len == payload.len() as u64 && payload.len() < WORTHWHILE;
        let Some(index) = is_it.then(|| self.posted.take(&arrival.envelope)).flatten() else { return false };
        self.trace_synchronous(arrival, start.matching.sequence, probe);
        probe.whole_received(payload.len());
        self.fill_posted(index, arrival, payload);
        self.endpoints.control(from, Control::Fin { send: start.send });
        self.has_filled = true;
        true
    }

    #[inline(always)]
    pub(crate) fn trace_synchronous(&self, arrival: Arrival, sequence: Sequence, probe: &RailProbe) {
        let name = (arrival.peer, self.me, sequence);
        self.flow
            .rendezvous(Side::Receive, name, arrival.envelope.tag, arrival.len)
            .carried(probe, arrival.len);
    }
}
