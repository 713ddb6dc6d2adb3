//! Records that are reused in place, so that steady traffic allocates nothing.

/// Names a record to a peer. It goes stale when the record is released.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Handle {
    pub index: u32,
    generation: u32,
}

impl Handle {
    /// Names no record, but [the one send](crate::endpoint::Endpoint::lone) of a pair that carries no name.
    pub const LONE: Self = Self { index: u32::MAX, generation: 0 };
}

#[derive(Default)]
pub struct Pool<T> {
    slots: Vec<Slot<T>>,
    /// The record last released, which leads to the others.
    free: Link,
    in_use: usize,
}

/// A record's index plus one, or zero for none.
type Link = u32;

#[derive(Default)]
struct Slot<T> {
    generation: u32,
    next_free: Link,
    record: T,
}

impl<T: Default> Pool<T> {
    /// The record is as its last user left it.
    #[inline(always)]
    pub fn take(&mut self) -> u32 {
        self.take_below(u32::MAX).expect("memory ends before the numbers do").0
    }

    #[inline(always)]
    pub fn take_below(&mut self, limit: u32) -> Option<(u32, &mut T)> {
        if self.free.wrapping_sub(1) as usize >= self.slots.len() {
            self.extend(limit)?;
        }
        let index = self.free.wrapping_sub(1);
        let slot = &mut self.slots[index as usize];
        self.free = slot.next_free;
        self.in_use += 1;
        Some((index, &mut slot.record))
    }

    /// Adds a free record.
    #[cold]
    fn extend(&mut self, limit: u32) -> Option<()> {
        (self.slots.len() < limit as usize).then(|| {
            self.slots.push(Slot::default());
            self.free = self.slots.len() as Link;
        })
    }

    #[inline(always)]
    pub fn release(&mut self, index: u32) -> &mut T {
        self.retire(index);
        self.in_use -= 1;
        let slot = &mut self.slots[index as usize];
        slot.next_free = std::mem::replace(&mut self.free, index + 1);
        &mut slot.record
    }

    /// Makes the record's handles stale, and leaves it with the caller.
    #[inline(always)]
    pub fn retire(&mut self, index: u32) {
        let generation = &mut self.slots[index as usize].generation;
        *generation = generation.wrapping_add(1);
    }

    #[inline(always)]
    pub fn in_use(&self) -> usize {
        self.in_use
    }

    #[inline(always)]
    pub fn handle(&self, index: u32) -> Handle {
        Handle { index, generation: self.slots[index as usize].generation }
    }

    #[inline(always)]
    pub fn resolve(&self, handle: Handle) -> Option<u32> {
        let slot = self.slots.get(handle.index as usize)?;
        (slot.generation == handle.generation).then_some(handle.index)
    }

    #[inline(always)]
    pub fn records(&mut self) -> Records<'_, T> {
        Records(&mut self.slots)
    }

    /// The indices of all records, free ones too.
    pub fn indices(&self) -> std::ops::Range<u32> {
        0..self.slots.len() as u32
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&T> {
        self.slots.get(index as usize).map(|slot| &slot.record)
    }
}

/// A pool's records for a loop, which then need not look up again where they are.
pub struct Records<'a, T>(&'a mut [Slot<T>]);

impl<T> Records<'_, T> {
    #[inline(always)]
    pub fn at(&mut self, index: u32) -> &mut T {
        &mut self.0[index as usize].record
    }
}

impl<T> std::ops::Index<u32> for Pool<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: u32) -> &T {
        &self.slots[index as usize].record
    }
}

impl<T> std::ops::IndexMut<u32> for Pool<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut T {
        &mut self.slots[index as usize].record
    }
}

/// Spare byte vectors by size, a quarter of a doubling apart, up to a bound on their total.
pub struct Spares {
    classes: Vec<Vec<Vec<u8>>>,
    room: usize,
}

impl Spares {
    pub fn new(room: usize) -> Self {
        Self { classes: vec![Vec::new(); 4 * usize::BITS as usize], room }
    }

    /// The bytes that it would still keep.
    pub fn room(&self) -> usize {
        self.room
    }

    /// The class that holds `len` bytes, and its capacity.
    fn class(len: usize) -> (usize, usize) {
        let last = len.max(64) - 1;
        let shift = last.ilog2() as usize - 2;
        (4 * shift + (last >> shift) % 4, ((last >> shift) + 1) << shift)
    }

    /// A vector of `len` bytes, which are as its last user left them.
    pub fn take(&mut self, len: usize) -> Vec<u8> {
        if len == 0 {
            return Vec::new();
        }
        let (class, capacity) = Self::class(len);
        let spare = self.classes[class].pop().inspect(|_| self.room += capacity);
        let mut bytes = spare.unwrap_or_else(|| vec![0; capacity]);
        bytes.resize(len, 0);
        bytes
    }

    pub fn give_back(&mut self, bytes: Vec<u8>) {
        let (class, capacity) = Self::class(bytes.capacity());
        if capacity == bytes.capacity() && capacity <= self.room {
            self.room -= capacity;
            self.classes[class].push(bytes);
        }
    }
}
