//! The process's one membership of a job, from `MPI_Init` to `MPI_Finalize`.

use std::cell::UnsafeCell;
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use limpid::exclusive::Threads;
use limpid::process::Process;
use limpid::start::Member;
use limpid::wireup::exit_status;

use crate::constant::*;
use crate::error::{Result, fail};
use crate::object::{Comm, Handle, Object, details, set_threaded};

pub struct Session {
    member: Member,
    pub level: Constant,
    pub main_thread: libc::pthread_t,
}

impl Session {
    /// Unlike [`process`], it is still there after `MPI_Finalize`.
    pub fn process(&self) -> &Process {
        &self.member.process
    }
}

static SESSION: OnceLock<Session> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);

/// What hot calls need. Finding it there shows at the same time that MPI is running.
struct Running(UnsafeCell<Option<(&'static Process, [Comm; 2])>>);

// SAFETY: only `MPI_Init` and `MPI_Finalize` write it, and no call that reads it may overlap them.
unsafe impl Sync for Running {}

static RUNNING: Running = Running(UnsafeCell::new(None));

#[inline(always)]
fn running() -> Option<&'static (&'static Process, [Comm; 2])> {
    // SAFETY: see `Sync`.
    unsafe { (*RUNNING.0.get()).as_ref() }
}

/// `MPI_COMM_WORLD` or `MPI_COMM_SELF`.
#[inline(always)]
pub fn predefined(number: i32) -> Option<&'static Comm> {
    let (_, [world, own]) = running()?;
    if number == COMM_WORLD.mpich {
        return Some(world);
    }
    std::hint::cold_path();
    (number == COMM_SELF.mpich).then_some(own)
}

#[inline(always)]
pub fn process() -> Result<&'static Process> {
    match running() {
        Some(running) => Ok(running.0),
        None => fail!(ERR_OTHER, "{}", why_not_running().unwrap_or_default()),
    }
}

#[inline(always)]
pub fn running_process() -> Option<&'static Process> {
    running().map(|running| running.0)
}

pub fn why_not_running() -> Option<&'static str> {
    match session() {
        None => Some("MPI_Init has not been called"),
        Some(_) => is_finalized().then_some("MPI_Finalize has been called"),
    }
}

pub fn session() -> Option<&'static Session> {
    SESSION.get()
}

pub fn is_finalized() -> bool {
    FINALIZED.load(Ordering::Acquire)
}

pub fn start(level: Constant) -> Result {
    if session().is_some() {
        return fail!(ERR_OTHER, "MPI can be initialised only once in a process");
    }
    if let Some(other) = crate::other_mpi::find() {
        return fail!(
            ERR_OTHER,
            "another MPI, {other:?}, is loaded beside Limpid, and calls could go to either; start the \
             program with `limpid run` or `limpid exec`, or link it with Limpid's mpicc"
        );
    }
    // A C or Fortran program cannot have a `tracing` subscriber of its own in this library.
    limpid::allow_tracing();
    let threads = if level == THREAD_MULTIPLE { Threads::Multiple } else { Threads::OneAtATime };
    let written = crate::tool::control::written();
    // SAFETY: below MPI_THREAD_MULTIPLE the program promises that its calls do not overlap.
    let (member, main_thread) = unsafe { (Member::join(threads, &written)?, libc::pthread_self()) };
    let member = &SESSION.get_or_init(|| Session { member, level, main_thread }).member;
    let comms = [(&member.world, COMM_WORLD), (&member.own, COMM_SELF)];
    let comms = comms.map(|(inner, handle)| Comm::new(inner.clone(), Handle::new(handle.mpich)));
    // SAFETY: see `Sync`.
    unsafe { *RUNNING.0.get() = Some((&member.process, comms)) };
    set_threaded(threads == Threads::Multiple);
    Ok(())
}

pub fn finish(call: &'static str) -> Result {
    process()?;
    crate::object::attribute::delete_all(COMM_SELF.mpich)?;
    crate::object::attribute::delete_all(COMM_WORLD.mpich)?;
    // A call on one of these would otherwise wait for ranks that have gone.
    Comm::table().clear();
    session().map_or(Ok(()), |session| session.member.leave(call))?;
    details::forget(COMM_SELF.mpich)?;
    details::forget(COMM_WORLD.mpich)?;
    set_threaded(true);
    // SAFETY: see `Sync`.
    unsafe { *RUNNING.0.get() = None };
    FINALIZED.store(true, Ordering::Release);
    Ok(())
}

pub fn end_job(code: i32, message: &str) -> ! {
    // SAFETY: a null pointer stands for every stream. What the program printed last often says why.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    if let Ok(process) = process() {
        process.abort(code, message);
    }
    let _ = std::io::stderr().write_all(format!("limpid: {message}\n").as_bytes());
    std::process::exit(exit_status(code).into())
}
