//! Limits an HTTP port's connections without ever shutting a new one out, since it may be a probe.
//!
//! A connection starts in the lobby, where a newcomer pushes out the oldest once it is full. With
//! its first request it moves to a seat, if one is free, and is then safe from newcomers.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::Notify;

const LOBBY_CONNECTIONS: usize = 512;
const SEATS: usize = 512;

#[derive(Default)]
pub(super) struct Lobby(Mutex<State>);

#[derive(Default)]
struct State {
    /// By the order in which they came.
    waiting: BTreeMap<u64, Arc<Notify>>,
    entered: u64,
    seated: usize,
}

/// One connection's place in the lobby or on a seat, until it is dropped.
pub(super) struct Place {
    lobby: Arc<Lobby>,
    number: u64,
    pushed_out: Arc<Notify>,
    is_seated: Mutex<bool>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Lobby {
    pub(super) fn enter(self: &Arc<Self>) -> Place {
        let (mut state, pushed_out) = (lock(&self.0), Arc::new(Notify::new()));
        if state.waiting.len() >= LOBBY_CONNECTIONS
            && let Some((_, oldest)) = state.waiting.pop_first()
        {
            oldest.notify_one();
        }
        state.entered += 1;
        let number = state.entered;
        state.waiting.insert(number, Arc::clone(&pushed_out));
        Place {
            lobby: Arc::clone(self),
            number,
            pushed_out,
            is_seated: Mutex::new(false),
        }
    }
}

impl Place {
    /// Takes a seat if it has none and one is free. Says whether it has one.
    pub(super) fn sit(&self) -> bool {
        let (mut is_seated, mut state) = (lock(&self.is_seated), lock(&self.lobby.0));
        if state.seated < SEATS && state.waiting.remove(&self.number).is_some() {
            state.seated += 1;
            *is_seated = true;
        }
        *is_seated
    }

    pub(super) async fn pushed_out(&self) {
        self.pushed_out.notified().await;
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let (is_seated, mut state) = (*lock(&self.is_seated), lock(&self.lobby.0));
        state.waiting.remove(&self.number);
        state.seated -= usize::from(is_seated);
    }
}
