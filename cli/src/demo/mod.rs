//! `limpid demo`: one small solver, run healthy and then starved of fragments, and what Limpid saw of each.

mod solver;

use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use limpid_telemetry::{Detail, Exposition, Reader};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::observe::findings::{self, Kind};
use crate::observe::job::{FAILURES, FALLBACKS, Job, SENT_BYTES, SENT_MESSAGES};
use crate::observe::text;
use solver::{LAYERS, Outcome, ROWS, WIDTH};

/// Fast boxes need no fragment, and would carry half of the rows.
const STARVATION: &[&str] = &["btl_sm_free_list_max=1", "btl_sm_fbox_max=0"];
const PARKED: &str = "limpid_pml_fallback_duration_seconds";
/// Rounding stays far below this, and one wrong or late halo row goes far above it.
const TOLERANCE: f64 = 1e-9;
const COLUMNS: usize = 88;

#[derive(clap::Args)]
pub struct Arguments {
    /// How many ranks share the block
    #[arg(short = 'n', long, default_value_t = 4, value_name = "N", value_parser = value_parser!(u32).range(2..=ROWS as i64))]
    ranks: u32,
    /// How many time steps to take
    #[arg(long, default_value_t = 2000, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    steps: u32,
    /// Serve /metrics at HOST:PORT, or at a port on loopback; port 0 takes any that is free
    #[arg(long, default_value = "0", value_name = "ADDR")]
    metrics: String,
    /// Serve them for this long after the end [default: 1m at a terminal, or else 0s]
    #[arg(long, value_name = "TIME", value_parser = limpid::parameters::time)]
    linger: Option<Duration>,
    #[arg(long, hide = true)]
    as_rank: bool,
}

struct Run {
    outcome: Outcome,
    job: Job,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let Arguments { ranks, steps, ref metrics, linger, as_rank } = arguments;
    let mut out = io::stdout();
    if as_rank {
        limpid::allow_tracing();
        let outcome = limpid::run(|world| solver::solve(world, steps))?;
        writeln!(out, "{}", serde_json::to_string(&outcome)?)?;
        return Ok(ExitCode::SUCCESS);
    }

    let names = ["healthy", "starved"].map(|state| format!("demo-{state}-{}", std::process::id()));
    let exposition = Arc::new(Exposition::of_node(Reader::of_jobs(&names), Detail::default()));
    let address = exposition.serve(metrics)?;
    let url = format!("http://{address}/metrics");
    say(format!(
        "Heat spreads through a block of {WIDTH} x {ROWS} x {LAYERS} cells, shared by {ranks} ranks. In each of \
         {steps} steps, neighbours trade the {LAYERS} rows of their faces through shared memory."
    ))?;
    writeln!(out, "Metrics: {url}\n")?;
    let healthy = run(&arguments, &names[0], &[])?;
    let starved = run(&arguments, &names[1], STARVATION)?;

    compare(&healthy, &starved)?;
    say(format!(
        "Both answers are right, and the program cannot tell that anything is wrong. Limpid counts this in \
         every job, and `limpid why {}` names the cause:",
        names[1]
    ))?;
    for finding in findings::find(&starved.job).iter().filter(|finding| finding.kind == Kind::ExhaustedList) {
        let text = finding.line();
        writeln!(out, "{}", textwrap::indent(&textwrap::fill(&text, COLUMNS - 4), "    "))?;
    }
    writeln!(out)?;

    let is_attended = io::stdin().is_terminal() && out.is_terminal();
    let linger = linger.unwrap_or(Duration::from_secs(if is_attended { 60 } else { 0 }));
    if !linger.is_zero() {
        writeln!(out, "To see what Prometheus would:\n\n    curl -s {url} | grep fallbacks\n")?;
        let leave = if is_attended { " Press Enter to leave now." } else { "" };
        writeln!(out, "That is served for {}.{leave}", humantime::format_duration(linger))?;
        pause(linger, is_attended)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn say(paragraph: String) -> io::Result<()> {
    writeln!(io::stdout(), "{}\n", textwrap::fill(&paragraph, COLUMNS))
}

/// Runs the solver as `limpid run` would any program.
fn run(Arguments { ranks, steps, .. }: &Arguments, name: &str, parameters: &[&str]) -> Result<Run> {
    let mut out = io::stdout();
    let how = if parameters.is_empty() { "the defaults".into() } else { parameters.join(", ") };
    write!(out, "Job {name}, with {how} ... ")?;
    out.flush()?;

    let this = std::env::current_exe().context("cannot tell where this command is")?;
    let mut command = Command::new(&this);
    command.args(["run", &format!("--ranks={ranks}"), &format!("--param=job_name={name}")]);
    command.args(parameters.iter().map(|parameter| format!("--param={parameter}")));
    command.arg(&this).args(["demo", "--as-rank", &format!("--steps={steps}")]);
    // SAFETY: the closure only makes a system call.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the solver failed: {}", output.status);

    let mut outcome = Outcome { time: Duration::ZERO, error: 0.0 };
    for of_rank in serde_json::Deserializer::from_slice(&output.stdout).into_iter() {
        let Outcome { time, error } = of_rank.context("the solver's answer is not a number")?;
        outcome = Outcome { time: outcome.time.max(time), error: outcome.error.max(error) };
    }
    ensure!(outcome.error < TOLERANCE, "the solver's answer is wrong, by {:e} of its peak", outcome.error);
    writeln!(out, "done")?;

    let job = Job::all(&[], &Reader::of_job(name).read().snapshots).pop().with_context(|| {
        let root = limpid_telemetry::directory::root();
        format!(
            "the ranks could not keep their counters in {root:?}; set LIMPID_TELEMETRY_DIR to another folder"
        )
    })?;
    Ok(Run { outcome, job })
}

fn compare(healthy: &Run, starved: &Run) -> io::Result<()> {
    fn count(run: &Run, metric: &str) -> String {
        text::count(run.job.total(metric, &[]) as f64)
    }
    fn largest_list(run: &Run) -> String {
        let lists = run.job.ranks.values().flat_map(|rank| rank.now.lists());
        let largest = lists.filter(|list| list.labels[0] == "sm").max_by_key(|list| list.size);
        largest.map_or_default(|list| format!("{} of {}", list.size, list.limit))
    }
    fn parked(run: &Run) -> String {
        let mean = run.job.total(&format!("{PARKED}_sum"), &[]).checked_div(run.job.total(PARKED, &[]));
        mean.map_or("-".into(), |mean| format!("{} µs", mean / 1000))
    }
    let mut out = io::stdout();
    writeln!(out, "\n{:36}{:>12}{:>12}", "", "healthy", "starved")?;
    let mut line = |title: &str, of: fn(&Run) -> String| {
        writeln!(out, "    {title:32}{:>12}{:>12}", of(healthy), of(starved))
    };
    line("Error against the exact solution", |run| format!("{:.0e}", run.outcome.error))?;
    line("Messages", |run| count(run, SENT_MESSAGES))?;
    line("Payload", |run| text::bytes(run.job.total(SENT_BYTES, &[])))?;
    line("Fragments in the largest list", largest_list)?;
    line("Allocation failures", |run| count(run, FAILURES))?;
    line("Fallbacks", |run| count(run, FALLBACKS))?;
    line("Mean time that a send was parked", parked)?;
    line("Time to solve", |run| format!("{:.2} s", run.outcome.time.as_secs_f64()))?;
    writeln!(out)
}

fn pause(time: Duration, until_enter: bool) -> io::Result<()> {
    let stdin = io::stdin();
    let mut awaited = Vec::from_iter(until_enter.then(|| PollFd::new(&stdin, PollFlags::IN)));
    if poll(&mut awaited, Timespec::try_from(time).ok().as_ref())? > 0 {
        stdin.read_line(&mut String::new())?;
    }
    Ok(())
}
