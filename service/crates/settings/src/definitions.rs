//! Every setting: its description, its key, its defaults and how its value is read.
//!
//! `make tables` writes the tables of `docs/reference/configuration.md` from these.

use kempool_input::{
    Value,
    units::{HOUR, MILLISECOND, SECOND},
};

use crate::{Address, Hidden, Settings, values::*};

pub(crate) struct Definition {
    /// Its key in the file, which is also its field's path in [`Settings`].
    pub(crate) key: &'static str,
    /// Empty if it has no default, or if the default depends on other settings.
    pub(crate) default: &'static str,
    pub(crate) dev_default: Option<&'static str>,
    pub(crate) set: fn(&mut Settings, &Value) -> Result<(), String>,
}

/// The environment variable for a key.
pub(crate) fn variable(key: &str) -> String {
    format!("KEMPOOL_{}", key.replace('.', "_").to_ascii_uppercase())
}

/// Each setting is written `KEY = DEFAULT [or DEV_DEFAULT], READER;` under its description. If the
/// default is empty, the description may end with `Default:` and what applies then.
macro_rules! define {
    ($(
        $(#[doc = $doc:literal])+
        $name:ident $(.$field:ident)? = $default:literal $(or $dev:literal)?, $read:expr;
    )*) => {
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
    /// The server takes gRPC calls on these addresses.
    listen = "127.0.0.1:7443", |value| match addresses(value)? {
        addresses if addresses.is_empty() => Err("expected at least one address".into()),
        addresses => addresses.into_iter().map(Address::bindable).collect(),
    };
    /// The server answers `/metrics`, `/healthz` and `/readyz` on this address, without TLS. On
    /// loopback or a Unix socket, it also serves REST and the web pages there.
    http = "127.0.0.1:7080", |value| value.text()?.parse().and_then(Address::bindable);
    /// The server serves metrics, probes, REST and the web pages on this address, with TLS.
    https = "", |value| match optional_text(value)?.map(|text| text.parse()).transpose()? {
        Some(Address::Unix(_)) => Err("expected HOST:PORT; a Unix socket needs no TLS".into()),
        address => address.map(Address::bindable).transpose(),
    };
    /// The server's Unix sockets get these permissions. `600` admits only the server's user, `660`
    /// admits its group too, and `666` admits everyone.
    socket_mode = "600", |value| {
        let mode = keyword(value, &["600", "660", "666", "0600", "0660", "0666"])?;
        u32::from_str_radix(mode, 8).map_err(|error| error.to_string())
    };
    /// If this is true, anyone can see the status page on an `http` address that is not loopback.
    public_status = "false", Value::boolean;
    /// This file holds the policy, which says what each caller may do.
    policy = "", optional_path;
    /// The server appends its audit log to this file.
    /// Default: the server's log
    audit_log = "", optional_path;
    /// The server keeps its data in this folder, including a SQLite key store.
    /// Default: `kempool` in `$XDG_DATA_HOME` or `~/.local/share`
    data_dir = "", |value| {
        optional_path(value)?.ok_or("expected a folder's path, got nothing".into())
    };
    /// The server connects to a board's agent at each of these addresses.
    boards = "", |value| match addresses(value)? {
        addresses if addresses.iter().any(Address::is_any_port) => {
            Err("a board's port cannot be 0".into())
        }
        addresses => Ok(addresses),
    };
    /// The server launches this many simulated boards, up to 64.
    virtual_boards = "0", |value| value.count(0..=64);
    /// Virtual boards use this decoder for Classic McEliece, either `ibm` or `patterson`.
    virtual_decoder = "ibm", |value| keyword(value, &["ibm", "patterson"]);
    /// A virtual board keeps a bitstream that is in use for at least this long. For other boards,
    /// use the agent's `--hold`.
    virtual_hold = "10s", duration;
    /// If this is true, every caller that has any right also has the `diagnostics` right.
    diagnostics = "false" or "true", Value::boolean;
    /// The server offers these research algorithms. Give a list of names, `all` or `none`.
    research_algorithms = "none" or "all", research_algorithms;
    /// The server logs messages of this level and above: `error`, `warn`, `info` or `debug`.
    log_level = "info", |value| keyword(value, &["error", "warn", "info", "debug"]);
    /// This many threads read and write connections, up to 1,024. With 0, there is one for every
    /// two cores, rounded up.
    io_threads = "0", |value| value.count(0..=1024);
    /// A stopping server reports that it is not ready, and then keeps taking calls for this long,
    /// so that proxies have time to notice. It may be from `0s` to `365d`.
    shutdown_delay = "0s", long_duration;
    /// A stopping server waits this long for open calls and streams to finish.
    shutdown_grace = "10s", duration;

    /// This file holds the server's certificate, followed by any intermediate certificates. Setting
    /// it turns on TLS for every `listen` address except Unix sockets.
    tls.certificate = "", optional_path;
    /// This file holds the private key of the server's certificate.
    tls.key = "", optional_path;
    /// This file holds the certificates of the CAs that issue clients' certificates.
    tls.client_ca = "", optional_path;
    /// This file holds those CAs' revocation lists, which must be version 2 and have a CRL number.
    /// A list still applies after it has expired.
    tls.revoked = "", optional_path;
    /// If this is true, clients may also use X25519, P-256 or P-384, which are not post-quantum.
    tls.allow_classical = "false", Value::boolean;

    /// This file holds the client certificate that the server presents to boards. Setting it turns
    /// on TLS for every board except those on Unix sockets.
    board_tls.certificate = "", optional_path;
    /// This file holds the private key of that certificate.
    board_tls.key = "", optional_path;
    /// This file holds the certificates of the CAs that issue boards' certificates.
    board_tls.ca = "", optional_path;
    /// This file holds those CAs' revocation lists, in the same form as `tls.revoked`. The server
    /// closes its link to a board whose certificate is revoked.
    /// Default: the file of `tls.revoked`
    board_tls.revoked = "", optional_path;
    /// Every board's certificate must have this DNS name or SPIFFE ID. An ID that ends in `/*`
    /// matches every ID below it.
    /// Default: each board's host
    board_tls.name = "", optional_text;
    /// If this is true, the server also offers X25519, P-256 and P-384 to boards.
    board_tls.allow_classical = "false", Value::boolean;

    /// Every token's `iss` claim must be exactly this. Setting it makes client certificates
    /// optional.
    tokens.issuer = "", optional_text;
    /// Every token's `aud` claim must include this. Choose a name that no other service accepts.
    tokens.audience = "", optional_text;
    /// This file holds the CAs that the server trusts when it fetches the issuer's keys. For a
    /// public issuer, name the system's bundle, such as `/etc/ssl/certs/ca-certificates.crt`.
    tokens.ca = "", optional_path;
    /// The server fetches the issuer's keys from this `https` URL.
    /// Default: by OIDC discovery
    tokens.jwks_url = "", optional_text;
    /// The server presents the token in this file when it fetches the keys, as the Kubernetes API
    /// server requires.
    tokens.bearer_token_file = "", optional_path;
    /// The server fetches the keys this often, so it trusts a withdrawn key for up to this long. It
    /// may be from `1s` to `1h`.
    tokens.refresh = "5m", |value| value.time(SECOND..=HOUR);

    /// The whole server fits itself into this much memory, from 128 MiB to 1,024 GiB. `auto` takes
    /// the smallest of the control group's limit, `RLIMIT_DATA` and the machine's memory.
    limits.memory_bytes = "auto", memory;
    /// One `Batch` may hold this many operations, up to 65,536.
    limits.request_items = "4096", |value| value.count(1..=65_536);
    /// One request, or one message of a stream, may be this large.
    limits.request_bytes = "16MiB", size;
    /// This limits the memory for requests that are still being received, over gRPC and REST. Each
    /// open stream counts as much as its largest message. Keep it several times `request_bytes`.
    limits.arriving_bytes = "256MiB", size;
    /// This limits the memory for the inputs of open calls, and for answers that callers have not
    /// yet read. One caller can use at most half, so keep it several times `request_bytes` and
    /// `stream_bytes`.
    limits.held_bytes = "512MiB", size;
    /// The reply to a `Batch` may be this large. If you raise it, raise the clients' own receive
    /// limit too.
    limits.reply_bytes = "4MiB", size;
    /// One `Stream` may have this many unanswered operations, up to 65,536.
    limits.stream_items = "1024", |value| value.count(1..=65_536);
    /// The inputs and answers of one stream's unanswered operations may total this much. Keep it
    /// below `queue_bytes`.
    limits.stream_bytes = "32MiB", size;
    /// One queue may hold this many operations. Keep it above `request_items`, or even an idle
    /// server refuses part of a full batch.
    limits.queue_items = "16384", |value| value.count(1..=1_048_576);
    /// One queue may hold this much input, not counting stored keys. Keep it above `request_bytes`.
    limits.queue_bytes = "64MiB", size;
    /// A call or a stream's item gets this deadline if it has none of its own, or a later one.
    limits.call_time = "10m", duration;
    /// The server keeps at most this many gRPC connections open. It raises its soft limit on open
    /// files to the hard limit, which must be high enough for them.
    limits.connections = "4096", |value| value.count(1..=1_048_576);
    /// One connection may have this many open calls.
    limits.connection_calls = "1024", |value| value.count(1..=65_536);
    /// A gRPC connection gets GOAWAY at this age, or up to a tenth sooner, so that new replicas
    /// receive traffic. Its open calls and streams continue. `0s` means no limit, and the most is
    /// `365d`.
    limits.connection_age = "0s", long_duration;

    /// Work that names no placement goes to a board if the board is expected to answer within this
    /// time, or within twice the time that software needs if that is longer.
    pool.latency_budget = "10ms" or "200ms", duration;
    /// A board is taken out of service if its agent is silent for this long, or if a stalled batch
    /// takes this much longer than four times its expected time.
    pool.board_timeout = "1500ms", duration;
    /// Software recomputes this share of boards' answers, in addition to the other checks.
    pool.checked_share = "1%", Value::share;
    /// If this is true, every answer from a board is checked, on a second core or in software. With
    /// `false`, wrong secrets can reach callers, so use that only to measure what the checks catch
    /// and cost.
    pool.cross_check = "true", Value::boolean;
    /// If this is true, a key that requires hardware may decapsulate on a bitstream with a single
    /// core, and the server uses the private key to check each answer. If not, such calls fail.
    pool.recompute_required_keys = "false", Value::boolean;
    /// Demand for another bitstream makes boards load it once the demand has lasted for more than
    /// half of this time. It must be at least `100ms`.
    pool.demand_window = "5s", |value| value.time(100 * MILLISECOND..=24 * HOUR);
    /// This many threads run operations in software, up to 1,024. With 0, there is one for each
    /// core.
    pool.workers = "0", |value| value.count(0..=1024);
    /// This many further threads run operations that take milliseconds, such as Classic McEliece's
    /// key generation. The same number again hash and prepare keys for boards. With 0, it is half
    /// of `workers`, and at least one.
    pool.long_workers = "0", |value| value.count(0..=1024);
    /// The server caches this many prepared Classic McEliece private keys, of up to 21 KB each.
    /// When the cache is full, the caller with the most keys loses its least recently used one.
    pool.prepared_keys = "1024", |value| value.count(1..=65_536);
    /// One identity, or one `loopback` connection, may have this many prepared keys.
    pool.prepared_keys_per_caller = "256", |value| value.count(1..=65_536);
    /// A prepared key is wiped once it has been unused for this long.
    pool.prepared_key_life = "1m", duration;

    /// The server stores keys in this database, written as `postgresql://USER@HOST/DATABASE` or
    /// `sqlite:PATH`.
    /// Default: `keys.db` in `data_dir`
    store.url = "", |value| required_text(value).map(Hidden::some);
    /// This is the ring of master keys itself, with commas between the keys.
    store.master_key = "", |value| not_empty(value.text()?).map(Hidden::some);
    /// This file holds the ring of master keys. Use it in place of `store.master_key`.
    /// Default: none; `master.key` in `data_dir` under `--dev`
    store.master_key_file = "", required_path;
    /// If the ring's file is wrapped, this opens it. Write `pkcs11:...`, `vault:https://...` or
    /// `command:/PATH`.
    store.wrapper = "", |value| required_text(value).map(Hidden::some);
    /// The first line of this file is the PKCS#11 token's PIN, or Vault's token. The server reads
    /// it again for each call to the wrapper.
    store.wrapper_secret_file = "", required_path;
    /// This PEM file holds the CAs that issue Vault's certificate.
    store.wrapper_ca = "", required_path;
    /// The server waits this long for the wrapper to answer.
    store.wrapper_timeout = "10s", duration;
    /// The server waits this long for a database connection, a lock or an answer from PostgreSQL.
    store.timeout = "5s", duration;
    /// After a key is disabled, other replicas may go on using their cached copy for this long.
    store.cache_lease = "5s", duration;
    /// The cache of keys in use may take this much memory. Each key counts as its size plus 16 KiB.
    /// The cache shrinks while connections need the memory.
    store.cache_bytes = "256MiB", size;
    /// A key is destroyed this long after the request, unless the request gives its own waiting
    /// time. It may be up to `365d`.
    store.destroy_wait = "30d", long_duration;
    /// A caller may not ask for a shorter wait before destruction than this.
    store.min_destroy_wait = "1d" or "0s", long_duration;
    /// A key may not be given a shorter rotation period than this.
    store.min_rotation_period = "1h" or "1s", long_duration;
}
