//! Sends, receives and probes on a communicator.

use std::collections::HashSet;

use limpid_btl::Peer;
use limpid_pml::datatype::Buffer;
use limpid_pml::{
    Arrival, Context, Envelope, MessageHandle, Mode, Outgoing, Pml, Rank, Reception, RequestId, Tag,
};
use limpid_telemetry::Awaited;

use crate::communicator::Communicator;
use crate::process::Process;
use crate::request::{Request, Status};
use crate::wait::{Call, Inquiry};
use crate::{Error, Result};

/// Which of a communicator's contexts a message is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plane {
    User = 0,
    Collective = 1,
    /// Exchanges among all ranks that make a new communicator.
    Creation = 2,
    /// The same among some ranks, under a tag of the user's.
    Tagged = 3,
}

impl Communicator {
    /// A standard send to `rank`, by a caller that stays in MPI until it ends.
    #[inline(always)]
    pub fn outgoing(&self, plane: Plane, rank: Rank, tag: Tag) -> Result<Outgoing> {
        let target = self.targets.get(rank.index()).ok_or_else(|| self.no_such(rank))?;
        let envelope =
            Envelope { context: Context(target.context().0 + plane as u32), source: self.rank, tag };
        Ok(Outgoing { peer: target.peer, envelope, element: 0, mode: Mode::Standard, is_unattended: false })
    }

    /// `source` and `tag` may be [`Rank::ANY`] and [`Tag::ANY`].
    #[inline(always)]
    pub fn pattern(&self, plane: Plane, source: Rank, tag: Tag) -> Result<Envelope> {
        if source.index() >= self.targets.len() && source != Rank::ANY {
            return Err(self.no_such(source));
        }
        Ok(Envelope { context: Context(self.context.0 + plane as u32), source, tag })
    }

    /// Waits for the sends and receives whose requests were freed.
    pub fn await_detached(&self, call: Call) {
        let targets: HashSet<_> =
            self.targets.iter().map(|target| (target.peer, target.context().0)).collect();
        let is_mine = |&(_, peer, Envelope { context, .. }): &(RequestId, Option<Peer>, Envelope)| {
            peer.map_or(context == self.context, |peer| targets.contains(&(peer, context.0)))
        };
        self.process.wait(call, |inquiry| {
            let message = self.process.pml().detached().find(is_mine).map(|(request, ..)| request.into());
            let first = message.or_else(|| self.process.operations.lock().detached(self.context));
            if let Some((request, inquiry)) = first.zip(inquiry) {
                self.process.inquire(request, inquiry);
            }
            first.is_none().then_some(())
        });
    }

    #[cold]
    fn no_such(&self, rank: Rank) -> Error {
        Error::Rank { rank: rank.0, size: self.targets.len() }
    }
}

/// A [`Buffer`]'s maker vouches for its memory until the operation has ended.
impl Process {
    /// Set [`Outgoing::is_unattended`] where the caller returns to the user before the send has ended.
    #[inline(always)]
    pub fn start_send(&self, outgoing: &Outgoing, buffer: &Buffer) -> Result<Request> {
        Ok(self.pml().send(outgoing, buffer)?.map_or(Request::DONE, Request::from))
    }

    /// A message that is lent waits for a progress call, which a thread that sleeps may have to make.
    #[inline(always)]
    pub fn start_receive(&self, pattern: Envelope, buffer: Buffer) -> Result<Request> {
        let request = self.pml().receive(pattern, buffer)?;
        self.wake_threads();
        Ok(request.into())
    }

    #[inline(always)]
    pub fn send(&self, call: Call, outgoing: &Outgoing, buffer: &Buffer) -> Result<()> {
        let request = {
            let mut pml = self.pml();
            let request = pml.send(outgoing, buffer)?;
            pml.flush();
            request
        };
        request.map_or(Ok(()), |request| self.wait_for_send(call, request.into()))
    }

    #[inline(never)]
    fn wait_for_send(&self, call: Call, request: Request) -> Result<()> {
        self.wait_for(call, request).map(drop)
    }

    #[inline(always)]
    pub fn receive(&self, call: Call, pattern: Envelope, buffer: Buffer) -> Result<Status> {
        // The first polls keep the lock, and move no task on.
        let polls = if self.pml.is_shared() || self.tasks.has_any() { 0 } else { self.polls };
        let room = buffer.len();
        let reception = self.pml().receive_attended(pattern, buffer, polls)?;
        self.wake_threads();
        match reception {
            Reception::Complete(arrival) => Ok(Status::Received { arrival, room }),
            Reception::Pending(request) => self.wait_for(call, request.into()),
        }
    }

    /// Sends and receives at once. `None` stands for no process.
    #[inline(always)]
    pub fn exchange(
        &self,
        call: Call,
        send: Option<(&Outgoing, &Buffer)>,
        receive: Option<(Envelope, Buffer)>,
    ) -> Result<Status> {
        let receive = match receive {
            Some((pattern, buffer)) => self.start_receive(pattern, buffer)?,
            None => Request::FROM_NOBODY,
        };
        if let Some((outgoing, buffer)) = send
            && let Err(error) = self.send(call, outgoing, buffer)
        {
            return Err(self.abandon(call, receive).err().unwrap_or(error));
        }
        if receive == Request::FROM_NOBODY { Ok(Status::FromNobody) } else { self.wait_for(call, receive) }
    }

    /// Ends a receive whose caller has failed.
    #[cold]
    pub fn abandon(&self, call: Call, receive: Request) -> Result<Status> {
        self.cancel(receive)?;
        self.wait_for(call, receive)
    }

    /// With `None` for `call`, looks once and does not wait.
    #[inline(always)]
    pub fn probe(&self, call: Option<Call>, pattern: Envelope) -> Option<Arrival> {
        self.look(call, pattern, Pml::probe)
    }

    /// As [`probe`](Self::probe), and keeps the message for [`receive_claimed`](Self::receive_claimed).
    #[inline(always)]
    pub fn claim(&self, call: Option<Call>, pattern: Envelope) -> Option<(MessageHandle, Arrival)> {
        self.look(call, pattern, Pml::claim)
    }

    #[inline(always)]
    pub fn receive_claimed(&self, call: Call, message: MessageHandle, buffer: Buffer) -> Result<Status> {
        let arrival = self.pml().take_claimed(message, &buffer);
        match arrival {
            Some(arrival) => Ok(Status::Received { arrival, room: buffer.len() }),
            None => self.wait_for(call, self.start_claimed(message, buffer)?),
        }
    }

    pub fn start_claimed(&self, message: MessageHandle, buffer: Buffer) -> Result<Request> {
        let request = self.pml().receive_claimed(message, buffer)?;
        self.wake_threads();
        Ok(request.into())
    }

    #[inline(always)]
    fn look<T>(
        &self,
        call: Option<Call>,
        pattern: Envelope,
        find: impl Fn(&mut Pml, Envelope) -> Option<T>,
    ) -> Option<T> {
        let Envelope { context, source, tag } = pattern;
        let source =
            if self.is_interposed() { self.decide_probe(call, context, source, tag)? } else { source };
        self.find_message(call, Envelope { context, source, tag }, find)
    }

    #[inline(always)]
    pub(crate) fn find_message<T>(
        &self,
        call: Option<Call>,
        pattern: Envelope,
        find: impl Fn(&mut Pml, Envelope) -> Option<T>,
    ) -> Option<T> {
        // Field by field, since a copy of the whole would wait for the stores before it.
        let Envelope { context, source, tag } = pattern;
        let describe = move |inquiry: &mut Inquiry| {
            let (from, tag, communicator) = self.describe_pattern(Envelope { context, source, tag });
            inquiry.add(|| Some(Awaited::Probe { from, tag, communicator }));
        };
        self.wait_or_test(
            call,
            RequestId::UNEXPECTED,
            describe,
            #[inline(always)]
            move || find(&mut self.pml(), Envelope { context, source, tag }),
        )
    }

    /// Lets buffered sends keep that many bytes. The copies are Limpid's own, so no memory is lent.
    pub fn attach_buffer(&self, bytes: usize) {
        self.pml().attach_buffer(bytes);
    }

    /// Waits for the buffered sends to leave, and allows no more.
    pub fn detach_buffer(&self, call: Call) {
        self.wait(call, |_| (!self.pml().has_buffered_sends()).then_some(()));
        self.attach_buffer(0);
    }
}
