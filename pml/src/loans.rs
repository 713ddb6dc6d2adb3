//! Long messages that their senders lend, and that the receiver copies whole for as long as that pays.

use std::collections::VecDeque;
use std::ptr::slice_from_raw_parts;

use limpid_btl::Probation;
use limpid_btl::copy::UNCACHED;

use crate::pool::Handle;
use crate::rail::Rail;
use crate::request::Send;
use crate::{Pml, State};

/// A slower copy of a lent message, in nanoseconds for each KiB, has fetched lines from a cache that the two ranks do
/// not share. The sender will pay as much again to write them, and chunks are then quicker.
const DEAREST: u128 = 90;

pub struct Loans {
    /// The matched receives that have yet to get theirs.
    pub waiting: VecDeque<Handle>,
    /// Its stints are counted in loans.
    probation: Probation,
}

impl Default for Loans {
    fn default() -> Self {
        Self { waiting: VecDeque::new(), probation: Probation::new(7, 8..=256) }
    }
}

impl State {
    /// A crowd has no second core for chunks, and what no cache holds is as dear in chunks.
    fn could_chunks_win(&self, len: usize) -> bool {
        !self.is_crowded && len < UNCACHED
    }

    pub(crate) fn accepts_loan(&mut self, len: usize) -> bool {
        let declines = self.could_chunks_win(len) && self.loans.probation.sits_out(1);
        if declines {
            self.flow.probe.loan_declined();
        }
        !declines
    }
}

impl Send {
    /// Says whether the rail lets the receiver copy the bytes as if they were its own.
    pub(crate) fn lend(&mut self, rail: &mut Rail, index: usize) -> bool {
        let bytes = self.buffer.contiguous().map(|start| slice_from_raw_parts(start, self.buffer.len()));
        let key = bytes.and_then(|bytes| rail.module.lend(bytes));
        key.inspect(|&key| self.exposure = Some((index, key))).is_some()
    }
}

impl Pml {
    /// Gets the oldest message that has been lent, or asks for it after all. Says whether there was one.
    ///
    /// Only a progress call does this. A receive that copied at once would hold up the send that usually follows it.
    pub(crate) fn get_lent(&mut self) -> bool {
        let Some(handle) = self.state.loans.waiting.pop_front() else { return false };
        let Some(index) = self.state.receives.moving(handle) else { return true };
        let (len, start) = (self.state.receives.pool[index].arrival.len, (self.state.clock)());
        if self.get(index, len).is_err() {
            self.state.ask_for(index);
        } else if self.state.could_chunks_win(len) {
            let time = (self.state.clock)().saturating_sub(start);
            self.state.loans.probation.judge(time.as_nanos() * 1024 <= DEAREST * len as u128);
        }
        true
    }
}
