//! Windows.

use limpid::pml;
use limpid::window::{Extent as Part, Flavor, Memory, Window};

use super::prelude::*;
use crate::error::raise;

/// The standard's hints and their defaults. They are kept and reported, and only the last changes anything.
const HINTS: [(&str, &str); 7] = [
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("mpi_accumulate_granularity", "0"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
    (NONCONTIGUOUS, "false"),
];
const NONCONTIGUOUS: &str = "alloc_shared_noncontig";

fn bytes(size: Aint) -> Result<usize> {
    if size < 0 { fail!(ERR_SIZE, "size is {size}, but cannot be negative") } else { Ok(size as usize) }
}

fn memory_at(base: RecvBuffer, size: Aint) -> Result<(*mut u8, usize)> {
    if base.address.is_null() && size > 0 {
        return fail!(ERR_BASE, "base is a null pointer, but must hold {size} bytes");
    }
    Ok((base.address, bytes(size)?))
}

fn take_hints(hints: &Info, info: Option<&Info>) {
    for (key, value) in hints.pairs().iter_mut() {
        if let Some(given) = info.and_then(|info| info.get(key)) {
            *value = given;
        }
    }
}

/// Returns the address of this rank's part.
fn create(
    caller: Caller,
    memory: Memory,
    disp_unit: Displacement,
    info: Option<&Info>,
    comm: &Comm,
    win: Out<Handle<Win>>,
) -> Result<isize> {
    win.set(Handle::NULL)?;
    if disp_unit <= 0 {
        return fail!(ERR_DISP, "disp_unit is {disp_unit}, but must be positive");
    }
    // SAFETY: the caller of the MPI function vouches for its memory until MPI_Win_free.
    let inner =
        comm.process.block_on(caller.name(), unsafe { Window::new(comm, memory, disp_unit as usize) })?;
    let own = inner.extent(comm.rank())?;
    let flavor = match inner.flavor {
        Flavor::Created => WIN_FLAVOR_CREATE,
        Flavor::Allocated => WIN_FLAVOR_ALLOCATE,
        Flavor::Shared => WIN_FLAVOR_SHARED,
        Flavor::Dynamic => WIN_FLAVOR_DYNAMIC,
    };
    let attributes =
        [own.size as isize, own.unit as isize, flavor.of(caller) as isize, WIN_UNIFIED.of(caller) as isize];
    let hints = Info::new(HINTS.map(|(key, value)| (key.into(), value.into())).into());
    take_hints(&hints, info);
    win.set(Handle::insert_with(|handle| Win { inner, handle, hints, attributes })?)?;
    Ok(own.address.unwrap_or(0) as isize)
}

pub fn win_create(
    caller: Caller,
    base: RecvBuffer,
    size: Aint,
    disp_unit: Displacement,
    info: Option<&Info>,
    comm: &Comm,
    win: Out<Handle<Win>>,
) -> Result {
    let (base, size) = memory_at(base, size)?;
    create(caller, Memory::Own { base, size }, disp_unit, info, comm, win).map(drop)
}

pub fn win_allocate(
    caller: Caller,
    size: Aint,
    disp_unit: Displacement,
    info: Option<&Info>,
    comm: &Comm,
    baseptr: AddressOut,
    win: Out<Handle<Win>>,
) -> Result {
    baseptr.set(create(caller, Memory::Allocate { size: bytes(size)? }, disp_unit, info, comm, win)?)
}

pub fn win_allocate_shared(
    caller: Caller,
    size: Aint,
    disp_unit: Displacement,
    info: Option<&Info>,
    comm: &Comm,
    baseptr: AddressOut,
    win: Out<Handle<Win>>,
) -> Result {
    let gaps = info.and_then(|info| info.get(NONCONTIGUOUS.as_bytes())).is_some_and(|value| value == b"true");
    baseptr.set(create(caller, Memory::Share { size: bytes(size)?, gaps }, disp_unit, info, comm, win)?)
}

pub fn win_create_dynamic(caller: Caller, info: Option<&Info>, comm: &Comm, win: Out<Handle<Win>>) -> Result {
    create(caller, Memory::Dynamic, 1, info, comm, win).map(drop)
}

/// As in MPI 4.1 it takes any window, and gives a size of zero for a part that cannot be addressed.
pub fn win_shared_query(
    win: &Win,
    rank: Rank,
    size: Out<Aint>,
    disp_unit: Out<Displacement>,
    baseptr: AddressOut,
) -> Result {
    let part = if rank == Rank::NULL {
        let mut parts = (0..win.size() as u32).flat_map(|rank| win.extent(pml::Rank(rank)));
        parts.find(|part| part.size > 0 && part.address.is_some()).map_or(win.extent(pml::Rank(0)), Ok)?
    } else {
        win.extent(rank.into())?
    };
    let Part { address, size: bytes, unit } = part;
    size.set(address.map_or(0, |_| bytes as isize))?;
    disp_unit.set(unit as i64)?;
    baseptr.set(address.unwrap_or(0) as isize)
}

pub fn win_attach(win: &Win, base: RecvBuffer, size: Aint) -> Result {
    let (base, size) = memory_at(base, size)?;
    // SAFETY: the caller of the MPI function vouches for its memory until MPI_Win_detach.
    Ok(unsafe { win.attach(base, size) }?)
}

pub fn win_detach(win: &Win, base: SendBuffer) -> Result {
    Ok(win.detach(base.address)?)
}

pub fn win_free(caller: Caller, win: InOut<Handle<Win>>) -> Result {
    let free = |handle: Handle<Win>| -> Result {
        let window = handle.object("win")?;
        window.ensure_closed()?;
        attribute::delete_all(handle.number())?;
        window.process().block_on(caller.name(), window.free())?;
        details::forget(handle.number())
    };
    win.free_after(|handle| free(handle).map_err(|error| error.owned_by(handle))).map(drop)
}

pub fn win_get_group(win: &Win, group: Out<Handle<Group>>) -> Result {
    group.set(Group::handle_for(win.communicator.group().clone())?)
}

pub fn win_set_info(win: &Win, info: Option<&Info>) -> Result {
    take_hints(&win.hints, info);
    Ok(())
}

pub fn win_get_info(win: &Win, info_used: Out<Handle<Info>>) -> Result {
    info_used.set(Handle::insert(Info::new(win.hints.pairs().clone()))?)
}

pub fn win_set_name(win: &Win, win_name: Text) -> Result {
    // The runtime's copy is for `limpid why`.
    *lock(&win.communicator.name) = win_name.to_string_lossy().into();
    details::set_name(win.handle.number(), win_name)
}

pub fn win_get_name(caller: Caller, win: Option<&Win>, win_name: TextOut, resultlen: Out<u32>) -> Result {
    let (handle, default) = win.map_or((Handle::NULL, "MPI_WIN_NULL"), |win| (win.handle, ""));
    details::get_name(caller, handle.number(), default, win_name, resultlen)
}

pub fn win_create_keyval(
    caller: Caller,
    win_copy_attr_fn: WinCopyAttrFunction,
    win_delete_attr_fn: WinDeleteAttrFunction,
    win_keyval: Out<Constant>,
    extra_state: Attribute,
) -> Result {
    attribute::create_keyval::<Win, false>(
        caller,
        win_copy_attr_fn,
        win_delete_attr_fn,
        win_keyval,
        extra_state,
    )
}

pub fn win_free_keyval(caller: Caller, win_keyval: InOut<i32>) -> Result {
    attribute::free_keyval::<Win>(caller, win_keyval)
}

pub fn win_set_attr(caller: Caller, win: &Win, win_keyval: Choice, attribute_val: Attribute) -> Result {
    attribute::set(caller, win.handle, win_keyval, attribute_val)
}

pub fn win_get_attr(
    caller: Caller,
    win: &Win,
    win_keyval: Choice,
    attribute_val: AttributeOut,
    flag: Out<bool>,
) -> Result {
    let keys = [WIN_SIZE, WIN_DISP_UNIT, WIN_CREATE_FLAVOR, WIN_MODEL];
    let value = match keys.iter().zip(&win.attributes).find(|(key, _)| win_keyval == **key) {
        Some((_, value)) if caller.binding == Binding::Fortran => *value,
        Some((_, value)) => std::ptr::from_ref(value) as isize,
        None if win_keyval == WIN_BASE => win.extent(win.communicator.rank())?.address.unwrap_or(0) as isize,
        None => return attribute::get(caller, win.handle, win_keyval, attribute_val, flag),
    };
    attribute_val.set(value)?;
    flag.set(true)
}

pub fn win_delete_attr(win: &Win, win_keyval: Choice) -> Result {
    attribute::delete(win.handle, win_keyval)
}

pub fn win_create_errhandler(
    caller: Caller,
    win_errhandler_fn: WinErrhandlerFunction,
    errhandler: Out<Handle<Errhandler>>,
) -> Result {
    Errhandler::create::<Win>(caller, win_errhandler_fn, errhandler)
}

pub fn win_set_errhandler(win: &Win, errhandler: Handle<Errhandler>) -> Result {
    Errhandler::set(win.handle, errhandler)
}

pub fn win_get_errhandler(win: &Win, errhandler: Out<Handle<Errhandler>>) -> Result {
    Errhandler::get(win.handle, errhandler)
}

pub fn win_call_errhandler(caller: Caller, win: &Win, errorcode: i32) -> Result {
    raise::<Win>(Error::from_user(errorcode, "the program"), caller, win.handle.encode(caller));
    Ok(())
}
