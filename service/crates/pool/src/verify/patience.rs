//! Time limits that tell a slow board, or a pause of this process, from a dead board.

use std::{pin::pin, time::Duration};

use tokio::time::{Instant, timeout};

const TICK: Duration = Duration::from_millis(100);
/// The limit on any wait, even one that the board's progress keeps extending.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(20 * 60);

/// Waits for `work`, up to `limit` of time in which it is not `progressing`. Time is counted in
/// ticks, so if this process stands still, that costs one tick.
pub(crate) async fn within<T>(
    limit: Duration,
    progressing: impl Fn() -> bool,
    work: impl Future<Output = T>,
) -> Option<T> {
    let (mut work, mut left) = (pin!(work), limit);
    let end = Instant::now() + LONGEST_WAIT;
    while !left.is_zero() && Instant::now() < end {
        let tick = left.min(TICK);
        match timeout(tick, &mut work).await {
            Ok(result) => return Some(result),
            Err(_) if progressing() => {}
            Err(_) => left -= tick,
        }
    }
    None
}
