//! The compiled checksums under Valgrind, with the secrets marked.

use std::hint::black_box;

use kempool_memcheck::{assert_constant_time, assert_leaks, conceal};

use crate::{JobSpec, Segment, StoredKey, checksum, checksum::by_division, pack, public_checksum};

fn secret(length: usize) -> Vec<u8> {
    let mut bytes = vec![7; length];
    conceal(&mut bytes[..]);
    bytes
}

#[test]
#[ignore = "runs under Valgrind"]
fn every_checksum() {
    let key = StoredKey::new(secret(2400).into());
    for length in (1..300).chain([2400, 6492]) {
        let bytes = secret(length);
        black_box((checksum(1, &bytes), by_division(1, &bytes)));
        let job = JobSpec {
            op: 1,
            variant: 1,
            inputs: [Segment::Own(&bytes), Segment::Stored(&key)],
            output_bytes: 32,
        };
        black_box(pack(&[job], 0, 1, 1));
    }
}

#[test]
#[ignore = "runs under Valgrind"]
fn the_librarys_table() {
    black_box(public_checksum(1, &secret(8)));
}

#[test]
fn no_branch_or_address_depends_on_a_secret() {
    assert_constant_time("memcheck::every_checksum");
}

#[test]
fn memcheck_finds_the_librarys_table() {
    assert_leaks("memcheck::the_librarys_table");
}
