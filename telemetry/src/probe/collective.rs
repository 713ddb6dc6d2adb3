use std::fmt::Display;

use tracing::{Span, debug_span, info_span};

use crate::Recorder;
use crate::catalogue::{Boards, Collectives};
use crate::cell::Cells;

macro_rules! kinds {
    ($($kind:ident $name:literal,)*) => {
        /// A collective, whatever its form. The v and w forms count with the plain one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum CollectiveKind { $($kind),* }

        impl CollectiveKind {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$kind),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$kind => $name),* }
            }
        }
    };
}

kinds! {
    Barrier "barrier",
    Broadcast "broadcast",
    Gather "gather",
    Scatter "scatter",
    Allgather "allgather",
    Alltoall "alltoall",
    Reduce "reduce",
    Allreduce "allreduce",
    ReduceScatter "reduce_scatter",
    Scan "scan",
    Neighbours "neighbours",
}

pub struct CollectiveProbe {
    kinds: [Cells<Collectives>; CollectiveKind::ALL.len()],
    boards: Cells<Boards>,
}

/// A collective, which lasts until this is dropped.
pub struct InCollective {
    _span: Option<Box<Span>>,
}

impl Recorder {
    pub fn collectives(&self) -> CollectiveProbe {
        CollectiveProbe {
            kinds: CollectiveKind::ALL.map(|kind| self.cells(&[kind.name()])),
            boards: self.cells(&[]),
        }
    }
}

impl CollectiveProbe {
    /// `communicator` gives the number that all ranks know it by.
    #[inline(always)]
    pub fn started(
        &self,
        kind: CollectiveKind,
        bytes: usize,
        communicator: impl FnOnce() -> u32,
    ) -> InCollective {
        self.kinds[kind as usize].calls.increment();
        let is_traced = tracing::level_filters::LevelFilter::current() >= tracing::Level::DEBUG;
        InCollective { _span: is_traced.then(|| span(kind, bytes, communicator())) }
    }

    /// `bytes` is this rank's share of the memory.
    pub fn board_opened(&self, bytes: usize) {
        self.boards.open.add(1);
        self.boards.bytes.add(bytes as u64);
    }

    pub fn board_closed(&self, bytes: usize) {
        self.boards.open.subtract(1);
        self.boards.bytes.subtract(bytes as u64);
    }

    pub fn board_reused(&self) {
        self.boards.reuses.increment();
        info_span!("board_reuse");
    }

    pub fn board_refused(&self, reason: &dyn Display) {
        self.boards.refusals.increment();
        info_span!("board_refusal", %reason);
    }

    pub fn lent(&self, bytes: usize) {
        self.boards.lent.add(bytes as u64);
    }

    pub fn loan_declined(&self, reason: &dyn Display) {
        info_span!("declined_loan", %reason);
    }
}

#[cold]
fn span(kind: CollectiveKind, bytes: usize, communicator: u32) -> Box<Span> {
    debug_span!(parent: None, "collective", operation = kind.name(), bytes, communicator).into()
}
