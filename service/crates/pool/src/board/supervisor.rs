//! Keeps one board connected, tests it, and publishes its health.

use std::{convert::Infallible, future::pending, mem, sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::{
    board::{
        contact::{Contact, next},
        feeder::Feeder,
        record::{Health, Record},
    },
    device::Context,
    fault::{Fault, FaultKind},
    link::{Board, BoardState, Build, Condition, Link},
    verify::{runner::Runner, verifier::Verifier},
};

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// The longest pause before calling an agent that did not answer.
const MAX_CONNECT_RETRY: Duration = Duration::from_secs(1);
/// The longest pause before repeating a failed self-test, and the pause after a wrong answer.
const MAX_TEST_RETRY: Duration = Duration::from_secs(30);
/// An agent gets this long to begin listening when it was started along with the server, and to
/// act on a fault.
const GRACE: Duration = Duration::from_secs(2);
/// The least time allowed for connecting.
const CONNECT_TIME: Duration = Duration::from_secs(5);
const LEAVING_POLL: Duration = Duration::from_millis(50);

/// Runs until the board has been dismissed, and has answered all that it held.
pub(crate) async fn supervise(context: Arc<Context>, record: Arc<Record>, board: &impl Board) {
    let mut supervisor = Supervisor {
        context,
        record: Arc::clone(&record),
        feeder: None,
        retry: FIRST_RETRY,
        grace_ends: Some(Instant::now() + GRACE),
        backoff: None,
        last_fault: None,
    };
    let gone = async {
        record.dismissed.notified().await;
        while record.status().view.queued > 0 {
            sleep(LEAVING_POLL).await;
        }
    };
    tokio::select! {
        () = gone => {}
        never = supervisor.stay_connected(board) => match never {},
    }
}

/// A fault that keeps one build from being tested again for a while.
struct Backoff {
    build_hash: u64,
    reason: String,
    /// Until then the board counts as recovering, and work may wait for it.
    grace_ends: Instant,
    ends: Instant,
}

struct Supervisor<L> {
    context: Arc<Context>,
    record: Arc<Record>,
    /// While the board is ready, or is finishing its batches.
    feeder: Option<Feeder<L>>,
    retry: Duration,
    /// Cleared when the agent first answers.
    grace_ends: Option<Instant>,
    backoff: Option<Backoff>,
    /// Shown once the board is ready again.
    last_fault: Option<String>,
}

/// After a panic, the board's device must not stay on offer.
impl<L> Drop for Supervisor<L> {
    fn drop(&mut self) {
        self.record.status().health = Health::Down("its task has ended".into());
        self.context.boards_changed();
    }
}

impl<L: Link> Supervisor<L> {
    fn handles(&self) -> (Arc<Context>, Arc<Record>) {
        (Arc::clone(&self.context), Arc::clone(&self.record))
    }

    /// Publishes the board's health. With a `fault`, all that it holds is handed back too.
    fn set_health(&mut self, health: Health, fault: Option<FaultKind>) {
        let (new, reason) = (health.state(), health.reason().to_owned());
        let mut status = self.record.status();
        let old = mem::replace(&mut status.health, health).state();
        let in_service = matches!(old, BoardState::Ready | BoardState::SelfTest);
        status.view.faults += u64::from(in_service && fault.is_some());
        let name = Arc::clone(&status.view.name);
        drop(status);
        self.context.boards_changed();
        if let Some(fault) = fault
            && let Some(mut feeder) = self.feeder.take()
        {
            feeder.fault = fault;
        }
        let (board, state) = (&*name, new.name());
        match new {
            _ if new == old => {}
            BoardState::Down => tracing::warn!(board, state, reason, "board is down"),
            BoardState::Quarantined => {
                tracing::warn!(board, state, reason, "board is in quarantine");
            }
            _ => tracing::info!(board, state, reason, "board changed state"),
        }
    }

    async fn stay_connected(&mut self, board: &impl Board<Link = L>) -> Infallible {
        loop {
            let Err(fault) = self.connection(board).await;
            let launch = self.record.status().launch.clone();
            let health = launch.unwrap_or(match self.grace_ends {
                Some(end) if Instant::now() < end => Health::Starting(fault.detail),
                _ => Health::Down(fault.detail),
            });
            self.set_health(health, Some(fault.kind));
            self.retry = self.retry.min(MAX_CONNECT_RETRY);
            sleep(self.retry).await;
            self.retry *= 2;
        }
    }

    /// Follows one connection, until the agent can no longer be heard.
    async fn connection(&mut self, board: &impl Board<Link = L>) -> Result<Infallible, Fault> {
        let limit = self.context.settings.board_timeout.max(CONNECT_TIME);
        let open = async {
            let (link, mut reports) = board.connect().await?;
            Ok((link, next(&mut reports).await?, reports))
        };
        let silent = FaultKind::Timeout.because(format!("the agent did not answer in {limit:?}"));
        let (link, first, reports) = timeout(limit, open).await.unwrap_or(Err(silent))?;
        self.grace_ends = None;
        let contact = Contact::new(self.handles(), link, first);
        let fault = tokio::select! {
            biased;
            fault = contact.keep_up(reports) => fault,
            never = self.work(&contact) => match never {},
        };
        self.last_fault = Some(fault.detail.clone());
        Err(fault)
    }

    /// Serves whenever the agent says that the board is ready.
    async fn work(&mut self, contact: &Contact<L>) -> Infallible {
        let mut conditions = contact.conditions();
        loop {
            let condition = conditions.borrow_and_update().clone();
            let build = match condition {
                Condition::Ready(build) => build,
                Condition::Unready(state, reason) => {
                    self.follow(state, reason);
                    changed(&mut conditions).await;
                    continue;
                }
            };
            if let Some(wake) = self.wait_out_backoff(&build) {
                tokio::select! {
                    () = sleep_until(wake) => {}
                    () = changed(&mut conditions) => {}
                }
            } else if let Err(fault) = self.serve(contact, &build).await {
                self.back_off(&build, &fault);
                contact.report(&build, &fault).await;
            }
        }
    }

    /// Takes the agent's word for a board that is not ready.
    fn follow(&mut self, state: BoardState, reason: String) {
        let in_service = matches!(
            self.record.status().health,
            Health::Ready(..) | Health::Testing
        );
        if in_service && !state.keeps_batches() {
            self.last_fault = Some(reason.clone());
        }
        if state == BoardState::Quarantined {
            self.backoff = None;
        }
        let fault = (!state.keeps_batches()).then_some(FaultKind::Error);
        self.set_health(Health::Reported(state, reason), fault);
    }

    /// Tests the board, then feeds it until it fails or its agent reports another state.
    async fn serve(&mut self, contact: &Contact<L>, build: &Build) -> Result<(), Fault> {
        let replaced = |it: &Condition| !matches!(it, Condition::Ready(same) if same == build);
        let feeder = tokio::select! {
            _ = contact.until(replaced) => return Ok(()),
            result = self.test(contact.runner(build)) => result.map_err(|fault| {
                fault.kind.because(format!("failed its self-test: {fault}"))
            })?,
        };
        self.retry = FIRST_RETRY;
        let reason = match self.last_fault.take() {
            None => "passed its self-test".into(),
            Some(fault) => format!("passed its self-test, after: {fault}"),
        };
        self.set_health(Health::Ready(feeder.device(), reason), None);
        self.feeder = Some(feeder);
        self.feed(contact.until(replaced)).await?;

        // Unless it has broken down, it may still answer the batches that it has.
        let broken =
            |it: &Condition| matches!(it, Condition::Unready(it, _) if !it.keeps_batches());
        self.feeder.iter_mut().for_each(Feeder::close);
        self.feed(contact.until(broken)).await?;
        self.feeder = None;
        Ok(())
    }

    /// Runs the feeder, if there is one, until it ends or the agent reports such a condition.
    async fn feed(&mut self, until: impl Future<Output = Condition>) -> Result<(), Fault> {
        let Some(feeder) = &mut self.feeder else {
            return Ok(());
        };
        tokio::select! {
            biased;
            condition = until => match condition {
                Condition::Unready(state, reason) => self.follow(state, reason),
                Condition::Ready(_) => {
                    self.set_health(Health::Starting("it has been reset".into()), None);
                }
            },
            end = feeder.run() => end?,
        }
        Ok(())
    }

    async fn test(&mut self, runner: Runner<L>) -> Result<Feeder<L>, Fault> {
        self.record.status().view.build = Some(Arc::clone(&runner.build));
        self.set_health(Health::Testing, None);
        let probation = Arc::clone(&self.record.probation);
        let verifier = Verifier::new(runner, &self.context.settings, probation).await?;
        loop {
            match verifier.self_test().await {
                Err(fault) if fault.kind == FaultKind::Busy => sleep(FIRST_RETRY).await,
                runs => return Ok(Feeder::new(self.handles(), verifier, &runs?)),
            }
        }
    }

    fn back_off(&mut self, build: &Build, fault: &Fault) {
        let (wrong, now) = (fault.kind == FaultKind::WrongAnswer, Instant::now());
        if wrong {
            self.record.probation.start();
        }
        let (board, in_test) = {
            let mut status = self.record.status();
            status.view.mismatches += u64::from(wrong);
            (
                Arc::clone(&status.view.name),
                matches!(status.health, Health::Testing),
            )
        };
        let reason = fault.detail.clone();
        tracing::warn!(board = &*board, reason, "board failed");
        let (health, grace) = match in_test && !wrong {
            true => (Health::Down(reason.clone()), Duration::ZERO),
            false => (Health::Starting(reason.clone()), GRACE),
        };
        self.set_health(health, Some(fault.kind));
        self.last_fault = Some(reason.clone());
        self.backoff = Some(Backoff {
            build_hash: build.hash,
            reason,
            grace_ends: now + grace,
            ends: now + if wrong { MAX_TEST_RETRY } else { self.retry },
        });
        self.retry = (self.retry * 2).min(MAX_TEST_RETRY);
    }

    /// When to look again, if this build may not be tested yet.
    fn wait_out_backoff(&mut self, build: &Build) -> Option<Instant> {
        let (backoff, now) = (self.backoff.as_ref()?, Instant::now());
        let ends = backoff.ends;
        if backoff.build_hash != build.hash || now >= ends {
            None
        } else if now < backoff.grace_ends {
            Some(backoff.grace_ends.min(ends))
        } else {
            self.set_health(Health::Down(backoff.reason.clone()), None);
            Some(ends)
        }
    }
}

async fn changed(conditions: &mut watch::Receiver<Condition>) {
    if conditions.changed().await.is_err() {
        pending().await
    }
}
