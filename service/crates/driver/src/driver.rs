//! Loads bitstreams, and runs batches on them in order.

use std::{
    collections::VecDeque,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use crate::{
    Batch, CachedKey, Error, Finished, Identity, Limits, Result,
    memory::{Buffers, Place},
    pacing::{POLL_PERIOD, PROGRESS_PERIOD, Pacer},
    platform::{Description, Image, Memory},
    shell::Shell,
};

/// More cycles than the shell and a core's wipe add to a job.
const JOB_OVERHEAD: u64 = 100_000;

/// A bitstream that has passed its checks.
#[derive(Clone)]
pub struct Loaded {
    /// What it is.
    pub description: Description,
    /// What its registers say.
    pub identity: Identity,
    /// How to load it again.
    pub image: Arc<dyn Image>,
}

/// What a look at the oldest batch found.
pub enum Progress {
    /// It is over, and its buffers are zero again.
    Finished(Finished),
    /// Look again at this time. Looking sooner does no harm.
    Running(Instant),
}

struct InFlight {
    place: Place,
    /// Keeps the key in its buffer.
    _key: Option<Arc<CachedKey>>,
    jobs: u32,
    count_stages: bool,
    submitted: Instant,
    /// The cycle counter when the batch was first found unfinished, and at its last extension.
    counts: Option<(u64, u64)>,
    /// How often it has outlasted the time limit.
    extensions: u32,
    /// How long it had run when `cycles` was last brought up to date.
    counted: Duration,
    cycles: u64,
}

/// The FPGA while it holds one of our bitstreams.
struct Fabric {
    loaded: Loaded,
    shell: Shell,
    pacer: Pacer,
    job_cycles: u32,
}

/// An FPGA and its buffers, over many bitstreams.
///
/// [`Driver::submit`] and [`Driver::poll`] let one batch be copied while another computes. After
/// either has failed, call [`Driver::wipe`] before anything else. If that fails too, the hardware
/// may still be using memory, so keep the driver for as long as the process lives.
pub struct Driver {
    limits: Limits,
    buffers: Buffers,
    fabric: Option<Fabric>,
    in_flight: VecDeque<InFlight>,
    /// Batches collected since the last wipe.
    collected: u64,
    last_finish: Instant,
    clock: fn() -> Instant,
}

fn nothing_loaded() -> Error {
    Error::Hardware("no bitstream is loaded".into())
}

impl Driver {
    /// Touches nothing until the first load. `clock` is `Instant::now`, except in tests.
    pub fn new(memory: Box<dyn Memory>, limits: Limits, clock: fn() -> Instant) -> Self {
        Self {
            limits,
            buffers: Buffers::new(memory, limits),
            fabric: None,
            in_flight: VecDeque::new(),
            collected: 0,
            last_finish: clock(),
            clock,
        }
    }

    /// `None` unless the FPGA is known to hold one of ours.
    pub fn loaded(&self) -> Option<&Loaded> {
        self.fabric.as_ref().map(|fabric| &fabric.loaded)
    }

    /// Its bounds.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Changes the time limit for a batch or a wipe.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.limits.timeout = timeout;
    }

    /// The DMA memory that it has allocated.
    pub fn buffer_bytes(&self) -> usize {
        self.buffers.bytes()
    }

    /// About how many cycles the oldest batch has taken so far.
    pub fn batch_cycles(&self) -> u64 {
        self.in_flight.front().map_or(0, |flight| flight.cycles)
    }

    /// The hardware's count since its reset.
    pub fn cycles(&mut self) -> Result<u64> {
        let fabric = self.fabric.as_mut().ok_or_else(nothing_loaded)?;
        fabric.shell.cycles()
    }

    /// Wipes the old bitstream, checks the new one's files, loads it and checks its registers. The
    /// buffers and the keys in them stay.
    ///
    /// If the wipe fails (reconfiguring under open bursts can hang the processor) or the files are
    /// wrong, the old one stays loaded. After any other failure nothing is.
    pub fn load(&mut self, image: Arc<dyn Image>) -> Result<()> {
        self.wipe()?;
        image.check_files()?;
        self.fabric = None;
        let programmed = image.program()?;
        let pacer = Pacer::new(programmed.clocked_by_reads);
        let shell = Shell::identify(programmed)?;
        let description = image.confirm(&shell.identity)?;
        self.buffers.prepare()?;
        self.fabric = Some(Fabric {
            job_cycles: self.limits.job_cycles.unwrap_or(description.job_cycles),
            loaded: Loaded {
                description,
                identity: shell.identity,
                image,
            },
            shell,
            pacer,
        });
        self.wipe().inspect_err(|_| self.fabric = None)
    }

    /// Drops every batch, and clears the cores and the batch buffers.
    pub fn wipe(&mut self) -> Result<()> {
        let Some(fabric) = &mut self.fabric else {
            return Ok(());
        };
        let idle = await_wipe(&mut fabric.shell, self.limits.timeout, self.clock);
        idle.and(self.buffers.zero())?;
        self.in_flight.clear();
        self.collected = 0;
        let (ring, size) = (self.buffers.ring_address(), self.buffers.ring_size());
        fabric.shell.set_up(ring, size, fabric.job_cycles)
    }

    /// Whether a batch can be submitted. None follows one whose stage counters are unread.
    pub fn has_room(&self) -> bool {
        self.in_flight.len() < self.limits.batches_in_flight
            && !self.in_flight.back().is_some_and(|last| last.count_stages)
    }

    /// Copies a batch in and rings the doorbell. The cost beyond the copy is constant.
    pub fn submit(&mut self, batch: Batch) -> Result<()> {
        self.limits.check(&batch)?;
        if !self.has_room() {
            return Err(Error::BadBatch("no buffer is free for the batch".into()));
        }
        let fabric = self.fabric.as_mut().ok_or_else(nothing_loaded)?;
        let number = self.collected + self.in_flight.len() as u64;
        self.in_flight.push_back(InFlight {
            place: self.buffers.fill(number, &batch)?,
            _key: batch.key,
            jobs: batch.jobs,
            count_stages: batch.count_stages,
            submitted: (self.clock)(),
            counts: None,
            extensions: 0,
            counted: Duration::ZERO,
            cycles: 0,
        });
        fabric.shell.ring_doorbell(!batch.known_answers)
    }

    /// Looks at the oldest batch, without waiting.
    pub fn poll(&mut self) -> Result<Progress> {
        let fabric = self.fabric.as_mut().ok_or_else(nothing_loaded)?;
        let (held, collected) = (self.in_flight.len(), self.collected as u32);
        let Some(flight) = self.in_flight.front_mut() else {
            return Err(Error::BadBatch("no batch is in flight".into()));
        };
        let count_finished = |shell: &mut Shell| match shell.completed()?.wrapping_sub(collected) {
            finished if finished as usize <= held => Ok(finished),
            _ => Err(Error::Hardware(
                "the hardware's count of batches is wrong: was it reset?".into(),
            )),
        };
        let started = flight.submitted.max(self.last_finish);
        // The clock is read first, so a pause of this process is never taken for a hang.
        let looked = (self.clock)();
        let elapsed = looked - started;
        let early = fabric.pacer.least(flight.jobs).saturating_sub(elapsed);
        if POLL_PERIOD < early && early <= PROGRESS_PERIOD {
            return Ok(Progress::Running(looked + early));
        }
        if count_finished(&mut fabric.shell)? == 0 {
            if let Some(allowed) = fabric.overrun(flight, elapsed, self.limits.timeout)?
                && count_finished(&mut fabric.shell)? == 0
            {
                let seconds = allowed.as_secs_f64();
                let problem = format!("a batch did not finish in {seconds} s");
                return Err(Error::Hardware(problem));
            }
            let pause = if early > POLL_PERIOD {
                early
            } else {
                fabric.pacer.pause(elapsed)
            };
            return Ok(Progress::Running(looked + pause.min(PROGRESS_PERIOD)));
        }

        self.last_finish = (self.clock)();
        let cycles = fabric.shell.batch_cycles()?;
        let overwritten = held > 1 && count_finished(&mut fabric.shell)? > 1;
        let device_cycles = if overwritten { 0 } else { cycles };
        fabric.learn(flight.jobs, device_cycles);
        let stages = usize::from(flight.count_stages) * fabric.loaded.description.stages.len();
        let stage_cycles = fabric.shell.stage_cycles(stages)?;
        fabric.shell.check_errors()?;
        let finished = Finished {
            output: self.buffers.empty(flight.place)?,
            device_cycles,
            compute: self.last_finish - started,
            wait: started - flight.submitted,
            stage_cycles,
        };
        self.in_flight.pop_front();
        self.collected += 1;
        Ok(Progress::Finished(finished))
    }
}

impl Fabric {
    fn learn(&mut self, jobs: u32, cycles: u32) {
        let identity = &self.loaded.identity;
        let nanos = (u64::from(cycles) * 1_000_000_000).checked_div(identity.clock_hz);
        let time = Duration::from_nanos(nanos.unwrap_or(0));
        self.pacer.learn(jobs, identity.cores, time);
    }

    /// Tells a long batch from a dead board by the hardware's own clock. For a dead one, returns
    /// the time that the batch has had.
    ///
    /// The shell ends every job at `job_cycles`, so a batch can't soundly take more than that for
    /// each job. Until then it gets `timeout` again and again, however slowly a simulator runs.
    fn overrun(
        &mut self,
        flight: &mut InFlight,
        elapsed: Duration,
        timeout: Duration,
    ) -> Result<Option<Duration>> {
        let (first, last) = match flight.counts {
            Some(counts) => counts,
            None => *(flight.counts).insert(self.shell.cycles().map(|now| (now, now))?),
        };
        if elapsed > flight.counted + PROGRESS_PERIOD {
            flight.counted = elapsed;
            flight.cycles = self.shell.cycles()?.saturating_sub(first);
        }
        let allowed = timeout.saturating_mul(1 + flight.extensions);
        if elapsed <= allowed {
            return Ok(None);
        }
        self.shell.check_errors()?;
        let now = self.shell.cycles()?;
        let budget = match self.job_cycles {
            0 => 0,
            limit => u64::from(flight.jobs) * (u64::from(limit) + JOB_OVERHEAD),
        };
        flight.counts = Some((first, now));
        flight.extensions += 1;
        Ok((now <= last || now >= first.saturating_add(budget)).then_some(allowed))
    }
}

fn await_wipe(shell: &mut Shell, timeout: Duration, clock: fn() -> Instant) -> Result<()> {
    shell.begin_wipe()?;
    let deadline = clock() + timeout;
    loop {
        let looked = clock();
        if shell.is_idle()? {
            return Ok(());
        }
        if looked > deadline {
            let problem = format!("a wipe did not finish in {} s", timeout.as_secs_f64());
            return Err(Error::Hardware(problem));
        }
        thread::sleep(POLL_PERIOD.saturating_sub(clock() - looked));
    }
}
