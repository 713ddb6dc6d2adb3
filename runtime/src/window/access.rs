//! Checking an access, and carrying it out where the target's memory is mapped.

use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::Ordering::Relaxed;

use limpid_pml::Rank;
use limpid_pml::datatype::{Bounds, Buffer, Category, Datatype};
use limpid_telemetry::{Access, Path};

use super::accumulate::{WIDEST, accumulate, compare_and_swap, resolve};
use super::{Epoch, Flavor, Part, Window};
use crate::error::{Subject, ensure, fits};
use crate::reduction::{Kernel, Op, OpError};
use crate::request::Request;
use crate::wait::Call;
use crate::{Error, Result};

/// What to do to the target's memory. A [`Buffer`]'s maker vouches for it until the access is complete.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    Put(&'a Buffer),
    Get(&'a Buffer),
    /// The operand of [`Op::NoOp`] is not looked at.
    Accumulate {
        op: &'a Op,
        operand: &'a Buffer,
        result: Option<&'a Buffer>,
    },
    CompareSwap {
        new: &'a Buffer,
        expected: &'a Buffer,
        result: &'a Buffer,
    },
}

/// An action on `count` elements of `datatype`, at `displacement` units into `rank`'s part.
#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub action: Action<'a>,
    pub rank: Rank,
    pub displacement: isize,
    pub count: usize,
    pub datatype: &'a Datatype,
    /// Whether to return a request that ends when the origin's buffers may be used again.
    pub wants_request: bool,
}

/// What checking an operation has worked out.
#[derive(Clone, Copy)]
pub(super) struct Checked {
    /// In bytes, from the start of the part.
    pub offset: isize,
    /// The packed bytes that move.
    pub len: usize,
}

impl Action<'_> {
    #[inline(always)]
    pub(super) fn access(&self) -> Access {
        match self {
            Self::Put(_) => Access::Put,
            Self::Get(_) => Access::Get,
            Self::Accumulate { .. } | Self::CompareSwap { .. } => Access::Accumulate,
        }
    }
}

impl Operation<'_> {
    /// Where the bytes start in the part, if they lie side by side.
    #[inline(always)]
    pub(super) fn contiguous_offset(&self, checked: &Checked) -> Option<isize> {
        let start = std::ptr::without_provenance_mut(checked.offset as usize);
        // SAFETY: this buffer is only asked where it would lie.
        unsafe { Buffer::new(start, self.count, self.datatype) }
            .contiguous()
            .map(|start| start.addr() as isize)
    }
}

impl Window {
    /// Starts an operation. It waits only while too much is on its way to that target.
    pub async fn perform(&self, operation: Operation<'_>) -> Result<Request> {
        match self.perform_directly(&operation)? {
            None => Ok(Request::DONE),
            Some(checked) => self.send_operation(operation, checked, 0).await,
        }
    }

    /// The blocking form of [`perform`](Self::perform).
    #[inline(always)]
    pub fn perform_in(&self, call: Call, operation: Operation<'_>) -> Result<Request> {
        match self.perform_directly(&operation)? {
            None => Ok(Request::DONE),
            Some(checked) => self.send_in(call, operation, checked),
        }
    }

    #[inline(never)]
    fn send_in(&self, call: Call, operation: Operation<'_>, checked: Checked) -> Result<Request> {
        let mut start = 0;
        self.send_some(&operation, &checked, &mut start)?
            .map_or_else(|| self.process().block_on(call, self.send_operation(operation, checked, start)), Ok)
    }

    /// Returns what was worked out if the operation has still to be sent.
    #[inline(always)]
    fn perform_directly(&self, operation: &Operation<'_>) -> Result<Option<Checked>> {
        let part = self.part(operation.rank)?;
        let resolved;
        let kernel = match operation.action {
            Action::Accumulate { op, operand, .. } if !matches!(op, Op::NoOp) => {
                resolved = resolve(op, operation.datatype);
                Some(suitable(&resolved, operand)?)
            }
            _ => None,
        };
        let checked = self.check(part, operation)?;
        let Checked { offset, len } = checked;
        if len == 0 {
            return Ok(None);
        }
        let (Some(start), Some(control)) = (part.extent.address, part.control) else {
            return Ok((!self.copy_across(part, operation, &checked)).then_some(checked));
        };
        let address = start.wrapping_add_signed(offset);
        let mut target = match self.flavor {
            Flavor::Dynamic => self.locate_own(address, len, operation.datatype)?,
            // SAFETY: the bytes were found to lie in the part, which is mapped.
            _ => unsafe {
                Buffer::new(with_exposed_provenance_mut(address), operation.count, operation.datatype)
            },
        };
        target.truncate(len);
        match operation.action {
            Action::Put(origin) => target.copy_from(origin),
            Action::Get(origin) => origin.copy_from(&target),
            Action::Accumulate { operand, result, .. } => {
                accumulate(control, (&target, 0, len), kernel.map(|kernel| (kernel, operand)), result)
            }
            Action::CompareSwap { new, expected, result } => {
                let old = &mut [0; WIDEST][..len];
                compare_and_swap(control, &target, &pair(new, expected)[..2 * len], old);
                result.unpack(0, old);
            }
        }
        self.count(operation, Path::Direct, len);
        Ok(None)
    }

    /// The operation has been carried out without a message.
    #[inline(always)]
    pub(super) fn count(&self, operation: &Operation<'_>, path: Path, len: usize) {
        self.count_access(operation.action.access(), path, len);
        if operation.wants_request {
            self.serve_others(Some(operation.rank));
        }
    }

    #[inline(always)]
    pub(super) fn count_access(&self, access: Access, path: Path, len: usize) {
        let _one_writer = self.process().pml();
        self.probe.accessed(access, path, len);
    }

    #[inline(always)]
    pub(super) fn may_access(&self, part: &Part) -> bool {
        part.epoch() != Epoch::None || self.is_fenced.load(Relaxed)
    }

    #[inline(always)]
    fn check(&self, part: &Part, operation: &Operation<'_>) -> Result<Checked> {
        let Operation { action, rank, displacement, count, datatype, .. } = *operation;
        if !self.may_access(part) {
            return Err(no_epoch(rank));
        }
        let beyond = move || outside(part, rank, displacement, count, datatype);
        let selected = datatype.packed_size(count).map_err(|_| beyond())?;
        let fitting = |len: usize, room: usize| fits(len, room).map(|()| len);
        let len = match action {
            Action::Put(origin) => fitting(origin.len(), selected)?,
            Action::Get(origin) => fitting(selected, origin.len())?,
            Action::Accumulate { op, operand, result } => {
                let len = if matches!(op, Op::NoOp) { selected } else { fitting(operand.len(), selected)? };
                fitting(len, result.map_or(len, Buffer::len))?
            }
            Action::CompareSwap { new, expected, result } => {
                ensure_comparable(datatype)?;
                assert!(count == 1 && [new, expected, result].iter().all(|value| value.len() == selected));
                selected
            }
        };
        let span = match datatype.is_dense() {
            true => Bounds { lower: 0, upper: selected as isize },
            false => datatype.span(count).map_err(|_| beyond())?,
        };
        let is_inside = |offset: &isize| {
            offset.checked_add(span.lower).is_some_and(|lower| lower >= 0)
                && offset.checked_add(span.upper).is_some_and(|upper| upper as usize <= part.extent.size)
        };
        match displacement.checked_mul(part.extent.unit as isize).filter(is_inside) {
            None if len > 0 => Err(beyond()),
            offset => Ok(Checked { offset: offset.unwrap_or(0), len }),
        }
    }

    #[inline(never)]
    fn locate_own(&self, address: usize, len: usize, datatype: &Datatype) -> Result<Buffer> {
        let located = self.state.lock().exposure.locate(address, len, datatype);
        located.ok_or_else(|| unattached(self.communicator.rank))
    }
}

/// The new value and then the expected one, at the front.
#[inline(always)]
pub(super) fn pair(new: &Buffer, expected: &Buffer) -> [u8; 2 * WIDEST] {
    let (mut values, len) = ([0; _], new.len());
    new.pack(0, &mut values[..len]);
    expected.pack(0, &mut values[len..2 * len]);
    values
}

#[inline(always)]
fn suitable<'a>(resolved: &'a Result<Kernel, OpError>, operand: &Buffer) -> Result<&'a Kernel> {
    let kernel =
        resolved.as_ref().map_err(|error| Error::invalid(Subject::Operation, format_args!("{error}")))?;
    ensure!(!kernel.is_user(), Subject::Operation, "one-sided calls take only predefined operations");
    ensure!(
        operand.len() == kernel.unit() || operand.len().is_multiple_of(kernel.unit()),
        Subject::Datatype,
        "the origin's and the target's datatypes are not made of the same predefined type"
    );
    Ok(kernel)
}

#[inline]
fn ensure_comparable(datatype: &Datatype) -> Result<()> {
    let category = datatype.as_predefined().map(|predefined| predefined.category());
    ensure!(
        !matches!(category, None | Some(Category::Float | Category::Complex | Category::Pair)),
        Subject::Datatype,
        "only a predefined integer, logical or byte type can be compared and swapped"
    );
    Ok(())
}

#[cold]
fn no_epoch(Rank(rank): Rank) -> Error {
    Error::invalid(
        Subject::Epoch,
        format_args!(
            "no epoch is open on rank {rank}; call MPI_Win_fence, MPI_Win_start or MPI_Win_lock first"
        ),
    )
}

#[cold]
fn outside(part: &Part, Rank(rank): Rank, displacement: isize, count: usize, datatype: &Datatype) -> Error {
    let (each, size, unit) = (datatype.size(), part.extent.size, part.extent.unit);
    Error::invalid(
        Subject::Range,
        format_args!(
            "{count} elements of {each} bytes at displacement {displacement} lie outside rank {rank}'s part of \
             the window, which has {size} bytes and a displacement unit of {unit}"
        ),
    )
}

#[cold]
pub(super) fn unattached(Rank(rank): Rank) -> Error {
    Error::invalid(
        Subject::Range,
        format_args!("an access lay outside the memory that rank {rank} has attached"),
    )
}
