//! The receiving half of a connection, and the buffers that peers may put into.

use std::collections::HashMap;
use std::io::IoSliceMut;
use std::sync::{Arc, Mutex};

use rustix::io::{Errno, readv};
use rustix::net::{RecvFlags, recv};

use super::channel::Channel;
use super::frame::{Decoder, Event, Malformed, Put};
use crate::watcher::lock;
use crate::{Peer, Sink};

/// The size of a rail's staging buffer.
pub const STAGING: usize = 256 << 10;
/// While a put may come, a first read takes no more, since what follows a put's header is better read straight to its place.
const FIRST_READ: usize = 16 << 10;
/// Room for a few control fragments and the next header, after the end of a put.
const AFTER_PUT: usize = 256;
/// Reads of one connection in one `progress`, so that it cannot starve the others.
const TURN: usize = 8;

/// Registered buffers. All rails share them, so that a key is good on whichever connection a put takes.
#[derive(Default)]
pub struct Windows {
    open: HashMap<u64, (Peer, *mut [u8])>,
    next: u64,
}

// SAFETY: the pointers are used only by the rank, inside `progress`, and `register`'s caller keeps them valid.
unsafe impl Send for Windows {}

impl Windows {
    pub fn open(&mut self, peer: Peer, buffer: *mut [u8]) -> u64 {
        self.next += 1;
        self.open.insert(self.next, (peer, buffer));
        self.next
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn close(&mut self, window: u64) {
        self.open.remove(&window);
    }

    fn target(&mut self, from: Peer, put: Put) -> Result<&mut [u8], Malformed> {
        match self.open.get(&put.window) {
            Some(&(peer, buffer))
                if peer == from && put.offset + put.length as u64 <= buffer.len() as u64 =>
            {
                // SAFETY: the range lies inside a buffer that stays valid until it is deregistered.
                Ok(unsafe {
                    std::slice::from_raw_parts_mut(buffer.cast::<u8>().add(put.offset as usize), put.length)
                })
            }
            _ => Err(Malformed("a put outside the buffers that were offered to it")),
        }
    }
}

/// What a turn of reading brought, beside the fragments.
#[derive(Default)]
pub struct Haul {
    pub is_any: bool,
    pub receipts: usize,
    pub receipts_due: usize,
    /// Why the connection is over.
    pub end: Option<String>,
}

pub struct Inlet {
    pub channel: Arc<Channel>,
    decoder: Decoder,
}

impl Inlet {
    pub fn new(channel: Arc<Channel>) -> Self {
        Self { channel, decoder: Decoder::default() }
    }

    #[inline]
    pub fn read(&mut self, staging: &mut [u8], windows: &Mutex<Windows>, sink: &mut dyn Sink) -> Haul {
        let mut haul = Haul::default();
        haul.end = self.read_into(&mut haul, staging, windows, sink).err().map(|error| error.to_string());
        haul
    }

    fn read_into(
        &mut self,
        haul: &mut Haul,
        staging: &mut [u8],
        windows: &Mutex<Windows>,
        sink: &mut dyn Sink,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let (peer, Some(socket)) = (self.channel.peer, self.channel.socket()) else { return Ok(()) };
        let mut appetite = if lock(windows).is_empty() { STAGING } else { FIRST_READ };
        for _ in 0..TURN {
            let (direct, result) = match self.decoder.put() {
                Some(put) => {
                    appetite = AFTER_PUT;
                    let mut windows = lock(windows);
                    let parts = [windows.target(peer, put)?, &mut staging[..appetite]];
                    (put.length, readv(socket, &mut parts.map(IoSliceMut::new)))
                }
                None => {
                    (0, recv(socket, &mut staging[..appetite], RecvFlags::empty()).map(|(count, _)| count))
                }
            };
            let count = match result {
                Err(Errno::AGAIN | Errno::INTR) => break,
                Ok(0) => return Err("it was closed by the other end".into()),
                other => other?,
            };
            haul.is_any = true;
            let mut is_sated = false;
            let found = &mut |event: Event<'_>| {
                match event {
                    Event::Fragment(tag, bytes) => is_sated |= sink.deliver(peer, tag, bytes).is_break(),
                    Event::Piece(put, bytes) => {
                        lock(windows).target(peer, put)?[..bytes.len()].copy_from_slice(bytes)
                    }
                    Event::ReceiptDue => haul.receipts_due += 1,
                    Event::Receipt => haul.receipts += 1,
                }
                Ok(())
            };
            self.decoder.placed(count.min(direct), found)?;
            self.decoder.feed(&staging[..count.saturating_sub(direct)], found)?;
            if is_sated || count < direct + appetite || haul.receipts_due > 0 {
                break;
            }
            appetite = if direct > 0 { FIRST_READ } else { STAGING };
        }
        Ok(())
    }
}
