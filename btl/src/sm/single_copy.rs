//! Reading a peer's buffer straight from its address space.

use limpid_telemetry::SmProbe;

use crate::free_list::{Fragment, FreeList};
use crate::process_copy::{Direction, copy};
use crate::{Outcome, RemoteKey, Sink, Token};

const MARK: u64 = u64::from_le_bytes(*b"sm\0\0\0\0\0\0");

pub struct SingleCopy {
    is_allowed: bool,
    process: u64,
    ended: Vec<(Fragment<()>, Token, Outcome)>,
}

impl SingleCopy {
    pub fn new(is_allowed: bool) -> Self {
        Self { is_allowed, process: std::process::id().into(), ended: Vec::new() }
    }

    /// The key is only an address, so any number of buffers may be exposed at once.
    pub fn expose(&self, buffer: *mut [u8]) -> RemoteKey {
        RemoteKey([MARK, self.process, buffer.addr() as u64, buffer.len() as u64])
    }

    pub fn accepts(&self, key: &RemoteKey) -> bool {
        self.is_allowed && key.0[0] == MARK
    }

    /// Copies at once. The first refusal by the system is the last attempt.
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
        let [_, process, address, _] = key.0;
        // SAFETY: the caller's promise.
        let outcome = match unsafe { copy(Direction::Read, process as i32, address as usize + offset, into) }
        {
            Ok(()) => {
                probe.single_copy(into.len());
                Outcome::Done
            }
            Err(error) => {
                self.is_allowed = false;
                probe.single_copy_denied(descriptor.peer.0, error.raw_os_error().unwrap_or(0));
                Outcome::Denied
            }
        };
        self.ended.push((descriptor, token, outcome));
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
