//! The waiting times of destructions, counted so that no error of a clock can shorten them.
//!
//! The store has a count of the milliseconds that servers have seen pass, by their monotonic clocks.
//! A server adds only the time since it first saw the count's present stamp, and every addition
//! changes the stamp. So the count never runs faster than time, however many servers there are.

use std::{
    sync::PoisonError,
    time::{Duration, Instant},
};

use crate::{
    Result, Store, StoreError, Transaction,
    lineage::random_token,
    session::Session,
    sql::{Row, Value},
};

/// The count is written this often while anything waits. A restart loses up to that much.
const STEP: Duration = Duration::from_secs(10);

fn malformed() -> StoreError {
    StoreError::damaged("the key store", "its count of time is malformed")
}

impl Store {
    /// Counts the time that has passed, while any destruction waits. Call it every second or so.
    pub async fn count_time(&self) -> Result<()> {
        let statement = "SELECT stamp, \
            (SELECT min(ends_at) FROM kempool_waits WHERE ends_at > waited) - waited \
            FROM kempool_clock";
        let rows = (self.read().await?.session.query(statement, vec![])).await?;
        let row = rows.first().ok_or_else(malformed)?;
        let (stamp, left) = (row[0].integer().ok_or_else(malformed)?, row[1].integer());
        let step = left.map(|left| STEP.min(Duration::from_millis(left)));
        match self.stopwatch() {
            Some((seen, since)) if seen == stamp => {
                if step.is_some_and(|step| since.elapsed() >= step) {
                    let mut session = self.begin_unlocked_write().await?;
                    let (stamp, _) = self.add_time(&mut session).await?;
                    session.commit("").await?;
                    self.start_stopwatch(stamp);
                }
            }
            _ => self.start_stopwatch(stamp),
        }
        Ok(())
    }

    fn stopwatch(&self) -> Option<(i64, Instant)> {
        *self
            .stopwatch
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn start_stopwatch(&self, stamp: i64) {
        let stopwatch = self.stopwatch.lock();
        *stopwatch.unwrap_or_else(PoisonError::into_inner) = Some((stamp, Instant::now()));
    }

    /// Returns the new stamp and the new count.
    async fn add_time(&self, session: &mut Session) -> Result<(i64, i64)> {
        let measured = |(seen, since): (i64, Instant)| (seen, since.elapsed().as_millis() as i64);
        let ((seen, time), stamp) = (self.stopwatch().map_or((0, 0), measured), random_token()?);
        let statement = "UPDATE kempool_clock \
            SET waited = waited + CASE WHEN stamp = $1 THEN $2 ELSE 0 END, stamp = $3 \
            RETURNING waited";
        let parameters = [seen, time, stamp].map(Value::from).into();
        let rows = session.query(statement, parameters).await?;
        let waited = rows.first().and_then(|row| row[0].integer());
        Ok((stamp, waited.ok_or_else(malformed)?))
    }
}

impl Transaction<'_> {
    /// Starts the wait of a version, or with zero of a key, afresh.
    pub async fn begin_wait(&mut self, name: &str, version: u32, time: Duration) -> Result<()> {
        // The new stamp keeps other servers from adding time that passed before now.
        let (stamp, waited) = self.store.add_time(&mut self.session).await?;
        self.stamp = Some(stamp);
        self.end_wait(name, version).await?;
        let end = waited.saturating_add(time.as_millis() as i64);
        let row = vec![name.into(), version.into(), end.into()];
        let statement = "INSERT INTO kempool_waits VALUES ($1, $2, $3)";
        self.session.query(statement, row).await.map(drop)
    }

    /// Forgets a wait, if there is one.
    pub async fn end_wait(&mut self, name: &str, version: u32) -> Result<()> {
        let statement = "DELETE FROM kempool_waits WHERE name = $1 AND version = $2";
        let place = vec![name.into(), version.into()];
        self.session.query(statement, place).await.map(drop)
    }

    /// Whether a wait is over, or `None` if none has been started.
    pub async fn has_waited(&mut self, name: &str, version: u32) -> Result<Option<bool>> {
        let statement = "SELECT ends_at - waited FROM kempool_waits, kempool_clock \
                         WHERE name = $1 AND version = $2";
        let place = vec![name.into(), version.into()];
        let rows = self.session.query(statement, place).await?;
        let left = rows.first().and_then(|row| row[0].integer::<i64>());
        Ok(left.map(|left| left <= 0))
    }

    /// Each wait's name, version and the milliseconds that are left of it.
    pub(crate) async fn waits(&mut self) -> Result<Vec<Row>> {
        let statement = "SELECT name, version, ends_at - waited FROM kempool_waits, kempool_clock \
                         ORDER BY name, version";
        self.session.query(statement, vec![]).await
    }
}
