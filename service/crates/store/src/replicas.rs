//! Which master keys each server holds, so that the store never moves to one that a server lacks.
//!
//! A row is written only when its server's ring changes. A server shows that it is still alive by
//! answering when its row is asked, so no clocks are compared.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{ErrorKind, MasterId, Result, Store, lineage::random_token, sql::Row};

/// Servers that are gone leave their rows. With this many, all are dropped, and the living return.
const MAX_ROWS: i64 = 1024;
const LOOK_PERIOD: Duration = Duration::from_millis(200);
/// What a server gets beyond its lease, to answer in.
const MARGIN: Duration = Duration::from_secs(2);

impl Store {
    /// Says that a server on `host` uses this store. Call it several times within each `lease`.
    pub async fn report_presence(&self, host: &str, lease: Duration) -> Result<()> {
        let id = *self
            .replica
            .get_or_try_init(async || random_token())
            .await?;
        let held = Vec::from_iter(self.ring().ids().map(|id| id.to_string())).join(" ");
        let statement = "SELECT master_keys FROM kempool_replicas WHERE id = $1 AND asked = 0";
        let mut view = self.read().await?;
        if view.session.query(statement, vec![id.into()]).await? == [[held.as_str().into()]] {
            return Ok(());
        }
        drop(view);
        let mut session = self.begin_unlocked_write().await?;
        let statement = "DELETE FROM kempool_replicas \
                         WHERE id = $1 OR (SELECT count(*) FROM kempool_replicas) >= $2";
        (session.query(statement, vec![id.into(), MAX_ROWS.into()])).await?;
        let lease = lease.as_millis() as i64;
        let row = vec![id.into(), host.into(), held.as_str().into(), lease.into()];
        let statement = "INSERT INTO kempool_replicas VALUES ($1, $2, $3, $4, 0)";
        session.query(statement, row).await?;
        session.commit("").await
    }

    /// Waits until every live server holds this master key.
    pub(crate) async fn await_replicas(&self, master: MasterId, patience: Duration) -> Result<()> {
        let (start, lacking) = (Instant::now(), vec![format!("%{master}%").as_str().into()]);
        let mut asked = None;
        loop {
            let statement = "SELECT host, lease, asked FROM kempool_replicas \
                             WHERE master_keys NOT LIKE $1 ORDER BY host";
            let rows = (self.read().await?.session.query(statement, lacking.clone())).await?;
            let has_answered = |row: &&Row| row[2].flag() == Some(false);
            let hosts = rows.iter().filter(has_answered).flat_map(|it| it[0].text());
            let hosts = Vec::from_iter(hosts).join(", ");
            let leases = rows.iter().flat_map(|row| row[1].integer());
            let Some(lease) = leases.map(Duration::from_millis).max() else {
                return Ok(());
            };
            let statement = match (rows.iter().any(|row| has_answered(&row)), asked) {
                (true, Some(_)) if start.elapsed() >= patience => {
                    return Err(ErrorKind::MasterKey.because(format!(
                        "nothing was changed, because running servers lack master key {master}: \
                         {hosts}. Give them the new ring, and run this again"
                    )));
                }
                (true, _) => "UPDATE kempool_replicas SET asked = 1 WHERE master_keys NOT LIKE $1",
                (false, Some(time)) if Instant::now() > time + lease + MARGIN => {
                    "DELETE FROM kempool_replicas WHERE master_keys NOT LIKE $1 AND asked = 1"
                }
                (false, _) => {
                    asked.get_or_insert_with(Instant::now);
                    sleep(LOOK_PERIOD).await;
                    continue;
                }
            };
            let mut session = self.begin_unlocked_write().await?;
            session.query(statement, lacking.clone()).await?;
            session.commit("").await?;
            asked = Some(Instant::now());
        }
    }
}
