//! The thread's work for `ofi`: many providers move only while someone polls them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::traffic::{CHECKUPS, Traffic};
use crate::Doorbell;
use crate::watcher::{Duty, Reminder, Round, Ticker};

/// How often the provider is polled with work outstanding, and without, so that peers can connect and read.
const BUSY_PERIOD: Duration = Duration::from_millis(1);
const IDLE_PERIOD: Duration = Duration::from_millis(20);
/// Some providers' files stay readable with nothing to do. After this many such wakes, the clock takes over.
const FALSE_ALARMS: u32 = 64;

/// What a rail and its steward have in common.
pub struct Shared {
    pub traffic: Mutex<Traffic>,
    pub unfinished: Reminder,
    pub is_asleep: AtomicBool,
    is_checkup_due: AtomicBool,
}

impl Shared {
    pub fn new(traffic: Traffic) -> Arc<Self> {
        let (is_asleep, is_checkup_due) = Default::default();
        Arc::new(Self {
            traffic: Mutex::new(traffic),
            unfinished: Reminder::default(),
            is_asleep,
            is_checkup_due,
        })
    }

    /// For whichever thread holds the lock. Says whether anything completed.
    #[inline]
    pub fn drive(&self, traffic: &mut Traffic) -> bool {
        let moved = traffic.poll();
        let is_due = self.is_checkup_due.load(Ordering::Relaxed);
        if is_due {
            self.is_checkup_due.store(false, Ordering::Relaxed);
            traffic.check_up();
        }
        moved || is_due
    }
}

pub struct Steward {
    shared: Arc<Shared>,
    doorbell: Doorbell,
    ticker: Ticker,
    checkup_period: Duration,
    next_checkup: Option<Instant>,
    false_alarms: u32,
}

impl Steward {
    pub fn new(shared: Arc<Shared>, doorbell: Doorbell, timeout: Duration) -> Self {
        let checkup_period = timeout / CHECKUPS;
        Self {
            shared,
            doorbell,
            ticker: Ticker::default(),
            checkup_period,
            next_checkup: None,
            false_alarms: 0,
        }
    }
}

impl Duty for Steward {
    fn attend(&mut self, round: &mut Round) {
        let shared = &*self.shared;
        let is_tick = self.ticker.tick(&shared.unfinished, round);
        if self.next_checkup <= Some(round.now) {
            self.next_checkup = Some(round.now + self.checkup_period);
            shared.is_checkup_due.store(true, Ordering::Relaxed);
        }
        let is_asleep = shared.is_asleep.load(Ordering::Acquire);
        let Ok(mut traffic) = shared.traffic.try_lock() else {
            return round.wake_at(round.now + if is_asleep { BUSY_PERIOD } else { IDLE_PERIOD });
        };
        if is_tick {
            traffic.flush();
        }
        let mut is_busy = traffic.outgoing > 0;
        if shared.drive(&mut traffic) || !traffic.finished.is_empty() {
            drop(traffic);
            self.false_alarms = 0;
            shared.is_asleep.store(false, Ordering::SeqCst);
            self.doorbell.ring();
        } else if is_asleep {
            match traffic.endpoint.wait_file().filter(|_| self.false_alarms < FALSE_ALARMS) {
                Some(file) => {
                    self.false_alarms += u32::from(round.is_ready(&file));
                    round.wake_on(&file, libc::POLLIN);
                }
                None => is_busy = true,
            }
        } else {
            self.false_alarms = 0;
        }
        round.wake_at(round.now + if is_busy { BUSY_PERIOD } else { IDLE_PERIOD });
    }
}
