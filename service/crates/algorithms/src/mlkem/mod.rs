//! ML-KEM (FIPS 203).

mod codec;
mod software;

pub(crate) use codec::hardware;
pub(crate) use software::{MlKem512, MlKem768, MlKem1024};

use crate::Sizes;

/// 256 coefficients of 12 bits.
const POLYNOMIAL_BYTES: usize = 384;
/// Every seed, hash, message and shared secret.
const SYMBOL_BYTES: usize = 32;
/// d, then z.
const SEED_BYTES: usize = 2 * SYMBOL_BYTES;

/// The sizes for a module of rank `k` whose ciphertexts keep `du` and `dv` bits a coefficient.
pub(crate) const fn sizes(k: usize, du: usize, dv: usize) -> Sizes {
    Sizes {
        public_key: POLYNOMIAL_BYTES * k + SYMBOL_BYTES,
        private_key: SEED_BYTES,
        expanded_private_key: Some(2 * POLYNOMIAL_BYTES * k + 3 * SYMBOL_BYTES),
        ciphertext: 256 / 8 * (du * k + dv),
        shared_secret: SYMBOL_BYTES,
        seed: SEED_BYTES,
        randomness: SYMBOL_BYTES,
    }
}

/// The public key inside an expanded private key, which is s, ek, H(ek) and z.
fn embedded_public_key(expanded: &[u8]) -> &[u8] {
    let vector_bytes = (expanded.len() - 3 * SYMBOL_BYTES) / 2;
    &expanded[vector_bytes..expanded.len() - 2 * SYMBOL_BYTES]
}

#[cfg(test)]
mod tests;
