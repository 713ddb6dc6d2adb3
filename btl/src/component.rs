//! A BTL's life cycle: declare parameters, open, publish an address, yield modules. Dropping closes.

use std::sync::Arc;

use hmac::{Hmac, KeyInit};
use limpid_telemetry::Recorder;
use sha2::Sha256;

use crate::node::Node;
use crate::parameter::{Parameter, Values};
use crate::{Doorbell, Fault, Module, Peer};

/// What ranks told each other at wire-up.
pub trait Modex: Send + Sync {
    /// The address that `peer`'s component `btl` published, or `None` if it did not open there.
    /// May ask the launcher, so call it only for a peer that is about to be used.
    fn address(&self, btl: &str, peer: Peer) -> Result<Option<Vec<u8>>, Fault>;
}

/// A rank's place in its job.
#[derive(Clone)]
pub struct Job {
    pub me: Peer,
    /// For each rank, the number of its node. Ranks of one node can share memory.
    pub nodes: Arc<[u32]>,
    /// Known only to the job's ranks.
    pub secret: [u8; 32],
    pub modex: Arc<dyn Modex>,
    /// Wakes this rank.
    pub doorbell: Doorbell,
    /// The node's segment, if this rank uses `sm` and has neighbours.
    pub node: Option<Arc<Node>>,
    pub recorder: Recorder,
}

impl Job {
    /// Starts a digest that only the job's ranks can make.
    pub fn seal(&self) -> Hmac<Sha256> {
        Hmac::new_from_slice(&self.secret).expect("HMAC takes a key of any length")
    }

    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_on_one_node(&self) -> bool {
        self.nodes.iter().all(|&node| node == self.nodes[0])
    }

    pub fn is_on_my_node(&self, peer: Peer) -> bool {
        self.nodes[peer.index()] == self.nodes[self.me.index()]
    }
}

pub struct Component {
    pub name: &'static str,
    pub parameters: fn() -> Vec<Parameter>,
    /// Whether ranks must exchange this component's addresses. Such a component opens only if the user named
    /// it or some peer is beyond the reach of the others.
    pub is_network: bool,
    pub open: Open,
}

/// Takes a component's resources. `named` says that the user asked for it in the `btl` parameter.
/// Returns `None` if it has nothing to offer here.
type Open = fn(&Values, &Job, named: bool) -> Result<Option<Opened>, Fault>;

/// An open component. Its modules ask the modex for a peer's address only after every rank has published.
pub struct Opened {
    pub address: Vec<u8>,
    pub modules: Vec<Box<dyn Module>>,
}
