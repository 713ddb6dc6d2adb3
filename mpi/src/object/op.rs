//! Reduction operations.

use std::borrow::Cow;
use std::mem::transmute;

use limpid::reduction;

use super::{Datatype, Handle, details, object, spell};
use crate::argument::{Callback, Caller};
use crate::constant::*;

pub enum Op {
    Predefined(reduction::Op),
    User { function: Callback, commutative: bool, creator: Caller },
}

/// In the order of MPICH's handles.
static PREDEFINED: [Op; 14] = {
    use reduction::Op::*;
    macro_rules! each {
        ($($op:ident)*) => { [$(Op::Predefined($op)),*] };
    }
    each!(Max Min Sum Product LogicalAnd BitAnd LogicalOr BitOr LogicalXor BitXor MinLoc MaxLoc Replace NoOp)
};

object!(Op, OP_NULL, ERR_OP, |number: i32| PREDEFINED.get(number.wrapping_sub(MAX.mpich) as u32 as usize));

impl Op {
    pub fn is_commutative(&self) -> bool {
        match self {
            Self::Predefined(op) => op.is_commutative(),
            Self::User { commutative, .. } => *commutative,
        }
    }

    /// The operation for one call. A user's function must be shown that call's datatype handle.
    #[inline(always)]
    pub fn on(&self, datatype: &Datatype) -> Cow<'_, reduction::Op> {
        match *self {
            Self::Predefined(ref op) => Cow::Borrowed(op),
            Self::User { function, commutative, creator } => {
                Cow::Owned(bind(function, commutative, creator, datatype))
            }
        }
    }
}

fn bind(function: Callback, commutative: bool, creator: Caller, datatype: &Datatype) -> reduction::Op {
    // Being little-endian, each word also reads as an `int`, for the bindings that expect one.
    type Function = unsafe extern "C" fn(*const u8, *mut u8, &mut usize, &mut isize);
    let (given, inner) = (datatype.handle, datatype.inner.clone());
    let most = if creator.large { isize::MAX as usize } else { i32::MAX as usize };
    reduction::Op::user(commutative, move |left, inout, count, datatype| {
        // The program may free the datatype while a non-blocking reduction is under way.
        let is_freed = given.find().is_none_or(|found| found.inner != inner);
        let stand_in = is_freed.then(|| Datatype::handle_for(inner.clone(), false).ok()).flatten();
        stand_in.and_then(Handle::find).into_iter().for_each(Datatype::commit);
        let handle = spell(stand_in.unwrap_or(given).number(), creator.binding);
        for done in (0..count).step_by(most) {
            let offset = done as isize * datatype.extent();
            let (left, inout) = (left.wrapping_offset(offset), inout.wrapping_offset(offset));
            // SAFETY: the user gave a function of this type, and both hold the elements that are left.
            unsafe {
                transmute::<isize, Function>(function)(left, inout, &mut most.min(count - done), &mut {
                    handle
                })
            };
        }
        if let Some(stand_in) = stand_in.filter(|handle| details::forget(handle.number()).is_ok()) {
            stand_in.remove();
        }
    })
}
