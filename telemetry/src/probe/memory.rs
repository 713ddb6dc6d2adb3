use crate::Recorder;
use crate::catalogue::Memory;
use crate::cell::Cells;

/// For a store of memory that has a lock of its own, under which this is used.
pub struct MemoryProbe(Cells<Memory>);

impl Recorder {
    pub fn memory(&self, store: &'static str) -> MemoryProbe {
        MemoryProbe(self.cells(&[store]))
    }
}

impl MemoryProbe {
    pub fn took(&self, bytes: usize) {
        self.0.held.add(bytes as u64);
    }

    pub fn released(&self, bytes: usize) {
        self.0.held.subtract(bytes as u64);
    }
}
