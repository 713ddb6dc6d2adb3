//! A network rail's fault, between its discovery and its report.

use std::time::{Duration, Instant};

use crate::{Fault, Sink};

/// When a peer dies, the launcher has this long to say so before another rank reports what follows from it.
pub(crate) const GRACE: Duration = Duration::from_millis(500);

/// Keeps the first fault only, since the rest follow from it.
#[derive(Default)]
pub(crate) struct Breakage {
    first: Option<(Instant, Fault)>,
    is_closing: bool,
}

impl Breakage {
    /// A fault of this rank's own.
    pub fn fail(&mut self, fault: Fault) {
        self.first.get_or_insert((Instant::now(), fault));
    }

    /// A fault that a peer's death would explain.
    pub fn lose_peer(&mut self, text: String) {
        if !self.is_closing {
            self.first.get_or_insert((Instant::now() + GRACE, Fault(text)));
        }
    }

    /// The connection to `whom`, a peer on a rail, has ended for that `cause`.
    pub fn lose_connection(&mut self, whom: std::fmt::Arguments<'_>, cause: &str) {
        self.lose_peer(format!(
            "the connection to {whom} broke: {cause}. That rank has died, or the network between the two has failed"
        ));
    }

    /// Hands over the fault if it is due, and says whether it did.
    #[inline]
    pub fn report(&mut self, sink: &mut dyn Sink) -> bool {
        self.first.take_if(|(due, _)| *due <= Instant::now()).map(|(_, fault)| sink.fault(fault)).is_some()
    }

    pub fn due_in(&self) -> Option<Duration> {
        self.first.as_ref().map(|(due, _)| due.saturating_duration_since(Instant::now()))
    }

    pub fn closing(&mut self) {
        *self = Self { first: None, is_closing: true };
    }
}
