//! Times ML-KEM-768 as the server runs it, beside each of its two libraries, and fails if the
//! server has chosen the wrong one for this processor.

// `ml-kem` deprecates expanded keys.
#![allow(deprecated)]

use std::{hint::black_box, process::ExitCode, time::Instant};

use kempool_algorithms::{Input, Job, KeyForm, PrivateKey, PublicKey, find};
use kempool_awslc::MlKem;
use kempool_bench_library::Result;
use ml_kem::{
    Decapsulate, DecapsulationKey, EncapsulationKey, ExpandedKeyEncoding, KeyExport, MlKem768,
};

const MAX_RATIO: f64 = 1.2;
/// The contenders take turns, and each keeps its best round.
const ROUNDS: usize = 300;
const CALLS: u32 = 16;

const AWS_LC: MlKem = MlKem::ML_KEM_768;

type Call<'a> = &'a dyn Fn() -> Option<()>;

fn used<T>(value: T) -> Option<()> {
    black_box(value);
    Some(())
}

fn main() -> Result<ExitCode> {
    let algorithm = find("ML-KEM-768")?;
    let (seed, m) = (black_box([1; 64]), black_box([2; 32]));
    let private = DecapsulationKey::<MlKem768>::from_seed(seed.into());
    let public = private.encapsulation_key();
    let (key, expanded) = (public.to_bytes(), private.to_expanded_bytes());
    let (ciphertext, _) = public.encapsulate_deterministic(&m.into());

    let run = |input| used(Job::new(algorithm, input).ok()?.run().ok()?);
    let keygen = || {
        run(Input::Keygen {
            seed: seed[..].into(),
            form: KeyForm::Usual,
        })
    };
    let encap = |public_key| {
        run(Input::Encap {
            public_key,
            randomness: m[..].into(),
        })
    };
    let decap = |private_key| {
        run(Input::Decap {
            private_key,
            ciphertext: ciphertext.to_vec(),
        })
    };
    let stored_public = PublicKey::stored(key.to_vec(), [0; 32]);
    let stored_private = PrivateKey::stored(seed[..].into());
    let from_seed = || DecapsulationKey::<MlKem768>::from_seed(black_box(seed).into());
    let aws_encap = || used(AWS_LC.encapsulate(&key, &m)?);
    let aws_decap = || used(AWS_LC.decapsulate(&expanded, &ciphertext)?);

    let cases: [(&str, [Call<'_>; 3]); 6] = [
        (
            "Keygen",
            [
                &|| used(AWS_LC.expand(&seed)?),
                &|| used(from_seed().encapsulation_key().to_bytes()),
                &keygen,
            ],
        ),
        (
            "Encap, fresh key",
            [
                &aws_encap,
                &|| {
                    used(
                        EncapsulationKey::<MlKem768>::new(black_box(&key))
                            .ok()?
                            .encapsulate_deterministic(&m.into()),
                    )
                },
                &|| encap(key[..].into()),
            ],
        ),
        (
            "Encap, stored key",
            [
                &aws_encap,
                &|| used(public.encapsulate_deterministic(&black_box(m).into())),
                &|| encap(stored_public.clone()),
            ],
        ),
        (
            "Decap, fresh seed",
            [
                &|| used(AWS_LC.decapsulate(&AWS_LC.expand(&seed)?, &ciphertext)?),
                &|| used(from_seed().decapsulate(&ciphertext)),
                &|| decap(seed[..].into()),
            ],
        ),
        (
            "Decap, fresh expanded key",
            [
                &aws_decap,
                &|| {
                    used(
                        DecapsulationKey::<MlKem768>::from_expanded(black_box(&expanded))
                            .ok()?
                            .decapsulate(&ciphertext),
                    )
                },
                &|| decap(expanded[..].into()),
            ],
        ),
        (
            "Decap, stored key",
            [
                &aws_decap,
                &|| used(private.decapsulate(black_box(&ciphertext))),
                &|| decap(stored_private.clone()),
            ],
        ),
    ];

    let library = algorithm.software.library();
    println!("\nML-KEM-768 in microseconds (host), with {library}; limit: {MAX_RATIO}\n");
    println!("| Operation | AWS-LC | `ml-kem` | A job | Over the faster |\n|---|---|---|---|---|");
    let mut within_limit = true;
    for (name, calls) in cases {
        let mut best = [f64::MAX; 3];
        for _ in 0..ROUNDS {
            for (best, call) in best.iter_mut().zip(calls) {
                let start = Instant::now();
                (0..CALLS).try_for_each(|_| call()).ok_or("a call failed")?;
                *best = best.min((start.elapsed() / CALLS).as_secs_f64() * 1e6);
            }
        }
        let [aws_lc, ml_kem, ours] = best;
        let ratio = ours / aws_lc.min(ml_kem);
        println!("| {name} | {aws_lc:.1} | {ml_kem:.1} | {ours:.1} | {ratio:.2} |");
        within_limit &= ratio <= MAX_RATIO;
    }
    if !within_limit {
        eprintln!("a ratio is over the limit of {MAX_RATIO}");
    }
    Ok(ExitCode::from(u8::from(!within_limit)))
}
