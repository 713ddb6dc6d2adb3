//! A seeded network for tests. Its rails refuse fragments, stall, overtake each other and fail to connect.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use limpid_telemetry::Recorder;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::free_list::{Fragment, FreeLists, Limits};
use crate::*;

/// Calls `play` with each of the `quick` seeds, or of those that `LIMPID_TEST_SEEDS=FIRST..END` names.
pub fn for_each_seed(quick: Range<u64>, play: fn(u64)) {
    let parse = |text: String| {
        let (first, end) = text.split_once("..")?;
        Some(first.parse().ok()?..end.parse().ok()?)
    };
    let named = std::env::var("LIMPID_TEST_SEEDS").map(|text| parse(text).expect("FIRST..END"));
    for seed in named.unwrap_or(quick) {
        assert!(
            std::panic::catch_unwind(|| play(seed)).is_ok(),
            "LIMPID_TEST_SEEDS={seed}..{} fails",
            seed + 1
        );
    }
}

enum Cargo {
    Fragment(Tag, Vec<u8>),
    /// Copied when it arrives, so that a buffer which is released too early shows.
    InPlace(Tag, Vec<u8>, Span, Token),
    Put(u64, usize, Span, Token),
    Get(u64, usize, Span, Token),
}

/// An address and a length.
type Span = (usize, usize);

struct Packet {
    from: Peer,
    cargo: Cargo,
    fragment: Fragment<()>,
}

/// One rank's end of one rail.
struct Port {
    lists: FreeLists<()>,
    inbound: VecDeque<Packet>,
    ended: Vec<(Token, Outcome)>,
    /// Progress calls for which it delivers nothing.
    stall: u32,
}

struct World {
    random: SmallRng,
    /// By rail, then by rank.
    ports: Vec<Vec<Port>>,
    registered: BTreeMap<u64, Span>,
    next_key: u64,
    refusal_rate: f64,
    denies_get: bool,
    held_rail: Option<usize>,
    now: Duration,
}

#[derive(Clone)]
pub struct Network(Arc<Mutex<World>>);

struct NoModex;

impl Modex for NoModex {
    fn address(&self, _btl: &str, _peer: Peer) -> Result<Option<Vec<u8>>, Fault> {
        Ok(None)
    }
}

/// One simulated rank's place in the job, and its modules.
pub type Host = (Job, Vec<Box<dyn Module>>);

impl Network {
    /// The seed chooses the rails and their limits.
    pub fn new(seed: u64, ranks: u32) -> (Self, Vec<Host>) {
        let mut random = SmallRng::seed_from_u64(seed);
        let most = [1, 2, 4, 64][random.random_range(0..4)];
        let limits = Limits { free_list_num: 1, free_list_inc: 2, free_list_max: most };
        let rails =
            (0..random.random_range(1..=3)).map(|rail| random_attributes(&mut random, rail)).collect();
        let (refusal_rate, dead_rail) =
            ([0.0, 0.1, 0.5][random.random_range(0..3)], random.random_range(1..8));
        Self::with(random, ranks, rails, &limits, refusal_rate, dead_rail)
    }

    /// Two equal rails that refuse only when their lists are spent.
    pub fn steady(ranks: u32, free_list_max: usize) -> (Self, Vec<Host>) {
        let mut random = SmallRng::seed_from_u64(0);
        let rail = random_attributes(&mut random, 0);
        let limits = Limits { free_list_num: 1, free_list_inc: 16, free_list_max };
        Self::with(
            random,
            ranks,
            vec![rail.clone(), Attributes { rail: "1".into(), ..rail }],
            &limits,
            0.0,
            2,
        )
    }

    fn with(
        mut random: SmallRng,
        ranks: u32,
        rails: Vec<Attributes>,
        limits: &Limits,
        refusal_rate: f64,
        dead_rail: usize,
    ) -> (Self, Vec<Host>) {
        let job = |me| Job {
            me: Peer(me),
            nodes: (0..ranks).collect(),
            secret: [0; 32],
            modex: Arc::new(NoModex),
            doorbell: Doorbell::default(),
            node: None,
            recorder: Recorder::private(ranks),
        };
        let jobs: Vec<_> = (0..ranks).map(job).collect();
        let port = |job, rail| Port {
            lists: FreeLists::new(job, rail, limits, |_| Box::new(|count| vec![(); count])),
            inbound: VecDeque::new(),
            ended: Vec::new(),
            stall: 0,
        };
        let network = Self(Arc::new(Mutex::new(World {
            denies_get: random.random_bool(0.3),
            random,
            ports: rails.iter().map(|rail| jobs.iter().map(|job| port(job, rail)).collect()).collect(),
            registered: BTreeMap::new(),
            next_key: 0,
            refusal_rate,
            held_rail: None,
            now: Duration::ZERO,
        })));
        let host = |job: Job| {
            let module = |(rail, attributes): (usize, &Attributes)| -> Box<dyn Module> {
                let (network, attributes) = (network.clone(), attributes.clone());
                Box::new(Simulated {
                    network,
                    attributes,
                    rail,
                    is_dead: rail == dead_rail,
                    me: job.me,
                    allocated: None,
                })
            };
            let modules = rails.iter().enumerate().map(module).collect();
            (job, modules)
        };
        let hosts = jobs.into_iter().map(host).collect();
        (network, hosts)
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().expect("no rank has panicked")
    }

    /// A clock that gains a millisecond at each reading.
    pub fn clock(&self) -> Box<dyn Fn() -> Duration + Send> {
        let network = self.clone();
        Box::new(move || {
            let mut world = network.world();
            world.now += Duration::from_millis(1);
            world.now
        })
    }

    /// Stops one rail from delivering, or with `None` lets it go on.
    pub fn hold(&self, rail: Option<usize>) {
        self.world().held_rail = rail;
    }

    pub fn is_quiet(&self) -> bool {
        self.world().ports.iter().flatten().all(|port| port.inbound.is_empty() && port.ended.is_empty())
    }

    pub fn registrations(&self) -> usize {
        self.world().registered.len()
    }
}

fn random_attributes(random: &mut SmallRng, rail: usize) -> Attributes {
    let eager_limit = RESERVED_SIZE * random.random_range(1..=3);
    Attributes {
        btl: "simulated",
        rail: rail.to_string(),
        exclusivity: 1,
        latency: Duration::from_micros(random.random_range(1..=2)),
        eager_limit,
        rndv_eager_limit: random.random_range(0..2000),
        max_send_size: eager_limit * random.random_range(1..=3),
        abilities: Abilities {
            send_in_place: random.random(),
            put: random.random(),
            get: random.random(),
            ..Abilities::default()
        },
        pipeline: Pipeline {
            min_rdma_pipeline_size: random.random_range(0..3000),
            rdma_pipeline_send_length: random.random_range(0..3000),
            rdma_pipeline_frag_size: random.random_range(500..3000),
            stripe_size: 1000,
        },
    }
}

struct Simulated {
    network: Network,
    attributes: Attributes,
    rail: usize,
    is_dead: bool,
    me: Peer,
    allocated: Option<(Vec<u8>, Fragment<()>)>,
}

impl Simulated {
    fn take(&self, peer: Peer, list: List, is_bulk: bool) -> Result<Fragment<()>, Refusal> {
        let world = &mut *self.network.world();
        if self.is_dead {
            return Err(Refusal::Unreachable);
        }
        if world.random.random_bool(world.refusal_rate) {
            return Err(if is_bulk && world.random.random() {
                Refusal::Busy
            } else {
                Refusal::Exhausted(list)
            });
        }
        let lists = &mut world.ports[self.rail][self.me.index()].lists;
        [&mut lists.eager, &mut lists.max, &mut lists.user][list as usize].take(peer)
    }

    fn post(&self, to: Peer, cargo: Cargo, fragment: Fragment<()>) {
        self.network.world().ports[self.rail][to.index()].inbound.push_back(Packet {
            from: self.me,
            cargo,
            fragment,
        });
    }
}

/// # Safety
/// The span is memory that its owner has lent.
unsafe fn bytes<'a>((address, len): Span) -> &'a mut [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(address), len) }
}

impl Module for Simulated {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn reaches(&mut self, _peer: Peer) -> bool {
        true
    }

    fn allocate(&mut self, peer: Peer, size: usize, purpose: Purpose) -> Result<&mut [u8], Refusal> {
        assert!(
            size <= if purpose == Purpose::Control { RESERVED_SIZE } else { self.attributes.max_send_size }
        );
        let list = if size <= self.attributes.eager_limit { List::Eager } else { List::Max };
        let fragment = self.take(peer, list, purpose == Purpose::Bulk)?;
        Ok(&mut self.allocated.insert((vec![0; size], fragment)).0)
    }

    fn send(&mut self, peer: Peer, tag: Tag) {
        let (bytes, fragment) = self.allocated.take().expect("`allocate` comes first");
        self.post(peer, Cargo::Fragment(tag, bytes), fragment);
    }

    fn progress(&mut self, sink: &mut dyn Sink) -> bool {
        let (rail, me) = (self.rail, self.me.index());
        let mut guard = self.network.world();
        let world = &mut *guard;
        let port = &mut world.ports[rail][me];
        port.stall = if world.random.random_bool(0.02) {
            world.random.random_range(0..30)
        } else {
            port.stall.saturating_sub(1)
        };
        if port.stall > 0 || world.held_rail == Some(rail) {
            return false;
        }
        let ended = std::mem::take(&mut port.ended);
        let count = port.inbound.len().min(world.random.random_range(0..6));
        let (mut fragments, has_moved) = (Vec::new(), count > 0 || !ended.is_empty());
        for Packet { from, cargo, fragment } in port.inbound.drain(..count).collect::<Vec<_>>() {
            let remote = |key, offset: usize, len| {
                let (address, room) = *world.registered.get(&key)?;
                assert!(offset + len <= room, "a transfer runs past its registration");
                Some((address + offset, len))
            };
            // SAFETY: transfers and registrations lend their memory until they end, which they have not.
            let end = unsafe {
                match cargo {
                    Cargo::Fragment(tag, bytes) => {
                        fragments.push((from, tag, bytes));
                        None
                    }
                    Cargo::InPlace(tag, header, span, token) => {
                        fragments.push((from, tag, [&header[..], bytes(span)].concat()));
                        Some((token, Outcome::Done))
                    }
                    Cargo::Put(key, offset, span, token) => {
                        bytes(remote(key, offset, span.1).expect("a put's key is live"))
                            .copy_from_slice(bytes(span));
                        Some((token, Outcome::Done))
                    }
                    Cargo::Get(_, _, _, token) if world.denies_get => Some((token, Outcome::Denied)),
                    Cargo::Get(key, offset, span, token) => {
                        bytes(span).copy_from_slice(bytes(
                            remote(key, offset, span.1).expect("a get's key is live"),
                        ));
                        Some((token, Outcome::Done))
                    }
                }
            };
            let sender = &mut world.ports[rail][from.index()];
            sender.ended.extend(end);
            match fragment.list {
                List::User => sender.lists.user.give_back(fragment),
                _ => sender.lists.give_back(fragment),
            }
        }
        drop(guard);
        ended.into_iter().for_each(|(token, outcome)| sink.transfer_ended(token, outcome));
        fragments.into_iter().for_each(|(from, tag, bytes)| _ = sink.deliver(from, tag, &bytes));
        has_moved
    }

    unsafe fn register(&mut self, _peer: Peer, buffer: *mut [u8]) -> Result<RemoteKey, Refusal> {
        let mut world = self.network.world();
        world.next_key += 1;
        let key = world.next_key;
        world.registered.insert(key, (buffer.expose_provenance(), buffer.len()));
        Ok(RemoteKey([0, self.rail as u64, key, 0]))
    }

    fn lend(&mut self, buffer: *const [u8]) -> Option<RemoteKey> {
        let Abilities { get, put, .. } = self.attributes.abilities;
        let lends = get && !put && self.network.world().random.random();
        // SAFETY: a lent buffer lasts until its key is withdrawn, and is only read.
        lends.then(|| unsafe { self.register(self.me, buffer.cast_mut()) }.ok())?
    }

    fn deregister(&mut self, key: RemoteKey) {
        self.network.world().registered.remove(&key.0[2]).expect("a key is withdrawn once");
    }

    fn accepts(&self, _peer: Peer, key: &RemoteKey) -> bool {
        key.0[1] == self.rail as u64
    }

    unsafe fn transfer(
        &mut self,
        peer: Peer,
        transfer: Transfer<'_>,
        buffer: *mut [u8],
        token: Token,
    ) -> Result<(), Refusal> {
        let descriptor = self.take(peer, List::User, true)?;
        let span = (buffer.expose_provenance(), buffer.len());
        let cargo = match transfer {
            Transfer::Send { tag, header } => Cargo::InPlace(tag, header.to_vec(), span, token),
            Transfer::Put { key, offset } => Cargo::Put(key.0[2], offset, span, token),
            Transfer::Get { key, offset } => Cargo::Get(key.0[2], offset, span, token),
        };
        self.post(peer, cargo, descriptor);
        Ok(())
    }
}
