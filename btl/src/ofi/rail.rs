//! One `ofi` module.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use hashbrown::HashMap;
use limpid_telemetry::RailProbe;

use super::endpoint::{Endpoint, Error, NAME_SIZE, Region, Window};
use super::envelope::{Correspondence, ENVELOPE, Envelope};
use super::library::Offer;
use super::sender::{Account, Sender};
use super::steward::{Shared, Steward};
use super::sys::*;
use super::traffic::{CHECKUPS, State, Traffic, Work};
use super::{NAME, Settings};
use crate::free_list::Limits;
use crate::watcher::{Watch, lock};
use crate::*;

/// Its last byte takes the rail's number.
const KEY: u64 = u64::from_be_bytes(*b"ofi key\0");

/// What a rail publishes. It talks to the rail of the same number on each peer.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Card {
    provider: [u8; 32],
    max_send_size: u64,
    beacon: Window,
    name: [u8; NAME_SIZE],
}

pub struct Rail {
    /// First, so that the thread has let go before anything closes.
    sender: Sender,
    shared: Arc<Shared>,
    number: usize,
    pub card: Card,
    attributes: Attributes,
    job: Job,
    windows: HashMap<u64, Region>,
    next_window: u64,
    probe: RailProbe,
}

impl Rail {
    pub fn open(
        number: usize,
        offer: Offer,
        job: &Job,
        settings: &Settings,
        limits: &Limits,
    ) -> Result<Self, Fault> {
        let attributes = attributes(&offer, settings);
        let (library, provider, receives) =
            (offer.library, offer.provider.clone(), settings.max_posted_recv.min(offer.most_receives));
        let set_up = || {
            let probe = job.recorder.network(NAME, &attributes.rail);
            let mut traffic = Traffic::new(Endpoint::open(offer, job.size())?, probe)?;
            for _ in 0..receives {
                let buffer = traffic.endpoint.buffer(ENVELOPE + attributes.max_send_size, FI_RECV)?;
                traffic.start(job.me, Work::Receive(buffer));
            }
            let card = Card {
                provider: std::array::from_fn(|at| provider.as_bytes().get(at).copied().unwrap_or(0)),
                max_send_size: attributes.max_send_size as u64,
                beacon: traffic.beacon.region.window,
                name: traffic.endpoint.name()?,
            };
            Ok((Shared::new(traffic), card))
        };
        let (shared, card) = set_up().map_err(|Error(call, cause)| {
            Fault(format!(
                "ofi cannot open {} ({provider}): {call}: {}",
                attributes.rail,
                library.describe(cause)
            ))
        })?;
        let watch = Watch::start(Steward::new(shared.clone(), job.doorbell.clone(), settings.timeout))
            .map_err(|error| Fault(format!("ofi cannot start its thread: {error}")))?;
        Ok(Self {
            sender: Sender::new(job, &attributes, limits, shared.clone(), watch),
            probe: job.recorder.rail(NAME, &attributes.rail),
            shared,
            number,
            card,
            attributes,
            job: job.clone(),
            windows: HashMap::new(),
            next_window: 0,
        })
    }

    /// Opens an account with `peer`, if it has a rail to match this one.
    fn meet(&mut self, peer: Peer, traffic: &mut Traffic) -> Result<bool, Fault> {
        if self.sender.accounts.contains_key(&peer) {
            return Ok(true);
        }
        let cards = self.job.modex.address(NAME, peer)?.unwrap_or_default();
        let card = cards
            .as_chunks::<{ size_of::<Card>() }>()
            .0
            .get(self.number)
            .copied()
            .map(bytemuck::cast::<_, Card>);
        let Some(card) = card.filter(|card| card.provider == self.card.provider) else { return Ok(false) };
        if card.max_send_size != self.card.max_send_size {
            return Err(Fault(format!("btl_ofi_max_send_size differs between {} and {peer}", self.job.me)));
        }
        let address = traffic.endpoint.insert(&card.name).map_err(|error| {
            Fault(format!("{} cannot address {peer}: {}", traffic.name(), traffic.endpoint.describe(error)))
        })?;
        traffic.add_contact(peer, address, card.beacon);
        let correspondence = Correspondence::new(&self.job, peer, self.number);
        self.sender.accounts.insert(peer, Account::new(correspondence));
        Ok(true)
    }

    fn deliver(&mut self, message: &[u8], traffic: &mut Traffic, sink: &mut dyn Sink) -> Option<()> {
        let (envelope, fragment) = split::<Envelope>(message)?;
        let peer = Some(Peer(envelope.from)).filter(|peer| peer.index() < self.job.size())?;
        if !self.sender.accounts.contains_key(&peer)
            && Correspondence::new(&self.job, peer, self.number).admits(&envelope)
        {
            self.meet(peer, traffic).map_err(|fault| traffic.breakage.fail(fault)).ok()?;
        }
        let account =
            self.sender.accounts.get_mut(&peer).filter(|account| account.correspondence.admits(&envelope))?;
        traffic.heard(peer);
        account.correspondence.receive(envelope, fragment, sink, &self.probe);
        Some(())
    }

    #[cold]
    fn audit(&mut self, traffic: &mut Traffic) {
        for (&peer, Account { correspondence, .. }) in &mut self.sender.accounts {
            correspondence.send_tail(|tail| traffic.inject(peer, tail));
            if correspondence.checkups_missing() > CHECKUPS {
                traffic.give_up(peer, "a message was lost".into());
            }
        }
    }
}

fn attributes(offer: &Offer, settings: &Settings) -> Attributes {
    let max_send_size =
        settings.max_send_size.max(settings.eager_limit).min(offer.longest_message - ENVELOPE);
    let longest_put = settings.rdma_pipeline_frag_size.min(offer.longest_message);
    Attributes {
        btl: NAME,
        rail: offer.domain.clone(),
        exclusivity: settings.exclusivity as u32,
        latency: Duration::from_micros(2),
        eager_limit: settings.eager_limit.min(max_send_size),
        rndv_eager_limit: settings.rndv_eager_limit,
        max_send_size,
        abilities: Abilities {
            send_in_place: offer.can_gather,
            put: true,
            get: true,
            ..Abilities::default()
        },
        pipeline: Pipeline {
            min_rdma_pipeline_size: settings.min_rdma_pipeline_size,
            rdma_pipeline_send_length: settings.rdma_pipeline_send_length,
            rdma_pipeline_frag_size: longest_put,
            stripe_size: longest_put,
        },
    }
}

impl Module for Rail {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn reaches(&mut self, peer: Peer) -> bool {
        let shared = self.shared.clone();
        let traffic = &mut *lock(&shared.traffic);
        self.meet(peer, traffic).map_err(|fault| traffic.breakage.fail(fault)) == Ok(true)
    }

    fn unreachable(&self, peer: Peer) -> Option<String> {
        let traffic = lock(&self.shared.traffic);
        let why = match traffic.contacts.get(&peer).map(|contact| &contact.state) {
            Some(State::Unreachable(why)) => why,
            _ => "it has no such rail",
        };
        Some(format!(
            "{peer} cannot be reached on {}: {why}. Choose the device with btl_ofi_domains",
            traffic.name()
        ))
    }

    fn allocate(&mut self, peer: Peer, size: usize, purpose: Purpose) -> Result<&mut [u8], Refusal> {
        self.sender.allocate(peer, size, purpose)
    }

    fn send(&mut self, peer: Peer, tag: Tag) {
        self.sender.send(peer, tag);
    }

    fn flush(&mut self) {
        self.sender.flush();
    }

    fn batches(&self) -> bool {
        true
    }

    fn progress(&mut self, sink: &mut dyn Sink) -> bool {
        self.flush();
        let shared = self.shared.clone();
        let traffic = &mut *lock(&shared.traffic);
        let moved = shared.drive(traffic) || !traffic.finished.is_empty();
        while let Some((peer, work, len)) = traffic.finished.pop_front() {
            match work {
                Work::Receive(buffer) => {
                    if self.deliver(&buffer.bytes[..len], traffic, sink).is_none() {
                        traffic.probe.stranger_dropped();
                    }
                    traffic.spent.push(buffer);
                }
                sent => self.sender.take_back(peer, sent, traffic, sink),
            }
        }
        if std::mem::take(&mut traffic.is_audit_due) {
            self.audit(traffic);
        }
        moved | traffic.breakage.report(sink)
    }

    unsafe fn register(&mut self, _peer: Peer, buffer: *mut [u8]) -> Result<RemoteKey, Refusal> {
        let endpoint = &mut lock(&self.shared.traffic).endpoint;
        // SAFETY: the caller keeps `buffer` valid until `deregister` drops the region.
        let region = unsafe { endpoint.register(buffer, FI_REMOTE_READ | FI_REMOTE_WRITE) };
        let region = region.map_err(|_| Refusal::Exhausted(List::User))?;
        self.next_window += 1;
        let key =
            RemoteKey([KEY + self.number as u64, self.next_window, region.window.address, region.window.key]);
        self.windows.insert(self.next_window, region);
        Ok(key)
    }

    fn deregister(&mut self, key: RemoteKey) {
        let _domain = lock(&self.shared.traffic);
        self.windows.remove(&key.0[1]);
    }

    fn accepts(&self, _peer: Peer, key: &RemoteKey) -> bool {
        key.0[0] == KEY + self.number as u64
    }

    unsafe fn transfer(
        &mut self,
        peer: Peer,
        transfer: Transfer<'_>,
        buffer: *mut [u8],
        token: Token,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        unsafe { self.sender.transfer(peer, transfer, buffer, token) }
    }

    fn prepare_sleep(&mut self) -> Option<Duration> {
        let due_in = lock(&self.shared.traffic).breakage.due_in();
        self.shared.is_asleep.store(true, Ordering::SeqCst);
        self.sender.watch.nudge();
        due_in
    }

    fn is_drained(&mut self) -> bool {
        self.sender.accounts.values().all(Account::is_settled)
    }

    fn closing(&mut self) {
        lock(&self.shared.traffic).breakage.closing();
    }
}
