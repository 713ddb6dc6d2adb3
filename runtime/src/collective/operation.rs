//! What a caller asks for. One value serves a collective's blocking, non-blocking and persistent forms.

use limpid_pml::Rank;
use limpid_pml::datatype::Buffer;
use limpid_telemetry::CollectiveKind as Kind;

use super::Blocks;
use super::packed::Reduction;
use super::shared::SEAT_ROOM;
use crate::reduction::Kernel;

/// The rank at which a collective's data starts or ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// On an intercommunicator, a rank of the remote group.
    Rank(Rank),
    /// `MPI_ROOT`: this rank of an intercommunicator.
    Here,
    /// `MPI_PROC_NULL`: another rank of this side of an intercommunicator.
    Elsewhere,
}

impl From<Rank> for Root {
    fn from(rank: Rank) -> Self {
        Self::Rank(rank)
    }
}

/// A collective with its arguments. A buffer that is `None` is `MPI_IN_PLACE`.
///
/// An argument that means nothing at this rank is never touched, and may be its type's default.
#[derive(Clone)]
pub enum Collective {
    Barrier,
    Broadcast {
        buffer: Buffer,
        root: Root,
    },
    /// `is_uniform` is true in the plain form, where every rank knows that all blocks have one length.
    Gather {
        send: Option<Buffer>,
        receive: Blocks,
        root: Root,
        is_uniform: bool,
    },
    Scatter {
        send: Blocks,
        receive: Option<Buffer>,
        root: Root,
        is_uniform: bool,
    },
    Allgather {
        send: Option<Buffer>,
        receive: Blocks,
    },
    Alltoall {
        send: Option<Blocks>,
        receive: Blocks,
    },
    Reduce {
        send: Option<Buffer>,
        receive: Buffer,
        kernel: Kernel,
        root: Root,
    },
    Allreduce {
        send: Option<Buffer>,
        receive: Buffer,
        kernel: Kernel,
    },
    /// `shares` gives each rank's part of the result in packed bytes. In place, `receive` spans the whole input.
    ReduceScatter {
        send: Option<Buffer>,
        receive: Buffer,
        shares: Vec<usize>,
        kernel: Kernel,
    },
    Scan {
        send: Option<Buffer>,
        receive: Buffer,
        kernel: Kernel,
        is_exclusive: bool,
    },
    /// A block for each destination and source of the topology. [`Blocks::repeated`] makes it an allgather.
    Neighbours {
        send: Blocks,
        receive: Blocks,
    },
}

impl Collective {
    /// What it is, and the length of its operand or of one block. Zero where blocks vary.
    #[inline(always)]
    pub(super) fn summary(&self) -> (Kind, usize) {
        let each = |blocks: &Blocks| blocks.uniform_len().unwrap_or(0);
        let operand = |send: &Option<Buffer>, receive: &Buffer| send.as_ref().unwrap_or(receive).len();
        match self {
            Self::Barrier => (Kind::Barrier, 0),
            Self::Broadcast { buffer, .. } => (Kind::Broadcast, buffer.len()),
            Self::Gather { send, receive, .. } => {
                (Kind::Gather, send.as_ref().map_or(each(receive), Buffer::len))
            }
            Self::Scatter { send, receive, .. } => {
                (Kind::Scatter, receive.as_ref().map_or(each(send), Buffer::len))
            }
            Self::Allgather { receive, .. } => (Kind::Allgather, each(receive)),
            Self::Alltoall { send, receive } => (Kind::Alltoall, each(send.as_ref().unwrap_or(receive))),
            Self::Reduce { send, receive, .. } => (Kind::Reduce, operand(send, receive)),
            Self::Allreduce { receive, .. } => (Kind::Allreduce, receive.len()),
            Self::ReduceScatter { send, receive, .. } => (Kind::ReduceScatter, operand(send, receive)),
            Self::Scan { send, receive, .. } => (Kind::Scan, operand(send, receive)),
            Self::Neighbours { receive, .. } => (Kind::Neighbours, each(receive)),
        }
    }

    /// Whether every rank of an intracommunicator can tell that there is nothing to do.
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Barrier | Self::Neighbours { .. } => false,
            Self::Gather { is_uniform: false, .. } | Self::Scatter { is_uniform: false, .. } => false,
            Self::Allgather { receive, .. } => receive.is_empty(),
            Self::Alltoall { send, receive } => send.as_ref().unwrap_or(receive).uniform_len() == Some(0),
            _ => self.summary().1 == 0,
        }
    }

    /// On an intracommunicator of one rank, all but a neighbourhood's come down to a copy, which may be empty.
    #[inline(always)]
    pub(super) fn only_copy(&self) -> Option<(Buffer, Buffer)> {
        use Collective::*;
        Some(match self {
            Neighbours { .. } => return None,
            Gather { send: Some(send), receive, .. } | Allgather { send: Some(send), receive } => {
                (send.clone(), receive.get(0))
            }
            Scatter { send, receive: Some(receive), .. } => (send.get(0), receive.clone()),
            Alltoall { send: Some(send), receive } => (send.get(0), receive.get(0)),
            Reduce { send: Some(send), receive, .. }
            | Allreduce { send: Some(send), receive, .. }
            | ReduceScatter { send: Some(send), receive, .. }
            | Scan { send: Some(send), receive, is_exclusive: false, .. } => (send.clone(), receive.clone()),
            _ => Default::default(),
        })
    }

    /// `Some` if it is just one round at a board, with the reduction if that is more than a barrier.
    #[inline(always)]
    pub(super) fn round(&self) -> Option<Option<Reduction<'_>>> {
        match self {
            Self::Barrier => Some(None),
            Self::Allreduce { send, receive, kernel } if receive.len() <= SEAT_ROOM => {
                Reduction::plain(send.as_ref(), receive, kernel).map(Some)
            }
            _ => None,
        }
    }

    /// The root on an intracommunicator, if it has one.
    #[inline(always)]
    pub(super) fn root_within(&self) -> Option<usize> {
        if let Root::Rank(root) = self.root()? { Some(root.index()) } else { None }
    }

    #[inline(always)]
    pub(super) fn root(&self) -> Option<Root> {
        match *self {
            Self::Broadcast { root, .. }
            | Self::Gather { root, .. }
            | Self::Scatter { root, .. }
            | Self::Reduce { root, .. } => Some(root),
            _ => None,
        }
    }
}
