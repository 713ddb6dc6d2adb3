//! Cutting a message into fragments, and putting one on a rail behind its header.
//!
//! A message leaves from its end. Programs go through their data forward, so its end is what the sender's caches still
//! hold, and its start is what the receiver wants next.

use limpid_btl::copy::LINE;
use limpid_btl::{Peer, Purpose, Refusal};

use crate::datatype::Buffer;
use crate::endpoint::Endpoint;
use crate::fallback::Size;
use crate::pool::Handle;
use crate::rail::Rail;
use crate::wire::{self, Match, Sequence, Span, Start};

/// The header of a fragment that carries a message's bytes.
#[derive(Clone, Copy)]
pub enum Head<'a> {
    Eager(Match),
    /// With the key to an exposed buffer, or with nothing.
    Start(Start, &'a [u8]),
    Piece(Sequence),
    /// For that receive.
    Data(Handle),
}

/// So many bytes of `buffer` are `allowed` to leave, and `sent` of them have.
pub struct Part<'a> {
    pub buffer: &'a Buffer,
    pub sent: usize,
    pub allowed: usize,
    /// The receiver is likely to be idle.
    pub overlaps: bool,
}

impl Endpoint {
    /// Whether a message of several fragments that starts now is likely to find its receiver idle. It does not in an
    /// exchange, with receives `posted`, nor in a stream of unattended sends that nothing answers.
    #[inline(always)]
    pub(crate) fn starts_lone(&mut self, posted: usize, is_unattended: bool) -> bool {
        let is_answer = std::mem::replace(&mut self.expected_at_start, self.expected) != self.expected;
        posted == 0 && (is_answer || !is_unattended)
    }
}

impl Part<'_> {
    /// Where in the message the next `len` bytes to leave are.
    #[inline(always)]
    pub fn offset(&self, len: usize) -> usize {
        self.buffer.len() - self.sent - len
    }

    /// The payload for a fragment of at most `size` on `rail`, with a header of that many bytes.
    #[inline(always)]
    pub fn chunk(&self, rail: &Rail, size: Size, header: usize) -> usize {
        let Self { buffer, sent, allowed, overlaps } = *self;
        let (room, left) = (size.on(&rail.attributes) - header, allowed - sent);
        let mut most = if room >= LINE { room / LINE * LINE } else { room };
        // Where the ranks' processors do the copying, a short first chunk lets the receiver start early. Packing is
        // as slow as unpacking, so a packed message needs a short last chunk too.
        let (first, longest) = if buffer.contiguous().is_some() { (8 << 10, 32 << 10) } else { (4 << 10, 0) };
        if overlaps && !rail.attributes.abilities.put {
            most = most.min((4 * sent).min(longest.max(buffer.len() / 8)).max(first) / LINE * LINE);
        }
        if left <= room.min((most + most / 2).max(2 * first)) {
            return left;
        }
        // With the odd bytes gone, the other chunks start at whole lines of the message.
        let odd = self.offset(most).wrapping_neg() % LINE;
        if odd < most { most - odd } else { most }
    }

    /// Sends the next [`chunk`](Self::chunk), or all of an eager message. Returns the bytes that it carried.
    #[inline(always)]
    pub fn send(&self, rail: &mut Rail, peer: Peer, head: Head<'_>, size: Size) -> Result<usize, Refusal> {
        let (kind, header) = match head {
            Head::Eager(_) => (wire::EAGER, size_of::<Match>()),
            Head::Start(_, key) => (wire::START, size_of::<Start>() + key.len()),
            Head::Piece(_) => (wire::PIECE, size_of::<Sequence>()),
            Head::Data(_) => (wire::DATA, size_of::<Span>()),
        };
        let carried = if kind == wire::EAGER { self.allowed } else { self.chunk(rail, size, header) };
        let purpose = match kind {
            wire::DATA => Purpose::Bulk,
            _ if self.sent + carried < self.allowed => Purpose::Followed,
            _ => Purpose::Message,
        };
        let offset = self.offset(carried);
        let (front, payload) = rail.module.allocate(peer, header + carried, purpose)?.split_at_mut(header);
        match head {
            Head::Eager(matching) => _ = wire::put(front, matching),
            Head::Start(start, key) => wire::put(front, start).copy_from_slice(key),
            Head::Piece(sequence) => _ = wire::put(front, sequence),
            Head::Data(receive) => _ = wire::put(front, Span { receive, bytes: offset as u64 }),
        }
        self.buffer.hand_over(offset, payload);
        rail.module.send(peer, kind);
        Ok(carried)
    }
}
