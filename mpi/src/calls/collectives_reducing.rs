//! Reductions and scans.

use limpid::collective::{Collective, Root};

use super::collectives::arguments::{Role, kernel, operand};
use super::prelude::*;

#[inline(always)]
pub fn reduce(
    caller: Caller,
    sendbuf: SendBuffer,
    recvbuf: RecvBuffer,
    count: Count,
    datatype: Handle<Datatype>,
    op: Handle<Op>,
    root: Rank,
    comm: &Comm,
    form: Form,
) -> Result {
    let role = Role::of(root, comm)?;
    if role.root == Root::Elsewhere {
        let buffer = Default::default();
        return form.run(caller, comm, Collective::Broadcast { buffer, root: role.root });
    }
    let datatype = datatype.object("datatype")?;
    let send = match (role.is_member, role.is_root) {
        (true, true) => operand((sendbuf, recvbuf), count, datatype, comm)?,
        (true, false) => Some(sendbuf.buffer(count, datatype)?),
        (false, _) => None,
    };
    let (receive, kernel) =
        (role.at_root(|| recvbuf.buffer(count, datatype))?, kernel(op.object("op")?, datatype)?);
    form.run(caller, comm, Collective::Reduce { send, receive, kernel, root: role.root })
}

#[inline(always)]
pub fn allreduce(
    caller: Caller,
    sendbuf: SendBuffer,
    recvbuf: RecvBuffer,
    count: Count,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
    form: Form,
) -> Result {
    let (send, receive) =
        (operand((sendbuf, recvbuf), count, datatype, comm)?, recvbuf.buffer(count, datatype)?);
    form.run(caller, comm, Collective::Allreduce { send, receive, kernel: kernel(op, datatype)? })
}

pub fn reduce_scatter(
    caller: Caller,
    sendbuf: SendBuffer,
    recvbuf: RecvBuffer,
    recvcounts: Array<Count>,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
    form: Form,
) -> Result {
    form.run(caller, comm, scattered((sendbuf, recvbuf), recvcounts.read(comm.size())?, datatype, op, comm)?)
}

pub fn reduce_scatter_block(
    caller: Caller,
    sendbuf: SendBuffer,
    recvbuf: RecvBuffer,
    recvcount: Count,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
    form: Form,
) -> Result {
    form.run(caller, comm, scattered((sendbuf, recvbuf), vec![recvcount; comm.size()], datatype, op, comm)?)
}

fn scattered(
    buffers: (SendBuffer, RecvBuffer),
    mut shares: Vec<usize>,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
) -> Result<Collective> {
    let total = shares.iter().copied().fold(0, usize::saturating_add);
    let send = operand(buffers, total, datatype, comm)?;
    let receive =
        buffers.1.buffer(if send.is_some() { shares[comm.rank().index()] } else { total }, datatype)?;
    shares.iter_mut().for_each(|share| *share *= datatype.inner.size());
    Ok(Collective::ReduceScatter { send, receive, shares, kernel: kernel(op, datatype)? })
}

#[inline(always)]
pub fn scan(
    caller: Caller,
    sendbuf: SendBuffer,
    recvbuf: RecvBuffer,
    count: Count,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
    form: Form,
) -> Result {
    form.run(caller, comm, scanned((sendbuf, recvbuf), count, datatype, op, comm, false)?)
}

#[inline(always)]
pub fn exscan(
    caller: Caller,
    sendbuf: SendBuffer,
    recvbuf: RecvBuffer,
    count: Count,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
    form: Form,
) -> Result {
    form.run(caller, comm, scanned((sendbuf, recvbuf), count, datatype, op, comm, true)?)
}

#[inline(always)]
fn scanned(
    buffers: (SendBuffer, RecvBuffer),
    count: Count,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
    is_exclusive: bool,
) -> Result<Collective> {
    comm.ensure_intra()?;
    let send = operand(buffers, count, datatype, comm)?;
    let gets_nothing = is_exclusive && comm.rank().index() == 0 && send.is_some();
    let receive = buffers.1.buffer(if gets_nothing { 0 } else { count }, datatype)?;
    Ok(Collective::Scan { send, receive, kernel: kernel(op, datatype)?, is_exclusive })
}
