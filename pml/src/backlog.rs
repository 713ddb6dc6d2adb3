//! Draining what waits for a peer: control messages first, then envelopes in order, then long messages.

use limpid_btl::{Fault, Peer, Purpose, RESERVED_SIZE, Refusal, RemoteKey, Tag as Kind};
use smallvec::SmallVec;

use crate::bundle::Bundle;
use crate::endpoint::{Control, Endpoint};
use crate::fallback::{Attempt, Lane, Size};
use crate::pool::Handle;
use crate::rail::Rail;
use crate::wire::{self, Ack, Span};
use crate::{Pml, State};

impl Pml {
    /// Says whether anything left.
    #[inline(never)]
    pub(crate) fn drain_backlogs(&mut self) -> bool {
        let (mut moved, mut place) = (false, 0);
        while let Some(&peer) = self.state.endpoints.listed.get(place) {
            moved |= self.drain(peer);
            place += usize::from(!self.state.endpoints.unlist_if_drained(place));
        }
        moved
    }

    pub(crate) fn drain(&mut self, peer: Peer) -> bool {
        let mut moved = false;
        if let Err(fault) = self.try_drain(peer, &mut moved) {
            self.state.fail(fault);
        }
        moved
    }

    fn try_drain(&mut self, peer: Peer, moved: &mut bool) -> Result<(), Fault> {
        self.state.endpoints.get(peer).route.ensure(&mut self.rails, peer)?;
        while let Some(&control) = self.state.endpoints.get(peer).backlog.control.front() {
            let Some(sent) = self.send_control(peer, control)? else { break };
            let waiting = &mut self.state.endpoints.get(peer).backlog.control;
            (0..sent).for_each(|_| _ = waiting.pop_front());
            if let Control::Landed { send, .. } = control {
                self.state.sends[send].transfers -= 1;
                self.state.settle_send(send);
            }
            *moved = true;
        }
        while let Some(index) = self.state.endpoints.get(peer).backlog.ordered.front() {
            if self.state.sends[index].has_left_line() {
                self.state.endpoints.get(peer).backlog.ordered.pop_front();
                self.dequeued(index);
            } else if !self.advance_line(peer, index)? {
                self.park(index);
                break;
            }
            *moved = true;
        }
        while let Some(&index) = self.state.endpoints.get(peer).backlog.bulk.front() {
            let send = &self.state.sends[index];
            if send.sent == send.buffer.len() {
                self.state.endpoints.get(peer).backlog.bulk.pop_front();
                self.dequeued(index);
            } else if !self.advance_bulk(index)? {
                self.park(index);
                break;
            } else if self.state.sends[index].may_meet_receiver() {
                (*moved, self.state.has_paused) = (true, true);
                break;
            }
            *moved = true;
        }
        Ok(())
    }

    /// Sends the next fragment of the peer's line, which starts with the send `first`. Says whether a rail took it.
    fn advance_line(&mut self, peer: Peer, first: u32) -> Result<bool, Fault> {
        let Endpoint { route, backlog, account, .. } = self.state.endpoints.get(peer);
        match Bundle::within(route.eager_bound, &backlog.ordered, account, &self.state.sends) {
            bundle if bundle.sends > 1 => self.send_bundle(peer, first, bundle),
            _ => self.advance_ordered(first),
        }
    }

    fn park(&mut self, index: u32) {
        let send = &mut self.state.sends[index];
        send.attempt.park(&self.rails, send.peer, send.attempt.blocker(), &self.state.clock);
    }

    pub(crate) fn dequeued(&mut self, index: u32) {
        let send = &mut self.state.sends[index];
        send.attempt.unpark(&self.rails, &self.state.clock);
        send.is_queued = false;
        self.state.settle_send(index);
    }

    /// Sends the first control message that waits, and says how many have left with it.
    fn send_control(&mut self, peer: Peer, control: Control) -> Result<Option<usize>, Fault> {
        let mut bytes = SmallVec::<u8, RESERVED_SIZE>::new();
        let (mut only, mut count) = (None, 1);
        let mut add = |kind: Kind, header: &[u8]| {
            bytes.extend(header);
            kind
        };
        let kind = match control {
            Control::Ack(ack) => {
                let kind = add(wire::ACK, bytemuck::bytes_of(&ack));
                let most = (RESERVED_SIZE - size_of::<Ack>()) / size_of::<RemoteKey>();
                for (_, key) in self.offer_buffer(ack.receive, most) {
                    add(kind, bytemuck::bytes_of(key));
                }
                kind
            }
            Control::Landed { rail, send, bytes } => {
                only = Some(rail);
                let receive = self.state.sends[send].receive;
                add(wire::LANDED, bytemuck::bytes_of(&Span { receive, bytes: bytes as u64 }))
            }
            Control::Fin { .. } => {
                let waiting = self.state.endpoints.get(peer).backlog.control.iter();
                let sends = waiting
                    .map_while(|next| if let Control::Fin { send } = next { Some(send) } else { None });
                for send in sends.take(RESERVED_SIZE / size_of::<Handle>()) {
                    add(wire::FIN, bytemuck::bytes_of(send));
                }
                count = bytes.len() / size_of::<Handle>();
                wire::FIN
            }
            Control::Cancelled { send } => add(wire::CANCELLED, bytemuck::bytes_of(&send)),
            Control::Credit(credit) => add(wire::CREDIT, bytemuck::bytes_of(&(credit as u64))),
        };
        let offer = |rail: &mut Rail, index, _: Size| {
            only.is_none_or(|only| only == index).then(|| -> Result<(), Refusal> {
                rail.module.allocate(peer, bytes.len(), Purpose::Control)?.copy_from_slice(&bytes);
                rail.module.send(peer, kind);
                rail.module.flush();
                Ok(())
            })
        };
        let State { endpoints, clock, .. } = &mut self.state;
        let endpoint = endpoints.get(peer);
        let attempt = &mut endpoint.backlog.control_attempt;
        let to = (&mut self.rails[..], &mut endpoint.route, peer);
        let is_sent = attempt.place(to, Lane::Fastest, bytes.len(), offer)?.is_some();
        if is_sent {
            attempt.unpark(&self.rails, clock);
            *attempt = Attempt::default();
        } else {
            attempt.park(&self.rails, peer, attempt.blocker(), clock);
        }
        Ok(is_sent.then_some(count))
    }
}
