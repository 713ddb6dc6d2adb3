//! Operations of several steps, written once as futures.
//!
//! The blocking form polls the future on the stack, and the non-blocking form hands it to the progress loop.
//! Nothing is ever woken: every future is polled at every progress call, unless it waits in a [`Lane`].

use std::collections::VecDeque;
use std::pin::{Pin, pin};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use limpid_telemetry::lock;

use crate::Result;
use crate::exclusive::{Exclusive, Threads};
use crate::process::Process;
use crate::request::{Request, Status};
use crate::wait::{Call, Inquiry};

type Job = Pin<Box<dyn Future<Output = Result<Status>> + Send>>;

struct Task {
    request: Request,
    job: Job,
    /// The lane of which it is the first.
    leads: Option<Arc<Lane>>,
}

/// Tasks of which none can go on before the earlier ones have ended, so that only the first need be polled. It holds
/// the others, or `None` if there is no first.
#[derive(Default)]
pub(crate) struct Lane(Mutex<Option<VecDeque<Task>>>);

pub(crate) struct Tasks {
    /// A task is out of the queue while it is polled, so a user's callback in it runs with no lock held.
    queue: Exclusive<VecDeque<Task>>,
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

    pub(crate) fn have_ended(&self) -> bool {
        self.alive.load(Relaxed) == 0
    }

    /// Whether a task may be in another thread's hands, where a last look before sleeping would miss it.
    pub(crate) fn may_be_missed(&self, threads: Threads) -> bool {
        threads == Threads::Multiple && !self.have_ended()
    }

    #[cfg(fuzzing)]
    pub(crate) fn clear(&self) {
        self.change(VecDeque::clear);
    }

    fn add(&self, task: Task) {
        self.change(|queue| queue.push_back(task));
    }

    fn join(&self, lane: &Arc<Lane>, task: Task) {
        match &mut *lock(&lane.0) {
            Some(others) => others.push_back(task),
            empty => {
                *empty = Some(VecDeque::new());
                self.add(Task { leads: Some(lane.clone()), ..task });
            }
        }
    }

    /// The first of a lane has ended.
    fn move_up(&self, lane: Arc<Lane>) {
        let mut others = lock(&lane.0);
        match others.as_mut().and_then(VecDeque::pop_front) {
            Some(next) => self.change(|queue| queue.push_front(Task { leads: Some(lane.clone()), ..next })),
            None => *others = None,
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut VecDeque<Task>) -> T) -> T {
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
        self.spawn_in(future, || None)
    }

    /// As [`spawn`](Self::spawn). If the future has to wait, `lane` says whether that is in one.
    pub(crate) fn spawn_in<'a>(
        &self,
        future: impl Future<Output = Result<Status>> + Send + 'static,
        lane: impl FnOnce() -> Option<&'a Arc<Lane>>,
    ) -> Result<Request> {
        let request = self.open_request()?;
        self.tasks.alive.fetch_add(1, Relaxed);
        if let Some(task) = self.advance(Task { request, job: Box::pin(future), leads: None }, None) {
            match lane() {
                Some(lane) => self.tasks.join(lane, task),
                None => self.tasks.add(task),
            }
        }
        Ok(request)
    }

    /// Leaves `future` to the progress calls, with no request. A handler may call this.
    pub(crate) fn defer(&self, future: impl Future<Output = Result<Status>> + Send + 'static) {
        self.tasks.alive.fetch_add(1, Relaxed);
        self.tasks.add(Task { request: Request::DONE, job: Box::pin(future), leads: None });
    }

    #[inline(never)]
    pub(crate) fn run_tasks(&self) {
        // One that ends does not count, since the next of its lane takes its place.
        let mut left = self.tasks.count.load(Relaxed);
        while left > 0
            && let Some(task) = self.tasks.change(VecDeque::pop_front)
        {
            if let Some(task) = self.advance(task, None) {
                self.tasks.add(task);
                left -= 1;
            }
        }
    }

    /// Asks the task behind `request` what it waits for. Says whether it is among those that are polled.
    pub(crate) fn inquire_of_task(&self, request: Request, inquiry: &mut Inquiry) -> bool {
        let task =
            self.tasks.change(|queue| queue.remove(queue.iter().position(|task| task.request == request)?));
        let Some(task) = task else { return false };
        self.advance(task, Some(inquiry)).into_iter().for_each(|task| self.tasks.add(task));
        true
    }

    /// Polls a task, and returns it unless it has ended.
    fn advance(&self, mut task: Task, inquiry: Option<&mut Inquiry>) -> Option<Task> {
        let Some(outcome) = self.as_task(|| poll(task.job.as_mut(), inquiry)) else { return Some(task) };
        drop(task.job);
        task.leads.into_iter().for_each(|lane| self.tasks.move_up(lane));
        self.tasks.alive.fetch_sub(1, Relaxed);
        self.complete(task.request, outcome);
        None
    }
}
