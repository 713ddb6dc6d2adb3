//! Why a job is stuck, slow or dead.

mod slow;
mod stuck;
mod wait_graph;
mod windows;

use serde::Serialize;

use super::job::Job;
pub use slow::MUCH_WAITING;

/// In the order in which findings are told: causes before their effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Crash,
    Stopped,
    NearMiss,
    MissingFromCollective,
    HeldLock,
    OpenEpoch,
    BudgetExhausted,
    Deadlock,
    /// A deadlock, unless a rank that polls or has other threads does something else.
    Cycle,
    /// A wait for a rank that has ended.
    Abandoned,
    Flood,
    ExhaustedList,
    Straggler,
}

impl Kind {
    pub fn title(self) -> &'static str {
        match self {
            Kind::Crash => "Crash",
            Kind::Stopped => "Stopped",
            Kind::NearMiss => "Near miss",
            Kind::MissingFromCollective => "Missing from a collective",
            Kind::HeldLock => "Held lock",
            Kind::OpenEpoch => "Open epoch",
            Kind::BudgetExhausted => "Budget exhausted",
            Kind::Deadlock => "Deadlock",
            Kind::Cycle => "Cycle",
            Kind::Abandoned => "Waiting in vain",
            Kind::Flood => "Flood",
            Kind::ExhaustedList => "Exhausted list",
            Kind::Straggler => "Straggler",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: Kind,
    /// The ranks to look at.
    pub ranks: Vec<u32>,
    /// Safe to print.
    pub text: String,
}

impl Finding {
    pub fn line(&self) -> String {
        format!("{}: {}", self.kind.title(), self.text)
    }
}

pub fn find(job: &Job) -> Vec<Finding> {
    let mut findings = stuck::find(job);
    findings.extend(windows::find(job));
    findings.extend(slow::find(job));
    findings.sort_by_key(|finding| finding.kind);
    findings
}

#[cfg(test)]
mod tests;
