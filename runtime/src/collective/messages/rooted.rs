//! Data that starts or ends at one rank.

use std::ops::Range;

use bytemuck::Pod;
use limpid_pml::datatype::Buffer;

use crate::collective::blocks::{Blocks, nothing};
use crate::collective::packed::{Packed, share};
use crate::collective::team::{Team, copy};

/// One rank's view of a binomial tree. Ranks are counted from the root, and a subtree is a range of them.
struct Tree {
    root: usize,
    size: usize,
    own: Range<usize>,
}

impl Tree {
    fn new(team: &Team<'_>, root: usize) -> Self {
        let me = team.before(root);
        let end = if me == 0 { team.size } else { team.size.min(me + (1 << me.trailing_zeros())) };
        Self { root, size: team.size, own: me..end }
    }

    fn place(&self, counted: usize) -> usize {
        (counted + self.root) % self.size
    }

    fn parent(&self) -> Option<usize> {
        let me = self.own.start;
        (me > 0).then(|| self.place(me & (me - 1)))
    }

    /// Each child's place, and its subtree within this rank's. The smallest comes first.
    fn children(&self) -> impl DoubleEndedIterator<Item = (usize, Range<usize>)> {
        let count = self.own.len();
        let distances = (0..count.next_power_of_two().ilog2()).map(|round| 1 << round);
        distances.map(move |at| (self.place(self.own.start + at), at..count.min(2 * at)))
    }
}

impl Team<'_> {
    pub async fn broadcast(&self, buffer: &Buffer, root: usize) {
        if self.broadcasts_in_shares(buffer.len()) {
            return Box::pin(self.broadcast_in_shares(buffer, root)).await;
        }
        let tree = Tree::new(self, root);
        if let Some(parent) = tree.parent() {
            self.receive(parent, buffer.clone()).await;
        }
        let mut round = self.round();
        for (child, _) in tree.children().rev() {
            round.send(child, buffer);
        }
        round.finish().await
    }

    /// The root's `value`.
    pub async fn tell<T: Pod>(&self, mut value: T, root: usize) -> T {
        // SAFETY: `value` outlives the broadcast, and any bytes make a valid one.
        self.broadcast(&unsafe { Buffer::bytes((&raw mut value).cast(), size_of::<T>()) }, root).await;
        value
    }

    /// No rank sends the data more than twice, however many ranks there are.
    async fn broadcast_in_shares(&self, buffer: &Buffer, root: usize) {
        let whole = if self.me == root { Packed::input(buffer) } else { Packed::output(buffer) };
        let shares = whole.blocks((0..self.size).map(|place| share(whole.len(), 1, self.size, place).len()));
        let own = shares.get(self.me);
        self.scatter(&shares, (self.me != root).then_some(&own), root, false).await;
        self.pass_round(&shares, Some(root)).await;
        if self.me != root {
            whole.deliver(buffer);
        }
    }

    /// The length of each block, if they are bundled.
    fn bundled(&self, own: Option<&Buffer>, all: &Blocks, is_uniform: bool) -> Option<usize> {
        let len = own.map_or_else(|| all.get(self.me).len(), Buffer::len);
        (is_uniform && self.bundles(len)).then_some(len)
    }

    pub async fn gather(&self, send: Option<&Buffer>, receive: &Blocks, root: usize, is_uniform: bool) {
        if let Some(len) = self.bundled(send, receive, is_uniform) {
            return Box::pin(self.gather_by_tree(send, receive, root, len)).await;
        }
        match send {
            Some(send) if self.me != root => {
                self.exchange_with(root..root + 1, |_| send.clone(), nothing).await
            }
            _ => {
                let own = send.map_or(Ok(()), |send| copy(send, &receive.get(root)));
                self.exchange_with(self.others(), nothing, |from| receive.get(from)).await;
                self.note(own);
            }
        }
    }

    async fn gather_by_tree(&self, send: Option<&Buffer>, receive: &Blocks, root: usize, len: usize) {
        let tree = Tree::new(self, root);
        let bundle = Packed::scratch(tree.own.len() * len);
        let blocks = |range: Range<usize>| bundle.part(range.start * len..range.end * len).buffer();
        blocks(0..1).copy_from(send.unwrap_or(&receive.get(root)));
        let mut round = self.round();
        for (child, range) in tree.children() {
            round.receive(child, blocks(range));
        }
        round.finish().await;
        match tree.parent() {
            Some(parent) => self.send(parent, &bundle.buffer()).await,
            None => (0..self.size)
                .for_each(|at| self.note(copy(&blocks(at..at + 1), &receive.get(self.after(at))))),
        }
    }

    pub async fn scatter(&self, send: &Blocks, receive: Option<&Buffer>, root: usize, is_uniform: bool) {
        if let Some(len) = self.bundled(receive, send, is_uniform) {
            return Box::pin(self.scatter_by_tree(send, receive, root, len)).await;
        }
        match receive {
            Some(receive) if self.me != root => {
                self.exchange_with(root..root + 1, nothing, |_| receive.clone()).await
            }
            _ => {
                self.exchange_with(self.others(), |to| send.get(to), nothing).await;
                self.note(receive.map_or(Ok(()), |receive| copy(&send.get(root), receive)));
            }
        }
    }

    async fn scatter_by_tree(&self, send: &Blocks, receive: Option<&Buffer>, root: usize, len: usize) {
        let tree = Tree::new(self, root);
        let bundle = Packed::scratch(tree.own.len() * len);
        let blocks = |range: Range<usize>| bundle.part(range.start * len..range.end * len).buffer();
        match tree.parent() {
            Some(parent) => self.receive(parent, bundle.buffer()).await,
            None => {
                (0..self.size).for_each(|at| self.note(copy(&send.get(self.after(at)), &blocks(at..at + 1))))
            }
        }
        let mut round = self.round();
        for (child, range) in tree.children().rev() {
            round.send(child, &blocks(range));
        }
        round.finish().await;
        self.note(receive.map_or(Ok(()), |receive| copy(&blocks(0..1), receive)));
    }
}
