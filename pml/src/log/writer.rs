//! Writes a stream so that a reader finds it whole whichever instruction the process dies at.

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Release, SeqCst};

use super::stream::{BASE, COMMIT, CRC, MISSES, WINDOW, checksum, first_checksum};
use super::{Sink, Stream};

pub struct Writer<S> {
    sink: S,
    stream: Stream,
    /// The bytes in the file, and those in the window.
    base: u64,
    filled: usize,
    /// The content that the open block still takes, and the checksum of what it has.
    room: usize,
    crc: u32,
    /// The checksum of each byte on its own. A checksum takes one more byte in a single step with it.
    steps: [u32; 256],
}

impl<S: Sink> Writer<S> {
    pub fn new(sink: S, stream: Stream) -> Self {
        let steps = std::array::from_fn(|byte| checksum(0, &[byte as u8]));
        Self { sink, stream, base: 0, filled: 0, room: stream.block() - CRC, crc: first_checksum(0), steps }
    }

    /// The size that the file will have.
    #[inline]
    pub fn len(&self) -> u64 {
        self.base + self.filled as u64
    }

    #[inline(always)]
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write_with(bytes.len(), |offset, into| into.copy_from_slice(&bytes[offset..][..into.len()]))
    }

    /// Adds a byte unless it would end its block, and says whether it did.
    #[inline(always)]
    pub fn push(&mut self, byte: u8) -> bool {
        let tail: &mut [u8] = bytemuck::cast_slice_mut(self.sink.tail());
        let Some(into) = tail.get_mut(WINDOW + self.filled).filter(|_| self.room > 1) else { return false };
        *into = byte;
        self.crc = self.crc >> 8 ^ self.steps[usize::from(self.crc as u8 ^ byte)];
        (self.filled, self.room) = (self.filled + 1, self.room - 1);
        self.commit();
        true
    }

    /// Adds `len` bytes, which `fill` gives piece by piece, by their offset.
    #[inline(always)]
    pub fn write_with(&mut self, len: usize, mut fill: impl FnMut(usize, &mut [u8])) -> io::Result<()> {
        let mut done = 0;
        while len - done >= self.room {
            let piece = self.room;
            self.put(piece, |into| fill(done, into));
            self.seal()?;
            done += piece;
        }
        self.put(len - done, |into| fill(done, into));
        self.commit();
        Ok(())
    }

    #[inline(always)]
    fn put(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) {
        let into = &mut bytemuck::cast_slice_mut(self.sink.tail())[WINDOW + self.filled..][..len];
        fill(into);
        self.crc = checksum(self.crc, into);
        self.filled += len;
        self.room -= len;
    }

    #[inline(never)]
    fn seal(&mut self) -> io::Result<()> {
        let (block, end) = (self.stream.block(), WINDOW + self.filled);
        self.filled += CRC;
        let next = first_checksum(self.len() / block as u64);
        let crc = std::mem::replace(&mut self.crc, next);
        bytemuck::cast_slice_mut(self.sink.tail())[end..][..CRC].copy_from_slice(&crc.to_le_bytes());
        self.room = block - CRC;
        if self.filled == self.stream.window() { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.commit();
        self.sink.append(WINDOW..WINDOW + self.filled)?;
        (self.base, self.filled) = (self.len(), 0);
        self.publish(BASE, self.base);
        // The window is reused only once the base has moved past it.
        std::sync::atomic::fence(SeqCst);
        Ok(())
    }

    #[inline(always)]
    fn commit(&mut self) {
        self.publish(COMMIT, u64::from(self.len() as u32) | u64::from(self.crc) << 32);
    }

    /// Notes a run of failed polls that no event has ended yet. The next commit makes the note void.
    #[inline]
    pub fn note_misses(&mut self, polls: u32) {
        self.publish(MISSES, u64::from(polls) | u64::from(polls ^ self.crc) << 32);
    }

    #[inline(always)]
    fn publish(&mut self, word: usize, value: u64) {
        // SAFETY: the word is aligned, and nothing else in this process refers to it meanwhile.
        unsafe { AtomicU64::from_ptr(&mut self.sink.tail()[word]) }.store(value.to_le(), Release);
    }

    /// Pads the last block with zeros, and moves the window to the file.
    pub fn close(&mut self) -> io::Result<()> {
        self.write_with(self.room % (self.stream.block() - CRC), |_, into| into.fill(0))?;
        self.flush()?;
        self.sink.close()
    }
}
