//! Requests that borrow their buffers. The scope waits for them, so nothing rests on a destructor.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

use slab::Slab;

use super::element::{Element, Expected};
use super::request::Keeper;
use super::{Communicator, Request, Status};
use crate::process::Process;
use crate::{Result, request};

const CALL: &str = "scope";
/// How long a panic waits for its requests to be withdrawn before it ends the job instead.
const PANIC_PATIENCE: Duration = Duration::from_millis(500);

/// The requests that nobody has waited for.
pub(super) type Pending = RefCell<List>;
type List = Slab<(request::Request, Option<Expected>)>;

thread_local! {
    /// The last scope's list, empty, so that a scope in a loop allocates nothing.
    static SPARE: Cell<List> = const { Cell::new(Slab::new()) };
}

/// Starts requests on borrowed slices. See [`Communicator::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    communicator: &'env Communicator,
    pending: Pending,
    /// Both are invariant, as in `std::thread::Scope`, so that no shorter borrow can be lent.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl Communicator {
    /// Runs `body`, and then waits for every request that it started and did not wait for.
    ///
    /// If `body` fails or panics, those that have not matched are cancelled first.
    ///
    /// ```
    /// # fn main() -> limpid::Result<()> { limpid::run(|world| {
    /// let (edge, mut halo) = ([1.5; 8], [0.0; 8]);
    /// let (left, right) = ((world.rank() + world.size() - 1) % world.size(), (world.rank() + 1) % world.size());
    /// world.scope(|scope| {
    ///     scope.start_receive(&mut halo, left, 0)?;
    ///     scope.start_send(&edge, right, 0)?;
    ///     Ok(())
    /// })?;
    /// assert_eq!(halo, edge);
    /// # Ok(()) }) }
    /// ```
    ///
    /// A buffer must outlive the scope:
    ///
    /// ```compile_fail,E0597
    /// fn dangle(world: &limpid::Communicator) -> limpid::Result<()> {
    ///     world.scope(|scope| {
    ///         let mut short_lived = [0_u8; 8];
    ///         std::mem::forget(scope.start_receive(&mut short_lived, 0, 0)?);
    ///         Ok(())
    ///     })
    /// }
    /// ```
    #[inline]
    pub fn scope<'env, T>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T>,
    ) -> Result<T> {
        let pending = SPARE.try_with(Cell::take).unwrap_or_default().into();
        let scope = Scope { communicator: self, pending, lifetimes: PhantomData };
        let outcome = catch_unwind(AssertUnwindSafe(|| body(&scope)));
        let mut pending = scope.pending.take();
        if !matches!(outcome, Ok(Ok(_))) {
            self.withdraw(pending.iter().map(|(_, (id, _))| *id), outcome.is_err());
        }
        let mut settled = Ok(());
        // Sends that left inline are not in the list, but a network may be holding them for a batch.
        self.session.guarded(Process::end_burst);
        for (id, expected) in pending.drain() {
            let status = self.session.guarded(|process| process.finish_among_others(CALL, id));
            if let Err(error) = status.and_then(|status| Status::check(status, expected)) {
                settled = settled.and(Err(error));
            }
        }
        let _ = SPARE.try_with(|spare| spare.set(pending));
        let value = outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        settled.map(|()| value)
    }

    #[cold]
    fn withdraw(&self, mut requests: impl Iterator<Item = request::Request> + Clone, is_panicking: bool) {
        self.session.guarded(|process| {
            // One that cannot be cancelled is waited for like one that has matched.
            requests.clone().for_each(|id| drop(process.cancel(id)));
            let start = Instant::now();
            while is_panicking && let Some(id) = requests.next() {
                process.wait(CALL, |_| match process.has_ended(id) {
                    false if start.elapsed() > PANIC_PATIENCE => self.session.abort_for_panic(),
                    has_ended => has_ended.then_some(()),
                });
            }
        });
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Starts to send `data`.
    #[inline]
    pub fn start_send<T: Element>(
        &'scope self,
        data: &'scope [T],
        to: usize,
        tag: u32,
    ) -> Result<Request<'scope, &'scope [T]>> {
        // SAFETY: the borrow lasts until the scope has waited.
        unsafe { self.communicator.start_send_kept(|id, expected| self.keep(id, expected), data, to, tag) }
    }

    /// Starts to receive into the start of `into`.
    #[inline]
    pub fn start_receive<T: Element>(
        &'scope self,
        into: &'scope mut [T],
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Request<'scope, &'scope mut [T]>> {
        // SAFETY: the borrow lasts until the scope has waited.
        unsafe {
            self.communicator.start_receive_kept(
                |id, expected| self.keep(id, expected),
                into,
                from.into(),
                tag.into(),
            )
        }
    }

    #[inline(always)]
    fn keep<B>(&'scope self, id: request::Request, expected: Option<Expected>) -> Keeper<'scope, B> {
        Keeper::Scope(&self.pending, self.pending.borrow_mut().insert((id, expected)))
    }
}
