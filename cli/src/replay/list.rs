//! `limpid replay --list`.

use std::io::{BufWriter, Write};

use anyhow::Result;
use limpid::pml::log::{Event, Fates, Origin, Payloads};

use super::Log;

/// How much of a payload the list shows.
const SHOWN: usize = 8;

impl Log {
    pub(super) fn list(&self, only: Option<u32>) -> Result<()> {
        let mut out = BufWriter::new(std::io::stdout().lock());
        let mut summary = String::new();
        writeln!(out, "from    to      call  context         tag       bytes  kind        payload")?;
        for rank in 0..self.first.size() {
            let mut events = self.events(rank)?;
            let (fates, header) = (Fates::survey(&events)?, events.header());
            let mut payloads =
                header.has_payloads.then(|| Payloads::open(self.folder.clone(), header)).transpose()?;
            let (mut messages, mut lost) = (0_u64, 0_u64);
            while let Some(event) = events.read()? {
                let Event::Send(message) = event else { continue };
                if only.is_some_and(|only| only != rank && only != message.to) {
                    continue;
                }
                let mut front = Vec::<u8>::new();
                let keep = |piece: &[u8]| front.extend(piece.iter().take(SHOWN - front.len()));
                let visited =
                    payloads.as_mut().map(|payloads| payloads.visit(events.payload(), message.len, keep));
                lost += u64::from(visited.transpose()? == Some(false));
                messages += 1;
                let kind = match message.origin {
                    Origin::Program if fates.is_cancelled(&events) => "cancelled",
                    Origin::Program => "program",
                    Origin::Collective | Origin::Task => "collective",
                };
                let front: String = front.iter().map(|byte| format!("{byte:02x}")).collect();
                let (to, call, context, tag, len) =
                    (message.to, events.calls(), message.context, message.tag, message.len);
                let line = format!(
                    "{rank:>4} {to:>5} {call:>9} {context:>8} {tag:>11} {len:>11}  {kind:<11} {front}"
                );
                writeln!(out, "{}", line.trim_end())?;
            }
            if only.is_none_or(|only| only == rank) || lost > 0 {
                let lost =
                    if lost > 0 { format!(", and {lost} payloads are missing") } else { String::new() };
                let (calls, ending) = (fates.calls, fates.ending);
                summary +=
                    &format!("rank {rank}: {calls} calls, {messages} messages; the log {ending}{lost}\n");
            }
        }
        write!(out, "\n{summary}")?;
        Ok(out.flush()?)
    }
}
