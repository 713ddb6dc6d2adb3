//! Which ranks share a node. Launchers disagree on how to say it and know nothing of containers, so ranks say.
//!
//! Only rank 0 reads every rank's record, which keeps the whole job's round trips linear in its size.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::{Error, Wireup, random};
use crate::parameters::{JobParameters, Values};

/// Its number goes up whenever what ranks send each other changes, so that a job of unlike builds ends at its start.
const IDENTITY: &str = "node6";
const MAP: &str = "map";

/// The job's layout, the same on every rank but for `leader_card`.
pub struct Nodes {
    /// For each rank, the number of its node. Nodes are numbered from 0 in the order of their lowest ranks.
    pub node_of: Arc<[u32]>,
    /// The card of the lowest rank on this node.
    pub leader_card: Vec<u8>,
    /// Random, and known only to the job.
    pub secret: [u8; 32],
    crowded: bool,
}

impl Nodes {
    /// The parameter `oversubscribed`, where `auto` means that some host has more ranks than cores for them.
    pub fn oversubscribed(&self, values: &Values) -> bool {
        match &*JobParameters::read("", values).oversubscribed {
            "auto" => self.crowded,
            answer => answer == "yes",
        }
    }
}

/// Ranks with equal identities, but for `cores`, can open each other's descriptors and share memory.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Identity {
    boot: [u8; 40],
    host: [u8; 64],
    namespaces: [u64; 4],
    cores: [u64; 16],
}

impl Identity {
    /// Whatever cannot be read stays zero, which still tells hosts apart by the rest.
    fn mine() -> Self {
        let mut me = Self::zeroed();
        let _ =
            std::fs::File::open("/proc/sys/kernel/random/boot_id").and_then(|mut id| id.read(&mut me.boot));
        let system = rustix::system::uname();
        me.host.iter_mut().zip(system.nodename().to_bytes()).for_each(|(to, from)| *to = *from);
        me.namespaces =
            [c"/proc/self/ns/pid", c"/proc/self/ns/net", c"/proc/self/ns/user", c"/proc/self/ns/ipc"]
                .map(|path| rustix::fs::stat(path).map_or(0, |namespace| namespace.st_ino));
        let allowed = rustix::thread::sched_getaffinity(None);
        for core in
            (0..64 * me.cores.len()).filter(|&core| allowed.as_ref().map_or(true, |set| set.is_set(core)))
        {
            me.cores[core / 64] |= 1 << (core % 64);
        }
        me
    }
}

/// What rank 0 publishes, ahead of the [`Block`]s.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    secret: [u8; 32],
    crowded: u32,
}

/// `each` ranks on every one of `nodes` nodes from `first`: one block for a block layout, a few for a cyclic one.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Block {
    first: u32,
    nodes: u32,
    each: u32,
}

/// Finds the job's nodes, and hands each rank the `card` of its node's lowest rank. Every rank must call it.
///
/// It fences, so it also delivers whatever was put before it.
pub fn exchange_nodes(wireup: &Wireup, card: &[u8]) -> Result<Nodes, Error> {
    if wireup.size() == 1 || wireup.launcher.is_absent() {
        return Ok(Nodes {
            node_of: (0..wireup.size()).collect(),
            leader_card: card.to_owned(),
            secret: random()?,
            crowded: false,
        });
    }
    let me = Identity::mine();
    wireup.put(IDENTITY, &[bytemuck::bytes_of(&me), card].concat())?;
    wireup.fence()?;
    let (header, blocks) = if wireup.rank() == 0 {
        let others = (1..wireup.size()).map(|rank| Ok(fetch(wireup, rank, IDENTITY)?.0));
        let (node_of, crowded) = survey([Ok(me)].into_iter().chain(others))?;
        let header = Header { secret: random()?, crowded: crowded.into() };
        let blocks = bytemuck::cast_slice(&compress(&node_of)).to_vec();
        wireup.put(MAP, &[bytemuck::bytes_of(&header), &blocks].concat())?;
        wireup.fence()?;
        (header, blocks)
    } else {
        wireup.fence()?;
        fetch(wireup, 0, MAP)?
    };
    let node_of = expand(&blocks, wireup.size()).ok_or_else(|| Error::Record { rank: 0, key: MAP.into() })?;
    let mine = node_of[wireup.rank() as usize];
    let leader_card = match (0..wireup.rank()).find(|&rank| node_of[rank as usize] == mine) {
        Some(leader) => fetch::<Identity>(wireup, leader, IDENTITY)?.1,
        None => card.to_owned(),
    };
    Ok(Nodes { node_of, leader_card, secret: header.secret, crowded: header.crowded != 0 })
}

/// A record's fixed head, and the bytes after it.
fn fetch<T: Pod>(wireup: &Wireup, rank: u32, key: &str) -> Result<(T, Vec<u8>), Error> {
    let record = wireup.get(rank, key)?.unwrap_or_default();
    let (head, rest) =
        limpid_btl::split(&record).ok_or_else(|| Error::Record { rank, key: key.to_owned() })?;
    Ok((head, rest.to_owned()))
}

/// Each rank's node, and whether some kernel runs more ranks than it has given them cores.
fn survey(ranks: impl Iterator<Item = Result<Identity, Error>>) -> Result<(Vec<u32>, bool), Error> {
    let mut numbers = BTreeMap::new();
    let mut kernels = BTreeMap::<_, (u32, [u64; 16])>::new();
    let mut node_of = Vec::new();
    for rank in ranks {
        let Identity { boot, host, namespaces, cores } = rank?;
        let next = numbers.len() as u32;
        node_of.push(*numbers.entry((boot, host, namespaces)).or_insert(next));
        let (count, union) = kernels.entry(boot).or_default();
        *count += 1;
        union.iter_mut().zip(cores).for_each(|(union, cores)| *union |= cores);
    }
    let crowded =
        kernels.values().any(|(count, union)| *count > union.iter().map(|word| word.count_ones()).sum());
    Ok((node_of, crowded))
}

fn compress(node_of: &[u32]) -> Vec<Block> {
    let mut blocks = Vec::<Block>::new();
    for run in node_of.chunk_by(|a, b| a == b) {
        let (first, each) = (run[0], run.len() as u32);
        match blocks.last_mut() {
            Some(last) if last.each == each && last.first + last.nodes == first => last.nodes += 1,
            _ => blocks.push(Block { first, nodes: 1, each }),
        }
    }
    blocks
}

fn expand(blocks: &[u8], size: u32) -> Option<Arc<[u32]>> {
    let blocks =
        blocks.as_chunks::<{ size_of::<Block>() }>().0.iter().map(|&block| bytemuck::cast::<_, Block>(block));
    let ranks = blocks.flat_map(|Block { first, nodes, each }| {
        (first..first.saturating_add(nodes).min(size))
            .flat_map(move |node| std::iter::repeat_n(node, each as usize))
    });
    Some(ranks.take(size as usize + 1).collect::<Arc<[u32]>>()).filter(|all| all.len() == size as usize)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn usual_layouts_stay_small_and_any_layout_comes_back() {
        let block: Vec<u32> = (0..100_000).map(|rank| rank / 64).collect();
        let cyclic: Vec<u32> = (0..100_000).map(|rank| rank % 2000).collect();
        assert_eq!((compress(&block).len(), compress(&cyclic).len()), (2, 50));
        let mut random = SmallRng::seed_from_u64(1);
        let scattered = (0..1000).map(|_| random.random_range(0..3)).collect();
        for layout in [block, cyclic, scattered] {
            let bytes = bytemuck::cast_slice(&compress(&layout)).to_vec();
            assert_eq!(*expand(&bytes, layout.len() as u32).unwrap(), *layout);
            assert_eq!(expand(&bytes, layout.len() as u32 + 1), None);
        }
    }

    #[test]
    fn containers_are_separate_nodes_that_compete_for_the_same_cores() {
        let rank = |net, cores| {
            let mut identity = Identity::zeroed();
            (identity.namespaces[1], identity.cores[0]) = (net, cores);
            Ok(identity)
        };
        assert_eq!(survey([rank(7, 0b01), rank(5, 0b10)].into_iter()).unwrap(), (vec![0, 1], false));
        assert_eq!(survey([rank(7, 3), rank(5, 3), rank(7, 3)].into_iter()).unwrap(), (vec![0, 1, 0], true));
    }
}
