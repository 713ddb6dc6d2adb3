//! A message to the rank itself whose receive is posted is copied once, from one buffer to the other.

use crate::datatype::Buffer;
use crate::request::{Marks, Phase};
use crate::{Arrival, Mode, Outgoing, Pml};

impl Pml {
    /// Says whether the message was short, and has been received or has left inline.
    #[inline(always)]
    pub(crate) fn send_short_to_self(&mut self, outgoing: &Outgoing, buffer: &Buffer) -> bool {
        if outgoing.mode != Mode::Standard
            || buffer.len() >= self.state.endpoints.get(outgoing.peer).route.eager_bound
        {
            return false;
        }
        if self.state.posted.len() == 0 || !self.send_to_posted(outgoing, buffer) {
            return self.send_inline::<true>(outgoing, buffer);
        }
        // Its receive will not poll, and a rank that keeps talking to itself must still hear the others.
        if !self.is_idle() {
            self.progress();
        }
        true
    }

    /// Says whether the message has been received.
    #[inline(never)]
    pub(crate) fn send_to_posted(&mut self, outgoing: &Outgoing, buffer: &Buffer) -> bool {
        let (state, &Outgoing { peer, envelope, element, .. }) = (&mut self.state, outgoing);
        let endpoint = state.endpoints.get(peer);
        // An earlier message that is still on its way might be the one for that receive.
        let is_next = endpoint.next == endpoint.expected && endpoint.backlog.ordered.is_empty();
        let rail = endpoint.route.rails.first().map(|&rail| &mut self.rails[usize::from(rail)]);
        let Some(rail) = rail.filter(|rail| is_next && rail.attributes.abilities.is_private) else {
            return false;
        };
        let Some(index) = state.posted.take(&envelope) else { return false };
        let (receive, len) = (&mut state.receives.pool[index], buffer.len());
        (receive.arrival, receive.phase) = (Arrival { envelope, peer, element, len }, Phase::Done);
        receive.buffer.copy_from(buffer);
        if receive.marks != Marks::NONE {
            state.marked_match(index);
        }
        rail.probe.whole_sent(peer.0, len);
        rail.probe.whole_received(len);
        rail.module.bypassed();
        true
    }
}
