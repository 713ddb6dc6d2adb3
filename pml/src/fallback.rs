//! What the PML does when a BTL has no fragment: another rail, a smaller fragment, or the backlog.

use std::time::Duration;

use limpid_btl::{Attributes, Fault, List, Peer, RESERVED_SIZE, Refusal};
use limpid_telemetry::{Action, Parked};

use crate::rail::{Rail, Route};

/// The sizes of fragment to ask for, in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Max,
    Eager,
    Reserved,
}

impl Size {
    #[inline]
    pub fn on(self, rail: &Attributes) -> usize {
        match self {
            Self::Max => rail.max_send_size,
            Self::Eager => rail.eager_limit,
            Self::Reserved => RESERVED_SIZE,
        }
    }
}

/// Which of a peer's rails take turns at a fragment. The others are there to reroute to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Fastest,
    All,
}

/// What has befallen one operation, so that each thing is counted once and not at every retry.
#[derive(Default)]
pub struct Attempt {
    refused_by: [bool; 3],
    rerouted: bool,
    shrunk: bool,
    /// The rail whose refusal stopped the last try.
    blocked_at: Option<usize>,
    parked: Option<(Parked, usize, Duration)>,
}

impl Attempt {
    /// Offers a fragment to the peer's rails until one takes it, and returns that rail.
    ///
    /// `offer` tries one rail with fragments of at most the given size. It returns `None`, without trying, if
    /// its fragment cannot be cut down to that. `wanted` is the size that it would like.
    #[inline]
    pub fn place(
        &mut self,
        (rails, route, peer): (&mut [Rail], &mut Route, Peer),
        lane: Lane,
        wanted: usize,
        mut offer: impl FnMut(&mut Rail, usize, Size) -> Option<Result<(), Refusal>>,
    ) -> Result<Option<usize>, Fault> {
        'afresh: loop {
            self.blocked_at = None;
            let first = if lane == Lane::Fastest { route.turn } else { route.bulk_turn };
            for size in [Size::Max, Size::Eager, Size::Reserved] {
                for place in (first..route.rails.len()).chain(0..first) {
                    let index = usize::from(route.rails[place]);
                    let rail = &mut rails[index];
                    if size != Size::Max && wanted <= size.on(&rail.attributes) {
                        continue;
                    }
                    match offer(rail, index, size) {
                        Some(Ok(())) => {
                            self.placed(rails, peer, size);
                            match lane {
                                Lane::Fastest => route.take_turn(),
                                Lane::All => route.bulk_turn = (place + 1) % route.rails.len(),
                            }
                            return Ok(Some(index));
                        }
                        Some(Err(Refusal::Exhausted(list))) => {
                            self.refused(rail, peer, list);
                            self.blocked_at.get_or_insert(index);
                        }
                        Some(Err(Refusal::Unreachable)) => {
                            route.abandon(rails, peer, index as u16)?;
                            continue 'afresh;
                        }
                        Some(Err(Refusal::Busy)) | None => {}
                    }
                }
                if self.blocked_at.is_none() {
                    break;
                }
            }
            return Ok(None);
        }
    }

    fn refused(&mut self, rail: &Rail, peer: Peer, list: List) {
        if !std::mem::replace(&mut self.refused_by[list as usize], true) {
            rail.probe.refused(list, peer.0);
        }
    }

    #[inline]
    fn placed(&mut self, rails: &[Rail], peer: Peer, size: Size) {
        let Some(refuser) = self.blocked_at.take() else { return };
        let (action, is_counted) = match size {
            Size::Max => (Action::Rerouted, &mut self.rerouted),
            _ => (Action::Shrunk, &mut self.shrunk),
        };
        if !std::mem::replace(is_counted, true) {
            rails[refuser].probe.fell_back(action, peer.0);
        }
    }

    /// The rail that this operation is parked for, or would be. `None` if it merely waits for a busy rail.
    pub fn blocker(&self) -> Option<usize> {
        self.parked.as_ref().map(|(_, rail, _)| *rail).or(self.blocked_at)
    }

    pub fn parked_at(&self) -> Option<Duration> {
        self.parked.as_ref().map(|(.., since)| *since)
    }

    pub fn park(&mut self, rails: &[Rail], peer: Peer, blocker: Option<usize>, now: &dyn Fn() -> Duration) {
        if let (None, Some(rail)) = (&self.parked, blocker) {
            self.parked = Some((rails[rail].probe.parked(peer.0), rail, now()));
        }
    }

    #[inline]
    pub fn unpark(&mut self, rails: &[Rail], now: &dyn Fn() -> Duration) {
        if let Some((parked, rail, since)) = self.parked.take() {
            rails[rail].probe.unparked(parked, now().saturating_sub(since));
        }
    }
}
