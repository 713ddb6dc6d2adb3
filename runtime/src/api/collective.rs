//! Calls that every rank of a communicator makes, in the same order.

use std::sync::atomic::Ordering::{Acquire, Release};

use limpid_pml::datatype::{Buffer, Datatype};

use super::element::{destination, source};
use super::request::Keeper;
use super::{Combine, Communicator, Element, Request, Writable};
use crate::collective::{Blocks, Collective, Root};
use crate::exclusive::Threads;
use crate::wait::Call;
use crate::{Error, Result};

/// Waits for a collective over borrowed slices.
macro_rules! run {
    ($communicator:ident, $call:literal, $collective:expr) => {{
        // SAFETY: the slices outlive the call, and those that are written are borrowed exclusively.
        let collective = unsafe { $collective };
        $communicator.run($call, collective)
    }};
}

/// Collectives. All ranks give the same root, operation and element type, and lengths that agree.
///
/// ```
/// use limpid::Op;
///
/// limpid::run(|world| {
///     let ranks = world.allreduce_value(1_usize, Op::Sum)?;
///     let last = world.allreduce_value(world.rank(), |_lower, higher| higher)?;
///     assert_eq!((ranks, last), (world.size(), world.size() - 1));
///     Ok::<_, limpid::Error>(())
/// })?;
/// # Ok::<_, limpid::Error>(())
/// ```
impl Communicator {
    /// Waits until every rank has called it.
    #[inline]
    pub fn barrier(&self) -> Result<()> {
        self.run("barrier", Collective::Barrier)
    }

    /// Copies the root's `data` to every other rank's.
    pub fn broadcast<T: Element>(&self, data: &mut [T], root: usize) -> Result<()> {
        let root = self.root(root)?;
        run!(self, "broadcast", Collective::Broadcast { buffer: destination(data), root })
    }

    /// Lays every rank's `data` end to end in the root's `all`. Other ranks may leave `all` empty.
    pub fn gather<T: Element>(&self, data: &[T], all: &mut [T], root: usize) -> Result<()> {
        let (receive, root) = (self.root_blocks(all, data.len(), root)?, self.root(root)?);
        run!(self, "gather", Collective::Gather { send: Some(source(data)), receive, root, is_uniform: true })
    }

    /// Gives each rank its part of the root's `all`. Other ranks may leave `all` empty.
    pub fn scatter<T: Element>(&self, all: &[T], into: &mut [T], root: usize) -> Result<()> {
        let send = self.root_blocks(std::ptr::from_ref(all).cast_mut(), into.len(), root)?;
        let root = self.root(root)?;
        run!(
            self,
            "scatter",
            Collective::Scatter { send, receive: Some(destination(into)), root, is_uniform: true }
        )
    }

    /// Lays every rank's `data` end to end in every rank's `all`.
    pub fn allgather<T: Element>(&self, data: &[T], all: &mut [T]) -> Result<()> {
        let receive = self.blocks("all", all, data.len())?;
        run!(self, "allgather", Collective::Allgather { send: Some(source(data)), receive })
    }

    /// As [`allgather`](Self::allgather), where rank `r` gives `lens[r]` elements.
    pub fn allgather_varying<T: Element>(&self, data: &[T], all: &mut [T], lens: &[usize]) -> Result<()> {
        let receive = self.varying("all", all, lens)?;
        expect_len("data", data.len(), lens[self.rank()])?;
        run!(self, "allgather_varying", Collective::Allgather { send: Some(source(data)), receive })
    }

    /// Cuts `data` into a part for each rank, and lays the parts that come end to end in `into`.
    pub fn alltoall<T: Element>(&self, data: &[T], into: &mut [T]) -> Result<()> {
        let each = data.len() / self.size();
        let send = Some(self.blocks("data", std::ptr::from_ref(data).cast_mut(), each)?);
        self.run("alltoall", Collective::Alltoall { send, receive: self.blocks("into", into, each)? })
    }

    /// As [`alltoall`](Self::alltoall), with the length of each part that is sent and of each that comes.
    pub fn alltoall_varying<T: Element>(
        &self,
        data: &[T],
        data_lens: &[usize],
        into: &mut [T],
        into_lens: &[usize],
    ) -> Result<()> {
        let send = Some(self.varying("data", std::ptr::from_ref(data).cast_mut(), data_lens)?);
        self.run(
            "alltoall_varying",
            Collective::Alltoall { send, receive: self.varying("into", into, into_lens)? },
        )
    }

    /// Combines all ranks' `data`, element by element, in the root's `into`. Other ranks may leave `into` empty.
    pub fn reduce<T: Element>(
        &self,
        data: &[T],
        into: &mut [T],
        op: impl Combine<T>,
        root: usize,
    ) -> Result<()> {
        if root == self.rank() {
            expect_len("into", into.len(), data.len())?;
        }
        let (kernel, root) = (op.kernel()?, self.root(root)?);
        run!(
            self,
            "reduce",
            Collective::Reduce { send: Some(source(data)), receive: destination(into), kernel, root }
        )
    }

    /// Combines all ranks' `data`, element by element, in every rank's `into`. All get the same bits.
    #[inline]
    pub fn allreduce<T: Element>(&self, data: &[T], into: &mut [T], op: impl Combine<T>) -> Result<()> {
        expect_len("into", into.len(), data.len())?;
        let kernel = op.kernel()?;
        run!(
            self,
            "allreduce",
            Collective::Allreduce { send: Some(source(data)), receive: destination(into), kernel }
        )
    }

    /// As [`allreduce`](Self::allreduce), with the result in place of the operand.
    #[inline]
    pub fn allreduce_in_place<T: Element>(&self, data: &mut [T], op: impl Combine<T>) -> Result<()> {
        let kernel = op.kernel()?;
        run!(self, "allreduce", Collective::Allreduce { send: None, receive: destination(data), kernel })
    }

    /// As [`allreduce`](Self::allreduce), for one element.
    #[inline]
    pub fn allreduce_value<T: Element>(&self, mut value: T, op: impl Combine<T>) -> Result<T> {
        self.allreduce_in_place(std::slice::from_mut(&mut value), op).map(|()| value)
    }

    /// Combines all ranks' `data`, and gives each rank its part of the result.
    pub fn reduce_scatter<T: Element>(&self, data: &[T], into: &mut [T], op: impl Combine<T>) -> Result<()> {
        expect_len("data", data.len(), into.len().saturating_mul(self.size()))?;
        let (kernel, shares) = (op.kernel()?, vec![size_of_val(into); self.size()]);
        run!(
            self,
            "reduce_scatter",
            Collective::ReduceScatter {
                send: Some(source(data)),
                receive: destination(into),
                shares,
                kernel
            }
        )
    }

    /// Combines the `data` of this rank and of those below it.
    pub fn scan<T: Element>(&self, data: &[T], into: &mut [T], op: impl Combine<T>) -> Result<()> {
        self.scan_through(data, into, op, false)
    }

    /// Combines the `data` of the ranks below this one. Rank 0 keeps what `into` holds.
    pub fn exclusive_scan<T: Element>(&self, data: &[T], into: &mut [T], op: impl Combine<T>) -> Result<()> {
        self.scan_through(data, into, op, true)
    }

    /// Starts a [`barrier`](Self::barrier).
    pub fn start_barrier(&self) -> Result<Request<'static, ()>> {
        // SAFETY: it uses no memory.
        unsafe { self.start((), |()| Collective::Barrier) }
    }

    /// Starts a [`broadcast`](Self::broadcast) of a buffer that the request owns.
    pub fn start_broadcast<B: Writable + 'static>(
        &self,
        data: B,
        root: usize,
    ) -> Result<Request<'static, B>> {
        let root = self.root(root)?;
        // SAFETY: a `Writable` keeps its elements in place and to itself.
        unsafe {
            self.start(data, |data| Collective::Broadcast { buffer: destination(data.elements_mut()), root })
        }
    }

    /// Starts an [`allreduce_in_place`](Self::allreduce_in_place) of a buffer that the request owns.
    pub fn start_allreduce<B: Writable + 'static>(
        &self,
        data: B,
        op: impl Combine<B::Element>,
    ) -> Result<Request<'static, B>> {
        let kernel = op.kernel()?;
        // SAFETY: as for a broadcast.
        unsafe {
            self.start(data, |data| Collective::Allreduce {
                send: None,
                receive: destination(data.elements_mut()),
                kernel,
            })
        }
    }

    fn scan_through<T: Element>(
        &self,
        data: &[T],
        into: &mut [T],
        op: impl Combine<T>,
        is_exclusive: bool,
    ) -> Result<()> {
        expect_len("into", into.len(), data.len())?;
        let kernel = op.kernel()?;
        run!(
            self,
            "scan",
            Collective::Scan { send: Some(source(data)), receive: destination(into), kernel, is_exclusive }
        )
    }

    /// # Safety
    /// The collective uses only memory that `buffer` keeps in place.
    unsafe fn start<B: Send + 'static>(
        &self,
        buffer: B,
        describe: impl FnOnce(&mut B) -> Collective,
    ) -> Result<Request<'static, B>> {
        let start = |buffer: &mut B| self.in_turn(|| self.inner.start_collective(describe(buffer)));
        // SAFETY: the caller's promise, and the session keeps the buffer if the request is dropped.
        unsafe { Request::start(self.session, buffer, None, Keeper::session, start) }
    }

    #[inline(always)]
    fn run(&self, call: Call, collective: Collective) -> Result<()> {
        self.in_turn(|| self.inner.run_collective(call, collective))
    }

    /// Ranks agree on a collective by its place in their order of calls, which two threads would blur.
    #[inline(always)]
    pub(super) fn in_turn<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.session.call(|process| {
            let is_taken = || {
                // A collective need not come to the lock that would notice.
                crate::biased_lock::refuse_in_handler();
                self.is_in_collective.swap(true, Acquire)
            };
            if process.threads == Threads::Multiple && is_taken() {
                let remedy = "another thread is in a collective on this communicator; give each a duplicate";
                return Err(Error::Usage(remedy.into()));
            }
            let outcome = call();
            self.is_in_collective.store(false, Release);
            outcome
        })
    }

    fn root(&self, root: usize) -> Result<Root> {
        self.checked_rank(root).map(Root::Rank)
    }

    fn root_blocks<T>(&self, all: *mut [T], each: usize, root: usize) -> Result<Blocks> {
        if root == self.rank() { self.blocks("all", all, each) } else { Ok(Blocks::default()) }
    }

    /// `all` is a slice that the calling method borrows for as long as its collective runs.
    fn blocks<T>(&self, name: &str, all: *mut [T], each: usize) -> Result<Blocks> {
        expect_len(name, all.len(), each.saturating_mul(self.size()))?;
        // SAFETY: the slice holds a block for each rank.
        Ok(unsafe { Blocks::regular(all.cast(), each * size_of::<T>(), &Datatype::BYTE) })
    }

    /// As [`Self::blocks`].
    fn varying<T>(&self, name: &str, all: *mut [T], lens: &[usize]) -> Result<Blocks> {
        expect_len("the list of lengths", lens.len(), self.size())?;
        expect_len(name, all.len(), lens.iter().copied().fold(0, usize::saturating_add))?;
        let mut next = all.cast::<T>();
        // SAFETY: the lengths add up to the slice's.
        let block = |&len| unsafe {
            next = next.add(len);
            Buffer::bytes(next.sub(len).cast(), len * size_of::<T>())
        };
        Ok(lens.iter().map(block).collect())
    }
}

#[inline(always)]
fn expect_len(name: &str, len: usize, needed: usize) -> Result<()> {
    (len == needed).ok_or_else(|| Error::Usage(format!("{name} has {len} elements, but must have {needed}")))
}
