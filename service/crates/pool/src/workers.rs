//! A group of threads that drains queues in chunks, and measures what each kind of job takes.

use std::{
    sync::{
        Arc,
        atomic::{
            AtomicBool, AtomicU64, AtomicUsize,
            Ordering::{Relaxed, SeqCst},
        },
    },
    time::Duration,
};

use tokio::{runtime::Handle, task::yield_now};

use crate::{
    contention::shared,
    device::Estimate,
    item::{Admitted, Item},
    kind::JobKind,
    queue::Queues,
};

/// A worker takes about this much work at a time: enough to make the lock's cost vanish, and
/// little enough that other kinds and deadlines do not wait.
const CHUNK_TIME: Duration = Duration::from_millis(1);
/// Less work than this is not worth waking another thread for.
const MIN_CHUNK_TIME: Duration = Duration::from_micros(200);
/// Jobs that come one by one are done inline up to this much. Their calls cost the async thread as
/// much again, so a worker would gain them little, and handing them over adds a fifth to their cost.
const LONE_JOBS_TIME: Duration = Duration::from_micros(500);
const MAX_CHUNK: usize = 64;

/// Does a chunk of one kind, and gives the time that each item took, if it can tell.
pub(crate) type Work = Box<dyn Fn(Vec<Item<Admitted>>) -> Option<Duration> + Send + Sync>;

/// What one job takes, in nanoseconds. Of two measurements that race, one may be lost.
#[derive(Default)]
#[repr(align(128))]
struct Cost {
    last: AtomicU64,
    /// The lesser of the last two. Noise only adds time, so one slow moment changes nothing.
    recent: AtomicU64,
    mean: AtomicU64,
    count: AtomicU64,
}

impl Cost {
    /// The mean is used once there are this many measurements.
    const SETTLED: u64 = 4;
    /// About how many of the latest measurements the mean covers.
    const SPAN: u64 = 16;
    /// No measurement enters the mean as more than so many times the recent one.
    const OUTLIER: u64 = 8;

    fn record(&self, time: Duration) {
        let new = (time.as_nanos() as u64).max(1);
        let count = (self.count.load(Relaxed) + 1).min(Self::SPAN);
        let last = self.last.swap(new, Relaxed);
        let recent = if count == 1 { new } else { new.min(last) };
        // The first measurement cannot be tested for being an outlier, so the second replaces it.
        let kept = count.saturating_sub(2);
        let sum = self.mean.load(Relaxed) * kept + new.min(Self::OUTLIER * recent);
        self.mean.store(sum / (kept + 1), Relaxed);
        self.recent.store(recent, Relaxed);
        self.count.store(count, Relaxed);
    }

    fn mean(&self) -> Duration {
        let settled = self.count.load(Relaxed) >= Self::SETTLED;
        Duration::from_nanos(self.mean.load(Relaxed) * u64::from(settled))
    }

    /// How many jobs fit in `time`; one until they have been measured.
    fn jobs_in(&self, time: Duration) -> usize {
        let jobs = (time.as_nanos() as u64).checked_div(self.recent.load(Relaxed));
        (jobs.unwrap_or(1) as usize).clamp(1, MAX_CHUNK)
    }
}

/// How a group cuts its work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Chunks {
    /// By time, and too little to wake a thread for is done by the async thread that brought it.
    Inline,
    /// By time.
    Timed,
    /// Items that came together stay together.
    Whole,
}

pub(crate) struct WorkerGroup {
    pub(crate) queues: Queues<Admitted>,
    costs: Vec<Cost>,
    work: Work,
    chunks: Chunks,
    threads: usize,
    running: AtomicUsize,
    /// The kind that was served last.
    turn: AtomicUsize,
    /// Whether a task for inline work has been started, and has not yet looked at the queues.
    inline_pending: AtomicBool,
    runtime: Handle,
}

impl WorkerGroup {
    pub(crate) fn new(threads: usize, chunks: Chunks, work: Work) -> Arc<Self> {
        Arc::new(Self {
            queues: Queues::default(),
            costs: JobKind::all().map(|_| Cost::default()).collect(),
            work,
            chunks,
            threads,
            running: AtomicUsize::new(0),
            turn: AtomicUsize::new(JobKind::COUNT),
            inline_pending: AtomicBool::new(false),
            runtime: Handle::current(),
        })
    }

    /// All its times are zero until this kind has been measured.
    pub(crate) fn estimate(&self, kind: JobKind) -> Estimate {
        let mean = |kind: JobKind| self.costs[kind.0].mean();
        let mut wait = mean(kind) * self.queues.len(kind) as u32;
        if !wait.is_zero() {
            // For each of this kind's turns, every other kind has one while it has work.
            let turn = |kind| mean(kind).max(CHUNK_TIME);
            let turns = wait.div_duration_f64(turn(kind));
            for (other, len) in self.queues.waiting().filter(|(other, _)| *other != kind) {
                wait += turn(other).mul_f64(turns).min(mean(other) * len as u32);
            }
        }
        Estimate {
            wait: wait / self.threads as u32,
            job: Duration::from_nanos(self.costs[kind.0].recent.load(Relaxed)),
            ..Estimate::default()
        }
    }

    pub(crate) fn submit(self: &Arc<Self>, items: Vec<Item<Admitted>>) {
        let inline_time = match items.len() {
            1 => LONE_JOBS_TIME,
            _ => MIN_CHUNK_TIME,
        };
        self.queues.push(items);
        self.start_workers(inline_time);
    }

    /// How many threads the waiting work is worth, at `time` each. Under 1, it is for an async thread.
    fn threads_wanted(&self, time: Duration) -> f64 {
        let worth = |(kind, len): (JobKind, usize)| {
            let chunks = len as f64 / self.costs[kind.0].jobs_in(time) as f64;
            // A new key may take milliseconds to prepare, whatever the last ones took.
            match self.chunks == Chunks::Inline
                && !kind.algorithm().software.prepares_private_keys()
            {
                true => chunks,
                false => chunks.ceil(),
            }
        };
        self.queues.waiting().map(worth).sum()
    }

    fn start_workers(self: &Arc<Self>, inline_time: Duration) {
        let free = self.threads - self.running.load(SeqCst);
        if free == 0 {
            return;
        }
        let wanted = self.threads_wanted(inline_time);
        if wanted >= 1.0 {
            let wanted = self.threads_wanted(MIN_CHUNK_TIME);
            let claim = |running| (running < self.threads).then_some(running + 1);
            for _ in 0..free.min(wanted.ceil() as usize) {
                if shared(|| self.running.fetch_update(SeqCst, SeqCst, claim)).is_ok() {
                    let worker = Worker(Arc::clone(self));
                    (self.runtime).spawn_blocking(move || worker.run());
                }
            }
        } else if wanted > 0.0 && !shared(|| self.inline_pending.swap(true, SeqCst)) {
            self.runtime.spawn(Arc::clone(self).run_inline());
        }
    }

    /// Waking a worker, and being woken by it, would take longer than a few short jobs do. This
    /// first lets the thread read all else that has come, so under load workers get the work.
    async fn run_inline(self: Arc<Self>) {
        yield_now().await;
        self.inline_pending.store(false, SeqCst);
        if self.threads_wanted(LONE_JOBS_TIME) < 1.0 {
            self.run_chunk(LONE_JOBS_TIME);
        }
        self.start_workers(LONE_JOBS_TIME);
    }

    /// Does some work of the kind whose turn it is, at least `least` if there is as much.
    /// Returns false if none waits.
    fn run_chunk(&self, least: Duration) -> bool {
        let last = self.turn.load(Relaxed);
        let next = (self.queues.waiting()).min_by_key(|(kind, _)| (kind.0 <= last, kind.0));
        let Some((kind, len)) = next else {
            return false;
        };
        let cost = &self.costs[kind.0];
        let size = match self.chunks {
            Chunks::Whole => MAX_CHUNK,
            _ => {
                (len.div_ceil(self.threads).max(cost.jobs_in(least))).min(cost.jobs_in(CHUNK_TIME))
            }
        };
        if kind.0 != last {
            self.turn.store(kind.0, Relaxed);
        }
        if let Some(time) = (self.work)(self.queues.pop(kind, size)) {
            shared(|| cost.record(time));
        }
        true
    }
}

/// One of a group's running threads.
struct Worker(Arc<WorkerGroup>);

impl Worker {
    fn run(self) {
        while self.0.run_chunk(MIN_CHUNK_TIME) {}
        let group = Arc::clone(&self.0);
        drop(self);
        // Whoever has pushed work since the last look may have counted on this thread.
        group.start_workers(MIN_CHUNK_TIME);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}
