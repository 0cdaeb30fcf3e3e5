//! The host as a device, and its share of the work that is bound for boards.

use std::{
    num::NonZero,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use kempool_algorithms::{InputError, Job};
use tokio::time::Instant;

use crate::{
    contention::{lock, shared},
    device::{Context, Device, Estimate, Handback},
    item::{Admitted, Item, finish},
    keys::KeyCache,
    kind::JobKind,
    permit::Permit,
    request::{Answer, Backend, Execution, Failure, Timing},
    workers::{Chunks, WorkerGroup},
};

/// Each sort of work has threads of its own, so that none waits behind a slower sort.
pub(crate) struct Software {
    /// Operations of microseconds.
    short: Arc<WorkerGroup>,
    /// Operations of milliseconds.
    long: Arc<WorkerGroup>,
    /// Hashes and prepares the keys of items for boards, and hands the items back.
    pub(crate) preparer: Arc<WorkerGroup>,
    pub(crate) keys: Arc<Mutex<KeyCache>>,
}

/// What workers need.
#[derive(Clone)]
struct Host {
    context: Arc<Context>,
    keys: Arc<Mutex<KeyCache>>,
}

impl Software {
    pub(crate) fn new(context: &Arc<Context>) -> Self {
        let settings = context.settings;
        let threads = NonZero::new(settings.workers).or(thread::available_parallelism().ok());
        let threads = threads.map_or(1, NonZero::get);
        let long = NonZero::new(settings.long_workers).map_or((threads / 2).max(1), NonZero::get);
        let keys = Arc::new(Mutex::new(KeyCache::new(settings)));
        let group = |threads, chunks, work: fn(&Host, _) -> _| {
            let (context, keys) = (Arc::clone(context), Arc::clone(&keys));
            let host = Host { context, keys };
            WorkerGroup::new(threads, chunks, Box::new(move |chunk| work(&host, chunk)))
        };
        Self {
            short: group(threads, Chunks::Inline, Host::compute),
            long: group(long, Chunks::Timed, Host::compute),
            preparer: group(long, Chunks::Whole, Host::prepare),
            keys,
        }
    }

    pub(crate) fn group_for(&self, kind: JobKind) -> &Arc<WorkerGroup> {
        match kind.algorithm().software.is_long(kind.operation()) {
            true => &self.long,
            false => &self.short,
        }
    }

    pub(crate) fn groups(&self) -> [&WorkerGroup; 3] {
        [&self.short, &self.long, &self.preparer]
    }
}

impl Device for Software {
    type Stage = Admitted;

    fn estimate(&self, kind: JobKind, _: Instant) -> Option<Estimate> {
        Some(self.group_for(kind).estimate(kind))
    }

    fn submit(&self, items: Vec<Item<Admitted>>) {
        if let Some(first) = items.first() {
            self.group_for(first.kind).submit(items);
        }
    }
}

/// Runs an algorithm's code, whose panic fails one item alone.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T, InputError>) -> Result<T, Failure> {
    let result = catch_unwind(AssertUnwindSafe(work)).map_err(|_| Failure::Internal)?;
    result.map_err(Failure::Invalid)
}

impl Host {
    /// Does `work` for an item that is still wanted.
    fn attempt<T>(
        &self,
        item: &mut Item<Admitted>,
        now: Instant,
        work: impl FnOnce(&Job) -> Result<T, InputError>,
    ) -> Result<T, Failure> {
        item.obsolete(now).map_or(Ok(()), Err)?;
        let owner = item.owner();
        // A job that is shared has been to a board, and so has its prepared key.
        if let Some(job) = Arc::get_mut(&mut item.job) {
            job.share_private_key(|name, key| shared(|| lock(&self.keys).find(owner, name, key)));
        }
        guarded(|| work(&item.job))
    }

    fn prepare(&self, chunk: Vec<Item<Admitted>>) -> Option<Duration> {
        let (start, count) = (Instant::now(), chunk.len());
        let (mut prepared, mut failed) = (Vec::<Item<_>>::new(), Vec::new());
        for mut item in chunk {
            // Neighbours are likely to have one key, which is then hashed once.
            let earlier = prepared.last().map(|item| &*item.job);
            match self.attempt(&mut item, Instant::now(), |job| job.prepare(earlier)) {
                Ok(()) => prepared.push(item.into_prepared()),
                Err(failure) => failed.push((item, Err(failure))),
            }
        }
        self.context.hand_back(Handback::Unplaced, prepared);
        finish(failed, &self.context.metrics);
        start.elapsed().checked_div(count as u32)
    }

    fn compute(&self, mut chunk: Vec<Item<Admitted>>) -> Option<Duration> {
        Permit::release_all(chunk.iter_mut().map(|item| &mut item.permit));
        let (metrics, start) = (&self.context.metrics, Instant::now());
        let run = |item| self.attempt(item, start, Job::run);
        let results: Vec<_> = chunk.iter_mut().map(run).collect();
        let compute = start.elapsed();
        let batch_size = results.iter().filter(|result| result.is_ok()).count();
        if batch_size > 0 {
            metrics.observe_batch(Backend::Software, batch_size, compute, None);
        }
        let answer = |(item, result): (Item<Admitted>, Result<_, _>)| {
            let execution = Execution {
                backend: Backend::Software,
                board: None,
                batch_size,
                cycles: 0,
                fallback: item.stage.fallback,
                timing: Timing {
                    arrived: item.arrived,
                    queue: start - item.arrived,
                    transfer: Duration::ZERO,
                    compute,
                    check: Duration::ZERO,
                },
            };
            (item, result.map(|output| Answer { output, execution }))
        };
        finish(
            chunk.into_iter().zip(results).map(answer).collect(),
            metrics,
        );
        compute.checked_div(batch_size as u32)
    }
}
