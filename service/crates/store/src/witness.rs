//! What a server has seen of its store. It is kept in the data folder, and not in the database, so
//! that it outlasts both a restart and the database going back in time.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::task::spawn_blocking;

use crate::{encoding, fingerprint, header::Header, rows::Origin, sql::Value};

const MAGIC: &str = "kempool seen 1";
/// The most stops that are remembered. Those that the store has make way for new ones.
pub(crate) const MAX_STOPS: usize = 256;
/// A file has this size from the start and is written in place, so a full disk does not stop it.
const FILE_BYTES: usize = 48 << 10;
/// A length and a SHA-256 come before the values.
const PREFIX_BYTES: usize = 36;

/// The latest moment of one store that is known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Seen {
    pub(crate) store: Vec<u8>,
    location: String,
    pub(crate) least_version: u32,
    pub(crate) highest_version: u32,
    pub(crate) revision: i64,
    pub(crate) token: i64,
    /// It has been seen to go back, so only a new era will do.
    pub(crate) alarmed: bool,
    /// As its file had them at the start.
    stops: Vec<Stop>,
}

/// A key, or with a number above zero one of its versions, that this server was told to disable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Stop {
    pub name: String,
    pub version: u32,
    /// The store has failed to take the order, or may have lost it.
    pub pending: bool,
}

impl Seen {
    fn encode(&self, stops: &[Stop]) -> Vec<u8> {
        let mut values = vec![
            MAGIC.into(),
            self.store[..].into(),
            self.location.as_str().into(),
            self.least_version.into(),
            self.highest_version.into(),
            self.revision.into(),
            self.token.into(),
            self.alarmed.into(),
        ];
        for stop in stops {
            let name = stop.name.as_str();
            values.extend([name.into(), stop.version.into(), stop.pending.into()]);
        }
        let mut body = Vec::new();
        encoding::encode(&values, &mut body);
        let length = (body.len() as u32).to_be_bytes();
        [&length[..], &fingerprint(&body), &body].concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (length, hash) = bytes.get(..PREFIX_BYTES)?.split_first_chunk()?;
        let body = bytes[PREFIX_BYTES..].get(..u32::from_be_bytes(*length) as usize)?;
        let values = encoding::decode(body).filter(|_| fingerprint(body) == hash)?;
        let (fields, stops) = values.split_first_chunk()?;
        let [
            magic,
            store,
            location,
            least,
            highest,
            revision,
            token,
            alarmed,
        ] = fields;
        let stop = |[name, version, pending]: &[Value; 3]| {
            Some(Stop {
                name: name.text()?.into(),
                version: version.integer()?,
                pending: pending.flag()?,
            })
        };
        (magic.text()? == MAGIC).then_some(Self {
            store: store.bytes()?.into(),
            location: location.text()?.into(),
            least_version: least.integer()?,
            highest_version: highest.integer()?,
            revision: revision.integer()?,
            token: token.integer()?,
            alarmed: alarmed.flag()?,
            stops: stops
                .as_chunks()
                .0
                .iter()
                .map(stop)
                .collect::<Option<_>>()?,
        })
    }
}

/// All the stores that are known, at one moment.
#[derive(Clone, Default)]
pub(crate) struct Known(Arc<Vec<Seen>>);

impl Known {
    pub(crate) fn of(&self, store: &[u8]) -> Option<&Seen> {
        self.0.iter().find(|seen| seen.store == store)
    }

    /// Of the stores that have been at this place, the one whose numbers went furthest.
    pub(crate) fn at(&self, location: &str) -> Option<&Seen> {
        let here = self.0.iter().filter(|seen| seen.location == location);
        here.max_by_key(|seen| (seen.highest_version, seen.revision))
    }

    /// The highest number that this store, or another at its place, is known to have given.
    pub(crate) fn highest_version(&self, store: &[u8], location: &str) -> u32 {
        let related = self.of(store).into_iter().chain(self.at(location));
        related.map(|seen| seen.highest_version).max().unwrap_or(0)
    }
}

#[derive(Default)]
struct State {
    known: Known,
    /// The index of the store that is in use.
    current: Option<usize>,
    stops: Vec<Stop>,
    /// Counts changes, and those of them that have been written.
    changes: u64,
    written: u64,
    has_failed: bool,
}

#[derive(Default)]
pub(crate) struct Witness {
    /// Where it writes. Commands only read.
    folder: Option<PathBuf>,
    state: Mutex<State>,
    writing: tokio::sync::Mutex<()>,
}

impl Witness {
    /// Reads the folder, which has a file for each store, and turns to the one last known at `place`.
    pub(crate) fn open(folder: PathBuf, writes: bool, place: &str) -> Self {
        let files = fs::read_dir(&folder).into_iter().flatten().flatten();
        let read = |file: fs::DirEntry| {
            let seen = fs::read(file.path()).ok().and_then(|it| Seen::decode(&it));
            if seen.is_none() {
                tracing::warn!(path = %file.path().display(), "the file is unreadable, and ignored");
            }
            seen
        };
        let mut state = State {
            known: Known(Arc::new(files.filter_map(read).collect())),
            ..State::default()
        };
        // Until a store has been opened here, stops need a file to be kept in.
        let stand_in = Seen {
            store: fingerprint(place.as_bytes()).into(),
            location: place.into(),
            ..Seen::default()
        };
        let store = state.known.at(place).unwrap_or(&stand_in).store.clone();
        if store == stand_in.store && state.known.of(&store).is_none() {
            Arc::make_mut(&mut state.known.0).push(stand_in);
        }
        state.turn_to(&store);
        Self {
            folder: writes.then_some(folder),
            state: state.into(),
            ..Self::default()
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn known(&self) -> Known {
        self.state().known.clone()
    }

    /// Notes a header that has passed its check, unless a later one has been noted meanwhile.
    pub(crate) async fn note(&self, header: &Header, location: &str) {
        let lineage = header.lineage;
        let fresh = Seen {
            store: header.id.clone(),
            location: location.into(),
            least_version: lineage.least_version,
            highest_version: lineage.highest_version,
            revision: header.revision,
            token: lineage.token,
            alarmed: false,
            stops: Vec::new(),
        };
        {
            let mut state = self.state();
            let old = state.turn_to(&header.id);
            let moment = |seen: &Seen| (seen.least_version, seen.revision);
            let is_news = |old: &Seen| match old.alarmed {
                true => fresh.least_version > old.least_version,
                false => (moment(&fresh), old.location != location) > (moment(old), false),
            };
            if old.is_none_or(|index| is_news(&state.known.0[index])) {
                // The recovery may have followed a rollback that this server did not see.
                let is_new_era =
                    |index: usize| state.known.0[index].least_version < fresh.least_version;
                if lineage.origin == Origin::Recovered && old.is_some_and(is_new_era) {
                    state.stops.iter_mut().for_each(|stop| stop.pending = true);
                }
                let known = Arc::make_mut(&mut state.known.0);
                match old {
                    Some(index) => known[index] = fresh,
                    None => known.push(fresh),
                }
                state.turn_to(&header.id);
                state.changes += 1;
            }
        }
        self.save().await;
    }

    /// Notes that the store did not descend from `seen`. Every stop may then have been lost.
    pub(crate) async fn raise_alarm(&self, seen: &Seen) {
        {
            let mut state = self.state();
            if let Some(index) = state.turn_to(&seen.store)
                && let now = &state.known.0[index]
                && !now.alarmed
                && now.least_version == seen.least_version
            {
                Arc::make_mut(&mut state.known.0)[index].alarmed = true;
                state.stops.iter_mut().for_each(|stop| stop.pending = true);
                state.changes += 1;
            }
        }
        self.save().await;
    }

    pub(crate) fn stops(&self) -> Vec<Stop> {
        self.state().stops.clone()
    }

    pub(crate) fn is_pending(&self, name: &str, version: u32) -> bool {
        let covers = |it: &Stop| it.name == name && [0, version].contains(&it.version);
        (self.state().stops.iter()).any(|stop| stop.pending && covers(stop))
    }

    /// Replaces the stop of a key or a version, or with `None` forgets it. Returns false if there
    /// is no room.
    pub(crate) async fn set_stop(&self, name: &str, version: u32, pending: Option<bool>) -> bool {
        {
            let mut state = self.state();
            let stops = &mut state.stops;
            let old = (stops.iter()).position(|it| it.name == name && it.version == version);
            let old = old.map(|index| stops.remove(index));
            if let Some(pending) = pending {
                if stops.len() >= MAX_STOPS {
                    let Some(oldest) = stops.iter().position(|stop| !stop.pending) else {
                        return false;
                    };
                    stops.remove(oldest);
                }
                stops.push(Stop {
                    name: name.into(),
                    version,
                    pending,
                });
            }
            state.changes += u64::from(old.map(|stop| stop.pending) != pending);
        }
        self.save().await;
        true
    }

    /// Tries again, if the last write failed.
    pub(crate) async fn save_again(&self) {
        {
            let mut state = self.state();
            state.changes += u64::from(state.has_failed);
        }
        self.save().await;
    }

    /// Returns once every change so far is on disk. A failure is logged, and memory serves on.
    async fn save(&self) {
        let is_saved = |state: MutexGuard<'_, State>| state.written == state.changes;
        let Some(folder) = self.folder.as_ref().filter(|_| !is_saved(self.state())) else {
            return;
        };
        let _turn = self.writing.lock().await;
        let (path, bytes, changes) = {
            let state = self.state();
            let Some(index) = state.current.filter(|_| state.written < state.changes) else {
                return;
            };
            let seen = &state.known.0[index];
            let path = folder.join(base16ct::lower::encode_string(&seen.store));
            (path, seen.encode(&state.stops), state.changes)
        };
        let written = spawn_blocking(move || write_in_place(&path, bytes)).await;
        let written = written.unwrap_or_else(|panic| Err(io::Error::other(panic)));
        let mut state = self.state();
        if let (Err(error), false) = (&written, state.has_failed) {
            tracing::warn!(
                folder = %folder.display(),
                "cannot write there, so a restart forgets how far the key store had come: {error}"
            );
        }
        (state.written, state.has_failed) = (changes, written.is_err());
    }
}

impl State {
    /// Makes this the store in use, if it is known, and takes up its stops.
    fn turn_to(&mut self, store: &[u8]) -> Option<usize> {
        let index = self.known.0.iter().position(|seen| seen.store == store)?;
        if self.current.replace(index) != Some(index) {
            let stored = std::mem::take(&mut Arc::make_mut(&mut self.known.0)[index].stops);
            self.stops.splice(..0, stored);
            self.stops
                .drain(..self.stops.len().saturating_sub(MAX_STOPS));
        }
        Some(index)
    }
}

fn write_in_place(path: &Path, mut bytes: Vec<u8>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let is_new = !path.exists();
    if is_new {
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(0o700).create(folder)?;
        bytes.resize(bytes.len().max(FILE_BYTES), 0);
    }
    let mut options = File::options();
    let file = options.write(true).create(is_new).mode(0o600).open(path)?;
    file.write_all_at(&bytes, 0)?;
    file.sync_data()?;
    match is_new {
        true => File::open(folder)?.sync_all(),
        false => Ok(()),
    }
}
