//! The gRPC ports: one connection's life, from its handshake to its end.
//!
//! This stands on `h2`, in place of tonic's or hyper's server. Those cannot size a connection's
//! window by the memory that is free, and they cut off a client that sends many short messages.

mod gathering;
mod header_table;
mod inbox;
mod paced;
mod respond;
mod traffic;
mod window;

use std::{
    future::{pending, poll_fn},
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use h2::{Ping, PingPong};
use kempool_tls::Protocol;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use traffic::Traffic;

use crate::{
    listener::{Listener, Socket},
    memory::Connections,
    peer::{Authenticator, PeerSession, Trust},
    router::Router,
};

/// A peer is pinged this often, and dropped if it does not answer in as long again. A peer that has
/// made no call in this time from its start is asked to leave.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a peer that has no open call, or whose certificate has lapsed, gets to leave.
const PARTING: Duration = Duration::from_secs(1);
/// A connection may be asked to leave early by this share of `limits.connection_age`.
const AGE_SPREAD: f64 = 0.1;

/// What all the gRPC ports share.
#[derive(Clone)]
pub(crate) struct GrpcPorts {
    pub(crate) router: Arc<Router>,
    pub(crate) authenticator: Arc<Authenticator>,
    pub(crate) trust: Trust,
    pub(crate) connections: Arc<Connections>,
}

impl GrpcPorts {
    /// Serves until `stopping` turns true. Every connection holds a receiver until it has ended.
    pub(crate) async fn serve(self, listener: Listener, stopping: watch::Receiver<bool>) {
        let serve_one = |accepted, mut stopping: watch::Receiver<bool>| {
            let (place, ports) = (self.connections.open_grpc()?, self.clone());
            Ok(async move {
                // Boxed, so that a connection does not keep the room that its handshake took.
                let known = (ports.authenticator).authenticate(
                    accepted,
                    &ports.trust,
                    Protocol::Grpc,
                    |tcp| tcp,
                );
                let known = tokio::select! {
                    known = Box::pin(known) => known,
                    _ = stopping.wait_for(|stopping| *stopping) => None,
                };
                if let Some((socket, session)) = known {
                    serve_connection(socket, ports.router, session, stopping).await;
                }
                drop(place);
            })
        };
        listener.serve(stopping, serve_one).await;
    }
}

/// What a connection's traffic and its supervision tell each other. Both are in one task.
#[derive(Default)]
struct Signals {
    is_asked_to_leave: AtomicBool,
    /// Whether it has had a call since this was last cleared.
    has_had_calls: AtomicBool,
}

async fn serve_connection(
    socket: Box<dyn Socket>,
    router: Arc<Router>,
    mut session: PeerSession,
    stopping: watch::Receiver<bool>,
) {
    let (age, signals) = (router.limits.connection_age, Signals::default());
    let handshake = Box::pin(Traffic::handshake(socket, router, session.peer.clone()));
    let traffic = async { carry(handshake.await?, &signals).await };
    tokio::select! {
        // In this order, the traffic sees a signal in the turn in which it is given.
        biased;
        () = supervise(&mut session, stopping, age, &signals) => {}
        result = traffic => {
            if let Err(error) = result {
                tracing::debug!(%error, "connection failed");
            }
        }
    }
}

async fn carry(mut traffic: Traffic, signals: &Signals) -> io::Result<()> {
    let (pings, mut is_leaving) = (traffic.connection.ping_pong(), false);
    let turns = poll_fn(|context| {
        if !is_leaving && signals.is_asked_to_leave.load(Relaxed) {
            traffic.connection.graceful_shutdown();
            is_leaving = true;
        }
        let was_busy = is_leaving && traffic.connection.has_streams();
        let (calls_begun, ended) = (traffic.calls_begun, traffic.poll(context));
        if was_busy || traffic.calls_begun > calls_begun {
            signals.has_had_calls.store(true, Relaxed);
        }
        ended
    });
    tokio::select! {
        biased;
        ended = turns => ended,
        () = until_unanswered(pings) => Ok(()),
    }
}

async fn until_unanswered(pings: Option<PingPong>) {
    let mut pings = pings.expect("nothing else pings on this connection");
    loop {
        sleep(PATIENCE).await;
        if timeout(PATIENCE, pings.ping(Ping::opaque())).await.is_err() {
            return;
        }
    }
}

/// Decides when the peer is asked to leave, and returns when it must be cut off.
async fn supervise(
    session: &mut PeerSession,
    mut stopping: watch::Receiver<bool>,
    age: Duration,
    signals: &Signals,
) {
    let unused = async {
        sleep(PATIENCE).await;
        if signals.has_had_calls.load(Relaxed) {
            pending::<()>().await;
        }
    };
    tokio::select! {
        _ = stopping.wait_for(|stopping| *stopping) => {}
        () = unused => {}
        () = session.lapse() => {}
        // Spread, so that peers who came together do not all come back together.
        () = sleep(age.mul_f64(1.0 - AGE_SPREAD * fastrand::f64())), if !age.is_zero() => {}
    }
    signals.is_asked_to_leave.store(true, Relaxed);
    // Once it is barred its streams are ending with the reason, and a peer that lingers is cut off.
    let barred = async {
        if session.peer.principal.barred().is_none() {
            session.lapse().await;
        }
        sleep(PARTING).await;
    };
    let idle = async {
        signals.has_had_calls.store(false, Relaxed);
        sleep(PARTING).await;
        while signals.has_had_calls.swap(false, Relaxed) {
            sleep(PARTING).await;
        }
    };
    tokio::select! {
        () = barred => {}
        () = idle => {}
    }
}
