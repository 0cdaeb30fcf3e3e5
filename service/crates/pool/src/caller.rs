use std::{
    future::poll_fn,
    mem,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker},
};

use tokio::time::Instant;

use crate::{
    Failure, Outcome, Owner, Placement, Request,
    item::Item,
    pool::{Shared, lock},
};

/// One call's or stream's access to the pool. Every request gets exactly one outcome; dropping the
/// caller cancels those that have none yet.
pub struct Caller {
    shared: Arc<Shared>,
    inbox: Arc<Inbox>,
    outstanding: usize,
    outstanding_bytes: usize,
}

/// Where a caller's outcomes gather.
pub(crate) struct Inbox {
    pub(crate) owner: Owner,
    abandoned: AtomicBool,
    tray: Mutex<Tray>,
}

#[derive(Default)]
struct Tray {
    outcomes: Vec<(u64, Outcome)>,
    /// The weight of their items.
    bytes: usize,
    /// Who to wake, once there are this many outcomes.
    waiter: Option<(Waker, usize)>,
}

/// Wakes a caller when it is dropped. Whoever has more outcomes to deliver holds it until the last.
pub(crate) struct Wake(Waker);

impl Drop for Wake {
    fn drop(&mut self) {
        self.0.wake_by_ref();
    }
}

impl Inbox {
    pub(crate) fn new(owner: Owner) -> Arc<Self> {
        Arc::new(Self {
            owner,
            abandoned: AtomicBool::new(false),
            tray: Mutex::default(),
        })
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.abandoned.load(Relaxed)
    }

    pub(crate) fn deliver(&self, ticket: u64, outcome: Outcome, weight: usize) -> Option<Wake> {
        let mut tray = lock(&self.tray);
        tray.outcomes.push((ticket, outcome));
        tray.bytes += weight;
        let count = tray.outcomes.len();
        let waiter = tray.waiter.take_if(|(_, wanted)| count >= *wanted);
        waiter.map(|(waker, _)| Wake(waker))
    }
}

impl Caller {
    pub(crate) fn new(shared: Arc<Shared>, owner: Owner) -> Self {
        Self {
            shared,
            inbox: Inbox::new(owner),
            outstanding: 0,
            outstanding_bytes: 0,
        }
    }

    /// Queues the requests together, so that an idle board gets them as one batch. Never waits.
    pub fn submit(&mut self, requests: Vec<Request>) {
        self.outstanding += requests.len();
        lock(&self.inbox.tray).outcomes.reserve(requests.len());
        let now = Instant::now();
        let mut items = Vec::with_capacity(requests.len());
        for mut request in requests {
            let find = |digest, key: &_| self.shared.keys().find(self.inbox.owner, digest, key);
            request.job.share_private_key(find);
            let mut item = Item::new(request, Arc::clone(&self.inbox), now);
            self.outstanding_bytes += item.weight();
            // A bad key must get its own error whatever state the boards are in. Other work is
            // checked by the library or on its way to a board, so that none is checked twice.
            item.checked = item.placement == Placement::Hardware && !item.job.needs_preparing();
            if item.checked
                && let Err(error) = item.job.check_keys()
            {
                item.finish(Err(Failure::Invalid(error)), &self.shared.metrics);
            } else {
                items.push(item);
            }
        }
        // Refusals are freed, and their callers woken, outside the lock.
        for (item, failure) in self.shared.update(|scheduler| scheduler.admit(items, now)) {
            item.finish(Err(failure), &self.shared.metrics);
        }
    }

    /// How many requests have outcomes that have not been collected.
    pub fn outstanding(&self) -> usize {
        self.outstanding
    }

    /// The size of those requests' inputs and answers.
    pub fn outstanding_bytes(&self) -> usize {
        self.outstanding_bytes
    }

    /// Collects the outcomes that are ready, with their tickets, once there are `wanted` of them.
    pub fn poll_outcomes(
        &mut self,
        context: &Context<'_>,
        wanted: usize,
    ) -> Poll<Vec<(u64, Outcome)>> {
        let mut tray = lock(&self.inbox.tray);
        if tray.outcomes.len() < wanted {
            tray.waiter = Some((context.waker().clone(), wanted));
            return Poll::Pending;
        }
        self.outstanding -= tray.outcomes.len();
        self.outstanding_bytes -= mem::take(&mut tray.bytes);
        Poll::Ready(mem::take(&mut tray.outcomes))
    }

    /// Waits for every outstanding outcome. They come in no particular order.
    pub async fn finish(mut self) -> Vec<(u64, Outcome)> {
        poll_fn(|context| self.poll_outcomes(context, self.outstanding)).await
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        if self.outstanding > 0 {
            self.inbox.abandoned.store(true, Relaxed);
            self.shared
                .update(|scheduler| scheduler.sweep_by(Instant::now()));
        }
    }
}
