//! Requests and matched messages.

use std::mem::transmute;
use std::sync::atomic::{AtomicU8, Ordering};

use limpid::pml::MessageHandle;
use limpid::process::Process;
use limpid::request::{self as inner, Status as Ending};

use super::{Comm, Handle, MADE, Object, object};
use crate::argument::{Binding, Callback, Caller, Rank, SharedAttribute, Status, StatusOut, Tag};
use crate::constant::*;
use crate::error::{Error, Result, fail};

/// The runtime's requests are small numbers, which fit in a handle and need no table. Only a
/// generalized request has an object here.
pub struct Request {
    pub inner: inner::Request,
    pub query: Callback,
    pub free: Callback,
    pub cancel: Callback,
    pub state: SharedAttribute,
    pub creator: Caller,
    /// How many of `MPI_Grequest_complete` and `MPI_Request_free` have been called.
    pub released: AtomicU8,
}

object!(Request, REQUEST_NULL, ERR_REQUEST, |_| None);

/// The handle of the runtime's first request. No kind of object has these top bits.
const FIRST: u32 = (MADE | 0x3c00_0000) as u32;

impl From<inner::Request> for Handle<Request> {
    #[inline(always)]
    fn from(request: inner::Request) -> Self {
        Self::new((FIRST | request.bits()) as i32)
    }
}

impl Handle<Request> {
    /// The runtime's request, unless the handle is null, generalized or bad.
    #[inline(always)]
    pub fn plain(self) -> Option<inner::Request> {
        (self.number() as u32).checked_sub(FIRST).map(inner::Request::from_bits)
    }

    /// The runtime's request, or an error about the argument `name`.
    #[inline(always)]
    pub fn inner(self, name: &'static str) -> Result<inner::Request> {
        self.plain().map_or_else(|| Ok(self.object(name)?.inner), Ok)
    }

    /// The runtime's request, unless the handle is null or inactive.
    pub fn active(self, process: &Process, name: &'static str) -> Result<Option<inner::Request>> {
        if self == Self::NULL {
            return Ok(None);
        }
        Ok(Some(self.inner(name)?).filter(|&request| process.active(request).is_some()))
    }
}

/// Writes how a request ended, and fails if its message was too long.
#[inline(always)]
pub fn report(ending: Ending, status: StatusOut) -> Result {
    match ending {
        Ending::Received { arrival, room } => {
            let (source, tag, sent) = (arrival.envelope.source.0, arrival.envelope.tag.0, arrival.len);
            let bytes = sent.min(room);
            status.set(Status { source: Rank(source as i32), tag: Tag(tag as i32), bytes, cancelled: false });
            if sent > room {
                let error: Result = fail!(
                    ERR_TRUNCATE,
                    "rank {source} sent {sent} bytes with tag {tag}, but the count allows only {room}"
                );
                return error.map_err(|error| Comm::blame(error, arrival.envelope.context));
            }
        }
        Ending::Empty => status.set(Status::EMPTY),
        Ending::FromNobody => status.set(Status::FROM_NOBODY),
        Ending::Cancelled => status.set(Status { cancelled: true, ..Status::EMPTY }),
    }
    Ok(())
}

impl Request {
    /// Calls one of the user's functions, which takes the state and perhaps `argument`.
    fn call(&self, function: Callback, argument: Option<isize>, name: &str) -> Result {
        let mut code = 0;
        // SAFETY: the user gave a function of the type that the language prescribes.
        unsafe {
            match (self.creator.binding, argument) {
                _ if function == 0 => {}
                (Binding::Fortran, None) => {
                    transmute::<isize, unsafe extern "C" fn(isize, &mut i32)>(function)(
                        self.state, &mut code,
                    );
                }
                (Binding::Fortran, Some(argument)) => {
                    type Function = unsafe extern "C" fn(isize, isize, &mut i32);
                    transmute::<isize, Function>(function)(self.state, argument, &mut code);
                }
                (_, None) => {
                    code = transmute::<isize, unsafe extern "C" fn(isize) -> i32>(function)(self.state)
                }
                (_, Some(argument)) => {
                    code = transmute::<isize, unsafe extern "C" fn(isize, isize) -> i32>(function)(
                        self.state, argument,
                    );
                }
            }
        }
        Error::check(code, name)
    }

    pub fn query(&self, status: StatusOut) -> Result {
        StatusOut::within(&mut [0; 8], self.creator, |own| {
            own.set(Status::EMPTY);
            self.call(self.query, Some(own.address() as isize), "query_fn")?;
            own.get().map(|queried| status.set(queried))
        })
    }

    pub fn cancel(&self, is_complete: bool) -> Result {
        let flag = i32::from(is_complete);
        let argument =
            if self.creator.binding == Binding::Fortran { &raw const flag as isize } else { flag as isize };
        self.call(self.cancel, Some(argument), "cancel_fn")
    }

    /// Notes that the user has completed the request, or has let go of it. The second of those frees it.
    pub fn release(handle: Handle<Self>) -> Result {
        if handle.object("request")?.released.fetch_add(1, Ordering::AcqRel) == 0 {
            return Ok(());
        }
        Self::table()
            .remove(handle.number())
            .map_or(Ok(()), |request| request.call(request.free, None, "free_fn"))
    }
}

/// What a matched probe has taken: nothing, if it came from `MPI_PROC_NULL`.
pub struct Message(pub Option<MessageHandle>);

// MPICH gives messages and requests one null handle, and their tables then overlap harmlessly.
object!(Message, MESSAGE_NULL, ERR_REQUEST, |number| (number == MESSAGE_NO_PROC.mpich)
    .then_some(&Message(None)));
