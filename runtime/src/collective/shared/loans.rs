//! Long blocks in memory from `MPI_Alloc_mem`. Their owner says where they lie, and their reader maps that memory
//! and copies them once. A reader that cannot map it declines, and gets them by message.

use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable};
use limpid_btl::View;
use limpid_btl::heap::{self, Place};
use limpid_pml::datatype::Buffer;
use limpid_telemetry::CollectiveKind as Kind;
use smallvec::SmallVec;

use super::board::Board;
use super::flow::Flow;
use super::stage::Step;
use crate::Result;
use crate::collective::packed::Bytes;
use crate::collective::stores::Stores;
use crate::error::fits;

/// A shorter block is not worth its owner's wait for the reader.
const SHORTEST: usize = 16 << 10;
/// That wait is longer where ranks share cores.
const SHORTEST_IN_CROWD: usize = 48 << 10;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Loan {
    place: Place,
    pub len: usize,
}

impl Loan {
    pub fn of(block: &Buffer) -> Option<Self> {
        let start = block.contiguous().filter(|_| block.len() > SHORTEST)?;
        Some(Self { place: heap::locate(start.addr(), block.len())?, len: block.len() })
    }
}

/// A rank's loans in one step, each as the other rank's place and the block's length, in the order of the places.
#[derive(Default)]
pub(super) struct Loans {
    pub borrowers: SmallVec<(usize, usize), 8>,
    pub lenders: SmallVec<(usize, usize), 8>,
}

impl Loans {
    pub fn has_borrower(&self, place: usize) -> bool {
        self.borrowers.binary_search_by_key(&place, |&(to, _)| to).is_ok()
    }
}

impl Board {
    /// Whether lending blocks of about `len` bytes is worth the wait for their readers. In an alltoall, a rank waits
    /// for them anyway.
    #[inline]
    pub(super) fn repays_loans(&self, flow: &Flow, len: usize) -> bool {
        flow.kind == Kind::Alltoall || !self.process.is_oversubscribed || len >= SHORTEST_IN_CROWD
    }

    /// Maps lent memory for `access`, or declines all loans of the step, which this rank has not passed yet.
    pub(super) fn access(&self, step: Step, loan: Loan, access: impl FnOnce(Bytes)) {
        match View::open(loan.place, loan.len) {
            // SAFETY: the view has that length, and its owner waits until it has been used.
            Ok(view) => access(unsafe { Bytes::new(view.start(), loan.len) }),
            Err(reason) => {
                self.declined(self.me).store(step.number, Relaxed);
                let _one_writer = self.process.pml();
                self.process.collectives.probe.loan_declined(&reason);
            }
        }
    }

    /// A rank that has declined waits for its lenders, so it cannot have declined again in a later step.
    pub(super) fn has_declined(&self, place: usize, step: Step) -> bool {
        self.declined(place).load(Relaxed) == step.number
    }

    pub(super) fn borrow(&self, step: Step, loan: Loan, into: &Buffer, stores: Stores) -> Result<()> {
        self.access(step, loan, |bytes| stores.unpack(bytes.part(0..loan.len.min(into.len())), into, 0));
        fits(loan.len, into.len())
    }

    /// Counts the loans of a step that all their borrowers have passed, and returns those that were declined.
    #[inline(never)]
    pub(super) fn close_loans(&self, step: Step, mut loans: Loans) -> Loans {
        let has_declined = |place| self.has_declined(place, step);
        for &(to, len) in loans.borrowers.iter().filter(|(to, _)| !has_declined(*to)) {
            self.count_sent(to, len);
            let _one_writer = self.process.pml();
            self.process.collectives.probe.lent(len);
        }
        loans.borrowers.retain(|(to, _)| has_declined(*to));
        if !has_declined(self.me) {
            self.count_received(loans.lenders.drain(..).map(|(_, len)| len).sum());
        }
        loans
    }
}
