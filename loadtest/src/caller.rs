//! Makes one call, and records what became of each of its operations.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use kempool_algorithms::{Operation, Output};
use kempool_client::Method;
use kempool_proto::v1::{self, operation_result::Outcome};
use prost::Message;

use crate::{
    Scenario, Target, Terminator, locked,
    material::{Case, Source},
    problem::{Problem, WRONG_SECRET},
    recorder::Recorder,
    scenario::{Mode, Workload},
    verify::{Answer, Verifier},
    wire::{Body, Link, Request, method},
};

/// How long past its deadline the server has to say so itself.
pub(crate) const GRACE: Duration = Duration::from_millis(500);

const BATCH_SIZE: usize = 64;
/// A server's default limits, and a generous size for an item's other fields.
const REQUEST_BYTES: usize = 16 << 20;
const REPLY_BYTES: usize = 4 << 20;
const ENVELOPE_BYTES: usize = 512;

/// What all sending threads share.
pub(crate) struct Shared {
    pub(crate) scenario: Scenario,
    /// Operations in one call.
    pub(crate) call_size: usize,
    pub(crate) sources: Vec<Source>,
    pub(crate) verifier: Verifier,
    pub(crate) recorder: Mutex<Recorder>,
}

/// The batch size that was asked for, or else one whose keys fit a server's default limits.
pub(crate) fn call_size(scenario: &Scenario) -> usize {
    let fitting = |workload: &Workload| {
        let sizes = workload.algorithm.sizes;
        let (sent, received) = match workload.operation {
            Operation::Keygen => (0, sizes.public_key + sizes.private_key),
            Operation::Encap if workload.key.is_some() => (0, sizes.ciphertext),
            Operation::Encap => (sizes.public_key, sizes.ciphertext),
            Operation::Decap => (sizes.private_key + sizes.ciphertext, 0),
        };
        (REQUEST_BYTES / (sent + ENVELOPE_BYTES)).min(REPLY_BYTES / (received + ENVELOPE_BYTES))
    };
    let usual = scenario
        .workloads
        .iter()
        .map(fitting)
        .fold(BATCH_SIZE, usize::min);
    match scenario.mode {
        Mode::Batch => scenario.batch_size.unwrap_or(usual.max(1)),
        Mode::Unary | Mode::Stream => 1,
    }
}

/// One thread's connections.
pub(crate) struct Caller {
    /// Empty if there is a terminator.
    pub(crate) links: Vec<Link>,
    pub(crate) terminator: Option<Terminator>,
    turn: AtomicUsize,
    unary: [Method; 3],
    batch: Method,
}

impl Caller {
    pub(crate) fn new(target: &Target, connections: usize, timeout: Duration) -> Self {
        let method = |name| method(&format!("KemService/{name}"), timeout);
        let (links, terminator) = match target {
            Target::Service(service) => {
                ((0..connections).map(|_| Link::new(service)).collect(), None)
            }
            Target::Terminator(terminator) => (Vec::new(), Some(terminator.clone())),
        };
        Self {
            links,
            terminator,
            turn: AtomicUsize::new(0),
            unary: ["Keygen", "Encapsulate", "Decapsulate"].map(method),
            batch: method("Batch"),
        }
    }

    /// Gives up at `limit`. Returns whether the call as a whole went through.
    pub(crate) async fn call(
        &self,
        shared: &Shared,
        cases: Vec<Arc<Case>>,
        intended: Instant,
        limit: Instant,
    ) -> bool {
        if let Some(terminator) = &self.terminator {
            // Boxed, or every call's task would have room for it.
            return Box::pin(shake(shared, terminator, intended, limit)).await;
        }
        let link = &self.links[self.turn.fetch_add(1, Relaxed) % self.links.len()];
        let outcomes = match shared.scenario.mode {
            Mode::Unary => self.unary(link, &cases[0], limit).await,
            Mode::Batch => self.batch(link, &cases, limit).await,
            Mode::Stream => {
                let result = link.stream(&cases[0].request, shared.scenario.timeout, limit);
                result.await.map(|result| vec![result.outcome])
            }
        };
        let now = Instant::now();
        let mut recorder = locked(&shared.recorder);
        let outcomes = match outcomes {
            Ok(outcomes) => outcomes,
            Err(problem) => {
                for case in cases {
                    recorder.fail(case.workload, &problem, 1, intended, now);
                }
                return false;
            }
        };
        // An overloaded server refuses most of a batch in the same words, which are read once.
        let mut last = None;
        for (case, outcome) in cases.into_iter().zip(outcomes) {
            if let Some(Outcome::Error(status)) = outcome {
                let same = last.take().filter(|(seen, _)| *seen == status);
                let read = same.unwrap_or_else(|| (status.clone(), Problem::from(status)));
                recorder.fail(case.workload, &last.insert(read).1, 1, intended, now);
                continue;
            }
            match answer(case.request.operation, outcome) {
                Ok(answer) => {
                    recorder.succeed(case.workload, Some(&answer.execution), intended, now);
                    shared.verifier.submit(case, answer);
                }
                Err(problem) => recorder.fail(case.workload, &problem, 1, intended, now),
            }
        }
        true
    }

    async fn unary(
        &self,
        link: &Link,
        case: &Case,
        limit: Instant,
    ) -> Result<Vec<Option<Outcome>>, Problem> {
        let operation = case.request.operation;
        let body = Body::of(&case.request.bytes);
        let reply = link
            .call(&self.unary[operation as usize], body, limit)
            .await?;
        Ok(vec![Some(match operation {
            Operation::Keygen => Outcome::Keygen(Message::decode(reply)?),
            Operation::Encap => Outcome::Encapsulate(Message::decode(reply)?),
            Operation::Decap => Outcome::Decapsulate(Message::decode(reply)?),
        })])
    }

    async fn batch(
        &self,
        link: &Link,
        cases: &[Arc<Case>],
        limit: Instant,
    ) -> Result<Vec<Option<Outcome>>, Problem> {
        let body = Body::batch(cases.iter().map(request));
        let results =
            v1::BatchResponse::decode(link.call(&self.batch, body, limit).await?)?.results;
        if !results
            .iter()
            .map(|result| result.id)
            .eq(0..cases.len() as u64)
        {
            return Err(Problem::bad_reply(
                "a batch's results are not those of its operations",
            ));
        }
        Ok(results.into_iter().map(|result| result.outcome).collect())
    }
}

async fn shake(
    shared: &Shared,
    terminator: &Terminator,
    intended: Instant,
    limit: Instant,
) -> bool {
    let outcome = terminator.shake(limit).await;
    let mut recorder = locked(&shared.recorder);
    match &outcome {
        Ok(complete) => {
            recorder.succeed(0, None, intended, *complete);
            shared.verifier.count(true);
        }
        Err(problem) => {
            recorder.fail(0, problem, 1, intended, Instant::now());
            if problem.code == WRONG_SECRET {
                shared.verifier.count(false);
            }
        }
    }
    outcome.is_ok()
}

fn request(case: &Arc<Case>) -> &Request {
    &case.request
}

fn answer(operation: Operation, outcome: Option<Outcome>) -> Result<Answer, Problem> {
    let mut key_version = 0;
    let (output, execution) = match (operation, outcome) {
        (Operation::Keygen, Some(Outcome::Keygen(reply))) => {
            let (public_key, private_key) = (reply.public_key, reply.private_key.into());
            (
                Output::Keygen {
                    public_key,
                    private_key,
                },
                reply.execution,
            )
        }
        (Operation::Encap, Some(Outcome::Encapsulate(reply))) => {
            key_version = reply.key_version;
            let (ciphertext, shared_secret) = (reply.ciphertext, reply.shared_secret.into());
            (
                Output::Encap {
                    ciphertext,
                    shared_secret,
                },
                reply.execution,
            )
        }
        (Operation::Decap, Some(Outcome::Decapsulate(reply))) => {
            let shared_secret = reply.shared_secret.into();
            (Output::Decap { shared_secret }, reply.execution)
        }
        _ => {
            return Err(Problem::bad_reply(
                "a result of another kind than its operation",
            ));
        }
    };
    let execution = execution.unwrap_or_default();
    Ok(Answer {
        output,
        execution,
        key_version,
    })
}
