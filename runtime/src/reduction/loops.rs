//! One loop for every predefined operation, compiled for each width of vector.

use limpid_btl::copy::plain;

/// `out = left op right` over a number of bytes. `out` may be either operand.
pub(super) type Loop = unsafe fn(left: *const u8, right: *const u8, out: *mut u8, len: usize);

/// An operation on two values of `T`.
pub(super) trait Binary<T> {
    fn apply(left: T, right: T) -> T;
}

pub(super) unsafe fn left(left: *const u8, _right: *const u8, out: *mut u8, len: usize) {
    // SAFETY: the contract of a `Loop`.
    unsafe { plain(left, out, len) }
}

pub(super) unsafe fn right(_left: *const u8, right: *const u8, out: *mut u8, len: usize) {
    // SAFETY: the contract of a `Loop`.
    unsafe { plain(right, out, len) }
}

/// One element at a time.
#[inline(always)]
pub(super) unsafe fn scalar<T, O: Binary<T>>(left: *const u8, right: *const u8, out: *mut u8, len: usize) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    for index in 0..len / size_of::<T>() {
        // SAFETY: the contract of a `Loop`.
        unsafe {
            let result = O::apply(left.add(index).read_unaligned(), right.add(index).read_unaligned());
            out.add(index).write_unaligned(result);
        }
    }
}

/// `O` on each of several elements. Reading them all before writing any lets the compiler use vectors although `out`
/// may be an operand.
struct Lanes<O>(O);

impl<T: Copy, O: Binary<T>, const N: usize> Binary<[T; N]> for Lanes<O> {
    #[inline(always)]
    fn apply(mut left: [T; N], right: [T; N]) -> [T; N] {
        for lane in 0..N {
            left[lane] = O::apply(left[lane], right[lane]);
        }
        // Keeps the compiler from making vectors of one lane from many groups, which it would have to gather.
        std::hint::black_box(());
        left
    }
}

/// `N` elements at a time, and what is left by `rest`.
#[inline(always)]
unsafe fn groups_then<T: Copy, O: Binary<T>, const N: usize>(
    rest: Loop,
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    len: usize,
) {
    let whole = len - len % size_of::<[T; N]>();
    // SAFETY: the contract of a `Loop`, split in two.
    unsafe {
        scalar::<[T; N], Lanes<O>>(left, right, out, whole);
        if whole < len {
            rest(left.add(whole), right.add(whole), out.add(whole), len - whole);
        }
    }
}

#[inline(always)]
unsafe fn grouped<T: Copy, O: Binary<T>, const N: usize>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    len: usize,
) {
    // SAFETY: the contract of a `Loop`.
    unsafe {
        match len == size_of::<T>() {
            true => scalar::<T, O>(left, right, out, size_of::<T>()),
            false => groups_then::<T, O, N>(remainder::<T, O>, left, right, out, len),
        }
    }
}

/// Less than a group. It is shared by all widths.
#[inline(never)]
unsafe fn remainder<T: Copy, O: Binary<T>>(left: *const u8, right: *const u8, out: *mut u8, len: usize) {
    // SAFETY: the contract of a `Loop`.
    unsafe { groups_then::<T, O, 4>(scalar::<T, O>, left, right, out, len) }
}

/// The loop for the widest vectors that this processor has.
pub(super) fn vector<T: Copy, O: Binary<T>, const N: usize>() -> Loop {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! compiled_for {
            ($feature:tt) => {{
                #[target_feature(enable = $feature)]
                unsafe fn wide<T: Copy, O: Binary<T>, const N: usize>(
                    left: *const u8,
                    right: *const u8,
                    out: *mut u8,
                    len: usize,
                ) {
                    // SAFETY: the contract of a `Loop`.
                    unsafe { grouped::<T, O, N>(left, right, out, len) }
                }
                if is_x86_feature_detected!($feature) {
                    return wide::<T, O, N>;
                }
            }};
        }
        // VBMI2 marks the processors that do not slow their clock for 512-bit vectors.
        compiled_for!("avx512vbmi2");
        compiled_for!("avx2");
    }
    grouped::<T, O, N>
}
