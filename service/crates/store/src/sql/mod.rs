//! All that differs between the two databases. Above this, both run the same statements.

mod postgres;
mod postgres_trust;
mod postgres_url;
mod sqlite;

pub use postgres_url::system_roots;

use std::{fmt, path::PathBuf, time::Duration};

use crate::{Result, StoreError};

/// A column or a parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
    /// NULL, or a type that the store never writes.
    Other,
}

pub(crate) type Row = Vec<Value>;

impl Value {
    pub(crate) fn integer<T: TryFrom<i64>>(&self) -> Option<T> {
        match self {
            Self::Integer(number) => T::try_from(*number).ok(),
            _ => None,
        }
    }

    pub(crate) fn flag(&self) -> Option<bool> {
        self.integer::<i64>().map(|number| number != 0)
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }
}

macro_rules! value_from {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(i64 => Integer, u32 => Integer, bool => Integer, &str => Text, &[u8] => Bytes);

/// The words that each database has for the same things.
pub(crate) struct Dialect {
    /// The type of a string of bytes.
    pub(crate) bytes: &'static str,
    /// The type of text that sorts by its bytes.
    pub(crate) name: &'static str,
    /// Starts a transaction that sees one moment.
    pub(crate) begin_read: &'static str,
    /// Starts a transaction whose commit is on disk when it returns.
    pub(crate) begin_write: &'static str,
    /// Keeps out other migrations, even before there is a table to lock.
    pub(crate) lock_schema: &'static str,
    /// Gives a row if the store's header table exists.
    pub(crate) find_header: &'static str,
    /// Drops old copies of erased rows, where a client can.
    pub(crate) scrub: &'static str,
}

/// Where a store is. It is shown without its password.
pub struct Location(Place);

enum Place {
    Sqlite(PathBuf),
    Postgres(Box<postgres_url::Target>),
}

impl Location {
    /// A SQLite file.
    pub fn file(path: PathBuf) -> Self {
        Self(Place::Sqlite(path))
    }

    /// Reads `postgresql://...` or `sqlite:PATH`.
    pub fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url.split_once(':').unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            "sqlite" if !rest.trim_matches('/').is_empty() => {
                Ok(Self::file(rest.strip_prefix("//").unwrap_or(rest).into()))
            }
            "postgres" | "postgresql" => postgres_url::Target::parse(rest)
                .map(|target| Self(Place::Postgres(Box::new(target)))),
            _ => Err("expected postgresql://USER@HOST/DATABASE or sqlite:PATH".into()),
        }
        .map_err(|problem| StoreError::usage(format!("store.url: {problem}")))
    }

    /// The file, if this is a SQLite store.
    pub fn path(&self) -> Option<&PathBuf> {
        match &self.0 {
            Place::Sqlite(path) => Some(path),
            Place::Postgres(_) => None,
        }
    }

    pub(crate) fn dialect(&self) -> &'static Dialect {
        match self.0 {
            Place::Sqlite(_) => &sqlite::DIALECT,
            Place::Postgres(_) => &postgres::DIALECT,
        }
    }

    /// `patience` limits each wait of the connection. `create` lets it make a missing file.
    pub(crate) async fn connect(&self, patience: Duration, create: bool) -> Result<Connection> {
        Ok(match &self.0 {
            Place::Sqlite(path) => {
                Connection::Sqlite(sqlite::Connection::open(path.clone(), patience, create).await?)
            }
            Place::Postgres(target) => {
                Connection::Postgres(postgres::Connection::open(target, patience).await?)
            }
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Sqlite(path) => write!(f, "sqlite:{}", path.display()),
            Place::Postgres(target) => target.fmt(f),
        }
    }
}

/// Dropping it ends its transaction, if it has one.
pub(crate) enum Connection {
    Sqlite(sqlite::Connection),
    Postgres(postgres::Connection),
}

impl Connection {
    /// Runs statements that have no parameters.
    pub(crate) async fn run(&self, script: &str) -> Result<()> {
        match self {
            Self::Sqlite(connection) => connection.run(script).await,
            Self::Postgres(connection) => connection.run(script).await,
        }
    }

    /// Runs one statement, whose parameters are `$1`, `$2` and so on.
    pub(crate) async fn query(&self, statement: &str, parameters: Row) -> Result<Vec<Row>> {
        match self {
            Self::Sqlite(connection) => connection.query(statement, parameters).await,
            Self::Postgres(connection) => connection.query(statement, &parameters).await,
        }
    }
}
