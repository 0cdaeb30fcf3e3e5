//! The software queues, and the workers that drain them.

use std::{
    array, mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use kempool_algorithms::InputError;
use tokio::{task::yield_now, time::Instant};

use crate::{
    Answer, Backend, Execution, Failure,
    fair::FairQueue,
    item::{Item, Lane},
    pool::Shared,
    speed::{Mean, Recent},
};

/// A worker takes about this much work at a time: enough to make the lock's cost vanish, and
/// little enough that other lanes and deadlines do not wait.
const CHUNK_TIME: Duration = Duration::from_millis(1);
/// Less work than this is not worth waking another thread for.
const MIN_CHUNK_TIME: Duration = Duration::from_micros(200);
const MAX_CHUNK: usize = 64;

/// Each kind of work has workers of its own, so that none waits behind a slower kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Duty {
    /// Operations of microseconds.
    Short,
    /// Operations of milliseconds.
    Long,
    /// Hashing and preparing the keys of work that is bound for a board.
    Preparing,
}

impl Duty {
    pub(crate) const ALL: [Self; 3] = [Self::Short, Self::Long, Self::Preparing];
}

struct Crew {
    queue: FairQueue,
    workers: usize,
    max_workers: usize,
}

pub(crate) struct Software {
    /// In the order of [`Duty::ALL`].
    crews: [Crew; 3],
    duties: [Duty; Lane::COUNT],
    seconds_per_job: [Recent; Lane::COUNT],
    mean_seconds: [Mean; Lane::COUNT],
    /// Whether [`work_in_place`] has been started, and has not yet looked at the queue.
    in_place: bool,
}

/// What to start for the work that waits.
pub(crate) struct Hires {
    /// In the order of [`Duty::ALL`].
    pub(crate) workers: [usize; 3],
    pub(crate) in_place: bool,
}

impl Software {
    pub(crate) fn new(workers: usize, long_workers: usize) -> Self {
        let duty = |lane: Lane| match lane.algorithm().software.is_long(lane.operation()) {
            true => Duty::Long,
            false => Duty::Short,
        };
        Self {
            crews: [workers, long_workers, long_workers].map(|max_workers| Crew {
                queue: FairQueue::default(),
                workers: 0,
                max_workers,
            }),
            duties: array::from_fn(|lane| duty(Lane(lane))),
            seconds_per_job: [Recent::default(); Lane::COUNT],
            mean_seconds: [Mean::default(); Lane::COUNT],
            in_place: false,
        }
    }

    /// Where the lane's work waits to be computed.
    pub(crate) fn queue_of(&mut self, lane: Lane) -> &mut FairQueue {
        &mut self.crews[self.duties[lane.0] as usize].queue
    }

    pub(crate) fn compute(&mut self, item: Item) {
        self.queue_of(item.lane).push(item);
    }

    pub(crate) fn prepare(&mut self, item: Item) {
        self.crews[Duty::Preparing as usize].queue.push(item);
    }

    pub(crate) fn queues(&mut self) -> impl Iterator<Item = &mut FairQueue> {
        self.crews.iter_mut().map(|crew| &mut crew.queue)
    }

    /// How long the item would wait for a worker; zero until its lane has been measured.
    pub(crate) fn wait_for(&self, item: &Item) -> Duration {
        let crew = &self.crews[self.duties[item.lane.0] as usize];
        let seconds = |lane: Lane| self.mean_seconds[lane.0].get().unwrap_or(0.0);
        let turn = |lane| seconds(lane).max(CHUNK_TIME.as_secs_f64());
        let own = crew.queue.ahead_of(item.lane, item.owner()) as f64 * seconds(item.lane);
        // For each of this lane's turns, every other lane has one while it has work.
        let turns = own / turn(item.lane);
        let others = crew.queue.lanes().filter(|lane| *lane != item.lane);
        let others = others
            .map(|lane| (turns * turn(lane)).min(crew.queue.len(lane) as f64 * seconds(lane)));
        Duration::from_secs_f64((own + others.sum::<f64>()) / crew.max_workers as f64)
    }

    pub(crate) fn record(&mut self, lane: Lane, seconds: f64) {
        self.seconds_per_job[lane.0].record(seconds);
        self.mean_seconds[lane.0].record(seconds, self.seconds_per_job[lane.0]);
    }

    /// What one job takes; zero until it has been measured.
    pub(crate) fn cost(&self, lane: Lane) -> Duration {
        Duration::from_secs_f64(self.seconds_per_job[lane.0].get().unwrap_or(0.0))
    }

    /// Whether short work waits that a free worker could take, but too little to wake it for.
    fn has_trifle(&self) -> bool {
        let crew = &self.crews[Duty::Short as usize];
        let chunks = |lane: Lane| match lane.algorithm().software.prepares_private_keys() {
            // A new key may take milliseconds, whatever the last ones took.
            true => 1.0,
            false => {
                let chunk = jobs_in(MIN_CHUNK_TIME, &self.seconds_per_job[lane.0]);
                crew.queue.len(lane) as f64 / chunk as f64
            }
        };
        let waiting: f64 = crew.queue.lanes().map(chunks).sum();
        crew.workers < crew.max_workers && 0.0 < waiting && waiting < 1.0
    }

    /// Whatever this asks for counts as running from now on.
    pub(crate) fn hire(&mut self) -> Hires {
        let trifle = self.has_trifle();
        let workers = Duty::ALL.map(|duty| {
            if trifle && duty == Duty::Short {
                return 0;
            }
            let crew = &mut self.crews[duty as usize];
            let chunk = |lane: Lane| jobs_in(MIN_CHUNK_TIME, &self.seconds_per_job[lane.0]);
            let chunks = |lane| crew.queue.len(lane).div_ceil(chunk(lane));
            let waiting: usize = crew.queue.lanes().map(chunks).sum();
            let hired = waiting.min(crew.max_workers - crew.workers);
            crew.workers += hired;
            hired
        });
        let in_place = trifle && !mem::replace(&mut self.in_place, true);
        Hires { workers, in_place }
    }

    /// Work of one lane. A worker that gets none no longer counts as running, and must end.
    pub(crate) fn take_chunk(&mut self, duty: Duty) -> Vec<Item> {
        let crew = &mut self.crews[duty as usize];
        let Some(lane) = crew.queue.lanes().next() else {
            crew.workers -= 1;
            return Vec::new();
        };
        let jobs_in = |time| jobs_in(time, &self.seconds_per_job[lane.0]);
        let size = match duty {
            // Requests that came together stay together: they may share a key, and so a job.
            Duty::Preparing => MAX_CHUNK,
            _ => (crew.queue.len(lane).div_ceil(crew.max_workers))
                .clamp(jobs_in(MIN_CHUNK_TIME), jobs_in(CHUNK_TIME)),
        };
        (0..size).map_while(|_| crew.queue.pop(lane)).collect()
    }
}

/// How many jobs fit in `time`; one until they have been measured.
fn jobs_in(time: Duration, seconds_per_job: &Recent) -> usize {
    let jobs = |seconds| ((time.as_secs_f64() / seconds) as usize).clamp(1, MAX_CHUNK);
    seconds_per_job.get().map_or(1, jobs)
}

/// Runs chunks on this thread until none is left.
pub(crate) fn work(shared: &Arc<Shared>, duty: Duty) {
    let mut measured: Option<(Lane, f64)> = None;
    loop {
        let chunk = {
            let mut scheduler = shared.scheduler();
            if let Some((lane, seconds)) = measured.take() {
                scheduler.software.record(lane, seconds);
            }
            scheduler.take_chunk(duty)
        };
        match (chunk.first(), duty) {
            (None, _) => return,
            (Some(_), Duty::Preparing) => prepare(shared, chunk),
            (Some(&Item { lane, .. }), _) => {
                measured = compute(shared, chunk).map(|seconds| (lane, seconds));
            }
        }
    }
}

/// Computes a few short jobs on this async thread: waking a worker, and being woken by it, would
/// take longer than they do. It first lets the thread read all else that has come. So under load
/// the queue grows past a trifle, and workers get it.
pub(crate) async fn work_in_place(shared: Arc<Shared>) {
    yield_now().await;
    let chunk = shared.update(|scheduler| {
        scheduler.software.in_place = false;
        match scheduler.software.has_trifle() {
            true => scheduler.take_chunk(Duty::Short),
            false => Vec::new(),
        }
    });
    if let Some(&Item { lane, .. }) = chunk.first()
        && let Some(seconds) = compute(&shared, chunk)
    {
        shared.scheduler().software.record(lane, seconds);
    }
}

/// Does `work` for an item that is still wanted.
fn attempt<T>(
    item: &Item,
    now: Instant,
    work: impl FnOnce() -> Result<T, InputError>,
) -> Result<T, Failure> {
    if let Some(failure) = item.obsolete(now) {
        return Err(failure);
    }
    catch_unwind(AssertUnwindSafe(work)).map_or(Err(Failure::Internal), |result| {
        result.map_err(Failure::Invalid)
    })
}

fn prepare(shared: &Arc<Shared>, mut chunk: Vec<Item>) {
    // One owner's neighbours are likely to have one key, which is then hashed once.
    chunk.sort_by_key(Item::owner);
    let mut results = Vec::new();
    let mut earlier = None;
    for item in &chunk {
        let work = || item.job.prepare(earlier);
        results.push(attempt(item, Instant::now(), work));
        earlier = Some(&item.job);
    }
    // Large keys take time to wipe and free, so these references outlast the lock.
    let _jobs: Vec<_> = chunk.iter().map(|item| Arc::clone(&item.job)).collect();
    shared.update(|scheduler| {
        let now = Instant::now();
        for (mut item, result) in chunk.drain(..).zip(results) {
            match result {
                Err(failure) => scheduler.finish(item, Err(failure)),
                Ok(()) => {
                    (item.checked, item.key) = (true, item.job.cached_key().copied());
                    scheduler.place(item, now);
                }
            }
        }
    });
}

/// Answers the items, and gives the seconds that each answer took.
fn compute(shared: &Shared, chunk: Vec<Item>) -> Option<f64> {
    let (metrics, start) = (&shared.metrics, Instant::now());
    let run = |item| attempt(item, start, || item.job.run());
    let results: Vec<_> = chunk.iter().map(run).collect();
    let compute = start.elapsed();
    let batch_size = results.iter().filter(|result| result.is_ok()).count();
    if batch_size > 0 {
        metrics.observe_batch(Backend::Software, batch_size, compute, None);
    }

    // A stream that woke at its first answer would take this core, and send that answer alone.
    let mut wakes = Vec::new();
    for (item, result) in chunk.into_iter().zip(results) {
        metrics.observe_queue(Backend::Software, start - item.arrived);
        let execution = Execution {
            backend: Backend::Software,
            board: None,
            batch_size,
            cycles: 0,
            fallback: item.fallback,
        };
        wakes.extend(item.finish(result.map(|output| Answer { output, execution }), metrics));
    }
    (batch_size > 0).then(|| compute.as_secs_f64() / batch_size as f64)
}
