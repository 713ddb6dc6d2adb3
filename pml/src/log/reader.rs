//! Reads one rank's events in order.

use std::fmt;
use std::sync::Arc;

use postcard::{DecodeError, DeserializerError};

use super::event::{LONGEST, SLOTS};
use super::stream::{Blocks, PREAMBLE};
use super::{Archive, Error, Event, Header, Stream};
use crate::Rank;

/// Why a log has no more events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Finalized,
    /// The rank went on to use this, which no log can hold.
    Marked(String),
    /// The rank died, or the file has lost its end.
    Cut,
}

/// What follows "the log".
impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finalized => write!(out, "is whole"),
            Self::Marked(feature) => {
                write!(out, "stops at the first use of {}, which cannot be replayed", feature.escape_debug())
            }
            Self::Cut => write!(out, "is cut short"),
        }
    }
}

/// A clone reads on by itself.
#[derive(Clone)]
pub struct Events {
    blocks: Blocks,
    header: Arc<Header>,
    size: u32,
    offset: u64,
    slots: Box<[Option<Event>; SLOTS]>,
    ending: Option<Ending>,
    calls: u64,
    operations: u64,
    /// Where the last send's payload starts, and where it ends.
    payload: (u64, u64),
}

impl Events {
    pub fn open(archive: Arc<dyn Archive>, rank: u32) -> Result<Self, Error> {
        let mut blocks = Blocks::open(archive, Stream::Events, rank)?;
        let mut offset = PREAMBLE as u64;
        let bytes = counted(&mut blocks, &mut offset)?.ok_or_else(|| Error::Headless(blocks.name()))?;
        let header = postcard::from_bytes(&bytes).ok().filter(Header::is_sound);
        let header = header.ok_or_else(|| Error::Senseless(blocks.name()))?;
        blocks.check_seal(&header)?;
        let (size, header, slots) = (header.size(), Arc::new(header), Box::new([None; SLOTS]));
        Ok(Self {
            blocks,
            header,
            size,
            offset,
            slots,
            ending: None,
            calls: 0,
            operations: 0,
            payload: (0, 0),
        })
    }

    /// The events of another rank of the job that `header` is from.
    pub fn open_beside(archive: Arc<dyn Archive>, header: &Header, rank: u32) -> Result<Self, Error> {
        let events = Self::open(archive, rank)?;
        match (&events.header.step, &events.header.nodes) == (&header.step, &header.nodes) {
            true => Ok(events),
            false => Err(Error::Stray(events.blocks.name())),
        }
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Present once [`read`](Self::read) has given `None`.
    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    /// The operations, questions and failed polls so far.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// The number of the last operation. The first is 1.
    pub fn operations(&self) -> u64 {
        self.operations
    }

    /// The offset of the last send's payload among all of this rank's.
    pub fn payload(&self) -> u64 {
        self.payload.0
    }

    /// The next event, which is never [`Event::End`].
    pub fn read(&mut self) -> Result<Option<Event>, Error> {
        let Some(event) = self.decode()? else { return Ok(None) };
        let is_sound = match event {
            Event::Send(message) => {
                self.payload = (self.payload.1, self.payload.1.saturating_add(message.len));
                message.to < self.size && message.source < Rank::LIMIT && message.tag <= i32::MAX as u32
            }
            Event::Matched { back, source } => back < self.operations && source < Rank::LIMIT,
            Event::Cancelled { back } => back < self.operations,
            Event::Missed { polls } => polls > 0,
            Event::End | Event::Receive { .. } | Event::Answered { .. } => true,
        };
        self.operations += u64::from(event.is_operation());
        self.calls = self.calls.saturating_add(match event {
            Event::Missed { polls } => polls.into(),
            Event::Answered { .. } => 1,
            _ => event.is_operation().into(),
        });
        if is_sound { Ok(Some(event)) } else { Err(Error::Senseless(self.blocks.name())) }
    }

    fn decode(&mut self) -> Result<Option<Event>, Error> {
        if self.ending.is_some() {
            return Ok(None);
        }
        let Some((&first, rest)) = self.blocks.at(self.offset, 1 + LONGEST)?.split_first() else {
            self.ending = Some(Ending::Cut);
            let polls = self.blocks.last_misses(self.offset);
            return Ok((polls > 0).then_some(Event::Missed { polls }));
        };
        let slot = &mut self.slots[usize::from(first) % SLOTS];
        if usize::from(first) >= SLOTS {
            *slot = match postcard::take_from_bytes(rest) {
                Ok((event, after)) => {
                    self.offset += (rest.len() - after.len()) as u64;
                    Some(event)
                }
                Err(DeserializerError::Decode(DecodeError::Pop(_))) => {
                    self.ending = Some(Ending::Cut);
                    return Ok(None);
                }
                Err(_) => None,
            };
        }
        self.offset += 1;
        let event = slot.ok_or_else(|| Error::Senseless(self.blocks.name()))?;
        if event != Event::End {
            return Ok(Some(event));
        }
        self.ending = Some(match counted(&mut self.blocks, &mut self.offset)? {
            Some(text) if text.is_empty() => Ending::Finalized,
            Some(text) => Ending::Marked(String::from_utf8_lossy_owned(text)),
            None => Ending::Cut,
        });
        Ok(None)
    }
}

/// Bytes that follow their count.
fn counted(blocks: &mut Blocks, offset: &mut u64) -> Result<Option<Vec<u8>>, Error> {
    let Some(&count) = blocks.at(*offset, 4)?.first_chunk() else { return Ok(None) };
    let (start, len) = (*offset + 4, u32::from_le_bytes(count).into());
    *offset = start + len;
    blocks.take(start, len)
}
