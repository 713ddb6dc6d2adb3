//! Fragments and batches are delivered alike in whatever order, and however often, they arrive. A stranger's
//! bytes are not delivered.

#![no_main]

#[allow(dead_code, reason = "the rail uses the rest")]
#[path = "../../btl/src/ofi/envelope.rs"]
mod envelope;
mod job;

use std::ops::ControlFlow;
use std::sync::LazyLock;

use envelope::{BATCH, Correspondence, ENVELOPE, Envelope};
use limpid::btl::{Fault, Framework, Job, Outcome, Peer, Sink, Tag, Token, batch, split};
use limpid::telemetry::RailProbe;

static JOBS: LazyLock<[Job; 2]> = LazyLock::new(|| [0, 1].map(job::of_three));

thread_local! {
    static PROBE: RailProbe = JOBS[1].recorder.rail("ofi", "fuzz");
}

#[derive(Debug, Default, PartialEq)]
struct Delivered(Vec<(Tag, Vec<u8>)>);

impl Sink for Delivered {
    fn deliver(&mut self, _: Peer, tag: Tag, bytes: &[u8]) -> ControlFlow<()> {
        self.0.push((tag, bytes.to_vec()));
        ControlFlow::Continue(())
    }

    fn transfer_ended(&mut self, _: Token, _: Outcome) {}

    fn fault(&mut self, _: Fault) {}
}

fn deliver<'a>(messages: impl Iterator<Item = &'a [u8]>) -> Delivered {
    let (mut receiver, mut delivered) = (Correspondence::new(&JOBS[1], Peer(0), 0), Delivered::default());
    for (envelope, fragment) in messages.filter_map(split::<Envelope>) {
        if receiver.admits(&envelope) {
            PROBE.with(|probe| receiver.receive(envelope, fragment, &mut delivered, probe));
        }
    }
    delivered
}

/// One with no tag is a batch.
type Fragment<'a> = (Option<u8>, &'a [u8]);

libfuzzer_sys::fuzz_target!(|input: (Vec<u8>, Vec<Fragment>)| {
    let (early, fragments) = input;
    let mut sender = Correspondence::new(&JOBS[0], Peer(1), 0);
    let mut seal = |&(tag, fragment): &Fragment| {
        let mut message = [&[0; ENVELOPE], fragment].concat();
        sender.seal(tag.map_or(BATCH, Tag), &mut message);
        message
    };
    let sealed: Vec<_> = fragments.iter().map(&mut seal).collect();
    let in_order = || sealed.iter().map(Vec::as_slice);
    let early = early.iter().filter_map(|&place| in_order().nth(usize::from(place % 16)));
    assert_eq!(deliver(early.chain(in_order())), deliver(in_order()));
    assert_eq!(deliver(fragments.iter().map(|&(_, bytes)| bytes)), Delivered::default());
});
