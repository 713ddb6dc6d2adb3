//! `/metrics` from inside a job, for users who have neither `limpid run` nor an exporter.

use std::fs::{self, File};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use limpid_btl::with_signals_blocked;
use limpid_telemetry::{Exposition, replace_file_locked};

use crate::parameters::Values;
use crate::wireup::Wireup;

limpid_btl::parameters! {
    pub struct EndpointParameters {
        /// Where one rank on each node serves `/metrics`: `HOST:PORT`, or a port on loopback. If empty, none does.
        metrics: String = String::new(), Text;
        /// Whether that endpoint sums its series over the node's ranks or gives each rank its own.
        metrics_detail: String = "node".to_owned(), Choice(&["node", "rank"]);
        /// A directory in which each such endpoint keeps a Prometheus `file_sd` target while the job runs.
        metrics_file_sd: String = String::new(), Folder;
    }
}

#[derive(Default)]
pub struct Endpoint {
    target: Option<Target>,
}

/// A `file_sd` file. Its lock shows that the endpoint lives.
struct Target {
    path: PathBuf,
    _lock: File,
}

impl Endpoint {
    /// Starts serving if the parameters ask for it. One rank on each node calls this. A failure is only a
    /// warning, since a job is worth more than its metrics.
    pub fn start(values: &Values, job: &str, wireup: &Wireup) -> Endpoint {
        let parameters = EndpointParameters::read("", values);
        if parameters.metrics.is_empty() {
            return Endpoint::default();
        }
        let target = open(&parameters, job, wireup).unwrap_or_else(|cause| {
            wireup.say(&format!("warning: {cause}; the job goes on without"));
            None
        });
        Endpoint { target }
    }

    /// Removes the `file_sd` target.
    pub fn withdraw(&self) {
        if let Some(target) = &self.target {
            let _ = fs::remove_file(&target.path);
        }
    }
}

fn open(parameters: &EndpointParameters, job: &str, wireup: &Wireup) -> Result<Option<Target>, String> {
    let EndpointParameters { metrics, metrics_detail, metrics_file_sd } = parameters;
    let exposition = Arc::new(Exposition::of_job(job, metrics_detail.parse()?));
    let address = with_signals_blocked(|| exposition.serve(metrics))
        .map_err(|cause| format!("{cause} (LIMPID_METRICS)"))?;
    if !metrics_file_sd.is_empty() {
        return announce(Path::new(metrics_file_sd), address).map(Some).map_err(|cause| {
            format!("cannot write a target in {metrics_file_sd:?} (LIMPID_METRICS_FILE_SD): {cause}")
        });
    }
    if metrics.trim().rsplit(':').next() == Some("0") {
        wireup.say(&format!("metrics at http://{address}/metrics"));
    }
    Ok(None)
}

fn announce(directory: &Path, address: SocketAddr) -> io::Result<Target> {
    let mut host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    host.retain(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
    let (port, prefix) = (address.port(), format!("limpid-{host}@"));
    let target = if address.ip().is_unspecified() { format!("{host}:{port}") } else { address.to_string() };
    fs::create_dir_all(directory)?;
    remove_abandoned(directory, &prefix)?;
    // The program may change its working directory before the file is removed.
    let path = std::path::absolute(directory.join(format!("{prefix}{port}.json")))?;
    let _lock = replace_file_locked(&path, format!("[{{\"targets\": [\"{target}\"]}}]\n").as_bytes())?;
    Ok(Target { path, _lock })
}

/// Removes the targets that crashed jobs left. Only this host's, as a shared file system may keep locks local.
fn remove_abandoned(directory: &Path, prefix: &str) -> io::Result<()> {
    for entry in fs::read_dir(directory)?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(prefix)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && File::open(entry.path()).is_ok_and(|file| file.try_lock_shared().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}
