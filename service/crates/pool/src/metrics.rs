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
    fallbacks: Counters<1>,
    retries: Counters<1>,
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

    pub(crate) fn count_fallback(&self, reason: Fallback) {
        self.fallbacks.increment([reason as usize]);
    }

    pub(crate) fn count_retry(&self, reason: Fallback) {
        self.retries.increment([reason as usize]);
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

    pub(crate) fn snapshot(
        &self,
        capacity: &Capacity,
        keys: usize,
        boards: &[BoardView],
    ) -> Vec<Metric> {
        // Most combinations of these four labels can never occur.
        let mut operations = self.operations.snapshot();
        operations.samples.retain(|sample| sample.value > 0.0);
        let mut retries = self.retries.snapshot();
        retries.samples.retain(|sample| sample.value > 0.0);
        let keys = Metric {
            name: "kempool_prepared_keys",
            help: "Private keys that are kept in their prepared form.",
            kind: Kind::Gauge,
            label_names: Vec::new(),
            samples: vec![Sample::new(&[], keys as f64)],
        };
        let shared = Metric {
            name: "kempool_shared_state_seconds_total",
            help: "Time that the pool spent on locks and counters that all callers share.",
            kind: Kind::Counter,
            label_names: Vec::new(),
            samples: vec![Sample::new(&[], contention::total().as_secs_f64())],
        };
        let histograms = [
            &self.total,
            &self.queue,
            &self.transfer,
            &self.compute,
            &self.batch_size,
        ];
        [operations, self.fallbacks.snapshot(), retries, keys, shared]
            .into_iter()
            .chain(histograms.map(Histograms::snapshot))
            .chain(queue_metrics(capacity))
            .chain(board_metrics(boards))
            .collect()
    }
}

fn micros(time: Duration) -> u64 {
    time.as_micros() as u64
}

fn queue_metrics(capacity: &Capacity) -> [Metric; 2] {
    let gauge = |name, help, read: fn((usize, usize)) -> usize| {
        let sample = |kind: JobKind| {
            let labels = [kind.algorithm().name, kind.operation().name()];
            Sample::new(&labels, read(capacity.used(kind)) as f64)
        };
        Metric {
            name,
            help,
            kind: Kind::Gauge,
            label_names: vec!["algorithm", "operation"],
            samples: JobKind::all().map(sample).collect(),
        }
    };
    [
        gauge(
            "kempool_queue_items",
            "Operations that are queued or on a board.",
            |(items, _)| items,
        ),
        gauge(
            "kempool_queue_bytes",
            "The input of operations queued or on a board.",
            |(_, bytes)| bytes,
        ),
    ]
}

fn board_metrics(boards: &[BoardView]) -> [Metric; 8] {
    let states = boards.iter().flat_map(|board| {
        BoardState::NAMES.iter().map(|&state| {
            Sample::new(
                &[&board.name, &board.address, state],
                (state == board.state.name()).into(),
            )
        })
    });
    let bitstreams = boards.iter().filter_map(|board| {
        let build = board.build.as_ref()?;
        let labels = [&*board.name, &board.address, &build.family, &build.variant];
        Some(Sample::new(&labels, 1.0))
    });
    let each = |name, help, kind, read: fn(&BoardView) -> u64| Metric {
        name,
        help,
        kind,
        label_names: vec!["board", "address"],
        samples: (boards.iter())
            .map(|board| Sample::new(&[&board.name, &board.address], read(board) as f64))
            .collect(),
    };
    [
        Metric {
            name: "kempool_board_state",
            help: "1 for the state that a board is in, 0 for the others.",
            kind: Kind::Gauge,
            label_names: vec!["board", "address", "state"],
            samples: states.collect(),
        },
        Metric {
            name: "kempool_board_bitstream_info",
            help: "1 for the bitstream that a board was last ready with.",
            kind: Kind::Gauge,
            label_names: vec!["board", "address", "family", "variant"],
            samples: bitstreams.collect(),
        },
        each(
            "kempool_board_faults_total",
            "Times that a board has dropped out of service or failed its self-test.",
            Kind::Counter,
            |board| board.faults,
        ),
        each(
            "kempool_board_jobs_total",
            "Operations that a board has answered for this server.",
            Kind::Counter,
            |board| board.jobs,
        ),
        each(
            "kempool_board_checks_total",
            "Those that were recomputed in software, and found right.",
            Kind::Counter,
            |board| board.checked,
        ),
        each(
            "kempool_board_mismatches_total",
            "Times that a board has been caught in a wrong answer.",
            Kind::Counter,
            |board| board.mismatches,
        ),
        each(
            "kempool_board_loads_total",
            "Bitstreams that a board's agent has loaded since its first.",
            Kind::Counter,
            |board| board.agent.loads,
        ),
        each(
            "kempool_board_buffer_bytes",
            "The DMA memory that a board's agent holds.",
            Kind::Gauge,
            |board| board.buffer_bytes,
        ),
    ]
}
