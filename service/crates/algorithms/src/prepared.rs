//! Work on a job or its key that is too slow for a lock or an async thread, and worth sharing.

use std::{
    any::Any,
    sync::{Arc, OnceLock},
};

use kempool_abi::KeyDigest;
use kempool_memlock::PageLock;
use sha2::{Digest, Sha256};

use crate::{Input, InputError, Job, KeptKey, Secret};

/// What a [`crate::Preparer`] makes of one private key. The first job to need it works it out.
#[derive(Debug, Default)]
pub struct PreparedKey(OnceLock<Result<(Secret, Option<PageLock>), InputError>>);

/// Work on one job that a board leaves to the host, and that software placement does not need.
pub trait HostPart: Sync {
    /// Does the work. It fails only where [`crate::Kem::check_keys`] does.
    fn compute(&self, input: &Input) -> Result<Computed, InputError>;
}

/// What a [`HostPart`] leaves for its codec, in a type of the codec's own.
pub type Computed = Box<dyn Any + Send + Sync>;

/// What is known so far of a job's key.
#[derive(Debug, Default)]
pub(crate) struct KeyWork {
    pub(crate) digest: OnceLock<KeyDigest>,
    pub(crate) prepared: OnceLock<Arc<PreparedKey>>,
    pub(crate) kept: Option<Arc<KeptKey>>,
    computed: OnceLock<Result<Computed, InputError>>,
}

impl Job {
    /// Whether [`Job::check_keys`] or [`Job::encode`] is slow until [`Job::prepare`] has run.
    pub fn needs_preparing(&self) -> bool {
        self.key_to_cache().is_some()
            || self.key_to_prepare().is_some()
            || self
                .hardware()
                .is_some_and(|it| it.codec.host_part().is_some())
    }

    /// Checks the job, and readies it for a board. If `earlier` has the same public key, that key
    /// is not hashed again.
    pub fn prepare(&self, earlier: Option<&Self>) -> Result<(), InputError> {
        self.check_keys()?;
        self.computed()?;
        let same = earlier.filter(|earlier| earlier.key_to_cache() == self.key_to_cache());
        if let Some(digest) = same.unwrap_or(self).cached_key() {
            self.key_work.digest.get_or_init(|| *digest);
        }
        Ok(())
    }

    /// The name of the job's public key in a board's cache, if it goes there.
    pub fn cached_key(&self) -> Option<&KeyDigest> {
        let key = self.key_to_cache()?;
        let hash = || Sha256::digest(key).into();
        Some(self.key_work.digest.get_or_init(hash))
    }

    /// If the job's private key needs preparing, asks `find` where that work is kept. `find` gets
    /// a hash of the algorithm and the whole key.
    pub fn share_prepared_key(&self, find: impl FnOnce(KeyDigest) -> Arc<PreparedKey>) {
        if let Some(key) = self.key_to_prepare() {
            self.key_work.prepared.get_or_init(|| {
                let algorithm = self.algorithm().index().to_le_bytes();
                let hash = Sha256::new().chain_update(algorithm).chain_update(key);
                find(hash.finalize().into())
            });
        }
    }

    /// The part of [`Job::prepare`] without which a job cannot be encoded.
    pub fn check_prepared_key(&self) -> Result<(), InputError> {
        self.prepared_key()?;
        self.computed().map(drop)
    }

    /// What the codec's [`HostPart`] computed. The job must be valid.
    pub(crate) fn host_part<T: Any>(&self) -> &T {
        let computed = self.computed().ok().flatten();
        (computed.and_then(|it| it.downcast_ref())).expect("the job has been prepared")
    }

    fn computed(&self) -> Result<Option<&Computed>, InputError> {
        let Some(part) = self.hardware().and_then(|it| it.codec.host_part()) else {
            return Ok(None);
        };
        let computed = (self.key_work.computed).get_or_init(|| part.compute(self.input()));
        computed.as_ref().map(Some).map_err(Clone::clone)
    }

    pub(crate) fn prepared_key(&self) -> Result<Option<&Secret>, InputError> {
        let (Some(preparer), Some(key)) = (self.algorithm().preparer, self.key_to_prepare()) else {
            return Ok(None);
        };
        let place = self.key_work.prepared.get_or_init(Arc::default);
        let prepared = place.0.get_or_init(|| {
            let prepared = preparer.prepare(key)?;
            let lock =
                (self.keeps_private_key()).then(|| PageLock::for_cached_key(prepared.expose()));
            Ok((prepared, lock))
        });
        (prepared.as_ref().map(|(key, _)| Some(key))).map_err(Clone::clone)
    }

    fn key_to_cache(&self) -> Option<&[u8]> {
        match self.input() {
            Input::Encap { public_key, .. } if self.hardware()?.caches_public_keys => {
                Some(public_key)
            }
            _ => None,
        }
    }

    fn key_to_prepare(&self) -> Option<&[u8]> {
        match self.input() {
            Input::Decap { private_key, .. } if self.algorithm().preparer.is_some() => {
                Some(private_key.expose())
            }
            _ => None,
        }
    }
}
