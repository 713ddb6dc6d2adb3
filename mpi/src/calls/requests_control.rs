//! Starting, cancelling and freeing requests, and generalized ones.

use limpid::process::Process;
use limpid::request::{self as inner, Status as Ending};

use super::prelude::*;
use super::requests::{ARRAY, failure};

pub fn request_free(request: InOut<Handle<Request>>) -> Result {
    let handle = request.get()?;
    process()?.free(handle.inner("request")?)?;
    request.set(Handle::NULL)?;
    handle.find().map_or(Ok(()), |_| Request::release(handle))
}

#[inline(always)]
pub fn cancel(request: InOut<Handle<Request>>) -> Result {
    let (process, handle) = (process()?, request.get()?);
    match handle.find() {
        Some(generalized) => generalized.cancel(process.has_ended(generalized.inner)),
        None => {
            let request = handle.inner("request")?;
            process.ensure_live(request)?;
            Ok(process.cancel(request)?)
        }
    }
}

#[inline(always)]
fn start_one(process: &Process, request: inner::Request) -> Result {
    process.start(request).map_err(|error| failure(error, process.standing(request)))
}

pub fn start(request: InOut<Handle<Request>>) -> Result {
    start_one(process()?, request.get()?.inner("request")?)
}

pub fn startall(count: u32, array_of_requests: ArrayOut<Handle<Request>>) -> Result {
    let (process, requests) = (process()?, array_of_requests.first(count as usize)?);
    (0..requests.len()).try_for_each(|index| start_one(process, requests.get(index)?.inner(ARRAY)?))
}

pub fn grequest_start(
    caller: Caller,
    query_fn: GrequestQueryFunction,
    free_fn: GrequestFreeFunction,
    cancel_fn: GrequestCancelFunction,
    extra_state: SharedAttribute,
    request: Out<Handle<Request>>,
) -> Result {
    request.set(Handle::insert(Request {
        inner: process()?.open_request()?,
        query: query_fn,
        free: free_fn,
        cancel: cancel_fn,
        state: extra_state,
        creator: caller,
        released: 0.into(),
    })?)
}

pub fn grequest_complete(request: Handle<Request>) -> Result {
    let (process, inner) = (process()?, request.object("request")?.inner);
    if process.has_ended(inner) {
        return fail!(ERR_REQUEST, "request is complete already");
    }
    // In this order, a thread that waits for the request is the one that frees it.
    let released = Request::release(request);
    process.complete(inner, Ok(Ending::Empty));
    released
}
