//! Measures the time spent on state that all callers share, which limits how far a server scales.

use std::{
    cell::Cell,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

/// One section in so many is timed. A prime falls in step with no pattern of calls.
const SAMPLE: u64 = 17;

static NANOSECONDS: AtomicU64 = AtomicU64::new(0);

/// Runs a section that takes a lock or writes a cache line which all callers share.
pub(crate) fn shared<T>(section: impl FnOnce() -> T) -> T {
    thread_local!(static TURN: Cell<u64> = const { Cell::new(0) });
    let start = (TURN.replace((TURN.get() + 1) % SAMPLE) == 1).then(Instant::now);
    let result = section();
    if let Some(start) = start {
        NANOSECONDS.fetch_add(start.elapsed().as_nanos() as u64 * SAMPLE, Relaxed);
    }
    result
}

/// The time of all such sections in this process, waiting included.
pub(crate) fn total() -> Duration {
    Duration::from_nanos(NANOSECONDS.load(Relaxed))
}

/// No algorithm's code runs under the pool's locks, and one panic must not fail every later call.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
