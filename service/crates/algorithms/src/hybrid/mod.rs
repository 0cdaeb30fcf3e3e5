//! Hybrids of ML-KEM and a curve: the three groups of TLS, and X-Wing.
//!
//! What is public here does not refer to [`crate::ALGORITHMS`], so a program that does a curve half
//! itself links no other algorithm.

mod curve;
mod group;
mod scheme;

use kempool_abi::mlkem::{ID, NAME, variant};

pub use curve::{Curve, CurveKey};
pub use group::{Group, TLS_GROUPS};

use crate::{Algorithm, Hardware, Operation, Sizes, Standing};
use scheme::{Combiner, Hybrid};

const TLS_NOTE: &str = "A hybrid group of TLS 1.3, with shares and secrets in its layout. For \
                        ephemeral keys: the secret is two secrets joined, and needs a key \
                        derivation over the transcript.";

/// Defines a function that gives a row of the table.
macro_rules! row {
    ($row:ident, $group:expr, $combiner:ident, $variant:ident) => {
        pub(crate) const fn $row() -> Algorithm {
            static HYBRID: Hybrid = Hybrid {
                group: &TLS_GROUPS[$group],
                combiner: Combiner::$combiner,
            };
            static HARDWARE: [Hardware; 1] = hardware(&HYBRID, variant::$variant);
            row(&HYBRID, &HARDWARE)
        }
    };
}

row!(x25519_mlkem768, 0, Join, ML_KEM_768);
row!(p256_mlkem768, 1, Join, ML_KEM_768);
row!(p384_mlkem1024, 2, Join, ML_KEM_1024);
// X-Wing's public keys and ciphertexts are laid out as X25519MLKEM768's.
row!(x_wing, 0, XWing, ML_KEM_768);

const fn hardware(hybrid: &'static Hybrid, variant: u8) -> [Hardware; 1] {
    [Hardware {
        family: NAME,
        family_id: ID,
        variant,
        build: None,
        operations: &Operation::ALL,
        caches_public_keys: false,
        codec: hybrid,
    }]
}

const fn row(hybrid: &'static Hybrid, hardware: &'static [Hardware]) -> Algorithm {
    let group = hybrid.group;
    let (mlkem, scalar) = (&group.mlkem_sizes, group.curve.scalar_bytes());
    let joined = Algorithm {
        name: group.name,
        oid: None,
        standing: Standing::Standard,
        single_use: false,
        note: TLS_NOTE,
        sizes: Sizes {
            public_key: group.public_key_bytes(),
            private_key: mlkem.private_key + scalar,
            expanded_private_key: match mlkem.expanded_private_key {
                Some(bytes) => Some(bytes + scalar),
                None => None,
            },
            ciphertext: group.ciphertext_bytes(),
            shared_secret: group.secret_bytes(),
            seed: mlkem.seed + scalar,
            randomness: mlkem.randomness + scalar,
        },
        software: hybrid,
        hardware,
    };
    match hybrid.combiner {
        Combiner::Join => joined,
        Combiner::XWing => Algorithm {
            name: "X-Wing",
            oid: Some("1.3.6.1.4.1.62253.25722"),
            note: "ML-KEM-768 and X25519, hashed together; the hybrid for keys that are kept",
            sizes: Sizes {
                private_key: 32,
                expanded_private_key: None,
                shared_secret: 32,
                seed: 32,
                ..joined.sizes
            },
            ..joined
        },
    }
}

#[cfg(test)]
mod tests;
