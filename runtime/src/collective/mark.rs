//! What a collective's messages show of it. Beside its number, their tag holds its kind and the algorithm that its
//! length chose. Ranks that disagree on those then never take each other's data, and a long wait can tell why.
//!
//! ```text
//! bits  0..24 the number   24..28 the kind, from 1   28..30 the algorithm
//! ```

use limpid_pml::{Envelope, Tag};
use limpid_telemetry::CollectiveKind as Kind;

use crate::process::Process;

const NUMBERS: u32 = 1 << 24;
const KINDS: u32 = 16;

pub(super) const IN_ORDER: &str =
    "all ranks of a communicator must call the same collectives in the same order";

/// In place of an algorithm: the collective first sets up a board. A long broadcast keeps its own for that.
pub(super) const SETTING_UP: u32 = 3;

/// `algorithm` is below 4.
pub(super) fn marked(tag: Tag, kind: Kind, algorithm: u32) -> Tag {
    Tag(tag.0 % NUMBERS + (kind as u32 + 1 + algorithm * KINDS) * NUMBERS)
}

fn kind_name(tag: Tag) -> &'static str {
    let kind = (tag.0 / NUMBERS % KINDS).checked_sub(1).and_then(|kind| Kind::ALL.get(kind as usize));
    kind.map_or("other collective", |kind| kind.name())
}

impl Process {
    /// Ends the job if an unmatched message belongs to the same collective as `ours`, but sees it otherwise.
    #[cold]
    pub(crate) fn check_marks(&self, ours: &[Envelope]) {
        let contradicts = |theirs: Envelope, ours: &Envelope| {
            // Above the marks lies the bit of persistent collectives, which are numbered apart.
            let differences = theirs.tag.0 ^ ours.tag.0;
            theirs.context == ours.context
                && differences.is_multiple_of(NUMBERS)
                && (1..super::PERSISTENT).contains(&differences)
        };
        let mut pairs = ours.iter().filter_map(|ours| {
            Some((ours.tag, self.pml().unexpected().find(|held| contradicts(held.envelope, ours))?))
        });
        let Some((ours, held)) = pairs.next() else { return };
        let (ours, theirs, peer) = (kind_name(ours), kind_name(held.envelope.tag), held.peer);
        self.abort(1, &match ours == theirs {
            true => format!("this rank's {ours} met {peer}'s of another length; their counts and datatypes must agree"),
            false => format!("this rank's {ours} met {peer}'s {theirs}; {IN_ORDER}, and a call that was refused does not count"),
        })
    }
}
