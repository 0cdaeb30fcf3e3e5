//! Two tables that are not sealed, since nothing is decided by them alone: when keys seem due for
//! rotation, and when versions were last used.

use crate::{
    KeyRow, Result, State, Store, Transaction, VersionRow,
    sql::{Row, Value},
};

impl Store {
    /// Notes that these versions were used at these times, unless later ones are known.
    pub async fn record_uses(
        &self,
        uses: impl Iterator<Item = ((String, u32), i64)>,
    ) -> Result<()> {
        let statement = "INSERT INTO kempool_uses \
            SELECT name, version, CAST($3 AS BIGINT) FROM kempool_versions \
            WHERE name = $1 AND version = $2 \
            ON CONFLICT (name, version) DO UPDATE SET used_at = excluded.used_at \
            WHERE excluded.used_at > kempool_uses.used_at";
        let mut session = self.begin_unlocked_write().await?;
        for ((name, version), time) in uses {
            let row = vec![Value::Text(name), version.into(), time.into()];
            session.query(statement, row).await?;
        }
        session.commit("").await
    }
}

impl Transaction<'_> {
    /// Up to `limit` names after `after` that seem due for rotation at `now`.
    pub async fn due_rotations(
        &mut self,
        now: i64,
        after: &str,
        limit: u32,
    ) -> Result<Vec<String>> {
        // Unless it is materialised, SQLite walks every row in the order of the names.
        let statement = "WITH due AS MATERIALIZED \
            (SELECT name FROM kempool_rotations WHERE due_at <= $1) \
            SELECT name FROM due WHERE name > $2 ORDER BY name LIMIT $3";
        let parameters = vec![now.into(), after.into(), limit.into()];
        let rows = self.session.query(statement, parameters).await?;
        Ok(Vec::from_iter(
            rows.iter().filter_map(|row| Some(row[0].text()?.into())),
        ))
    }

    pub(crate) async fn schedule_rotation(&mut self, key: &KeyRow) -> Result<()> {
        let (name, due_at) = (Value::from(key.name.as_str()), key.options.rotate_at);
        let statement = "DELETE FROM kempool_rotations WHERE name = $1";
        self.session.query(statement, vec![name.clone()]).await?;
        if due_at > 0 && key.life.state == State::Enabled {
            let statement = "INSERT INTO kempool_rotations VALUES ($1, $2)";
            (self.session.query(statement, vec![name, due_at.into()])).await?;
        }
        Ok(())
    }

    /// Gives each of one key's versions, which are in order, its `used_at`.
    pub async fn read_uses(&mut self, versions: &mut [VersionRow]) -> Result<()> {
        let (Some(first), Some(last)) = (versions.first(), versions.last()) else {
            return Ok(());
        };
        let statement = "SELECT version, used_at FROM kempool_uses \
                         WHERE name = $1 AND version >= $2 AND version <= $3";
        let range = vec![
            first.name.as_str().into(),
            first.version.into(),
            last.version.into(),
        ];
        for row in self.session.query(statement, range).await? {
            let number = row[0].integer().unwrap_or(0);
            if let Ok(at) = versions.binary_search_by_key(&number, |it| it.version) {
                versions[at].used_at = row[1].integer().unwrap_or(0);
            }
        }
        Ok(())
    }

    /// A page of every key's uses, for a backup. It follows the page that ended with `last`.
    pub(crate) async fn uses_after(&mut self, last: Option<&Row>) -> Result<Vec<Row>> {
        let statement = "SELECT name, version, used_at FROM kempool_uses \
                         WHERE (name, version) > ($1, $2) ORDER BY name, version LIMIT 4096";
        let place = last.map_or_else(|| vec!["".into(), 0u32.into()], |row| row[..2].into());
        self.session.query(statement, place).await
    }

    pub(crate) async fn restore_use(&mut self, row: Row) -> Result<()> {
        let statement = "INSERT INTO kempool_uses VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.session.query(statement, row).await.map(drop)
    }
}
