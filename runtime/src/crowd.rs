//! A node that has more ranks than cores: where each should run, and whether they have the cores to themselves.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use limpid_btl::node::Node;
use limpid_btl::{Job, Peer};
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// The time between two looks at where a rank runs. It grows while the kernel keeps moving the rank away.
const LOOKS: std::ops::RangeInclusive<Duration> = Duration::from_millis(4)..=Duration::from_secs(1);
/// Every rank reads every rank's clock, so readings lie this far apart for each pair of ranks.
const READING: Duration = Duration::from_micros(8);
/// And at least this far, since the clock of a running rank lags by up to one of the kernel's ticks.
const LEAST_READING: Duration = Duration::from_millis(16);

pub(crate) struct Crowd {
    /// Without shared memory, a rank knows nothing of the others but their number.
    node: Option<Arc<Node>>,
    me: Peer,
    place: usize,
    size: usize,
    state: Mutex<State>,
}

struct State {
    next_look: Instant,
    interval: Duration,
    /// When the ranks' clocks were last read, and the processor time that they showed together.
    reading: Option<(Instant, Duration)>,
    /// Unknown until the second reading.
    has_strangers: Option<bool>,
}

impl Crowd {
    pub fn of(job: &Job) -> Self {
        let (node, interval, me) = (job.node.clone(), *LOOKS.start(), job.me.index());
        node.iter().for_each(|node| node.introduce(job.me));
        let here = |nodes: &[u32]| nodes.iter().filter(|&&node| node == job.nodes[me]).count();
        let state = State { next_look: Instant::now(), interval, reading: None, has_strangers: None };
        Self {
            node,
            me: job.me,
            place: here(&job.nodes[..me]),
            size: here(&job.nodes),
            state: Mutex::new(state),
        }
    }

    /// Now and then moves a waiting rank to its core, and leaves it free to move on.
    ///
    /// The kernel is slow to balance ranks that only yield. It knows better while some sleep, or beside strangers.
    #[inline]
    pub fn spread(&self, now: Instant) {
        if let Ok(mut state) = self.state.try_lock()
            && now >= state.next_look
        {
            let has_moved = self.go_home(&mut state, now).is_some();
            let interval = if has_moved { state.interval * 2 } else { state.interval / 2 };
            state.interval = interval.clamp(*LOOKS.start(), *LOOKS.end());
            state.next_look = now + state.interval;
        }
    }

    #[cold]
    fn go_home(&self, state: &mut State, now: Instant) -> Option<()> {
        let allowed = sched_getaffinity(None).ok()?;
        let count = allowed.count() as usize;
        // Ranks are dealt to the cores forth and back, so neighbours run side by side, and some share a cache.
        let turn = self.place % (2 * count);
        let home = cores(&allowed).nth(turn.min(2 * count - 1 - turn))?;
        if self.size <= count || home == sched_getcpu() {
            return None;
        }
        if let Some(node) = &self.node
            && (node.ranks().iter().any(|&peer| node.doorbell(peer).is_armed())
                || state.lacks_time(node, now) == Some(true))
        {
            return None;
        }
        let mut own = CpuSet::new();
        own.set(home);
        sched_setaffinity(None, &own).and_then(|()| sched_setaffinity(None, &allowed)).ok()
    }

    /// Call as a wait begins. Says whether this rank began the last one on its core too.
    #[inline]
    pub fn stir(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.stir(self.me, sched_getcpu()))
    }

    /// Whether other programs may have the cores.
    pub fn has_strangers(&self, now: Instant) -> bool {
        let Some(node) = &self.node else { return true };
        self.state.try_lock().is_ok_and(|mut state| state.lacks_time(node, now) == Some(true))
    }
}

impl State {
    /// Whether the ranks have lacked half a core or more between the last two readings.
    fn lacks_time(&mut self, node: &Node, now: Instant) -> Option<bool> {
        let least = READING * (node.ranks().len() as u32).saturating_pow(2);
        if self.reading.is_none_or(|(then, _)| now - then >= least.max(LEAST_READING)) {
            let (mut used, mut all) = (Duration::ZERO, CpuSet::new());
            for process in node.processes().filter_map(|id| Pid::from_raw(id as i32)) {
                used += processor_time(process).unwrap_or_default();
                sched_getaffinity(Some(process)).iter().flat_map(cores).for_each(|core| all.set(core));
            }
            if let Some((then, before)) = self.reading.replace((now, used)) {
                self.has_strangers = Some(used + (now - then) / 2 <= before + (now - then) * all.count());
            }
        }
        self.has_strangers
    }
}

fn cores(set: &CpuSet) -> impl Iterator<Item = usize> {
    (0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).take(set.count() as usize)
}

fn processor_time(process: Pid) -> Option<Duration> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes only to the variable that it is handed.
    let is_read = unsafe {
        libc::clock_getcpuclockid(process.as_raw_pid(), &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}
