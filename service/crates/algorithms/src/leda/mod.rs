//! LEDAcrypt 3.0 KEM-CPA, with our uniform error sampler.

mod codec;
mod software;

use kempool_abi::ldpc::{ID, NAME, variant};
use kempool_leda::SETS;

use crate::{Algorithm, Hardware, Operation, Sizes, Standing};

const NOTE: &str = "LEDAcrypt 3.0 KEM-CPA, for research only. Use a key pair for one \
                    decapsulation: failures give the key away. Its defective error sampler is \
                    replaced by our own repair, which has had no outside review and interoperates \
                    with no other implementation.";

static HARDWARE: [[Hardware; 1]; 9] = [
    hardware(0, variant::LEDA_UNIFORM_C1),
    hardware(1, variant::LEDA_UNIFORM_C2),
    hardware(2, variant::LEDA_UNIFORM_C3),
    hardware(3, variant::LEDA_UNIFORM_C4),
    hardware(4, variant::LEDA_UNIFORM_C5),
    hardware(5, variant::LEDA_UNIFORM_C6),
    hardware(6, variant::LEDA_UNIFORM_C7),
    hardware(7, variant::LEDA_UNIFORM_C8),
    hardware(8, variant::LEDA_UNIFORM_C9),
];

const fn hardware(index: usize, variant: u8) -> [Hardware; 1] {
    [Hardware {
        family: NAME,
        family_id: ID,
        variant,
        build: None,
        operations: &[Operation::Decap],
        caches_public_keys: false,
        codec: &SETS[index],
    }]
}

/// The row of `SETS[index]`.
pub(crate) const fn row(index: usize) -> Algorithm {
    let set = &SETS[index];
    Algorithm {
        name: set.name,
        oid: None,
        standing: Standing::Research,
        single_use: true,
        note: NOTE,
        sizes: Sizes {
            public_key: set.public_key_bytes(),
            private_key: set.private_key_bytes(),
            expanded_private_key: None,
            ciphertext: set.ciphertext_bytes(),
            shared_secret: set.secret_bytes(),
            seed: 2 * set.seed_bytes(),
            randomness: set.seed_bytes(),
        },
        software: set,
        hardware: &HARDWARE[index],
    }
}
