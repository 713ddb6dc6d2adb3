//! The environment.

use limpid::window::heap;

use super::prelude::*;
use crate::world::{self, Session};

pub(super) const LEVELS: [Constant; 4] = [THREAD_SINGLE, THREAD_FUNNELED, THREAD_SERIALIZED, THREAD_MULTIPLE];

pub fn init(_argc: Argc, _argv: Argv) -> Result {
    world::start(THREAD_SINGLE)
}

pub fn init_thread(_argc: Argc, _argv: Argv, required: Choice, provided: Out<Constant>) -> Result {
    let level = required.among("required", &LEVELS.map(|level| (level, level)))?;
    world::start(level)?;
    provided.set(level)
}

pub fn finalize(caller: Caller) -> Result {
    world::finish(caller.name())
}

pub fn initialized(flag: Out<bool>) -> Result {
    flag.set(world::session().is_some())
}

pub fn finalized(flag: Out<bool>) -> Result {
    flag.set(world::is_finalized())
}

fn session() -> Result<&'static Session> {
    world::session().map_or_else(|| fail!(ERR_OTHER, "MPI_Init has not been called"), Ok)
}

pub fn query_thread(provided: Out<Constant>) -> Result {
    provided.set(session()?.level)
}

pub fn is_thread_main(flag: Out<bool>) -> Result {
    // SAFETY: it has no precondition.
    flag.set(session()?.main_thread == unsafe { libc::pthread_self() })
}

/// Ends the whole job, whichever communicator is named.
pub fn abort(_comm: Handle<Comm>, errorcode: i32) -> Result {
    world::end_job(errorcode, &format!("the program called MPI_Abort with error code {errorcode}"))
}

pub fn get_version(version: Out<i32>, subversion: Out<i32>) -> Result {
    version.set(3)?;
    subversion.set(1)
}

/// MPICH's ABI is not the standard one, and says so with -1.
pub fn abi_get_version(caller: Caller, abi_major: Out<Constant>, abi_minor: Out<Constant>) -> Result {
    let (major, minor) = if caller.is_standard() { (1, 0) } else { (-1, -1) };
    abi_major.set(Constant::plain(major))?;
    abi_minor.set(Constant::plain(minor))
}

pub fn get_library_version(caller: Caller, version: TextOut, resultlen: Out<u32>) -> Result {
    let text = concat!("Limpid ", env!("CARGO_PKG_VERSION"));
    resultlen.set(version.write_text(MAX_LIBRARY_VERSION_STRING.of(caller) as usize, text.as_bytes())?)
}

pub fn get_processor_name(caller: Caller, name: TextOut, resultlen: Out<u32>) -> Result {
    let system = rustix::system::uname();
    resultlen.set(name.write_text(MAX_PROCESSOR_NAME.of(caller) as usize, system.nodename().to_bytes())?)
}

pub fn wtime() -> f64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only to `now`. libc has found the kernel's fast path already; rustix would search.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    let now = now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64;
    world::running_process().map_or(now, |process| process.time(now)) as i64 as f64 * 1e-9
}

pub fn wtick() -> f64 {
    let tick = rustix::time::clock_getres(rustix::time::ClockId::Monotonic);
    tick.tv_sec as f64 + tick.tv_nsec as f64 * 1e-9
}

pub fn alloc_mem(size: Aint, _info: Option<&Info>, baseptr: AddressOut) -> Result {
    const CACHE_LINE: usize = 64;
    let Ok(size) = usize::try_from(size) else {
        return fail!(ERR_ARG, "size is {size}, but cannot be negative");
    };
    if process().is_ok_and(|process| process.shares_windows())
        && let Some(start) = heap::allocate(size)
    {
        return baseptr.set(start as isize);
    }
    // SAFETY: the size is a multiple of the alignment.
    match unsafe { libc::aligned_alloc(CACHE_LINE, size.max(1).next_multiple_of(CACHE_LINE)) } as isize {
        0 => fail!(ERR_NO_MEM, "size is {size}, and so much cannot be allocated"),
        address => baseptr.set(address),
    }
}

pub fn free_mem(base: RecvBuffer) -> Result {
    // SAFETY: the caller got it from MPI_Alloc_mem.
    unsafe {
        if !heap::free(base.address) {
            libc::free(base.address.cast());
        }
    }
    Ok(())
}

/// Only there for profilers to wrap.
pub fn pcontrol(_level: i32) -> Result {
    Ok(())
}
