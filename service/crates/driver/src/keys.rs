//! Which public key lies in which of the board's key buffers.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use kempool_abi::WORD_BYTES;
use sha2::{Digest, Sha256};

use crate::{Error, Limits, Result};

/// A public key's name, with the key itself if it is being sent. The two always agree.
pub struct Key {
    sha256: [u8; 32],
    data: Bytes,
}

impl Key {
    /// Hashes `data`, unless it is empty.
    pub fn new(sha256: &[u8], data: Bytes, limits: &Limits) -> Result<Self> {
        let refuse = |problem| Err(Error::BadBatch(problem));
        let Ok(sha256) = <[u8; 32]>::try_from(sha256) else {
            let size = sha256.len();
            return refuse(format!("key_sha256: expected 32 bytes, got {size}"));
        };
        let (size, most) = (data.len(), limits.key_bytes);
        if size > most {
            return refuse(format!("key: expected at most {most} bytes, got {size}"));
        }
        if size > 0 && Sha256::digest(&data) != sha256 {
            return refuse("key: its SHA-256 is not key_sha256".into());
        }
        // The cache must not keep alive the message that brought the key, which holds secrets.
        let data = Bytes::copy_from_slice(&data);
        Ok(Self { sha256, data })
    }

    /// The size of the key that is being sent, or 0.
    pub fn bytes(&self) -> usize {
        self.data.len()
    }
}

/// A key's place in the cache, which it keeps for as long as a batch holds this.
pub struct CachedKey {
    sha256: [u8; 32],
    /// The index of its buffer.
    pub(crate) slot: usize,
    pub(crate) words: usize,
    /// The key, until the driver has copied it into that buffer.
    pub(crate) unwritten: Mutex<Bytes>,
}

/// Gives each buffer to one key, and takes the least recently used back first.
pub struct KeyCache {
    slots: usize,
    /// The least recently used comes first.
    keys: Vec<Arc<CachedKey>>,
}

impl KeyCache {
    /// An empty cache.
    pub fn new(limits: &Limits) -> Self {
        Self {
            slots: limits.cached_keys,
            keys: Vec::new(),
        }
    }

    /// Whether the key is in the cache.
    pub fn contains(&self, key: &Key) -> bool {
        self.position(key).is_some()
    }

    /// Finds the key, or adds it if it comes with its data.
    pub fn pin(&mut self, key: Key) -> Result<Arc<CachedKey>> {
        let cached = match self.position(&key) {
            Some(index) => self.keys.remove(index),
            None if key.data.is_empty() => return Err(Error::KeyMissing),
            None => Arc::new(CachedKey {
                sha256: key.sha256,
                slot: self.free_slot()?,
                words: key.data.len().div_ceil(WORD_BYTES),
                unwritten: key.data.into(),
            }),
        };
        self.keys.push(Arc::clone(&cached));
        Ok(cached)
    }

    /// Forgets every key. No batch that holds one now may run afterwards.
    pub fn clear(&mut self) {
        self.keys.clear();
    }

    fn position(&self, key: &Key) -> Option<usize> {
        self.keys.iter().position(|it| it.sha256 == key.sha256)
    }

    fn free_slot(&mut self) -> Result<usize> {
        if self.keys.len() < self.slots {
            return Ok(self.keys.len());
        }
        let unused = self.keys.iter().position(|it| Arc::strong_count(it) == 1);
        let index = unused.ok_or(Error::KeysInUse(self.slots))?;
        Ok(self.keys.remove(index).slot)
    }
}
