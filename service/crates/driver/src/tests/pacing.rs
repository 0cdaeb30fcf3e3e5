//! The driver's looks at a board whose clock runs by itself.

use super::{batch, collect, loaded};
use crate::{
    Driver,
    mock::{Fpga, LIMITS},
};

struct Trip {
    looks: u64,
    /// Looks and rests.
    steps: u64,
    /// The batch's time over the hardware's.
    lateness: f64,
}

fn trip(fpga: &Fpga, driver: &mut Driver, jobs: u32, job_cycles: u32) -> Trip {
    fpga.logic().job_cycles = job_cycles;
    fpga.logic().looks = 0;
    driver.submit(batch(jobs)).unwrap();
    let (finished, rests) = collect(driver).unwrap();
    assert_eq!(finished.device_cycles, jobs * job_cycles);
    let looks = fpga.logic().looks;
    Trip {
        looks,
        steps: looks + rests,
        lateness: finished.compute.as_nanos() as f64 / f64::from(10 * jobs * job_cycles),
    }
}

#[test]
fn a_batch_of_more_jobs_takes_no_more_looks() {
    for slower in [1, 3] {
        let (fpga, mut driver) = loaded(LIMITS);
        trip(&fpga, &mut driver, 256, 5000);
        let trips = [16, 64, 256].map(|jobs| trip(&fpga, &mut driver, jobs, slower * 5000));
        assert!(trips[0].steps <= 15);
        for trip in &trips {
            assert_eq!(trip.steps, trips[0].steps);
            assert!((1.0..=1.25).contains(&trip.lateness));
        }
    }
}

#[test]
fn quick_lone_jobs_cost_a_full_batch_no_looks() {
    let (fpga, mut driver) = loaded(LIMITS);
    trip(&fpga, &mut driver, 256, 5000);
    let before = trip(&fpga, &mut driver, 256, 5000).steps;
    trip(&fpga, &mut driver, 1, 500);
    assert_eq!(trip(&fpga, &mut driver, 256, 5000).steps, before);
}

#[test]
fn a_batch_of_a_second_is_looked_at_in_time_to_show_its_progress() {
    let (fpga, mut driver) = loaded(LIMITS);
    for _ in 0..2 {
        let trip = trip(&fpga, &mut driver, 100, 1_000_000);
        assert!((20..=60).contains(&trip.looks));
        assert!(trip.lateness <= 1.05);
    }
}

#[test]
fn another_bitstream_is_not_waited_for_by_the_last_ones_speed() {
    let (fpga, mut driver) = loaded(LIMITS);
    trip(&fpga, &mut driver, 4, 100_000);
    driver.load(fpga.image(2)).unwrap();
    assert!(trip(&fpga, &mut driver, 64, 1000).lateness <= 1.25);
}
