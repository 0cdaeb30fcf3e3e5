//! NewHope (USENIX Security 2016).

mod codec;
mod software;

use kempool_newhope::{Ciphertext, PrivateKey, PublicKey, SYMBOL_BYTES, Seed};

use crate::{Algorithm, Sizes, Standing};

pub(crate) const ROW: Algorithm = Algorithm {
    name: "newhope-usenix",
    oid: None,
    standing: Standing::Research,
    single_use: true,
    note: "NewHope of 2016, for research. It is only passively secure: a key pair serves one \
           decap, since answers to chosen ciphertexts reveal a reused private key.",
    sizes: Sizes {
        public_key: size_of::<PublicKey>(),
        private_key: size_of::<PrivateKey>(),
        expanded_private_key: None,
        ciphertext: size_of::<Ciphertext>(),
        shared_secret: SYMBOL_BYTES,
        seed: size_of::<Seed>(),
        randomness: SYMBOL_BYTES,
    },
    software: &software::NewHope,
    hardware: &codec::HARDWARE,
};
