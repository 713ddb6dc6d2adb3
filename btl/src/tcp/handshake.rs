//! How both ends of a new connection prove that they belong to the job.
//!
//! ```text
//! dialler                  listener
//!    hello  ------------------>        ranks, rail and a fresh nonce
//!           <------------------ hello
//!    proof  ------------------>        HMAC(secret; role, both hellos, the listener's address)
//!           <------------------ proof
//!    the lower rank says whether to keep the connection
//! ```
//! The secret never travels. A proof is worth nothing with another nonce, in the other role, or relayed from
//! another address. The last word settles two ranks that dial each other at once.

use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;

use bytemuck::{Pod, Zeroable};
use hmac::{Hmac, Mac};
use rustix::rand::{GetRandomFlags, getrandom};
use sha2::Sha256;
use socket2::Socket;

use crate::{Job, Peer};

/// Ends with the protocol's version.
const MAGIC: u64 = u64::from_be_bytes(*b"limpid\x00\x01");
const PROOF: usize = 32;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Hello {
    magic: u64,
    nonce: [u8; 16],
    from: u32,
    to: u32,
    /// The sender's rail, among all of its rails.
    pub rail: u32,
    /// The sender's rail, among those of its interface.
    pub link: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Awaiting {
    Connection,
    Hello,
    Proof,
    Verdict,
}

/// How a handshake between two of the job's ranks ends.
pub enum Verdict {
    Keep,
    /// These two rails already have a connection.
    Duplicate,
}

pub struct Handshake {
    pub socket: Socket,
    pub mine: Hello,
    pub theirs: Hello,
    dialled: bool,
    listener: SocketAddr,
    awaiting: Awaiting,
    received: Vec<u8>,
}

impl Handshake {
    /// `socket` is connecting to `peer`'s port `listener`.
    pub fn dial(socket: Socket, listener: SocketAddr, peer: Peer) -> Self {
        let mine = Hello { to: peer.0, ..Hello::zeroed() };
        Self { mine, dialled: true, awaiting: Awaiting::Connection, ..Self::accept(socket, listener) }
    }

    pub fn accept(socket: Socket, listener: SocketAddr) -> Self {
        let (mine, theirs) = (Hello::zeroed(), Hello::zeroed());
        Self {
            socket,
            mine,
            theirs,
            dialled: false,
            listener,
            awaiting: Awaiting::Hello,
            received: Vec::new(),
        }
    }

    pub fn peer(&self) -> Peer {
        Peer(self.mine.to)
    }

    pub fn is_connecting(&self) -> bool {
        self.awaiting == Awaiting::Connection
    }

    pub fn is_proven(&self) -> bool {
        self.awaiting == Awaiting::Verdict
    }

    /// Whether the other end may already be using the connection, so that it must not be dropped.
    pub fn is_binding(&self) -> bool {
        self.is_proven() || (self.dialled && self.awaiting == Awaiting::Proof)
    }

    /// Goes as far as the socket allows, and fails with `WouldBlock` if that is not to the end.
    /// `place` gives this end's rail and link for the other end's hello. `judge` is asked on the lower rank.
    pub fn advance(
        &mut self,
        job: &Job,
        place: impl Fn(&Hello) -> (u32, u32),
        judge: impl FnOnce(&Self) -> Verdict,
    ) -> io::Result<Verdict> {
        if self.awaiting == Awaiting::Connection {
            self.socket.take_error()?.map_or(Ok(()), Err)?;
            self.greet(job, &place)?;
            self.awaiting = Awaiting::Hello;
        }
        if self.awaiting == Awaiting::Hello {
            self.theirs = bytemuck::pod_read_unaligned(&self.receive(size_of::<Hello>())?);
            let Hello { magic, from, to, .. } = self.theirs;
            let expected = if self.dialled { from == self.mine.to } else { (from as usize) < job.size() };
            if magic != MAGIC || to != job.me.0 || !expected {
                return Err(stranger());
            }
            self.mine.to = from;
            if self.dialled {
                self.prove(job)?
            } else {
                self.greet(job, &place)?
            }
            self.awaiting = Awaiting::Proof;
        }
        if self.awaiting == Awaiting::Proof {
            let proof = self.receive(PROOF)?;
            self.proof(job, !self.dialled).verify_slice(&proof).map_err(|_| stranger())?;
            self.awaiting = Awaiting::Verdict;
            if !self.dialled {
                self.prove(job)?;
            }
        }
        if (job.me, self.dialled) < (self.peer(), !self.dialled) {
            let verdict = judge(self);
            self.send(&[matches!(verdict, Verdict::Keep).into()])?;
            return Ok(verdict);
        }
        Ok(if self.receive(1)? == [1] { Verdict::Keep } else { Verdict::Duplicate })
    }

    fn greet(&mut self, job: &Job, place: impl Fn(&Hello) -> (u32, u32)) -> io::Result<()> {
        let (rail, link) = place(&self.theirs);
        self.mine = Hello { magic: MAGIC, from: job.me.0, rail, link, ..self.mine };
        getrandom(&mut self.mine.nonce, GetRandomFlags::empty())?;
        self.send(bytemuck::bytes_of(&self.mine))
    }

    fn prove(&self, job: &Job) -> io::Result<()> {
        self.send(&self.proof(job, self.dialled).finalize().into_bytes())
    }

    fn proof(&self, job: &Job, of_dialler: bool) -> Hmac<Sha256> {
        let hellos = if self.dialled { [self.mine, self.theirs] } else { [self.theirs, self.mine] };
        job.seal()
            .chain_update([u8::from(of_dialler)])
            .chain_update(bytemuck::bytes_of(&hellos))
            .chain_update(self.listener.to_string())
    }

    /// A new socket has room for the whole handshake.
    fn send(&self, bytes: &[u8]) -> io::Result<()> {
        match self.socket.send_with_flags(bytes, libc::MSG_NOSIGNAL)? {
            sent if sent == bytes.len() => Ok(()),
            _ => Err(ErrorKind::WriteZero.into()),
        }
    }

    /// Takes no byte beyond `count`, since frames may follow.
    fn receive(&mut self, count: usize) -> io::Result<Vec<u8>> {
        (&self.socket).take((count - self.received.len()) as u64).read_to_end(&mut self.received)?;
        if self.received.len() < count {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "it hung up during the handshake"));
        }
        Ok(std::mem::take(&mut self.received))
    }
}

fn stranger() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "what answered is not that rank of this job")
}
