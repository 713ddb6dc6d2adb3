//! `limpid replay`: run a recorded job or one of its ranks again, or list its messages.

mod list;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueHint};
use limpid::pml::log::{Events, Header, Stream};
use limpid::replay::Folder;

use crate::exec;
use crate::run::{self, Program};

/// The options that only a launcher can honour.
const OF_JOBS: [&str; 6] = ["metrics", "metrics_file", "report", "trace", "label", "timeout"];

#[derive(Args)]
#[command(mut_arg("record", |option| option.hide(true).conflicts_with("folder")))]
#[command(mut_arg("outcomes_only", |option| option.hide(true)))]
pub struct Arguments {
    /// The folder that `limpid run --record` wrote
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    folder: PathBuf,
    /// Run only this rank, in this process, with its messages from the other ranks' logs
    #[arg(long, value_name = "K", conflicts_with_all = OF_JOBS)]
    rank: Option<u32>,
    /// Run nothing, check the log and show its messages: with --rank, those from or to that rank
    #[arg(long, conflicts_with = "words", conflicts_with_all = OF_JOBS)]
    list: bool,
    #[command(flatten)]
    options: run::Options,
    /// What to run in place of the recorded command, such as `gdb --args PROGRAM`
    #[arg(last = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    words: Vec<OsString>,
}

struct Log {
    folder: Arc<Folder>,
    first: Header,
}

pub fn main(Arguments { folder, rank, list, mut options, words }: Arguments) -> Result<ExitCode> {
    let context = || format!("cannot replay {folder:?}");
    let log = Log::open(Folder::new(&folder).with_context(context)?).with_context(context)?;
    let size = log.first.size();
    ensure!(rank.is_none_or(|rank| rank < size), "{}: its ranks are 0 to {}", context(), size - 1);
    if list {
        return log.list(rank).map(|()| ExitCode::SUCCESS).with_context(|| format!("cannot list {folder:?}"));
    }
    let mut programs: Vec<Program> = Vec::new();
    for rank in rank.map_or(0..size, |rank| rank..rank + 1) {
        let program = log.program(rank, &words).with_context(context)?;
        match programs.last_mut() {
            Some(last) if (&last.words, &last.folder) == (&program.words, &program.folder) => last.ranks += 1,
            _ => programs.push(program),
        }
    }
    options.overrides.set_folder("replay", log.folder.path())?;
    options.overrides.set("record", "");
    options.overrides.set("replay_rank", &rank.map_or_default(|rank| rank.to_string()));
    if rank.is_none() {
        return run::launch(options, programs);
    }
    options.overrides.resolve()?;
    exec::replace_with(run::model(&programs[0], &Vec::from_iter(options.overrides.environment()))?)
}

impl Log {
    fn open(folder: Folder) -> Result<Self> {
        let folder = Arc::new(folder);
        Ok(Self { first: Events::open(folder.clone(), 0)?.header().clone(), folder })
    }

    fn events(&self, rank: u32) -> Result<Events> {
        Ok(Events::open_beside(self.folder.clone(), &self.first, rank)?)
    }

    /// `words`, or if there are none, the command that `rank` was recorded with.
    fn program(&self, rank: u32, words: &[OsString]) -> Result<Program> {
        const REMEDY: &str = "name the program after `--`";
        let events = self.events(rank)?;
        if !words.is_empty() {
            return Ok(Program { ranks: 1, words: words.into(), ..Program::default() });
        }
        let owner = self.folder.path().join(Stream::Events.name(rank)).metadata()?.uid();
        ensure!(
            owner == rustix::process::geteuid().as_raw(),
            "the log is another user's, so the command in it is not run unasked; {REMEDY}"
        );
        let mut words = events.header().command.iter().cloned().map(OsString::from_vec);
        let (Some(folder), 1..) = (words.next().map(PathBuf::from), words.len()) else {
            bail!("the log has no command; {REMEDY}")
        };
        ensure!(folder.is_dir(), "it was recorded in {folder:?}, which is not there now; {REMEDY}");
        Ok(Program { ranks: 1, words: words.collect(), folder: Some(folder), ..Program::default() })
    }
}
