//! Private keys that have been checked and prepared, kept for a while for whoever sent them.

use std::collections::HashMap;

use kempool_abi::KeyDigest;
use kempool_algorithms::PrivateKey;
use kempool_settings::PoolSettings;
use tokio::time::Instant;

use crate::request::Owner;

struct Entry {
    key: PrivateKey,
    used: Instant,
}

type Entries = HashMap<KeyDigest, Entry>;

/// It only finds keys; keys are prepared outside its lock. A key is wiped once it has left
/// the cache and its last job has ended.
pub(crate) struct KeyCache {
    owners: HashMap<Owner, Entries>,
    settings: PoolSettings,
}

impl KeyCache {
    pub(crate) fn new(settings: PoolSettings) -> Self {
        Self {
            owners: HashMap::new(),
            settings,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.owners.values().map(Entries::len).sum()
    }

    /// The owner's earlier copy of this key, or else this one, which is then kept.
    pub(crate) fn find(&mut self, owner: Owner, digest: KeyDigest, key: &PrivateKey) -> PrivateKey {
        let (entries, used) = (self.owners.entry(owner).or_default(), Instant::now());
        if let Some(entry) = entries.get_mut(&digest) {
            entry.used = used;
            return entry.key.clone();
        }
        if entries.len() >= self.settings.prepared_keys_per_caller {
            drop_oldest(entries);
        } else if self.len() >= self.settings.prepared_keys {
            // Whoever holds most makes room, so that no caller can flush the others out.
            let fullest = self.owners.values_mut().max_by_key(|entries| entries.len());
            fullest.into_iter().for_each(drop_oldest);
        }
        let entry = Entry {
            key: key.clone(),
            used,
        };
        self.owners.entry(owner).or_default().insert(digest, entry);
        key.clone()
    }

    pub(crate) fn forget(&mut self, owner: Owner) {
        self.owners.remove(&owner);
    }

    /// Drops the keys that have gone unused for too long, and says when to look again.
    pub(crate) fn expire(&mut self, now: Instant) -> Instant {
        let life = self.settings.prepared_key_life;
        self.owners.retain(|_, entries| {
            entries.retain(|_, entry| now < entry.used + life);
            !entries.is_empty()
        });
        let all = self.owners.values().flat_map(Entries::values);
        all.map(|entry| entry.used).min().unwrap_or(now) + life
    }
}

fn drop_oldest(entries: &mut Entries) {
    if let Some((&digest, _)) = entries.iter().min_by_key(|(_, entry)| entry.used) {
        entries.remove(&digest);
    }
}
