//! The one segment that all ranks of a node map. All zeros is its valid first state, so no rank waits for
//! another to set it up.
//!
//! ```text
//! 0      bytes of the arena given out
//! 128    a line for each core:     the rank that last stirred there
//! ...    a mailbox for each rank:  +0 head of its FIFO   +128 doorbell   +136 fast boxes that lead to it
//!                                  +144 its process id
//! ...    a row for each rank:      a word for each sender, saying how far the rank has read its messages
//! ...    the arena:                fragments and fast boxes, reserved as they are needed
//! ```

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustix::process::{Resource, getrlimit};

use crate::breakage::GRACE;
use crate::copy::LINE;
use crate::region::{Backing, Region, RegionName};
use crate::words::{Base, Words};
use crate::{Doorbell, Fault, Peer};

/// Two cache lines, since processors fetch lines in pairs.
pub(crate) const APART: usize = 128;
const MAILBOX: usize = 2 * APART;
/// A prime, so that a job's cores seldom share a line, however they are numbered.
const CORES: usize = 251;
const MAILBOXES: usize = (APART + CORES * LINE).next_multiple_of(APART);

/// What the node's first rank tells the others.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Card {
    name: RegionName,
    arena_share: u64,
    largest_arena: u64,
}

/// A segment made before a rank knows whether it is the first of its node.
pub struct Offer {
    backing: Backing,
    card: Card,
}

impl Offer {
    /// `arena_share` is the most that one rank can need of the arena.
    pub fn new(arena_share: usize) -> Result<Self, Fault> {
        let backing = Backing::create().map_err(fault("create"))?;
        // Every rank maps the whole arena, so under `ulimit -v` the free lists have to stop short of their limits.
        let largest_arena = getrlimit(Resource::As).current.unwrap_or(u64::MAX) / 4;
        let name = backing.name().map_err(fault("create"))?;
        let card = Card { name, arena_share: arena_share as u64, largest_arena };
        Ok(Self { backing, card })
    }

    pub fn card(&self) -> &[u8] {
        bytemuck::bytes_of(&self.card)
    }
}

fn fault(action: &str) -> impl Fn(io::Error) -> Fault {
    move |error| {
        Fault(format!(
            "cannot {action} the node's shared memory: {error}; check the limits on memory and open files \
             (ulimit -v, -n), lower btl_sm_free_list_max, or set LIMPID_BTL=self,tcp"
        ))
    }
}

pub struct Node {
    backing: Backing,
    region: Arc<Region>,
    /// In rising order.
    ranks: Vec<Peer>,
    arena: usize,
    is_registered: bool,
}

impl Node {
    /// Maps the segment that `leader_card` names. `ranks` are the node's, in rising order.
    pub fn join(own: Offer, leader_card: &[u8], ranks: Vec<Peer>) -> Result<Self, Fault> {
        let card: Card = bytemuck::try_pod_read_unaligned(leader_card).map_err(|_| {
            Fault(format!("{} does not use the sm BTL; give all ranks the same btl parameter", ranks[0]))
        })?;
        let backing = if card.name == own.card.name {
            own.backing
        } else {
            // The segment goes with its maker, whose death would explain this.
            Backing::open(card.name).inspect_err(|_| std::thread::sleep(GRACE)).map_err(fault("open"))?
        };
        let arena = Self::row(ranks.len(), ranks.len());
        backing.reserve(0, arena).map_err(fault("reserve"))?;
        let room = (ranks.len() as u64 * card.arena_share).min(card.largest_arena);
        let region = backing.map(arena + room as usize).map_err(fault("map"))?;
        // valgrind's leak check reads every mapping, and takes a signal for each word past the end of a file.
        _ = backing.reserve(region.size() - 1, 1);
        let is_registered = Doorbell::register_process();
        Ok(Self { backing, region: Arc::new(region), ranks, arena, is_registered })
    }

    pub fn ranks(&self) -> &[Peer] {
        &self.ranks
    }

    /// Says which process `me` is.
    pub fn introduce(&self, me: Peer) {
        self.base().store(self.process(me), std::process::id().into(), Relaxed);
    }

    /// The process id of each rank, or zero until it has been introduced.
    pub fn processes(&self) -> impl Iterator<Item = u32> {
        self.ranks.iter().map(|&peer| self.base().load(self.process(peer), Relaxed) as u32)
    }

    fn process(&self, peer: Peer) -> usize {
        self.fifo(peer) + APART + 16
    }

    /// Notes that `me` has done something on that core, and says whether no other rank has since it last did.
    #[inline]
    pub fn stir(&self, me: Peer, core: usize) -> bool {
        let word = APART + core % CORES * LINE;
        let last = self.base().load(word, Relaxed);
        self.base().store(word, me.0.into(), Relaxed);
        last == u64::from(me.0)
    }

    /// Wakes `peer`, which is on this node.
    pub fn doorbell(&self, peer: Peer) -> Doorbell {
        let word = self.base().pointer(self.fifo(peer) + APART);
        // SAFETY: the mailboxes are reserved, aligned and inside the region.
        unsafe { Doorbell::shared(word, self.region.clone(), self.is_registered) }
    }

    pub(crate) fn base(&self) -> Base {
        // SAFETY: a mapping is page-aligned, and offsets come only from this type's methods.
        unsafe { Base::new(self.region.start()) }
    }

    pub(crate) fn fifo(&self, peer: Peer) -> usize {
        MAILBOXES + self.place(peer) * MAILBOX
    }

    pub(crate) fn fast_box_count(&self, peer: Peer) -> usize {
        self.fifo(peer) + APART + 8
    }

    /// The word in which `receiver` says how far it has read `sender`'s messages.
    pub(crate) fn receipt(&self, receiver: Peer, sender: Peer) -> usize {
        Self::row(self.ranks.len(), self.place(receiver)) + 8 * self.place(sender)
    }

    /// Takes zeroed, reserved bytes from the arena for good.
    pub(crate) fn carve(&self, len: usize) -> io::Result<usize> {
        let offset = self.set_aside(len)?;
        self.reserve(offset, len).map(|()| offset)
    }

    /// As [`carve`](Self::carve), but each part must be reserved before its use.
    pub(crate) fn set_aside(&self, len: usize) -> io::Result<usize> {
        let len = len.next_multiple_of(APART);
        let room = self.region.size() - self.arena;
        let fits = |used: u64| used as usize + len <= room;
        let used = self.base().update(0, Relaxed, |used| fits(used).then(|| used + len as u64));
        if !fits(used) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        Ok(self.arena + used as usize)
    }

    pub(crate) fn reserve(&self, offset: usize, len: usize) -> io::Result<()> {
        self.backing.reserve(offset, len).map(|()| self.region.populate(offset, len))
    }

    pub(crate) fn exhausted(error: io::Error) -> Fault {
        fault("reserve")(error)
    }

    fn place(&self, peer: Peer) -> usize {
        self.ranks.binary_search(&peer).expect("the peer is on this node")
    }

    fn row(ranks: usize, place: usize) -> usize {
        MAILBOXES + ranks * MAILBOX + place * (8 * ranks).next_multiple_of(APART)
    }
}
