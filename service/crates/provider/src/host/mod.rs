//! Calls into the host's own OpenSSL, to pause a handshake that runs as an ASYNC job.

mod descriptors;
mod handshake;
mod job;
mod symbols;

use std::ffi::c_void;

pub(crate) use job::{Abandoned, Job};

/// Lets jobs be paused from now on, if the OpenSSL that has the function `core` allows it.
pub(crate) fn attach(core: *const c_void) {
    if let Some(openssl) = symbols::find(core) {
        descriptors::identify_host();
        handshake::track(openssl);
    }
}
