//! The API's errors, with gRPC codes and stable reasons. `docs/reference/api.md` lists them.

use std::{collections::HashMap, time::Duration};

use kempool_access::{Cause, Refusal};
use kempool_algorithms::{InputError, quoted};
use kempool_custody::KeyId;
use kempool_keys::KeyError;
use kempool_pool::{CustodyFailure, Failure, FaultKind, OrderError, Refused};
use kempool_store::ErrorKind;
use prost::Message;
use tonic::{Code, Status, metadata::MetadataMap};
use tonic_types::pb;

const DOMAIN: &str = "kempool";
const ERROR_INFO_URL: &str = "type.googleapis.com/google.rpc.ErrorInfo";
const RETRY_INFO_URL: &str = "type.googleapis.com/google.rpc.RetryInfo";

/// No error that the pool gives an item is longer on the wire.
pub(crate) const MAX_FAILURE_BYTES: usize = 320;

macro_rules! reasons {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $code:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        enum Reason { $($(#[$doc])* $variant),* }

        const REASONS: &[(&str, Code)] = &[$(($name, Code::$code)),*];
    };
}

// `docs/tables.py` makes the manual's table from these comments.
reasons! {
    /// No algorithm has this name or OID. Kyber's names are refused too. Retry: no.
    UnknownAlgorithm = "UNKNOWN_ALGORITHM", InvalidArgument;
    /// The request has no algorithm or no key, or an operation has no request. Retry: no.
    MissingField = "MISSING_FIELD", InvalidArgument;
    /// A name, fingerprint or key file is malformed, the placement is unknown, a timeout is
    /// negative, or `key_version` or `key_fingerprint` comes without `key_name`. Retry: no.
    InvalidField = "INVALID_FIELD", InvalidArgument;
    /// A key, seed or ciphertext has the wrong size. Retry: no.
    WrongLength = "WRONG_LENGTH", InvalidArgument;
    /// The public key fails its algorithm's checks. Retry: no.
    InvalidPublicKey = "INVALID_PUBLIC_KEY", InvalidArgument;
    /// The private key or the seed fails its algorithm's checks. Retry: no.
    InvalidPrivateKey = "INVALID_PRIVATE_KEY", InvalidArgument;
    /// The ciphertext has padding bits set, or holds an invalid curve point. Retry: no.
    InvalidCiphertext = "INVALID_CIPHERTEXT", InvalidArgument;
    /// The message is damaged, has the wrong `aad` or `info`, or is for another key. Retry: no.
    DecryptionFailed = "DECRYPTION_FAILED", InvalidArgument;
    /// The message is larger than `limits.request_bytes`. Retry: in smaller parts.
    RequestTooLarge = "REQUEST_TOO_LARGE", InvalidArgument;
    /// The batch has more than `limits.request_items` items. Retry: in smaller parts.
    TooManyItems = "TOO_MANY_ITEMS", InvalidArgument;
    /// The batch's reply could be larger than `limits.reply_bytes`. Retry: in smaller parts.
    ReplyTooLarge = "REPLY_TOO_LARGE", InvalidArgument;
    /// The client's certificate has no URI or DNS name. Retry: no.
    NoIdentity = "NO_IDENTITY", Unauthenticated;
    /// The client's certificate expired while the connection was open. Retry: with a new
    /// certificate.
    CertificateExpired = "CERTIFICATE_EXPIRED", Unauthenticated;
    /// The client's certificate was revoked while the connection was open. Retry: with a new
    /// certificate.
    CertificateRevoked = "CERTIFICATE_REVOKED", Unauthenticated;
    /// The CA of the client's certificate was removed while the connection was open. Retry: with a
    /// new certificate.
    CertificateUntrusted = "CERTIFICATE_UNTRUSTED", Unauthenticated;
    /// The caller showed neither a certificate nor a token. Retry: no.
    NoToken = "NO_TOKEN", Unauthenticated;
    /// The token has expired, perhaps while its stream was open. Retry: with a new token.
    TokenExpired = "TOKEN_EXPIRED", Unauthenticated;
    /// The token is malformed, unsigned, wrongly signed, not valid yet, for another audience or
    /// from another issuer. The message says which. Retry: with a new token.
    TokenInvalid = "TOKEN_INVALID", Unauthenticated;
    /// The token's signing key is unknown, and the issuer's keys cannot be fetched now. Retry:
    /// after the delay in `RetryInfo`.
    IssuerUnavailable = "ISSUER_UNAVAILABLE", Unavailable;
    /// No grant of the policy allows the call. The message shows one that would. Retry: no.
    PermissionDenied = "PERMISSION_DENIED", PermissionDenied;
    /// A web page of another site may have sent the request. Retry: no.
    CrossSite = "CROSS_SITE", PermissionDenied;
    /// The caller has exceeded the rate of its grant. Retry: after the delay in `RetryInfo`.
    RateLimited = "RATE_LIMITED", ResourceExhausted;
    /// The audit log cannot be written, and the call is a change, an export or a first use of a
    /// key. Retry: after a pause.
    AuditUnavailable = "AUDIT_UNAVAILABLE", Unavailable;
    /// The algorithm's key pairs are for one use, so they cannot be stored. Retry: no.
    NotStorable = "NOT_STORABLE", InvalidArgument;
    /// The store has no such key or version. Retry: no.
    KeyNotFound = "KEY_NOT_FOUND", NotFound;
    /// A key with this name exists already. Retry: no.
    KeyExists = "KEY_EXISTS", AlreadyExists;
    /// A different request has used this idempotency ID. Retry: no.
    IdempotencyConflict = "IDEMPOTENCY_CONFLICT", AlreadyExists;
    /// The key or version is disabled, or is scheduled for destruction. Retry: once it is enabled.
    KeyDisabled = "KEY_DISABLED", FailedPrecondition;
    /// The key or version has been erased. Retry: no.
    KeyDestroyed = "KEY_DESTROYED", FailedPrecondition;
    /// The key was not created as exportable. Retry: no.
    KeyNotExportable = "KEY_NOT_EXPORTABLE", FailedPrecondition;
    /// The call needs a private key, and the store has only the public key. Retry: no.
    KeyPublicOnly = "KEY_PUBLIC_ONLY", FailedPrecondition;
    /// Encryption needs an ML-KEM or X-Wing key. Retry: no.
    KeyAlgorithm = "KEY_ALGORITHM", FailedPrecondition;
    /// The key's hardware flag forbids the placement that the call asks for. Retry: no.
    KeyPlacement = "KEY_PLACEMENT", FailedPrecondition;
    /// The version is not the key that `key_fingerprint` names, so it would give a wrong secret.
    /// Retry: no.
    FingerprintMismatch = "FINGERPRINT_MISMATCH", FailedPrecondition;
    /// The server has no master key, and therefore no key store. Retry: no.
    NoKeyStore = "NO_KEY_STORE", FailedPrecondition;
    /// The server lacks the master key that sealed the store. Retry: on another replica.
    WrongMasterKey = "WRONG_MASTER_KEY", FailedPrecondition;
    /// A later version of kempool has migrated the store. Retry: on another replica.
    StoreTooNew = "STORE_TOO_NEW", FailedPrecondition;
    /// The store has lost writes that a server had seen. Retry: after `kempool store recover`.
    StoreRolledBack = "STORE_ROLLED_BACK", FailedPrecondition;
    /// A row does not match its seal, or the database is corrupt. Retry: no.
    StoreDamaged = "STORE_DAMAGED", DataLoss;
    /// The database's disk is full. Retry: once it has room.
    StoreFull = "STORE_FULL", ResourceExhausted;
    /// Too many calls are waiting for the store. Retry: after a pause.
    StoreBusy = "STORE_BUSY", ResourceExhausted;
    /// The database is down or does not answer. Retry: after a pause, with an idempotency ID.
    StoreUnavailable = "STORE_UNAVAILABLE", Unavailable;
    /// The call asks for hardware, and no configured board can serve the operation. Retry: no.
    NoBoard = "NO_BOARD", FailedPrecondition;
    /// The algorithm is for research, and `research_algorithms` does not list it. Retry: no.
    AlgorithmDisabled = "ALGORITHM_DISABLED", FailedPrecondition;
    /// This server has no board with that name or address. Retry: no.
    UnknownBoard = "UNKNOWN_BOARD", NotFound;
    /// The server is overloaded. Retry: after a pause.
    QueueFull = "QUEUE_FULL", ResourceExhausted;
    /// The call asks for hardware, and every board is out of service or has just failed to load the
    /// bitstream. A command to a board that cannot be reached gets this too. Retry: after a pause.
    BoardUnavailable = "BOARD_UNAVAILABLE", Unavailable;
    /// The call asks for hardware, and a board gave a wrong answer, or failed during the job with
    /// no other board left to try. Retry: after a pause.
    BoardFailed = "BOARD_FAILED", Unavailable;
    /// The call's deadline or the item's `timeout` has passed. Retry: with more time.
    DeadlineExceeded = "DEADLINE_EXCEEDED", DeadlineExceeded;
    /// The operating system gave no randomness, or the server has a bug. Retry: no.
    Internal = "INTERNAL", Internal;
}

/// An error for a whole call or for one item.
#[derive(Debug)]
pub(crate) struct ApiError {
    reason: Reason,
    message: String,
    /// Either `field` with the name of the field at fault, or `limit` with the setting that was
    /// exceeded.
    metadata: Option<(&'static str, &'static str)>,
    retry_after: Option<Duration>,
}

impl ApiError {
    fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            metadata: None,
            retry_after: None,
        }
    }

    fn in_field(reason: Reason, field: &'static str, problem: &str) -> Self {
        Self {
            metadata: Some(("field", field)),
            ..Self::new(reason, format!("{field}: {problem}"))
        }
    }

    fn over_limit(reason: Reason, setting: &'static str, problem: String, advice: &str) -> Self {
        let message = format!("{problem} ({setting}); {advice}");
        Self {
            metadata: Some(("limit", setting)),
            ..Self::new(reason, message)
        }
    }

    /// The stable name of its reason.
    pub(crate) fn reason(&self) -> &'static str {
        REASONS[self.reason as usize].0
    }

    /// The outcome under which the metrics count an operation that gets this error before it
    /// reaches the pool.
    pub(crate) fn refused(&self) -> Refused {
        match (self.reason, REASONS[self.reason as usize].1) {
            (
                Reason::WrongMasterKey
                | Reason::StoreTooNew
                | Reason::StoreRolledBack
                | Reason::StoreFull,
                _,
            )
            | (_, Code::Unavailable) => Refused::Unavailable,
            (_, Code::ResourceExhausted) => Refused::QueueFull,
            (_, Code::Internal | Code::DataLoss) => Refused::Internal,
            _ => Refused::Invalid,
        }
    }

    pub(crate) fn missing(field: &'static str, expected: &str) -> Self {
        Self::in_field(
            Reason::MissingField,
            field,
            &format!("expected {expected}, got nothing"),
        )
    }

    pub(crate) fn invalid(field: &'static str, problem: &str) -> Self {
        Self::in_field(Reason::InvalidField, field, problem)
    }

    pub(crate) fn no_key_store() -> Self {
        let problem =
            "this server stores no keys, since it has no master key (store.master_key_file)";
        Self::new(Reason::NoKeyStore, problem)
    }

    pub(crate) fn not_storable(algorithm: &str, why: &str) -> Self {
        let problem = format!("{algorithm} keys cannot be stored: {why}");
        Self::in_field(Reason::NotStorable, "algorithm", &problem)
    }

    pub(crate) fn misplaced(problem: &str) -> Self {
        Self::in_field(Reason::KeyPlacement, "placement", problem)
    }

    pub(crate) fn other_key(version: u32) -> Self {
        let problem = format!(
            "version {version} of this key has another fingerprint, so it would give a wrong \
             secret; check the name and the version, and whether the store has lost keys"
        );
        Self::in_field(Reason::FingerprintMismatch, "key_fingerprint", &problem)
    }

    /// The one error for every message that does not open, so that it tells an attacker nothing.
    pub(crate) fn undecryptable() -> Self {
        let problem = "the message does not open: it is damaged, its aad or info is wrong, or it \
                       was made for another key";
        Self::new(Reason::DecryptionFailed, problem)
    }

    pub(crate) fn not_for_hpke(algorithm: &str) -> Self {
        let problem = format!("encryption needs an ML-KEM or X-Wing key, got one of {algorithm}");
        Self::in_field(Reason::KeyAlgorithm, "key_name", &problem)
    }

    /// The most that it can add to a batch's reply.
    pub(crate) fn max_bytes(&self) -> usize {
        self.message.len() + MAX_FAILURE_BYTES
    }

    pub(crate) fn failed_pair_test() -> Self {
        let problem = "the new key pair failed its test, so it was not stored";
        Self::new(Reason::Internal, problem)
    }

    pub(crate) fn custody_key_on_server(id: KeyId) -> Self {
        let problem = format!(
            "the boards' custody key {id} is also a master key of this server, which could then \
             unwrap their keys; make them a ring of their own with `kempool custody init`"
        );
        Self::new(Reason::NoBoard, problem)
    }

    pub(crate) fn too_many_items(count: usize, limit: usize) -> Self {
        let problem = format!("operations: got {count} items, but the limit is {limit}");
        let advice = "split the batch or use Stream";
        Self::over_limit(
            Reason::TooManyItems,
            "limits.request_items",
            problem,
            advice,
        )
    }

    pub(crate) fn reply_too_large(size: usize, limit: usize) -> Self {
        let problem = format!("the reply could take {size} bytes, but the limit is {limit}");
        let advice = "nothing was run: split the batch or use Stream";
        Self::over_limit(Reason::ReplyTooLarge, "limits.reply_bytes", problem, advice)
    }

    /// Recognises tonic's refusal of an oversized message; nothing else here gives OUT_OF_RANGE.
    pub(crate) fn oversized(status: &Status, limit: usize) -> Option<Self> {
        (status.code() == Code::OutOfRange).then(|| {
            let size = status
                .message()
                .split(' ')
                .find(|word| word.parse::<u64>().is_ok());
            let size = size.unwrap_or("more");
            let problem =
                format!("the request is too large: got {size} bytes, but the limit is {limit}");
            let advice = "send fewer operations at a time";
            Self::over_limit(
                Reason::RequestTooLarge,
                "limits.request_bytes",
                problem,
                advice,
            )
        })
    }

    pub(crate) fn too_much_arriving(limit: usize) -> Self {
        let problem = format!("requests that are still arriving have filled their {limit} bytes");
        let advice = "retry after a pause";
        Self::over_limit(Reason::QueueFull, "limits.arriving_bytes", problem, advice)
    }

    pub(crate) fn too_much_held(limit: usize) -> Self {
        let problem = format!("this caller's open calls have filled their share of {limit} bytes");
        let advice = "read their replies, or retry after a pause";
        Self::over_limit(Reason::QueueFull, "limits.held_bytes", problem, advice)
    }

    pub(crate) fn over_memory_budget(limit: usize) -> Self {
        let problem = format!("this caller has filled its share of the {limit} bytes for calls");
        let advice = "read the replies of its open calls, or retry after a pause";
        Self::over_limit(Reason::QueueFull, "limits.memory_bytes", problem, advice)
    }

    pub(crate) fn proxy_full(room: String) -> Self {
        let problem = format!("the proxy's {room} are full; retry after a pause");
        Self::new(Reason::QueueFull, problem)
    }

    pub(crate) fn too_large_for_proxy(limit: usize) -> Self {
        let problem = format!("the request is too large: a proxy takes at most {limit} bytes");
        Self::new(Reason::RequestTooLarge, problem)
    }

    pub(crate) fn order_failed(board: &str, error: OrderError) -> Self {
        let board = quoted(board);
        match error {
            OrderError::Unknown => {
                let problem = format!("there is no board {board}; see `kempool board list`");
                Self::in_field(Reason::UnknownBoard, "name", &problem)
            }
            OrderError::Ambiguous => {
                let problem = format!("several boards are called {board}; give an address");
                Self::invalid("name", &problem)
            }
            OrderError::Refused(why) => Self::invalid("family", &format!("board {board}: {why}")),
            OrderError::Unreachable(why) => Self::new(
                Reason::BoardUnavailable,
                format!("the agent of board {board} cannot be reached: {why}"),
            ),
        }
    }

    pub(crate) fn no_randomness(error: impl std::fmt::Display) -> Self {
        Self::new(
            Reason::Internal,
            format!("the system gave no randomness: {error}"),
        )
    }
}

impl From<InputError> for ApiError {
    fn from(error: InputError) -> Self {
        let reason = match error {
            InputError::UnknownAlgorithm(..) | InputError::Kyber(_) => Reason::UnknownAlgorithm,
            InputError::Disabled(_) => Reason::AlgorithmDisabled,
            InputError::Length { .. } => Reason::WrongLength,
            InputError::PublicKey(_) => Reason::InvalidPublicKey,
            InputError::PrivateKey(_) | InputError::Seed(_) => Reason::InvalidPrivateKey,
            InputError::Ciphertext(_) => Reason::InvalidCiphertext,
        };
        Self {
            metadata: Some(("field", error.field())),
            ..Self::new(reason, error.to_string())
        }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let reason = match refusal.cause {
            Cause::PermissionDenied => Reason::PermissionDenied,
            Cause::RateLimited => Reason::RateLimited,
            Cause::AuditUnavailable => Reason::AuditUnavailable,
            Cause::CrossSite => Reason::CrossSite,
            Cause::NoIdentity | Cause::NoCertificate => Reason::NoIdentity,
            Cause::CertificateExpired => Reason::CertificateExpired,
            Cause::CertificateRevoked => Reason::CertificateRevoked,
            Cause::NoToken => Reason::NoToken,
            Cause::TokenExpired => Reason::TokenExpired,
            Cause::TokenInvalid => Reason::TokenInvalid,
            Cause::IssuerUnavailable => Reason::IssuerUnavailable,
            Cause::CertificateUntrusted
            | Cause::ConstraintUnsupported
            | Cause::NotPostQuantum
            | Cause::HandshakeFailed => Reason::CertificateUntrusted,
        };
        Self {
            retry_after: refusal.retry_after,
            ..Self::new(reason, refusal.message)
        }
    }
}

impl From<KeyError> for ApiError {
    fn from(error: KeyError) -> Self {
        let reason = match &error {
            KeyError::Invalid(field, problem) => return Self::invalid(field, problem),
            KeyError::Input(error) => return error.clone().into(),
            KeyError::NotFound(_) => Reason::KeyNotFound,
            KeyError::Exists(_) => Reason::KeyExists,
            KeyError::Repeated(_) => Reason::IdempotencyConflict,
            KeyError::Disabled(_) => Reason::KeyDisabled,
            KeyError::Destroyed(_) => Reason::KeyDestroyed,
            KeyError::NotExportable(_) => Reason::KeyNotExportable,
            KeyError::PublicOnly(_) => Reason::KeyPublicOnly,
            KeyError::WouldCancel => Reason::PermissionDenied,
            KeyError::Busy => Reason::StoreBusy,
            KeyError::Store(error) => match error.kind {
                ErrorKind::Usage | ErrorKind::Unavailable => Reason::StoreUnavailable,
                ErrorKind::Full => Reason::StoreFull,
                ErrorKind::Damaged => Reason::StoreDamaged,
                ErrorKind::MasterKey => Reason::WrongMasterKey,
                ErrorKind::RolledBack => Reason::StoreRolledBack,
                ErrorKind::Schema => Reason::StoreTooNew,
            },
        };
        Self::new(reason, error.to_string())
    }
}

impl From<CustodyFailure> for ApiError {
    fn from(failure: CustodyFailure) -> Self {
        match failure {
            CustodyFailure::NoRing => Self::new(
                Reason::NoBoard,
                "no board has a custody ring: start the agents with --custody-key",
            ),
            CustodyFailure::Unavailable(why) => Self::new(
                Reason::BoardUnavailable,
                format!("{why}; see `kempool board list`"),
            ),
            CustodyFailure::Deadline => Failure::Deadline.into(),
        }
    }
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        let hardware = |reason, problem| {
            Self::new(
                reason,
                format!("placement is hardware, but {problem}; see `kempool board list`"),
            )
        };
        match failure {
            Failure::Invalid(error) => error.into(),
            Failure::QueueFull => Self::new(
                Reason::QueueFull,
                "the queue for this algorithm and operation is full (limits.queue_items, \
                 limits.queue_bytes); retry after a pause",
            ),
            Failure::Overloaded => Self::new(
                Reason::QueueFull,
                "the work ahead of this operation would take more than half of the time to its \
                 deadline; retry after a pause, or with more time",
            ),
            Failure::Deadline | Failure::Cancelled => Self::new(
                Reason::DeadlineExceeded,
                "the deadline passed before there was an answer",
            ),
            Failure::NoBoard => hardware(Reason::NoBoard, "no board serves this algorithm"),
            Failure::BoardsDown => hardware(
                Reason::BoardUnavailable,
                "every board that could serve it is out of service",
            ),
            Failure::NoCustodian(id) => {
                let why = format!("no board that serves this key has its custody key, {id}");
                CustodyFailure::Unavailable(why).into()
            }
            Failure::NoSecondCore => Self::new(
                Reason::NoBoard,
                "software may not check this key's answers, and the board has no second core that \
                 could; load a bitstream with two cores or more, or for a key with hardware \
                 `require`, set pool.recompute_required_keys",
            ),
            Failure::LoadFailed => {
                hardware(Reason::BoardUnavailable, "its bitstream failed to load")
            }
            Failure::BoardFailed(kind) => hardware(
                Reason::BoardFailed,
                match kind {
                    FaultKind::Error => "the board failed during the job",
                    FaultKind::Timeout => "the board did not answer in time",
                    FaultKind::BadReply => "the board's answer was damaged",
                    FaultKind::WrongAnswer => "the board was caught in a wrong answer",
                    FaultKind::Busy => "the board is full of other servers' work",
                },
            ),
            Failure::Internal => Self::new(Reason::Internal, "the computation failed unexpectedly"),
        }
    }
}

impl From<ApiError> for pb::Status {
    fn from(error: ApiError) -> Self {
        let (reason, code) = REASONS[error.reason as usize];
        let metadata = error
            .metadata
            .map(|(key, value)| (key.into(), value.into()));
        let info = pb::ErrorInfo {
            reason: reason.into(),
            domain: DOMAIN.into(),
            metadata: HashMap::from_iter(metadata),
        };
        let detail = prost_types::Any {
            type_url: ERROR_INFO_URL.into(),
            value: info.encode_to_vec(),
        };
        let retry = error.retry_after.map(|delay| {
            let retry_delay = delay.try_into().ok();
            prost_types::Any {
                type_url: RETRY_INFO_URL.into(),
                value: pb::RetryInfo { retry_delay }.encode_to_vec(),
            }
        });
        Self {
            code: code.into(),
            message: error.message,
            details: [detail].into_iter().chain(retry).collect(),
        }
    }
}

impl From<ApiError> for Status {
    fn from(error: ApiError) -> Self {
        // Stock retry policies read this header, and not `RetryInfo`.
        let mut metadata = MetadataMap::new();
        if let Some(delay) = error.retry_after {
            metadata.insert(
                "grpc-retry-pushback-ms",
                (delay.as_millis() as u64 + 1).into(),
            );
        }
        let status = pb::Status::from(error);
        let details = status.encode_to_vec().into();
        Self::with_details_and_metadata(status.code.into(), &status.message, details, metadata)
    }
}

#[cfg(test)]
mod tests {
    use kempool_algorithms::{ALGORITHMS, Input, Job};

    use super::*;

    #[test]
    fn the_manual_lists_every_reason_with_its_code() {
        let manual = include_str!("../../../../docs/reference/api.md")
            .replace('_', "")
            .to_lowercase();
        for (reason, code) in REASONS {
            let row = format!("| `{}` | `{code:?}` |", reason.replace('_', "")).to_lowercase();
            assert!(manual.contains(&row), "{reason}");
        }
    }

    #[test]
    fn no_failure_outgrows_the_room_kept_for_it() {
        let algorithm = &ALGORITHMS[0];
        let inputs = [
            Input::Encap {
                public_key: vec![0xFF; 800].into(),
                randomness: vec![0; 32].into(),
            },
            Input::Decap {
                private_key: vec![0; 1632].into(),
                ciphertext: vec![0; 768],
            },
        ];
        let invalid = inputs.map(|input| Job::new(algorithm, input).unwrap().run().unwrap_err());
        let others = [
            Failure::QueueFull,
            Failure::Overloaded,
            Failure::BoardsDown,
            Failure::BoardFailed(FaultKind::Busy),
        ];
        for failure in invalid.map(Failure::Invalid).into_iter().chain(others) {
            assert!(pb::Status::from(ApiError::from(failure)).encoded_len() <= MAX_FAILURE_BYTES);
        }
    }
}
