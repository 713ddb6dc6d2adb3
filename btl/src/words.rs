//! Atomic words by byte offset: all that the lock-free protocols know of memory, so loom can stand in.

use std::sync::atomic::{AtomicU64, Ordering};

pub trait Words {
    fn load(&self, at: usize, order: Ordering) -> u64;
    fn store(&self, at: usize, value: u64, order: Ordering);
    /// Applies `change` atomically unless it returns `None`, and gives the value that it saw.
    fn update(&self, at: usize, order: Ordering, change: impl FnMut(u64) -> Option<u64>) -> u64;
}

/// The start of some mapped memory.
#[derive(Clone, Copy, Debug)]
pub struct Base(*mut u8);

// SAFETY: the memory is shared between processes anyway, and each protocol says who may touch what.
unsafe impl Send for Base {}
// SAFETY: as above.
unsafe impl Sync for Base {}

impl Base {
    /// # Safety
    /// `start` is 8-byte aligned, and every offset later given is that of an aligned word in live memory.
    pub(crate) const unsafe fn new(start: *mut u8) -> Self {
        Self(start)
    }

    /// The memory from an aligned word on.
    #[inline]
    pub(crate) fn ahead(self, at: usize) -> Self {
        Self(self.pointer(at))
    }

    #[inline]
    pub(crate) fn pointer(self, at: usize) -> *mut u8 {
        self.0.wrapping_add(at)
    }

    /// # Safety
    /// Nobody writes the range while the slice is in use.
    #[inline]
    pub(crate) unsafe fn bytes<'a>(self, at: usize, len: usize) -> &'a [u8] {
        // SAFETY: the caller's promise, and that made to `new`.
        unsafe { std::slice::from_raw_parts(self.pointer(at), len) }
    }

    #[inline]
    pub(crate) fn word(&self, at: usize) -> &AtomicU64 {
        // SAFETY: the promise made to `new`.
        unsafe { AtomicU64::from_ptr(self.pointer(at).cast()) }
    }
}

impl Words for Base {
    #[inline]
    fn load(&self, at: usize, order: Ordering) -> u64 {
        self.word(at).load(order)
    }

    #[inline]
    fn store(&self, at: usize, value: u64, order: Ordering) {
        self.word(at).store(value, order);
    }

    #[inline]
    fn update(&self, at: usize, order: Ordering, change: impl FnMut(u64) -> Option<u64>) -> u64 {
        self.word(at).try_update(order, Ordering::Relaxed, change).unwrap_or_else(|seen| seen)
    }
}

#[cfg(test)]
pub(crate) mod model {
    use loom::sync::atomic::AtomicU64;

    use super::*;

    /// Zeroed words whose every interleaving loom explores.
    #[derive(Clone)]
    pub struct Model(std::sync::Arc<[AtomicU64]>);

    impl Model {
        pub fn new(bytes: usize) -> Self {
            Self((0..bytes / 8).map(|_| AtomicU64::new(0)).collect())
        }
    }

    impl Words for Model {
        fn load(&self, at: usize, order: Ordering) -> u64 {
            self.0[at / 8].load(order)
        }

        fn store(&self, at: usize, value: u64, order: Ordering) {
            self.0[at / 8].store(value, order);
        }

        fn update(&self, at: usize, order: Ordering, change: impl FnMut(u64) -> Option<u64>) -> u64 {
            self.0[at / 8].fetch_update(order, Ordering::Relaxed, change).unwrap_or_else(|seen| seen)
        }
    }
}
