//! Keeping off a cache line that the peer is about to write.

/// Finer than the processor's own pause, and no later load runs ahead of it.
#[inline]
pub fn pass_cycles(cycles: i32) {
    (0..cycles).for_each(|_| std::hint::black_box(()));
    // SAFETY: every such processor has SSE2.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_lfence()
    };
}
