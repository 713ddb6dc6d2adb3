//! The calls between two ranks that wait.

use limpid_pml::{Arrival, Envelope, Mode, Outgoing, Rank, Tag};

use super::Communicator;
use super::element::{self, Element, Expected, destination, source};
use crate::point_to_point::Plane;
use crate::{Error, Result, request};

/// Receives from whichever rank sends.
pub const ANY_SOURCE: Option<usize> = None;
/// Receives whatever the tag.
pub const ANY_TAG: Option<u32> = None;

/// A message that has been received or probed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The rank that sent it.
    pub source: usize,
    /// The tag that it was sent with.
    pub tag: u32,
    /// Its number of elements.
    pub len: usize,
}

impl Status {
    #[inline(always)]
    fn of(arrival: Arrival, expected: Expected) -> Result<Self> {
        let Arrival { envelope, element, len, .. } = arrival;
        if element != expected.code && element != 0 || !len.is_multiple_of(expected.size) {
            return Err(mismatch(arrival, expected));
        }
        Ok(Self { source: envelope.source.index(), tag: envelope.tag.0, len: len / expected.size })
    }

    /// The default stands for anything but a receive.
    #[inline(always)]
    pub(super) fn check(status: request::Status, expected: Option<Expected>) -> Result<Self> {
        match (status, expected) {
            (request::Status::Received { arrival, .. }, Some(expected)) => {
                let checked = Self::of(arrival, expected)?;
                status.check().map(|_| checked)
            }
            _ => Ok(Self::default()),
        }
    }
}

#[cold]
fn mismatch(Arrival { envelope, element, len, .. }: Arrival, expected: Expected) -> Error {
    let sent = if element == 0 { "untyped data" } else { element::name(element) };
    Error::Mismatch(format!(
        "rank {} sent {len} bytes of {sent} with tag {}, but the receive is for {} ({} bytes each)",
        envelope.source.0,
        envelope.tag.0,
        element::name(expected.code),
        expected.size,
    ))
}

/// Messages between two ranks.
impl Communicator {
    /// Sends `data`. It may return before the message is received, but need not.
    #[inline]
    pub fn send<T: Element>(&self, data: &[T], to: usize, tag: u32) -> Result<()> {
        self.send_in("send", Mode::Standard, data, to, tag)
    }

    /// Sends `data`, and waits until a receive has matched it.
    pub fn send_synchronous<T: Element>(&self, data: &[T], to: usize, tag: u32) -> Result<()> {
        self.send_in("send_synchronous", Mode::Synchronous, data, to, tag)
    }

    #[inline(always)]
    fn send_in<T: Element>(
        &self,
        call: &'static str,
        mode: Mode,
        data: &[T],
        to: usize,
        tag: u32,
    ) -> Result<()> {
        let outgoing = Outgoing { mode, ..self.outgoing::<T>(to, tag)? };
        // SAFETY: the send has ended when the call returns.
        self.session.call(|process| process.send(call, &outgoing, &unsafe { source(data) }))
    }

    /// Receives a message into the start of `into`.
    ///
    /// A message that is too long or of another type is used up, and is an error. What `into` then
    /// holds is unspecified.
    #[inline]
    pub fn receive<T: Element>(
        &self,
        into: &mut [T],
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Status> {
        let pattern = self.pattern(from.into(), tag.into())?;
        // SAFETY: the receive has ended when the call returns.
        let status =
            self.session.call(|process| process.receive("receive", pattern, unsafe { destination(into) }))?;
        Status::check(status, Some(Expected::of::<T>()))
    }

    /// Receives a message of any length.
    pub fn receive_vec<T: Element>(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<(Vec<T>, Status)> {
        const CALL: &str = "receive_vec";
        let (pattern, expected) = (self.pattern(from.into(), tag.into())?, Expected::of::<T>());
        self.session.call(|process| {
            let (message, arrival) = process.claim(Some(CALL), pattern).expect("a wait ends with a message");
            let status = Status::of(arrival, expected);
            let mut data = bytemuck::zeroed_vec(status.as_ref().map_or(0, |status| status.len));
            // SAFETY: the receive has ended when the wait returns.
            process.receive_claimed(CALL, message, unsafe { destination(&mut data) })?;
            Ok((data, status?))
        })
    }

    /// Sends `data` and receives into `into` at once, both with `tag`, so that a ring cannot deadlock.
    #[inline]
    pub fn send_receive<T: Element>(
        &self,
        data: &[T],
        to: usize,
        into: &mut [T],
        from: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<Status> {
        let (outgoing, pattern) = (self.outgoing::<T>(to, tag)?, self.pattern(from.into(), Some(tag))?);
        // SAFETY: both have ended when the call returns.
        let (data, into) = unsafe { (source(data), destination(into)) };
        let status = self.session.call(|process| {
            process.exchange("send_receive", Some((&outgoing, &data)), Some((pattern, into)))
        })?;
        Status::check(status, Some(Expected::of::<T>()))
    }

    /// Waits for a message of `T`, and leaves it to be received.
    pub fn probe<T: Element>(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Status> {
        Ok(self.look::<T>(Some("probe"), from.into(), tag.into())?.expect("a wait ends with a message"))
    }

    /// As [`probe`](Self::probe), without waiting.
    pub fn try_probe<T: Element>(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Option<Status>> {
        self.look::<T>(None, from.into(), tag.into())
    }

    fn look<T: Element>(
        &self,
        call: Option<&'static str>,
        from: Option<usize>,
        tag: Option<u32>,
    ) -> Result<Option<Status>> {
        let pattern = self.pattern(from, tag)?;
        let arrival = self.session.call(|process| Ok(process.probe(call, pattern)))?;
        arrival.map(|arrival| Status::of(arrival, Expected::of::<T>())).transpose()
    }

    #[inline(always)]
    pub(super) fn outgoing<T: Element>(&self, to: usize, tag: u32) -> Result<Outgoing> {
        let outgoing = self.inner.outgoing(Plane::User, self.checked_rank(to)?, checked_tag(tag)?)?;
        Ok(Outgoing { element: T::CODE, ..outgoing })
    }

    #[inline(always)]
    pub(super) fn pattern(&self, from: Option<usize>, tag: Option<u32>) -> Result<Envelope> {
        let from = from.map_or(Ok(Rank::ANY), |from| self.checked_rank(from))?;
        self.inner.pattern(Plane::User, from, tag.map_or(Ok(Tag::ANY), checked_tag)?)
    }
}

#[inline(always)]
fn checked_tag(tag: u32) -> Result<Tag> {
    #[cold]
    fn too_large(tag: u32) -> Error {
        Error::Usage(format!("the tag {tag} is above the limit of {}", i32::MAX))
    }
    if tag <= i32::MAX as u32 { Ok(Tag(tag)) } else { Err(too_large(tag)) }
}
