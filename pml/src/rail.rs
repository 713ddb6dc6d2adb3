//! The BTL modules, and which of them lead to a peer.

use limpid_btl::{Attributes, Express, Fault, Module, Peer};
use limpid_telemetry::{RailProbe, Recorder};
use smallvec::SmallVec;

use crate::Pml;
use crate::wire::Match;

/// The longest messages that leave whole without an ACK.
#[derive(Clone, Copy, Default)]
struct WholeLimits {
    attended: usize,
    unattended: usize,
}

impl WholeLimits {
    fn both(limit: usize) -> Self {
        Self { attended: limit, unattended: limit }
    }
}

pub struct Rail {
    pub module: Box<dyn Module>,
    pub probe: RailProbe,
    pub attributes: Attributes,
    /// Where no other rail could share the bytes.
    whole: WholeLimits,
    /// Nothing can arrive on it yet.
    pub is_dormant: bool,
}

impl Rail {
    pub fn new(module: Box<dyn Module>, recorder: &Recorder) -> Self {
        let attributes = module.attributes().clone();
        let (probe, is_dormant) =
            (recorder.rail(attributes.btl, &attributes.rail), attributes.abilities.is_private);
        Self { module, probe, whole: WholeLimits::both(attributes.rndv_eager_limit), attributes, is_dormant }
    }
}

impl Pml {
    /// Before any traffic, lets longer messages leave whole on the rails of each BTL that `is_free` to choose.
    /// It stays well within a sender's credit, which is smaller in a large job.
    ///
    /// On a node that `is_crowded`, an ACK costs changes of process, so more leaves of an unattended send that the
    /// ranks must copy. A blocking sender would run too far ahead, and fill the cache that it shares.
    pub fn send_further_ahead(&mut self, is_crowded: bool, is_free: impl Fn(&str) -> bool) {
        self.state.is_crowded = is_crowded;
        let window = self.state.flow.window;
        for Rail { attributes, whole, .. } in
            self.rails.iter_mut().filter(|rail| is_free(rail.attributes.btl))
        {
            let within = |limit: usize| limit.min(window / 2).max(attributes.rndv_eager_limit);
            *whole = WholeLimits::both(within(256 << 10));
            if is_crowded && !attributes.abilities.put {
                whole.unattended = within(768 << 10);
            }
        }
    }
}

/// The rails to one peer.
#[derive(Default)]
pub struct Route {
    /// Those of the most exclusive BTLs that reach it, lowest latency first. Empty until first used.
    pub rails: SmallVec<u16, 4>,
    /// How many share the lowest latency, and so take first fragments in turn.
    pub fastest: usize,
    /// The place in `rails` to try first for a first fragment, and the rail there.
    pub turn: usize,
    pub next_rail: usize,
    pub bulk_turn: usize,
    /// Payloads shorter than this fit an eager fragment on each of the fastest rails.
    pub eager_bound: usize,
    /// The same, or zero if the shortcut comes first.
    pub inline_bound: usize,
    /// That of a sole rail, with the rail's probe. It is in the second place if a protocol must hear of each send.
    pub express: [Option<(Express, RailProbe)>; 2],
    is_interposed: bool,
    /// The least of the rails' values.
    pub rndv_eager_limit: usize,
    pub max_send_size: usize,
    whole: WholeLimits,
    unreachable: Vec<u16>,
}

impl Route {
    pub fn new(is_interposed: bool) -> Self {
        Self { is_interposed, ..Self::default() }
    }

    /// How many bytes of a message may leave without an ACK.
    #[inline]
    pub fn unasked(&self, len: usize, is_unattended: bool) -> usize {
        let whole = if is_unattended { self.whole.unattended } else { self.whole.attended };
        let eager = self.eager_bound.saturating_sub(1);
        if len <= whole.max(eager) { len } else { self.rndv_eager_limit.max(eager) }
    }

    #[inline(always)]
    pub fn take_turn(&mut self) {
        if self.fastest > 1 {
            self.turn = if self.turn + 1 == self.fastest { 0 } else { self.turn + 1 };
            self.next_rail = self.rails[self.turn].into();
        }
    }

    #[inline(always)]
    pub fn ensure(&mut self, rails: &mut [Rail], peer: Peer) -> Result<(), Fault> {
        if self.rails.is_empty() { self.choose(rails, peer) } else { Ok(()) }
    }

    /// Leaves out a rail that could not connect.
    pub fn abandon(&mut self, rails: &mut [Rail], peer: Peer, rail: u16) -> Result<(), Fault> {
        self.unreachable.push(rail);
        self.rails.retain(|other| *other != rail);
        self.measure(rails, peer);
        self.ensure(rails, peer)
    }

    #[cold]
    fn choose(&mut self, rails: &mut [Rail], peer: Peer) -> Result<(), Fault> {
        let mut candidates: Vec<u16> = (0..rails.len() as u16).collect();
        candidates.retain(|rail| !self.unreachable.contains(rail));
        candidates.sort_by_key(|&rail| {
            let attributes = &rails[usize::from(rail)].attributes;
            (std::cmp::Reverse(attributes.exclusivity), attributes.latency)
        });
        let mut best = None;
        for candidate in candidates {
            let rail = &mut rails[usize::from(candidate)];
            if best.is_none_or(|best| best == rail.attributes.exclusivity) && rail.module.reaches(peer) {
                best = Some(rail.attributes.exclusivity);
                rail.is_dormant = false;
                self.rails.push(candidate);
            }
        }
        self.measure(rails, peer);
        if best.is_some() {
            return Ok(());
        }
        let reasons = rails.iter().filter_map(|rail| rail.module.unreachable(peer));
        Err(Fault(match reasons.collect::<Vec<_>>().join("; ") {
            reasons if reasons.is_empty() => format!("no BTL reaches {peer}; add one to the btl parameter"),
            reasons => reasons,
        }))
    }

    fn measure(&mut self, rails: &mut [Rail], peer: Peer) {
        let all = || self.rails.iter().map(|&rail| &rails[usize::from(rail)].attributes);
        let lowest = all().map(|rail| rail.latency).min();
        let fastest = || all().filter(|rail| Some(rail.latency) == lowest);
        self.fastest = fastest().count();
        self.eager_bound = fastest().map(|rail| rail.eager_limit - size_of::<Match>() + 1).min().unwrap_or(0);
        self.inline_bound = if all().any(|rail| rail.abilities.is_private) { 0 } else { self.eager_bound };
        self.rndv_eager_limit = all().map(|rail| rail.rndv_eager_limit).min().unwrap_or(0);
        self.whole = match self.rails[..] {
            [only] if !self.is_interposed => rails[usize::from(only)].whole,
            // A replay must be able to cancel what its recording did, on whatever node.
            [only] => WholeLimits::both(rails[usize::from(only)].whole.attended),
            _ => WholeLimits::both(self.rndv_eager_limit),
        };
        self.max_send_size = all().map(|rail| rail.max_send_size).min().unwrap_or(0);
        (self.turn, self.bulk_turn) = (0, 0);
        self.next_rail = self.rails.first().map_or(0, |&rail| rail.into());
        let sole = (self.rails.len() == 1).then(|| &mut rails[self.next_rail]);
        self.express[usize::from(self.is_interposed)] =
            sole.and_then(|rail| Some((rail.module.express(peer)?, rail.probe.clone())));
    }
}
