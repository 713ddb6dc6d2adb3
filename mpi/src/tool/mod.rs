//! The state behind `MPI_T`, which outlives `MPI_Finalize` and may precede `MPI_Init`.
//!
//! It reads only the parameters and the rank's page, so a tool's own thread may call it at any time.

pub mod control;
pub mod performance;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use limpid::parameters::Parameter;
use limpid::telemetry::lock;

use crate::constant::*;
use crate::error::{Error, Result, fail};
use performance::{Variable, Watch};

/// Handles and sessions are numbers that are never used twice.
pub type ToolEnum = isize;
pub type CvarHandle = isize;
pub type PvarHandle = isize;
pub type PvarSession = isize;

pub struct Tools {
    /// Calls of `MPI_T_init_thread` that no `MPI_T_finalize` has matched.
    users: usize,
    last_handle: isize,
    pub controls: Vec<Parameter>,
    /// Only grows, since tools keep indices.
    pub variables: Vec<Variable>,
    pub control_handles: BTreeMap<CvarHandle, usize>,
    pub sessions: BTreeMap<PvarSession, BTreeMap<PvarHandle, Watch>>,
}

static TOOLS: Mutex<Tools> = Mutex::new(Tools {
    users: 0,
    last_handle: T_PVAR_ALL_HANDLES as isize,
    controls: Vec::new(),
    variables: Vec::new(),
    control_handles: BTreeMap::new(),
    sessions: BTreeMap::new(),
});

pub fn enter() {
    let mut tools = lock(&TOOLS);
    tools.users += 1;
    if tools.controls.is_empty() {
        tools.controls = limpid::parameters::declared();
        tools.variables = Variable::sums().collect();
    }
}

pub fn tools() -> Result<MutexGuard<'static, Tools>> {
    match lock(&TOOLS) {
        tools if tools.users > 0 => Ok(tools),
        _ => refuse(T_ERR_NOT_INITIALIZED),
    }
}

/// `MPI_T` has no error handlers and no messages, only classes.
pub fn refuse<T>(class: Constant) -> Result<T> {
    fail!(class, "")
}

/// What a call returns for `error`, which may be about an argument that every kind of call can have.
pub fn code(error: Error, caller: crate::argument::Caller) -> i32 {
    let class = error.class(caller);
    if [ERR_ARG, ERR_COUNT].iter().any(|each| each.of(caller) == class) {
        T_ERR_INVALID.of(caller)
    } else {
        class
    }
}

impl Tools {
    pub fn leave(&mut self) {
        self.users -= 1;
        if self.users == 0 {
            self.control_handles.clear();
            self.sessions.clear();
        }
    }

    pub fn new_handle(&mut self) -> isize {
        self.last_handle += 1;
        self.last_handle
    }
}

/// The element of `list` at a tool's `index`.
pub fn at<T>(list: &[T], index: i32) -> Result<&T> {
    list.get(index as usize).map_or_else(|| refuse(T_ERR_INVALID_INDEX), Ok)
}

/// The place in `list` of the element that a tool has named.
pub fn index_of<T>(list: &[T], is_named: impl Fn(&T) -> bool) -> Result<u32> {
    list.iter().position(is_named).map_or_else(|| refuse(T_ERR_INVALID_NAME), |index| Ok(index as u32))
}
