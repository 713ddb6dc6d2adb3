//! A collective's arguments, which are checked only at the ranks where they mean something.

use limpid::collective::{Blocks, Collective, Root};
use limpid::pml::datatype::Buffer;
use limpid::reduction::Kernel;

use crate::calls::prelude::*;

/// One end of a collective: its memory, and the names of its count and datatype.
#[derive(Clone, Copy)]
pub struct End(Address, &'static str, &'static str);

impl End {
    #[inline(always)]
    pub fn send(address: Address) -> Self {
        Self(address, "sendcount", "sendtype")
    }

    #[inline(always)]
    pub fn receive(address: Address) -> Self {
        Self(address, "recvcount", "recvtype")
    }

    #[inline(always)]
    fn elements(self, count: Stride, datatype: Handle<Datatype>) -> Result<(usize, &'static Datatype)> {
        if count < 0 {
            return fail!(ERR_COUNT, "{} is {count}, but cannot be negative", self.1);
        }
        Ok((count as usize, datatype.of(count as usize, self.2)?))
    }

    #[inline(always)]
    pub fn buffer(self, count: Stride, datatype: Handle<Datatype>) -> Result<Buffer> {
        let (count, datatype) = self.elements(count, datatype)?;
        self.0.buffer(count, datatype)
    }

    /// `None` for `MPI_IN_PLACE`, if that is allowed.
    #[inline(always)]
    pub fn unless_in_place<T>(
        self,
        is_allowed: bool,
        read: impl FnOnce(Self) -> Result<T>,
    ) -> Result<Option<T>> {
        if is_allowed && self.0.is_in_place() { Ok(None) } else { read(self).map(Some) }
    }

    #[inline(always)]
    pub fn regular(self, blocks: usize, count: Stride, datatype: Handle<Datatype>) -> Result<Blocks> {
        let (count, datatype) = self.elements(count, datatype)?;
        self.0.buffer(count.saturating_mul(blocks), datatype)?;
        // SAFETY: the caller of the MPI function vouches for this memory, and the size was checked.
        Ok(unsafe { Blocks::regular(self.0.address, count, &datatype.inner) })
    }

    /// The v forms, whose displacements count elements.
    #[inline(always)]
    pub fn varying(
        self,
        blocks: usize,
        counts: Array<Count>,
        displacements: Array<Displacement>,
        datatype: Handle<Datatype>,
    ) -> Result<Blocks> {
        let (counts, displacements) = (counts.first(blocks)?, displacements.first(blocks)?);
        let longest =
            (0..blocks).try_fold(0, |longest, at| counts.get(at).map(|count| count.max(longest)))?;
        let datatype = datatype.of(longest, self.2)?;
        let offset = |at| (displacements.get(at).unwrap_or(0) as isize).wrapping_mul(datatype.inner.extent());
        let count = |at| counts.get(at).unwrap_or(0);
        if self.0.plain(longest, datatype).is_none() {
            return (0..blocks).map(|at| self.0.block(offset(at), count(at), datatype)).collect();
        }
        // With no error to pass on, each buffer is written straight to its place.
        let (mut buffers, width) = (Vec::with_capacity(blocks), datatype.width() as usize);
        for at in 0..blocks {
            // SAFETY: the caller of the MPI function vouches for this memory, and the longest block was checked.
            buffers.push(unsafe {
                Buffer::bytes(self.0.address.wrapping_offset(offset(at)), count(at) * width)
            });
        }
        Ok(buffers.into())
    }

    /// The w forms, whose displacements count bytes. An empty block needs no datatype.
    pub fn typed<D: Argument + TryInto<isize>>(
        self,
        blocks: usize,
        counts: Array<Count>,
        displacements: Array<D>,
        datatypes: Array<Handle<Datatype>>,
    ) -> Result<Blocks> {
        let (counts, displacements) = (counts.first(blocks)?, displacements.first(blocks)?);
        let datatypes = datatypes.first(blocks)?;
        let block = |at| match counts.get(at)? {
            0 => Ok(Buffer::default()),
            count => {
                let offset = displacements.get(at)?.try_into().unwrap_or_default();
                self.0.block(offset, count, datatypes.get(at)?.object(self.2)?)
            }
        };
        (0..blocks).map(block).collect()
    }
}

/// What this rank does in a collective that has a root.
#[derive(Clone, Copy)]
pub struct Role {
    pub root: Root,
    pub is_root: bool,
    /// It has a block of its own to give or get.
    pub is_member: bool,
}

impl Role {
    #[inline(always)]
    pub fn of(root: Rank, comm: &Comm) -> Result<Self> {
        let size = comm.remote_size();
        match root {
            _ if (root.0 as u32 as usize) < size => {
                let is_root = root == comm.rank().into() && !comm.is_inter();
                Ok(Self { root: Root::Rank(root.into()), is_root, is_member: true })
            }
            Rank::ROOT if comm.is_inter() => Ok(Self { root: Root::Here, is_root: true, is_member: false }),
            Rank::NULL if comm.is_inter() => {
                Ok(Self { root: Root::Elsewhere, is_root: false, is_member: false })
            }
            _ => fail!(ERR_ROOT, "root is {}, but comm has ranks 0 to {}", root.0, size - 1),
        }
    }

    #[inline(always)]
    pub fn at_root<T: Default>(self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.is_root { read() } else { Ok(T::default()) }
    }

    /// This rank's own block, which the root may leave in place.
    #[inline(always)]
    pub fn own(self, end: End, count: Stride, datatype: Handle<Datatype>) -> Result<Option<Buffer>> {
        if self.is_member {
            end.unless_in_place(
                self.is_root,
                #[inline(always)]
                |end| end.buffer(count, datatype),
            )
        } else {
            Ok(None)
        }
    }
}

#[inline(always)]
pub fn kernel(op: &Op, datatype: &Datatype) -> Result<Kernel> {
    let op = op.on(datatype);
    if op.is_one_sided_only() {
        let name = op.name();
        return fail!(ERR_OP, "op is {name}, which is only for one-sided calls");
    }
    Ok(op.kernel(&datatype.inner)?)
}

/// A reduction's operand, or `None` if it is in the receive buffer.
#[inline(always)]
pub fn operand(
    (sendbuf, recvbuf): (SendBuffer, RecvBuffer),
    count: Count,
    datatype: &Datatype,
    comm: &Comm,
) -> Result<Option<Buffer>> {
    let is_in_place = (sendbuf.is_in_place() || sendbuf.address == recvbuf.address) && !comm.is_inter();
    if is_in_place { Ok(None) } else { sendbuf.buffer(count, datatype).map(Some) }
}

impl Form {
    #[inline(always)]
    pub fn run(self, caller: Caller, comm: &Comm, collective: Collective) -> Result {
        match self {
            Self::Blocking => Ok(comm.run_collective(caller.name(), collective)?),
            Self::Immediate(request) => request.set(comm.start_collective(collective)?.into()),
            Self::Persistent(request) => request.set(comm.persistent_collective(collective)?.into()),
        }
    }
}
