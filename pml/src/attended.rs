//! A receive whose caller waits for it. It needs no request if its message is here, or is the next to come.

use std::ops::ControlFlow;

use limpid_btl::{Fault, Outcome, Peer, Relay, Sink, Tag as Kind, Token};

use crate::arrival::Arrivals;
use crate::datatype::Buffer;
use crate::receive::fill;
use crate::{Arrival, Envelope, Error, Pml, Rank, RequestId, wire};

/// What has become of a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reception {
    Complete(Arrival),
    Pending(RequestId),
}

/// Stands before the rails' usual sink until anything arrives.
struct Lookout<'a> {
    arrivals: Arrivals<'a>,
    pattern: Envelope,
    buffer: &'a Buffer,
    sighting: Sighting,
    /// Apart, so that it is read field by field. A wider read would wait for the stores before it.
    arrival: Arrival,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sighting {
    Nothing,
    Message,
    /// The message, which was a lone synchronous send.
    Lone,
    /// Something else came, and the receive was posted if there was a request to be had.
    Other(Option<RequestId>),
}

impl Pml {
    /// As [`receive`](Self::receive), for a caller that has nothing to do during its first `polls`.
    #[inline(always)]
    pub fn receive_attended(
        &mut self,
        mut pattern: Envelope,
        buffer: Buffer,
        polls: u32,
    ) -> Result<Reception, Error> {
        self.state.flow.regained = 0;
        self.flush();
        let reception = 'seen: {
            if !self.state.unexpected.is_clear() {
                if self.state.protocol.is_none() {
                    break 'seen self.take_whole(pattern, &buffer).map(Reception::Complete);
                }
                pattern = self.steer(pattern);
                if !self.state.unexpected.is_empty() {
                    break 'seen None;
                }
            }
            self.look_out(pattern, &buffer, polls)
        };
        match reception {
            Some(reception) => {
                self.do_chores();
                Ok(reception)
            }
            None => self.receive_by(Self::receive_steered, pattern, buffer).map(Reception::Pending),
        }
    }

    /// For a receive that no unexpected message suits. With `None`, nothing has been posted.
    #[inline(always)]
    fn look_out(&mut self, pattern: Envelope, buffer: &Buffer, polls: u32) -> Option<Reception> {
        if self.state.posted.len() > 0 || self.state.has_chores() {
            return None;
        }
        let Self { rails, table, state, .. } = self;
        for _ in 0..polls {
            for (index, rail) in rails.iter_mut().enumerate().filter(|(_, rail)| !rail.is_dormant) {
                let arrivals = Arrivals { state, table, rail: index, probe: &rail.probe };
                let (sighting, arrival) = (Sighting::Nothing, Arrival::default());
                let mut lookout = Lookout { arrivals, pattern, buffer, sighting, arrival };
                rail.module.progress(&mut lookout);
                let reception = match lookout.sighting {
                    Sighting::Nothing => continue,
                    Sighting::Message => Some(Reception::Complete(lookout.arrival)),
                    Sighting::Lone => {
                        let arrival = lookout.arrival;
                        self.answer_lone(arrival.peer);
                        Some(Reception::Complete(arrival))
                    }
                    Sighting::Other(request) => request.map(Reception::Pending),
                };
                // Otherwise a rail that always has a message would keep the later ones from being read.
                self.poll_rails(index + 1);
                return reception;
            }
        }
        None
    }
}

impl<'a> Lookout<'a> {
    /// Says whether the fragment was the whole message that the receive waits for.
    #[inline(always)]
    fn take(&mut self, from: Peer, kind: Kind, bytes: &[u8]) -> bool {
        let is_wanted = |envelope: &Envelope| {
            matches!(self.sighting, Sighting::Nothing) && self.pattern.accepts(envelope)
        };
        let Some((arrival, payload)) = self.arrivals.whole_in_turn(from, kind, bytes, is_wanted) else {
            return false;
        };
        (self.sighting, self.arrival) = (Sighting::Message, arrival);
        self.arrivals.probe.whole_received(payload.len());
        fill(self.buffer, payload);
        self.arrivals.state.passed_through(from, payload.len());
        if self.pattern.source == Rank::ANY {
            self.arrivals.state.tell_matched(self.arrival.envelope.source);
        }
        true
    }

    #[inline(never)]
    fn deliver_other(&mut self, from: Peer, kind: Kind, bytes: &[u8]) -> ControlFlow<()> {
        if kind == wire::LONE
            && let Some((sequence, _)) = wire::split(bytes)
            && self.take(from, wire::EAGER, bytes)
        {
            self.sighting = Sighting::Lone;
            self.arrivals.state.trace_synchronous(self.arrival, sequence, self.arrivals.probe);
            return ControlFlow::Break(());
        }
        self.stand_down().deliver(from, kind, bytes)
    }

    /// Posts the receive, unless it has its message, and leaves the rest to the usual sink.
    #[inline(never)]
    fn stand_down(&mut self) -> &mut Arrivals<'a> {
        if self.sighting == Sighting::Nothing {
            // With no request to be had, the caller's own attempt reports that.
            let state = &mut *self.arrivals.state;
            let request = state.post(self.pattern, self.buffer.clone()).ok();
            if let Some(request) = request {
                state.awaited = request;
                state.tell_posted(request);
            }
            self.sighting = Sighting::Other(request);
        }
        &mut self.arrivals
    }
}

impl Sink for Lookout<'_> {
    fn deliver(&mut self, from: Peer, kind: Kind, bytes: &[u8]) -> ControlFlow<()> {
        if self.take(from, kind, bytes) {
            ControlFlow::Break(())
        } else {
            self.deliver_other(from, kind, bytes)
        }
    }

    fn deliver_kept(
        &mut self,
        from: Peer,
        kind: Kind,
        bytes: &[u8],
        relay: &mut Option<Relay>,
    ) -> ControlFlow<()> {
        self.stand_down().deliver_kept(from, kind, bytes, relay)
    }

    fn transfer_ended(&mut self, token: Token, outcome: Outcome) {
        self.stand_down().transfer_ended(token, outcome);
    }

    fn fault(&mut self, fault: Fault) {
        self.stand_down().fault(fault);
    }
}
