//! Reading a peer's buffer straight from its address space: through the kernel, or by mapping it if it is in the
//! [`heap`].

use std::io;

use limpid_telemetry::SmProbe;

use crate::copy::{UNCACHED, pull, stream};
use crate::free_list::{Fragment, FreeList};
use crate::heap::{self, Place};
use crate::process_copy::{Direction, copy};
use crate::{Outcome, RemoteKey, Sink, Token, View};

const MARK: u64 = u64::from_le_bytes(*b"sm\0\0\0\0\0\0");
const LENT: u64 = u64::from_le_bytes(*b"sm lent\0");

pub struct SingleCopy {
    /// Whether keys with [`MARK`] and with [`LENT`] are still taken. A system often denies only the first.
    is_allowed: [bool; 2],
    process: u64,
    ended: Vec<(Fragment<()>, Token, Outcome)>,
}

impl SingleCopy {
    pub fn new(is_allowed: bool) -> Self {
        Self { is_allowed: [is_allowed; 2], process: std::process::id().into(), ended: Vec::new() }
    }

    pub fn lend(buffer: *const [u8]) -> Option<RemoteKey> {
        let [first, second, third] = bytemuck::cast(heap::locate(buffer.addr(), buffer.len())?);
        Some(RemoteKey([LENT, first, second, third]))
    }

    /// The key is only an address, so any number of buffers may be exposed at once.
    pub fn expose(&self, buffer: *mut [u8]) -> RemoteKey {
        RemoteKey([MARK, self.process, buffer.addr() as u64, buffer.len() as u64])
    }

    pub fn accepts(&self, key: &RemoteKey) -> bool {
        matches!(key.0[0], MARK | LENT) && self.is_allowed[usize::from(key.0[0] == LENT)]
    }

    /// Copies at once. The first refusal by the system is the last attempt with that kind of key.
    ///
    /// # Safety
    /// `into` is valid for writes.
    pub unsafe fn get(
        &mut self,
        descriptor: Fragment<()>,
        (key, offset): (RemoteKey, usize),
        into: *mut [u8],
        token: Token,
        probe: &SmProbe,
    ) {
        // SAFETY: the caller's promise.
        let outcome = match unsafe { Self::read(key, offset, into) } {
            Ok(()) => {
                probe.single_copy(into.len());
                Outcome::Done
            }
            Err(error) => {
                self.is_allowed[usize::from(key.0[0] == LENT)] = false;
                probe.single_copy_denied(descriptor.peer.0, error.raw_os_error().unwrap_or(0));
                Outcome::Denied
            }
        };
        self.ended.push((descriptor, token, outcome));
    }

    /// # Safety
    /// As for [`get`](Self::get).
    unsafe fn read(key: RemoteKey, offset: usize, into: *mut [u8]) -> io::Result<()> {
        let RemoteKey([mark, words @ ..]) = key;
        if mark == MARK {
            // SAFETY: the caller's promise.
            return unsafe { copy(Direction::Read, words[0] as i32, words[1] as usize + offset, into) };
        }
        let place: Place = bytemuck::cast(words);
        let from = View::open(Place { offset: place.offset + offset, ..place }, into.len())?;
        let copy = if into.len() < UNCACHED { pull::<false> } else { stream::<false> };
        // SAFETY: the caller's promise, and the sender keeps its bytes as they are until it hears that they were read.
        unsafe { copy(from.start(), into.cast(), into.len()) };
        Ok(())
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        !self.ended.is_empty()
    }

    #[cold]
    pub fn report(&mut self, user: &mut FreeList<()>, sink: &mut dyn Sink) {
        for (descriptor, token, outcome) in self.ended.drain(..) {
            user.give_back(descriptor);
            sink.transfer_ended(token, outcome);
        }
    }
}
