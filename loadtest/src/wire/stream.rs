//! A `Stream` call that many operations share.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use h2::{SendStream, client::ResponseFuture};
use kempool_client::{Connection, Method, Replies, send_paced};
use kempool_proto::v1::OperationResult;
use prost::{Message, bytes::Bytes};
use tokio::{
    sync::{Notify, oneshot},
    task::AbortHandle,
};

use super::{Body, Request};
use crate::{
    locked,
    problem::{Problem, UNAVAILABLE},
};

/// The most operations to write at once.
const BURST: usize = 64;

type Answer = Result<OperationResult, Problem>;

#[derive(Default)]
struct Ledger {
    next_id: u64,
    unsent: BTreeMap<u64, Request>,
    waiting: HashMap<u64, oneshot::Sender<Answer>>,
    ended: bool,
}

#[derive(Default)]
struct Shared {
    ledger: Mutex<Ledger>,
    submitted: Notify,
}

pub(super) struct Stream {
    connection: Arc<Connection>,
    shared: Arc<Shared>,
    task: AbortHandle,
}

/// A claim to one answer. Dropping it forgets the operation.
pub(super) struct Ticket {
    id: u64,
    answer: oneshot::Receiver<Answer>,
    shared: Arc<Shared>,
}

impl Stream {
    pub(super) fn open(connection: &Arc<Connection>, timeout: Duration) -> Result<Self, Problem> {
        let (response, sink) = connection.start(&Method::new("/kempool.v1.KemService/Stream"))?;
        let carrier = Arc::clone(connection);
        let shared = Arc::<Shared>::default();
        let ours = Arc::clone(&shared);
        let task = tokio::spawn(async move {
            let Err(problem) = tokio::select! {
                ended = ours.read(response, &carrier) => ended,
                never = ours.write(sink, timeout) => match never {},
            };
            let mut ledger = locked(&ours.ledger);
            ledger.ended = true;
            for (_, waiter) in ledger.waiting.drain() {
                waiter.send(Err(problem.clone())).ok();
            }
        });
        Ok(Self {
            connection: Arc::clone(connection),
            shared,
            task: task.abort_handle(),
        })
    }

    pub(super) fn is_on(&self, connection: &Arc<Connection>) -> bool {
        Arc::ptr_eq(&self.connection, connection)
    }

    /// `None` if the stream has ended.
    pub(super) fn submit(&self, request: &Request) -> Option<Ticket> {
        let mut ledger = locked(&self.shared.ledger);
        if ledger.ended {
            return None;
        }
        let (id, (waiter, answer)) = (ledger.next_id, oneshot::channel());
        ledger.next_id += 1;
        ledger.unsent.insert(id, request.clone());
        ledger.waiting.insert(id, waiter);
        self.shared.submitted.notify_one();
        let shared = Arc::clone(&self.shared);
        Some(Ticket { id, answer, shared })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Shared {
    async fn read(
        &self,
        response: ResponseFuture,
        connection: &Arc<Connection>,
    ) -> Result<Infallible, Problem> {
        let response = response.await.map_err(|error| connection.lost(&error))?;
        let mut replies = Replies::new(response, connection)?;
        while let Some(reply) = replies.next().await? {
            let result = OperationResult::decode(reply)?;
            if let Some(waiter) = locked(&self.ledger).waiting.remove(&result.id) {
                waiter.send(Ok(result)).ok();
            }
        }
        Err(Problem::new(UNAVAILABLE, "the server ended the stream"))
    }

    /// Writes only as fast as the server reads. If the stream breaks, the reader learns why.
    async fn write(&self, mut sink: SendStream<Bytes>, timeout: Duration) -> Infallible {
        loop {
            let mut body = Body::default();
            let mut count = 0;
            while count < BURST
                && let Some((id, request)) = locked(&self.ledger).unsent.pop_first()
            {
                body.push(id, &request, timeout);
                count += 1;
            }
            if count == 0 {
                self.submitted.notified().await;
            }
            for piece in body.into_pieces() {
                if !send_paced(&mut sink, piece).await {
                    return std::future::pending().await;
                }
            }
        }
    }
}

impl Ticket {
    pub(super) async fn redeem(mut self) -> Answer {
        let closed = |_| Err(Problem::new(UNAVAILABLE, "the stream was closed"));
        (&mut self.answer).await.unwrap_or_else(closed)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut ledger = locked(&self.shared.ledger);
        ledger.unsent.remove(&self.id);
        ledger.waiting.remove(&self.id);
    }
}
