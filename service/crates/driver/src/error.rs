use std::{error, fmt};

/// Why a batch did not run, or a load failed. The messages are for people, and hold no job's bytes.
#[derive(Debug)]
pub enum Error {
    /// The batch breaks the ABI's rules or the board's limits. It never reached the hardware.
    BadBatch(String),
    /// The batch names a key that is not in the cache, and does not bring it.
    KeyMissing,
    /// Batches are using this many cached keys, which is all of them.
    KeysInUse(usize),
    /// The hardware is not what was expected, reported a fault, or did not answer in time.
    Hardware(String),
    /// The platform's own error, such as a lack of memory.
    Platform(Box<dyn error::Error + Send + Sync>),
    /// An error of the platform that it did not foresee. No wipe can be expected to mend it.
    Unforeseen(Box<dyn error::Error + Send + Sync>),
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadBatch(message) | Self::Hardware(message) => f.write_str(message),
            Self::KeyMissing => f.write_str("the key is not in the board's cache"),
            Self::KeysInUse(keys) => write!(f, "batches are using all {keys} cached keys"),
            Self::Platform(error) | Self::Unforeseen(error) => error.fmt(f),
        }
    }
}

impl error::Error for Error {}
