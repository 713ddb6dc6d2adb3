//! The bytes of a message in several fragments that come before its receive does.

use limpid_btl::copy::WORTHWHILE;
use limpid_btl::{Peer, Relay};

use crate::datatype::Buffer;
use crate::pool::Spares;
use crate::rail::Rail;
use crate::receive::copy_out;

/// What a stand-in keeps for the receive that will adopt it.
#[derive(Default)]
pub struct Hoard {
    /// The bytes that count against the budget, and how many of them have come.
    charged: usize,
    kept: usize,
    /// With their offsets.
    chunks: Vec<(usize, Chunk)>,
}

enum Chunk {
    Copied(Vec<u8>),
    /// The bytes stay in the fragment that brought them, which saves a copy.
    InPlace {
        rail: usize,
        relay: Relay,
    },
}

impl Hoard {
    pub fn expect(&mut self, len: usize) {
        (self.charged, self.kept) = (len, 0);
    }

    /// Keeps a copy of `bytes`, or else the `relay` of that rail in which they lie. Says whether it keeps the relay.
    /// Bytes beyond those expected are dropped.
    pub fn keep(
        &mut self,
        offset: usize,
        bytes: &[u8],
        relay: Option<(usize, Relay)>,
        spares: &mut Spares,
    ) -> bool {
        if bytes.is_empty() || bytes.len() > self.charged - self.kept {
            return false;
        }
        self.kept += bytes.len();
        let chunk = match (relay, self.chunks.last_mut()) {
            (Some((rail, relay)), _) => Chunk::InPlace { rail, relay: relay.ending(bytes.len()) },
            // Short chunks would take far more memory than they are charged.
            (None, Some((at, Chunk::Copied(last))))
                if bytes.len().max(last.len()) < WORTHWHILE && offset.wrapping_add(bytes.len()) == *at =>
            {
                last.splice(..0, bytes.iter().copied());
                *at = offset;
                return false;
            }
            (None, _) => {
                let mut copy = spares.take(bytes.len());
                copy_out(bytes, &mut copy);
                Chunk::Copied(copy)
            }
        };
        self.chunks.push((offset, chunk));
        relay.is_some()
    }

    /// Writes what it has to `buffer`, and gives each relay back.
    pub fn empty_into(&mut self, buffer: &Buffer, (rails, peer): (&mut [Rail], Peer), spares: &mut Spares) {
        for (offset, chunk) in self.chunks.drain(..) {
            match chunk {
                Chunk::Copied(bytes) => {
                    // SAFETY: a vector lies in writable memory.
                    unsafe { buffer.take_chunk(offset, &bytes, true, false) };
                    spares.give_back(bytes);
                }
                Chunk::InPlace { rail, relay } => {
                    // SAFETY: the relay has not been given back, and its rail is open.
                    unsafe { buffer.take_chunk(offset, relay.bytes(), true, false) };
                    rails[rail].module.take_back(peer, relay);
                }
            }
        }
    }

    /// Forgets the message, and returns what it was charged. Only copies may be left.
    pub fn discard(&mut self) -> usize {
        self.chunks.clear();
        std::mem::take(&mut self.charged)
    }
}
