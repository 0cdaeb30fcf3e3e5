//! Classic McEliece jobs in the layout of `rtl/mceliece/family.toml`.

use kempool_abi::{
    JobSpec,
    Segment::{Cached, Own},
    WORD_BYTES,
    mceliece::op,
};
use kempool_mceliece::{SETS, Set};

use super::{
    field::Field,
    goppa::{Goppa, support},
};
use crate::{BadOutput, Codec, Input, InputError, Job, Output, PrivateKey, Secret};

/// One size's, with and without `f`.
pub(super) struct McElieceCodec(&'static Set);

pub(super) static CODECS: [McElieceCodec; 5] = [
    McElieceCodec(&SETS[0]),
    McElieceCodec(&SETS[2]),
    McElieceCodec(&SETS[4]),
    McElieceCodec(&SETS[6]),
    McElieceCodec(&SETS[8]),
];

impl Codec for McElieceCodec {
    fn has_one_core(&self) -> bool {
        true
    }

    fn needs_preparing(&self) -> bool {
        true
    }

    fn prepare(&self, job: &Job) -> Result<(), InputError> {
        match job.input() {
            Input::Keygen { .. } => {}
            Input::Encap { public_key, .. } => _ = public_key.digest(),
            Input::Decap { private_key, .. } => _ = core_key(self.0, private_key)?,
        }
        Ok(())
    }

    fn encode<'a>(&self, job: &'a Job, variant: u8) -> JobSpec<'a> {
        let sizes = &job.algorithm().sizes;
        let (op, inputs, output_bytes) = match job.input() {
            Input::Keygen { .. } => unreachable!("this family generates no keys"),
            Input::Encap {
                public_key,
                randomness,
            } => (
                op::ENCAP,
                [
                    Own(randomness.expose()),
                    Cached(public_key.digest(), public_key),
                ],
                sizes.ciphertext.next_multiple_of(WORD_BYTES) + sizes.shared_secret,
            ),
            Input::Decap {
                private_key,
                ciphertext,
            } => {
                let key = core_key(self.0, private_key).expect("the job has been prepared");
                (op::DECAP, [Own(ciphertext), Own(key)], sizes.shared_secret)
            }
        };
        JobSpec {
            op,
            variant,
            inputs,
            output_bytes,
        }
    }

    fn decode(&self, job: &Job, output: &[u8]) -> Result<Output, BadOutput> {
        let sizes = &job.algorithm().sizes;
        let shared_secret = output[output.len() - sizes.shared_secret..].into();
        Ok(match job.input() {
            Input::Encap { .. } => Output::Encap {
                ciphertext: output[..sizes.ciphertext].to_vec(),
                shared_secret,
            },
            _ => Output::Decap { shared_secret },
        })
    }
}

/// Checks a private key, for software and boards alike, and gives it in the form that cores take.
pub(super) fn core_key<'a>(set: &Set, key: &'a PrivateKey) -> Result<&'a [u8], InputError> {
    Ok(key
        .form(|| derive_core_key(set, key.expose()))
        .as_ref()?
        .expose())
}

/// Any control bits order the field, and any s will do. But on a reducible g the decoders part
/// ways: the libraries divide by its values, and Patterson's algorithm by residues modulo it.
fn derive_core_key(set: &Set, private_key: &[u8]) -> Result<Secret, InputError> {
    let field = Field::new(set.m);
    let goppa = Goppa::parse(field, &private_key[set.polynomial()]);
    if !goppa.is_irreducible() {
        return Err(InputError::PrivateKey(
            "its Goppa polynomial is not irreducible, so the key is damaged".into(),
        ));
    }
    let control_bits = &private_key[set.control_bits()];
    let s = &private_key[set.control_bits().end..];
    let support = support(field, control_bits);
    let points = &support[..set.rows()];
    let scales = field.invert(&goppa.evaluate(points));

    let words = |bytes: usize| bytes.next_multiple_of(WORD_BYTES);
    let (g_bytes, column_bytes) = (words(2 * set.t), words(4 * points.len()));
    // Sized once: growing would leave copies behind.
    let mut key = Vec::with_capacity(g_bytes + column_bytes + control_bits.len() + s.len());
    key.extend(goppa.coefficients.iter().flat_map(|g| g.to_le_bytes()));
    key.resize(g_bytes, 0);
    for (point, scale) in points.iter().zip(scales.iter()) {
        key.extend([point, scale].into_iter().flat_map(|x| x.to_le_bytes()));
    }
    key.resize(g_bytes + column_bytes, 0);
    key.extend(control_bits);
    key.extend(s);
    Ok(key.into())
}
