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

/// Has every large block go back to the kernel when it is freed. glibc would otherwise serve the
/// next ones from a heap that it cannot shrink.
pub fn return_large_blocks_at_once() {
    #[cfg(target_env = "gnu")]
    tune(nix::libc::M_MMAP_THRESHOLD, 256 * 1024);
}

/// Lets each thread use what another has freed. They then wait for each other at times, which would
/// slow a node daemon's bursts by half.
pub fn share_one_heap() {
    #[cfg(target_env = "gnu")]
    tune(nix::libc::M_ARENA_MAX, 1);
}

#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "no crate wraps mallopt")]
fn tune(parameter: i32, value: i32) {
    // SAFETY: it takes no pointer, and is called before the process has a second thread.
    unsafe { nix::libc::mallopt(parameter, value) };
}
