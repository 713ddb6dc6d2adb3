//! How a communicator's ranks on a node come by their board: they take up one that they had before, or make one.

use std::collections::VecDeque;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;
use limpid_btl::region::{Backing, RegionName};
use limpid_pml::datatype::{Buffer, Datatype};

use super::board::Board;
use crate::collective::packed::{Packed, Reduction};
use crate::collective::team::Team;
use crate::process::Process;
use crate::reduction::Op;

const SHELVED: usize = 4;

/// The boards of the communicators last freed, the latest last. A new board costs as much as thousands of short
/// collectives, and programs often make the same communicators again.
///
/// A board keeps its process alive, so the shelf closes when the rank leaves its job.
pub struct Shelf(Mutex<Option<VecDeque<Box<Board>>>>);

impl Default for Shelf {
    fn default() -> Self {
        Self(Mutex::new(Some(VecDeque::new())))
    }
}

impl Shelf {
    /// Dropping a board takes the PML's lock, so `change` returns those that go.
    fn with<T>(&self, change: impl FnOnce(&mut Option<VecDeque<Box<Board>>>) -> T) -> T {
        change(&mut limpid_telemetry::lock(&self.0))
    }

    pub fn put(&self, board: Box<Board>) {
        self.with(|boards| {
            let Some(boards) = boards else { return Some(board) };
            boards.push_back(board);
            boards.drain(..boards.len().saturating_sub(SHELVED)).next()
        });
    }

    fn take(&self, suits: impl Fn(&Board) -> bool) -> Option<Box<Board>> {
        self.with(|boards| {
            let boards = boards.as_mut()?;
            boards.remove(boards.iter().rposition(|board| suits(board))?)
        })
    }

    /// Says whether there was a board to drop.
    fn drop_oldest(&self) -> bool {
        self.with(|boards| boards.as_mut()?.pop_front()).is_some()
    }

    pub fn is_open(&self) -> bool {
        self.with(|boards| boards.is_some())
    }

    pub fn close(&self) {
        self.with(Option::take);
    }
}

/// Every rank of `node` gets the board, or none does.
pub(super) async fn obtain(node: &Team<'_>) -> io::Result<Box<Board>> {
    // Each rank sends in a barrier, so one that sets up alone, by a mistake in its counts, can be noticed.
    node.barrier().await;
    // A rank that has heard the outcome goes on to the collective itself.
    let node = &node.trusting();
    match take_up(node).await {
        Some(board) => Ok(board),
        None => make(node).await.map(Box::new),
    }
}

/// All ranks have been through the same collectives at a shelved board, so they go on where those ended.
async fn take_up(node: &Team<'_>) -> Option<Box<Board>> {
    let process = &node.communicator.process;
    let peers = || (0..node.size).map(|place| node.peer(place));
    let board = process.collectives.shelf.take(|board| board.neighbours.iter().map(|it| it.peer).eq(peers()));
    let is_common = is_same_for_all(node, board.as_ref().map_or_default(|board| board.name)).await;
    let mut board = board.filter(|_| is_common)?;
    board.context = node.communicator.context;
    let _one_writer = process.pml();
    process.collectives.probe.board_reused();
    Some(board)
}

async fn make(node: &Team<'_>) -> io::Result<Board> {
    let offer = (node.me == 0).then(|| offer(node));
    let name = offer.iter().flatten().next().map_or_else(RegionName::default, |offer| offer.1);
    let name = node.tell(name, 0).await;
    // The first rank keeps its backing open until all have answered.
    let backing = match offer {
        Some(offer) => offer.map(|offer| offer.0),
        None if name == RegionName::default() => Err(io::Error::other("the node's first rank could not")),
        None => make_room(&node.communicator.process).and_then(|()| Backing::open(name)),
    };
    let (board, _backing) = match backing {
        Ok(backing) => (Board::map(&backing, name, node), Some(backing)),
        Err(error) => (Err(error), None),
    };
    let is_common = is_same_for_all(node, u8::from(board.is_ok())).await;
    board
        .and_then(|board| is_common.ok_or_else(|| io::Error::other("another rank could not")).map(|()| board))
}

fn make_room(process: &Process) -> io::Result<()> {
    let common = &process.collectives;
    (common.boards.load(Relaxed) < common.settings.shared_max || common.shelf.drop_oldest())
        .ok_or_else(|| io::Error::other("coll_shared_max communicators have shared memory already"))
}

fn offer(node: &Team<'_>) -> io::Result<(Backing, RegionName)> {
    make_room(&node.communicator.process)?;
    let backing = Backing::create()?;
    backing.reserve(0, Board::footprint(node.size))?;
    backing.name().map(|name| (backing, name))
}

/// The values are the same if the bits that any has are those that all have.
async fn is_same_for_all<T: Pod>(node: &Team<'_>, value: T) -> bool {
    let kernel = Op::BitAnd.kernel(&Datatype::BYTE).expect("bytes have bits");
    let mut bits: Vec<_> = bytemuck::bytes_of(&value).iter().map(|&byte| [byte, !byte]).collect();
    // SAFETY: `bits` outlives the reduction.
    let bytes = Packed::output(&unsafe { Buffer::bytes(bits.as_mut_ptr().cast(), size_of_val(&*bits)) });
    node.allreduce(Reduction { input: *bytes, output: *bytes, kernel: &kernel }).await;
    bits.iter().all(|&[ones, zeros]| ones == !zeros)
}
