//! One batch's trip to a board and back, within a time limit.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use kempool_algorithms::{Job, Output};
use tokio::time::Instant;

use crate::{
    fault::{Fault, FaultKind},
    kind::JobKind,
    link::{Batch, Build, Link, Pulse},
    verify::patience::within,
};

/// The cycles that the hardware has spent on its present batch, by the agent's last pulse. It is 0
/// while another server's batch runs, and `u64::MAX` if the count has stopped, which ends the wait.
pub(crate) struct Progress(AtomicU64);

impl Default for Progress {
    fn default() -> Self {
        Self(u64::MAX.into())
    }
}

impl Progress {
    pub(crate) fn update(&self, before: &Pulse, after: &Pulse) {
        let cycles = match after.batch_cycles {
            _ if after.busy_elsewhere => 0,
            cycles if cycles != before.batch_cycles => cycles,
            _ => u64::MAX,
        };
        self.0.store(cycles, Relaxed);
    }
}

/// A batch has failed once it is past both of these.
#[derive(Clone, Copy)]
pub(crate) struct Timeout {
    pub(crate) time: Duration,
    pub(crate) cycles: u64,
}

/// One job's part of a [`Run`].
pub(crate) struct JobRun {
    pub(crate) kind: JobKind,
    pub(crate) output: Output,
    pub(crate) cycles: u32,
    pub(crate) merged: bool,
    pub(super) confirmed: bool,
}

/// A batch that the board answered in full.
pub(crate) struct Run {
    pub(crate) jobs: Vec<JobRun>,
    /// Whether each job ran twice.
    pub(crate) doubled: bool,
    /// How many answers were recomputed.
    pub(crate) recomputed: usize,
    /// The time behind other batches.
    pub(crate) wait: Duration,
    pub(crate) compute: Duration,
    pub(crate) transfer: Duration,
    /// Only callers' batches have one.
    pub(crate) check: Option<Duration>,
}

/// The way to one board while it holds one build.
pub(crate) struct Runner<L> {
    pub(crate) link: L,
    pub(crate) build: Arc<Build>,
    pub(crate) progress: Arc<Progress>,
}

impl<L: Link> Runner<L> {
    /// Runs jobs whose keys are valid, so that any status but success is the board's fault.
    pub(super) async fn run(&self, batch: Batch<'_>, timeout: Timeout) -> Result<Run, Fault> {
        let start = Instant::now();
        let progressing = || self.progress.0.load(Relaxed) < timeout.cycles;
        let reply = within(timeout.time, progressing, self.link.run(&self.build, batch)).await;
        let total = start.elapsed();
        let late = || FaultKind::Timeout.because(format!("a batch got no answer in {total:.1?}"));
        let reply = reply.ok_or_else(late)??;
        let compute = reply.compute.min(total);
        let wait = reply.wait.min(total - compute);
        let mut jobs = Vec::with_capacity(batch.jobs.len());
        for (job, reply) in batch.jobs.iter().zip(reply.jobs) {
            let failed = |status| format!("a valid {} ended in status {status:?}", name(job));
            jobs.push(JobRun {
                kind: JobKind::of(job),
                output: (reply.output).map_err(|it| FaultKind::BadReply.because(failed(it)))?,
                cycles: reply.cycles,
                merged: reply.merged,
                confirmed: reply.confirmed,
            });
        }
        Ok(Run {
            jobs,
            doubled: batch.doubled > 0,
            recomputed: 0,
            wait,
            compute,
            transfer: total - compute - wait,
            check: None,
        })
    }
}

pub(super) fn name(job: &Job) -> String {
    format!("{} {}", job.algorithm().name, job.operation().name())
}
