//! A hash table of queues, threaded through entries that are small numbers.
//!
//! An entry is in it at most once, so its node lies at its own number and nothing is allocated or moved.

use std::cell::Cell;

use super::NONE;
use crate::Envelope;

#[derive(Clone, Default)]
struct Node {
    key: Envelope,
    /// In a key's oldest entry: the oldest entry of the bucket's next key.
    next_key: Cell<u32>,
    /// A key's entries form a ring.
    older: Cell<u32>,
    younger: Cell<u32>,
}

pub struct Index {
    /// Twice as many as nodes, a power of two, and at least 16.
    buckets: Vec<Cell<u32>>,
    shift: u32,
    nodes: Vec<Node>,
}

impl Default for Index {
    fn default() -> Self {
        Self { buckets: vec![Cell::new(NONE); 16], shift: u32::BITS - 4, nodes: Vec::new() }
    }
}

impl Index {
    /// The link that leads to the key's oldest entry, or else the end of its bucket.
    #[inline(always)]
    fn find(&self, key: &Envelope) -> (&Cell<u32>, Option<&Node>) {
        // Neighbouring tags mostly get neighbouring buckets, which spares the cache.
        // The factors keep a tag that is made of its sender's rank from cancelling that rank.
        let sender = key.source.0.wrapping_mul(0x85eb_ca6b) ^ key.context.0.wrapping_mul(0xc2b2_ae35);
        let spread = ((key.tag.0 >> 4) ^ sender).wrapping_mul(0x9e37_79b1);
        let mut link = &self.buckets[((spread >> self.shift) ^ (key.tag.0 % 16)) as usize];
        while let Some(node) = self.nodes.get(link.get() as usize) {
            if node.key == *key {
                return (link, Some(node));
            }
            link = &node.next_key;
        }
        (link, None)
    }

    #[inline(always)]
    pub fn oldest(&self, key: &Envelope) -> Option<u32> {
        let (link, node) = self.find(key);
        node.map(|_| link.get())
    }

    #[inline(always)]
    pub fn push(&mut self, key: Envelope, entry: u32) {
        if entry as usize >= self.nodes.len() {
            self.grow(entry);
        }
        let (next_key, older, younger) = (NONE.into(), entry.into(), entry.into());
        self.nodes[entry as usize] = Node { key, next_key, older, younger };
        match self.find(&key) {
            (end, None) => end.set(entry),
            (link, Some(oldest)) => {
                let (node, youngest) = (&self.nodes[entry as usize], oldest.older.replace(entry));
                node.older.set(youngest);
                node.younger.set(link.get());
                self.nodes[youngest as usize].younger.set(entry);
            }
        }
    }

    /// Removes the key's oldest entry.
    #[inline(always)]
    pub fn pop(&mut self, key: &Envelope) -> Option<u32> {
        let (link, node) = self.find(key);
        let entry = link.get();
        self.unlink(link, node?, entry);
        Some(entry)
    }

    #[inline(always)]
    pub fn remove(&mut self, entry: u32) {
        let node = &self.nodes[entry as usize];
        self.unlink(self.find(&node.key).0, node, entry);
    }

    #[inline(always)]
    fn unlink(&self, link: &Cell<u32>, node: &Node, entry: u32) {
        let (older, younger) = (node.older.get(), node.younger.get());
        if younger == entry {
            return link.set(node.next_key.get());
        }
        self.nodes[older as usize].younger.set(younger);
        self.nodes[younger as usize].older.set(older);
        if link.get() == entry {
            self.nodes[younger as usize].next_key.set(node.next_key.get());
            link.set(younger);
        }
    }

    #[cold]
    fn grow(&mut self, entry: u32) {
        let size = (entry as usize + 1).next_power_of_two().max(8);
        self.nodes.resize(size, Node::default());
        self.shift = u32::BITS - 1 - size.ilog2();
        for bucket in std::mem::replace(&mut self.buckets, vec![Cell::new(NONE); 2 * size]) {
            let mut oldest = bucket.get();
            while let Some(node) = self.nodes.get(oldest as usize) {
                self.find(&node.key).0.set(oldest);
                oldest = node.next_key.replace(NONE);
            }
        }
    }
}
