//! Communicators and groups.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, LazyLock, Mutex};

use limpid::communicator::{self, Communicator};
use limpid::pml::Context;
use limpid::telemetry::lock;

use super::{Handle, object};
use crate::constant::*;
use crate::error::Result;

pub struct Comm {
    pub inner: Arc<Communicator>,
    pub handle: Handle<Self>,
}

object!(Comm, COMM_NULL, ERR_COMM, crate::world::predefined);

/// A request knows only its context, and its errors must reach its communicator's handler.
static BY_CONTEXT: Mutex<BTreeMap<u32, Handle<Comm>>> = Mutex::new(BTreeMap::new());

impl Comm {
    pub fn new(inner: Arc<Communicator>, handle: Handle<Self>) -> Self {
        lock(&BY_CONTEXT).insert(inner.context().0, handle);
        Self { inner, handle }
    }

    pub fn with_context(context: Context) -> Handle<Self> {
        lock(&BY_CONTEXT).get(&context.0).copied().unwrap_or(Handle::NULL)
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
