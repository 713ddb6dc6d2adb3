//! What is particular to `tcp`: making connections, batching, loans and strangers.

#[allow(dead_code, reason = "shared with the other suites")]
mod common;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use common::*;
use limpid_btl::parameter::Values;
use limpid_btl::*;

fn tcp(size: u32) -> Vec<Rank> {
    let mut ranks = job("tcp", size, &Values::default());
    for rank in &mut ranks {
        assert!((0..size).all(|peer| rank.module.reaches(Peer(peer))));
    }
    ranks
}

fn count(rank: &Rank, what: &str) -> u64 {
    rank.job.recorder.total(&format!("limpid_btl_{what}_total"), &[])
}

fn address(rank: &Rank) -> String {
    let published = String::from_utf8(rank.job.modex.address("tcp", rank.job.me).unwrap().unwrap()).unwrap();
    published.split(['=', ',']).nth(1).unwrap().to_owned()
}

/// Waits without calling any rank but those that `is_done` calls.
fn eventually(mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_done() {
        assert!(Instant::now() < deadline, "no end in sight");
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn ranks_that_dial_each_other_at_once_keep_one_connection() {
    let mut ranks = tcp(6);
    for rank in &mut ranks {
        let me = rank.job.me;
        for peer in (0..6).map(Peer).filter(|&peer| peer != me) {
            rank.try_send(peer, b"hello", Purpose::Message).unwrap();
        }
    }
    until(&mut ranks, |ranks| ranks.iter().all(|rank| rank.inbox.fragments.len() == 5));
    for rank in &ranks {
        assert_eq!((count(rank, "connections"), count(rank, "strangers")), (5, 0));
    }
}

#[test]
fn a_burst_leaves_although_its_sender_makes_no_further_call() {
    let mut ranks = tcp(2);
    for round in 1..=2 {
        for index in 0..100 {
            ranks[0].try_send(Peer(1), &pattern(index, 8), Purpose::Message).unwrap();
        }
        eventually(|| !ranks[1].progress() && ranks[1].inbox.fragments.len() == 100 * round);
        ranks[0].progress();
    }
    assert!(count(&ranks[0], "writes") < 100, "the fragments shared system calls");
}

#[test]
fn a_lent_buffer_is_not_handed_back_before_it_has_been_read() {
    let mut ranks = tcp(2);
    let (mut local, mut remote) = (pattern(1, 3 << 20), vec![0; 3 << 20]);
    // SAFETY: `remote` outlives the rail's use of it.
    let key = unsafe { ranks[1].module.register(Peer(0), &raw mut remote[..]) }.unwrap();
    let (put, buffer) = (Transfer::Put { key, offset: 0 }, &raw mut local[..]);
    // SAFETY: `local` is left alone until the transfer has ended.
    until(&mut ranks, |ranks| unsafe { ranks[0].module.transfer(Peer(1), put, buffer, Token(1)).is_ok() });
    until(&mut ranks, |ranks| !ranks[0].inbox.ended.is_empty());
    local.fill(0);
    assert!(remote == pattern(1, 3 << 20));
    assert_eq!(count(&ranks[0], "zero_copy_bytes"), 3 << 20);
}

#[test]
fn strangers_are_dropped_and_harm_nothing() {
    let mut ranks = tcp(2);
    let connect = |bytes: &[u8]| {
        let mut stream = TcpStream::connect(address(&ranks[1])).unwrap();
        stream.write_all(bytes).unwrap();
        stream
    };
    let hello = [&b"\x01\x00dipmil"[..], &[9; 16], &[0; 4], &1u32.to_le_bytes(), &[0; 8]].concat();
    let mut impostor = connect(&[&hello[..], &[0; 32], &tcp::frame::fragment_header(TAG, 0)].concat());
    let mut answer = Vec::new();
    let _ = impostor.read_to_end(&mut answer);
    assert!(answer.len() <= hello.len(), "no proof is given to one who has given none");

    drop(connect(&hello[..20]));
    let _junk = connect(&pattern(5, 1000));
    let _absurd = connect(&tcp::frame::fragment_header(TAG, u32::MAX as usize).repeat(5));
    eventually(|| count(&ranks[1], "strangers") == 4);

    let _silent: Vec<_> = (0..200).map(|_| connect(b"")).collect();
    ranks[0].try_send(Peer(1), b"real", Purpose::Message).unwrap();
    until(&mut ranks, |ranks| !ranks[1].inbox.fragments.is_empty());
    assert_eq!(ranks[1].inbox.fragments, [(Peer(0), TAG, b"real".to_vec())]);
}

#[test]
fn a_refused_connection_names_the_peer_and_its_address() {
    let mut ranks = job("tcp", 2, &Values::default().with("btl_tcp_links", 2));
    let gone = address(&ranks.pop().unwrap());
    assert!(ranks[0].module.reaches(Peer(1)));
    until(&mut ranks, |ranks| ranks[0].try_send(Peer(1), b"", Purpose::Message) == Err(Refusal::Unreachable));
    let why = ranks[0].module.unreachable(Peer(1)).unwrap();
    assert!(why.contains("rank 1") && why.contains("lo/0") && why.contains(&gone), "{why}");
    assert_eq!(count(&ranks[0], "rails_left_out"), 1);
}
