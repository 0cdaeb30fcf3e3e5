//! How a board can fail.

use std::{error::Error, fmt};

/// Why a board gave no usable answer.
#[derive(Clone, Debug)]
pub struct Fault {
    /// The kind of trouble.
    pub kind: FaultKind,
    /// For people.
    pub detail: String,
}

/// The kinds of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The link broke, or the agent reported an error.
    Error,
    /// No answer came in time.
    Timeout,
    /// An answer came, but it was damaged.
    BadReply,
    /// An answer came intact, but it was wrong.
    WrongAnswer,
    /// The board turned the batch away: it is full, or has just stopped taking work.
    Busy,
}

impl FaultKind {
    /// A fault of this kind.
    pub fn because(self, detail: impl fmt::Display) -> Fault {
        Fault {
            kind: self,
            detail: detail.to_string(),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl Error for Fault {}
