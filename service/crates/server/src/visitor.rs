//! Who is at the other end of a connection, and for how long that holds.

use std::{
    collections::HashMap,
    future::pending,
    pin::Pin,
    sync::{Arc, Mutex, PoisonError},
    task::{Context, Poll, ready},
};

use kempool_access::{ANONYMOUS, Access, Cause, Certificate, LOOPBACK, Principal, Refusal};
use kempool_pool::{Owner, Pool};
use kempool_proto::AnyAuthority;
use kempool_tls::{Acceptor, Protocol, Rejection, Session};
use tokio::sync::watch;
use tokio_stream::Stream;
use tonic::Status;

use crate::{
    errors::ApiError,
    holdings::{Account, Holdings},
    listener::{Accepted, Socket},
    router::Terms,
};

/// A connection's caller.
#[derive(Clone)]
pub(crate) struct Visitor {
    pub(crate) principal: Arc<Principal>,
    pub(crate) owner: Owner,
    pub(crate) account: Arc<Account>,
    /// Turns true once the principal is barred.
    pub(crate) lapsed: watch::Receiver<bool>,
}

/// What a port takes its callers to be.
#[derive(Clone)]
pub(crate) enum Trust {
    /// Loopback or a Unix socket, without TLS.
    Local,
    /// Any other address without TLS.
    Public,
    Tls(Arc<Acceptor>),
}

/// Turns connections into visitors.
pub(crate) struct Reception {
    access: Arc<Access>,
    pool: Arc<Pool>,
    holdings: Arc<Holdings>,
    owners: Mutex<HashMap<Box<str>, Connected>>,
}

/// An identity's owner and account, and how many connections it has.
type Connected = ((Owner, Arc<Account>), usize);

/// A visitor's time on one connection.
pub(crate) struct Visit {
    pub(crate) visitor: Visitor,
    reception: Arc<Reception>,
    session: Option<Session>,
    lapsed: watch::Sender<bool>,
}

impl Reception {
    pub(crate) fn new(access: &Arc<Access>, pool: &Arc<Pool>, held_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            access: Arc::clone(access),
            pool: Arc::clone(pool),
            holdings: Holdings::new(held_bytes),
            owners: Mutex::default(),
        })
    }

    /// Finds out who has connected. `None` means that they are gone, or were turned away.
    pub(crate) async fn greet(
        self: Arc<Self>,
        accepted: Accepted,
        trust: &Trust,
        protocol: Protocol,
    ) -> Option<(Box<dyn Socket>, Visit)> {
        Some(match (accepted, trust) {
            (Accepted::Unix(socket), _) => {
                let peer = socket.peer_cred().ok()?;
                let process = peer.pid().map_or(String::new(), |pid| format!("pid:{pid}"));
                let visit = self.visit(&format!("uid:{}", peer.uid()), &process, None);
                match protocol {
                    Protocol::Grpc => (Box::new(AnyAuthority::new(socket)), visit),
                    Protocol::Http => (Box::new(socket), visit),
                }
            }
            (Accepted::Tcp(socket, peer), Trust::Tls(acceptor)) => {
                let (socket, session) = match acceptor.accept(socket, protocol).await {
                    Ok(both) => both,
                    Err(rejection) => {
                        let peer = peer.ip().to_canonical().to_string();
                        self.access.turn_away(&peer, &refusal(rejection?));
                        return None;
                    }
                };
                let identity = session.identity.clone();
                let name = identity.as_deref().unwrap_or(ANONYMOUS);
                tracing::debug!(identity, %peer, post_quantum = session.post_quantum, "TLS");
                let visit = self.visit(name, &peer.to_string(), Some(session));
                if identity.is_none() {
                    let problem = "the certificate has no URI or DNS name among its subject \
                                   alternative names; a common name is not enough";
                    (visit.visitor.principal).bar(Refusal::new(Cause::NoIdentity, problem));
                }
                (Box::new(socket), visit)
            }
            (Accepted::Tcp(socket, peer), _) => {
                let local = matches!(trust, Trust::Local) && peer.ip().is_loopback();
                let identity = if local { LOOPBACK } else { ANONYMOUS };
                let visit = self.visit(identity, &peer.to_string(), None);
                (Box::new(socket), visit)
            }
        })
    }

    fn visit(self: Arc<Self>, identity: &str, peer: &str, session: Option<Session>) -> Visit {
        let (mut owner, mut account) = (Owner::unique(), self.holdings.account());
        // These two stand for many callers, who must not share prepared keys.
        if ![LOOPBACK, ANONYMOUS].contains(&identity) {
            let mut owners = self.owners.lock().unwrap_or_else(PoisonError::into_inner);
            let first = ((owner, account), 0);
            let (shared, connections) = owners.entry(identity.into()).or_insert(first);
            *connections += 1;
            (owner, account) = shared.clone();
        }
        let lapsed = watch::Sender::new(false);
        Visit {
            visitor: Visitor {
                principal: self.access.principal(identity, peer),
                owner,
                account,
                lapsed: lapsed.subscribe(),
            },
            reception: self,
            session,
            lapsed,
        }
    }
}

impl Visit {
    /// Waits until the certificate no longer holds, and then bars its bearer.
    pub(crate) async fn lapse(&mut self) {
        let Some(session) = &mut self.session else {
            return pending().await;
        };
        let refusal = refusal(session.lapse().await);
        self.visitor.principal.expel(refusal);
        self.lapsed.send_replace(true);
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let Reception { owners, pool, .. } = &*self.reception;
        let mut owners = owners.lock().unwrap_or_else(PoisonError::into_inner);
        let identity = self.visitor.principal.identity();
        if let Some((_, connections @ 2..)) = owners.get_mut(identity) {
            *connections -= 1;
        } else {
            owners.remove(identity);
            drop(owners);
            pool.forget(self.visitor.owner);
        }
    }
}

fn refusal(rejection: Rejection) -> Refusal {
    let cause = Cause::ALL.iter().find(|it| it.name() == rejection.reason);
    let certificate = rejection.shown.map(|shown| Certificate {
        identity: shown.identity.unwrap_or_default(),
        serial: shown.serial,
    });
    Refusal {
        certificate: certificate.map(Box::new),
        ..Refusal::new(*cause.unwrap_or(&Cause::HandshakeFailed), rejection.detail)
    }
}

/// A reply stream that ends, with the reason, as soon as its caller is barred.
pub(crate) struct WhileWelcome<S> {
    replies: Option<S>,
    principal: Arc<Principal>,
    lapse: Pin<Box<dyn Future<Output = ()> + Send>>,
}

impl<S> WhileWelcome<S> {
    pub(crate) fn new(terms: Terms, replies: S) -> Self {
        let mut lapsed = terms.lapsed;
        Self {
            replies: Some(replies),
            principal: terms.principal,
            lapse: Box::pin(async move {
                if lapsed.wait_for(|lapsed| *lapsed).await.is_err() {
                    pending().await
                }
            }),
        }
    }
}

impl<T, S: Stream<Item = Result<T, Status>> + Unpin> Stream for WhileWelcome<S> {
    type Item = S::Item;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let Some(replies) = &mut this.replies else {
            return Poll::Ready(None);
        };
        if this.principal.barred().is_none() {
            if let Poll::Ready(next) = Pin::new(replies).poll_next(context) {
                return Poll::Ready(next);
            }
            ready!(this.lapse.as_mut().poll(context));
        }
        this.replies = None;
        let refusal = this.principal.barred().cloned();
        Poll::Ready(refusal.map(|refusal| Err(ApiError::from(refusal).into())))
    }
}
