//! The exchanges by which communicators are made.
//!
//! They run among ranks that have no communicator yet, such as a subgroup or both groups of an
//! intercommunicator, so a message's source is its sender's rank in the world.

use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;
use limpid_btl::Peer;
use limpid_pml::datatype::Buffer;
use limpid_pml::{Context, Envelope, Mode, Outgoing, Rank, Tag};

use super::{Address, Communicator, PLANES, Target};
use crate::Result;
use crate::error::{Subject, ensure};
use crate::point_to_point::Plane;
use crate::process::Process;

/// Ranks that take part in one exchange. Buffers are leaked if it is abandoned, since the PML may hold them.
pub(crate) struct Circle<'a> {
    process: &'a Process,
    pub(super) members: Vec<Address>,
    me: usize,
    plane: Plane,
    tag: Tag,
}

impl Communicator {
    /// All ranks, for the next exchange. The first group of an intercommunicator comes first.
    pub(crate) fn circle(&self) -> Circle<'_> {
        let mut members: Vec<_> = self.targets.iter().map(Target::address).collect();
        let mut me = self.rank.index();
        if let Some(local) = &self.local {
            let at = if self.is_first_group() { 0 } else { members.len() };
            let outer = |inner: Address| Address { context: inner.context - PLANES, ..inner };
            members.splice(at..at, local.targets.iter().map(Target::address).map(outer));
            me += at;
        }
        let tag = Tag(self.creations.fetch_add(1, Relaxed) & i32::MAX as u32);
        Circle { process: &self.process, members, me, plane: Plane::Creation, tag }
    }
}

impl<'a> Circle<'a> {
    /// Some ranks, this one among them, for an exchange that the user's `tag` tells from others.
    pub(super) fn tagged(process: &'a Process, members: Vec<Address>, tag: Tag) -> Self {
        let me = members.iter().take_while(|member| member.peer != process.job.me.0).count();
        Self { process, members, me, plane: Plane::Tagged, tag }
    }

    /// Each member's `own`, in the members' order.
    pub(crate) async fn allgather<T: Pod>(&self, own: T) -> Result<Vec<T>> {
        let size = self.members.len();
        let mut all = ManuallyDrop::new(vec![own; size]);
        for distance in self.distances() {
            let count = distance.min(size - distance);
            let into = buffer(&mut all[distance..distance + count]);
            let receive = self.process.start_receive(self.pattern(distance), into)?;
            self.send(size - distance, &mut all[..count]).await?;
            self.process.finished(receive).await?.check()?;
        }
        all.rotate_right(self.me);
        Ok(ManuallyDrop::into_inner(all))
    }

    /// What the member at `root` gives.
    pub(super) async fn broadcast<T: Pod>(&self, root: usize, items: Vec<T>) -> Result<Vec<T>> {
        let size = self.members.len();
        let place = (self.me + size - root) % size;
        let mut items = ManuallyDrop::new(match place {
            0 => items,
            _ => self.receive(size - (1 << place.ilog2())).await?,
        });
        for distance in self.distances().filter(|distance| *distance > place && place + distance < size) {
            self.send(distance, &mut items).await?;
        }
        Ok(ManuallyDrop::into_inner(items))
    }

    /// Takes each item to the member that `destination` names, by way of others, and returns those for this one.
    pub(super) async fn route<T: Pod>(
        &self,
        mut items: Vec<T>,
        destination: fn(&T) -> u32,
    ) -> Result<Vec<T>> {
        let size = self.members.len();
        for distance in self.distances() {
            let is_leaving =
                |item: &mut T| ((destination(item) as usize + size - self.me) % size) & distance != 0;
            let leaving = items.extract_if(.., is_leaving).collect();
            items.extend(self.shift(distance, leaving).await?);
        }
        Ok(items)
    }

    /// Sends `items` to the member `distance` ahead, and returns those of the member as far behind.
    pub(super) async fn shift<T: Pod>(&self, distance: usize, items: Vec<T>) -> Result<Vec<T>> {
        let mut items = ManuallyDrop::new(items);
        let send = self.process.start_send(&self.outgoing(distance), &buffer(&mut items))?;
        let received = self.receive(self.members.len() - distance).await?;
        self.process.finished(send).await?;
        drop(ManuallyDrop::into_inner(items));
        Ok(received)
    }

    async fn send<T: Pod>(&self, distance: usize, items: &mut [T]) -> Result<()> {
        let send = self.process.start_send(&self.outgoing(distance), &buffer(items))?;
        self.process.finished(send).await.map(drop)
    }

    async fn receive<T: Pod>(&self, distance: usize) -> Result<Vec<T>> {
        let (process, pattern) = (self.process, self.pattern(distance));
        let claimed = process.until(|inquiry| {
            if let Some(inquiry) = inquiry {
                inquiry.add(|| Some(process.describe_receive(pattern)));
            }
            process.pml().claim(pattern)
        });
        let (message, arrival) = claimed.await;
        let mut items = ManuallyDrop::new(vec![T::zeroed(); arrival.len.div_ceil(size_of::<T>())]);
        let receive = process.start_claimed(message, buffer(&mut items))?;
        process.finished(receive).await?;
        let items = ManuallyDrop::into_inner(items);
        ensure!(
            size_of_val(&*items) == arrival.len,
            Subject::Communicator,
            "{} is in another call",
            arrival.peer
        );
        Ok(items)
    }

    fn distances(&self) -> impl Iterator<Item = usize> {
        (0..).map(|round| 1 << round).take_while(|&distance| distance < self.members.len())
    }

    fn ahead(&self, distance: usize) -> Address {
        self.members[(self.me + distance) % self.members.len()]
    }

    fn envelope(&self, from: Address, to: Address) -> Envelope {
        Envelope { context: Context(to.context + self.plane as u32), source: Rank(from.peer), tag: self.tag }
    }

    fn pattern(&self, distance: usize) -> Envelope {
        self.envelope(self.ahead(distance), self.members[self.me])
    }

    fn outgoing(&self, distance: usize) -> Outgoing {
        let to = self.ahead(distance);
        let envelope = self.envelope(self.members[self.me], to);
        Outgoing { peer: Peer(to.peer), envelope, element: 0, mode: Mode::Standard, is_unattended: false }
    }
}

fn buffer<T: Pod>(items: &mut [T]) -> Buffer {
    // SAFETY: every caller's items are on the heap, and are freed only once their request has ended.
    unsafe { Buffer::bytes(items.as_mut_ptr().cast(), size_of_val(items)) }
}
