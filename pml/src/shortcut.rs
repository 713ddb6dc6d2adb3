//! A message to the rank itself is copied straight to its receive if that is posted. Otherwise a short one joins the
//! unexpected messages at once. A rank that records or replays sends short ones inline instead.

use crate::datatype::Buffer;
use crate::request::{Marks, Phase};
use crate::{Arrival, Mode, Outgoing, Pml};

impl Pml {
    /// Says whether the message has arrived.
    #[inline(never)]
    pub(crate) fn take_shortcut(&mut self, outgoing: &Outgoing, buffer: &Buffer) -> bool {
        let (state, &Outgoing { peer, envelope, element, mode, .. }) = (&mut self.state, outgoing);
        let endpoint = state.endpoints.get(peer);
        // An earlier message that is still on its way might be the one for that receive.
        let is_next = endpoint.next == endpoint.expected && endpoint.backlog.ordered.is_empty();
        let rail = endpoint.route.rails.first().map(|&rail| &mut self.rails[usize::from(rail)]);
        let Some(rail) = rail.filter(|rail| is_next && rail.attributes.abilities.is_private) else {
            return false;
        };
        let len = buffer.len();
        let arrival = Arrival { envelope, peer, element, len };
        if let Some(index) = state.posted.take(&envelope) {
            let receive = &mut state.receives.pool[index];
            (receive.arrival, receive.phase) = (arrival, Phase::Done);
            receive.buffer.copy_from(buffer);
            if receive.marks != Marks::NONE {
                state.marked_match(index);
            }
        } else if mode == Mode::Standard && len < endpoint.route.eager_bound && endpoint.account.covers(len) {
            endpoint.account.spend(len);
            state.store(arrival, |space| buffer.pack(0, space));
        } else {
            return false;
        }
        rail.probe.whole_sent(peer.0, len);
        rail.probe.whole_received(len);
        rail.module.bypassed();
        // Its receive will not poll, and a rank that keeps talking to itself must still hear the others.
        if !self.is_idle() {
            self.progress_aside();
        }
        true
    }
}
