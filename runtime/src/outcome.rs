//! The calls whose outcome timing decides, which a protocol may watch or steer.
//!
//! An interface asks these, and not [`Process::test`] or [`Process::has_ended`], for what it tells the program.

use std::sync::atomic::Ordering::Relaxed;

use limpid_pml::protocol::{Question, Ruling};
use limpid_pml::{Arrival, Context, Envelope, Pml, Rank, RequestId, Tag};
use limpid_telemetry::Until;
use smallvec::SmallVec;

use crate::process::Process;
use crate::request::Request;
use crate::wait::{Call, Inquiry};

/// The call of a rank that a protocol holds for good.
pub(crate) const HALTED: Call = "the end of the log";
/// The call that waits for a test to come out as a protocol says.
const RULED: Call = "a test that succeeded when it was recorded";

type Requests = SmallVec<Request, 16>;

impl Process {
    #[inline(always)]
    pub(crate) fn is_interposed(&self) -> bool {
        self.logging.get().is_some()
    }

    /// Makes progress once and looks at `ready`, which gives a value just when `request` has ended.
    #[inline(always)]
    pub fn test_one<T>(&self, request: Request, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
        if self.is_interposed() {
            return self.decide_all(&[request]).then(&mut ready)?;
        }
        self.test(|inquiry| self.inquire(request, inquiry), ready)
    }

    /// Makes progress, and says whether every request has ended.
    #[inline]
    pub fn test_all(&self, requests: impl Iterator<Item = Request> + Clone) -> bool {
        self.progress_for(requests.size_hint().1.unwrap_or(0));
        if self.is_interposed() {
            self.decide_all(&requests.collect::<Requests>())
        } else {
            self.find_all(requests)
        }
    }

    #[inline]
    fn find_all(&self, requests: impl Iterator<Item = Request> + Clone) -> bool {
        let describe =
            |inquiry: &mut Inquiry| requests.clone().for_each(|request| self.inquire(request, inquiry));
        self.test(describe, || requests.clone().all(|request| self.has_ended(request)).then_some(()))
            .is_some()
    }

    /// A poll takes only so many messages. A program that looks through many `requests` after each would take a time
    /// that grows with their square.
    #[inline]
    fn progress_for(&self, requests: usize) {
        const REQUESTS_A_POLL: usize = 128;
        (0..requests / REQUESTS_A_POLL).all(|_| self.progress());
    }

    /// As [`wait_any`](Self::wait_any), but makes progress only once.
    #[inline]
    pub fn test_any<K>(&self, requests: impl Iterator<Item = (K, Request)> + Clone) -> Option<K> {
        self.any(None, requests)
    }

    /// Waits until one of `requests`, which are all active, has ended. Returns its key.
    #[inline]
    pub fn wait_any<K>(&self, call: Call, requests: impl Iterator<Item = (K, Request)> + Clone) -> K {
        self.any(Some(call), requests).expect("a wait ends with a request")
    }

    /// As [`wait_any`](Self::wait_any), but with `None` for `call` it looks once and does not wait.
    #[inline]
    pub fn any<K>(
        &self,
        call: Option<Call>,
        mut requests: impl Iterator<Item = (K, Request)> + Clone,
    ) -> Option<K> {
        if self.is_interposed() {
            let place = self.decide_any(call, &requests.clone().map(|each| each.1).collect())?;
            return requests.nth(place).map(|each| each.0);
        }
        self.find_any(call, requests)
    }

    #[inline]
    fn find_any<K>(
        &self,
        call: Option<Call>,
        requests: impl Iterator<Item = (K, Request)> + Clone,
    ) -> Option<K> {
        let find = || requests.clone().find_map(|(key, request)| self.has_ended(request).then_some(key));
        let describe = |inquiry: &mut Inquiry| {
            requests.clone().for_each(|(_, request)| self.inquire(request, inquiry));
            inquiry.until = Until::Any;
        };
        self.wait_or_test(call, RequestId::NONE, describe, find)
    }

    /// Waits for or tests [`any`](Self::any) of `requests`, and keeps all that have then ended.
    #[inline]
    pub fn keep_ended<K: Copy>(&self, call: Option<Call>, requests: &mut Vec<(K, Request)>) {
        // These calls are fair (MPI 3.1 §3.7.5): requests that end at once must not keep the others from ending.
        self.progress();
        self.progress_for(requests.len());
        if self.any(call, requests.iter().copied()).is_none() {
            requests.clear();
        } else if self.is_interposed() {
            let places = self.decide_members(call, &requests.iter().map(|each| each.1).collect());
            *requests = places.into_iter().map(|place| requests[place]).collect();
        } else {
            requests.retain(|each| self.has_ended(each.1));
        }
    }

    /// As [`progress`](Self::progress), for a program that is told the result.
    pub fn progress_in_sight(&self) -> bool {
        let progress = || self.progress().then_some(0);
        let moved = match self.is_interposed() {
            false => progress(),
            true => self.decide(Question::Progress, progress, |_| _ = self.progress()),
        };
        if moved.is_none() {
            self.polled_in_vain();
        }
        moved.is_some()
    }

    /// What the program is told when the clock reads `now` nanoseconds.
    #[inline]
    pub fn time(&self, now: u64) -> u64 {
        let Some(last) = self.logging.get().and_then(|logging| logging.clock()) else { return now };
        let before = last.load(Relaxed);
        let passed = self.decide(Question::Time, || Some(now.wrapping_sub(before)), drop);
        let time = before.wrapping_add(passed.unwrap_or(0));
        last.store(time, Relaxed);
        time
    }

    /// The program is about to use something whose outcomes no log holds, such as "one-sided windows".
    /// A recording is marked and stops here, and so does its replay.
    pub fn cannot_replay(&self, feature: &str) {
        if self.is_interposed() {
            self.pml().protocol().bypassed(feature);
            if self.replay().is_some() {
                self.halt();
            }
        }
    }

    /// A rank past the end of its log stops at its next wait, but one that frees its requests may never wait.
    #[inline]
    pub(crate) fn halt_if_stopped(&self) {
        if self.is_interposed() && self.pml().protocol().has_stopped() {
            self.halt();
        }
    }

    /// Runs one step of a task.
    #[inline(always)]
    pub(crate) fn as_task<T>(&self, step: impl FnOnce() -> T) -> T {
        let tell = |is_inside| self.is_interposed().then(|| self.pml().protocol().in_task(is_inside));
        tell(true);
        let outcome = step();
        tell(false);
        outcome
    }

    /// The source with which a probe finds what it should at once. `None` if it should fail.
    #[inline(never)]
    pub(crate) fn decide_probe(
        &self,
        call: Option<Call>,
        context: Context,
        source: Rank,
        tag: Tag,
    ) -> Option<Rank> {
        let pattern = Envelope { context, source, tag };
        let question =
            Question::Probe { context: context.0, source: source.0, tag: tag.0, waits: call.is_some() };
        let find = |call, pattern| {
            let Arrival { envelope, len, .. } = self.find_message(call, pattern, Pml::probe)?;
            Some(u64::from(envelope.source.0) | u64::from(envelope.tag.0.wrapping_add(len as u32)) << 32)
        };
        let mut ruled = pattern;
        self.decide(
            question,
            || find(call, pattern),
            |answer| {
                ruled.source = Rank((answer as u32).min(Rank::LIMIT));
                if find(call.or(Some(RULED)), ruled) != Some(answer) {
                    self.abort(
                        1,
                        "the replay can go no further: a probe finds another message than was recorded",
                    );
                }
            },
        )?;
        Some(ruled.source)
    }

    #[inline(never)]
    fn decide_all(&self, requests: &[Request]) -> bool {
        let find = || self.find_all(requests.iter().copied()).then_some(0);
        let question = Question::All { requests: requests.len() as u32 };
        let wait = |_| requests.iter().for_each(|&request| self.wait_until_ended(RULED, request));
        self.decide(question, find, wait).is_some()
    }

    #[inline(never)]
    fn decide_any(&self, call: Option<Call>, requests: &Requests) -> Option<usize> {
        let question = Question::Any { requests: requests.len() as u32, waits: call.is_some() };
        let find = || self.find_any(call, (0..).zip(requests.iter().copied()));
        self.decide(question, find, |place| self.wait_at(call, requests, place)).map(|place| place as usize)
    }

    #[inline(never)]
    fn decide_members(&self, call: Option<Call>, requests: &Requests) -> Vec<usize> {
        let ended: Vec<_> =
            (0..).zip(requests).filter(|each| self.has_ended(*each.1)).map(|each| each.0).collect();
        let count = self.decide(
            Question::Count { requests: requests.len() as u32 },
            || Some(ended.len() as u64),
            drop,
        );
        let member = |index| {
            self.decide(
                Question::Member,
                || ended.get(index).copied(),
                |place| self.wait_at(call, requests, place),
            )
        };
        (0..count.unwrap_or(0) as usize).filter_map(member).map(|place| place as usize).collect()
    }

    fn wait_at(&self, call: Option<Call>, requests: &[Request], place: u64) {
        let Some(&request) = requests.get(place as usize) else {
            self.abort(1, &format!("the log is damaged: it names request {place} of {}", requests.len()))
        };
        self.wait_until_ended(call.unwrap_or(RULED), request);
    }

    /// `find` lets timing answer, and `await_answer` waits until the protocol's own answer is true.
    #[inline]
    pub(crate) fn decide(
        &self,
        question: Question,
        find: impl FnOnce() -> Option<u64>,
        await_answer: impl FnOnce(u64),
    ) -> Option<u64> {
        let ruling = self.pml().protocol().asking(question);
        match ruling {
            Ruling::Open => {
                let answer = find();
                self.pml().protocol().answered(question, answer);
                answer
            }
            Ruling::Fails => {
                self.progress();
                None
            }
            Ruling::Answer(answer) => {
                await_answer(answer);
                Some(answer)
            }
            Ruling::Never => self.halt(),
        }
    }

    /// Other ranks may still need this one's messages to move.
    #[cold]
    fn halt(&self) -> ! {
        self.wait(HALTED, |_| None::<!>)
    }
}
