//! Collective operations. Each is a future, which serves its blocking, non-blocking and persistent forms.

mod blocking;
mod blocks;
mod bracket;
mod crew;
mod hierarchy;
mod inter;
mod intra;
mod mark;
mod messages;
mod operation;
mod packed;
pub(crate) mod scratch;
mod shared;
mod stores;
mod team;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};

pub use blocks::Blocks;
use hierarchy::Hierarchy;
use inter::Sides;
use limpid_btl::Job;
use limpid_btl::parameter::Values;
use limpid_pml::Tag;
use limpid_telemetry::{CollectiveKind as Kind, CollectiveProbe, InCollective};
pub use operation::{Collective, Root};
use shared::{Queue, Shelf};
use team::{Failure, Team};

use crate::Result;
use crate::communicator::Communicator;
use crate::request::{Request, Status};

limpid_btl::parameters! {
    pub struct Settings {
        /// Whether collectives use shared memory directly within a node. If not, they are made of messages alone.
        shared: bool = true, Flag;
        /// The collectives that a communicator runs before it gets shared memory. A long one counts as several, and a blocking one on `MPI_COMM_WORLD` as 32 times as many.
        shared_after: usize = 64, Count(0..=usize::MAX);
        /// The most communicators of one rank that have shared memory at a time, counting freed ones whose memory it keeps.
        shared_max: usize = 32, Count(0..=usize::MAX);
        /// From this many bytes for each rank, collectives save bandwidth rather than steps.
        long: usize = 16 << 10, Size(1..=usize::MAX);
        /// Up to this many ranks, collectives by message send each block straight to its rank, and a varying alltoall may use the board.
        few: usize = 8, Count(1..=usize::MAX);
    }
}

impl Settings {
    pub const PREFIX: &str = "coll_";

    #[inline(always)]
    fn are_few(&self, ranks: usize) -> bool {
        ranks <= self.few
    }
}

/// What a process keeps for the collectives of all its communicators.
pub(crate) struct Common {
    settings: Settings,
    may_share: bool,
    /// Those on the shelf too.
    boards: AtomicUsize,
    shelf: Shelf,
    probe: CollectiveProbe,
}

impl Common {
    pub fn new(values: &Values, job: &Job) -> Self {
        let settings = Settings::read(Settings::PREFIX, values);
        let may_share = settings.shared && job.node.is_some();
        Self {
            settings,
            may_share,
            boards: AtomicUsize::new(0),
            shelf: Shelf::default(),
            probe: job.recorder.collectives(),
        }
    }

    /// The rank starts to leave its job, and has no use for another board.
    pub fn close(&self) {
        self.shelf.close();
    }
}

/// What a communicator keeps between its collectives.
#[derive(Default)]
pub(crate) struct State {
    started: AtomicU32,
    hierarchy: OnceLock<Hierarchy>,
    queue: Queue,
    /// All its ranks are at one board.
    is_seated: AtomicBool,
    /// It lasts as long as the job, so its board is made only once and will repay that.
    is_lasting: bool,
}

impl State {
    pub fn lasting() -> Self {
        Self { is_lasting: true, ..Self::default() }
    }
}

/// Marks the tags of persistent collectives, which keep theirs while the others wrap.
const PERSISTENT: u32 = 1 << 30;

impl Communicator {
    /// It takes its place in the communicator's order of collectives when it is first polled.
    pub async fn collective(&self, collective: &Collective) -> Result<()> {
        self.perform(collective, self.next_tag(), false).await
    }

    pub async fn barrier(&self) -> Result<()> {
        self.collective(&Collective::Barrier).await
    }

    pub fn start_collective(self: &Arc<Self>, collective: Collective) -> Result<Request> {
        self.process.serve_now_and_then();
        match self.run_if_ready(&collective) {
            Some(outcome) => outcome.map(|()| Request::DONE),
            None => self.spawn_collective(collective, self.next_tag()).map(|request| self.own(request)),
        }
    }

    /// Ranks may start their persistent collectives in different orders (MPI 4.0 §6.13), so each keeps a tag.
    pub fn persistent_collective(self: &Arc<Self>, collective: Collective) -> Result<Request> {
        let (communicator, tag) = (self.clone(), Tag(self.next_tag().0 | PERSISTENT));
        self.persistent(Arc::new(move || {
            communicator.process.serve_now_and_then();
            communicator.spawn_collective(collective.clone(), tag)
        }))
    }

    fn spawn_collective(self: &Arc<Self>, collective: Collective, tag: Tag) -> Result<Request> {
        let (communicator, queue) = (self.clone(), &self.collectives.queue);
        // A persistent one takes no turn, and may start while another thread's collective takes one.
        let takes_turns = tag.0 & PERSISTENT == 0;
        let lane = queue.lane_of_next();
        let lane = || lane().filter(|_| takes_turns);
        let is_seated = takes_turns && self.collectives.is_seated.load(Relaxed) && !collective.is_empty();
        if is_seated && (collective.round().is_some() || queue.is_busy() && self.has_shared_form(&collective))
        {
            return self
                .process
                .spawn_in(async move { communicator.perform_seated(&collective, tag).await }, lane);
        }
        let run = async move { communicator.perform(&collective, tag, true).await.map(|()| Status::Empty) };
        self.process.spawn_in(run, lane)
    }

    /// The user orders a communicator's collectives, even among threads.
    #[inline(always)]
    fn next_tag(&self) -> Tag {
        let started = self.collectives.started.load(Relaxed);
        self.collectives.started.store(started.wrapping_add(1), Relaxed);
        Tag(started % PERSISTENT)
    }

    #[inline(always)]
    fn count(&self, (kind, bytes): (Kind, usize)) -> InCollective {
        let _one_writer = self.process.pml();
        self.process.collectives.probe.started(kind, bytes, || self.id())
    }

    async fn perform(&self, collective: &Collective, tag: Tag, is_unattended: bool) -> Result<()> {
        let _span = self.count(collective.summary());
        let failure = Failure::default();
        let team = Team::of(self, tag, is_unattended, &failure);
        if self.is_inter() {
            let sides = Sides { local: Team::of(self.local(), tag, is_unattended, &failure), remote: team };
            Box::pin(sides.perform(collective)).await;
        } else if !collective.is_empty() {
            intra::perform(team, collective, tag.0 & PERSISTENT != 0, None).await;
        }
        failure.outcome()
    }

    /// As an unattended [`perform`](Self::perform), whose future takes kilobytes. A round needs none of that, and any
    /// other collective only once its turn at the board has come.
    async fn perform_seated(&self, collective: &Collective, tag: Tag) -> Result<Status> {
        let (summary, failure) = (collective.summary(), Failure::default());
        let _span = self.count(summary);
        let mut turn = self.collectives.queue.turn(self).await;
        match collective.round() {
            Some(reduction) => turn.seated_board(false).in_one_round(summary.0, reduction).await,
            None => {
                Box::pin(intra::perform(Team::of(self, tag, true, &failure), collective, false, Some(turn)))
                    .await
            }
        }
        failure.outcome().map(|()| Status::Empty)
    }
}
