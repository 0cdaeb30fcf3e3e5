//! The public gRPC server: `KemService` and `PoolService`, with health and reflection.

mod arrivals;
mod boards;
mod calls;
mod connection;
mod deed;
mod discovery;
mod errors;
mod expiry;
mod holdings;
mod kem;
mod key_messages;
mod key_pairs;
mod key_service;
mod key_use;
mod listener;
mod logging;
mod named;
mod replies;
mod requests;
mod rights;
mod router;
mod security;
mod server;
mod stream;
mod visitor;
mod web;

pub use hyper::header::HeaderName;
pub use logging::log_to_stderr;
pub use router::descriptors;
pub use server::Server;
pub use web::{Exchange, Reply, Web, WebCaller, WebError};

#[cfg(test)]
mod tests;
