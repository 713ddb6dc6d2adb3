//! Collectives between the two groups of an intercommunicator. The first rank of each speaks for it.

use limpid_pml::datatype::Buffer;

use super::blocks::nothing;
use super::packed::{Packed, Reduction};
use super::team::Team;
use super::{Collective, Root};
use crate::Error;
use crate::error::Subject;
use crate::reduction::Kernel;

pub(super) struct Sides<'a> {
    pub local: Team<'a>,
    pub remote: Team<'a>,
}

impl Sides<'_> {
    pub async fn perform(&self, collective: &Collective) {
        let Self { local, remote } = self;
        let everyone = remote.pairings(local.size.max(remote.size)).filter(|&peer| peer < remote.size);
        let root = match collective.root() {
            Some(Root::Elsewhere) => return,
            Some(Root::Rank(root)) => Some(root.index()),
            _ => None,
        };
        match (collective, root) {
            (Collective::Barrier, _) => {
                local.barrier_around(remote.exchange(0, &Buffer::default(), 0, Buffer::default())).await
            }
            (Collective::Broadcast { buffer, .. }, None) => remote.send(0, buffer).await,
            (Collective::Broadcast { buffer, .. }, Some(root)) => {
                if local.me == 0 {
                    remote.receive(root, buffer.clone()).await;
                }
                local.broadcast(buffer, 0).await
            }
            (Collective::Gather { receive, .. }, None) => {
                remote.exchange_with(everyone, nothing, |from| receive.get(from)).await
            }
            (Collective::Gather { send: Some(send), .. }, Some(root)) => {
                remote.exchange_with(root..root + 1, |_| send.clone(), nothing).await
            }
            (Collective::Scatter { send, .. }, None) => {
                remote.exchange_with(everyone, |to| send.get(to), nothing).await
            }
            (Collective::Scatter { receive: Some(receive), .. }, Some(root)) => {
                remote.exchange_with(root..root + 1, nothing, |_| receive.clone()).await
            }
            (Collective::Allgather { send: Some(send), receive }, _) => {
                remote.exchange_with(everyone, |_| send.clone(), |from| receive.get(from)).await
            }
            (Collective::Alltoall { send: Some(send), receive }, _) => {
                remote.exchange_with(everyone, |to| send.get(to), |from| receive.get(from)).await
            }
            (Collective::Reduce { receive, .. }, None) => remote.receive(0, receive.clone()).await,
            (Collective::Reduce { send: Some(send), kernel, .. }, Some(root)) => {
                let total = self.reduce(send, kernel).await;
                if local.me == 0 {
                    remote.send(root, &total.buffer()).await
                }
            }
            (Collective::Allreduce { send: Some(send), receive, kernel }, _) => {
                self.trade(send, kernel, receive.clone()).await;
                local.broadcast(receive, 0).await
            }
            (Collective::ReduceScatter { send: Some(send), receive, shares, kernel }, _) => {
                let theirs = Packed::scratch(if local.me == 0 { send.len() } else { 0 });
                self.trade(send, kernel, theirs.buffer()).await;
                let blocks =
                    if local.me == 0 { theirs.blocks(shares.iter().copied()) } else { Default::default() };
                local.scatter(&blocks, Some(receive), 0, false).await
            }
            (Collective::Scan { .. }, _) => local.note(Err(Error::invalid(
                Subject::Communicator,
                format_args!("an intercommunicator has no scan"),
            ))),
            _ => local.note(Err(Error::invalid(
                Subject::Argument,
                format_args!("an intercommunicator cannot work in place"),
            ))),
        }
    }

    /// The local group's result, at its first rank.
    async fn reduce(&self, send: &Buffer, kernel: &Kernel) -> Packed {
        let input = Packed::input(send);
        let total = Packed::scratch(if self.local.me == 0 { input.len() } else { 0 });
        self.local.reduce(Reduction { input: *input, output: *total, kernel }, 0).await;
        total
    }

    /// Leaves the remote group's result in `theirs` at the first rank.
    async fn trade(&self, send: &Buffer, kernel: &Kernel, theirs: Buffer) {
        let ours = self.reduce(send, kernel).await;
        if self.local.me == 0 {
            self.remote.exchange(0, &ours.buffer(), 0, theirs).await
        }
    }
}
