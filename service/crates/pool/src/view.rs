//! A board as operators see it.

use std::sync::Arc;

use crate::link::{AgentStatus, BoardState, Build};

/// The longest board name that replies carry.
pub const MAX_NAME_BYTES: usize = 32;

/// Names a board from when it is attached until it has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BoardId(pub(crate) u64);

/// One board's record.
#[derive(Clone, Debug, Default)]
pub struct BoardView {
    /// The name given to [`crate::Pool::attach`], else the board's own, else its address.
    pub name: Arc<str>,
    /// Where its agent listens.
    pub address: String,
    /// Its state.
    pub state: BoardState,
    /// Why it is in that state.
    pub reason: String,
    /// What it last said it had loaded.
    pub build: Option<Arc<Build>>,
    /// What its agent last said of it.
    pub agent: AgentStatus,
    /// Whether every answer is recomputed.
    pub probation: bool,
    /// Jobs that are queued for it or running on it.
    pub queued: usize,
    /// Jobs that it has answered, self-tests apart.
    pub jobs: u64,
    /// How many of those were recomputed in software.
    pub checked: u64,
    /// Times that it has been caught in a wrong answer.
    pub mismatches: u64,
    /// Times that it has dropped out of service or failed its self-test.
    pub faults: u64,
    /// The DMA memory that its agent holds.
    pub buffer_bytes: u64,
}

/// The end of a long name, which is where socket paths differ.
pub(crate) fn shortened(name: &str) -> Arc<str> {
    let starts = name.len().saturating_sub(MAX_NAME_BYTES)..=name.len();
    starts
        .into_iter()
        .find_map(|start| name.get(start..))
        .unwrap_or_default()
        .into()
}
