//! What goes into the pool and what comes out.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use kempool_algorithms::{InputError, Job, Output};
use kempool_custody::KeyId;
use kempool_settings::PoolSettings;
use tokio::time::Instant;

use crate::{fault::FaultKind, names::named};

/// Whoever gets one fair share, and may share prepared keys. No two owners do, so a quick answer
/// never tells one of them which keys another has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner(u64);

impl Owner {
    /// An owner unlike any before.
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// A job, and the terms on which to run it.
#[derive(Debug)]
pub struct Request {
    /// Comes back with the outcome.
    pub ticket: u64,
    /// The work.
    pub job: Job,
    /// Where it may run.
    pub placement: Placement,
    /// Whether software checks a board's answer to it.
    pub recompute: Recompute,
    /// When to give up.
    pub deadline: Instant,
}

/// Where a job may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placement {
    /// On a board that can answer in time, else in software.
    Default,
    /// On a board or not at all.
    Hardware,
    /// In this process.
    Software,
}

/// Whether software checks a board's answer by computing it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recompute {
    /// If no other check covers it, or it is in the sample.
    AsNeeded,
    /// Whatever other checks cover it.
    Always,
    /// Only if the board has no second core, and `pool.recompute_required_keys` allows it.
    IfOneCore,
    /// Its key must not be used on the host, so it goes only to a board with a second core.
    Never,
}

impl Recompute {
    /// The rule that applies to this job, under these settings.
    pub(crate) fn applied(self, job: &Job, settings: &PoolSettings) -> Self {
        match self {
            // The host can't compute with a key that boards hold, and would blame the board.
            _ if job.custody_key().is_some() => Self::Never,
            Self::IfOneCore if !settings.recompute_required_keys => Self::Never,
            rule => rule,
        }
    }
}

/// How a request ended.
pub type Outcome = Result<Answer, Failure>;

/// A job's result.
#[derive(Debug)]
pub struct Answer {
    /// What was computed.
    pub output: Output,
    /// Where and how.
    pub execution: Execution,
}

/// Where and how a job ran.
#[derive(Clone, Debug)]
pub struct Execution {
    /// What computed it.
    pub backend: Backend,
    /// The board's name.
    pub board: Option<Arc<str>>,
    /// How many jobs ran together.
    pub batch_size: usize,
    /// The hardware's count; zero for software.
    pub cycles: u32,
    /// Why work of default placement ran in software.
    pub fallback: Option<Fallback>,
    /// Where its time went.
    pub timing: Timing,
}

/// The parts of a job's time. All but `queue` are those of its whole batch.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// When it was submitted.
    pub arrived: Instant,
    /// Until its batch started, and behind other batches on the board.
    pub queue: Duration,
    /// Packing, the link and the agent's copies.
    pub transfer: Duration,
    /// Computing.
    pub compute: Duration,
    /// Computing answers again, to check them.
    pub check: Duration,
}

named! {
    /// What computes answers.
    pub Backend {
        /// This process.
        Software = "software",
        /// A real board.
        Fpga = "fpga",
        /// A virtual board.
        Simulator = "simulator",
    }
}

named! {
    /// Why work of default placement ran in software.
    pub Fallback {
        /// No configured board serves the algorithm.
        NoBoard = "no_board",
        /// No board is ready, but one is starting.
        BoardStarting = "board_starting",
        /// A board could load the bitstream, but holds another.
        NotLoaded = "not_loaded",
        /// Every board that might serve it is down, drained or in quarantine.
        BoardDown = "board_down",
        /// No board could answer within the latency budget.
        OverBudget = "over_budget",
        /// A board could have met the budget, but not the caller's deadline.
        Deadline = "deadline",
        /// A board took the job and failed.
        BoardError = "board_error",
        /// A board took the job and was too slow.
        BoardTimeout = "board_timeout",
        /// A board took the job and sent back something damaged.
        BadReply = "bad_reply",
        /// A board took the job, and was then caught in a wrong answer.
        WrongAnswer = "wrong_answer",
        /// A board turned the job away.
        BoardBusy = "board_busy",
        /// Software would have to compute the board's answer again.
        NoGain = "no_gain",
    }
}

impl From<FaultKind> for Fallback {
    fn from(kind: FaultKind) -> Self {
        match kind {
            FaultKind::Error => Self::BoardError,
            FaultKind::Timeout => Self::BoardTimeout,
            FaultKind::BadReply => Self::BadReply,
            FaultKind::WrongAnswer => Self::WrongAnswer,
            FaultKind::Busy => Self::BoardBusy,
        }
    }
}

/// Why a request has no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The job's key or ciphertext is malformed.
    Invalid(InputError),
    /// The job's queue is at its limit of items or bytes.
    QueueFull,
    /// The work ahead of it would take more than half of its time.
    Overloaded,
    /// The deadline passed first.
    Deadline,
    /// The caller went away first. Only metrics see this.
    Cancelled,
    /// Hardware was required, and no configured board serves the algorithm.
    NoBoard,
    /// Hardware was required, and every board that might serve it is down.
    BoardsDown,
    /// Hardware was required, and the bitstream has just failed to load.
    LoadFailed,
    /// Hardware was required, and the board that took the job failed.
    BoardFailed(FaultKind),
    /// No board that serves the algorithm has the custody key that wraps the job's key.
    NoCustodian(KeyId),
    /// Software may not check the answer, and no board for it has a second core that could.
    NoSecondCore,
    /// The software implementation panicked.
    Internal,
}
