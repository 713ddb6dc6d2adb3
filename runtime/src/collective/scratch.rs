//! Scratch memory between its uses. The C library would give its pages back each time, and fetch new ones.

use std::sync::{LazyLock, Mutex, MutexGuard};

use limpid_pml::Spares;
use limpid_telemetry::{MemoryProbe, Recorder, lock};

const MOST_KEPT: usize = 16 << 20;
/// The C library keeps shorter blocks for each thread, and takes no lock for them.
const LEAST_KEPT: usize = 256;

fn store() -> MutexGuard<'static, (Spares, Option<MemoryProbe>)> {
    static STORE: LazyLock<Mutex<(Spares, Option<MemoryProbe>)>> =
        LazyLock::new(|| Mutex::new((Spares::new(MOST_KEPT), None)));
    lock(&STORE)
}

/// Call before any is taken.
pub(crate) fn report_to(recorder: &Recorder) {
    store().1 = Some(recorder.memory("scratch"));
}

#[inline(always)]
pub(super) fn take(len: usize) -> Vec<u8> {
    if len < LEAST_KEPT { std::iter::repeat_n(0, len).collect() } else { take_kept(len) }
}

#[inline(always)]
pub(super) fn give_back(bytes: Vec<u8>) {
    if bytes.capacity() >= LEAST_KEPT {
        keep(bytes);
    }
}

fn take_kept(len: usize) -> Vec<u8> {
    let (spares, probe) = &mut *store();
    let (room, bytes) = (spares.room(), spares.take(len));
    let is_new = spares.room() == room;
    probe.iter().filter(|_| is_new).for_each(|probe| probe.took(bytes.capacity()));
    bytes
}

fn keep(bytes: Vec<u8>) {
    let (spares, probe) = &mut *store();
    let (room, size) = (spares.room(), bytes.capacity());
    spares.give_back(bytes);
    let is_freed = spares.room() == room;
    probe.iter().filter(|_| is_freed).for_each(|probe| probe.released(size));
}
