//! From a name to a job: the path of every encapsulation and decapsulation with a stored key.

use std::sync::Arc;

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use kempool_algorithms::{Algorithm, Input, InputError, Job, KeptKey, Secret, find};
use kempool_memlock::PageLock;
use kempool_store::{Fingerprint, HardwareUse};
use tokio::time::Instant;

use crate::{KeyError, Keys, Result, cache::Slot, check_name};

/// The most keys that may be waiting to be read.
const MAX_LOADS: usize = 16_384;
/// What a parsed key may take beside its bytes. ML-KEM-1024's matrix and vectors are the most.
const PARSED_BYTES: usize = 16 << 10;

/// A key on its way from the store, for all who want it. It goes on even if they all leave.
pub(crate) type Load = Shared<BoxFuture<'static, Result<Arc<UsableKey>>>>;

/// A key now, or soon.
pub enum Lookup {
    /// The answer was at hand.
    Ready(Result<Arc<UsableKey>>),
    /// The store is being asked.
    Loading(Load),
}

/// One half of an enabled version.
pub struct UsableKey {
    /// Its algorithm.
    pub algorithm: &'static Algorithm,
    /// Its version.
    pub version: u32,
    /// The SHA-256 of its public key.
    pub fingerprint: Fingerprint,
    /// Whether its private key may go to a board.
    pub hardware: HardwareUse,
    bytes: Secret,
    _unswapped: Option<PageLock>,
    kept: Arc<KeptKey>,
}

impl UsableKey {
    /// A job for a key from [`Keys::public_half`].
    pub fn encapsulation(&self, randomness: Secret) -> std::result::Result<Job, InputError> {
        self.job(Input::Encap {
            public_key: self.bytes.expose().to_vec(),
            randomness,
        })
    }

    /// A job for a key from [`Keys::private_half`].
    pub fn decapsulation(&self, ciphertext: Vec<u8>) -> std::result::Result<Job, InputError> {
        self.job(Input::Decap {
            private_key: self.bytes.expose().into(),
            ciphertext,
        })
    }

    fn job(&self, input: Input) -> std::result::Result<Job, InputError> {
        Ok(Job::new(self.algorithm, input)?.keeping(&self.kept))
    }

    /// The size of the key, of which each job holds a copy.
    pub fn size(&self) -> usize {
        self.bytes.expose().len()
    }

    pub(crate) fn memory(&self) -> usize {
        self.size() + PARSED_BYTES
    }
}

impl Keys {
    /// The public key of the latest version.
    pub fn public_half(self: &Arc<Self>, name: &str) -> Lookup {
        self.look_up(name, 0)
    }

    /// The private key of a version. There is no default, since the wrong version would give a
    /// wrong secret and no error.
    pub fn private_half(self: &Arc<Self>, name: &str, version: std::num::NonZero<u32>) -> Lookup {
        self.look_up(name, version.get())
    }

    fn look_up(self: &Arc<Self>, name: &str, version: u32) -> Lookup {
        if let Err(error) = check_name("key_name", name) {
            return Lookup::Ready(Err(error));
        }
        let (mut cache, now) = (self.cache(), Instant::now());
        let trusted = now < cache.trusted_until;
        let slot = cache.find(name, version).filter(|_| trusted);
        let hit = matches!(slot, Some(Slot::Ready(_)));
        self.lookups.increment([usize::from(!hit)]);
        match slot {
            Some(Slot::Ready(entry)) => {
                entry.used = now;
                return Lookup::Ready(Ok(Arc::clone(&entry.key)));
            }
            Some(Slot::Loading(_, load)) => return Lookup::Loading(load.clone()),
            None => {}
        }
        if !trusted && let Some(outage) = &cache.outage {
            return Lookup::Ready(Err(outage.clone().into()));
        }
        if cache.loading >= MAX_LOADS {
            return Lookup::Ready(Err(KeyError::Busy));
        }

        let (keys, owned, number) = (Arc::clone(self), name.to_owned(), cache.start_load());
        let task = tokio::spawn(async move {
            let key = keys.load(&owned, version).await.map(Arc::new);
            (keys.cache()).end_load((&owned, version, number), key.as_ref().ok().cloned());
            key
        });
        // Only the runtime's shutdown ends the task early.
        let load = task.map(|ended| ended.unwrap_or(Err(KeyError::Busy)));
        let load = load.boxed().shared();
        if trusted {
            cache.reserve(name, version, number, load.clone());
        }
        Lookup::Loading(load)
    }

    async fn load(&self, name: &str, version: u32) -> Result<UsableKey> {
        let (row, material) = self.enabled_material(name, version).await?;
        let bytes: Secret = match version {
            0 => material.public_key.into(),
            _ if row.traits.public_only => {
                return Err(KeyError::public_only(name, "it cannot decapsulate"));
            }
            _ => material.private_key.into(),
        };
        Ok(UsableKey {
            algorithm: find(&row.traits.algorithm)?,
            version: row.version,
            fingerprint: row.fingerprint,
            hardware: row.traits.hardware,
            _unswapped: (version != 0).then(|| PageLock::for_cached_key(bytes.expose())),
            bytes,
            kept: KeptKey::new(row.fingerprint),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;
    use crate::cache::Cache;

    fn start(cache: &mut Cache) -> u64 {
        let number = cache.start_load();
        cache.reserve("k", 0, number, pending().boxed().shared());
        number
    }

    fn end(cache: &mut Cache, number: u64, version: u32) {
        let key = UsableKey {
            algorithm: find("ML-KEM-768").unwrap(),
            version,
            fingerprint: [0; 32],
            hardware: HardwareUse::Never,
            bytes: Vec::new().into(),
            _unswapped: None,
            kept: KeptKey::new([0; 32]),
        };
        cache.end_load(("k", 0, number), Some(Arc::new(key)));
    }

    #[test]
    fn a_load_that_a_change_overtook_is_not_kept() {
        let mut cache = Cache::new(1 << 20);
        let stale = start(&mut cache);
        cache.forget("k");
        let fresh = start(&mut cache);
        end(&mut cache, stale, 1);
        assert_eq!(cache.len(), 0);
        end(&mut cache, fresh, 2);
        assert!(matches!(cache.find("k", 0), Some(Slot::Ready(it)) if it.key.version == 2));
        assert_eq!(cache.loading, 0);
    }

    #[test]
    fn a_key_larger_than_the_cache_is_not_kept() {
        let mut cache = Cache::new(1024);
        let number = start(&mut cache);
        end(&mut cache, number, 1);
        assert_eq!(cache.len(), 0);
    }
}
