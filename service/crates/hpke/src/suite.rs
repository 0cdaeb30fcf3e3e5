//! The algorithms of a suite, by their numbers in IANA's HPKE registries.

/// A KEM whose secret HPKE takes as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kem(pub(crate) u16);

impl Kem {
    /// The KEM of one of our algorithms, if HPKE has it.
    pub fn of(algorithm: &str) -> Option<Self> {
        Some(Self(match algorithm {
            "ML-KEM-512" => 0x0040,
            "ML-KEM-768" => 0x0041,
            "ML-KEM-1024" => 0x0042,
            // HPKE calls it MLKEM768-X25519. Its other hybrids are not the TLS groups.
            "X-Wing" => 0x647a,
            _ => return None,
        }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kdf {
    HkdfSha256 = 0x01,
    HkdfSha384 = 0x02,
    HkdfSha512 = 0x03,
    Shake128 = 0x10,
    Shake256 = 0x11,
}

impl TryFrom<u32> for Kdf {
    type Error = String;

    fn try_from(id: u32) -> Result<Self, String> {
        let got = match id {
            0x01 => return Ok(Self::HkdfSha256),
            0x02 => return Ok(Self::HkdfSha384),
            0x03 => return Ok(Self::HkdfSha512),
            0x10 => return Ok(Self::Shake128),
            0x11 => return Ok(Self::Shake256),
            0x12 => " (TurboSHAKE128), which is not supported",
            0x13 => " (TurboSHAKE256), which is not supported",
            _ => "",
        };
        Err(format!(
            "expected 1 (HKDF-SHA256), 2 (HKDF-SHA384), 3 (HKDF-SHA512), 16 (SHAKE128) or 17 \
             (SHAKE256), got {id}{got}"
        ))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Aead {
    Aes128Gcm = 1,
    Aes256Gcm = 2,
    ChaCha20Poly1305 = 3,
}

impl TryFrom<u32> for Aead {
    type Error = String;

    fn try_from(id: u32) -> Result<Self, String> {
        match id {
            1 => Ok(Self::Aes128Gcm),
            2 => Ok(Self::Aes256Gcm),
            3 => Ok(Self::ChaCha20Poly1305),
            _ => Err(format!(
                "expected 1 (AES-128-GCM), 2 (AES-256-GCM) or 3 (ChaCha20-Poly1305), got {id}"
            )),
        }
    }
}

/// A cipher suite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Suite {
    pub kem: Kem,
    pub kdf: Kdf,
    pub aead: Aead,
}

impl Suite {
    /// The three numbers, as `suite_id` has them.
    pub(crate) fn numbers(self) -> [u8; 6] {
        let [[a, b], [c, d], [e, f]] =
            [self.kem.0, self.kdf as u16, self.aead as u16].map(u16::to_be_bytes);
        [a, b, c, d, e, f]
    }
}
