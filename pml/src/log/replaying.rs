//! The protocol that holds a program to its log.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;
use limpid_btl::thread;
use limpid_telemetry::ReplayProbe;

use super::{Archive, Ending, Error, Event, Events, Fate, Fates, Host, Message, Origin, Payloads, THREADS};
use crate::datatype::Buffer;
use crate::protocol::{Course, PerRequest, Protocol, Question, Ruling, Started};
use crate::{Context, Envelope, Outgoing, Rank, RequestId, Tag};

/// The source of a receive that must not match.
const NOBODY: Rank = Rank(Rank::LIMIT);

#[derive(Clone, Copy)]
pub struct Manner {
    /// No other rank runs, so sends go nowhere and a [`Feed`](super::Feed) supplies the receives.
    pub is_alone: bool,
    /// A message of the program's own with other bytes than were recorded is a departure.
    pub minds_contents: bool,
}

pub struct Replaying {
    events: Events,
    fates: Fates,
    payloads: Option<Payloads>,
    manner: Manner,
    /// Polls that are still to fail before the next event.
    misses: u32,
    /// Whether each request was cancelled in the recording, and whether the one now starting was.
    doomed: PerRequest<bool>,
    is_doomed: bool,
    tasks: u32,
    task_sends: u64,
    /// Sends of tasks that the log has had and the program not yet, or the reverse, and whether it is the log.
    unpaired: HashMap<[u32; 3], (bool, VecDeque<Message>)>,
    thread: usize,
    /// Why no further call returns.
    halt: Option<String>,
    has_warned: bool,
    scratch: Vec<u8>,
    host: Arc<dyn Host>,
    probe: ReplayProbe,
}

impl Replaying {
    /// `events` has just been opened in `archive`.
    pub fn start(
        archive: Arc<dyn Archive>,
        events: Events,
        manner: Manner,
        host: Arc<dyn Host>,
        probe: ReplayProbe,
    ) -> Result<Self, Error> {
        let fates = probe.surveying(|| Fates::survey(&events))?;
        if fates.ending != Ending::Finalized {
            host.warn(&format!("the log {}; replaying its {} calls", fates.ending, fates.calls));
        }
        let payloads = events.header().has_payloads.then(|| Payloads::open(archive, events.header()));
        Ok(Self {
            payloads: payloads.transpose()?,
            events,
            fates,
            manner,
            misses: 0,
            doomed: PerRequest::default(),
            is_doomed: false,
            tasks: 0,
            task_sends: 0,
            unpaired: HashMap::new(),
            thread: thread(),
            halt: None,
            has_warned: false,
            scratch: Vec::new(),
            host,
            probe,
        })
    }

    /// What the log has for the program's next call. `None` if it has ended.
    fn next_call(&mut self) -> Option<Event> {
        if self.thread != thread() {
            self.bypassed(THREADS);
        }
        if self.halt.is_some() {
            return None;
        }
        while self.misses == 0 {
            match self.events.read().unwrap_or_else(|error| self.fail(error))? {
                Event::Missed { polls } => self.misses = polls,
                Event::Send(message) if message.origin == Origin::Task => self.pair(message, true),
                Event::Matched { .. } | Event::Cancelled { .. } => {}
                call => {
                    self.probe.replayed();
                    return Some(call);
                }
            }
        }
        self.misses -= 1;
        self.probe.replayed();
        Some(Event::Missed { polls: 1 })
    }

    /// Says whether the log goes as far as this call.
    fn expect(&mut self, call: Event) -> bool {
        match self.next_call() {
            Some(logged) if logged == call => return true,
            Some(logged) => self.differ(call, logged),
            None => self.run_out(call),
        }
        false
    }

    /// A task's sends keep their order only among those with the same envelope.
    fn pair(&mut self, message: Message, is_logged: bool) {
        let key = [message.to, message.context, message.tag];
        let (are_logged, waiting) = self.unpaired.entry(key).or_insert((is_logged, VecDeque::new()));
        if *are_logged == is_logged {
            return waiting.push_back(message);
        }
        let other = waiting.pop_front().unwrap_or(message);
        if waiting.is_empty() {
            self.unpaired.remove(&key);
        }
        let (made, logged) = if is_logged { (other, message) } else { (message, other) };
        if made != logged {
            self.differ(Event::Send(made), Event::Send(logged));
        }
    }

    fn compare_payload(&mut self, message: Message, buffer: &Buffer) {
        let is_departure = self.manner.minds_contents && message.origin == Origin::Program;
        let Some(payloads) = self.payloads.as_mut().filter(|_| is_departure || !self.has_warned) else {
            return;
        };
        let (mut done, mut differs_at) = (0, None);
        let compare = |logged: &[u8]| {
            self.scratch.resize(logged.len(), 0);
            buffer.pack(done, &mut self.scratch);
            if differs_at.is_none() && self.scratch != logged {
                differs_at = logged.iter().zip(&self.scratch).position(|(a, b)| a != b).map(|at| done + at);
            }
            done += logged.len();
        };
        if let Err(error) = payloads.visit(self.events.payload(), message.len, compare) {
            self.fail(error);
        }
        let Some(at) = differs_at else { return };
        let what = format!("{} has other contents than were recorded, from byte {at}", Event::Send(message));
        if is_departure {
            self.depart(&format!("{what}. If padding or the time of day is why, set replay_contents=warn"));
        }
        self.has_warned = true;
        self.host.warn(&format!(
            "at call {}, {what}, as a sum of timings would. The replay goes on, and says no more of this",
            self.call()
        ));
    }

    /// The number of the last call.
    fn call(&self) -> u64 {
        self.events.calls() - u64::from(self.misses)
    }

    fn differ(&self, made: Event, logged: Event) -> ! {
        let mut what = format!("it makes {made} where the log has {logged}");
        if made.to_string() == logged.to_string() {
            what += ", of another type of element";
        }
        self.depart(&what)
    }

    fn depart(&self, what: &str) -> ! {
        let (call, release) = (self.call(), &self.events.header().release);
        let mut message = format!("the program departs from its log at call {call}: {what}");
        if release != env!("CARGO_PKG_VERSION") {
            message +=
                &format!(". Limpid {} recorded it, whose collectives may differ", release.escape_debug());
        }
        self.probe.departed(call);
        self.host.abort(&message)
    }

    fn fail(&self, error: Error) -> ! {
        self.host.abort(&format!("cannot replay any further: {error}"))
    }

    fn run_out(&mut self, call: impl std::fmt::Display) {
        if self.halt.is_some() {
            return;
        }
        let (calls, ending) = (self.call(), &self.fates.ending);
        let halt =
            format!("stopped before {call}, after call {calls} of {}; the log {ending}", self.fates.calls);
        if self.manner.is_alone {
            self.host.abort(&format!("the replay {halt}"));
        }
        self.halt = Some(halt);
    }
}

impl Protocol for Replaying {
    fn sending(&mut self, outgoing: &Outgoing, buffer: &Buffer) -> Course {
        let origin = Origin::of(outgoing.envelope.context, self.tasks > 0, &*self.host);
        let (message, was_halted) = (Message::new(origin, outgoing, buffer.len()), self.halt.is_some());
        self.is_doomed = false;
        if origin == Origin::Task {
            self.task_sends += 1;
            self.pair(message, false);
        } else if self.expect(Event::Send(message)) {
            self.compare_payload(message, buffer);
            self.is_doomed = self.fates.is_cancelled(&self.events);
        } else if was_halted || self.payloads.is_some() || self.fates.ending != Ending::Cut {
            // Only a log of outcomes can lack a send that left, and only the last one.
            return Course::Hold;
        }
        match self.is_doomed {
            true => Course::Hold,
            false if self.manner.is_alone => Course::Swallow,
            false => Course::Force,
        }
    }

    fn sent(&mut self, _: &Outgoing, _: usize, started: &Started) {
        if let Ok(Some(request)) = *started {
            self.posted(request);
        }
    }

    fn receiving(&mut self, context: Context, source: Rank, tag: Tag) -> Rank {
        let pattern = Envelope { context, source, tag };
        self.is_doomed = false;
        if self.tasks > 0 {
            return if pattern.source == Rank::ANY { NOBODY } else { pattern.source };
        }
        if !self.expect(Event::receive(Origin::of(pattern.context, false, &*self.host), pattern)) {
            return NOBODY;
        }
        self.is_doomed = self.fates.is_cancelled(&self.events);
        match pattern.source {
            _ if self.is_doomed => NOBODY,
            Rank::ANY => {
                match self.fates.of_wildcard(&self.events).unwrap_or_else(|error| self.fail(error)) {
                    Fate::Matched(source) => source,
                    Fate::Unmatched | Fate::Cancelled => NOBODY,
                }
            }
            source => source,
        }
    }

    fn posted(&mut self, request: RequestId) {
        *self.doomed.of(request) = self.is_doomed;
    }

    fn cancelling(&mut self, request: RequestId) -> bool {
        *self.doomed.of(request)
    }

    fn asking(&mut self, question: Question) -> Ruling {
        let call = Event::Answered { question, answer: 0 };
        let is_poll = matches!(
            question,
            Question::All { .. }
                | Question::Any { waits: false, .. }
                | Question::Probe { waits: false, .. }
                | Question::Progress
        );
        match self.next_call() {
            Some(Event::Missed { .. }) if is_poll => Ruling::Fails,
            Some(Event::Answered { question: logged, answer }) if logged == question => {
                Ruling::Answer(answer)
            }
            Some(logged) => self.differ(call, logged),
            None => {
                self.run_out(call);
                Ruling::Never
            }
        }
    }

    fn in_task(&mut self, is_inside: bool) {
        self.tasks = if is_inside { self.tasks + 1 } else { self.tasks - 1 };
    }

    fn bypassed(&mut self, feature: &str) {
        if self.fates.ending == Ending::Finalized {
            self.depart(&format!("it goes on to use {feature}, and the recorded one did not"));
        }
        self.run_out(feature);
    }

    fn situation(&self, doing: String) -> String {
        let (calls, all, ending) = (self.call(), self.fates.calls, &self.fates.ending);
        self.halt.clone().unwrap_or_else(|| format!("{doing}, after call {calls} of {all}; the log {ending}"))
    }

    fn has_stopped(&self) -> bool {
        self.halt.is_some()
    }

    fn steps(&self) -> u64 {
        self.call() + self.task_sends
    }

    fn close(&mut self) {
        if let Some(logged) = self.next_call() {
            self.depart(&format!("it has finalized where the log has {logged}"));
        }
        if self.fates.ending == Ending::Finalized
            && let Some((is_logged, waiting)) = self.unpaired.values().next()
        {
            let whose = if *is_logged { "log" } else { "program" };
            self.depart(&format!("only the {whose} has {}", Event::Send(waiting[0])));
        }
    }
}
