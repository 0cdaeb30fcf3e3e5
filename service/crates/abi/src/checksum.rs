//! The shell's CRC-32, computed so that no address depends on the data.
//!
//! It covers private keys and shared secrets. The library uses tables on a processor without
//! instructions for a CRC, such as a PYNQ-Z2's, and for some lengths on the others.

use std::mem;

use zeroize::Zeroizing;

const DEGREE: usize = 32;
/// The powers below the degree in CRC-32's polynomial.
const POWERS: [usize; 14] = [0, 1, 2, 4, 5, 7, 8, 10, 11, 12, 16, 22, 23, 26];
/// The same as bits, with the lowest power in the highest bit.
const POLYNOMIAL: u32 = 0xEDB8_8320;

/// The CRC-32 of zlib and Ethernet, continued from `start`: `zlib.crc32(bytes, start)`. A job's
/// checksum starts from its tag. It is a function of secrets, so it must never be logged.
#[must_use]
pub fn checksum(start: u32, bytes: &[u8]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if bytes.len() >= 16
        && is_x86_feature_detected!("pclmulqdq")
        && is_x86_feature_detected!("sse4.1")
    {
        return public_checksum(start, bytes);
    }
    // From 1,536 bytes on, the library may join three streams through a table.
    #[cfg(target_arch = "aarch64")]
    if std::arch::is_aarch64_feature_detected!("crc") {
        return bytes.chunks(1024).fold(start, public_checksum);
    }
    by_division(start, bytes)
}

/// The same value by the fastest means, for data that is not secret.
#[must_use]
pub fn public_checksum(start: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(start);
    hasher.update(bytes);
    hasher.finalize()
}

/// The polynomial P(x) divides its own 32nd power, which is P(x³²). Long division by that works on
/// whole words, and leaves only the last 32 of them to be taken a bit at a time.
pub(crate) fn by_division(start: u32, bytes: &[u8]) -> u32 {
    let (words, tail) = bytes.as_chunks();
    if words.len() <= DEGREE {
        return !bytes.iter().fold(!start, absorb);
    }
    // The quotient has zeros on both sides, so that each word sees a full window of it.
    let mut quotient = Zeroizing::new(vec![0; DEGREE + words.len()]);
    let (mut first, mut crc) = (!start, 0);
    for (index, word) in words.iter().enumerate() {
        let window = &mut quotient[index..][..=DEGREE];
        let word = u32::from_le_bytes(*word) ^ mem::take(&mut first);
        let word = POWERS.iter().fold(word, |sum, &power| sum ^ window[power]);
        if index + DEGREE < words.len() {
            window[DEGREE] = word;
        } else {
            crc = word.to_le_bytes().iter().fold(crc, absorb);
        }
    }
    !tail.iter().fold(crc, absorb)
}

fn absorb(crc: u32, byte: &u8) -> u32 {
    let shift = |crc: u32, _| crc >> 1 ^ POLYNOMIAL & (crc & 1).wrapping_neg();
    (0..8).fold(crc ^ u32::from(*byte), shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_standard_crc_32() {
        assert_eq!(checksum(0, b"123456789"), 0xCBF4_3926);
    }

    #[test]
    fn every_length_agrees_with_the_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in (0..600).chain([1088, 2400, 70_001]) {
            let (start, mut bytes) = (random.u32(..), vec![0; length]);
            random.fill(&mut bytes);
            let expected = public_checksum(start, &bytes);
            assert_eq!(by_division(start, &bytes), expected, "{length} bytes");
            assert_eq!(checksum(start, &bytes), expected, "{length} bytes");
        }
    }
}
