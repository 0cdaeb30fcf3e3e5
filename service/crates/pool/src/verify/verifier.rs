//! Which check each answer gets. `docs/internals/faults.md` says what they catch.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use kempool_abi::{Completion, Descriptor, Footprint};
use kempool_algorithms::{Entropy, Job, Output};
use kempool_settings::PoolSettings;
use tokio::{task::spawn_blocking, time::Instant};

use crate::{
    fault::{Fault, FaultKind},
    kind::JobKind,
    link::{Batch, Build, Link},
    request::Recompute,
    verify::{
        known::{KnownAnswers, tests_for},
        patience::LONGEST_WAIT,
        runner::{Run, Runner, Timeout, name},
    },
};

/// After a wrong answer this many are recomputed, whatever the agent says.
const PROBATION_JOBS: u64 = 1000;

/// Whether all of a board's answers must be recomputed. It outlasts connections and builds.
#[derive(Default)]
pub(crate) struct Probation {
    jobs_left: AtomicU64,
    /// The agent's word, which is how other servers' findings come here.
    pub(crate) declared: AtomicBool,
}

impl Probation {
    pub(crate) fn start(&self) {
        self.jobs_left.store(PROBATION_JOBS, Relaxed);
    }

    pub(crate) fn is_on(&self) -> bool {
        self.jobs_left.load(Relaxed) > 0 || self.declared.load(Relaxed)
    }

    fn credit(&self, jobs: usize) {
        let less = |left: u64| (left > 0).then(|| left.saturating_sub(jobs as u64));
        self.jobs_left.fetch_update(Relaxed, Relaxed, less).ok();
    }
}

/// How each answer of one build is checked, beside the sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    /// Two cores run the job, and a known answer ends the batch.
    TwoCores,
    /// Software computes it again.
    Recompute,
    /// Decoding it checks it, by other means than those that made it; or checks are off.
    DecodeOnly,
}

pub(crate) struct Verifier<L> {
    runner: Runner<L>,
    pub(crate) method: Method,
    /// The most of callers' work in a batch, which leaves room for its checks.
    pub(crate) limit: Footprint,
    /// For each algorithm that the board serves, jobs whose answers software has given.
    tests: Vec<Vec<&'static KnownAnswers>>,
    /// Those without a cached key, which would be slow, and would push a caller's key out.
    pub(crate) probes: Vec<&'static KnownAnswers>,
    checked_share: f64,
    probation: Arc<Probation>,
}

impl<L: Link> Verifier<L> {
    pub(crate) async fn new(
        runner: Runner<L>,
        settings: &PoolSettings,
        probation: Arc<Probation>,
    ) -> Result<Self, Fault> {
        let build = Arc::clone(&runner.build);
        let tests = spawn_blocking(move || tests_for(&build)).await;
        let tests = (tests.ok().filter(|it| !it.is_empty()))
            .ok_or_else(|| FaultKind::Error.because("it serves no algorithm of this server's"))?;
        let all = || tests.iter().flatten().copied();
        let probes: Vec<_> = all().filter(|it| it.job.cached_key().is_none()).collect();

        let (build, halved) = (&runner.build, limit_if_doubled(&runner.build, &probes));
        let decoding_checks = |it: &KnownAnswers| it.job.checks_output();
        let (method, limit) = if !settings.cross_check || all().all(decoding_checks) {
            (Method::DecodeOnly, build.limit)
        } else if build.cores > 1
            && build.input_checksums
            && all().all(|test| footprint(&[test]).fits(&halved))
        {
            (Method::TwoCores, halved)
        } else {
            (Method::Recompute, build.limit)
        };
        Ok(Self {
            runner,
            method,
            limit,
            tests,
            probes,
            checked_share: settings.checked_share,
            probation,
        })
    }

    pub(crate) fn build(&self) -> &Arc<Build> {
        &self.runner.build
    }

    /// Runs every test. No time can be expected yet, so it is for the agent to notice a hang.
    pub(crate) async fn self_test(&self) -> Result<Vec<Run>, Fault> {
        let (time, mut runs) = (LONGEST_WAIT, Vec::new());
        for tests in &self.tests {
            let together = footprint(tests).fits(&self.build().limit);
            for batch in tests.chunks(if together { tests.len() } else { 1 }) {
                runs.push(self.run_known(batch, Timeout { time, cycles: 0 }).await?);
            }
        }
        Ok(runs)
    }

    pub(crate) async fn run_known(
        &self,
        tests: &[&KnownAnswers],
        timeout: Timeout,
    ) -> Result<Run, Fault> {
        if !footprint(tests).fits(&self.build().limit) {
            return Err(FaultKind::Error.because("its buffers are too small for a single job"));
        }
        let jobs: Vec<_> = tests.iter().map(|test| Arc::clone(&test.job)).collect();
        let batch = Batch {
            jobs: &jobs,
            doubled: 0,
            known_answers: true,
        };
        let run = self.runner.run(batch, timeout).await?;
        for (test, ran) in tests.iter().zip(&run.jobs) {
            compare(&test.job, &ran.output, Some(&test.answer))?;
        }
        Ok(run)
    }

    /// Runs callers' jobs, and checks every answer. One that is wrong condemns them all.
    pub(crate) async fn run(
        &self,
        jobs: Vec<Arc<Job>>,
        rules: Vec<Recompute>,
        timeout: Timeout,
    ) -> Result<Run, Fault> {
        let share = self.checked_share.max(self.probation.is_on().into());
        // Where software repeats every job, a second core has nothing to add.
        let spared = |rule: &Recompute| matches!(rule, Recompute::Never | Recompute::IfOneCore);
        let doubled = self.method == Method::TwoCores && (share < 1.0 || rules.iter().any(spared));
        let mut run = self.run_work(&jobs, doubled, timeout).await?;

        let (start, sampled) = (Instant::now(), sample(jobs.len(), share));
        let (mut on_host, mut on_board) = (Vec::new(), Vec::new());
        for (index, (rule, sampled)) in rules.into_iter().zip(sampled).enumerate() {
            let unchecked = self.method != Method::DecodeOnly && !run.jobs[index].confirmed;
            match rule {
                Recompute::Never | Recompute::IfOneCore if !unchecked => {}
                Recompute::IfOneCore if !doubled => on_host.push(index),
                Recompute::Never | Recompute::IfOneCore => on_board.push(index),
                Recompute::AsNeeded if !unchecked && !sampled => {}
                Recompute::AsNeeded | Recompute::Always => on_host.push(index),
            }
        }
        // A job that is alone in a doubled batch gets two cores.
        for at in on_board {
            let second = self.run_work(&jobs[at..=at], doubled, timeout).await?;
            if !second.jobs[0].confirmed {
                return Err(FaultKind::BadReply.because("a lone job ran twice on one core"));
            }
            compare(
                &jobs[at],
                &run.jobs[at].output,
                Some(&second.jobs[0].output),
            )?;
        }
        if !on_host.is_empty() {
            run.recomputed = on_host.len();
            let recompute = spawn_blocking(move || {
                for at in on_host {
                    let expected = jobs[at].run().ok();
                    compare(&jobs[at], &run.jobs[at].output, expected.as_ref())?;
                }
                Ok(run)
            });
            let panicked = |_| FaultKind::Error.because("an answer could not be recomputed");
            run = recompute.await.map_err(panicked)??;
            self.probation.credit(run.recomputed);
        }
        run.check = Some(start.elapsed());
        Ok(run)
    }

    /// Runs jobs once, or else twice with a known answer behind them.
    async fn run_work(
        &self,
        jobs: &[Arc<Job>],
        doubled: bool,
        timeout: Timeout,
    ) -> Result<Run, Fault> {
        let test = self.test_to_follow(jobs).filter(|_| doubled);
        let all: Vec<_> = (jobs.iter().chain(test.map(|it| &it.job)).cloned()).collect();
        let batch = Batch {
            jobs: &all,
            doubled: if doubled { jobs.len() } else { 0 },
            known_answers: false,
        };
        let mut run = self.runner.run(batch, timeout).await?;
        if let Some((test, ran)) = test.and_then(|test| Some((test, run.jobs.pop()?))) {
            compare(&test.job, &ran.output, Some(&test.answer))?;
        }
        Ok(run)
    }

    /// A test of the same kind as the last of these jobs, so that it ends after it. Of several
    /// decapsulations the last is a valid one, whose answer depends on every step.
    fn test_to_follow(&self, jobs: &[Arc<Job>]) -> Option<&'static KnownAnswers> {
        let kind = JobKind::of(jobs.last()?).on_board();
        let alike = self.probes.iter().rfind(|it| JobKind::of(&it.job) == kind);
        alike.or(self.probes.last()).copied()
    }
}

/// What is left of a batch for callers, beside their second runs and any one of these tests.
fn limit_if_doubled(build: &Build, tests: &[&KnownAnswers]) -> Footprint {
    let jobs = build.limit.jobs.saturating_sub(1) / 2;
    let left = |all: usize, record: usize, size: fn(Footprint) -> usize| {
        let test = tests.iter().map(|it| size(footprint(&[it]))).max();
        all.saturating_sub(jobs * record + test.unwrap_or(0))
    };
    Footprint {
        jobs,
        input_bytes: left(build.limit.input_bytes, Descriptor::BYTES, |it| {
            it.input_bytes
        }),
        output_bytes: left(build.limit.output_bytes, Completion::BYTES, |it| {
            it.output_bytes
        }),
        ..build.limit
    }
}

/// Picks by the system's randomness, so that no board can tell which answers will be checked.
/// Without randomness it picks all.
fn sample(count: usize, share: f64) -> Vec<bool> {
    let Ok(draws) = Entropy::default().draw(4 * count) else {
        return vec![true; count];
    };
    let below = |draw: &[u8; 4]| f64::from(u32::from_le_bytes(*draw)) < share * 2_f64.powi(32);
    draws.expose().as_chunks().0.iter().map(below).collect()
}

fn footprint(tests: &[&KnownAnswers]) -> Footprint {
    let jobs: Vec<_> = tests.iter().map(|test| test.job.encode()).collect();
    Footprint::of(&jobs)
}

fn compare(job: &Job, answer: &Output, expected: Option<&Output>) -> Result<(), Fault> {
    match Some(answer) == expected {
        true => Ok(()),
        false => Err(FaultKind::WrongAnswer.because(format!("a wrong answer to {}", name(job)))),
    }
}
