use std::{error::Error, fmt};

use kempool_algorithms::InputError;
use kempool_store::{State, StoreError};

/// Why something cannot be done with a stored key. Never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyError {
    /// This field of the request is wrong, for this reason.
    Invalid(&'static str, String),
    /// The algorithm refuses its input.
    Input(InputError),
    /// There is no such key or version.
    NotFound(String),
    /// The name is taken.
    Exists(String),
    /// The idempotency ID belongs to a different request.
    Repeated(String),
    /// The key or version is disabled, or is waiting to be destroyed.
    Disabled(String),
    /// The key or version has been erased.
    Destroyed(String),
    /// The key was not made exportable.
    NotExportable(String),
    /// The key has no private half.
    PublicOnly(String),
    /// Enabling would cancel a destruction, which the caller may not do.
    WouldCancel,
    /// Too many calls are waiting for the store.
    Busy,
    /// The store failed.
    Store(StoreError),
}

/// A key, or with a number above zero one of its versions, for a message.
pub(crate) fn subject(name: &str, version: u32) -> String {
    match version {
        0 => format!("key {name:?}"),
        _ => format!("version {version} of key {name:?}"),
    }
}

pub(crate) fn require_enabled(state: State, name: &str, version: u32) -> Result<(), KeyError> {
    let is = |what| format!("{} {what}", subject(name, version));
    match state {
        State::Enabled => Ok(()),
        State::Disabled => Err(KeyError::Disabled(is("is disabled"))),
        State::DestroyScheduled => Err(KeyError::Disabled(is(
            "is waiting to be destroyed; enabling it cancels that",
        ))),
        State::Destroyed => Err(KeyError::destroyed(name, version)),
    }
}

impl KeyError {
    pub(crate) fn destroyed(name: &str, version: u32) -> Self {
        Self::Destroyed(format!("{} has been destroyed", subject(name, version)))
    }

    /// Whether it says that a key or version is absent, disabled or destroyed.
    pub fn is_about_state(&self) -> bool {
        matches!(
            self,
            Self::NotFound(_) | Self::Disabled(_) | Self::Destroyed(_)
        )
    }

    /// Says what a key cannot do for want of its private half.
    pub fn public_only(name: &str, so: &str) -> Self {
        Self::PublicOnly(format!("key {name:?} is only a public key, so {so}"))
    }
}

impl From<StoreError> for KeyError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<InputError> for KeyError {
    fn from(error: InputError) -> Self {
        Self::Input(error)
    }
}

impl fmt::Display for KeyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(field, problem) => write!(f, "{field}: {problem}"),
            Self::Input(error) => error.fmt(f),
            Self::Store(error) => error.fmt(f),
            Self::NotFound(message)
            | Self::Exists(message)
            | Self::Repeated(message)
            | Self::Disabled(message)
            | Self::Destroyed(message)
            | Self::NotExportable(message)
            | Self::PublicOnly(message) => f.write_str(message),
            Self::WouldCancel => f.write_str("enabling it would cancel its destruction"),
            Self::Busy => {
                f.write_str("too many calls are waiting for the key store; retry after a pause")
            }
        }
    }
}

impl Error for KeyError {}
