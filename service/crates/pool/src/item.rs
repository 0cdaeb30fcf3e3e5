//! A request inside the pool. It is in one place at a time, and gets exactly one outcome.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Waker,
    time::Duration,
};

use kempool_abi::KeyDigest;
use kempool_algorithms::Job;
use tokio::time::Instant;

use crate::{
    contention::lock,
    fault::FaultKind,
    kind::JobKind,
    metrics::Metrics,
    permit::Permit,
    request::{Failure, Fallback, Outcome, Owner, Placement, Recompute, Request},
};

/// A client's timer starts before ours, so it hangs up a little before our copy of its deadline.
const DEADLINE_SKEW: Duration = Duration::from_millis(25);

/// What one caller's items share.
pub(crate) struct Call {
    pub(crate) owner: Owner,
    pub(crate) cancelled: AtomicBool,
    pub(crate) inbox: Mutex<Inbox>,
}

/// Where a caller's outcomes gather.
#[derive(Default)]
pub(crate) struct Inbox {
    pub(crate) outcomes: Vec<(u64, Outcome)>,
    /// The weight of their items.
    pub(crate) bytes: usize,
    /// Who to wake, once there are this many outcomes.
    pub(crate) waiter: Option<(Waker, usize)>,
}

/// The stage of an item whose keys have not been checked. Software takes it as it is.
pub(crate) struct Admitted {
    pub(crate) fallback: Option<Fallback>,
}

/// The stage of an item whose keys are valid and in the form that cores take. Boards take no other.
pub(crate) struct Prepared {
    /// Its key's name in a board's cache, which items must share to merge.
    pub(crate) key: Option<KeyDigest>,
    /// How often a board has failed with it, and how the last one did.
    pub(crate) failures: Option<(u8, FaultKind)>,
}

pub(crate) struct Item<Stage> {
    pub(crate) job: Arc<Job>,
    pub(crate) kind: JobKind,
    pub(crate) placement: Placement,
    pub(crate) recompute: Recompute,
    pub(crate) arrived: Instant,
    pub(crate) deadline: Instant,
    /// When it must leave the place where it waits: its deadline, or sooner for software.
    pub(crate) due: Instant,
    pub(crate) permit: Permit,
    pub(crate) stage: Stage,
    promise: Promise,
}

/// The duty to answer. If a panic drops it, the caller hears of an internal failure.
struct Promise {
    call: Arc<Call>,
    ticket: u64,
    weight: usize,
    kept: bool,
}

impl Promise {
    fn keep(&mut self, outcome: Outcome) -> Option<Waker> {
        self.kept = true;
        let mut inbox = lock(&self.call.inbox);
        inbox.outcomes.push((self.ticket, outcome));
        inbox.bytes += self.weight;
        let count = inbox.outcomes.len();
        let waiter = inbox.waiter.take_if(|(_, wanted)| count >= *wanted);
        waiter.map(|(waker, _)| waker)
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        if !self.kept {
            (self.keep(Err(Failure::Internal)).into_iter()).for_each(Waker::wake);
        }
    }
}

/// The memory that a job's input and its answer take.
pub(crate) fn weight(job: &Job) -> usize {
    job.input_bytes() + job.output_bytes()
}

impl Item<Admitted> {
    /// The item takes its own part of `room`.
    pub(crate) fn new(request: Request, call: &Arc<Call>, room: &mut Permit, now: Instant) -> Self {
        Self {
            kind: JobKind::of(&request.job),
            placement: request.placement,
            recompute: request.recompute,
            arrived: now,
            deadline: request.deadline,
            due: request.deadline,
            permit: room.split(request.job.own_bytes()),
            stage: Admitted { fallback: None },
            promise: Promise {
                call: Arc::clone(call),
                ticket: request.ticket,
                weight: weight(&request.job),
                kept: false,
            },
            job: Arc::new(request.job),
        }
    }

    /// For an item whose job has passed [`Job::prepare`], or [`Job::check_keys`] if that is enough.
    pub(crate) fn into_prepared(self) -> Item<Prepared> {
        let key = self.job.cached_key().copied();
        self.at(Prepared {
            key,
            failures: None,
        })
    }
}

impl<Stage> Item<Stage> {
    pub(crate) fn at<Next>(self, stage: Next) -> Item<Next> {
        Item {
            job: self.job,
            kind: self.kind,
            placement: self.placement,
            recompute: self.recompute,
            arrived: self.arrived,
            deadline: self.deadline,
            due: self.deadline,
            permit: self.permit,
            stage,
            promise: self.promise,
        }
    }

    pub(crate) fn owner(&self) -> Owner {
        self.promise.call.owner
    }

    pub(crate) fn is_due(&self, now: Instant) -> bool {
        self.due <= now || self.promise.call.cancelled.load(Relaxed)
    }

    /// Why nobody wants the answer any more.
    pub(crate) fn obsolete(&self, now: Instant) -> Option<Failure> {
        match self.promise.call.cancelled.load(Relaxed) {
            true if now + DEADLINE_SKEW < self.deadline => Some(Failure::Cancelled),
            false if now < self.deadline => None,
            _ => Some(Failure::Deadline),
        }
    }
}

/// Frees the items' room, and then answers them. Callers are woken last: a stream that woke at its
/// first answer would take this core, and send that answer alone.
pub(crate) fn finish<Stage>(mut ended: Vec<(Item<Stage>, Outcome)>, metrics: &Metrics) {
    if ended.is_empty() {
        return;
    }
    Permit::release_all(ended.iter_mut().map(|(item, _)| &mut item.permit));
    let (now, mut wakers) = (Instant::now(), Vec::new());
    for (mut item, outcome) in ended {
        metrics.count_outcome(item.kind, &outcome, now - item.arrived);
        wakers.extend(item.promise.keep(outcome));
    }
    wakers.into_iter().for_each(Waker::wake);
}

/// Takes the items that are due out of `queue`, keeping both in order.
pub(crate) fn take_due<Stage>(queue: &mut VecDeque<Item<Stage>>, now: Instant) -> Vec<Item<Stage>> {
    if !queue.iter().any(|item| item.is_due(now)) {
        return Vec::new();
    }
    let (due, kept): (Vec<_>, _) = queue.drain(..).partition(|item| item.is_due(now));
    *queue = kept.into();
    due
}

/// Splits things by a key, keeping the order within each group. No group is empty.
pub(crate) fn grouped<T, K: Ord>(mut things: Vec<T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    if !things.is_sorted_by_key(&key) {
        things.sort_by_key(&key);
    }
    let mut groups = Vec::new();
    while let Some(last) = things.last().map(&key) {
        match things.partition_point(|it| key(it) < last) {
            0 => groups.push(std::mem::take(&mut things)),
            start => groups.push(things.split_off(start)),
        }
    }
    groups.reverse();
    groups
}
