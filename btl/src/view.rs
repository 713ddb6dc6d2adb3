//! Another rank's [`heap`](crate::heap), as this one sees it.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use crate::heap::Place;
use crate::region::{Backing, Region};

/// A new mapping faults on each page, which costs more than a copy. So one serves the bytes around too, and is kept.
const STRETCH: usize = 16 << 20;
const KEPT_OF_EACH_HEAP: usize = 4;

/// Bytes that stay mapped for as long as this lasts. A block that its owner frees loses its pages, mapped or not.
pub struct View {
    region: Arc<Region>,
    offset: usize,
}

impl View {
    pub fn open(Place { heap, offset }: Place, len: usize) -> io::Result<Self> {
        /// The last used comes first.
        static STRETCHES: Mutex<VecDeque<(Place, Arc<Region>)>> = Mutex::new(VecDeque::new());
        let mut stretches = limpid_telemetry::lock(&STRETCHES);
        let holds = |(start, region): &(Place, Arc<Region>)| {
            start.heap == heap && start.offset <= offset && offset + len <= start.offset + region.size()
        };
        let (start, region) = match stretches.iter().position(holds).and_then(|at| stretches.remove(at)) {
            Some(known) => known,
            None => {
                let (backing, start) = (Backing::open(heap)?, offset / STRETCH * STRETCH);
                (offset + len <= backing.size()?).ok_or(io::ErrorKind::InvalidInput)?;
                // The heap may yet grow into the rest.
                let end = (offset + len).next_multiple_of(STRETCH);
                let mut of_heap = 1..;
                stretches.retain(|(start, _)| start.heap != heap || of_heap.next() < Some(KEPT_OF_EACH_HEAP));
                (Place { heap, offset: start }, Arc::new(backing.map_sparse(start, end - start)?))
            }
        };
        stretches.push_front((start, region.clone()));
        Ok(Self { region, offset: offset - start.offset })
    }

    pub fn start(&self) -> *mut u8 {
        self.region.start().wrapping_add(self.offset)
    }
}

impl From<Region> for View {
    fn from(region: Region) -> Self {
        Self { region: Arc::new(region), offset: 0 }
    }
}
