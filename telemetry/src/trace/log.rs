//! `LIMPID_LOG`: a line on standard error for each event, and for each span as it ends.

use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tracing::Metadata;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

use super::span::Span;
use super::warn;
use crate::environment;
use crate::layout::now;

pub const VARIABLE: &str = "LIMPID_LOG";

pub struct Log {
    filter: Targets,
    rank: u32,
    opened: u64,
    has_matched: AtomicBool,
}

impl Log {
    pub fn open(rank: u32) -> Result<Option<Log>, String> {
        let Some(text) = environment::value(VARIABLE) else { return Ok(None) };
        let text = text.to_string_lossy();
        let directives: Vec<_> =
            text.split(',').map(|it| it.replace(' ', "")).filter(|it| !it.is_empty()).collect();
        let filter = directives.join(",").parse();
        let filter = filter.map_err(|cause| format!("{VARIABLE}={text:?} is ignored: {cause}"))?;
        Ok(Some(Log { filter, rank, opened: now(), has_matched: false.into() }))
    }

    /// A directive may name a span, as well as the usual module.
    pub fn wants(&self, metadata: &Metadata<'_>) -> bool {
        let is_named = self.filter.iter().any(|(name, _)| name == metadata.name());
        self.filter.would_enable(if is_named { metadata.name() } else { metadata.target() }, metadata.level())
    }

    /// Any word is a valid filter, so a misspelt level shows only in that nothing was written.
    pub fn finish(&self) {
        if let Some((name, _)) = self.filter.iter().next()
            && self.filter.default_level().is_none()
            && !self.has_matched.load(Relaxed)
        {
            warn(&format!(
                "rank 0 met nothing called {name:?} ({VARIABLE}); the levels are warn, info and debug"
            ));
        }
    }

    pub fn max_level(&self) -> LevelFilter {
        let levels = self.filter.iter().map(|(_, level)| level).chain(self.filter.default_level());
        levels.max().unwrap_or(LevelFilter::OFF)
    }

    pub fn write(&self, span: &Span, metadata: &Metadata<'_>) {
        self.has_matched.store(true, Relaxed);
        let time = Duration::from_nanos(span.end.saturating_sub(self.opened)).as_secs_f64();
        let mut line = format!("limpid: rank {}: {time:.6} {} ", self.rank, metadata.level());
        let _ = match span.fields.get("message") {
            Some(message) => write!(line, "{message}"),
            None => write!(line, "{} {:.1?}", span.name, Duration::from_nanos(span.end - span.start)),
        };
        for (name, value) in span.fields.0.iter().filter(|(name, _)| name != "message") {
            let _ = write!(line, " {name}={value}");
        }
        line += if span.is_cut_short { " (cut short)\n" } else { "\n" };
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
}
