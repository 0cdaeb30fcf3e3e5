//! The checks that the libraries leave out, or make without giving a reason.

use kempool_mceliece::{Library, SEED_BYTES, Set, Stream};
use subtle::ConstantTimeEq;

use super::codec::core_key;
use crate::{Input, InputError, Kem, Operation, Output, Secret};

/// Before round 4, a ciphertext ended with a hash of its error vector.
const CONFIRMATION_BYTES: usize = 32;

const CHECKED: &str = "the padding has been checked";

impl Kem for Set {
    fn run(&self, input: &Input) -> Result<Output, InputError> {
        self.check_keys(input)?;
        let library = Library::best();
        Ok(match input {
            Input::Keygen { seed, .. } => {
                let (public_key, private_key) = library.keygen(self, seed.expose());
                Output::Keygen {
                    public_key,
                    private_key: private_key.into(),
                }
            }
            Input::Encap {
                public_key,
                randomness,
            } => {
                let random = Stream::expanding(randomness.expose());
                let (ciphertext, secret) = library.encap(self, public_key, random).expect(CHECKED);
                Output::Encap {
                    ciphertext,
                    shared_secret: secret.into(),
                }
            }
            Input::Decap {
                private_key,
                ciphertext,
            } => {
                let secret = library.decap(self, private_key.expose(), ciphertext);
                Output::Decap {
                    shared_secret: secret.expect(CHECKED).into(),
                }
            }
        })
    }

    fn check_keys(&self, input: &Input) -> Result<(), InputError> {
        match input {
            Input::Keygen { .. } => Ok(()),
            Input::Encap { public_key, .. } => {
                match public_key.form(|| badly_padded(public_key, self.columns())) {
                    None => Ok(()),
                    Some((row, bits)) => Err(InputError::PublicKey(format!(
                        "non-zero padding bits: the top {bits} bits of each row's last byte must be \
                     zero, and row {row}'s are not"
                    ))),
                }
            }
            Input::Decap {
                private_key,
                ciphertext,
            } => {
                core_key(self, private_key)?;
                match badly_padded(ciphertext, self.rows()) {
                    None => Ok(()),
                    Some((_, bits)) => Err(InputError::Ciphertext(format!(
                        "non-zero padding bits: the top {bits} bits of the last byte must be zero"
                    ))),
                }
            }
        }
    }

    /// A private key does not hold its public key, but it starts with the seed of both. Nothing
    /// obliges its maker to have kept the true one.
    fn public_key(&self, private_key: &[u8]) -> Result<Option<Vec<u8>>, InputError> {
        let seed = &private_key[..SEED_BYTES];
        let (public_key, again) = Library::best().keygen(self.semi_systematic(), seed);
        let (again, polynomial) = (Secret::from(again), self.polynomial());
        let genuine = again.expose()[polynomial.clone()].ct_eq(&private_key[polynomial]);
        Ok(bool::from(genuine).then_some(public_key))
    }

    fn prepares_private_keys(&self) -> bool {
        true
    }

    fn library(&self) -> &'static str {
        Library::best().name
    }

    fn is_long(&self, operation: Operation) -> bool {
        match operation {
            Operation::Keygen => true,
            Operation::Encap => false,
            Operation::Decap => !Library::best().quick_decap,
        }
    }

    fn explain_ciphertext_size(&self, size: usize) -> Option<&'static str> {
        (size == self.ciphertext_bytes() + CONFIRMATION_BYTES).then_some(
            "that is the older format of round 3, which ends with a confirmation hash and derives \
             other secrets; the sender must use round 4",
        )
    }
}

/// The first row of `bits` bits that has a padding bit set, and how many padding bits a row has.
pub(super) fn badly_padded(rows: &[u8], bits: usize) -> Option<(usize, usize)> {
    let (bytes, used) = (bits.div_ceil(8), bits % 8);
    if used == 0 {
        return None;
    }
    let row = rows
        .chunks(bytes)
        .position(|row| row[bytes - 1] >> used != 0)?;
    Some((row, 8 - used))
}
