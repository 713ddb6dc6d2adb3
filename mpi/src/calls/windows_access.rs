//! One-sided access.

use limpid::pml::datatype::Buffer;
use limpid::reduction;
use limpid::request::Request as Started;
use limpid::window::{Action, Operation};

use super::prelude::*;

/// The memory that a call names at its target: the rank, the displacement, the count and the datatype.
#[derive(Clone, Copy)]
struct Target<'a>(Rank, Aint, Count, &'a Datatype);

/// The request of a call whose name starts with `MPI_R`.
type Wanted = Option<Out<Handle<Request>>>;

#[inline(always)]
fn perform(caller: Caller, action: Action<'_>, target: Target<'_>, win: &Win, request: Wanted) -> Result {
    let Target(rank, displacement, count, datatype) = target;
    if !datatype.is_committed() {
        return fail!(ERR_TYPE, "target_datatype is not committed; call MPI_Type_commit");
    }
    let (datatype, wants_request) = (&datatype.inner, request.is_some());
    let operation = Operation { action, rank: rank.into(), displacement, count, datatype, wants_request };
    let started = if rank == Rank::NULL { Started::DONE } else { win.perform_in(caller.name(), operation)? };
    request.map_or(Ok(()), |request| request.set(started.into()))
}

/// A put if it `IS_PUT`, and otherwise a get, with no request.
#[inline(always)]
fn copy<const IS_PUT: bool>(
    caller: Caller,
    (address, count, datatype): (SendBuffer, Count, &Datatype),
    target: Target<'_>,
    win: &Win,
) -> Result {
    let Target(rank, displacement, target_count, target_datatype) = target;
    if count == target_count
        && std::ptr::eq(datatype, target_datatype)
        && let Some(origin) = address.plain(count, datatype)
        && win.copy_plain::<IS_PUT>(rank.into(), displacement, &origin)
    {
        return Ok(());
    }
    let origin = address.buffer(count, datatype)?;
    perform(caller, if IS_PUT { Action::Put(&origin) } else { Action::Get(&origin) }, target, win, None)
}

/// With `MPI_NO_OP` the origin's arguments are ignored, and may be null.
#[inline(never)]
fn combine(
    caller: Caller,
    (address, count, datatype): (SendBuffer, Count, Handle<Datatype>),
    result: Option<Buffer>,
    target: Target<'_>,
    op: &Op,
    win: &Win,
    request: Wanted,
) -> Result {
    let op = &*op.on(target.3);
    let operand = match op {
        reduction::Op::NoOp => Buffer::default(),
        _ => address.buffer(count, datatype.object("origin_datatype")?)?,
    };
    perform(
        caller,
        Action::Accumulate { op, operand: &operand, result: result.as_ref() },
        target,
        win,
        request,
    )
}

/// The commonest case of [`combine`], with `origin` of the target's count and type. Says whether it was that.
#[inline(always)]
fn combine_plain(
    origin: SendBuffer,
    result: Option<RecvBuffer>,
    target: Target<'_>,
    op: &Op,
    win: &Win,
) -> bool {
    let Target(rank, displacement, count, datatype) = target;
    let (Op::Predefined(op), Some(element), Some(operand)) =
        (op, datatype.inner.as_predefined(), origin.plain(count, datatype))
    else {
        return false;
    };
    let (place, into) = ((rank.into(), displacement, operand.len()), result.map(|result| result.address));
    result.is_none_or(|result| result.plain(count, datatype).is_some())
        // SAFETY: the caller of the MPI function vouches for both buffers, which are plain.
        && unsafe { win.accumulate_plain(place, (op, element), origin.address, into) }
}

#[inline(always)]
pub fn put(
    caller: Caller,
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: &Datatype,
    target_rank: Rank,
    target_disp: Aint,
    target_count: Count,
    target_datatype: &Datatype,
    win: &Win,
) -> Result {
    let target = Target(target_rank, target_disp, target_count, target_datatype);
    copy::<true>(caller, (origin_addr, origin_count, origin_datatype), target, win)
}

pub fn rput(
    caller: Caller,
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: &Datatype,
    target_rank: Rank,
    target_disp: Aint,
    target_count: Count,
    target_datatype: &Datatype,
    win: &Win,
    request: Out<Handle<Request>>,
) -> Result {
    let target = Target(target_rank, target_disp, target_count, target_datatype);
    perform(
        caller,
        Action::Put(&origin_addr.buffer(origin_count, origin_datatype)?),
        target,
        win,
        Some(request),
    )
}

#[inline(always)]
pub fn get(
    caller: Caller,
    origin_addr: RecvBuffer,
    origin_count: Count,
    origin_datatype: &Datatype,
    target_rank: Rank,
    target_disp: Aint,
    target_count: Count,
    target_datatype: &Datatype,
    win: &Win,
) -> Result {
    let target = Target(target_rank, target_disp, target_count, target_datatype);
    copy::<false>(caller, (origin_addr, origin_count, origin_datatype), target, win)
}

pub fn rget(
    caller: Caller,
    origin_addr: RecvBuffer,
    origin_count: Count,
    origin_datatype: &Datatype,
    target_rank: Rank,
    target_disp: Aint,
    target_count: Count,
    target_datatype: &Datatype,
    win: &Win,
    request: Out<Handle<Request>>,
) -> Result {
    let target = Target(target_rank, target_disp, target_count, target_datatype);
    perform(
        caller,
        Action::Get(&origin_addr.buffer(origin_count, origin_datatype)?),
        target,
        win,
        Some(request),
    )
}

#[inline(always)]
pub fn accumulate(
    caller: Caller,
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: Handle<Datatype>,
    target_rank: Rank,
    target_disp: Aint,
    target_count: Count,
    target_datatype: &Datatype,
    op: &Op,
    win: &Win,
) -> Result {
    let target = Target(target_rank, target_disp, target_count, target_datatype);
    let is_alike = origin_datatype == target_datatype.handle && origin_count == target_count;
    if is_alike && combine_plain(origin_addr, None, target, op, win) {
        return Ok(());
    }
    combine(caller, (origin_addr, origin_count, origin_datatype), None, target, op, win, None)
}

pub fn raccumulate(
    caller: Caller,
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: Handle<Datatype>,
    target_rank: Rank,
    target_disp: Aint,
    target_count: Count,
    target_datatype: &Datatype,
    op: &Op,
    win: &Win,
    request: Out<Handle<Request>>,
) -> Result {
    let target = Target(target_rank, target_disp, target_count, target_datatype);
    combine(caller, (origin_addr, origin_count, origin_datatype), None, target, op, win, Some(request))
}

pub fn get_accumulate(
    caller: Caller,
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: Handle<Datatype>,
    result_addr: RecvBuffer,
    result_count: Count,
    result_datatype: &Datatype,
    target_rank: Rank,
    target_disp: Aint,
    target_count: Count,
    target_datatype: &Datatype,
    op: &Op,
    win: &Win,
) -> Result {
    let target = Target(target_rank, target_disp, target_count, target_datatype);
    let result = Some(result_addr.buffer(result_count, result_datatype)?);
    combine(caller, (origin_addr, origin_count, origin_datatype), result, target, op, win, None)
}

pub fn rget_accumulate(
    caller: Caller,
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: Handle<Datatype>,
    result_addr: RecvBuffer,
    result_count: Count,
    result_datatype: &Datatype,
    target_rank: Rank,
    target_disp: Aint,
    target_count: Count,
    target_datatype: &Datatype,
    op: &Op,
    win: &Win,
    request: Out<Handle<Request>>,
) -> Result {
    let target = Target(target_rank, target_disp, target_count, target_datatype);
    let result = Some(result_addr.buffer(result_count, result_datatype)?);
    combine(caller, (origin_addr, origin_count, origin_datatype), result, target, op, win, Some(request))
}

#[inline(always)]
pub fn fetch_and_op(
    caller: Caller,
    origin_addr: SendBuffer,
    result_addr: RecvBuffer,
    datatype: &Datatype,
    target_rank: Rank,
    target_disp: Aint,
    op: &Op,
    win: &Win,
) -> Result {
    let target = Target(target_rank, target_disp, 1, datatype);
    if combine_plain(origin_addr, Some(result_addr), target, op, win) {
        return Ok(());
    }
    let result = result_addr.buffer(1, datatype)?;
    combine(caller, (origin_addr, 1, datatype.handle), Some(result), target, op, win, None)
}

pub fn compare_and_swap(
    caller: Caller,
    origin_addr: SendBuffer,
    compare_addr: SendBuffer,
    result_addr: RecvBuffer,
    datatype: &Datatype,
    target_rank: Rank,
    target_disp: Aint,
    win: &Win,
) -> Result {
    let (new, expected) = (&origin_addr.buffer(1, datatype)?, &compare_addr.buffer(1, datatype)?);
    let action = Action::CompareSwap { new, expected, result: &result_addr.buffer(1, datatype)? };
    perform(caller, action, Target(target_rank, target_disp, 1, datatype), win, None)
}
