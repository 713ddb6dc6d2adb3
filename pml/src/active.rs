//! Sending other frameworks' active messages, which keep their places in the pair's order.

use limpid_btl::copy::{hand_over, short_or};
use limpid_btl::{Peer, Purpose, RESERVED_SIZE, Refusal, Tag as Kind};

use crate::rail::Rail;
use crate::request::Cargo;
use crate::wire::{self, Sequence};
use crate::{Error, Pml, Replies};

impl Pml {
    /// Sends `parts`, joined, to the handler of `kind` on `peer`, in order with all else sent there.
    /// If it cannot leave at once, a copy waits on the backlog.
    #[inline]
    pub fn send_active(&mut self, peer: Peer, kind: Kind, parts: &[&[u8]]) -> Result<(), Error> {
        let (len, limit) = (parts.iter().map(|part| part.len()).sum(), self.active_limit(peer)?);
        if len > limit {
            return Err(Error::ActiveTooLong { len, limit });
        }
        if self.send_active_inline(peer, kind, parts, len) {
            return Ok(());
        }
        self.send_own(peer, Cargo::Active(kind), parts.concat())
    }

    /// A reply may be as long as its receiver's limit allows.
    pub fn send_replies(&mut self, replies: &mut Replies) -> Result<(), Error> {
        replies.drain(|peer, kind, bytes| {
            let fits = bytes.len() <= self.active_limit(peer)?;
            if fits && self.send_active_inline(peer, kind, &[bytes], bytes.len()) {
                return Ok(());
            }
            self.send_own(peer, Cargo::Active(kind), bytes.to_vec())
        })
    }

    #[inline(always)]
    fn send_active_inline(&mut self, peer: Peer, kind: Kind, parts: &[&[u8]], len: usize) -> bool {
        let endpoint = self.state.endpoints.get(peer);
        let has_left = endpoint.is_open_to(len)
            && send_sequenced(&mut self.rails[endpoint.route.next_rail], peer, kind, endpoint.next, parts)
                .is_ok();
        if has_left {
            endpoint.has_sent(len);
            endpoint.route.take_turn();
        }
        has_left
    }

    /// The longest active message to `peer`.
    #[inline]
    pub fn active_limit(&mut self, peer: Peer) -> Result<usize, Error> {
        let route = &mut self.state.endpoints.get(peer).route;
        route.ensure(&mut self.rails, peer)?;
        Ok(route.max_send_size.max(RESERVED_SIZE) - size_of::<Sequence>())
    }
}

#[inline(always)]
pub(crate) fn send_sequenced(
    rail: &mut Rail,
    peer: Peer,
    kind: Kind,
    sequence: Sequence,
    parts: &[&[u8]],
) -> Result<(), Refusal> {
    let len: usize = parts.iter().map(|part| part.len()).sum();
    let mut rest =
        wire::put(rail.module.allocate(peer, size_of::<Sequence>() + len, Purpose::Message)?, sequence);
    for part in parts {
        let space = rest.split_off_mut(..part.len()).expect("room for each part");
        // SAFETY: the two slices are as long as each other, and one is borrowed mutably.
        unsafe { short_or(hand_over, part.as_ptr(), space.as_mut_ptr(), part.len()) };
    }
    rail.module.send(peer, kind);
    if kind != wire::CANCEL {
        rail.probe.whole_sent(peer.0, len);
    }
    Ok(())
}
