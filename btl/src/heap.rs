//! The memory of `MPI_Alloc_mem`. Other ranks of the node can map it, so they copy long data from it just once, and
//! access a window that is created on it directly.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard, Once};

use limpid_telemetry::{MemoryProbe, Recorder};
use rustix::mm::{MprotectFlags, MremapFlags, mprotect, mremap_fixed};
use rustix::param::page_size;

use crate::region::{Backing, Region, RegionName};

/// Each block is a mapping of whole pages, so a program that makes more than this gets ordinary memory.
const MOST_BLOCKS: usize = 1024;
/// Freed blocks are kept for reuse, up to this many and this many bytes.
const MOST_SPARES: usize = 32;
const SPARE_BYTES: usize = 32 << 20;

struct Block {
    region: Region,
    offset: usize,
}

/// Where another process finds a byte of a block.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Place {
    pub heap: RegionName,
    pub offset: usize,
}

struct Heap {
    backing: Option<(Backing, RegionName)>,
    /// The offset of the next block. The file is sparse, so none is used twice.
    end: usize,
    /// By address.
    blocks: BTreeMap<usize, Block>,
    /// Oldest first.
    spares: Vec<Block>,
    probe: Option<MemoryProbe>,
}

fn heap() -> MutexGuard<'static, Heap> {
    static HEAP: Mutex<Heap> =
        Mutex::new(Heap { backing: None, end: 0, blocks: BTreeMap::new(), spares: Vec::new(), probe: None });
    limpid_telemetry::lock(&HEAP)
}

/// Call before the first block is made.
pub fn report_to(recorder: &Recorder) {
    heap().probe = Some(recorder.memory("heap"));
}

/// The node's memory and swap, in bytes.
pub fn node_memory() -> usize {
    let system = rustix::system::sysinfo();
    (system.totalram + system.totalswap) as usize * system.mem_unit as usize
}

impl Heap {
    fn grow(&mut self, size: usize) -> io::Result<Block> {
        let (backing, _) = match &mut self.backing {
            Some(backing) => backing,
            absent => {
                static HANDLERS: Once = Once::new();
                // SAFETY: the handlers suit the moments at which they are called.
                HANDLERS.call_once(|| unsafe {
                    libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
                });
                let backing = Backing::create()?;
                let name = backing.name()?;
                absent.insert((backing, name))
            }
        };
        let block = Block { region: backing.map_range(self.end, size)?, offset: self.end };
        backing.reserve(self.end, size)?;
        self.end += size;
        self.probe.iter().for_each(|probe| probe.took(size));
        Ok(block)
    }
}

/// The locked heap, and a private copy of each block.
type Snapshot = (MutexGuard<'static, Heap>, Vec<io::Result<Region>>);

thread_local! {
    static FORKING: Cell<Option<Snapshot>> = const { Cell::new(None) };
}

/// A child must have the blocks as they are now, and its writes must not reach its parent.
extern "C" fn before_fork() {
    let copy = |Block { region, .. }: &Block| {
        // SAFETY: the two mappings are live, distinct and of one size.
        Region::private(region.size())
            .inspect(|to| unsafe { to.start().copy_from(region.start(), to.size()) })
    };
    let heap = heap();
    let copies = heap.blocks.values().map(copy).collect();
    _ = FORKING.try_with(|forking| forking.set(Some((heap, copies))));
}

extern "C" fn in_parent() {
    _ = FORKING.try_with(Cell::take);
}

extern "C" fn in_child() {
    let Ok(Some((mut heap, copies))) = FORKING.try_with(Cell::take) else { return };
    for (Block { region, .. }, copy) in heap.blocks.values().zip(copies) {
        let (start, size) = (region.start().cast(), region.size());
        let moved = copy.map(ManuallyDrop::new).and_then(|copy| {
            // SAFETY: the copy takes the place of a mapping of the same size and contents.
            Ok(unsafe { mremap_fixed(copy.start().cast(), size, size, MremapFlags::MAYMOVE, start) }?)
        });
        if moved.is_err() {
            // SAFETY: memory is short, and a fault in the child is better than a change in its parent.
            _ = unsafe { mprotect(start, size, MprotectFlags::empty()) };
        }
    }
    heap.spares.clear();
    heap.backing = None;
    // Its page is the parent's.
    std::mem::forget(heap.probe.take());
}

/// Page-aligned memory, or `None` if the caller should use ordinary memory.
pub fn allocate(size: usize) -> Option<*mut u8> {
    let size = size.max(1).checked_next_multiple_of(page_size())?;
    let mut heap = heap();
    if heap.blocks.len() == MOST_BLOCKS {
        return None;
    }
    let block = match heap.spares.iter().rposition(|spare| (size..2 * size).contains(&spare.region.size())) {
        Some(place) => heap.spares.remove(place),
        // Pages are reserved at once, and so large a request may count on touching few of them.
        None if size > node_memory() / 16 => return None,
        None => heap.grow(size).ok()?,
    };
    let start = block.region.start();
    heap.blocks.insert(start.addr(), block);
    Some(start)
}

/// Says whether `start` came from [`allocate`].
///
/// # Safety
/// If it did, the memory is not used again.
pub unsafe fn free(start: *mut u8) -> bool {
    let mut heap = heap();
    let Some(block) = heap.blocks.remove(&start.addr()) else { return false };
    let Heap { backing, spares, probe, .. } = &mut *heap;
    spares.push(block);
    while spares.len() > MOST_SPARES
        || spares.iter().map(|spare| spare.region.size()).sum::<usize>() > SPARE_BYTES
    {
        let Block { region, offset } = spares.remove(0);
        backing.iter().for_each(|(backing, _)| backing.release(offset, region.size()));
        probe.iter().for_each(|probe| probe.released(region.size()));
    }
    true
}

/// The place of `address`, if `size` bytes from there on lie in one block.
pub fn locate(address: usize, size: usize) -> Option<Place> {
    let heap = heap();
    let (&start, Block { region, offset }) = heap.blocks.range(..=address).next_back()?;
    ((address - start).checked_add(size)? <= region.size()).then_some(())?;
    Some(Place { heap: heap.backing.as_ref()?.1, offset: offset + (address - start) })
}
