//! The `self` BTL, which carries a rank's messages to itself.

use std::collections::VecDeque;
use std::time::Duration;

use crate::component::Opened;
use crate::free_list::{Fragment, FreeLists, HeapBytes, Limits};
use crate::parameter::Values;
use crate::*;

const PREFIX: &str = "btl_self_";
/// Chunks in flight: few enough to stay in the cache between their two copies.
const PIPELINE_DEPTH: usize = 2;

pub const COMPONENT: Component =
    Component { name: "self", parameters: || Limits::declare(PREFIX), is_network: false, open };

fn open(values: &Values, job: &Job, _named: bool) -> Result<Option<Opened>, Fault> {
    let attributes = Attributes {
        btl: COMPONENT.name,
        rail: "0".into(),
        exclusivity: 3,
        latency: Duration::ZERO,
        eager_limit: 1 << 10,
        rndv_eager_limit: 128 << 10,
        max_send_size: 16 << 10,
        abilities: Abilities { is_private: true, ..Abilities::default() },
        pipeline: Pipeline::default(),
    };
    let lists = FreeLists::new(job, &attributes, &Limits::read(PREFIX, values), HeapBytes::supply);
    let module = Loopback {
        attributes,
        lists,
        allocated: None,
        queue: VecDeque::new(),
        bell: job.doorbell.clone(),
        me: job.me,
    };
    Ok(Some(Opened { address: Vec::new(), modules: vec![Box::new(module)] }))
}

/// Needs no reserved capacity: its one peer drains it at every `progress`.
struct Loopback {
    attributes: Attributes,
    lists: FreeLists<HeapBytes>,
    allocated: Option<(Fragment<HeapBytes>, usize)>,
    queue: VecDeque<(Fragment<HeapBytes>, usize, Tag)>,
    /// Another thread of the rank may be asleep in the matching receive.
    bell: Doorbell,
    me: Peer,
}

impl Module for Loopback {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn reaches(&mut self, peer: Peer) -> bool {
        peer == self.me
    }

    fn allocate(&mut self, peer: Peer, size: usize, purpose: Purpose) -> Result<&mut [u8], Refusal> {
        if purpose == Purpose::Bulk && self.lists.max.in_use() >= PIPELINE_DEPTH {
            return Err(Refusal::Busy);
        }
        let fragment = self.lists.for_size(size).take(peer)?;
        Ok(&mut self.allocated.insert((fragment, size)).0.item[..size])
    }

    fn send(&mut self, _peer: Peer, tag: Tag) {
        self.queue.extend(self.allocated.take().map(|(fragment, size)| (fragment, size, tag)));
        self.bell.ring();
    }

    fn bypassed(&mut self) {
        self.bell.ring();
    }

    fn is_idle(&mut self) -> bool {
        self.queue.is_empty()
    }

    fn progress(&mut self, sink: &mut dyn Sink) -> bool {
        let has_work = !self.queue.is_empty();
        while let Some((fragment, size, tag)) = self.queue.pop_front() {
            let bytes = &fragment.item[..size];
            let _ = match fragment.list {
                List::Max => sink.deliver_kept(self.me, tag, bytes, &mut None),
                _ => sink.deliver(self.me, tag, bytes),
            };
            self.lists.give_back(fragment);
        }
        has_work
    }
}
