//! The rest of a long message, once its receive has matched: each rail takes the next chunk when it is ready.

use std::ptr::slice_from_raw_parts_mut;

use limpid_btl::{Fault, Outcome, Peer, RemoteKey, Token, Transfer};
use limpid_telemetry::RailProbe;

use crate::endpoint::Control;
use crate::fallback::{Lane, Size};
use crate::part::{Head, Part};
use crate::pool::Handle;
use crate::rail::Rail;
use crate::request::{Phase, Send};
use crate::wire::{self, Ack, Span};
use crate::{Pml, State};

/// What a transfer in flight is for.
#[derive(Clone, Copy, Debug, Default)]
pub enum Errand {
    #[default]
    None,
    Send {
        send: u32,
    },
    Put {
        send: u32,
        bytes: usize,
    },
    Get {
        receive: u32,
        bytes: usize,
    },
}

impl Pml {
    /// Hands the next chunk to a rail, and says whether one took it.
    pub(crate) fn advance_bulk(&mut self, index: u32) -> Result<bool, Fault> {
        let State { sends, endpoints, errands, .. } = &mut self.state;
        let send = &mut sends[index];
        let Send { peer, sent, receive, ref buffer, ref keys, ref mut attempt, ref mut transfers, .. } =
            *send;
        let (len, mut carried) = (buffer.len(), 0);
        let part = Part { buffer, sent, allowed: len, overlaps: true };
        let is_striped = endpoints.get(peer).route.rails.len() > 1;
        let offer = |rail: &mut Rail, _, size: Size| {
            let pipeline = rail.attributes.pipeline;
            let key = keys.iter().find(|key| rail.module.accepts(peer, key));
            let key = key.filter(|_| sent >= pipeline.rdma_pipeline_send_length);
            let is_able = key.is_some() || rail.attributes.abilities.send_in_place;
            let Some(start) = buffer.contiguous().filter(|_| is_able && size == Size::Max) else {
                return Some(part.send(rail, peer, Head::Data(receive), size).map(|bytes| carried = bytes));
            };
            carried = match key {
                Some(_) if is_striped => (len - sent).min(pipeline.stripe_size),
                Some(_) => (len - sent).min(pipeline.rdma_pipeline_frag_size),
                None => part.chunk(rail, size, size_of::<Span>()),
            };
            let offset = part.offset(carried);
            let header = Span { receive, bytes: offset as u64 };
            let (transfer, errand) = match key {
                Some(&key) => (Transfer::Put { key, offset }, Errand::Put { send: index, bytes: carried }),
                None => (
                    Transfer::Send { tag: wire::DATA, header: bytemuck::bytes_of(&header) },
                    Errand::Send { send: index },
                ),
            };
            let (token, bytes) =
                (errands.take(), slice_from_raw_parts_mut(start.wrapping_add(offset), carried));
            errands[token] = errand;
            // SAFETY: the send does not end while it has transfers.
            let started = unsafe { rail.module.transfer(peer, transfer, bytes, Token(token.into())) };
            Some(started.inspect(|()| *transfers += 1).inspect_err(|_| _ = errands.release(token)))
        };
        let to = (&mut self.rails[..], &mut endpoints.get(peer).route, peer);
        let taker = attempt.place(to, Lane::All, size_of::<Span>() + len - sent, offer)?;
        Ok(taker.map(|rail| send.count(&self.rails[rail].probe, carried)).is_some())
    }

    /// Registers a receive's buffer with at most `most` of the rails that can put, unless that is done.
    pub(crate) fn offer_buffer(&mut self, receive: Handle, most: usize) -> &[(usize, RemoteKey)] {
        let Some(index) = self.state.receives.pool.resolve(receive) else { return &[] };
        let receive = &mut self.state.receives.pool[index];
        let (peer, len, inflow) = (receive.arrival.peer, receive.arrival.len, &mut receive.inflow);
        let is_fit = receive.phase == Phase::Moving && !inflow.is_stand_in;
        if let Some(start) = receive.buffer.plain_room(len).filter(|_| is_fit && inflow.keys.is_empty()) {
            for index in
                self.state.endpoints.get(peer).route.rails.iter().take(most).map(|&rail| usize::from(rail))
            {
                let rail = &mut self.rails[index];
                if rail.attributes.abilities.put && len >= rail.attributes.pipeline.min_rdma_pipeline_size {
                    // SAFETY: the keys are withdrawn before the receive is seen to have ended.
                    let key = unsafe { rail.module.register(peer, slice_from_raw_parts_mut(start, len)) };
                    inflow.keys.extend(key.map(|key| (index, key)));
                }
            }
        }
        &inflow.keys
    }
}

impl State {
    pub(crate) fn on_ack(&mut self, from: Peer, ack: Ack, keys: &[u8]) {
        let Some(index) = self.answered(from, ack.send) else { return };
        let send = &mut self.sends[index];
        send.receive = ack.receive;
        if send.buffer.contiguous().is_some() {
            send.keys.extend(
                keys.as_chunks::<{ size_of::<RemoteKey>() }>()
                    .0
                    .iter()
                    .map(|&key| bytemuck::cast::<_, RemoteKey>(key)),
            );
        }
        self.settle_send(index);
    }

    pub(crate) fn on_cancelled(&mut self, from: Peer, send: Handle) {
        if let Some(index) = self.answered(from, send) {
            self.end_send(index, Phase::Cancelled);
        }
    }

    /// The receiver has the whole message, perhaps by its own efforts.
    pub(crate) fn on_fin(&mut self, from: Peer, send: Handle, probe: &RailProbe) {
        let Some(index) = self.answered(from, send).or_else(|| self.sends.pool.resolve(send)) else { return };
        let send = &mut self.sends[index];
        self.withdrawn.extend(send.exposure.take());
        send.count(probe, send.buffer.len() - send.sent);
        self.settle_send(index);
    }

    /// The send that waited for this answer.
    #[inline(always)]
    fn answered(&mut self, from: Peer, send: Handle) -> Option<u32> {
        let endpoint = self.endpoints.get(from);
        let index = if send == Handle::LONE { endpoint.lone.take() } else { self.sends.pool.resolve(send) }?;
        let send = Some(&mut self.sends[index]).filter(|send| send.peer == from)?;
        if std::mem::take(&mut send.lacks_credit) {
            self.flow.held_sends -= 1;
            endpoint.account.held_sends -= 1;
        }
        let was_awaited = std::mem::take(&mut send.awaits_ack);
        endpoint.unanswered -= usize::from(was_awaited);
        was_awaited.then_some(index)
    }

    pub(crate) fn on_transfer_end(&mut self, token: Token, outcome: Outcome, rail: usize, probe: &RailProbe) {
        let errand = self.errands[token.0 as u32];
        self.errands.release(token.0 as u32);
        match errand {
            Errand::Get { receive: index, bytes } => {
                let (inflow, bytes) =
                    (&mut self.receives.pool[index].inflow, if outcome == Outcome::Done { bytes } else { 0 });
                (inflow.is_getting, inflow.got) = (false, inflow.got + bytes);
                match (outcome, inflow.flags & wire::LENT != 0) {
                    (Outcome::Done, _) => {}
                    (_, true) => self.ask_for(index),
                    (_, false) => self.exposed.retain(|handle| handle.index != index),
                }
                self.count_received(index, bytes, probe);
            }
            Errand::Send { send: index } | Errand::Put { send: index, .. } => {
                let send = &mut self.sends[index];
                let peer = send.peer;
                match errand {
                    Errand::Put { bytes, .. } => {
                        self.endpoints.control(peer, Control::Landed { rail, send: index, bytes })
                    }
                    _ => send.transfers -= 1,
                }
                if outcome == Outcome::Denied {
                    self.fail(Fault(format!(
                        "the network refused a transfer to {peer}; try LIMPID_BTL=self,sm,tcp"
                    )));
                }
                self.settle_send(index);
            }
            Errand::None => {}
        }
    }
}
