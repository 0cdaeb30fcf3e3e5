//! Every setting: its key, its defaults and how its value is read.

use crate::{Address, Settings, value::Value};

pub(crate) struct Definition {
    pub(crate) key: &'static str,
    /// Empty where there is none, or where it depends on other things (see `Settings::load`).
    pub(crate) default: &'static str,
    pub(crate) dev_default: Option<&'static str>,
    pub(crate) set: fn(&mut Settings, &Value) -> Result<(), String>,
}

impl Definition {
    pub(crate) fn variable(&self) -> String {
        format!(
            "KEMPOOL_{}",
            self.key.replace('.', "_").to_ascii_uppercase()
        )
    }
}

/// The key is the field's own path in `Settings`, so the two cannot drift apart.
macro_rules! define {
    ($($name:ident $(.$field:ident)? = $default:literal $(or $dev:literal)?, $read:expr;)*) => {
        pub(crate) const DEFINITIONS: &[Definition] = &[$(Definition {
            key: concat!(stringify!($name) $(, ".", stringify!($field))?),
            default: $default,
            dev_default: define!(@optional $($dev)?),
            set: |settings, value| {
                let read: fn(&Value) -> Result<_, String> = $read;
                settings.$name$(.$field)? = read(value)?;
                Ok(())
            },
        }),*];
    };
    (@optional) => { None };
    (@optional $value:literal) => { Some($value) };
}

define! {
    listen = "127.0.0.1:7443", |value| match value.addresses()? {
        addresses if addresses.is_empty() => Err("expected at least one address".into()),
        addresses => addresses.into_iter().map(Address::bindable).collect(),
    };
    http = "127.0.0.1:7080", |value| value.text()?.parse().and_then(Address::bindable);
    https = "", |value| match value.optional()?.map(str::parse).transpose()? {
        Some(Address::Unix(_)) => Err("expected HOST:PORT; a Unix socket needs no TLS".into()),
        address => address.map(Address::bindable).transpose(),
    };
    socket_mode = "600", |value| {
        let mode = value.one_of(&["600", "660", "666", "0600", "0660", "0666"])?;
        u32::from_str_radix(mode, 8).map_err(|error| error.to_string())
    };
    public_status = "false", Value::boolean;
    policy = "", Value::file;
    audit_log = "", Value::file;
    data_dir = "", |value| match value.text()? {
        "" => Err("expected a folder's path, got nothing".into()),
        path => Ok(path.into()),
    };
    boards = "", |value| match value.addresses()? {
        addresses if addresses.iter().any(Address::is_any_port) => {
            Err("a board's port cannot be 0".into())
        }
        addresses => Ok(addresses),
    };
    virtual_boards = "0", |value| value.count(0..=64);
    virtual_decoder = "ibm", |value| value.one_of(&["ibm", "patterson"]);
    virtual_hold = "10s", Value::duration;
    diagnostics = "false" or "true", Value::boolean;
    research_algorithms = "none" or "all", Value::research_algorithms;
    log_level = "info", |value| value.one_of(&["error", "warn", "info", "debug"]);
    io_threads = "0", |value| value.count(0..=1024);
    shutdown_delay = "0s", Value::waiting_time;
    shutdown_grace = "10s", Value::duration;

    tls.certificate = "", Value::file;
    tls.key = "", Value::file;
    tls.client_ca = "", Value::file;
    tls.revoked = "", Value::file;
    tls.allow_classical = "false", Value::boolean;

    board_tls.certificate = "", Value::file;
    board_tls.key = "", Value::file;
    board_tls.ca = "", Value::file;
    board_tls.revoked = "", Value::file;
    board_tls.name = "", |value| Ok(value.optional()?.map(String::from));
    board_tls.allow_classical = "false", Value::boolean;

    tokens.issuer = "", |value| Ok(value.optional()?.map(String::from));
    tokens.audience = "", |value| Ok(value.optional()?.map(String::from));
    tokens.ca = "", Value::file;
    tokens.jwks_url = "", |value| Ok(value.optional()?.map(String::from));
    tokens.bearer_token_file = "", Value::file;
    tokens.refresh = "5m", |value| match value.duration()? {
        time if (1..=3600).contains(&time.as_secs()) => Ok(time),
        _ => Err("expected a time from 1s to 1h".into()),
    };

    limits.memory_bytes = "auto", Value::memory;
    limits.request_items = "4096", |value| value.count(1..=65_536);
    limits.request_bytes = "16MiB", Value::size;
    limits.arriving_bytes = "256MiB", Value::size;
    limits.held_bytes = "512MiB", Value::size;
    limits.reply_bytes = "4MiB", Value::size;
    limits.stream_items = "1024", |value| value.count(1..=65_536);
    limits.stream_bytes = "32MiB", Value::size;
    limits.queue_items = "16384", |value| value.count(1..=1_048_576);
    limits.queue_bytes = "64MiB", Value::size;
    limits.call_time = "10m", Value::duration;
    limits.connections = "4096", |value| value.count(1..=1_048_576);
    limits.connection_calls = "1024", |value| value.count(1..=65_536);
    limits.connection_age = "0s", Value::waiting_time;

    pool.latency_budget = "10ms" or "200ms", Value::duration;
    pool.board_timeout = "1500ms", Value::duration;
    pool.checked_share = "1%", Value::share;
    pool.cross_check = "true", Value::boolean;
    pool.demand_window = "5s", |value| match value.duration()? {
        time if time.as_millis() < 100 => Err("expected at least 100ms".into()),
        time => Ok(time),
    };
    pool.workers = "0", |value| value.count(0..=1024);
    pool.long_workers = "0", |value| value.count(0..=1024);
    pool.prepared_keys = "1024", |value| value.count(1..=65_536);
    pool.prepared_keys_per_caller = "256", |value| value.count(1..=65_536);
    pool.prepared_key_life = "1m", Value::duration;

    store.url = "", crate::Hidden::read;
    store.master_key = "", crate::Hidden::read;
    store.master_key_file = "", |value| Ok(Some(value.filled()?.into()));
    store.wrapper = "", crate::Hidden::read;
    store.wrapper_secret_file = "", |value| Ok(Some(value.filled()?.into()));
    store.wrapper_ca = "", |value| Ok(Some(value.filled()?.into()));
    store.wrapper_timeout = "10s", Value::duration;
    store.timeout = "5s", Value::duration;
    store.cache_lease = "5s", Value::duration;
    store.cache_bytes = "256MiB", Value::size;
    store.destroy_wait = "30d", Value::waiting_time;
    store.min_destroy_wait = "1d" or "0s", Value::waiting_time;
    store.min_rotation_period = "1h" or "1s", Value::waiting_time;
}
