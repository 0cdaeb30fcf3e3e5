//! How much work has been arriving that a board could do.

use std::time::Duration;

use kempool_metrics::Counters;

use crate::kind::JobKind;

/// A rate is the median of this many periods, so that neither a burst nor a lull moves a board.
const PERIODS: usize = 5;

/// For each kind, all arrivals so far of default placement, and of hardware placement.
type Totals = [[u64; 2]; JobKind::COUNT];

pub(super) struct Demand {
    pub(super) period: Duration,
    /// At the end of each period, the latest first.
    totals: Box<[Totals; PERIODS + 1]>,
}

impl Demand {
    pub(super) fn new(window: Duration) -> Self {
        Self {
            period: window / PERIODS as u32,
            totals: Box::new([[[0; 2]; JobKind::COUNT]; PERIODS + 1]),
        }
    }

    pub(super) fn end_period(&mut self, arrivals: &Counters<2>) {
        self.totals.rotate_right(1);
        self.totals[0] = std::array::from_fn(|kind| [0, 1].map(|it| arrivals.total([kind, it])));
    }

    /// Operations a second of these kinds, each of default placement or of hardware placement.
    pub(super) fn rate(&self, sources: impl Iterator<Item = (JobKind, bool)>) -> f64 {
        let mut counts = [0_u64; PERIODS];
        for (kind, hardware) in sources {
            let total = |at: usize| self.totals[at][kind.0][usize::from(hardware)];
            (0..PERIODS).for_each(|at| counts[at] += total(at) - total(at + 1));
        }
        counts.sort_unstable();
        counts[PERIODS / 2] as f64 / self.period.as_secs_f64()
    }

    /// The rate that a backlog stands for. Under one item a period, it stands for none.
    pub(super) fn rate_of_backlog(&self, items: usize) -> f64 {
        (items / PERIODS) as f64 / self.period.as_secs_f64()
    }
}
