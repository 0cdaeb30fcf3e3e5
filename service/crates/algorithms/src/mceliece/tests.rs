use kempool_mceliece::{SETS, Set};
use sha2::{Digest, Sha256};

use super::{
    field::{Field, Vector},
    goppa::{Goppa, support},
    keygen::field_bytes,
    verify::public_key_matches,
};
use crate::*;

fn polynomial(field: Field, coefficients: &[u16]) -> Goppa {
    let bytes: Vec<_> = coefficients.iter().flat_map(|c| c.to_le_bytes()).collect();
    Goppa::parse(field, &bytes)
}

/// Monic polynomials, written without their leading 1.
fn product(field: Field, left: &[u16], right: &[u16]) -> Vec<u16> {
    let mut product = vec![0; left.len() + right.len() + 1];
    for (i, &a) in left.iter().chain(&[1]).enumerate() {
        for (j, &b) in right.iter().chain(&[1]).enumerate() {
            product[i + j] ^= field.multiply(&[a], &[b])[0];
        }
    }
    product.pop();
    product
}

fn candidates(field: Field, degree: usize) -> impl Iterator<Item = Vec<u16>> {
    let mut state = degree as u64;
    let mut element = move || {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> (64 - field.m)) as u16
    };
    std::iter::repeat_with(move || (0..degree).map(|_| element()).collect())
}

#[test]
fn every_element_has_its_inverse() {
    for field in [12, 13].map(Field::new) {
        let elements = Vector::new((1..1 << field.m).collect());
        let products = field.multiply(&elements, &field.invert(&elements));
        assert!(products.iter().all(|&product| product == 1));
    }
}

#[test]
fn up_to_degree_three_irreducible_means_rootless() {
    let field = Field::new(12);
    let elements: Vec<_> = (0..1 << 12).collect();
    for degree in [2, 3] {
        let verdicts = candidates(field, degree).take(60).map(|coefficients| {
            let g = polynomial(field, &coefficients);
            assert_eq!(g.is_irreducible(), !g.evaluate(&elements).contains(&0));
            g.is_irreducible()
        });
        assert!((10..50).contains(&verdicts.filter(|&verdict| verdict).count()));
    }
}

/// None of these has a root. All but the square divide x^(q^12) - x, and the last only shows in a
/// common divisor.
#[test]
fn products_without_roots_are_found_out() {
    let field = Field::new(13);
    let irreducible = |degree, which| {
        let mut found = candidates(field, degree).filter(|c| polynomial(field, c).is_irreducible());
        found.nth(which).unwrap()
    };
    for factors in [
        vec![(6, 0), (6, 0)],
        vec![(6, 0), (6, 1)],
        vec![(4, 0), (3, 0), (3, 1), (2, 0)],
    ] {
        let factors = factors
            .iter()
            .map(|&(degree, which)| irreducible(degree, which));
        let g = factors.reduce(|a, b| product(field, &a, &b)).unwrap();
        assert!(g.len() == 12 && !polynomial(field, &g).is_irreducible());
    }
}

fn decap(name: &str, key: &[u8], ciphertext: &[u8]) -> Result<Job, InputError> {
    let input = Input::Decap {
        private_key: key.into(),
        ciphertext: ciphertext.to_vec(),
    };
    Job::new(find(name).unwrap(), input)
}

#[test]
fn a_reducible_polynomial_is_refused_and_unused_bits_are_ignored() {
    let (name, set) = ("mceliece348864f", &SETS[1]);
    let job = sample_jobs(find(name).unwrap(), Operation::Decap, 1, 0).remove(0);
    let Input::Decap {
        private_key,
        ciphertext,
    } = job.input()
    else {
        unreachable!()
    };
    let mut key = private_key.expose().to_vec();
    key[set.polynomial().start + 1] ^= 0x80;
    let same = decap(name, &key, ciphertext).unwrap();
    assert_eq!(same.run(), job.run());
    let packed = |job: &Job| kempool_abi::pack(&[job.encode()], 0, 1, 0).0;
    assert_eq!(packed(&same), packed(&job));

    key[set.polynomial()][..2].fill(0);
    let damaged = decap(name, &key, ciphertext).unwrap();
    assert_eq!(damaged.run().err(), damaged.check_keys().err());
    let message = damaged.prepare(None).unwrap_err().to_string();
    assert!(message.starts_with("private_key: its Goppa polynomial is not irreducible"));
}

#[test]
fn a_digest_is_only_taken_over_from_an_equal_key() {
    let algorithm = find("mceliece348864").unwrap();
    let jobs = [0, 0, 1].map(|byte| {
        let input = Input::Encap {
            public_key: vec![byte; algorithm.sizes.public_key].into(),
            randomness: vec![0; 32].into(),
        };
        Job::new(algorithm, input).unwrap()
    });
    for (job, byte) in jobs.iter().zip([0, 0, 1]) {
        job.prepare(Some(&jobs[0])).unwrap();
        let digest = Sha256::digest(vec![byte; algorithm.sizes.public_key]);
        assert_eq!(job.cached_key(), Some(&digest.into()));
    }
}

/// The self-test's key generation, whose first attempt fails.
fn keygen(set: &Set) -> Job {
    let algorithm = find(set.name).unwrap();
    let hardware = algorithm.hardware_for(Operation::Keygen).unwrap();
    let (seed, form) = (hardware.codec.self_test_seed().unwrap(), KeyForm::Usual);
    Job::new(algorithm, Input::Keygen { seed, form }).unwrap()
}

#[test]
fn a_cores_output_becomes_softwares_key_pair() {
    for (set, width) in SETS.iter().zip([4, 2, 1, 6, 7, 8, 3, 3, 5, 4]) {
        let job = keygen(set);
        let output = sample_keygen_output(&job, width);
        assert_eq!(output.len(), job.encode().output_bytes);
        let failures = u8::from(!set.is_semi_systematic());
        assert_eq!(output[..8], [width as u8, 0, 0, 0, failures, 0, 0, 0]);
        assert!(failures == 1 || output[12..16] != [0; 4], "no exchange");
        assert!(job.decode(&output).unwrap() == job.run().unwrap());
    }
}

/// This size has padding after its rows, its strips, g and s.
#[test]
fn a_wrong_bit_anywhere_is_refused_or_harmless() {
    let job = keygen(&SETS[7]);
    let (mut output, expected) = (sample_keygen_output(&job, 3), job.run().unwrap());
    let faults = [
        "",
        "pivots",
        "public key",
        "polynomial",
        "ordering",
        "delta",
        "and s",
    ];
    let mut start = 0;
    for (bytes, fault) in field_bytes(&SETS[7]).into_iter().zip(faults) {
        let (bits, mut refusals) = (8 * bytes.next_multiple_of(8), 0);
        let spaced = (0..bits).step_by((bits / 12) | 1);
        for bit in spaced.chain(8 * bytes - 5..8 * bytes).chain([bits - 1]) {
            output[start + bit / 8] ^= 1 << (bit % 8);
            match job.decode(&output) {
                Ok(pair) => assert!(pair == expected, "bit {bit} of the {fault}"),
                Err(BadOutput(reason)) => {
                    assert!(reason.contains(fault), "{reason}");
                    refusals += 1;
                }
            }
            output[start + bit / 8] ^= 1 << (bit % 8);
        }
        assert!(refusals >= 10);
        start += bits / 8;
    }
}

/// Some of the bit vectors, as a bit for each, that add up to zero.
fn dependency(vectors: Vec<Vec<u16>>) -> Vec<u16> {
    let (count, len) = (vectors.len(), vectors[0].len());
    let mut basis: Vec<(usize, u16, Vec<u16>)> = Vec::new();
    for (index, mut vector) in vectors.into_iter().enumerate() {
        vector.extend((0..count).map(|at| u16::from(at == index)));
        for (at, bit, other) in &basis {
            if vector[*at] & bit != 0 {
                vector.iter_mut().zip(other).for_each(|(a, b)| *a ^= b);
            }
        }
        match vector[..len].iter().position(|&it| it != 0) {
            Some(at) => basis.push((at, 1 << vector[at].ilog2(), vector)),
            None => return vector.split_off(len),
        }
    }
    panic!("the vectors are independent")
}

/// What an upset in one row of the matrix leaves after elimination. A check of the first row, or of
/// any others, would pass it.
#[test]
fn a_column_that_fits_every_row_but_one_is_refused() {
    for set in [&SETS[1], &SETS[7]] {
        let Ok(Output::Keygen {
            public_key,
            private_key,
        }) = keygen(set).run()
        else {
            unreachable!()
        };
        let (field, key) = (Field::new(set.m), private_key.expose());
        let g = Goppa::parse(field, &key[set.polynomial()]);
        let support = support(field, &key[set.control_bits()]);
        let images: Vec<_> = support.iter().map(|&it| field.reverse(it)).collect();
        let matches =
            |public_key: &[u8]| public_key_matches(set, &g, &images, public_key, &key[..32]);
        assert!(matches(&public_key));

        let left = &support[..set.rows()];
        let mut rows = vec![field.invert(&g.evaluate(left))];
        (1..set.t).for_each(|j| rows.push(field.multiply(&rows[j - 1], left)));
        for (upset, column) in [
            (1, 0),
            (4, 77),
            (set.t / 2, 1000),
            (set.t - 1, set.columns() - 1),
        ] {
            let others = |at: usize| {
                let others = rows.iter().enumerate().filter(|(j, _)| *j != upset);
                others.map(|(_, row)| row[at]).collect()
            };
            let damage = dependency((0..set.rows()).map(others).collect());
            let mut damaged = public_key.clone();
            for (row, bit) in damaged.chunks_mut(set.columns().div_ceil(8)).zip(damage) {
                row[column / 8] ^= (bit as u8) << (column % 8);
            }
            assert!(!matches(&damaged), "row {upset} of {}", set.name);
        }
    }
}

#[test]
fn the_right_number_of_wrong_pivots_is_refused() {
    let job = keygen(&SETS[1]);
    let mut output = sample_keygen_output(&job, 4);
    output[8..16].rotate_left(1);
    assert!(job.decode(&output).unwrap_err().0.contains("public key"));
}

#[test]
fn nonsense_and_other_seeds_keys_are_refused() {
    let job = keygen(&SETS[0]);
    let sound = sample_keygen_output(&job, 4);
    let refusal = |output: &[u8]| job.decode(output).unwrap_err().0;
    for byte in [0, 1, 255] {
        assert!(refusal(&vec![byte; sound.len()]).contains("header"));
    }
    for width in [1, 2, 3, 5, 6, 7, 8] {
        assert!(refusal(&[&[width], &sound[1..]].concat()).contains("public key"));
    }
    let other = sample_jobs(job.algorithm(), Operation::Keygen, 1, 0).remove(0);
    assert!(refusal(&sample_keygen_output(&other, 4)).contains("seed"));

    // Still a permutation, and in places beyond the code's length, where no other check looks.
    let end: usize = field_bytes(&SETS[0])[..5].iter().sum();
    let mut exchanged = sound.clone();
    exchanged[end - 4..end].rotate_left(2);
    assert!(refusal(&exchanged).contains("ordering"));
}
