//! Master keys, and the seals that they make.

use std::fmt;

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    hkdf::{HKDF_SHA256, KeyType, Salt},
    rand,
};
use base64ct::{Base64, Encoding};
use kempool_memlock::PageLock;
use zeroize::Zeroizing;

use crate::{ErrorKind, Result, StoreError};

const KEY_BYTES: usize = 32;
const ID_BYTES: usize = 8;
const SALT_BYTES: usize = 32;
const TAG_BYTES: usize = 16;
const MAX_KEYS: usize = 64;

/// The first byte of a seal.
const FORMAT: u8 = 1;
const ID_INFO: &[u8] = b"kempool master key id";
const SEAL_INFO: &[u8] = b"kempool seal 1";

/// A master key's public name. It is derived from the key, so the two cannot be mixed up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MasterId([u8; ID_BYTES]);

impl fmt::Display for MasterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&base16ct::lower::encode_string(&self.0))
    }
}

struct MasterKey {
    id: MasterId,
    secret: Zeroizing<Vec<u8>>,
    _unswapped: PageLock,
}

/// The master keys that a server holds, oldest first.
#[derive(Default)]
pub struct Ring {
    keys: Vec<MasterKey>,
    /// Why there are none.
    absence: Option<StoreError>,
}

/// An opened seal.
pub(crate) struct Opened {
    pub(crate) master: MasterId,
    pub(crate) secret: Zeroizing<Vec<u8>>,
}

impl Ring {
    /// Reads keys of 32 bytes in base64 or hex, parted by white space or commas. `#` starts a
    /// comment. An error names the line, and shows nothing of it.
    pub fn parse(text: &[u8]) -> std::result::Result<Self, String> {
        // Dropping NUL and all but ASCII makes byte order marks and UTF-16 read like clean text.
        let mut ascii = Zeroizing::new(String::with_capacity(text.len()));
        ascii.extend((text.iter().filter(|byte| (1..128).contains(*byte))).map(|&b| char::from(b)));
        let mut ring = Self::default();
        for (number, line) in (1..).zip(ascii.lines()) {
            let words = line.split('#').next().unwrap_or_default();
            let words = words.split(|c: char| c == ',' || c.is_ascii_whitespace());
            for word in words.filter(|word| !word.is_empty()) {
                let key = MasterKey::parse(word).ok_or_else(|| {
                    format!(
                        "line {number} is not a master key: expected {KEY_BYTES} bytes as base64 \
                         or hex, as from `openssl rand -base64 {KEY_BYTES}`"
                    )
                })?;
                ring.keys.retain(|other| other.id != key.id);
                ring.keys.push(key);
                if ring.keys.len() > MAX_KEYS {
                    return Err(format!("a ring has at most {MAX_KEYS} master keys"));
                }
            }
        }
        match ring.keys.is_empty() {
            true => Err("it holds no master key".into()),
            false => Ok(ring),
        }
    }

    /// Stands in for a ring that cannot be had yet. Whatever needs a key fails with `cause`.
    pub fn absent(cause: &StoreError) -> Self {
        Self {
            keys: Vec::new(),
            absence: Some(ErrorKind::MasterKey.because(cause.to_string())),
        }
    }

    /// A fresh master key, as a line for a ring's file.
    pub fn generate() -> Result<Zeroizing<String>> {
        let secret = Zeroizing::new(random::<KEY_BYTES>()?);
        let base64 = Zeroizing::new(Base64::encode_string(&*secret));
        let id = MasterKey::new(secret.to_vec().into()).id;
        Ok(format!("{} # {id}\n", *base64).into())
    }

    /// The keys' IDs, oldest first.
    pub fn ids(&self) -> impl Iterator<Item = MasterId> {
        self.keys.iter().map(|key| key.id)
    }

    pub(crate) fn newest(&self) -> Result<MasterId> {
        let none = || ErrorKind::MasterKey.because("there is no master key");
        (self.ids().last()).ok_or_else(|| self.absence.clone().unwrap_or_else(none))
    }

    fn find(&self, id: MasterId, what: &dyn fmt::Display) -> Result<&MasterKey> {
        if let Some(absence) = &self.absence {
            return Err(absence.clone());
        }
        self.keys.iter().find(|key| key.id == id).ok_or_else(|| {
            let held: Vec<_> = self.ids().map(|id| id.to_string()).collect();
            ErrorKind::MasterKey.because(format!(
                "wrong master key: {what} is sealed by master key {id}, but the ring holds [{}]",
                held.join(", ")
            ))
        })
    }

    /// Encrypts `secret`, and binds it to `context`.
    pub(crate) fn seal(&self, master: MasterId, context: &[u8], secret: &[u8]) -> Result<Vec<u8>> {
        let salt = random::<SALT_BYTES>()?;
        let (cipher, nonce) = self.find(master, &"the key store")?.cipher(&salt);
        let mut body = Zeroizing::new(secret.to_vec());
        let tag = (cipher.seal_in_place_separate_tag(nonce, Aad::from(context), &mut body))
            .expect("keys are far below GCM's limit on size");
        Ok([&[FORMAT][..], &master.0, &salt, &body, tag.as_ref()].concat())
    }

    /// Checks and decrypts the seal of `what`.
    pub(crate) fn open(
        &self,
        seal: &[u8],
        context: &[u8],
        what: &dyn fmt::Display,
    ) -> Result<Opened> {
        let parts = || {
            let (id, rest) = seal.strip_prefix(&[FORMAT])?.split_first_chunk()?;
            let (salt, body) = rest.split_first_chunk()?;
            (body.len() >= TAG_BYTES).then_some((MasterId(*id), salt, body))
        };
        let (master, salt, body) =
            parts().ok_or_else(|| StoreError::damaged(what, "its seal is malformed"))?;
        let (cipher, nonce) = self.find(master, what)?.cipher(salt);
        let mut secret = Zeroizing::new(body.to_vec());
        let length = (cipher.open_in_place(nonce, Aad::from(context), &mut secret))
            .map_err(|_| StoreError::damaged(what, "it does not match its seal"))?
            .len();
        secret.truncate(length);
        Ok(Opened { master, secret })
    }
}

impl MasterKey {
    fn new(secret: Zeroizing<Vec<u8>>) -> Self {
        let id = MasterId(*derive(&secret, &[], ID_INFO));
        Self {
            id,
            _unswapped: PageLock::for_master_key(&secret),
            secret,
        }
    }

    fn parse(word: &str) -> Option<Self> {
        let secret = Zeroizing::new(match word.len() == 2 * KEY_BYTES {
            true => base16ct::mixed::decode_vec(word).ok()?,
            false => Base64::decode_vec(word).ok()?,
        });
        (secret.len() == KEY_BYTES).then(|| Self::new(secret))
    }

    /// Each seal has a key of its own, so the nonce can be fixed, and a master key never wears out.
    fn cipher(&self, salt: &[u8; SALT_BYTES]) -> (LessSafeKey, Nonce) {
        let key = derive::<KEY_BYTES>(&self.secret, salt, SEAL_INFO);
        let key = UnboundKey::new(&AES_256_GCM, &*key).expect("the key has AES-256's size");
        (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12]))
    }
}

fn derive<const N: usize>(secret: &[u8], salt: &[u8], info: &[u8]) -> Zeroizing<[u8; N]> {
    struct Length(usize);
    impl KeyType for Length {
        fn len(&self) -> usize {
            self.0
        }
    }
    let mut output = Zeroizing::new([0; N]);
    (Salt::new(HKDF_SHA256, salt).extract(secret))
        .expand(&[info], Length(N))
        .and_then(|material| material.fill(&mut *output))
        .expect("the output is far below HKDF's limit on size");
    output
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    rand::fill(&mut bytes).map_err(|_| StoreError::unavailable("the system gave no randomness"))?;
    Ok(bytes)
}
