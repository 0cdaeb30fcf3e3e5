//! The log: one JSON object a line, on standard error. Batches' bytes are never passed to it.
//!
//! A thread of its own writes the lines, so that a log that nobody reads never stops the board.

use std::{
    fmt::{self, Write as _},
    io::{self, Write as _},
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
pub use tracing::Level;
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    fmt::{
        format::Writer,
        time::{FormatTime, SystemTime},
    },
    layer::{Context, SubscriberExt},
    registry,
};

/// Lines beyond these are dropped, and counted in the next one that is not.
const MAX_QUEUED: usize = 1024;
const FLUSH_TIME: Duration = Duration::from_secs(1);

static LINES: OnceLock<SyncSender<String>> = OnceLock::new();
static UNWRITTEN: AtomicU64 = AtomicU64::new(0);
static DROPPED: AtomicU64 = AtomicU64::new(0);

/// Starts the log. Only the first call counts.
pub fn start(level: Level) {
    LINES.get_or_init(|| {
        let (sender, lines) = mpsc::sync_channel::<String>(MAX_QUEUED);
        thread::spawn(move || {
            for line in lines {
                io::stderr().write_all(line.as_bytes()).ok();
                UNWRITTEN.fetch_sub(1, Relaxed);
            }
        });
        sender
    });
    // Libraries' events describe frames, so only ours get through.
    let ours = Targets::new().with_target("kempool", level);
    tracing::subscriber::set_global_default(registry().with(JsonLines).with(ours)).ok();
}

/// Logs a line, whatever its level.
pub fn write<'a>(level: Level, event: &str, fields: impl IntoIterator<Item = (&'a str, Value)>) {
    let Some(lines) = LINES.get() else {
        return;
    };
    let mut line = String::from(r#"{"time":""#);
    SystemTime.format_time(&mut Writer::new(&mut line)).ok();
    line.push('"');
    let level = match level {
        Level::WARN => "warning".into(),
        level => level.as_str().to_lowercase(),
    };
    let dropped = DROPPED.swap(0, Relaxed);
    let loss = (dropped > 0).then(|| ("lines_dropped", dropped.into()));
    let first = [("level", level.into()), ("event", event.into())];
    for (name, value) in first.into_iter().chain(fields).chain(loss) {
        write!(line, ",{}:{value}", Value::from(name)).ok();
    }
    UNWRITTEN.fetch_add(1, Relaxed);
    if lines.try_send(line + "}\n").is_err() {
        UNWRITTEN.fetch_sub(1, Relaxed);
        DROPPED.fetch_add(dropped + 1, Relaxed);
    }
}

/// Waits a moment for the queued lines to be written, before the process exits.
pub fn flush() {
    let deadline = Instant::now() + FLUSH_TIME;
    while UNWRITTEN.load(Relaxed) > 0 && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
    }
}

struct JsonLines;

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut record = Record::default();
        event.record(&mut record);
        write(*event.metadata().level(), &record.event, record.fields);
    }
}

#[derive(Default)]
struct Record {
    event: String,
    fields: Vec<(&'static str, Value)>,
}

impl Visit for Record {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match field.name() {
            "message" => self.event = format!("{value:?}"),
            name => self.fields.push((name, format!("{value:?}").into())),
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.fields.push((field.name(), value.into()));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.fields.push((field.name(), value.into()));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.fields.push((field.name(), value.into()));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        let rounded = (value * 100.0).round() / 100.0;
        self.fields.push((field.name(), rounded.into()));
    }
}
