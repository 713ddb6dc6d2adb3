//! Active messages: bytes that run a handler where they arrive, with no receive to match.

use std::collections::HashMap;

use limpid_btl::active_message::Framework;
use limpid_btl::{Peer, Tag};
use limpid_pml::Replies;

use super::Communicator;
use crate::biased_lock::IS_IN_HANDLER;
use crate::{Error, Result};

/// When a handler runs is up to timing, and in no log.
const FEATURE: &str = "active messages";

/// What a handler is given. See [`Communicator::register_handler`].
pub struct ActiveMessage<'a> {
    /// The rank that sent it.
    pub source: usize,
    /// What it sent, at no particular alignment.
    pub bytes: &'a [u8],
    peer: Peer,
    limit: usize,
    replies: &'a mut Replies,
}

impl ActiveMessage<'_> {
    /// Sends `bytes` to the handler of `tag` on the rank that this message came from.
    pub fn reply(&mut self, tag: u8, bytes: &[u8]) -> Result<()> {
        if bytes.len() > self.limit {
            return Err(limpid_pml::Error::ActiveTooLong { len: bytes.len(), limit: self.limit }.into());
        }
        self.replies.add(self.peer, user_tag(tag)?, bytes, 0);
        Ok(())
    }
}

fn user_tag(tag: u8) -> Result<Tag> {
    if tag >= Tag::PER_FRAMEWORK {
        return Err(Error::Usage(format!(
            "the active-message tag {tag} is not below {}",
            Tag::PER_FRAMEWORK
        )));
    }
    Ok(Tag::new(Framework::User, tag))
}

/// Active messages.
impl Communicator {
    /// Gives `tag`, from 0 to 31, its handler for the rest of the job. All ranks call this, and none
    /// returns until all have, so that no message can come too early.
    ///
    /// A tag belongs to the process, not the communicator: send with the one that registered it.
    /// The handler runs inside any Limpid call that moves messages on, and can send only by
    /// [`reply`](ActiveMessage::reply). If it uses a communicator, or panics, the job ends.
    pub fn register_handler(
        &self,
        tag: u8,
        mut handler: impl FnMut(ActiveMessage<'_>) + Send + 'static,
    ) -> Result<()> {
        let kind = user_tag(tag)?;
        self.session.call(|process| {
            process.cannot_replay(FEATURE);
            let mut senders = HashMap::new();
            for rank in 0..self.size() {
                let peer = self.peer(rank)?;
                senders.insert(peer, (rank, process.pml().active_limit(peer)?));
            }
            let dispatch = move |peer, bytes: &[u8], replies: &mut Replies| {
                let Some(&(source, limit)) = senders.get(&peer) else {
                    panic!("{peer} sent the active-message tag {tag} from outside the communicator that registered it")
                };
                IS_IN_HANDLER.set(true);
                handler(ActiveMessage { source, bytes, peer, limit, replies });
                IS_IN_HANDLER.set(false);
            };
            let registered = process.pml().register(kind, Box::new(dispatch));
            registered.map_err(|_| Error::Usage(format!("the active-message tag {tag} already has a handler")))
        })?;
        self.barrier()
    }

    /// Sends `bytes` to the handler of `tag` on rank `to`, in order with all else sent there. It
    /// waits only if that rank has fallen behind.
    pub fn send_active(&self, bytes: &[u8], to: usize, tag: u8) -> Result<()> {
        let (peer, kind) = (self.peer(to)?, user_tag(tag)?);
        self.session.call(|process| {
            process.cannot_replay(FEATURE);
            process.pml().send_active(peer, kind, &[bytes])?;
            process.wait("send_active", |_| (!process.pml().has_backlog(peer)).then_some(()));
            process.pml().flush();
            Ok(())
        })
    }

    /// The most bytes that an active message to rank `to` can hold.
    pub fn active_limit(&self, to: usize) -> Result<usize> {
        self.session.call(|process| {
            process.cannot_replay(FEATURE);
            Ok(process.pml().active_limit(self.peer(to)?)?)
        })
    }

    /// Moves messages on and runs handlers, without waiting. Says whether anything moved.
    pub fn progress(&self) -> Result<bool> {
        self.session.call(|process| Ok(process.progress_in_sight()))
    }

    /// Moves messages on and runs handlers until `condition`, which they bring about, holds.
    pub fn progress_until(&self, mut condition: impl FnMut() -> bool) -> Result<()> {
        self.session.call(|process| {
            process.cannot_replay(FEATURE);
            process.wait("progress_until", |_| condition().then_some(()));
            Ok(())
        })
    }

    fn peer(&self, rank: usize) -> Result<Peer> {
        Ok(self.outgoing::<u8>(rank, 0)?.peer)
    }
}
