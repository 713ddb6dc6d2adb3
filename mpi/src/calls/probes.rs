//! Probes and matched receives.

use limpid::pml::{Arrival, MessageHandle};
use limpid::request::{self as inner, Status as Ending};

use super::point_to_point::pattern;
use super::prelude::*;

fn found(arrival: Arrival) -> Ending {
    Ending::Received { arrival, room: usize::MAX }
}

/// Waits only if it is given a call's name, and says whether there was a message.
#[inline(always)]
fn look(call: Option<&'static str>, source: Rank, tag: Tag, comm: &Comm, status: StatusOut) -> Result<bool> {
    let ending = match pattern(source, tag, comm)? {
        Some(pattern) => comm.process.probe(call, pattern).map(found),
        None => Some(Ending::FromNobody),
    };
    let Some(ending) = ending else { return Ok(false) };
    report(ending, status).map(|()| true)
}

pub fn probe(caller: Caller, source: Rank, tag: Tag, comm: &Comm, status: StatusOut) -> Result {
    look(Some(caller.name()), source, tag, comm, status).map(drop)
}

#[inline(always)]
pub fn iprobe(source: Rank, tag: Tag, comm: &Comm, flag: Out<bool>, status: StatusOut) -> Result {
    flag.set(look(None, source, tag, comm, status)?)
}

#[inline(always)]
fn claim(
    call: Option<&'static str>,
    source: Rank,
    tag: Tag,
    comm: &Comm,
    message: Out<Handle<Message>>,
    status: StatusOut,
) -> Result<bool> {
    let (handle, ending) = match pattern(source, tag, comm)?.map(|pattern| comm.process.claim(call, pattern))
    {
        Some(Some((claimed, arrival))) => (Handle::insert(Message(Some(claimed)))?, found(arrival)),
        Some(None) => return message.set(Handle::NULL).map(|()| false),
        None => (Handle::new(MESSAGE_NO_PROC.mpich), Ending::FromNobody),
    };
    message.set(handle)?;
    report(ending, status).map(|()| true)
}

#[inline(always)]
pub fn mprobe(
    caller: Caller,
    source: Rank,
    tag: Tag,
    comm: &Comm,
    message: Out<Handle<Message>>,
    status: StatusOut,
) -> Result {
    claim(Some(caller.name()), source, tag, comm, message, status).map(drop)
}

#[inline(always)]
pub fn improbe(
    source: Rank,
    tag: Tag,
    comm: &Comm,
    flag: Out<bool>,
    message: Out<Handle<Message>>,
    status: StatusOut,
) -> Result {
    flag.set(claim(None, source, tag, comm, message, status)?)
}

/// Uses up the handle once `receive` has its message. `None` for `MPI_MESSAGE_NO_PROC`.
#[inline(always)]
fn take<T>(
    message: InOut<Handle<Message>>,
    receive: impl FnOnce(MessageHandle) -> limpid::Result<T>,
) -> Result<Option<T>> {
    let handle = message.get()?;
    let received = match handle.object("message")?.0 {
        Some(claimed) => Some(receive(claimed)?),
        None => None,
    };
    handle.remove();
    message.set(Handle::NULL).map(|()| received)
}

#[inline(always)]
pub fn mrecv(
    caller: Caller,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    message: InOut<Handle<Message>>,
    status: StatusOut,
) -> Result {
    let (process, buffer) = (process()?, buf.message(count, datatype, "datatype")?);
    let ending = take(
        message,
        #[inline(always)]
        |claimed| process.receive_claimed(caller.name(), claimed, buffer),
    )?;
    report(ending.unwrap_or(Ending::FromNobody), status)
}

pub fn imrecv(
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    message: InOut<Handle<Message>>,
    request: Out<Handle<Request>>,
) -> Result {
    let (process, buffer) = (process()?, buf.message(count, datatype, "datatype")?);
    let started = take(message, |claimed| process.start_claimed(claimed, buffer))?;
    request.set(started.unwrap_or(inner::Request::FROM_NOBODY).into())
}
