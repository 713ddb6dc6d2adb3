//! Operations in progress, which hold their buffers until they have ended.

use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::Arc;

use limpid_pml::Outgoing;

use super::element::{Element, Expected, destination, source};
use super::scope::Pending;
use super::session::Session;
use super::{Communicator, Status};
use crate::{Result, request};

mod sealed {
    /// The elements stay where they are when the value moves, and for good if it is leaked.
    pub trait Stable {}
}

/// A buffer that a request can send: a vector, a boxed or shared slice, or a borrowed slice.
pub trait Readable: sealed::Stable + Send {
    /// What it holds.
    type Element: Element;

    #[doc(hidden)]
    fn elements(&self) -> &[Self::Element];
}

/// A buffer that a request can fill: a vector, a boxed slice, or a borrowed slice. It keeps its length.
pub trait Writable: Readable {
    #[doc(hidden)]
    fn elements_mut(&mut self) -> &mut [Self::Element];
}

macro_rules! buffers {
    ($($access:ident $buffer:ty;)*) => {$(
        impl<T: Element> sealed::Stable for $buffer {}

        impl<T: Element> Readable for $buffer {
            type Element = T;

            #[inline(always)]
            fn elements(&self) -> &[T] {
                &self[..]
            }
        }

        buffers!(@$access $buffer);
    )*};
    (@read $($rest:tt)*) => {};
    (@write $buffer:ty) => {
        impl<T: Element> Writable for $buffer {
            #[inline(always)]
            fn elements_mut(&mut self) -> &mut [T] {
                &mut self[..]
            }
        }
    };
}

buffers! {
    write Vec<T>;
    write Box<[T]>;
    write &mut [T];
    read Arc<[T]>;
    read &[T];
}

/// An operation in progress, which gives back its buffer `B` when it has ended.
///
/// One that was started by a [`Scope`](crate::Scope) may be dropped or leaked, and the scope waits
/// for it. Any other owns its buffer: if it is dropped, a receive is cancelled and anything else
/// goes on to its end unseen.
pub struct Request<'scope, B> {
    pub(super) session: &'static Session,
    pub(super) id: request::Request,
    /// Present for a receive.
    expected: Option<Expected>,
    keeper: Keeper<'scope, B>,
    /// Always initialised. Wrapped so that moving a reference or a box does not claim the elements.
    buffer: MaybeUninit<B>,
    on_one_thread: PhantomData<*const ()>,
}

/// Who sees to the buffer if the request is dropped.
pub(super) enum Keeper<'scope, B> {
    Session(fn(MaybeUninit<B>) -> Box<dyn Send>),
    Scope(&'scope Pending, usize),
    /// The operation ended as it started.
    Nobody,
}

impl<B: Send + 'static> Keeper<'static, B> {
    #[inline(always)]
    pub fn session(_: request::Request, _: Option<Expected>) -> Self {
        struct Held<B>(MaybeUninit<B>);
        impl<B> Drop for Held<B> {
            fn drop(&mut self) {
                // SAFETY: it came from a request, whose buffer is initialised.
                unsafe { self.0.assume_init_drop() }
            }
        }
        Self::Session(|buffer| Box::new(Held(buffer)))
    }
}

impl<'scope, B> Request<'scope, B> {
    /// Lends `buffer` to the operation that `start` begins.
    ///
    /// # Safety
    /// `start` must give the operation only memory that `buffer` keeps in place, and nothing if it
    /// fails. The keeper must keep that memory valid until the operation has ended.
    #[inline(always)]
    pub(super) unsafe fn start(
        session: &'static Session,
        buffer: B,
        expected: Option<Expected>,
        keeper: impl FnOnce(request::Request, Option<Expected>) -> Keeper<'scope, B>,
        start: impl FnOnce(&mut B) -> Result<request::Request>,
    ) -> Result<Self> {
        let mut buffer = MaybeUninit::new(buffer);
        // SAFETY: the buffer is initialised, and an operation that failed to start does not use it.
        let id = unsafe {
            session.call(|_| start(buffer.assume_init_mut())).inspect_err(|_| buffer.assume_init_drop())?
        };
        let keeper = if id == request::Request::DONE { Keeper::Nobody } else { keeper(id, expected) };
        Ok(Self { session, id, expected, keeper, buffer, on_one_thread: PhantomData })
    }

    /// Waits for the end. The status means something only for a receive.
    #[inline]
    pub fn wait(self) -> Result<(B, Status)> {
        let expected = self.expected;
        let (buffer, status) = self.end()?;
        Ok((buffer, Status::check(status, expected)?))
    }

    /// Moves messages on, and says whether [`wait`](Self::wait) would return at once.
    #[inline]
    pub fn test(&self) -> bool {
        let ended = |process: &crate::process::Process| Ok(process.test_all([self.id].into_iter()));
        !matches!(self.session.call(ended), Ok(false))
    }

    /// Withdraws a message that has not matched, or else waits for the end and gives the status.
    /// Withdrawing a send may need the receiver to call into Limpid.
    pub fn cancel(self) -> Result<(B, Option<Status>)> {
        let expected = self.expected;
        self.session.call(|process| process.cancel(self.id))?;
        let (buffer, status) = self.end()?;
        let checked = Status::check(status, expected)?;
        Ok((buffer, (status != request::Status::Cancelled).then_some(checked)))
    }

    #[inline(always)]
    fn end(self) -> Result<(B, request::Status)> {
        let outcome = self.session.call(|process| Ok(process.wait_for("wait", self.id)))?;
        let this = ManuallyDrop::new(self);
        if let Keeper::Scope(pending, slot) = this.keeper {
            pending.borrow_mut().remove(slot);
        }
        // SAFETY: the operation has ended, and the request is never touched again.
        let buffer = unsafe { this.buffer.assume_init_read() };
        Ok((buffer, outcome?))
    }
}

impl<B> Drop for Request<'_, B> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.keeper {
            // SAFETY: the buffer is initialised, and no operation uses it.
            Keeper::Nobody => unsafe { self.buffer.assume_init_drop() },
            // The buffer is a reference.
            Keeper::Scope(..) => {}
            Keeper::Session(hold) => {
                let buffer = hold(std::mem::replace(&mut self.buffer, MaybeUninit::uninit()));
                self.session.adopt(self.id, self.expected.is_some(), buffer);
            }
        }
    }
}

impl Communicator {
    /// Starts to send a buffer that the request owns. To lend one instead, use a [`scope`](Self::scope).
    #[inline]
    pub fn start_send<B: Readable + 'static>(
        &self,
        data: B,
        to: usize,
        tag: u32,
    ) -> Result<Request<'static, B>> {
        // SAFETY: the buffer borrows nothing, and the session keeps it if the request is dropped.
        unsafe { self.start_send_kept(Keeper::session, data, to, tag) }
    }

    /// Starts to receive into a buffer that the request owns.
    #[inline]
    pub fn start_receive<B: Writable + 'static>(
        &self,
        into: B,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Request<'static, B>> {
        // SAFETY: as for a send.
        unsafe { self.start_receive_kept(Keeper::session, into, from.into(), tag.into()) }
    }

    /// # Safety
    /// The keeper must keep the elements valid until the operation has ended.
    #[inline(always)]
    pub(super) unsafe fn start_send_kept<'scope, B: Readable>(
        &self,
        keeper: impl FnOnce(request::Request, Option<Expected>) -> Keeper<'scope, B>,
        data: B,
        to: usize,
        tag: u32,
    ) -> Result<Request<'scope, B>> {
        let outgoing = Outgoing { is_unattended: true, ..self.outgoing::<B::Element>(to, tag)? };
        // SAFETY: the caller's promise; a `Readable` keeps its elements in place.
        unsafe {
            Request::start(self.session, data, None, keeper, |data| {
                self.session.process.start_send(&outgoing, &source(data.elements()))
            })
        }
    }

    /// # Safety
    /// As for [`Self::start_send_kept`].
    #[inline(always)]
    pub(super) unsafe fn start_receive_kept<'scope, B: Writable>(
        &self,
        keeper: impl FnOnce(request::Request, Option<Expected>) -> Keeper<'scope, B>,
        into: B,
        from: Option<usize>,
        tag: Option<u32>,
    ) -> Result<Request<'scope, B>> {
        let pattern = self.pattern(from, tag)?;
        // SAFETY: the caller's promise; a `Writable` keeps its elements in place and to itself.
        unsafe {
            Request::start(self.session, into, Some(Expected::of::<B::Element>()), keeper, |into| {
                self.session.process.start_receive(pattern, destination(into.elements_mut()))
            })
        }
    }
}
