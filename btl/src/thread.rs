//! Which thread is calling.

/// Tells the calling thread from all others that are alive. It is never zero.
#[inline(always)]
pub fn thread() -> usize {
    #[cfg(target_arch = "x86_64")]
    {
        let thread;
        // SAFETY: by the ABI, the word at fs:0 is the thread pointer. A call would cost its caller's registers.
        unsafe {
            std::arch::asm!("mov {}, fs:0", out(reg) thread, options(nostack, preserves_flags, readonly))
        };
        thread
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: it has no precondition.
    unsafe {
        libc::pthread_self() as usize
    }
}
