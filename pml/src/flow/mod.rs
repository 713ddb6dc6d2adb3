//! Flow control: a bound on the memory that unexpected messages take.
//!
//! A sender spends credit on each message. The receiver returns it at once, unless it had to store the message
//! with its budget spent. Without credit a sender sends envelopes only, on an overdraft; past that it waits.

mod growth;

use std::collections::VecDeque;

use limpid_btl::Peer;
use limpid_telemetry::{MessageId, PmlProbe, Rendezvous, Side};

use self::growth::Growth;
pub use self::growth::STALL_TICK;
use crate::endpoint::Control;
use crate::pool::Handle;
use crate::wire::Sequence;
use crate::{Arrival, Settings, State, Tag};

/// What keeping a message costs beyond its payload.
pub const OVERHEAD: usize = 192;
/// The overdraft, in windows.
const OVERDRAFT: isize = 2;

/// The credit between this rank and one peer.
#[derive(Default)]
pub struct Account {
    /// What this rank may still send.
    pub credit: isize,
    /// This rank's sends that left without their payload for want of credit.
    pub held_sends: usize,
    /// The peer's credit that is due back, and that which waits for room.
    owed: usize,
    withheld: usize,
    /// The memory that the peer's unexpected messages take.
    stored: usize,
    is_starved: bool,
    /// It was starved at the last review, and none of its messages has been consumed since.
    is_neglected: bool,
}

impl Account {
    pub fn new(window: usize) -> Self {
        Self { credit: window as isize, ..Self::default() }
    }

    #[inline(always)]
    pub fn covers(&self, payload: usize) -> bool {
        self.credit >= (payload + OVERHEAD) as isize
    }

    #[inline(always)]
    pub fn spend(&mut self, payload: usize) {
        self.credit -= (payload + OVERHEAD) as isize;
    }

    /// Returns all that is now due back to the peer.
    #[inline(always)]
    fn owe(&mut self, credit: usize) -> usize {
        self.owed += credit;
        self.owed
    }
}

pub struct Flow {
    /// Each sender's credit.
    pub window: usize,
    /// Credit goes back in batches of this size.
    batch: usize,
    base: usize,
    limit: usize,
    budget: usize,
    stored: usize,
    /// Set above the budget, and cleared at half of it, so that senders resume in large batches.
    is_spent: bool,
    is_at_limit: bool,
    withholding: Vec<Peer>,
    /// Peers known to be out of credit, and the stand-ins of the payloads that they hold.
    starved: Vec<Peer>,
    held: VecDeque<Handle>,
    growth: Growth,
    pub held_sends: usize,
    /// Credit regained since a receive was last posted or a message claimed: how much this rank has sent without consuming.
    pub regained: usize,
    pub probe: PmlProbe,
}

impl Flow {
    pub fn new(settings: &Settings, peers: usize, probe: PmlProbe) -> Self {
        let base = settings.unexpected_budget;
        let limit = settings.unexpected_limit.max(base);
        probe.budget(base);
        probe.budget_limit(limit);
        let window = (4 * base / peers).max(72 << 10).min(base / 2);
        Self {
            window,
            batch: window / 4,
            base,
            limit,
            budget: base,
            stored: 0,
            is_spent: false,
            is_at_limit: false,
            withholding: Vec::new(),
            starved: Vec::new(),
            held: VecDeque::new(),
            growth: Growth::default(),
            held_sends: 0,
            regained: 0,
            probe,
        }
    }

    /// One side's span of the message that has this sender, receiver and number.
    #[inline(always)]
    pub fn rendezvous(
        &self,
        side: Side,
        (from, to, sequence): (Peer, Peer, Sequence),
        tag: Tag,
        len: usize,
    ) -> Rendezvous {
        self.probe.rendezvous(
            side,
            MessageId { from: from.0, to: to.0, sequence: sequence.0 },
            tag.0 as i32,
            len,
        )
    }

    /// No sender is ever held back or owed credit.
    pub fn lift_budget(&mut self) {
        [self.base, self.budget, self.batch] = [usize::MAX / 8; 3];
    }

    pub fn allows_envelope(&self, account: &Account) -> bool {
        account.credit > -OVERDRAFT * self.window as isize
    }

    /// Whether a sender is held back that a larger budget would free.
    #[inline(always)]
    pub fn could_grow(&self) -> bool {
        !self.starved.is_empty() && !self.is_at_limit
    }

    /// A peer's unexpected messages take that many more bytes. There are now so many `messages` from all peers.
    #[inline(always)]
    fn charge(&mut self, peer: (Peer, &mut Account), bytes: usize, messages: usize) {
        if self.restate(peer, bytes, messages) > self.budget {
            std::hint::cold_path();
            self.is_spent = true;
        }
    }

    /// Returns the bytes of all unexpected messages after a `change`, which wraps.
    #[inline(always)]
    fn restate(&mut self, (peer, account): (Peer, &mut Account), change: usize, messages: usize) -> usize {
        let (total, own) = (self.stored.wrapping_add(change), account.stored.wrapping_add(change));
        (self.stored, account.stored) = (total, own);
        self.probe.unexpected((total, messages), (peer.0, own));
        total
    }
}

impl State {
    /// A message with that many unasked bytes was consumed as it arrived.
    #[inline(always)]
    pub(crate) fn passed_through(&mut self, peer: Peer, payload: usize) {
        self.all_passed_through(peer, 1, payload);
    }

    #[inline(always)]
    pub(crate) fn all_passed_through(&mut self, peer: Peer, messages: usize, payload: usize) {
        if self.endpoints.get(peer).account.owe(payload + messages * OVERHEAD) >= self.flow.batch {
            self.return_credit(peer);
        }
    }

    /// A message with that many unasked bytes became unexpected.
    #[inline(always)]
    pub(crate) fn stored(&mut self, peer: Peer, payload: usize) {
        let account = &mut self.endpoints.get(peer).account;
        self.flow.charge((peer, account), payload + OVERHEAD, self.messages.in_use());
        if self.flow.is_spent {
            self.withhold(peer, payload);
        } else if account.owe(payload + OVERHEAD) >= self.flow.batch {
            self.return_credit(peer);
        }
    }

    #[inline(never)]
    fn withhold(&mut self, peer: Peer, payload: usize) {
        let account = &mut self.endpoints.get(peer).account;
        if account.withheld == 0 && !self.flow.withholding.contains(&peer) {
            self.flow.withholding.push(peer);
        }
        account.withheld += payload + OVERHEAD;
    }

    /// An unexpected message that kept `payload` bytes is gone.
    #[inline(always)]
    pub(crate) fn consumed(&mut self, peer: Peer, payload: usize) {
        let (flow, account) = (&mut self.flow, &mut self.endpoints.get(peer).account);
        flow.restate((peer, account), (payload + OVERHEAD).wrapping_neg(), self.messages.in_use());
        if flow.is_spent || flow.budget != flow.base {
            self.consumed_under_pressure(peer);
        }
    }

    #[inline(never)]
    fn consumed_under_pressure(&mut self, peer: Peer) {
        let (flow, account) = (&mut self.flow, &mut self.endpoints.get(peer).account);
        // A peer that once lacked credit and has since been kept up with says nothing of another's flood.
        if account.is_starved && account.stored >= flow.batch || !flow.is_spent {
            flow.growth.stall = None;
        }
        account.is_neglected = false;
        // One peer's flood does not hold back another whose messages are being consumed.
        let freed = account.withheld.saturating_sub(account.stored);
        account.withheld -= freed;
        if account.owe(freed) >= flow.batch {
            self.return_credit(peer);
        }
        let flow = &mut self.flow;
        if flow.budget > flow.base && flow.stored <= flow.base / 2 {
            flow.budget = flow.base;
            flow.probe.budget(flow.base);
        }
        flow.is_at_limit &= flow.stored > flow.budget;
        if flow.is_spent && flow.stored <= flow.budget / 2 {
            self.relieve();
        }
    }

    /// An envelope said that its sender is out of credit. `held` is the stand-in of a payload to fetch.
    #[cold]
    pub(crate) fn starved(&mut self, peer: Peer, held: Option<Handle>) {
        if !std::mem::replace(&mut self.endpoints.get(peer).account.is_starved, true) {
            self.flow.starved.push(peer);
        }
        while self.flow.held.pop_front_if(|&mut first| !self.receives.is_held(first)).is_some() {}
        self.flow.held.extend(held);
        if !self.flow.is_spent {
            self.relieve();
        }
    }

    /// Fetches held payloads while there is room, and then lets every sender go on.
    #[cold]
    fn relieve(&mut self) {
        self.flow.is_spent = self.flow.stored > self.flow.budget;
        while !self.flow.is_spent {
            let Some(stand_in) = self.flow.held.pop_front() else { break };
            if self.receives.is_held(stand_in) {
                let Arrival { peer, len, .. } = self.fetch(stand_in.index);
                self.flow.charge((peer, &mut self.endpoints.get(peer).account), len, self.messages.in_use());
            }
        }
        if self.flow.is_spent {
            return;
        }
        while let Some(peer) = self.flow.starved.pop().or_else(|| self.flow.withholding.pop()) {
            let account = &mut self.endpoints.get(peer).account;
            (account.is_starved, account.is_neglected) = (false, false);
            let owed = std::mem::take(&mut account.owed) + std::mem::take(&mut account.withheld);
            if owed > 0 {
                self.grant(peer, owed);
            }
        }
    }

    /// Returns a batch of credit that the peer's messages have earned.
    #[cold]
    fn return_credit(&mut self, peer: Peer) {
        let account = &mut self.endpoints.get(peer).account;
        let owed = std::mem::take(&mut account.owed);
        account.is_neglected = false;
        self.grant(peer, owed);
        if self.flow.could_grow() {
            self.review_starved(owed);
        }
    }

    fn grant(&mut self, peer: Peer, owed: usize) {
        // One entry is enough however long the peer does not listen.
        match self.endpoints.backlog(peer).control.back_mut() {
            Some(Control::Credit(pending)) => *pending += owed,
            _ => self.endpoints.control(peer, Control::Credit(owed)),
        }
    }
}
