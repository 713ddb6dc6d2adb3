//! One-sided communication (MPI 3.1 §11).
//!
//! A rank's *part* of a window is reached directly where it can be mapped, and otherwise by active messages,
//! which `origin` sends and `target` serves. Whatever waits is a future. The PML's lock is taken before a
//! window's, since handlers run under it.

mod access;
mod accumulate;
mod active;
mod control;
mod create;
mod dispatch;
mod exposure;
mod flush;
mod origin;
mod passive;
mod plain;
mod roster;
mod segment;
mod signal;
mod single_copy;
mod target;
mod wire;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};
use std::sync::{Arc, Weak};

pub use access::{Action, Operation};
pub use control::LockKind;
pub use create::Memory;
pub(crate) use dispatch::Windows;
pub use flush::Depth;
use limpid_btl::View;
pub use limpid_btl::heap;
use limpid_btl::{Doorbell, Peer};
use limpid_pml::Rank;
use limpid_telemetry::WindowProbe;

use crate::Result;
use crate::communicator::Communicator;
use crate::error::{Subject, among, ensure};
use crate::exclusive::Exclusive;
use crate::process::Process;

limpid_btl::parameters! {
    pub struct Settings {
        /// Whether ranks of one node map each other's parts of a window where they can. If not, `MPI_Alloc_mem` gives ordinary memory, so nothing is lent either.
        direct: bool = true, Flag;
        /// One-sided bytes that may be on their way to one target in active messages before the origin waits.
        in_flight: usize = 2 << 20, Size(1 << 10..=1 << 40);
        /// The longest put that travels in active messages. A longer one is sent like any long message.
        put_eager_limit: usize = 128 << 10, Size(0..=1 << 40);
        /// The longest get that travels in active messages. A longer one is sent like any long message.
        get_eager_limit: usize = 16 << 10, Size(0..=1 << 40);
        /// The shortest put or get that the kernel copies to a neighbour. A shorter one is quicker as a message,
        /// but waits for the target to call MPI.
        single_copy_min: usize = 16 << 10, Size(0..=1 << 40);
    }
}

impl Settings {
    pub const PREFIX: &str = "window_";
}

/// How a window came by its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Created,
    Allocated,
    Shared,
    Dynamic,
}

/// One rank's memory in a window.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// Its address in this process, if it has one.
    pub address: Option<usize>,
    pub size: usize,
    /// The bytes in one unit of displacement.
    pub unit: usize,
}

/// The epoch in which this rank may access a part, other than one between fences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
enum Epoch {
    None,
    Started,
    /// The program has promised that no lock would conflict, so none was taken.
    Unchecked,
    Shared,
    Exclusive,
}

struct Part {
    extent: Extent,
    /// Present for every part that has an address, and for others on this node.
    control: Option<control::Control>,
    /// Its place among the ranks that share this rank's segment, if it has control words.
    place: usize,
    /// For a part that is not mapped: its owner's process and its address there, if the kernel will copy.
    private: Option<(i32, usize)>,
    epoch: AtomicU8,
}

impl Part {
    #[inline(always)]
    fn epoch(&self) -> Epoch {
        match self.epoch.load(Relaxed) {
            0 => Epoch::None,
            1 => Epoch::Started,
            2 => Epoch::Unchecked,
            3 => Epoch::Shared,
            _ => Epoch::Exclusive,
        }
    }

    #[inline(always)]
    fn enter(&self, epoch: Epoch) {
        self.epoch.store(epoch as u8, Relaxed);
    }
}

pub struct Window {
    /// The window's own. Its context names the window on the wire, and its name is the window's.
    pub communicator: Arc<Communicator>,
    pub flavor: Flavor,
    parts: Box<[Part]>,
    is_fenced: AtomicBool,
    /// Whether some ranks reach others by messages, and so rely on their progress.
    has_messages: bool,
    /// Counts the calls that a program may be polling with.
    polls: AtomicU32,
    state: Exclusive<State>,
    probe: WindowProbe,
    signals: signal::Signals,
    /// By place, the doorbells of the ranks that share the segment. Empty if they cannot wake each other.
    neighbours: Vec<Doorbell>,
    this: Weak<Self>,
    _memory: (Vec<View>, Option<segment::Block>),
}

#[derive(Default)]
struct State {
    outbound: roster::Roster<origin::Outbound>,
    inbound: roster::Roster<target::Inbound>,
    exposure: exposure::Exposure,
    /// Ranks that have asked by message for this rank's lock, in order.
    queue: passive::Queue,
    /// A task sees to what the handlers have left.
    is_attended: bool,
    locks: usize,
    is_locked_all: bool,
    started: Option<Vec<Rank>>,
    posted: Option<Vec<Rank>>,
    /// A target that has refused an access, which the next call that completes accesses reports.
    refuser: Option<Rank>,
    /// The ranks have freed the window, and the program may still hold it because that ended in an error.
    is_freed: bool,
    /// For a payload that must be packed before it is sent.
    packed: Vec<u8>,
}

impl Process {
    /// Whether ranks of this node map each other's parts of windows, and can wake each other.
    pub fn shares_windows(&self) -> bool {
        self.job.node.is_some() && self.windows.settings.direct
    }
}

impl Window {
    #[inline(always)]
    pub fn process(&self) -> &Process {
        &self.communicator.process
    }

    pub fn size(&self) -> usize {
        self.parts.len()
    }

    /// A dynamic window's parts start at address zero and have no size.
    pub fn extent(&self, rank: Rank) -> Result<Extent> {
        let extent = self.part(rank)?.extent;
        Ok(if self.flavor == Flavor::Dynamic { Extent { size: 0, ..extent } } else { extent })
    }

    /// Exposes more memory in a dynamic window.
    ///
    /// # Safety
    /// It stays valid until it is detached or the window is freed.
    pub unsafe fn attach(&self, base: *mut u8, size: usize) -> Result<()> {
        self.ensure_dynamic()?;
        let mut state = self.state.lock();
        state.exposure.add(base.expose_provenance(), size)?;
        self.own_control().attached(base.addr(), size);
        Ok(())
    }

    pub fn detach(&self, base: *mut u8) -> Result<()> {
        self.ensure_dynamic()?;
        let mut state = self.state.lock();
        self.own_control().detached(base.addr());
        state.exposure.remove(base.addr())
    }

    fn ensure_dynamic(&self) -> Result<()> {
        ensure!(self.flavor == Flavor::Dynamic, Subject::Flavor, "the window is not a dynamic one");
        Ok(())
    }

    /// Fails if this rank has an epoch open, other than one between fences.
    pub fn ensure_closed(&self) -> Result<()> {
        let state = self.state.lock();
        if state.is_freed { Ok(()) } else { state.ensure_not_accessing().and(state.ensure_not_posted()) }
    }

    /// All ranks call it. Afterwards nobody reaches into this rank's memory, even if it reports a refused access.
    /// Calling it again then does nothing.
    pub async fn free(&self) -> Result<()> {
        if std::mem::replace(&mut self.state.lock().is_freed, true) {
            return Ok(());
        }
        self.is_fenced.store(false, Relaxed);
        self.settle_all(Depth::Remote).await?;
        self.communicator.barrier().await?;
        self.process().until(|_| (!self.state.lock().is_attended).then_some(())).await;
        self.withdraw();
        self.report_refusal()
    }

    #[inline(always)]
    fn part(&self, rank: Rank) -> Result<&Part> {
        Ok(&self.parts[among(rank.index(), self.parts.len())?])
    }

    #[inline(always)]
    fn own_control(&self) -> control::Control {
        self.parts[self.communicator.rank.index()].control.expect("a rank maps its own control words")
    }

    #[inline(always)]
    fn peer(&self, rank: Rank) -> Peer {
        self.communicator.targets[rank.index()].peer
    }

    #[inline(always)]
    fn settings(&self) -> &Settings {
        &self.process().windows.settings
    }

    fn ranks(&self) -> impl Iterator<Item = Rank> + Clone + use<> {
        (0..self.size() as u32).map(Rank)
    }
}

impl State {
    fn ensure_not_accessing(&self) -> Result<()> {
        self.ensure_not_started()?;
        ensure!(self.locks == 0 && !self.is_locked_all, Subject::Epoch, "this rank still holds a lock");
        Ok(())
    }

    fn ensure_not_posted(&self) -> Result<()> {
        self.ensure_not_freed()?;
        ensure!(self.posted.is_none(), Subject::Epoch, "MPI_Win_post has not been ended by MPI_Win_wait");
        Ok(())
    }

    #[inline]
    fn ensure_not_freed(&self) -> Result<()> {
        ensure!(!self.is_freed, Subject::Epoch, "MPI_Win_free has been called, so no epoch can begin");
        Ok(())
    }

    #[inline]
    fn ensure_not_started(&self) -> Result<()> {
        self.ensure_not_freed()?;
        ensure!(
            self.started.is_none(),
            Subject::Epoch,
            "MPI_Win_start has not been ended by MPI_Win_complete"
        );
        Ok(())
    }
}
