//! Datatypes.

use limpid::pml::datatype::Bounds;

use super::prelude::*;

pub fn type_commit(datatype: InOut<Handle<Datatype>>) -> Result {
    datatype.get()?.object("datatype").map(Datatype::commit)
}

pub fn type_free(datatype: InOut<Handle<Datatype>>) -> Result {
    if datatype.to_free()?.object("datatype")?.is_parameterised() {
        return fail!(ERR_TYPE, "datatype is predefined, and cannot be freed");
    }
    datatype.free_after(|handle| details::forget(handle.number())).map(drop)
}

pub fn type_size(datatype: &Datatype, size: Out<Count>) -> Result {
    size.set(datatype.inner.size())
}

pub fn type_size_x(datatype: &Datatype, size: Out<LargeCount>) -> Result {
    size.set(datatype.inner.size() as isize)
}

fn report(bounds: Bounds, lb: Out<isize>, extent: Out<isize>) -> Result {
    lb.set(bounds.lower)?;
    extent.set(bounds.extent())
}

pub fn type_get_extent(datatype: &Datatype, lb: Out<Extent>, extent: Out<Extent>) -> Result {
    report(datatype.inner.bounds(), lb, extent)
}

pub fn type_get_extent_x(datatype: &Datatype, lb: Out<LargeCount>, extent: Out<LargeCount>) -> Result {
    report(datatype.inner.bounds(), lb, extent)
}

pub fn type_get_true_extent(datatype: &Datatype, true_lb: Out<Extent>, true_extent: Out<Extent>) -> Result {
    report(datatype.inner.true_bounds(), true_lb, true_extent)
}

pub fn type_get_true_extent_x(
    datatype: &Datatype,
    true_lb: Out<LargeCount>,
    true_extent: Out<LargeCount>,
) -> Result {
    report(datatype.inner.true_bounds(), true_lb, true_extent)
}

pub fn type_extent(datatype: &Datatype, extent: Out<Aint>) -> Result {
    extent.set(datatype.inner.extent())
}

pub fn type_lb(datatype: &Datatype, displacement: Out<Aint>) -> Result {
    displacement.set(datatype.inner.bounds().lower)
}

pub fn type_ub(datatype: &Datatype, displacement: Out<Aint>) -> Result {
    displacement.set(datatype.inner.bounds().upper)
}

#[doc(alias = "MPI_Address")]
pub fn get_address(location: SendBuffer, address: Out<Aint>) -> Result {
    address.set(location.address as isize)
}

pub fn aint_add(base: Aint, disp: Aint) -> Aint {
    base.wrapping_add(disp)
}

pub fn aint_diff(addr1: Aint, addr2: Aint) -> Aint {
    addr1.wrapping_sub(addr2)
}
