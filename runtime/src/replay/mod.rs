//! Recording a job and replaying it: the parameters, and what each changes as a rank starts.

mod files;
mod stall;

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use files::Folder;
use limpid_btl::Job;
use limpid_pml::Context;
use limpid_pml::log::{self, Events, Feed, Header, Host, Manner, Recording, Replaying, Stream};
use limpid_pml::protocol::{Protocol, Question};
pub(crate) use stall::Replay;

use crate::collective::Settings as Collectives;
use crate::parameters::{self, Values};
use crate::process::Process;
use crate::wireup::Wireup;
use crate::{Error, Result};

limpid_btl::parameters! {
    pub struct Settings {
        /// A folder in which each rank logs all that timing decides, for `limpid replay`. If empty, none does.
        record: String = String::new(), Folder;
        /// Whether the log keeps what each rank sends, without which no rank can be replayed alone.
        record_payloads: bool = true, Flag;
        /// The most that one rank logs. The job ends when a log would pass it.
        record_limit: usize = 1 << 40, Size(1 << 20..=usize::MAX);
        /// The folder of a log that the job is held to. If empty, it runs freely.
        replay: String = String::new(), Folder;
        /// The rank of that log that this process replays alone, with no launcher. If empty, all ranks run.
        replay_rank: String = String::new(), Text;
        /// What a replay does when a point-to-point message has other contents than were recorded.
        replay_contents: String = "stop".to_owned(), Choice(&["stop", "warn"]);
        /// How long all ranks of a replay may wait for each other before it is ended.
        replay_patience: Duration = Duration::from_secs(2), Time(Duration::from_secs(1)..=Duration::MAX);
    }
}

const COMMAND: &str = "LIMPID_RECORD_COMMAND";

/// The variable by which a launcher has a rank log the command that it was started by, wrappers and all.
pub fn command_variable(folder: OsString, words: &[OsString]) -> (OsString, OsString) {
    let words: Vec<_> = [&folder].into_iter().chain(words).map(|word| word.as_encoded_bytes()).collect();
    (COMMAND.into(), BASE64_STANDARD.encode(words.join(&0)).into())
}

fn command() -> Vec<Vec<u8>> {
    match std::env::var(COMMAND).ok().and_then(|text| BASE64_STANDARD.decode(text).ok()) {
        Some(joined) => joined.split(|&byte| byte == 0).map(Vec::from).collect(),
        None => {
            let folder = std::env::current_dir().unwrap_or_default().into_os_string();
            [folder].into_iter().chain(std::env::args_os()).map(OsString::into_vec).collect()
        }
    }
}

/// What a rank that starts will do about logs.
pub(crate) enum Plan {
    Neither,
    Record(Folder),
    Replay { folder: Arc<Folder>, events: Events, is_alone: bool },
}

impl Plan {
    /// Connects to the launcher, unless the rank replays alone, and sets the values that the plan needs.
    pub fn connect(values: &mut Values) -> Result<(Wireup, Self)> {
        let Settings { record, replay, replay_rank, .. } = Settings::read("", values);
        let folder =
            |path: &str| Folder::new(path).map_err(|error| Error::Usage(format!("{path:?}: {error}")));
        if replay.is_empty() {
            let plan = if record.is_empty() { Self::Neither } else { Self::Record(folder(&record)?) };
            return Ok((Wireup::connect()?, plan));
        }
        if !record.is_empty() {
            return Err(Error::Usage("the parameters record and replay are both set; unset one".into()));
        }
        let folder = Arc::new(folder(&replay)?);
        let unusable = |cause: &dyn std::fmt::Display| cannot("replay", &folder, cause);
        let launched = replay_rank.is_empty().then(Wireup::connect).transpose()?;
        let rank = launched.as_ref().map_or_else(|| replay_rank.parse(), |wireup| Ok(wireup.rank()));
        let rank =
            rank.map_err(|_| unusable(&format_args!("replay_rank is {replay_rank:?}, which is no rank")))?;
        let first = Events::open(folder.clone(), 0).map_err(|error| unusable(&error))?;
        let size = first.header().size();
        if rank >= size || launched.as_ref().is_some_and(|wireup| wireup.size() != size) {
            return Err(unusable(&format_args!("it is the log of a job of {size} ranks")));
        }
        let events =
            Events::open_beside(folder.clone(), first.header(), rank).map_err(|error| unusable(&error))?;
        let header = events.header();
        for parameter in Collectives::declare(Collectives::PREFIX) {
            if let Some((_, text)) = header.parameters.iter().find(|(name, _)| *name == parameter.name) {
                let value = parameters::parse(&parameter.kind, text).map_err(|cause| unusable(&cause))?;
                values.0.insert(parameter.name, value);
            }
        }
        let is_alone = launched.is_none();
        if is_alone {
            if !header.has_payloads {
                return Err(unusable(&log::Error::NoPayloads(Stream::Payloads.name(rank))));
            }
            // A message is fed when a wait first rests.
            *values =
                std::mem::take(values).with("wait_spin", Duration::ZERO).with("btl", vec!["self".to_owned()]);
        }
        let wireup = launched.map_or_else(|| Wireup::alone(rank, size, header.appnum), Ok)?;
        Ok((wireup, Self::Replay { folder, events, is_alone }))
    }

    /// To the layers above the BTLs, the ranks of a replay seem to be on the nodes that they were recorded on.
    pub fn disguise(&self, job: &mut Job) {
        if let Self::Replay { events, .. } = self {
            let runs = events.header().nodes.iter();
            job.nodes = runs.flat_map(|&(node, ranks)| std::iter::repeat_n(node, ranks as usize)).collect();
        }
    }

    /// Wraps the PML of a process that has sent nothing yet.
    pub fn begin(self, process: &Process, wireup: Arc<Wireup>) -> Result<()> {
        let settings = Settings::read("", &process.values);
        let logging = Arc::new(Logging {
            wireup,
            thread: limpid_btl::thread(),
            time: AtomicU64::new(0),
            has_left_off: AtomicBool::new(false),
            has_warned: AtomicBool::new(false),
            replay: OnceLock::new(),
        });
        let protocol: Box<dyn Protocol> = match self {
            Self::Neither => return Ok(()),
            Self::Record(folder) => {
                let recording = record(&folder, &settings, process, &logging);
                Box::new(recording.map_err(|error| cannot("record in", &folder, &error))?)
            }
            Self::Replay { folder, events, is_alone } => {
                logging.replay.get_or_init(|| match is_alone {
                    true => {
                        Replay::Alone(Mutex::new(Feed::new(folder.clone(), events.header().clone())).into())
                    }
                    false => Replay::together(process, settings.replay_patience),
                });
                let manner = Manner { is_alone, minds_contents: settings.replay_contents == "stop" };
                let probe = process.job.recorder.replay();
                let replaying = Replaying::start(folder.clone(), events, manner, logging.clone(), probe);
                Box::new(replaying.map_err(|error| cannot("replay", &folder, &error))?)
            }
        };
        process.pml().interpose(protocol);
        process.logging.get_or_init(|| logging);
        Ok(())
    }
}

fn cannot(verb: &str, folder: &Folder, cause: &dyn std::fmt::Display) -> Error {
    Error::Usage(format!("cannot {verb} {:?}: {cause}", folder.path()))
}

fn record(
    folder: &Folder,
    settings: &Settings,
    process: &Process,
    logging: &Arc<Logging>,
) -> io::Result<Recording<files::Output>> {
    let (rank, probe) = (process.job.me.0, process.job.recorder.log());
    let shown = |parameter: parameters::Parameter| {
        let value = process.values.0.get(&parameter.name).unwrap_or(&parameter.default);
        (parameter.name.clone(), parameters::show(&parameter.kind, value))
    };
    let header = Header {
        rank,
        nodes: process.job.nodes.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u32)).collect(),
        step: logging.wireup.step().into(),
        release: env!("CARGO_PKG_VERSION").into(),
        has_payloads: settings.record_payloads,
        appnum: logging.wireup.appnum().map_err(io::Error::other)?,
        parameters: Collectives::declare(Collectives::PREFIX).into_iter().map(shown).collect(),
        command: command(),
    };
    // A write past the system's limit would raise SIGXFSZ.
    let allowed = rustix::process::getrlimit(rustix::process::Resource::Fsize).current.unwrap_or(u64::MAX);
    let Some(allowed) = allowed.checked_sub(Stream::Payloads.tail_len() as u64) else {
        return Err(io::Error::other("the limit on a file's size is too low; raise `ulimit -f`"));
    };
    folder.prepare(rank)?;
    let limit = allowed.min(settings.record_limit as u64);
    let create = |stream| folder.create(stream, rank, limit, &probe);
    let events = create(Stream::Events)?;
    let payloads = header.has_payloads.then(|| create(Stream::Payloads)).transpose()?;
    Recording::start(&header, (events, payloads), limit, logging.clone(), probe)
}

/// What a rank that records or replays keeps outside the PML.
pub(crate) struct Logging {
    wireup: Arc<Wireup>,
    /// The one that joined the job.
    thread: usize,
    time: AtomicU64,
    has_left_off: AtomicBool,
    has_warned: AtomicBool,
    replay: OnceLock<Replay>,
}

impl Logging {
    /// The time that the program was last told, unless the caller's is not logged. Programs read the clock
    /// from threads that may make no other call, so those must not touch the PML.
    pub fn clock(&self) -> Option<&AtomicU64> {
        if self.has_left_off.load(Relaxed) {
            return None;
        }
        let is_logged = self.thread == limpid_btl::thread();
        if !is_logged && !self.has_warned.swap(true, Relaxed) {
            self.warn("a second thread reads the clock, and those times are not in the log");
        }
        is_logged.then_some(&self.time)
    }
}

impl Host for Logging {
    fn is_users(&self, context: Context) -> bool {
        crate::communicator::is_users(context)
    }

    fn warn(&self, message: &str) {
        self.wireup.say(&format!("warning: {message}"));
    }

    fn left_off(&self) {
        self.has_left_off.store(true, Relaxed);
    }

    fn abort(&self, message: &str) -> ! {
        self.wireup.abort(1, message)
    }
}

impl Process {
    #[inline]
    pub(crate) fn replay(&self) -> Option<&Replay> {
        self.logging.get()?.replay.get()
    }

    /// The program has made its last call, and the rank is about to exchange its last messages.
    pub(crate) fn log_finalizing(&self) {
        if self.is_interposed() {
            self.decide(Question::Finalize, || Some(0), drop);
        }
    }

    pub(crate) fn close_log(&self) {
        if self.is_interposed() {
            self.pml().protocol().close();
        }
    }
}
