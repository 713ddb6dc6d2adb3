//! No fragment makes the PML panic, take memory without bound or write outside a receive's buffer.

#![no_main]

use std::sync::LazyLock;
use std::time::Duration;

use limpid::btl::parameter::Values;
use limpid::btl::{self, Attributes, Framework, Module, Peer, Purpose, Refusal, Sink};
use limpid::pml::datatype::Buffer;
use limpid::pml::{Context, Envelope, Mode, Outgoing, Pml, Rank, Settings, Tag};
use limpid::telemetry::Recorder;

const PEER: Peer = Peer(1);
const GUARD: u8 = 0xa5;
static RECORDER: LazyLock<Recorder> = LazyLock::new(|| Recorder::private(2));

/// Delivers one fragment at each progress call, and drops what it is given.
struct Script {
    attributes: Attributes,
    fragments: std::vec::IntoIter<(u8, Vec<u8>)>,
    space: Vec<u8>,
}

impl Module for Script {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn reaches(&mut self, _: Peer) -> bool {
        true
    }

    fn allocate(&mut self, _: Peer, size: usize, _: Purpose) -> Result<&mut [u8], Refusal> {
        Ok(&mut self.space[..size])
    }

    fn send(&mut self, _: Peer, _: btl::Tag) {}

    fn progress(&mut self, sink: &mut dyn Sink) -> bool {
        let deliver = |(kind, bytes): (u8, Vec<u8>)| {
            sink.deliver(PEER, btl::Tag::new(Framework::Pml, kind % 16), &bytes)
        };
        self.fragments.next().map(deliver).is_some()
    }
}

/// Each fragment is a kind, a length and that many bytes.
fn cut(mut input: &[u8]) -> Vec<(u8, Vec<u8>)> {
    let mut fragments = Vec::new();
    while let [kind, length, rest @ ..] = input {
        let (bytes, rest) = rest.split_at(rest.len().min(usize::from(*length) % 96));
        fragments.push((*kind, bytes.to_vec()));
        input = rest;
    }
    fragments
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let attributes = Attributes {
        btl: "script",
        rail: "script".into(),
        exclusivity: 0,
        latency: Duration::ZERO,
        eager_limit: 256,
        rndv_eager_limit: 256,
        max_send_size: 256,
        abilities: Default::default(),
        pipeline: Default::default(),
    };
    let fragments = cut(input);
    let rounds = fragments.len();
    let script = Script { attributes, fragments: fragments.into_iter(), space: vec![0; 256] };
    let settings = Settings::read(Settings::PREFIX, &Values::default());
    let mut memory = [GUARD; 2048];
    let start = memory.as_mut_ptr();
    // SAFETY: `memory` outlives the PML.
    let buffer = |at, len| unsafe { Buffer::bytes(start.add(at), len) };
    let mut pml =
        Pml::new((Peer(0), 2), vec![Box::new(script)], &settings, &RECORDER, Box::new(Duration::default));

    let envelope = Envelope { context: Context(0), source: Rank(0), tag: Tag(0) };
    let pattern = Envelope { source: Rank::ANY, tag: Tag::ANY, ..envelope };
    let outgoing =
        Outgoing { peer: PEER, envelope, element: 0, mode: Mode::Synchronous, is_unattended: true };
    pml.send(&outgoing, &buffer(1024, 1024)).unwrap();
    for round in 0..=rounds {
        if round % 3 == 0 {
            pml.receive(pattern, buffer(64, 40)).unwrap();
        }
        pml.progress();
        if pml.stalled(&|_| true).is_err() {
            break;
        }
    }
    drop(pml);
    assert!(memory[..64].iter().chain(&memory[104..]).all(|&byte| byte == GUARD));
});
