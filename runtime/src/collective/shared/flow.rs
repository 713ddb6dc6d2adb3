//! Who sends to whom in a gather, a scatter or an alltoall.

use std::ops::Range;

use limpid_telemetry::CollectiveKind as Kind;

use crate::collective::stores::Stores;

pub(super) struct Flow {
    pub kind: Kind,
    pub senders: Range<usize>,
    pub receivers: Range<usize>,
    /// This rank has a block for itself, which it copies.
    pub has_own: bool,
    /// The blocks for each rank that are not empty, as far as this one knows.
    partners: usize,
}

impl Flow {
    #[inline(always)]
    pub fn gather(size: usize, root: usize, has_own: bool) -> Self {
        Self { kind: Kind::Gather, senders: 0..size, receivers: root..root + 1, has_own, partners: 1 }
    }

    #[inline(always)]
    pub fn scatter(size: usize, root: usize, has_own: bool) -> Self {
        Self { kind: Kind::Scatter, senders: root..root + 1, receivers: 0..size, has_own, partners: 1 }
    }

    #[inline(always)]
    pub fn alltoall(size: usize, partners: usize) -> Self {
        Self { kind: Kind::Alltoall, senders: 0..size, receivers: 0..size, has_own: true, partners }
    }

    /// How many parcels a sender has for the places below `end`.
    #[inline(always)]
    pub fn parcels(&self, from: usize, end: usize) -> usize {
        end - self.receivers.start - usize::from((self.receivers.start..end).contains(&from))
    }

    /// How to write a block of `len` bytes, if all are like it.
    #[inline(always)]
    pub fn stores(&self, len: usize) -> Stores {
        let size = self.senders.len().max(self.receivers.len());
        Stores::suiting(size, 2 * size * self.partners, len)
    }
}
