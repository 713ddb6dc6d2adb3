//! How the two sides of a post/start epoch tell each other: by a counter in the segment, or else by message.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;
use limpid_pml::{Pml, Rank};

use super::wire::Kind;
use super::{State, Window};
use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Posted,
    Completed,
}

/// Signals of one kind from one rank that have not been used up.
#[derive(Default)]
pub struct Unheeded {
    pub by_message: usize,
    /// The value of the sender's counter that has been accounted for.
    seen: u8,
}

/// A row for each receiver, with a wrapping counter for each sender and kind. Only the sender writes it, and
/// an epoch must end before the next begins, so it is never far ahead.
pub struct Signals {
    counters: &'static [AtomicU8],
    row: usize,
}

impl Signals {
    pub fn size(members: usize) -> usize {
        members * (2 * members).next_multiple_of(align_of::<CachePadded<u8>>())
    }

    /// # Safety
    /// The [`Self::size`] bytes at `start` began as zeros, serve nothing else, and outlive every use of the result.
    pub unsafe fn at(start: *mut u8, members: usize) -> Self {
        // SAFETY: the caller's promise.
        let counters = unsafe { std::slice::from_raw_parts(start.cast(), Self::size(members)) };
        Self { counters, row: counters.len() / members }
    }
}

impl Window {
    #[inline]
    fn counter(&self, signal: Signal, from: Rank, to: Rank) -> Option<&AtomicU8> {
        let [from, to] = [from, to].map(|rank| &self.parts[rank.index()]);
        let is_near = from.control.is_some() && to.control.is_some() && !self.neighbours.is_empty();
        is_near
            .then(|| &self.signals.counters[to.place * self.signals.row + 2 * from.place + signal as usize])
    }

    /// Says whether that took a message.
    pub(super) fn signal(&self, pml: &mut Pml, state: &mut State, signal: Signal, to: Rank) -> Result<bool> {
        let part = &self.parts[to.index()];
        // The end of an epoch must not overtake its messages.
        let follows_messages = signal == Signal::Completed
            && part.extent.address.is_none()
            && !state.outbound.get(to).is_settled();
        match self.counter(signal, self.communicator.rank, to).filter(|_| !follows_messages) {
            Some(counter) => {
                counter.store(counter.load(Relaxed).wrapping_add(1), Release);
                self.neighbours[part.place].ring();
                Ok(false)
            }
            None => {
                let kind = if signal == Signal::Posted { Kind::Posted } else { Kind::Complete };
                self.send(pml, to, kind, &[], &[]).map(|()| true)
            }
        }
    }

    /// Says whether `from` has signalled, and if `uses_up` forgets that it has.
    #[inline]
    pub(super) fn heed(&self, state: &mut State, signal: Signal, from: Rank, uses_up: bool) -> bool {
        let unheeded = match signal {
            Signal::Posted => &mut state.outbound.get(from).posts,
            Signal::Completed => &mut state.inbound.get(from).completions,
        };
        let counter = self.counter(signal, from, self.communicator.rank);
        if counter.is_some_and(|counter| counter.load(Acquire) != unheeded.seen) {
            unheeded.seen = unheeded.seen.wrapping_add(uses_up.into());
        } else if unheeded.by_message > 0 {
            unheeded.by_message -= usize::from(uses_up);
        } else {
            return false;
        }
        true
    }
}
