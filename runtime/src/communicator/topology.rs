//! Topologies: which ranks are each other's neighbours. Ranks are never reordered.

use std::sync::Arc;

use limpid_pml::Rank;

use super::{Cartesian, Communicator, Dimension};
use crate::error::{Subject, among, ensure};
use crate::{Error, Result};

#[derive(Debug)]
pub enum Topology {
    Cartesian(Cartesian, Neighbours),
    Graph(Graph, Neighbours),
    DistributedGraph(DistributedGraph, Neighbours),
}

/// This rank's neighbours, in the order of a neighbourhood collective's blocks. A grid has two for each
/// dimension, the lower first, and `None` beyond an edge.
#[derive(Debug)]
pub struct Neighbours {
    pub sources: Box<[Option<Rank>]>,
    pub destinations: Box<[Option<Rank>]>,
}

/// A graph that every rank knows whole.
#[derive(Debug)]
pub struct Graph {
    /// For each node, where its neighbours end in `edges`.
    pub ends: Box<[u32]>,
    pub edges: Box<[Rank]>,
}

/// The weights of the edges that meet this rank, in the order of its [`Neighbours`].
#[derive(Debug)]
pub struct DistributedGraph {
    pub incoming: Box<[u32]>,
    pub outgoing: Box<[u32]>,
    pub is_weighted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub source: Rank,
    pub destination: Rank,
    pub weight: u32,
}

impl Graph {
    fn new(ends: &[u32], edges: &[Rank], ranks: usize) -> Result<Self> {
        let nodes = ends.len();
        ensure!(
            nodes <= ranks,
            Subject::Argument,
            "the graph has {nodes} nodes, and there are {ranks} ranks"
        );
        ensure!(
            ends.is_sorted() && ends.last().map_or(0, |&end| end as usize) == edges.len(),
            Subject::Argument,
            "a graph's index must never fall, and must end at the number of edges"
        );
        ensure_below(nodes, edges.iter().copied())?;
        Ok(Self { ends: ends.into(), edges: edges.into() })
    }

    pub fn neighbours(&self, rank: Rank) -> Result<&[Rank]> {
        ensure_below(self.ends.len(), [rank])?;
        let start = rank.index().checked_sub(1).map_or(0, |before| self.ends[before]);
        Ok(&self.edges[start as usize..self.ends[rank.index()] as usize])
    }
}

fn ensure_below(size: usize, ranks: impl IntoIterator<Item = Rank>) -> Result<()> {
    ranks.into_iter().try_for_each(|rank| among(rank.index(), size).map(drop))
}

fn lacks(kind: &str) -> Error {
    Error::invalid(Subject::Topology, format_args!("the communicator has no {kind}topology"))
}

impl Communicator {
    pub fn topology(&self) -> Option<&Topology> {
        self.topology.as_deref()
    }

    pub fn neighbours(&self) -> Result<&Neighbours> {
        let (Topology::Cartesian(_, neighbours)
        | Topology::Graph(_, neighbours)
        | Topology::DistributedGraph(_, neighbours)) = self.topology().ok_or_else(|| lacks(""))?;
        Ok(neighbours)
    }

    pub fn cartesian(&self) -> Result<&Cartesian> {
        let Some(Topology::Cartesian(grid, _)) = self.topology() else { return Err(lacks("Cartesian ")) };
        Ok(grid)
    }

    pub fn graph(&self) -> Result<&Graph> {
        let Some(Topology::Graph(graph, _)) = self.topology() else { return Err(lacks("graph ")) };
        Ok(graph)
    }

    pub fn distributed_graph(&self) -> Result<&DistributedGraph> {
        let Some(Topology::DistributedGraph(graph, _)) = self.topology() else {
            return Err(lacks("distributed graph "));
        };
        Ok(graph)
    }

    /// This rank's place in such a grid, if it would have one.
    pub fn map_cartesian(&self, dimensions: &[Dimension]) -> Result<Option<Rank>> {
        self.place(Cartesian::new(dimensions, self.rank, self.size())?.size())
    }

    pub fn map_graph(&self, ends: &[u32], edges: &[Rank]) -> Result<Option<Rank>> {
        self.place(Graph::new(ends, edges, self.size())?.ends.len())
    }

    fn place(&self, places: usize) -> Result<Option<Rank>> {
        self.ensure_intra()?;
        Ok(Some(self.rank).filter(|rank| rank.index() < places))
    }

    /// `None` for the ranks that the grid has no room for.
    pub async fn create_cartesian(&self, dimensions: &[Dimension]) -> Result<Option<Arc<Self>>> {
        let part = self.part(self.map_cartesian(dimensions)?.map(|_| 0), 0).await?;
        part.map(|part| part.with_grid(dimensions)).transpose()
    }

    /// Cuts a grid into smaller ones, which have the dimensions that `keeps` marks.
    pub async fn split_cartesian(&self, keeps: &[bool]) -> Result<Arc<Self>> {
        let (dimensions, first) = self.cartesian()?.slice(keeps)?;
        self.coloured(first.0).await?.with_grid(&dimensions)
    }

    fn with_grid(self, dimensions: &[Dimension]) -> Result<Arc<Self>> {
        let grid = Cartesian::new(dimensions, self.rank, self.size())?;
        ensure!(grid.size() == self.size(), Subject::Dimensions, "the ranks gave different grids");
        let neighbours = grid.neighbours();
        Ok(self.with(Topology::Cartesian(grid, neighbours)))
    }

    /// `None` for the ranks that the graph has no node for.
    pub async fn create_graph(&self, ends: &[u32], edges: &[Rank]) -> Result<Option<Arc<Self>>> {
        let graph = Graph::new(ends, edges, self.size())?;
        let Some(part) = self.part(self.place(ends.len())?.map(|_| 0), 0).await? else { return Ok(None) };
        let both: Box<[_]> = graph.neighbours(part.rank)?.iter().copied().map(Some).collect();
        Ok(Some(part.with(Topology::Graph(graph, Neighbours { sources: both.clone(), destinations: both }))))
    }

    /// Each rank gives any edges, and learns those that meet it.
    pub async fn create_distributed_graph(&self, edges: &[Edge], is_weighted: bool) -> Result<Arc<Self>> {
        self.ensure_intra()?;
        ensure_below(self.size(), edges.iter().flat_map(|edge| [edge.source, edge.destination]))?;
        // Both ends sort by who gave an edge and when, so that they list parallel edges in the same order.
        let ends = |(edge, order): (&Edge, u32)| {
            let (source, destination) = (edge.source.0, edge.destination.0);
            [
                [destination, 0, source, self.rank.0, order, edge.weight],
                [source, 1, destination, self.rank.0, order, edge.weight],
            ]
        };
        let given = edges.iter().zip(0..).flat_map(ends).collect();
        let mut own = self.circle().route(given, |end| end[0]).await?;
        own.sort_unstable_by_key(|&[_, side, _, giver, order, _]| (side, giver, order));
        let list = |side| -> Vec<_> {
            own.iter().filter(|end| end[1] == side).map(|end| (Some(Rank(end[2])), end[5])).collect()
        };
        self.create_adjacent_graph(&list(0), &list(1), is_weighted).await
    }

    /// Each rank gives its own neighbours, with the weights of their edges. `None` is no process, as beyond a grid.
    pub async fn create_adjacent_graph(
        &self,
        sources: &[(Option<Rank>, u32)],
        destinations: &[(Option<Rank>, u32)],
        is_weighted: bool,
    ) -> Result<Arc<Self>> {
        self.ensure_intra()?;
        ensure_below(self.size(), sources.iter().chain(destinations).filter_map(|end| end.0))?;
        let [(sources, incoming), (destinations, outgoing)] = [sources, destinations]
            .map(|ends| (ends.iter().map(|end| end.0).collect(), ends.iter().map(|end| end.1).collect()));
        let (graph, neighbours) =
            (DistributedGraph { incoming, outgoing, is_weighted }, Neighbours { sources, destinations });
        Ok(self.coloured(0).await?.with(Topology::DistributedGraph(graph, neighbours)))
    }

    pub(crate) async fn coloured(&self, colour: u32) -> Result<Self> {
        Ok(self.part(Some(colour), 0).await?.expect("an intracommunicator's rank shares its own colour"))
    }

    fn with(self, topology: Topology) -> Arc<Self> {
        Self { topology: Some(Arc::new(topology)), ..self }.enter()
    }
}
