//! Packing.

use super::prelude::*;

/// The `len` bytes at `position` in a packed buffer of `size`.
#[inline(always)]
fn window(
    packed: Address,
    size: usize,
    position: usize,
    len: usize,
    class: Constant,
) -> Result<&'static mut [u8]> {
    if position.checked_add(len).is_none_or(|end| end > size) {
        return fail!(class, "position is {position} of {size} bytes, which leaves no room for {len}");
    }
    if len == 0 {
        return Ok(&mut []);
    }
    packed.buffer(size, Handle::new(BYTE.mpich).object("MPI_BYTE")?)?;
    // SAFETY: the caller of the MPI function has `size` bytes there, for the length of the call.
    Ok(unsafe { std::slice::from_raw_parts_mut(packed.address.add(position), len) })
}

#[inline(always)]
pub fn pack(
    inbuf: SendBuffer,
    incount: Count,
    datatype: &Datatype,
    outbuf: RecvBuffer,
    outsize: Count,
    position: InOut<Count>,
    _comm: &Comm,
) -> Result {
    inbuf.with(
        incount,
        datatype,
        #[inline(always)]
        move |data| {
            let start = position.get()?;
            data.pack(0, window(outbuf, outsize, start, data.len(), ERR_ARG)?);
            position.set(start + data.len())
        },
    )
}

#[inline(always)]
pub fn unpack(
    inbuf: SendBuffer,
    insize: Count,
    position: InOut<Count>,
    outbuf: RecvBuffer,
    outcount: Count,
    datatype: &Datatype,
    _comm: &Comm,
) -> Result {
    outbuf.with(
        outcount,
        datatype,
        #[inline(always)]
        move |data| {
            let start = position.get()?;
            data.unpack(0, window(inbuf, insize, start, data.len(), ERR_TRUNCATE)?);
            position.set(start + data.len())
        },
    )
}

pub fn pack_size(incount: Count, datatype: &Datatype, _comm: &Comm, size: Out<Count>) -> Result {
    size.set(datatype.inner.packed_size(incount)?)
}

fn external_size(datarep: Text, count: Count, datatype: &Datatype) -> Result<usize> {
    if datarep != c"external32" {
        return fail!(ERR_UNSUPPORTED_DATAREP, "datarep is {datarep:?}, but must be \"external32\"");
    }
    Ok(datatype.inner.external_size(count)?)
}

pub fn pack_external(
    datarep: Text,
    inbuf: SendBuffer,
    incount: Count,
    datatype: &Datatype,
    outbuf: RecvBuffer,
    outsize: Extent,
    position: InOut<Extent>,
) -> Result {
    let (len, start) = (external_size(datarep, incount, datatype)?, position.get()?);
    let into = window(outbuf, outsize.max(0) as usize, start as usize, len, ERR_ARG)?;
    datatype.inner.pack_external(&inbuf.buffer(incount, datatype)?, into);
    position.set(start + len as isize)
}

pub fn unpack_external(
    datarep: Text,
    inbuf: SendBuffer,
    insize: Extent,
    position: InOut<Extent>,
    outbuf: RecvBuffer,
    outcount: Count,
    datatype: &Datatype,
) -> Result {
    let (len, start) = (external_size(datarep, outcount, datatype)?, position.get()?);
    let from = window(inbuf, insize.max(0) as usize, start as usize, len, ERR_TRUNCATE)?;
    datatype.inner.unpack_external(&outbuf.buffer(outcount, datatype)?, from);
    position.set(start + len as isize)
}

pub fn pack_external_size(datarep: Text, incount: Count, datatype: &Datatype, size: Out<Extent>) -> Result {
    size.set(external_size(datarep, incount, datatype)? as isize)
}
