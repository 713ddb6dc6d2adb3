//! Starting a send, and the part of it that keeps its place in the pair's order.

use limpid_btl::{Fault, Peer};
use limpid_telemetry::Side;

use crate::active::send_sequenced;
use crate::datatype::Buffer;
use crate::endpoint::Endpoint;
use crate::fallback::{Lane, Size};
use crate::flow::Flow;
use crate::part::{Head, Part};
use crate::rail::Rail;
use crate::request::{Cargo, Phase, Send};
use crate::wire::{self, Match, Sequence, Start};
use crate::{Envelope, Error, Pml, RequestId, State};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Standard,
    /// Ends at once, with a copy that counts against the attached buffer.
    Buffered,
    Synchronous,
    /// The receive is known to be posted, which changes nothing.
    Ready,
}

impl Mode {
    /// Whether a send is complete once its bytes have left, and needs no copy of them.
    #[inline(always)]
    pub(crate) fn is_plain(self) -> bool {
        matches!(self, Self::Standard | Self::Ready)
    }
}

/// Where a message goes, and how.
#[derive(Clone, Copy, Debug)]
pub struct Outgoing {
    pub peer: Peer,
    pub envelope: Envelope,
    /// See [`Arrival::element`](crate::Arrival::element).
    pub element: u8,
    pub mode: Mode,
    /// The caller may go off to compute before the send ends.
    pub is_unattended: bool,
}

impl Pml {
    /// Starts a send. `None` means that it is already complete.
    #[inline(always)]
    pub fn send(&mut self, outgoing: &Outgoing, buffer: &Buffer) -> Result<Option<RequestId>, Error> {
        if outgoing.mode.is_plain() && self.send_express::<false>(outgoing, buffer) {
            return Ok(None);
        }
        self.send_by_rail(Outgoing { ..*outgoing }, buffer.clone())
    }

    #[inline(never)]
    fn send_by_rail(&mut self, outgoing: Outgoing, buffer: Buffer) -> Result<Option<RequestId>, Error> {
        if self.state.protocol.is_some() {
            return self.send_interposed(&outgoing, &buffer);
        }
        let needs_no_copy = outgoing.mode == Mode::Buffered && buffer.len() <= self.state.buffer_room();
        if (outgoing.mode.is_plain() || needs_no_copy) && self.send_inline::<false>(&outgoing, &buffer) {
            return Ok(None);
        }
        self.send_by_request(outgoing, buffer)
    }

    #[inline(never)]
    pub(crate) fn send_by_request(
        &mut self,
        outgoing: Outgoing,
        buffer: Buffer,
    ) -> Result<Option<RequestId>, Error> {
        let Outgoing { peer, envelope, element, mode, is_unattended } = outgoing;
        if peer == self.state.me && self.take_shortcut(&outgoing, &buffer) {
            return Ok(None);
        }
        if mode == Mode::Synchronous
            && let Some(request) = self.send_synchronous(&outgoing, &buffer)
        {
            return Ok(Some(request));
        }
        let sent = if mode.is_plain() { self.send_pieces(&outgoing, &buffer) } else { 0 };
        if sent > 0 {
            return if sent == buffer.len() {
                Ok(None)
            } else {
                self.send_rest(outgoing, buffer, sent).map(Some)
            };
        }
        let is_buffered = mode == Mode::Buffered;
        let buffered = if is_buffered { buffer.len() } else { 0 };
        let endpoint = self.state.endpoints.get(peer);
        let unasked = endpoint.route.unasked(buffer.len(), is_unattended);
        // A rank that only sends has not looked at what came back.
        if !endpoint.account.covers(unasked) {
            self.progress_aside();
        }
        while buffered > self.state.buffer_room() && self.progress_aside() {}
        if buffered > self.state.buffer_room() {
            return Err(Error::BufferFull { needed: buffered, free: self.state.buffer_room() });
        }
        let index = self.take_send(peer)?;
        let send = &mut self.state.sends[index];
        (send.envelope, send.element, send.is_unattended) = (envelope, element, is_unattended || is_buffered);
        send.is_synchronous = mode == Mode::Synchronous;
        if is_buffered {
            send.own(buffer.packed());
            send.is_buffered = true;
            self.state.buffered += buffered;
            self.state.buffered_sends += 1;
        } else {
            send.buffer = buffer;
        }
        self.enqueue(index);
        if is_buffered {
            return Ok(None);
        }
        if self.state.sends[index].phase == Phase::Done {
            self.state.sends.release(index);
            return Ok(None);
        }
        Ok(Some(RequestId::send(index)))
    }

    /// Leaves what [`send_pieces`](Self::send_pieces) could not send to a request.
    #[cold]
    fn send_rest(&mut self, outgoing: Outgoing, buffer: Buffer, sent: usize) -> Result<RequestId, Error> {
        let index = self.take_send(outgoing.peer)?;
        let send = &mut self.state.sends[index];
        (send.envelope, send.phase, send.sent, send.unasked) =
            (outgoing.envelope, Phase::Moving, sent, buffer.len());
        send.buffer = buffer;
        self.enqueue(index);
        Ok(RequestId::send(index))
    }

    /// Starts an unattended standard send without running any handler, for a framework that is changing what
    /// its handlers use.
    pub fn send_aside(&mut self, outgoing: &Outgoing, buffer: Buffer) -> Result<RequestId, Error> {
        let index = self.take_send(outgoing.peer)?;
        let send = &mut self.state.sends[index];
        (send.envelope, send.buffer, send.is_unattended) = (outgoing.envelope, buffer, true);
        self.enqueue(index);
        Ok(RequestId::send(index))
    }

    pub(crate) fn send_own(&mut self, peer: Peer, cargo: Cargo, bytes: Vec<u8>) -> Result<(), Error> {
        let index = self.take_send(peer)?;
        self.state.sends[index].cargo = cargo;
        self.state.sends[index].own(bytes);
        self.enqueue(index);
        Ok(())
    }

    fn take_send(&mut self, peer: Peer) -> Result<u32, Error> {
        let route = &mut self.state.endpoints.get(peer).route;
        route.ensure(&mut self.rails, peer)?;
        let index = self.state.sends.take(route.next_rail, &self.rails[route.next_rail].probe)?;
        self.state.sends[index].peer = peer;
        Ok(index)
    }

    /// Puts a send behind those that wait for the same peer, and sends what can leave.
    fn enqueue(&mut self, index: u32) {
        // A lone fragment need not stand in line. A fault shows again when the line is drained.
        if self.state.endpoints.get(self.state.sends[index].peer).backlog.is_empty()
            && self.advance_ordered(index) == Ok(true)
            && self.state.sends[index].has_left_line()
        {
            return self.state.settle_send(index);
        }
        let State { sends, endpoints, clock, .. } = &mut self.state;
        let peer = sends[index].peer;
        sends[index].is_queued = true;
        let ordered = &mut endpoints.backlog(peer).ordered;
        let blocker = ordered.front().and_then(|first| sends[first].attempt.blocker());
        let last_parked = ordered.back().and_then(|last| sends[last].attempt.parked_at());
        let send = &mut sends[index];
        send.attempt.park(&self.rails, peer, blocker, clock);
        send.ticket = ordered.push_back(index);
        if !last_parked.is_some_and(|last| send.awaits_company(ordered.len(), last)) {
            self.drain(peer);
        }
    }

    /// Sends the next ordered fragment of a send, and says whether a rail took it.
    pub(crate) fn advance_ordered(&mut self, index: u32) -> Result<bool, Fault> {
        let State { sends, endpoints, flow, me, posted, is_crowded, .. } = &mut self.state;
        let handle = sends.pool.handle(index);
        let send = &mut sends[index];
        let (peer, len, endpoint) = (send.peer, send.buffer.len(), endpoints.get(send.peer));
        let is_first = send.phase == Phase::Waiting;
        // A cancel may be what frees the credit.
        if is_first && !flow.allows_envelope(&endpoint.account) && !matches!(send.cargo, Cargo::Cancel(_)) {
            return Ok(false);
        }
        let flags = if is_first && send.cargo == Cargo::Message {
            send.overlaps = endpoint.starts_lone(posted.len(), send.is_unattended);
            send.plan(endpoint, &mut self.rails, *is_crowded, posted.len() > 0)
        } else {
            0
        };

        let (sequence, overlaps, mut carried) = (endpoint.next, send.overlaps, 0);
        let Send { cargo, envelope, element, buffer, copy, sent, unasked, exposure, attempt, .. } = send;
        let matching = Match::new(sequence, envelope, *element);
        let wanted = size_of::<Start>() + if *cargo == Cargo::Message { *unasked - *sent } else { len };
        let offer = |rail: &mut Rail, _, size: Size| {
            let whole = |rail: &mut Rail, kind, bytes: &[u8]| {
                // The peer may have left out a rail with smaller fragments that this rank has yet to try.
                let fits = size_of::<Sequence>() + bytes.len() <= rail.attributes.max_send_size;
                (size == Size::Max && fits).then(|| send_sequenced(rail, peer, kind, sequence, &[bytes]))
            };
            let is_eager = flags == 0
                && size_of::<Match>() + len <= size.on(&rail.attributes).min(rail.attributes.eager_limit);
            let key = exposure.as_ref().map_or(&[][..], |(_, key)| bytemuck::bytes_of(key));
            let head = match *cargo {
                Cargo::Active(kind) => return whole(rail, kind, copy),
                Cargo::Cancel(send) => return whole(rail, wire::CANCEL, bytemuck::bytes_of(&send)),
                Cargo::Message if !is_first => Head::Piece(sequence),
                Cargo::Message if is_eager => Head::Eager(matching),
                Cargo::Message => {
                    let unasked = *unasked as u32;
                    Head::Start(Start { matching, len: len as u64, send: handle, unasked, flags }, key)
                }
            };
            let part = Part { buffer, sent: *sent, allowed: *unasked, overlaps };
            Some(part.send(rail, peer, head, size).map(|bytes| carried = bytes))
        };
        let to = (&mut self.rails[..], &mut endpoint.route, peer);
        let Some(rail) = attempt.place(to, Lane::Fastest, wanted, offer)? else { return Ok(false) };

        let probe = &self.rails[rail].probe;
        endpoint.next.advance();
        send.phase = Phase::Moving;
        if send.cargo != Cargo::Message {
            endpoint.account.spend(if matches!(send.cargo, Cargo::Active(_)) { len } else { 0 });
            send.sent = len;
            return Ok(true);
        }
        if is_first {
            endpoint.account.spend(send.unasked);
            probe.message_sent();
            send.lacks_credit = flags & wire::HELD != 0;
            if flags & wire::WANTS_ACK != 0 {
                send.await_ack(endpoint, flow, (*me, sequence));
            }
            if send.lacks_credit {
                flow.probe.send_held();
                flow.held_sends += 1;
                endpoint.account.held_sends += 1;
            }
        }
        send.count(probe, carried);
        Ok(true)
    }
}

impl Send {
    /// Whether all has left that keeps its place in the pair's order.
    pub(crate) fn has_left_line(&self) -> bool {
        self.phase == Phase::Moving && self.sent >= self.unasked
    }

    /// Its envelope has left this rank with that number.
    #[inline(always)]
    pub(crate) fn await_ack(
        &mut self,
        endpoint: &mut Endpoint,
        flow: &Flow,
        (me, sequence): (Peer, Sequence),
    ) {
        self.awaits_ack = true;
        endpoint.unanswered += 1;
        self.span =
            flow.rendezvous(Side::Send, (me, self.peer, sequence), self.envelope.tag, self.buffer.len());
    }

    fn own(&mut self, bytes: Vec<u8>) {
        self.copy = bytes;
        self.is_detached = true;
        // SAFETY: the copy is left alone until the record is released, which drops both.
        self.buffer = unsafe { Buffer::bytes(self.copy.as_mut_ptr(), self.copy.len()) };
    }

    /// Settles how much leaves unasked, and returns the flags for the envelope.
    ///
    /// Nothing of a long message does if it follows unanswered ones: the receiver would have to store those bytes to
    /// get at the rest of the earlier message. Nor if it can be put or is lent, which spares copies. It is lent unless
    /// both ranks have a core and the time to share its copying.
    fn plan(
        &mut self,
        Endpoint { route, account, unanswered, .. }: &Endpoint,
        rails: &mut [Rail],
        is_crowded: bool,
        is_receiving: bool,
    ) -> u32 {
        let len = self.buffer.len();
        let unasked = route.unasked(len, self.is_unattended);
        let (has_credit, is_short) = (account.covers(unasked), unasked == len && !self.is_synchronous);
        let can_put = rails[route.next_rail].attributes.abilities.put && self.buffer.contiguous().is_some();
        // An envelope that found no fragment is planned again, and keeps its key.
        self.is_lent |= unasked < len
            && self.exposure.is_none()
            && (is_crowded || is_receiving || self.is_unattended)
            && matches!(route.rails[..], [only] if self.lend(&mut rails[usize::from(only)], only.into()));
        let is_better_asked = unasked < len && (*unanswered > 0 || can_put || self.is_lent);
        self.unasked = if has_credit && !is_better_asked { unasked } else { 0 };
        // One that now leaves whole gives up its key, since the answer to that would pass for its match.
        if let Some((rail, key)) = self.exposure.take_if(|_| self.unasked == len) {
            rails[rail].module.deregister(key);
        }
        if let [only] = route.rails[..]
            && len > self.unasked.max(route.rndv_eager_limit).max(route.eager_bound)
        {
            self.expose(&mut rails[usize::from(only)], only.into(), is_crowded);
        }
        let flag = |holds: bool, flag| if holds { flag } else { 0 };
        flag(!is_short || !has_credit, wire::WANTS_ACK)
            | flag(!has_credit, wire::NO_CREDIT)
            | flag(!has_credit && is_short, wire::HELD)
            | flag(self.exposure.is_some(), wire::EXPOSED)
            | flag(self.is_lent, wire::LENT)
    }

    /// That many more bytes have been handed to a rail.
    pub(crate) fn count(&mut self, probe: &limpid_telemetry::RailProbe, bytes: usize) {
        self.sent += bytes;
        probe.sent(self.peer.0, bytes);
        self.span.carried(probe, bytes);
    }
}
