//! The launcher's end of one rank's wire-up socket.

use std::io::{self, ErrorKind, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use limpid::wireup::pmi::{self, Lines};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::Pid;

/// An error from it is the rank's fault. A rank that has merely gone gives none, since its exit will explain that.
pub struct PmiSocket {
    socket: Option<OwnedFd>,
    pub requests: Lines,
}

impl PmiSocket {
    pub fn new(socket: OwnedFd) -> Self {
        Self { socket: Some(socket), requests: Lines::default() }
    }

    /// Adds to the requests, and says whether there was anything to read.
    pub fn read(&mut self) -> io::Result<bool> {
        let Some(socket) = &self.socket else { return Ok(false) };
        match self.requests.fill(socket) {
            Ok(true) => return Ok(true),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) if error.kind() == ErrorKind::InvalidData => return Err(error),
            _ => self.close(),
        }
        Ok(false)
    }

    pub fn reply(&self, line: &str) -> io::Result<()> {
        match self.socket.as_ref().map(|socket| pmi::send(socket, line)) {
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => Err(error),
            _ => Ok(()),
        }
    }

    /// The process that wrote the next bytes.
    pub fn sender(&self) -> Option<Pid> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let socket = self.socket.as_ref()?;
        let read = recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::PEEK).ok()?;
        control.drain().take(read.bytes).find_map(|message| match message {
            RecvAncillaryMessage::ScmCredentials(credentials) => Some(credentials.pid),
            _ => None,
        })
    }

    pub fn close(&mut self) {
        self.socket = None;
    }
}
