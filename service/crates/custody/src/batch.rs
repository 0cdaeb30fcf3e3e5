//! A batch of decapsulations with held keys, which the agent packs and reads itself.

use std::sync::Arc;

use kempool_abi::{JobSpec, Layout, ReplyError, Segment, Status, pack, public_checksum};
use zeroize::Zeroizing;

use crate::{
    Custodian, CustodyError, Purpose, WrappedKey,
    custodian::{ExpandedKey, damaged},
    scheme::SECRET_BYTES,
};

/// The most different keys in a batch. A board's processor may have to expand each of them.
pub const MAX_BATCH_KEYS: usize = 64;

/// Covers a request from the server's memory to the agent's packed batch. From there on the
/// hardware's own checksums take over.
pub fn checksum_of_jobs<'a>(jobs: impl Iterator<Item = (&'a WrappedKey, &'a [u8])>) -> u32 {
    jobs.fold(0, |sum, (key, ciphertext)| {
        public_checksum(public_checksum(sum, key.bytes()), ciphertext)
    })
}

/// All that a server learns of one job.
pub struct HeldSecret {
    /// The shared secret.
    pub secret: Zeroizing<Vec<u8>>,
    /// The hardware's checksum of the secret, bound to the job's tag.
    pub checksum: u32,
    /// The job's cycles, which depend on the public key alone.
    pub cycles: u32,
    /// Whether two different cores gave it.
    pub confirmed: bool,
}

/// Packed jobs. Neither buffer may reach a server: one holds the keys, and the other their
/// checksums.
pub struct HeldBatch {
    /// The only family whose bitstream may run it.
    pub family_id: u32,
    /// The input buffer.
    pub input: Zeroizing<Vec<u8>>,
    /// Where the results will be.
    pub layout: Layout<'static>,
}

impl HeldBatch {
    /// Each job is an index into `keys`, and a ciphertext. `sum` is their [`checksum_of_jobs`], and
    /// also the first job's tag. With `twice`, each runs on two cores.
    pub fn pack(
        custodian: &Custodian,
        keys: &[(Purpose, WrappedKey)],
        jobs: &[(usize, &[u8])],
        (sum, twice): (u32, bool),
    ) -> Result<Self, CustodyError> {
        let invalid = |problem: String| Err(CustodyError::Invalid(problem));
        if !(1..=MAX_BATCH_KEYS).contains(&keys.len()) {
            let count = keys.len();
            return invalid(format!("keys: expected 1 to {MAX_BATCH_KEYS}, got {count}"));
        }
        let family_id = keys[0].0.family_id;
        if keys.iter().any(|(it, _)| it.family_id != family_id) {
            return invalid("keys: expected one family".into());
        }
        let expand = |(purpose, key): &(_, _)| custodian.expanded(*purpose, key);
        let keys: Vec<Arc<ExpandedKey>> = keys.iter().map(expand).collect::<Result<_, _>>()?;
        let (mut specs, mut sources) = (Vec::new(), Vec::new());
        for (job, &(index, ciphertext)) in jobs.iter().enumerate() {
            let Some(key) = keys.get(index) else {
                return invalid(format!("job {job} names no key of the request"));
            };
            if ciphertext.len() != key.scheme.kem.ciphertext_bytes() {
                return invalid(format!("job {job} has a ciphertext of the wrong size"));
            }
            sources.push((&key.wrapped, ciphertext));
            specs.push(JobSpec {
                op: key.scheme.op,
                variant: key.scheme.variant,
                inputs: [Segment::Own(ciphertext), Segment::Stored(&key.key)],
                output_bytes: SECRET_BYTES,
            });
        }
        let (input, layout) = pack(&specs, sum, 1, if twice { specs.len() } else { 0 });

        // After packing, so that a bit that flips at any moment is noticed by one check or another.
        if let Some(key) = keys.iter().find(|it| !it.key.is_intact()) {
            custodian.forget(&key.wrapped);
            return Err(damaged("a cached key"));
        }
        if checksum_of_jobs(sources.into_iter()) != sum {
            let problem = "the jobs do not match their checksum";
            return Err(CustodyError::Fault(problem.into()));
        }
        Ok(Self {
            family_id,
            input,
            layout: layout.without_key(),
        })
    }

    /// Checks the output buffer, and takes from it what a server may see. If any job failed, or
    /// gave two answers, that is nothing.
    pub fn read(layout: &Layout<'_>, output: &[u8]) -> Result<Vec<HeldSecret>, ReplyError> {
        let jobs = layout.parse(output)?.into_iter().enumerate();
        jobs.map(|(index, job)| {
            let failed = |status: Status| ReplyError::Failed(index, status);
            Ok(HeldSecret {
                secret: job.output.map_err(failed)?.to_vec().into(),
                checksum: job.checksum,
                cycles: job.cycles,
                confirmed: job.confirmed,
            })
        })
        .collect()
    }
}
