//! Calls that change nothing. They always ask the store, never the cache.

use std::num::NonZero;

use kempool_store::{
    Fingerprint, KeyRow, Listed, Material, State, StoreError, Transaction, VersionRow,
};

use crate::{
    KeyError, Keys, Result, check_name,
    error::{require_enabled, subject},
    names::check_prefix,
};

const DEFAULT_PAGE: u32 = 100;
const MAX_PAGE: u32 = 1000;

/// A key and one of its versions. A destroyed key has none.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Described {
    pub key: KeyRow,
    pub version: Option<VersionRow>,
}

/// A page of a listing, in which each row has a place.
#[derive(Debug)]
pub struct Page<Place, T> {
    /// The rows that could be read.
    pub rows: Vec<T>,
    /// The places of those that could not.
    pub unreadable: Vec<Place>,
    /// The page's last place, if more rows follow.
    pub next: Option<Place>,
}

impl<Place: Clone, T> Page<Place, T> {
    /// Takes `size` rows of up to one more.
    fn of(mut listed: Vec<Listed<Place, T>>, size: u32) -> Self {
        let more = listed.len() > size as usize;
        listed.truncate(size as usize);
        let mut page = Self {
            rows: Vec::new(),
            unreadable: Vec::new(),
            next: listed.last().filter(|_| more).map(|(at, _)| at.clone()),
        };
        for (place, row) in listed {
            match row {
                Ok(row) => page.rows.push(row),
                Err(_) => page.unreadable.push(place),
            }
        }
        page
    }
}

fn page_size(asked: u32) -> u32 {
    match asked {
        0 => DEFAULT_PAGE,
        _ => asked.min(MAX_PAGE),
    }
}

pub(crate) async fn find_key(view: &mut Transaction<'_>, name: &str) -> Result<KeyRow> {
    check_name("name", name)?;
    let missing = || KeyError::NotFound(format!("there is no key named {name:?}"));
    view.key(name).await?.ok_or_else(missing)
}

/// The number that `version` means for a key that has not been destroyed.
fn number(key: &KeyRow, version: u32) -> Result<u32> {
    match version {
        _ if key.life.state == State::Destroyed => Err(KeyError::destroyed(&key.name, 0)),
        0 => Ok(key.latest_version),
        _ if version < key.first_version => Err(KeyError::destroyed(&key.name, version)),
        _ if version > key.latest_version => Err(no_version(key, version)),
        _ => Ok(version),
    }
}

fn no_version(key: &KeyRow, version: u32) -> KeyError {
    let (name, latest) = (&key.name, key.latest_version);
    match version == latest {
        true => StoreError::damaged(subject(name, version), "its row is missing").into(),
        false => KeyError::NotFound(format!(
            "key {name:?} has no version {version}; its latest is {latest}"
        )),
    }
}

pub(crate) async fn find_version(
    view: &mut Transaction<'_>,
    key: &KeyRow,
    version: u32,
) -> Result<VersionRow> {
    let number = number(key, version)?;
    (view.version(&key.name, number).await?).ok_or_else(|| no_version(key, number))
}

pub(crate) async fn find_material(
    view: &mut Transaction<'_>,
    key: &KeyRow,
    version: u32,
) -> Result<(VersionRow, Material)> {
    let number = number(key, version)?;
    (view.material(&key.name, number).await?).ok_or_else(|| no_version(key, number))
}

impl Keys {
    /// A key's own row.
    pub async fn key(&self, name: &str) -> Result<KeyRow> {
        find_key(&mut self.store.read().await?, name).await
    }

    /// Describes a version, or with zero the latest.
    pub async fn describe(&self, name: &str, version: u32) -> Result<Described> {
        let mut view = self.store.read().await?;
        let key = find_key(&mut view, name).await?;
        let mut version = match (key.life.state, version) {
            (State::Destroyed, 0) => None,
            _ => Some(find_version(&mut view, &key, version).await?),
        };
        view.read_uses(version.as_mut_slice()).await?;
        Ok(Described { key, version })
    }

    /// The keys after `after` that start with `prefix`, and are `wanted` and `visible`. A page ends on
    /// a visible name, so the next page's start reveals no other.
    pub async fn list(
        &self,
        (prefix, after): (&str, &str),
        size: u32,
        wanted: impl Fn(&KeyRow) -> bool,
        visible: impl Fn(&str) -> bool,
    ) -> Result<Page<String, KeyRow>> {
        check_prefix("prefix", prefix)?;
        check_prefix("page_token", after)?;
        let (size, mut after, mut listed) = (page_size(size), after.to_owned(), Vec::new());
        let mut chunk = size + 1;
        while listed.len() <= size as usize {
            // A view for each chunk, so that a long search holds no connection for long.
            let mut view = self.store.read().await?;
            let (rows, last) = view.keys(prefix, &after, chunk, &visible).await?;
            listed.extend(
                rows.into_iter()
                    .filter(|(_, key)| key.as_ref().ok().is_none_or(&wanted)),
            );
            match last {
                Some(last) if last > after => (after, chunk) = (last, MAX_PAGE),
                _ => break,
            }
        }
        Ok(Page::of(listed, size))
    }

    /// A key's versions after `after`.
    pub async fn versions(
        &self,
        name: &str,
        after: u32,
        size: u32,
    ) -> Result<Page<u32, VersionRow>> {
        let (mut view, size) = (self.store.read().await?, page_size(size));
        let key = find_key(&mut view, name).await?;
        let after = after.max(key.first_version - 1);
        let mut page = Page::of(view.versions(name, after, size + 1).await?, size);
        view.read_uses(&mut page.rows).await?;
        Ok(page)
    }

    /// The fingerprint of a version of an enabled key, whatever the version's own state. `None` if
    /// the key has no record of it.
    pub async fn fingerprint(&self, name: &str, version: u32) -> Result<Option<Fingerprint>> {
        let mut view = self.store.read().await?;
        let key = find_key(&mut view, name).await?;
        require_enabled(key.life.state, name, 0)?;
        match find_version(&mut view, &key, version).await {
            Err(error) if error.is_about_state() => Ok(None),
            row => Ok(Some(row?.fingerprint)),
        }
    }

    /// The numbers of up to `count` of an enabled key's newest enabled versions, oldest first.
    pub async fn newest_enabled(&self, name: &str, count: usize) -> Result<Vec<NonZero<u32>>> {
        check_name("key_name", name)?;
        let mut view = self.store.read().await?;
        let key = find_key(&mut view, name).await?;
        require_enabled(key.life.state, name, 0)?;
        // Rows are read upwards, so this goes down through them a page at a time.
        let (mut found, mut top, mut size) = (Vec::new(), key.latest_version, count as u32);
        while found.len() < count && top >= key.first_version {
            let after = top.saturating_sub(size).max(key.first_version - 1);
            let rows = view.versions(name, after, top - after).await?;
            let rows = rows.into_iter().rev().filter_map(|(_, row)| row.ok());
            let enabled = rows.filter(|it| it.version <= top && it.life.state == State::Enabled);
            found.extend(enabled.filter_map(|row| NonZero::new(row.version)));
            (top, size) = (after, MAX_PAGE);
        }
        found.truncate(count);
        found.reverse();
        match found.is_empty() {
            true => Err(KeyError::Disabled(format!(
                "key {name:?} has no enabled version"
            ))),
            false => Ok(found),
        }
    }

    /// An enabled version, or with zero the latest, and its public key.
    pub async fn public_key(&self, name: &str, version: u32) -> Result<(VersionRow, Vec<u8>)> {
        let (row, material) = self.enabled_material(name, version).await?;
        Ok((row, material.public_key))
    }

    /// An enabled version of an exportable key, and its keys.
    pub async fn export(&self, name: &str, version: u32) -> Result<(VersionRow, Material)> {
        let (row, material) = self.enabled_material(name, version).await?;
        if row.traits.public_only {
            return Err(KeyError::public_only(name, "it has nothing to export"));
        }
        if !row.traits.exportable {
            return Err(KeyError::NotExportable(format!(
                "key {name:?} was not made exportable, and that cannot be changed"
            )));
        }
        Ok((row, material))
    }

    pub(crate) async fn enabled_material(
        &self,
        name: &str,
        version: u32,
    ) -> Result<(VersionRow, Material)> {
        let mut view = self.store.read().await?;
        let key = find_key(&mut view, name).await?;
        require_enabled(key.life.state, name, 0)?;
        let (row, material) = find_material(&mut view, &key, version).await?;
        require_enabled(row.life.state, name, row.version)?;
        self.require_no_stop(name, row.version)?;
        Ok((row, material))
    }
}
