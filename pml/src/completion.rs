//! How a request ends: by completing, by being cancelled, or out of its owner's sight.

use limpid_btl::Peer;
use limpid_telemetry::SendState;

use crate::pool::Handle;
use crate::request::{Cargo, Marks, Phase};
use crate::{Arrival, Completion, Envelope, Error, Pml, RequestId, State};

/// What an incomplete request waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pending {
    Receive { pattern: Envelope },
    Send { peer: Peer, envelope: Envelope, state: SendState },
    Transfer { peer: Peer },
}

impl State {
    #[inline(always)]
    pub(crate) fn phase(&self, request: RequestId) -> Phase {
        match self.receives.pool.get(request.bits()) {
            Some(receive) => receive.phase,
            None if request.is_send() => {
                self.sends.pool.get(request.index()).map_or(Phase::Free, |send| send.phase)
            }
            None => Phase::Free,
        }
    }

    /// Moves a send on to whatever comes next for it.
    pub(crate) fn settle_send(&mut self, index: u32) {
        let send = &mut self.sends[index];
        if send.is_queued || send.awaits_ack {
            return;
        }
        if send.sent < send.buffer.len() {
            send.is_queued = true;
            self.endpoints.backlog(send.peer).bulk.push_back(index);
        } else if send.transfers == 0 && send.exposure.is_none() {
            self.end_send(index, Phase::Done);
        }
    }

    pub(crate) fn end_send(&mut self, index: u32, phase: Phase) {
        if phase == Phase::Cancelled {
            self.cancelled(RequestId::send(index));
        }
        let send = &mut self.sends[index];
        send.phase = phase;
        send.span = Default::default();
        self.withdrawn.extend(send.exposure.take());
        if send.is_buffered {
            self.buffered -= send.buffer.len();
            self.buffered_sends -= 1;
        }
        if send.is_detached {
            self.sends.release(index);
        }
    }
}

impl Pml {
    /// Whether `request` is one that its owner has neither finished nor detached.
    #[inline(always)]
    pub fn is_live(&self, request: RequestId) -> bool {
        let index = request.index();
        let is_detached = || match request.is_send() {
            true => self.state.sends[index].is_detached,
            false => self.state.receives.pool[index].marks.has(Marks::DETACHED),
        };
        self.state.phase(request) != Phase::Free && !is_detached()
    }

    /// Whether there is nothing to wait for. That holds of an id that names nothing, too.
    #[inline(always)]
    pub fn has_ended(&self, request: RequestId) -> bool {
        !matches!(self.state.phase(request), Phase::Waiting | Phase::Moving)
    }

    /// How the request ended, if it has.
    #[inline(always)]
    pub fn completion(&self, request: RequestId) -> Option<Completion> {
        match self.state.phase(request) {
            Phase::Done if request.is_send() => Some(Completion::Sent),
            Phase::Done => {
                self.received(request).map(|(arrival, room)| Completion::Received { arrival, room })
            }
            Phase::Cancelled => Some(Completion::Cancelled),
            Phase::Free | Phase::Waiting | Phase::Moving => None,
        }
    }

    /// The message and the size of the buffer, if `request` is a receive that has its message.
    #[inline(always)]
    fn received(&self, request: RequestId) -> Option<(Arrival, usize)> {
        // A send's number is past the end of the pool.
        let receive = self.state.receives.pool.get(request.bits())?;
        (receive.phase == Phase::Done).then(|| (receive.arrival, receive.buffer.len()))
    }

    /// The commonest case of [`finish`](Self::finish): a receive that had room. Any other request is left as it is.
    #[inline(always)]
    pub fn finish_received(&mut self, request: RequestId) -> Option<(Arrival, usize)> {
        let received = self.received(request).filter(|(arrival, room)| arrival.len <= *room)?;
        self.state.receives.release(request.bits());
        Some(received)
    }

    /// As [`completion`](Self::completion), and releases a request that has ended.
    pub fn finish(&mut self, request: RequestId) -> Option<Completion> {
        let completion = self.completion(request)?;
        if request.is_send() {
            self.state.sends.release(request.index());
        } else {
            self.state.receives.release(request.index());
        }
        Some(completion)
    }

    /// Lets a request go on and end by itself.
    pub fn detach(&mut self, request: RequestId) {
        if self.finish(request).is_some() || !self.is_live(request) {
            return;
        }
        if request.is_send() {
            self.state.sends[request.index()].is_detached = true;
        } else {
            self.state.receives.pool[request.index()].marks.add(Marks::DETACHED);
        }
    }

    /// The [detached](Self::detach) requests that still use their owner's buffer, each send with its peer.
    pub fn detached(&self) -> impl Iterator<Item = (RequestId, Option<Peer>, Envelope)> {
        let State { sends, receives, .. } = &self.state;
        let sends = sends.pool.indices().filter_map(|index| {
            let send = Some(&sends[index]).filter(|send| send.is_detached && send.copy.is_empty())?;
            (send.cargo == Cargo::Message).then_some((RequestId::send(index), Some(send.peer), send.envelope))
        });
        let receives = receives.pool.indices().filter_map(|index| {
            let receive = Some(&receives.pool[index]).filter(|receive| receive.marks.has(Marks::DETACHED))?;
            Some((RequestId::receive(index), None, receive.arrival.envelope))
        });
        sends.chain(receives).filter(|&(request, ..)| !self.has_ended(request))
    }

    /// Ends a request that has not matched. A send whose envelope has left ends when the receiver answers.
    pub fn cancel(&mut self, request: RequestId) -> Result<(), Error> {
        let (index, state) = (request.index(), &mut self.state);
        if state.phase(request) == Phase::Free
            || state.protocol.as_mut().is_some_and(|protocol| !protocol.cancelling(request))
        {
            return Ok(());
        }
        match (state.phase(request), request.is_send()) {
            (Phase::Waiting, false) => {
                let receive = &mut state.receives.pool[index];
                receive.phase = Phase::Cancelled;
                state.posted.remove(receive.arrival.envelope, index);
                state.cancelled(request);
            }
            (Phase::Waiting, true) => {
                let send = &mut state.sends[index];
                if send.is_queued {
                    state.endpoints.get(send.peer).backlog.ordered.remove(send.ticket);
                }
                send.attempt.unpark(&self.rails, &state.clock);
                state.end_send(index, Phase::Cancelled);
            }
            (Phase::Moving, true) if state.sends[index].awaits_ack => {
                let peer = state.sends[index].peer;
                let is_lone = state.endpoints.get(peer).lone == Some(index);
                let handle = if is_lone { Handle::LONE } else { state.sends.pool.handle(index) };
                self.send_own(peer, Cargo::Cancel(handle), Vec::new())?;
            }
            _ => {}
        }
        Ok(())
    }

    pub fn pending(&self, request: RequestId) -> Option<Pending> {
        if self.has_ended(request) {
            return None;
        }
        if !request.is_send() {
            let receive = &self.state.receives.pool[request.index()];
            return Some(match receive.phase {
                Phase::Waiting => Pending::Receive { pattern: receive.arrival.envelope },
                _ => Pending::Transfer { peer: receive.arrival.peer },
            });
        }
        let send = &self.state.sends[request.index()];
        let is_overdrawn =
            |endpoint: &crate::endpoint::Endpoint| !self.state.flow.allows_envelope(&endpoint.account);
        let state = match (send.phase, send.awaits_ack) {
            (Phase::Waiting, _) if self.state.endpoints.peek(send.peer).is_some_and(is_overdrawn) => {
                SendState::NoCredit
            }
            _ if send.is_queued && send.attempt.blocker().is_some() => SendState::Parked,
            (Phase::Waiting, _) => SendState::Parked,
            (_, true) if send.lacks_credit => SendState::NoCredit,
            (_, true) if send.is_lent => SendState::Lent,
            (_, true) => SendState::Unmatched,
            (_, false) => return Some(Pending::Transfer { peer: send.peer }),
        };
        Some(Pending::Send { peer: send.peer, envelope: send.envelope, state })
    }
}
