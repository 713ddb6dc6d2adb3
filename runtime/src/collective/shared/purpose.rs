//! What ranks at a board show each other of the collective that they are in, and how they compare it.

use limpid_telemetry::CollectiveKind as Kind;

use super::board::Board;
use crate::collective::mark::IN_ORDER;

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

impl Board {
    /// The figure that a rank in the same kind of collective has noted in place of its own.
    #[inline(always)]
    pub(super) fn figure_from(&self, place: usize, number: u64) -> usize {
        let theirs = Purpose(self.note(place, number));
        if theirs.with_figure(0) != self.purpose.with_figure(0) {
            self.disagree(place, theirs);
        }
        theirs.figure()
    }

    #[inline(always)]
    pub(super) fn compare(&self, place: usize, theirs: Purpose) {
        if theirs != self.purpose {
            self.disagree(place, theirs);
        }
    }

    /// The ranks no longer agree on where anything lies, so no later collective could be trusted either.
    #[cold]
    fn disagree(&self, place: usize, theirs: Purpose) -> ! {
        let describe = |purpose: Purpose| match purpose.kind() {
            kind @ (Kind::Barrier | Kind::Gather | Kind::Scatter) => kind.name().into(),
            Kind::Alltoall if purpose.is_varying() => "alltoall of varying lengths".into(),
            Kind::Broadcast => {
                format!("broadcast from {}", self.neighbours[purpose.figure() % self.size()].peer)
            }
            kind => format!("{} of {} bytes", kind.name(), purpose.figure()),
        };
        let (ours, theirs, peer) = (describe(self.purpose), describe(theirs), self.neighbours[place].peer);
        self.process.abort(1, &format!("this rank's {ours} met {peer}'s {theirs}; {IN_ORDER}"))
    }
}
