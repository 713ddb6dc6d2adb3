//! Gathers, scatters, and the v and w forms of alltoall: blocks whose lengths only their two ends know.
//!
//! A sender posts a *parcel* for each receiver, all the same distance apart: the block's length, and then the block.
//! For a long block the parcel holds a [`Loan`], or only says that the block follows: by message or, in a scatter, over
//! the stage.

use limpid_btl::copy::{LINE, prefetch};
use limpid_pml::datatype::Buffer;
use limpid_telemetry::CollectiveKind as Kind;

use super::board::Board;
use super::flow::Flow;
use super::loans::{Loan, Loans};
use super::purpose::Purpose;
use super::stage::{Layout, Step};
use crate::collective::Blocks;
use crate::collective::packed::Bytes;
use crate::collective::team::{Round, Team};

const LABEL: usize = size_of::<u32>();
/// The labels of blocks that follow.
const BY_MESSAGE: u32 = u32::MAX;
const BY_STAGE: u32 = u32::MAX - 1;
const LENT: u32 = u32::MAX - 2;
const LOAN_PARCEL: usize = LABEL + size_of::<Loan>();
/// A longer block is faster in chunks, since its reader can then start before its writer has ended.
const LONGEST: usize = 16 << 10;
/// An alltoall has many more parcels than a gather or a scatter, and its ranks seldom run ahead of each other.
const ALLTOALL_GRANULES: usize = 8;

/// What follows the parcels.
struct Rest<'a> {
    team: &'a Team<'a>,
    messages: Option<Box<Round<'a>>>,
    is_dealt: bool,
    loans: Option<Box<Loans>>,
}

impl<'a> Rest<'a> {
    #[inline(always)]
    fn messages(&mut self) -> &mut Round<'a> {
        let team = self.team;
        self.messages.get_or_insert_with(|| Box::new(team.round()))
    }
}

impl Board {
    #[inline(always)]
    pub fn gather<const BLOCKS: bool>(
        &mut self,
        team: &Team<'_>,
        send: Option<&Buffer>,
        receive: &Blocks,
        root: usize,
    ) -> impl Future<Output = ()> {
        let flow = Flow::gather(self.size(), root, self.me == root && send.is_some());
        self.trade::<BLOCKS>(
            team,
            flow,
            move |_| send.cloned().unwrap_or_default(),
            #[inline(always)]
            |from| receive.get(from),
        )
    }

    #[inline(always)]
    pub fn scatter<const BLOCKS: bool>(
        &mut self,
        team: &Team<'_>,
        send: &Blocks,
        receive: Option<&Buffer>,
        root: usize,
    ) -> impl Future<Output = ()> {
        let flow = Flow::scatter(self.size(), root, self.me == root && receive.is_some());
        self.trade::<BLOCKS>(
            team,
            flow,
            #[inline(always)]
            |to| send.get(to),
            move |_| receive.cloned().unwrap_or_default(),
        )
    }

    /// Whether every rank has room for a parcel to every other.
    pub fn suits_varying_alltoall(&self) -> bool {
        LABEL * self.size() <= self.stage.share_of_granule(self.size())
    }

    /// Whether each of so many senders has room for so many loans.
    pub(super) fn suits_loans(&self, senders: usize, loans: usize) -> bool {
        LOAN_PARCEL * loans <= self.stage.share_of_granule(senders)
    }

    #[inline(always)]
    pub fn varying_alltoall<const BLOCKS: bool>(
        &mut self,
        team: &Team<'_>,
        send: &Blocks,
        receive: &Blocks,
    ) -> impl Future<Output = ()> {
        let flow = Flow::alltoall(self.size(), receive.lens(self.size()).filter(|&len| len > 0).count());
        self.trade::<BLOCKS>(
            team,
            flow,
            #[inline(always)]
            |to| send.get(to),
            #[inline(always)]
            |from| receive.get(from),
        )
    }

    /// The ranks of a pair give each other equally much, so both know whether that fits a parcel, which is a copy.
    pub async fn varying_alltoall_in_place(&mut self, team: &Team<'_>, blocks: &Blocks) {
        let (me, size) = (self.me, self.size());
        let room =
            (ALLTOALL_GRANULES * self.stage.share_of_granule(size) / size).saturating_sub(LABEL).min(LONGEST);
        let part = move |place, is_short| {
            Some(blocks.get(place))
                .filter(|block| place != me && (block.len() <= room) == is_short)
                .unwrap_or_default()
        };
        let short = move |place| part(place, true);
        self.trade::<false>(team, Flow::alltoall(size, size), short, short).await;
        if (0..size).any(|place| !part(place, false).is_empty()) {
            Box::pin(team.alltoall_in_place(|place| part(place, false))).await
        }
    }

    async fn trade<const BLOCKS: bool>(
        &mut self,
        team: &Team<'_>,
        flow: Flow,
        send: impl Fn(usize) -> Buffer + Copy,
        receive: impl Fn(usize) -> Buffer + Copy + Unpin,
    ) {
        match flow.kind {
            Kind::Scatter => self.begin_from(flow.senders.start, flow.kind, Purpose::VARYING),
            _ => self.begin(flow.kind, Purpose::VARYING),
        }
        let granules = if flow.kind == Kind::Alltoall { ALLTOALL_GRANULES } else { 1 };
        let (me, room) = (self.me, granules * self.stage.share_of_granule(flow.senders.len()));
        let step = self.step(Layout::Onward, flow.senders.len(), room, usize::MAX);
        let mut rest = Rest { team, messages: None, is_dealt: false, loans: None };
        if flow.senders.contains(&me) && flow.parcels(me, flow.receivers.end) > 0 {
            self.room_for::<BLOCKS>(step).await;
            self.post_parcels(step, &flow, send, &mut rest);
        }
        let trades_rooms = flow.kind == Kind::Gather && self.is_attended;
        let lends_rooms = trades_rooms && me == flow.receivers.start && self.repays_rooms(receive);
        if lends_rooms {
            self.room_for::<BLOCKS>(step).await;
            self.lend_rooms(step, receive);
        } else if trades_rooms && rest.loans.is_some() {
            self.posted_or_passed::<BLOCKS>(flow.receivers.start, step).await;
            self.fill_room(step, &flow, &send(flow.receivers.start));
        }
        // All others wait for a scatter's root, unless it has lent them their blocks.
        let is_own_last = flow.kind == Kind::Scatter && rest.loans.is_none();
        if flow.has_own && !is_own_last {
            team.note(flow.stores(send(me).len()).copy(&send(me), &receive(me)));
        }
        // An alltoall is often sparse, and then a rank waits only for its partners.
        let kind = flow.kind;
        let is_due = move |from| from != me && (kind != Kind::Alltoall || !receive(from).is_empty());
        let mut unheard = self.size() - 1;
        for from in flow.senders.clone() {
            if flow.receivers.contains(&me) && is_due(from) {
                unheard -= 1;
                self.first_posted::<BLOCKS>(from..flow.senders.end, is_due, step.number).await;
                if let Some(loan) = self.take_parcel(step, &flow, from, receive(from), &mut rest) {
                    rest.loans.get_or_insert_default().lenders.push((from, loan.len));
                    if !(lends_rooms && self.is_room_filled::<BLOCKS>(step, from, loan.len).await) {
                        team.note(self.borrow(step, loan, &receive(from), flow.stores(loan.len)));
                    }
                }
            }
        }
        if unheard == 0 {
            self.all_have_posted(step);
        }
        self.pass(step);
        if let Some(loans) = rest.loans.take() {
            self.all_passed::<BLOCKS>(|place| loans.has_borrower(place), step).await;
            let declined = self.close_loans(step, *loans);
            declined.borrowers.iter().for_each(|&(to, _)| _ = rest.messages().send(to, &send(to)));
            declined.lenders.iter().for_each(|&(from, _)| _ = rest.messages().receive(from, receive(from)));
        }

        let (process, call, root) = (&team.communicator.process, self.call, flow.senders.start);
        let block = move |place| if me == root { send(place) } else { receive(place) };
        match rest.messages {
            Some(mut messages) if BLOCKS => process.block_on(call, messages.finish()),
            Some(mut messages) => messages.finish().await,
            None if rest.is_dealt && BLOCKS => process.block_on(call, self.deal(team, root, block)),
            None if rest.is_dealt => Box::pin(self.deal(team, root, block)).await,
            None => {}
        }
        if flow.has_own && is_own_last {
            team.note(flow.stores(send(me).len()).copy(&send(me), &receive(me)));
        }
    }

    #[inline(always)]
    fn post_parcels(&self, step: Step, flow: &Flow, send: impl Fn(usize) -> Buffer, rest: &mut Rest<'_>) {
        let (me, first, count) = (self.me, flow.receivers.start, flow.parcels(self.me, flow.receivers.end));
        let receiver = |nth: usize| first + nth + usize::from((first..=first + nth).contains(&me));
        let is_short = |len: usize| len <= LONGEST && (LABEL + len) * count <= step.stride;
        let (mut stride, mut long_bytes) = (LABEL, 0_usize);
        for nth in 0..count {
            match send(receiver(nth)).len() {
                len if is_short(len) => stride = stride.max(LABEL + len),
                len => long_bytes = long_bytes.saturating_add(len),
            }
        }
        // A rank lends all its long blocks or none.
        let long = || (0..count).map(receiver).filter(|&to| !is_short(send(to).len()));
        let lends = long_bytes > 0
            && self.repays_loans(flow, long_bytes / count)
            && self.suits_loans(flow.senders.len(), count)
            && long().all(|to| Loan::of(&send(to)).is_some());
        if lends {
            stride = stride.max(LOAN_PARCEL);
            rest.loans.get_or_insert_default().borrowers.extend(long().map(|to| (to, send(to).len())));
        }
        // If the root goes off to compute, its ranks can fetch the rest of a message by themselves.
        let suits_stage = self.is_attended || long_bytes <= self.stage.half();
        rest.is_dealt = flow.kind == Kind::Scatter && long_bytes > 0 && !lends && suits_stage;
        let slot = self.parcels_of(step, flow, me, stride);
        for nth in 0..count {
            let (block, parcel) = (send(receiver(nth)), slot.part(nth * stride..(nth + 1) * stride));
            if rest.is_dealt {
                parcel.set(0, BY_STAGE);
            } else if is_short(block.len()) {
                parcel.part(LABEL..LABEL + block.len()).hand_over(&block, 0);
                parcel.set(0, block.len() as u32);
                self.count_sent(receiver(nth), block.len());
            } else if lends && let Some(loan) = Loan::of(&block) {
                parcel.set(LABEL, loan);
                parcel.set(0, LENT);
            } else {
                parcel.set(0, BY_MESSAGE);
            }
        }
        self.post_noted(step, 1, self.purpose.with_figure(stride).0);
        self.claim_next_cell(slot.len());
        if long_bytes > 0 && !lends && !rest.is_dealt {
            for to in long() {
                rest.messages().send(to, &send(to));
            }
        }
    }

    /// Returns the parcel if it is a loan.
    #[inline(always)]
    fn take_parcel(
        &self,
        step: Step,
        flow: &Flow,
        from: usize,
        block: Buffer,
        rest: &mut Rest<'_>,
    ) -> Option<Loan> {
        let (stride, nth) = (self.figure_from(from, step.number), flow.parcels(from, self.me));
        let parcel = self.parcels_of(step, flow, from, stride).part(nth * stride..(nth + 1) * stride);
        // A copy would not ask for its lines before the label had come.
        for line in 1..=stride.min(self.cell_room()).div_ceil(LINE) {
            prefetch(parcel.start().wrapping_add((line * LINE).min(stride - 1)));
        }
        match parcel.get(0) {
            LENT => return Some(parcel.get(LABEL)),
            BY_STAGE => rest.is_dealt = true,
            BY_MESSAGE => _ = rest.messages().receive(from, block),
            len => {
                parcel.part(LABEL..LABEL + len as usize).take_over(&block, 0);
                self.count_received(len as usize);
                rest.team.check(len as usize, block.len());
            }
        }
        None
    }

    /// A sender's parcels lie in its cell if they fit.
    #[inline(always)]
    fn parcels_of(&self, step: Step, flow: &Flow, from: usize, stride: usize) -> Bytes {
        let len = flow.parcels(from, flow.receivers.end) * stride;
        self.slot(
            if len <= self.cell_room() { step.in_cells() } else { step },
            from,
            from - flow.senders.start,
            len,
        )
    }
}
