//! Seals, and a SQLite store. `tests/keys` tries both databases through the server.

use std::{env, fs, path::PathBuf, process, time::Duration};

use crate::{
    header::Header,
    schema::{COVERED, Table},
    sql::{Row, Value},
    *,
};

const SECRET: [u8; 64] = [7; 64];

/// A folder for stores, which is removed on drop.
struct Folder(PathBuf);

impl Folder {
    fn new(test: &str) -> Self {
        Self(env::temp_dir().join(format!("kempool-store-{}-{test}", process::id())))
    }

    fn store(&self, name: &str) -> Store {
        let location = Location::file(self.0.join(name));
        Store::new(location, ring(), false, Duration::from_secs(600)).made_if_missing()
    }

    fn holds(&self, bytes: &[u8]) -> bool {
        let mut files = fs::read_dir(&self.0).unwrap();
        files.any(|file| {
            let contents = fs::read(file.unwrap().path()).unwrap();
            contents.windows(bytes.len()).any(|part| part == bytes)
        })
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).ok();
    }
}

fn ring() -> Ring {
    Ring::parse(&[b'1'; 64]).unwrap()
}

fn version(number: u32, state: State) -> VersionRow {
    VersionRow {
        name: "k".into(),
        traits: Traits {
            algorithm: "any".into(),
            exportable: false,
            hardware: HardwareUse::Never,
            public_only: false,
        },
        life: Life {
            state,
            created_at: 1,
            destroy_at: 0,
        },
        fingerprint: fingerprint(b"public"),
        version: number,
        imported: false,
        idempotency_id: String::new(),
        used_at: 0,
    }
}

async fn add_version(store: &Store, number: u32) {
    let material = Material {
        public_key: b"public".into(),
        private_key: SECRET.to_vec().into(),
    };
    let (mut writer, row) = (
        store.write().await.unwrap(),
        version(number, State::Enabled),
    );
    writer.add_version(&row, &material).await.unwrap();
    writer.commit().await.unwrap();
}

#[test]
fn a_seal_covers_its_store_its_table_and_every_column() {
    let (ring, table) = (ring(), Table::Versions);
    let [ours, theirs] = [(); 2].map(|()| Header::new(&ring, false).unwrap());
    let mut row = version(1, State::Enabled).columns();
    row.push(ours.seal(&ring, table.name(), &row, &SECRET).unwrap());
    assert_eq!(*ours.unseal(&ring, table, &row).unwrap().secret, SECRET);
    assert!(theirs.unseal(&ring, table, &row).is_err());
    assert!(ours.unseal(&ring, Table::Keys, &row).is_err());
    for column in 0..COVERED {
        let mut altered = row.clone();
        altered[column] = "altered".into();
        assert!(ours.unseal(&ring, table, &altered).is_err(), "{column}");
    }
}

/// The nonce is fixed, so only the salt keeps GCM safe.
#[test]
fn no_two_seals_share_a_key_stream() {
    let ring = ring();
    let [first, second] = [(); 2].map(|()| {
        let seal = ring.seal(ring.newest().unwrap(), b"", &SECRET).unwrap();
        let before_tag = seal.len() - 16;
        seal[before_tag - SECRET.len()..before_tag].to_vec()
    });
    assert_ne!(first, second);
}

/// Each remaining row is genuine, so only the closing seal can tell.
#[tokio::test]
async fn a_backup_that_lacks_any_record_restores_nothing() {
    let folder = Folder::new("backup");
    let (source, target) = (folder.store("source"), folder.store("target"));
    add_version(&source, 1).await;
    add_version(&source, 2).await;
    let mut backup = Vec::new();
    source.back_up(&mut backup).await.unwrap();

    let mut start = b"kempool backup\n".len();
    while let Some(length) = backup[start..].first_chunk() {
        let end = start + 4 + u32::from_be_bytes(*length) as usize;
        let cut = [&backup[..start], &backup[end..]].concat();
        let error = target.restore(&cut[..], 0).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Damaged, "{error}");
        start = end;
    }
    assert_eq!(target.restore(&backup[..], 0).await.unwrap().versions, 2);
}

#[tokio::test]
async fn a_destroyed_version_leaves_no_copy_on_disk() {
    let folder = Folder::new("scrub");
    let store = folder.store("keys");
    add_version(&store, 1).await;
    let mut writer = store.write().await.unwrap();
    let rows = writer.select(Table::Versions, false, "TRUE", Row::new());
    let seal = rows.await.unwrap().remove(0).remove(COVERED);
    assert!(folder.holds(seal.bytes().unwrap()));

    let (row, nothing) = (version(1, State::Destroyed), Material::default());
    writer.put_version(&row, &nothing).await.unwrap();
    writer.commit().await.unwrap();
    assert!(!folder.holds(seal.bytes().unwrap()));
}

/// A name that was left out would stay in other replicas' caches.
#[tokio::test]
async fn a_list_of_changes_is_whole_or_unknown() {
    // Only names and revisions are read, so the rows need no seals.
    const FILL: &str = "WITH RECURSIVE each(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM each \
        WHERE n < $1) INSERT OR REPLACE INTO kempool_keys \
        SELECT n, '', 0, '', 0, '', 0, 0, '', 0, 0, 0, '', $2 FROM each";
    let folder = Folder::new("changes");
    let store = folder.store("keys");
    for count in [3, 5000] {
        let (before, _) = store.changes(None).await.unwrap();
        let mut writer = store.write().await.unwrap();
        let parameters = [count, writer.header.revision].map(Value::from);
        writer.session.query(FILL, parameters.into()).await.unwrap();
        writer.commit().await.unwrap();
        match store.changes(Some(&before)).await.unwrap().1 {
            Changes::Names(names) => assert_eq!(names.len() as i64, count),
            Changes::Unknown => assert_ne!(count, 3),
        }
    }
}
