//! Programs rely on buffering. So where holding a sender back might hang one, the budget grows.

use std::time::Duration;

use limpid_btl::Peer;

use crate::State;

/// A stalled receiver's budget doubles in this time, and gains `GAIN_PER_SECOND` besides.
const DOUBLING: Duration = Duration::from_millis(700);
const GAIN_PER_SECOND: f64 = (4 << 20) as f64;
/// The most that the time between two failed polls counts as waiting.
const LONGEST_POLL: Duration = Duration::from_millis(50);
/// How often a stalled receiver looks at its budget.
pub const STALL_TICK: Duration = Duration::from_millis(5);
/// The least time between two reviews by a receiver that is too busy to stall.
const REVIEW_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Growth {
    /// Time spent waiting since a starved peer's message was last consumed, and when it was last added to.
    pub stall: Option<(Duration, Duration)>,
    /// The next review comes no sooner than that time, and after so many more bytes have been consumed.
    review: (Duration, usize),
}

impl State {
    /// A sender is held back. `needs` names the peers that the rank is blocked on, and is `None` if it only idles.
    pub(crate) fn grow_budget(&mut self, needs: Option<&dyn Fn(Peer) -> bool>) {
        let now = (self.clock)();
        let flow = &mut self.flow;
        let (waited, last) = flow.growth.stall.get_or_insert((Duration::ZERO, now));
        *waited += now.saturating_sub(std::mem::replace(last, now)).min(LONGEST_POLL);
        let by_time = flow.base as f64 * waited.div_duration_f64(DOUBLING).exp2()
            + waited.as_secs_f64() * GAIN_PER_SECOND;

        // A peer whose messages have all been consumed has its credit back, and is merely late.
        let is_mutual = |&&peer: &&Peer| {
            let account = self.endpoints.peek(peer).map(|endpoint| &endpoint.account);
            account
                .zip(needs)
                .is_some_and(|(account, needs)| account.stored > 0 && needs(peer) || account.held_sends > 0)
        };
        // Ranks that all send before they receive: each is itself held back, after sending as much as it holds.
        let is_exchange = needs.is_some() && flow.held_sends > 0 && flow.regained >= flow.budget / 2;
        let (peer, wanted) = match flow.starved.iter().find(is_mutual) {
            Some(&peer) => (peer, 2 * flow.budget.max(flow.stored)),
            None if is_exchange => (flow.starved[0], 2 * flow.budget.max(flow.stored)),
            None if by_time >= 1.25 * flow.budget as f64 => (flow.starved[0], by_time as usize),
            None => return,
        };
        self.raise_budget(peer, wanted);
    }

    /// So many more bytes have been `consumed` while a sender is held back.
    ///
    /// A rank that is kept busy by one sender never stalls, yet that one may stop only once another has sent all.
    /// One that takes messages as they came, or from each sender in turn, serves all before it has consumed as many
    /// bytes as it holds. One that drains its senders one by one looks like the first, so the steps are small.
    pub(super) fn review_starved(&mut self, consumed: usize) {
        let Self { flow, endpoints, clock, .. } = self;
        let (time, bytes) = &mut flow.growth.review;
        *bytes = bytes.saturating_sub(consumed);
        if *bytes > 0 || clock() < *time {
            return;
        }
        (*time, *bytes) = (clock() + REVIEW_PERIOD, flow.stored);
        let was_neglected = |peer: &Peer| {
            let account = &mut endpoints.get(*peer).account;
            std::mem::replace(&mut account.is_neglected, account.stored > 0)
        };
        if let Some(peer) = flow.starved.iter().copied().filter(was_neglected).last() {
            let wanted = flow.budget.max(flow.stored) + flow.base;
            self.raise_budget(peer, wanted);
        }
    }

    fn raise_budget(&mut self, for_peer: Peer, wanted: usize) {
        let flow = &mut self.flow;
        if flow.budget < flow.limit {
            flow.budget = wanted.min(flow.limit);
            flow.probe.budget_grew(flow.budget, for_peer.0);
        } else if flow.stored > flow.budget {
            flow.is_at_limit = true;
            flow.probe.budget_exhausted(flow.limit);
        }
        self.relieve();
    }
}
