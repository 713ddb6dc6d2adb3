//! Active messages that a handler wants sent. They leave before the progress call returns, or are parked.

use limpid_btl::{Peer, Tag as Kind};

/// The memory that is kept for the next replies.
const KEPT: usize = 1 << 20;

/// They lie one after another, so that a short one needs no memory of its own.
#[derive(Default)]
pub struct Replies {
    lengths: Vec<(Peer, Kind, usize)>,
    bytes: Vec<u8>,
}

impl Replies {
    /// Adds a message that starts with `head`, and returns the `len` bytes after that to be filled in.
    #[inline]
    pub fn add(&mut self, peer: Peer, kind: Kind, head: &[u8], len: usize) -> &mut [u8] {
        self.lengths.push((peer, kind, head.len() + len));
        self.bytes.extend_from_slice(head);
        let start = self.bytes.len();
        self.bytes.resize(start + len, 0);
        &mut self.bytes[start..]
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    /// Hands each message to `send`, and forgets them all even if that fails.
    #[inline]
    pub(crate) fn drain<E>(
        &mut self,
        mut send: impl FnMut(Peer, Kind, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut rest = &self.bytes[..];
        let sent = self.lengths.drain(..).try_for_each(|(peer, kind, len)| {
            send(peer, kind, rest.split_off(..len).expect("each length was added with its bytes"))
        });
        self.bytes.clear();
        self.bytes.shrink_to(KEPT);
        sent
    }
}
