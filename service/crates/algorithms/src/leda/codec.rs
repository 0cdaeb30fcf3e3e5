//! LEDAcrypt jobs in the layout of `rtl/ldpc/family.toml`.

use kempool_abi::{JobSpec, Segment::Own, ldpc::op};
use kempool_leda::Set;

use crate::{BadOutput, Codec, Input, InputError, Job, Output, Secret};

impl Codec for Set {
    fn has_one_core(&self) -> bool {
        true
    }

    fn needs_preparing(&self) -> bool {
        true
    }

    fn prepare(&self, job: &Job) -> Result<(), InputError> {
        core_input(self, job);
        Ok(())
    }

    fn encode<'a>(&self, job: &'a Job, variant: u8) -> JobSpec<'a> {
        JobSpec {
            op: op::DECAP,
            variant,
            inputs: [Own(core_input(self, job)), Own(&[])],
            output_bytes: self.secret_bytes(),
        }
    }

    fn decode(&self, _: &Job, output: &[u8]) -> Result<Output, BadOutput> {
        let shared_secret = output.into();
        Ok(Output::Decap { shared_secret })
    }
}

/// Lays out z, the ciphertext, and the key's exponents in 16 bits each. A key serves one job, so
/// nothing stays with the key.
fn core_input<'a>(set: &Set, job: &'a Job) -> &'a [u8] {
    let Input::Decap {
        private_key,
        ciphertext,
    } = job.input()
    else {
        unreachable!("this family only decapsulates")
    };
    let lay_out = || {
        let key = private_key.expose();
        let (z, exponents) = (&key[set.rejection_seed()], &key[set.exponents()]);
        // Sized once: growing would leave copies behind.
        let mut bytes = Vec::with_capacity(z.len() + ciphertext.len() + exponents.len() / 2);
        bytes.extend(z.iter().chain(ciphertext));
        bytes.extend(exponents.chunks(4).flat_map(|exponent| &exponent[..2]));
        Secret::from(bytes)
    };
    job.host_part.get(lay_out).expose()
}
