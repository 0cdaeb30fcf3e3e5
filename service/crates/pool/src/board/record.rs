//! What the rest of the pool knows of one board. None of it is on the path of an item.

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::{Notify, mpsc, oneshot, watch};

use crate::{
    contention::lock,
    device::BoardDevice,
    link::{AgentStatus, Bid, Bitstream, BoardState, Build, Order, OrderError, Pulse},
    verify::verifier::Probation,
    view::{BoardId, BoardView, shortened},
};

/// An order, and where its outcome goes.
pub(crate) type PendingOrder = (Order, oneshot::Sender<Result<(), OrderError>>);

/// Each string is the reason, for people.
#[derive(Clone)]
pub(crate) enum Health {
    /// Its agent does not answer yet, or is acting on a fault. Work may wait for it.
    Starting(String),
    /// Its agent cannot be heard, or it has failed and may not be tested again yet.
    Down(String),
    /// Its agent says that it is in this state.
    Reported(BoardState, String),
    /// It is running known answers.
    Testing,
    /// It has passed, and only now is there a device to give work to.
    Ready(BoardDevice, String),
}

impl Health {
    pub(crate) fn state(&self) -> BoardState {
        match self {
            Self::Starting(_) => BoardState::Starting,
            Self::Down(_) => BoardState::Down,
            Self::Reported(state, _) => *state,
            Self::Testing => BoardState::SelfTest,
            Self::Ready(..) => BoardState::Ready,
        }
    }

    pub(crate) fn reason(&self) -> &str {
        match self {
            Self::Starting(it) | Self::Down(it) | Self::Reported(_, it) | Self::Ready(_, it) => it,
            Self::Testing => "running known answers",
        }
    }
}

/// The figures of [`BoardView`] that have the same names.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) queued: usize,
    pub(crate) jobs: u64,
    pub(crate) checked: u64,
    pub(crate) mismatches: u64,
    pub(crate) faults: u64,
}

#[derive(Clone)]
pub(crate) struct Status {
    pub(crate) name: Arc<str>,
    pub(crate) health: Health,
    /// The launcher's word on an agent that does not answer.
    pub(crate) launch: Option<Health>,
    /// Whether it is to be forgotten, once it has answered what it holds.
    pub(crate) leaving: bool,
    /// What it was last tested with.
    pub(crate) build: Option<Arc<Build>>,
    /// What its agent was last ready with, though this server may not have tested it yet.
    pub(crate) held: Option<Bitstream>,
    pub(crate) agent: AgentStatus,
    pub(crate) pulse: Pulse,
    pub(crate) counts: Counts,
    /// The way to its agent, which is closed while there is no connection.
    pub(crate) orders: Option<mpsc::Sender<PendingOrder>>,
}

pub(crate) struct Record {
    pub(crate) id: BoardId,
    pub(crate) address: String,
    /// Whether this server launched the board, and so chose its name.
    pub(crate) launched: bool,
    pub(crate) probation: Arc<Probation>,
    /// What the next pulse carries. Each change sends one.
    pub(crate) bids: watch::Sender<Vec<Bid>>,
    /// Tells its task that it is leaving.
    pub(crate) dismissed: Notify,
    status: Mutex<Status>,
}

impl Record {
    pub(crate) fn new(id: BoardId, name: Option<&str>, address: String) -> Self {
        let launch = name.map(|_| Health::Starting("launching".into()));
        let status = Status {
            name: shortened(name.unwrap_or(&address)),
            health: (launch.clone()).unwrap_or_else(|| Health::Starting("connecting".into())),
            launch,
            leaving: false,
            build: None,
            held: None,
            agent: AgentStatus::default(),
            pulse: Pulse::default(),
            counts: Counts::default(),
            orders: None,
        };
        Self {
            id,
            address,
            launched: name.is_some(),
            probation: Arc::default(),
            bids: watch::Sender::default(),
            dismissed: Notify::new(),
            status: Mutex::new(status),
        }
    }

    pub(crate) fn status(&self) -> MutexGuard<'_, Status> {
        lock(&self.status)
    }

    pub(crate) fn view(&self) -> BoardView {
        let status = self.status();
        let (state, reason) = match status.leaving {
            true => (BoardState::Draining, "it is leaving"),
            false => (status.health.state(), status.health.reason()),
        };
        BoardView {
            name: Arc::clone(&status.name),
            address: self.address.clone(),
            state,
            reason: reason.into(),
            build: status.build.clone(),
            agent: status.agent.clone(),
            probation: self.probation.is_on(),
            queued: status.counts.queued,
            jobs: status.counts.jobs,
            checked: status.counts.checked,
            mismatches: status.counts.mismatches,
            faults: status.counts.faults,
            buffer_bytes: status.pulse.buffer_bytes,
        }
    }
}
