//! Communicators: who can be addressed, and the contexts that keep their traffic apart.
//!
//! Each rank chooses its own contexts for a new communicator and tells the others, so creation is one
//! allgather and needs no agreement. A communicator has a context for each [`Plane`], and an intercommunicator
//! has as many again for its local group.
//!
//! [`Plane`]: crate::point_to_point::Plane

mod cartesian;
pub(crate) mod circle;
mod create;
mod describe;
mod group;
mod registry;
mod topology;

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

pub use cartesian::{Cartesian, Dimension, balance_dimensions};
pub(crate) use describe::is_users;
pub use group::{Group, Likeness};
use limpid_btl::Peer;
use limpid_pml::{Context, Rank};
pub(crate) use registry::Registry;
use registry::Reservation;
pub use topology::{DistributedGraph, Edge, Graph, Neighbours, Topology};

use crate::process::Process;

const PLANES: u32 = 4;
/// The contexts of one communicator.
const BLOCK: u32 = 2 * PLANES;

/// A process, and the first of the contexts on which it receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Address {
    peer: u32,
    context: u32,
}

/// Where messages for one rank go.
#[derive(Debug)]
pub struct Target {
    pub peer: Peer,
    /// A duplicate exists before its ranks have told each other their contexts.
    context: AtomicU32,
}

impl Target {
    #[inline(always)]
    pub fn context(&self) -> Context {
        Context(self.context.load(Relaxed))
    }

    fn address(&self) -> Address {
        Address { peer: self.peer.0, context: self.context().0 }
    }
}

pub struct Communicator {
    pub process: Arc<Process>,
    pub(crate) rank: Rank,
    /// The context on which this rank receives.
    pub(crate) context: Context,
    /// By rank: those that sends and receives name. In an intercommunicator they are the remote group.
    pub(crate) targets: Box<[Target]>,
    local: Option<Arc<Communicator>>,
    topology: Option<Arc<Topology>>,
    /// The group of `targets`.
    addressed: OnceLock<Group>,
    /// How many exchanges have been started on the creation plane.
    creations: AtomicU32,
    pub(crate) collectives: crate::collective::State,
    /// Shared with the local group of an intercommunicator.
    _reservation: Arc<Reservation>,
    pub name: Mutex<String>,
}

impl Communicator {
    /// The world, and this rank alone.
    pub(crate) fn predefined(process: &Arc<Process>) -> (Arc<Self>, Arc<Self>) {
        let make = |name: &str, peers: std::ops::Range<u32>| {
            let reservation = Reservation::new(process);
            let members: Vec<_> = peers.map(|peer| Address { peer, ..reservation.address() }).collect();
            let (name, collectives) = (Mutex::new(name.into()), crate::collective::State::lasting());
            Self { name, collectives, ..Self::new(reservation, &members, 0) }.enter()
        };
        let (me, size) = (process.job.me.0, process.job.size() as u32);
        (make("MPI_COMM_WORLD", 0..size), make("MPI_COMM_SELF", me..me + 1))
    }

    /// An intracommunicator of `members`, with every context moved on by `offset`.
    fn new(reservation: Arc<Reservation>, members: &[Address], offset: u32) -> Self {
        let own = reservation.address();
        let target = |member: &Address| Target {
            peer: Peer(member.peer),
            context: AtomicU32::new(member.context + offset),
        };
        Self {
            process: reservation.process.clone(),
            rank: Rank(members.iter().take_while(|member| member.peer != own.peer).count() as u32),
            context: Context(own.context + offset),
            targets: members.iter().map(target).collect(),
            local: None,
            topology: None,
            addressed: OnceLock::new(),
            creations: AtomicU32::new(0),
            collectives: Default::default(),
            _reservation: reservation,
            name: Mutex::default(),
        }
    }

    fn between(reservation: Arc<Reservation>, local: &[Address], remote: &[Address]) -> Self {
        let local = Arc::new(Self::new(reservation.clone(), local, PLANES));
        Self { rank: local.rank, local: Some(local), ..Self::new(reservation, remote, 0) }
    }

    fn enter(self) -> Arc<Self> {
        let communicator = Arc::new(self);
        communicator.process.communicators.lock().enter(&communicator);
        communicator
    }

    #[inline]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self) -> usize {
        self.local().targets.len()
    }

    /// How many ranks a send can name: the size of the remote group if there is one.
    #[inline]
    pub fn remote_size(&self) -> usize {
        self.targets.len()
    }

    #[inline]
    pub fn context(&self) -> Context {
        self.context
    }

    #[inline]
    pub fn is_inter(&self) -> bool {
        self.local.is_some()
    }

    /// An intracommunicator over the local group: this one, unless it is an intercommunicator.
    #[inline]
    pub fn local(&self) -> &Self {
        self.local.as_deref().unwrap_or(self)
    }

    /// Whether the local group comes before the remote one, in an order on which both agree.
    pub fn is_first_group(&self) -> bool {
        self.local().targets[0].peer.0 <= self.targets[0].peer.0
    }

    pub fn group(&self) -> &Group {
        self.local().addressed()
    }

    pub fn remote_group(&self) -> Option<&Group> {
        self.is_inter().then(|| self.addressed())
    }

    fn addressed(&self) -> &Group {
        self.addressed.get_or_init(|| Group::of(self.targets.iter().map(|target| target.peer)))
    }

    /// The same on all of its ranks, and no other communicator's in the job until the numbers wrap.
    pub fn id(&self) -> u32 {
        let first = if self.is_first_group() { self.local() } else { self }.targets[0].address();
        (first.context / BLOCK).wrapping_mul(self.process.job.size() as u32).wrapping_add(first.peer)
    }

    pub fn compare(&self, other: &Self) -> Likeness {
        if std::ptr::eq(self, other) {
            return Likeness::Identical;
        }
        let remote = self.addressed().compare(other.addressed());
        self.group().compare(other.group()).max(remote).max(Likeness::Congruent)
    }
}
