//! An order to stop using a key holds on this server, even if the store fails to take it or loses it.

use kempool_store::{Changes, State};

use crate::{Change, Described, KeyError, Keys, Result, error::subject};

impl Keys {
    /// Changes the state of a version, or with zero of the key as a whole.
    pub async fn change(&self, name: &str, version: u32, change: Change) -> Result<Described> {
        crate::check_name("name", name)?;
        let outcome = self.store_change(name, version, change).await;
        match (change, outcome) {
            (Change::Enable { .. }, outcome) => {
                let described = outcome?;
                self.store.forget_stop(name, version).await;
                Ok(described)
            }
            (_, Ok(described)) => {
                self.store.remember_stop(name, version, false).await;
                Ok(described)
            }
            (_, Err(KeyError::Store(error))) => {
                if let Change::Destroy(wait) = change {
                    self.checked_wait(wait)?;
                }
                if !self.store.remember_stop(name, version, true).await {
                    return Err(error.into());
                }
                self.cache().forget(name);
                let held = "this server has stopped using the key, and disables it in the store \
                            as soon as it can";
                Err(error.and(held).into())
            }
            (_, failure) => failure,
        }
    }

    pub(crate) fn require_no_stop(&self, name: &str, version: u32) -> Result<()> {
        if !self.store.has_pending_stop(name, version) {
            return Ok(());
        }
        let problem = "is disabled on this server, until the store takes that order";
        let message = format!("{} {problem}", subject(name, version));
        Err(KeyError::Disabled(message))
    }

    /// Gives the store the stops that it lacks. `disabled` is told each name and version.
    pub(crate) async fn store_pending_stops(&self, disabled: &impl Fn(&str, u32)) {
        for stop in self.store.stops().into_iter().filter(|stop| stop.pending) {
            let (name, version) = (stop.name.as_str(), stop.version);
            match self.store_change(name, version, Change::Disable).await {
                Ok(_) => {
                    self.store.remember_stop(name, version, false).await;
                    disabled(name, version);
                }
                Err(KeyError::Store(error)) if error.is_about_a_row() => {}
                Err(KeyError::Store(_)) => return,
                Err(_) => self.store.forget_stop(name, version).await,
            }
        }
    }

    /// Forgets the stops that have been lifted on other replicas, or by a restore.
    pub(crate) async fn review_stops(&self, changes: &Changes) {
        for stop in self.store.stops().into_iter().filter(|stop| !stop.pending) {
            if matches!(changes, Changes::Names(names) if !names.contains(&stop.name)) {
                continue;
            }
            let state = match self.describe(&stop.name, stop.version).await {
                Ok(Described { key, .. }) if stop.version == 0 => key.life.state,
                Ok(it) => it.version.map_or(State::Destroyed, |row| row.life.state),
                Err(KeyError::Store(_)) => continue,
                Err(_) => State::Destroyed,
            };
            let is_pending = || self.store.has_pending_stop(&stop.name, stop.version);
            if matches!(state, State::Enabled | State::Destroyed) && !is_pending() {
                self.store.forget_stop(&stop.name, stop.version).await;
            }
        }
    }
}
