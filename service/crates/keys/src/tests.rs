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
            min_rotation_period: HOUR,
            ..StoreSettings::default()
        };
        let [keys, other] = [(); 2].map(|()| {
            let ring = Ring::parse(&[b'1'; 64]).unwrap();
            let store = Store::new(Location::file(folder.join("keys")), ring, false, HOUR);
            Keys::new(store.made_if_missing(), &settings)
        });
        keys.cache().trusted_until = Instant::now() + HOUR;
        let new = NewVersion {
            options: Default::default(),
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
        use_key(&mut self.keys.lookups()).await.map(drop)
    }
}

async fn use_key(run: &mut Lookups<'_>) -> Result<Arc<UsableKey>> {
    match run.private_half("k", NonZero::<u32>::MIN) {
        Lookup::Ready(key) => key,
        Lookup::Loading(load) => load.key().await,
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

#[tokio::test]
async fn a_run_of_uses_touches_the_shared_key_once_and_counts_each() {
    let rig = Rig::new("run").await;
    let mut run = rig.keys.lookups();
    let shared = use_key(&mut run).await.unwrap();
    use_key(&mut run).await.unwrap();
    let mut held = Vec::new();
    for _ in 0..100 {
        held.push(use_key(&mut run).await.unwrap());
    }
    // The cache's, and this test's.
    assert_eq!(Arc::strong_count(&shared), 2);
    assert!(matches!(run.public_half("k"), Lookup::Loading(_)));
    assert!(matches!(
        run.private_half("j", NonZero::<u32>::MIN),
        Lookup::Loading(_)
    ));
    drop(run);
    let counts = rig.keys.lookups.snapshot().samples;
    assert_eq!([counts[0].value, counts[1].value], [101.0, 3.0]);
}

#[tokio::test]
async fn a_disabled_version_stops_in_the_middle_of_a_run() {
    for is_remote in [false, true] {
        let rig = Rig::new("middle").await;
        let mut run = rig.keys.lookups();
        for _ in 0..3 {
            use_key(&mut run).await.unwrap();
        }
        let replica = if is_remote { &rig.other } else { &rig.keys };
        replica.change("k", 1, Change::Disable).await.unwrap();
        if is_remote {
            use_key(&mut run).await.unwrap();
            tokio::time::pause();
            tokio::time::advance(HOUR).await;
            tokio::time::resume();
        }
        assert!(matches!(
            use_key(&mut run).await,
            Err(KeyError::Disabled(_))
        ));
    }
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
