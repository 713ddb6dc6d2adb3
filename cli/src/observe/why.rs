//! `limpid why`: why a job is stuck, slow or dead.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use limpid_telemetry::State;
use serde_json::json;

use super::findings;
use super::job::{Job, Rank};
use super::source::Source;
use super::text::{self, activity};

/// A waiting rank must renew its note twice between the looks.
const SHORTEST_WATCH: Duration = Duration::from_millis(400);
const MOST_GROUPS: usize = 24;
const MOST_HISTORIES: usize = 16;
const MOST_EVENTS: usize = 6;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Print everything as JSON
    #[arg(long)]
    json: bool,
    /// How long to watch. To find a straggler it should cover an iteration of the program
    #[arg(long, value_name = "TIME", default_value = "800ms", value_parser = limpid::parameters::time)]
    watch: Duration,
}

pub fn main(Arguments { source, json, watch }: Arguments) -> anyhow::Result<ExitCode> {
    let jobs = source.watch(watch)?;
    anyhow::ensure!(!jobs.is_empty(), source.absence());

    let mut out = Vec::new();
    if json {
        serde_json::to_writer_pretty(&mut out, &jobs.iter().map(as_json).collect::<Vec<_>>())?;
        writeln!(out)?;
    } else {
        jobs.iter().try_for_each(|job| explain(job, watch, &mut out))?;
    }
    io::stdout().write_all(&out)?;
    Ok(ExitCode::SUCCESS)
}

fn as_json(job: &Job) -> serde_json::Value {
    let ranks = job.ranks.values().map(|rank| {
        let process = &rank.now.process;
        json!({
            "rank": process.rank,
            "host": process.host,
            "pid": process.pid,
            "state": rank.now.state,
            "stopped": rank.now.stopped,
            "waiting": rank.waiting(),
            "note": rank.note,
            "events": rank.now.events(),
        })
    });
    let process = job.process();
    json!({
        "job": process.job,
        "step": process.step,
        "program": process.program,
        "size": process.size,
        "findings": findings::find(job),
        "ranks": ranks.collect::<Vec<_>>(),
    })
}

fn explain(job: &Job, watch: Duration, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{}\n", job.title())?;
    let terminal = io::stdout().is_terminal().then(crossterm::terminal::size).and_then(Result::ok);
    let width = terminal.filter(|size| size.0 > 0).map_or(usize::MAX, |size| size.0.into());
    let findings = findings::find(job);
    for finding in &findings {
        let line = finding.line();
        writeln!(out, "{}", textwrap::fill(&line, textwrap::Options::new(width).subsequent_indent("  ")))?;
    }
    if job.is_running() && watch < SHORTEST_WATCH {
        writeln!(out, "A watch of under {} can miss a deadlock.", text::time(SHORTEST_WATCH))?;
    } else if findings.is_empty() {
        writeln!(out, "Found nothing wrong.")?;
    }
    if !job.is_whole() {
        let unseen = (job.process().size as usize).saturating_sub(job.ranks.len());
        writeln!(
            out,
            "{} cannot be seen. Name any other nodes with --from.",
            text::amount(unseen as u64, "rank")
        )?;
    }
    writeln!(out)?;

    let groups = [false, true].map(|relative| group(job, relative));
    let groups = &groups[usize::from(groups[0].len() > 8 && groups[1].len() < groups[0].len())];
    for (activity, ranks) in groups.iter().take(MOST_GROUPS) {
        let numbers: Vec<_> = ranks.iter().map(|rank| rank.number()).collect();
        writeln!(out, "  {}: {activity}{}", text::ranks(&numbers), how_long(ranks))?;
    }
    if groups.len() > MOST_GROUPS {
        writeln!(out, "  and {} more groups, which --json lists", groups.len() - MOST_GROUPS)?;
    }
    if job.ranks.values().any(|rank| rank.now.state == State::Dead) {
        histories(job, out)?;
    }
    writeln!(out)
}

/// The ranks that are doing the same thing, in the order of their first.
fn group(job: &Job, relative: bool) -> Vec<(String, Vec<&Rank>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for rank in job.ranks.values() {
        let waits_much = rank.is_running() && rank.note.is_none() && rank.waiting() >= findings::MUCH_WAITING;
        groups.entry((activity(rank, relative), waits_much)).or_default().push(rank);
    }
    let mut groups = Vec::from_iter(groups.into_iter().map(|((activity, _), ranks)| (activity, ranks)));
    groups.sort_by_key(|(_, ranks)| ranks[0].number());
    groups
}

fn how_long(ranks: &[&Rank]) -> String {
    match ranks.iter().filter_map(|rank| Some(rank.note.as_ref()?.age)).max() {
        _ if !ranks[0].is_running() => String::new(),
        Some(age) => format!(", for {}", text::time(age)),
        None => {
            let share = ranks.iter().map(|rank| rank.waiting()).sum::<f64>() / ranks.len() as f64;
            format!(", waiting {} of the time", text::percent(share))
        }
    }
}

fn histories(job: &Job, out: &mut impl Write) -> io::Result<()> {
    // The rank that failed first is seldom one that was waiting.
    let mut ranks: Vec<_> = job.ranks.values().collect();
    ranks.sort_by_key(|rank| (rank.now.state != State::Dead, rank.note.is_some()));
    for rank in ranks.iter().take(MOST_HISTORIES) {
        let process = &rank.now.process;
        let host = text::plain(&process.host);
        writeln!(out, "\nLast events of rank {} (process {} on {host}):", process.rank, process.pid)?;
        let events = rank.now.events();
        for event in &events[events.len().saturating_sub(MOST_EVENTS)..] {
            let times = if event.times > 1 { format!(" ({} times)", event.times) } else { String::new() };
            writeln!(out, "  {:>8} ago  {}{times}", text::time(event.age), event.happening)?;
        }
    }
    if ranks.len() > MOST_HISTORIES {
        writeln!(out, "\n--json lists the other ranks' events.")?;
    }
    Ok(())
}
