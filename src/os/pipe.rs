//! Room in a pipe for large frames.

use std::os::fd::AsFd;

/// What a pipe holds unless it is widened.
pub const USUAL_SIZE: usize = 64 * 1024;

/// A user's pipes share one allowance, so only those that have been seen full are widened.
#[cfg(all(target_os = "linux", not(feature = "portable")))]
pub fn widen(pipe: impl AsFd) {
    // It may be no pipe, or the allowance may be spent; it then stays as it is.
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, 8 * USUAL_SIZE);
}

#[cfg(not(all(target_os = "linux", not(feature = "portable"))))]
pub fn widen(_: impl AsFd) {}
