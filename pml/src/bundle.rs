//! Short messages that wait for the same peer share the next fragment, as a [`batch`].

use std::time::Duration;

use limpid_btl::{Fault, Peer, Purpose, RESERVED_SIZE, batch};

use crate::endpoint::{Endpoint, Line};
use crate::fallback::{Lane, Size};
use crate::flow::{Account, OVERHEAD};
use crate::rail::Rail;
use crate::request::{Cargo, Phase, Send, Sends};
use crate::wire::{self, Match};
use crate::{Pml, State};

/// The bytes that give the length of each message.
pub const LENGTH: usize = 1;
const FRAME: usize = LENGTH + size_of::<Match>();
/// Bounds the work of each try while no fragment is to be had.
const MOST: usize = 64;
/// A rail that has refused is not expected to have a fragment sooner than this.
const RETRY_AFTER: Duration = Duration::from_micros(1);

/// So many sends from the front of a peer's line, which take so many bytes together.
#[derive(Clone, Copy, Default)]
pub struct Bundle {
    pub sends: usize,
    size: usize,
}

impl Send {
    /// Whether it continues a burst of so many `parked` sends, the last one at `last_parked`. Its start then need not
    /// try the rails again: they have only just refused, and the burst fills a bundle meanwhile.
    pub fn awaits_company(&self, parked: usize, last_parked: Duration) -> bool {
        self.can_be_bundled()
            && !parked.is_multiple_of(MOST)
            && self.attempt.parked_at().is_some_and(|now| now < last_parked + RETRY_AFTER)
    }

    /// Each fits the reserved capacity, so a bundle can always be cut down to that.
    fn can_be_bundled(&self) -> bool {
        self.cargo == Cargo::Message
            && self.phase == Phase::Waiting
            && !self.is_synchronous
            && FRAME + self.buffer.len() <= RESERVED_SIZE
    }
}

impl Bundle {
    /// As many as have credit and fit `room`.
    pub fn within(room: usize, line: &Line, account: &Account, sends: &Sends) -> Self {
        let (mut bundle, mut spent) = (Self::default(), 0);
        for send in line.front_run().take(MOST).map(|index| &sends[index]) {
            let (len, size) = (send.buffer.len(), bundle.size + FRAME + send.buffer.len());
            if !send.can_be_bundled() || size > room || !account.covers(spent + len) {
                break;
            }
            (bundle, spent) = (Self { sends: bundle.sends + 1, size }, spent + len + OVERHEAD);
        }
        bundle
    }
}

impl Pml {
    /// Sends `wanted`, which starts with the send `first`, or a part of it. Says whether a rail took any.
    pub(crate) fn send_bundle(&mut self, peer: Peer, first: u32, wanted: Bundle) -> Result<bool, Fault> {
        let State { sends, endpoints, clock, .. } = &mut self.state;
        let Endpoint { route, next, backlog, account, .. } = endpoints.get(peer);
        let (mut attempt, mut bundle) = (std::mem::take(&mut sends[first].attempt), wanted);
        let offer = |rail: &mut Rail, _, size: Size| {
            bundle = if size == Size::Reserved {
                Bundle::within(RESERVED_SIZE, &backlog.ordered, account, sends)
            } else {
                wanted
            };
            (bundle.size <= size.on(&rail.attributes)).then(|| {
                let (mut space, mut sequence) =
                    (rail.module.allocate(peer, bundle.size, Purpose::Message)?, *next);
                for send in backlog.ordered.front_run().take(bundle.sends).map(|index| &sends[index]) {
                    let message = batch::add::<LENGTH>(&mut space, size_of::<Match>() + send.buffer.len());
                    let matching = Match::new(sequence, &send.envelope, send.element);
                    send.buffer.pack(0, wire::put(message.expect("room for each message"), matching));
                    sequence.advance();
                }
                rail.module.send(peer, wire::BUNDLE);
                *next = sequence;
                Ok(())
            })
        };
        let taker = attempt.place((&mut self.rails[..], route, peer), Lane::Fastest, wanted.size, offer);
        sends[first].attempt = attempt;
        let Some(rail) = taker? else { return Ok(false) };

        let (probe, now) = (&self.rails[rail].probe, clock());
        probe.bundled(bundle.sends);
        for index in backlog.ordered.front_run().take(bundle.sends) {
            let send = &mut sends[index];
            (send.phase, send.sent) = (Phase::Moving, send.buffer.len());
            send.attempt.unpark(&self.rails, &|| now);
            account.spend(send.sent);
            probe.whole_sent(peer.0, send.sent);
        }
        Ok(true)
    }
}
