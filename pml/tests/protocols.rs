//! Ordering, flow control and pooling, each in a scenario of its own.

mod sides;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use limpid_btl::parameter::Values;
use limpid_btl::simulation::Network;
use limpid_btl::{Attributes, COMPONENTS, Framework, Module, Peer, Purpose, Refusal, Sink};
use limpid_pml::datatype::{Buffer, Datatype};
use limpid_pml::*;
use sides::*;

struct Counting;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn waiting_for_a_late_sender_does_not_raise_the_budget_for_a_flooding_one() {
    let mut sides = shared(3, &Values::default().with("pml_unexpected_budget", 8 << 10));
    let (message, mut room) = ([0; 200], [0; 200]);
    let poll = |sides: &mut [Side]| (0..30).for_each(|turn| _ = sides[turn % 3].pml.progress());
    for (sender, count) in [(2, 60), (1, 15)] {
        for _ in 0..count {
            sides[sender].send(0, sender as u32, &message);
            poll(&mut sides);
        }
        assert!(sides[sender].total("limpid_pml_held_sends_total") > 0);
    }
    for _ in 0..15 {
        let request = sides[0].receive(Tag(1), &mut room);
        poll(&mut sides);
        assert!(sides[0].pml.finish(request).is_some());
    }
    for (needed, growths) in [(1, 0), (2, 1)] {
        sides[0].pml.stalled(&|peer| peer == Peer(needed)).unwrap();
        assert_eq!(sides[0].total("limpid_pml_budget_growths_total"), growths);
    }
}

#[test]
fn a_peer_that_once_lacked_credit_does_not_keep_the_budget_from_growing_for_another() {
    let (flooder, worker, last) = (1, 2, Tag(9));
    static NOW: AtomicU64 = AtomicU64::new(0);
    let clock = |_: &_| -> Clock { Box::new(|| Duration::from_millis(NOW.load(Relaxed))) };
    let mut sides = shared_by(clock, 3, &Values::default().with("pml_unexpected_budget", 64 << 10));
    let (message, mut room) = ([0; 200], [0; 200]);
    let poll = |sides: &mut [Side]| (0..30).for_each(|turn| _ = sides[turn % 3].pml.progress());
    sides[worker].send(0, 7, &message);
    for (sender, count) in [(flooder, 2000), (worker, 100)] {
        for _ in 0..count {
            sides[sender].send(0, sender as u32, &message);
            poll(&mut sides);
        }
    }
    sides[flooder].send(0, last.0, &message);
    let end = sides[0].receive(last, &mut []);
    let has_ended = (0..10_000).any(|round| {
        if round >= 100 {
            sides[worker].send(0, worker as u32, &message);
        }
        poll(&mut sides);
        let work = sides[0].receive(Tag(worker as u32), &mut room);
        finish(&mut sides, 0, Some(work));
        for _ in 0..2 {
            NOW.fetch_add(1, Relaxed);
            sides[0].pml.stalled(&|_| false).unwrap();
        }
        sides[0].pml.has_ended(end)
    });
    assert!(has_ended);
}

/// Ranks 1 and 2 flood rank 0, which takes a message with each tag of `taken` in turn and never waits. Returns how
/// often its budget grew, and whether rank 1's first thousand messages have all left.
fn consume_without_waiting(taken: &[Tag]) -> (u64, bool) {
    thread_local!(static NOW: Cell<u64> = const { Cell::new(0) });
    let clock = |_: &_| -> Clock { Box::new(|| Duration::from_millis(NOW.get())) };
    let mut sides = shared_by(clock, 3, &Values::default().with("pml_unexpected_budget", 32 << 10));
    let (message, mut room) = ([0; 200], [0; 200]);
    let poll = |sides: &mut [Side]| (0..12).for_each(|turn| _ = sides[turn % 3].pml.progress());
    let firsts = Vec::from_fn(1000, |_| sides[1].send(0, 1, &message));
    for round in 0..20_000 {
        (1..3).for_each(|sender| _ = sides[sender].send(0, sender as u32, &message));
        poll(&mut sides);
        let work = sides[0].receive(taken[round % taken.len()], &mut room);
        (0..100).any(|_| (poll(&mut sides), sides[0].pml.finish(work).is_some()).1).then_some(()).unwrap();
        NOW.set(NOW.get() + 20);
    }
    let have_left = firsts.into_iter().flatten().all(|send| sides[1].pml.has_ended(send));
    (sides[0].total("limpid_pml_budget_growths_total"), have_left)
}

#[test]
fn a_sender_gets_through_to_a_rank_that_another_keeps_busy() {
    assert!(consume_without_waiting(&[Tag(2)]).1);
}

#[test]
fn a_slow_consumer_that_serves_all_its_senders_keeps_its_budget() {
    for taken in [&[Tag::ANY][..], &[Tag(1), Tag(2)]] {
        assert_eq!(consume_without_waiting(taken), (0, true));
    }
}

#[test]
fn two_ranks_that_flood_each_other_get_more_budget_at_once_only_if_they_wait() {
    let mut sides = shared(2, &Values::default().with("pml_unexpected_budget", 8 << 10));
    for turn in 0..400 {
        sides[turn % 2].send(1 - turn as u32 % 2, 0, &[0; 200]);
        sides[turn % 2].pml.progress();
    }
    sides[0].pml.idled();
    assert_eq!(sides[0].total("limpid_pml_budget_growths_total"), 0);
    sides[0].pml.stalled(&|_| false).unwrap();
    assert_eq!(sides[0].total("limpid_pml_budget_growths_total"), 1);
}

#[test]
fn a_lone_synchronous_send_ends_by_its_own_match_or_cancel() {
    let mut sides = shared(2, &Values::default());
    let (mut room, poll) =
        ([0; 8], |sides: &mut [Side]| (0..8).for_each(|turn| _ = sides[turn % 2].pml.progress()));
    // The later rounds have a fast box, and so a lone send.
    for round in 0..40 {
        let [first, second] =
            [1, 2].map(|tag| sides[0].send_in(Mode::Synchronous, 1, tag, b"12345678").unwrap());
        poll(&mut sides);
        let receive = sides[1].receive(Tag(2), &mut room);
        finish(&mut sides, 1, Some(receive));
        finish(&mut sides, 0, Some(second));
        assert!(!sides[0].pml.has_ended(first));
        let is_matched = round % 2 == 0;
        let receive = is_matched.then(|| sides[1].receive(Tag(1), &mut room));
        sides[0].pml.cancel(first).unwrap();
        poll(&mut sides);
        finish(&mut sides, 1, receive);
        let outcome = if is_matched { Completion::Sent } else { Completion::Cancelled };
        assert_eq!((sides[0].pml.finish(first), sides[1].pml.unexpected().count()), (Some(outcome), 0));
    }
}

#[test]
fn a_synchronous_send_that_waited_for_credit_and_a_fragment_still_waits_for_its_match() {
    let mut sides = shared(2, &Values::default().with("btl_sm_fbox_max", 0));
    sides[0].pml.send_further_ahead(false, |_| true);
    let message = pattern(0, 128 << 10);
    let sends = Vec::from_fn(1000, |_| sides[0].send_in(Mode::Synchronous, 1, 0, &message).unwrap());
    (0..100).for_each(|turn| _ = sides[1 - turn % 2].pml.progress());
    assert!(!sends.iter().any(|&send| sides[0].pml.has_ended(send)));
}

#[test]
fn a_rank_that_claims_messages_and_passes_them_on_holds_its_sender_back() {
    let mut sides = shared(3, &Values::default().with("pml_unexpected_budget", 8 << 10));
    for from in [0, 1] {
        for _ in 0..100 {
            sides[from].send(from as u32 + 1, 0, &[0; 200]);
            (0..30).for_each(|turn| _ = sides[turn % 3].pml.progress());
        }
    }
    let (claimed, _) = sides[1].pml.claim(Envelope::default()).unwrap();
    sides[1].pml.take_claimed(claimed, &Buffer::default()).unwrap();
    sides[1].pml.stalled(&|_| false).unwrap();
    assert_eq!(sides[1].total("limpid_pml_budget_growths_total"), 0);
}

#[test]
fn sends_can_be_cancelled_at_the_limit_of_the_budget() {
    let values = Values::default().with("pml_unexpected_budget", 8 << 10);
    let mut sides = shared(2, &values.with("pml_unexpected_limit", 8 << 10));
    let sends = Vec::from_fn(500, |_| sides[0].send_in(Mode::Synchronous, 1, 0, &[0; 8]).unwrap());
    (0..1000).for_each(|turn| _ = sides[turn % 2].pml.progress());
    sends.iter().for_each(|&send| sides[0].pml.cancel(send).unwrap());
    sends.into_iter().for_each(|send| finish(&mut sides, 0, Some(send)));
    assert_eq!(sides[1].pml.unexpected().count(), 0);
}

#[test]
fn order_holds_when_one_message_is_held_back_while_70_000_follow() {
    const COUNT: u32 = 70_001;
    let (network, mut sides) = simulated(&Values::default().with("pml_unexpected_budget", 64 << 20));
    let numbers: Vec<_> = (0..COUNT).map(u32::to_le_bytes).collect();
    network.hold(Some(0));
    for number in &numbers {
        let request = sides[0].send(1, 0, number);
        finish(&mut sides, 0, request);
    }
    until(&mut sides, |sides| sides[1].total("limpid_sequence_reordered_total") > 65_536);
    assert_eq!(sides[1].pml.unexpected().count(), 0);
    assert!(sides[0].recorder.total("limpid_pml_fallbacks_total", &[("action", "rerouted")]) > 0);
    network.hold(None);
    for number in &numbers {
        let mut got = [0; 4];
        let request = sides[1].receive(Tag::ANY, &mut got);
        finish(&mut sides, 1, Some(request));
        assert_eq!(&got, number);
    }
}

#[test]
fn a_receiver_that_is_not_waiting_holds_its_sender_back() {
    let mut sides = shared(2, &Values::default().with("pml_unexpected_budget", 64 << 10));
    let (message, mut got) = ([1; 1000], [0; 1000]);
    let mut blocked = None;
    for _ in 0..2000 {
        for _ in 0..5 {
            blocked.take_if(|&mut request| sides[0].pml.finish(request).is_some());
            blocked = blocked.or_else(|| sides[0].send(1, 0, &message));
            sides.iter_mut().for_each(|side| _ = side.pml.progress());
        }
        assert!(sides[1].total("limpid_pml_unexpected_bytes") < 100 << 10);
        let request = sides[1].receive(Tag(0), &mut got);
        while sides[1].pml.finish(request).is_none() {
            sides.iter_mut().for_each(|side| _ = side.pml.progress());
        }
    }
    assert!(sides[0].total("limpid_pml_held_sends_total") > 0);
}

#[test]
fn a_receive_for_the_last_of_many_queued_sends_matches_and_the_budget_shrinks_again() {
    const COUNT: u32 = 20_000;
    const BUDGET: usize = 16 << 10;
    let mut sides = shared(2, &Values::default().with("pml_unexpected_budget", BUDGET));
    let requests: Vec<_> = (0..COUNT).map(|tag| sides[0].send(1, tag, &[7; 100])).collect();
    for tag in (0..COUNT).rev() {
        let mut got = [0; 100];
        let request = sides[1].receive(Tag(tag), &mut got);
        finish(&mut sides, 1, Some(request));
        assert_eq!(got, [7; 100]);
    }
    requests.into_iter().for_each(|request| finish(&mut sides, 0, request));
    assert!(sides[1].total("limpid_pml_budget_growths_total") > 0);
    assert_eq!(sides[1].total("limpid_pml_unexpected_budget_bytes"), BUDGET as u64);
}

#[test]
fn a_receiver_gets_a_long_message_from_a_sender_that_is_away() {
    for is_crowded in [false, true] {
        let mut sides = shared(2, &Values::default());
        sides.iter_mut().for_each(|side| side.pml.send_further_ahead(is_crowded, |_| true));
        let message = pattern(0, 1_000_000);
        let mut got = vec![0; message.len()];
        let (send, receive) = (sides[0].send(1, 0, &message), sides[1].receive(Tag(0), &mut got));
        finish(&mut sides[1..], 0, Some(receive));
        assert!(got == message);
        finish(&mut sides, 0, send);
        assert_eq!(sides[0].total("limpid_btl_sent_bytes_total"), 1_000_000);
        assert_eq!(sides[1].total("limpid_btl_received_bytes_total"), 1_000_000);
    }
}

#[test]
fn a_receiver_gets_messages_that_a_sender_who_is_away_had_no_credit_for() {
    let mut sides = shared(2, &Values::default());
    sides[0].pml.send_further_ahead(false, |_| true);
    let messages: Vec<_> = (0..24).map(|number| pattern(number, 200_000)).collect();
    let sends: Vec<_> = messages.iter().map(|message| sides[0].send(1, 0, message)).collect();
    assert!(sides[0].total("limpid_pml_held_sends_total") > 0);
    for message in &messages {
        let mut got = vec![0; message.len()];
        let receive = sides[1].receive(Tag(0), &mut got);
        finish(&mut sides[1..], 0, Some(receive));
        assert!(got == *message);
    }
    sends.into_iter().for_each(|send| finish(&mut sides, 0, send));
    assert_eq!(sides[0].total("limpid_btl_sent_bytes_total"), 24 * 200_000);
    assert_eq!(sides[1].total("limpid_btl_received_bytes_total"), 24 * 200_000);
}

#[test]
fn a_receiver_waits_only_once_for_a_sender_that_is_away() {
    let mut sides = shared(2, &Values::default());
    sides.iter_mut().for_each(|side| side.pml.send_further_ahead(true, |_| true));
    let (message, mut got) = (pattern(0, 1_000_000), vec![0; 1_000_000]);
    let sends = [(); 4].map(|()| sides[0].send(1, 0, &message));
    let polls = [(); 4].map(|()| {
        let (receive, mut polls) = (sides[1].receive(Tag(0), &mut got), 0);
        until(&mut sides[1..], |sides| {
            polls += 1;
            sides[0].pml.finish(receive).is_some()
        });
        polls
    });
    // The clock gains a millisecond with each poll in vain.
    assert!(polls[0] > 10 && polls[1..].iter().all(|&polls| polls < 6), "{polls:?}");
    sends.into_iter().for_each(|send| finish(&mut sides, 0, send));
}

#[test]
fn a_run_of_short_messages_passes_receives_that_are_short_strided_or_detached() {
    let mut sides = shared(2, &Values::default());
    let every_other = Datatype::BYTE.vector(32, 1, 2).unwrap();
    for round in 0..40 {
        let messages: Vec<_> = (0..50).map(|number| pattern(round + number, 5 + number % 28)).collect();
        let mut memory = vec![[0xff; 64]; messages.len()];
        let mut receives = Vec::new();
        for (number, memory) in memory.iter_mut().enumerate() {
            let pattern = Envelope { context: Context(0), source: Rank(0), tag: Tag(number as u32) };
            // SAFETY: the memory outlives the receives.
            let buffer = unsafe {
                match number % 11 {
                    3 => Buffer::new(memory.as_mut_ptr(), 1, &every_other),
                    kind => Buffer::bytes(memory.as_mut_ptr(), if kind == 6 { 4 } else { 64 }),
                }
            };
            let receive = sides[1].pml.receive(pattern, buffer).unwrap();
            if number % 11 == 9 { sides[1].pml.detach(receive) } else { receives.push((number, receive)) }
        }
        for (number, message) in messages.iter().enumerate() {
            sides[0].send(1, number as u32, message).into_iter().for_each(|send| sides[0].pml.detach(send));
        }
        until(&mut sides, |sides| receives.iter().all(|&(_, receive)| sides[1].pml.has_ended(receive)));
        for (number, receive) in receives {
            let Some(Completion::Received { arrival, .. }) = sides[1].pml.finish(receive) else { panic!() };
            assert_eq!((arrival.envelope.tag, arrival.len), (Tag(number as u32), messages[number].len()));
        }
        for (number, message) in messages.iter().enumerate() {
            let (step, room) = (if number % 11 == 3 { 2 } else { 1 }, if number % 11 == 6 { 4 } else { 64 });
            let mut expected = [0xff; 64];
            expected[..room].iter_mut().step_by(step).zip(message).for_each(|(to, from)| *to = *from);
            assert_eq!(memory[number], expected, "message {number}");
        }
    }
    assert_eq!(
        sides[1].total("limpid_btl_received_bytes_total"),
        sides[0].total("limpid_btl_sent_bytes_total")
    );
}

#[test]
fn only_a_crowded_node_completes_a_long_send_before_its_match() {
    for is_crowded in [false, true] {
        let mut sides = shared(2, &Values::default());
        sides[0].pml.send_further_ahead(is_crowded, |_| true);
        let (message, mut got) = (pattern(7, 600_001), vec![0; 600_001]);
        let send = sides[0].send(1, 0, &message);
        assert_eq!(send.is_none(), is_crowded);
        let receive = sides[1].receive(Tag(0), &mut got);
        finish(&mut sides, 1, Some(receive));
        finish(&mut sides, 0, send);
        assert!(got == message);
    }
}

#[test]
fn messages_to_oneself_take_no_fragment_once_their_receives_are_posted() {
    let values = Values::default();
    let (network, mut hosts) = Network::steady(1, 1);
    let (job, _) = hosts.remove(0);
    let own = COMPONENTS.iter().find(|component| component.name == "self").unwrap();
    let modules = (own.open)(&values, &job, true).unwrap().unwrap().modules;
    let mut sides = [Side::new(job, modules, &values, network.clock())];
    let mut fragments = Vec::new();
    for byte in 0..10 {
        let (message, mut got) = (vec![byte; 5000], vec![0; 5000]);
        let receive = sides[0].receive(Tag(0), &mut got);
        let send = sides[0].send(0, 0, &message);
        finish(&mut sides, 0, Some(receive));
        finish(&mut sides, 0, send);
        assert!(got == message);
        fragments.push(sides[0].total("limpid_fragment_allocations_total"));
    }
    assert_eq!(fragments[0], fragments[9]);
    assert_eq!(sides[0].total("limpid_btl_received_bytes_total"), 50_000);
}

#[test]
fn a_long_message_behind_an_unanswered_one_leaves_no_bytes_to_store() {
    let mut sides = shared(2, &Values::default());
    let messages = [1, 2].map(|byte| vec![byte; 1_000_000]);
    let sends = [0, 1].map(|tag| sides[0].send(1, tag, &messages[tag as usize]));
    for (tag, send) in (0..).zip(sends) {
        let mut got = vec![0; 1_000_000];
        let receive = sides[1].receive(Tag(tag), &mut got);
        finish(&mut sides, 1, Some(receive));
        finish(&mut sides, 0, send);
        assert!(got == messages[tag as usize]);
        assert_eq!(sides[1].total("limpid_pml_unexpected_messages"), u64::from(tag == 0));
        assert!(sides[1].total("limpid_pml_unexpected_bytes") < 1000);
    }
}

#[test]
fn short_synchronous_sends_end_at_their_matches_and_share_an_answer() {
    let mut sides = shared(2, &Values::default());
    let (message, mut rooms) = (pattern(1, 8), [[0; 8]; 11]);
    let [posted @ .., late] = &mut rooms;
    let receives = posted.each_mut().map(|room| sides[1].receive(Tag(0), room));
    let sends = [0; 10].map(|tag| sides[0].send_in(Mode::Synchronous, 1, tag, &message));
    let unmatched = sides[0].send_in(Mode::Synchronous, 1, 1, &message).unwrap();
    sends.into_iter().for_each(|send| finish(&mut sides, 0, send));
    assert!(receives.iter().all(|&receive| sides[1].pml.finish(receive).is_some()));
    assert_eq!(sides[1].total("limpid_fragment_allocations_total"), 1);
    assert!(!sides[0].pml.has_ended(unmatched));
    sides[1].receive(Tag(1), late);
    finish(&mut sides, 0, Some(unmatched));
    assert!(rooms.iter().all(|room| *room == *message));
    assert_eq!(sides[1].total("limpid_btl_received_bytes_total"), 88);
}

#[test]
fn a_receiver_whose_copies_are_slow_declines_loans() {
    const LEN: usize = 300 << 10;
    let slow = |_: &Network| -> Clock {
        let readings = Cell::new(0);
        Box::new(move || Duration::from_millis(readings.replace(readings.get() + 1)))
    };
    let mut sides = shared_by(slow, 2, &Values::default());
    // SAFETY: the block is that long, and is never freed.
    let message = unsafe { std::slice::from_raw_parts_mut(limpid_btl::heap::allocate(LEN).unwrap(), LEN) };
    for number in 0..12 {
        let mut room = vec![0; LEN];
        message.copy_from_slice(&pattern(number, LEN));
        let (receive, send) = (sides[1].receive(Tag(0), &mut room), sides[0].send(1, 0, message));
        finish(&mut sides, 1, Some(receive));
        finish(&mut sides, 0, send);
        assert_eq!(room, message);
    }
    assert_eq!(sides[1].total("limpid_pml_declined_loans_total"), 4);
}

#[test]
fn parked_short_messages_share_fragments_and_keep_their_order() {
    let values = Values::default().with("btl_sm_free_list_max", 1usize).with("btl_sm_fbox_max", 0usize);
    let mut sides = shared(2, &values);
    // Every hundredth is too long for a bundle.
    let length = |at: usize| if at % 100 == 99 { 3000 } else { at % 30 };
    let messages: Vec<_> = (0..1000).map(|at| vec![at as u8; length(at)]).collect();
    let sends: Vec<_> = messages.iter().map(|message| sides[0].send(1, 0, message)).collect();
    for (message, send) in messages.iter().zip(sends) {
        let mut got = vec![0; message.len()];
        let receive = sides[1].receive(Tag::ANY, &mut got);
        finish(&mut sides, 1, Some(receive));
        finish(&mut sides, 0, send);
        assert_eq!(&got, message);
    }
    assert!(sides[0].total("limpid_pml_bundled_messages_total") > 950);
    assert!(sides[0].total("limpid_fragment_allocations_total") < 50);
    assert_eq!(sides[0].total("limpid_pml_backlog"), 0);
    assert_eq!(
        sides[0].total("limpid_btl_sent_bytes_total"),
        sides[1].total("limpid_btl_received_bytes_total")
    );
}

#[test]
fn steady_traffic_reuses_its_requests_and_allocates_nothing() {
    const LENGTHS: [usize; 6] = [8, 1000, 20_000, 300_000, 300_000, 300_000];
    let mut sides = shared(2, &Values::default().with("pml_request_cache_size", 2));
    let (message, mut got) = (vec![1; 300_000], LENGTHS.map(|len| vec![0; len]));
    let mut round = |sides: &mut [Side], is_expected: bool| {
        let sends = LENGTHS.map(|len| sides[0].send(1, 0, &message[..len]));
        if !is_expected {
            sides[1].pml.progress();
        }
        let receives = got.each_mut().map(|bytes| sides[1].receive(Tag(0), bytes));
        receives.into_iter().for_each(|request| finish(sides, 1, Some(request)));
        sends.into_iter().for_each(|request| finish(sides, 0, request));
    };
    (0..40).for_each(|turn| round(&mut sides, turn % 2 == 0));
    let before = ALLOCATIONS.get();
    (0..40).for_each(|turn| round(&mut sides, turn % 2 == 0));
    assert_eq!(ALLOCATIONS.get(), before);
    assert!(sides[0].total("limpid_request_cache_hits_total") > 0);
    assert_eq!(sides[0].total("limpid_request_cache_growths_total"), 2);
    assert!(sides[0].total("limpid_request_pool_takes_total") > 0);
}

/// A module that wants to hear of registrations.
struct Listener(Box<dyn Module>, Arc<Mutex<Vec<limpid_btl::Tag>>>);

impl Module for Listener {
    fn attributes(&self) -> &Attributes {
        self.0.attributes()
    }

    fn reaches(&mut self, peer: Peer) -> bool {
        self.0.reaches(peer)
    }

    fn allocate(&mut self, peer: Peer, size: usize, purpose: Purpose) -> Result<&mut [u8], Refusal> {
        self.0.allocate(peer, size, purpose)
    }

    fn send(&mut self, peer: Peer, tag: limpid_btl::Tag) {
        self.0.send(peer, tag);
    }

    fn progress(&mut self, sink: &mut dyn Sink) -> bool {
        self.0.progress(sink)
    }

    fn tag_registered(&mut self, tag: limpid_btl::Tag) {
        self.1.lock().unwrap().push(tag);
    }
}

#[test]
fn a_listening_btl_hears_each_registration_and_an_unknown_tag_is_counted() {
    let (known, unknown) =
        (limpid_btl::Tag::new(Framework::User, 1), limpid_btl::Tag::new(Framework::User, 2));
    let (network, mut hosts) = Network::steady(1, 4);
    let ((job, mut modules), heard) = (hosts.remove(0), Arc::default());
    let listener = Box::new(Listener(modules.remove(0), Arc::clone(&heard)));
    let mut sides = [Side::new(job, vec![listener], &Values::default(), network.clock())];
    assert!(sides[0].pml.register(known, Box::new(|_, _, _| ())).is_ok());
    assert!(sides[0].pml.register(known, Box::new(|_, _, _| ())).is_err());
    let heard = heard.lock().unwrap().clone();
    let (last, of_pml) = heard.split_last().unwrap();
    assert!(*last == known && !of_pml.is_empty() && !of_pml.contains(&known));

    sides[0].pml.send_active(Peer(0), unknown, &[b"lost"]).unwrap();
    until(&mut sides, |sides| sides[0].total("limpid_btl_unknown_tags_total") == 1);
}
