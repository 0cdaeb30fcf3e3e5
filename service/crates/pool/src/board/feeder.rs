//! Sends a ready board its batches: callers' work, and known answers between.

use std::{mem, sync::Arc, time::Duration};

use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep_until},
};

use crate::{
    board::{
        batcher::Batcher,
        intake::{Intake, Submission},
        record::Record,
        speed::Speed,
    },
    device::{BoardDevice, Context, Handback},
    fault::{Fault, FaultKind},
    item::finish,
    kind::JobKind,
    link::Link,
    queue::CANCEL_CHECK,
    request::{Answer, Execution, Fallback, Timing},
    verify::{
        patience::LONGEST_WAIT,
        runner::{Run, Timeout},
        verifier::{Method, Verifier},
    },
};

/// One batch computes while the next is in transit. More would only make batches smaller.
const USUAL_DEPTH: usize = 2;
/// But where batches are full and transfer is the longer part, it takes this many to keep both ways
/// of the link busy as well.
const MAX_DEPTH: usize = 4;
/// A batch may take this many times its expected time and cycles, plus the board timeout.
const SLOWDOWN_ALLOWED: u32 = 4;
/// More cycles than the shell adds to a batch.
const SHELL_CYCLES: u64 = 100_000;
/// Known answers are repeated this often, unless that would take more than one part in
/// `PROBE_SHARE` of the board's time.
const PROBE_PERIOD: Duration = Duration::from_secs(10);
const PROBE_SHARE: u32 = 100;
/// A board that looks too slow gets no work, so only a probe can show that it has recovered. The
/// pause between such probes doubles from this.
const FIRST_RETIMING: Duration = Duration::from_millis(250);
/// The pause after a board has turned a batch away.
const BUSY_PAUSE: Duration = Duration::from_millis(100);

/// What became of a batch.
struct Completion {
    /// `None` for a probe.
    batch: Option<u64>,
    /// Whether no other batch was ahead of it.
    alone: bool,
    run: Result<Run, Fault>,
}

/// Dropping it hands back all that it holds.
pub(super) struct Feeder<L> {
    context: Arc<Context>,
    record: Arc<Record>,
    verifier: Arc<Verifier<L>>,
    batcher: Batcher,
    intake: Arc<Intake>,
    submissions: mpsc::UnboundedReceiver<Submission>,
    /// The items and cycles that have been received since the load was published.
    received: (usize, u64),
    running: JoinSet<Completion>,
    /// What the items in flight are told, if they are given up.
    pub(super) fault: FaultKind,
    /// How many times the cycles of another a sound job may take.
    spread: u32,
    next_sweep: Option<Instant>,
    paused_until: Option<Instant>,
    /// How many probes have been sent, and when the last came back, unless it is still out.
    probes: usize,
    probed: Option<Instant>,
    last_answer: Instant,
    retiming: Duration,
}

impl<L: Link> Feeder<L> {
    /// `tests` are the runs of the self-test, which give the first measure of the board's speed.
    pub(super) fn new(
        (context, record): (Arc<Context>, Arc<Record>),
        verifier: Verifier<L>,
        tests: &[Run],
    ) -> Self {
        let (build, method) = (verifier.build(), verifier.method);
        let mut speed = Speed::new(build.cores, method == Method::TwoCores);
        tests.iter().for_each(|run| speed.record(run, true));
        let served = tests.iter().flat_map(|run| &run.jobs);
        let spreads = served.filter_map(|job| Some(job.kind.hardware()?.codec.spread()));
        let one_core = method == Method::Recompute;
        // An operator who has every answer recomputed wants boards used all the same.
        let no_gain = one_core && context.settings.checked_share < 1.0;
        let batcher = Batcher::new(build, verifier.limit, speed, (one_core, no_gain));
        let (intake, submissions) = Intake::new(Arc::clone(&context), batcher.load());
        Self {
            context,
            record,
            verifier: Arc::new(verifier),
            batcher,
            intake,
            submissions,
            received: (0, 0),
            running: JoinSet::new(),
            fault: FaultKind::Error,
            spread: spreads.max().unwrap_or(1),
            next_sweep: None,
            paused_until: None,
            probes: 0,
            probed: Some(Instant::now()),
            last_answer: Instant::now(),
            retiming: FIRST_RETIMING,
        }
    }

    pub(super) fn device(&self) -> BoardDevice {
        self.intake.clone()
    }

    /// Runs until the board fails, or it is closed and its last batch is back. An idle board gets
    /// whatever waits at once; batches grow because work gathers while it is busy. It loses nothing
    /// if it is cancelled, and can be called again.
    pub(super) async fn run(&mut self) -> Result<(), Fault> {
        loop {
            while let Ok(submission) = self.submissions.try_recv() {
                self.receive(submission);
            }
            let (now, open) = (Instant::now(), !self.submissions.is_closed());
            self.sweep(now);
            self.paused_until.take_if(|time| *time <= now);
            let mut sent = false;
            while open && self.paused_until.is_none() && self.send_batch(now) {
                sent = true;
            }
            let probe_at = self.next_probe().filter(|_| open);
            if probe_at.is_some_and(|time| time <= now) {
                self.send_probe();
                continue;
            }
            (self.intake).publish(self.batcher.load(), mem::take(&mut self.received));
            self.record.status().view.queued = self.batcher.len();
            if sent {
                self.context.wake_router.notify_one();
            } else if !open && self.batcher.batches() == 0 {
                return Ok(());
            }
            let timers = [probe_at, self.next_sweep, self.paused_until];
            let wake = timers.into_iter().flatten().min();
            tokio::select! {
                biased;
                Some(completion) = self.running.join_next() => {
                    self.complete(completion.map_err(|panic| FaultKind::Error.because(panic))?)?;
                }
                Some(submission) = self.submissions.recv() => self.receive(submission),
                () = sleep_until(wake.unwrap_or(now + LONGEST_WAIT)) => {}
            }
        }
    }

    fn receive(&mut self, (items, cycles): Submission) {
        self.received = (self.received.0 + items.len(), self.received.1 + cycles);
        let mut due = (self.next_sweep).unwrap_or_else(|| Instant::now() + CANCEL_CHECK);
        for item in items {
            due = due.min(item.due);
            self.batcher.push(item);
        }
        self.next_sweep = Some(due);
    }

    /// Hands back the items that cannot wait any longer, or that nobody waits for.
    fn sweep(&mut self, now: Instant) {
        if self.next_sweep.is_some_and(|time| time <= now) {
            self.sweep_queue(now);
            let late = self.batcher.take_in_flight(|item| item.is_due(now));
            (self.context).hand_back(Handback::Overdue(Fallback::BoardTimeout), late);
            self.next_sweep = self.batcher.next_due().map(|it| it.min(now + CANCEL_CHECK));
        }
    }

    fn sweep_queue(&mut self, now: Instant) {
        let late = self.batcher.take_due_from_queue(now);
        (self.context).hand_back(Handback::Overdue(Fallback::OverBudget), late);
    }

    fn timeout(&self, then: Option<JobKind>) -> Timeout {
        let (time, cycles) = self.batcher.expect(then);
        Timeout {
            time: self.context.settings.board_timeout + time * SLOWDOWN_ALLOWED,
            cycles: SHELL_CYCLES + cycles * u64::from(SLOWDOWN_ALLOWED * self.spread),
        }
    }

    /// Sends the next batch, if any work waits and the link should carry more.
    fn send_batch(&mut self, now: Instant) -> bool {
        let depth = match self.batcher.is_limited_by_transfer() {
            true => MAX_DEPTH,
            false => USUAL_DEPTH,
        };
        let alone = self.batcher.batches() == 0;
        if self.batcher.batches() >= depth.min(self.verifier.build().depth) {
            return false;
        }
        self.sweep_queue(now);
        let Some(batch) = self.batcher.next_batch(now) else {
            return false;
        };
        let items = batch.items.iter().flatten();
        let (jobs, rules) = items.map(|it| (Arc::clone(&it.job), it.recompute)).unzip();
        let batch = Some(batch.id);
        let (verifier, timeout) = (Arc::clone(&self.verifier), self.timeout(None));
        self.running.spawn(async move {
            let run = verifier.run(jobs, rules, timeout).await;
            Completion { batch, alone, run }
        });
        true
    }

    fn next_probe(&mut self) -> Option<Instant> {
        let (probes, idle) = (&self.verifier.probes, self.batcher.batches() == 0);
        let speed = &*self.batcher.speed();
        let time = |at: usize| speed.latency(0, speed.cycles(JobKind::of(&probes[at].job)));
        let (probed, next) = (self.probed?, self.probes.checked_rem(probes.len())?);
        let regular = probed + PROBE_PERIOD.max(time(next) * PROBE_SHARE);
        // Long jobs are too dear to be run for their timing alone.
        let budget = self.context.settings.latency_budget;
        let retime = idle && self.spread == 1 && (0..probes.len()).any(|at| time(at) > budget);
        Some(match retime {
            true => regular.min(probed.max(self.last_answer) + self.retiming),
            false => regular,
        })
    }

    fn send_probe(&mut self) {
        let test = self.verifier.probes[self.probes % self.verifier.probes.len()];
        (self.probes, self.probed) = (self.probes + 1, None);
        self.retiming = (self.retiming * 2).min(LONGEST_WAIT);
        let (batch, alone) = (None, self.batcher.batches() == 0);
        let timeout = self.timeout(Some(JobKind::of(&test.job)));
        let verifier = Arc::clone(&self.verifier);
        self.running.spawn(async move {
            let run = verifier.run_known(&[test], timeout).await;
            Completion { batch, alone, run }
        });
    }

    /// Answers a batch's items. After an error they are still in flight, until this is dropped.
    fn complete(&mut self, Completion { batch, alone, run }: Completion) -> Result<(), Fault> {
        let run = match run {
            Err(fault) if fault.kind == FaultKind::Busy => None,
            run => Some(run?),
        };
        (run.iter()).for_each(|run| self.batcher.speed().record(run, alone));
        let Some(batch) = batch.and_then(|id| self.batcher.complete(id)) else {
            self.probed = Some(Instant::now());
            return Ok(());
        };
        (self.last_answer, self.retiming) = (Instant::now(), FIRST_RETIMING);
        let Some(run) = run else {
            self.paused_until = Some(self.last_answer + BUSY_PAUSE);
            let items = batch.items.into_iter().flatten().collect();
            (self.context).hand_back(Handback::Failed(FaultKind::Busy), items);
            return Ok(());
        };

        let (backend, batch_size) = (self.verifier.build().backend, run.jobs.len());
        // Callers may look at the board's estimate and counts as soon as they are answered.
        (self.intake).publish(self.batcher.load(), mem::take(&mut self.received));
        // A copy for each batch, so that all callers do not count references in one place.
        let board: Arc<str> = {
            let mut status = self.record.status();
            status.view.jobs += batch_size as u64;
            status.view.checked += run.recomputed as u64;
            status.view.queued = self.batcher.len();
            (*status.view.name).into()
        };
        let metrics = &self.context.metrics;
        metrics.observe_batch(backend, batch_size, run.compute, Some(run.transfer));
        let mut answers = Vec::with_capacity(batch_size);
        for (item, job) in batch.items.into_iter().zip(run.jobs) {
            let Some(item) = item else { continue };
            let execution = Execution {
                backend,
                board: Some(Arc::clone(&board)),
                batch_size,
                cycles: job.cycles,
                fallback: None,
                timing: Timing {
                    arrived: item.arrived,
                    queue: batch.started - item.arrived + run.wait,
                    transfer: run.transfer,
                    compute: run.compute,
                    check: run.check.unwrap_or_default(),
                },
            };
            let output = job.output;
            answers.push((item, Ok(Answer { output, execution })));
        }
        finish(answers, metrics);
        Ok(())
    }
}

impl<L> Feeder<L> {
    /// Takes no more work, and hands back what has not been sent.
    pub(super) fn close(&mut self) {
        self.submissions.close();
        let mut unsent = self.batcher.take_queue();
        while let Ok((items, _)) = self.submissions.try_recv() {
            unsent.extend(items);
        }
        self.context.hand_back(Handback::Unplaced, unsent);
    }
}

impl<L> Drop for Feeder<L> {
    fn drop(&mut self) {
        let in_flight = self.batcher.take_in_flight(|_| true);
        (self.context).hand_back(Handback::Failed(self.fault), in_flight);
        self.close();
        self.record.status().view.queued = 0;
    }
}
