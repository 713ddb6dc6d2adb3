//! What ranks at a board show each other of the collective that they are in.

use limpid_telemetry::CollectiveKind as Kind;

/// A collective as all ranks must see it: its kind, and a length or root. The top bits count the board's uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Purpose(pub u64);

impl Purpose {
    const FIGURE_BITS: u32 = 44;
    const COUNT_SHIFT: u32 = Self::FIGURE_BITS + 4;
    /// Part of a figure. It says that each rank has its own, and stays when the figure is replaced.
    pub const VARYING: usize = 1 << (Self::FIGURE_BITS - 1);

    pub fn count(self) -> u64 {
        self.0 >> Self::COUNT_SHIFT
    }

    pub fn kind(self) -> Kind {
        Kind::ALL[(self.0 >> Self::FIGURE_BITS) as usize % 16 % Kind::ALL.len()]
    }

    pub fn figure(self) -> usize {
        self.0 as usize % Self::VARYING
    }

    pub fn is_varying(self) -> bool {
        self.0 as usize & Self::VARYING != 0
    }

    pub fn with_figure(self, figure: usize) -> Self {
        Self((self.0 - self.figure() as u64) | figure as u64)
    }

    #[inline(always)]
    pub fn next(self, kind: Kind, figure: usize) -> Self {
        Self((self.count() + 1) << Self::COUNT_SHIFT | (kind as u64) << Self::FIGURE_BITS | figure as u64)
    }
}
