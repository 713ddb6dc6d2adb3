//! What a program hangs on communicators, datatypes and windows: a name, attributes and an error
//! handler. They are kept by handle, away from the objects that every message looks at.

use std::collections::BTreeMap;
use std::sync::Mutex;

use limpid::telemetry::lock;

use super::HeldErrhandler;
use super::attribute::Cached;
use crate::argument::{Caller, Out, Text, TextOut};
use crate::constant::MAX_OBJECT_NAME;
use crate::error::Result;

#[derive(Default)]
pub struct Details {
    pub name: Option<Vec<u8>>,
    /// In the order in which they were set.
    pub attributes: Vec<Cached>,
    /// Absent, errors are fatal.
    pub errhandler: Option<HeldErrhandler>,
}

static DETAILS: Mutex<BTreeMap<i32, Details>> = Mutex::new(BTreeMap::new());

/// `visit` runs under a lock, and must not call the user.
pub fn with<T>(handle: i32, visit: impl FnOnce(&mut Details) -> T) -> T {
    visit(lock(&DETAILS).entry(handle).or_default())
}

pub fn errhandler(handle: i32) -> Option<HeldErrhandler> {
    with(handle, |details| details.errhandler.clone())
}

/// Deletes the attributes of an object that is being freed and, if their callbacks agree, the rest.
pub fn forget(handle: i32) -> Result {
    super::attribute::delete_all(handle).map(|()| discard(handle))
}

pub fn discard(handle: i32) {
    lock(&DETAILS).remove(&handle);
}

pub fn set_name(handle: i32, name: Text) -> Result {
    with(handle, |details| details.name = Some(name.to_bytes().trim_ascii_end().into()));
    Ok(())
}

pub fn get_name(caller: Caller, handle: i32, default: &str, name: TextOut, resultlen: Out<u32>) -> Result {
    let text = with(handle, |details| details.name.clone()).unwrap_or_else(|| default.into());
    resultlen.set(name.write_text(MAX_OBJECT_NAME.of(caller) as usize, &text)?)
}
