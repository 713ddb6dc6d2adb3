//! Where objects live. They never move, so a look-up needs no lock.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use limpid::telemetry::lock;

/// The bits of a handle that give its slot.
const INDEX: u32 = (1 << 24) - 1;
const CHUNK: usize = 1024;

/// Whether only one thread calls MPI at a time, which is not known before `MPI_Init`.
static SERIAL: AtomicBool = AtomicBool::new(false);

pub fn set_threaded(threaded: bool) {
    SERIAL.store(!threaded, Relaxed);
}

/// All zero when empty, so that it takes no room in the library's file.
pub struct Table<T> {
    /// The first free slot, or 0. Slot 0 is never used.
    free: AtomicU32,
    /// The last slot that was ever used.
    used: AtomicU32,
    /// Guards both, unless `SERIAL` does.
    changes: Mutex<()>,
    chunks: [AtomicPtr<Slot<T>>; (INDEX as usize + 1) / CHUNK],
}

struct Slot<T> {
    /// The object's handle, or else the next free slot. That is never this slot, so no handle that
    /// leads here can equal it.
    state: AtomicU32,
    object: UnsafeCell<MaybeUninit<T>>,
}

impl<T: 'static> Table<T> {
    pub const fn new() -> Self {
        Self {
            free: AtomicU32::new(0),
            used: AtomicU32::new(0),
            changes: Mutex::new(()),
            chunks: [const { AtomicPtr::new(ptr::null_mut()) }; _],
        }
    }

    #[inline(always)]
    fn slot(&self, handle: u32) -> Option<&'static Slot<T>> {
        let index = (handle & INDEX) as usize;
        let chunk = self.chunks[index / CHUNK].load(Acquire);
        // SAFETY: a chunk has `CHUNK` slots, and is never freed.
        (!chunk.is_null()).then(|| unsafe { &*chunk.add(index % CHUNK) })
    }

    #[inline(always)]
    fn occupied(&self, handle: i32) -> Option<&'static Slot<T>> {
        self.slot(handle as u32).filter(|slot| slot.state.load(Acquire) == handle as u32)
    }

    /// The standard forbids freeing an object that another call is using, and so the reference
    /// lasts as long as the call.
    #[inline(always)]
    pub fn get(&self, handle: i32) -> Option<&'static T> {
        // SAFETY: an occupied slot holds an object.
        self.occupied(handle).map(|slot| unsafe { (*slot.object.get()).assume_init_ref() })
    }

    /// Returns a handle that has the bits of `kind`, unless the table is full.
    #[inline(always)]
    pub fn insert(&self, kind: i32, make: impl FnOnce(i32) -> T) -> Option<i32> {
        let index = match self.free.load(Relaxed) {
            index if index != 0 && SERIAL.load(Relaxed) => index,
            _ => return self.take_slowly().map(|index| self.fill(kind, index, make)),
        };
        self.free.store(self.slot(index)?.state.load(Relaxed), Relaxed);
        Some(self.fill(kind, index, make))
    }

    #[inline(always)]
    fn fill(&self, kind: i32, index: u32, make: impl FnOnce(i32) -> T) -> i32 {
        let handle = kind | index as i32;
        // SAFETY: the slot was just taken, so its chunk exists and nothing else refers to it.
        unsafe {
            let slot = self.slot(index).unwrap_unchecked();
            (*slot.object.get()).write(make(handle));
            slot.state.store(handle as u32, Release);
        }
        handle
    }

    #[inline(never)]
    fn take_slowly(&self) -> Option<u32> {
        let _changes = lock(&self.changes);
        let free = self.free.load(Relaxed);
        if free != 0 {
            self.free.store(self.slot(free)?.state.load(Relaxed), Relaxed);
            return Some(free);
        }
        let index = self.used.load(Relaxed) + 1;
        let chunk = self.chunks.get(index as usize / CHUNK)?;
        if chunk.load(Relaxed).is_null() {
            // SAFETY: zero is a valid state, and the object may be anything.
            let slots = Box::leak(unsafe { Box::<[Slot<T>]>::new_zeroed_slice(CHUNK).assume_init() });
            // Otherwise the number 0 would pass for the handle of slot 0.
            *slots[0].state.get_mut() = INDEX;
            chunk.store(slots.as_mut_ptr(), Release);
        }
        self.used.store(index, Relaxed);
        Some(index)
    }

    #[inline(always)]
    pub fn remove(&self, handle: i32) -> Option<T> {
        let slot = self.occupied(handle)?;
        // SAFETY: the slot holds an object, and is marked free next.
        let object = unsafe { (*slot.object.get()).assume_init_read() };
        match SERIAL.load(Relaxed) {
            true => self.release(slot, handle),
            false => self.release_locked(slot, handle),
        }
        Some(object)
    }

    /// Drops every object. No other thread may be using the table.
    pub fn clear(&self) {
        for index in 1..=self.used.load(Relaxed) {
            if let Some(handle) = self.slot(index).map(|slot| slot.state.load(Relaxed))
                && handle > INDEX
            {
                self.remove(handle as i32);
            }
        }
    }

    #[inline(always)]
    fn release(&self, slot: &Slot<T>, handle: i32) {
        slot.state.store(self.free.load(Relaxed), Relaxed);
        self.free.store(handle as u32 & INDEX, Relaxed);
    }

    #[inline(never)]
    fn release_locked(&self, slot: &Slot<T>, handle: i32) {
        let _changes = lock(&self.changes);
        self.release(slot, handle);
    }
}
