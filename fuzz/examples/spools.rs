//! Whatever ranks append to the launcher's spool, it gives a timeline.

#![no_main]

use limpid::telemetry::trace::Spool;

libfuzzer_sys::fuzz_target!(|batches: Vec<&[u8]>| {
    let mut spool = Spool::create().unwrap();
    // Each batch comes twice: as it is, and in a proper frame, so that what lies behind the framing is reached.
    let frames = batches.iter().flat_map(|batch| [batch.to_vec(), cobs::encode_vec(batch)]);
    std::fs::write(spool.path(), frames.collect::<Vec<_>>().join(&0)).unwrap();
    let timeline = spool.read().unwrap();
    timeline.over_limit();
    timeline.write(std::io::sink()).unwrap();
});
