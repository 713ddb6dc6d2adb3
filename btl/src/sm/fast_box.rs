//! A single-writer ring with inline payloads.
//!
//! ```text
//! | header | payload ... | header | offset | 0 |          | overhang |
//! ```
//! The reader polls the place of the next header, which the writer zeroes before it publishes the record in
//! front of it. A record that starts near the end runs on into the overhang, so none is ever split.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::header::{Form, HEADER, Header};
use crate::copy::LINE;
use crate::words::Words;

const ALIGNMENT: usize = 32;

/// The longest payload that a ring of `capacity` bytes takes.
pub const fn longest_payload(capacity: usize) -> usize {
    capacity / 4 - HEADER
}

/// The bytes that a ring of `capacity` occupies.
pub const fn footprint(capacity: usize) -> usize {
    capacity + capacity / 4
}

#[inline(always)]
pub const fn record_size(payload: usize) -> u32 {
    ((HEADER + payload + ALIGNMENT - 1) & !(ALIGNMENT - 1)) as u32
}

/// One end's place in a ring. Positions run on and wrap at 2^32.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    /// The offset of the next record's header.
    at: usize,
    start: usize,
    capacity: usize,
    /// The position of `start` on this lap.
    origin: u32,
}

impl Cursor {
    /// `capacity` is a power of two.
    pub fn new(start: usize, capacity: usize) -> Self {
        Self { at: start, start, capacity, origin: 0 }
    }

    pub fn start(&self) -> usize {
        self.start
    }

    #[inline(always)]
    pub fn at(&self) -> usize {
        self.at
    }

    #[inline(always)]
    pub fn position(&self) -> u32 {
        self.origin.wrapping_add((self.at - self.start) as u32)
    }

    #[inline(always)]
    fn offset(&self, position: u32) -> usize {
        self.start + (position as usize & (self.capacity - 1))
    }

    /// The offset `bytes` ahead, or the last of this lap if that is nearer.
    #[inline(always)]
    pub fn within_lap(&self, bytes: u32) -> usize {
        (self.at + bytes as usize).min(self.start + self.capacity - 1)
    }

    #[inline(always)]
    pub fn peek(&self, words: &impl Words) -> Option<Header> {
        let word = words.load(self.at, Acquire);
        (word != 0).then_some(Header(word))
    }

    #[inline(always)]
    pub fn pass(&mut self, header: Header) {
        self.go_to(self.at + record_size(if header.is(Form::Inline) { header.len() } else { 8 }) as usize);
    }

    /// Moves on to the end of a record, which may lie in the overhang.
    #[inline(always)]
    pub fn go_to(&mut self, at: usize) {
        self.at = at;
        if at >= self.start + self.capacity {
            std::hint::cold_path();
            self.at -= self.capacity;
            self.origin = self.origin.wrapping_add(self.capacity as u32);
        }
    }

    /// The bytes of records that fit, with the zero after them, while the reader is at `read`.
    #[inline(always)]
    pub fn room(&self, read: u32) -> u32 {
        self.capacity as u32 - 1 - self.position().wrapping_sub(read)
    }

    /// Writes to the lines in the next `bytes` of the room, so that records need not wait for them to be
    /// fetched. Unlike a prefetch, that also takes those that both cores hold.
    pub fn claim(&self, words: &impl Words, bytes: u32) {
        let line_start = self.position() & !(LINE as u32 - 1);
        for line in 1..(self.position() - line_start + bytes) / LINE as u32 + 1 {
            words.store(self.offset(line_start.wrapping_add(line * LINE as u32)), 0, Relaxed);
        }
    }

    /// Writes to each line that the reader has finished since `from`, for the reason that [`crate::copy`]
    /// gives. It takes the last word, which no earlier receipt can have given back to the writer.
    #[inline(always)]
    pub fn touch(&self, words: &impl Words, from: u32) {
        let mut last_word = from | (LINE - HEADER) as u32;
        while self.position().wrapping_sub(last_word) as i32 > 0 {
            words.store(self.offset(last_word), 0, Relaxed);
            last_word = last_word.wrapping_add(LINE as u32);
        }
    }

    /// Makes way for a record, and returns its offset. Storing its header there publishes it.
    #[inline(always)]
    pub fn reserve(&mut self, words: &impl Words, payload: usize) -> usize {
        let at = self.at;
        self.go_to(at + record_size(payload) as usize);
        words.store(self.at, 0, Relaxed);
        at
    }

    /// As [`reserve`](Self::reserve), unless the record would end past `limit`, which is within this lap.
    #[inline(always)]
    pub fn reserve_within(&mut self, words: &impl Words, payload: usize, limit: usize) -> Option<usize> {
        let end = self.at + record_size(payload) as usize;
        (end <= limit).then(|| {
            words.store(end, 0, Relaxed);
            std::mem::replace(&mut self.at, end)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Release;

    use super::super::header::Sequence;
    use super::*;
    use crate::words::model::Model;

    /// The payloads are chosen so that an old one lies where a later header will be looked for.
    #[test]
    fn records_arrive_whole_through_a_wrap() {
        const CAPACITY: usize = 128;
        const LENGTHS: [usize; 4] = [56, 8, 56, 8];
        const READ: usize = 0;
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(|| {
            let memory = Model::new(8 + 2 * CAPACITY);
            let mut reader = Cursor::new(8, CAPACITY);
            let (shared, mut writer) = (memory.clone(), reader);
            let writing = loom::thread::spawn(move || {
                for (index, len) in LENGTHS.into_iter().enumerate() {
                    loop {
                        match writer.room(shared.load(READ, Acquire) as u32) {
                            room if room >= record_size(len) => break writer.claim(&shared, room),
                            _ => loom::thread::yield_now(),
                        }
                    }
                    let limit = writer.within_lap(record_size(len));
                    let at = writer.reserve_within(&shared, len, limit);
                    let at = at.unwrap_or_else(|| writer.reserve(&shared, len));
                    shared.store(at + len.min(32), 100 + index as u64, Relaxed);
                    shared.store(at, Header::new(Sequence(index as u16), Form::Inline, len).0, Release);
                }
            });
            for (index, len) in LENGTHS.into_iter().enumerate() {
                let header = loop {
                    match reader.peek(&memory) {
                        Some(header) => break header,
                        None => loom::thread::yield_now(),
                    }
                };
                assert_eq!((header.sequence().0, header.len()), (index as u16, len));
                assert_eq!(memory.load(reader.at() + len.min(32), Relaxed), 100 + index as u64);
                let before = reader.position();
                reader.pass(header);
                reader.touch(&memory, before);
                memory.store(READ, reader.position().into(), Release);
            }
            writing.join().unwrap();
        });
    }
}
