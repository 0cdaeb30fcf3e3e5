//! Hands requests for pages and metrics to the application, which is Python's. It gets no bodies.

use std::sync::{
    Mutex, PoisonError,
    atomic::{AtomicBool, Ordering::SeqCst},
    mpsc,
};

use hyper::http::request::Parts;
use kempool_access::Right;
use tokio::sync::oneshot;

use super::error::{WebError, WebResponse};
use crate::peer::{Peer, Trust};

const MAX_WAITING_REQUESTS: usize = 256;

/// A request that waits for the application.
pub struct Exchange {
    /// Its method, target and headers.
    pub head: Parts,
    /// Who sent it.
    pub caller: PageCaller,
    /// Takes the answer. Dropping it answers with status 500.
    pub reply: oneshot::Sender<WebResponse>,
}

/// The sender of a request for a page.
pub struct PageCaller {
    peer: Peer,
    trust: Trust,
    public_status: bool,
}

impl PageCaller {
    /// As a policy names it.
    pub fn identity(&self) -> &str {
        self.peer.principal.identity()
    }

    /// Whether the request came through TLS.
    pub fn is_secure(&self) -> bool {
        matches!(self.trust, Trust::Tls(_))
    }

    /// Admits it to a page, or records the refusal.
    pub fn check(&self, right: Right) -> Result<(), WebError> {
        match (&self.trust, right) {
            (Trust::Public, Right::BoardView) if self.public_status => Ok(()),
            _ => Ok(self.peer.principal.check(right)?),
        }
    }
}

pub(super) struct Pages {
    /// `None` only wakes the receiver.
    sender: mpsc::SyncSender<Option<Exchange>>,
    receiver: Mutex<mpsc::Receiver<Option<Exchange>>>,
    is_closed: AtomicBool,
    public_status: bool,
}

impl Pages {
    pub(super) fn new(public_status: bool) -> Self {
        let (sender, receiver) = mpsc::sync_channel(MAX_WAITING_REQUESTS);
        Self {
            sender,
            receiver: receiver.into(),
            is_closed: AtomicBool::new(false),
            public_status,
        }
    }

    pub(super) async fn answer(
        &self,
        head: Parts,
        peer: Peer,
        trust: Trust,
    ) -> Result<WebResponse, WebError> {
        let (reply, replied) = oneshot::channel();
        let caller = PageCaller {
            peer,
            trust,
            public_status: self.public_status,
        };
        let exchange = Exchange {
            head,
            caller,
            reply,
        };
        let busy = |_| WebError::plain(429, "too many pages are asked for; retry after a pause");
        self.sender.try_send(Some(exchange)).map_err(busy)?;
        (replied.await).map_err(|_| WebError::plain(500, "the request was not answered"))
    }

    /// Passes over requests whose senders have hung up.
    pub(super) fn next(&self) -> Option<Exchange> {
        let receiver = self.receiver.lock().unwrap_or_else(PoisonError::into_inner);
        while !self.is_closed.load(SeqCst) {
            let exchange = receiver.recv().ok()??;
            if !exchange.reply.is_closed() {
                return Some(exchange);
            }
        }
        None
    }

    pub(super) fn close(&self) {
        self.is_closed.store(true, SeqCst);
        self.sender.try_send(None).ok();
    }
}
