//! Receives that wait for a message.

use super::index::Index;
use crate::Envelope;
use crate::envelope::SHAPES;

/// So few receives are searched one by one.
const FEW: usize = 4;

/// Every indexed receive is older than every recent one.
#[derive(Default)]
pub struct Posted {
    /// Those before `taken` are gone.
    recent: Vec<(Envelope, u32)>,
    taken: usize,
    index: Index,
    /// How many are indexed, and how many of those have a wildcard.
    indexed: usize,
    wild: usize,
    /// By the number of an indexed receive: lower for an older one.
    stamps: Vec<u64>,
    stamp: u64,
}

impl Posted {
    #[inline(always)]
    pub fn push(&mut self, pattern: Envelope, receive: u32) {
        if self.recent.len() == self.recent.capacity() {
            self.make_room();
        }
        self.recent.push((pattern, receive));
    }

    #[cold]
    fn make_room(&mut self) {
        self.recent.drain(..std::mem::take(&mut self.taken));
        self.recent.reserve(self.recent.len().max(256));
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.recent.len() - self.taken + self.indexed
    }

    /// Removes the oldest receive that accepts `message`.
    #[inline(always)]
    pub fn take(&mut self, message: &Envelope) -> Option<u32> {
        if self.indexed > 0 {
            let oldest = if self.wild == 0 {
                self.index.pop(message)
            } else {
                self.take_wild(Envelope { ..*message })
            };
            if oldest.is_some() {
                self.indexed -= 1;
                return oldest;
            }
        }
        let &(pattern, receive) = self.recent.get(self.taken)?;
        if pattern.accepts(message) {
            self.taken += 1;
            return Some(receive);
        }
        if self.taken + 1 == self.recent.len() { None } else { self.search(Envelope { ..*message }) }
    }

    /// The receives with their patterns, oldest first, unless some are indexed.
    #[inline(always)]
    pub fn oldest(&self) -> &[(Envelope, u32)] {
        if self.indexed == 0 { &self.recent[self.taken..] } else { &[] }
    }

    /// Removes so many of the [`oldest`](Self::oldest).
    #[inline(always)]
    pub fn remove_oldest(&mut self, count: usize) {
        self.taken += count;
    }

    #[inline(never)]
    fn take_wild(&mut self, message: Envelope) -> Option<u32> {
        let patterns = (0..SHAPES).map(|shape| message.in_shape(shape));
        let candidates = patterns.filter_map(|pattern| Some((pattern, self.index.oldest(&pattern)?)));
        let (pattern, receive) = candidates.min_by_key(|&(_, receive)| self.stamps[receive as usize])?;
        self.unlink(pattern, receive);
        Some(receive)
    }

    #[inline(never)]
    fn search(&mut self, message: Envelope) -> Option<u32> {
        let recent = &mut self.recent[self.taken..];
        let found = recent.iter().position(|(pattern, _)| pattern.accepts(&message));
        let passed = found.unwrap_or(recent.len());
        if passed > FEW {
            self.link(passed);
        } else if found.is_some() {
            recent[..=passed].rotate_right(1);
        }
        found?;
        self.taken += 1;
        Some(self.recent[self.taken - 1].1)
    }

    pub fn remove(&mut self, pattern: Envelope, receive: u32) {
        if self.recent[self.taken..].last().is_some_and(|&(_, last)| last == receive) {
            return self.recent.truncate(self.recent.len() - 1);
        }
        self.link(self.recent.len() - self.taken);
        self.unlink(pattern, receive);
        self.indexed -= 1;
    }

    /// Indexes the oldest `count` of the recent receives.
    fn link(&mut self, count: usize) {
        let mut stamp = self.stamp;
        for &(pattern, receive) in &self.recent[self.taken..][..count] {
            if self.stamps.len() <= receive as usize {
                self.stamps.resize((receive as usize + 1).next_power_of_two(), 0);
            }
            stamp += 1;
            self.stamps[receive as usize] = stamp;
            self.wild += usize::from(pattern.shape() != 0);
            self.index.push(pattern, receive);
        }
        (self.stamp, self.taken, self.indexed) = (stamp, self.taken + count, self.indexed + count);
    }

    fn unlink(&mut self, pattern: Envelope, receive: u32) {
        self.wild -= usize::from(pattern.shape() != 0);
        self.index.remove(receive);
    }
}
