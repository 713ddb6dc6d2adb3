//! Bounded pools of fragments. Taking one never waits.

use limpid_telemetry::{FreeListProbe, List};

use crate::{Job, Peer, Refusal};

/// Keeps the fragments in flight to one peer well inside half of a 16-bit sequence.
const MOST_ITEMS: usize = 4096;

crate::parameters! {
    /// The bounds of each of a module's three lists.
    pub struct Limits {
        /// Items that each free list starts with.
        free_list_num: usize = 4, Count(0..=MOST_ITEMS);
        /// Items that a free list gains when it runs out.
        free_list_inc: usize = 16, Count(1..=MOST_ITEMS);
        /// Items that each free list may grow to. Past that, sends fall back.
        free_list_max: usize = 512, Count(1..=MOST_ITEMS);
    }
}

/// An item out on loan, which knows the list that it returns to.
#[derive(Debug)]
pub struct Fragment<T> {
    pub item: T,
    pub list: List,
    pub peer: Peer,
}

/// Makes up to that many new items; fewer if memory is short.
pub type Supply<T> = Box<dyn FnMut(usize) -> Vec<T> + Send>;

pub struct FreeList<T> {
    list: List,
    free: Vec<T>,
    size: usize,
    step: usize,
    limit: usize,
    held: Vec<u16>,
    supply: Supply<T>,
    probe: FreeListProbe,
}

impl<T> FreeList<T> {
    pub fn new(job: &Job, btl: &'static str, list: List, limits: &Limits, mut supply: Supply<T>) -> Self {
        let limit = limits.free_list_max;
        let free = supply(limits.free_list_num.min(limit));
        let probe = job.recorder.free_list(btl, list, limit);
        probe.preallocated(free.len());
        let held = vec![0; job.size()];
        Self { list, size: free.len(), free, step: limits.free_list_inc, limit, held, supply, probe }
    }

    /// What [`take`](Self::take) would give without growing the list.
    #[inline]
    pub fn ready(&self, peer: Peer) -> Option<&T> {
        self.free.last().filter(|_| self.is_within_share(peer))
    }

    /// A peer may hold three times what is left for the others, so one that stalls cannot hold everything.
    #[inline]
    fn is_within_share(&self, peer: Peer) -> bool {
        let has_rivals = self.held.len() > 2;
        !has_rivals || self.held_by(peer) < 3 * (self.limit - self.in_use())
    }

    #[inline]
    pub fn take(&mut self, peer: Peer) -> Result<Fragment<T>, Refusal> {
        self.take_if(peer, |_| true)
    }

    /// The list counts as exhausted unless some free item `is_fit`.
    #[inline]
    pub fn take_if(&mut self, peer: Peer, is_fit: impl FnMut(&T) -> bool) -> Result<Fragment<T>, Refusal> {
        let exhausted = Refusal::Exhausted(self.list);
        if !self.is_within_share(peer) {
            return Err(exhausted);
        }
        if self.free.is_empty() {
            self.grow();
        }
        let item = self.free.swap_remove(self.free.iter().rposition(is_fit).ok_or(exhausted)?);
        self.held[peer.index()] += 1;
        self.probe.allocated();
        Ok(Fragment { item, list: self.list, peer })
    }

    #[inline]
    pub fn give_back(&mut self, fragment: Fragment<T>) {
        debug_assert_eq!(fragment.list, self.list);
        self.held[fragment.peer.index()] -= 1;
        self.free.push(fragment.item);
        self.probe.returned(1);
    }

    #[inline]
    pub fn held_by(&self, peer: Peer) -> usize {
        self.held[peer.index()].into()
    }

    #[inline]
    pub fn in_use(&self) -> usize {
        self.size - self.free.len()
    }

    #[cold]
    fn grow(&mut self) {
        let wanted = self.step.min(self.limit - self.size);
        if wanted == 0 {
            return;
        }
        let items = self.probe.grow(|| (self.supply)(wanted));
        self.size += items.len();
        self.free.reserve(self.size);
        self.free.extend(items);
    }
}

/// A module's three lists: fragments of type `T`, and descriptors `D` for the caller's own buffers.
pub struct FreeLists<T, D = ()> {
    pub eager: FreeList<T>,
    pub max: FreeList<T>,
    pub user: FreeList<D>,
    eager_limit: usize,
}

impl<T, D: Default> FreeLists<T, D> {
    /// `supply(size)` gives the supply of fragments of that size.
    pub fn new(
        job: &Job,
        attributes: &crate::Attributes,
        limits: &Limits,
        supply: impl Fn(usize) -> Supply<T>,
    ) -> Self {
        let btl = attributes.btl;
        let descriptors = Box::new(|count| Vec::from_fn(count, |_| D::default()));
        Self {
            eager: FreeList::new(job, btl, List::Eager, limits, supply(attributes.eager_limit)),
            max: FreeList::new(job, btl, List::Max, limits, supply(attributes.max_send_size)),
            user: FreeList::new(job, btl, List::User, limits, descriptors),
            eager_limit: attributes.eager_limit,
        }
    }

    /// The list whose fragments suit `size` bytes.
    #[inline]
    pub fn for_size(&mut self, size: usize) -> &mut FreeList<T> {
        if size <= self.eager_limit { &mut self.eager } else { &mut self.max }
    }

    #[inline]
    pub fn give_back(&mut self, fragment: Fragment<T>) {
        let list = if fragment.list == List::Eager { &mut self.eager } else { &mut self.max };
        list.give_back(fragment);
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// Cache-aligned private memory, for a BTL whose fragments need not be shared.
pub struct HeapBytes(Box<[CacheLine]>);

impl HeapBytes {
    pub fn new(size: usize) -> Self {
        Self(vec![CacheLine([0; 64]); size.div_ceil(size_of::<CacheLine>())].into())
    }

    pub fn supply(size: usize) -> Supply<Self> {
        Box::new(move |count| Vec::from_fn(count, |_| Self::new(size)))
    }
}

impl std::ops::Deref for HeapBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl std::ops::DerefMut for HeapBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
