//! The writer's side of a rank's page.

use std::alloc::{Layout, handle_alloc_error};
use std::fs::File;
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use memmap2::{MmapMut, MmapOptions, MmapRaw};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::time::{ClockId, clock_gettime};

use crate::cell::ENABLED;
use crate::layout::*;
use crate::{Happening, Process, lock};

/// The file grows by this many words, reserved before they are touched, so a full disk cannot raise SIGBUS.
const STEP: usize = 1536;
/// An event is merged with a like one among the last few, since kinds alternate in a storm.
const MERGE_DEPTH: u64 = 4;

pub(crate) struct Page {
    map: MmapRaw,
    /// Its lock shows that the rank lives.
    file: Option<File>,
    /// Words of the mapping that may be touched.
    reserved: AtomicUsize,
    blocks: Mutex<Vec<Block>>,
}

struct Block {
    head: Vec<u64>,
    place: Place,
}

enum Place {
    Page(usize),
    /// The page could not grow. The cells work, and readers do not see them.
    Heap(Vec<AtomicU64>),
}

impl Page {
    /// A page in `file`, which is new and locked, or failing that in anonymous memory.
    pub fn new(file: Option<File>, process: &Process) -> Page {
        let shared = file.and_then(|file| {
            reserve(&file, STEP)?;
            Some((MmapOptions::new().len(MAX_WORDS * 8).map_raw(&file).ok()?, Some(file), STEP))
        });
        let (map, file, reserved) = shared.unwrap_or_else(|| {
            let map = MmapMut::map_anon(MAX_WORDS * 8)
                .unwrap_or_else(|_| handle_alloc_error(Layout::new::<[u64; MAX_WORDS]>()));
            (map.into(), None, MAX_WORDS)
        });
        let page = Page { map, file, reserved: reserved.into(), blocks: Mutex::default() };
        page.write(PROCESS.start, &encode_blob(process));
        page.word(USED).store(BLOCKS as u64, Relaxed);
        page.word(VERSION).store(VERSION_VALUE, Relaxed);
        page.word(MAGIC).store(MAGIC_VALUE, Release);
        page
    }

    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, lives as long as `self`, and is backed up to `reserved`.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.reserved.load(Acquire)) }
    }

    pub fn word(&self, index: usize) -> &AtomicU64 {
        &self.words()[index]
    }

    pub fn write(&self, start: usize, words: &[u64]) {
        for (word, &value) in self.words()[start..][..words.len()].iter().zip(words) {
            word.store(value, Relaxed);
        }
    }

    pub fn copy(&self) -> Vec<u64> {
        let used = self.word(USED).load(Acquire) as usize;
        self.words()[..used].iter().map(|word| word.load(Relaxed)).collect()
    }

    /// The `length` cells of a group's series with these labels, which stay valid as long as the page.
    pub fn block(&self, group: usize, labels: &[&str], length: usize) -> NonNull<AtomicU64> {
        let head = block_head(group, labels, length);
        let mut blocks = lock(&self.blocks);
        let index = blocks.iter().position(|block| block.head == head).unwrap_or_else(|| {
            let place = self
                .append(&head, length)
                .map_or_else(|| Place::Heap((0..length).map(|_| AtomicU64::new(0)).collect()), Place::Page);
            blocks.push(Block { head, place });
            blocks.len() - 1
        });
        NonNull::from(&self.cells(&blocks[index])[..length]).cast()
    }

    fn cells<'a>(&'a self, block: &'a Block) -> &'a [AtomicU64] {
        match &block.place {
            Place::Page(start) => &self.words()[*start..],
            Place::Heap(cells) => cells,
        }
    }

    /// Those cells of all of a group's series, added up.
    pub fn sum(&self, group: usize, cells: &[usize]) -> u64 {
        let blocks = lock(&self.blocks);
        let series = blocks.iter().filter(|block| block.head[0] >> 32 == group as u64);
        let values = series.flat_map(|block| cells.iter().map(|&cell| self.cells(block)[cell].load(Relaxed)));
        values.fold(0, u64::wrapping_add)
    }

    fn append(&self, head: &[u64], length: usize) -> Option<usize> {
        let start = self.word(USED).load(Relaxed) as usize;
        let end = start + head.len() + length;
        if end > self.words().len() {
            let reserved = end.next_multiple_of(STEP);
            reserve(self.file.as_ref()?, reserved)?;
            self.reserved.store(reserved, Release);
        }
        self.write(start, head);
        self.word(USED).store(end as u64, Release);
        Some(start + head.len())
    }

    pub fn remember(&self, happening: Happening) {
        if !ENABLED {
            return;
        }
        let mut what = [0_u64; 3];
        let encoded = postcard::to_slice(&happening, bytemuck::cast_slice_mut(&mut what));
        debug_assert!(encoded.is_ok());
        let time = clock_gettime(ClockId::RealtimeCoarse);
        let time = time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64;

        let count = self.word(EVENT_COUNT).load(Relaxed);
        let start = |number: u64| EVENTS.start + number as usize % EVENT_SLOTS * EVENT_WORDS;
        for number in (count.saturating_sub(MERGE_DEPTH)..count).rev() {
            let slot = &self.words()[start(number)..][..EVENT_WORDS];
            if slot[1..4].iter().map(|word| word.load(Relaxed)).eq(what) {
                slot[0].store(time, Relaxed);
                slot[4].store(slot[4].load(Relaxed) + 1, Relaxed);
                return;
            }
        }
        self.write(start(count), &[time, what[0], what[1], what[2], 1]);
        self.word(EVENT_COUNT).store(count + 1, Release);
    }

    /// Marks the rank's orderly end, from which the page's last minutes are counted.
    pub fn finalize(&self) {
        self.word(STATE).store(FINALIZED, Release);
        if let Some(file) = &self.file {
            // Stores through a mapping do not move the time.
            let _ = file.set_modified(std::time::SystemTime::now());
        }
    }
}

pub(crate) fn reserve(file: &File, words: usize) -> Option<()> {
    // Passing the limit on file size would raise SIGXFSZ.
    let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    let bytes = words as u64 * 8;
    if words > MAX_WORDS || limit.is_some_and(|limit| bytes > limit) {
        return None;
    }
    fallocate(file, FallocateFlags::empty(), 0, bytes).ok()
}
