//! The server's configuration: defaults, then a TOML file, the environment and flags.

mod definitions;
mod links;
mod load;
mod store;
mod tokens;
mod values;

use std::{path::PathBuf, time::Duration};

pub use kempool_address::Address;
pub use load::{Flags, SettingsError};
pub use store::{Hidden, StoreSettings};

/// Checked configuration. `definitions.rs` describes each field.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Settings {
    pub dev: bool,
    pub listen: Vec<Address>,
    pub http: Address,
    pub https: Option<Address>,
    pub socket_mode: u32,
    pub public_status: bool,
    pub policy: Option<PathBuf>,
    pub audit_log: Option<PathBuf>,
    pub data_dir: PathBuf,
    pub boards: Vec<Address>,
    pub virtual_boards: usize,
    pub virtual_decoder: &'static str,
    pub virtual_hold: Duration,
    pub diagnostics: bool,
    pub research_algorithms: kempool_algorithms::Offer,
    pub log_level: &'static str,
    /// Zero means one for every two cores.
    pub io_threads: usize,
    pub shutdown_delay: Duration,
    pub shutdown_grace: Duration,
    pub tls: TlsSettings,
    pub tokens: TokenSettings,
    pub board_tls: BoardTlsSettings,
    pub limits: Limits,
    pub pool: PoolSettings,
    pub store: StoreSettings,
}

/// The `[tls]` table, for clients.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct TlsSettings {
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub client_ca: Option<PathBuf>,
    pub revoked: Option<PathBuf>,
    pub allow_classical: bool,
}

/// The `[board_tls]` table.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct BoardTlsSettings {
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    pub revoked: Option<PathBuf>,
    pub name: Option<String>,
    pub allow_classical: bool,
}

/// The `[tokens]` table.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct TokenSettings {
    pub issuer: Option<String>,
    pub audience: Option<String>,
    pub ca: Option<PathBuf>,
    /// `None` means that the issuer's discovery document gives it.
    pub jwks_url: Option<String>,
    pub bearer_token_file: Option<PathBuf>,
    pub refresh: Duration,
}

/// The `[limits]` table.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Limits {
    /// `None` means the limit that the system sets.
    pub memory_bytes: Option<usize>,
    pub request_items: usize,
    pub request_bytes: usize,
    pub arriving_bytes: usize,
    pub held_bytes: usize,
    pub reply_bytes: usize,
    pub stream_items: usize,
    pub stream_bytes: usize,
    pub queue_items: usize,
    pub queue_bytes: usize,
    pub call_time: Duration,
    pub connections: usize,
    pub connection_calls: usize,
    /// Zero means no limit.
    pub connection_age: Duration,
}

/// The `[pool]` table.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct PoolSettings {
    pub latency_budget: Duration,
    pub board_timeout: Duration,
    /// From 0 to 1.
    pub checked_share: f64,
    pub cross_check: bool,
    pub recompute_required_keys: bool,
    pub demand_window: Duration,
    /// Zero means one for each core.
    pub workers: usize,
    /// Zero means half of `workers`.
    pub long_workers: usize,
    pub prepared_keys: usize,
    pub prepared_keys_per_caller: usize,
    pub prepared_key_life: Duration,
}

#[cfg(test)]
mod tests;
