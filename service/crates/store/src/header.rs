//! The one row that describes a store, and the context that it gives to every seal.

use crate::{
    MasterId, Result, Ring, StoreError, encoding,
    lineage::Lineage,
    ring::{Opened, random},
    schema::{self, COVERED, Table},
    session::Session,
    sql::{Row, Value},
};

const TABLE: &str = "kempool_store";
const WHAT: &str = "the key store";

pub(crate) struct Header {
    /// Random. Every seal covers it, so no row can move to another store under the same ring.
    pub(crate) id: Vec<u8>,
    /// Whether `--dev` made it.
    pub(crate) dev: bool,
    /// The key that sealed the header, and so seals new rows, whichever replica writes them.
    pub(crate) master: MasterId,
    /// Counts writes.
    pub(crate) revision: i64,
    pub(crate) lineage: Lineage,
}

impl Header {
    pub(crate) fn new(ring: &Ring, dev: bool) -> Result<Self> {
        Ok(Self {
            id: random::<16>()?.into(),
            dev,
            master: ring.newest()?,
            revision: 0,
            lineage: Lineage::FIRST,
        })
    }

    /// The header's row as it is, if this program can read its schema, and that schema's version.
    pub(crate) async fn fetch(session: &mut Session) -> Result<(usize, Row)> {
        let rows = session.query("SELECT * FROM kempool_store", vec![]).await?;
        let [row] = <[Row; 1]>::try_from(rows).map_err(|_| malformed())?;
        let version = row.first().and_then(Value::integer).filter(|&it| it > 0);
        let version = version.ok_or_else(malformed)?;
        schema::refuse_newer(WHAT, version)?;
        Ok((version, row))
    }

    /// Checks a row from [`Header::fetch`]. `dev` is what the store must be.
    pub(crate) fn open(row: &[Value], ring: &Ring, dev: bool, what: &str) -> Result<Self> {
        let [_, revision, id, made_by_dev, seal, later @ ..] = row else {
            return Err(malformed());
        };
        let fields = || {
            let bytes = id.bytes().zip(seal.bytes());
            Some((revision.integer()?, made_by_dev.flag()?, bytes?))
        };
        let (revision, made_by_dev, (id, seal)) = fields().ok_or_else(malformed)?;
        // Before the seal, since the other mode's master key is unlikely to be at hand.
        if dev != made_by_dev {
            return Err(StoreError::usage(match made_by_dev {
                true => format!(
                    "{what} was made by --dev, where every caller has full rights, so only --dev \
                     opens it"
                ),
                false => format!("{what} was made without --dev, so --dev does not open it"),
            }));
        }
        // Schema 1 lacks these columns, and has them empty while it is being migrated.
        let (later, lineage) = match later {
            [] | [Value::Other, ..] => (&[][..], Lineage::FIRST),
            _ => (later, Lineage::read(later).ok_or_else(malformed)?),
        };
        let context = context(id, TABLE, &[&[made_by_dev.into()], later].concat());
        Ok(Self {
            id: id.into(),
            dev: made_by_dev,
            master: ring.open(seal, &context, &what)?.master,
            revision,
            lineage,
        })
    }

    pub(crate) async fn read(session: &mut Session, ring: &Ring, dev: bool) -> Result<Self> {
        Self::open(&Self::fetch(session).await?.1, ring, dev, WHAT)
    }

    /// The header as a row, freshly sealed.
    pub(crate) fn row(&self, ring: &Ring) -> Result<Row> {
        let later = self.lineage.columns();
        let covered = [&[self.dev.into()], &later[..]].concat();
        let first = vec![
            (schema::VERSION as i64).into(),
            self.revision.into(),
            self.id.as_slice().into(),
            self.dev.into(),
            self.seal(ring, TABLE, &covered, &[])?,
        ];
        Ok([first, later].concat())
    }

    pub(crate) async fn insert(&self, session: &mut Session, ring: &Ring) -> Result<()> {
        let statement = "INSERT INTO kempool_store \
                         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
        session.query(statement, self.row(ring)?).await.map(drop)
    }

    /// Writes over the header in place, since other writers are waiting for that row's lock.
    pub(crate) async fn update(&self, session: &mut Session, ring: &Ring) -> Result<()> {
        let statement = "UPDATE kempool_store \
            SET schema_version = $1, revision = $2, id = $3, dev = $4, seal = $5, token = $6, \
            least_version = $7, highest_version = $8, origin = $9, digest = $10";
        session.query(statement, self.row(ring)?).await.map(drop)
    }

    pub(crate) fn seal(
        &self,
        ring: &Ring,
        table: &str,
        covered: &[Value],
        secret: &[u8],
    ) -> Result<Value> {
        let context = context(&self.id, table, covered);
        ring.seal(self.master, &context, secret).map(Value::Bytes)
    }

    /// Checks a row's seal.
    pub(crate) fn unseal(&self, ring: &Ring, table: Table, row: &[Value]) -> Result<Opened> {
        let seal = row[COVERED].bytes().unwrap_or_default();
        self.open_seal(
            ring,
            table.name(),
            &row[..COVERED],
            seal,
            &table.describe(row),
        )
    }

    pub(crate) fn open_seal(
        &self,
        ring: &Ring,
        table: &str,
        covered: &[Value],
        seal: &[u8],
        what: &str,
    ) -> Result<Opened> {
        ring.open(seal, &context(&self.id, table, covered), &what)
    }
}

/// A seal's associated data.
fn context(store: &[u8], table: &str, covered: &[Value]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    encoding::encode(&[store.into(), table.into()], &mut bytes);
    encoding::encode(covered, &mut bytes);
    bytes
}

fn malformed() -> StoreError {
    StoreError::damaged(WHAT, "its header is missing or malformed")
}
