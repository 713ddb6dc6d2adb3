//! One cache line that both ranks of a pair write, in turns.
//!
//! Whoever last read a message from it owns it. A reply then goes into the line that the request has just
//! brought over, which saves a transfer between the cores. A rank that does not own it uses its fast box.

use std::sync::atomic::Ordering::Acquire;

use super::delay::pass_cycles;
use super::header::{HEADER, Header};
use crate::words::Words;

pub const LONGEST_PAYLOAD: usize = 64 - HEADER;

/// The delay before a first look is counted in eighths of a cycle. Its steps are small, since two ranks stay in
/// phase only while their delays are nearly equal.
const CYCLE: i32 = 8;
/// What a look that came too soon adds, and what one that found its answer takes off.
const LATER: i32 = 6;
const SOONER: i32 = 1;
/// One rank's delay makes the other's answer late, so two could drive each other up. Each so many looks in a row that
/// find their answers add a step down.
const STREAK: i32 = 16;
/// Answers that take longer are not waited for, until some thousands of misses have worked off the debt.
const LONGEST_DELAY: i32 = 800 * CYCLE;
const GIVEN_UP: i32 = -8 * LONGEST_DELAY;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Turn {
    #[default]
    Closed,
    Mine,
    /// The peer's, and this rank has yet to hold back after its write.
    Given,
    Theirs,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ReplySlot {
    pub at: usize,
    /// A header of the other side is a message for this rank.
    side: bool,
    turn: Turn,
    /// Whether this rank has looked in vain since it wrote, and for how long it put off the first look.
    has_missed: bool,
    delay: i32,
    /// The first looks in a row that have found an answer.
    hits: i32,
}

impl ReplySlot {
    /// The two ranks give opposite values of `side`, and the one that gives `true` has the first turn.
    pub fn open(at: usize, side: bool) -> Self {
        Self { at, side, turn: if side { Turn::Mine } else { Turn::Theirs }, ..Self::default() }
    }

    /// If it is this rank's turn, returns where the message goes that passes the slot to the peer, and the side for
    /// its header.
    #[inline(always)]
    pub fn give_up(&mut self) -> Option<(usize, bool)> {
        (self.turn == Turn::Mine).then(|| {
            self.turn = Turn::Given;
            (self.at, self.side)
        })
    }

    /// The waiting message is being read.
    #[inline(always)]
    pub fn take_turn(&mut self) {
        self.turn = Turn::Mine;
    }

    /// A look too soon after a write would take the line back before the peer has answered in it. So the first
    /// look is put off for as long as answers have lately taken. A rank that polls several peers spends that time
    /// on the others.
    #[inline]
    pub fn hold_back(&mut self, peers: usize, is_idle: impl FnOnce() -> bool) {
        if self.turn == Turn::Given {
            self.turn = Turn::Theirs;
            self.hits = if self.has_missed { 0 } else { self.hits.saturating_add(1) };
            self.delay = match std::mem::take(&mut self.has_missed) {
                false if self.delay > 0 => (self.delay - SOONER * (1 + self.hits / STREAK)).max(0),
                false => self.delay,
                true if self.delay * peers as i32 >= LONGEST_DELAY => GIVEN_UP,
                true => self.delay + LATER,
            };
            if self.delay > 0 && is_idle() {
                pass_cycles(self.delay / CYCLE);
            }
        }
    }

    /// The waiting message, if any.
    #[inline]
    pub fn peek(&mut self, words: &impl Words) -> Option<Header> {
        if matches!(self.turn, Turn::Closed | Turn::Mine) {
            return None;
        }
        let header = Header(words.load(self.at, Acquire));
        if header.side() == self.side {
            self.has_missed = true;
            return None;
        }
        Some(header)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::{Relaxed, Release};

    use super::super::header::{Form, Sequence};
    use super::*;
    use crate::words::model::Model;

    #[test]
    fn a_delay_that_has_grown_needless_is_soon_gone() {
        let mut slot = ReplySlot::open(0, true);
        let mut exchange = |has_missed| {
            slot.give_up().unwrap();
            slot.hold_back(1, || false);
            slot.has_missed = has_missed;
            slot.take_turn();
            slot.delay
        };
        assert_eq!((0..1000).map(|_| exchange(true)).last(), Some(999 * LATER));
        assert!((0..500).any(|_| exchange(false) == 0));
    }

    #[test]
    fn equal_messages_pass_in_turns() {
        fn play(memory: Model, starts: bool) {
            let mut slot = ReplySlot::open(0, starts);
            for turn in 0..4 {
                if let Some((at, side)) = slot.give_up() {
                    memory.store(at + HEADER, turn, Relaxed);
                    memory.store(at, Header::new(Sequence(0), Form::Inline, 8).on_side(side).0, Release);
                } else {
                    while slot.peek(&memory).is_none() {
                        loom::thread::yield_now();
                    }
                    assert_eq!(memory.load(HEADER, Relaxed), turn);
                    slot.take_turn();
                }
            }
        }
        loom::model(|| {
            let memory = Model::new(16);
            let shared = memory.clone();
            let other = loom::thread::spawn(move || play(shared, false));
            play(memory, true);
            other.join().unwrap();
        });
    }
}
