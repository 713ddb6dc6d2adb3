//! Wire-up through the site's PMIx library, for `prterun` and `srun --mpi=pmix`.
//!
//! The library is loaded at run time, so Limpid builds and runs without it. The layouts and numbers here are
//! those of the PMIx standard's ABI.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::{null, null_mut};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use super::{Error, Launcher, Place, Wireup};

const LIBRARY: &str = "libpmix.so.2";

const RANK_WILDCARD: u32 = u32::MAX - 1;
const SCOPE_GLOBAL: u8 = 3;
const BOOL: u16 = 1;
const UINT32: u16 = 14;
const BYTE_OBJECT: u16 = 27;
/// `PMIX_ERR_NOT_FOUND`, and the two codes that older versions give for the same.
const NOT_FOUND: [c_int; 3] = [-46, -17, -30];

/// `pmix_proc_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Proc {
    namespace: [u8; 256],
    rank: u32,
}

/// `pmix_value_t`.
#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
union Data {
    flag: bool,
    number: u32,
    bytes: Bytes,
    largest: [usize; 3],
}

/// `pmix_byte_object_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Bytes {
    start: *mut u8,
    length: usize,
}

/// `pmix_info_t`.
#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

impl Info {
    fn yes(attribute: &str) -> Self {
        let (mut key, mut data) = ([0; 512], Data { largest: [0; 3] });
        key[..attribute.len()].copy_from_slice(attribute.as_bytes());
        data.flag = true;
        Self { key, flags: 0, value: Value { kind: BOOL, data } }
    }
}

/// What a get can yield, copied out of the library's memory.
enum Found {
    Number(u32),
    Bytes(Vec<u8>),
    Nothing,
}

macro_rules! functions {
    ($($field:ident = $symbol:literal: fn($($argument:ty),*) -> $result:ty;)*) => {
        struct Functions {
            $($field: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl Functions {
            fn load() -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are the standard's, and the library is never unloaded.
                unsafe {
                    // Its plug-ins look for its symbols in the global scope.
                    let library = std::mem::ManuallyDrop::new(Library::open(Some(LIBRARY), RTLD_NOW | RTLD_GLOBAL)?);
                    Ok(Self { $($field: *library.get($symbol)?,)* })
                }
            }
        }
    };
}

functions! {
    init = "PMIx_Init": fn(*mut Proc, *mut Info, usize) -> c_int;
    put = "PMIx_Put": fn(u8, *const c_char, *mut Value) -> c_int;
    commit = "PMIx_Commit": fn() -> c_int;
    fence = "PMIx_Fence": fn(*const Proc, usize, *const Info, usize) -> c_int;
    get = "PMIx_Get": fn(*const Proc, *const c_char, *const Info, usize, *mut *mut Value) -> c_int;
    abort = "PMIx_Abort": fn(c_int, *const c_char, *mut Proc, usize) -> c_int;
    finalize = "PMIx_Finalize": fn(*const Info, usize) -> c_int;
    explain = "PMIx_Error_string": fn(c_int) -> *const c_char;
}

struct Client {
    call: Functions,
    me: Proc,
}

pub(super) fn join() -> Result<Wireup, Error> {
    let call = Functions::load().map_err(|error| {
        let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        Error::Launch(format!(
            "the launcher offers only PMIx, and {LIBRARY} cannot be loaded: {cause}. \
             Add its folder to LD_LIBRARY_PATH, or use `srun --mpi=pmi2`"
        ))
    })?;
    let mut client = Client { call, me: Proc { namespace: [0; 256], rank: 0 } };
    // SAFETY: `me` is writable, and no attributes are given.
    let status =
        limpid_btl::with_signals_blocked(|| unsafe { (client.call.init)(&mut client.me, null_mut(), 0) });
    client.check("PMIx_Init", status)?;
    let rank = client.me.rank;
    let size = client.number(RANK_WILDCARD, c"pmix.job.size")?.filter(|&size| rank < size);
    let size =
        size.ok_or_else(|| Error::Launch("the launcher's PMIx server does not give the job's size".into()))?;
    let step = CStr::from_bytes_until_nul(&client.me.namespace).unwrap_or_default().to_string_lossy().into();
    Ok(Wireup::new(Place { rank, size, step }, client))
}

impl Client {
    fn check(&self, request: &str, status: c_int) -> Result<(), Error> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the library gives a static string for any status.
        let reply = unsafe { CStr::from_ptr((self.call.explain)(status)) }.to_string_lossy().into();
        Err(Error::Reply { request: request.to_owned(), reply })
    }

    fn find(&self, rank: u32, key: &CStr) -> Result<Found, Error> {
        // Every fence collects the data, so what the local server lacks does not exist. Asking further would wait.
        let (owner, at_once, mut value) = (Proc { rank, ..self.me }, Info::yes("pmix.immediate"), null_mut());
        // SAFETY: every pointer is valid for the call.
        let status = unsafe { (self.call.get)(&owner, key.as_ptr(), &at_once, 1, &mut value) };
        if NOT_FOUND.contains(&status) {
            return Ok(Found::Nothing);
        }
        self.check("PMIx_Get", status)?;
        // SAFETY: the value and its bytes come from `malloc` and are now ours; `kind` says which field is set.
        unsafe {
            let found = match value.as_ref() {
                Some(Value { kind: UINT32, data }) => Found::Number(data.number),
                Some(Value { kind: BYTE_OBJECT, data }) if !data.bytes.start.is_null() => {
                    let bytes = std::slice::from_raw_parts(data.bytes.start, data.bytes.length).to_vec();
                    libc::free(data.bytes.start.cast());
                    Found::Bytes(bytes)
                }
                Some(Value { kind: BYTE_OBJECT, .. }) => Found::Bytes(Vec::new()),
                _ => Found::Nothing,
            };
            libc::free(value.cast());
            Ok(found)
        }
    }

    fn number(&self, rank: u32, key: &CStr) -> Result<Option<u32>, Error> {
        Ok(if let Found::Number(number) = self.find(rank, key)? { Some(number) } else { None })
    }
}

fn qualified(key: &str) -> CString {
    CString::new(format!("limpid.{key}")).unwrap_or_default()
}

impl Launcher for Client {
    fn put(&self, key: &str, value: &[u8]) -> Result<(), Error> {
        let bytes = Bytes { start: value.as_ptr().cast_mut(), length: value.len() };
        let mut value = Value { kind: BYTE_OBJECT, data: Data { bytes } };
        // SAFETY: the library only copies the key and the bytes.
        self.check("PMIx_Put", unsafe { (self.call.put)(SCOPE_GLOBAL, qualified(key).as_ptr(), &mut value) })
    }

    fn fence(&self) -> Result<(), Error> {
        // SAFETY: it takes no argument.
        self.check("PMIx_Commit", unsafe { (self.call.commit)() })?;
        // SAFETY: no processes named means the whole job, and there is one attribute.
        self.check("PMIx_Fence", unsafe { (self.call.fence)(null(), 0, &Info::yes("pmix.collect"), 1) })
    }

    fn get(&self, rank: u32, key: &str) -> Result<Option<Vec<u8>>, Error> {
        Ok(if let Found::Bytes(bytes) = self.find(rank, &qualified(key))? { Some(bytes) } else { None })
    }

    fn appnum(&self) -> Result<Option<u32>, Error> {
        self.number(self.me.rank, c"pmix.appnum")
    }

    fn universe_size(&self) -> Result<Option<u32>, Error> {
        self.number(RANK_WILDCARD, c"pmix.univ.size")
    }

    fn abort(&self, status: u8) {
        // SAFETY: no processes named means the whole job.
        unsafe { (self.call.abort)(status.into(), c"aborted".as_ptr(), null_mut(), 0) };
    }

    fn finalize(&self) -> Result<(), Error> {
        // SAFETY: no attributes are given.
        self.check("PMIx_Finalize", unsafe { (self.call.finalize)(null(), 0) })
    }
}
