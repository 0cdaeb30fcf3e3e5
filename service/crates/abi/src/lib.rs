//! Packs jobs into the two buffers that the shell reads and writes (see `docs/hardware/abi.md`).

mod checksum;
mod generated;
mod layout;
mod pack;
mod parse;
pub mod properties;
mod stored;

pub use checksum::{checksum, public_checksum};
pub use generated::*;
pub use layout::{KeyDigest, Layout};
pub use pack::{Footprint, JobSpec, Segment, pack};
pub use parse::{Finished, ReplyError};
pub use stored::StoredKey;

#[cfg(all(test, target_arch = "x86_64", target_os = "linux"))]
mod memcheck;
#[cfg(test)]
mod tests;
