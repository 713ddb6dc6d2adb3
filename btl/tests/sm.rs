//! Ordering between the paths of the `sm` BTL, and its share rules.

mod common;

use common::*;
use limpid_btl::parameter::Values;
use limpid_btl::*;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// Sends by the express if that takes the message.
fn try_express(rank: &mut Rank, to: Peer, bytes: &[u8]) -> bool {
    let Some((header, payload)) = split::<ShortHeader>(bytes) else { return false };
    // SAFETY: the payload is a slice, and the module is idle.
    unsafe { rank.module.express(to).unwrap().send(TAG, header, payload) }
}

#[test]
fn order_holds_across_sequence_wraps_spills_and_the_reply_slot() {
    check_order(256, [3, 24, 56, 57, 200]);
}

#[test]
fn an_express_writes_each_length_whole_as_a_fast_box_wraps() {
    check_order(2048, [48, 49, 208, 209, 504]);
}

fn check_order(fast_box: usize, lengths: [usize; 5]) {
    const MESSAGES: usize = 140_000;
    let values = Values::default().with("btl_sm_fbox_size", fast_box).with("btl_sm_free_list_max", 16);
    let mut ranks = job("sm", 2, &values);
    let mut random = SmallRng::seed_from_u64(2);
    let message =
        |index: usize| pattern(index, if index % 500 == 7 { 9000 } else { lengths[index % 11 % 5] });
    let (mut sent, mut received, mut expressed) = ([0; 2], [0; 2], 0);
    while received != [MESSAGES; 2] {
        let me = random.random_range(0..2);
        for _ in 0..random.random_range(0..8) {
            let to = Peer(1 - me as u32);
            if sent[me] < MESSAGES {
                let bytes = message(sent[me]);
                let is_express = random.random() && try_express(&mut ranks[me], to, &bytes);
                expressed += usize::from(is_express);
                sent[me] +=
                    usize::from(is_express || ranks[me].try_send(to, &bytes, Purpose::Message).is_ok());
            }
        }
        if random.random_bool(0.5) {
            ranks[me].progress();
        }
        for (_, _, bytes) in ranks[me].inbox.fragments.drain(..) {
            assert_eq!(bytes, message(received[me]));
            received[me] += 1;
        }
    }
    assert!(expressed > MESSAGES / 20, "{expressed}");
    let recorder = &ranks[0].job.recorder;
    assert!(recorder.total("limpid_sequence_reordered_total", &[("layer", "btl")]) > 0);
}

#[test]
fn stalled_peers_cannot_starve_another() {
    let mut ranks = job("sm", 4, &Values::default().with("btl_sm_free_list_max", 4));
    let fill = |rank: &mut Rank, to| {
        (0..).take_while(|_| rank.try_send(Peer(to), &[0; 1000], Purpose::Message).is_ok()).count()
    };
    assert_eq!([fill(&mut ranks[0], 1), fill(&mut ranks[0], 2)], [3, 1]);
    assert_eq!(
        ranks[0].try_send(Peer(3), &[0; 1000], Purpose::Message),
        Err(Refusal::Exhausted(List::Eager))
    );
    assert_eq!(ranks[0].try_send(Peer(3), &[0; RESERVED_SIZE], Purpose::Message), Ok(()));
    assert_eq!(ranks[0].try_send(Peer(1), b"data", Purpose::Message), Err(Refusal::Exhausted(List::Eager)));
    assert_eq!(ranks[0].try_send(Peer(1), b"ack", Purpose::Control), Ok(()));
    until(&mut ranks, |ranks| ranks[1].inbox.fragments.len() == 4 && ranks[3].inbox.fragments.len() == 1);
}
