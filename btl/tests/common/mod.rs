//! A job whose ranks are all in this process, each with the real modules of one BTL.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use limpid_btl::node::{Node, Offer};
use limpid_btl::parameter::Values;
use limpid_btl::*;
use limpid_telemetry::Recorder;

pub const TAG: Tag = Tag::new(Framework::User, 1);

#[derive(Default)]
struct Addresses(Mutex<HashMap<Peer, Vec<u8>>>);

impl Modex for Addresses {
    fn address(&self, _btl: &str, peer: Peer) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.0.lock().unwrap().get(&peer).cloned())
    }
}

#[derive(Default)]
pub struct Inbox {
    pub fragments: Vec<(Peer, Tag, Vec<u8>)>,
    pub ended: Vec<(Token, Outcome)>,
}

impl Sink for Inbox {
    fn deliver(&mut self, from: Peer, tag: Tag, bytes: &[u8]) -> ControlFlow<()> {
        self.fragments.push((from, tag, bytes.to_vec()));
        if self.fragments.len().is_multiple_of(7) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn transfer_ended(&mut self, token: Token, outcome: Outcome) {
        self.ended.push((token, outcome));
    }

    fn fault(&mut self, fault: Fault) {
        panic!("{fault}");
    }
}

pub struct Rank {
    pub module: Box<dyn Module>,
    pub inbox: Inbox,
    pub job: Job,
}

impl Rank {
    pub fn try_send(&mut self, to: Peer, bytes: &[u8], purpose: Purpose) -> Result<(), Refusal> {
        self.module.allocate(to, bytes.len(), purpose)?.copy_from_slice(bytes);
        self.module.send(to, TAG);
        Ok(())
    }

    pub fn progress(&mut self) -> bool {
        self.module.progress(&mut self.inbox)
    }
}

pub fn job(btl: &str, size: u32, values: &Values) -> Vec<Rank> {
    let component = COMPONENTS.iter().find(|component| component.name == btl).unwrap();
    let modex = Arc::new(Addresses::default());
    let peers: Vec<Peer> = (0..size).map(Peer).collect();
    let offer = || Offer::new(sm::arena_share(values, size as usize)).unwrap();
    let offers: Vec<Offer> = peers.iter().map(|_| offer()).collect();
    let card = offers[0].card().to_vec();
    let open = |(&me, offer): (&Peer, Offer)| {
        let node = (btl == "sm").then(|| Arc::new(Node::join(offer, &card, peers.clone()).unwrap()));
        let job = Job {
            me,
            nodes: vec![0; size as usize].into(),
            secret: [7; 32],
            modex: modex.clone(),
            doorbell: node.as_ref().map_or_default(|node| node.doorbell(me)),
            node,
            recorder: Recorder::private(size),
        };
        let mut opened = (component.open)(values, &job, true).unwrap().expect("the BTL opens");
        modex.0.lock().unwrap().insert(me, opened.address);
        Rank { module: opened.modules.swap_remove(0), inbox: Inbox::default(), job }
    };
    peers.iter().zip(offers).map(open).collect()
}

/// Progresses every rank until `is_done`, under a watchdog.
pub fn until(ranks: &mut [Rank], mut is_done: impl FnMut(&mut [Rank]) -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_done(ranks) {
        assert!(Instant::now() < deadline, "no end in sight");
        for rank in &mut *ranks {
            rank.progress();
        }
    }
}

/// Bytes that depend on `index` throughout.
pub fn pattern(index: usize, len: usize) -> Vec<u8> {
    (0..len).map(|at| (index >> (at % 3 * 8)) as u8 ^ (at / 3) as u8).collect()
}
