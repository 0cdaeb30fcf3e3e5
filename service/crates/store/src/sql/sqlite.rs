use std::{
    fs::{DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{self, Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use rusqlite::{ErrorCode, OpenFlags, ffi, params_from_iter, types::ValueRef};
use tokio::task::spawn_blocking;

use super::{Dialect, Row, Value};
use crate::{Result, StoreError};

pub(super) const DIALECT: Dialect = Dialect {
    bytes: "BLOB",
    name: "TEXT",
    begin_read: "BEGIN",
    begin_write: "BEGIN IMMEDIATE",
    lock_schema: "",
    find_header: "SELECT 1 FROM sqlite_master WHERE name = 'kempool_store'",
    scrub: "PRAGMA wal_checkpoint(TRUNCATE)",
};

/// In WAL mode readers never wait for the writer. FULL syncs the log at every commit.
const SET_UP: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; \
                      PRAGMA secure_delete = ON; PRAGMA trusted_schema = OFF";

pub(crate) struct Connection(Arc<Open>);

struct Open {
    connection: Mutex<rusqlite::Connection>,
    path: PathBuf,
    inode: u64,
}

impl Connection {
    pub(super) async fn open(path: PathBuf, patience: Duration, create: bool) -> Result<Self> {
        blocking(move || {
            let failed = |error| file_error(&path, &error);
            // An absolute path cannot be taken for a URI or for `:memory:`.
            let absolute = path::absolute(&path).map_err(failed)?;
            if create {
                create_private(&absolute).map_err(failed)?;
            }
            let inode = absolute.metadata().map_err(failed)?.ino();
            let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let connection = rusqlite::Connection::open_with_flags(&absolute, flags)?;
            connection.busy_timeout(patience)?;
            connection.execute_batch(SET_UP)?;
            Ok(Self(Arc::new(Open {
                connection: Mutex::new(connection),
                path: absolute,
                inode,
            })))
        })
        .await
    }

    pub(super) async fn run(&self, script: &str) -> Result<()> {
        let script = script.to_owned();
        self.with(move |connection| connection.execute_batch(&script))
            .await
    }

    pub(super) async fn query(&self, statement: &str, parameters: Row) -> Result<Vec<Row>> {
        // SQLite would number `$2` by where it first appears.
        let statement = statement.replace('$', "?");
        self.with(move |connection| {
            let mut statement = connection.prepare_cached(&statement)?;
            let rows =
                statement.query_map(params_from_iter(parameters.iter().map(parameter)), |row| {
                    // Only now, since a migration may have widened a cached statement.
                    let width = row.as_ref().column_count();
                    (0..width).map(|at| row.get_ref(at).map(value)).collect()
                })?;
            rows.collect()
        })
        .await
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let open = Arc::clone(&self.0);
        blocking(move || {
            // SQLite would go on acknowledging writes to a file that has been removed.
            let file = (open.path.metadata()).map_err(|error| file_error(&open.path, &error))?;
            if file.ino() != open.inode {
                return Err(StoreError::unavailable("its file has been replaced"));
            }
            let connection = open.connection.lock();
            Ok(work(&connection.unwrap_or_else(PoisonError::into_inner))?)
        })
        .await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    spawn_blocking(work)
        .await
        .map_err(StoreError::unavailable)?
}

/// Makes the file if it is missing, for its owner alone. SQLite gives its logs the same mode.
/// A file that exists is not opened, since closing it would drop this process's locks on it.
fn create_private(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let mut options = File::options();
    match options.write(true).create_new(true).mode(0o600).open(path) {
        Ok(file) => drop(file),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(()),
        Err(error) => return Err(error),
    }
    File::open(folder)?.sync_all()
}

fn file_error(path: &Path, error: &io::Error) -> StoreError {
    let cause = format!("{}: {error}", path.display());
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => StoreError::full(cause),
        _ => StoreError::unavailable(cause),
    }
}

fn value(column: ValueRef<'_>) -> Value {
    match column {
        ValueRef::Integer(number) => number.into(),
        ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into()),
        ValueRef::Blob(bytes) => bytes.into(),
        ValueRef::Null | ValueRef::Real(_) => Value::Other,
    }
}

fn parameter(value: &Value) -> ValueRef<'_> {
    match value {
        Value::Integer(number) => ValueRef::Integer(*number),
        Value::Text(text) => ValueRef::Text(text.as_bytes()),
        Value::Bytes(bytes) => ValueRef::Blob(bytes),
        Value::Other => ValueRef::Null,
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        let Some(failure) = error.sqlite_error() else {
            return Self::unavailable(error);
        };
        match (failure.code, failure.extended_code.get()) {
            // A quota or a limit on the size of files shows as a failed write.
            (ErrorCode::DiskFull, _) | (_, ffi::SQLITE_IOERR_WRITE | ffi::SQLITE_IOERR_SHMSIZE) => {
                Self::full(error)
            }
            (ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase, _) => {
                Self::damaged("the key store's file", error)
            }
            (ErrorCode::ConstraintViolation, _) => Self::damaged("the key store", error),
            _ => Self::unavailable(error),
        }
    }
}
