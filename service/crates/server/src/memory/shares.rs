//! Divides the process's memory among calls, connections and the cache of stored keys.
//!
//! What calls and connections hold cannot be taken back, so each has a fixed share. The cache can
//! be emptied at any time, so it borrows the room of the connections that are not open.

use std::{sync::Arc, time::Duration};

use kempool_keys::Keys;
use kempool_settings::Settings;
use tokio::time::{MissedTickBehavior, interval};

use super::{Budget, Connections, limit::system_limit};

/// What the process takes with no caller: Python, the code, and the queues of logs and traces.
const PROCESS_BYTES: usize = 96 << 20;
/// What a connection takes outside the budget: its buffers, and its caller's small allowance.
const CONNECTION_BYTES: usize = 160 << 10;
/// A container's limit can be changed while it runs.
const POLL: Duration = Duration::from_secs(1);

struct Shares {
    calls: usize,
    connections: usize,
    /// The cache keeps this much room, however many connections are open.
    least_cache: usize,
}

impl Shares {
    /// `connections` and `cache` are the bytes that their settings would let them take.
    fn of(memory: usize, connections: usize, cache: usize) -> Self {
        // A part is left over for the gaps between the allocator's blocks.
        let room = (memory - memory / 24).saturating_sub(PROCESS_BYTES);
        // Callers' full allowances add a quarter to the budget. It is at most a third of the memory,
        // since the allocator keeps what is freed for a while.
        let spare = room.saturating_sub(connections).saturating_sub(cache);
        let calls = (spare / 5 * 4).clamp(memory / 6, memory / 3);
        let least_cache = cache.min(memory / 32);
        let connections = room.saturating_sub(calls + calls / 4 + least_cache);
        Self {
            calls,
            connections: connections.max(memory / 8),
            least_cache,
        }
    }

    fn cache(&self, open_connections: usize) -> usize {
        let taken = open_connections * CONNECTION_BYTES;
        // The allocator rounds a key's size up, and is slow to reuse the room of one that has left.
        (self.least_cache + self.connections.saturating_sub(taken)) / 4 * 3
    }
}

/// Sets the limits at once, and returns a task that keeps them current.
pub(crate) fn fit_to_limit(
    settings: &Settings,
    budget: Arc<Budget>,
    connections: Arc<Connections>,
    keys: Option<Arc<Keys>>,
) -> impl Future<Output = ()> + use<> {
    let (limits, counted) = (settings.limits, Arc::clone(&connections));
    let cache = usize::from(keys.is_some()) * settings.store.cache_bytes;
    let divide = move || {
        let memory = limits.memory_bytes.unwrap_or_else(system_limit);
        let wanted = limits.connections.saturating_mul(CONNECTION_BYTES);
        let shares = Shares::of(memory, wanted, cache);
        budget.set_limit(shares.calls);
        counted.set_room(shares.connections / CONNECTION_BYTES);
        shares
    };
    let (mut shares, mut polls) = (divide(), interval(POLL));
    polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
    async move {
        loop {
            if let Some(keys) = &keys {
                keys.limit_cache(shares.cache(connections.count()));
            }
            tokio::select! {
                _ = polls.tick() => shares = divide(),
                () = connections.opened.notified() => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn the_shares_fit_the_memory_however_many_connections_are_open() {
        for (memory, cache) in (192..5000).flat_map(|it| [(it * MIB, 0), (it * MIB, 256 * MIB)]) {
            let shares = Shares::of(memory, 4096 * CONNECTION_BYTES, cache);
            let most = shares.connections / CONNECTION_BYTES;
            assert!(most >= 4096 || memory < 1024 * MIB);
            for open in [0, most / 2, most] {
                let fixed = PROCESS_BYTES + shares.calls + shares.calls / 4;
                assert!(fixed + open * CONNECTION_BYTES + shares.cache(open) <= memory);
            }
        }
    }

    #[test]
    fn in_a_gibibyte_only_a_crowd_takes_from_the_cache() {
        let shares = Shares::of(1024 * MIB, 4096 * CONNECTION_BYTES, 256 * MIB);
        assert_eq!([2116, 4096].map(|it| shares.cache(it) / MIB), [256, 24]);
    }
}
