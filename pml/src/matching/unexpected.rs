//! Messages that wait for a receive.
//!
//! All are in one list in order of arrival. Each shape of pattern has its own index, which covers as much of
//! that list's front as searches of that shape have had to pass. One more index, kept in the same way, finds the
//! message that a sender cancels.

use super::NONE;
use super::index::Index;
use crate::Envelope;
use crate::envelope::SHAPES;

/// The number of the index by name. Those by shape come before it.
const NAMES: usize = SHAPES;
const INDEXES: usize = SHAPES + 1;

#[derive(Clone, Copy, Default)]
struct Node {
    envelope: Envelope,
    /// A bit for each index that has this message.
    indexed: u32,
    before: u32,
    after: u32,
}

/// A ring, by the number of the message. The node of [`NONE`] lies between the last and the first.
struct Ring(Vec<Node>);

impl Ring {
    #[inline(always)]
    fn place(message: u32) -> usize {
        message.wrapping_add(1) as usize
    }
}

impl std::ops::Index<u32> for Ring {
    type Output = Node;

    #[inline(always)]
    fn index(&self, message: u32) -> &Node {
        &self.0[Self::place(message)]
    }
}

impl std::ops::IndexMut<u32> for Ring {
    #[inline(always)]
    fn index_mut(&mut self, message: u32) -> &mut Node {
        &mut self.0[Self::place(message)]
    }
}

pub struct Unexpected {
    nodes: Ring,
    /// The messages, and one more if a protocol must see every receive.
    obstacles: usize,
    indexes: [Index; INDEXES],
    last_indexed: [u32; INDEXES],
}

impl Default for Unexpected {
    fn default() -> Self {
        Self {
            nodes: Ring(vec![Node { before: NONE, after: NONE, ..Node::default() }]),
            obstacles: 0,
            indexes: Default::default(),
            last_indexed: [NONE; INDEXES],
        }
    }
}

impl Unexpected {
    /// Whether a receive can be posted with no more ado.
    #[inline(always)]
    pub fn is_clear(&self) -> bool {
        self.obstacles == 0
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.last() == NONE
    }

    pub fn never_clear(&mut self) {
        self.obstacles += 1;
    }

    #[inline(always)]
    pub fn push(&mut self, envelope: Envelope, message: u32) {
        if self.nodes.0.len() <= Ring::place(message) {
            self.nodes.0.resize(Ring::place(message) + 1, Node::default());
        }
        let before = std::mem::replace(&mut self.nodes[NONE].before, message);
        self.nodes[message] = Node { envelope, indexed: 0, before, after: NONE };
        self.nodes[before].after = message;
        self.obstacles += 1;
    }

    /// The oldest message that `pattern` accepts.
    pub fn find(&mut self, pattern: &Envelope) -> Option<u32> {
        self.indexes[pattern.shape()].oldest(pattern).or_else(|| self.search(*pattern))
    }

    /// The oldest message called `name`. A message keeps the first name that `name_of` gives it.
    pub fn find_named(&mut self, name: Envelope, name_of: impl Fn(u32) -> Envelope) -> Option<u32> {
        self.indexes[NAMES]
            .oldest(&name)
            .or_else(|| self.search_by(NAMES, name, |message, _| name_of(message)))
    }

    /// Removes the oldest message that `pattern` accepts.
    #[inline(always)]
    pub fn take(&mut self, pattern: &Envelope) -> Option<u32> {
        let shape = pattern.shape();
        let indexed = if self.last_indexed[shape] == NONE { None } else { self.indexes[shape].pop(pattern) };
        let message = match indexed {
            Some(message) => message,
            None => self.search(Envelope { ..*pattern })?,
        };
        if self.last_indexed[shape] == message {
            self.last_indexed[shape] = self.nodes[message].before;
        }
        self.unlink(message, !(1 << shape));
        Some(message)
    }

    #[inline(never)]
    fn search(&mut self, pattern: Envelope) -> Option<u32> {
        let shape = pattern.shape();
        self.search_by(shape, pattern, |_, envelope| envelope.in_shape(shape))
    }

    /// Looks among the messages that the index of that number lacks, and indexes those that it passes.
    #[inline(always)]
    fn search_by(
        &mut self,
        number: usize,
        wanted: Envelope,
        key_of: impl Fn(u32, &Envelope) -> Envelope,
    ) -> Option<u32> {
        let (index, last) = (&mut self.indexes[number], &mut self.last_indexed[number]);
        let mut message = self.nodes[*last].after;
        while message != NONE {
            let node = &mut self.nodes[message];
            let key = key_of(message, &node.envelope);
            if key == wanted {
                return Some(message);
            }
            node.indexed |= 1 << number;
            index.push(key, message);
            *last = std::mem::replace(&mut message, node.after);
        }
        None
    }

    pub fn remove(&mut self, message: u32) {
        self.unlink(message, u32::MAX);
    }

    /// Takes a message out of the list, and out of the indexes of those shapes.
    #[inline(always)]
    fn unlink(&mut self, message: u32, shapes: u32) {
        let Node { indexed, before, after, .. } = self.nodes[message];
        self.nodes[before].after = after;
        self.nodes[after].before = before;
        self.obstacles -= 1;
        if indexed & shapes != 0 {
            self.unindex(message, indexed & shapes, before);
        }
    }

    #[inline(never)]
    fn unindex(&mut self, message: u32, shapes: u32, before: u32) {
        for shape in (0..INDEXES).filter(|shape| shapes >> shape & 1 != 0) {
            self.indexes[shape].remove(message);
            if self.last_indexed[shape] == message {
                self.last_indexed[shape] = before;
            }
        }
    }

    /// The message last pushed.
    pub fn last(&self) -> u32 {
        self.nodes[NONE].before
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        let after = |&message: &u32| Some(self.nodes[message].after).filter(|&after| after != NONE);
        std::iter::successors(after(&NONE), after)
    }
}
