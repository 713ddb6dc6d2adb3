//! What every BTL promises, checked on each.

mod common;

use std::time::Duration;

use common::*;
use limpid_btl::active_message::{DuplicateTag, Table};
use limpid_btl::parameter::Values;
use limpid_btl::*;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// A sender, and last its receiver, which for `self` is the same rank.
fn pair(btl: &str, values: Values) -> (Vec<Rank>, Peer) {
    let size = if btl == "self" { 1 } else { 2 };
    let mut ranks = job(btl, size, &values);
    assert!(ranks[0].module.reaches(Peer(size - 1)));
    (ranks, Peer(size - 1))
}

fn one_fragment(btl: &str) -> Values {
    Values::default().with(&format!("btl_{btl}_free_list_max"), 1)
}

fn fragments_arrive_whole_and_in_order(btl: &str) {
    for values in [Values::default(), one_fragment(btl)] {
        let (mut ranks, to) = pair(btl, values);
        let longest = ranks[0].module.attributes().max_send_size;
        let mut random = SmallRng::seed_from_u64(1);
        let mut len = || {
            let most = [40, 40, 2000, longest][random.random_range(0..4)];
            random.random_range(0..=most)
        };
        let mut sent: Vec<_> = (0..400).map(|index| pattern(index, len())).collect();
        sent.push(pattern(0, longest));
        for bytes in &sent {
            until(&mut ranks, |ranks| ranks[0].try_send(to, bytes, Purpose::Message).is_ok());
        }
        until(&mut ranks, |ranks| ranks[to.index()].inbox.fragments.len() >= sent.len());
        let expected = sent.into_iter().map(|bytes| (Peer(0), TAG, bytes));
        assert!(ranks[to.index()].inbox.fragments.drain(..).eq(expected));
    }
}

fn a_stalled_receiver_causes_a_refusal_and_no_loss(btl: &str) {
    let (mut ranks, to) = pair(btl, one_fragment(btl));
    let bytes = pattern(3, ranks[0].module.attributes().eager_limit);
    until(&mut ranks, |ranks| ranks[0].try_send(to, &bytes, Purpose::Message).is_ok());
    let accepted = (1..100_000).find(|_| ranks[0].try_send(to, &bytes, Purpose::Message).is_err());
    let accepted = accepted.expect("the module refuses in the end");
    until(&mut ranks, |ranks| ranks[0].try_send(to, &bytes, Purpose::Message).is_ok());
    until(&mut ranks, |ranks| ranks[to.index()].inbox.fragments.len() > accepted);
    until(&mut ranks, |ranks| ranks[0].module.is_drained());
    assert_eq!(ranks[to.index()].inbox.fragments.len(), accepted + 1);
}

fn an_arrival_wakes_a_sleeper(btl: &str) {
    let (mut ranks, to) = pair(btl, Values::default());
    until(&mut ranks, |ranks| ranks[0].try_send(to, b"first", Purpose::Message).is_ok());
    until(&mut ranks, |ranks| !ranks[to.index()].inbox.fragments.is_empty());
    ranks[to.index()].module.prepare_sleep();
    let armed = ranks[to.index()].job.doorbell.arm();
    ranks[0].try_send(to, b"second", Purpose::Message).unwrap();
    ranks[0].module.flush();
    let timed_out = ranks[to.index()].job.doorbell.sleep(armed, Duration::from_secs(30));
    assert!(!timed_out);
}

fn transfers_move_the_bytes_that_they_name(btl: &str) {
    let (mut ranks, to) = pair(btl, Values::default());
    let abilities = ranks[0].module.attributes().abilities;
    let (mut local, mut remote) = (pattern(1, 100_000), pattern(2, 100_100));
    until(&mut ranks, |ranks| ranks[0].try_send(to, b"hello", Purpose::Message).is_ok());
    until(&mut ranks, |ranks| !ranks[to.index()].inbox.fragments.is_empty());
    // SAFETY: `remote` outlives the registration.
    let Ok(key) = (unsafe { ranks[to.index()].module.register(Peer(0), &raw mut remote[..]) }) else {
        return assert!(!abilities.put && !abilities.get);
    };
    assert!(ranks[0].module.accepts(to, &key));
    let transfers = [
        (abilities.get, Transfer::Get { key, offset: 100 }),
        (abilities.put, Transfer::Put { key, offset: 7 }),
    ];
    for (_, transfer) in transfers.into_iter().filter(|(is_able, _)| *is_able) {
        let buffer = &raw mut local[..];
        // SAFETY: `local` is left alone until the transfer has ended.
        until(&mut ranks, |ranks| unsafe {
            ranks[0].module.transfer(to, transfer, buffer, Token(5)).is_ok()
        });
        until(&mut ranks, |ranks| !ranks[0].inbox.ended.is_empty());
        assert_eq!(std::mem::take(&mut ranks[0].inbox.ended), [(Token(5), Outcome::Done)]);
        ranks[to.index()].inbox.fragments.clear();
        until(&mut ranks, |ranks| ranks[0].try_send(to, b"landed", Purpose::Control).is_ok());
        until(&mut ranks, |ranks| !ranks[to.index()].inbox.fragments.is_empty());
        let (Transfer::Get { offset, .. } | Transfer::Put { offset, .. }) = transfer else { unreachable!() };
        assert!(remote[offset..][..local.len()] == local);
    }
    ranks[to.index()].module.deregister(key);
}

fn a_duplicate_tag_is_refused(btl: &str) {
    let (mut ranks, _) = pair(btl, Values::default());
    let mut table = Table::default();
    assert_eq!(table.register(TAG, "first", [&mut *ranks[0].module as &mut dyn Module]), Ok(()));
    assert_eq!(table.register(TAG, "second", []), Err(DuplicateTag(TAG)));
    assert_eq!(table.handler(TAG), Some(&mut "first"));
}

macro_rules! conformance {
    ($($suite:ident: $btl:literal),*) => {$(
        mod $suite {
            conformance!(@$btl fragments_arrive_whole_and_in_order a_stalled_receiver_causes_a_refusal_and_no_loss
                an_arrival_wakes_a_sleeper transfers_move_the_bytes_that_they_name a_duplicate_tag_is_refused);
        }
    )*};
    (@$btl:literal $($test:ident)*) => {$(
        #[test]
        fn $test() {
            super::$test($btl);
        }
    )*};
}

conformance!(loopback: "self", sm: "sm", tcp: "tcp", ofi: "ofi");
