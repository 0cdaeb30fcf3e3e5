//! Diffie-Hellman on AWS-LC, with the checks of RFC 8446, sections 4.2.8.2 and 7.4.2. The library's
//! own random generator is never started.

use std::sync::Arc;

use aws_lc_rs::agreement::{self, ParsedPublicKey, PrivateKey, UnparsedPublicKey};
use kempool_awslc::{x25519, x25519_share};
use shake::{ExtendableOutput, Shake256};
use zeroize::Zeroizing;

use crate::Secret;

/// A group's classical half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Curve {
    X25519,
    P256,
    P384,
}

/// A private scalar and its share. Clones are cheap, and the last one wipes the scalar.
#[derive(Clone)]
pub struct CurveKey {
    curve: Curve,
    private: Arc<Scalar>,
    share: Vec<u8>,
}

enum Scalar {
    /// In our own memory, where a stored key's can be kept out of swap.
    X25519(Secret),
    Nist(PrivateKey),
}

/// The orders of the NIST curves' groups, highest digit first.
const P256_ORDER: [u128; 2] = [
    0xFFFFFFFF_00000000_FFFFFFFF_FFFFFFFF,
    0xBCE6FAAD_A7179E84_F3B9CAC2_FC632551,
];
const P384_ORDER: [u128; 3] = [
    0xFFFFFFFF_FFFFFFFF_FFFFFFFF_FFFFFFFF,
    0xFFFFFFFF_FFFFFFFF_C7634D81_F4372DDF,
    0x581A0DB2_48B0A77A_ECEC196A_CCC52973,
];

/// Every 255-bit number, as its high and low digits, that X25519 sends to zero: 0, 1, the two
/// coordinates of order 8, and p - 1 to p + 1.
pub(super) const SMALL_ORDER: [[u128; 2]; 7] = [
    [0, 0],
    [0, 1],
    [
        0x00B8495F_16056286_FDB1329C_EB8D09DA,
        0x6AC49FF1_FAE35616_AEB8413B_7C7AEBE0,
    ],
    [
        0x57119FD0_DD4E22D8_868E1C58_C45C4404,
        0x5BEF839C_55B1D0B1_248C50A3_BC959C5F,
    ],
    [u128::MAX >> 1, u128::MAX - 19],
    [u128::MAX >> 1, u128::MAX - 18],
    [u128::MAX >> 1, u128::MAX - 17],
];

impl Curve {
    /// The name that people see.
    pub const fn name(self) -> &'static str {
        match self {
            Self::X25519 => "X25519",
            Self::P256 => "P-256",
            Self::P384 => "P-384",
        }
    }

    /// The size of a private key, and of an agreed secret.
    pub const fn scalar_bytes(self) -> usize {
        match self {
            Self::X25519 | Self::P256 => 32,
            Self::P384 => 48,
        }
    }

    /// The size of a public share.
    pub const fn share_bytes(self) -> usize {
        match self {
            Self::X25519 => 32,
            Self::P256 | Self::P384 => 1 + 2 * self.scalar_bytes(),
        }
    }

    /// A key from the operating system's randomness.
    pub fn generate(self) -> Result<CurveKey, getrandom::Error> {
        let mut random = Zeroizing::new(vec![0; self.scalar_bytes()]);
        getrandom::fill(&mut random)?;
        Ok(self.key_from_random(&random))
    }

    /// The key with this scalar, which is big-endian on the NIST curves.
    pub fn key(self, scalar: &[u8]) -> Result<CurveKey, String> {
        self.check_scalar(scalar)?;
        let (private, share) = if self == Self::X25519 {
            let share = x25519_share(sized(scalar));
            (Scalar::X25519(scalar.into()), share.to_vec())
        } else {
            let private = PrivateKey::from_private_key(self.algorithm(), scalar);
            let private = private.map_err(|_| self.problem("is not a private key"))?;
            let share = private.compute_public_key();
            let share = share.map_err(|_| self.problem("has no public key"))?;
            (Scalar::Nist(private), share.as_ref().to_vec())
        };
        Ok(CurveKey {
            curve: self,
            share,
            private: Arc::new(private),
        })
    }

    /// Finds what [`CurveKey::agree`] would refuse, without a scalar multiplication.
    pub fn check_share(self, share: &[u8]) -> Result<(), String> {
        self.parse_share(share).map(drop)
    }

    /// Random bytes that are no scalar, one time in 2^32 on P-256, are hashed until they are.
    pub(super) fn key_from_random(self, random: &[u8]) -> CurveKey {
        let mut scalar = Zeroizing::new(random.to_vec());
        while self.check_scalar(&scalar).is_err() {
            let refused = Zeroizing::new(scalar.to_vec());
            scalar.resize(self.scalar_bytes(), 0);
            Shake256::digest_xof(&refused, &mut scalar);
        }
        self.key(&scalar).expect("the scalar is in range")
    }

    /// Only the verdict shows in the time.
    pub(super) fn check_scalar(self, scalar: &[u8]) -> Result<(), String> {
        self.check_size(scalar, self.scalar_bytes())?;
        let order: &[u128] = match self {
            Self::X25519 => return Ok(()),
            Self::P256 => &P256_ORDER,
            Self::P384 => &P384_ORDER,
        };
        let order = order.iter().flat_map(|digit| digit.to_be_bytes());
        let (mut borrow, mut any) = (0, 0);
        for (&byte, limit) in scalar.iter().rev().zip(order.rev()) {
            borrow = (i32::from(byte) - i32::from(limit) + borrow) >> 8;
            any |= i32::from(byte);
        }
        match borrow & any {
            0 => Err(self.problem("must be a number from 1 to the group's order less 1")),
            _ => Ok(()),
        }
    }

    fn parse_share(self, share: &[u8]) -> Result<ParsedPublicKey, String> {
        self.check_size(share, self.share_bytes())?;
        match (self, share.as_chunks().0) {
            (Self::X25519, &[low, high]) => {
                // RFC 7748 ignores the top bit.
                let high = u128::from_le_bytes(high) & u128::MAX >> 1;
                if SMALL_ORDER.contains(&[high, u128::from_le_bytes(low)]) {
                    return Err(self.problem("has small order, so its secret would be all zeros"));
                }
            }
            _ if share[0] != 4 => {
                return Err(self.problem("must be an uncompressed point, whose first byte is 4"));
            }
            _ => {}
        }
        let parsed = UnparsedPublicKey::new(self.algorithm(), share).try_into();
        parsed.map_err(|_| self.problem("is not a point on the curve"))
    }

    fn check_size(self, bytes: &[u8], expected: usize) -> Result<(), String> {
        match bytes.len() {
            actual if actual == expected => Ok(()),
            actual => Err(self.problem(&format!("has {actual} bytes, expected {expected}"))),
        }
    }

    fn problem(self, what: &str) -> String {
        format!("its {} half {what}", self.name())
    }

    fn algorithm(self) -> &'static agreement::Algorithm {
        match self {
            Self::X25519 => &agreement::X25519,
            Self::P256 => &agreement::ECDH_P256,
            Self::P384 => &agreement::ECDH_P384,
        }
    }
}

impl CurveKey {
    /// What the peer is sent.
    pub fn share(&self) -> &[u8] {
        &self.share
    }

    /// Checks the peer's share, and gives the secret that both sides have.
    pub fn agree(&self, peer: &[u8]) -> Result<Secret, String> {
        let parsed = self.curve.parse_share(peer)?;
        let secret = match &*self.private {
            Scalar::X25519(scalar) => x25519(sized(scalar.expose()), sized(peer)).map(Secret::from),
            Scalar::Nist(key) => agreement::agree(key, parsed, (), |secret| Ok(secret.into())).ok(),
        };
        secret.ok_or_else(|| self.curve.problem("gives no secret"))
    }
}

fn sized(bytes: &[u8]) -> &[u8; 32] {
    bytes.try_into().expect("the size has been checked")
}
