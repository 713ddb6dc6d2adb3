//! A receiver that reads a long message straight from its sender's buffer: all of one that is lent, or what a sender
//! that may go on sending has left.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::ptr::slice_from_raw_parts_mut;
use std::time::Duration;

use limpid_btl::copy::UNCACHED;
use limpid_btl::{Refusal, Token, Transfer};

use crate::pool::Handle;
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

/// A slower copy of a lent message, in nanoseconds for each KiB, has fetched lines from a cache that the two ranks do
/// not share. The sender will pay as much again to write them, and chunks are then quicker.
const DEAREST_LOAN: u128 = 90;
/// A new mapping's page faults, or an interrupt, slow a few copies too.
const DEAR_IN_A_ROW: u32 = 7;
/// The loans that are then declined: at first, and after many dear trials.
const DECLINED: RangeInclusive<u32> = 8..=256;

/// The messages that are lent to this rank, and whether it pays to take them so.
#[derive(Default)]
pub struct Loans {
    /// The matched receives that have yet to get theirs.
    pub waiting: VecDeque<Handle>,
    dear: u32,
    stint: u32,
    to_decline: u32,
}

impl Loans {
    pub fn accepts(&mut self, len: usize) -> bool {
        len >= UNCACHED || self.to_decline.checked_sub(1).map(|left| self.to_decline = left).is_none()
    }

    fn took(&mut self, len: usize, time: Duration) {
        if time.as_nanos() * 1024 <= DEAREST_LOAN * len as u128 {
            (self.dear, self.stint) = (0, self.stint / 2);
        } else if self.dear < DEAR_IN_A_ROW {
            self.dear += 1;
        } else {
            // A trial takes two copies, since the first finds even unchanged lines far away.
            self.stint = (2 * self.stint).clamp(*DECLINED.start(), *DECLINED.end());
            (self.dear, self.to_decline) = (DEAR_IN_A_ROW - 1, self.stint);
        }
    }
}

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

    /// Says whether the rail lets the receiver copy the bytes as if they were its own.
    pub(crate) fn lend(&mut self, rail: &mut Rail, index: usize) -> bool {
        let key = self
            .buffer
            .contiguous()
            .and_then(|start| rail.module.lend(slice_from_raw_parts_mut(start, self.buffer.len())));
        key.inspect(|&key| self.exposure = Some((index, key))).is_some()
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

    /// Gets the oldest message that has been lent, or asks for it after all. Says whether there was one.
    ///
    /// Only a progress call does this. A receive that copied at once would hold up the send that usually follows it.
    pub(crate) fn get_lent(&mut self) -> bool {
        let Some(handle) = self.state.loans.waiting.pop_front() else { return false };
        let Some(index) = self.state.receives.moving(handle) else { return true };
        let (len, start) = (self.state.receives.pool[index].arrival.len, (self.state.clock)());
        match self.get(index, len) {
            // A crowd has no second core for chunks, and what no cache holds is as dear in chunks.
            Ok(()) if self.state.is_crowded || len >= UNCACHED => {}
            Ok(()) => self.state.loans.took(len, (self.state.clock)().saturating_sub(start)),
            Err(_) => self.state.ask_for(index),
        }
        true
    }

    /// Starts to get so many more bytes of a receive.
    fn get(&mut self, index: u32, bytes: usize) -> Result<(), Refusal> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loans_are_seldom_taken_while_they_are_dear_and_always_once_they_are_cheap() {
        let mut loans = Loans::default();
        let mut taken = |micros| {
            let take = |_: &u32| {
                loans.accepts(1 << 20).then(|| loans.took(1 << 20, Duration::from_micros(micros))).is_some()
            };
            (0..2000).filter(take).count() as u32
        };
        assert_eq!(taken(40), 2000);
        assert!((1..40).contains(&taken(200)));
        assert!(taken(40) >= 2000 - DECLINED.end());
    }
}
