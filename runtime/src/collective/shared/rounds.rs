//! Rounds: barriers, and the collectives to which each rank brings only a few bytes.
//!
//! Each rank stamps its seat, and waits until all have. None can then be two rounds ahead, so two rows of seats suffice.

use std::cell::UnsafeCell;
use std::hint::spin_loop;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use limpid_btl::copy::ask_to_own;
use limpid_telemetry::CollectiveKind as Kind;

use super::board::{APART, Board};
use super::wait::GLANCES;
use crate::collective::packed::{Bytes, Reduction};

pub const SEAT_ROOM: usize = 12;
/// A stamp counts rounds in this unit, and holds the length of the bytes below it.
const ROUND: u32 = 16;

#[repr(C)]
struct Seat {
    stamp: AtomicU32,
    bytes: UnsafeCell<[u8; SEAT_ROOM]>,
}

// SAFETY: a rank writes its bytes before its stamp, and the others read them after it.
unsafe impl Sync for Seat {}

/// A rank's view of the seats, with which a board begins.
pub struct Seats {
    row_len: usize,
    /// Of the present round.
    stamp: u32,
}

impl Seats {
    /// A pair's seats are all in one line. Among more ranks, those who have gone on to the next round would take the
    /// lines from those who still read this one's.
    pub fn new(size: usize) -> Self {
        let len = size * size_of::<Seat>();
        Self { row_len: if size == 2 { len } else { len.next_multiple_of(APART) }, stamp: 0 }
    }

    pub fn footprint(size: usize) -> usize {
        2 * Self::new(size).row_len
    }
}

impl Board {
    /// The seats of the present round.
    #[inline(always)]
    fn row(&self) -> &[Seat] {
        let start = (self.seats.stamp / ROUND) as usize % 2 * self.seats.row_len;
        // SAFETY: both rows are aligned and inside the mapping, and any bytes make a valid seat.
        unsafe { std::slice::from_raw_parts(self.region.start().add(start).cast(), self.size()) }
    }

    /// The `len` bytes that each rank has brought.
    #[inline(always)]
    pub(super) fn seated(&self, len: usize) -> impl Fn(usize) -> Bytes + Copy {
        assert!(len <= SEAT_ROOM);
        let row = self.row();
        // SAFETY: the bytes are inside the seat.
        move |place| unsafe { Bytes::new(row[place].bytes.get().cast(), len) }
    }

    /// Which ranks this one need not wait for.
    #[inline(always)]
    fn sitters(&self) -> impl Fn(usize) -> bool + Copy + Unpin {
        let (row, stamp, me) = (self.row(), self.seats.stamp, self.me);
        move |place| (row[place].stamp.load(Acquire) == stamp) | (place == me)
    }

    /// Starts a round, to which this rank brings `bytes`. At its end, all have passed every step.
    #[inline(always)]
    pub fn sit(&mut self, kind: Kind, bytes: Bytes) {
        self.seats.stamp = (self.seats.stamp & !(ROUND - 1)).wrapping_add(ROUND + bytes.len() as u32);
        if kind == Kind::Barrier && self.opener.take() == Some(self.me) {
            self.let_others_sit();
        }
        self.seated(bytes.len())(self.me).pack(&bytes.buffer(), 0);
        self.row()[self.me].stamp.store(self.seats.stamp, Release);
        self.ring();
        self.begin(kind, bytes.len());
        self.slowest = self.steps;
        if bytes.len() > 0 {
            self.count(|_| (bytes.len(), bytes.len()));
        }
    }

    /// The last rank to come to a barrier is the first to leave it. So a rank that all others are likely to wait for
    /// next holds back, though only for a moment.
    #[inline(never)]
    fn let_others_sit(&self) {
        self.process.end_burst();
        self.claim_next_stamp();
        self.glance_at_round();
    }

    /// Says whether all ranks have sat down to the present round, after a short wait.
    #[inline(always)]
    pub fn glance_at_round(&self) -> bool {
        if self.size() > 2 || self.process.is_oversubscribed || !self.is_attended {
            return self.glance(0..self.size(), self.sitters());
        }
        // A pair's one line is written next by whoever reads it, so asking to own it saves a second trip.
        let (seat, stamp) = (&self.row()[1 - self.me].stamp, self.seats.stamp);
        seat.load(Acquire) == stamp
            || (0..GLANCES).any(|_| {
                spin_loop();
                ask_to_own(seat);
                seat.load(Acquire) == stamp
            })
    }

    pub async fn await_round(&self) {
        self.settle(0..self.size(), self.sitters()).await;
    }

    pub(super) async fn round(&mut self, kind: Kind, bytes: Bytes) {
        self.sit(kind, bytes);
        if !self.glance_at_round() {
            self.await_round().await;
        }
    }

    pub async fn barrier(&mut self) {
        self.round(Kind::Barrier, Bytes::EMPTY).await;
    }

    /// A whole collective that [is one round](crate::collective::Collective::round).
    pub async fn in_one_round(&mut self, kind: Kind, reduction: Option<Reduction<'_>>) {
        self.round(kind, reduction.map_or(Bytes::EMPTY, |reduction| reduction.input)).await;
        reduction.into_iter().for_each(|reduction| self.fold_round(reduction));
    }
}
