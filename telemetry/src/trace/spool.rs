//! The file in which a launcher collects its ranks' spans. It has no name, so it cannot be left behind.
//!
//! Each batch is appended in one write, as a COBS frame between zeroes. One that a dying rank tore is lost alone.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use super::outlet::{Batching, Failure, Sink};
use super::span::Span;
use super::{Timeline, variable};
use crate::Process;

/// Holds [`Spool::path`] in a rank's environment.
pub const SPOOL_VARIABLE: &str = "LIMPID_TRACE_SPOOL";
/// About 400,000 spans, for which the launcher needs 350 MB.
const MOST_MEBIBYTES: u64 = 48;

pub struct Spool(File);

impl Spool {
    pub fn create() -> io::Result<Spool> {
        tempfile::tempfile().map(Spool)
    }

    /// Good for as long as this process keeps the spool.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd())
    }

    /// Call it once, when the ranks have gone.
    pub fn read(&mut self) -> io::Result<Timeline> {
        let (mut bytes, mut timeline) = (Vec::new(), Timeline::default());
        self.0.read_to_end(&mut bytes)?;
        for frame in bytes.split_mut(|&byte| byte == 0).filter(|frame| !frame.is_empty()) {
            if let Ok(len) = cobs::decode_in_place(frame)
                && let Ok((process, spans)) = postcard::from_bytes(&frame[..len])
            {
                timeline.add(process, spans);
            }
        }
        Ok(timeline)
    }
}

pub struct SpoolWriter {
    file: File,
    process: Process,
}

impl SpoolWriter {
    pub fn open(process: &Process) -> Result<Option<SpoolWriter>, String> {
        let Some(path) = variable(SPOOL_VARIABLE) else { return Ok(None) };
        let file = File::options().append(true).open(&path);
        let file =
            file.map_err(|cause| format!("cannot add to the launcher's timeline at {path:?}: {cause}"))?;
        Ok(Some(SpoolWriter { file, process: process.clone() }))
    }
}

impl Sink for SpoolWriter {
    const NAME: &str = "the timeline";

    /// Often, since a rank that is killed loses what it has not written.
    fn batching(&self) -> Batching {
        Batching { delay: Duration::from_millis(100), ..Batching::default() }
    }

    fn write(&mut self, spans: &[Arc<Span>]) -> Result<(), Failure> {
        if self.file.metadata().is_ok_and(|file| file.len() >= MOST_MEBIBYTES << 20) {
            return Err(format!(
                "it holds at most {MOST_MEBIBYTES} MiB; lower trace_rate to cover more time"
            )
            .into());
        }
        let spans: Vec<&Span> = spans.iter().map(|span| &**span).collect();
        let batch = postcard::to_vec(&(&self.process, spans)).map_err(|cause| cause.to_string())?;
        self.file
            .write_all(&cobs::encode_vec_including_sentinels(&batch))
            .map_err(|cause| cause.to_string().into())
    }
}
