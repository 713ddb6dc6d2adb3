//! The memory that a communicator's ranks on one node share. All zeros is its first state.
//!
//! ```text
//! seats    a row for even rounds and one for odd, with 16 bytes for each rank: a stamp and its few bytes
//! cores    a word for each rank: the core that it last ran on
//! lanes    for each rank:  +0 the last step that it has passed   +8 what it is doing
//!                          +16 the last step whose loans it declined   +128 its cells
//! stage    data too long for a cell, in 32 granules
//! ```
//!
//! All ranks go through the same *rounds* and *steps* in the same order, so each knows without being told where
//! the data lies. A rank stamps its cell of a step as it gets on. Memory is used again once every rank has passed
//! the step that last used it.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use limpid_btl::copy::{LINE, ask_to_own};
use limpid_btl::region::{Backing, Region, RegionName};
use limpid_btl::{Doorbell, Peer};
use limpid_pml::Context;
use limpid_telemetry::{CollectiveKind as Kind, RailProbe};

use super::lines::Pen;
use super::purpose::Purpose;
use super::rounds::Seats;
use super::stage::{Layout, Stage, Step};
use crate::collective::packed::{Bytes, Packed};
use crate::collective::team::Team;
use crate::process::Process;
use crate::wait::Call;

/// Processors fetch lines in pairs.
pub const APART: usize = 2 * LINE;
const PAGE: usize = 4096;

pub const CELLS: u64 = 32;
const CELL_HEAD: usize = 2 * size_of::<u64>();
/// The data that shares a line with the cell's stamp.
const FIRST_ROOM: usize = LINE - CELL_HEAD;
/// Up to so many ranks, a cell has eight more lines. They are its owner's alone, so it can claim them ahead.
const WIDE: usize = 16;
/// The low bits of a cell's stamp count how far its rank has come within the step.
const PHASE_BITS: u32 = 16;

/// Large buffers start at or just after the start of a page. A load waits for an earlier store to the same place in
/// another page, so data that lay just behind them would be read one line at a time.
const SKEW: usize = 512;

pub struct Neighbour {
    pub peer: Peer,
    doorbell: Doorbell,
}

pub struct Board {
    pub(super) region: Region,
    pub(super) name: RegionName,
    pub(super) seats: Seats,
    cores: usize,
    lanes: usize,
    cell_len: usize,
    pub(super) stage: Stage,
    pub me: usize,
    pub neighbours: Box<[Neighbour]>,
    pub(super) steps: u64,
    /// Every rank is known to have passed this step.
    pub(super) slowest: u64,
    pub(super) last_root: usize,
    /// The root of the broadcast or scatter that followed the last barrier.
    pub(super) opener: Option<usize>,
    pub(super) purpose: Purpose,
    /// The caller waits for this collective and has nothing else to do.
    pub is_attended: bool,
    /// The call that waits, where a wait blocks.
    pub call: Call,
    /// Yields left before one is timed.
    pub(super) untimed: AtomicU32,
    pub(super) pen: Pen,
    pub(super) scratch: Packed,
    pub(super) process: Arc<Process>,
    pub(super) context: Context,
    rail: RailProbe,
}

impl Board {
    fn cores(size: usize) -> usize {
        Seats::footprint(size).next_multiple_of(APART)
    }

    fn lanes(size: usize) -> usize {
        (Self::cores(size) + size * size_of::<u32>()).next_multiple_of(APART)
    }

    fn cell_len(size: usize) -> usize {
        if size <= WIDE { 9 * LINE } else { LINE }
    }

    #[inline(always)]
    fn lane_len(cell_len: usize) -> usize {
        APART + CELLS as usize * cell_len
    }

    fn stage(size: usize) -> Range<usize> {
        let start =
            (Self::lanes(size) + size * Self::lane_len(Self::cell_len(size))).next_multiple_of(PAGE) + SKEW;
        start..start + (size << 18).clamp(1 << 20, 8 << 20).max(size << 16).next_power_of_two()
    }

    pub(super) fn footprint(size: usize) -> usize {
        Self::stage(size).end
    }

    /// `backing` has its pages.
    pub(super) fn map(backing: &Backing, name: RegionName, team: &Team<'_>) -> io::Result<Self> {
        let process = &team.communicator.process;
        let node = process.job.node.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let neighbour = |place| {
            let peer = team.peer(place);
            Neighbour { peer, doorbell: node.doorbell(peer) }
        };
        let board = Self {
            region: backing.map(Self::footprint(team.size))?,
            name,
            seats: Seats::new(team.size),
            cores: Self::cores(team.size),
            lanes: Self::lanes(team.size),
            cell_len: Self::cell_len(team.size),
            stage: Stage::new(Self::stage(team.size), team.size),
            me: team.me,
            neighbours: (0..team.size).map(neighbour).collect(),
            steps: CELLS,
            slowest: CELLS,
            last_root: 0,
            opener: None,
            purpose: Purpose(0),
            is_attended: false,
            call: "",
            untimed: AtomicU32::new(0),
            pen: Pen::default(),
            scratch: super::combining::scratch(team.size),
            process: process.clone(),
            context: team.communicator.context,
            rail: process.job.recorder.rail("sm", "0"),
        };
        board.word(board.me, 0).store(board.steps, Release);
        process.collectives.boards.fetch_add(1, Relaxed);
        let _one_writer = process.pml();
        process.collectives.probe.board_opened(board.region.size() / team.size);
        Ok(board)
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.neighbours.len()
    }

    #[inline(always)]
    pub(super) fn others(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        (self.me + 1..self.size()).chain(0..self.me)
    }

    #[inline(always)]
    fn bytes(&self, start: usize, len: usize) -> Bytes {
        assert!(start + len <= self.region.size());
        // SAFETY: inside the mapping, all of which is reserved.
        unsafe { Bytes::new(self.region.start().add(start), len) }
    }

    #[inline(always)]
    fn word(&self, place: usize, at: usize) -> &AtomicU64 {
        // SAFETY: this module's offsets are aligned and inside the mapping, and their words always atomic.
        unsafe { AtomicU64::from_ptr(self.region.start().add(self.lane(place) + at).cast()) }
    }

    #[inline(always)]
    pub(super) fn last_cores(&self) -> &[AtomicU32] {
        // SAFETY: as in `word`.
        unsafe { std::slice::from_raw_parts(self.region.start().add(self.cores).cast(), self.size()) }
    }

    #[inline(always)]
    pub(super) fn begin(&mut self, kind: Kind, figure: usize) {
        self.purpose = self.purpose.next(kind, figure);
    }

    /// Begins a collective in which all others wait for `root`.
    #[inline(always)]
    pub(super) fn begin_from(&mut self, root: usize, kind: Kind, figure: usize) {
        if self.purpose.kind() == Kind::Barrier {
            self.opener = Some(root);
        }
        self.begin(kind, figure);
    }

    /// The purpose of a rank that is in a long wait, and otherwise zero.
    pub(super) fn doing(&self, place: usize) -> &AtomicU64 {
        self.word(place, size_of::<u64>())
    }

    pub(super) fn declined(&self, place: usize) -> &AtomicU64 {
        self.word(place, 2 * size_of::<u64>())
    }

    /// The next step, with so many slots of `len` bytes. Each rank has one cell for `in_cell` bytes, if they fit.
    #[inline(always)]
    pub(super) fn step(&mut self, layout: Layout, slots: usize, len: usize, in_cell: usize) -> Step {
        self.steps += 1;
        let (number, follows) = (self.steps, self.steps - CELLS);
        let step = Step { number, follows, start: 0, stride: len, is_flipped: false };
        let room = if let Layout::Onward = layout { self.cell_room() } else { FIRST_ROOM };
        if in_cell <= room { step } else { self.stage.lay_out(step, layout, slots) }
    }

    #[inline(always)]
    fn lane(&self, place: usize) -> usize {
        self.lanes + place * Self::lane_len(self.cell_len)
    }

    #[inline(always)]
    fn cell(&self, number: u64) -> usize {
        APART + (number % CELLS) as usize * self.cell_len
    }

    #[inline(always)]
    pub(super) fn cell_room(&self) -> usize {
        self.cell_len - CELL_HEAD
    }

    #[inline(always)]
    pub(super) fn stamp_of(&self, place: usize, number: u64) -> &AtomicU64 {
        self.word(place, self.cell(number))
    }

    /// Starts to take back the line of this rank's next stamp, which its last readers still hold. That pays only
    /// where they are not yet polling it.
    #[inline(always)]
    pub(super) fn claim_next_stamp(&self) {
        ask_to_own(self.stamp_of(self.me, self.next_step()));
    }

    /// All others have posted in `step`, and so have passed the one before.
    #[inline(always)]
    pub(super) fn all_have_posted(&mut self, step: Step) {
        self.slowest = step.number - 1;
        self.claim_next_stamp();
    }

    /// Takes back the lines that `len` bytes would need in this rank's next cell, so that writing them costs nothing.
    #[inline(always)]
    pub(super) fn claim_next_cell(&self, len: usize) {
        if (FIRST_ROOM + 1..=self.cell_room()).contains(&len) && self.slowest + CELLS >= self.next_step() {
            let cell = self.bytes(self.lane(self.me) + self.cell(self.next_step()), CELL_HEAD + len);
            // SAFETY: the bytes are inside the cell, which all ranks have passed.
            (1..cell.len().div_ceil(LINE))
                .for_each(|line| unsafe { cell.start().add(line * LINE).write_volatile(0) });
        }
    }

    /// The first `len` bytes of a slot on the stage, or of the cell of the rank at `place`.
    #[inline(always)]
    pub(super) fn slot(&self, step: Step, place: usize, index: usize, len: usize) -> Bytes {
        match step.is_in_cells() {
            true => self.bytes(self.lane(place) + self.cell(step.number) + CELL_HEAD, len),
            false => self.bytes(step.start + index * step.stride, len),
        }
    }

    /// The slot of a step that has one for each rank.
    #[inline(always)]
    pub(super) fn slot_of(&self, step: Step, place: usize, len: usize) -> Bytes {
        self.slot(step, place, if step.is_flipped { self.size() - 1 - place } else { place }, len)
    }

    #[inline(always)]
    pub(super) fn next_step(&self) -> u64 {
        self.steps + 1
    }

    /// This rank has done so many phases of a step. `note` is for its readers.
    #[inline(always)]
    pub(super) fn post_noted(&self, step: Step, phases: usize, note: u64) {
        self.word(self.me, self.cell(step.number) + size_of::<u64>()).store(note, Relaxed);
        self.stamp_of(self.me, step.number).store(step.number << PHASE_BITS | phases as u64, Release);
        self.ring();
    }

    #[inline(always)]
    pub(super) fn post(&self, step: Step, phases: usize) {
        self.post_noted(step, phases, self.purpose.0);
    }

    #[inline(always)]
    pub(super) fn has_posted(&self, place: usize, number: u64, phases: usize) -> bool {
        self.stamp_of(place, number).load(Acquire) >= number << PHASE_BITS | phases as u64
    }

    #[inline(always)]
    pub(super) fn note(&self, place: usize, number: u64) -> u64 {
        self.word(place, self.cell(number) + size_of::<u64>()).load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn passed(&self, place: usize) -> u64 {
        self.word(place, 0).load(Acquire)
    }

    /// This rank will read nothing more of the step.
    #[inline(always)]
    pub(super) fn pass(&self, step: Step) {
        self.word(self.me, 0).store(step.number, Release);
        self.ring();
    }

    #[inline(always)]
    pub(super) fn ring(&self) {
        for neighbour in &self.neighbours {
            neighbour.doorbell.ring();
        }
    }

    #[inline(always)]
    pub(super) fn count_sent(&self, to: usize, len: usize) {
        let _one_writer = self.process.pml();
        self.rail.sent(self.neighbours[to].peer.0, len);
    }

    #[inline(always)]
    pub(super) fn count_received(&self, len: usize) {
        let _one_writer = self.process.pml();
        self.rail.received(len);
    }

    /// Counts the bytes that went to each other rank and came from it.
    #[inline(always)]
    pub(super) fn count(&self, traffic: impl Fn(usize) -> (usize, usize)) {
        let (_one_writer, mut received) = (self.process.pml(), 0);
        for (place, neighbour) in self.neighbours.iter().enumerate() {
            if place != self.me {
                let (to, from) = traffic(place);
                self.rail.sent(neighbour.peer.0, to);
                received += from;
            }
        }
        self.rail.received(received);
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        self.process.collectives.boards.fetch_sub(1, Relaxed);
        let _one_writer = self.process.pml();
        self.process.collectives.probe.board_closed(self.region.size() / self.size());
    }
}
