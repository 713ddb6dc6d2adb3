//! Collectives.

pub(super) mod arguments;

use arguments::{End, Role};
use limpid::collective::Collective;

use super::prelude::*;

#[inline(always)]
pub fn barrier(caller: Caller, comm: &Comm, form: Form) -> Result {
    form.run(caller, comm, Collective::Barrier)
}

#[inline(always)]
pub fn bcast(
    caller: Caller,
    buffer: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    root: Rank,
    comm: &Comm,
    form: Form,
) -> Result {
    let role = Role::of(root, comm)?;
    let buffer = match role.is_root || role.is_member {
        true => buffer.message(count, datatype, "datatype")?,
        false => Default::default(),
    };
    form.run(caller, comm, Collective::Broadcast { buffer, root: role.root })
}

#[inline(always)]
pub fn gather(
    caller: Caller,
    sendbuf: SendBuffer,
    sendcount: Stride,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcount: Stride,
    recvtype: Handle<Datatype>,
    root: Rank,
    comm: &Comm,
    form: Form,
) -> Result {
    let role = Role::of(root, comm)?;
    let send = role.own(End::send(sendbuf), sendcount, sendtype)?;
    let receive = role.at_root(|| End::receive(recvbuf).regular(comm.remote_size(), recvcount, recvtype))?;
    form.run(caller, comm, Collective::Gather { send, receive, root: role.root, is_uniform: true })
}

#[inline(always)]
pub fn gatherv(
    caller: Caller,
    sendbuf: SendBuffer,
    sendcount: Stride,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcounts: Array<Count>,
    displs: Array<Displacement>,
    recvtype: Handle<Datatype>,
    root: Rank,
    comm: &Comm,
    form: Form,
) -> Result {
    let role = Role::of(root, comm)?;
    let send = role.own(End::send(sendbuf), sendcount, sendtype)?;
    let receive =
        role.at_root(|| End::receive(recvbuf).varying(comm.remote_size(), recvcounts, displs, recvtype))?;
    form.run(caller, comm, Collective::Gather { send, receive, root: role.root, is_uniform: false })
}

#[inline(always)]
pub fn scatter(
    caller: Caller,
    sendbuf: SendBuffer,
    sendcount: Stride,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcount: Stride,
    recvtype: Handle<Datatype>,
    root: Rank,
    comm: &Comm,
    form: Form,
) -> Result {
    let role = Role::of(root, comm)?;
    let send = role.at_root(|| End::send(sendbuf).regular(comm.remote_size(), sendcount, sendtype))?;
    let receive = role.own(End::receive(recvbuf), recvcount, recvtype)?;
    form.run(caller, comm, Collective::Scatter { send, receive, root: role.root, is_uniform: true })
}

#[inline(always)]
pub fn scatterv(
    caller: Caller,
    sendbuf: SendBuffer,
    sendcounts: Array<Count>,
    displs: Array<Displacement>,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcount: Stride,
    recvtype: Handle<Datatype>,
    root: Rank,
    comm: &Comm,
    form: Form,
) -> Result {
    let role = Role::of(root, comm)?;
    let send =
        role.at_root(|| End::send(sendbuf).varying(comm.remote_size(), sendcounts, displs, sendtype))?;
    let receive = role.own(End::receive(recvbuf), recvcount, recvtype)?;
    form.run(caller, comm, Collective::Scatter { send, receive, root: role.root, is_uniform: false })
}

#[inline(always)]
pub fn allgather(
    caller: Caller,
    sendbuf: SendBuffer,
    sendcount: Stride,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcount: Stride,
    recvtype: Handle<Datatype>,
    comm: &Comm,
    form: Form,
) -> Result {
    let send = End::send(sendbuf).unless_in_place(!comm.is_inter(), |end| end.buffer(sendcount, sendtype))?;
    let receive = End::receive(recvbuf).regular(comm.remote_size(), recvcount, recvtype)?;
    form.run(caller, comm, Collective::Allgather { send, receive })
}

#[inline(always)]
pub fn allgatherv(
    caller: Caller,
    sendbuf: SendBuffer,
    sendcount: Stride,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcounts: Array<Count>,
    displs: Array<Displacement>,
    recvtype: Handle<Datatype>,
    comm: &Comm,
    form: Form,
) -> Result {
    let send = End::send(sendbuf).unless_in_place(!comm.is_inter(), |end| end.buffer(sendcount, sendtype))?;
    let receive = End::receive(recvbuf).varying(comm.remote_size(), recvcounts, displs, recvtype)?;
    form.run(caller, comm, Collective::Allgather { send, receive })
}

#[inline(always)]
pub fn alltoall(
    caller: Caller,
    sendbuf: SendBuffer,
    sendcount: Stride,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcount: Stride,
    recvtype: Handle<Datatype>,
    comm: &Comm,
    form: Form,
) -> Result {
    let has_bytes = || sendcount.min(recvcount) > 0 && sendtype.find().is_some_and(|it| it.inner.size() > 0);
    if sendbuf.address == recvbuf.address && sendtype == recvtype && has_bytes() {
        return fail!(ERR_BUFFER, "sendbuf and recvbuf are the same memory; give MPI_IN_PLACE as sendbuf");
    }
    let send = End::send(sendbuf)
        .unless_in_place(!comm.is_inter(), |end| end.regular(comm.remote_size(), sendcount, sendtype))?;
    let receive = End::receive(recvbuf).regular(comm.remote_size(), recvcount, recvtype)?;
    form.run(caller, comm, Collective::Alltoall { send, receive })
}

#[inline(always)]
pub fn alltoallv(
    caller: Caller,
    sendbuf: SendBuffer,
    sendcounts: Array<Count>,
    sdispls: Array<Displacement>,
    sendtype: Handle<Datatype>,
    recvbuf: RecvBuffer,
    recvcounts: Array<Count>,
    rdispls: Array<Displacement>,
    recvtype: Handle<Datatype>,
    comm: &Comm,
    form: Form,
) -> Result {
    let send = End::send(sendbuf).unless_in_place(
        !comm.is_inter(),
        #[inline(always)]
        |end| end.varying(comm.remote_size(), sendcounts, sdispls, sendtype),
    )?;
    let receive = End::receive(recvbuf).varying(comm.remote_size(), recvcounts, rdispls, recvtype)?;
    form.run(caller, comm, Collective::Alltoall { send, receive })
}

pub fn alltoallw(
    caller: Caller,
    sendbuf: SendBuffer,
    sendcounts: Array<Count>,
    sdispls: Array<Displacement>,
    sendtypes: Array<Handle<Datatype>>,
    recvbuf: RecvBuffer,
    recvcounts: Array<Count>,
    rdispls: Array<Displacement>,
    recvtypes: Array<Handle<Datatype>>,
    comm: &Comm,
    form: Form,
) -> Result {
    let send = End::send(sendbuf).unless_in_place(!comm.is_inter(), |end| {
        end.typed(comm.remote_size(), sendcounts, sdispls, sendtypes)
    })?;
    let receive = End::receive(recvbuf).typed(comm.remote_size(), recvcounts, rdispls, recvtypes)?;
    form.run(caller, comm, Collective::Alltoall { send, receive })
}
