//! The one thread that stands in for a rank's network BTLs while the rank computes or sleeps.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub(crate) use limpid_telemetry::lock;
use rustix::event::{EventfdFlags, eventfd};

use crate::with_signals_blocked;

/// Work for the thread. It must not wait.
pub(crate) trait Duty: Send {
    /// Does what is due, and says in `round` when to be called again. May be called sooner.
    fn attend(&mut self, round: &mut Round);
}

/// What woke the thread, and what is to wake it next.
pub(crate) struct Round {
    /// No wait adds more to this than it was meant to last, so that a job that is suspended misses no deadline.
    pub now: Instant,
    woke: Instant,
    ready: Vec<RawFd>,
    wanted: Vec<libc::pollfd>,
    deadline: Option<Instant>,
}

impl Round {
    pub fn is_ready(&self, file: &impl AsRawFd) -> bool {
        self.ready.binary_search(&file.as_raw_fd()).is_ok()
    }

    pub fn wake_on(&mut self, file: &impl AsRawFd, events: i16) {
        self.wanted.push(libc::pollfd { fd: file.as_raw_fd(), events, revents: 0 });
    }

    pub fn wake_at(&mut self, time: Instant) {
        self.deadline = Some(self.deadline.map_or(time, |deadline| deadline.min(time)));
    }

    fn wait(&mut self) {
        let left = self.deadline.take().map(|deadline| deadline.saturating_duration_since(self.now));
        let millis = left.map_or(-1, |left| left.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX));
        // SAFETY: the pointer and length are those of `wanted`. A file closed meanwhile only wakes us.
        unsafe { libc::poll(self.wanted.as_mut_ptr(), self.wanted.len() as _, millis) };
        self.ready.clear();
        self.ready.extend(self.wanted.drain(..).filter(|file| file.revents != 0).map(|file| file.fd));
        self.ready.sort_unstable();
        let before = std::mem::replace(&mut self.woke, Instant::now());
        self.now += (self.woke - before).min(left.unwrap_or(Duration::MAX));
    }
}

type Post = Mutex<Option<Box<dyn Duty>>>;

struct Roster {
    posts: Mutex<Vec<Weak<Post>>>,
    nudge: OwnedFd,
    stop: AtomicBool,
}

impl Roster {
    fn nudge(&self) {
        let _ = rustix::io::write(&self.nudge, &1u64.to_ne_bytes());
    }

    fn serve(&self) {
        let now = Instant::now();
        let mut round = Round { now, woke: now, ready: Vec::new(), wanted: Vec::new(), deadline: None };
        loop {
            if round.is_ready(&self.nudge) {
                let _ = rustix::io::read(&self.nudge, &mut [0; 8]);
            }
            if self.stop.load(Ordering::Acquire) {
                return;
            }
            for post in lock(&self.posts).iter().filter_map(Weak::upgrade) {
                lock(&post).iter_mut().for_each(|duty| duty.attend(&mut round));
            }
            round.wake_on(&self.nudge, libc::POLLIN);
            round.wait();
        }
    }
}

struct Watcher {
    roster: Arc<Roster>,
    thread: Option<JoinHandle<()>>,
}

impl Watcher {
    fn start() -> io::Result<Self> {
        let nudge = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let roster = Arc::new(Roster { posts: Mutex::default(), nudge, stop: AtomicBool::new(false) });
        let served = roster.clone();
        let builder = thread::Builder::new().name("limpid-network".into());
        let thread = with_signals_blocked(|| builder.spawn(move || served.serve()))?;
        Ok(Self { roster, thread: Some(thread) })
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.roster.stop.store(true, Ordering::Release);
        self.roster.nudge();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Keeps a duty attended. The thread starts with the first watch and ends with the last.
pub(crate) struct Watch {
    post: Arc<Post>,
    watcher: Arc<Watcher>,
}

impl Watch {
    pub fn start(duty: impl Duty + 'static) -> io::Result<Self> {
        static RUNNING: Mutex<Weak<Watcher>> = Mutex::new(Weak::new());
        let mut running = lock(&RUNNING);
        let watcher = match running.upgrade() {
            Some(watcher) => watcher,
            None => Arc::new(Watcher::start()?),
        };
        *running = Arc::downgrade(&watcher);
        let post: Arc<Post> = Arc::new(Mutex::new(Some(Box::new(duty))));
        lock(&watcher.roster.posts).push(Arc::downgrade(&post));
        watcher.roster.nudge();
        Ok(Self { post, watcher })
    }

    /// Has the duty attended at once.
    pub fn nudge(&self) {
        self.watcher.roster.nudge();
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        lock(&self.post).take();
        // A file stays open for as long as the thread polls it.
        self.nudge();
    }
}

/// Tells the thread that the rank left work unfinished, at the price of one load while that keeps happening:
/// the thread goes on ticking for a while, so that it need not be woken for each burst.
#[derive(Default)]
pub(crate) struct Reminder(AtomicU8);

const STOPPED: u8 = 0;
const TICKING: u8 = 1;
const SET: u8 = 2;

impl Reminder {
    #[inline]
    pub fn set(&self, watch: &Watch) {
        if self.0.load(Ordering::Acquire) != SET && self.0.swap(SET, Ordering::AcqRel) == STOPPED {
            watch.nudge();
        }
    }
}

/// The thread's side of a [`Reminder`].
#[derive(Default)]
pub(crate) struct Ticker {
    next: Option<Instant>,
    quiet_ticks: u32,
}

impl Ticker {
    const PERIOD: Duration = Duration::from_millis(1);
    const LINGER: u32 = 16;

    /// Whether a tick is due. At least two follow each [`Reminder::set`].
    pub fn tick(&mut self, reminder: &Reminder, round: &mut Round) -> bool {
        let due = self.next.is_some_and(|next| next <= round.now);
        if due || self.next.is_none() {
            let was_set =
                reminder.0.compare_exchange(SET, TICKING, Ordering::AcqRel, Ordering::Acquire).is_ok();
            self.quiet_ticks = if was_set { 0 } else { self.quiet_ticks.saturating_add(1) };
            let stop = !was_set
                && (!due || self.quiet_ticks >= Self::LINGER)
                && reminder.0.compare_exchange(TICKING, STOPPED, Ordering::AcqRel, Ordering::Acquire)
                    != Err(SET);
            self.next = (!stop).then(|| round.now + Self::PERIOD);
        }
        self.next.inspect(|&next| round.wake_at(next));
        due
    }

    /// Whether the rank has stayed away for a whole tick.
    pub fn is_rank_away(&self) -> bool {
        self.quiet_ticks > 0
    }
}
