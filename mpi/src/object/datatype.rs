//! Datatypes.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use limpid::pml::datatype::{self as inner, Constructor};
use limpid::telemetry::lock;

use super::{Handle, object};
use crate::constant::{self, DATATYPE_NULL, ERR_TYPE};
use crate::error::Result;

#[repr(align(32))]
pub struct Datatype {
    pub inner: inner::Datatype,
    pub handle: Handle<Self>,
    width: AtomicU32,
    /// Whether a `_c` constructor made it.
    pub large: bool,
    committed: AtomicBool,
}

/// MPICH's predefined handles differ in their low seven bits, except for its padded pairs.
#[inline(always)]
const fn place(number: i32) -> usize {
    (number as usize % 128 + (number < 0) as usize * 0x70) % 128
}

macro_rules! predefined {
    ($($name:ident)*) => {{
        let mut table = [const { Datatype::named(0, inner::Predefined::Byte) }; 128];
        // An unused place holds a number that leads elsewhere, and so matches nothing.
        table[0].handle = Handle::new(1);
        $(
            // Nothing can be dropped at compile time.
            let (number, datatype) = (constant::$name.mpich, const { &inner::Datatype::$name });
            let named = Datatype::named(number, datatype.as_predefined().unwrap());
            std::mem::forget(std::mem::replace(&mut table[place(number)], named));
        )*
        table
    }};
}

static PREDEFINED: [Datatype; 128] = predefined! {
    CHAR SIGNED_CHAR UNSIGNED_CHAR BYTE PACKED WCHAR SHORT UNSIGNED_SHORT INT UNSIGNED LONG UNSIGNED_LONG
    LONG_LONG_INT UNSIGNED_LONG_LONG FLOAT DOUBLE LONG_DOUBLE INT8_T INT16_T INT32_T INT64_T UINT8_T UINT16_T
    UINT32_T UINT64_T AINT OFFSET COUNT C_BOOL C_FLOAT_COMPLEX C_DOUBLE_COMPLEX C_LONG_DOUBLE_COMPLEX CXX_BOOL
    CXX_FLOAT_COMPLEX CXX_DOUBLE_COMPLEX CXX_LONG_DOUBLE_COMPLEX FLOAT_INT DOUBLE_INT LONG_INT SHORT_INT TWO_INT
    LONG_DOUBLE_INT CHARACTER LOGICAL LOGICAL1 LOGICAL2 LOGICAL4 LOGICAL8 INTEGER INTEGER1 INTEGER2 INTEGER4
    INTEGER8 INTEGER16 REAL REAL4 REAL8 REAL16 DOUBLE_PRECISION COMPLEX COMPLEX8 COMPLEX16 COMPLEX32
    DOUBLE_COMPLEX TWO_INTEGER TWO_REAL TWO_DOUBLE_PRECISION LB UB C_FLOAT16
};

#[inline(always)]
fn predefined(number: i32) -> Option<&'static Datatype> {
    let find = |place: usize| Some(&PREDEFINED[place]).filter(|datatype| datatype.handle.number() == number);
    find(number as usize % 128).or_else(|| find(place(number)))
}

object!(Datatype, DATATYPE_NULL, ERR_TYPE, predefined);

/// The `MPI_Type_create_f90_*` types made so far, which count as predefined.
static PARAMETERISED: Mutex<Vec<&Datatype>> = Mutex::new(Vec::new());

impl Datatype {
    const fn named(number: i32, which: inner::Predefined) -> Self {
        Self {
            inner: inner::Datatype::predefined(which),
            handle: Handle::new(number),
            width: AtomicU32::new(if which.members().is_some() { 0 } else { which.size() as u32 }),
            large: false,
            committed: AtomicBool::new(true),
        }
    }

    /// A handle for `inner`, which is a new one unless the type is predefined.
    pub fn handle_for(inner: inner::Datatype, large: bool) -> Result<Handle<Self>> {
        if inner.as_predefined().is_some() {
            let named = PREDEFINED
                .iter()
                .find(|each| each.inner == inner && predefined(each.handle.number()).is_some());
            return Ok(named.map_or(Handle::NULL, |named| named.handle));
        }
        let key = parameters(&inner);
        let committed = AtomicBool::new(key.is_some());
        let mut made = key.map(|_| lock(&PARAMETERISED));
        if let Some(old) = made.iter().flat_map(|made| made.iter()).find(|old| parameters(&old.inner) == key)
        {
            return Ok(old.handle);
        }
        let handle = Handle::insert_with(|handle| Self { inner, handle, width: 0.into(), large, committed })?;
        made.iter_mut().for_each(|made| made.extend(handle.find()));
        Ok(handle)
    }

    pub fn is_parameterised(&self) -> bool {
        parameters(&self.inner).is_some()
    }

    /// The size of a committed type that has no gaps, and otherwise zero.
    #[inline(always)]
    pub fn width(&self) -> u32 {
        self.width.load(Ordering::Relaxed)
    }

    pub fn is_committed(&self) -> bool {
        self.committed.load(Ordering::Relaxed)
    }

    pub fn commit(&self) {
        self.committed.store(true, Ordering::Relaxed);
        if self.inner.is_dense() {
            self.width.store(self.inner.size().try_into().unwrap_or(0), Ordering::Relaxed);
        }
    }
}

impl Handle<Datatype> {
    /// The type of a message's `count` elements. As in MPICH, the null handle will do for none.
    #[inline(always)]
    pub fn of(self, count: usize, name: &'static str) -> Result<&'static Datatype> {
        match self.find() {
            Some(datatype) => Ok(datatype),
            None if count == 0 && self == Self::NULL => Ok(&PREDEFINED[place(constant::BYTE.mpich)]),
            None => self.object(name),
        }
    }
}

fn parameters(datatype: &inner::Datatype) -> Option<(u8, Option<u32>, Option<u32>)> {
    match *datatype.constructor()? {
        Constructor::F90Real { precision, range } => Some((0, precision, range)),
        Constructor::F90Complex { precision, range } => Some((1, precision, range)),
        Constructor::F90Integer { range } => Some((2, None, Some(range))),
        _ => None,
    }
}
