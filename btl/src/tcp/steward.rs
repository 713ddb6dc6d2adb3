//! Looks after open connections, on the thread of `tcp`, while the rank is away.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::channel::Channel;
use super::{Shared, socket};
use crate::watcher::{Duty, Round, Ticker, lock};

pub struct Steward {
    shared: Arc<Shared>,
    pub channels: Vec<Arc<Channel>>,
    ticker: Ticker,
    next_checkup: Option<Instant>,
}

impl Duty for Steward {
    fn attend(&mut self, round: &mut Round) {
        self.check_up(round);
        self.stand_in(round);
    }
}

impl Steward {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, channels: Vec::new(), ticker: Ticker::default(), next_checkup: None }
    }

    /// Keep-alive probes guard an idle connection. This guards one that has bytes to send.
    fn check_up(&mut self, round: &mut Round) {
        let settings = &self.shared.settings;
        if self.next_checkup <= Some(round.now) {
            self.next_checkup = Some(round.now + socket::probe_interval(settings));
            self.channels.retain(|channel| {
                if channel.socket().is_some_and(|socket| socket::is_silent(socket, settings.timeout)) {
                    channel.sever(format!("no answer within btl_tcp_timeout, {:?}", settings.timeout));
                    self.shared.job.doorbell.ring();
                }
                lock(&channel.outbox).broken.is_none()
            });
        }
        if let Some(time) = self.next_checkup.filter(|_| !self.channels.is_empty()) {
            round.wake_at(time);
        }
    }

    /// Writes what the rank left unwritten, and wakes it if it sleeps and something has arrived.
    fn stand_in(&mut self, round: &mut Round) {
        let is_tick = self.ticker.tick(&self.shared.unwritten, round);
        let is_asleep = self.shared.is_asleep.load(Ordering::Acquire);
        let mut wakes = false;
        for channel in &self.channels {
            let Some(socket) = channel.socket() else { continue };
            let (is_ready, mut events) = (round.is_ready(socket), if is_asleep { libc::POLLIN } else { 0 });
            wakes |= is_ready;
            // A rank that holds the lock sets the reminder afterwards if it leaves anything.
            if let Ok(mut outbox) = channel.outbox.try_lock() {
                if outbox.broken.is_some() && !is_ready {
                    continue;
                }
                wakes |= (is_tick || is_ready) && outbox.write(socket);
                if outbox.is_blocked && (is_asleep || self.ticker.is_rank_away()) {
                    events |= libc::POLLOUT;
                }
            }
            if events != 0 {
                round.wake_on(socket, events);
            }
        }
        if wakes {
            self.shared.is_asleep.store(false, Ordering::SeqCst);
            self.shared.job.doorbell.ring();
        }
    }
}
