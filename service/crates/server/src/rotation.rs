//! Rotates keys whose period has passed. Every replica tries, and the store lets one succeed.

use std::{collections::HashMap, sync::Arc, time::Duration};

use kempool_access::{Principal, Right};
use kempool_keys::{Addition, KeyError, Keys, NewVersion};
use kempool_pool::Owner;
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep},
};

use crate::{errors::ApiError, key_service::KeyService};

const PERIOD: Duration = Duration::from_secs(1);
/// The pause before a key that could not be rotated is tried again.
const RETRY: Duration = Duration::from_secs(60);
const KEYGEN_TIME: Duration = Duration::from_secs(600);

pub(crate) struct Rotator {
    pub(crate) service: KeyService,
    pub(crate) keys: Arc<Keys>,
    /// The server itself, in the audit log.
    pub(crate) principal: Arc<Principal>,
    pub(crate) owner: Owner,
}

impl Rotator {
    pub(crate) async fn run(self) {
        let (mut after, mut failed) = (String::new(), HashMap::<String, Instant>::new());
        loop {
            // An outage of the store is reported elsewhere.
            let mut due = self.keys.due_rotations(&after).await.unwrap_or_default();
            for name in &due {
                if !failed.contains_key(name)
                    && let Err(error) = self.rotate(name).await
                {
                    let reason = tonic::Status::from(error);
                    tracing::error!(key = name, "cannot rotate it: {}", reason.message());
                    failed.insert(name.clone(), Instant::now());
                }
            }
            after = due.pop().filter(|last| *last > after).unwrap_or_default();
            if after.is_empty() {
                failed.retain(|_, since| since.elapsed() < RETRY);
                sleep(PERIOD).await;
            }
        }
    }

    async fn rotate(&self, name: &str) -> Result<(), ApiError> {
        let Some(key) = self.keys.due_key(name).await? else {
            return Ok(());
        };
        self.principal.check_log(Right::KeyRotate)?;
        let deadline = Instant::now() + KEYGEN_TIME;
        let new = NewVersion {
            material: (self.service.new_pair(&key.traits, self.owner, deadline)).await?,
            name: key.name,
            addition: Addition::Due,
            traits: key.traits,
            imported: false,
            idempotency_id: String::new(),
            options: Default::default(),
        };
        let key = match self.keys.add(new).await {
            // Another replica was first.
            Err(KeyError::Exists(_)) => return Ok(()),
            added => added?.key,
        };
        let principal = Arc::clone(&self.principal);
        let record = move || principal.record("rotate", &key.name, key.latest_version, "ok");
        spawn_blocking(record).await.ok();
        Ok(())
    }
}
