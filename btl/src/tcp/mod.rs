//! The `tcp` BTL: one rail for each interface, times `btl_tcp_links`.
//!
//! The rank reads and writes established connections itself. The [watcher](crate::watcher)'s thread runs the
//! switchboard, which makes connections, and the steward, which looks after them while the rank is away.

mod attention;
mod channel;
pub mod frame;
pub mod handshake;
mod inlet;
pub mod interface;
mod listener;
mod loan;
mod outbox;
mod rail;
mod sender;
mod socket;
mod steward;
mod switchboard;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_queue::SegQueue;

use self::channel::Channel;
use self::inlet::Windows;
use self::interface::{Interface, Path, Port};
use self::listener::Listener;
use self::rail::Rail;
use self::switchboard::Switchboard;
use crate::component::Opened;
use crate::free_list::Limits;
use crate::parameter::Values;
use crate::watcher::{Reminder, Watch, lock};
use crate::*;

const NAME: &str = "tcp";
const PREFIX: &str = "btl_tcp_";
/// With several rails, a short queue on each is what lets a slow one carry less.
const STRIPE: usize = 128 << 10;
const UNSTRIPED_PUT: usize = 1 << 20;

crate::parameters! {
    struct Settings {
        /// The only interfaces to use, as names, `prefix*`, addresses or subnets. Empty means all.
        if_include: Vec<String> = Vec::new(), List;
        /// Interfaces to leave out, written as for `btl_tcp_if_include`.
        if_exclude: Vec<String> = Vec::new(), List;
        /// Connections to each peer on each interface.
        links: usize = 1, Count(1..=64);
        /// The lowest port to listen on. With 0 the system chooses, unless the highest is set.
        port_min: usize = 0, Count(0..=65535);
        /// The highest port to listen on.
        port_max: usize = 65535, Count(1..=65535);
        /// How long a peer's host may leave a connection, or an attempt at one, unanswered.
        timeout: Duration = Duration::from_secs(60), Time(Duration::from_secs(1)..=Duration::from_secs(86_400));
        /// The size of each socket's kernel buffers. With 0 the system tunes them.
        socket_buffer: usize = 0, Size(0..=1 << 30);
        /// The size of an `eager` fragment.
        eager_limit: usize = 8 << 10, Size(RESERVED_SIZE..=frame::LONGEST_FRAGMENT);
        /// How much of a message may leave before its receive has matched. If unset, all of one up to 256KiB on a sole rail, or less in a job of over 32 ranks.
        rndv_eager_limit: usize = 65 << 10, Size(RESERVED_SIZE..=frame::LONGEST_FRAGMENT);
        /// The size of a `max` fragment.
        max_send_size: usize = 65 << 10, Size(RESERVED_SIZE..=frame::LONGEST_FRAGMENT);
        /// The size of one chunk of a long message. With 0 it is 1 MiB on one rail and 128 KiB on several.
        rdma_pipeline_frag_size: usize = 0, Size(0..=1 << 30);
        /// Whether long chunks may be lent to the kernel with `vmsplice`, and not copied into it.
        zero_copy: bool = true, Flag;
    }
}

pub const COMPONENT: Component = Component {
    name: NAME,
    parameters: || [Settings::declare(PREFIX), Limits::declare(PREFIX)].concat(),
    is_network: true,
    open,
};

fn open(values: &Values, job: &Job, _named: bool) -> Result<Option<Opened>, Fault> {
    let settings = Settings::read(PREFIX, values);
    let mut interfaces = Interface::find(&settings.if_include, &settings.if_exclude)?;
    if job.is_on_one_node() && interfaces.iter().any(Interface::is_loopback) {
        interfaces.retain(Interface::is_loopback);
    }
    let rails = interfaces.len() * settings.links;
    // Two ranks that dial each other at once have two connections for a moment.
    socket::make_room(2 * rails * job.size());
    let listeners = Listener::on_all(&mut interfaces, &settings)?;
    let address = Port::publish(listeners.iter().map(|listener| listener.port));
    let shared = Arc::new(Shared {
        job: job.clone(),
        settings,
        interfaces,
        news: (0..rails).map(|_| SegQueue::new()).collect(),
        calls: SegQueue::new(),
        channels: Mutex::default(),
        windows: Mutex::default(),
        last_paths: Mutex::default(),
        unwritten: Reminder::default(),
        is_asleep: AtomicBool::new(false),
    });
    let watch = Watch::start(Switchboard::new(shared.clone(), listeners))
        .map_err(|error| Fault(format!("tcp cannot start its thread: {error}")))?;
    let (watch, limits) = (Arc::new(watch), Limits::read(PREFIX, values));
    let rail =
        |number| Box::new(Rail::new(number, shared.clone(), watch.clone(), &limits)) as Box<dyn Module>;
    Ok(Some(Opened { address, modules: (0..rails).map(rail).collect() }))
}

/// A rail's wish for a connection.
struct Call {
    rail: usize,
    channel: Arc<Channel>,
    paths: Vec<Path>,
}

/// What the switchboard tells a rail.
enum News {
    Connected(Arc<Channel>),
    Unreachable(Peer, String),
    Fault(Fault),
}

/// Where a peer listens, and for each interface the paths to try.
type Paths = (Vec<Port>, Vec<Vec<Path>>);

/// What a rank's rails and its switchboard have in common.
struct Shared {
    job: Job,
    settings: Settings,
    interfaces: Vec<Interface>,
    /// For each rail.
    news: Box<[SegQueue<News>]>,
    calls: SegQueue<Call>,
    channels: Mutex<HashMap<(usize, Peer), Arc<Channel>>>,
    windows: Mutex<Windows>,
    /// Every rail asks about a peer in turn, and an answer takes a call on the launcher.
    last_paths: Mutex<Option<(Peer, Paths)>>,
    unwritten: Reminder,
    is_asleep: AtomicBool,
}

impl Shared {
    /// The channel on which `rail` sends to `peer`, whichever of the two ranks dials it.
    fn channel(&self, rail: usize, peer: Peer) -> Arc<Channel> {
        lock(&self.channels).entry((rail, peer)).or_insert_with(|| Channel::new(peer)).clone()
    }

    fn paths(&self, peer: Peer) -> Result<Paths, Fault> {
        let mut last = lock(&self.last_paths);
        if let Some((_, paths)) = last.as_ref().filter(|(known, _)| *known == peer) {
            return Ok(paths.clone());
        }
        let ports = Port::read(&self.job.modex.address(NAME, peer)?.unwrap_or_default());
        let routed: Vec<_> = ports.iter().map(|&port| (port, interface::source(port.address).ok())).collect();
        Ok(last.insert((peer, (ports, interface::paths(&self.interfaces, &routed)))).1.clone())
    }

    fn interface(&self, rail: usize) -> &Interface {
        &self.interfaces[rail / self.settings.links]
    }

    fn rail_name(&self, rail: usize) -> String {
        match (&self.interface(rail).name, self.settings.links) {
            (name, 1) => name.clone(),
            (name, links) => format!("{name}/{}", rail % links),
        }
    }

    /// Whether other rails may lead to the same peers as `rail`.
    fn is_striped(&self, rail: usize) -> bool {
        let is_alike = |other: &&Interface| other.is_loopback() == self.interface(rail).is_loopback();
        self.interfaces.iter().filter(is_alike).count() * self.settings.links > 1
    }

    fn attributes(&self, rail: usize) -> Attributes {
        let settings = &self.settings;
        let bandwidth = self.interface(rail).speed().unwrap_or(125_000_000);
        let max_send_size = settings.max_send_size.max(settings.eager_limit);
        let (rdma_pipeline_frag_size, stripe_size) = match settings.rdma_pipeline_frag_size {
            0 => (UNSTRIPED_PUT, STRIPE),
            size => (size, size),
        };
        Attributes {
            btl: NAME,
            rail: self.rail_name(rail),
            exclusivity: 0,
            // The stack, then one full packet: short messages keep to the fastest network.
            latency: Duration::from_nanos(10_000 + 1500 * 1_000_000_000 / bandwidth),
            eager_limit: settings.eager_limit,
            rndv_eager_limit: settings.rndv_eager_limit,
            max_send_size,
            abilities: Abilities { send_in_place: true, put: true, ..Abilities::default() },
            pipeline: Pipeline {
                min_rdma_pipeline_size: max_send_size,
                rdma_pipeline_send_length: 0,
                rdma_pipeline_frag_size,
                stripe_size,
            },
        }
    }
}
