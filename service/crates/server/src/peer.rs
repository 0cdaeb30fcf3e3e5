//! Who is at the other end of a connection, and for how long that holds.

use std::{
    collections::HashMap,
    future::pending,
    sync::{Arc, Mutex, PoisonError},
};

use kempool_access::{ANONYMOUS, Access, Cause, Certificate, LOOPBACK, Principal, Refusal};
use kempool_pool::{Owner, Pool};
use kempool_proto::AnyAuthority;
use kempool_tls::{Acceptor, Protocol, Rejection, Session};
use tokio::{net::TcpStream, sync::watch};

use crate::{
    listener::{Accepted, Socket},
    memory::{Account, Budget},
};

/// A connection's caller.
#[derive(Clone)]
pub(crate) struct Peer {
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

/// Turns connections into peers.
pub(crate) struct Authenticator {
    access: Arc<Access>,
    pool: Arc<Pool>,
    budget: Arc<Budget>,
    owners: Mutex<HashMap<Box<str>, Connected>>,
}

/// An identity's owner and account, and how many connections it has.
type Connected = ((Owner, Arc<Account>), usize);

/// A peer's time on one connection.
pub(crate) struct PeerSession {
    pub(crate) peer: Peer,
    authenticator: Arc<Authenticator>,
    tls: Option<Session>,
    lapsed: watch::Sender<bool>,
}

impl Authenticator {
    pub(crate) fn new(access: &Arc<Access>, pool: &Arc<Pool>, budget: &Arc<Budget>) -> Arc<Self> {
        Arc::new(Self {
            access: Arc::clone(access),
            pool: Arc::clone(pool),
            budget: Arc::clone(budget),
            owners: Mutex::default(),
        })
    }

    /// Finds out who has connected. `None` means that they are gone, or were turned away.
    /// `under_tls` gives the socket that TLS is spoken on.
    pub(crate) async fn authenticate<S: Socket + 'static>(
        self: Arc<Self>,
        accepted: Accepted,
        trust: &Trust,
        protocol: Protocol,
        under_tls: impl FnOnce(TcpStream) -> S,
    ) -> Option<(Box<dyn Socket>, PeerSession)> {
        Some(match (accepted, trust) {
            (Accepted::Unix(socket), _) => {
                let peer = socket.peer_cred().ok()?;
                let process = peer.pid().map_or(String::new(), |pid| format!("pid:{pid}"));
                let session = self.session(&format!("uid:{}", peer.uid()), &process, None);
                match protocol {
                    Protocol::Grpc => (Box::new(AnyAuthority::new(socket)), session),
                    Protocol::Http => (Box::new(socket), session),
                }
            }
            (Accepted::Tcp(socket, peer), Trust::Tls(acceptor)) => {
                let (socket, tls) = match acceptor.accept(under_tls(socket), protocol).await {
                    Ok(both) => both,
                    Err(rejection) => {
                        let peer = peer.ip().to_canonical().to_string();
                        self.access.turn_away(&peer, &refusal(rejection?));
                        return None;
                    }
                };
                let identity = tls.identity.clone();
                let name = identity.as_deref().unwrap_or(ANONYMOUS);
                tracing::debug!(identity, %peer, post_quantum = tls.post_quantum, "TLS");
                let session = self.session(name, &peer.to_string(), Some(tls));
                if identity.is_none() {
                    let problem = "the certificate has no URI or DNS name among its subject \
                                   alternative names; a common name is not enough";
                    (session.peer.principal).bar(Refusal::new(Cause::NoIdentity, problem));
                }
                (Box::new(socket), session)
            }
            (Accepted::Tcp(socket, peer), _) => {
                let local = matches!(trust, Trust::Local) && peer.ip().is_loopback();
                let identity = if local { LOOPBACK } else { ANONYMOUS };
                let session = self.session(identity, &peer.to_string(), None);
                (Box::new(socket), session)
            }
        })
    }

    fn session(
        self: Arc<Self>,
        identity: &str,
        address: &str,
        tls: Option<Session>,
    ) -> PeerSession {
        let (mut owner, mut account) = (Owner::unique(), self.budget.account());
        // These two stand for many callers, who must not share prepared keys.
        if ![LOOPBACK, ANONYMOUS].contains(&identity) {
            let mut owners = self.owners.lock().unwrap_or_else(PoisonError::into_inner);
            let first = ((owner, account), 0);
            let (shared, connections) = owners.entry(identity.into()).or_insert(first);
            *connections += 1;
            (owner, account) = shared.clone();
        }
        let lapsed = watch::Sender::new(false);
        PeerSession {
            peer: Peer {
                principal: self.access.principal(identity, address),
                owner,
                account,
                lapsed: lapsed.subscribe(),
            },
            authenticator: self,
            tls,
            lapsed,
        }
    }
}

impl PeerSession {
    /// Waits until the certificate no longer holds, and then bars its bearer.
    pub(crate) async fn lapse(&mut self) {
        let Some(tls) = &mut self.tls else {
            return pending().await;
        };
        let refusal = refusal(tls.lapse().await);
        self.peer.principal.expel(refusal);
        self.lapsed.send_replace(true);
    }
}

impl Drop for PeerSession {
    fn drop(&mut self) {
        let Authenticator { owners, pool, .. } = &*self.authenticator;
        let mut owners = owners.lock().unwrap_or_else(PoisonError::into_inner);
        let identity = self.peer.principal.identity();
        if let Some((_, connections @ 2..)) = owners.get_mut(identity) {
            *connections -= 1;
        } else {
            owners.remove(identity);
            drop(owners);
            pool.forget(self.peer.owner);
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
