//! Whatever one-sided messages a rank is sent, it serves them or calls them malformed, and touches nothing outside
//! its window and the buffers of its own accesses.

#![no_main]

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use limpid::btl::parameter::Values;
use limpid::btl::simulation::Network;
use limpid::btl::{self, Framework, Peer};
use limpid::exclusive::Threads;
use limpid::pml::datatype::{Buffer, Constructor, Datatype};
use limpid::pml::{Mode, Outgoing, Rank, Tag};
use limpid::point_to_point::Plane;
use limpid::process::{Parts, Process};
use limpid::start::Member;
use limpid::window::{Action, Memory, Operation, Window};

const GUARD: u8 = 0xa5;
/// A created window has the first region, and a dynamic one the first two. Gets go to the last.
const REGIONS: [usize; 3] = [64, 192, 320];
const LEN: usize = 64;

fn poll<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

fn windows(members: &[Member], memory: Memory) -> [Arc<Window>; 2] {
    // SAFETY: the memory outlives the job, and rank 1 serves nothing.
    let mut making = [0, 1].map(|rank| Box::pin(unsafe { Window::new(&members[rank].world, memory, 1) }));
    let mut made = [None, None];
    while made.iter().any(Option::is_none) {
        for rank in 0..2 {
            members[rank].process.progress();
            if made[rank].is_none()
                && let Poll::Ready(window) = poll(making[rank].as_mut())
            {
                made[rank] = Some(window.unwrap());
            }
        }
    }
    made.map(Option::unwrap)
}

/// What few inputs would hit on: the description of a datatype, or an access whose figures are near the truth.
fn plausible(bytes: &[u8], origin: usize) -> Vec<u8> {
    match *bytes {
        [slot, count, stride, extent] => {
            let old = Datatype::UINT16_T.vector(usize::from(count % 8), 1, (stride as i8).into()).unwrap();
            let resized =
                Datatype::new(Constructor::Resized { lower: 0, extent: (extent as i8).into(), old });
            [vec![slot % 8], resized.unwrap().encode()].concat()
        }
        [at, len, start, piece, layout, op, element, ref payload @ ..] => {
            let len = if len < 128 { u64::from(len) } else { 1 << (len % 64) };
            let figures = [(origin + usize::from(at)) as u64, len, u64::from(start % 16)];
            let piece =
                [payload.len() as u32, payload.len() as u32 / 2, 1 << (piece / 8)][usize::from(piece % 3)];
            let rest = [layout % 16, op % 16, element % 128, element / 128];
            [bytemuck::bytes_of(&figures), &piece.to_ne_bytes(), &rest, payload].concat()
        }
        _ => bytes.to_vec(),
    }
}

/// Each step is a kind, a length and that many bytes. Rank 1 sends them to rank 0, and never reads the answers.
fn play([ours, theirs]: &[Arc<Window>; 2], (origin, into): (usize, *mut u8), mut input: &[u8]) {
    let head = [ours.communicator.pattern(Plane::User, Rank(1), Tag(0)).unwrap().context.0, 1];
    _ = poll(pin!(ours.lock_all(false)));
    while let [kind, length, rest @ ..] = input {
        let (bytes, rest) = rest.split_at(rest.len().min(usize::from(*length) % 96));
        input = rest;
        let bytes = if *kind >= 128 { plausible(bytes, origin) } else { bytes.to_vec() };
        match kind % 32 {
            // The payload of a long put or get.
            tag @ (30 | 31) => {
                let outgoing = theirs.communicator.outgoing(Plane::User, Rank(0), Tag(u32::from(tag) - 30));
                let outgoing = Outgoing { mode: Mode::Buffered, ..outgoing.unwrap() };
                // SAFETY: a buffered send only reads, and only until it returns.
                let payload = unsafe { Buffer::bytes(bytes.as_ptr().cast_mut(), bytes.len()) };
                theirs.process().start_send(&outgoing, &payload).unwrap();
            }
            29 => {
                let (count, datatype) = (bytes.len().min(LEN), &Datatype::BYTE);
                // SAFETY: the region has that many bytes, and outlives the job.
                let action = Action::Get(&unsafe { Buffer::bytes(into, count) });
                let (rank, wants_request) = (Rank(1), *kind >= 128);
                _ = poll(pin!(ours.perform(Operation {
                    action,
                    rank,
                    displacement: 0,
                    count,
                    datatype,
                    wants_request
                })));
            }
            kind => {
                let (tag, parts) =
                    (btl::Tag::new(Framework::OneSided, kind), [bytemuck::bytes_of(&head), &bytes]);
                theirs.process().pml().send_active(Peer(0), tag, &parts).unwrap();
            }
        }
        ours.process().progress();
    }
    (0..40).for_each(|_| _ = ours.process().progress());
}

fn run(is_dynamic: bool, steps: &[u8]) {
    let (network, hosts) = Network::steady(2, 1024);
    let member = |(job, modules)| {
        let (values, clock) = (Values::default().with("window_get_eager_limit", LEN / 2), network.clock());
        let parts = Parts { job, modules, values, is_oversubscribed: false, wireup: None, clock };
        // SAFETY: there is one thread.
        Member::of(unsafe { Process::new(parts, Threads::OneAtATime) })
    };
    let members: Vec<_> = hosts.into_iter().map(member).collect();
    members[1].process.pml().attach_buffer(1 << 20);

    let memory = [const { Cell::new(GUARD) }; 448];
    let [base, second, into] =
        REGIONS.map(|start| memory.as_ptr().cast_mut().cast::<u8>().wrapping_add(start));
    let windows =
        windows(&members, if is_dynamic { Memory::Dynamic } else { Memory::Own { base, size: LEN } });
    for region in [base, second].into_iter().filter(|_| is_dynamic) {
        // SAFETY: the memory outlives the job.
        unsafe { windows[0].attach(region, LEN) }.unwrap();
    }
    let origin = if is_dynamic { base.addr() } else { 0 };
    _ = panic::catch_unwind(AssertUnwindSafe(|| play(&windows, (origin, into), steps)));

    let open = REGIONS.iter().filter(|&&start| is_dynamic || start != REGIONS[1]);
    open.for_each(|&start| memory[start..][..LEN].iter().for_each(|byte| byte.set(GUARD)));
    assert!(memory.iter().all(|byte| byte.get() == GUARD));
    windows.iter().for_each(|window| window.abandon());
}

/// With no launcher, a rank ends its job by a panic. Any other panic is a finding.
fn allow_refusals() {
    let fail = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !panic.payload_as_str().is_some_and(|cause| cause.contains("sent a malformed one-sided message")) {
            fail(panic)
        }
    }));
}

libfuzzer_sys::fuzz_target!(init: allow_refusals(), |input: (bool, &[u8])| run(input.0, input.1));
