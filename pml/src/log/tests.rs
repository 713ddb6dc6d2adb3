use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use limpid_btl::Peer;
use limpid_telemetry::Recorder;
use rand::prelude::*;

use super::*;
use crate::datatype::Buffer;
use crate::protocol::{Protocol, Question};
use crate::{Envelope, Mode, Outgoing, Rank, RequestId, Tag};

type Logged = Vec<(Event, Vec<u8>)>;

#[derive(Clone, Default)]
struct Disk(Arc<Mutex<BTreeMap<String, Vec<u8>>>>);

impl Disk {
    fn change<T>(&self, name: &str, change: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        change(self.0.lock().unwrap().entry(name.into()).or_default())
    }

    fn copy(&self) -> Self {
        Self(Arc::new(Mutex::new(self.0.lock().unwrap().clone())))
    }

    fn sink(&self, stream: Stream) -> Memory {
        self.change(&stream.name(0), |_| ());
        Memory { disk: self.clone(), stream, tail: vec![0; stream.tail_len() / 8], is_closed: false }
    }

    /// Each event with its payload, and why there are no more.
    fn read_all(&self) -> Result<(Logged, Ending), Error> {
        let mut events = Events::open(Arc::new(self.clone()), 0)?;
        let (mut payloads, mut all) = (Payloads::open(Arc::new(self.clone()), events.header())?, Vec::new());
        while let Some(event) = events.read()? {
            let mut payload = Vec::new();
            if let Event::Send(Message { len, .. }) = event {
                assert!(payloads.visit(events.payload(), len, |piece| payload.extend_from_slice(piece))?);
            }
            all.push((event, payload));
        }
        Ok((all, events.ending().unwrap().clone()))
    }
}

impl Archive for Disk {
    fn read(&self, name: &str, offset: u64, into: &mut [u8]) -> io::Result<usize> {
        let files = self.0.lock().unwrap();
        let file = files.get(name).ok_or(io::ErrorKind::NotFound)?;
        io::Read::read(&mut file.get(offset as usize..).unwrap_or_default(), into)
    }
}

/// Dropping it is the death of its process.
struct Memory {
    disk: Disk,
    stream: Stream,
    tail: Vec<u64>,
    is_closed: bool,
}

impl Sink for Memory {
    fn tail(&mut self) -> &mut [u64] {
        &mut self.tail
    }

    fn append(&mut self, range: std::ops::Range<usize>) -> io::Result<()> {
        let bytes = &bytemuck::cast_slice(&self.tail)[range];
        self.disk.change(&self.stream.name(0), |file| file.extend_from_slice(bytes));
        Ok(())
    }

    fn close(&mut self) -> io::Result<()> {
        self.is_closed = true;
        Ok(())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if !self.is_closed {
            self.disk
                .change(&self.stream.tail_name(0), |file| *file = bytemuck::cast_slice(&self.tail).into());
        }
    }
}

struct Quiet;

impl Host for Quiet {
    fn is_users(&self, _: Context) -> bool {
        true
    }

    fn warn(&self, _: &str) {}

    fn abort(&self, message: &str) -> ! {
        panic!("{message}")
    }
}

fn start(disk: &Disk) -> Recording<Memory> {
    let header = Header { nodes: vec![(0, 4)], has_payloads: true, ..Header::default() };
    let sinks = (disk.sink(Stream::Events), Some(disk.sink(Stream::Payloads)));
    Recording::start(&header, sinks, u64::MAX, Arc::new(Quiet), Recorder::private(1).log()).unwrap()
}

/// Makes random calls, and returns what a reader should find.
fn record(recording: &mut Recording<Memory>, seed: u64, calls: usize) -> Logged {
    let (mut random, mut expected) = (SmallRng::seed_from_u64(seed), Logged::new());
    for _ in 0..calls {
        let envelope = Envelope { tag: Tag(random.random_range(0..200)), ..Envelope::default() };
        match random.random_range(0..4) {
            0 => {
                let longest = 1 << random.random_range(0..if calls < 100 { 20 } else { 8 });
                let mut payload = vec![0; random.random_range(0..longest)];
                random.fill(&mut payload[..]);
                let outgoing = Outgoing {
                    peer: Peer(3),
                    envelope,
                    element: 0,
                    mode: Mode::Standard,
                    is_unattended: false,
                };
                // SAFETY: the payload outlives the call.
                recording.sending(&outgoing, &unsafe { Buffer::bytes(payload.as_mut_ptr(), payload.len()) });
                expected
                    .push((Event::Send(Message::new(Origin::Program, &outgoing, payload.len())), payload));
            }
            1 => {
                recording.receiving(envelope.context, envelope.source, envelope.tag);
                expected.push((Event::receive(Origin::Program, envelope), Vec::new()));
            }
            2 => {
                let (question, answer) = (Question::Time, random.random());
                recording.answered(question, Some(answer));
                expected.push((Event::Answered { question, answer }, Vec::new()));
            }
            _ => {
                recording.answered(Question::Progress, None);
                match expected.last_mut() {
                    Some((Event::Missed { polls }, _)) => *polls += 1,
                    _ => expected.push((Event::Missed { polls: 1 }, Vec::new())),
                }
            }
        }
    }
    expected
}

#[test]
fn every_call_is_read_back_whether_the_rank_finalizes_or_dies() {
    for seed in 0..60 {
        let (disk, finalizes) = (Disk::default(), seed % 2 == 0);
        let mut recording = start(&disk);
        let expected = record(&mut recording, seed, if seed < 2 { 30_000 } else { seed as usize - 2 });
        if finalizes {
            recording.close();
        }
        drop(recording);
        assert!(
            disk.read_all().unwrap() == (expected, if finalizes { Ending::Finalized } else { Ending::Cut })
        );
    }
}

#[test]
fn a_cut_log_gives_its_beginning_and_a_changed_byte_gives_an_error() {
    let whole = Disk::default();
    let mut recording = start(&whole);
    let expected = record(&mut recording, 1, 300);
    recording.close();
    let name = Stream::Events.name(0);
    for place in 0..whole.change(&name, |file| file.len()) {
        let (cut, changed) = (whole.copy(), whole.copy());
        cut.change(&name, |file| file.truncate(place));
        match cut.read_all() {
            Ok((found, ending)) => {
                assert!(expected.starts_with(&found) && !found.is_empty() && ending == Ending::Cut)
            }
            Err(error) => assert!(matches!(error, Error::Headless(_)) && place < 512, "{error}"),
        }
        changed.change(&name, |file| file[place] ^= 0x10);
        match (changed.read_all().unwrap_err(), place) {
            (Error::Foreign(_), 0..8) | (Error::Version(..), 8..12) => {}
            (Error::Checksum(_, at), _) => assert_eq!(at as usize, place / 512 * 512),
            (other, _) => panic!("{other}, for byte {place}"),
        }
    }
}

#[test]
fn a_damaged_tail_gives_no_event_that_was_not_logged() {
    let whole = Disk::default();
    let expected = record(&mut start(&whole), 2, 300);
    for place in 0..2048 {
        let changed = whole.copy();
        changed.change(&Stream::Events.tail_name(0), |file| file[place] ^= 0x04);
        assert!(changed.read_all().map_or(true, |(found, _)| expected.starts_with(&found)), "byte {place}");
    }
}

#[test]
fn a_wildcard_learns_its_match_however_late_that_is_logged() {
    const BETWEEN: u32 = 70_000;
    let (disk, any) = (Disk::default(), Envelope { source: Rank::ANY, ..Envelope::default() });
    let mut recording = start(&disk);
    let [late, _never, cancelled] = [0, 1, 2].map(|index| {
        recording.receiving(any.context, any.source, any.tag);
        recording.posted(RequestId::from_bits(index));
        RequestId::from_bits(index)
    });
    for source in 0..BETWEEN {
        recording.receiving(any.context, any.source, any.tag);
        recording.last_matched(Rank(source % 4));
    }
    recording.matched(late, Rank(2));
    recording.cancelled(cancelled);
    drop(recording);

    let mut events = Events::open(Arc::new(disk), 0).unwrap();
    let (mut fates, mut found) = (Fates::survey(&events).unwrap(), Vec::new());
    while let Some(event) = events.read().unwrap() {
        found.extend(event.is_operation().then(|| fates.of_wildcard(&events).unwrap()));
    }
    assert_eq!(found[..3], [Fate::Matched(Rank(2)), Fate::Unmatched, Fate::Cancelled]);
    assert!(found[3..].iter().copied().eq((0..BETWEEN).map(|source| Fate::Matched(Rank(source % 4)))));
}
