use std::{error::Error, fmt};

/// Why the store could not do something. Never holds a key or a password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreError {
    /// What can be done about it.
    pub kind: ErrorKind,
    message: String,
}

/// The ways in which the store fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A setting or an argument is wrong.
    Usage,
    /// The database cannot be reached, or does not answer.
    Unavailable,
    /// The database has no room for a write.
    Full,
    /// A row or a file is not as it was written.
    Damaged,
    /// The ring lacks the master key that is needed.
    MasterKey,
    /// A later version of kempool has changed the format.
    Schema,
    /// The store has gone back in time, or another has taken its place.
    RolledBack,
}

impl ErrorKind {
    pub(crate) fn because(self, message: impl Into<String>) -> StoreError {
        StoreError {
            kind: self,
            message: message.into(),
        }
    }
}

impl StoreError {
    /// An error in the settings.
    pub fn usage(message: impl Into<String>) -> Self {
        ErrorKind::Usage.because(message)
    }

    /// Says that `what` is damaged, and how that shows.
    pub fn damaged(what: impl fmt::Display, sign: impl fmt::Display) -> Self {
        ErrorKind::Damaged.because(format!("{what} is damaged or has been altered: {sign}"))
    }

    /// Adds what has come of the failure.
    pub fn and(self, consequence: &str) -> Self {
        self.kind.because(format!("{self}; {consequence}"))
    }

    /// Whether other rows may still be readable.
    pub fn is_about_a_row(&self) -> bool {
        matches!(self.kind, ErrorKind::Damaged | ErrorKind::MasterKey)
    }

    pub(crate) fn unavailable(cause: impl fmt::Display) -> Self {
        ErrorKind::Unavailable.because(format!("the key store is unavailable: {cause}"))
    }

    pub(crate) fn full(cause: impl fmt::Display) -> Self {
        ErrorKind::Full.because(format!(
            "the key store could not write, so its disk may be full: {cause}"
        ))
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for StoreError {}
