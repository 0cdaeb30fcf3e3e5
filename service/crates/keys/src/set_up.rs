//! From settings to a store: where it is, and where its master keys come from.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    process,
};

use kempool_settings::Settings;
use kempool_store::{Location, Ring, Store, StoreError};
use zeroize::Zeroizing;

const DATABASE: &str = "keys.db";
/// The folder in which a server notes how far each store has come.
const SEEN: &str = "seen";
const DEV_MASTER_KEY: &str = "master.key";
const MAX_RING_BYTES: usize = 64 << 10;

/// Who opens a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum User {
    Server,
    Command,
}

/// The store that the settings describe, not yet opened. There is none without a master key.
pub fn configured_store(settings: &Settings, user: User) -> Result<Option<Store>, StoreError> {
    let store = &settings.store;
    let location = match &store.url {
        Some(url) => Location::parse(url.expose())?,
        None => Location::file(settings.data_dir.join(DATABASE)),
    };
    let ring = match (&store.master_key, &store.master_key_file) {
        (Some(_), Some(_)) => {
            let problem = "store.master_key and store.master_key_file are both set; choose one";
            return Err(StoreError::usage(problem));
        }
        (Some(text), None) => Ring::parse(text.expose().as_bytes())
            .map_err(|problem| StoreError::usage(format!("store.master_key: {problem}")))?,
        // An error about such a path would print it.
        (None, Some(path)) if Ring::parse(path.as_os_str().as_encoded_bytes()).is_ok() => {
            let problem = "store.master_key_file: expected a file's path, got a key";
            return Err(StoreError::usage(problem));
        }
        (None, Some(path)) => read_ring(path)?,
        (None, None) if settings.dev => dev_ring(&settings.data_dir, &location)?,
        (None, None) if store.url.is_none() => return Ok(None),
        (None, None) => {
            return Err(StoreError::usage(
                "store.url needs a master key: set store.master_key_file or store.master_key",
            ));
        }
    };
    let exposed = |path: &PathBuf| fs::metadata(path).is_ok_and(|it| it.mode() & 0o004 != 0);
    if let Some(path) = ring_file(settings).filter(exposed) {
        tracing::warn!(path = %path.display(), "every user may read the master key's file");
    }
    let store = Store::new(location, ring, settings.dev, store.timeout)
        .witnessed_in(settings.data_dir.join(SEEN), user == User::Server);
    Ok(Some(match (user, settings.dev) {
        (User::Server, true) => store.made_if_missing(),
        _ => store,
    }))
}

/// The file that the master keys come from, if they come from one.
pub fn ring_file(settings: &Settings) -> Option<PathBuf> {
    let store = &settings.store;
    let of_dev = settings.dev && store.master_key.is_none();
    let of_dev = of_dev.then(|| settings.data_dir.join(DEV_MASTER_KEY));
    store.master_key_file.clone().or(of_dev)
}

pub(crate) fn read_ring(path: &Path) -> Result<Ring, StoreError> {
    let mut text = Zeroizing::new(Vec::with_capacity(MAX_RING_BYTES + 1));
    let limit = MAX_RING_BYTES as u64 + 1;
    let read = File::open(path).and_then(|file| file.take(limit).read_to_end(&mut text));
    match read {
        Err(error) => Err(error.to_string()),
        Ok(length) if length > MAX_RING_BYTES => Err("it is over 64 KiB".into()),
        Ok(_) => Ring::parse(&text),
    }
    .map_err(|problem| about(path, problem))
}

fn about(path: &Path, problem: impl std::fmt::Display) -> StoreError {
    StoreError::usage(format!("the master key file {}: {problem}", path.display()))
}

/// The master key in the data folder, made on first use.
fn dev_ring(folder: &Path, location: &Location) -> Result<Ring, StoreError> {
    let path = folder.join(DEV_MASTER_KEY);
    // In this order, since another server makes the key first and the store after it.
    let has_store = location.path().is_some_and(|store| store.exists());
    if !path.exists() {
        if has_store {
            // A new key could not open it. With none, the store says what it needs.
            return Ok(Ring::default());
        }
        write_once(folder, &path, &Ring::generate()?).map_err(|error| about(&path, error))?;
    }
    read_ring(&path)
}

/// Makes a private file that appears whole and on disk, and never replaces another.
fn write_once(folder: &Path, path: &Path, text: &str) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let staged = path.with_extension(process::id().to_string());
    let mut options = File::options();
    let mut file = (options.write(true).create(true).truncate(true).mode(0o600)).open(&staged)?;
    let linked = (file.write_all(text.as_bytes()))
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::hard_link(&staged, path));
    fs::remove_file(&staged)?;
    match linked {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => File::open(folder)?.sync_all(),
    }
}
