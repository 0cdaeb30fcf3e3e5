//! The batches that a board has accepted and not yet answered.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use kempool_driver::{Batch, Finished};
use tokio::sync::oneshot;
use tonic::Status;

/// Bounds on the batches of all servers that wait for a free buffer.
#[derive(Clone, Copy, Debug)]
pub struct QueueLimits {
    /// How many may wait.
    pub batches: usize,
    /// For how long.
    pub wait: Duration,
}

/// A caller's only hold on a batch. Dropping it takes a waiting batch out of the queue. It does
/// nothing to a running one, whose buffers stay the hardware's until it is done.
pub(crate) type Answer = oneshot::Receiver<Result<Finished, Status>>;

pub(crate) struct Ticket {
    server: u64,
    /// Whether its jobs are callers', and not known-answer tests.
    is_work: bool,
    jobs: u32,
    queued: Instant,
    waited: Duration,
    answer: oneshot::Sender<Result<Finished, Status>>,
}

impl Ticket {
    fn fail(self, status: Status) {
        self.answer.send(Err(status)).ok();
    }

    fn abort(self, reason: &str) {
        self.fail(Status::aborted(format!("the batch was dropped: {reason}")));
    }
}

/// In order of arrival.
pub(crate) struct Queue {
    limits: QueueLimits,
    waiting: VecDeque<(Ticket, Batch)>,
    running: VecDeque<Ticket>,
}

impl Queue {
    pub(crate) fn new(limits: QueueLimits) -> Self {
        Self {
            limits,
            waiting: VecDeque::new(),
            running: VecDeque::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.waiting.len() + self.running.len()
    }

    pub(crate) fn has_work(&self) -> bool {
        let waiting = self.waiting.iter().map(|(ticket, _)| ticket);
        waiting.chain(&self.running).any(|ticket| ticket.is_work)
    }

    /// Whose batch the hardware is on.
    pub(crate) fn server_ahead(&self) -> Option<u64> {
        self.running.front().map(|ticket| ticket.server)
    }

    /// Forgets waiting batches whose callers have left, and refuses those that waited too long.
    pub(crate) fn prune(&mut self, now: Instant) {
        let wait = self.limits.wait;
        self.waiting.retain(|(it, _)| !it.answer.is_closed());
        let stale = (self.waiting).partition_point(|(it, _)| it.queued + wait < now);
        for (ticket, _) in self.waiting.drain(..stale) {
            let problem = format!("the batch waited {} s for its turn", wait.as_secs_f64());
            ticket.fail(Status::resource_exhausted(problem));
        }
    }

    pub(crate) fn push(
        &mut self,
        batch: Batch,
        server: u64,
        is_work: bool,
        now: Instant,
    ) -> Answer {
        let (answer, receiver) = oneshot::channel();
        let ticket = Ticket {
            server,
            is_work,
            jobs: batch.jobs,
            queued: now,
            waited: Duration::ZERO,
            answer,
        };
        self.waiting.push_back((ticket, batch));
        receiver
    }

    /// Counts the oldest waiting batch as running.
    pub(crate) fn start_next(&mut self, now: Instant) -> Option<Batch> {
        let (mut ticket, batch) = self.waiting.pop_front()?;
        ticket.waited = now - ticket.queued;
        self.running.push_back(ticket);
        Some(batch)
    }

    pub(crate) fn finish_oldest(&mut self, mut finished: Finished) {
        let ticket = self.running.pop_front().expect("each batch has a ticket");
        tracing::debug!(jobs = ticket.jobs, cycles = finished.device_cycles, "batch");
        finished.wait += ticket.waited;
        ticket.answer.send(Ok(finished)).ok();
    }

    pub(crate) fn drop_waiting(&mut self, reason: &str) {
        (self.waiting.drain(..)).for_each(|(ticket, _)| ticket.abort(reason));
    }

    pub(crate) fn drop_running(&mut self, reason: &str) {
        (self.running.drain(..)).for_each(|ticket| ticket.abort(reason));
    }
}
