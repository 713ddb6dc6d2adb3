//! The collectives by message over a network that refuses, stalls and reorders, against a naive model.
//!
//! Ranks lie on random nodes, and start several collectives before any has ended.

use limpid::btl::parameter::Values;
use limpid::btl::simulation::{Network, for_each_seed};
use limpid::collective::{Blocks, Collective};
use limpid::exclusive::Threads;
use limpid::pml::Rank;
use limpid::pml::datatype::{Buffer, Datatype};
use limpid::process::{Parts, Process};
use limpid::reduction::Op;
use limpid::start::Member;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// A word stands for the map `x -> high * x + low`, and composing those does not commute.
fn compose(left: u64, right: u64) -> u64 {
    let (scale, inner) = ((left >> 32) as u32 | 1, (right >> 32) as u32 | 1);
    u64::from(scale.wrapping_mul(inner)) << 32
        | u64::from(scale.wrapping_mul(right as u32).wrapping_add(left as u32))
}

fn composition() -> Op {
    Op::user(false, |left, inout, count, _| {
        let (left, inout) = (left.cast::<u64>(), inout.cast::<u64>());
        // SAFETY: both hold `count` aligned words.
        (0..count).for_each(|at| unsafe { *inout.add(at) = compose(*left.add(at), *inout.add(at)) });
    })
}

fn buffer(words: &mut [u64]) -> Buffer {
    // SAFETY: the words are on the heap, and are kept until the whole run has ended.
    unsafe { Buffer::bytes(words.as_mut_ptr().cast(), size_of_val(words)) }
}

fn blocks(words: &mut [u64], count: usize) -> Blocks {
    // SAFETY: as for a buffer, and there is a block for each rank.
    unsafe { Blocks::regular(words.as_mut_ptr().cast(), count, &Datatype::UINT64_T) }
}

/// One collective: each rank's block for every rank, and its room for a block from each.
struct Case {
    kind: usize,
    count: usize,
    root: usize,
    commutes: bool,
    given: Vec<Vec<u64>>,
    got: Vec<Vec<u64>>,
}

impl Case {
    fn new(random: &mut SmallRng, size: usize) -> Self {
        let most = [3, 40, 300][random.random_range(0..3)];
        let count = random.random_range(1..=most);
        Self {
            kind: random.random_range(0..11),
            count,
            root: random.random_range(0..size),
            commutes: random.random(),
            given: (0..size).map(|_| (0..size * count).map(|_| random.random()).collect()).collect(),
            got: vec![vec![0; size * count]; size],
        }
    }

    /// A rank's part, and what it must get.
    fn part(&mut self, me: usize) -> (Collective, Vec<u64>) {
        let (count, size, is_root) = (self.count, self.given.len(), me == self.root);
        let block = |from: usize, to: usize| self.given[from][to * count..][..count].to_vec();
        let from_all = |to| (0..size).flat_map(|from| block(from, to)).collect();
        let reduced = |ranks: usize, to: usize| -> Vec<u64> {
            let combine = if self.commutes { u64::wrapping_add } else { compose };
            let operands = |at| self.given[..ranks].iter().map(move |given| given[to * count + at]);
            (0..count).filter_map(|at| operands(at).reduce(combine)).collect()
        };
        let expected = match self.kind {
            1 if !is_root => block(self.root, 0),
            2 if is_root => from_all(0),
            3 => block(self.root, me),
            4 => from_all(0),
            5 => from_all(me),
            6 if is_root => reduced(size, 0),
            7 => reduced(size, 0),
            8 => reduced(size, me),
            9 => reduced(me + 1, 0),
            10 => reduced(me, 0),
            _ => Vec::new(),
        };
        let op = if self.commutes { Op::Sum } else { composition() };
        let (kernel, root) = (op.kernel(&Datatype::UINT64_T).unwrap(), Rank(self.root as u32).into());
        let (given, got) = (&mut self.given[me], &mut self.got[me]);
        let (send, receive) = (Some(buffer(&mut given[..count])), buffer(&mut got[..count]));
        let collective = match self.kind {
            0 => Collective::Barrier,
            1 => Collective::Broadcast { buffer: send.filter(|_| is_root).unwrap_or(receive), root },
            2 => Collective::Gather { send, receive: blocks(got, count), root, is_uniform: true },
            3 => Collective::Scatter {
                send: blocks(given, count),
                receive: Some(receive),
                root,
                is_uniform: true,
            },
            4 => Collective::Allgather { send, receive: blocks(got, count) },
            5 => Collective::Alltoall { send: Some(blocks(given, count)), receive: blocks(got, count) },
            6 => Collective::Reduce { send, receive, kernel, root },
            7 => Collective::Allreduce { send, receive, kernel },
            8 => Collective::ReduceScatter {
                send: Some(buffer(given)),
                receive,
                shares: vec![8 * count; size],
                kernel,
            },
            kind => Collective::Scan { send, receive, kernel, is_exclusive: kind == 10 },
        };
        (collective, expected)
    }
}

fn join(random: &mut SmallRng, seed: u64, size: usize) -> Vec<Member> {
    let (network, hosts) = Network::new(seed, size as u32);
    let node_count = random.random_range(1..=size as u32);
    let mut nodes: Vec<_> = (0..size).map(|_| random.random_range(0..node_count)).collect();
    if random.random() {
        nodes.sort_unstable();
    }
    let values = Values::default()
        .with("coll_few", [1, 8][random.random_range(0..2)])
        .with("coll_long", [8, 200, 16 << 10][random.random_range(0..3)])
        .with("pml_unexpected_budget", [1 << 10, 1 << 20][random.random_range(0..2)]);
    let member = |(mut job, modules): limpid::btl::simulation::Host| {
        job.nodes = nodes.clone().into();
        let (values, clock) = (values.clone(), network.clock());
        let parts = Parts { job, modules, values, is_oversubscribed: false, wireup: None, clock };
        // SAFETY: the test has one thread.
        Member::of(unsafe { Process::new(parts, Threads::OneAtATime) })
    };
    hosts.into_iter().map(member).collect()
}

fn play(seed: u64) {
    let mut random = SmallRng::seed_from_u64(!seed);
    let size = random.random_range(1..=9);
    let members = join(&mut random, seed, size);
    let mut cases: Vec<_> = (0..5).map(|_| Case::new(&mut random, size)).collect();
    let (mut started, mut open, mut expected) = (vec![0; size], vec![Vec::new(); size], Vec::new());
    for step in 0.. {
        assert!(step < 1_000_000, "the collectives hang");
        let me = random.random_range(0..size);
        let Member { process, world, .. } = &members[me];
        if started[me] < cases.len() && random.random_bool(0.1) {
            let (collective, words) = cases[started[me]].part(me);
            open[me].push((started[me], world.start_collective(collective).unwrap()));
            expected.push((started[me], me, words));
            started[me] += 1;
        }
        process.progress();
        process.pml().stalled(&|_| false).unwrap();
        for (case, _) in
            open[me].extract_if(.., |(_, request)| process.finish(*request).transpose().unwrap().is_some())
        {
            assert!(
                cases[case].kind != 0 || started.iter().all(|&count| count > case),
                "a barrier ended early"
            );
        }
        if started.iter().all(|&count| count == cases.len()) && open.iter().all(Vec::is_empty) {
            break;
        }
    }
    for (case, me, mut words) in expected {
        let Case { kind, got, .. } = &cases[case];
        words.resize(got[me].len(), 0);
        assert!(got[me] == words, "a collective of kind {kind} is wrong at rank {me} of {size}");
    }
}

#[test]
fn random_collectives_agree_with_the_model() {
    for_each_seed(0..200, play);
}
