//! Operations that travel as messages, as their target sees them.
//!
//! A handler serves a message on arrival if it can. It cannot start a long access, which needs the PML, nor
//! confirm one that is still moving. Such a message and all behind it are held for the window's task. The
//! origin's limit on bytes in flight bounds them.

use std::collections::VecDeque;

use limpid_pml::datatype::{Buffer, Datatype, Predefined};
use limpid_pml::{Pml, Rank, Replies, RequestId};

use super::accumulate::{WIDEST, accumulate, compare_and_swap, resolve};
use super::control::LockKind;
use super::dispatch::garbled;
use super::signal::Unheeded;
use super::wire::{self, Access, Kind};
use super::{State, Window};
use crate::Result;
use crate::point_to_point::Plane;
use crate::reduction::{Kernel, Op};

/// All that this rank keeps about one origin.
#[derive(Default)]
pub struct Inbound {
    held: VecDeque<(Kind, Vec<u8>)>,
    /// The messages of long accesses.
    moving: VecDeque<RequestId>,
    layouts: [Datatype; wire::SLOTS],
    /// The front of an encoding whose end has not come.
    encoding: Vec<u8>,
    /// Access epochs that the origin has ended and this rank has not waited for.
    pub completions: Unheeded,
}

impl Inbound {
    /// Whether a message of this kind must wait for long accesses to end.
    fn stops(&self, kind: Kind) -> bool {
        matches!(kind, Kind::Flush | Kind::Unlock | Kind::Complete) && !self.moving.is_empty()
    }

    pub fn is_busy(&self) -> bool {
        !self.held.is_empty() || !self.moving.is_empty()
    }
}

impl Window {
    /// Handles an origin's message. Returns `None` if it makes no sense.
    #[inline]
    pub(super) fn accept(
        &self,
        state: &mut State,
        from: Rank,
        (kind, bytes): (Kind, &[u8]),
        replies: &mut Replies,
    ) -> Option<()> {
        let inbound = state.inbound.get(from);
        if inbound.held.is_empty() && !inbound.stops(kind) && !matches!(kind, Kind::LongPut | Kind::LongGet) {
            return self.serve(state, from, (kind, bytes), replies);
        }
        state.inbound.list(from).held.push_back((kind, bytes.to_vec()));
        self.attend(state);
        Some(())
    }

    /// Serves what is held for one origin as far as it can, and says whether anything changed.
    pub(super) fn catch_up(
        &self,
        pml: &mut Pml,
        state: &mut State,
        from: Rank,
        replies: &mut Replies,
    ) -> Result<bool> {
        let mut has_changed = false;
        loop {
            let inbound = state.inbound.get(from);
            while inbound.moving.pop_front_if(|id| pml.finish(*id).is_some()).is_some() {
                has_changed = true;
            }
            let next = inbound.held.front().filter(|(kind, _)| !inbound.stops(*kind));
            let Some((kind, bytes)) = next.is_some().then(|| inbound.held.pop_front()).flatten() else {
                return Ok(has_changed);
            };
            has_changed = true;
            let garbled = || garbled(self.peer(from));
            if !matches!(kind, Kind::LongPut | Kind::LongGet) {
                self.serve(state, from, (kind, &bytes), replies).ok_or_else(garbled)?;
                continue;
            }
            let (access, _) = wire::split(&bytes).ok_or_else(garbled)?;
            // The message of a refused access has nothing to come from, or nowhere to go.
            let memory = self.locate(state, from, &access, replies).unwrap_or_default();
            let moving = if kind == Kind::LongPut {
                pml.receive(self.communicator.pattern(Plane::User, from, wire::TO_TARGET)?, memory)?
            } else {
                let outgoing = self.communicator.outgoing(Plane::User, from, wire::TO_ORIGIN)?;
                pml.send_replies(replies)?;
                pml.send_aside(&outgoing, memory)?
            };
            state.inbound.get(from).moving.push_back(moving);
        }
    }

    fn serve(
        &self,
        state: &mut State,
        from: Rank,
        (kind, bytes): (Kind, &[u8]),
        replies: &mut Replies,
    ) -> Option<()> {
        let lock = || Some(if *bytes.first()? == 0 { LockKind::Shared } else { LockKind::Exclusive });
        match kind {
            Kind::Layout => {
                let ((&slot, piece), inbound) = (bytes.split_first()?, state.inbound.get(from));
                inbound.encoding.extend_from_slice(piece);
                if slot != wire::MORE {
                    let datatype = Datatype::decode(&std::mem::take(&mut inbound.encoding)).ok()?;
                    *inbound.layouts.get_mut(usize::from(slot))? = datatype;
                }
            }
            Kind::Flush => _ = self.reply(replies, from, Kind::Flushed, 0),
            Kind::Lock => self.enqueue(state, from, lock()?, replies),
            Kind::Unlock => {
                self.release(self.own_control(), lock()?, self.peer(from));
                self.reply(replies, from, Kind::Flushed, 0);
            }
            Kind::Complete => state.inbound.get(from).completions.by_message += 1,
            _ => {
                let (access, payload) = wire::split::<Access>(bytes)?;
                self.apply(state, from, kind, (access, payload), replies)?;
                if access.confirms != 0 {
                    self.reply(replies, from, Kind::Flushed, 0);
                }
            }
        }
        Some(())
    }

    /// Carries out one piece of an access.
    #[inline]
    fn apply(
        &self,
        state: &mut State,
        from: Rank,
        kind: Kind,
        (access, payload): (Access, &[u8]),
        replies: &mut Replies,
    ) -> Option<()> {
        let is_fetch = !matches!(kind, Kind::Put | Kind::Accumulate);
        let Some(memory) = self.locate(state, from, &access, replies) else {
            if is_fetch {
                self.reply(replies, from, Kind::Fetched, 0);
            }
            return Some(());
        };
        let (start, piece) = (access.start as usize, access.piece as usize);
        (piece <= wire::PIECE && start.checked_add(piece)? <= memory.len()).then_some(())?;
        let fetched = if is_fetch { self.reply(replies, from, Kind::Fetched, piece) } else { &mut [] };
        match kind {
            Kind::Put if payload.len() == piece => memory.unpack(start, payload),
            Kind::Get => memory.pack(start, fetched),
            Kind::CompareSwap if payload.len() == 2 * piece && piece <= WIDEST => {
                compare_and_swap(self.own_control(), &memory, payload, fetched)
            }
            Kind::Accumulate | Kind::GetAccumulate => {
                let element = Datatype::predefined(*Predefined::ALL.get(usize::from(access.element))?);
                let is_whole =
                    |kernel: &Kernel| payload.len() == piece && piece.is_multiple_of(kernel.unit());
                let kernel = match wire::OPS.get(usize::from(access.op))? {
                    Op::NoOp => None,
                    op => Some(resolve(op, &element).ok().filter(is_whole)?),
                };
                // SAFETY: both outlive their use here, and the operand is only read.
                let (operand, result) = unsafe {
                    let operand = Buffer::bytes(payload.as_ptr().cast_mut(), payload.len());
                    (operand, Buffer::bytes(fetched.as_mut_ptr(), fetched.len()))
                };
                let operand = kernel.as_ref().map(|kernel| (kernel, &operand));
                accumulate(self.own_control(), (&memory, start, piece), operand, is_fetch.then_some(&result));
            }
            _ => return None,
        }
        Some(())
    }

    /// The memory that an access names. If it is not all exposed, the origin is told so.
    #[inline(always)]
    fn locate(
        &self,
        state: &mut State,
        from: Rank,
        access: &Access,
        replies: &mut Replies,
    ) -> Option<Buffer> {
        let base = self.parts[self.communicator.rank.index()].extent.address.unwrap_or(0);
        let (address, len) = (base.wrapping_add_signed(access.offset as isize), access.len as usize);
        let memory = match state.inbound.get(from).layouts.get(usize::from(access.layout)) {
            Some(datatype) => state.exposure.locate(address, len, datatype),
            None => state.exposure.locate_bytes(address, len),
        };
        if memory.is_none() && access.start == 0 {
            self.reply(replies, from, Kind::Refused, 0);
        }
        memory
    }
}
