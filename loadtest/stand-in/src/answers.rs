//! What a stand-in board writes into a batch's output buffer.

use kempool_abi::{
    Completion, Descriptor, Status, WORD_BYTES, checksum,
    mlkem::{op, variant},
};
use kempool_algorithms::{Algorithm, Input, Job, KeyForm, Output, find};
use kempool_proto::board::RunBatchRequest;

pub(crate) const VARIANTS: [(u8, &str); 3] = [
    (variant::ML_KEM_512, "ML-KEM-512"),
    (variant::ML_KEM_768, "ML-KEM-768"),
    (variant::ML_KEM_1024, "ML-KEM-1024"),
];
/// Enough for a server to run each job on two.
pub(crate) const CORES: u32 = 2;
const FILLER: u8 = 0x5A;

/// How callers' jobs are answered. A server's known-answer tests are always computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answers {
    /// With the same bytes every time, intact but wrong. That costs next to nothing, and lasts
    /// only while the server's `pool.checked_share` is 0.
    Replayed,
    /// Rightly, by software, so that the server and its callers may check them.
    Computed,
}

/// The output buffer, or `None` if a job lies outside its buffers or is not ML-KEM's.
pub(crate) fn answer(batch: &RunBatchRequest, answers: Answers, cycles: u32) -> Option<Vec<u8>> {
    let span = |offset: u32, words: u32| {
        offset as usize * WORD_BYTES..(offset as usize + words as usize) * WORD_BYTES
    };
    let mut output = vec![FILLER; batch.output_bytes as usize];
    let records = batch.input.as_chunks().0.get(..batch.job_count as usize)?;
    let (mut doubled, mut earlier) = (false, None::<(Descriptor, Completion)>);
    for (index, record) in records.iter().enumerate() {
        let (job, core) = (Descriptor::from_bytes(record), (index as u32 % CORES) as u8);
        doubled |= job.sum_input == 1;
        // A job that runs once, behind those that run twice, is the batch's known answer.
        let known = batch.known_answers || doubled && job.sum_input == 0;
        let completion = match earlier {
            Some((twin, completion)) if twin == job => Completion { core, ..completion },
            _ => {
                let first = batch.input.get(span(job.in0_offset, job.in0_words))?;
                let second = batch.input.get(span(job.in1_offset, job.in1_words))?;
                let written = output.get_mut(span(job.out_offset, job.out_words))?;
                if known || answers == Answers::Computed {
                    let bytes = compute(&job, first, second);
                    written.copy_from_slice(&bytes.filter(|it| it.len() == written.len())?);
                }
                let start = job.tag ^ u32::from_le_bytes([job.op, job.variant, 0, 0]);
                Completion {
                    tag: match job.sum_input {
                        0 => job.tag,
                        _ => checksum(checksum(start, first), second),
                    },
                    status: Status::Ok as u8,
                    core,
                    cycles: cycles.saturating_mul(CORES),
                    checksum: checksum(job.tag, written),
                }
            }
        };
        earlier = Some((job, completion));
        *output.as_chunks_mut().0.get_mut(index)? = completion.to_bytes();
    }
    Some(output)
}

fn algorithm(variant: u8) -> Option<&'static Algorithm> {
    let (_, name) = VARIANTS.iter().find(|(code, _)| *code == variant)?;
    find(name).ok()
}

/// A core's output, by the stream orders of `rtl/mlkem/family.toml`.
fn compute(job: &Descriptor, first: &[u8], second: &[u8]) -> Option<Vec<u8>> {
    let keygen = |form| Input::Keygen {
        seed: first.into(),
        form,
    };
    let input = match job.op {
        op::KEYGEN => keygen(KeyForm::Usual),
        op::KEYGEN_EXPANDED => keygen(KeyForm::Expanded),
        op::ENCAP => Input::Encap {
            public_key: first.into(),
            randomness: second.into(),
        },
        op::DECAP | op::DECAP_SEED => Input::Decap {
            ciphertext: first.into(),
            private_key: second.into(),
        },
        _ => return None,
    };
    let output = Job::new(algorithm(job.variant)?, input).and_then(|job| job.run());
    Some(match output.ok()? {
        Output::Keygen { public_key, .. } if job.op == op::KEYGEN => public_key,
        Output::Keygen { private_key, .. } => private_key.into_exposed(),
        Output::Encap {
            ciphertext,
            shared_secret,
        } => [&ciphertext, shared_secret.expose()].concat(),
        Output::Decap { shared_secret } => shared_secret.into_exposed(),
    })
}
