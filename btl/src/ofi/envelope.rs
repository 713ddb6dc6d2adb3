//! What goes before each fragment, and how a peer's fragments are put back in order.
//!
//! Even with `FI_ORDER_SAS`, a long message may complete after a short one that followed it.

use std::collections::HashMap;

use bytemuck::{Pod, Zeroable};
use hmac::Mac;
use limpid_telemetry::{Gap, Layer, RailProbe};

use crate::{Framework, Job, Peer, Sink, Tag, batch};

pub const ENVELOPE: usize = size_of::<Envelope>();
/// The fragment is a [`batch`] of others, each behind its tag.
pub const BATCH: Tag = Tag::new(Framework::Btl, 0);
const LENGTH: usize = 3;

/// Writes `fragment` into a batch after `len` bytes, and returns the new length if it fits.
#[inline]
pub fn append(bytes: &mut [u8], len: usize, tag: Tag, fragment: &[u8]) -> Option<usize> {
    let message = batch::add::<LENGTH>(&mut &mut bytes[len..], 1 + fragment.len())?;
    message[0] = tag.0;
    message[1..].copy_from_slice(fragment);
    Some(len + LENGTH + message.len())
}

#[inline]
fn unpack(peer: Peer, tag: Tag, bytes: &[u8], sink: &mut dyn Sink) {
    if tag != BATCH {
        _ = sink.deliver(peer, tag, bytes);
        return;
    }
    batch::unpack::<LENGTH>(bytes, |message| {
        _ = message.split_first().map(|(&tag, fragment)| sink.deliver(peer, Tag(tag), fragment));
    });
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Envelope {
    /// Derived from the job's secret for this sender, receiver and rail. With `sequence`, it is good once.
    pass: [u8; 15],
    tag: u8,
    pub from: u32,
    sequence: u32,
}

/// The two directions between this rank and one peer, on one rail.
pub struct Correspondence {
    next_out: Envelope,
    next_in: Envelope,
    early: HashMap<u32, (Tag, Vec<u8>)>,
    gap: Option<Gap>,
    /// The sequence after the last tail, and the one that was missing at the last check-up with for how many.
    tailed: u32,
    missing: (u32, u32),
}

impl Correspondence {
    pub fn new(job: &Job, peer: Peer, rail: usize) -> Self {
        let first = |from: Peer, to: Peer| {
            let digest = job.seal().chain_update(format!("ofi {from} {to} {rail}")).finalize().into_bytes();
            Envelope { pass: std::array::from_fn(|at| digest[at]), tag: 0, from: from.0, sequence: 0 }
        };
        let (next_out, next_in) = (first(job.me, peer), first(peer, job.me));
        Self { next_out, next_in, early: HashMap::new(), gap: None, tailed: 0, missing: (0, 0) }
    }

    /// A provider may replace a broken connection without a word about the messages that were in it. So at a
    /// check-up an empty batch follows whatever was sent, and a loss shows as a gap.
    pub fn send_tail(&mut self, send: impl FnOnce(&[u8]) -> bool) {
        let tail = Envelope { tag: BATCH.0, ..self.next_out };
        if self.tailed != tail.sequence && send(bytemuck::bytes_of(&tail)) {
            self.tailed = tail.sequence.wrapping_add(1);
            self.next_out.sequence = self.tailed;
        }
    }

    /// Call at each check-up. Says for how many in a row the same message has been missing.
    pub fn checkups_missing(&mut self) -> u32 {
        let is_same = self.gap.is_some() && self.missing.0 == self.next_in.sequence;
        self.missing = (self.next_in.sequence, if is_same { self.missing.1 + 1 } else { 0 });
        self.missing.1
    }

    #[inline]
    pub fn seal(&mut self, tag: Tag, message: &mut [u8]) {
        message[..ENVELOPE].copy_from_slice(bytemuck::bytes_of(&Envelope { tag: tag.0, ..self.next_out }));
        self.next_out.sequence = self.next_out.sequence.wrapping_add(1);
    }

    /// Whether the peer sealed this, and it has not been delivered before.
    #[inline]
    pub fn admits(&self, envelope: &Envelope) -> bool {
        let difference = envelope.pass.iter().zip(self.next_in.pass).fold(0, |all, (a, b)| all | (a ^ b));
        difference == 0 && envelope.sequence.wrapping_sub(self.next_in.sequence).cast_signed() >= 0
    }

    #[inline]
    pub fn receive(&mut self, envelope: Envelope, fragment: &[u8], sink: &mut dyn Sink, probe: &RailProbe) {
        let (peer, next) = (Peer(envelope.from), &mut self.next_in.sequence);
        if envelope.sequence != *next {
            probe.reordered(Layer::Btl);
            self.gap.get_or_insert_with(|| probe.gap(Layer::Btl, peer.0, *next, envelope.sequence));
            self.early.insert(envelope.sequence, (Tag(envelope.tag), fragment.to_vec()));
            return;
        }
        unpack(peer, Tag(envelope.tag), fragment, sink);
        *next = next.wrapping_add(1);
        if self.gap.is_some() {
            while let Some((tag, fragment)) = self.early.remove(next) {
                unpack(peer, tag, &fragment, sink);
                *next = next.wrapping_add(1);
            }
            self.gap.take_if(|_| self.early.is_empty());
        }
    }
}
