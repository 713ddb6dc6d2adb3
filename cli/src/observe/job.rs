//! A job as two looks at its pages show it.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use limpid_telemetry::{Note, Process, Snapshot, State};

use super::text::{amount, plain, time};

pub const SENT_BYTES: &str = "limpid_btl_sent_bytes_total";
pub const RECEIVED_BYTES: &str = "limpid_btl_received_bytes_total";
pub const SENT_MESSAGES: &str = "limpid_btl_sent_messages_total";
pub const RECEIVED_MESSAGES: &str = "limpid_btl_received_messages_total";
pub const FAILURES: &str = "limpid_fragment_allocation_failures_total";
pub const FALLBACKS: &str = "limpid_pml_fallbacks_total";
pub const BACKLOG: &str = "limpid_pml_backlog";
pub const UNEXPECTED_BYTES: &str = "limpid_pml_unexpected_bytes";
pub const UNEXPECTED_MESSAGES: &str = "limpid_pml_unexpected_messages";
pub const WAITED: &str = "limpid_wait_seconds_total";

pub type Labels<'a> = &'a [(&'a str, &'a str)];

/// One world: the ranks of one step of a job.
pub struct Job {
    /// Those that can be seen from here. Never empty.
    pub ranks: BTreeMap<u32, Rank>,
}

pub struct Rank {
    /// The earlier look. Without one, figures are for the rank's whole life.
    before: Option<Snapshot>,
    pub now: Snapshot,
    pub note: Option<Note>,
}

impl Job {
    pub fn all(before: &[Snapshot], now: &[Snapshot]) -> Vec<Job> {
        let before: HashMap<_, _> = before.iter().map(|snapshot| (&snapshot.process, snapshot)).collect();
        let mut jobs = BTreeMap::<_, BTreeMap<_, _>>::new();
        for now in now.iter().filter(|now| !now.process.is_summary()) {
            let Process { job, step, rank, .. } = &now.process;
            let ranks = jobs.entry((job, step)).or_default();
            ranks.insert(*rank, Rank { before: None, now: now.clone(), note: now.note() });
        }
        let mut jobs: Vec<_> = jobs.into_values().map(|ranks| Job { ranks }).collect();
        for rank in jobs.iter_mut().filter(|job| job.is_running()).flat_map(|job| job.ranks.values_mut()) {
            rank.before = before.get(&rank.now.process).copied().cloned();
        }
        jobs
    }

    /// What its first rank says of the job.
    pub fn process(&self) -> &Process {
        &self.ranks.values().next().expect("a job has a rank").now.process
    }

    pub fn is_running(&self) -> bool {
        self.ranks.values().any(Rank::is_running)
    }

    pub fn is_whole(&self) -> bool {
        self.ranks.len() == self.process().size as usize
    }

    /// The time since any rank's last event.
    pub fn silence(&self) -> Duration {
        self.ranks.values().map(Rank::silence).min().unwrap_or_default()
    }

    pub fn lifetime(&self) -> Duration {
        self.ranks.values().map(Rank::lifetime).max().unwrap_or_default()
    }

    pub fn total(&self, metric: &str, labels: Labels<'_>) -> u64 {
        self.ranks.values().map(|rank| rank.now.total(metric, labels)).fold(0, u64::saturating_add)
    }

    pub fn rate(&self, metric: &str, labels: Labels<'_>) -> f64 {
        self.ranks.values().map(|rank| rank.rate(metric, labels)).sum()
    }

    /// The label values of a metric's series, in any rank.
    pub fn series(&self, metric: &str) -> std::collections::BTreeSet<&[String]> {
        let samples = self.ranks.values().flat_map(|rank| rank.now.samples());
        samples.filter(|sample| sample.metric.name == metric).map(|sample| sample.labels).collect()
    }

    /// Such as `Job 1234 (solver): 8 ranks, 7 running, 1 dead, 12.0 s`.
    pub fn title(&self) -> String {
        let Process { job, step, program, size, .. } = self.process();
        let step = if step == job { String::new() } else { format!(", step {step}") };
        let states = State::ALL.iter().filter_map(|&state| {
            match self.ranks.values().filter(|rank| rank.now.state == state).count() {
                0 => None,
                count if count == *size as usize => Some(format!(" {}", state.name())),
                count => Some(format!(", {count} {}", state.name())),
            }
        });
        let (ranks, states) = (amount((*size).into(), "rank"), states.collect::<String>());
        plain(&format!("Job {job}{step} ({program}): {ranks}{states}, {}", time(self.lifetime())))
    }
}

impl Rank {
    pub fn number(&self) -> u32 {
        self.now.process.rank
    }

    pub fn is_running(&self) -> bool {
        self.now.state == State::Running
    }

    fn silence(&self) -> Duration {
        self.now.events().last().map_or_default(|event| event.age)
    }

    /// A crash leaves no time of death, so a dead rank's life is taken to end at its last sign.
    fn lifetime(&self) -> Duration {
        let age = self.now.age(self.now.process.started);
        match self.now.state {
            State::Running => age,
            _ => age.saturating_sub(self.silence()).max(Duration::from_nanos(self.now.total(WAITED, &[]))),
        }
    }

    /// The time that [`Rank::gain`] covers.
    pub fn span(&self) -> Duration {
        self.before.as_ref().map_or_else(|| self.lifetime(), |before| self.now.age(before.taken))
    }

    pub fn gain(&self, metric: &str, labels: Labels<'_>) -> u64 {
        let before = self.before.as_ref().map_or(0, |before| before.total(metric, labels));
        self.now.total(metric, labels).saturating_sub(before)
    }

    pub fn rate(&self, metric: &str, labels: Labels<'_>) -> f64 {
        self.gain(metric, labels) as f64 / self.span().as_secs_f64().max(1e-3)
    }

    /// The share of its time that the rank spent waiting in MPI.
    pub fn waiting(&self) -> f64 {
        if self.stalled().is_some() { 1.0 } else { (self.rate(WAITED, &[]) / 1e9).min(1.0) }
    }

    /// The note of a rank that was in the same wait at both looks, and got nowhere between them.
    pub fn stalled(&self) -> Option<&Note> {
        let (before, note) = (self.before.as_ref()?, self.note.as_ref().filter(|_| self.is_running())?);
        let same = before.blocked_since() == self.now.blocked_since() && before.note()?.steps == note.steps;
        let traffic = [SENT_BYTES, RECEIVED_BYTES, SENT_MESSAGES, RECEIVED_MESSAGES];
        (same && traffic.iter().all(|metric| self.gain(metric, &[]) == 0)).then_some(note)
    }

    /// Whether the rank made a whole search for messages between the looks. One that had no processor may have
    /// its answer waiting for it.
    pub fn has_searched(&self) -> bool {
        self.before.as_ref().is_some_and(|before| self.now.pulse().saturating_sub(before.pulse()) >= 2)
    }
}
