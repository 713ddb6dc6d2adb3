//! The live communicators by context, and how a wait describes them.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use limpid_btl::Peer;
use limpid_pml::{Context, Envelope, Rank, Tag};
use limpid_telemetry::{self as telemetry, Awaited, lock};

use super::{Address, BLOCK, Communicator, PLANES, Target};
use crate::point_to_point::Plane;
use crate::process::Process;

/// The last block of contexts, on which nothing is ever received.
pub(super) const UNREAD: u32 = 0u32.wrapping_sub(BLOCK);

/// By the first context of each block.
#[derive(Default)]
pub(crate) struct Registry {
    live: BTreeMap<u32, Weak<Communicator>>,
    next: u32,
}

impl Registry {
    /// A block comes round again only after five hundred million others, so a stray message matches nothing.
    fn reserve(&mut self) -> u32 {
        while self.next == UNREAD || self.live.contains_key(&self.next) {
            self.next = self.next.wrapping_add(BLOCK);
        }
        let first = self.next;
        self.live.insert(first, Weak::new());
        self.next = first + BLOCK;
        first
    }

    pub(super) fn enter(&mut self, communicator: &Arc<Communicator>) {
        self.live.insert(communicator.context.0, Arc::downgrade(communicator));
    }
}

/// A block of contexts, held from before a communicator is made until it is dropped.
pub(super) struct Reservation {
    pub process: Arc<Process>,
    first: u32,
}

impl Reservation {
    pub fn new(process: &Arc<Process>) -> Arc<Self> {
        Arc::new(Self { process: process.clone(), first: process.communicators.lock().reserve() })
    }

    pub fn address(&self) -> Address {
        Address { peer: self.process.job.me.0, context: self.first }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.process.communicators.lock().live.remove(&self.first);
    }
}

impl Communicator {
    /// The local group of an intercommunicator is described as the whole.
    pub fn describe(&self) -> telemetry::Communicator {
        self.process.describe_context(self.context)
    }

    /// This communicator, or its local group if `context` is one of that group's.
    fn side(&self, context: Context) -> &Self {
        if context.0 % BLOCK < PLANES { self } else { self.local() }
    }
}

fn description(communicator: Option<&Communicator>) -> telemetry::Communicator {
    match communicator {
        Some(communicator) => {
            telemetry::Communicator { context: communicator.id(), name: lock(&communicator.name).clone() }
        }
        None => telemetry::Communicator {
            context: u32::MAX,
            name: "a communicator that is freed or not yet made".into(),
        },
    }
}

impl Process {
    /// The communicator that receives on `context`, on any of its planes.
    pub fn communicator(&self, context: Context) -> Option<Arc<Communicator>> {
        self.communicators.lock().live.get(&(context.0 / BLOCK * BLOCK))?.upgrade()
    }

    pub(crate) fn describe_context(&self, context: Context) -> telemetry::Communicator {
        description(self.communicator(context).as_deref())
    }

    /// A send that `peer` will receive with `envelope`.
    pub(crate) fn describe_send(
        &self,
        peer: Peer,
        envelope: Envelope,
        state: telemetry::SendState,
    ) -> Awaited {
        let live: Vec<_> = self.communicators.lock().live.values().filter_map(Weak::upgrade).collect();
        let is_it =
            |target: &Target| target.peer == peer && target.context().0 / BLOCK == envelope.context.0 / BLOCK;
        let found = live.iter().find(|found| found.targets.iter().chain(&found.local().targets).any(is_it));
        let communicator = description(found.map(|found| &**found));
        match is_users(envelope.context) || state == telemetry::SendState::Parked {
            true => Awaited::Send { to: peer.0, tag: envelope.tag.0 as i32, communicator, state },
            false => Awaited::Collective { communicator, peers: vec![peer.0] },
        }
    }

    pub(crate) fn describe_receive(&self, pattern: Envelope) -> Awaited {
        let (from, tag, communicator) = self.describe_pattern(pattern);
        match is_users(pattern.context) {
            true => Awaited::Receive { from, tag, communicator },
            false => Awaited::Collective { communicator, peers: from.into_iter().collect() },
        }
    }

    pub(crate) fn describe_pattern(
        &self,
        pattern: Envelope,
    ) -> (Option<u32>, Option<i32>, telemetry::Communicator) {
        let communicator = self.communicator(pattern.context);
        let source = |source: Rank| match pattern.context.0 % PLANES >= Plane::Creation as u32 {
            true => Some(source.0),
            false => Some(communicator.as_ref()?.side(pattern.context).targets.get(source.index())?.peer.0),
        };
        let from = Some(pattern.source).filter(|&source| source != Rank::ANY).and_then(source);
        (
            from,
            (pattern.tag != Tag::ANY).then_some(pattern.tag.0 as i32),
            description(communicator.as_deref()),
        )
    }
}

/// Whether messages on `context` are the program's own, and not part of a collective.
pub(crate) fn is_users(context: Context) -> bool {
    context.0 % BLOCK == Plane::User as u32
}
