//! A job for the targets that need one.

use std::sync::Arc;

use limpid::btl::{Doorbell, Fault, Job, Modex, Peer};
use limpid::telemetry::Recorder;

struct NoModex;

impl Modex for NoModex {
    fn address(&self, _btl: &str, _peer: Peer) -> Result<Option<Vec<u8>>, Fault> {
        Ok(None)
    }
}

/// The place of rank `me` among three, each on a node of its own.
pub fn of_three(me: u32) -> Job {
    Job {
        me: Peer(me),
        nodes: [0, 1, 2].into(),
        secret: [7; 32],
        modex: Arc::new(NoModex),
        doorbell: Doorbell::default(),
        node: None,
        recorder: Recorder::private(3),
    }
}
