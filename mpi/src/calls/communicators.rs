//! Communicators.

use std::sync::Arc;

use limpid::communicator::Communicator;
use limpid::pml;

use super::groups::likeness;
use super::prelude::*;

pub fn comm_rank(comm: &Comm, rank: Out<u32>) -> Result {
    rank.set(comm.rank().0)
}

pub fn comm_size(comm: &Comm, size: Out<u32>) -> Result {
    size.set(comm.size() as u32)
}

pub fn comm_group(comm: &Comm, group: Out<Handle<Group>>) -> Result {
    group.set(Group::handle_for(comm.group().clone())?)
}

pub fn comm_compare(comm1: &Comm, comm2: &Comm, result: Out<Constant>) -> Result {
    result.set(likeness(comm1.compare(comm2)))
}

/// A handle for what was made from `parent`, whose error handler it inherits.
fn adopt(parent: &Comm, made: Option<Arc<Communicator>>) -> Result<Handle<Comm>> {
    let Some(made) = made else { return Ok(Handle::NULL) };
    let handle = Handle::insert_with(|handle| Comm::new(made, handle))?;
    let inherited = details::errhandler(parent.handle.number());
    details::with(handle.number(), |details| details.errhandler = inherited);
    Ok(handle)
}

/// Waits for `making`, which may give a communicator or an optional one.
pub(super) fn create<T: Into<Option<Arc<Communicator>>>>(
    caller: Caller,
    parent: &Comm,
    making: impl Future<Output = limpid::Result<T>>,
) -> Result<Handle<Comm>> {
    adopt(parent, parent.process.block_on(caller.name(), making)?.into())
}

pub fn comm_dup(caller: Caller, comm: &Comm, newcomm: Out<Handle<Comm>>) -> Result {
    newcomm.set(Handle::NULL)?;
    let copy = create(caller, comm, comm.duplicate())?;
    attribute::copy_all(comm.handle, copy)?;
    newcomm.set(copy)
}

pub fn comm_dup_with_info(
    caller: Caller,
    comm: &Comm,
    _info: Option<&Info>,
    newcomm: Out<Handle<Comm>>,
) -> Result {
    comm_dup(caller, comm, newcomm)
}

pub fn comm_idup(comm: &Comm, newcomm: Out<Handle<Comm>>, request: Out<Handle<Request>>) -> Result {
    newcomm.set(Handle::NULL).and(request.set(Handle::NULL))?;
    let (copy, started) = comm.start_duplicate()?;
    let copy = adopt(comm, Some(copy)).and_then(|copy| attribute::copy_all(comm.handle, copy).map(|()| copy));
    // The other ranks still need this one's part.
    let copy = copy.inspect_err(|_| _ = comm.process.free(started))?;
    request.set(comm.own(started).into())?;
    newcomm.set(copy)
}

pub fn comm_idup_with_info(
    comm: &Comm,
    _info: Option<&Info>,
    newcomm: Out<Handle<Comm>>,
    request: Out<Handle<Request>>,
) -> Result {
    comm_idup(comm, newcomm, request)
}

pub fn comm_create(caller: Caller, comm: &Comm, group: &Group, newcomm: Out<Handle<Comm>>) -> Result {
    newcomm.set(create(caller, comm, comm.create(&group.0)).blame("group")?)
}

fn creation_tag(tag: Tag) -> Result<pml::Tag> {
    if tag.0 < 0 {
        return fail!(ERR_TAG, "tag cannot be negative or a wildcard");
    }
    Ok(pml::Tag(tag.0 as u32))
}

pub fn comm_create_group(
    caller: Caller,
    comm: &Comm,
    group: &Group,
    tag: Tag,
    newcomm: Out<Handle<Comm>>,
) -> Result {
    newcomm.set(create(caller, comm, comm.create_group(&group.0, creation_tag(tag)?))?)
}

pub fn comm_split(caller: Caller, comm: &Comm, color: i32, key: i32, newcomm: Out<Handle<Comm>>) -> Result {
    if color < 0 && color != UNDEFINED_INT {
        return fail!(ERR_ARG, "color is {color}, which is negative and not MPI_UNDEFINED");
    }
    newcomm.set(create(caller, comm, comm.split(color.try_into().ok(), key))?)
}

pub fn comm_split_type(
    caller: Caller,
    comm: &Comm,
    split_type: Choice,
    key: i32,
    info: Option<&Info>,
    newcomm: Out<Handle<Comm>>,
) -> Result {
    // The node is the only resource that Limpid knows. For any other, the standard gives no communicator.
    let resource = info.and_then(|info| info.get(b"mpi_hw_resource_type"));
    let names_node = resource.is_some_and(|resource| resource == b"mpi_shared_memory");
    let types = [
        (COMM_TYPE_SHARED, true),
        (COMM_TYPE_HW_GUIDED, names_node),
        (COMM_TYPE_RESOURCE_GUIDED, names_node),
        (COMM_TYPE_HW_UNGUIDED, false),
        (UNDEFINED, false),
    ];
    let takes_part = split_type.among("split_type", &types)?;
    newcomm.set(create(caller, comm, comm.split_by_node(takes_part, key))?)
}

pub fn comm_free(comm: InOut<Handle<Comm>>) -> Result {
    comm.free_after(forget).map(drop)
}

pub fn comm_disconnect(caller: Caller, comm: InOut<Handle<Comm>>) -> Result {
    let settle = |handle: Handle<Comm>| {
        forget(handle)?;
        handle.object("comm").map(|comm| comm.await_detached(caller.name()))
    };
    comm.free_after(settle).map(drop)
}

fn forget(comm: Handle<Comm>) -> Result {
    comm.object("comm")?.bequeath_errhandler();
    details::forget(comm.number()).map_err(|error| error.owned_by(comm))
}

/// Limpid spawns no processes, so none has a parent.
pub fn comm_get_parent(parent: Out<Handle<Comm>>) -> Result {
    parent.set(Handle::NULL)
}

/// Limpid uses no hints.
pub fn comm_set_info(_comm: &Comm, _info: Option<&Info>) -> Result {
    Ok(())
}

pub fn comm_get_info(_comm: &Comm, info_used: Out<Handle<Info>>) -> Result {
    super::info::info_create(info_used)
}

pub fn comm_test_inter(comm: &Comm, flag: Out<bool>) -> Result {
    flag.set(comm.is_inter())
}

fn remote_group(comm: &Comm) -> Result<&limpid::communicator::Group> {
    comm.remote_group().map_or_else(|| fail!(ERR_COMM, "comm is not an intercommunicator"), Ok)
}

pub fn comm_remote_size(comm: &Comm, size: Out<u32>) -> Result {
    size.set(remote_group(comm)?.size() as u32)
}

pub fn comm_remote_group(comm: &Comm, group: Out<Handle<Group>>) -> Result {
    group.set(Group::handle_for(remote_group(comm)?.clone())?)
}

pub fn intercomm_create(
    caller: Caller,
    local_comm: &Comm,
    local_leader: Rank,
    peer_comm: Handle<Comm>,
    remote_leader: Rank,
    tag: Tag,
    newintercomm: Out<Handle<Comm>>,
) -> Result {
    local_comm.group().peer(local_leader.into()).blame("local_leader")?;
    let bridge = peer_comm.find().map(|peer| (&*peer.inner, remote_leader.into()));
    let joining = local_comm.connect(local_leader.into(), bridge, creation_tag(tag)?);
    newintercomm.set(create(caller, local_comm, joining).blame("local_comm, peer_comm or remote_leader")?)
}

pub fn intercomm_merge(
    caller: Caller,
    intercomm: &Comm,
    high: bool,
    newintracomm: Out<Handle<Comm>>,
) -> Result {
    newintracomm.set(create(caller, intercomm, intercomm.merge(high)).blame("intercomm")?)
}
