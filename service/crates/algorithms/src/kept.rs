//! Keys that serve many jobs, and so are parsed, hashed and prepared only once.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use kempool_abi::KeyDigest;
use kempool_memlock::PageLock;

use crate::{Algorithm, Input, InputError, Job, Output, PreparedKey, Secret};

/// Computes the answer to any input that has the key it was parsed from.
pub type ParsedKey = Box<dyn Fn(&Input) -> Output + Send + Sync>;

/// The work that all jobs with one key share. The first job to need a part works it out.
pub struct KeptKey {
    digest: KeyDigest,
    prepared: Arc<PreparedKey>,
    parsed: OnceLock<(Option<ParsedKey>, Vec<PageLock>)>,
}

impl KeptKey {
    /// For one half of a key pair, whose public key has this SHA-256.
    pub fn new(digest: KeyDigest) -> Arc<Self> {
        Arc::new(Self {
            digest,
            prepared: Arc::default(),
            parsed: OnceLock::new(),
        })
    }
}

impl fmt::Debug for KeptKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeptKey").finish_non_exhaustive()
    }
}

impl Job {
    /// Shares the work on this job's key. All jobs of one `kept` must have the same key.
    pub fn keeping(mut self, kept: &Arc<KeptKey>) -> Self {
        self.key_work.digest = kept.digest.into();
        self.key_work.prepared = Arc::clone(&kept.prepared).into();
        self.key_work.kept = Some(Arc::clone(kept));
        self
    }

    pub(crate) fn parsed_key(&self) -> Option<&ParsedKey> {
        let parse = || self.algorithm().software.parse_key(self.input());
        let (key, _) =
            self.key_work
                .kept
                .as_ref()?
                .parsed
                .get_or_init(|| match self.keeps_private_key() {
                    true => PageLock::for_parsed_key(parse),
                    false => (parse(), Vec::new()),
                });
        key.as_ref()
    }

    /// Whether its key is a private one that outlives it, and so is to stay out of swap.
    pub(crate) fn keeps_private_key(&self) -> bool {
        self.key_work.kept.is_some() && matches!(self.input(), Input::Decap { .. })
    }
}

impl Algorithm {
    /// Whether the private key opens what is sent to the public key, in software.
    pub fn is_pair(
        &'static self,
        public_key: &[u8],
        private_key: &[u8],
    ) -> Result<bool, InputError> {
        let encapsulation = Input::Encap {
            public_key: public_key.to_vec(),
            randomness: vec![1; self.sizes.randomness].into(),
        };
        let Output::Encap {
            ciphertext,
            shared_secret,
        } = Job::new(self, encapsulation)?.run()?
        else {
            return Ok(false);
        };
        let decapsulation = Input::Decap {
            private_key: Secret::from(private_key),
            ciphertext,
        };
        Ok(Job::new(self, decapsulation)?.run()? == Output::Decap { shared_secret })
    }
}
