//! Puts what the rails deliver back in order, and hands it to its tag's handler.

use std::cell::Cell;
use std::ops::ControlFlow;

use limpid_btl::active_message::Table;
use limpid_btl::copy::touch;
use limpid_btl::{Fault, Outcome, Peer, Relay, RemoteKey, Run, Sink, Tag as Kind, Token, batch};
use limpid_telemetry::{Layer, RailProbe};

use crate::bundle::LENGTH;
use crate::endpoint::{Early, Endpoint};
use crate::pool::Handle;
use crate::request::Receive;
use crate::wire::{self, Cancel, Match, Sequence, Span, Start};
use crate::{Arrival, Envelope, Replies, State};

/// Runs inside a progress call, so it cannot call the PML.
pub type ActiveHandler = Box<dyn FnMut(Peer, &[u8], &mut Replies) + Send>;

pub enum Handler {
    /// Returns `None` for a malformed fragment.
    Own(fn(&mut State, Fragment<'_>) -> Option<()>),
    Foreign(ActiveHandler),
}

/// Who writes next where a fragment's bytes lie.
#[derive(Clone, Copy)]
enum Owner<'a> {
    /// So the bytes need touching. See [`Sink::deliver`].
    Sender,
    Receiver,
    /// This rank, in a relay that a handler may take. See [`Sink::deliver_kept`].
    Relay(&'a Cell<Option<Relay>>),
}

#[derive(Clone, Copy)]
pub struct Fragment<'a> {
    from: Peer,
    rail: usize,
    probe: &'a RailProbe,
    bytes: &'a [u8],
    owner: Owner<'a>,
}

pub const OWN_HANDLERS: [(Kind, Handler); 12] = [
    (
        wire::EAGER,
        Handler::Own(|state, Fragment { from, probe, bytes, .. }| {
            let (matching, payload) = wire::split::<Match>(bytes)?;
            state.on_eager(matching.arrival(from, payload.len()), payload, probe);
            Some(())
        }),
    ),
    (
        wire::START,
        Handler::Own(|state, fragment| {
            let (start, bytes) =
                wire::split::<Start>(fragment.bytes).filter(|(start, _)| start.is_possible())?;
            state.on_first(start, Fragment { bytes, ..fragment })
        }),
    ),
    (
        wire::LONE,
        Handler::Own(|state, fragment| {
            let (matching, bytes) = wire::split::<Match>(fragment.bytes)?;
            state.on_first(
                Start::synchronous(matching, Handle::LONE, bytes.len()),
                Fragment { bytes, ..fragment },
            )
        }),
    ),
    (
        wire::PIECE,
        Handler::Own(|state, fragment| {
            wire::split::<Sequence>(fragment.bytes)
                .and_then(|(_, bytes)| state.on_piece(Fragment { bytes, ..fragment }))
        }),
    ),
    (
        wire::CANCEL,
        Handler::Own(|state, Fragment { from, bytes, .. }| {
            state.passed_through(from, 0);
            wire::split::<Cancel>(bytes).map(|(cancel, _)| state.on_cancel(from, cancel.send))
        }),
    ),
    (
        wire::ACK,
        Handler::Own(|state, fragment| {
            wire::split(fragment.bytes).map(|(ack, keys)| state.on_ack(fragment.from, ack, keys))
        }),
    ),
    (
        wire::DATA,
        Handler::Own(|state, fragment| {
            let (span, bytes) = wire::split::<Span>(fragment.bytes)?;
            state.on_bytes(span.receive, span.bytes as usize, Fragment { bytes, ..fragment });
            Some(())
        }),
    ),
    (
        wire::LANDED,
        Handler::Own(|state, Fragment { probe, bytes, .. }| {
            let (span, _) = wire::split::<Span>(bytes).filter(|(span, _)| span.bytes <= wire::MOST_BYTES)?;
            state.count_received(state.receives.moving(span.receive)?, span.bytes as usize, probe);
            Some(())
        }),
    ),
    (
        wire::FIN,
        Handler::Own(|state, Fragment { from, probe, bytes, .. }| {
            let (sends, []) = bytes.as_chunks::<{ size_of::<Handle>() }>() else { return None };
            sends.iter().for_each(|&send| state.on_fin(from, bytemuck::cast(send), probe));
            Some(())
        }),
    ),
    (
        wire::LONE_FIN,
        Handler::Own(|state, Fragment { from, probe, .. }| {
            state.on_fin(from, Handle::LONE, probe);
            Some(())
        }),
    ),
    (
        wire::CANCELLED,
        Handler::Own(|state, fragment| {
            wire::split(fragment.bytes).map(|(send, _)| state.on_cancelled(fragment.from, send))
        }),
    ),
    (
        wire::CREDIT,
        Handler::Own(|state, Fragment { from, bytes, .. }| {
            let (credit, _) = wire::split::<u64>(bytes).filter(|&(credit, _)| credit <= wire::MOST_BYTES)?;
            state.endpoints.get(from).account.credit += credit as isize;
            state.flow.regained += credit as usize;
            Some(())
        }),
    ),
];

impl State {
    #[cold]
    fn malformed(&mut self, from: Peer) {
        self.fail(Fault(format!("{from} sent a malformed fragment; do all ranks run the same Limpid?")));
    }

    /// `rest` is what follows the header.
    #[inline(always)]
    fn on_first(&mut self, start: Start, mut rest: Fragment<'_>) -> Option<()> {
        if self.on_synchronous(rest.from, &start, rest.bytes, rest.probe) {
            return Some(());
        }
        let mut exposure = None;
        if start.flags & wire::EXPOSED != 0 {
            let (key, payload) = wire::split::<RemoteKey>(rest.bytes)?;
            (exposure, rest.bytes) = (Some((rest.rail, key)), payload);
        }
        self.on_start(rest.from, start, exposure, rest.probe);
        self.on_piece(rest)
    }

    #[inline(always)]
    fn on_piece(&mut self, payload: Fragment<'_>) -> Option<()> {
        let (receive, missing) = &mut self.endpoints.get(payload.from).assembly;
        *missing = missing.checked_sub(payload.bytes.len())?;
        let (receive, offset) = (*receive, *missing);
        self.on_bytes(receive, offset, payload);
        Some(())
    }

    /// Bytes for a receive that has meanwhile got them itself are dropped.
    #[inline(always)]
    fn on_bytes(&mut self, receive: Handle, offset: usize, payload: Fragment<'_>) {
        self.endpoints.get(payload.from).quiet_since = None;
        let Some(index) = self.receives.moving(receive) else { return };
        let (Receive { buffer, inflow, .. }, Fragment { bytes, rail, probe, owner, .. }) =
            (&mut self.receives.pool[index], payload);
        if inflow.is_stand_in {
            // A message that may yet be cancelled is copied, since a handler cannot give a relay back.
            let offer = match owner {
                Owner::Relay(relay) if inflow.flags & wire::WANTS_ACK == 0 => Some(relay),
                _ => None,
            };
            let relay = offer.and_then(Cell::get).map(|relay| (rail, relay));
            if inflow.hoard.keep(offset, bytes, relay, &mut self.spares) {
                offer.map(Cell::take);
            }
        } else {
            // SAFETY: fragments lie in writable memory.
            unsafe {
                buffer.take_chunk(
                    offset,
                    bytes,
                    !matches!(owner, Owner::Sender),
                    self.incoming.is_flood(self.is_crowded),
                )
            };
        }
        self.count_received(index, bytes.len(), probe);
    }
}

/// What one rail delivers to.
pub struct Arrivals<'a> {
    pub state: &'a mut State,
    pub table: &'a mut Table<Handler>,
    pub rail: usize,
    pub probe: &'a RailProbe,
}

impl Sink for Arrivals<'_> {
    #[inline(always)]
    fn deliver(&mut self, from: Peer, kind: Kind, bytes: &[u8]) -> ControlFlow<()> {
        // The commonest case does without the table.
        match self.whole_in_turn(from, kind, bytes, |_| true) {
            Some((arrival, payload)) => satisfied(self.state.on_eager(arrival, payload, self.probe)),
            None => self.deliver_in_order(from, kind, bytes, Owner::Sender),
        }
    }

    fn deliver_kept(
        &mut self,
        from: Peer,
        kind: Kind,
        bytes: &[u8],
        relay: &mut Option<Relay>,
    ) -> ControlFlow<()> {
        self.deliver_in_order(from, kind, bytes, Owner::Relay(Cell::from_mut(relay)))
    }

    fn deliver_run(&mut self, from: Peer, run: &mut Run) -> ControlFlow<()> {
        satisfied(self.state.fill_in_order(from, run, self.probe))?;
        run.deliver(
            #[inline(always)]
            |kind, bytes| self.deliver(from, kind, bytes),
        )
    }

    fn transfer_ended(&mut self, token: Token, outcome: Outcome) {
        self.state.on_transfer_end(token, outcome, self.rail, self.probe);
    }

    fn fault(&mut self, fault: Fault) {
        self.state.fail(fault);
    }
}

#[inline(always)]
fn satisfied(is_satisfied: bool) -> ControlFlow<()> {
    if is_satisfied { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

impl Arrivals<'_> {
    /// Takes the fragment if it is a whole message, in its turn and wanted.
    #[inline(always)]
    pub fn whole_in_turn<'b>(
        &mut self,
        from: Peer,
        kind: Kind,
        bytes: &'b [u8],
        is_wanted: impl FnOnce(&Envelope) -> bool,
    ) -> Option<(Arrival, &'b [u8])> {
        let endpoint = self.state.endpoints.without_gap(from)?;
        let whole = wire::whole(endpoint.expected, from, kind, bytes);
        whole.filter(|(arrival, _)| is_wanted(&arrival.envelope)).inspect(|_| endpoint.expected.advance())
    }

    #[inline(never)]
    fn deliver_in_order(
        &mut self,
        from: Peer,
        kind: Kind,
        bytes: &[u8],
        owner: Owner<'_>,
    ) -> ControlFlow<()> {
        let fragment = Fragment { from, rail: self.rail, probe: self.probe, bytes, owner };
        self.state.has_filled = false;
        match wire::split::<Sequence>(bytes).filter(|_| wire::is_sequenced(kind)) {
            None if kind == wire::BUNDLE => self.deliver_bundle(from, bytes),
            None => self.dispatch(kind, fragment),
            Some((sequence, _)) if sequence == self.state.endpoints.get(from).expected => {
                self.state.endpoints.get(from).expected.advance();
                self.dispatch(kind, fragment);
                if self.state.endpoints.get(from).gap.is_some() {
                    self.close_gap(from);
                }
            }
            Some((sequence, _)) => self.keep_early(sequence, kind, fragment),
        }
        // The peer would stall if the ACK that it asks for, or the bytes, waited for the end of its own burst.
        let Endpoint { backlog, assembly, .. } = self.state.endpoints.get(from);
        let owes_answer = match kind {
            wire::START => !backlog.control.is_empty() && self.state.receives.moving(assembly.0).is_some(),
            wire::ACK | wire::DATA => !backlog.bulk.is_empty(),
            _ => false,
        };
        // What follows the last receive's message is better left where it is until the next has been posted.
        let has_filled_last = self.state.has_filled && self.state.posted.len() == 0;
        let is_satisfied = has_filled_last || self.state.phase(self.state.awaited).has_ended();
        self.state.has_paused = owes_answer && !is_satisfied;
        satisfied(owes_answer || is_satisfied)
    }

    #[inline(never)]
    fn deliver_bundle(&mut self, from: Peer, bytes: &[u8]) {
        if batch::unpack::<LENGTH>(bytes, |message| _ = self.deliver(from, wire::EAGER, message)).is_none() {
            self.state.malformed(from);
        }
        // SAFETY: fragments lie in writable memory.
        unsafe { touch(bytes.as_ptr(), bytes.len()) };
    }

    #[cold]
    fn keep_early(&mut self, sequence: Sequence, kind: Kind, fragment: Fragment<'_>) {
        let Fragment { from, rail, probe, .. } = fragment;
        let mut bytes = self.state.spares.take(fragment.bytes.len());
        bytes.copy_from_slice(fragment.bytes);
        let endpoint = self.state.endpoints.get(from);
        probe.reordered(Layer::Pml);
        endpoint.gap.get_or_insert_with(|| probe.gap(Layer::Pml, from.0, endpoint.expected.0, sequence.0));
        endpoint.early.insert(sequence, Early { rail, kind, bytes });
    }

    #[cold]
    fn close_gap(&mut self, from: Peer) {
        loop {
            let endpoint = self.state.endpoints.get(from);
            if endpoint.early.is_empty() {
                return endpoint.gap = None;
            }
            let Some(Early { rail, kind, bytes }) = endpoint.early.remove(&endpoint.expected) else { return };
            endpoint.expected.advance();
            let probes = self.state.probes.clone();
            self.dispatch(
                kind,
                Fragment { from, rail, probe: &probes[rail], bytes: &bytes, owner: Owner::Receiver },
            );
            self.state.spares.give_back(bytes);
        }
    }

    #[inline(always)]
    fn dispatch(&mut self, kind: Kind, fragment: Fragment<'_>) {
        let Fragment { from, probe, bytes, .. } = fragment;
        let payload = bytes.get(size_of::<Sequence>()..).unwrap_or_default();
        match self.table.handler(kind) {
            Some(Handler::Own(handle)) => {
                if handle(self.state, fragment).is_none() {
                    self.state.malformed(from);
                }
                return;
            }
            Some(Handler::Foreign(handle)) => handle(from, payload, &mut self.state.replies),
            None => probe.unknown_tag(from.0, kind.0),
        }
        // SAFETY: fragments lie in writable memory.
        unsafe { touch(payload.as_ptr(), payload.len()) };
        probe.whole_received(payload.len());
        self.state.passed_through(from, payload.len());
    }
}
