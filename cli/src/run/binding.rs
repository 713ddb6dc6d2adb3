//! Which cores each rank runs on.
//!
//! A job claims a core by locking the kernel's own folder for it. Every user's jobs see that lock, it goes
//! when the launcher does, and no file is made.

use std::fs::File;

use clap::ValueEnum;
use rustix::thread::{CpuSet, sched_getaffinity};

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Level {
    /// One core, or OMP_NUM_THREADS of them
    #[default]
    #[value(alias = "hwthread")]
    Core,
    /// The NUMA node of that core
    Numa,
    /// The socket of that core
    #[value(alias = "package")]
    Socket,
    None,
}

#[derive(Default)]
pub struct Binding {
    /// For each rank; empty if the job is not bound.
    sets: Vec<CpuSet>,
    _claims: Vec<File>,
}

impl Binding {
    /// Binds each rank to as many cores as its width or, if too few are free, none.
    pub fn claim(level: Level, widths: &[usize]) -> Self {
        let needed = widths.iter().copied().fold(0, usize::saturating_add);
        // The call fails on a machine with more cores than a `CpuSet` holds.
        let allowed = sched_getaffinity(None).unwrap_or_default();
        if level == Level::None || needed > allowed.count() as usize {
            return Self::default();
        }
        let cores = || (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        // A core's second hardware thread is used only once every first thread is taken.
        let is_first =
            |core: &usize| listed(*core, "topology/thread_siblings_list").first().is_none_or(|it| it == core);
        let in_order = cores().filter(is_first).chain(cores().filter(|core| !is_first(core)));
        let claimed: Vec<_> = in_order.filter_map(|core| Some((core, lock(core)?))).take(needed).collect();
        if claimed.len() < needed {
            return Self::default();
        }
        let set = |share: &[(usize, File)]| {
            let mut set = CpuSet::new();
            let around =
                share.iter().flat_map(|&(core, _)| neighbours(core, level).into_iter().chain([core]));
            around
                .filter(|&core| core < CpuSet::MAX_CPU && allowed.is_set(core))
                .for_each(|core| set.set(core));
            set
        };
        let mut rest = &claimed[..];
        let sets = widths.iter().filter_map(|&width| rest.split_off(..width)).map(set).collect();
        Self { sets, _claims: claimed.into_iter().map(|(_, claim)| claim).collect() }
    }

    /// Whether every rank has a core that no other Limpid job is bound to.
    pub fn is_exclusive(&self) -> bool {
        !self.sets.is_empty()
    }

    pub fn of(&self, rank: u32) -> Option<CpuSet> {
        self.sets.get(rank as usize).copied()
    }
}

fn folder(core: usize) -> String {
    format!("/sys/devices/system/cpu/cpu{core}")
}

fn lock(core: usize) -> Option<File> {
    File::open(folder(core)).ok().filter(|folder| folder.try_lock().is_ok())
}

fn neighbours(core: usize, level: Level) -> Vec<usize> {
    match level {
        Level::Core | Level::None => Vec::new(),
        Level::Socket => listed(core, "topology/core_siblings_list"),
        Level::Numa => (std::fs::read_dir(folder(core)).into_iter().flatten().flatten())
            .filter_map(|entry| entry.file_name().into_string().ok().filter(|name| name.starts_with("node")))
            .flat_map(|node| listed(core, &format!("{node}/cpulist")))
            .collect(),
    }
}

/// The cores in a file such as `0-3,8`.
fn listed(core: usize, file: &str) -> Vec<usize> {
    let text = std::fs::read_to_string(format!("{}/{file}", folder(core))).unwrap_or_default();
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten().collect()
}
