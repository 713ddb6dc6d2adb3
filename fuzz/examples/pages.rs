//! A real telemetry page with any bytes changed, or cut short anywhere, harms no reader.

#![no_main]

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use limpid::telemetry::*;
use tempfile::TempDir;

/// The folder, the path and bytes of the page in it, and the rank that keeps it live.
static PAGE: LazyLock<(TempDir, PathBuf, Vec<u8>, Recorder)> = LazyLock::new(|| {
    let root = tempfile::tempdir().unwrap();
    let identity = Identity { job: "job".into(), step: "0".into(), rank: 1, size: 3 };
    let recorder = Recorder::create_in(root.path(), identity);
    let rail = recorder.rail("sm", "sm");
    rail.sent(2, 100);
    rail.refused(List::Eager, 2);
    recorder.pml().unexpected((64, 1), (0, 64));
    recorder.waits().blocked(&Note { call: "MPI_Recv".into(), ..Note::default() });
    let within = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = within(root.path().into()).flat_map(within);
    let path = files.max_by_key(|path| path.metadata().unwrap().len()).unwrap();
    let bytes = fs::read(&path).unwrap();
    (root, path, bytes, recorder)
});

libfuzzer_sys::fuzz_target!(|input: (Option<u16>, Vec<(u16, u8)>)| {
    let ((length, changes), (root, path, page, _)) = (input, &*PAGE);
    let mut bytes = page.clone();
    for (at, byte) in changes {
        bytes[usize::from(at) % page.len()] = byte;
    }
    bytes.truncate(length.map_or(usize::MAX, usize::from));
    fs::write(path, &bytes).unwrap();

    let reader = || Reader::all().within(root.path());
    let snapshots = reader().read().snapshots;
    assert_eq!(Snapshot::unpack(&Snapshot::pack(&snapshots)).unwrap().len(), snapshots.len());
    for snapshot in &snapshots {
        let _ = (snapshot.note(), snapshot.events(), snapshot.traffic(), snapshot.lists().count());
    }
    Exposition::of_node(reader(), Detail::Rank).text();
    let _ = Snapshot::unpack(&bytes);
});
