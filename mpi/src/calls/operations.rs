//! Reduction operations.

use std::mem::ManuallyDrop;

use super::prelude::*;
use crate::error::out_of_line;

pub fn op_create(caller: Caller, user_fn: UserFunction, commute: bool, op: Out<Handle<Op>>) -> Result {
    if user_fn == 0 {
        return fail!(ERR_ARG, "user_fn is a null pointer");
    }
    op.set(Handle::insert(Op::User { function: user_fn, commutative: commute, creator: caller })?)
}

pub fn op_free(op: InOut<Handle<Op>>) -> Result {
    op.free().map(drop)
}

pub fn op_commutative(op: &Op, commute: Out<bool>) -> Result {
    commute.set(op.is_commutative())
}

#[inline(always)]
pub fn reduce_local(
    inbuf: SendBuffer,
    inoutbuf: RecvBuffer,
    count: Count,
    datatype: &Datatype,
    op: &Op,
) -> Result {
    let plain_len = |at: RecvBuffer| at.plain(count, datatype).map(|buffer| ManuallyDrop::new(buffer).len());
    if let Op::Predefined(op) = op
        && let Some(len) = plain_len(inbuf).and(plain_len(inoutbuf))
        && inbuf.address != inoutbuf.address
        && let Some(kernel) = datatype.inner.as_predefined().and_then(|element| op.arithmetic(element))
    {
        // SAFETY: each holds `count` packed elements. Neither they nor the kernel own anything to be dropped.
        unsafe { ManuallyDrop::new(kernel).fold(inbuf.address, inoutbuf.address, len) };
        return Ok(());
    }
    out_of_line(move || reduce_any(inbuf, inoutbuf, count, datatype, op))
}

fn reduce_any(inbuf: SendBuffer, inoutbuf: RecvBuffer, count: Count, datatype: &Datatype, op: &Op) -> Result {
    let (left, inout) = (inbuf.buffer(count, datatype)?, inoutbuf.buffer(count, datatype)?);
    let (kernel, len) = (op.on(datatype).kernel(&datatype.inner)?, left.len());
    if len > 0 && inbuf.address == inoutbuf.address {
        return fail!(ERR_BUFFER, "inbuf and inoutbuf are the same memory");
    }
    if let (Some(left), Some(inout)) = (left.contiguous(), inout.contiguous()) {
        // SAFETY: each holds `count` packed elements.
        unsafe { kernel.fold(left, inout, len) };
    } else {
        let mut packed = [left.packed(), inout.packed()];
        // SAFETY: each holds `count` packed elements.
        unsafe { kernel.fold(packed[0].as_ptr(), packed[1].as_mut_ptr(), len) };
        inout.unpack(0, &packed[1]);
    }
    Ok(())
}
