//! The framework's entries in the active-message table, and the task that does what a handler cannot.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use bytemuck::bytes_of;
use limpid_btl::parameter::Values;
use limpid_btl::{Fault, Peer};
use limpid_pml::{Pml, Rank, Replies};
use strum::VariantArray;

use super::wire::{self, Head, Kind};
use super::{Settings, State, Window};
use crate::Result;
use crate::exclusive::Exclusive;
use crate::process::Process;
use crate::request::Status;

type Table = Exclusive<BTreeMap<u32, Arc<Window>>>;

pub(crate) struct Windows {
    /// A process's windows by their contexts. The handlers are registered when the first is made.
    table: OnceLock<Arc<Table>>,
    pub(super) settings: Settings,
    /// Whether to try single copy.
    pub(super) may_copy: AtomicBool,
}

impl Windows {
    pub fn new(values: &Values) -> Self {
        Self {
            table: OnceLock::new(),
            settings: Settings::read(Settings::PREFIX, values),
            may_copy: limpid_btl::sm::allows_single_copy(values).into(),
        }
    }
}

impl Process {
    fn window_table(&self) -> &Table {
        self.windows.table.get_or_init(|| {
            let table = Arc::new(self.exclusive(BTreeMap::new()));
            for &kind in Kind::VARIANTS {
                let table = table.clone();
                let handler = move |peer, bytes: &[u8], replies: &mut Replies| {
                    deliver(&table, peer, kind, bytes, replies)
                };
                self.pml().register(kind.tag(), Box::new(handler)).expect("the framework's tags are its own");
            }
            table
        })
    }
}

fn deliver(table: &Table, peer: Peer, kind: Kind, bytes: &[u8], replies: &mut Replies) {
    let Some((head, bytes)) = wire::split::<Head>(bytes) else { return };
    let table = table.lock();
    // Only a post that no start matched can outlive its window.
    let Some(window) = table.get(&head.window) else { return };
    let (from, state) = (Rank(head.source), &mut *window.state.lock());
    let handled = match window.communicator.targets.get(from.index()) {
        Some(target) if target.peer != peer => None,
        Some(_) if kind.is_for_origin() => window.hear(state, from, kind, bytes),
        Some(_) => window.accept(state, from, (kind, bytes), replies),
        None => None,
    };
    if handled.is_none() {
        window.process().abort(1, &garbled(peer).0);
    }
}

#[cold]
pub(super) fn garbled(peer: Peer) -> Fault {
    Fault(format!("{peer} sent a malformed one-sided message; do all ranks run the same Limpid?"))
}

impl Window {
    /// Lets messages find the window.
    pub(super) fn publish(self: &Arc<Self>) {
        let table = self.process().window_table();
        let _one_writer = self.process().pml();
        table.lock().insert(self.communicator.context.0, self.clone());
        self.probe.opened();
    }

    pub(super) fn withdraw(&self) {
        let table = self.process().window_table();
        let _one_writer = self.process().pml();
        table.lock().remove(&self.communicator.context.0);
        self.probe.freed();
    }

    /// Lets go of a window that cannot be freed, and so of its process.
    #[cfg(fuzzing)]
    pub fn abandon(&self) {
        self.withdraw();
        self.process().tasks.clear();
    }

    #[inline]
    fn head(&self, to: Rank) -> Head {
        Head { window: self.communicator.targets[to.index()].context().0, source: self.communicator.rank.0 }
    }

    #[inline]
    pub(super) fn send(
        &self,
        pml: &mut Pml,
        to: Rank,
        kind: Kind,
        header: &[u8],
        bytes: &[u8],
    ) -> Result<()> {
        Ok(pml.send_active(self.peer(to), kind.tag(), &[bytes_of(&self.head(to)), header, bytes])?)
    }

    /// Adds a reply, and returns its `len` bytes to be filled in.
    #[inline]
    pub(super) fn reply<'a>(
        &self,
        replies: &'a mut Replies,
        to: Rank,
        kind: Kind,
        len: usize,
    ) -> &'a mut [u8] {
        replies.add(self.peer(to), kind.tag(), bytes_of(&self.head(to)), len)
    }

    /// Has every progress call see to this window, until nothing is left to do.
    pub(super) fn attend(&self, state: &mut State) {
        if std::mem::replace(&mut state.is_attended, true) {
            return;
        }
        let window = self.this.upgrade().expect("a window in use is alive");
        self.process().defer(std::future::poll_fn(move |_| match window.advance() {
            Ok(true) => Poll::Pending,
            Ok(false) => Poll::Ready(Ok(Status::Empty)),
            Err(error) => window.process().abort(1, &error.to_string()),
        }));
    }

    /// Says whether something is left to do.
    fn advance(&self) -> Result<bool> {
        let (pml, state) = (&mut *self.process().pml(), &mut *self.state.lock());
        let (mut replies, mut has_changed, mut has_transfers) = (Replies::default(), false, false);
        for place in 0..state.inbound.listed().len() {
            has_changed |= self.catch_up(pml, state, state.inbound.listed()[place], &mut replies)?;
        }
        state.inbound.retain(|_, inbound| inbound.is_busy());
        state.outbound.retain(|_, outbound| {
            has_changed |= self.retire(pml, outbound);
            has_transfers |= outbound.has_transfers();
            !outbound.is_settled()
        });
        self.grant(state, &mut replies);
        has_changed |= !replies.is_empty();
        pml.send_replies(&mut replies)?;
        state.is_attended = has_transfers || !state.inbound.listed().is_empty() || !state.queue.is_empty();
        if has_changed || !state.is_attended {
            pml.flush();
            self.process().stepped();
        }
        Ok(state.is_attended)
    }
}
