//! Operations that travel as messages, as their origin sees them.
//!
//! A long put or get announces itself and then moves as a message on the window's communicator, over every
//! rail and by a BTL's put or get. All else is cut into active messages, which the target applies on arrival.

use std::collections::VecDeque;
use std::mem::discriminant;

use bytemuck::bytes_of;
use limpid_pml::datatype::{Buffer, Datatype, Predefined};
use limpid_pml::{Pml, Rank, RequestId};
use limpid_telemetry::{Awaited, Path};

use super::access::{Action, Checked, Operation, pair};
use super::signal::Unheeded;
use super::wire::{self, Access, Head, Kind, PIECE};
use super::{Epoch, State, Window};
use crate::Result;
use crate::point_to_point::Plane;
use crate::reduction::Op;
use crate::request::{Request, Status};

/// What a message in flight costs beyond its payload.
const OVERHEAD: usize = 192;
/// The limit on bytes in flight is kept in this many instalments, each confirmed by a flush.
const INSTALMENTS: u64 = 4;

/// How many things of each kind have been started, or have ended. Each kind ends in order.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub flushes: u64,
    pub fetches: u64,
    pub transfers: u64,
}

/// All that this rank keeps about one target.
#[derive(Default)]
pub struct Outbound {
    pub started: Tally,
    pub ended: Tally,
    /// Something was sent since the last flush that no answer will vouch for.
    pub is_dirty: bool,
    /// The bytes sent or asked for since the last flush.
    pub cost: usize,
    /// Where each answer goes, and at which offset.
    fetches: VecDeque<(Buffer, usize, Option<Request>)>,
    /// The message of each long access.
    transfers: VecDeque<(RequestId, Option<Request>)>,
    /// The datatypes that the target remembers, and the slot to reuse next.
    layouts: [Datatype; wire::SLOTS],
    next_slot: usize,
    /// Exposure epochs that the target has begun and this rank has not entered.
    pub posts: Unheeded,
    pub is_granted: bool,
    pub holder: Option<u32>,
}

impl Outbound {
    fn is_congested(&self) -> bool {
        self.started.flushes - self.ended.flushes >= INSTALMENTS
    }

    pub fn has_transfers(&self) -> bool {
        !self.transfers.is_empty()
    }
}

impl Window {
    /// Sends the stream from `start` on.
    pub(super) async fn send_operation(
        &self,
        operation: Operation<'_>,
        checked: Checked,
        mut start: usize,
    ) -> Result<Request> {
        let (process, rank) = (self.process(), operation.rank);
        loop {
            if let Some(request) = self.send_some(&operation, &checked, &mut start)? {
                return Ok(request);
            }
            let _span = {
                let _one_writer = process.pml();
                self.probe.throttled(self.peer(rank).0)
            };
            let relieved = process.until(|inquiry| {
                if let Some(inquiry) = inquiry {
                    inquiry.add(|| Some(Awaited::Transfer { peer: self.peer(rank).0 }));
                }
                (!self.state.lock().outbound.get(rank).is_congested()).then_some(())
            });
            relieved.await;
        }
    }

    /// Sends the stream from `start` on, and returns the request unless it had to stop short.
    pub(super) fn send_some(
        &self,
        operation: &Operation<'_>,
        checked: &Checked,
        start: &mut usize,
    ) -> Result<Option<Request>> {
        let (Operation { action, rank, wants_request, .. }, len) = (*operation, checked.len);
        let (pml, state) = (&mut *self.process().pml(), &mut *self.state.lock());
        if state.outbound.get(rank).is_congested() {
            return Ok(None);
        }
        let mut access = self.describe(pml, state.outbound.list(rank), operation, checked)?;
        let mut request = None;
        let (kind, payload, result) = match action {
            Action::Put(origin) if len > self.settings().put_eager_limit => {
                (Kind::LongPut, Some(origin), None)
            }
            Action::Get(origin) if len > self.settings().get_eager_limit => {
                (Kind::LongGet, None, Some(origin))
            }
            Action::Put(origin) => (Kind::Put, Some(origin), None),
            Action::Get(origin) => (Kind::Get, None, Some(origin)),
            Action::Accumulate { op, operand, result } => {
                let kind = if result.is_some() { Kind::GetAccumulate } else { Kind::Accumulate };
                (kind, (!matches!(op, Op::NoOp)).then_some(operand), result)
            }
            Action::CompareSwap { result, .. } => (Kind::CompareSwap, None, Some(result)),
        };
        let is_long = matches!(kind, Kind::LongPut | Kind::LongGet);
        let most = match self.room(pml, rank)? - size_of::<Access>() {
            room if is_long || len <= room.min(PIECE) => len,
            room => {
                let unit = operation.datatype.element().map_or(1, Predefined::size);
                room.min(PIECE) / unit * unit
            }
        };
        while *start < len {
            let outbound = state.outbound.get(rank);
            if outbound.is_congested() {
                return Ok(None);
            }
            let piece = most.min(len - *start);
            if wants_request && *start + piece == len && (is_long || result.is_some()) {
                request = Some(self.process().open_request()?);
            }
            (access.start, access.piece) = (*start as u64, piece as u32);
            // A write on its own is usually flushed next, which then needs no message.
            let confirms = matches!(kind, Kind::Put | Kind::Accumulate)
                && piece == len
                && outbound.is_settled()
                && self.parts[rank.index()].epoch() != Epoch::Started;
            access.confirms = confirms.into();
            let values;
            let bytes = match (action, payload) {
                (Action::CompareSwap { new, expected, .. }, _) => {
                    values = pair(new, expected);
                    &values[..2 * len]
                }
                (_, Some(payload)) if !is_long => range(payload, *start, piece, &mut state.packed),
                _ => &[],
            };
            // A long get's receive is posted before its bytes can come.
            if let (Kind::LongGet, Some(result)) = (kind, result) {
                let pattern = self.communicator.pattern(Plane::User, rank, wire::TO_ORIGIN)?;
                outbound.transfers.push_back((pml.receive(pattern, result.clone())?, request));
            }
            self.send(pml, rank, kind, bytes_of(&access), bytes)?;
            match (payload, result) {
                (Some(payload), _) if is_long => {
                    let outgoing = self.communicator.outgoing(Plane::User, rank, wire::TO_TARGET)?;
                    let send = pml.send_aside(&outgoing, payload.clone())?;
                    outbound.transfers.push_back((send, request));
                }
                (_, Some(result)) if !is_long => {
                    outbound.fetches.push_back((result.clone(), *start, request));
                    outbound.started.fetches += 1;
                }
                _ => {}
            }
            outbound.started.transfers += u64::from(is_long);
            outbound.started.flushes += u64::from(confirms);
            outbound.is_dirty |= result.is_none() && !confirms;
            outbound.cost =
                if confirms { 0 } else { outbound.cost + OVERHEAD + if is_long { 0 } else { piece } };
            if outbound.cost >= self.settings().in_flight / INSTALMENTS as usize {
                self.send_flush(pml, rank, outbound, None)?;
            }
            *start += piece;
        }
        self.probe.accessed(action.access(), Path::Message, len);
        if is_long {
            self.attend(state);
        }
        Ok(Some(request.unwrap_or(Request::DONE)))
    }

    /// The header of an operation's messages. The target is told of its datatype first, if need be.
    fn describe(
        &self,
        pml: &mut Pml,
        outbound: &mut Outbound,
        operation: &Operation<'_>,
        checked: &Checked,
    ) -> Result<Access> {
        let (Operation { action, rank, datatype, .. }, len) = (*operation, checked.len);
        let (offset, layout) = match operation.contiguous_offset(checked) {
            Some(offset) => (offset, wire::CONTIGUOUS),
            None => (checked.offset, self.teach(pml, rank, outbound, datatype)?),
        };
        let op = match action {
            Action::Accumulate { op, .. } => {
                wire::OPS.iter().take_while(|other| discriminant(*other) != discriminant(op)).count() as u8
            }
            _ => 0,
        };
        let element = datatype.element().unwrap_or(Predefined::Byte) as u8;
        Ok(Access {
            offset: offset as i64,
            len: len as u64,
            start: 0,
            piece: 0,
            layout,
            op,
            element,
            confirms: 0,
        })
    }

    /// The slot in which the target remembers `datatype`.
    fn teach(&self, pml: &mut Pml, rank: Rank, outbound: &mut Outbound, datatype: &Datatype) -> Result<u8> {
        if let Some(slot) = outbound.layouts.iter().position(|known| known == datatype) {
            return Ok(slot as u8);
        }
        let (slot, encoding) = (outbound.next_slot, datatype.encode());
        let mut pieces = encoding.chunks(self.room(pml, rank)? - 1);
        while let Some(piece) = pieces.next() {
            let place = if pieces.len() == 0 { slot as u8 } else { wire::MORE };
            self.send(pml, rank, Kind::Layout, &[place], piece)?;
        }
        outbound.cost += encoding.len();
        outbound.layouts[slot] = datatype.clone();
        outbound.next_slot = (slot + 1) % wire::SLOTS;
        Ok(slot as u8)
    }

    /// The most that can follow the [`Head`] of a message to `rank`.
    #[inline]
    fn room(&self, pml: &mut Pml, rank: Rank) -> Result<usize> {
        Ok(pml.active_limit(self.peer(rank))? - size_of::<Head>())
    }

    /// Handles a target's message. Returns `None` if it makes no sense.
    #[inline]
    pub(super) fn hear(&self, state: &mut State, from: Rank, kind: Kind, bytes: &[u8]) -> Option<()> {
        let outbound = state.outbound.get(from);
        match kind {
            Kind::Fetched => {
                let (buffer, offset, request) = outbound.fetches.pop_front()?;
                (bytes.len() <= buffer.len() - offset).then(|| buffer.unpack(offset, bytes))?;
                outbound.ended.fetches += 1;
                self.end(request);
            }
            Kind::Flushed if outbound.ended.flushes < outbound.started.flushes => outbound.ended.flushes += 1,
            Kind::Granted => (outbound.is_granted, outbound.holder) = (true, None),
            Kind::Holder => outbound.holder = Some(wire::split(bytes)?.0),
            Kind::Refused => state.refuser = Some(from),
            Kind::Posted => outbound.posts.by_message += 1,
            _ => return None,
        }
        Some(())
    }

    /// Takes note of the long accesses that have ended, and says whether any had.
    pub(super) fn retire(&self, pml: &mut Pml, outbound: &mut Outbound) -> bool {
        let before = outbound.ended.transfers;
        while let Some((_, request)) = outbound.transfers.pop_front_if(|(id, _)| pml.finish(*id).is_some()) {
            outbound.ended.transfers += 1;
            self.end(request);
        }
        outbound.ended.transfers != before
    }

    #[inline]
    fn end(&self, request: Option<Request>) {
        if let Some(request) = request {
            self.process().complete(request, Ok(Status::Empty));
        }
    }
}

/// A range of the stream, which is packed into `spare` unless it lies in memory as it is.
#[inline]
fn range<'a>(buffer: &'a Buffer, start: usize, len: usize, spare: &'a mut Vec<u8>) -> &'a [u8] {
    assert!(start + len <= buffer.len());
    if let Some(first) = buffer.contiguous() {
        // SAFETY: the range is inside the stream, for which the buffer's maker vouches.
        return unsafe { std::slice::from_raw_parts(first.add(start), len) };
    }
    spare.resize(len, 0);
    buffer.pack(start, spare);
    spare
}
