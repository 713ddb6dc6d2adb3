//! The `sm` BTL: shared memory between the ranks of a node.

mod delay;
mod express;
mod fast_box;
mod fifo;
mod fragment;
mod header;
mod link;
mod module;
mod relay;
mod reply_slot;
mod run;
mod single_copy;

pub use express::Express;
pub use relay::Relay;
pub use run::Run;

use self::fragment::footprint;
use crate::component::Opened;
use crate::free_list::Limits;
use crate::node::APART;
use crate::parameter::Values;
use crate::{Component, Fault, Job, RESERVED_SIZE};

const PREFIX: &str = "btl_sm_";
const SMALLEST_FAST_BOX: usize = 256;

crate::parameters! {
    struct Settings {
        /// The size of an eager fragment.
        eager_limit: usize = (4 << 10) + 64, Size(RESERVED_SIZE..=1 << 20);
        /// The size of a max fragment, and so of a long message's chunks.
        max_send_size: usize = (64 << 10) + 64, Size(RESERVED_SIZE..=4 << 20);
        /// How much of a message may leave before its receive has matched. If unset, all of one up to 256KiB, or less in a job of over 32 ranks.
        rndv_eager_limit: usize = 64 << 10, Size(0..=4 << 20);
        /// Chunks of long messages in flight to one peer.
        pipeline_depth: usize = 8, Count(1..=1024);
        /// The size of a fast box, rounded up to a power of two.
        fbox_size: usize = 64 << 10, Size(SMALLEST_FAST_BOX..=256 << 10);
        /// Messages to a peer after which it gets a fast box.
        fbox_threshold: usize = 16, Count(1..=1 << 30);
        /// Fast boxes that may lead to one rank.
        fbox_max: usize = 32, Count(0..=1024);
        /// Whether a receiver may read a long message straight from its sender: all if that is away or has lent it, and part if cores are spare. Windows' `single_copy` path needs it too.
        single_copy: bool = true, Flag;
    }
}

impl Settings {
    fn load(values: &Values) -> Self {
        let mut settings = Self::read(PREFIX, values);
        settings.max_send_size = settings.max_send_size.max(settings.eager_limit);
        settings.fbox_size = settings.fbox_size.next_power_of_two();
        settings
    }

    /// Relays are max fragments given away, so a small list spares few or none.
    fn relays(&self, limits: &Limits) -> usize {
        (2 * self.pipeline_depth).min(limits.free_list_max / 16)
    }
}

pub fn allows_single_copy(values: &Values) -> bool {
    Settings::load(values).single_copy
}

/// The most of the node's arena that one rank of a job of `ranks` can need.
pub fn arena_share(values: &Values, ranks: usize) -> usize {
    /// No node has more.
    const MOST_LOCAL_RANKS: usize = 4096;
    let settings = Settings::load(values);
    let peers = ranks.min(MOST_LOCAL_RANKS);
    let pair = footprint(settings.eager_limit) + footprint(settings.max_send_size);
    let fast_box = APART + link::Link::fast_box_footprint(settings.fbox_size).next_multiple_of(APART);
    let limits = Limits::read(PREFIX, values);
    limits.free_list_max * pair
        + relay::PAIRS.min(peers) * settings.relays(&limits) * footprint(*relay::SIZES.end())
        + settings.fbox_max.min(peers) * fast_box
        + peers * footprint(RESERVED_SIZE)
}

pub const COMPONENT: Component = Component {
    name: "sm",
    parameters: || [Limits::declare(PREFIX), Settings::declare(PREFIX)].concat(),
    is_network: false,
    open,
};

fn open(values: &Values, job: &Job, _named: bool) -> Result<Option<Opened>, Fault> {
    let Some(node) = &job.node else { return Ok(None) };
    let module = module::Sm::new(job, node.clone(), values)?;
    Ok(Some(Opened { address: Vec::new(), modules: vec![Box::new(module)] }))
}
