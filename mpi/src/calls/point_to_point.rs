//! Point to point.

use std::sync::{Arc, Mutex};

use limpid::pml::datatype::Buffer;
use limpid::pml::{self, Envelope, Outgoing};
use limpid::point_to_point::Plane;
use limpid::process::Process;
use limpid::request::{self as inner, Status as Ending};

use super::prelude::*;

/// `None` for `MPI_PROC_NULL`.
#[inline(always)]
fn outgoing(mode: Mode, dest: Rank, tag: Tag, comm: &Comm) -> Result<Option<Outgoing>> {
    if tag.0 < 0 {
        return fail!(ERR_TAG, "the tag of a send is {}, but cannot be negative", tag.0);
    }
    if dest.0 as u32 as usize >= comm.remote_size() {
        return if dest == Rank::NULL { Ok(None) } else { no_such("dest", dest, comm) };
    }
    Ok(Some(Outgoing {
        mode,
        ..comm.outgoing(Plane::User, pml::Rank(dest.0 as u32), pml::Tag(tag.0 as u32))?
    }))
}

/// `None` for `MPI_PROC_NULL`.
#[inline(always)]
pub(super) fn pattern(source: Rank, tag: Tag, comm: &Comm) -> Result<Option<Envelope>> {
    const { assert!(Tag::ANY.0 as u32 == pml::Tag::ANY.0) };
    if tag.0 < Tag::ANY.0 {
        return fail!(ERR_TAG, "the tag of a receive is negative, and not MPI_ANY_TAG");
    }
    let source = match source {
        _ if (source.0 as u32 as usize) < comm.remote_size() => pml::Rank(source.0 as u32),
        Rank::ANY => pml::Rank::ANY,
        Rank::NULL => return Ok(None),
        _ => return no_such("source", source, comm),
    };
    Ok(Some(comm.pattern(Plane::User, source, pml::Tag(tag.0 as u32))?))
}

#[inline(always)]
pub(super) fn no_such<T>(name: &'static str, rank: Rank, comm: &Comm) -> Result<T> {
    fail!(ERR_RANK, "{name} is {}, but comm has ranks 0 to {}", rank.0, comm.remote_size() - 1)
}

#[inline(always)]
fn start_send(
    process: &Process,
    outgoing: Option<Outgoing>,
    buffer: &Buffer,
) -> limpid::Result<inner::Request> {
    let Some(outgoing) = outgoing else { return Ok(inner::Request::DONE) };
    process.start_send(&Outgoing { is_unattended: true, ..outgoing }, buffer)
}

#[inline(always)]
fn start_receive(
    process: &Process,
    pattern: Option<Envelope>,
    buffer: Buffer,
) -> limpid::Result<inner::Request> {
    let Some(pattern) = pattern else { return Ok(inner::Request::FROM_NOBODY) };
    process.start_receive(pattern, buffer)
}

#[inline(always)]
pub fn send(
    caller: Caller,
    mode: Mode,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Rank,
    tag: Tag,
    comm: &Comm,
) -> Result {
    buf.with(
        count,
        datatype.of(count, "datatype")?,
        #[inline(always)]
        move |buffer| {
            let Some(outgoing) = outgoing(mode, dest, tag, comm)? else { return Ok(()) };
            Ok(comm.process.send(caller.name(), &outgoing, &buffer)?)
        },
    )
}

#[inline(always)]
pub fn isend(
    mode: Mode,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Rank,
    tag: Tag,
    comm: &Comm,
    request: Out<Handle<Request>>,
) -> Result {
    buf.with(
        count,
        datatype.of(count, "datatype")?,
        #[inline(always)]
        move |buffer| {
            request.set(start_send(&comm.process, outgoing(mode, dest, tag, comm)?, &buffer)?.into())
        },
    )
}

pub fn send_init(
    mode: Mode,
    buf: SendBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Rank,
    tag: Tag,
    comm: &Comm,
    request: Out<Handle<Request>>,
) -> Result {
    let (process, buffer, outgoing) =
        (process()?, buf.message(count, datatype, "datatype")?, outgoing(mode, dest, tag, comm)?);
    request.set(comm.persistent(Arc::new(move || start_send(process, outgoing, &buffer)))?.into())
}

#[inline(always)]
pub fn recv(
    caller: Caller,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    source: Rank,
    tag: Tag,
    comm: &Comm,
    status: StatusOut,
) -> Result {
    buf.with(
        count,
        datatype.of(count, "datatype")?,
        #[inline(always)]
        move |buffer| {
            let Some(pattern) = pattern(source, tag, comm)? else {
                return report(Ending::FromNobody, status);
            };
            report(comm.process.receive(caller.name(), pattern, buffer)?, status)
        },
    )
}

#[inline(always)]
pub fn irecv(
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    source: Rank,
    tag: Tag,
    comm: &Comm,
    request: Out<Handle<Request>>,
) -> Result {
    buf.with(
        count,
        datatype.of(count, "datatype")?,
        #[inline(always)]
        move |buffer| request.set(start_receive(&comm.process, pattern(source, tag, comm)?, buffer)?.into()),
    )
}

pub fn recv_init(
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    source: Rank,
    tag: Tag,
    comm: &Comm,
    request: Out<Handle<Request>>,
) -> Result {
    let (process, buffer, pattern) =
        (process()?, buf.message(count, datatype, "datatype")?, pattern(source, tag, comm)?);
    request.set(comm.persistent(Arc::new(move || start_receive(process, pattern, buffer.clone())))?.into())
}

#[inline(always)]
pub fn sendrecv(
    caller: Caller,
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Handle<Datatype>,
    dest: Rank,
    sendtag: Tag,
    recvbuf: RecvBuffer,
    recvcount: Count,
    recvtype: Handle<Datatype>,
    source: Rank,
    recvtag: Tag,
    comm: &Comm,
    status: StatusOut,
) -> Result {
    let (from, into) = (
        sendbuf.message(sendcount, sendtype, "sendtype")?,
        recvbuf.message(recvcount, recvtype, "recvtype")?,
    );
    Exchange::new(dest, sendtag, source, recvtag, comm)?.run(caller, &from, into, status)
}

pub fn sendrecv_replace(
    caller: Caller,
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Rank,
    sendtag: Tag,
    source: Rank,
    recvtag: Tag,
    comm: &Comm,
    status: StatusOut,
) -> Result {
    let into = buf.message(count, datatype, "datatype")?;
    let (_kept, from) = copy_of(&into);
    Exchange::new(dest, sendtag, source, recvtag, comm)?.run(caller, &from, into, status)
}

pub fn isendrecv(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Handle<Datatype>,
    dest: Rank,
    sendtag: Tag,
    recvbuf: RecvBuffer,
    recvcount: Count,
    recvtype: Handle<Datatype>,
    source: Rank,
    recvtag: Tag,
    comm: &Comm,
    request: Out<Handle<Request>>,
) -> Result {
    let (from, into) = (
        sendbuf.message(sendcount, sendtype, "sendtype")?,
        recvbuf.message(recvcount, recvtype, "recvtype")?,
    );
    request.set(Exchange::new(dest, sendtag, source, recvtag, comm)?.start(comm, (Vec::new(), from), into)?)
}

pub fn isendrecv_replace(
    buf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    dest: Rank,
    sendtag: Tag,
    source: Rank,
    recvtag: Tag,
    comm: &Comm,
    request: Out<Handle<Request>>,
) -> Result {
    let into = buf.message(count, datatype, "datatype")?;
    request.set(Exchange::new(dest, sendtag, source, recvtag, comm)?.start(comm, copy_of(&into), into)?)
}

/// The packed bytes of `buffer`, and a buffer for as long as they are kept.
fn copy_of(buffer: &Buffer) -> (Vec<u8>, Buffer) {
    let mut bytes = buffer.packed();
    // SAFETY: moving the vector does not move its bytes.
    let copy = unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) };
    (bytes, copy)
}

struct Exchange {
    process: &'static Process,
    outgoing: Option<Outgoing>,
    pattern: Option<Envelope>,
}

impl Exchange {
    #[inline(always)]
    fn new(dest: Rank, sendtag: Tag, source: Rank, recvtag: Tag, comm: &Comm) -> Result<Self> {
        let (outgoing, pattern) =
            (outgoing(Mode::Standard, dest, sendtag, comm)?, pattern(source, recvtag, comm)?);
        Ok(Self { process: process()?, outgoing, pattern })
    }

    #[inline(always)]
    fn run(self, caller: Caller, from: &Buffer, into: Buffer, status: StatusOut) -> Result {
        let (send, receive) =
            (self.outgoing.as_ref().map(|outgoing| (outgoing, from)), self.pattern.zip(Some(into)));
        report(self.process.exchange(caller.name(), send, receive)?, status)
    }

    fn start(self, comm: &Comm, (kept, from): (Vec<u8>, Buffer), into: Buffer) -> Result<Handle<Request>> {
        let Self { process, outgoing, pattern } = self;
        let receive = start_receive(process, pattern, into)?;
        let send = start_send(process, outgoing, &from)
            .inspect_err(|_| _ = process.abandon("MPI_Isendrecv", receive))?;
        let both = async move {
            process.finished(send).await?;
            drop(kept);
            process.finished(receive).await
        };
        Ok(comm.own(process.spawn(both)?).into())
    }
}

/// The address and size that the user attached. Only the size matters to the runtime.
static ATTACHED: Mutex<Option<(isize, usize)>> = Mutex::new(None);

pub fn buffer_attach(buffer: RecvBuffer, size: Count) -> Result {
    let (process, mut attached) = (process()?, lock(&ATTACHED));
    if attached.is_some() {
        return fail!(ERR_BUFFER, "a buffer is attached already; call MPI_Buffer_detach first");
    }
    buffer.check(0, size, Handle::new(BYTE.mpich).object("MPI_BYTE")?)?;
    *attached = Some((buffer.address as isize, size));
    process.attach_buffer(size);
    Ok(())
}

pub fn buffer_detach(caller: Caller, buffer_addr: Detached, size: Out<Count>) -> Result {
    process()?.detach_buffer(caller.name());
    let attached = lock(&ATTACHED).take().unwrap_or_default();
    buffer_addr.set(attached.0)?;
    size.set(attached.1)
}
