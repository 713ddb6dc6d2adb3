//! From a collective's arguments to the algorithm that suits an intracommunicator.

use std::sync::atomic::Ordering::Relaxed;

use limpid_pml::Rank;
use limpid_pml::datatype::Buffer;
use limpid_telemetry::CollectiveKind as Kind;

use super::Collective;
use super::crew::Crew;
use super::hierarchy::{Hierarchy, Levels};
use super::mark::SETTING_UP;
use super::packed::{Packed, Reduction};
use super::shared::Turn;
use super::team::Team;
use crate::communicator::{Communicator, Topology};
use crate::reduction::Kernel;

/// A reduction's buffers in packed form.
struct Operands<'a> {
    input: Packed,
    output: Packed,
    receive: &'a Buffer,
}

impl<'a> Operands<'a> {
    #[inline(always)]
    fn new(send: Option<&Buffer>, receive: &'a Buffer) -> Self {
        Self { input: Packed::input(send.unwrap_or(receive)), output: Packed::output(receive), receive }
    }

    fn under(&self, kernel: &'a Kernel) -> Reduction<'a> {
        Reduction { input: *self.input, output: *self.output, kernel }
    }

    fn deliver(&self) {
        self.output.deliver(self.receive);
    }
}

/// It takes a `turn` at the board if it needs one and has none.
pub(super) async fn perform<'a>(
    team: Team<'a>,
    collective: &Collective,
    is_persistent: bool,
    mut turn: Option<Turn<'a>>,
) {
    let (process, state) = (&team.communicator.process, &team.communicator.collectives);
    let hierarchy = state.hierarchy.get_or_init(|| Hierarchy::of(team.communicator));
    let has_levels = hierarchy.has_two_levels() && splits_by_node(collective, hierarchy);
    let node = match has_levels {
        true => {
            team.subset(&hierarchy.neighbours, hierarchy.place(team.me).expect("a rank is on its own node"))
        }
        false => team,
    };
    let is_on_node = has_levels || hierarchy.is_flat() && team.communicator.has_shared_form(collective);
    let (root, (kind, len)) = (collective.root_within().unwrap_or(team.me), collective.summary());
    // Boards and marks need collectives in one order, which persistent ones do not have. A protocol that wraps the
    // PML, such as the message log, must see all the data, under tags that do not depend on the algorithm.
    let is_plain = !is_persistent && !process.is_interposed();
    if turn.is_none() && is_plain && is_on_node && node.size > 1 && process.collectives.may_share {
        let turn = turn.insert(match state.queue.free_turn() {
            Some(turn) => turn,
            None => state.queue.turn(team.communicator).await,
        });
        if turn.board().is_none() {
            // Until all have the board, they use one tag: a late rank's neighbours would take another for a mistake.
            let mut mark = SETTING_UP;
            // Ranks must weigh a collective alike, even where their lengths may differ.
            let len = match kind {
                Kind::Broadcast if node.broadcasts_in_shares(len) => {
                    mark = u32::from(!has_levels);
                    Box::pin(node.marking(kind, mark).tell(len, hierarchy.place(root).unwrap_or(0))).await
                }
                Kind::Broadcast | Kind::Gather | Kind::Scatter | Kind::Scan => 0,
                _ if let Collective::Allgather { receive, .. } = collective => receive.mean_len(team.size),
                _ => len,
            };
            if turn.is_board_due(&team, len, collective.root().is_some() || kind == Kind::Scan) {
                let setters = node.marking(kind, mark);
                // Other nodes may be in the collective itself already.
                Box::pin(turn.set_up(&if has_levels { setters.trusting() } else { setters })).await;
                state.is_seated.store(turn.board().is_some() && hierarchy.is_flat(), Relaxed);
            }
        }
    }
    let board = turn.as_mut().and_then(Turn::board);
    // A board that has all ranks compares their calls itself.
    let (team, node) = match is_plain && (has_levels || board.is_none()) {
        true => {
            let algorithm = if has_levels { 0 } else { team.algorithm(collective, len) };
            (team.marking(kind, algorithm), node.marking(kind, algorithm))
        }
        false => (team, node),
    };
    let mut crew = Crew::new(node, board);
    let levels = |node| Levels { hierarchy, all: team, node };
    match collective {
        Collective::Barrier if has_levels => Box::pin(levels(crew).barrier()).await,
        Collective::Barrier => crew.barrier().await,
        Collective::Broadcast { buffer, .. } if has_levels => {
            Box::pin(levels(crew).broadcast(buffer, root)).await
        }
        Collective::Broadcast { buffer, .. } => crew.broadcast(buffer, root).await,
        Collective::Gather { send, receive, is_uniform, .. } => {
            crew.gather(send.as_ref(), receive, root, *is_uniform).await
        }
        Collective::Scatter { send, receive, is_uniform, .. } => {
            crew.scatter(send, receive.as_ref(), root, *is_uniform).await
        }
        Collective::Allgather { send, receive } => {
            let own = team.place_own(send.as_ref(), receive, node.size);
            match has_levels {
                true => Box::pin(levels(crew).allgather(receive)).await,
                false => crew.allgather(receive).await,
            }
            team.note(own);
        }
        Collective::Alltoall { send, receive } => crew.alltoall::<false>(send.as_ref(), receive).await,
        Collective::Reduce { send, receive, kernel, .. } => {
            let nothing = Buffer::default();
            let operands = Operands::new(send.as_ref(), if team.me == root { receive } else { &nothing });
            match has_levels {
                true => Box::pin(levels(crew).reduce(operands.under(kernel), root)).await,
                false => crew.reduce(operands.under(kernel), root).await,
            }
            operands.deliver();
        }
        Collective::Allreduce { send, receive, kernel } => {
            let operands = Operands::new(send.as_ref(), receive);
            match has_levels {
                true => Box::pin(levels(crew).allreduce(operands.under(kernel))).await,
                false => crew.allreduce(operands.under(kernel)).await,
            }
            operands.deliver();
        }
        Collective::ReduceScatter { send, receive, shares, kernel } => {
            let mut own = receive.clone();
            own.truncate(shares[team.me]);
            let input = Packed::input(send.as_ref().unwrap_or(receive));
            let output = if send.is_some() { Packed::output(&own) } else { Packed::scratch(own.len()) };
            let operands = Operands { input, output, receive: &own };
            crew.reduce_scatter(operands.under(kernel), shares).await;
            operands.deliver();
        }
        Collective::Scan { send, receive, kernel, is_exclusive } => {
            let operands = Operands::new(send.as_ref(), receive);
            crew.scan(operands.under(kernel), *is_exclusive).await;
            if !is_exclusive || team.me > 0 {
                operands.deliver();
            }
        }
        Collective::Neighbours { send, receive } => {
            let neighbours = match team.communicator.neighbours() {
                Ok(neighbours) => neighbours,
                Err(error) => return team.note(Err(error)),
            };
            // Where both neighbours along an axis are one rank, what it sends down arrives from above.
            let flip = usize::from(matches!(team.communicator.topology(), Some(Topology::Cartesian(..))));
            let (destinations, sources) =
                (edges(&neighbours.destinations, 0), edges(&neighbours.sources, flip));
            team.neighbours((send, destinations), (receive, sources)).await
        }
    }
}

/// Whether it can be done node by node.
fn splits_by_node(collective: &Collective, hierarchy: &Hierarchy) -> bool {
    match collective {
        Collective::Barrier | Collective::Broadcast { .. } | Collective::Allgather { .. } => true,
        Collective::Reduce { kernel, .. } | Collective::Allreduce { kernel, .. } => {
            hierarchy.is_in_order || kernel.is_commutative()
        }
        _ => false,
    }
}

impl Communicator {
    #[inline(always)]
    pub(super) fn has_shared_form(&self, collective: &Collective) -> bool {
        match collective {
            Collective::Neighbours { .. } => false,
            Collective::Alltoall { receive, .. } => {
                receive.uniform_len().is_some() || self.process.collectives.settings.are_few(self.size())
            }
            _ => true,
        }
    }
}

fn edges(ranks: &[Option<Rank>], flip: usize) -> impl Iterator<Item = (usize, Rank)> {
    (0..ranks.len()).filter_map(move |index| Some((index ^ flip, ranks[index ^ flip]?)))
}
