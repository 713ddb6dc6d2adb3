//! Ranks that are PMLs in one thread, over the simulated BTL or the real `sm`.

use std::sync::Arc;

use limpid_btl::node::{Node, Offer};
use limpid_btl::parameter::Values;
use limpid_btl::simulation::Network;
use limpid_btl::{COMPONENTS, Job, Module, Peer};
use limpid_pml::datatype::Buffer;
use limpid_pml::*;
use limpid_telemetry::Recorder;

pub struct Side {
    pub pml: Pml,
    pub recorder: Recorder,
    me: u32,
}

impl Side {
    pub fn new(job: Job, modules: Vec<Box<dyn Module>>, values: &Values, clock: Clock) -> Self {
        let settings = Settings::read(Settings::PREFIX, values);
        let pml = Pml::new((job.me, job.size()), modules, &settings, &job.recorder, clock);
        Self { pml, recorder: job.recorder, me: job.me.0 }
    }

    pub fn send(&mut self, to: u32, tag: u32, bytes: &[u8]) -> Option<RequestId> {
        self.send_in(Mode::Standard, to, tag, bytes)
    }

    pub fn send_in(&mut self, mode: Mode, to: u32, tag: u32, bytes: &[u8]) -> Option<RequestId> {
        let envelope = Envelope { context: Context(0), source: Rank(self.me), tag: Tag(tag) };
        let outgoing = Outgoing { peer: Peer(to), envelope, element: 0, mode, is_unattended: true };
        // SAFETY: each test keeps its memory until its requests have ended.
        self.pml.send(&outgoing, &unsafe { Buffer::bytes(bytes.as_ptr().cast_mut(), bytes.len()) }).unwrap()
    }

    pub fn receive(&mut self, tag: Tag, bytes: &mut [u8]) -> RequestId {
        let pattern = Envelope { context: Context(0), source: Rank::ANY, tag };
        // SAFETY: as above.
        self.pml.receive(pattern, unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) }).unwrap()
    }

    pub fn total(&self, metric: &str) -> u64 {
        self.recorder.total(metric, &[])
    }
}

/// Bytes that depend on their places, and on `number`.
pub fn pattern(number: usize, len: usize) -> Vec<u8> {
    (0..len).map(|at| ((number + at) % 251) as u8).collect()
}

pub fn simulated(values: &Values) -> (Network, Vec<Side>) {
    let (network, hosts) = Network::steady(2, 64);
    let sides =
        hosts.into_iter().map(|(job, modules)| Side::new(job, modules, values, network.clock())).collect();
    (network, sides)
}

/// Ranks joined by the real `sm` BTL.
pub fn shared(size: u32, values: &Values) -> Vec<Side> {
    shared_by(Network::clock, size, values)
}

pub fn shared_by(clock: fn(&Network) -> Clock, size: u32, values: &Values) -> Vec<Side> {
    let (network, hosts) = Network::steady(size, 1);
    let offer = |_| Offer::new(limpid_btl::sm::arena_share(values, size as usize)).unwrap();
    let offers: Vec<_> = (0..size).map(offer).collect();
    let card = offers[0].card().to_vec();
    let side = |((job, _), offer): ((Job, _), Offer)| {
        let node = Node::join(offer, &card, (0..size).map(Peer).collect()).unwrap();
        let job = Job { node: Some(Arc::new(node)), recorder: Recorder::private(size), ..job };
        let sm = COMPONENTS.iter().find(|component| component.name == "sm").unwrap();
        let modules = (sm.open)(values, &job, true).unwrap().unwrap().modules;
        Side::new(job, modules, values, clock(&network))
    };
    hosts.into_iter().zip(offers).map(side).collect()
}

/// Every rank polls, as if waiting, until `is_done`.
pub fn until(sides: &mut [Side], mut is_done: impl FnMut(&mut [Side]) -> bool) {
    for _ in 0..10_000_000 {
        if is_done(sides) {
            return;
        }
        for side in &mut *sides {
            if !side.pml.progress() {
                side.pml.stalled(&|_| false).unwrap();
            }
        }
    }
    panic!("no end in sight");
}

pub fn finish(sides: &mut [Side], rank: usize, request: Option<RequestId>) {
    until(sides, |sides| request.is_none_or(|request| sides[rank].pml.finish(request).is_some()));
}
