//! The protocol that writes a log.

use std::io;
use std::sync::Arc;

use limpid_btl::thread;
use limpid_telemetry::LogProbe;

use super::event::{LONGEST, SLOTS};
use super::writer::Writer;
use super::{Event, Header, Host, Message, Origin, Sink, Stream, THREADS};
use crate::datatype::Buffer;
use crate::protocol::{Course, PerRequest, Protocol, Question, Ruling, Started};
use crate::{Context, Envelope, Outgoing, Rank, RequestId, Tag};

pub struct Recording<S> {
    events: Writer<S>,
    payloads: Option<Writer<S>>,
    slots: [Event; SLOTS],
    /// Failed polls since the last event.
    misses: u32,
    operations: u64,
    /// Each request's number among the operations.
    numbers: PerRequest<u64>,
    /// How many tasks' steps the rank is inside.
    tasks: u32,
    thread: usize,
    /// A replay could not find what a probe has found, so the log ends at the program's next call.
    has_lost_probe: bool,
    has_ended: bool,
    limit: u64,
    host: Arc<dyn Host>,
    probe: LogProbe,
}

impl<S: Sink> Recording<S> {
    /// The job ends if the streams together would pass `limit` bytes. Only the calling thread is recorded.
    pub fn start(
        header: &Header,
        (events, payloads): (S, Option<S>),
        limit: u64,
        host: Arc<dyn Host>,
        probe: LogProbe,
    ) -> io::Result<Self> {
        let begin = |sink, stream: Stream| {
            let mut writer = Writer::new(sink, stream);
            writer.write(&stream.preamble(header)).map(|()| writer)
        };
        let payloads = payloads.map(|sink| begin(sink, Stream::Payloads)).transpose()?;
        let mut events = begin(events, Stream::Events)?;
        events.write(&counted(&postcard::to_vec(header).map_err(io::Error::other)?))?;
        Ok(Self {
            events,
            payloads,
            slots: [Event::End; SLOTS],
            misses: 0,
            operations: 0,
            numbers: PerRequest::default(),
            tasks: 0,
            thread: thread(),
            has_lost_probe: false,
            has_ended: false,
            limit,
            host,
            probe,
        })
    }

    /// Whether the present call is to be logged.
    #[inline(always)]
    fn is_on(&mut self) -> bool {
        self.check_thread();
        if self.has_lost_probe && self.tasks == 0 {
            self.bypassed("a cancel of a message that a probe had found");
        }
        !self.has_ended
    }

    #[inline(always)]
    fn check_thread(&mut self) {
        if self.thread != thread() {
            self.bypassed(THREADS);
        }
    }

    /// The commonest case of [`log`](Self::log), which calls nothing: an ordinary call does as an earlier one did.
    /// Says whether it was that.
    #[inline(always)]
    fn log_repeat(&mut self, event: &Event) -> bool {
        let slot = event.slot();
        let is_ordinary = (self.misses | self.tasks == 0) & !(self.has_lost_probe | self.has_ended);
        let is_logged = is_ordinary
            && self.thread == thread()
            && event.repeats(&self.slots[slot])
            && self.events.push(slot as u8);
        if is_logged {
            self.operations += u64::from(event.is_operation());
            self.probe.logged();
        }
        is_logged
    }

    #[inline(never)]
    fn log(&mut self, event: Event) {
        if self.misses > 0 {
            self.end_misses();
        }
        self.probe.logged();
        let slot = event.slot();
        if self.slots[slot] != event {
            return self.spell_out(slot, event);
        }
        self.ensure_room(1);
        let written = self.events.write(&[slot as u8]);
        self.check(written);
    }

    #[inline(never)]
    fn spell_out(&mut self, slot: usize, event: Event) {
        let mut bytes = [0; 1 + LONGEST];
        (self.slots[slot], bytes[0]) = (event, (SLOTS + slot) as u8);
        let len = 1 + postcard::to_slice(&event, &mut bytes[1..]).expect("no event is longer").len();
        self.ensure_room(len);
        let written = self.events.write(&bytes[..len]);
        self.check(written);
    }

    #[inline(never)]
    fn end_misses(&mut self) {
        let polls = std::mem::take(&mut self.misses);
        self.log(Event::Missed { polls });
    }

    #[inline(always)]
    fn log_send(&mut self, outgoing: &Outgoing, len: usize) {
        let origin = Origin::of(outgoing.envelope.context, self.tasks > 0, &*self.host);
        self.operations += u64::from(self.tasks == 0);
        self.log(Event::Send(Message::new(origin, outgoing, len)));
    }

    #[inline(never)]
    fn log_with_payload(&mut self, outgoing: &Outgoing, buffer: &Buffer) {
        // Checksums take a thousandth.
        self.ensure_room(buffer.len() + buffer.len() / 1000);
        let Some(payloads) = &mut self.payloads else { return };
        let written = payloads.write_with(buffer.len(), |offset, into| buffer.pack(offset, into));
        self.check(written);
        self.probe.payload_logged(buffer.len());
        self.log_send(outgoing, buffer.len());
    }

    #[inline(never)]
    fn log_receive(&mut self, context: Context, source: Rank, tag: Tag) -> Rank {
        let pattern = Envelope { context, source, tag };
        if self.is_on() && self.tasks == 0 {
            self.operations += 1;
            self.log(Event::receive(Origin::of(pattern.context, false, &*self.host), pattern));
        } else if pattern.source == Rank::ANY {
            self.bypassed(CALLBACKS);
        }
        pattern.source
    }

    #[inline(always)]
    fn log_match(&mut self, back: u64, source: Rank) {
        if !self.log_repeat(&Event::Matched { back, source: source.0 }) {
            self.log_other_match(back, source);
        }
    }

    /// Apart, so that a repeat needs no stack frame.
    #[inline(never)]
    fn log_other_match(&mut self, back: u64, source: Rank) {
        if !self.has_ended {
            self.log(Event::Matched { back, source: source.0 });
        }
    }

    /// Repeats may fill the events' open block with no further look.
    #[inline(always)]
    fn ensure_room(&self, len: usize) {
        let len = len + Stream::Events.block();
        if self.events.len() + self.payloads.as_ref().map_or(0, Writer::len) + len as u64 > self.limit {
            self.at_limit();
        }
    }

    #[cold]
    fn at_limit(&self) -> ! {
        self.fail(format_args!(
            "the log has reached its limit of {} bytes (record_limit, or ulimit -f)",
            self.limit
        ))
    }

    #[inline(always)]
    fn check(&self, written: io::Result<()>) {
        if let Err(error) = written {
            self.fail(format_args!("{error}"));
        }
    }

    #[cold]
    fn fail(&self, cause: std::fmt::Arguments<'_>) -> ! {
        self.host.abort(&format!("cannot record any further: {cause}. What was recorded can be replayed"))
    }

    fn end(&mut self, feature: &str) {
        self.has_ended = true;
        if self.misses > 0 {
            self.end_misses();
        }
        self.spell_out(0, Event::End);
        let closed = (self.events.write(&counted(feature.as_bytes())))
            .and_then(|()| self.payloads.iter_mut().chain([&mut self.events]).try_for_each(Writer::close));
        self.check(closed);
    }
}

fn counted(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

impl<S: Sink> Protocol for Recording<S> {
    fn sending(&mut self, outgoing: &Outgoing, buffer: &Buffer) -> Course {
        if self.payloads.is_some() && self.is_on() {
            self.log_with_payload(outgoing, buffer);
        }
        Course::Pass
    }

    /// Without its payload a send is no outcome, and is logged only to check a replay by. That can wait until
    /// the message is on its way.
    #[inline(never)]
    fn sent(&mut self, outgoing: &Outgoing, len: usize, started: &Started) {
        if self.payloads.is_none() && self.is_on() {
            self.log_send(outgoing, len);
        }
        match *started {
            Ok(None) => {}
            _ if self.has_ended => {}
            Ok(Some(request)) => self.posted(request),
            Err(_) => {
                if self.tasks == 0 {
                    self.log(Event::Cancelled { back: 0 });
                }
                self.bypassed("a send that fails, as for want of an attached buffer");
            }
        }
    }

    fn sent_inline(&mut self, outgoing: &Outgoing, len: usize) {
        if self.payloads.is_some()
            || !self.log_repeat(&Event::Send(Message::new(Origin::Program, outgoing, len)))
        {
            self.sent(outgoing, len, &Ok(None));
        }
    }

    fn receiving(&mut self, context: Context, source: Rank, tag: Tag) -> Rank {
        let is_logged = self.log_repeat(&Event::receive(Origin::Program, Envelope { context, source, tag }));
        if is_logged { source } else { self.log_receive(context, source, tag) }
    }

    fn posted(&mut self, request: RequestId) {
        *self.numbers.of(request) = self.operations;
    }

    fn matched(&mut self, request: RequestId, source: Rank) {
        let back = self.operations - *self.numbers.of(request);
        self.log_match(back, source);
    }

    fn last_matched(&mut self, source: Rank) {
        self.log_match(0, source);
    }

    fn cancelled(&mut self, request: RequestId) {
        if !self.has_ended {
            let back = self.operations - *self.numbers.of(request);
            self.log(Event::Cancelled { back });
        }
    }

    fn cancelling(&mut self, _: RequestId) -> bool {
        self.check_thread();
        true
    }

    fn withdrawn_after_probe(&mut self) {
        self.has_lost_probe = true;
    }

    fn asking(&mut self, _: Question) -> Ruling {
        if self.is_on() && self.tasks > 0 {
            self.bypassed(CALLBACKS);
        }
        Ruling::Open
    }

    fn answered(&mut self, question: Question, answer: Option<u64>) {
        match answer {
            _ if self.has_ended => {}
            Some(answer) => self.log(Event::Answered { question, answer }),
            None => {
                self.misses += 1;
                self.events.note_misses(self.misses);
                self.probe.poll_merged();
                if self.misses == u32::MAX {
                    self.end_misses();
                }
            }
        }
    }

    fn in_task(&mut self, is_inside: bool) {
        self.check_thread();
        if !self.has_ended {
            self.tasks = if is_inside { self.tasks + 1 } else { self.tasks - 1 };
        }
    }

    #[cold]
    fn bypassed(&mut self, feature: &str) {
        if !self.has_ended {
            self.end(feature);
            self.probe.marked(feature);
            self.host.left_off();
            self.host.warn(&format!(
                "the recording stops at this first use of {feature}, which cannot be replayed; the job goes on"
            ));
        }
    }

    fn close(&mut self) {
        if !self.has_ended {
            self.end("");
        }
    }
}

const CALLBACKS: &str = "calls from the operation of a non-blocking reduction";
