//! Topologies.

use limpid::communicator::{Dimension, Edge, Topology, balance_dimensions};
use limpid::pml;

use super::communicators::create;
use super::groups::read_ranks;
use super::prelude::*;

pub fn topo_test(comm: &Comm, status: Out<Constant>) -> Result {
    status.set(match comm.topology() {
        Some(Topology::Cartesian(..)) => CART,
        Some(Topology::Graph(..)) => GRAPH,
        Some(Topology::DistributedGraph(..)) => DIST_GRAPH,
        None => UNDEFINED,
    })
}

pub fn dims_create(nnodes: u32, ndims: u32, dims: ArrayOut<u32>) -> Result {
    let mut lens = dims.read(ndims as usize)?;
    balance_dimensions(nnodes, &mut lens).blame("nnodes or dims")?;
    dims.write(lens.len(), lens)
}

fn dimensions(ndims: u32, dims: Array<u32>, periods: Array<bool>) -> Result<Vec<Dimension>> {
    let both = dims.read(ndims as usize)?.into_iter().zip(periods.read(ndims as usize)?);
    Ok(both.map(|(len, is_periodic)| Dimension { len, is_periodic }).collect())
}

pub fn cart_create(
    caller: Caller,
    comm_old: &Comm,
    ndims: u32,
    dims: Array<u32>,
    periods: Array<bool>,
    _reorder: bool,
    comm_cart: Out<Handle<Comm>>,
) -> Result {
    let dimensions = dimensions(ndims, dims, periods)?;
    comm_cart.set(create(caller, comm_old, comm_old.create_cartesian(&dimensions)).blame("comm_old or dims")?)
}

pub fn cart_map(
    comm: &Comm,
    ndims: u32,
    dims: Array<u32>,
    periods: Array<bool>,
    newrank: Out<Rank>,
) -> Result {
    let place = comm.map_cartesian(&dimensions(ndims, dims, periods)?).blame("comm or dims")?;
    newrank.set(place.map_or(Rank::UNDEFINED, Rank::from))
}

pub fn cart_sub(caller: Caller, comm: &Comm, remain_dims: Array<bool>, newcomm: Out<Handle<Comm>>) -> Result {
    let keeps = remain_dims.read(comm.cartesian()?.dimensions.len())?;
    newcomm.set(create(caller, comm, comm.split_cartesian(&keeps))?)
}

pub fn cartdim_get(comm: &Comm, ndims: Out<u32>) -> Result {
    ndims.set(comm.cartesian()?.dimensions.len() as u32)
}

pub fn cart_get(
    comm: &Comm,
    maxdims: u32,
    dims: ArrayOut<u32>,
    periods: ArrayOut<bool>,
    coords: ArrayOut<u32>,
) -> Result {
    let dimensions = &comm.cartesian()?.dimensions;
    dims.write(maxdims as usize, dimensions.iter().map(|dimension| dimension.len))?;
    periods.write(maxdims as usize, dimensions.iter().map(|dimension| dimension.is_periodic))?;
    cart_coords(comm, comm.rank().into(), maxdims, coords)
}

pub fn cart_coords(comm: &Comm, rank: Rank, maxdims: u32, coords: ArrayOut<u32>) -> Result {
    coords.write(maxdims as usize, comm.cartesian()?.coordinates(rank.into()).blame("rank")?)
}

pub fn cart_rank(comm: &Comm, coords: Array<i32>, rank: Out<Rank>) -> Result {
    let grid = comm.cartesian()?;
    rank.set(grid.rank(&coords.read(grid.dimensions.len())?).blame("coords")?.into())
}

pub fn cart_shift(
    comm: &Comm,
    direction: u32,
    disp: i32,
    rank_source: Out<Rank>,
    rank_dest: Out<Rank>,
) -> Result {
    let [source, dest] = comm.cartesian()?.shift(direction as usize, disp).blame("direction")?;
    rank_source.set(source.into())?;
    rank_dest.set(dest.into())
}

fn graph(nnodes: u32, index: Array<u32>, edges: Array<Rank>) -> Result<(Vec<u32>, Vec<pml::Rank>)> {
    let ends = index.read(nnodes as usize)?;
    let edges = read_ranks(edges, ends.last().copied().unwrap_or(0))?;
    Ok((ends, edges))
}

pub fn graph_create(
    caller: Caller,
    comm_old: &Comm,
    nnodes: u32,
    index: Array<u32>,
    edges: Array<Rank>,
    _reorder: bool,
    comm_graph: Out<Handle<Comm>>,
) -> Result {
    let (ends, edges) = graph(nnodes, index, edges)?;
    let making = comm_old.create_graph(&ends, &edges);
    comm_graph.set(create(caller, comm_old, making).blame("comm_old, index or edges")?)
}

pub fn graph_map(
    comm: &Comm,
    nnodes: u32,
    index: Array<u32>,
    edges: Array<Rank>,
    newrank: Out<Rank>,
) -> Result {
    let (ends, edges) = graph(nnodes, index, edges)?;
    let place = comm.map_graph(&ends, &edges).blame("comm, index or edges")?;
    newrank.set(place.map_or(Rank::UNDEFINED, Rank::from))
}

pub fn graphdims_get(comm: &Comm, nnodes: Out<u32>, nedges: Out<u32>) -> Result {
    nnodes.set(comm.graph()?.ends.len() as u32)?;
    nedges.set(comm.graph()?.edges.len() as u32)
}

pub fn graph_get(
    comm: &Comm,
    maxindex: u32,
    maxedges: u32,
    index: ArrayOut<u32>,
    edges: ArrayOut<Rank>,
) -> Result {
    index.write(maxindex as usize, comm.graph()?.ends.iter().copied())?;
    edges.write(maxedges as usize, comm.graph()?.edges.iter().copied().map(Rank::from))
}

pub fn graph_neighbors_count(comm: &Comm, rank: Rank, nneighbors: Out<u32>) -> Result {
    nneighbors.set(comm.graph()?.neighbours(rank.into()).blame("rank")?.len() as u32)
}

pub fn graph_neighbors(comm: &Comm, rank: Rank, maxneighbors: u32, neighbors: ArrayOut<Rank>) -> Result {
    let found = comm.graph()?.neighbours(rank.into()).blame("rank")?;
    neighbors.write(maxneighbors as usize, found.iter().copied().map(Rank::from))
}

const ENDS: &str = "comm_old, sources or destinations";

fn weighted(ranks: Array<Rank>, weights: Weights, n: u32) -> Result<Vec<(pml::Rank, u32)>> {
    let weights = if weights.is_unweighted() { vec![1; n as usize] } else { weights.read(n as usize)? };
    Ok(read_ranks(ranks, n)?.into_iter().zip(weights).collect())
}

pub fn dist_graph_create_adjacent(
    caller: Caller,
    comm_old: &Comm,
    indegree: u32,
    sources: Array<Rank>,
    sourceweights: Weights,
    outdegree: u32,
    destinations: Array<Rank>,
    destweights: Weights,
    _info: Option<&Info>,
    _reorder: bool,
    comm_dist_graph: Out<Handle<Comm>>,
) -> Result {
    let is_weighted = !sourceweights.is_unweighted();
    let (from, to) =
        (weighted(sources, sourceweights, indegree)?, weighted(destinations, destweights, outdegree)?);
    let or_nobody = |(rank, weight)| (Some(rank).filter(|&rank| Rank::from(rank) != Rank::NULL), weight);
    let [from, to] = [from, to].map(|ends| Vec::from_iter(ends.into_iter().map(or_nobody)));
    let making = comm_old.create_adjacent_graph(&from, &to, is_weighted);
    comm_dist_graph.set(create(caller, comm_old, making).blame(ENDS)?)
}

pub fn dist_graph_create(
    caller: Caller,
    comm_old: &Comm,
    n: u32,
    sources: Array<Rank>,
    degrees: Array<u32>,
    destinations: Array<Rank>,
    weights: Weights,
    _info: Option<&Info>,
    _reorder: bool,
    comm_dist_graph: Out<Handle<Comm>>,
) -> Result {
    let nodes = read_ranks(sources, n)?.into_iter().zip(degrees.read(n as usize)?);
    let starts: Vec<_> =
        nodes.flat_map(|(source, degree)| std::iter::repeat_n(source, degree as usize)).collect();
    let is_weighted = !weights.is_unweighted();
    let ends = weighted(destinations, weights, starts.len() as u32)?;
    let edge = |(source, (destination, weight))| Edge { source, destination, weight };
    let edges: Vec<_> = starts.into_iter().zip(ends).map(edge).collect();
    let making = comm_old.create_distributed_graph(&edges, is_weighted);
    comm_dist_graph.set(create(caller, comm_old, making).blame(ENDS)?)
}

pub fn dist_graph_neighbors_count(
    comm: &Comm,
    indegree: Out<u32>,
    outdegree: Out<u32>,
    weighted: Out<bool>,
) -> Result {
    let graph = comm.distributed_graph()?;
    indegree.set(graph.incoming.len() as u32)?;
    outdegree.set(graph.outgoing.len() as u32)?;
    weighted.set(graph.is_weighted)
}

pub fn dist_graph_neighbors(
    comm: &Comm,
    maxindegree: u32,
    sources: ArrayOut<Rank>,
    sourceweights: WeightsOut,
    maxoutdegree: u32,
    destinations: ArrayOut<Rank>,
    destweights: WeightsOut,
) -> Result {
    let (graph, neighbours) = (comm.distributed_graph()?, comm.neighbours()?);
    for (room, ranks, weights, found, weighing) in [
        (maxindegree, sources, sourceweights, &neighbours.sources, &graph.incoming),
        (maxoutdegree, destinations, destweights, &neighbours.destinations, &graph.outgoing),
    ] {
        ranks.write(room as usize, found.iter().copied().map(Rank::from))?;
        if graph.is_weighted && !weights.is_unweighted() {
            weights.write(room as usize, weighing.iter().copied())?;
        }
    }
    Ok(())
}
