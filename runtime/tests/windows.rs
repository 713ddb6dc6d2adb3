//! Random one-sided programs over a network that refuses, stalls and reorders.
//!
//! Each origin has lanes of its own in every part, and keeps a mirror of what they should hold. All ranks live in
//! one process, so the moment a call says that accesses are complete, the test looks at the target's memory.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use limpid::btl::parameter::Values;
use limpid::btl::simulation::{Network, for_each_seed};
use limpid::communicator::Communicator;
use limpid::exclusive::Threads;
use limpid::pml::Rank;
use limpid::pml::datatype::{Buffer, Constructor, Datatype};
use limpid::process::{Parts, Process};
use limpid::reduction::Op;
use limpid::request::Request;
use limpid::start::Member;
use limpid::window::{Action, Depth, LockKind, Memory, Operation, Window};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// In 32-bit words. A part holds a counter that a lock guards, a lane that all add to, and each origin's lanes.
const LANE: usize = 1200;
const COUNTER: usize = 0;
const SUMS: usize = 1;
/// Accumulates, which keep their order, share an origin's first lane. Each other lane takes one access an epoch.
const LANES: usize = 5;

fn lane(origin: usize, number: usize) -> usize {
    SUMS + LANE * (1 + origin * LANES + number)
}

struct World {
    memory: Vec<Vec<Cell<u32>>>,
    mirror: Vec<Vec<Cell<u32>>>,
    seed: u64,
}

/// An origin's buffer, whose words lie `stride` apart.
struct Words {
    cells: Vec<Cell<u32>>,
    stride: usize,
}

impl Words {
    fn new(values: &[u32], stride: usize) -> Self {
        Self { cells: (0..values.len() * stride).map(|at| Cell::new(values[at / stride])).collect(), stride }
    }

    fn buffer(&self) -> Buffer {
        let layout =
            Datatype::UINT32_T.vector(self.cells.len() / self.stride, 1, self.stride as isize).unwrap();
        // SAFETY: the cells are kept until the run has ended.
        unsafe { Buffer::new(self.cells.as_ptr().cast_mut().cast(), 1, &layout) }
    }

    fn values(&self) -> Vec<u32> {
        self.cells.iter().step_by(self.stride).map(Cell::get).collect()
    }
}

/// An access whose buffers have not been seen to be free.
struct Started {
    target: usize,
    operand: Words,
    result: Words,
    expected: Vec<u32>,
    request: Option<Request>,
}

struct Player<'a> {
    world: &'a World,
    me: usize,
    window: Arc<Window>,
    /// What a displacement of zero is for each target.
    origins: Vec<isize>,
    unit: isize,
    random: SmallRng,
    started: Vec<Started>,
    kept: &'a RefCell<Vec<Started>>,
}

impl Player<'_> {
    async fn perform(
        &self,
        target: usize,
        at: usize,
        (count, datatype): (usize, &Datatype),
        action: Action<'_>,
        wants_request: bool,
    ) -> Request {
        let (rank, displacement) = (Rank(target as u32), self.origins[target] + at as isize * self.unit);
        self.window
            .perform(Operation { action, rank, displacement, count, datatype, wants_request })
            .await
            .unwrap()
    }

    async fn access(&mut self, target: usize, free_lane: usize) {
        let random = &mut self.random;
        let kind = random.random_range(0..8);
        let most = [1, 4, 60, LANE / 3][random.random_range(0..4)];
        let count = if kind == 7 { 1 } else { random.random_range(0..=most) };
        let stride = if kind == 7 { 1 } else { random.random_range(1..=3) };
        let start = match kind {
            0..4 => lane(self.me, free_lane),
            4 => SUMS,
            _ => lane(self.me, 0),
        } + random.random_range(0..=(LANE - count * stride).min(8));
        let mirror: Vec<_> = self.world.mirror[target][start..].iter().step_by(stride).take(count).collect();
        let old: Vec<_> = mirror.iter().map(|cell| cell.get()).collect();
        let values: Vec<u32> = old.iter().map(|_| random.random()).collect();
        let [operand, result] = [(); 2].map(|()| Words::new(&values, random.random_range(1..=2)));
        let compared = Words::new(&[old.first().unwrap_or(&0) + random.random_range(0..2)], 1);
        let op =
            if kind == 4 { &Op::Sum } else { &[Op::Sum, Op::Replace, Op::NoOp][random.random_range(0..3)] };
        let (from, into, expected) = (&operand.buffer(), &result.buffer(), &compared.buffer());
        let action = match kind {
            0 | 1 => Action::Put(from),
            2 | 3 => Action::Get(into),
            4..7 => Action::Accumulate { op, operand: from, result: (kind == 6).then_some(into) },
            _ => Action::CompareSwap { new: from, expected, result: into },
        };
        for (cell, &value) in mirror.iter().zip(&values) {
            cell.set(match (action, op) {
                (Action::Put(_), _) | (Action::Accumulate { .. }, Op::Replace) => value,
                (Action::Accumulate { .. }, Op::Sum) => cell.get().wrapping_add(value),
                (Action::CompareSwap { .. }, _) if compared.values() == old => value,
                _ => cell.get(),
            });
        }
        let places: Vec<_> = (0..count).map(|place| (place * stride) as isize).collect();
        let layout = match (stride, random.random()) {
            (1, _) => (count, Datatype::UINT32_T),
            (_, true) => (1, Datatype::UINT32_T.vector(count, 1, stride as isize).unwrap()),
            // Its description takes several messages.
            (_, false) => {
                let blocks =
                    Constructor::IndexedBlock { length: 1, displacements: places, old: Datatype::UINT32_T };
                (1, Datatype::new(blocks).unwrap())
            }
        };
        let wants_request = random.random_bool(0.3);
        let request = self.perform(target, start, (layout.0, &layout.1), action, wants_request).await;
        let expected = if matches!(kind, 2 | 3 | 6 | 7) { old } else { values };
        self.started.push(Started {
            target,
            operand,
            result,
            expected,
            request: wants_request.then_some(request),
        });
    }

    /// Accesses that do not conflict. Those with a request are waited for.
    async fn burst(&mut self, targets: &[usize]) {
        for free_lane in 1..LANES {
            for &target in targets {
                if self.random.random_bool(0.7) {
                    self.access(target, free_lane).await;
                }
            }
        }
        for started in self.started.extract_if(.., |started| started.request.is_some()).collect::<Vec<_>>() {
            self.window.process().finished(started.request.unwrap()).await.unwrap();
            self.release(started);
        }
    }

    fn release(&self, started: Started) {
        assert_eq!(started.result.values(), started.expected, "what rank {} fetched", self.me);
        started.operand.cells.iter().for_each(|cell| cell.set(0xdead));
        self.kept.borrow_mut().push(started);
    }

    fn expect(&mut self, targets: &[usize], depth: Depth) {
        for started in self.started.extract_if(.., |it| targets.contains(&it.target)).collect::<Vec<_>>() {
            self.release(started);
        }
        let own = lane(self.me, 0)..lane(self.me + 1, 0);
        for &target in targets.iter().filter(|_| depth == Depth::Remote) {
            let is_whole = self.world.memory[target][own.clone()] == self.world.mirror[target][own.clone()];
            assert!(is_whole, "the accesses of rank {} to rank {target} are not complete", self.me);
        }
    }

    fn expect_own_part(&self) {
        assert!(self.world.memory[self.me] == self.world.mirror[self.me], "the part of rank {}", self.me);
    }

    async fn locked(&mut self, target: usize) {
        let (window, rank) = (self.window.clone(), Rank(target as u32));
        let kind = if self.random.random() { LockKind::Exclusive } else { LockKind::Shared };
        window.lock(rank, Some(kind)).await.unwrap();
        let (counter, mirror) = (Words::new(&[0], 1), &self.world.mirror[target][COUNTER]);
        let (seen, word) = (mirror.get(), (1, &Datatype::UINT32_T));
        self.burst(&[target]).await;
        self.perform(target, COUNTER, word, Action::Get(&counter.buffer()), false).await;
        window.flush(rank, Depth::Local).await.unwrap();
        self.expect(&[target], Depth::Local);
        assert_eq!((counter.values()[0], mirror.get()), (seen, seen), "a writer did not keep out");
        if kind == LockKind::Exclusive {
            mirror.set(seen + 1);
            counter.cells[0].set(seen + 1);
            self.perform(target, COUNTER, word, Action::Put(&counter.buffer()), false).await;
        }
        window.unlock(rank).await.unwrap();
        self.expect(&[target], Depth::Remote);
    }

    async fn epoch(&mut self, kind: u32, comm: &Communicator) {
        let (window, all) = (self.window.clone(), Vec::from_iter(0..comm.size()));
        match kind {
            0 => {
                window.fence(true).await.unwrap();
                self.burst(&all).await;
                window.fence(false).await.unwrap();
                self.expect(&all, Depth::Remote);
                self.expect_own_part();
            }
            1 => {
                window.post(comm.group(), true).unwrap();
                window.start(comm.group(), true).await.unwrap();
                self.burst(&all).await;
                window.complete().await.unwrap();
                self.expect(&all, Depth::Local);
                window.wait().await.unwrap();
                self.expect_own_part();
            }
            2 => {
                window.lock_all(self.random.random()).await.unwrap();
                self.burst(&all).await;
                window.flush_all(Depth::Remote).await.unwrap();
                self.expect(&all, Depth::Remote);
                self.burst(&all).await;
                window.unlock_all().await.unwrap();
                self.expect(&all, Depth::Remote);
            }
            _ => {
                for _ in 0..3 {
                    let target = self.random.random_range(0..all.len());
                    self.locked(target).await;
                }
            }
        }
        comm.barrier().await.unwrap();
    }
}

async fn play(world: &World, comm: &Communicator, kept: &RefCell<Vec<Started>>) {
    let (me, mut common) = (comm.rank().index(), SmallRng::seed_from_u64(world.seed));
    let (base, size) = (world.memory[me].as_ptr().cast_mut().cast::<u8>(), 4 * world.memory[me].len());
    let is_dynamic = common.random_bool(0.3);
    let (memory, bytes) = if is_dynamic { (Memory::Dynamic, 1) } else { (Memory::Own { base, size }, 4) };
    // SAFETY: the world outlives the window.
    let window = unsafe { Window::new(comm, memory, bytes) }.await.unwrap();
    if is_dynamic {
        // SAFETY: as above.
        unsafe {
            window.attach(base, size / 2).unwrap();
            window.attach(base.add(size / 2), size / 2).unwrap();
        }
        comm.barrier().await.unwrap();
    }
    let origins =
        world.memory.iter().map(|part| if is_dynamic { part.as_ptr() as isize } else { 0 }).collect();
    let random = SmallRng::seed_from_u64(world.seed << 8 | me as u64);
    let unit = 4 / bytes as isize;
    let mut player = Player { world, me, window, origins, unit, random, started: Vec::new(), kept };
    for _ in 0..4 {
        player.epoch(common.random_range(0..4), comm).await;
    }
    player.window.free().await.unwrap();
    player.expect_own_part();
}

fn run(seed: u64) {
    let mut random = SmallRng::seed_from_u64(!seed);
    let size = random.random_range(2..=4);
    let (network, hosts) = Network::new(seed, size);
    let mut choose = |sizes: [usize; 3]| sizes[random.random_range(0..3)];
    let values = Values::default()
        .with("pml_unexpected_budget", choose([1 << 10, 8 << 10, 1 << 20]))
        .with("window_in_flight", choose([1 << 10, 8 << 10, 1 << 20]))
        .with("window_put_eager_limit", choose([0, 200, 1 << 20]))
        .with("window_get_eager_limit", choose([0, 200, 1 << 20]));
    let member = |(job, modules)| {
        let (values, clock) = (values.clone(), network.clock());
        let parts = Parts { job, modules, values, is_oversubscribed: false, wireup: None, clock };
        // SAFETY: the test has one thread.
        Member::of(unsafe { Process::new(parts, Threads::OneAtATime) })
    };
    let members: Vec<_> = hosts.into_iter().map(member).collect();
    let zeros = vec![vec![Cell::new(0); lane(size as usize, 0)]; size as usize];
    let (world, kept) = (World { memory: zeros.clone(), mirror: zeros, seed }, RefCell::default());
    let mut programs: Vec<Option<Pin<Box<_>>>> =
        members.iter().map(|member| Some(Box::pin(play(&world, &member.world, &kept)))).collect();

    let is_idle = |member: &Member| !member.process.pml().has_any_backlog();
    for step in 0.. {
        if programs.iter().all(Option::is_none) && network.is_quiet() && members.iter().all(is_idle) {
            break;
        }
        assert!(step < 2_000_000, "the job hangs");
        let rank = random.random_range(0..members.len());
        let process = &members[rank].process;
        if !process.progress() {
            process.pml().stalled(&|_| false).unwrap();
        }
        programs[rank]
            .take_if(|program| program.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready());
    }
    let total = |metric| members.iter().map(|it| it.process.job.recorder.total(metric, &[])).sum::<u64>();
    assert_eq!(total("limpid_btl_sent_bytes_total"), total("limpid_btl_received_bytes_total"));
    for gauge in ["limpid_windows", "limpid_pml_backlog", "limpid_pml_unexpected_bytes"] {
        assert_eq!(total(gauge), 0, "{gauge}");
    }
}

#[test]
fn random_programs_agree_with_their_mirrors() {
    for_each_seed(0..120, run);
}
