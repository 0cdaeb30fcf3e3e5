//! An operator's commands that go over every row.

use std::time::Duration;

use crate::{
    Result, Store, Survey, Transaction,
    ring::Opened,
    rows::Origin,
    schema::{COVERED, Table},
    sql::{Row, Value},
    survey::Cursor,
};

impl Transaction<'_> {
    /// The row's secret, if its seal is good but not by the active master key.
    fn stale_secret(&self, table: Table, row: &[Value]) -> Option<Opened> {
        let opened = self.header.unseal(&self.ring, table, row).ok()?;
        (opened.master != self.header.master).then_some(opened)
    }

    async fn reseal_row(&mut self, table: Table, row: &[Value], secret: &[u8]) -> Result<()> {
        let (name, key, holders) = (table.name(), table.primary_key(), table.place_holders());
        let mut parameters = table.place_of(row);
        parameters.push((self.header).seal(&self.ring, name, &row[..COVERED], secret)?);
        let last = parameters.len();
        let statement = format!("UPDATE {name} SET seal = ${last} WHERE ({key}) = ({holders})");
        self.session.query(&statement, parameters).await.map(drop)
    }
}

impl Store {
    /// Checks every row, at one moment.
    pub async fn check(&self) -> Result<Survey> {
        self.read().await?.survey(|_, _| Ok(())).await
    }

    /// Takes the store as it is for the true one, after it has gone back in time or lost rows. New
    /// versions get numbers above all that may have been given, so servers use it again.
    pub async fn recover(&self) -> Result<Survey> {
        let mut transaction = self.write_unchecked().await?;
        transaction.header.revision += 1;
        let given = self.known_highest(&transaction.header.id);
        transaction
            .start_afresh(Origin::Recovered, given, 0)
            .await?;
        transaction.commit().await?;
        self.check().await
    }

    /// Makes the ring's newest key the active one, and seals every readable row with it. Servers
    /// go on meanwhile, and a pass that is cut short can be run again. Running servers get
    /// `patience` to take up that key first.
    pub async fn reseal(&self, patience: Duration) -> Result<Survey> {
        let newest = self.ring().newest()?;
        self.await_replicas(newest, patience).await?;
        let mut switch = self.write().await?;
        switch.header.master = newest;
        switch.commit().await?;

        for table in Table::ALL {
            let mut cursor = Cursor::new(table);
            while !cursor.ended {
                // Most of the work needs no lock, which leaves gaps for the servers' own writes.
                let start = cursor.clone();
                let mut view = self.read().await?;
                let page = cursor.page(&mut view).await?;
                let stale = |row: &Row| view.stale_secret(table, row).is_some();
                if page.iter().any(stale) {
                    drop(view);
                    cursor = self.reseal_page(start).await?;
                }
            }
        }
        let mut last = self.write().await?;
        last.scrub = true;
        last.commit().await?;
        self.check().await
    }

    async fn reseal_page(&self, mut cursor: Cursor) -> Result<Cursor> {
        let mut transaction = self.write().await?;
        for row in cursor.page(&mut transaction).await? {
            if let Some(opened) = transaction.stale_secret(cursor.table, &row) {
                (transaction.reseal_row(cursor.table, &row, &opened.secret)).await?;
            }
        }
        transaction.commit().await?;
        Ok(cursor)
    }
}
