//! When to look whether a batch has finished.
//!
//! A look costs a board's processor more than a job costs the logic. At a fixed period, their number
//! would grow with the batch. So the first waits until the batch can have finished, and later ones
//! come at growing intervals.

use std::time::Duration;

/// Registers are polled at most this often. Nothing is polled while the board is idle.
pub(crate) const POLL_PERIOD: Duration = Duration::from_micros(100);
/// And at least this often, so that a long batch shows its progress.
pub(crate) const PROGRESS_PERIOD: Duration = Duration::from_millis(50);
/// A finished batch is noticed within its time divided by this.
const LATENESS: u32 = 4;

/// What has been learnt of one bitstream's speed.
pub(crate) struct Pacer {
    /// Then waiting gets no work done.
    clocked_by_reads: bool,
    /// By the logarithm of a batch's number of jobs, as small batches say little of large ones.
    quickest_job: [Option<Duration>; u32::BITS as usize],
}

impl Pacer {
    pub(crate) fn new(clocked_by_reads: bool) -> Self {
        Self {
            clocked_by_reads,
            quickest_job: Default::default(),
        }
    }

    /// Takes a batch's time by the hardware's count. All cores but one may have ended early.
    pub(crate) fn learn(&mut self, jobs: u32, cores: u32, time: Duration) {
        if !time.is_zero() && !self.clocked_by_reads {
            let job = time / jobs.saturating_add(cores.saturating_sub(1));
            let quickest = self.quickest_job[jobs.ilog2() as usize].get_or_insert(job);
            *quickest = job.min(*quickest);
        }
    }

    /// The time before which a batch is not worth a look.
    pub(crate) fn least(&self, jobs: u32) -> Duration {
        let of_any_size = || self.quickest_job.iter().flatten().copied().min();
        let job = self.quickest_job[jobs.ilog2() as usize].or_else(of_any_size);
        job.unwrap_or_default() * jobs
    }

    /// The time from a look at a batch that has run for so long to the next.
    pub(crate) fn pause(&self, elapsed: Duration) -> Duration {
        if self.clocked_by_reads {
            POLL_PERIOD
        } else {
            POLL_PERIOD.max(elapsed / LATENESS)
        }
    }
}
