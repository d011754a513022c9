//! The process's own memory. It is here because no other crate may call into libc.

/// Hands free heap pages back to the kernel. glibc would keep those of a burst for ever.
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "no crate wraps malloc_trim")]
    // SAFETY: it takes no pointer, locks each arena, and touches only memory that is free.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
