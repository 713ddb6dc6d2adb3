//! A message to the rank itself whose receive is posted is copied once, from one buffer to the other.

use crate::datatype::Buffer;
use crate::endpoint::Control;
use crate::request::{Marks, Phase};
use crate::{Arrival, Outgoing, Pml};

impl Pml {
    /// Says whether the message has been received.
    #[inline(never)]
    pub(crate) fn send_to_posted(&mut self, outgoing: &Outgoing, buffer: &Buffer) -> bool {
        let (state, &Outgoing { peer, envelope, element, .. }) = (&mut self.state, outgoing);
        let endpoint = state.endpoints.get(peer);
        // An earlier message that is still on its way might be the one for that receive.
        let is_next = endpoint.next == endpoint.expected && endpoint.backlog.ordered.is_empty();
        let Some(&rail) = endpoint.route.rails.first().filter(|_| is_next) else { return false };
        let Some(index) = state.posted.take(&envelope) else { return false };
        let (receive, len) = (&mut state.receives.pool[index], buffer.len());
        (receive.arrival, receive.phase) = (Arrival { envelope, peer, element, len }, Phase::Done);
        receive.buffer.copy_from(buffer);
        if receive.marks != Marks::NONE {
            state.marked_match(index);
        }
        let probe = &self.rails[usize::from(rail)].probe;
        probe.whole_sent(peer.0, len);
        probe.whole_received(len);
        // Anything on the rail wakes a thread that sleeps in that receive.
        state.endpoints.control(peer, Control::Credit(0));
        self.drain(peer);
        true
    }
}
