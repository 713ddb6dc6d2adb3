//! `limpid run`: start a job on this node, and stay until nothing is left of it.

mod binding;
mod guard;
mod metrics;
mod output;
mod pmi_server;
mod pmi_socket;
mod poll;
mod record;
mod spawn;
mod supervisor;
mod timeline;
mod verdict;
mod watch;

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::iter::repeat_n;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, ValueHint};
use limpid::parameters::{self, Source};
use limpid::wireup;
use limpid_telemetry::directory::ROOT_VARIABLE;
use limpid_telemetry::environment::value_in;
use limpid_telemetry::is_stream;

use crate::exec::Overrides;
use crate::observe::report;
use binding::{Binding, Level};
pub use spawn::model;
use supervisor::Supervisor;
pub use watch::Watcher;

#[derive(Args)]
pub struct Arguments {
    /// How many ranks to start
    #[arg(short = 'n', long, default_value_t = 1, value_name = "N", value_parser = crate::rank_count::parse)]
    ranks: u32,
    #[command(flatten)]
    options: Options,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    words: Vec<OsString>,
}

/// What holds for a whole job, however it was spelt.
#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub metrics: metrics::Options,
    /// Write one page with findings, plots over time and the traffic between ranks
    #[arg(long, value_name = "FILE.html", value_parser = output_path())]
    pub report: Option<PathBuf>,
    /// Write one timeline of all ranks' spans, which ui.perfetto.dev opens
    #[arg(long, value_name = "FILE", value_parser = output_path())]
    pub trace: Option<PathBuf>,
    #[command(flatten)]
    pub recording: record::Options,
    #[command(flatten)]
    pub overrides: Overrides,
    /// What each rank is bound to, when there are enough free cores
    #[arg(long, value_enum, default_value_t, value_name = "LEVEL", ignore_case = true)]
    pub bind_to: Level,
    /// Start each line of output with its rank
    #[arg(long)]
    pub label: bool,
    /// End the job after this long, such as 90s or 2h; 0 is no limit
    #[arg(long, value_name = "TIME", value_parser = limpid::parameters::time)]
    pub timeout: Option<Duration>,
    /// How long ranks that were told to end have before they are killed
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = limpid::parameters::time)]
    pub kill_after: Duration,
}

impl Options {
    /// Whether a file may have to wait for its reader.
    fn writes_to_stream(&self) -> bool {
        [&self.metrics.metrics_file, &self.report, &self.trace]
            .into_iter()
            .flatten()
            .any(|path| is_stream(path))
    }
}

/// With its file forgotten, an option would take the program for it, and overwrite that.
fn output_path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        let mut start = [0; 4];
        if path.is_file() {
            let _ = File::open(&path).and_then(|mut file| file.read(&mut start));
        }
        match start {
            [0x7f, b'E', b'L', b'F'] | [b'#', b'!', ..] => {
                Err("that is a program; name the file to write before it")
            }
            _ => Ok(path),
        }
    })
}

/// A path that cannot be written is better found before the job than after it. A pipe would end by that.
pub fn try_out(path: &Path, write: impl FnOnce() -> Result<()>) -> Result<()> {
    if is_stream(path) { Ok(()) } else { write() }
}

/// The ranks of a job that run one command line.
#[derive(Default)]
pub struct Program {
    pub ranks: u32,
    pub words: Vec<OsString>,
    pub folder: Option<PathBuf>,
    pub environment: Vec<(OsString, OsString)>,
}

impl Program {
    /// What its ranks are given for a variable, by an option or else by this process.
    fn variable(&self, name: &str) -> Option<String> {
        let value = value_in(std::env::vars_os().chain(self.environment.iter().cloned()), name)?;
        Some(value.to_string_lossy().into())
    }

    /// How many cores each rank wants.
    fn width(&self) -> usize {
        let threads = self.variable("OMP_NUM_THREADS").unwrap_or_default();
        threads.split(',').next().and_then(|count| count.trim().parse().ok()).unwrap_or(1).max(1)
    }
}

/// A job that is about to start.
pub struct Job {
    /// The `mpi_job` label of its ranks.
    pub name: String,
    /// Its ranks' step, or the start of it where a rank's script runs several MPI programs in turn.
    pub step: String,
    pub size: u32,
    /// What every rank's environment gains.
    pub environment: Vec<(OsString, OsString)>,
}

/// Everything that the options ask to have watch the job. An error here stops it before any rank starts.
fn watchers(options: &Options, job: &mut Job) -> Result<Vec<Box<dyn Watcher>>> {
    let mut watchers = Vec::new();
    watchers.extend(options.metrics.watcher(job)?);
    watchers.extend(options.report.as_ref().map(|path| report::watcher(path, job)).transpose()?);
    watchers.extend(options.trace.as_ref().map(|path| timeline::watcher(path, job)).transpose()?);
    Ok(watchers)
}

pub fn main(Arguments { ranks, options, words }: Arguments) -> Result<ExitCode> {
    launch(options, vec![Program { ranks, words, ..Program::default() }])
}

/// Runs a job to its end and returns its status. The calling process must have no other thread.
pub fn launch(mut options: Options, mut programs: Vec<Program>) -> Result<ExitCode> {
    if let Some(folder) = programs[0].variable(ROOT_VARIABLE) {
        // SAFETY: there is no other thread. The watchers must look for pages where the ranks keep them.
        unsafe { std::env::set_var(ROOT_VARIABLE, folder) };
    }
    options.recording.prepare(&mut options.overrides, &mut programs)?;
    let resolved = options.overrides.resolve()?;
    let size = programs.iter().fold(0, |size: u32, program| size.saturating_add(program.ranks));
    let step = wireup::name_step(programs[0].words[0].as_ref())?;
    let naming = parameters::variable("job_name");
    let given = programs[0].variable(&naming).filter(|_| resolved.source("job_name") != &Source::CommandLine);
    let name = given.unwrap_or_else(|| wireup::job_name(&resolved.values, &step));
    let mut job = Job { name, step, size, environment: options.overrides.environment().collect() };
    // Otherwise each program that a rank's script runs would name a job after its own step.
    job.environment.push((naming.into(), job.name.clone().into()));

    guard::supervise(|guard| {
        let open_files = spawn::make_room(size)?;
        let widths = programs.iter().flat_map(|program| repeat_n(program.width(), program.ranks as usize));
        let binding = Binding::claim(options.bind_to, &Vec::from_iter(widths));
        let crowding = parameters::variable("oversubscribed");
        let is_given = resolved.source("oversubscribed") != &Source::Default
            || programs.iter().any(|program| program.variable(&crowding).is_some());
        if binding.is_exclusive() && !is_given {
            job.environment.push((crowding.into(), "no".into()));
        }
        let watching = watch::start(watchers(&options, &mut job)?)?;
        let launched = spawn::ranks(&job, &programs, &binding, options.label, open_files, guard.mask)?;
        Supervisor::new(&job, &options, guard, launched)?.run(watching)
    })
}
