use std::time::Duration;

use kempool_algorithms::{ALGORITHMS, Algorithm, Operation};
use kempool_metrics::{Buckets, Counters, Histograms, Kind, Metric, Sample};

use crate::{
    contention,
    kind::JobKind,
    link::BoardState,
    permit::Capacity,
    request::{Backend, Failure, Fallback, Outcome},
    view::BoardView,
};

const OUTCOMES: [&str; 7] = [
    "ok",
    "invalid",
    "queue_full",
    "deadline",
    "cancelled",
    "unavailable",
    "internal",
];
const OK: usize = 0;
/// The position of `none`, the backend of an operation that has no answer.
const NO_BACKEND: usize = Backend::NAMES.len();

/// Why an operation was turned away, as a position in `OUTCOMES`.
#[derive(Clone, Copy, Debug)]
pub enum Refused {
    /// The request is at fault.
    Invalid = 1,
    /// There is no room for it now.
    QueueFull = 2,
    /// Something that it needs is out of service.
    Unavailable = 5,
    /// The server or its data is at fault.
    Internal = 6,
}

const SECONDS: Buckets = Buckets {
    bounds: &[
        10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000,
        500_000, 1_000_000, 2_500_000, 10_000_000, 60_000_000,
    ],
    per_unit: 1e6,
};
const JOBS: Buckets = Buckets {
    bounds: &[1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024],
    per_unit: 1.0,
};

pub(crate) struct Metrics {
    operations: Counters<4>,
    pub(crate) fallbacks: Counters<1>,
    pub(crate) retries: Counters<1>,
    total: Histograms,
    queue: Histograms,
    transfer: Histograms,
    compute: Histograms,
    batch_size: Histograms,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let algorithms = ALGORITHMS.iter().map(|algorithm| algorithm.name);
        let operations = Operation::ALL.into_iter().map(Operation::name);
        let by_backend = |name, help, buckets| {
            Histograms::new(name, help, ("backend", Backend::NAMES.to_vec()), buckets)
        };
        Self {
            operations: Counters::new(
                "kempool_operations_total",
                "Operations, by where they were answered and how they ended.",
                [
                    ("algorithm", algorithms.chain(["unknown"]).collect()),
                    ("operation", operations.chain(["unknown"]).collect()),
                    ("backend", [Backend::NAMES, &["none"]].concat()),
                    ("outcome", OUTCOMES.to_vec()),
                ],
            ),
            fallbacks: Counters::new(
                "kempool_fallbacks_total",
                "Operations of default placement that went to software.",
                [("reason", Fallback::NAMES.to_vec())],
            ),
            retries: Counters::new(
                "kempool_retries_total",
                "Operations of hardware placement that a board left unanswered, and that were placed again.",
                [("reason", Fallback::NAMES.to_vec())],
            ),
            total: by_backend(
                "kempool_operation_seconds",
                "Time from an operation's arrival until its answer.",
                SECONDS,
            ),
            queue: by_backend(
                "kempool_queue_seconds",
                "Time that an answered operation waited until its batch started.",
                SECONDS,
            ),
            transfer: by_backend(
                "kempool_transfer_seconds",
                "Time that a batch spent on packing, the link and the agent's copies.",
                SECONDS,
            ),
            compute: by_backend(
                "kempool_compute_seconds",
                "Time that a batch spent computing.",
                SECONDS,
            ),
            batch_size: by_backend("kempool_batch_size", "Operations in a batch.", JOBS),
        }
    }

    pub(crate) fn count_outcome(&self, kind: JobKind, outcome: &Outcome, time: Duration) {
        let (backend, outcome) = match outcome {
            Ok(answer) => {
                let backend = answer.execution.backend as usize;
                self.total.observe(backend, micros(time));
                (self.queue).observe(backend, micros(answer.execution.timing.queue));
                (backend, OK)
            }
            Err(failure) => (
                NO_BACKEND,
                match failure {
                    Failure::Invalid(_) => Refused::Invalid as usize,
                    Failure::QueueFull | Failure::Overloaded => Refused::QueueFull as usize,
                    Failure::Deadline => 3,
                    Failure::Cancelled => 4,
                    Failure::NoBoard
                    | Failure::BoardsDown
                    | Failure::LoadFailed
                    | Failure::NoCustodian(_)
                    | Failure::NoSecondCore
                    | Failure::BoardFailed(_) => Refused::Unavailable as usize,
                    Failure::Internal => Refused::Internal as usize,
                },
            ),
        };
        let (algorithm, operation) = (kind.algorithm().index(), kind.operation() as usize);
        self.operations
            .increment([algorithm, operation, backend, outcome]);
    }

    pub(crate) fn count_refusal(
        &self,
        algorithm: Option<&Algorithm>,
        operation: Option<Operation>,
        why: Refused,
        count: usize,
    ) {
        let algorithm = algorithm.map_or(ALGORITHMS.len(), Algorithm::index);
        let operation = operation.map_or(Operation::ALL.len(), |operation| operation as usize);
        let series = [algorithm, operation, NO_BACKEND, why as usize];
        self.operations.add(series, count as u64);
    }

    pub(crate) fn observe_batch(
        &self,
        backend: Backend,
        size: usize,
        compute: Duration,
        transfer: Option<Duration>,
    ) {
        self.batch_size.observe(backend as usize, size as u64);
        self.compute.observe(backend as usize, micros(compute));
        if let Some(transfer) = transfer {
            self.transfer.observe(backend as usize, micros(transfer));
        }
    }

    pub(crate) fn snapshot(&self) -> impl Iterator<Item = Metric> {
        let counters = [self.operations.snapshot(), self.retries.snapshot()].map(|mut metric| {
            // Most combinations of their labels can never occur.
            metric.samples.retain(|sample| sample.value > 0.0);
            metric
        });
        let times = [&self.total, &self.queue, &self.transfer, &self.compute];
        let histograms = times.into_iter().chain([&self.batch_size]);
        let counters = counters.into_iter().chain([self.fallbacks.snapshot()]);
        counters.chain(histograms.map(Histograms::snapshot))
    }
}

fn micros(time: Duration) -> u64 {
    time.as_micros() as u64
}

/// Makes metrics from rows of: kind, name, label names, samples, and help.
macro_rules! metrics {
    ($($kind:ident $name:literal $labels:tt = $samples:expr, $help:literal;)*) => {
        vec![$(Metric {
            name: $name,
            help: $help,
            kind: Kind::$kind,
            label_names: vec!$labels,
            samples: Vec::from_iter($samples),
        }),*]
    };
}

/// The metrics that are read from the pool's state, and not counted as work passes.
pub(crate) fn of_state(capacity: &Capacity, keys: usize, boards: &[BoardView]) -> Vec<Metric> {
    let by_kind = |read: fn((usize, usize)) -> usize| {
        JobKind::all().map(move |kind| {
            let labels = [kind.algorithm().name, kind.operation().name()];
            Sample::new(&labels, read(capacity.used(kind)) as f64)
        })
    };
    let sample = |board: &BoardView, more: &[&str], value: u64| {
        Sample::new(
            &[&[&board.name, &*board.address], more].concat(),
            value as f64,
        )
    };
    let each = |read: fn(&BoardView) -> u64| boards.iter().map(move |it| sample(it, &[], read(it)));
    let states = boards.iter().flat_map(|board| {
        let flag = |state| sample(board, &[state], (state == board.state.name()).into());
        BoardState::NAMES.iter().copied().map(flag)
    });
    let builds = boards.iter().filter_map(|board| {
        let build = board.build.as_ref()?;
        Some(sample(board, &[&build.family, &build.variant], 1))
    });
    let shared = Sample::new(&[], contention::total().as_secs_f64());
    metrics! {
        Gauge "kempool_prepared_keys" [] = [Sample::new(&[], keys as f64)],
            "Private keys that are kept in their prepared form.";
        Counter "kempool_shared_state_seconds_total" [] = [shared],
            "Time that the pool spent on locks and counters that all callers share.";
        Gauge "kempool_queue_items" ["algorithm", "operation"] = by_kind(|(items, _)| items),
            "Operations that are queued or on a board.";
        Gauge "kempool_queue_bytes" ["algorithm", "operation"] = by_kind(|(_, bytes)| bytes),
            "The input of operations queued or on a board.";
        Gauge "kempool_board_state" ["board", "address", "state"] = states,
            "1 for the state that a board is in, 0 for the others.";
        Gauge "kempool_board_bitstream_info" ["board", "address", "family", "variant"] = builds,
            "1 for the bitstream that a board was last ready with.";
        Counter "kempool_board_faults_total" ["board", "address"] = each(|it| it.faults),
            "Times that a board has dropped out of service or failed its self-test.";
        Counter "kempool_board_jobs_total" ["board", "address"] = each(|it| it.jobs),
            "Operations that a board has answered for this server.";
        Counter "kempool_board_checks_total" ["board", "address"] = each(|it| it.checked),
            "A board's answers that were recomputed in software, and found right.";
        Counter "kempool_board_mismatches_total" ["board", "address"] = each(|it| it.mismatches),
            "Times that a board has been caught in a wrong answer.";
        Counter "kempool_board_loads_total" ["board", "address"] = each(|it| it.agent.loads),
            "Bitstreams that a board's agent has loaded since its first.";
        Gauge "kempool_board_buffer_bytes" ["board", "address"] = each(|it| it.buffer_bytes),
            "The DMA memory that a board's agent holds.";
    }
}
