//! Where things are in a page, in native-endian 64-bit words.
//!
//! ```text
//! 0        8          PROCESS       EVENTS        NOTE       BLOCKS          used
//! +--------+----------+-------------+-------------+----------+-------+-------+
//! | header | reserved | who (blob)  | event ring  | (blob)   | block | block | ...
//! +--------+----------+-------------+-------------+----------+-------+-------+
//!
//! blob    checksum << 32 | length in bytes, then a `postcard` encoding
//! block   group << 32 | words of cells, a blob of label values, the group's cells, a word for each peer
//! event   time, `postcard` encoding (3 words), repeats
//! ```

use std::ops::Range;

use crate::catalogue::GROUPS;

pub const MAGIC: usize = 0;
pub const VERSION: usize = 1;
/// Words in use. Blocks are only ever appended, and this is raised after each.
pub const USED: usize = 2;
/// Zero while the rank runs.
pub const STATE: usize = 3;
/// Events ever written.
pub const EVENT_COUNT: usize = 4;
/// When the noted wait began, in nanoseconds since the epoch, or zero.
pub const BLOCKED_SINCE: usize = 5;
/// Notes ever written.
pub const NOTE_COUNT: usize = 6;
/// When the note lapses, or zero if it does not.
pub const NOTE_LAPSES: usize = 7;

pub const PROCESS: Range<usize> = 16..144;
pub const EVENT_WORDS: usize = 5;
pub const EVENT_SLOTS: usize = 32;
pub const EVENTS: Range<usize> = PROCESS.end..PROCESS.end + EVENT_SLOTS * EVENT_WORDS;
pub const NOTE: Range<usize> = EVENTS.end..EVENTS.end + 384;
pub const BLOCKS: usize = NOTE.end;
pub const MAX_WORDS: usize = 1 << 17;

/// The most peers that a row tells apart.
pub const MAX_COLUMNS: u32 = 1024;
/// A word of the PML's row is `peer << SHARE_BITS | bytes`, as peers may share a column.
pub const SHARE_BITS: u32 = 40;

pub const FINALIZED: u64 = 1;
/// Written by whoever first finds that a running rank is gone, which starts the page's last minutes.
pub const FOUND_DEAD: u64 = 2;

pub const MAGIC_VALUE: u64 = u64::from_le_bytes(*b"limpidpg");

/// Raise this when the layout or a serialised type changes. The catalogue's changes are noticed unaided.
const REVISION: u8 = 3;

pub const VERSION_VALUE: u64 = {
    let mut version = hash(SEED, &[REVISION]);
    let mut group = 0;
    while group < GROUPS.len() {
        let mut metric = 0;
        while metric < GROUPS[group].len() {
            version = hash(hash(version, &[group as u8]), GROUPS[group][metric].name.as_bytes());
            metric += 1;
        }
        group += 1;
    }
    version
};

pub const SEED: u64 = 0xcbf2_9ce4_8422_2325;

/// FNV-1a, which is the same in every build and can run at compile time.
pub const fn hash(mut state: u64, bytes: &[u8]) -> u64 {
    let mut index = 0;
    while index < bytes.len() {
        state = (state ^ bytes[index] as u64).wrapping_mul(0x100_0000_01b3);
        index += 1;
    }
    state
}

fn blob_head(bytes: &[u8]) -> u64 {
    hash(SEED, bytes) << 32 | bytes.len() as u64
}

pub fn encode_blob(value: &(impl serde::Serialize + ?Sized)) -> Vec<u64> {
    let bytes = postcard::to_vec(value).expect("these types always serialise");
    let mut words = vec![0; 1 + bytes.len().div_ceil(8)];
    words[0] = blob_head(&bytes);
    bytemuck::cast_slice_mut(&mut words[1..])[..bytes.len()].copy_from_slice(&bytes);
    words
}

/// What stands before the `length` cells of a block.
pub fn block_head(group: usize, labels: &[impl serde::Serialize], length: usize) -> Vec<u64> {
    [(group << 32 | length) as u64].into_iter().chain(encode_blob(labels)).collect()
}

/// Adds `words` to as many `totals`, which may be none yet.
pub fn add_words(totals: &mut Vec<u64>, words: &[u64]) {
    totals.resize(words.len(), 0);
    for (total, word) in totals.iter_mut().zip(words) {
        *total = total.saturating_add(*word);
    }
}

/// The blob that starts `words`, and the words after it. The checksum catches one that was being rewritten.
pub fn decode_blob<'a, T: serde::Deserialize<'a>>(words: &'a [u64]) -> Option<(T, &'a [u64])> {
    let (&head, words) = words.split_first()?;
    let length = head as u32 as usize;
    let (blob, rest) = words.split_at_checked(length.div_ceil(8))?;
    let bytes = &bytemuck::cast_slice(blob)[..length];
    if blob_head(bytes) != head {
        return None;
    }
    Some((postcard::from_bytes(bytes).ok()?, rest))
}

/// Nanoseconds since the epoch.
pub fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}
