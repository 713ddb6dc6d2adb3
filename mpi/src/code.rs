//! Error codes, and the classes and texts that they stand for.

use std::sync::{Mutex, MutexGuard};

use limpid::telemetry::lock;

use crate::argument::Caller;
use crate::constant::*;
use crate::error::{Result, fail};

pub fn meaning(class: i32, caller: Caller) -> Option<&'static str> {
    ERROR_CLASSES.iter().find(|each| each.0.of(caller) == class).map(|each| each.1)
}

/// A code is a class in its low bits, and above them the place of its message. The standard ABI
/// allows 14 bits in all.
const CLASS_BITS: u32 = 7;
const RECENT: usize = 127;

/// What codes mean.
pub struct Codes {
    recent: Vec<(i32, String)>,
    next: usize,
    /// The user's, from just after `MPI_ERR_LASTCODE`: the class and the text of each.
    added: Vec<(i32, Vec<u8>)>,
}

pub fn codes() -> MutexGuard<'static, Codes> {
    static CODES: Mutex<Codes> = Mutex::new(Codes { recent: Vec::new(), next: 0, added: Vec::new() });
    lock(&CODES)
}

impl Codes {
    pub fn remember(&mut self, class: i32, message: String) -> i32 {
        let code = class | (self.next as i32 + 1) << CLASS_BITS;
        self.recent.resize(RECENT, (0, String::new()));
        self.recent[self.next] = (code, message);
        self.next = (self.next + 1) % RECENT;
        code
    }

    pub fn last(&self, caller: Caller) -> i32 {
        ERR_LASTCODE.of(caller) + self.added.len() as i32
    }

    /// A new code of `class`, or else a new class.
    pub fn add(&mut self, class: Option<i32>, caller: Caller) -> i32 {
        let code = self.last(caller) + 1;
        self.added.push((class.unwrap_or(code), Vec::new()));
        code
    }

    pub fn added(&mut self, code: i32, caller: Caller) -> Option<&mut (i32, Vec<u8>)> {
        self.added.get_mut(usize::try_from(code.checked_sub(ERR_LASTCODE.of(caller) + 1)?).ok()?)
    }

    /// The class and the text of `code`.
    pub fn explain(&mut self, code: i32, caller: Caller) -> Result<(i32, Vec<u8>)> {
        if let Some(added) = self.added(code, caller) {
            return Ok(added.clone());
        }
        if code == ERR_LASTCODE.of(caller) {
            return Ok((code, b"the last predefined error code".into()));
        }
        let class = if meaning(code, caller).is_some() { code } else { code & ((1 << CLASS_BITS) - 1) };
        let recent = self.recent.iter().find(|each| each.0 == code && code != 0).map(|each| &*each.1);
        match recent.or(meaning(class, caller)) {
            Some(text) if (0..=RECENT as i32).contains(&(code >> CLASS_BITS)) => Ok((class, text.into())),
            _ => fail!(ERR_ARG, "errorcode is {code}, which no call has returned"),
        }
    }
}
