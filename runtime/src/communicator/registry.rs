//! The live communicators by context.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use limpid_pml::Context;

use super::{Address, BLOCK, Communicator};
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

    pub(super) fn all(&self) -> Vec<Arc<Communicator>> {
        self.live.values().filter_map(Weak::upgrade).collect()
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

impl Process {
    /// The communicator that receives on `context`, on any of its planes.
    pub fn communicator(&self, context: Context) -> Option<Arc<Communicator>> {
        self.communicators.lock().live.get(&(context.0 / BLOCK * BLOCK))?.upgrade()
    }
}
