//! Private keys that have been checked and prepared, kept for a while for whoever sent them.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use kempool_abi::KeyDigest;
use kempool_algorithms::PrivateKey;
use kempool_settings::PoolSettings;
use tokio::time::Instant;

/// Whoever gets one fair share, and may share prepared keys. No two owners do, so a quick answer
/// never tells one of them which keys another has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner(u64);

impl Owner {
    /// An owner unlike any before.
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

struct Entry {
    key: PrivateKey,
    used: Instant,
}

type Shelf = HashMap<KeyDigest, Entry>;

/// It only hands out places; keys are prepared outside its lock. A key is wiped once it has left
/// the cache and its last job has ended.
pub(crate) struct KeyCache {
    shelves: HashMap<Owner, Shelf>,
    settings: PoolSettings,
}

impl KeyCache {
    pub(crate) fn new(settings: PoolSettings) -> Self {
        Self {
            shelves: HashMap::new(),
            settings,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.shelves.values().map(Shelf::len).sum()
    }

    /// The handle that is kept for a key, which is `key` if it is new.
    pub(crate) fn find(&mut self, owner: Owner, digest: KeyDigest, key: &PrivateKey) -> PrivateKey {
        let (shelf, used) = (self.shelves.entry(owner).or_default(), Instant::now());
        if let Some(entry) = shelf.get_mut(&digest) {
            entry.used = used;
            return entry.key.clone();
        }
        if shelf.len() >= self.settings.prepared_keys_per_caller {
            drop_oldest(shelf);
        } else if self.len() >= self.settings.prepared_keys {
            // Whoever holds most makes room, so that no caller can flush the others out.
            let fullest = self.shelves.values_mut().max_by_key(|shelf| shelf.len());
            fullest.into_iter().for_each(drop_oldest);
        }
        let entry = Entry {
            key: key.clone(),
            used,
        };
        self.shelves.entry(owner).or_default().insert(digest, entry);
        key.clone()
    }

    pub(crate) fn forget(&mut self, owner: Owner) {
        self.shelves.remove(&owner);
    }

    /// Drops the keys that have gone unused for too long, and says when to look again.
    pub(crate) fn expire(&mut self, now: Instant) -> Instant {
        let life = self.settings.prepared_key_life;
        self.shelves.retain(|_, shelf| {
            shelf.retain(|_, entry| now < entry.used + life);
            !shelf.is_empty()
        });
        let entries = self.shelves.values().flat_map(Shelf::values);
        entries.map(|entry| entry.used).min().unwrap_or(now) + life
    }
}

fn drop_oldest(shelf: &mut Shelf) {
    if let Some((&digest, _)) = shelf.iter().min_by_key(|(_, entry)| entry.used) {
        shelf.remove(&digest);
    }
}
