//! Sends that are complete when their call returns, and so need no request.

use std::ptr::slice_from_raw_parts;

use bytemuck::Zeroable;
use limpid_btl::{Destination, Peer, ShortHeader, Tag as Kind};
use limpid_telemetry::RailProbe;

use crate::datatype::Buffer;
use crate::endpoint::Endpoint;
use crate::fallback::Size;
use crate::part::{Head, Part};
use crate::rail::{Rail, Route};
use crate::wire::{self, Match, Start};
use crate::{Outgoing, Pml};

impl Endpoint {
    /// Whether a message with that many unasked bytes may leave now.
    #[inline(always)]
    pub(crate) fn is_open_to(&self, len: usize) -> bool {
        self.account.covers(len) && self.backlog.ordered.is_empty()
    }

    /// Such a message has left in one fragment.
    #[inline(always)]
    pub(crate) fn has_sent(&mut self, len: usize) {
        self.next.advance();
        self.account.spend(len);
    }
}

impl Route {
    /// Sends a fragment with no call on its rail if it can, and then returns that rail's probe.
    #[inline(always)]
    pub(crate) fn send_express<const IS_INTERPOSED: bool>(
        &self,
        kind: Kind,
        header: Match,
        buffer: &Buffer,
    ) -> Option<&RailProbe> {
        let (express, probe) = self.express[usize::from(IS_INTERPOSED)].as_ref()?;
        let payload = slice_from_raw_parts(buffer.contiguous()?, buffer.len());
        // SAFETY: a contiguous buffer is valid at its address, and the rails are this PML's alone.
        unsafe { express.send(kind, bytemuck::cast(header), payload) }.then_some(probe)
    }
}

impl Pml {
    /// The commonest case of [`send_inline`](Self::send_inline).
    #[inline(always)]
    pub(crate) fn send_express<const IS_INTERPOSED: bool>(
        &mut self,
        outgoing: &Outgoing,
        buffer: &Buffer,
    ) -> bool {
        let (peer, len) = (outgoing.peer, buffer.len());
        let Some(endpoint) = self.state.endpoints.existing(peer).filter(|endpoint| endpoint.is_open_to(len))
        else {
            return false;
        };
        let matching = Match::new(endpoint.next, &outgoing.envelope, outgoing.element);
        let Some(probe) = endpoint.route.send_express::<IS_INTERPOSED>(wire::EAGER, matching, buffer) else {
            return false;
        };
        probe.whole_sent(peer.0, len);
        endpoint.has_sent(len);
        true
    }

    /// Sends a message that fits one fragment, and says whether it left.
    #[inline(always)]
    pub(crate) fn send_inline<const IS_INTERPOSED: bool>(
        &mut self,
        outgoing: &Outgoing,
        buffer: &Buffer,
    ) -> bool {
        let (peer, len) = (outgoing.peer, buffer.len());
        let Some(endpoint) = self.state.endpoints.existing(peer) else { return false };
        if len >= if IS_INTERPOSED { endpoint.route.eager_bound } else { endpoint.route.inline_bound }
            || !endpoint.is_open_to(len)
        {
            return false;
        }
        let rail = &mut self.rails[endpoint.route.next_rail];
        let matching = Match::new(endpoint.next, &outgoing.envelope, outgoing.element);
        let is_sent = match buffer.contiguous() {
            // SAFETY: a contiguous buffer is valid at its address.
            Some(start) => unsafe {
                let (to, payload) = (Destination::new(peer, wire::EAGER), slice_from_raw_parts(start, len));
                rail.module.send_whole(to, bytemuck::cast(matching), payload)
            },
            None => pack_and_send(rail, peer, bytemuck::cast(matching), buffer.clone()),
        };
        if !is_sent {
            return false;
        }
        rail.probe.whole_sent(peer.0, len);
        endpoint.has_sent(len);
        endpoint.route.take_turn();
        true
    }

    /// Sends a message that needs no ACK, for as long as its rail has fragments. Returns the bytes that left.
    #[inline(always)]
    pub(crate) fn send_pieces(&mut self, outgoing: &Outgoing, buffer: &Buffer) -> usize {
        let (peer, len) = (outgoing.peer, buffer.len());
        let endpoint = self.state.endpoints.get(peer);
        let route = &endpoint.route;
        let is_free = route.rails.len() == 1 && endpoint.is_open_to(len);
        let is_in_pieces = len >= route.eager_bound && route.unasked(len, outgoing.is_unattended) == len;
        if !is_free || !is_in_pieces || !self.state.sends.has_room() {
            return 0;
        }
        let overlaps = endpoint.starts_lone(self.state.posted.len(), outgoing.is_unattended);
        let Endpoint { route, next, account, .. } = endpoint;
        let (rail, mut sent) = (&mut self.rails[route.next_rail], 0);
        while sent < len {
            let head = if sent == 0 {
                let matching = Match::new(*next, &outgoing.envelope, outgoing.element);
                Head::Start(
                    Start { matching, len: len as u64, unasked: len as u32, ..Zeroable::zeroed() },
                    &[],
                )
            } else {
                Head::Piece(*next)
            };
            let part = Part { buffer, sent, allowed: len, overlaps };
            let Ok(carried) = part.send(rail, peer, head, Size::Max) else { break };
            if sent == 0 {
                account.spend(len);
                rail.probe.message_sent();
            }
            rail.probe.sent(peer.0, carried);
            next.advance();
            sent += carried;
        }
        sent
    }
}

#[inline(never)]
fn pack_and_send(rail: &mut Rail, peer: Peer, header: ShortHeader, buffer: Buffer) -> bool {
    let whole = Part { buffer: &buffer, sent: 0, allowed: buffer.len(), overlaps: false };
    whole.send(rail, peer, Head::Eager(bytemuck::cast(header)), Size::Eager).is_ok()
}
