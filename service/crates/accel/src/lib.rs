//! `kempool_accel._native`. Its interface is documented in `accel/src/kempool_accel/_native.pyi`.

mod agent;
mod driver;
mod errors;
mod identity;
mod options;
mod platform;
mod probe;
mod raw;

use std::alloc::System;

use pyo3::prelude::*;
use zeroizing_alloc::ZeroAlloc;

/// Wipes memory as it is freed. That reaches the copies of secrets that libraries make.
#[global_allocator]
static ALLOCATOR: ZeroAlloc<System> = ZeroAlloc(System);

#[pyfunction]
fn checksum(tag: u32, output: &[u8]) -> u32 {
    kempool_abi::checksum(tag, output)
}

/// The Rust half of a board's agent.
#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        agent::{Agent, Tls, flush_log, log, start_log},
        checksum,
        driver::{Driver, Finished},
        identity::Identity,
        options::{parse_size, parse_time},
        probe::{Probe, trial_certificate},
    };
}
