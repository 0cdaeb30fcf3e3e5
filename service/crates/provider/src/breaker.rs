//! Keeps handshakes from waiting on servers that have just left others waiting.

use std::time::{Duration, Instant};

pub(crate) const FIRST_PAUSE: Duration = Duration::from_secs(1);
pub(crate) const LONGEST_PAUSE: Duration = Duration::from_secs(8);

/// A circuit breaker.
#[derive(Default)]
pub(crate) struct Breaker {
    /// Calls in a row that have timed out. Those that were out together count as one.
    timeouts: usize,
    last_timeout: Option<Instant>,
    open: Option<Pause>,
    /// Whether it has opened since the last answer.
    has_tripped: bool,
}

#[derive(Clone, Copy)]
struct Pause {
    since: Instant,
    length: Duration,
}

/// Why a call may be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    Usual,
    /// No server has answered since the last pause.
    Trial,
}

impl Breaker {
    /// Whether to make a call. After a pause one call is let through, and a new pause begins.
    pub(crate) fn admit(&mut self, now: Instant) -> Option<Admission> {
        match &mut self.open {
            Some(pause) if now < pause.since + pause.length => None,
            Some(pause) => {
                pause.since = now;
                Some(Admission::Trial)
            }
            None if self.has_tripped => Some(Admission::Trial),
            None => Some(Admission::Usual),
        }
    }

    pub(crate) fn answered(&mut self) {
        *self = Self::default();
    }

    /// Notes a call that failed at once. That is cheap to repeat, so it ends any pause.
    pub(crate) fn refused(&mut self) {
        self.open = None;
    }

    /// Notes the timeout of a call that was admitted at `started`. The breaker opens at the
    /// `limit`th in a row.
    pub(crate) fn timed_out(&mut self, started: Instant, now: Instant, limit: usize) {
        if self.last_timeout.is_some_and(|last| started < last) {
            return;
        }
        self.last_timeout = Some(now);
        self.timeouts += 1;
        if self.timeouts >= limit {
            let longer = |pause: Pause| (2 * pause.length).min(LONGEST_PAUSE);
            let length = self.open.map_or(FIRST_PAUSE, longer);
            self.open = Some(Pause { since: now, length });
            self.has_tripped = true;
        }
    }
}
