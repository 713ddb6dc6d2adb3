//! What a rank waits for, in the terms of `limpid why`: communicators by name, and ranks of the world.

use std::sync::Arc;

use limpid_btl::Peer;
use limpid_pml::{Context, Envelope, Rank, Tag};
use limpid_telemetry::{self as telemetry, Awaited, lock};

use super::{BLOCK, Communicator, PLANES, Target};
use crate::point_to_point::Plane;
use crate::process::Process;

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
        let is_it =
            |target: &Target| target.peer == peer && target.context().0 / BLOCK == envelope.context.0 / BLOCK;
        let has_it =
            |found: &Arc<Communicator>| found.targets.iter().chain(&found.local().targets).any(is_it);
        // Ranks mostly give a communicator the same context, which spares the search.
        let found = self.communicator(envelope.context).filter(has_it).or_else(|| {
            let live = self.communicators.lock().all();
            live.into_iter().find(has_it)
        });
        let communicator = description(found.as_deref());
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
