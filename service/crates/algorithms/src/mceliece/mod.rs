//! Classic McEliece, round 4.

mod codec;
mod field;
mod goppa;
mod keygen;
mod pivots;
mod software;
mod verify;

use kempool_abi::{mceliece, mceliece_keygen};
use kempool_mceliece::{SECRET_BYTES, SEED_BYTES, SETS, Set};

pub use keygen::sample_keygen_output;

use crate::{Algorithm, Hardware, Operation, Sizes, Standing};

/// An encapsulation's random bytes are SHAKE256 of this many.
const COIN_BYTES: usize = 32;

const NOTE: &str = "Classic McEliece, round 4. NIST did not select it, and preprints of 2026 \
                    (ePrint 2026/1630, 2026/1984) estimate key recovery below the claimed levels, \
                    though no real key has fallen. Choose ML-KEM or a hybrid for new uses.";

/// Each size's bitstreams: for encapsulation and decapsulation, then for key generation.
static HARDWARE: [[Hardware; 2]; 5] = {
    use mceliece::variant as kem;
    use mceliece_keygen::variant as keygen;
    [
        hardware(0, kem::MCELIECE348864, keygen::MCELIECE348864),
        hardware(1, kem::MCELIECE460896, keygen::MCELIECE460896),
        hardware(2, kem::MCELIECE6688128, keygen::MCELIECE6688128),
        hardware(3, kem::MCELIECE6960119, keygen::MCELIECE6960119),
        hardware(4, kem::MCELIECE8192128, keygen::MCELIECE8192128),
    ]
};

const fn hardware(size: usize, kem_variant: u8, keygen_variant: u8) -> [Hardware; 2] {
    let build = Some(SETS[2 * size].name);
    [
        Hardware {
            family: mceliece::NAME,
            family_id: mceliece::ID,
            variant: kem_variant,
            build,
            operations: &[Operation::Encap, Operation::Decap],
            caches_public_keys: true,
            codec: &codec::CODECS[size],
        },
        Hardware {
            family: mceliece_keygen::NAME,
            family_id: mceliece_keygen::ID,
            variant: keygen_variant,
            build,
            operations: &[Operation::Keygen],
            caches_public_keys: false,
            codec: &keygen::CODECS[size],
        },
    ]
}

/// The row of `SETS[index]`. An `f` set differs only in how its keys are made: it shares its size's
/// bitstreams.
pub(crate) const fn row(index: usize) -> Algorithm {
    let set: &'static Set = &SETS[index];
    Algorithm {
        name: set.name,
        oid: None,
        standing: Standing::UnderStudy,
        single_use: false,
        note: NOTE,
        sizes: Sizes {
            public_key: set.public_key_bytes(),
            private_key: set.private_key_bytes(),
            expanded_private_key: None,
            ciphertext: set.ciphertext_bytes(),
            shared_secret: SECRET_BYTES,
            seed: SEED_BYTES,
            randomness: COIN_BYTES,
        },
        software: set,
        hardware: &HARDWARE[index / 2],
    }
}

#[cfg(test)]
mod tests;
