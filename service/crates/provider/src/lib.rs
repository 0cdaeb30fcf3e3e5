//! An OpenSSL provider of the hybrid TLS groups. The curve half is computed here, and the ML-KEM
//! half by a kempool server, so the server alone never learns a connection's secret.
//!
//! `openssl` speaks the provider interface, and calls `exchange`, which splits a group in two.
//! `offload` decides where the ML-KEM half runs, `remote` makes the call, and `link` waits for it.
//! Inside an ASYNC job, `host` pauses the job and `waiters` has it resumed. `stored` is the other
//! thing on offer: a key in the server's store, as a private key of OpenSSL's.
//!
//! The host may fork, drop its rights, change its root and forbid threads after loading us. So
//! connections and locks belong to one process, calls run on the caller's thread, and files and
//! names are left to the `watcher`.

mod breaker;
mod config;
mod counters;
mod daemon;
mod exchange;
mod host;
mod link;
mod log;
mod message;
mod offload;
mod openssl;
mod per_process;
mod remote;
mod shared;
mod sigpipe;
mod stack;
mod stored;
mod waiters;
mod watcher;

pub use openssl::OSSL_provider_init;

#[cfg(test)]
mod tests;
