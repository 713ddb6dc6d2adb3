//! The frames that wait for their turn on one connection.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};
use std::net::Shutdown;

use rustix::net::SendFlags;
use smallvec::SmallVec;
use socket2::Socket;

use super::frame::RECEIPT_FRAME;
use super::loan::Pipe;
use crate::Token;
use crate::free_list::{Fragment, HeapBytes};

/// How many buffers one system call is given.
const GATHER: usize = 128;

/// The part of a frame that this layer holds.
pub enum Head {
    Fragment(Fragment<HeapBytes>, usize),
    /// A fragment in the peer's reserved capacity.
    Reserved(Vec<u8>),
    /// The headers that go before a caller's buffer.
    Descriptor(Fragment<Vec<u8>>),
    Receipt,
}

impl Head {
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Fragment(fragment, length) => &mut fragment.item[..*length],
            Self::Reserved(bytes) | Self::Descriptor(Fragment { item: bytes, .. }) => bytes,
            Self::Receipt => &mut [],
        }
    }
}

/// A caller's buffer, which is valid until `token` is handed back.
pub struct Body {
    pub bytes: *const [u8],
    pub token: Token,
    /// Its pages may be lent to the kernel, so it is in use until the peer's receipt.
    pub is_lent: bool,
}

// SAFETY: the bytes are only read, and the caller of `transfer` keeps them valid and unchanged.
unsafe impl Send for Body {}

pub struct Frame {
    pub head: Head,
    pub body: Option<Body>,
}

impl Frame {
    fn parts(&self) -> [&[u8]; 2] {
        let head = match &self.head {
            Head::Fragment(fragment, length) => &fragment.item[..*length],
            Head::Reserved(bytes) | Head::Descriptor(Fragment { item: bytes, .. }) => bytes,
            Head::Receipt => &RECEIPT_FRAME[..],
        };
        // SAFETY: see `Body`.
        [head, self.body.as_ref().map_or(&[], |body| unsafe { &*body.bytes })]
    }

    fn len(&self) -> usize {
        self.parts().map(<[u8]>::len).iter().sum()
    }

    pub fn is_lent(&self) -> bool {
        self.body.as_ref().is_some_and(|body| body.is_lent)
    }
}

/// Either thread writes frames out. Only the rank takes them back, as the free lists are its own.
#[derive(Default)]
pub struct Outbox {
    frames: VecDeque<Frame>,
    /// How many of `frames` are written, and how much of the next.
    written: usize,
    offset: usize,
    /// Bytes not yet written.
    pub unwritten: usize,
    /// The rail's pipe, while this connection has the use of it.
    pub pipe: Option<Pipe>,
    /// The socket was full at the last write.
    pub is_blocked: bool,
    /// The rail has this outbox on its list of those to come back to.
    pub is_listed: bool,
    pub broken: Option<String>,
    /// System calls since the rank last took the count.
    pub writes: u64,
}

impl Outbox {
    #[inline]
    pub fn push(&mut self, frame: Frame) {
        self.unwritten += frame.len();
        self.frames.push_back(frame);
    }

    /// Space for a frame in the last fragment, if that is unwritten and the bytes that wait stay below `most`.
    #[inline]
    pub fn append(&mut self, size: usize, most: usize) -> Option<&mut [u8]> {
        let is_open = self.unwritten > 0 && self.unwritten + size < most;
        let Head::Fragment(fragment, length) = &mut self.frames.back_mut()?.head else { return None };
        let space = fragment.item.get_mut(*length..*length + size).filter(|_| is_open)?;
        *length += size;
        self.unwritten += size;
        Some(space)
    }

    #[inline]
    pub fn take_written(&mut self) -> Option<Frame> {
        self.written = self.written.checked_sub(1)?;
        self.frames.pop_front()
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// Forgets every frame, so that no caller's buffer is read again.
    pub fn abandon(&mut self) {
        *self = Self { broken: self.broken.take(), ..Self::default() };
    }

    /// Writes what the socket takes, and says whether it took anything.
    pub fn write(&mut self, socket: &Socket) -> bool {
        let before = self.unwritten;
        self.is_blocked = false;
        while self.unwritten > 0 && !self.is_blocked && self.broken.is_none() {
            match self.lend(socket).unwrap_or_else(|| self.copy(socket)) {
                Ok(count) => self.advance(count),
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.is_blocked = true,
                Err(error) => {
                    self.broken = Some(error.to_string());
                    let _ = socket.shutdown(Shutdown::Both);
                }
            }
        }
        self.unwritten < before
    }

    /// Returns `None` if the next bytes are to be copied.
    fn lend(&mut self, socket: &Socket) -> Option<io::Result<usize>> {
        let frame = &self.frames[self.written];
        let pipe = self.pipe.as_mut().filter(|_| frame.is_lent())?;
        let [head, body] = frame.parts();
        match pipe.lend(&body[self.offset.checked_sub(head.len())?..], socket) {
            // Where the system refuses, copying works. Where the socket has failed, copying says so.
            Err(error) if error.kind() != ErrorKind::WouldBlock => {
                self.pipe = None;
                None
            }
            result => Some(result),
        }
    }

    fn copy(&self, socket: &Socket) -> io::Result<usize> {
        let mut slices = SmallVec::<IoSlice, { GATHER + 1 }>::new();
        let (mut skip, mut flags) = (self.offset, libc::MSG_NOSIGNAL);
        for frame in self.frames.range(self.written..) {
            let stops = frame.is_lent() && self.pipe.is_some();
            for part in frame.parts().into_iter().take(if stops { 1 } else { 2 }) {
                slices.extend(part.get(skip..).filter(|rest| !rest.is_empty()).map(IoSlice::new));
                skip = skip.saturating_sub(part.len());
            }
            if stops {
                flags |= libc::MSG_MORE;
            }
            if stops || slices.len() >= GATHER {
                break;
            }
        }
        match &slices[..] {
            [only] => {
                Ok(rustix::net::send(socket, only, SendFlags::from_bits_retain(flags.cast_unsigned()))?)
            }
            several => socket.send_vectored_with_flags(several, flags),
        }
    }

    fn advance(&mut self, count: usize) {
        self.writes += 1;
        self.unwritten -= count;
        self.offset += count;
        while let Some(rest) =
            self.frames.get(self.written).and_then(|next| self.offset.checked_sub(next.len()))
        {
            self.offset = rest;
            self.written += 1;
        }
    }
}
