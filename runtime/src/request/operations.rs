//! The requests that are not messages: tasks, the user's own, and persistent operations.

use std::sync::Arc;

use limpid_pml::{Context, RequestId};

use super::{Request, Status};
use crate::communicator::Communicator;
use crate::process::Process;
use crate::{Error, Result};

pub type Starter = Arc<dyn Fn() -> Result<Request> + Send + Sync>;

/// What a caller must know of a request before it finishes it.
#[derive(Clone, Copy, Default)]
pub struct Standing {
    pub is_persistent: bool,
    pub is_inactive: bool,
    /// That of a collective, an exchange or a persistent operation. A message's is in its status.
    pub communicator: Option<Context>,
}

#[derive(Default)]
struct Slot {
    operation: Operation,
    communicator: Option<Context>,
}

#[derive(Default)]
pub(super) enum Operation {
    #[default]
    Free,
    Open {
        is_detached: bool,
    },
    Complete(Result<Status>),
    Persistent {
        start: Starter,
        active: Option<Request>,
    },
}

#[derive(Default)]
pub(crate) struct Operations {
    slots: Vec<Slot>,
    free: Vec<Request>,
}

impl Operations {
    fn add(&mut self, operation: Operation) -> Result<Request> {
        let next = Request(Request::FIRST_OPERATION + self.slots.len() as u32);
        let request = self.free.pop().unwrap_or(next);
        if request == next {
            if self.slots.len() == RequestId::LIMIT as usize {
                return Err(limpid_pml::Error::TooManyRequests.into());
            }
            self.slots.push(Slot::default());
        }
        self.slots[(request.0 - Request::FIRST_OPERATION) as usize] = Slot { operation, communicator: None };
        Ok(request)
    }

    fn slot(&mut self, request: Request) -> Option<&mut Slot> {
        let slot = self.slots.get_mut(request.0.checked_sub(Request::FIRST_OPERATION)? as usize)?;
        Some(slot).filter(|slot| !matches!(slot.operation, Operation::Free))
    }

    pub(super) fn get(&mut self, request: Request) -> Option<&mut Operation> {
        self.slot(request).map(|slot| &mut slot.operation)
    }

    /// An operation of that communicator that goes on with its request freed.
    pub(crate) fn detached(&self, context: Context) -> Option<Request> {
        let is_it = |slot: &Slot| {
            matches!(slot.operation, Operation::Open { is_detached: true })
                && slot.communicator == Some(context)
        };
        Some(Request(Request::FIRST_OPERATION + self.slots.iter().position(is_it)? as u32))
    }

    pub(super) fn remove(&mut self, request: Request) -> Option<Operation> {
        let operation = std::mem::take(self.get(request)?);
        self.free.push(request);
        Some(operation)
    }
}

impl Process {
    /// A request that stays incomplete until [`complete`](Self::complete) is called for it.
    pub fn open_request(&self) -> Result<Request> {
        self.operations.lock().add(Operation::Open { is_detached: false })
    }

    /// Says whether the request was open.
    pub fn complete(&self, request: Request, outcome: Result<Status>) -> bool {
        let mut operations = self.operations.lock();
        match operations.get(request) {
            Some(Operation::Open { is_detached: true }) => drop(operations.remove(request)),
            Some(open @ Operation::Open { .. }) => *open = Operation::Complete(outcome),
            _ => return false,
        }
        drop(operations);
        self.stepped();
        true
    }

    pub fn start(&self, request: Request) -> Result<()> {
        let start = match self.operations.lock().get(request) {
            Some(Operation::Persistent { start, active: None }) => start.clone(),
            Some(Operation::Persistent { .. }) => {
                return Err(Error::Request("the request is already active"));
            }
            _ => return Err(Error::Request("the request is not a persistent one")),
        };
        self.set_active(request, Some(start()?));
        Ok(())
    }

    #[inline(always)]
    pub(super) fn set_active(&self, persistent: Request, started: Option<Request>) {
        if let Some(Operation::Persistent { active, .. }) = self.operations.lock().get(persistent) {
            *active = started;
        }
    }

    #[inline]
    pub fn standing(&self, request: Request) -> Standing {
        let describe = |Slot { operation, communicator }: &mut Slot| Standing {
            is_persistent: matches!(operation, Operation::Persistent { .. }),
            is_inactive: matches!(operation, Operation::Persistent { active: None, .. }),
            communicator: *communicator,
        };
        let is_operation = request.0 >= Request::FIRST_OPERATION;
        if is_operation {
            self.operations.lock().slot(request).map_or_default(describe)
        } else {
            Standing::default()
        }
    }

    /// What is in progress: the request itself, or a persistent one's current start. `None` if it is inactive.
    #[inline]
    pub fn active(&self, request: Request) -> Option<Request> {
        if request.0 >= Request::FIRST_OPERATION
            && let Some(Operation::Persistent { active, .. }) = self.operations.lock().get(request)
        {
            return *active;
        }
        Some(request)
    }
}

impl Communicator {
    /// An inactive request that calls `start` each time it is started.
    pub fn persistent(&self, start: Starter) -> Result<Request> {
        let request = self.process.operations.lock().add(Operation::Persistent { start, active: None })?;
        Ok(self.own(request))
    }

    /// Makes this the [`Standing::communicator`] of a request.
    #[inline]
    pub fn own(&self, request: Request) -> Request {
        if request.0 >= Request::FIRST_OPERATION
            && let Some(slot) = self.process.operations.lock().slot(request)
        {
            slot.communicator = Some(self.context);
        }
        request
    }
}
