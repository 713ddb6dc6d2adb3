//! A receiver that reads what is left of a long message straight from its sender's buffer.

use std::ptr::slice_from_raw_parts_mut;
use std::time::Duration;

use limpid_btl::{Refusal, Token, Transfer};

use crate::rail::Rail;
use crate::rendezvous::Errand;
use crate::request::{Receive, Send};
use crate::{Arrival, Pml, State};

/// A receiver that has waited this long for a chunk takes the sender to be away, and gets the bytes itself.
pub const AWAY_AFTER: Duration = Duration::from_micros(100);
/// On a crowded node a quiet sender is usually waiting for a core, and the kernel's copy would cost more of the cores'
/// time than both ranks' own. For the same reason, ranks there share no copy.
const CROWDED_AWAY_AFTER: Duration = Duration::from_millis(10);
/// One core cannot read a message of this length from memory as fast as another core writes it. So a receiver that has
/// been idle for a moment gets a slice itself, from the start, unless the sender is about to reach that.
const SHARED_COPY: usize = 2 << 20;
const IDLE_MOMENT: Duration = Duration::from_nanos(500);
const SLICE: usize = 64 << 10;
const LEAST_LEFT: usize = 4 * SLICE;

impl Send {
    /// Lets the receiver get bytes itself, should this rank not be there to send them, or be too slow.
    pub(crate) fn expose(&mut self, rail: &mut Rail, index: usize, is_crowded: bool) {
        let abilities = rail.attributes.abilities;
        let needs_help = self.is_unattended || !is_crowded && self.buffer.len() >= SHARED_COPY;
        let is_useful = needs_help && abilities.get && !abilities.put && self.exposure.is_none();
        let Some(start) = self.buffer.contiguous().filter(|_| is_useful) else { return };
        let bytes = slice_from_raw_parts_mut(start, self.buffer.len());
        // SAFETY: the send does not end before its exposure is withdrawn.
        self.exposure = unsafe { rail.module.register(self.peer, bytes) }.ok().map(|key| (index, key));
    }

    /// Whether the receiver may be getting the rest, so that a look for its FIN could spare the next chunk.
    pub(crate) fn may_meet_receiver(&self) -> bool {
        self.exposure.is_some() && (SHARED_COPY / 2..self.buffer.len()).contains(&self.sent)
    }
}

impl Pml {
    /// Gets bytes of the oldest exposed message, from its start: all that are missing if its sender has gone quiet.
    pub(crate) fn get_missing(&mut self) {
        let State { receives, exposed, endpoints, clock, is_crowded, .. } = &mut self.state;
        let Some(index) = exposed.front().and_then(|&first| receives.moving(first)) else {
            exposed.pop_front();
            return;
        };
        let Receive { arrival: Arrival { peer, len, .. }, ref inflow, .. } = receives.pool[index];
        let missing = len - inflow.received;
        let now = clock();
        let quiet = now.saturating_sub(*endpoints.get(peer).quiet_since.get_or_insert(now));
        let is_away = quiet >= if *is_crowded { CROWDED_AWAY_AFTER } else { AWAY_AFTER };
        let is_shared = !*is_crowded && len >= SHARED_COPY && missing >= LEAST_LEFT;
        if !inflow.is_getting
            && (is_away || is_shared && quiet >= IDLE_MOMENT)
            && self.get(index, if is_away { missing } else { SLICE }) == Err(Refusal::Unreachable)
        {
            self.state.exposed.pop_front();
        }
    }

    /// Starts to get so many more bytes of a receive.
    pub(crate) fn get(&mut self, index: u32, bytes: usize) -> Result<(), Refusal> {
        let State { receives, errands, .. } = &mut self.state;
        let Receive { arrival: Arrival { peer, .. }, ref buffer, ref mut inflow, .. } = receives.pool[index];
        let ((rail, key), start) = inflow.exposure.zip(buffer.contiguous()).ok_or(Refusal::Unreachable)?;
        let module = &mut self.rails[rail].module;
        module.accepts(peer, &key).ok_or(Refusal::Unreachable)?;
        // The sender has one rail, so its own bytes fill the message from the end.
        let offset = inflow.got;
        let (token, part) = (errands.take(), slice_from_raw_parts_mut(start.wrapping_add(offset), bytes));
        errands[token] = Errand::Get { receive: index, bytes };
        // SAFETY: the receive does not end while it is getting.
        let started =
            unsafe { module.transfer(peer, Transfer::Get { key, offset }, part, Token(token.into())) };
        started.inspect(|()| inflow.is_getting = true).inspect_err(|_| _ = errands.release(token))
    }
}
