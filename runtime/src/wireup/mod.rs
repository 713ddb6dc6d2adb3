//! How a rank learns its place in the job from whatever launched it, and trades addresses with the others.

mod nodes;
pub mod pmi;
mod pmix;
mod singleton;

use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, io};

pub use nodes::{Nodes, exchange_nodes};

use crate::parameters::{JobParameters, Values};

/// Where Slurm, PBS, LSF and Flux put their job id.
const SCHEDULER_IDS: [&str; 4] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"];

/// Why a rank could not join its job or hear from it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("lost the connection to the launcher: {0}")]
    Connection(#[from] io::Error),
    #[error("the launcher answered {request:?} with {reply:?}")]
    Reply { request: String, reply: String },
    #[error("rank {rank} published no usable {key:?}; do all ranks run the same version of Limpid?")]
    Record { rank: u32, key: String },
    /// The way in which the process was started cannot work. The text says what to change.
    #[error("{0}")]
    Launch(String),
}

/// What a launcher tells a rank when it connects.
struct Place {
    rank: u32,
    size: u32,
    step: String,
}

/// One launcher protocol. [`Wireup`] states the contract of each call.
trait Launcher: Send + Sync {
    /// Whether no other rank runs, however many the job has.
    fn is_absent(&self) -> bool {
        false
    }
    fn put(&self, key: &str, value: &[u8]) -> Result<(), Error>;
    fn fence(&self) -> Result<(), Error>;
    fn get(&self, rank: u32, key: &str) -> Result<Option<Vec<u8>>, Error>;
    fn appnum(&self) -> Result<Option<u32>, Error>;
    fn universe_size(&self) -> Result<Option<u32>, Error>;
    fn abort(&self, status: u8);
    fn finalize(&self) -> Result<(), Error>;
}

/// A rank's connection to its launcher. Any thread may use it.
pub struct Wireup {
    place: Place,
    launcher: Box<dyn Launcher>,
    is_leaving: AtomicBool,
}

impl Wireup {
    fn new(place: Place, launcher: impl Launcher + 'static) -> Self {
        Self { place, launcher: Box::new(launcher), is_leaving: false.into() }
    }

    /// Joins the job that the environment describes; with no launcher, starts a job of one rank.
    /// Call it once in a process.
    pub fn connect() -> Result<Self, Error> {
        let wireup = if env::var_os("PMI_FD").is_some() {
            pmi::inherit()?
        } else if let Ok(address) = env::var("PMI_PORT") {
            pmi::dial(&address)?
        } else if env::var_os("PMIX_NAMESPACE").is_some() {
            pmix::join()?
        } else {
            return singleton::start();
        };
        crate::stdout::flush_lines();
        Ok(wireup)
    }

    /// Takes the place of one rank of a job whose other ranks do not run.
    pub fn alone(rank: u32, size: u32, appnum: Option<u32>) -> Result<Self, Error> {
        crate::stdout::flush_lines();
        singleton::alone(rank, size, appnum)
    }

    pub fn rank(&self) -> u32 {
        self.place.rank
    }

    pub fn size(&self) -> u32 {
        self.place.size
    }

    /// The launcher's name for this start of a program: equal on all ranks, and unlike any other step's.
    pub fn step(&self) -> &str {
        &self.place.step
    }

    /// The `mpi_job` label, which the steps of one scheduler job share.
    pub fn job_name(&self, values: &Values) -> String {
        job_name(values, self.step())
    }

    /// Publishes `value`, of any length, for other ranks to read after the next fence.
    /// A key is a word of at most 32 bytes, and a rank puts it once.
    pub fn put(&self, key: &str, value: &[u8]) -> Result<(), Error> {
        self.launcher.put(key, value)
    }

    /// Returns when every rank has called it.
    pub fn fence(&self) -> Result<(), Error> {
        self.launcher.fence()
    }

    /// What `rank` put under `key` before the last fence. Never waits for `rank`.
    pub fn get(&self, rank: u32, key: &str) -> Result<Option<Vec<u8>>, Error> {
        if self.is_leaving.load(Relaxed) { Ok(None) } else { self.launcher.get(rank, key) }
    }

    /// From now on [`get`](Self::get) finds nothing. It would wait for a fence that another thread is in.
    pub fn stop_getting(&self) {
        self.is_leaving.store(true, Relaxed);
    }

    /// Which of the launcher's `:`-separated programs this is. Asks the launcher.
    pub fn appnum(&self) -> Result<Option<u32>, Error> {
        self.launcher.appnum()
    }

    /// How many ranks the launcher has room for. Asks the launcher.
    pub fn universe_size(&self) -> Result<Option<u32>, Error> {
        self.launcher.universe_size()
    }

    /// Prints `message` under this rank's name, in one write so that it stays whole among those of other ranks.
    pub fn say(&self, message: &str) {
        let _ = io::stderr().write_all(format!("limpid: rank {}: {message}\n", self.rank()).as_bytes());
    }

    /// Says `message`, has the launcher end every rank, and exits with `code`.
    pub fn abort(&self, code: i32, message: &str) -> ! {
        let status = exit_status(code);
        // The launcher may kill this process before `exit` has flushed what the program printed.
        crate::stdout::flush();
        self.say(message);
        limpid_telemetry::trace::finish();
        self.launcher.abort(status);
        std::process::exit(status.into())
    }

    /// Tells the launcher that this rank may now exit. No other call may follow.
    pub fn finalize(&self) -> Result<(), Error> {
        self.launcher.finalize()
    }
}

/// A status has eight bits, and a failure must not wrap round to success.
pub fn exit_status(code: i32) -> u8 {
    if code != 0 && code as u8 == 0 { 1 } else { code as u8 }
}

/// The `mpi_job` label of the step called `step`, if it runs with this process's environment.
pub fn job_name(values: &Values, step: &str) -> String {
    let chosen = Some(JobParameters::read("", values).job_name);
    let scheduled = SCHEDULER_IDS.iter().filter_map(|variable| env::var(variable).ok());
    chosen.into_iter().chain(scheduled).find(|name| !name.is_empty()).unwrap_or_else(|| step.to_owned())
}

/// A fresh step name that people can recognise and that is safe in a path or a PMI line.
pub fn name_step(program: &std::path::Path) -> io::Result<String> {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().filter(|&c| c.is_ascii_alphanumeric() || c == '_').take(24).collect();
    Ok(format!("{}-{:08x}", if name.is_empty() { "job" } else { &name }, u32::from_ne_bytes(random()?)))
}

fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    // The kernel never cuts short a request of up to 256 bytes.
    rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()))?;
    Ok(bytes)
}

fn number_in(variable: &str) -> Option<u32> {
    env::var(variable).ok()?.parse().ok()
}
