use std::{
    future::poll_fn,
    mem,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll},
};

use crate::{
    contention::lock,
    item::{Call, weight},
    request::{Outcome, Owner, Request},
    router::{admission::admit, round::Router},
};

/// One call's or stream's access to the pool. Every request gets exactly one outcome; dropping the
/// caller cancels those that have none yet.
pub struct Caller {
    router: Arc<Router>,
    call: Arc<Call>,
    outstanding: usize,
    outstanding_bytes: usize,
}

impl Caller {
    pub(crate) fn new(router: Arc<Router>, owner: Owner) -> Self {
        Self {
            router,
            call: Arc::new(Call {
                owner,
                cancelled: false.into(),
                inbox: Default::default(),
            }),
            outstanding: 0,
            outstanding_bytes: 0,
        }
    }

    /// Queues the requests together, so that an idle board gets them as one batch. Never waits.
    pub fn submit(&mut self, requests: Vec<Request>) {
        self.outstanding += requests.len();
        self.outstanding_bytes += requests.iter().map(|it| weight(&it.job)).sum::<usize>();
        lock(&self.call.inbox).outcomes.reserve(requests.len());
        admit(&self.router, &self.call, requests);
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
        let mut inbox = lock(&self.call.inbox);
        if inbox.outcomes.len() < wanted {
            inbox.waiter = Some((context.waker().clone(), wanted));
            return Poll::Pending;
        }
        self.outstanding -= inbox.outcomes.len();
        self.outstanding_bytes -= mem::take(&mut inbox.bytes);
        Poll::Ready(mem::take(&mut inbox.outcomes))
    }

    /// Waits for every outstanding outcome. They come in no particular order.
    pub async fn finish(mut self) -> Vec<(u64, Outcome)> {
        poll_fn(|context| self.poll_outcomes(context, self.outstanding)).await
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.call.cancelled.store(true, Relaxed);
    }
}
