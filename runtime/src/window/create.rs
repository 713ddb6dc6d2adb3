//! Making a window: the ranks tell each other what they bring, map what they can, and say how they fared.

use std::io;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use limpid_btl::View;
use limpid_btl::region::Backing;
use limpid_telemetry::WindowProbe;

use super::segment::{Block, Pages, Segment};
use super::single_copy::Whereabouts;
use super::{Extent, Flavor, Part, State, Window, heap};
use crate::communicator::Communicator;
use crate::error::{Subject, ensure};
use crate::process::Process;
use crate::{Error, Result};

/// What a rank brings to a window.
#[derive(Clone, Copy, Debug)]
pub enum Memory {
    Own {
        base: *mut u8,
        size: usize,
    },
    Allocate {
        size: usize,
    },
    /// Every rank can address every part. They follow each other unless all ranks ask for `gaps`.
    Share {
        size: usize,
        gaps: bool,
    },
    /// None, until some is attached.
    Dynamic,
}

impl Memory {
    /// The flavor, the address if the memory exists already, and the size.
    fn describe(self) -> (Flavor, Option<usize>, usize) {
        match self {
            Self::Own { base, size } => (Flavor::Created, Some(base.expose_provenance()), size),
            Self::Allocate { size } => (Flavor::Allocated, None, size),
            Self::Share { size, .. } => (Flavor::Shared, None, size),
            Self::Dynamic => (Flavor::Dynamic, Some(0), isize::MAX as usize),
        }
    }
}

/// What each rank tells all others.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Card {
    size: u64,
    unit: u64,
    /// Made by the first rank of a node, if there are others.
    segment: heap::Place,
    /// Where its memory lies, if that is in its heap.
    in_heap: heap::Place,
    private: Whereabouts,
    flags: u64,
}

/// It is willing to share a segment with its neighbours.
const SHARES: u64 = 1;
/// It can wake them.
const RINGS: u64 = 2;
const GAPS: u64 = 4;
const IN_HEAP: u64 = 8;
const SEGMENT_IN_HEAP: u64 = 16;

impl Card {
    fn new(process: &Process, memory: Memory, unit: usize, has_neighbours: bool) -> Self {
        let ((flavor, base, size), rings) = (memory.describe(), process.shares_windows());
        let shares = has_neighbours && (rings || flavor == Flavor::Shared);
        let offered = base.filter(|_| shares && size > 0);
        let in_heap = offered.and_then(|base| heap::locate(base, size));
        let flag = |holds: bool, flag| if holds { flag } else { 0 };
        Self {
            size: size as u64,
            unit: unit as u64,
            segment: heap::Place::default(),
            in_heap: in_heap.unwrap_or_default(),
            private: offered.and_then(|base| Whereabouts::of(process, base)).unwrap_or_default(),
            flags: flag(shares, SHARES)
                | flag(rings, RINGS)
                | flag(!matches!(memory, Memory::Share { gaps: false, .. }), GAPS)
                | flag(in_heap.is_some(), IN_HEAP),
        }
    }

    /// The address of the rank's memory, if it can be mapped. If not, the other paths will do.
    fn map_heap(&self, views: &mut Vec<View>) -> Option<usize> {
        let view = (self.flags & IN_HEAP != 0).then(|| View::open(self.in_heap, self.size as usize))?.ok()?;
        Some(views.push_mut(view).start().expose_provenance())
    }
}

/// What a rank knows once the cards are in.
struct Plan {
    communicator: Arc<Communicator>,
    memory: Memory,
    cards: Vec<Card>,
    /// The ranks that share this one's segment, and the flags that all on its node have.
    members: Vec<usize>,
    common: u64,
}

impl Window {
    /// All ranks of `parent` call it, with the same kind of memory.
    ///
    /// # Safety
    /// [`Memory::Own`] stays valid until the window has been freed.
    pub async unsafe fn new(parent: &Communicator, memory: Memory, unit: usize) -> Result<Arc<Self>> {
        parent.ensure_intra()?;
        let (process, me) = (&parent.process, parent.rank.index());
        process.cannot_replay("one-sided windows");
        let probe = {
            let _one_writer = process.pml();
            process.job.recorder.windows()
        };
        let _span = probe.synchronising("create");
        let mut members: Vec<_> =
            (0..parent.size()).filter(|&rank| process.job.is_on_my_node(parent.targets[rank].peer)).collect();
        ensure!(
            !matches!(memory, Memory::Share { .. }) || members.len() == parent.size(),
            Subject::Sharing,
            "the ranks are on several nodes; split the communicator with MPI_COMM_TYPE_SHARED first"
        );

        let mut card = Card::new(process, memory, unit, members.len() > 1);
        let is_maker = card.flags & SHARES != 0 && members[0] == me;
        let block = memory.describe().1.filter(|_| is_maker).and_then(|_| Block::new(members.len()));
        if let Some(block) = &block {
            (card.segment, card.flags) = (block.place, card.flags | SEGMENT_IN_HEAP);
        }
        let made = (is_maker && block.is_none()).then(|| {
            let backing = Backing::create()?;
            card.segment.heap = backing.name()?;
            Ok(backing)
        });
        let communicator = parent.duplicate().await?;
        let cards = communicator.circle().allgather(card).await?;
        let common = members.iter().fold(u64::MAX, |flags, &rank| flags & cards[rank].flags);
        members.retain(|&rank| rank == me || common & SHARES != 0);
        let pages = match cards[members[0]] {
            _ if members.len() == 1 => Ok(Pages::Private),
            first if first.flags & SEGMENT_IN_HEAP != 0 => Ok(Pages::InHeap(first.segment)),
            first => made.unwrap_or_else(|| Backing::open(first.segment.heap)).map(Pages::Own),
        };

        let plan = Plan { communicator, memory, cards, members, common };
        // The first member keeps its backing until all have said how they fared.
        let made = pages.and_then(|pages| Ok((plan.carry_out(&pages, block, probe)?, pages)));
        made.iter().for_each(|(window, _)| window.publish());
        let failures = plan.communicator.circle().allgather(u8::from(made.is_err())).await?;
        let (window, _) = made.map_err(|error| failure(me, &format!(": {error}")))?;
        if let Some(rank) = failures.iter().position(|&failed| failed != 0) {
            window.withdraw();
            return Err(failure(rank, ""));
        }
        Ok(window)
    }
}

fn failure(rank: usize, cause: &str) -> Error {
    let remedy = "check the window's size, and the limits on memory, open files and mappings (ulimit -v, -f, -n; vm.max_map_count)";
    Error::invalid(Subject::Memory, format_args!("rank {rank} cannot map the window{cause}; {remedy}"))
}

impl Plan {
    fn carry_out(&self, pages: &Pages, block: Option<Block>, probe: WindowProbe) -> io::Result<Arc<Window>> {
        let Self { communicator, cards, members, common, .. } = self;
        let ((flavor, base, size), process) = (self.memory.describe(), &communicator.process);
        let (me, peer) = (communicator.rank.index(), |rank: usize| communicator.targets[rank].peer);
        let sizes: Vec<_> = members.iter().map(|&rank| base.map_or(cards[rank].size, |_| 0)).collect();
        let segment =
            Segment::map(pages, &sizes, members.partition_point(|&rank| rank < me), common & GAPS != 0)?;

        let far = |card: &Card| Part {
            extent: Extent { address: None, size: card.size as usize, unit: card.unit as usize },
            control: None,
            place: 0,
            private: None,
            epoch: Default::default(),
        };
        let (mut parts, mut views): (Box<[_]>, _) = (cards.iter().map(far).collect(), Vec::new());
        for (place, &rank) in members.iter().enumerate() {
            let part = &mut parts[rank];
            // SAFETY: the window keeps the segment mapped.
            (part.place, part.control) = (place, Some(unsafe { segment.control(place) }));
            part.extent.address = match base {
                None => Some(segment.memory(place)),
                Some(base) if rank == me => Some(base),
                Some(_) => cards[rank].map_heap(&mut views),
            };
            if part.extent.address.is_none() {
                part.private = cards[rank].private.try_out(process, peer(rank));
            }
        }
        // SAFETY: as above.
        let signals = unsafe { segment.signals() };
        views.push(segment.view);

        let node = process.job.node.as_ref().filter(|_| common & RINGS != 0);
        let neighbours: Vec<_> =
            members.iter().filter_map(|&rank| Some(node?.doorbell(peer(rank)))).collect();
        let is_mapped = |card: &Card| base.is_none() || card.size == 0 || card.flags & IN_HEAP != 0;
        let mut state = State::default();
        if flavor != Flavor::Dynamic {
            state.exposure.add(parts[me].extent.address.unwrap_or(0), size).expect("it is the first");
        }
        Ok(Arc::new_cyclic(|this| Window {
            communicator: communicator.clone(),
            flavor,
            has_messages: neighbours.len() < parts.len() || !cards.iter().all(is_mapped),
            parts,
            is_fenced: Default::default(),
            polls: Default::default(),
            state: process.exclusive(state),
            probe,
            signals,
            neighbours,
            this: this.clone(),
            _memory: (views, block),
        }))
    }
}
