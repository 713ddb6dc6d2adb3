//! Waiting for requests, and testing them.

use std::convert::identity;
use std::ops::Range;

use limpid::process::Process;
use limpid::request::{self as inner, Standing, Status as Ending};

use super::prelude::*;

type Requests = Slice<Handle<Request>>;

pub(super) const ARRAY: &str = "an element of array_of_requests";

/// The empty status of MPI 3.1 §3.7.3, which a null request gives.
#[cold]
fn report_none(status: StatusOut) -> Result {
    status.set_error(0);
    report(Ending::Empty, status)
}

/// An operation's error goes to the handler of its communicator.
#[cold]
pub(super) fn failure(error: limpid::Error, standing: Standing) -> Error {
    standing.communicator.into_iter().fold(error.into(), Comm::blame)
}

/// What the user's handle becomes, and how the request ended.
type Conclusion = (Handle<Request>, Result);

/// Finishes any request, or a null one. Unless it has plainly ended, `await_it` is called first.
#[inline(never)]
fn conclude(
    process: &Process,
    handle: Handle<Request>,
    name: &'static str,
    status: StatusOut,
    await_it: &dyn Fn(),
) -> Conclusion {
    let message =
        handle.plain().filter(|&request| request == inner::Request::DONE || request.message().is_some());
    if let Some(Ok(ending)) = message.and_then(|request| process.finish(request)) {
        return (Handle::NULL, report(ending, status));
    }
    if let Some(ending) = handle.plain().and_then(|request| process.finish_plain_start(request)) {
        return (handle, report(ending, status));
    }
    // Once it is finished, another thread may give its number to a new request.
    let standing = handle.plain().map_or_default(|request| process.standing(request));
    if handle == Handle::NULL || standing.is_inactive {
        return (handle, report_none(status));
    }
    await_it();
    let outcome = match handle.inner(name).map(|request| process.finish(request)) {
        Ok(Some(outcome)) => outcome,
        Ok(None) => return (handle, fail!(ERR_REQUEST, "{name} is being completed by another call")),
        Err(error) => return (handle, Err(error)),
    };
    if handle.plain().is_none() {
        let queried = handle.object(name).and_then(|generalized| generalized.query(status));
        return (Handle::NULL, Request::release(handle).and(queried));
    }
    let result = outcome.map_err(|error| failure(error, standing)).and_then(|ending| report(ending, status));
    (if standing.is_persistent { handle } else { Handle::NULL }, result)
}

#[inline(always)]
fn finish_one(process: &Process, request: InOut<Handle<Request>>, status: StatusOut) -> Result {
    let handle = request.get()?;
    let (handle, result) = match handle.plain().and_then(|request| process.finish_plain(request)) {
        Some(ending) => (Handle::NULL, report(ending, status)),
        None => conclude(process, handle, "request", status, &|| ()),
    };
    request.set(handle).and(result)
}

#[inline(always)]
pub fn wait(caller: Caller, request: InOut<Handle<Request>>, status: StatusOut) -> Result {
    let handle = request.get()?;
    if handle == Handle::NULL {
        return report_none(status);
    }
    let process = process()?;
    process.wait_until_ended(caller.name(), handle.inner("request")?);
    finish_one(process, request, status)
}

#[inline(always)]
pub fn test(request: InOut<Handle<Request>>, flag: Out<bool>, status: StatusOut) -> Result {
    let handle = request.get()?;
    if handle == Handle::NULL {
        return flag.set(true).and(report_none(status));
    }
    let (process, inner) = (process()?, handle.inner("request")?);
    let has_ended = process.test_one(inner, || process.has_ended(inner).then_some(())).is_some();
    flag.set(has_ended)?;
    if has_ended { finish_one(process, request, status) } else { Ok(()) }
}

/// Finishes the request at `index`. Unless it has plainly ended, `await_it` is called first.
fn finish(
    process: &Process,
    requests: &Requests,
    index: usize,
    status: StatusOut,
    await_it: &dyn Fn(),
) -> Result {
    let (handle, result) = conclude(process, requests.get(index)?, ARRAY, status, await_it);
    requests.set(index, handle);
    result
}

/// Finishes requests for as long as they have plainly ended, and returns the place of the first that has not.
#[inline(always)]
fn finish_plain_ones(
    process: &Process,
    requests: &Requests,
    places: Range<usize>,
    index_at: impl Fn(usize) -> usize,
    tell: impl Fn(usize, Ending) -> Result,
) -> Result<usize> {
    let (mut finish_plain, requests) = (process.plain_finisher(), requests.clone());
    for place in places.clone() {
        let Some(ending) = requests.get(index_at(place))?.plain().and_then(&mut finish_plain) else {
            return Ok(place);
        };
        tell(place, ending)?;
        requests.set(index_at(place), Handle::NULL);
    }
    Ok(places.end)
}

/// Finishes the requests at `count` indices. Only if one fails are the statuses' error fields written.
#[inline(always)]
fn finish_each(
    caller: Caller,
    process: &Process,
    requests: &Requests,
    (count, index_at): (usize, impl Fn(usize) -> usize),
    statuses: StatusesOut,
    await_it: impl Fn(usize, Requests),
) -> Result {
    let (mut first, mut place) = (None, 0);
    while place < count {
        if first.is_none() {
            let places = place..count;
            place = match statuses.is_ignored() {
                true => finish_plain_ones(process, requests, places, &index_at, |_, _| Ok(()))?,
                false => finish_plain_ones(process, requests, places, &index_at, |place, ending| {
                    report(ending, statuses.at(place))
                })?,
            };
            if place == count {
                break;
            }
        }
        let (index, requests) = (index_at(place), requests.clone());
        let result =
            finish(process, &requests, index, statuses.at(place), &|| await_it(index, requests.clone()));
        if result.is_err() || first.is_some() {
            first = record(caller, first, result, statuses, place);
        }
        place += 1;
    }
    first.map_or(Ok(()), |error| Err(error.in_status()))
}

#[cold]
fn record(
    caller: Caller,
    first: Option<Error>,
    result: Result,
    statuses: StatusesOut,
    place: usize,
) -> Option<Error> {
    if first.is_none() {
        (0..place).for_each(|earlier| statuses.at(earlier).set_error(0));
    }
    statuses.at(place).set_error(result.as_ref().map_or_else(|error| error.code(caller), |()| 0));
    first.or(result.err())
}

/// The runtime's requests from the index `first` on, leaving out null and bad handles.
#[inline(always)]
fn each(requests: &Requests, first: usize) -> impl Iterator<Item = inner::Request> + Clone {
    (first..requests.len()).filter_map(|index| {
        let handle = requests.get(index).ok()?;
        handle.plain().or_else(|| Some(handle.find()?.inner))
    })
}

/// As [`each`], for the calls that ignore inactive requests. A bad handle counts as ended, so that it is reported.
#[inline(always)]
fn active(process: &Process, requests: &Requests) -> impl Iterator<Item = (usize, inner::Request)> + Clone {
    (0..requests.len()).filter_map(
        #[inline(always)]
        |index| {
            let handle = requests.get(index).ok().filter(|&handle| handle != Handle::NULL)?;
            Some((index, process.active(handle.inner(ARRAY).unwrap_or(inner::Request::DONE))?))
        },
    )
}

#[inline(always)]
pub fn waitall(
    caller: Caller,
    count: u32,
    array_of_requests: ArrayOut<Handle<Request>>,
    array_of_statuses: StatusesOut,
) -> Result {
    let (process, requests) = (process()?, array_of_requests.first(count as usize)?);
    process.end_burst();
    let await_it = move |index, requests: Requests| {
        if requests.get(index).is_ok_and(|handle| handle.plain().is_some() || handle.find().is_some()) {
            process.wait_for_first(caller.name(), each(&requests, index));
        }
    };
    finish_each(caller, process, &requests, (requests.len(), identity), array_of_statuses, await_it)?;
    // The standard does not ask for this, but programs built for MPICH check it.
    if !array_of_statuses.is_ignored() {
        (0..requests.len()).for_each(|place| array_of_statuses.at(place).set_error(0));
    }
    Ok(())
}

pub fn testall(
    caller: Caller,
    count: u32,
    array_of_requests: ArrayOut<Handle<Request>>,
    flag: Out<bool>,
    array_of_statuses: StatusesOut,
) -> Result {
    let (process, requests) = (process()?, array_of_requests.first(count as usize)?);
    let ended = process.test_all(each(&requests, 0));
    flag.set(ended)?;
    if ended {
        finish_each(caller, process, &requests, (requests.len(), identity), array_of_statuses, |_, _| ())
    } else {
        Ok(())
    }
}

/// Calls `tell` with whether the call is over, before a request's error can end it.
fn finish_any(
    call: Option<&'static str>,
    requests: Requests,
    index: Out<Index>,
    status: StatusOut,
    tell: impl FnOnce(bool) -> Result,
) -> Result {
    let process = process()?;
    let mut active = active(process, &requests).peekable();
    let is_idle = active.peek().is_none();
    let ended = if is_idle { None } else { process.any(call, active) };
    index.set(ended.map_or(UNDEFINED_INT, |ended| ended as i32))?;
    tell(is_idle || ended.is_some())?;
    match ended {
        Some(ended) => finish(process, &requests, ended, status, &|| ()),
        None if is_idle => report_none(status),
        None => Ok(()),
    }
}

pub fn waitany(
    caller: Caller,
    count: u32,
    array_of_requests: ArrayOut<Handle<Request>>,
    index: Out<Index>,
    status: StatusOut,
) -> Result {
    finish_any(Some(caller.name()), array_of_requests.first(count as usize)?, index, status, |_| Ok(()))
}

pub fn testany(
    count: u32,
    array_of_requests: ArrayOut<Handle<Request>>,
    index: Out<Index>,
    flag: Out<bool>,
    status: StatusOut,
) -> Result {
    finish_any(None, array_of_requests.first(count as usize)?, index, status, |over| flag.set(over))
}

fn finish_some(
    caller: Caller,
    waits: bool,
    requests: Requests,
    outcount: Out<i32>,
    indices: ArrayOut<Index>,
    statuses: StatusesOut,
) -> Result {
    let process = process()?;
    let mut ended: Vec<_> = active(process, &requests).collect();
    if ended.is_empty() {
        return outcount.set(UNDEFINED_INT);
    }
    process.keep_ended(waits.then(|| caller.name()), &mut ended);
    indices.write(ended.len(), ended.iter().map(|each| each.0 as i32))?;
    outcount.set(ended.len() as i32)?;
    finish_each(caller, process, &requests, (ended.len(), |place| ended[place].0), statuses, |_, _| ())
}

pub fn waitsome(
    caller: Caller,
    incount: u32,
    array_of_requests: ArrayOut<Handle<Request>>,
    outcount: Out<i32>,
    array_of_indices: ArrayOut<Index>,
    array_of_statuses: StatusesOut,
) -> Result {
    finish_some(
        caller,
        true,
        array_of_requests.first(incount as usize)?,
        outcount,
        array_of_indices,
        array_of_statuses,
    )
}

pub fn testsome(
    caller: Caller,
    incount: u32,
    array_of_requests: ArrayOut<Handle<Request>>,
    outcount: Out<i32>,
    array_of_indices: ArrayOut<Index>,
    array_of_statuses: StatusesOut,
) -> Result {
    finish_some(
        caller,
        false,
        array_of_requests.first(incount as usize)?,
        outcount,
        array_of_indices,
        array_of_statuses,
    )
}

pub fn request_get_status(request: Handle<Request>, flag: Out<bool>, status: StatusOut) -> Result {
    let process = process()?;
    let Some(inner) = request.active(process, "request")? else {
        return flag.set(true).and(report_none(status));
    };
    process.ensure_live(inner)?;
    let ending = process.test_one(inner, || process.peek(inner));
    flag.set(ending.is_some())?;
    ending.map_or(Ok(()), |ending| {
        request.find().map_or_else(|| report(ending, status), |own| own.query(status))
    })
}
