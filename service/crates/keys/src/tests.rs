//! A key's life on SQLite, with no watch running, so that nothing happens unasked.

use std::{env, fs, num::NonZero, path::PathBuf, process, sync::Arc, time::Duration};

use kempool_settings::StoreSettings;
use kempool_store::{HardwareUse, Location, Material, Ring, Store, Traits};
use tokio::time::Instant;

use crate::*;

const HOUR: Duration = Duration::from_secs(3600);

/// Two replicas of a store that holds the key "k", in a folder that is removed on drop.
struct Rig {
    keys: Arc<Keys>,
    other: Arc<Keys>,
    folder: PathBuf,
}

impl Rig {
    async fn new(test: &str) -> Self {
        let folder = env::temp_dir().join(format!("kempool-keys-{}-{test}", process::id()));
        let settings = StoreSettings {
            cache_bytes: 1 << 20,
            min_destroy_wait: HOUR,
            ..StoreSettings::default()
        };
        let [keys, other] = [(); 2].map(|()| {
            let ring = Ring::parse(&[b'1'; 64]).unwrap();
            let store = Store::new(Location::file(folder.join("keys")), ring, false, HOUR);
            Keys::new(store.made_if_missing(), &settings)
        });
        keys.cache().trusted_until = Instant::now() + HOUR;
        let new = NewVersion {
            name: "k".into(),
            addition: Addition::First,
            traits: Traits {
                algorithm: "ML-KEM-768".into(),
                exportable: true,
                hardware: HardwareUse::Never,
                public_only: false,
            },
            imported: false,
            idempotency_id: String::new(),
            material: Material::default(),
        };
        keys.add(new).await.unwrap();
        Self {
            keys,
            other,
            folder,
        }
    }

    async fn use_key(&self) -> Result<()> {
        match self.keys.private_half("k", NonZero::<u32>::MIN) {
            Lookup::Ready(key) => key.map(drop),
            Lookup::Loading(load) => load.await.map(drop),
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.folder).ok();
    }
}

#[tokio::test]
async fn a_disabled_version_stops_at_once() {
    let rig = Rig::new("disabled").await;
    rig.use_key().await.unwrap();
    assert_eq!(rig.keys.cache().len(), 1);
    rig.keys.change("k", 1, Change::Disable).await.unwrap();
    assert!(matches!(rig.use_key().await, Err(KeyError::Disabled(_))));
    let exported = rig.keys.export("k", 1).await;
    assert!(matches!(exported, Err(KeyError::Disabled(_))));
}

#[tokio::test]
async fn the_cache_is_not_believed_past_its_lease() {
    let rig = Rig::new("lease").await;
    rig.use_key().await.unwrap();
    rig.other.change("k", 0, Change::Disable).await.unwrap();
    rig.use_key().await.unwrap();
    rig.keys.cache().trusted_until = Instant::now();
    assert!(matches!(rig.use_key().await, Err(KeyError::Disabled(_))));
}

/// A destruction can be put off between the search for what is due and the erasure.
#[tokio::test]
async fn nothing_is_erased_before_its_time() {
    let rig = Rig::new("early").await;
    for version in [1, 0] {
        let destroy = Change::Destroy(Some(HOUR));
        rig.keys.change("k", version, destroy).await.unwrap();
        assert_eq!(rig.keys.erase("k", version).await, Ok(false));
    }
}

#[tokio::test]
async fn a_destruction_waits_at_least_the_minimum() {
    let rig = Rig::new("wait").await;
    let destroy = |wait| rig.keys.change("k", 0, Change::Destroy(Some(wait)));
    let hasty = destroy(HOUR - Duration::from_millis(1)).await;
    assert!(matches!(hasty, Err(KeyError::Invalid("wait", _))));
    destroy(HOUR).await.unwrap();
}
