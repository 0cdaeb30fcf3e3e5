//! Makes a store, or brings its schema up to date.

use crate::{
    Result, Store, StoreError, Transaction, header::Header, rows::Origin, schema, session::Session,
};

impl Store {
    /// Makes an empty store. Returns false, and changes nothing, if there is one.
    pub async fn init(&self) -> Result<bool> {
        let (transaction, version) = self.begin_migrated(true).await?;
        if version == 0 {
            transaction.commit().await?;
        }
        Ok(version == 0)
    }

    pub(crate) async fn migrate(&self) -> Result<()> {
        if self.location.path().is_none_or(|path| path.exists()) {
            let mut view = self.begin_view().await?;
            match self.schema_version(&mut view).await? {
                schema::VERSION => return Ok(()),
                0 if !self.create => return Err(self.absent()),
                _ => {}
            }
        } else if !self.create {
            return Err(self.absent());
        }
        // Another replica may get there first.
        let (transaction, version) = self.begin_migrated(self.create).await?;
        match version {
            schema::VERSION => Ok(()),
            _ => transaction.commit_unseen().await,
        }
    }

    /// A write in which the store has this program's schema, and the version that it had. Until the
    /// commit nothing has changed, so a failure leaves no empty store behind.
    pub(crate) async fn begin_migrated(&self, create: bool) -> Result<(Transaction<'_>, usize)> {
        let (dialect, ring) = (self.location.dialect(), self.ring());
        if create && self.location.path().is_some() {
            self.location.connect(self.patience, true).await?;
        }
        let mut session = self.begin_unlocked_write().await?;
        session.run(dialect.lock_schema).await?;
        let version = self.schema_version(&mut session).await?;
        if version == 0 && !create {
            return Err(self.absent());
        }
        for step in schema::migrations(version, dialect) {
            session.run(&step).await?;
        }
        if version == 0 {
            let mut header = Header::new(&ring, self.dev)?;
            // Ciphertexts for a store that was lost from this place must not meet their numbers.
            if let given @ 1.. = self.known_highest(&header.id) {
                header.lineage.begin_era(Origin::Recovered, given, 0)?;
            }
            header.insert(&mut session, &ring).await?;
        }
        let mut transaction = self.lock(session).await?;
        transaction.header.revision += 1;
        if version == 1 {
            transaction.take_stock().await?;
        }
        Ok((transaction, version))
    }

    /// Zero for an empty database. A store that is not ours to open is an error here, so that it is
    /// never migrated.
    async fn schema_version(&self, session: &mut Session) -> Result<usize> {
        let find = self.location.dialect().find_header;
        if session.query(find, vec![]).await?.is_empty() {
            return Ok(0);
        }
        let (version, row) = Header::fetch(session).await?;
        Header::open(&row, &self.ring(), self.dev, "the key store")?;
        Ok(version)
    }

    fn absent(&self) -> StoreError {
        StoreError::usage(format!(
            "there is no key store at {}. If there was one, find it or restore its backup; \
             `kempool store init` makes a new one",
            self.location
        ))
    }
}
