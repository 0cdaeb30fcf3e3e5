//! Lock-free counters and histograms, read as a snapshot that any exporter can walk.
//!
//! Every value of every label is listed up front, so no caller can add a series. Threads count in
//! shards of their own, which a snapshot adds up, so counting shares no cache line.

use std::{
    num::NonZero,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    thread,
};

/// How many cells fill the 128 bytes that some processors move between cores at a time.
const CELLS_PER_LINE: usize = 16;

/// Numbers that many threads add to.
struct Cells {
    shards: Vec<Vec<AtomicU64>>,
}

impl Cells {
    fn new(count: usize) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let shard = |_| (0..count + CELLS_PER_LINE).map(|_| 0.into()).collect();
        let shards = (0..(4 * cores).next_power_of_two()).map(shard).collect();
        Self { shards }
    }

    fn add(&self, cell: usize, amount: u64) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        let shard = THREAD.with(|number| number & (self.shards.len() - 1));
        self.shards[shard][cell].fetch_add(amount, Relaxed);
    }

    fn total(&self, cell: usize) -> u64 {
        self.shards.iter().map(|it| it[cell].load(Relaxed)).sum()
    }
}

/// A metric at one moment.
#[derive(Clone, Debug)]
pub struct Metric {
    /// The name as exposed.
    pub name: &'static str,
    /// One sentence on what it measures.
    pub help: &'static str,
    /// How to read its samples.
    pub kind: Kind,
    /// The names of its labels.
    pub label_names: Vec<&'static str>,
    /// Its series.
    pub samples: Vec<Sample>,
}

/// Prometheus's metric types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
}

/// One series of a metric.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// A value for each of the metric's labels.
    pub labels: Vec<String>,
    /// The value, or a histogram's sum.
    pub value: f64,
    /// A histogram's upper bounds and cumulative counts, ending at infinity.
    pub buckets: Vec<(f64, u64)>,
}

impl Sample {
    /// A sample of a counter or gauge.
    pub fn new(labels: &[&str], value: f64) -> Self {
        Self {
            labels: labels.iter().map(|&label| label.into()).collect(),
            value,
            buckets: vec![],
        }
    }
}

/// A label's name and all its values.
pub type Label = (&'static str, Vec<&'static str>);

/// A counter for each combination of `N` labels' values.
pub struct Counters<const N: usize> {
    name: &'static str,
    help: &'static str,
    labels: [Label; N],
    cells: Cells,
}

impl<const N: usize> Counters<N> {
    /// Counters at zero.
    pub fn new(name: &'static str, help: &'static str, labels: [Label; N]) -> Self {
        let cells = Cells::new(labels.iter().map(|(_, values)| values.len()).product());
        Self {
            name,
            help,
            labels,
            cells,
        }
    }

    /// Adds one to the series whose label values are at these positions.
    pub fn increment(&self, positions: [usize; N]) {
        self.add(positions, 1);
    }

    /// Adds any amount to that series.
    pub fn add(&self, positions: [usize; N], amount: u64) {
        self.cells.add(self.cell(positions), amount);
    }

    /// That series' count.
    pub fn total(&self, positions: [usize; N]) -> u64 {
        self.cells.total(self.cell(positions))
    }

    fn cell(&self, positions: [usize; N]) -> usize {
        (self.labels.iter().zip(positions)).fold(0, |cell, ((_, values), position)| {
            assert!(position < values.len());
            cell * values.len() + position
        })
    }

    /// Every series, those still at zero too.
    pub fn snapshot(&self) -> Metric {
        let series = self.labels.iter().map(|(_, it)| it.len()).product();
        let sample = |mut cell: usize| {
            let count = self.cells.total(cell);
            let mut labels = [""; N];
            for (label, (_, values)) in labels.iter_mut().zip(&self.labels).rev() {
                *label = values[cell % values.len()];
                cell /= values.len();
            }
            Sample::new(&labels, count as f64)
        };
        Metric {
            name: self.name,
            help: self.help,
            kind: Kind::Counter,
            label_names: self.labels.iter().map(|(name, _)| *name).collect(),
            samples: (0..series).map(sample).collect(),
        }
    }
}

/// A histogram's buckets. Observations are whole numbers, such as microseconds.
#[derive(Clone, Copy)]
pub struct Buckets {
    /// Inclusive upper bounds, rising.
    pub bounds: &'static [u64],
    /// How many of the observed unit make one of the exposed unit.
    pub per_unit: f64,
}

/// A histogram for each value of one label.
pub struct Histograms {
    name: &'static str,
    help: &'static str,
    label: Label,
    buckets: Buckets,
    /// For each label value: a count for each bound and for infinity, and then the sum.
    series: Vec<Cells>,
}

impl Histograms {
    /// Empty histograms.
    pub fn new(name: &'static str, help: &'static str, label: Label, buckets: Buckets) -> Self {
        let empty = |_| Cells::new(buckets.bounds.len() + 2);
        Self {
            name,
            help,
            series: label.1.iter().map(empty).collect(),
            label,
            buckets,
        }
    }

    /// Records `value` in the series whose label value is at `position`.
    pub fn observe(&self, position: usize, value: u64) {
        let (cells, bounds) = (&self.series[position], self.buckets.bounds);
        cells.add(bounds.partition_point(|&bound| bound < value), 1);
        cells.add(bounds.len() + 1, value);
    }

    /// Every series.
    pub fn snapshot(&self) -> Metric {
        let Buckets { bounds, per_unit } = self.buckets;
        let sample = |(label, cells): (&&str, &Cells)| {
            let sum = cells.total(bounds.len() + 1);
            let bounds = bounds
                .iter()
                .map(|&bound| bound as f64 / per_unit)
                .chain([f64::INFINITY]);
            let totals = (0..).scan(0, |total, cell| {
                *total += cells.total(cell);
                Some(*total)
            });
            Sample {
                buckets: bounds.zip(totals).collect(),
                ..Sample::new(&[label], sum as f64 / per_unit)
            }
        };
        Metric {
            name: self.name,
            help: self.help,
            kind: Kind::Histogram,
            label_names: vec![self.label.0],
            samples: self.label.1.iter().zip(&self.series).map(sample).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_lands_under_its_own_labels() {
        let labels = [("a", vec!["a0", "a1"]), ("b", vec!["b0", "b1", "b2"])];
        let counters = Counters::new("n_total", "", labels);
        counters.increment([1, 0]);
        counters.increment([0, 2]);
        thread::scope(|scope| drop(scope.spawn(|| counters.increment([0, 2]))));
        let mut samples = counters.snapshot().samples;
        assert_eq!(samples.len(), 6);
        samples.retain(|sample| sample.value > 0.0);
        assert_eq!(
            samples,
            [
                Sample::new(&["a0", "b2"], 2.0),
                Sample::new(&["a1", "b0"], 1.0)
            ]
        );
    }

    #[test]
    fn buckets_are_inclusive_cumulative_and_scaled() {
        let buckets = Buckets {
            bounds: &[10, 20],
            per_unit: 10.0,
        };
        let histograms = Histograms::new("h", "", ("a", vec!["a0", "a1"]), buckets);
        for value in [10, 11, 29] {
            histograms.observe(1, value);
        }
        let sample = &histograms.snapshot().samples[1];
        assert_eq!(sample.buckets, [(1.0, 1), (2.0, 2), (f64::INFINITY, 3)]);
        assert_eq!(sample.value, 5.0);
    }
}
