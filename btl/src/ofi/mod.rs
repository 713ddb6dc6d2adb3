//! The `ofi` BTL, for RDMA networks: one rail for each libfabric domain in use.

mod endpoint;
mod envelope;
mod library;
mod rail;
mod sender;
mod steward;
mod sys;
mod traffic;

use std::time::Duration;

use self::library::{Library, Offer};
use self::rail::Rail;
use crate::component::Opened;
use crate::free_list::Limits;
use crate::parameter::Values;
use crate::*;

const NAME: &str = "ofi";
const PREFIX: &str = "btl_ofi_";
/// A batch has 24 bits for a length.
const LONGEST_FRAGMENT: usize = 8 << 20;
/// Where the kernel lists RDMA devices. Without one, libfabric is not even loaded unless the user asks.
const DEVICE_CLASSES: [&str; 2] = ["/sys/class/infiniband", "/sys/class/cxi"];
const HARDWARE_PROVIDERS: [&str; 6] = ["cxi", "efa", "gni", "opx", "psm2", "verbs"];
/// Devices that emulate RDMA over an ordinary network.
const SOFTWARE_DEVICES: [&str; 2] = ["rxe", "siw"];
/// When its transmit queue is full it drops a message and reports success, and a long put can make it loop for ever.
const UNSOUND_LAYER: &str = "ofi_rxd";

crate::parameters! {
    struct Settings {
        /// The libfabric provider, such as `verbs;ofi_rxm`. Empty means the best that libfabric offers.
        provider: String = String::new(), Text;
        /// The provider's domains to use, one a rail and in the same order on every node. Empty means its first.
        domains: Vec<String> = Vec::new(), List;
        /// With 1, `tcp` carries nothing to a peer that `ofi` reaches. With 0 the two share the traffic.
        exclusivity: usize = 1, Count(0..=1);
        /// Receives that are posted in advance, each of `btl_ofi_max_send_size` bytes.
        max_posted_recv: usize = 64, Count(1..=65_536);
        /// How long a peer may leave an RMA read unanswered.
        timeout: Duration = Duration::from_secs(60), Time(Duration::from_secs(1)..=Duration::from_secs(86_400));
        /// The size of an `eager` fragment.
        eager_limit: usize = 4 << 10, Size(RESERVED_SIZE..=LONGEST_FRAGMENT);
        /// How much of a message may leave before its receive has matched. If unset, all of one up to 256KiB on a sole rail, or less in a job of over 32 ranks.
        rndv_eager_limit: usize = 65 << 10, Size(RESERVED_SIZE..=LONGEST_FRAGMENT);
        /// The size of a `max` fragment. It must be the same on every rank.
        max_send_size: usize = 65 << 10, Size(RESERVED_SIZE..=LONGEST_FRAGMENT);
        /// Shorter messages are sent, not put.
        min_rdma_pipeline_size: usize = 128 << 10, Size(0..=usize::MAX);
        /// How much of a long message is sent before the rest is put.
        rdma_pipeline_send_length: usize = 0, Size(0..=usize::MAX);
        /// The size of one put.
        rdma_pipeline_frag_size: usize = 1 << 20, Size(1..=1 << 30);
    }
}

pub const COMPONENT: Component = Component {
    name: NAME,
    parameters: || [Settings::declare(PREFIX), Limits::declare(PREFIX)].concat(),
    is_network: true,
    open,
};

fn open(values: &Values, job: &Job, named: bool) -> Result<Option<Opened>, Fault> {
    let (settings, limits) = (Settings::read(PREFIX, values), Limits::read(PREFIX, values));
    let is_asked_for = named || !settings.provider.is_empty();
    let has_devices = |class| std::fs::read_dir(class).is_ok_and(|mut devices| devices.next().is_some());
    if !is_asked_for && !DEVICE_CLASSES.into_iter().any(has_devices) {
        return Ok(None);
    }
    let opened = with_signals_blocked(|| {
        let mut opened = Opened { address: Vec::new(), modules: Vec::new() };
        for (number, offer) in choose(&settings, job, is_asked_for)?.into_iter().enumerate() {
            let rail = Rail::open(number, offer, job, &settings, &limits)?;
            opened.address.extend(bytemuck::bytes_of(&rail.card));
            opened.modules.push(Box::new(rail));
        }
        Ok(opened)
    });
    match opened {
        Err(Fault(why)) if !is_asked_for => {
            tracing::warn!(why, "this node has an RDMA device, but ofi is left out");
            Ok(None)
        }
        opened => opened.map(Some),
    }
}

fn is_hardware(offer: &Offer) -> bool {
    HARDWARE_PROVIDERS.iter().any(|&name| offer.provider.split(';').next() == Some(name))
        && !SOFTWARE_DEVICES.iter().any(|name| offer.domain.starts_with(name))
}

/// The offer for each rail.
fn choose(settings: &Settings, job: &Job, is_asked_for: bool) -> Result<Vec<Offer>, Fault> {
    if settings.provider.to_ascii_lowercase().contains(UNSOUND_LAYER) {
        return Err(Fault(format!(
            "btl_ofi_provider={:?} is refused, since {UNSOUND_LAYER} loses messages and hangs under load. Choose \
             `verbs;ofi_rxm` or `tcp;ofi_rxm`, or use the tcp BTL",
            settings.provider
        )));
    }
    let library = Library::get(job.size()).map_err(|error| Fault(format!("ofi needs libfabric: {error}")))?;
    let mut offers = library.offers(&settings.provider, !job.is_on_one_node());
    offers.retain(|offer| (is_asked_for || is_hardware(offer)) && !offer.provider.contains(UNSOUND_LAYER));
    let provider = offers.first().map(|offer| offer.provider.clone()).ok_or_else(|| {
        Fault(format!(
            "libfabric has no provider for btl_ofi_provider={:?} that offers reliable messages and RMA here. \
             `fi_info -t FI_EP_RDM -c 'FI_MSG|FI_RMA'` lists the choices",
            settings.provider
        ))
    })?;
    offers.retain(|offer| offer.provider == provider);
    if settings.domains.is_empty() {
        offers.sort_by_key(|offer| (offer.domain == "lo") != job.is_on_one_node());
        offers.truncate(1);
        return Ok(offers);
    }
    let mut known: Vec<_> = offers.iter().map(|offer| offer.domain.clone()).collect();
    known.dedup();
    let take = |domain: &String| match offers.iter().position(|offer| offer.domain == *domain) {
        Some(at) => Ok(offers.remove(at)),
        None => Err(Fault(format!("btl_ofi_domains names {domain:?}, but {provider} has only {known:?}"))),
    };
    settings.domains.iter().map(take).collect()
}
