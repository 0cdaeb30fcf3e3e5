//! A private key that many jobs read, and whose checksum is therefore taken only once.

use zeroize::Zeroizing;

use crate::{WORD_BYTES, checksum};

/// A private key in the form that a core reads.
pub struct StoredKey {
    pub(crate) bytes: Zeroizing<Vec<u8>>,
    pub(crate) checksum: Zeroizing<u32>,
    parity: Zeroizing<u8>,
}

impl StoredKey {
    /// The key must be a whole number of words.
    pub fn new(bytes: Zeroizing<Vec<u8>>) -> Self {
        assert!(bytes.len().is_multiple_of(WORD_BYTES));
        Self {
            checksum: checksum(0, &bytes).into(),
            parity: parity(&bytes).into(),
            bytes,
        }
    }

    /// Lends the key out.
    pub fn expose(&self) -> &[u8] {
        &self.bytes
    }

    /// False once a bit of it has flipped.
    pub fn is_intact(&self) -> bool {
        parity(&self.bytes) == *self.parity
    }
}

fn parity(bytes: &[u8]) -> u8 {
    bytes.iter().fold(0, |sum, byte| sum ^ byte)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flipped_bit_shows() {
        let bytes: Vec<_> = (0..=255).collect();
        let mut key = StoredKey::new(bytes.into());
        assert!(key.is_intact());
        key.bytes[100] ^= 4;
        assert!(!key.is_intact());
    }
}
