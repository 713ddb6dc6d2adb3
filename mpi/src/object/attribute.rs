//! Attributes and their keys, for every kind of object that has them.

use std::collections::BTreeMap;
use std::mem::transmute;
use std::sync::{Arc, Mutex, Weak};

use limpid::telemetry::lock;

use super::{Handle, Object, details, spell};
use crate::argument::{Attribute, AttributeOut, Binding, Callback, Caller, Choice, InOut, Out};
use crate::constant::*;
use crate::error::{Error, Result, fail};

struct Keyval {
    number: i32,
    /// The null handle of the kind that it is for.
    kind: i32,
    copy: Callback,
    delete: Callback,
    state: Attribute,
    binding: Binding,
    /// It is of MPI-1, whose values in Fortran are 32 bits wide.
    is_old: bool,
}

impl Drop for Keyval {
    fn drop(&mut self) {
        lock(&KEYVALS).by_number.remove(&self.number);
    }
}

/// The user's hold on a key until it is freed. It then lives on for as long as attributes have it.
type Holds = (Option<Arc<Keyval>>, Weak<Keyval>);

struct Keyvals {
    by_number: BTreeMap<i32, Holds>,
    /// Numbers go round, so that a freed one stays wrong for long.
    next: i32,
}

static KEYVALS: Mutex<Keyvals> = Mutex::new(Keyvals { by_number: BTreeMap::new(), next: NUMBERS.start });
/// No predefined key of either ABI is among them, nor is `MPI_KEYVAL_INVALID`.
const NUMBERS: std::ops::Range<i32> = 0x1000..0x2400_0000;

#[derive(Clone)]
pub struct Cached {
    keyval: Arc<Keyval>,
    /// Shared so that it stays in place, for C to point to.
    value: Arc<Attribute>,
    from_fortran: bool,
}

impl Cached {
    fn new(keyval: Arc<Keyval>, value: Attribute, setter: Binding) -> Self {
        Self { keyval, value: Arc::new(value), from_fortran: setter == Binding::Fortran }
    }

    /// MPI 3.1 §17.2.7: C gets a pointer to what Fortran has set.
    fn value(&self, reader: Binding) -> Attribute {
        if self.from_fortran && reader != Binding::Fortran {
            Arc::as_ptr(&self.value) as isize
        } else {
            *self.value
        }
    }

    fn copy(&self, from: i32) -> Result<Option<Self>> {
        type C = unsafe extern "C" fn(isize, i32, isize, isize, &mut isize, &mut i32) -> i32;
        type Fortran = unsafe extern "C" fn(&i32, &i32, &isize, &isize, &mut isize, &mut i32, &mut i32);
        let Keyval { number, copy, state, binding, is_old, .. } = *self.keyval;
        let (value, mut copied, mut flag, mut code) = (self.value(binding), 0, 0, 0);
        // SAFETY: the user gave a function of the type that the language prescribes.
        unsafe {
            match copy {
                0 => {}
                _ if copy == 1 || copy == MPIR_Dup_fn as *const () as isize => return Ok(Some(self.clone())),
                _ if binding == Binding::Fortran => transmute::<isize, Fortran>(copy)(
                    &from,
                    &number,
                    &state,
                    &value,
                    &mut copied,
                    &mut flag,
                    &mut code,
                ),
                _ => {
                    let from = spell(from, binding);
                    code = transmute::<isize, C>(copy)(from, number, state, value, &mut copied, &mut flag);
                }
            }
        }
        Error::check(code, "an attribute's copy function")?;
        let copied = if is_old && binding == Binding::Fortran { copied as i32 as isize } else { copied };
        Ok((flag != 0).then(|| Self::new(self.keyval.clone(), copied, binding)))
    }

    /// Calls the user, and if that succeeds removes this from `owner`.
    fn delete(&self, owner: i32) -> Result {
        type C = unsafe extern "C" fn(isize, i32, isize, isize) -> i32;
        type Fortran = unsafe extern "C" fn(&i32, &i32, &isize, &isize, &mut i32);
        let Keyval { number, delete, state, binding, .. } = *self.keyval;
        let (value, mut code) = (self.value(binding), 0);
        // SAFETY: the user gave a function of the type that the language prescribes.
        unsafe {
            match binding {
                _ if delete == 0 => {}
                Binding::Fortran => {
                    transmute::<isize, Fortran>(delete)(&owner, &number, &value, &state, &mut code)
                }
                _ => code = transmute::<isize, C>(delete)(spell(owner, binding), number, value, state),
            }
        }
        Error::check(code, "an attribute's delete function")?;
        details::with(owner, |details| details.attributes.retain(|each| each.keyval.number != number));
        Ok(())
    }
}

/// `MPI_DUP_FN` in MPICH's ABI. In the standard one it is the number 1.
#[unsafe(no_mangle)]
extern "C" fn MPIR_Dup_fn(_: i32, _: i32, _: isize, value: isize, copied: &mut isize, flag: &mut i32) -> i32 {
    (*copied, *flag) = (value, 1);
    0
}

pub fn create_keyval<K: Object, const IS_OLD: bool>(
    caller: Caller,
    copy: Callback,
    delete: Callback,
    keyval: Out<Constant>,
    state: Attribute,
) -> Result {
    let mut keyvals = lock(&KEYVALS);
    let Keyvals { by_number, next } = &mut *keyvals;
    let mut numbers = (*next..NUMBERS.end).chain(NUMBERS);
    let number = numbers.find(|number| !by_number.contains_key(number)).expect("memory runs out first");
    *next = number + 1;
    let created =
        Keyval { number, kind: K::NULL.mpich, copy, delete, state, binding: caller.binding, is_old: IS_OLD };
    let created = Arc::new(created);
    by_number.insert(number, (Some(created.clone()), Arc::downgrade(&created)));
    keyval.set(Constant::plain(number))
}

pub fn free_keyval<K: Object>(caller: Caller, keyval: InOut<i32>) -> Result {
    // This outlasts the lock, which dropping the last hold takes again.
    let freed = known::<K>(keyval.get()?)?;
    lock(&KEYVALS).by_number.entry(freed.number).and_modify(|holds| holds.0 = None);
    keyval.set(KEYVAL_INVALID.of(caller))
}

fn known<K: Object>(number: i32) -> Result<Arc<Keyval>> {
    let keyval = lock(&KEYVALS).by_number.get(&number).and_then(|holds| holds.1.upgrade());
    match keyval {
        Some(keyval) if keyval.kind == K::NULL.mpich => Ok(keyval),
        Some(_) => fail!(ERR_KEYVAL, "keyval {number} is for another kind of object"),
        None => fail!(ERR_KEYVAL, "keyval is {number}, which is predefined, freed or was never made"),
    }
}

fn find<K: Object>(owner: Handle<K>, keyval: Choice) -> Result<Option<Cached>> {
    let has_key = |cached: &&Cached| cached.keyval.number == keyval.value;
    match details::with(owner.number(), |details| details.attributes.iter().find(has_key).cloned()) {
        None => known::<K>(keyval.value).map(|_| None),
        found => Ok(found),
    }
}

pub fn set<K: Object>(caller: Caller, owner: Handle<K>, keyval: Choice, value: Attribute) -> Result {
    let cached = Cached::new(known::<K>(keyval.value)?, value, caller.binding);
    delete(owner, keyval)?;
    details::with(owner.number(), |details| details.attributes.push(cached));
    Ok(())
}

pub fn get<K: Object>(
    caller: Caller,
    owner: Handle<K>,
    keyval: Choice,
    value: AttributeOut,
    flag: Out<bool>,
) -> Result {
    let found = find(owner, keyval)?;
    flag.set(found.is_some())?;
    found.map_or(Ok(()), |cached| value.set(cached.value(caller.binding)))
}

pub fn delete<K: Object>(owner: Handle<K>, keyval: Choice) -> Result {
    find(owner, keyval)?.map_or(Ok(()), |cached| cached.delete(owner.number()))
}

/// Newest first, as `MPI_Finalize` must for `MPI_COMM_SELF`.
pub fn delete_all(owner: i32) -> Result {
    while let Some(cached) = details::with(owner, |details| details.attributes.last().cloned()) {
        cached.delete(owner)?;
    }
    Ok(())
}

/// Gives a new duplicate the attributes whose callbacks say so. If one fails, the duplicate is freed.
pub fn copy_all<K: Object>(from: Handle<K>, to: Handle<K>) -> Result {
    for cached in details::with(from.number(), |details| details.attributes.clone()) {
        match cached.copy(from.number()) {
            Ok(copy) => details::with(to.number(), |details| details.attributes.extend(copy)),
            Err(error) => {
                // The first error is the one to report.
                let _ = delete_all(to.number());
                details::discard(to.number());
                to.remove();
                return Err(error);
            }
        }
    }
    Ok(())
}
