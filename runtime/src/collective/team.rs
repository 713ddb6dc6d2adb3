//! The ranks that one run of an algorithm joins, and the messages between them.

use std::sync::OnceLock;

use limpid_btl::Peer;
use limpid_pml::datatype::Buffer;
use limpid_pml::{Outgoing, Rank, Tag};
use limpid_telemetry::{CollectiveKind as Kind, Note};
use smallvec::SmallVec;

use super::mark::marked;
use super::stores::Stores;
use super::{Blocks, Settings};
use crate::communicator::Communicator;
use crate::error::fits;
use crate::point_to_point::Plane;
use crate::request::{Request, Status};
use crate::{Error, Result};

/// The first error in a rank's part of a collective. The rank goes on, since others wait for it, but sends only
/// empty messages, so that those who would get spoilt data fail too.
#[derive(Default)]
pub(super) struct Failure(OnceLock<Error>);

impl Failure {
    #[inline(always)]
    pub fn outcome(self) -> Result<()> {
        self.0.into_inner().map_or(Ok(()), Err)
    }
}

/// Algorithms name the members by their places, from 0 to `size`.
#[derive(Clone, Copy)]
pub(super) struct Team<'a> {
    pub communicator: &'a Communicator,
    /// The rank at each place, unless they are all the communicator's.
    members: Option<&'a [Rank]>,
    pub me: usize,
    pub size: usize,
    tag: Tag,
    is_marked: bool,
    /// The caller may go off to compute before the collective ends.
    pub is_unattended: bool,
    failure: &'a Failure,
}

/// Sends and receives that are waited for together.
pub(super) struct Round<'a> {
    team: &'a Team<'a>,
    requests: SmallVec<Request, 8>,
    /// No sender can have failed yet, so an empty message means nothing.
    pub is_only: bool,
}

impl<'a> Team<'a> {
    /// All whom the communicator addresses: on an intercommunicator, the remote group.
    #[inline(always)]
    pub fn of(communicator: &'a Communicator, tag: Tag, is_unattended: bool, failure: &'a Failure) -> Self {
        let (me, size) = (communicator.rank.index(), communicator.targets.len());
        Self { communicator, members: None, me, size, tag, is_marked: false, is_unattended, failure }
    }

    /// These ranks of the communicator, this one among them at place `me`.
    pub fn subset(&self, members: &'a [Rank], me: usize) -> Self {
        Self { members: Some(members), me, size: members.len(), ..*self }
    }

    /// The same ranks, with [`marked`] messages.
    pub fn marking(&self, kind: Kind, algorithm: u32) -> Self {
        Self { tag: marked(self.tag, kind, algorithm), is_marked: true, ..*self }
    }

    /// The same marks, where a message with another may be in order. A long wait then does not look for one.
    pub fn trusting(&self) -> Self {
        Self { is_marked: false, ..*self }
    }

    #[inline(always)]
    pub fn settings(&self) -> &'a Settings {
        &self.communicator.process.collectives.settings
    }

    #[inline(always)]
    pub fn rank(&self, place: usize) -> Rank {
        self.members.map_or(Rank(place as u32), |members| members[place])
    }

    pub fn peer(&self, place: usize) -> Peer {
        self.communicator.targets[self.rank(place).index()].peer
    }

    /// The place `distance` on from this rank's, round the ring.
    #[inline(always)]
    pub fn after(&self, distance: usize) -> usize {
        let place = self.me + distance;
        if place >= self.size { place - self.size } else { place }
    }

    #[inline(always)]
    pub fn before(&self, distance: usize) -> usize {
        self.after(self.size - distance)
    }

    /// 1, 2, 4 and so on, below the team's size.
    pub fn doublings(&self) -> impl DoubleEndedIterator<Item = usize> + Clone + use<> {
        (0..self.size.next_power_of_two().ilog2()).map(|round| 1 << round)
    }

    #[inline(always)]
    pub fn note(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            let _ = self.failure.0.set(error);
        }
    }

    /// Notes what is wrong, if anything, with `sent` bytes that came for a buffer of `room`.
    #[inline(always)]
    pub fn check(&self, sent: usize, room: usize) {
        const SPOILT: &str = "no data came: the collective failed at another rank, or the counts differ";
        self.note(if sent == 0 && room > 0 { Err(Error::Mismatch(SPOILT.into())) } else { fits(sent, room) });
    }

    #[inline(always)]
    pub fn has_failed(&self) -> bool {
        self.failure.0.get().is_some()
    }

    /// Copies this rank's block of an allgather to its place. So many of the ranks share its node.
    #[inline(always)]
    pub fn place_own(&self, send: Option<&Buffer>, receive: &Blocks, on_node: usize) -> Result<()> {
        let stores = |len| Stores::suiting(on_node, on_node * self.size, len);
        send.map_or(Ok(()), |send| stores(send.len()).copy(send, &receive.get(self.me)))
    }

    #[inline]
    pub fn round(&self) -> Round<'_> {
        Round { team: self, requests: SmallVec::new(), is_only: false }
    }

    pub async fn send(&self, to: usize, buffer: &Buffer) {
        self.round().send(to, buffer).finish().await
    }

    pub async fn receive(&self, from: usize, buffer: Buffer) {
        self.round().receive(from, buffer).finish().await
    }

    pub async fn exchange(&self, to: usize, send: &Buffer, from: usize, receive: Buffer) {
        self.round().send(to, send).receive(from, receive).finish().await
    }
}

impl Round<'_> {
    pub fn send(&mut self, to: usize, buffer: &Buffer) -> &mut Self {
        let Team { communicator, tag, is_unattended, .. } = *self.team;
        let outgoing = communicator.outgoing(Plane::Collective, self.team.rank(to), tag);
        let outgoing = outgoing.map(|outgoing| Outgoing { is_unattended, ..outgoing });
        let buffer = if self.team.has_failed() { &Buffer::default() } else { buffer };
        self.add(outgoing.and_then(|outgoing| communicator.process.start_send(&outgoing, buffer)))
    }

    pub fn receive(&mut self, from: usize, buffer: Buffer) -> &mut Self {
        let Team { communicator, tag, .. } = *self.team;
        let pattern = communicator.pattern(Plane::Collective, self.team.rank(from), tag);
        self.add(pattern.and_then(|pattern| communicator.process.start_receive(pattern, buffer)))
    }

    fn add(&mut self, started: Result<Request>) -> &mut Self {
        match started {
            Ok(Request::DONE) => {}
            Ok(request) => self.requests.push(request),
            // The other ranks would wait for ever, and messages under way still use the buffers.
            Err(error) => self.team.communicator.process.abort(1, &format!("a collective failed: {error}")),
        }
        self
    }

    pub fn finish(&mut self) -> impl Future<Output = ()> {
        let process = &self.team.communicator.process;
        process.end_burst();
        if !self.requests.is_empty() {
            process.put_off_serving();
        }
        process.until(move |inquiry| {
            while let Some(&request) = self.requests.last()
                && let Some(outcome) = process.finish(request)
            {
                self.requests.pop();
                match outcome {
                    Ok(Status::Received { arrival, room }) if arrival.len > 0 || !self.is_only => {
                        self.team.check(arrival.len, room)
                    }
                    outcome => self.team.note(outcome.map(drop)),
                }
            }
            if let Some(inquiry) = inquiry {
                self.requests.iter().for_each(|&request| process.inquire(request, inquiry));
                let Team { communicator, tag, is_marked, .. } = *self.team;
                if is_marked && !self.requests.is_empty() && inquiry.marks.len() < Note::MOST {
                    inquiry.marks.extend(communicator.pattern(Plane::Collective, Rank::ANY, tag));
                }
            }
            self.requests.is_empty().then_some(())
        })
    }
}

/// What a rank would send to itself, where it knows nothing of the other ranks' data.
#[inline]
pub(super) fn copy(send: &Buffer, receive: &Buffer) -> Result<()> {
    Stores::suiting(1, 2, send.len()).copy(send, receive)
}
