//! Stands between a board's link and the rest of the pool, and lets only checked answers through.

pub(crate) mod known;
pub(crate) mod patience;
pub(crate) mod runner;
pub(crate) mod verifier;
