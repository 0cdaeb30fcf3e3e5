//! One batch on one board, without a pool: for known-answer tests and benchmarks.

use std::{sync::Arc, time::Duration};

use futures_util::StreamExt;
use kempool_abi::Footprint;
use kempool_algorithms::Job;
use kempool_client::Address;
use kempool_pool::{
    Backend, Batch, Board, BoardState, Build, Condition, Fault, FaultKind, JobReply,
};
use tokio::time::{Instant, sleep, timeout_at};

use crate::{Agent, AgentLink};

const CONNECT_RETRY: Duration = Duration::from_millis(100);

/// A batch's results and the device's counters.
pub struct BoardRun {
    /// One for each job.
    pub jobs: Vec<JobReply>,
    /// Device cycles for the whole batch.
    pub cycles: u64,
    /// Cycles by stage, of the last job that the first core ran.
    pub stages: Vec<(String, u64)>,
    /// FPGA or simulator.
    pub backend: Backend,
}

/// Waits for the agent to be ready, then runs the jobs as they are. Nothing is checked but private
/// keys that must be prepared. `tell` hears what the agent says that it is doing meanwhile.
pub async fn run_once(
    address: Address,
    jobs: &[Arc<Job>],
    limit: Duration,
    tell: impl Fn(&str),
) -> Result<BoardRun, Fault> {
    let deadline = Instant::now() + limit;
    let late = |why: &str| FaultKind::Timeout.because(format!("no answer in {limit:?}: {why}"));
    let mut waiting_for = String::from("the agent is silent");
    let ready = timeout_at(deadline, ready(Agent::new(address), &mut waiting_for, tell)).await;
    let (link, build) = ready.map_err(|_| late(&waiting_for))??;

    for job in jobs {
        let (name, operation) = (job.algorithm().name, job.operation().name());
        if !job.hardware().is_some_and(|it| build.serves(it)) {
            let problem = format!("its bitstream does not serve {name} {operation}");
            return Err(FaultKind::Error.because(problem));
        }
        job.check_prepared_key()
            .map_err(|error| FaultKind::Error.because(error))?;
    }
    let size = Footprint::of(&jobs.iter().map(|job| job.encode()).collect::<Vec<_>>());
    if !size.fits(&build.limit) {
        let limit = build.limit;
        return Err(FaultKind::Error.because(format!("the batch has {size}; the limit is {limit}")));
    }
    let batch = Batch {
        jobs,
        doubled: 0,
        known_answers: false,
    };
    let run = timeout_at(deadline, link.run_counted(&build, batch, true)).await;
    let (reply, counters) = run.map_err(|_| late("the batch is still running"))??;
    Ok(BoardRun {
        jobs: reply.jobs,
        cycles: counters.cycles,
        stages: build.stages.into_iter().zip(counters.stages).collect(),
        backend: build.backend,
    })
}

async fn ready(
    agent: Agent,
    waiting_for: &mut String,
    tell: impl Fn(&str),
) -> Result<(AgentLink, Build), Fault> {
    let (link, mut reports) = loop {
        match agent.connect().await {
            Ok(connection) => break connection,
            Err(fault) => *waiting_for = fault.detail,
        }
        sleep(CONNECT_RETRY).await;
    };
    while let Some(report) = reports.next().await {
        match report?.condition {
            Condition::Ready(build) => return Ok((link, build)),
            Condition::Unready(BoardState::Starting | BoardState::Loading, reason) => {
                tell(&reason);
                *waiting_for = reason;
            }
            Condition::Unready(_, reason) => return Err(FaultKind::Error.because(reason)),
        }
    }
    Err(FaultKind::Error.because("the agent closed the connection"))
}
