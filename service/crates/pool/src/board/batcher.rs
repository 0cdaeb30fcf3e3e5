//! A board's queue and its batches in flight. It never waits, and the time is always an argument.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use kempool_abi::{Footprint, KeyDigest};
use kempool_algorithms::Operation;
use kempool_custody::{KeyId, MAX_BATCH_KEYS};
use tokio::time::Instant;

use crate::{
    board::speed::Speed,
    device::Estimate,
    item::{Item, Prepared, take_due},
    kind::JobKind,
    link::Build,
};

/// Batches are cut at this much expected computing, so that answers flow and work can be cancelled.
const MAX_BATCH_TIME: Duration = Duration::from_secs(1);

pub(super) struct InFlightBatch {
    pub(super) id: u64,
    /// Items that cannot wait for the batch are taken out, and leave a gap.
    pub(super) items: Vec<Option<Item<Prepared>>>,
    pub(super) started: Instant,
    cycles: u64,
    /// The cycles of its longest job.
    longest: u64,
    /// Whether it had no room for more.
    full: bool,
    expected: Instant,
}

/// All that a board's estimates are made from.
#[derive(Clone)]
pub(super) struct Load {
    pub(super) speed: Speed,
    limit: Footprint,
    merge_width: usize,
    one_core: bool,
    no_gain: bool,
    custody_keys: Option<Arc<[KeyId]>>,
    queued: usize,
    queued_cycles: u64,
    /// When the first and the last batch in flight should be back.
    expected: Option<(Instant, Instant)>,
    /// The keys that it has been sent, the latest last, and how many items wait with each. Other
    /// servers' keys may have pushed some out.
    keys: Vec<(KeyDigest, usize)>,
}

impl Load {
    /// `arriving` items, of so many cycles, have been submitted and are not yet in the queue.
    pub(super) fn estimate(
        &self,
        kind: JobKind,
        (arriving, arriving_cycles): (usize, u64),
        now: Instant,
    ) -> Option<Estimate> {
        let speed = &self.speed;
        let cycles = Some(speed.cycles(kind)).filter(|cycles| *cycles > 0)?;
        let (queued, step) = (self.queued + arriving, speed.work_time(cycles, 1));
        let queued_time = speed.work_time(self.queued_cycles + arriving_cycles, queued);
        // A board that is overdue is taken to need as long again, so work soon goes elsewhere.
        let in_flight = self.expected.map_or(Duration::ZERO, |(first, last)| {
            (last - now).saturating_sub(speed.overhead()) + (now - first)
        });
        let by_time = (MAX_BATCH_TIME.saturating_sub(queued_time)).div_duration_f64(step);
        let by_cores = (speed.width.ceil() as usize).saturating_sub(queued);
        let cached = kind.hardware().is_some_and(|it| it.caches_public_keys);
        Some(Estimate {
            wait: in_flight + queued_time,
            job: speed.time(cycles as f64) + speed.check_time(1),
            step,
            overhead: speed.overhead(),
            queued,
            batch_size: self.limit.jobs,
            room: (by_time.ceil() as usize).max(by_cores),
            merge_width: if cached { self.merge_width } else { 1 },
            keys: if cached {
                self.keys.clone()
            } else {
                Vec::new()
            },
            one_core: self.one_core,
            no_gain: self.no_gain,
            custody_keys: (self.custody_keys.as_ref())
                .filter(|_| kind.operation() == Operation::Decap)
                .cloned(),
        })
    }
}

pub(super) struct Batcher {
    /// Its counts are filled in by [`Batcher::load`], from the queue itself.
    load: Load,
    cached_keys: usize,
    /// Items that can merge are neighbours.
    queue: VecDeque<Item<Prepared>>,
    in_flight: Vec<InFlightBatch>,
    next_id: u64,
}

impl Batcher {
    pub(super) fn new(
        build: &Build,
        limit: Footprint,
        speed: Speed,
        (one_core, no_gain): (bool, bool),
    ) -> Self {
        Self {
            load: Load {
                speed,
                limit,
                merge_width: build.merge_width,
                one_core,
                no_gain,
                custody_keys: Some(Arc::clone(&build.custody_keys)).filter(|it| !it.is_empty()),
                queued: 0,
                queued_cycles: 0,
                expected: None,
                keys: Vec::new(),
            },
            cached_keys: build.cached_keys,
            queue: VecDeque::new(),
            in_flight: Vec::new(),
            next_id: 0,
        }
    }

    pub(super) fn speed(&mut self) -> &mut Speed {
        &mut self.load.speed
    }

    /// Each queued item, and the cycles that it adds: none, if it merges with the one before.
    fn costs(&self) -> impl Iterator<Item = (&Item<Prepared>, u64)> {
        let (mut key, mut run) = (None, 0);
        self.queue.iter().map(move |item| {
            let joins = item.stage.key.is_some() && item.stage.key == key;
            (key, run) = (item.stage.key, if joins { run + 1 } else { 0 });
            let starts_job = run == 0 || run % self.load.merge_width == 0;
            (
                item,
                self.load.speed.cycles(item.kind) * u64::from(starts_job),
            )
        })
    }

    pub(super) fn load(&self) -> Load {
        let mut load = self.load.clone();
        for (item, cycles) in self.costs() {
            (load.queued, load.queued_cycles) = (load.queued + 1, load.queued_cycles + cycles);
            if let Some(key) = &item.stage.key
                && let Some((_, waiting)) = load.keys.iter_mut().find(|(it, _)| it == key)
            {
                *waiting += 1;
            }
        }
        let ends = self.in_flight.first().zip(self.in_flight.last());
        load.expected = ends.map(|(first, last)| (first.expected, last.expected));
        load
    }

    /// How many items are queued or in flight.
    pub(super) fn len(&self) -> usize {
        self.queue.len()
            + self
                .in_flight
                .iter()
                .map(|it| it.items.len())
                .sum::<usize>()
    }

    pub(super) fn batches(&self) -> usize {
        self.in_flight.len()
    }

    pub(super) fn push(&mut self, item: Item<Prepared>) {
        let Some(key) = item.stage.key else {
            return self.queue.push_back(item);
        };
        let keys = &mut self.load.keys;
        keys.retain(|(other, _)| *other != key);
        keys.push((key, 0));
        keys.drain(..keys.len().saturating_sub(self.cached_keys));
        // It goes after the queued requests for its key, if their job has room for it.
        let same = |other: &Item<Prepared>| other.stage.key == Some(key);
        let end = self.queue.iter().rposition(same).map_or(0, |last| last + 1);
        let run = self.queue.range(..end).rev().take_while(|it| same(it));
        match run.count() % self.load.merge_width {
            0 => self.queue.push_back(item),
            _ => self.queue.insert(end, item),
        }
    }

    /// Whether another full batch waits, of a kind that takes longer to carry than to compute.
    pub(super) fn is_limited_by_transfer(&self) -> bool {
        let speed = &self.load.speed;
        self.in_flight.last().is_some_and(|last| {
            last.full
                && self.queue.len() >= last.items.len()
                && speed.overhead() > speed.work_time(last.cycles, 0)
        })
    }

    /// The time and cycles of the batches in flight, and then of one job of `kind`.
    pub(super) fn expect(&self, kind: Option<JobKind>) -> (Duration, u64) {
        let longest = self.in_flight.last().map_or(0, |batch| batch.longest);
        let last = kind.map_or(longest, |kind| self.load.speed.cycles(kind));
        let cycles = self.in_flight.iter().map(|batch| batch.cycles).sum();
        (self.load.speed.latency(cycles, last), cycles + last)
    }

    /// Makes a batch of whatever waits, as far as it fits.
    pub(super) fn next_batch(&mut self, now: Instant) -> Option<&InFlightBatch> {
        let (speed, first) = (&self.load.speed, self.queue.front()?);
        // A job that could still take more requests gathers them while the board is busy.
        let last_of_job = self.queue.get(self.load.merge_width - 1);
        if first.stage.key.is_some()
            && first.stage.key != last_of_job.and_then(|item| item.stage.key)
            && !self.in_flight.is_empty()
        {
            return None;
        }
        let start = self.in_flight.last().map_or(now, |it| it.expected.max(now));
        // The first item waits for the whole batch, which must not make it late.
        let time_left = (first.due - start) * 3 / 4;
        let late_anyway = speed.latency(0, speed.cycles(first.kind)) > time_left;
        let (mut size, mut count, mut total, mut longest) = (Footprint::default(), 0, 0, 0);
        let mut held_keys = HashSet::new();
        for (item, cycles) in self.costs() {
            size = size + item.job.footprint();
            held_keys.extend(item.job.held().and_then(|(key, _)| key.wrapped()));
            let too_long = cycles > 0
                && size.jobs as f64 > speed.width
                && (speed.work_time(total, count) >= MAX_BATCH_TIME
                    || !late_anyway
                        && speed.latency(total, cycles) + speed.check_time(count) > time_left);
            // The self-test has shown that one job of each kind fits.
            let fits = size.fits(&self.load.limit) && held_keys.len() <= MAX_BATCH_KEYS;
            if count > 0 && (too_long || !fits) {
                break;
            }
            (count, total, longest) = (count + 1, total + cycles, longest.max(cycles));
        }
        self.next_id += 1;
        self.in_flight.push(InFlightBatch {
            id: self.next_id,
            full: count < self.queue.len() || count == self.load.limit.jobs,
            items: self.queue.drain(..count).map(Some).collect(),
            started: now,
            cycles: total,
            longest,
            expected: start + speed.latency(total - longest, longest) + speed.check_time(count),
        });
        self.in_flight.last()
    }

    pub(super) fn complete(&mut self, id: u64) -> Option<InFlightBatch> {
        let index = self.in_flight.iter().position(|batch| batch.id == id)?;
        Some(self.in_flight.remove(index))
    }

    pub(super) fn take_queue(&mut self) -> Vec<Item<Prepared>> {
        self.queue.drain(..).collect()
    }

    pub(super) fn take_due_from_queue(&mut self, now: Instant) -> Vec<Item<Prepared>> {
        take_due(&mut self.queue, now)
    }

    /// Takes items out of their batches. Whatever the board answers for them is ignored.
    pub(super) fn take_in_flight(
        &mut self,
        wanted: impl Fn(&Item<Prepared>) -> bool,
    ) -> Vec<Item<Prepared>> {
        let places = self.in_flight.iter_mut().flat_map(|it| &mut it.items);
        places
            .filter_map(|it| it.take_if(|it| wanted(it)))
            .collect()
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        let in_flight = self.in_flight.iter().flat_map(|it| &it.items).flatten();
        self.queue.iter().chain(in_flight).map(|it| it.due).min()
    }
}
