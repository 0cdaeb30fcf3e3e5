//! The driver in virtual time. `tests/accel` runs it on the RTL.

mod keys;
mod pacing;
mod time_limits;

use std::{cell::Cell, time::Instant};

use kempool_abi::{Completion, Descriptor};

use crate::{Batch, Driver, Finished, Limits, Progress, Result, mock::Fpga};

thread_local! {
    static NOW: Cell<Instant> = Cell::new(Instant::now());
}

fn now() -> Instant {
    NOW.get()
}

fn loaded(limits: Limits) -> (Fpga, Driver) {
    let fpga = Fpga::new(now);
    let mut driver = fpga.driver(limits);
    driver.load(fpga.image(1)).unwrap();
    (fpga, driver)
}

fn batch(jobs: u32) -> Batch {
    Batch {
        input: vec![1; jobs as usize * Descriptor::BYTES].into(),
        jobs,
        output_bytes: jobs as usize * Completion::BYTES,
        ..Batch::default()
    }
}

/// Rests as the driver says until the oldest batch is over. Returns the number of rests too.
fn collect(driver: &mut Driver) -> Result<(Finished, u64)> {
    for rests in 0..1_000_000 {
        match driver.poll()? {
            Progress::Running(look_at) => NOW.set(look_at),
            Progress::Finished(finished) => return Ok((finished, rests)),
        }
    }
    panic!("the batch neither finished nor was given up")
}
