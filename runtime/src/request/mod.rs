//! Requests of every kind behind one small handle: messages, tasks, and persistent operations.

mod operations;

use limpid_pml::{Arrival, Completion, Context, Pending, RequestId};
use limpid_telemetry::Awaited;

use self::operations::Operation;
pub(crate) use self::operations::Operations;
pub use self::operations::{Standing, Starter};
use crate::error::fits;
use crate::process::Process;
use crate::wait::{Call, Inquiry};
use crate::{Error, Result};

/// An operation that has been started, or a persistent one. It fits the index of an MPICH handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request(u32);

/// How a request ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    /// There is nothing to tell, as of a send or a collective.
    #[default]
    Empty,
    /// `room` is the size of the buffer. See [`Status::check`].
    Received {
        arrival: Arrival,
        room: usize,
    },
    FromNobody,
    Cancelled,
}

impl Status {
    /// Fails if the message was longer than its buffer.
    #[inline]
    pub fn check(self) -> Result<Self> {
        match self {
            Self::Received { arrival, room } => fits(arrival.len, room).map(|()| self),
            _ => Ok(self),
        }
    }
}

impl From<Completion> for Status {
    #[inline]
    fn from(completion: Completion) -> Self {
        match completion {
            Completion::Sent => Self::Empty,
            Completion::Received { arrival, room } => Self::Received { arrival, room },
            Completion::Cancelled => Self::Cancelled,
        }
    }
}

impl Request {
    /// Complete from the start, like a send that left inline. It holds nothing, so any number may exist.
    pub const DONE: Self = Self(RequestId::BITS_LIMIT);
    /// A receive from no process.
    pub const FROM_NOBODY: Self = Self(RequestId::BITS_LIMIT + 1);
    const FIRST_OPERATION: u32 = RequestId::BITS_LIMIT + 2;
    pub const BITS_LIMIT: u32 = 1 << 26;

    #[inline]
    pub const fn bits(self) -> u32 {
        self.0
    }

    #[inline]
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    /// The PML's request, if this is one.
    #[inline]
    pub fn message(self) -> Option<RequestId> {
        (self.0 < RequestId::BITS_LIMIT).then_some(RequestId::from_bits(self.0))
    }

    #[inline(always)]
    fn finish_plain(self, finish: impl FnOnce(RequestId) -> Option<(Arrival, usize)>) -> Option<Status> {
        if self == Self::DONE {
            return Some(Status::Empty);
        }
        finish(RequestId::from_bits(self.0)).map(|(arrival, room)| Status::Received { arrival, room })
    }
}

impl From<RequestId> for Request {
    #[inline]
    fn from(id: RequestId) -> Self {
        Self(id.bits())
    }
}

const UNKNOWN: Error = Error::Request("the request is not in progress; it may have been completed or freed");

#[cold]
fn unknown() -> Result<Status> {
    Err(UNKNOWN)
}

impl Process {
    /// Whether [`finish`](Self::finish) would give a result. Makes no progress.
    #[inline(always)]
    pub fn has_ended(&self, request: Request) -> bool {
        match request.message() {
            Some(id) => self.pml().has_ended(id),
            None => request.0 < Request::FIRST_OPERATION || self.has_operation_ended(request),
        }
    }

    #[inline(never)]
    fn has_operation_ended(&self, request: Request) -> bool {
        let inner = match self.operations.lock().get(request) {
            Some(Operation::Open { .. }) => return false,
            Some(&mut Operation::Persistent { active: Some(inner), .. }) => inner,
            _ => return true,
        };
        self.has_ended(inner)
    }

    /// The status of a request that has ended, which stays as it is. A failure shows only in `finish`.
    pub fn peek(&self, request: Request) -> Option<Status> {
        let Some(request) = self.active(request) else { return Some(Status::Empty) };
        if let Some(id) = request.message() {
            return self.pml().completion(id).map(Status::from);
        }
        match self.operations.lock().get(request) {
            Some(Operation::Open { .. }) => None,
            Some(Operation::Complete(Ok(status))) => Some(*status),
            _ if request == Request::FROM_NOBODY => Some(Status::FromNobody),
            _ => Some(Status::Empty),
        }
    }

    /// The two commonest cases of [`finish`](Self::finish): a send that left inline, and a receive that has its whole
    /// message. Any other request is left as it is.
    #[inline(always)]
    pub fn finish_plain(&self, request: Request) -> Option<Status> {
        request.finish_plain(|id| self.pml().finish_received(id))
    }

    /// As [`finish_plain`](Self::finish_plain), for several requests. It holds the PML until it is dropped.
    #[inline(always)]
    pub fn plain_finisher(&self) -> impl FnMut(Request) -> Option<Status> {
        let mut pml = self.pml();
        #[inline(always)]
        move |request| request.finish_plain(|id| pml.finish_received(id))
    }

    /// As [`finish_plain`](Self::finish_plain), for the current start of a persistent request.
    #[inline(always)]
    pub fn finish_plain_start(&self, request: Request) -> Option<Status> {
        let status = self.finish_plain(self.active(request).filter(|&started| started != request)?)?;
        self.set_active(request, None);
        Some(status)
    }

    /// If the request has ended, releases it, or makes a persistent one inactive. Makes no progress.
    #[inline(always)]
    pub fn finish(&self, request: Request) -> Option<Result<Status>> {
        self.finish_plain(request).map(Ok).or_else(|| self.finish_other(request))
    }

    #[inline(never)]
    fn finish_other(&self, request: Request) -> Option<Result<Status>> {
        if let Some(id) = request.message() {
            let mut pml = self.pml();
            return pml.has_ended(id).then(|| pml.finish(id).map(Status::from).ok_or(UNKNOWN));
        }
        let mut operations = self.operations.lock();
        let inner = match operations.get(request) {
            None if request == Request::FROM_NOBODY => return Some(Ok(Status::FromNobody)),
            Some(Operation::Open { is_detached: false }) => return None,
            Some(Operation::Persistent { active: None, .. }) => return Some(Ok(Status::Empty)),
            Some(&mut Operation::Persistent { active: Some(inner), .. }) => inner,
            Some(Operation::Complete(_)) => {
                let Some(Operation::Complete(outcome)) = operations.remove(request) else { unreachable!() };
                return Some(outcome);
            }
            _ => return Some(Err(UNKNOWN)),
        };
        drop(operations);
        let outcome = self.finish(inner)?;
        self.set_active(request, None);
        Some(outcome)
    }

    /// Fails for a request that has been finished or freed.
    pub fn ensure_live(&self, request: Request) -> Result<()> {
        let is_live = match request.message() {
            Some(id) => self.pml().is_live(id),
            None => request.0 < Request::FIRST_OPERATION || self.operations.lock().get(request).is_some(),
        };
        is_live.ok_or(UNKNOWN)
    }

    /// Gives up a request. What is in progress goes on.
    pub fn free(&self, request: Request) -> Result<()> {
        self.halt_if_stopped();
        self.ensure_live(request)?;
        if let Some(id) = request.message() {
            self.pml().detach(id);
            return Ok(());
        }
        let mut operations = self.operations.lock();
        if let Some(Operation::Open { is_detached }) = operations.get(request) {
            *is_detached = true;
            return Ok(());
        }
        let removed = operations.remove(request);
        drop(operations);
        match removed {
            Some(Operation::Persistent { active: Some(inner), .. }) => self.free(inner),
            _ => Ok(()),
        }
    }

    /// Cancels a message that has not matched. Any other request goes on.
    #[inline(always)]
    pub fn cancel(&self, request: Request) -> Result<()> {
        if let Some(id) = self.active(request).and_then(Request::message) {
            self.pml().cancel(id)?;
            self.stepped();
            // A rank answers itself at once, which programs count on.
            let awaits_me =
                || matches!(self.pml().pending(id), Some(Pending::Send { peer, .. }) if peer == self.job.me);
            while id.is_send() && awaits_me() && self.progress() {}
            // A program may poll with receives that it cancels, and so never wait.
            if !id.is_send() && !self.pml().is_idle() {
                self.progress();
            }
        }
        Ok(())
    }

    /// Waits for a request and finishes it.
    #[inline(always)]
    pub fn wait_for(&self, call: Call, request: Request) -> Result<Status> {
        self.wait_until_ended(call, request);
        self.finish(request).unwrap_or_else(unknown)
    }

    /// As [`wait_for`](Self::wait_for), for a caller that goes on to wait for others, and so wants all that comes.
    #[inline(always)]
    pub(crate) fn finish_among_others(&self, call: Call, request: Request) -> Result<Status> {
        if let Some(status) = self.finish_plain(request) {
            return Ok(status);
        }
        self.wait_for_first(call, [request].into_iter());
        self.finish_other(request).unwrap_or_else(unknown)
    }

    #[inline(always)]
    pub fn wait_until_ended(&self, call: Call, request: Request) {
        self.wait_toward(
            call,
            request.message().unwrap_or(RequestId::NONE),
            #[inline(always)]
            move |inquiry| {
                if let Some(inquiry) = inquiry {
                    self.inquire(request, inquiry);
                }
                self.has_ended(request).then_some(())
            },
        );
    }

    /// The future of [`wait_for`](Self::wait_for).
    #[inline]
    pub fn finished(&self, request: Request) -> impl Future<Output = Result<Status>> {
        self.until(move |inquiry| {
            if let Some(inquiry) = inquiry {
                self.inquire(request, inquiry);
            }
            self.finish(request)
        })
    }

    /// Waits until the first of `requests` has ended, for a caller that goes on to wait for the others.
    #[inline]
    pub fn wait_for_first(&self, call: Call, requests: impl Iterator<Item = Request> + Clone) {
        let Some(first) = requests.clone().next() else { return };
        self.wait(call, |inquiry| {
            if let Some(inquiry) = inquiry {
                requests.clone().for_each(|request| self.inquire(request, inquiry));
            }
            self.has_ended(first).then_some(())
        });
    }

    /// The wait of a collective for the earlier ones of its communicator.
    pub(crate) fn describe_turn(&self, context: Context) -> Awaited {
        Awaited::Collective { communicator: self.describe_context(context), peers: Vec::new() }
    }

    /// Adds what `request` waits for, if anything, to an inquiry.
    #[cold]
    pub fn inquire(&self, request: Request, inquiry: &mut Inquiry) {
        let Some(request) = self.active(request).filter(|&request| !self.has_ended(request)) else { return };
        let Some(id) = request.message() else {
            // Its task must be searched for, which a full inquiry can do without.
            if inquiry.is_full() {
                inquiry.omitted += 1;
            } else if !self.inquire_of_task(request, inquiry)
                && !self.has_ended(request)
                && let Some(context) = self.standing(request).communicator
            {
                inquiry.add(|| Some(self.describe_turn(context)));
            }
            return;
        };
        let Some(pending) = self.pml().pending(id) else { return };
        inquiry.add(|| {
            Some(match pending {
                Pending::Receive { pattern } => self.describe_receive(pattern),
                Pending::Transfer { peer } => Awaited::Transfer { peer: peer.0 },
                Pending::Send { peer, envelope, state } => self.describe_send(peer, envelope, state),
            })
        });
    }
}
