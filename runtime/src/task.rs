//! Operations of several steps, written once as futures.
//!
//! The blocking form polls the future on the stack, and the non-blocking form hands it to the progress loop.
//! Nothing is ever woken: every future is polled at every progress call.

use std::collections::VecDeque;
use std::pin::{Pin, pin};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use crate::Result;
use crate::exclusive::{Exclusive, Threads};
use crate::process::Process;
use crate::request::{Request, Status};
use crate::wait::{Call, Inquiry};

type Job = Pin<Box<dyn Future<Output = Result<Status>> + Send>>;

pub(crate) struct Tasks {
    /// A task is out of the queue while it is polled, so a user's callback in it runs with no lock held.
    queue: Exclusive<VecDeque<(Request, Job)>>,
    /// Changed only under the queue's lock.
    count: AtomicUsize,
    /// Tasks that have not ended, in the queue or out of it.
    alive: AtomicUsize,
}

impl Tasks {
    /// # Safety
    /// As for [`Exclusive::new`].
    pub(crate) unsafe fn new(threads: Threads) -> Self {
        Self {
            // SAFETY: the caller's promise.
            queue: unsafe { Exclusive::new(threads, VecDeque::new()) },
            count: AtomicUsize::new(0),
            alive: AtomicUsize::new(0),
        }
    }

    #[inline(always)]
    pub(crate) fn has_any(&self) -> bool {
        self.count.load(Relaxed) > 0
    }

    /// Whether a task may be in another thread's hands, where a last look before sleeping would miss it.
    pub(crate) fn may_be_missed(&self, threads: Threads) -> bool {
        threads == Threads::Multiple && self.alive.load(Relaxed) > 0
    }

    #[cfg(fuzzing)]
    pub(crate) fn clear(&self) {
        self.change(VecDeque::clear);
    }

    fn change<T>(&self, change: impl FnOnce(&mut VecDeque<(Request, Job)>) -> T) -> T {
        let mut queue = self.queue.lock();
        let result = change(&mut queue);
        self.count.store(queue.len(), Relaxed);
        result
    }
}

/// Marks a waker whose data is an [`Inquiry`]. A clone is an ordinary idle waker.
static INQUIRING: RawWakerVTable = RawWakerVTable::new(
    |_| RawWaker::new(Waker::noop().data(), Waker::noop().vtable()),
    |_| (),
    |_| (),
    |_| (),
);

#[inline(always)]
fn poll<F: Future + ?Sized>(future: Pin<&mut F>, inquiry: Option<&mut Inquiry>) -> Option<F::Output> {
    // SAFETY: none of the table's functions touches the data.
    let inquiring =
        inquiry.map(|inquiry| unsafe { Waker::new(std::ptr::from_mut(inquiry).cast(), &INQUIRING) });
    match future.poll(&mut Context::from_waker(inquiring.as_ref().unwrap_or(Waker::noop()))) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

impl Process {
    /// The future of a condition, as [`Process::wait`] takes it. Every other future is built on this one.
    #[inline]
    pub fn until<T>(
        &self,
        mut ready: impl FnMut(Option<&mut Inquiry>) -> Option<T>,
    ) -> impl Future<Output = T> {
        std::future::poll_fn(move |context| {
            let waker = context.waker();
            let is_inquiring = std::ptr::eq(waker.vtable(), &INQUIRING);
            // SAFETY: such a waker lives only inside `poll`, which holds the inquiry exclusively.
            let inquiry = is_inquiring.then(|| unsafe { &mut *waker.data().cast::<Inquiry>().cast_mut() });
            ready(inquiry).inspect(|_| self.stepped()).map_or(Poll::Pending, Poll::Ready)
        })
    }

    #[inline(always)]
    pub fn block_on<T>(&self, call: Call, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        self.wait(call, |inquiry| poll(future.as_mut(), inquiry))
    }

    /// Runs `future` to its first wait now, and on from there in progress calls.
    pub fn spawn(&self, future: impl Future<Output = Result<Status>> + Send + 'static) -> Result<Request> {
        let request = self.open_request()?;
        self.tasks.alive.fetch_add(1, Relaxed);
        self.run_task((request, Box::pin(future)), None);
        Ok(request)
    }

    /// Leaves `future` to the progress calls, with no request. A handler may call this.
    pub(crate) fn defer(&self, future: impl Future<Output = Result<Status>> + Send + 'static) {
        self.tasks.alive.fetch_add(1, Relaxed);
        self.tasks.change(|queue| queue.push_back((Request::DONE, Box::pin(future))));
    }

    #[inline(never)]
    pub(crate) fn run_tasks(&self) {
        for _ in 0..self.tasks.count.load(Relaxed) {
            let Some(task) = self.tasks.change(VecDeque::pop_front) else { break };
            self.run_task(task, None);
        }
    }

    /// Asks the task behind `request`, if there is one, what it waits for.
    pub(crate) fn inquire_of_task(&self, request: Request, inquiry: &mut Inquiry) {
        let task = self.tasks.change(|queue| queue.remove(queue.iter().position(|task| task.0 == request)?));
        if let Some(task) = task {
            self.run_task(task, Some(inquiry));
        }
    }

    fn run_task(&self, (request, mut job): (Request, Job), inquiry: Option<&mut Inquiry>) {
        match self.as_task(|| poll(job.as_mut(), inquiry)) {
            Some(outcome) => {
                drop(job);
                self.tasks.alive.fetch_sub(1, Relaxed);
                self.complete(request, outcome);
            }
            None => self.tasks.change(|queue| queue.push_back((request, job))),
        }
    }
}
