//! A board's measured speed, from which placement predicts latency.

use std::time::Duration;

use crate::{kind::JobKind, verify::runner::Run};

/// No estimate is longer, whatever a board claims.
const LONGEST: Duration = Duration::from_secs(3600);

/// The lesser of the last two measurements. Noise only ever adds time, so one slow moment changes
/// nothing, and one good measurement ends a bad spell.
#[derive(Clone, Copy, Default)]
struct Recent([Option<f64>; 2]);

impl Recent {
    fn record(&mut self, value: f64) {
        self.0 = [Some(value), self.0[0]];
    }

    fn get(self) -> f64 {
        self.0.into_iter().flatten().reduce(f64::min).unwrap_or(0.0)
    }
}

/// Boards count cycles, so a batch of any mix measures the clock for all. Times are in seconds.
#[derive(Clone)]
pub(super) struct Speed {
    cores: f64,
    /// How many of callers' jobs run side by side: half of the cores, if each job takes two.
    pub(super) width: f64,
    /// A running mean of a job's cycles, or zero for a kind that the board has never run.
    cycles: [u32; JobKind::COUNT],
    cycle: Recent,
    /// What a batch costs beyond computing.
    overhead: Recent,
    /// What it costs to check one answer, once its batch is back.
    check: Recent,
}

impl Speed {
    pub(super) fn new(cores: u32, doubled: bool) -> Self {
        Self {
            cores: cores.into(),
            width: f64::from(cores) / if doubled { 2.0 } else { 1.0 },
            cycles: [0; JobKind::COUNT],
            cycle: Recent::default(),
            overhead: Recent::default(),
            check: Recent::default(),
        }
    }

    /// `alone`: none of our own batches was ahead, so any wait was for other servers' work and
    /// can be expected again.
    pub(super) fn record(&mut self, run: &Run, alone: bool) {
        let (mut total, mut longest) = (0.0, 1.0_f64);
        for job in run.jobs.iter().filter(|job| !job.merged) {
            let (mean, new) = (&mut self.cycles[job.kind.on_board().0], job.cycles.max(1));
            let old = if *mean == 0 { new } else { *mean };
            *mean = ((3 * u64::from(old) + u64::from(new)) / 4) as u32;
            total += f64::from(job.cycles) * if run.doubled { 2.0 } else { 1.0 };
            longest = longest.max(job.cycles.into());
        }
        (self.cycle).record(run.compute.as_secs_f64() / longest.max(total / self.cores));
        (self.overhead).record((run.transfer + run.wait * alone.into()).as_secs_f64());
        if let Some(check) = run.check {
            (self.check).record(check.as_secs_f64() / run.jobs.len() as f64);
        }
    }

    /// What one job takes, or zero if the board has never run this kind.
    pub(super) fn cycles(&self, kind: JobKind) -> u64 {
        self.cycles[kind.on_board().0].into()
    }

    /// The time until a job of `cycles` is answered, when `backlog` cycles are ahead of it.
    pub(super) fn latency(&self, backlog: u64, cycles: u64) -> Duration {
        self.overhead() + self.time(backlog as f64 / self.width + cycles as f64)
    }

    pub(super) fn overhead(&self) -> Duration {
        bounded(self.overhead.get())
    }

    pub(super) fn check_time(&self, answers: usize) -> Duration {
        bounded(self.check.get() * answers as f64)
    }

    /// The time for all cores to work off `cycles` of callers' jobs, and to check so many answers.
    pub(super) fn work_time(&self, cycles: u64, answers: usize) -> Duration {
        self.time(cycles as f64 / self.width) + self.check_time(answers)
    }

    pub(super) fn time(&self, cycles: f64) -> Duration {
        bounded(cycles * self.cycle.get())
    }
}

fn bounded(seconds: f64) -> Duration {
    Duration::from_nanos((seconds.min(LONGEST.as_secs_f64()) * 1e9 + 0.5) as u64)
}
