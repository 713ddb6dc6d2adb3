//! Short synchronous sends, which leave whole and are answered by a [`wire::FIN`] if their receive is posted.

use limpid_btl::Peer;
use limpid_btl::copy::WORTHWHILE;
use limpid_telemetry::{RailProbe, Side};

use crate::datatype::Buffer;
use crate::endpoint::Control;
use crate::fallback::Size;
use crate::part::{Head, Part};
use crate::request::Phase;
use crate::wire::{self, Match, Start};
use crate::{Outgoing, Pml, RequestId, State};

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
        let (send, flags) = (sends.pool.handle(index), wire::WANTS_ACK);
        let head = Head::Start(Start { matching, len: len as u64, send, unasked: len as u32, flags }, &[]);
        if (Part { buffer, sent: 0, allowed: len, overlaps: false })
            .send(rail, peer, head, Size::Eager)
            .is_err()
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
        let name = (from, self.me, start.matching.sequence);
        self.flow
            .rendezvous(Side::Receive, name, arrival.envelope.tag, payload.len())
            .carried(probe, payload.len());
        probe.whole_received(payload.len());
        self.fill_posted(index, arrival, payload);
        self.endpoints.control(from, Control::Fin { send: start.send });
        self.has_filled = true;
        true
    }
}
