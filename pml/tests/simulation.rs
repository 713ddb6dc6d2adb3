//! Random programs over a network that refuses, stalls and reorders, against a naive model of MPI matching.

use std::sync::{Arc, LazyLock, Mutex};

use limpid_btl::parameter::Values;
use limpid_btl::simulation::{Network, for_each_seed};
use limpid_btl::{Framework, Peer};
use limpid_pml::datatype::{Buffer, Datatype};
use limpid_pml::*;
use limpid_telemetry::Recorder;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

const ACTIVE: limpid_btl::Tag = limpid_btl::Tag::new(Framework::User, 0);
const GUARD: u8 = 0xEE;
/// Every rail sends this much without waiting for a receive.
const ALWAYS_BUFFERED: usize = 176;

const LONGEST: usize = 6000;

/// A stretch of noise, which starts at another place for each message.
fn payload(from: usize, number: usize, len: usize) -> &'static [u8] {
    static NOISE: LazyLock<[u8; 2 * LONGEST]> = LazyLock::new(|| SmallRng::seed_from_u64(0).random());
    &NOISE[4 * number + from..][..len]
}

/// Memory with its bytes side by side, or with a gap after each.
struct Memory {
    bytes: Vec<u8>,
    stride: usize,
}

impl Memory {
    /// What `content` leaves of the room is a guard.
    fn new(content: &[u8], room: usize, stride: usize) -> Self {
        let (mut bytes, content) = (vec![GUARD; room * stride + 1], &content[..content.len().min(room)]);
        match stride {
            1 => bytes[..content.len()].copy_from_slice(content),
            _ => bytes.chunks_mut(stride).zip(content).for_each(|(place, &byte)| place[0] = byte),
        }
        Self { bytes, stride }
    }

    fn buffer(&mut self) -> Buffer {
        let layout =
            Datatype::BYTE.vector((self.bytes.len() - 1) / self.stride, 1, self.stride as isize).unwrap();
        // SAFETY: the memory is kept until the whole run has ended.
        unsafe { Buffer::new(self.bytes.as_mut_ptr(), 1, &layout) }
    }
}

struct Sent {
    to: usize,
    envelope: Envelope,
    len: usize,
    memory: Memory,
    request: Option<RequestId>,
    is_synchronous: bool,
    was_cancelled: bool,
}

struct Posted {
    pattern: Envelope,
    memory: Memory,
    request: Option<RequestId>,
    completion: Option<Completion>,
    /// It was still unmatched when nothing more could arrive.
    was_left: bool,
}

struct Player {
    pml: Pml,
    recorder: Recorder,
    sent: Vec<Sent>,
    posted: Vec<Posted>,
    /// The send that it is blocked in.
    blocked: Option<usize>,
    active_sent: Vec<u32>,
    active_heard: Arc<Mutex<Vec<u32>>>,
}

struct Run {
    random: SmallRng,
    network: Network,
    ranks: Vec<Player>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(!seed);
        let size = random.random_range(2..=4);
        let (network, hosts) = Network::new(seed, size);
        let values = Values::default()
            .with("pml_unexpected_budget", [1 << 10, 8 << 10, 1 << 20][random.random_range(0..3)])
            .with("pml_request_cache_size", 2);
        let settings = Settings::read(Settings::PREFIX, &values);
        let (sends_ahead, is_crowded): (bool, bool) = random.random();
        let rank = |(job, modules): limpid_btl::simulation::Host| {
            let mut pml = Pml::new((job.me, job.size()), modules, &settings, &job.recorder, network.clock());
            pml.attach_buffer(usize::MAX);
            pml.send_further_ahead(is_crowded, |_| sends_ahead);
            let active_heard = Arc::new(Mutex::new(vec![0; size as usize]));
            let heard = active_heard.clone();
            let handler = move |from: Peer, bytes: &[u8], _: &mut Replies| {
                let count: &mut u32 = &mut heard.lock().unwrap()[from.index()];
                assert_eq!(bytes, count.to_le_bytes(), "active messages keep their order");
                *count += 1;
            };
            pml.register(ACTIVE, Box::new(handler)).unwrap();
            let (sent, posted, active_sent) = (Vec::new(), Vec::new(), vec![0; size as usize]);
            Player { pml, recorder: job.recorder, sent, posted, blocked: None, active_sent, active_heard }
        };
        let ranks = hosts.into_iter().map(rank).collect();
        Self { random, network, ranks }
    }

    fn len(&mut self) -> usize {
        let most = [0, 20, ALWAYS_BUFFERED, 700, LONGEST][self.random.random_range(0..5)];
        self.random.random_range(0..=most)
    }

    fn stride(&mut self) -> usize {
        if self.random.random_bool(0.2) { 2 } else { 1 }
    }

    fn send(&mut self, me: usize) {
        let (len, stride, to) = (self.len(), self.stride(), self.random.random_range(0..self.ranks.len()));
        let (random, rank) = (&mut self.random, &mut self.ranks[me]);
        let (context, tag) = (Context(random.random_range(0..2)), Tag(random.random_range(0..3)));
        let envelope = Envelope { context, source: Rank(me as u32), tag };
        let mode =
            [Mode::Standard, Mode::Standard, Mode::Synchronous, Mode::Buffered][random.random_range(0..4)];
        let blocks = mode == Mode::Standard && len <= ALWAYS_BUFFERED && random.random();
        let number = rank.sent.len();
        let outgoing =
            Outgoing { peer: Peer(to as u32), envelope, element: number as u8, mode, is_unattended: !blocks };
        let mut memory = Memory::new(payload(me, number, len), len, stride);
        let request = rank.pml.send(&outgoing, &memory.buffer()).unwrap();
        if request.is_none() {
            memory.bytes.fill(0);
        }
        rank.blocked = request.filter(|_| blocks).map(|_| number);
        let is_synchronous = mode == Mode::Synchronous;
        rank.sent.push(Sent { to, envelope, len, memory, request, is_synchronous, was_cancelled: false });
    }

    fn pattern(&mut self) -> Envelope {
        let (size, random) = (self.ranks.len() as u32, &mut self.random);
        let source = if random.random_bool(0.3) { Rank::ANY } else { Rank(random.random_range(0..size)) };
        let tag = if random.random_bool(0.3) { Tag::ANY } else { Tag(random.random_range(0..3)) };
        Envelope { context: Context(random.random_range(0..2)), source, tag }
    }

    fn receive(&mut self, me: usize, pattern: Envelope) {
        let room = if self.random.random_bool(0.1) { self.len() } else { LONGEST };
        let mut memory = Memory::new(&[], room, self.stride());
        let (claims, pml) = (self.random.random_bool(0.3), &mut self.ranks[me].pml);
        let probed = pml.probe(pattern);
        let reception = match claims.then(|| pml.claim(pattern)).flatten() {
            Some((message, arrival)) => {
                assert_eq!(Some(arrival), probed);
                pml.progress();
                match self
                    .random
                    .random_bool(0.5)
                    .then(|| pml.take_claimed(message, &memory.buffer()))
                    .flatten()
                {
                    Some(arrival) => Ok(Reception::Complete(arrival)),
                    None => pml.receive_claimed(message, memory.buffer()).map(Reception::Pending),
                }
            }
            None if self.random.random_bool(0.3) => pml.receive_attended(pattern, memory.buffer(), 3),
            None => pml.receive(pattern, memory.buffer()).map(Reception::Pending),
        };
        let (request, completion) = match reception.unwrap() {
            Reception::Pending(request) => (Some(request), None),
            Reception::Complete(arrival) => (None, Some(Completion::Received { arrival, room })),
        };
        let pattern = probed.map_or(pattern, |probed| Envelope { source: probed.envelope.source, ..pattern });
        self.ranks[me].posted.push(Posted { pattern, memory, request, completion, was_left: false });
    }

    fn cancel(&mut self, me: usize) {
        let rank = &mut self.ranks[me];
        let sends = rank.sent.iter().filter_map(|sent| sent.request);
        let requests: Vec<_> = sends.chain(rank.posted.iter().filter_map(|posted| posted.request)).collect();
        if !requests.is_empty() {
            rank.pml.cancel(requests[self.random.random_range(0..requests.len())]).unwrap();
        }
    }

    fn send_active(&mut self, me: usize) {
        let to = self.random.random_range(0..self.ranks.len());
        let rank = &mut self.ranks[me];
        rank.pml.send_active(Peer(to as u32), ACTIVE, &[&rank.active_sent[to].to_le_bytes()]).unwrap();
        rank.active_sent[to] += 1;
    }

    /// One progress call. A buffer whose send has ended is overwritten, as its owner may do.
    fn poll(&mut self, me: usize) -> bool {
        let rank = &mut self.ranks[me];
        let moved = rank.pml.progress();
        if !moved {
            rank.pml.stalled(&|_| false).unwrap();
        }
        let mut matched = Vec::new();
        for (number, sent) in rank.sent.iter_mut().enumerate() {
            if let Some(completion) = sent.request.and_then(|request| rank.pml.finish(request)) {
                (sent.request, sent.was_cancelled) = (None, completion == Completion::Cancelled);
                sent.memory.bytes.fill(0);
                matched.extend(sent.is_synchronous.then_some((sent.to, number as u8)));
            }
        }
        for posted in &mut rank.posted {
            if let Some(completion) = posted.request.and_then(|request| rank.pml.finish(request)) {
                (posted.request, posted.completion) = (None, Some(completion));
                // Whatever reaches the buffer from now on comes too late.
                posted.memory.bytes = posted.memory.bytes.clone();
            }
        }
        rank.blocked.take_if(|number| rank.sent[*number].request.is_none());
        for (to, number) in matched {
            let is_it = |arrival: Arrival| (arrival.peer.index(), arrival.element) == (me, number);
            assert!(!self.ranks[to].pml.unexpected().any(is_it), "a synchronous send ended before its match");
        }
        moved
    }

    fn settle(&mut self) {
        for _ in 0..200_000 {
            let moved = (0..self.ranks.len()).fold(false, |moved, me| self.poll(me) | moved);
            let is_busy = |rank: &Player| {
                rank.pml.has_any_backlog() || rank.pml.minds_stalls() || rank.blocked.is_some()
            };
            if !moved && self.network.is_quiet() && !self.ranks.iter().any(is_busy) {
                return;
            }
        }
        panic!("the job hangs");
    }

    fn play(&mut self) {
        let receiving = self.random.random_range(0..5);
        for _ in 0..self.random.random_range(1..400) {
            let me = self.random.random_range(0..self.ranks.len());
            match self.random.random_range(0..16) {
                _ if self.ranks[me].blocked.is_some() => _ = self.poll(me),
                0..4 => self.send(me),
                choice @ 4..8 if choice - 4 < receiving => {
                    let pattern = self.pattern();
                    self.receive(me, pattern);
                }
                8 if self.random.random_bool(0.3) => self.cancel(me),
                9 => self.send_active(me),
                _ => _ = self.poll(me),
            }
        }
        self.settle();
        for rank in &mut self.ranks {
            for posted in &mut rank.posted {
                posted.was_left =
                    posted.request.inspect(|&request| rank.pml.cancel(request).unwrap()).is_some();
            }
        }
        for me in 0..self.ranks.len() {
            for arrival in self.ranks[me].pml.unexpected().collect::<Vec<_>>() {
                self.receive(me, Envelope { source: Rank::ANY, tag: Tag::ANY, ..arrival.envelope });
            }
        }
        self.settle();
    }

    /// MPI's rule: in the order of posting, each receive takes the first message from its sender that it accepts.
    fn check_matching(&self, me: usize) {
        let mut untaken: Vec<(usize, usize, &Sent)> = Vec::new();
        for (from, rank) in self.ranks.iter().enumerate() {
            assert!(rank.sent.iter().all(|sent| sent.request.is_none()), "a send never ended");
            let mine = rank.sent.iter().enumerate().filter(|(_, sent)| sent.to == me && !sent.was_cancelled);
            untaken.extend(mine.map(|(number, sent)| (from, number, sent)));
            assert_eq!(rank.active_sent[me], self.ranks[me].active_heard.lock().unwrap()[from]);
        }
        for posted in &self.ranks[me].posted {
            let accepts = |sent: &Sent| posted.pattern.accepts(&sent.envelope);
            let Completion::Received { arrival, room } = posted.completion.expect("every receive ends")
            else {
                assert!(
                    !posted.was_left || !untaken.iter().any(|(_, _, sent)| accepts(sent)),
                    "a match was missed"
                );
                continue;
            };
            let first =
                untaken.iter().position(|(from, _, sent)| *from == arrival.peer.index() && accepts(sent));
            let (from, number, sent) = untaken.remove(first.expect("the message was sent"));
            assert_eq!(
                (arrival.envelope, arrival.len, arrival.element),
                (sent.envelope, sent.len, number as u8)
            );
            let expected = Memory::new(payload(from, number, sent.len), room, posted.memory.stride);
            assert!(posted.memory.bytes == expected.bytes, "wrong bytes");
        }
        assert!(untaken.is_empty(), "a message was lost");
    }

    fn check_counters(&self) {
        let total = |metric| self.ranks.iter().map(|rank| rank.recorder.total(metric, &[])).sum::<u64>();
        assert_eq!(total("limpid_btl_sent_bytes_total"), total("limpid_btl_received_bytes_total"));
        for gauge in ["limpid_pml_backlog", "limpid_pml_unexpected_bytes", "limpid_free_list_in_use"] {
            assert_eq!(total(gauge), 0, "{gauge}");
        }
        assert_eq!(self.network.registrations(), 0);
    }
}

#[test]
fn random_programs_match_as_mpi_says() {
    for_each_seed(0..300, |seed| {
        let mut run = Run::new(seed);
        run.play();
        (0..run.ranks.len()).for_each(|me| run.check_matching(me));
        run.check_counters();
    });
}
