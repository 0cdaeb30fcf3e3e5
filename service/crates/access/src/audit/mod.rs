//! The audit log, in JSON lines. It is given names and outcomes, and so can hold no secret.

mod command;
mod ledger;
mod line;
mod pipe;
mod sink;

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    io, mem,
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

pub use command::record_command;
use kempool_metrics::{Kind, Metric, Sample};
pub(crate) use ledger::{Ledger, Origin};
use line::Line;
pub(crate) use line::{Event, OK, Subject};
use sink::Sink;
use tokio::{
    runtime::{Handle, RuntimeFlavor},
    task::block_in_place,
};

use crate::{Cause, Refusal, SERVER, lock};

/// Past this many combinations of identity, action, key and version, all count as new again.
const MAX_NAMED: usize = 1 << 19;

/// How far a line must have gone before its writer goes on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Durability {
    /// The system has it, so it outlives the process.
    System,
    /// It outlives the host too, if the log is a file.
    Disk,
}

/// The log is failing.
pub(crate) struct Unwritten;

/// The audit log.
pub struct Audit {
    sink: Mutex<Sink>,
    /// Set by any write that fails. Until a flush succeeds, lines only join the queue.
    failing: AtomicBool,
    /// Whether the server's log has been told of that.
    reported: AtomicBool,
    /// Whether the next flush must sync the file.
    sync_due: AtomicBool,
    lost: AtomicU64,
    /// The ledgers that have tallies.
    unflushed: Mutex<Vec<Arc<Ledger>>>,
    /// The uses that a written line names, as hashes under a key that no caller knows.
    named: Mutex<HashSet<u64>>,
    hasher: RandomState,
}

impl Audit {
    /// Appends to a file, or without one to standard error.
    pub fn open(path: Option<&Path>) -> io::Result<Self> {
        Ok(Self {
            sink: Mutex::new(Sink::open(path)?),
            failing: AtomicBool::new(false),
            reported: AtomicBool::new(false),
            sync_due: AtomicBool::new(false),
            lost: AtomicU64::new(0),
            unflushed: Mutex::default(),
            named: Mutex::default(),
            hasher: RandomState::new(),
        })
    }

    /// Writes out what has been summed, and what earlier writes left. Call it once a second.
    pub fn flush(&self) {
        let ledgers = mem::take(&mut *lock(&self.unflushed));
        let lines = String::from_iter(ledgers.iter().map(|ledger| ledger.take_lines()));
        let was_failing = self.is_failing();
        let must_sync = self.sync_due.swap(false, Relaxed) || was_failing;
        // Calls must not queue up behind each try of a reader that has stalled.
        let output = lock(&self.sink).output();
        let room = was_failing.then(|| output.wait_for_room());
        let mut sink = lock(&self.sink);
        self.queue(&mut sink, &lines);
        let written = room.unwrap_or(Ok(())).and_then(|()| sink.drain());
        if sink.take_rotation() {
            // Each file names its own uses.
            lock(&self.named).clear();
        }
        drop(sink);
        let written = written.and_then(|output| if must_sync { output.sync() } else { Ok(()) });
        if was_failing || written.is_err() {
            self.failing.store(written.is_err(), Relaxed);
        }
        match (self.reported.swap(written.is_err(), Relaxed), written) {
            (false, Err(error)) => tracing::error!(%error, "cannot write the audit log"),
            (true, Ok(())) => tracing::info!("the audit log is written again"),
            (false, Ok(())) if was_failing => tracing::warn!("the audit log failed for a moment"),
            _ => {}
        }
    }

    /// Records that the server has loaded a file, with a detail, or has refused it, with the
    /// reason. The next flush syncs the line, so that a slow disk holds up no other reload.
    pub fn record_load(&self, action: &'static str, path: &Path, loaded: Result<&str, &str>) {
        let (outcome, detail) = match loaded {
            Ok(detail) => (OK, detail),
            Err(reason) => ("NOT_RELOADED", reason),
        };
        let (path, event) = (path.to_string_lossy(), Event::new(action, 0, outcome));
        self.note(&Line {
            detail,
            warns: loaded.is_err(),
            ..Line::new(SERVER, "", event, Subject::File(&path))
        });
        self.sync_due.store(true, Relaxed);
    }

    pub(crate) fn is_failing(&self) -> bool {
        self.failing.load(Relaxed)
    }

    /// Writes a line, which waits if that fails.
    pub(crate) fn note(&self, line: &Line<'_>) {
        self.write(&line.now(), Durability::System).ok();
    }

    /// Writes and syncs the line of something that has happened. It waits if that fails.
    pub(crate) fn commit(&self, line: &Line<'_>) -> Result<(), Unwritten> {
        self.write(&line.now(), Durability::Disk)
    }

    /// Writes the line of something that happens only if this succeeds. Otherwise the line that
    /// waits has the outcome `AUDIT_UNAVAILABLE`.
    pub(crate) fn permit(&self, line: &Line<'_>, durability: Durability) -> Result<(), Unwritten> {
        off_the_runtime(|| self.permit_now(line, durability))
    }

    fn permit_now(&self, line: &Line<'_>, durability: Durability) -> Result<(), Unwritten> {
        let refused = Line {
            event: line.event.ending(Cause::AuditUnavailable.name()),
            ..*line
        };
        let (text, mut sink) = (line.now(), lock(&self.sink));
        if !self.is_failing() && self.queue(&mut sink, &text) {
            match sink.drain() {
                Ok(_) if durability == Durability::System => return Ok(()),
                Ok(output) => {
                    drop(sink);
                    if output.sync().is_ok() {
                        return Ok(());
                    }
                    sink = lock(&self.sink);
                }
                // A full disk usually takes the start of the line, whose outcome comes late.
                Err(_) if sink.amend(&line.ending(), &refused.ending()) => return self.fail(),
                Err(_) => {}
            }
        }
        self.queue(&mut sink, &refused.now());
        self.fail()
    }

    /// Counts a use, once a written line names its identity, action, key and version.
    pub(crate) fn count_use(
        &self,
        origin: Origin<'_>,
        event: Event,
        key: &str,
    ) -> Result<(), Unwritten> {
        let ledger = origin.ledger;
        // Only a use that has been named gets a tally, so most uses end here.
        if ledger.repeat(event, key) {
            return Ok(());
        }
        let (subject, identity) = (Subject::Key(key), &ledger.identity);
        let mark = (self.hasher).hash_one((identity, event.action, key, event.version));
        if lock(&self.named).contains(&mark) {
            self.count(origin, event, subject, None);
            return Ok(());
        }
        if self.is_failing() {
            let refused = event.ending(Cause::AuditUnavailable.name());
            self.count(origin, refused, subject, None);
            return Err(Unwritten);
        }
        self.permit(&origin.line(event, subject), Durability::System)?;
        let mut named = lock(&self.named);
        if named.len() >= MAX_NAMED {
            named.clear();
        }
        named.insert(mark);
        Ok(())
    }

    /// Adds an event to the sums that the next flush writes.
    pub(crate) fn count(
        &self,
        origin: Origin<'_>,
        event: Event,
        subject: Subject<'_>,
        refusal: Option<&Refusal>,
    ) {
        let Origin { ledger, request_id } = origin;
        let enlist = || lock(&self.unflushed).push(Arc::clone(ledger));
        if let Some(lines) = ledger.add(event, subject, refusal, request_id, enlist) {
            self.write(&lines, Durability::System).ok();
        }
    }

    fn write(&self, lines: &str, durability: Durability) -> Result<(), Unwritten> {
        off_the_runtime(|| self.write_now(lines, durability))
    }

    fn write_now(&self, lines: &str, durability: Durability) -> Result<(), Unwritten> {
        let mut sink = lock(&self.sink);
        if !self.queue(&mut sink, lines) || self.is_failing() {
            return self.fail();
        }
        let Ok(output) = sink.drain() else {
            return self.fail();
        };
        // Other lines need not wait for the disk.
        drop(sink);
        match durability {
            Durability::Disk if output.sync().is_err() => self.fail(),
            _ => Ok(()),
        }
    }

    /// False if there was no room for them.
    fn queue(&self, sink: &mut Sink, lines: &str) -> bool {
        let queued = sink.queue(lines);
        if !queued {
            self.lost.fetch_add(lines.lines().count() as u64, Relaxed);
        }
        queued
    }

    fn fail(&self) -> Result<(), Unwritten> {
        self.failing.store(true, Relaxed);
        Err(Unwritten)
    }

    pub(crate) fn metrics(&self) -> Vec<Metric> {
        let metric = |name, help, kind, value| Metric {
            name,
            help,
            kind,
            label_names: Vec::new(),
            samples: vec![Sample::new(&[], value)],
        };
        vec![
            metric(
                "kempool_audit_failing",
                "1 while the audit log cannot be written.",
                Kind::Gauge,
                u8::from(self.is_failing()).into(),
            ),
            metric(
                "kempool_audit_lost_lines_total",
                "Audit lines dropped because too many were waiting.",
                Kind::Counter,
                self.lost.load(Relaxed) as f64,
            ),
        ]
    }
}

/// A call that waits for its line must hold up no other, so its thread's other tasks move away.
fn off_the_runtime<T>(write: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => block_in_place(write),
        _ => write(),
    }
}
