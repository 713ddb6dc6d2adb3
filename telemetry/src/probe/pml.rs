use tracing::field::Empty;
use tracing::{Level, Span, debug_span, level_filters::LevelFilter};

use crate::catalogue::Pml;
use crate::cell::{Cells, ENABLED};
use crate::layout::SHARE_BITS;
use crate::{Happening, RailProbe, Recorder};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Send,
    Receive,
}

/// Names a message alike on both of its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageId {
    pub from: u32,
    pub to: u32,
    pub sequence: u32,
}

#[derive(Clone)]
pub struct PmlProbe(Cells<Pml>);

impl Recorder {
    pub fn pml(&self) -> PmlProbe {
        PmlProbe(self.cells_with_row(&[]))
    }
}

impl PmlProbe {
    /// The unexpected messages of all peers, and the `share` of those bytes that one peer's take.
    #[inline(always)]
    pub fn unexpected(&self, (bytes, messages): (usize, usize), (peer, share): (u32, usize)) {
        let (cells, column) = (&*self.0, self.0.column(peer));
        cells.unexpected_bytes.set(bytes as u64);
        cells.unexpected_messages.set(messages as u64);
        column.set(u64::from(peer) << SHARE_BITS | share as u64);
    }

    #[inline]
    pub fn posted(&self, receives: usize) {
        self.0.posted.set(receives as u64);
    }

    #[inline]
    pub fn budget(&self, bytes: usize) {
        self.0.budget.set(bytes as u64);
    }

    pub fn budget_limit(&self, bytes: usize) {
        self.0.limit.set(bytes as u64);
    }

    /// The budget has grown to `bytes`, for the sake of `peer`.
    pub fn budget_grew(&self, bytes: usize, peer: u32) {
        self.budget(bytes);
        self.0.budget_growths.increment();
        self.0.page().remember(Happening::BudgetGrew { peer });
        tracing::info!(bytes, peer, "the unexpected budget grew");
    }

    pub fn budget_exhausted(&self, limit: usize) {
        self.0.budget_exhaustions.increment();
        self.0.page().remember(Happening::BudgetExhausted { limit: limit as u64 });
        tracing::warn!(limit, "the unexpected budget is at its hard limit");
    }

    #[inline]
    pub fn send_held(&self) {
        self.0.held.increment();
    }

    pub fn loan_declined(&self) {
        self.0.declined.increment();
        debug_span!("declined_loan", reason = "copies have been slow");
    }

    #[inline]
    pub fn rendezvous(&self, side: Side, id: MessageId, tag: i32, bytes: usize) -> Rendezvous {
        if side == Side::Send {
            self.0.rendezvous.increment();
        }
        let wanted = ENABLED && Level::DEBUG <= LevelFilter::current();
        Rendezvous(if wanted { Traced::open(side, id, tag, bytes) } else { None })
    }
}

/// One side of a rendezvous, which lasts until this is dropped.
#[derive(Debug, Default)]
pub struct Rendezvous(Option<Box<Traced>>);

impl Rendezvous {
    #[inline]
    pub fn carried(&mut self, rail: &RailProbe, bytes: usize) {
        if let Some(traced) = &mut self.0 {
            traced.carried(rail.btl(), bytes);
        }
    }
}

#[derive(Debug)]
struct Traced {
    span: Span,
    carried: Vec<(&'static str, usize)>,
}

impl Traced {
    #[cold]
    fn open(side: Side, id: MessageId, tag: i32, bytes: usize) -> Option<Box<Traced>> {
        let side = if side == Side::Send { "send" } else { "receive" };
        let MessageId { from, to, sequence } = id;
        let span = debug_span!(
            parent: None, "rendezvous", side, from, to, sequence, tag, bytes,
            bytes.self = Empty, bytes.sm = Empty, bytes.tcp = Empty, bytes.ofi = Empty
        );
        (!span.is_disabled()).then(|| Box::new(Traced { span, carried: Vec::new() }))
    }

    #[cold]
    fn carried(&mut self, btl: &'static str, bytes: usize) {
        match self.carried.iter_mut().find(|(name, _)| *name == btl) {
            Some((_, total)) => *total += bytes,
            None => self.carried.push((btl, bytes)),
        }
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        for (btl, bytes) in &self.carried {
            self.span.record(format!("bytes.{btl}").as_str(), bytes);
        }
    }
}
