//! Communicators and groups.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Deref;
use std::sync::{Arc, LazyLock, Mutex};

use limpid::communicator::{self, Communicator};
use limpid::pml::Context;
use limpid::telemetry::lock;

use super::{Handle, HeldErrhandler, details, object};
use crate::constant::*;
use crate::error::{Error, Result};

pub struct Comm {
    pub inner: Arc<Communicator>,
    pub handle: Handle<Self>,
}

object!(Comm, COMM_NULL, ERR_COMM, crate::world::predefined);

/// A request knows only its context, and its errors must reach its communicator's handler.
static BY_CONTEXT: Mutex<BTreeMap<u32, Handle<Comm>>> = Mutex::new(BTreeMap::new());

/// The handlers of those last freed, whose operations may yet fail (MPI 3.1 §6.4.3).
static FREED: Mutex<VecDeque<(Context, HeldErrhandler)>> = Mutex::new(VecDeque::new());
const MOST_FREED: usize = 1024;

impl Comm {
    pub fn new(inner: Arc<Communicator>, handle: Handle<Self>) -> Self {
        lock(&BY_CONTEXT).insert(inner.context().0, handle);
        Self { inner, handle }
    }

    /// Gives the error of an operation to the communicator that has `context`, or had it.
    #[cold]
    pub fn blame(error: Error, context: Context) -> Error {
        if let Some(&handle) = lock(&BY_CONTEXT).get(&context.0) {
            return error.owned_by(handle);
        }
        let freed = lock(&FREED).iter().find(|freed| freed.0 == context).map(|freed| freed.1.clone());
        error.left_to(freed)
    }

    /// Call before it is freed.
    pub fn bequeath_errhandler(&self) {
        if let Some(handler) = details::errhandler(self.handle.number()) {
            let mut freed = lock(&FREED);
            freed.push_front((self.context(), handler));
            freed.truncate(MOST_FREED);
        }
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        lock(&BY_CONTEXT).remove(&self.context().0);
    }
}

impl Deref for Comm {
    type Target = Arc<Communicator>;

    #[inline(always)]
    fn deref(&self) -> &Arc<Communicator> {
        &self.inner
    }
}

pub struct Group(pub communicator::Group);

static EMPTY: LazyLock<Group> = LazyLock::new(|| Group(communicator::Group::default()));

object!(Group, GROUP_NULL, ERR_GROUP, |number| (number == GROUP_EMPTY.mpich).then(|| &*EMPTY));

impl Group {
    pub fn handle_for(group: communicator::Group) -> Result<Handle<Self>> {
        if group.size() == 0 { Ok(Handle::new(GROUP_EMPTY.mpich)) } else { Handle::insert(Self(group)) }
    }
}
