//! A stream of bytes in checksummed blocks, and how it is read at any offset.
//!
//! ```text
//! file:  | content, CRC | content, CRC | ...            blocks of one size
//! tail:  | base | position, CRC | misses | ... | window: the blocks from `base` on, the last one open |
//!        0      8               16       24    64
//! ```
//!
//! The tail is mapped while the rank records, and is left behind only if the rank does not finalize.

use std::io::ErrorKind;
use std::sync::Arc;

use super::{Archive, Error, Header};

pub const VERSION: u32 = 1;
/// The magic number, the version and [`Header::seal`].
pub(super) const PREAMBLE: usize = 20;
pub(super) const CRC: usize = 4;

/// The tail's words.
pub(super) const BASE: usize = 0;
pub(super) const COMMIT: usize = 1;
pub(super) const MISSES: usize = 2;
/// The byte of the tail at which its window starts.
pub(super) const WINDOW: usize = 64;

const BLOCKS_A_READ: usize = 32;

/// Each rank writes one of each, unless it keeps outcomes only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Events,
    Payloads,
}

impl Stream {
    pub fn name(self, rank: u32) -> String {
        format!("rank-{rank}.{}", if self == Self::Events { "events" } else { "payloads" })
    }

    pub fn tail_name(self, rank: u32) -> String {
        self.name(rank) + ".tail"
    }

    pub const fn tail_len(self) -> usize {
        WINDOW + self.window()
    }

    /// Small enough to stay in the cache. Readers do not depend on it.
    pub(super) const fn window(self) -> usize {
        match self {
            Self::Events => 64 << 10,
            Self::Payloads => 256 << 10,
        }
    }

    pub(super) const fn block(self) -> usize {
        match self {
            Self::Events => 512,
            Self::Payloads => 4096,
        }
    }

    pub(super) fn preamble(self, header: &Header) -> Vec<u8> {
        let [job, rank] = header.seal();
        [self.magic().as_slice(), [VERSION, job, rank].map(u32::to_le_bytes).as_flattened()].concat()
    }

    const fn magic(self) -> &'static [u8; 8] {
        match self {
            Self::Events => b"LimpidEv",
            Self::Payloads => b"LimpidPl",
        }
    }
}

/// Starting from the block's number shows up a block that is out of place.
pub(super) fn first_checksum(block: u64) -> u32 {
    block as u32
}

/// What the checksum `before` becomes with `bytes`.
#[inline(never)]
pub(super) fn checksum(before: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(before);
    hasher.update(bytes);
    hasher.finalize()
}

#[derive(Clone, Copy)]
struct Tail {
    base: u64,
    filled: u64,
    /// Of the open block.
    crc: u32,
    misses: u32,
}

#[derive(Clone)]
pub(super) struct Blocks {
    archive: Arc<dyn Archive>,
    stream: Stream,
    rank: u32,
    tail: Option<Tail>,
    /// Content that has passed its checksums, and its offset in the stream.
    content: Vec<u8>,
    start: u64,
}

impl Blocks {
    pub fn open(archive: Arc<dyn Archive>, stream: Stream, rank: u32) -> Result<Self, Error> {
        let mut blocks = Self { archive, stream, rank, tail: None, content: Vec::new(), start: 0 };
        let mut words = [0_u64; 3];
        match blocks.read(stream.tail_name(rank), 0, bytemuck::bytes_of_mut(&mut words)) {
            Err(Error::Unreadable(_, error)) if error.kind() == ErrorKind::NotFound => {}
            read => blocks.tail = read.map(|_| Tail::decode(words.map(u64::from_le), stream))?,
        }
        // Another version may have other blocks, so no checksum is looked at yet.
        let (front, _) = blocks.raw(0, 12)?;
        if !front.iter().zip(stream.magic()).all(|(found, wanted)| found == wanted) {
            return Err(Error::Foreign(blocks.name()));
        }
        match front.get(8..).and_then(|version| version.try_into().ok()).map(u32::from_le_bytes) {
            Some(VERSION) => Ok(blocks),
            Some(other) => Err(Error::Version(blocks.name(), other)),
            None => Err(Error::Headless(blocks.name())),
        }
    }

    pub fn name(&self) -> String {
        self.stream.name(self.rank)
    }

    /// Fails unless the stream is the one that its rank wrote under `header`.
    pub fn check_seal(&mut self, header: &Header) -> Result<(), Error> {
        match self.take(0, PREAMBLE as u64)? {
            Some(found) if found == self.stream.preamble(header) && header.rank == self.rank => Ok(()),
            Some(_) => Err(Error::Stray(self.name())),
            None => Err(Error::Headless(self.name())),
        }
    }

    /// The polls that had failed since the last event when the rank died, if `offset` is where it had come to.
    pub fn last_misses(&self, offset: u64) -> u32 {
        let (block, room) = (self.stream.block() as u64, (self.stream.block() - CRC) as u64);
        let position = offset / room * block + offset % room;
        self.tail.filter(|tail| tail.base + tail.filled == position).map_or(0, |tail| tail.misses)
    }

    /// Content from `offset` on: at least `wanted` bytes, which is less than a block, unless the stream ends.
    #[inline]
    pub fn at(&mut self, offset: u64, wanted: usize) -> Result<&[u8], Error> {
        let held = |blocks: &Self| blocks.content.len().saturating_sub(blocks.place(offset));
        if held(self) < wanted
            && let Some(damage) = self.load(offset)?
            && held(self) < wanted
        {
            return Err(Error::Checksum(self.name(), damage));
        }
        Ok(self.content.get(self.place(offset)..).unwrap_or_default())
    }

    #[inline]
    fn place(&self, offset: u64) -> usize {
        offset.checked_sub(self.start).map_or(usize::MAX, |place| place as usize)
    }

    /// Hands `each` the pieces of a range, and says whether the stream has all of it.
    pub fn visit(&mut self, offset: u64, len: u64, mut each: impl FnMut(&[u8])) -> Result<bool, Error> {
        let mut done = 0;
        while done < len {
            let bytes = self.at(offset.saturating_add(done), 1)?;
            let piece = &bytes[..(len - done).min(bytes.len() as u64) as usize];
            if piece.is_empty() {
                return Ok(false);
            }
            each(piece);
            done += piece.len() as u64;
        }
        Ok(true)
    }

    /// Memory grows with what is there, not with `len`.
    pub fn take(&mut self, offset: u64, len: u64) -> Result<Option<Vec<u8>>, Error> {
        let mut bytes = Vec::new();
        Ok(self.visit(offset, len, |piece| bytes.extend_from_slice(piece))?.then_some(bytes))
    }

    /// Reads on from the block that holds `offset`, and returns where in the file it met a damaged one.
    ///
    /// A block of the tail that fails is no damage, but the end: a machine that goes down leaves such.
    fn load(&mut self, offset: u64) -> Result<Option<u64>, Error> {
        let (block, room) = (self.stream.block(), self.stream.block() - CRC);
        let first = offset / room as u64;
        self.content.clear();
        self.start = first * room as u64;
        let Some(position) = first.checked_mul(block as u64).filter(|&position| position < 1 << 62) else {
            return Ok(None);
        };
        let (raw, from_file) = self.raw(position, BLOCKS_A_READ * block)?;
        for (index, bytes) in raw.chunks(block).enumerate() {
            let (content, stated) = match bytes.split_last_chunk() {
                Some((content, crc)) if bytes.len() == block => (content, Some(u32::from_le_bytes(*crc))),
                _ if index * block >= from_file => (bytes, self.tail.map(|tail| tail.crc)),
                _ => break,
            };
            if Some(checksum(first_checksum(first + index as u64), content)) != stated {
                return Ok((index * block < from_file).then_some(position + (index * block) as u64));
            }
            self.content.extend_from_slice(content);
        }
        Ok(None)
    }

    /// At most `len` bytes of the file as the tail continues it, and how many of them the file gave.
    fn raw(&self, position: u64, len: usize) -> Result<(Vec<u8>, usize), Error> {
        let mut raw = vec![0; len];
        let before_tail = self.tail.map_or(u64::MAX, |tail| tail.base.saturating_sub(position));
        let wanted = before_tail.min(len as u64) as usize;
        let from_file = self.read(self.name(), position, &mut raw[..wanted])?;
        let mut got = from_file;
        if let Some(tail) = self.tail
            && let Some(skipped) = (position + got as u64).checked_sub(tail.base)
            && skipped < tail.filled
        {
            let into = &mut raw[got..got + (tail.filled - skipped).min((len - got) as u64) as usize];
            got += self.read(self.stream.tail_name(self.rank), WINDOW as u64 + skipped, into)?;
        }
        raw.truncate(got);
        Ok((raw, from_file))
    }

    fn read(&self, name: String, offset: u64, into: &mut [u8]) -> Result<usize, Error> {
        self.archive.read(&name, offset, into).map_err(|error| Error::Unreadable(name, error))
    }
}

impl Tail {
    fn decode(words: [u64; 3], stream: Stream) -> Option<Self> {
        let halves = |word: usize| (words[word] as u32, (words[word] >> 32) as u32);
        let (base, (position, crc), (misses, check)) = (words[BASE], halves(COMMIT), halves(MISSES));
        let filled = position.wrapping_sub(base as u32).into();
        let misses = if misses ^ check == crc { misses } else { 0 };
        let is_sound =
            base.is_multiple_of(stream.block() as u64) && base < 1 << 62 && (base, filled) != (0, 0);
        is_sound.then_some(Self { base, filled, crc, misses })
    }
}

/// The payloads of a rank's sends, one after another.
pub struct Payloads(Blocks);

impl Payloads {
    pub fn open(archive: Arc<dyn Archive>, header: &Header) -> Result<Self, Error> {
        if !header.has_payloads {
            return Err(Error::NoPayloads(Stream::Payloads.name(header.rank)));
        }
        let mut blocks = Blocks::open(archive, Stream::Payloads, header.rank)?;
        blocks.check_seal(header).map(|()| Self(blocks))
    }

    /// Hands `each` the pieces of a payload, and says whether it is whole. See [`Events::payload`](super::Events::payload).
    pub fn visit(&mut self, offset: u64, len: u64, each: impl FnMut(&[u8])) -> Result<bool, Error> {
        self.0.visit(offset.saturating_add(PREAMBLE as u64), len, each)
    }
}
