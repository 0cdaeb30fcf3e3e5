//! The board's own thread, the only one that touches the hardware.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    process,
    sync::Arc,
    time::{Duration, Instant},
};

use kempool_driver::{Batch, Driver, Error, Progress, Result, platform::Image};
use kempool_steward::Phase;
use zeroize::zeroize_stack;

use crate::{
    Board, STACK_BYTES,
    state::{State, offer},
};

/// How long after its last batch the thread wipes its stack.
pub(crate) const SCRUB_DELAY: Duration = Duration::from_millis(250);

enum Step {
    Submit(Batch),
    Poll,
    Recover(String),
    /// Take no more batches, since this bitstream is ready to load.
    Drain(String),
    Change(Arc<dyn Image>),
    Stop,
}

struct Worker<'a> {
    board: &'a Arc<Board>,
    driver: Driver,
    /// When the oldest running batch is worth a look.
    look_at: Instant,
}

/// Drives the board until [`Board::stop`], and then wipes it.
pub fn work(board: &Arc<Board>, driver: Driver) {
    let mut worker = Worker {
        board,
        driver,
        look_at: Instant::now(),
    };
    let served = catch_unwind(AssertUnwindSafe(|| worker.serve()));
    let clean = worker.last_wipe();
    if served.is_err() {
        crate::log::flush();
        process::exit(1);
    }
    board.update(|state, _| state.wiped = Some(clean));
    if !clean {
        // The hardware may still be using the buffers.
        std::mem::forget(worker.driver);
    }
}

impl Worker<'_> {
    fn serve(&mut self) {
        let started = self.start();
        self.settle(started);
        loop {
            match self.next_step() {
                Step::Submit(batch) => {
                    let submitted = self.driver.submit(batch);
                    submitted.unwrap_or_else(|fault| self.handle(fault));
                }
                Step::Poll => self.poll(),
                Step::Recover(reason) => self.recover(&reason),
                Step::Drain(wanted) => self.board.update(|state, _| {
                    tracing::info!(batches = state.queue.len(), "load_draining");
                    state.enter(Phase::Loading, &format!("changing to {wanted}"), 0.0);
                }),
                Step::Change(image) => self.change(image),
                Step::Stop => return,
            }
        }
    }

    fn start(&mut self) -> Result<()> {
        let (settings, board) = (&self.board.settings, Arc::clone(self.board));
        let image = settings.bitstreams[settings.first].prepare(Box::new(move |done, doing| {
            let phase = if done < 1.0 {
                Phase::Compiling
            } else {
                Phase::Starting
            };
            board.update(|state, _| state.enter(phase, doing, done));
        }))?;
        self.driver.load(image)
    }

    /// Keeps the hardware's ring full, and sleeps while there is nothing to do.
    fn next_step(&mut self) -> Step {
        let mut state = self.board.lock();
        state.buffer_bytes = self.driver.buffer_bytes();
        state.batch_cycles = self.driver.batch_cycles();
        let mut scrub_at = None;
        loop {
            let now = Instant::now();
            if state.phase == Phase::Stopping {
                state.queue.drop_running("the agent is exiting");
                return Step::Stop;
            }
            if let Some(reason) = state.reset.take()
                && state.phase != Phase::Failed
            {
                return Step::Recover(reason);
            }
            state.queue.prune(now);
            if let Some(load) = &state.load
                && let Some(image) = &load.image
            {
                if state.phase != Phase::Loading {
                    return Step::Drain(load.wanted.to_string());
                } else if state.queue.len() == 0 {
                    return Step::Change(Arc::clone(image));
                }
            }
            if self.driver.has_room()
                && let Some(batch) = state.queue.start_next(now)
            {
                return Step::Submit(batch);
            }
            let time = if state.queue.server_ahead().is_some() {
                if now >= self.look_at {
                    return Step::Poll;
                }
                self.look_at - now
            } else {
                let scrub_at = *scrub_at.get_or_insert(now + SCRUB_DELAY);
                scrub_at.checked_duration_since(now).unwrap_or_else(|| {
                    zeroize_stack::<STACK_BYTES>();
                    Duration::MAX
                })
            };
            state = self.board.rest(state, time);
        }
    }

    fn poll(&mut self) {
        match self.driver.poll() {
            Ok(Progress::Running(look_at)) => self.look_at = look_at,
            Ok(Progress::Finished(finished)) => {
                let ticket = self.board.lock().queue.take_oldest();
                ticket.expect("each batch has a ticket").finish(finished);
            }
            Err(fault) => self.handle(fault),
        }
    }

    fn handle(&mut self, fault: Error) {
        let reason = fault.to_string();
        if !matches!(fault, Error::Unforeseen(_)) {
            return self.recover(&reason);
        }
        // The steward tries a failed board again, at growing intervals and with a fresh load.
        (self.board).update(|state, _| state.abandon(Phase::Recovering, &reason));
        self.last_wipe();
        self.settle(Err(fault));
    }

    /// Returns whether the hardware is known to be clean.
    fn last_wipe(&mut self) -> bool {
        let log = |error: &Error| tracing::error!(reason = %error, "wipe_failed");
        self.driver.wipe().inspect_err(log).is_ok()
    }

    fn recover(&mut self, reason: &str) {
        (self.board).update(|state, _| state.abandon(Phase::Recovering, reason));
        let wiped = self.driver.wipe();
        self.settle(wiped);
    }

    /// After a failure the board goes on with its old bitstream, reloaded if need be.
    fn change(&mut self, image: Arc<dyn Image>) {
        let old = self.driver.loaded().map(|old| Arc::clone(&old.image));
        let failure = self.driver.load(image).err().map(|error| error.to_string());
        let outcome = match (&failure, old) {
            (None, _) => Ok(()),
            (Some(failure), None) => Err(failure.clone()),
            (Some(_), Some(old)) => match self.driver.loaded() {
                Some(_) => self.driver.wipe(),
                None => self.driver.load(old),
            }
            .map_err(|error| error.to_string()),
        };
        // One status tells both that the load is over and what came of it.
        self.board.update(|state, now| {
            if failure.is_some() {
                state.keys.clear();
            }
            state.end_load(failure, now);
            self.publish(state, outcome);
        });
    }

    fn settle(&self, outcome: Result<()>) {
        let outcome = outcome.map_err(|error| error.to_string());
        self.board.update(|state, _| self.publish(state, outcome));
    }

    /// Makes the board ready with what the driver holds, or failed.
    fn publish(&self, state: &mut State, outcome: std::result::Result<(), String>) {
        let loaded = self.driver.loaded();
        state.loaded = loaded.map(|it| (it.description.clone(), it.identity));
        state.buffer_bytes = self.driver.buffer_bytes();
        if let Some(loaded) = loaded {
            state.steward.identify(offer(&loaded.description));
        }
        match outcome {
            Ok(()) => state.enter(Phase::Ready, "", 0.0),
            Err(reason) => state.abandon(Phase::Failed, &reason),
        }
    }
}
