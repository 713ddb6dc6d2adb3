//! The sending half of a rail: its free lists, its pacing, and the batch that a burst goes into.

use std::sync::Arc;

use hashbrown::HashMap;

use super::endpoint::{Buffer, Window};
use super::envelope::{self, BATCH, Correspondence, ENVELOPE};
use super::steward::Shared;
use super::sys::*;
use super::traffic::{How, State, Traffic, Work};
use crate::burst::Burst;
use crate::free_list::{FreeLists, Limits, Supply};
use crate::watcher::{Watch, lock};
use crate::*;

/// Chunks in flight to one peer: enough to hide a registration behind the transfers before it.
const PIPELINE_DEPTH: usize = 4;

/// The rank's own books on one peer.
pub struct Account {
    pub correspondence: Correspondence,
    /// Fragments out, and chunks of long messages out.
    held: usize,
    chunks: usize,
    is_reserve_taken: bool,
}

impl Account {
    pub fn new(correspondence: Correspondence) -> Self {
        Self { correspondence, held: 0, chunks: 0, is_reserve_taken: false }
    }

    pub fn is_settled(&self) -> bool {
        self.held + self.chunks == 0
    }

    /// The domain's lock must be held, since a reserved fragment is closed.
    fn release(&mut self, work: Work, lists: &mut FreeLists<Buffer, Option<Buffer>>) {
        self.held -= 1;
        match work {
            Work::Fragment { fragment, is_bulk, .. } => {
                self.chunks -= usize::from(is_bulk);
                lists.give_back(fragment);
            }
            _ => self.is_reserve_taken = false,
        }
    }
}

pub struct Sender {
    /// First, so that the thread has let go before anything closes.
    pub watch: Watch,
    shared: Arc<Shared>,
    attributes: Attributes,
    lists: FreeLists<Buffer, Option<Buffer>>,
    pub accounts: HashMap<Peer, Account>,
    allocated: Option<(Work, Purpose)>,
    /// The peer that was last sent to. A batch is always for that peer.
    burst: (Peer, Burst),
    flushes: u64,
    may_have_batch: bool,
}

impl Sender {
    pub fn new(
        job: &Job,
        attributes: &Attributes,
        limits: &Limits,
        shared: Arc<Shared>,
        watch: Watch,
    ) -> Self {
        let supply = |size| -> Supply<Buffer> {
            let shared = shared.clone();
            Box::new(move |count| {
                let endpoint = &mut lock(&shared.traffic).endpoint;
                (0..count).map_while(|_| endpoint.buffer(ENVELOPE + size, FI_SEND).ok()).collect()
            })
        };
        Self {
            watch,
            lists: FreeLists::new(job, attributes, limits, supply),
            shared,
            attributes: attributes.clone(),
            accounts: HashMap::new(),
            allocated: None,
            burst: Default::default(),
            flushes: 0,
            may_have_batch: false,
        }
    }

    /// Says whether the rail takes something from `list` for `peer` now, and starts to connect if it has yet to.
    #[inline]
    fn admit(&mut self, peer: Peer, purpose: Purpose, list: List) -> Result<(), Refusal> {
        let traffic = &mut *lock(&self.shared.traffic);
        let contact = traffic.contacts.get_mut(&peer).ok_or(Refusal::Unreachable)?;
        match contact.state {
            State::Open if purpose == Purpose::Bulk && self.accounts[&peer].chunks >= PIPELINE_DEPTH => {
                Err(Refusal::Busy)
            }
            State::Open if purpose != Purpose::Control && contact.deferred > 0 => {
                Err(Refusal::Exhausted(list))
            }
            State::Open => Ok(()),
            State::Connecting { .. } => Err(Refusal::Busy),
            State::Unreachable(_) => Err(Refusal::Unreachable),
            State::Idle => {
                contact.state = State::Connecting { _span: traffic.probe.connecting(peer.0) };
                traffic.read_beacon(peer);
                self.shared.unfinished.set(&self.watch);
                Err(Refusal::Busy)
            }
        }
    }

    fn start(&self, peer: Peer, work: Work, traffic: &mut Traffic) {
        traffic.flush();
        traffic.start(peer, work);
        self.shared.unfinished.set(&self.watch);
    }

    /// Copies a fragment into the batch for `peer`, and says whether that could be done.
    fn add_to_batch(&mut self, peer: Peer, tag: Tag, bytes: &[u8]) -> Option<()> {
        let size = ENVELOPE + self.attributes.max_send_size;
        let append = |work: &mut Work| {
            let Work::Fragment { fragment, len, .. } = work else { return None };
            envelope::append(&mut fragment.item.bytes[..size], *len, tag, bytes).map(|longer| *len = longer)
        };
        let batch = |traffic: &mut Traffic| append(&mut traffic.batch.as_mut()?.1);
        if batch(&mut lock(&self.shared.traffic)).is_none() {
            let account = self.accounts.get_mut(&peer).filter(|_| 2 * bytes.len() < size - ENVELOPE)?;
            let fragment = self.lists.max.take(peer).ok()?;
            let mut work = Work::Fragment { fragment, len: ENVELOPE, is_bulk: false };
            append(&mut work).expect("the fragment is at most half of a batch");
            account.held += 1;
            account.correspondence.seal(BATCH, work.message());
            let traffic = &mut *lock(&self.shared.traffic);
            traffic.flush();
            traffic.batch = Some((peer, work));
            self.may_have_batch = true;
            self.burst.1.start(self.flushes);
        }
        self.shared.unfinished.set(&self.watch);
        Some(())
    }

    pub fn allocate(&mut self, peer: Peer, size: usize, purpose: Purpose) -> Result<&mut [u8], Refusal> {
        self.admit(peer, purpose, if size <= self.attributes.eager_limit { List::Eager } else { List::Max })?;
        let account = self.accounts.get_mut(&peer).ok_or(Refusal::Unreachable)?;
        let (len, is_bulk) = (ENVELOPE + size, purpose == Purpose::Bulk);
        let work = match self.lists.for_size(size).take(peer) {
            Ok(fragment) => {
                account.chunks += usize::from(is_bulk);
                Work::Fragment { fragment, len, is_bulk }
            }
            Err(refusal) if purpose.may_reserve(size, account.is_reserve_taken, account.held == 0) => {
                let buffer = lock(&self.shared.traffic).endpoint.buffer(len, FI_SEND).map_err(|_| refusal)?;
                account.is_reserve_taken = true;
                Work::Reserved { buffer, len }
            }
            Err(refusal) => return Err(refusal),
        };
        account.held += 1;
        Ok(&mut self.allocated.insert((work, purpose)).0.message()[ENVELOPE..])
    }

    pub fn send(&mut self, peer: Peer, tag: Tag) {
        let Some((mut work, purpose)) = self.allocated.take() else { return };
        let is_batched = purpose == Purpose::Message
            && matches!(work, Work::Fragment { .. })
            && self.burst.0 == peer
            && self.burst.1.continues(self.flushes)
            && self.add_to_batch(peer, tag, &work.message()[ENVELOPE..]).is_some();
        let Some(account) = self.accounts.get_mut(&peer) else { return };
        if is_batched {
            return account.release(work, &mut self.lists);
        }
        account.correspondence.seal(tag, work.message());
        let traffic = &mut *lock(&self.shared.traffic);
        traffic.flush();
        if traffic.inject(peer, work.message()) {
            account.release(work, &mut self.lists);
        } else {
            self.start(peer, work, traffic);
        }
        self.burst.0 = peer;
        self.burst.1.start(self.flushes);
    }

    pub fn flush(&mut self) {
        self.flushes += 1;
        if std::mem::take(&mut self.may_have_batch) {
            lock(&self.shared.traffic).flush();
        }
    }

    /// # Safety
    /// As for [`Module::transfer`].
    pub unsafe fn transfer(
        &mut self,
        peer: Peer,
        transfer: Transfer<'_>,
        buffer: *mut [u8],
        token: Token,
    ) -> Result<(), Refusal> {
        self.admit(peer, Purpose::Bulk, List::User)?;
        let account = self.accounts.get_mut(&peer).ok_or(Refusal::Unreachable)?;
        let mut descriptor = self.lists.user.take(peer)?;
        let traffic = &mut *lock(&self.shared.traffic);
        let window = |key: RemoteKey, offset| Window { address: key.0[2] + offset as u64, key: key.0[3] };
        let mut prepare = || {
            // SAFETY: the caller keeps `buffer` valid until the transfer has ended, which drops the region.
            let mut register = |access| unsafe { traffic.endpoint.register(buffer, access) };
            match transfer {
                Transfer::Put { key, offset } => Ok((register(FI_WRITE)?, How::Put(window(key, offset)))),
                Transfer::Get { key, offset } => Ok((register(FI_READ)?, How::Get(window(key, offset)))),
                Transfer::Send { tag, header } => {
                    let (region, len) = (register(FI_SEND)?, ENVELOPE + header.len());
                    let headers = match descriptor.item.take().filter(|headers| headers.bytes.len() >= len) {
                        Some(headers) => headers,
                        None => traffic.endpoint.buffer(len, FI_SEND)?,
                    };
                    let headers = &mut descriptor.item.insert(headers).bytes[..len];
                    headers[ENVELOPE..].copy_from_slice(header);
                    account.correspondence.seal(tag, headers);
                    Ok((region, How::Send(len)))
                }
            }
        };
        match prepare() {
            Ok((region, how)) => {
                account.chunks += 1;
                self.start(peer, Work::Transfer { descriptor, how, region, token }, traffic);
                Ok(())
            }
            Err(error) => {
                self.lists.user.give_back(descriptor);
                // Only the end of another transfer could make room.
                if self.lists.user.in_use() == 0 {
                    traffic.starve(error);
                }
                Err(Refusal::Exhausted(List::User))
            }
        }
    }

    pub fn take_back(&mut self, peer: Peer, work: Work, traffic: &mut Traffic, sink: &mut dyn Sink) {
        let Some(account) = self.accounts.get_mut(&peer) else { return };
        match work {
            Work::Transfer { descriptor, region, token, .. } => {
                account.chunks -= 1;
                traffic.probe.lent(region.len());
                drop(region);
                self.lists.user.give_back(descriptor);
                sink.transfer_ended(token, Outcome::Done);
            }
            fragment => account.release(fragment, &mut self.lists),
        }
    }
}
