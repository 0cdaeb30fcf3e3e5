//! The tables, and the migrations that make them.

use crate::{
    ErrorKind, Result,
    sql::{Dialect, Value},
};

/// Step N takes the schema from version N to N + 1. A step that has been released never changes.
/// Whatever else changes, `kempool_store.schema_version` stays, so that old servers can stop.
const MIGRATIONS: [&str; 3] = [SCHEMA_1, SCHEMA_2, SCHEMA_3];

const SCHEMA_1: &str = "
    CREATE TABLE kempool_store (
        schema_version BIGINT NOT NULL,
        revision BIGINT NOT NULL,
        id {bytes} NOT NULL,
        dev BIGINT NOT NULL,
        seal {bytes} NOT NULL
    );
    CREATE TABLE kempool_keys (
        name {name} NOT NULL PRIMARY KEY,
        algorithm TEXT NOT NULL,
        exportable BIGINT NOT NULL,
        hardware TEXT NOT NULL,
        public_only BIGINT NOT NULL,
        state TEXT NOT NULL,
        created_at BIGINT NOT NULL,
        destroy_at BIGINT NOT NULL,
        fingerprint {bytes} NOT NULL,
        first_version BIGINT NOT NULL,
        latest_version BIGINT NOT NULL,
        next_version BIGINT NOT NULL,
        seal {bytes} NOT NULL,
        revision BIGINT NOT NULL
    );
    CREATE INDEX kempool_keys_changed ON kempool_keys (revision);
    CREATE INDEX kempool_keys_due ON kempool_keys (destroy_at) WHERE state = 'destroy_scheduled';
    CREATE TABLE kempool_versions (
        name {name} NOT NULL,
        algorithm TEXT NOT NULL,
        exportable BIGINT NOT NULL,
        hardware TEXT NOT NULL,
        public_only BIGINT NOT NULL,
        state TEXT NOT NULL,
        created_at BIGINT NOT NULL,
        destroy_at BIGINT NOT NULL,
        fingerprint {bytes} NOT NULL,
        version BIGINT NOT NULL,
        imported BIGINT NOT NULL,
        idempotency_id TEXT NOT NULL,
        seal {bytes} NOT NULL,
        public_key {bytes} NOT NULL,
        PRIMARY KEY (name, version)
    );
    CREATE UNIQUE INDEX kempool_versions_repeated ON kempool_versions (name, idempotency_id)
        WHERE idempotency_id <> '';
    CREATE INDEX kempool_versions_due ON kempool_versions (destroy_at)
        WHERE state = 'destroy_scheduled';
";

const SCHEMA_2: &str = "
    ALTER TABLE kempool_store ADD COLUMN token BIGINT;
    ALTER TABLE kempool_store ADD COLUMN least_version BIGINT;
    ALTER TABLE kempool_store ADD COLUMN highest_version BIGINT;
    ALTER TABLE kempool_store ADD COLUMN origin TEXT;
    ALTER TABLE kempool_store ADD COLUMN digest {bytes};
    CREATE TABLE kempool_history (
        revision BIGINT NOT NULL PRIMARY KEY,
        token BIGINT NOT NULL,
        name {name} NOT NULL,
        digest {bytes} NOT NULL
    );
    CREATE INDEX kempool_history_names ON kempool_history (name, revision);
    CREATE TABLE kempool_clock (waited BIGINT NOT NULL, stamp BIGINT NOT NULL);
    INSERT INTO kempool_clock VALUES (0, 0);
    CREATE TABLE kempool_waits (
        name {name} NOT NULL,
        version BIGINT NOT NULL,
        ends_at BIGINT NOT NULL,
        PRIMARY KEY (name, version)
    );
    CREATE INDEX kempool_waits_ending ON kempool_waits (ends_at);
    CREATE TABLE kempool_replicas (
        id BIGINT NOT NULL PRIMARY KEY,
        host TEXT NOT NULL,
        master_keys TEXT NOT NULL,
        lease BIGINT NOT NULL,
        asked BIGINT NOT NULL
    );
";

const SCHEMA_3: &str = "
    CREATE TABLE kempool_rotations (name {name} NOT NULL PRIMARY KEY, due_at BIGINT NOT NULL);
    CREATE INDEX kempool_rotations_due ON kempool_rotations (due_at);
    CREATE TABLE kempool_uses (
        name {name} NOT NULL,
        version BIGINT NOT NULL,
        used_at BIGINT NOT NULL,
        PRIMARY KEY (name, version)
    );
";

/// The version that this program writes.
pub(crate) const VERSION: usize = MIGRATIONS.len();

/// The steps from `version` to [`VERSION`].
pub(crate) fn migrations(version: usize, dialect: &Dialect) -> impl Iterator<Item = String> {
    MIGRATIONS[version..].iter().map(|step| {
        step.replace("{bytes}", dialect.bytes)
            .replace("{name}", dialect.name)
    })
}

pub(crate) fn refuse_newer(what: &str, version: usize) -> Result<()> {
    if version <= VERSION {
        return Ok(());
    }
    Err(ErrorKind::Schema.because(format!(
        "{what} has schema version {version}, but this kempool knows only up to {VERSION}: \
         upgrade it"
    )))
}

/// How many columns of a [`Table`] its seal covers. The seal is the next.
pub(crate) const COVERED: usize = 12;
/// The last column, which is outside the seal.
pub(crate) const EXTRA: usize = COVERED + 1;
pub(crate) const VERSION_COLUMN: usize = 9;

/// A table of sealed rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Table {
    Keys,
    Versions,
}

impl Table {
    pub(crate) const ALL: [Self; 2] = [Self::Keys, Self::Versions];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Keys => "kempool_keys",
            Self::Versions => "kempool_versions",
        }
    }

    /// The covered columns and the seal, in order.
    pub(crate) fn columns(self) -> String {
        let own = match self {
            Self::Keys => "first_version, latest_version, next_version",
            Self::Versions => "version, imported, idempotency_id",
        };
        format!(
            "name, algorithm, exportable, hardware, public_only, state, created_at, destroy_at, \
             fingerprint, {own}, seal"
        )
    }

    pub(crate) fn extra(self) -> &'static str {
        match self {
            Self::Keys => "revision",
            Self::Versions => "public_key",
        }
    }

    pub(crate) fn primary_key(self) -> &'static str {
        match self {
            Self::Keys => "name",
            Self::Versions => "name, version",
        }
    }

    /// A row's values of [`Table::primary_key`].
    pub(crate) fn place_of(self, row: &[Value]) -> Vec<Value> {
        match self {
            Self::Keys => vec![row[0].clone()],
            Self::Versions => vec![row[0].clone(), row[VERSION_COLUMN].clone()],
        }
    }

    /// Parameters for [`Table::place_of`].
    pub(crate) fn place_holders(self) -> &'static str {
        match self {
            Self::Keys => "$1",
            Self::Versions => "$1, $2",
        }
    }

    /// A row's name for people. What a damaged row holds is escaped and cut short.
    pub(crate) fn describe(self, row: &[Value]) -> String {
        let name: String = row[0].text().unwrap_or("?").chars().take(128).collect();
        match (self, row[VERSION_COLUMN].integer::<i64>()) {
            (Self::Keys, _) => format!("key {name:?}"),
            (_, Some(version)) => format!("version {version} of key {name:?}"),
            (_, None) => format!("a version of key {name:?}"),
        }
    }
}
