//! One `tcp` module: the rank's side of the connections on one link of one interface.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rustix::event::{Timespec, epoll};

use super::attention::{Attention, Look};
use super::channel::Channel;
use super::inlet::{Inlet, STAGING};
use super::outbox::{Frame, Head};
use super::sender::{Sender, State};
use super::switchboard::CHECK_NETWORK;
use super::{News, Shared};
use crate::breakage::Breakage;
use crate::free_list::{HeapBytes, Limits};
use crate::watcher::{Watch, lock};
use crate::*;

const KEY: u64 = u64::from_be_bytes(*b"tcp key.");
/// Up to this many connections are read directly, which is quicker than asking `epoll` first.
const FEW: usize = 2;

pub struct Rail {
    number: usize,
    attributes: Attributes,
    shared: Arc<Shared>,
    sender: Sender,
    /// `None` once closed, so that the others keep their numbers in `epoll`.
    inlets: Vec<Option<Inlet>>,
    epoll: Option<OwnedFd>,
    attention: Attention,
    /// Aligned to a line, since the kernel's copy from the start of a page could stall otherwise.
    staging: Option<HeapBytes>,
    breakage: Breakage,
}

impl Rail {
    pub fn new(number: usize, shared: Arc<Shared>, watch: Arc<Watch>, limits: &Limits) -> Self {
        Self {
            number,
            attributes: shared.attributes(number),
            sender: Sender::new(number, shared.clone(), watch, limits),
            attention: Attention::new(shared.job.node.is_some()),
            shared,
            inlets: Vec::new(),
            epoll: None,
            staging: None,
            breakage: Breakage::default(),
        }
    }

    #[cold]
    fn read_news(&mut self) {
        while let Some(news) = self.shared.news[self.number].pop() {
            match news {
                News::Connected(channel) => {
                    self.sender.set_state(channel.peer, State::Open);
                    if let Err(error) = self.add_inlet(channel) {
                        self.breakage.fail(Fault(format!("tcp cannot watch its connections: {error}")));
                    }
                }
                News::Unreachable(peer, why) => {
                    self.sender.set_state(peer, State::Unreachable(why));
                    if !lock(&self.sender.routes[&peer].channel.outbox).is_empty() {
                        self.breakage.lose_peer(self.unreachable(peer).unwrap_or_default());
                    }
                }
                News::Fault(fault) => self.breakage.fail(fault),
            }
        }
    }

    fn add_inlet(&mut self, channel: Arc<Channel>) -> io::Result<()> {
        self.inlets.push(Some(Inlet::new(channel)));
        let (epoll, first) = match &self.epoll {
            Some(epoll) => (epoll, self.inlets.len() - 1),
            None if self.inlets.len() <= FEW => return Ok(()),
            None => (&*self.epoll.insert(epoll::create(epoll::CreateFlags::CLOEXEC)?), 0),
        };
        for (number, inlet) in self.inlets.iter().enumerate().skip(first) {
            if let Some(socket) = inlet.as_ref().and_then(|inlet| inlet.channel.socket()) {
                epoll::add(epoll, socket, epoll::EventData::new_u64(number as u64), epoll::EventFlags::IN)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn read_all(&mut self, sink: &mut dyn Sink) -> bool {
        let Some(epoll) = &self.epoll else {
            return (0..self.inlets.len()).fold(false, |moved, number| self.read(number, sink) | moved);
        };
        let mut events = [MaybeUninit::uninit(); 64];
        let Ok((ready, _)) = epoll::wait(epoll, &mut events, Some(&Timespec::default())) else {
            return false;
        };
        ready.iter().fold(false, |moved, event| self.read({ event.data }.u64() as usize, sink) | moved)
    }

    #[inline]
    fn read(&mut self, number: usize, sink: &mut dyn Sink) -> bool {
        let Some(inlet) = &mut self.inlets[number] else { return false };
        let staging = self.staging.get_or_insert_with(|| HeapBytes::new(STAGING));
        let haul = inlet.read(staging, &self.shared.windows, sink);
        if haul.is_any {
            self.attention.heard(number);
        }
        for _ in 0..haul.receipts_due {
            self.sender.post(inlet.channel.clone(), Frame { head: Head::Receipt, body: None }, false);
        }
        if haul.receipts > 0 {
            self.sender.receipts(inlet.channel.peer, haul.receipts);
        }
        if let Some(cause) = haul.end {
            self.close(number, cause);
        }
        haul.is_any
    }

    #[cold]
    fn close(&mut self, number: usize, cause: String) {
        let Some(Inlet { channel, .. }) = self.inlets[number].take() else { return };
        let Some(connection) = channel.connection.get() else { return };
        let _ = self.epoll.as_ref().map(|epoll| epoll::delete(epoll, &connection.socket));
        let cause = channel.sever(cause);
        let address = connection.remote.map_or_default(|address| format!(" at {address}"));
        let whom = format_args!("{}{address} on tcp rail {}", channel.peer, self.attributes.rail);
        self.breakage.lose_connection(whom, &cause);
    }
}

impl Module for Rail {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn reaches(&mut self, peer: Peer) -> bool {
        self.read_news();
        if self.sender.routes.contains_key(&peer) {
            return true;
        }
        let Ok((_, mut paths)) = self.shared.paths(peer).map_err(|fault| self.breakage.fail(fault)) else {
            return false;
        };
        let links = self.shared.settings.links;
        let is_sole = paths.iter().filter(|paths| !paths.is_empty()).count() * links == 1;
        let paths = paths.swap_remove(self.number / links);
        let reaches = !paths.is_empty();
        if reaches {
            self.sender.set_state(peer, State::Idle { paths, is_sole });
        }
        reaches
    }

    fn unreachable(&self, peer: Peer) -> Option<String> {
        let why = match self.sender.routes.get(&peer).map(|route| &route.state) {
            Some(State::Unreachable(why)) => why.clone(),
            _ => {
                let ports = self.shared.paths(peer).unwrap_or_default().0;
                let addresses: Vec<_> = ports.iter().map(|port| port.address).collect();
                format!(
                    "it listens on {addresses:?}, and no route to those leaves by this interface. {CHECK_NETWORK}"
                )
            }
        };
        Some(format!("{peer} cannot be reached on tcp rail {}: {why}", self.attributes.rail))
    }

    fn allocate(&mut self, peer: Peer, size: usize, purpose: Purpose) -> Result<&mut [u8], Refusal> {
        self.sender.allocate(peer, size, purpose)
    }

    fn send(&mut self, peer: Peer, tag: Tag) {
        self.sender.send(peer, tag);
    }

    unsafe fn send_whole(&mut self, to: Destination, header: ShortHeader, payload: *const [u8]) -> bool {
        // SAFETY: the caller's promise, and the space has the size of both.
        unsafe {
            let fill = |space: &mut [u8]| header.write_with(payload, space.as_mut_ptr());
            self.sender.join_batch(to.peer, to.tag, ShortHeader::SIZE + payload.len(), fill)
                || module::allocate_and_send(self, to, header, payload)
        }
    }

    fn batches(&self) -> bool {
        true
    }

    fn flush(&mut self) {
        self.sender.flush();
    }

    fn progress(&mut self, sink: &mut dyn Sink) -> bool {
        let mut moved = !self.shared.news[self.number].is_empty();
        if moved {
            self.read_news();
        }
        moved |= self.sender.flush();
        moved |= match self.attention.next(self.inlets.len()) {
            Look::Nowhere => false,
            Look::At(number) => self.read(number, sink),
            Look::Everywhere => self.read_all(sink),
        };
        for token in self.sender.ended.drain(..) {
            sink.transfer_ended(token, Outcome::Done);
            moved = true;
        }
        moved | self.breakage.report(sink)
    }

    unsafe fn register(&mut self, peer: Peer, buffer: *mut [u8]) -> Result<RemoteKey, Refusal> {
        let window = lock(&self.shared.windows).open(peer, buffer);
        Ok(RemoteKey([KEY, window, (buffer.addr() % copy::PAGE) as u64, 0]))
    }

    fn deregister(&mut self, key: RemoteKey) {
        lock(&self.shared.windows).close(key.0[1]);
    }

    fn accepts(&self, _peer: Peer, key: &RemoteKey) -> bool {
        key.0[0] == KEY
    }

    unsafe fn transfer(
        &mut self,
        peer: Peer,
        transfer: Transfer<'_>,
        buffer: *mut [u8],
        token: Token,
    ) -> Result<(), Refusal> {
        self.sender.transfer(peer, transfer, buffer, token)
    }

    fn prepare_sleep(&mut self) -> Option<Duration> {
        if !self.shared.is_asleep.swap(true, Ordering::SeqCst) {
            self.sender.watch.nudge();
        }
        self.breakage.due_in()
    }

    fn is_drained(&mut self) -> bool {
        self.sender.is_drained()
    }

    fn closing(&mut self) {
        self.breakage.closing();
    }
}
