//! Forwards the ranks' output in whole lines.
//!
//! It has a thread of its own, so a reader that stalls holds back the ranks but never the supervisor.

use std::io::{self, IsTerminal, PipeReader, PipeWriter};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, epoll};
use rustix::io::{Errno, retry_on_intr};

/// A longer line is passed on in pieces.
const LONGEST_LINE: usize = 1 << 20;
/// On a terminal an unfinished line is shown after this time, since it may be a prompt or a progress bar.
const PROMPT: Duration = Duration::from_millis(200);
const STOP: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq)]
pub enum Sink {
    Out,
    Error,
}

/// One rank's standard output or error.
pub struct Stream {
    pipe: Option<OwnedFd>,
    sink: Sink,
    label: String,
    held: Vec<u8>,
    held_since: Instant,
}

impl Stream {
    pub fn new(pipe: OwnedFd, sink: Sink, label: Option<u32>) -> Self {
        let label = label.map_or_default(|rank| format!("[{rank}] "));
        Self { pipe: Some(pipe), sink, label, held: Vec::new(), held_since: Instant::now() }
    }
}

/// The supervisor's handle on the forwarding thread.
pub struct Forwarding {
    stop: PipeWriter,
    done: PipeReader,
}

impl Forwarding {
    pub fn start(streams: Vec<Stream>) -> io::Result<Self> {
        let ((stopped, stop), (done, mut doing)) = (io::pipe()?, io::pipe()?);
        if !streams.is_empty() {
            let poller = epoll::create(epoll::CreateFlags::CLOEXEC)?;
            epoll::add(&poller, &stopped, epoll::EventData::new_u64(STOP), epoll::EventFlags::IN)?;
            for (index, pipe) in (0..).zip(streams.iter().flat_map(|stream| &stream.pipe)) {
                epoll::add(&poller, pipe, epoll::EventData::new_u64(index), epoll::EventFlags::IN)?;
            }
            std::thread::Builder::new().spawn(move || {
                let mut forwarder = Forwarder { streams, unfinished: [None; 2], has_lost: false };
                forwarder.run(&poller);
                if forwarder.has_lost {
                    let _ = io::Write::write(&mut doing, &[1]);
                }
                drop(stopped);
            })?;
        }
        Ok(Self { stop, done })
    }

    /// Asks for what is left to be written. The pipe that it returns then ends, after one byte if output was lost.
    pub fn finish(self) -> PipeReader {
        drop(self.stop);
        self.done
    }
}

struct Forwarder {
    streams: Vec<Stream>,
    /// For each sink, the stream whose line it is in the middle of.
    unfinished: [Option<usize>; 2],
    has_lost: bool,
}

impl Forwarder {
    fn run(&mut self, poller: &OwnedFd) {
        let is_watched = [io::stdout().is_terminal(), io::stderr().is_terminal()];
        let time_left = |stream: &Stream, now: Instant| {
            let may_be_prompt = is_watched[stream.sink as usize] && !stream.held.is_empty();
            may_be_prompt.then(|| (stream.held_since + PROMPT).duration_since(now))
        };
        let mut events = Vec::with_capacity(self.streams.len() + 1);
        let mut bytes = Vec::with_capacity(1 << 16);
        loop {
            let now = Instant::now();
            let soonest = self.streams.iter().filter_map(|stream| time_left(stream, now)).min();
            let patience = soonest.and_then(|time| Timespec::try_from(time).ok());
            events.clear();
            let _ = retry_on_intr(|| epoll::wait(poller, spare_capacity(&mut events), patience.as_ref()));
            // Time that a slow terminal takes below does not count, since the rest of a line may be waiting.
            let now = Instant::now();
            match &events[..] {
                [only] if only.data.u64() == STOP => break,
                ready => (ready.iter().map(|event| event.data.u64()).filter(|&index| index != STOP))
                    .for_each(|index| self.read(index as usize, &mut bytes)),
            }
            for index in 0..self.streams.len() {
                if time_left(&self.streams[index], now) == Some(Duration::ZERO) {
                    self.pass_on(index, usize::MAX);
                }
            }
        }
        (0..self.streams.len()).for_each(|index| self.pass_on(index, usize::MAX));
        if self.unfinished[Sink::Error as usize].is_some() {
            let _ = write_all(rustix::stdio::stderr(), b"\n");
        }
    }

    fn read(&mut self, index: usize, bytes: &mut Vec<u8>) {
        let stream = &mut self.streams[index];
        let Some(pipe) = &stream.pipe else { return };
        bytes.clear();
        let _ = retry_on_intr(|| rustix::io::read(pipe, spare_capacity(bytes)));
        let before = stream.held.len();
        stream.held.extend_from_slice(bytes);
        let last_end = bytes.iter().rposition(|&byte| byte == b'\n');
        if before == 0 || last_end.is_some() {
            stream.held_since = Instant::now();
        }
        if bytes.is_empty() {
            stream.pipe = None;
            self.pass_on(index, usize::MAX);
        } else if let Some(end) = last_end {
            self.pass_on(index, before + end + 1);
        } else if stream.held.len() > LONGEST_LINE {
            self.pass_on(index, usize::MAX);
        }
    }

    /// Writes up to `length` of the bytes that a stream holds.
    fn pass_on(&mut self, index: usize, length: usize) {
        let Stream { sink, label, held, .. } = &mut self.streams[index];
        let (sink, length) = (*sink, length.min(held.len()));
        let unfinished = &mut self.unfinished[sink as usize];
        let mut text = Vec::with_capacity(length);
        for line in held[..length].split_inclusive(|&byte| byte == b'\n') {
            if *unfinished != Some(index) {
                text.extend(unfinished.map(|_| b'\n'));
                text.extend(label.as_bytes());
            }
            text.extend(line);
            *unfinished = (!line.ends_with(b"\n")).then_some(index);
        }
        held.drain(..length);
        let target = if sink == Sink::Out { rustix::stdio::stdout() } else { rustix::stdio::stderr() };
        if let Err(error) = write_all(target, &text) {
            if error != Errno::PIPE {
                self.has_lost = true;
                crate::warn(format_args!("cannot write the job's output: {error}"));
            }
            // The ranks then meet a closed pipe, as they would with no launcher in between.
            for stream in self.streams.iter_mut().filter(|stream| stream.sink == sink) {
                (stream.pipe, stream.held) = (None, Vec::new());
            }
        }
    }
}

fn write_all(target: BorrowedFd, mut bytes: &[u8]) -> rustix::io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(target, bytes) {
            Ok(written) => bytes = &bytes[written..],
            // Rank 0 shares the terminal, and may have made it non-blocking.
            Err(Errno::AGAIN) => _ = rustix::event::poll(&mut [PollFd::new(&target, PollFlags::OUT)], None),
            Err(Errno::INTR) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
