//! Parameters as control variables.

use std::sync::Mutex;
use std::time::Duration;

use limpid::parameters::{self, Kind, Parameter, Value};
use limpid::telemetry::lock;

use super::refuse;
use crate::argument::Address;
use crate::constant::*;
use crate::error::Result;
use crate::world;

/// The room for a text, with its terminator.
const TEXT_ROOM: usize = 4096;

/// What tools have written, as `--param` would give it.
static WRITTEN: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());

pub fn written() -> Vec<(String, String)> {
    lock(&WRITTEN).clone()
}

/// The datatype and count of a parameter's value.
pub fn shape(parameter: &Parameter) -> (Predefined, usize) {
    match parameter.kind {
        Kind::Count(_) | Kind::Size(_) => (UNSIGNED_LONG, 1),
        Kind::Time(_) => (DOUBLE, 1),
        Kind::Flag => (INT, 1),
        Kind::Text | Kind::Folder | Kind::Choice(_) | Kind::List => (CHAR, TEXT_ROOM),
    }
}

/// Gives the value in force, or before `MPI_Init` the one that it would take.
pub fn read(parameter: &Parameter, into: Address) -> Result {
    let set = match world::session() {
        Some(session) => session.process().values.0.get(&parameter.name).cloned(),
        None => {
            let mut resolved = parameters::resolve(&written()).or_else(|_| refuse(T_ERR_INVALID))?;
            resolved.values.0.remove(&parameter.name)
        }
    };
    match set.as_ref().unwrap_or(&parameter.default) {
        Value::Number(number) => into.store(*number),
        Value::Time(time) => into.store(time.as_secs_f64()),
        Value::Flag(flag) => into.store(i32::from(*flag)),
        text => into.store_text::<TEXT_ROOM>(&parameters::show(&parameter.kind, text)),
    }
}

/// Parameters are read once, by `MPI_Init`.
pub fn write(parameter: &Parameter, from: Address) -> Result {
    if world::session().is_some() {
        return refuse(T_ERR_CVAR_SET_NEVER);
    }
    let value = match parameter.kind {
        Kind::Count(_) | Kind::Size(_) => Value::Number(from.load()?),
        Kind::Time(_) => {
            Value::Time(Duration::try_from_secs_f64(from.load()?).or_else(|_| refuse(T_ERR_INVALID))?)
        }
        Kind::Flag => Value::Flag(from.load::<i32>()? != 0),
        Kind::Text | Kind::Folder | Kind::Choice(_) | Kind::List => Value::Text(from.load_text()?),
    };
    let text = parameters::show(&parameter.kind, &value);
    if text.len() >= TEXT_ROOM || parameters::parse(&parameter.kind, &text).is_err() {
        return refuse(T_ERR_INVALID);
    }
    let mut written = lock(&WRITTEN);
    written.retain(|(name, _)| *name != parameter.name);
    written.push((parameter.name.clone(), text));
    Ok(())
}
