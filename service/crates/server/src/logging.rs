//! The server's log. Lines leave through a bounded queue, so a stalled reader holds up no call.

use std::{
    collections::VecDeque,
    io::{self, Write},
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use kempool_metrics::{Kind, Metric, Sample};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, layer::SubscriberExt, registry};

/// Once this many bytes of lines are waiting, further lines are dropped and counted.
const MAX_WAITING_BYTES: usize = 4 << 20;
/// The limit on the wait for the last lines to be written.
const FLUSH_WAIT: Duration = Duration::from_secs(2);

struct Queue {
    lines: VecDeque<Vec<u8>>,
    /// The size of those lines, and of the one that is being written.
    bytes: usize,
    lost: u64,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    lines: VecDeque::new(),
    bytes: 0,
    lost: 0,
});
static CHANGED: Condvar = Condvar::new();

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes one whole line with each write, which is how the formatter gives them.
struct QueueWriter;

impl Write for QueueWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut queue = queue();
        if queue.bytes < MAX_WAITING_BYTES {
            queue.bytes += line.len();
            queue.lines.push_back(line.to_vec());
            CHANGED.notify_all();
        } else {
            queue.lost += 1;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_lines() {
    loop {
        let filled = CHANGED.wait_while(queue(), |queue| queue.lines.is_empty());
        let line = (filled.unwrap_or_else(PoisonError::into_inner).lines).pop_front();
        let line = line.unwrap_or_default();
        let written = io::stderr().write_all(&line);
        let mut queue = queue();
        queue.bytes -= line.len();
        queue.lost += u64::from(written.is_err());
        CHANGED.notify_all();
    }
}

/// Sends this process's log to standard error, one JSON object a line. Only the first call counts.
///
/// # Errors
///
/// The thread that writes the lines could not be started.
pub fn log_to_stderr(level: &str) -> io::Result<()> {
    let level = level.parse().unwrap_or(Level::INFO);
    // Libraries' debug output describes frames that carry secrets, so only ours gets through.
    let filter = Targets::new()
        .with_target("kempool", level)
        .with_default(level.min(Level::WARN));
    let lines = fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_current_span(false)
        .with_span_list(false)
        .with_writer(|| QueueWriter);
    if tracing::subscriber::set_global_default(registry().with(lines).with(filter)).is_ok() {
        thread::Builder::new()
            .name("log".into())
            .spawn(write_lines)?;
    }
    Ok(())
}

/// Waits up to two seconds for the lines in the queue to be written. Call it before exiting.
pub fn flush_log() {
    drop(CHANGED.wait_timeout_while(queue(), FLUSH_WAIT, |queue| queue.bytes > 0));
}

pub(crate) fn metric() -> Metric {
    Metric {
        name: "kempool_log_lost_lines_total",
        help: "Log lines dropped because standard error did not take them.",
        kind: Kind::Counter,
        label_names: Vec::new(),
        samples: vec![Sample::new(&[], queue().lost as f64)],
    }
}
