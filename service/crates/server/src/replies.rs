//! Turns the pool's answers, and the algorithm table, into the API's messages.

use kempool_algorithms::{Algorithm, Job, Operation, Output, Standing};
use kempool_pool::{Answer, Backend, Execution, MAX_NAME_BYTES, Outcome};
use kempool_proto::v1::{self, operation_result};
use prost::{Message, encoding::encoded_len_varint, length_delimiter_len};

use crate::{
    errors::{ApiError, MAX_FAILURE_BYTES},
    key_messages::hex,
    key_use::KeyUse,
};

/// An `Execution`: the backend, a board's name (longer than any fallback reason), the batch size
/// and the cycles.
pub(crate) const MAX_EXECUTION_BYTES: usize = 2 + (2 + MAX_NAME_BYTES) + 4 + 6;

const MAX_VERSION_BYTES: usize = 1 + 5;
const FINGERPRINT_BYTES: usize = 2 + 64;

pub(crate) fn backend(backend: Backend) -> v1::Backend {
    match backend {
        Backend::Software => v1::Backend::Software,
        Backend::Fpga => v1::Backend::Fpga,
        Backend::Simulator => v1::Backend::Simulator,
    }
}

/// `diagnostics` says whether the caller may see `cycles` and `batch_size`.
pub(crate) fn execution(execution: &Execution, diagnostics: bool) -> v1::Execution {
    let (batch_size, cycles) = match diagnostics {
        true => (execution.batch_size as u32, execution.cycles.into()),
        false => (0, 0),
    };
    v1::Execution {
        backend: backend(execution.backend).into(),
        board: execution.board.as_deref().unwrap_or_default().into(),
        batch_size,
        cycles,
        fallback_reason: execution.fallback.map_or("", |reason| reason.name()).into(),
    }
}

/// Records the outcome of `key_use`, and only then makes the response.
pub(crate) fn response(
    outcome: Outcome,
    key_use: &mut KeyUse,
    diagnostics: bool,
) -> Result<operation_result::Outcome, ApiError> {
    let outcome = outcome.map_err(ApiError::from);
    let Answer { output, execution } = outcome.inspect_err(|error| key_use.fail(error))?;
    let key = key_use.answer()?;
    let execution = Some(self::execution(&execution, diagnostics));
    Ok(match output {
        Output::Keygen {
            public_key,
            private_key,
        } => {
            let private_key = private_key.into_exposed();
            operation_result::Outcome::Keygen(v1::KeygenResponse {
                public_key,
                private_key,
                execution,
            })
        }
        Output::Encap {
            ciphertext,
            shared_secret,
        } => operation_result::Outcome::Encapsulate(v1::EncapsulateResponse {
            ciphertext,
            shared_secret: shared_secret.into_exposed(),
            key_version: key.map_or(0, |key| key.version),
            key_fingerprint: key.map(|key| hex(&key.fingerprint)).unwrap_or_default(),
            execution,
        }),
        Output::Decap { shared_secret } => {
            let shared_secret = shared_secret.into_exposed();
            operation_result::Outcome::Decapsulate(v1::DecapsulateResponse {
                shared_secret,
                execution,
            })
        }
    })
}

pub(crate) fn result(
    id: u64,
    outcome: Outcome,
    key_use: &mut KeyUse,
    diagnostics: bool,
) -> v1::OperationResult {
    match response(outcome, key_use, diagnostics) {
        Ok(response) => v1::OperationResult {
            id,
            outcome: Some(response),
        },
        Err(error) => refusal(id, error),
    }
}

pub(crate) fn refusal(id: u64, error: ApiError) -> v1::OperationResult {
    v1::OperationResult {
        id,
        outcome: Some(operation_result::Outcome::Error(error.into())),
    }
}

/// The size of a length-delimited field with a number below 16.
fn field_bytes(contents: usize) -> usize {
    1 + length_delimiter_len(contents) + contents
}

/// What a result adds to a batch's reply.
pub(crate) fn result_bytes(result: &v1::OperationResult) -> usize {
    field_bytes(result.encoded_len())
}

/// The most that the job's result can add to a batch's reply, however it ends.
pub(crate) fn max_result_bytes(id: u64, job: &Job, key_use: &KeyUse) -> usize {
    let sizes = &job.algorithm().sizes;
    let outputs = match job.operation() {
        Operation::Keygen => field_bytes(sizes.public_key) + field_bytes(sizes.private_key),
        Operation::Encap => {
            let key = MAX_VERSION_BYTES + usize::from(key_use.is_named()) * FINGERPRINT_BYTES;
            field_bytes(sizes.ciphertext) + field_bytes(sizes.shared_secret) + key
        }
        Operation::Decap => field_bytes(sizes.shared_secret),
    };
    let outcome = (outputs + field_bytes(MAX_EXECUTION_BYTES)).max(MAX_FAILURE_BYTES);
    field_bytes(1 + encoded_len_varint(id) + field_bytes(outcome))
}

pub(crate) fn algorithm(algorithm: &Algorithm) -> v1::Algorithm {
    let sizes = &algorithm.sizes;
    v1::Algorithm {
        name: algorithm.name.into(),
        oid: algorithm.oid.unwrap_or_default().into(),
        public_key_size: sizes.public_key as u32,
        private_key_size: sizes.private_key as u32,
        expanded_private_key_size: sizes.expanded_private_key.unwrap_or(0) as u32,
        ciphertext_size: sizes.ciphertext as u32,
        shared_secret_size: sizes.shared_secret as u32,
        seed_size: sizes.seed as u32,
        standing: match algorithm.standing {
            Standing::Standard => v1::Standing::Standard.into(),
            Standing::UnderStudy => v1::Standing::UnderStudy.into(),
            Standing::Research => v1::Standing::Research.into(),
        },
        single_use: algorithm.single_use,
        note: algorithm.note.into(),
        family: algorithm.family().into(),
        hardware_operations: (algorithm.hardware_operations())
            .map(|each| each.name().into())
            .collect(),
        library: algorithm.software.library().into(),
    }
}
