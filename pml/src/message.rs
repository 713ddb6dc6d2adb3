//! Keeping the messages that arrive before their receives.

use limpid_btl::Peer;

use crate::datatype::Buffer;
use crate::endpoint::Control;
use crate::pool::Handle;
use crate::receive::fill;
use crate::{Arrival, Context, Envelope, Rank, State, Tag, wire};

/// The longest payload that a message holds itself.
const INLINE: usize = 16;

/// An unexpected message.
#[derive(Default)]
pub struct Message {
    pub arrival: Arrival,
    pub body: Body,
    /// A matched probe has taken it out of the queue.
    pub is_claimed: bool,
}

pub enum Body {
    Short([u8; INLINE]),
    Stored(Vec<u8>),
    /// The receive record that takes its fragments, and that the matching receive will adopt.
    StandIn(u32),
}

impl Default for Body {
    fn default() -> Self {
        Self::Short([0; INLINE])
    }
}

impl Message {
    /// Not for a stand-in.
    #[inline(always)]
    pub fn unpack(&self, into: &Buffer) -> Arrival {
        match &self.body {
            Body::Short(bytes) => fill(into, &bytes[..self.arrival.len]),
            Body::Stored(bytes) => fill(into, bytes),
            Body::StandIn(_) => unreachable!("a stand-in is adopted"),
        }
        self.arrival
    }
}

impl State {
    /// Queues a whole message, whose payload `write` puts in the space that it is given.
    #[inline(always)]
    pub(crate) fn store(&mut self, arrival: Arrival, write: impl FnOnce(&mut [u8])) {
        match (&mut self.keep(arrival, arrival.len).body, arrival.len) {
            (Body::Short(bytes), len @ ..=INLINE) => write(&mut bytes[..len]),
            (_, len) => self.store_long(len, write),
        }
    }

    /// Gives the message last kept its payload.
    #[inline(never)]
    fn store_long(&mut self, len: usize, write: impl FnOnce(&mut [u8])) {
        let mut bytes = self.spares.take(len);
        write(&mut bytes);
        self.messages[self.unexpected.last()].body = Body::Stored(bytes);
    }

    /// Queues a message whose `payload` bytes go to the receive record at `index`.
    pub(crate) fn keep_stand_in(&mut self, arrival: Arrival, payload: usize, index: u32) {
        self.stand_ins += 1;
        self.keep(arrival, payload).body = Body::StandIn(index);
    }

    /// Queues a message that keeps `payload` bytes. Its body is a short one until the caller sets another.
    #[inline(always)]
    fn keep(&mut self, arrival: Arrival, payload: usize) -> &mut Message {
        let number = self.messages.take();
        self.unexpected.push(arrival.envelope, number);
        self.stored(arrival.peer, payload);
        let message = &mut self.messages[number];
        message.arrival = arrival;
        message
    }

    /// Forgets a message that has left the queue. Its stand-in, if any, stays with the caller.
    #[inline(always)]
    pub(crate) fn discard(&mut self, number: u32) {
        let message = self.messages.release(number);
        let Arrival { peer, len, .. } = message.arrival;
        let payload = if matches!(message.body, Body::Short(_)) { len } else { self.discard_body(number) };
        self.consumed(peer, payload);
    }

    /// Returns how many bytes it kept.
    #[inline(never)]
    fn discard_body(&mut self, number: u32) -> usize {
        match std::mem::take(&mut self.messages[number].body) {
            Body::StandIn(index) => {
                self.stand_ins -= 1;
                let inflow = &mut self.receives.pool[index].inflow;
                inflow.flags &= !wire::HELD;
                inflow.is_stand_in = false;
                inflow.hoard.discard()
            }
            Body::Stored(bytes) => {
                let payload = bytes.len();
                self.spares.give_back(bytes);
                payload
            }
            Body::Short(_) => 0,
        }
    }

    /// Withdraws a message that nothing has matched or fetched.
    pub(crate) fn on_cancel(&mut self, peer: Peer, send: Handle) {
        let name = |peer: Peer, send: Handle| {
            let [index, generation] = bytemuck::cast(send);
            Envelope { context: Context(generation), source: Rank(peer.0), tag: Tag(index) }
        };
        let cancellable = |number: u32| match self.messages[number] {
            Message { body: Body::StandIn(index), arrival, .. } => {
                let inflow = &self.receives.pool[index].inflow;
                (inflow.flags & wire::WANTS_ACK != 0).then(|| (index, name(arrival.peer, inflow.send)))
            }
            _ => None,
        };
        let nameless = Envelope { source: Rank::ANY, ..Envelope::default() };
        let name_of = |number| cancellable(number).map_or(nameless, |(_, name)| name);
        let Some(number) = self.unexpected.find_named(name(peer, send), name_of) else { return };
        let Some((index, _)) = cancellable(number) else { return };
        if let Some(protocol) = self.protocol.as_mut().filter(|_| self.receives.pool[index].inflow.was_probed)
        {
            protocol.withdrawn_after_probe();
        }
        self.unexpected.remove(number);
        self.discard(number);
        self.receives.release(index);
        self.endpoints.control(peer, Control::Cancelled { send });
    }
}
