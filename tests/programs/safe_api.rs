//! The Rust interface on several ranks. The argument names the part to run.
#![forbid(unsafe_code)]

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use limpid::{ANY_SOURCE, ANY_TAG, Communicator, CompletionSet, Error, Op, Result, Status};

/// Elements: none, then enough for each protocol.
const LENGTHS: [usize; 5] = [0, 1, 300, 5000, 300_000];
const LONG: usize = LENGTHS[4];

/// A handler holds a clone.
static HANDLERS: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

fn main() -> Result<()> {
    let part = std::env::args().nth(1).unwrap_or_default();
    let join = if part.ends_with("threads") { limpid::run_threaded } else { limpid::run };
    let (world, late) = join(|world: &Communicator| {
        let peer = world.rank() ^ 1;
        match &*part {
            "messages" => messages(world, peer),
            "mismatches" => mismatches(world, peer),
            "abandoned" => abandoned(world, peer),
            "completion" => completion(world),
            "communicators" => communicators(world),
            "collectives" => collectives(world),
            "active" => active(world, peer),
            "threads" => threads(world, peer),
            "race" => race(world),
            ending => end(world, ending),
        }?;
        Ok::<_, Error>((world.clone(), world.start_receive(vec![0], peer, 99)?))
    })?;
    assert!(world.send(&[0], 0, 0).unwrap_err().to_string().contains("has left its job"));
    assert!(late.wait().is_err());
    assert_eq!(Arc::strong_count(&HANDLERS), 1);
    std::assert_matches!(limpid::run(|_| Ok(())), Err(Error::Usage(_)));
    Ok(())
}

fn pattern(rank: usize, len: usize) -> Vec<u32> {
    (0..len).map(|index| (index * 7 + rank) as u32).collect()
}

fn messages(world: &Communicator, peer: usize) -> Result<()> {
    for len in LENGTHS {
        let (data, expected) = (pattern(world.rank(), len), pattern(peer, len));
        let status = Status { source: peer, tag: 3, len };
        let mut into = vec![0; len + 1];
        assert_eq!(world.send_receive(&data, peer, &mut into, ANY_SOURCE, 3)?, status);
        assert!(into[..len] == expected && into[len] == 0);

        let sending = world.start_send(Arc::<[u32]>::from(&data[..]), peer, 3)?;
        assert_eq!(world.probe::<u32>(ANY_SOURCE, ANY_TAG)?, status);
        assert!(world.receive_vec(peer, ANY_TAG)? == (expected.clone(), status));
        sending.wait()?;

        let receiving = world.start_receive(vec![0; len].into_boxed_slice(), peer, 3)?;
        world.send_synchronous(&data, peer, 3)?;
        while !receiving.test() {}
        assert!(receiving.wait()? == (expected.into(), status));
    }
    assert_eq!(world.try_probe::<u8>(ANY_SOURCE, 99)?, None);

    let mut room = [0_u32; 3];
    let outcome = world.send_receive(&pattern(1, LONG), peer, &mut room[..2], peer, 4);
    assert!(matches!(outcome, Err(Error::Truncated { room: 8, .. })) && room[2] == 0);
    std::assert_matches!(world.send(&room, world.size(), 0), Err(Error::Rank { .. }));
    std::assert_matches!(world.send(&room, peer, u32::MAX), Err(Error::Usage(_)));
    std::assert_matches!(world.share(), Err(Error::Usage(_)));
    Ok(())
}

fn mismatches(world: &Communicator, peer: usize) -> Result<()> {
    fn refused<T>(outcome: Result<T>) {
        let Err(Error::Mismatch(message)) = outcome else { panic!("f32 was taken for i32") };
        assert!(message.contains("of f32") && message.contains("for i32"), "{message}");
    }
    // Often enough for the pair to get a fast box.
    for len in [1; 40].into_iter().chain(LENGTHS) {
        let (data, mut into) = (vec![1.5_f32; len], vec![0_i32; len]);
        let early = world.start_receive(into.clone(), peer, 0)?;
        world.barrier()?;
        world.send(&data, peer, 0)?;
        refused(early.wait());

        world.scope(|scope| {
            (0..3).try_for_each(|_| scope.start_send(&data, peer, 1).map(drop))?;
            refused(world.probe::<i32>(peer, 1));
            refused(world.receive(&mut into, peer, 1));
            refused(world.receive_vec::<i32>(peer, 1));
            refused(world.scope(|scope| scope.start_receive(&mut into, peer, 1).map(drop)));
            Ok(())
        })?;

        for sender in 0..2 {
            match world.rank() % 2 == sender {
                true => world.send(&data, peer, 2)?,
                false => refused(world.receive(&mut into, peer, 2)),
            }
        }
    }
    let sending = world.start_send(vec![[1.5_f32; 2]; 2], peer, 3)?;
    assert_eq!(world.receive_vec::<f32>(peer, 3)?.0, [1.5; 4]);
    sending.wait().map(drop)
}

/// Requests that are dropped, leaked or unwound. Valgrind would see a buffer that is freed too soon.
fn abandoned(world: &Communicator, peer: usize) -> Result<()> {
    for len in LENGTHS {
        let (data, expected) = (pattern(world.rank(), len), pattern(peer, len));

        drop(world.start_send(data.clone(), peer, 0)?);
        std::mem::forget(world.start_send(data.clone(), peer, 0)?);
        world.barrier()?;
        for _ in 0..2 {
            assert!(world.receive_vec::<u32>(peer, 0)?.0 == expected);
        }

        // A leaked receive takes the first message. The others are withdrawn, and take none.
        std::mem::forget(world.start_receive(vec![0_u32; len], peer, 1)?);
        drop(world.start_receive(vec![0_u32; len], peer, 1)?);
        assert_eq!(world.start_receive(vec![0_u32; len], peer, 1)?.cancel()?.1, None);
        let mut lent = vec![0_u32; len];
        let unwound = catch_unwind(AssertUnwindSafe(|| {
            world.scope::<()>(|scope| {
                std::mem::forget(scope.start_receive(&mut lent, peer, 1)?);
                resume_unwind(Box::new(()))
            })
        }));
        let failed = world.scope(|scope| {
            std::mem::forget(scope.start_receive(&mut lent, peer, 1)?);
            world.send(&data, world.size(), 0)
        });
        assert!(unwound.is_err() && matches!(failed, Err(Error::Rank { .. })));
        drop(lent);
        world.barrier()?;

        let mut into = vec![0; len];
        world.scope(|scope| {
            std::mem::forget(scope.start_receive(&mut into, peer, 1)?);
            std::mem::forget(scope.start_send(&data, peer, 1)?);
            scope.start_send(&data, peer, 1).map(drop)
        })?;
        assert!(into == expected);

        // A receive that is dropped after it has matched.
        let sending = world.start_send(data, peer, 2)?;
        world.probe::<u32>(peer, 2)?;
        drop(world.start_receive(into, peer, 2)?);
        sending.wait()?;
    }

    // One rank leaves with collectives under way, the second of which is long enough to set up a board.
    let copy = world.duplicate()?;
    if world.rank() > 0 {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    let (barrier, sum) = (copy.start_barrier()?, copy.start_allreduce(vec![1_u32; 1 << 20], Op::Sum)?);
    if world.rank() > 0 {
        barrier.wait()?;
        assert!(sum.wait()?.0 == vec![world.size() as u32; 1 << 20]);
    }
    Ok(())
}

fn completion(world: &Communicator) -> Result<()> {
    if world.rank() > 0 {
        world.receive::<u8>(&mut [], 0, 0)?;
        return world.send(&pattern(world.rank(), LONG), 0, 1);
    }
    let mut set = CompletionSet::new();
    for rank in 1..world.size() {
        set.insert(rank, world.start_receive(vec![0; LONG], rank, 1)?);
    }
    for rank in (1..world.size()).rev() {
        assert!(set.len() == rank && set.test_any().is_none());
        world.send::<u8>(&[], rank, 0)?;
        let (key, outcome) = set.wait_any().expect("the set is not empty");
        assert!(key == rank && outcome?.0 == pattern(rank, LONG));
    }
    assert!(set.wait_any().is_none());
    Ok(())
}

fn communicators(world: &Communicator) -> Result<()> {
    let half = world.split(world.rank() as u32 % 2, -(world.rank() as i32))?;
    let mut members = vec![0; half.size()];
    half.allgather(&[world.rank()], &mut members)?;
    assert!(members.iter().copied().eq((world.rank() % 2..world.size()).step_by(2).rev()));
    assert_eq!(world.split_by_node()?.size(), world.size());

    // A message stays on its communicator, and a request outlives the handle that started it.
    let (rank, twin) = (world.rank(), world.duplicate()?);
    let (sending, summing) =
        (twin.start_send(vec![1], rank, 0)?, twin.start_allreduce(vec![1; LONG], Op::Sum)?);
    assert_eq!(world.try_probe::<i32>(ANY_SOURCE, ANY_TAG)?, None);
    let receiving = twin.start_receive(vec![0], rank, 0)?;
    drop(twin.start_broadcast(pattern(rank, LONG), 0)?);
    drop(twin);
    assert!(receiving.wait()?.0 == sending.wait()?.0 && summing.wait()?.0 == [world.size(); LONG]);
    Ok(())
}

fn collectives(world: &Communicator) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (ranks, last): (Vec<_>, _) = ((0..size).collect(), size - 1);
    // Enough rounds for the communicator to move from messages to shared memory.
    for _ in 0..10 {
        let (mut one, mut all) = ([rank], vec![0; size]);
        world.broadcast(&mut one, last)?;
        assert_eq!(one, [last]);
        world.gather(&[rank], &mut all, last)?;
        world.scatter(&all, &mut one, last)?;
        assert_eq!(one, [rank]);
        world.allgather(&[rank], &mut all)?;
        assert_eq!(all, ranks);
        world.alltoall(&ranks, &mut all)?;
        assert_eq!(all, vec![rank; size]);

        let mut varied = vec![0; ranks.iter().sum()];
        world.allgather_varying(&vec![rank; rank], &mut varied, &ranks)?;
        assert!(varied.iter().copied().eq((0..size).flat_map(|from| vec![from; from])));
        let mut mine = vec![0; rank * size];
        world.alltoall_varying(&varied, &ranks, &mut mine, &vec![rank; size])?;
        assert_eq!(mine, vec![rank; rank * size]);

        world.reduce_scatter(&ranks, &mut one, Op::Sum)?;
        assert_eq!(one, [rank * size]);
        world.reduce(&[rank + 1], &mut one, Op::Min, last)?;
        assert_eq!(one, [if rank == last { 1 } else { rank * size }]);
        world.scan(&[1], &mut one, Op::Sum)?;
        assert_eq!(one, [rank + 1]);
        world.exclusive_scan(&[1], &mut one, Op::Sum)?;
        assert_eq!(one, [rank.max(1)]);
        let ends = |lower: [usize; 2], higher: [usize; 2]| [lower[0], higher[1]];
        assert_eq!(world.allreduce_value([rank; 2], ends)?, [0, last]);

        let (barrier, copy) = (world.start_barrier()?, world.start_broadcast(pattern(rank, LONG), last)?);
        assert!(copy.wait()?.0 == pattern(last, LONG));
        barrier.wait()?;
    }
    assert!(world.allgather(&[rank], &mut [0]).is_err() && world.broadcast(&mut [0], size).is_err());
    assert!(world.allreduce_value(1.0, Op::BitAnd).is_err());
    Ok(())
}

fn active(world: &Communicator, peer: usize) -> Result<()> {
    const COUNT: usize = 3000;
    static ECHOES: AtomicUsize = AtomicUsize::new(0);
    let limit = world.active_limit(peer)?;
    let message =
        move |number: usize| vec![number as u8; if number.is_multiple_of(500) { limit } else { number % 90 }];
    world.register_handler(0, |mut asked| asked.reply(31, asked.bytes).expect("it came, so it fits"))?;
    world.register_handler(31, move |echo| {
        assert!(echo.source == peer && echo.bytes == message(ECHOES.fetch_add(1, Relaxed)));
    })?;
    (0..COUNT).try_for_each(|number| world.send_active(&message(number), peer, 0))?;
    world.progress_until(|| ECHOES.load(Relaxed) == COUNT)?;

    // A loop of the program's own counts as waiting, so the budget grows for a peer that sends first.
    static HAS_SENT: AtomicUsize = AtomicUsize::new(0);
    let mut block = [0_u8; 128];
    let held = HANDLERS.clone();
    world.register_handler(1, move |_| HAS_SENT.store(Arc::strong_count(&held), Relaxed))?;
    world.barrier()?;
    if world.rank() < peer {
        (0..35_000).try_for_each(|_| world.send(&block, peer, 0))?;
        world.send_active(&[], peer, 1)?;
    } else {
        while HAS_SENT.load(Relaxed) == 0 {
            world.progress()?;
        }
        (0..35_000).try_for_each(|_| world.receive(&mut block, peer, 0).map(drop))?;
    }

    assert!(world.send_active(&vec![0; limit + 1], peer, 0).is_err());
    assert!(world.send_active(&[], peer, 32).is_err() && world.register_handler(0, |_| ()).is_err());
    Ok(())
}

fn threads(world: &Communicator, peer: usize) -> Result<()> {
    let shared = &world.share()?;
    let exchange = |tag: u32| {
        for len in LENGTHS.repeat(3) {
            shared.start_send(pattern(tag as usize, len), peer, tag)?;
            assert!(shared.receive_vec::<u32>(peer, tag)?.0 == pattern(tag as usize, len));
        }
        Ok(())
    };
    std::thread::scope(|threads| {
        let running = [0, 1, 2].map(|tag| threads.spawn(move || exchange(tag)));
        running.into_iter().try_for_each(|thread| thread.join().expect("no thread panics"))
    })
}

/// Prints what timing decides.
fn race(world: &Communicator) -> Result<()> {
    let mut answers = CompletionSet::new();
    for rank in 0..world.size() {
        answers.insert(rank, world.start_receive(vec![0_usize], ANY_SOURCE, 0)?);
        world.start_send(vec![world.rank()], rank, 0)?;
    }
    let (mut polls, mut moves) = (0, 0);
    while !answers.is_empty() {
        (polls, moves) = (polls + 1, moves + u32::from(world.progress()?));
        if let Some((key, outcome)) = if answers.len() == 2 { answers.wait_any() } else { answers.test_any() }
        {
            println!(
                "{key} got {:?} at {:?}, after {polls} polls and {moves} moves",
                outcome?.0,
                world.time()
            );
        }
    }
    let sending = world.start_send(pattern(0, LONG), world.rank() ^ 1, 1)?;
    while world.try_probe::<u32>(ANY_SOURCE, 1)?.is_none() {
        polls += 1;
    }
    assert!(world.receive_vec::<u32>(ANY_SOURCE, 1)?.0 == pattern(0, LONG));
    while !sending.test() {
        polls += 1;
    }
    println!("{polls} polls");
    Ok(())
}

/// Rank 1 ends badly while the others wait for it.
fn end(world: &Communicator, how: &str) -> Result<()> {
    world.register_handler(0, |_| panic!("in the handler"))?;
    match (world.rank(), how) {
        (1, "panic") => panic!("in the body"),
        (1, "panic-in-scope") => world.scope(|scope| {
            scope.start_send(&[0_u32; 0], 0, 1)?;
            panic!("in a scope")
        }),
        (0, "panic-in-handler") => world.send_active(&[], 1, 0),
        (_, "call-in-handler-with-threads") => {
            let shared = world.share()?;
            world.register_handler(1, move |_| drop(shared.send(&[0], 0, 0)))?;
            world.send_active(&[], 1, 1)
        }
        (_, "local-call-in-handler-with-threads") => {
            thread_local!(static WORLD: OnceCell<Communicator> = const { OnceCell::new() });
            WORLD.with(|kept| _ = kept.set(world.clone()));
            world.register_handler(1, |_| {
                drop(WORLD.with(|kept| kept.get().map(|world| world.send(&[0], 0, 0))))
            })?;
            world.send_active(&[], 1, 1)
        }
        (1, "error") => world.send(&[0], 99, 0),
        (1, "abort") => world.abort(7, "had enough"),
        _ => Ok(()),
    }?;
    world.receive(&mut [0], ANY_SOURCE, 0).map(drop)
}
