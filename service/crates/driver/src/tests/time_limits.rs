//! How a long batch is told from a dead board.

use std::time::Duration;

use super::{NOW, batch, collect, loaded, now};
use crate::{
    Driver, Limits, Progress,
    mock::{Fpga, LIMITS},
};

const SECOND: Duration = Duration::from_secs(1);

/// A board that has been found busy with a batch of two jobs, which it does not finish.
fn hung(job_cycles: u32) -> (Fpga, Driver) {
    let (fpga, mut driver) = loaded(Limits {
        job_cycles: Some(job_cycles),
        timeout: SECOND,
        ..LIMITS
    });
    fpga.logic().held = true;
    driver.submit(batch(2)).unwrap();
    assert!(matches!(driver.poll(), Ok(Progress::Running(_))));
    (fpga, driver)
}

fn failure(driver: &mut Driver) -> String {
    collect(driver).err().unwrap().to_string()
}

#[test]
fn without_a_limit_on_cycles_a_batch_gets_its_time_once() {
    let (start, (_fpga, mut driver)) = (now(), hung(0));
    assert_eq!(failure(&mut driver), "a batch did not finish in 1 s");
    assert!((SECOND..SECOND * 11 / 10).contains(&(now() - start)));
}

#[test]
fn a_batch_gets_more_time_until_its_jobs_have_had_their_cycles() {
    let (fpga, mut driver) = hung(50_000);
    // Each job may take 150,000 cycles, with the shell's own.
    for seconds in 1..=4 {
        fpga.logic().cycles += 70_000;
        NOW.set(now() + SECOND + Duration::from_millis(1));
        assert!(matches!(driver.poll(), Ok(Progress::Running(_))));
        assert_eq!(driver.batch_cycles() / 70_000, seconds);
    }
    fpga.logic().cycles += 20_000;
    assert_eq!(failure(&mut driver), "a batch did not finish in 5 s");
}

#[test]
fn a_clock_that_has_stopped_gets_no_more_time() {
    let (fpga, mut driver) = hung(u32::MAX);
    NOW.set(now() + SECOND * 3 / 2);
    assert!(matches!(driver.poll(), Ok(Progress::Running(_))));
    fpga.logic().clock_stopped = true;
    // The counter gained one more before it stopped, which is worth one more second.
    assert_eq!(failure(&mut driver), "a batch did not finish in 3 s");
}

#[test]
fn a_pause_of_this_process_is_not_a_hang() {
    let (fpga, mut driver) = hung(0);
    fpga.logic().held = false;
    NOW.set(now() + 100 * SECOND);
    collect(&mut driver).unwrap();
}

#[test]
fn time_behind_another_batch_is_not_held_against_the_next() {
    let (fpga, mut driver) = loaded(Limits {
        job_cycles: Some(0),
        timeout: SECOND,
        ..LIMITS
    });
    fpga.logic().job_cycles = 80_000_000;
    for _ in 0..2 {
        driver.submit(batch(1)).unwrap();
    }
    let [first, second] = [(); 2].map(|()| collect(&mut driver).unwrap().0);
    assert_eq!((first.wait, second.wait), (Duration::ZERO, first.compute));
    assert!(second.compute < SECOND);
}

/// A count that leapt by 2^32 would have a sound batch given up.
#[test]
fn a_carry_between_reads_never_puts_the_count_ahead() {
    let (fpga, mut driver) = loaded(LIMITS);
    for reads_before_carry in 0..=3 {
        let before = u64::from(u32::MAX) - reads_before_carry;
        fpga.logic().cycles = before;
        let count = driver.cycles().unwrap();
        assert!((before..=fpga.logic().cycles).contains(&count));
    }
}
