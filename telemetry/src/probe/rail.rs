use std::sync::Arc;
use std::time::Duration;

use tracing::{Span, debug_span, info_span};

use crate::catalogue::{Btl, Fallback, FreeList, Order, Pml, Rail};
use crate::cell::Cells;
use crate::recorder::clip;
use crate::{Happening, List, Recorder};

/// What the PML did about a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Rerouted,
    Shrunk,
    Queued,
}

impl Action {
    const NAMES: [&str; 3] = ["rerouted", "shrunk", "queued"];
}

/// Whose sequence an arrival was ahead of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    Btl,
    Pml,
}

impl Layer {
    const NAMES: [&str; 2] = ["btl", "pml"];
}

#[derive(Clone)]
pub struct RailProbe {
    /// Its row is this rank's row of the traffic matrix.
    cells: Cells<Rail>,
    btl: Cells<Btl>,
    rare: Arc<Rare>,
}

struct Rare {
    btl: &'static str,
    rail: String,
    lists: [Cells<FreeList>; 3],
    fallbacks: [Cells<Fallback>; 3],
    orders: [Cells<Order>; 2],
    pml: Cells<Pml>,
}

/// An operation on the backlog, from [`RailProbe::parked`] to [`RailProbe::unparked`].
#[derive(Debug)]
pub struct Parked {
    _span: Span,
}

/// A hole in a sequence, which lasts until this is dropped.
#[derive(Debug)]
pub struct Gap {
    _span: Span,
}

impl Recorder {
    pub fn rail(&self, btl: &'static str, rail: &str) -> RailProbe {
        let rare = Rare {
            btl,
            rail: rail.into(),
            lists: List::ALL.map(|list| self.cells(&[btl, list.name()])),
            fallbacks: Action::NAMES.map(|action| self.cells(&[btl, action])),
            orders: Layer::NAMES.map(|layer| self.cells(&[btl, layer])),
            pml: self.cells_with_row(&[]),
        };
        RailProbe {
            cells: self.cells_with_row(&[btl, clip(rail)]),
            btl: self.cells(&[btl]),
            rare: rare.into(),
        }
    }
}

impl RailProbe {
    pub(super) fn btl(&self) -> &'static str {
        self.rare.btl
    }

    #[inline]
    pub fn sent(&self, peer: u32, bytes: usize) {
        self.cells.column(peer).add(bytes as u64);
    }

    #[inline]
    pub fn received(&self, bytes: usize) {
        self.cells.received_bytes.add(bytes as u64);
    }

    #[inline]
    pub fn message_sent(&self) {
        self.cells.sent_messages.increment();
    }

    #[inline]
    pub fn message_received(&self) {
        self.cells.received_messages.increment();
    }

    /// [`message_sent`](Self::message_sent) and [`sent`](Self::sent), with one look at the page's address.
    #[inline(always)]
    pub fn whole_sent(&self, peer: u32, bytes: usize) {
        let (column, messages) = (self.cells.column(peer), &self.cells.sent_messages);
        column.add(bytes as u64);
        messages.increment();
    }

    #[inline(always)]
    pub fn whole_received(&self, bytes: usize) {
        self.wholes_received(1, bytes);
    }

    #[inline(always)]
    pub fn wholes_received(&self, messages: usize, bytes: usize) {
        let cells = &*self.cells;
        cells.received_bytes.add(bytes as u64);
        cells.received_messages.add(messages as u64);
    }

    /// Once for an operation, not for each retry.
    pub fn refused(&self, list: List, peer: u32) {
        let Rare { btl, rail, lists, .. } = &*self.rare;
        lists[list as usize].failures.increment();
        self.cells.page().remember(Happening::Refused { list, peer });
        info_span!("allocation_failure", btl, rail, list = list.name(), peer);
    }

    pub fn fell_back(&self, action: Action, peer: u32) {
        self.cells.rerouted.add((action == Action::Rerouted).into());
        self.fallback(action, peer);
    }

    fn fallback(&self, action: Action, peer: u32) -> Span {
        let Rare { btl, rail, fallbacks, .. } = &*self.rare;
        fallbacks[action as usize].taken.increment();
        info_span!(parent: None, "fallback", btl, rail, action = Action::NAMES[action as usize], peer)
    }

    pub fn parked(&self, peer: u32) -> Parked {
        self.rare.pml.backlog.add(1);
        Parked { _span: self.fallback(Action::Queued, peer) }
    }

    pub fn unparked(&self, _parked: Parked, time: Duration) {
        self.rare.pml.backlog.subtract(1);
        self.btl.parked.observe(time);
    }

    pub fn bundled(&self, messages: usize) {
        let Rare { btl, rail, .. } = &*self.rare;
        self.btl.bundled.add(messages as u64);
        debug_span!(parent: None, "bundle", btl, rail, messages);
    }

    #[inline]
    pub fn reordered(&self, layer: Layer) {
        self.rare.orders[layer as usize].reordered.increment();
        self.cells.early.increment();
    }

    pub fn gap(&self, layer: Layer, peer: u32, expected: u32, got: u32) -> Gap {
        self.cells.page().remember(Happening::Gap { peer });
        let (btl, layer) = (self.rare.btl, Layer::NAMES[layer as usize]);
        Gap { _span: debug_span!(parent: None, "sequence_gap", btl, layer, peer, expected, got) }
    }

    #[inline]
    pub fn request_cache_hit(&self) {
        self.btl.cache_hits.increment();
    }

    #[inline]
    pub fn request_cache_grew(&self) {
        self.btl.cache_growths.increment();
    }

    #[inline]
    pub fn request_from_pool(&self) {
        self.btl.pool_takes.increment();
    }

    pub fn unknown_tag(&self, peer: u32, tag: u8) {
        self.btl.unknown_tags.increment();
        self.cells.page().remember(Happening::UnknownTag { peer, tag });
        tracing::warn!(btl = self.rare.btl, peer, tag, "dropped a fragment with an unknown tag");
    }
}
