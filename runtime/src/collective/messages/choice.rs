//! Which algorithm a collective by message takes.
//!
//! Every rank must choose alike, so a choice rests only on the team's size, on packed lengths that all ranks know,
//! and on the parameters.

use crate::collective::team::Team;
use crate::collective::{Blocks, Collective};
use crate::reduction::Kernel;

impl Team<'_> {
    fn is_long(&self, len: usize) -> bool {
        len >= self.settings().long
    }

    pub fn is_few(&self) -> bool {
        self.settings().are_few(self.size)
    }

    /// Whether the blocks of a gather or scatter travel together through a tree.
    pub fn bundles(&self, len: usize) -> bool {
        !self.is_few() && !self.is_long(8 * len)
    }

    pub fn broadcasts_in_shares(&self, len: usize) -> bool {
        self.size > 2 && self.is_long(len / self.size)
    }

    pub fn gathers_in_ring(&self, blocks: &Blocks) -> bool {
        !self.is_few() && self.is_long(blocks.mean_len(self.size))
    }

    pub fn trades_by_doubling(&self, len: usize) -> bool {
        !self.is_few() && !self.is_long(64 * len)
    }

    /// Whether a reduction's shares go round the ring of ranks. All others follow the bracket.
    #[inline]
    pub fn goes_round(&self, len: usize, kernel: &Kernel) -> bool {
        len >= self.settings().long.saturating_mul(self.size) && self.size > 1 && kernel.is_commutative()
    }

    /// Whether the two ranks of a pair in an allreduce each keep only half of so many bytes.
    pub fn halves(&self, len: usize) -> bool {
        self.is_long(len / 2)
    }

    /// Tells apart the algorithms that the collective's `len` chooses among.
    #[inline(always)]
    pub fn algorithm(&self, collective: &Collective, len: usize) -> u32 {
        match collective {
            Collective::Broadcast { .. } => self.broadcasts_in_shares(len).into(),
            Collective::Gather { is_uniform: true, .. } | Collective::Scatter { is_uniform: true, .. } => {
                self.bundles(len).into()
            }
            Collective::Allgather { receive, .. } => self.gathers_in_ring(receive).into(),
            Collective::Alltoall { .. } => (len > 0 && self.trades_by_doubling(len)).into(),
            Collective::Allreduce { kernel, .. } if !self.goes_round(len, kernel) => {
                1 + u32::from(self.halves(len))
            }
            Collective::Reduce { kernel, .. } | Collective::ReduceScatter { kernel, .. } => {
                self.goes_round(len, kernel).into()
            }
            _ => 0,
        }
    }
}
