//! HPKE in its base mode, without the KEM: the pool computes that, perhaps on a board.
//!
//! The HPKE libraries hide the KEM's secret, or bring every KEM with them, so the key schedule of
//! RFC 9180 and draft-ietf-hpke-pq is put together here from libraries' HKDF, SHAKE and AEADs.

mod envelope;
mod schedule;
mod suite;

pub use envelope::Envelope;
pub use schedule::Context;
pub use suite::{Aead, Kdf, Kem, Suite};

/// What every AEAD here adds to a plaintext.
pub const TAG_BYTES: usize = 16;
