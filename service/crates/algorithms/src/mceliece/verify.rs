//! Checks of a board's key pair that cost a small part of making it. No branch or address depends
//! on a secret.

use kempool_mceliece::{Ordering, SEED_BYTES, Set};
use shake::{ExtendableOutput, Shake256, Update, XofReader};
use zeroize::Zeroizing;

use super::{
    field::{Field, Vector},
    goppa::Goppa,
    software::badly_padded,
};

/// What key generation hashes before a seed.
const DOMAIN: u8 = 64;
/// What the check of a public key hashes before delta.
const CHECK_DOMAIN: &[u8] = b"kempool: the check of a public key";
/// How many sums of rows are checked: as many elements as fit in a `u64`.
const CHECKS: usize = 4;

/// The bytes that one attempt at a key pair starts from.
pub(super) struct Attempt {
    set: &'static Set,
    /// Delta, then its expansion: s, a 32-bit number for each element, β and the next delta.
    bytes: Zeroizing<Vec<u8>>,
}

impl Attempt {
    pub(super) fn new(set: &'static Set, delta: &[u8]) -> Self {
        let expansion = set.n / 8 + (4 << set.m) + 2 * set.t + SEED_BYTES;
        let mut bytes = Zeroizing::new(vec![0; SEED_BYTES + expansion]);
        bytes[expansion..].copy_from_slice(delta);
        Self { set, bytes }.next()
    }

    /// The attempt that follows if this one fails.
    pub(super) fn next(mut self) -> Self {
        let next_delta = self.bytes.len() - SEED_BYTES;
        self.bytes.copy_within(next_delta.., 0);
        let (delta, expansion) = self.bytes.split_at_mut(SEED_BYTES);
        let hash = Shake256::default().chain([DOMAIN]).chain(delta);
        hash.finalize_xof_into(expansion);
        self
    }

    pub(super) fn delta(&self) -> &[u8] {
        &self.bytes[..SEED_BYTES]
    }

    pub(super) fn s(&self) -> &[u8] {
        &self.bytes[SEED_BYTES..][..self.set.n / 8]
    }

    /// The element whose minimal polynomial is g.
    pub(super) fn beta(&self) -> Vector {
        let end = self.bytes.len() - SEED_BYTES;
        let bytes = &self.bytes[end - 2 * self.set.t..end];
        Goppa::parse(Field::new(self.set.m), bytes).coefficients
    }

    /// Whether the ordering puts the elements' numbers in strictly rising order.
    pub(super) fn is_sorted_by(&self, ordering: &Ordering) -> bool {
        let numbers = &self.bytes[SEED_BYTES + self.set.n / 8..][..4 << self.set.m];
        let [low, high] = [0, 2].map(|at| {
            let numbers = numbers.as_chunks::<4>().0.iter();
            let halves = numbers.map(|bytes| u16::from_le_bytes([bytes[at], bytes[at + 1]]));
            ordering.select(&Vector::new(halves.collect()))
        });
        let number = |x: usize| i64::from(high[x]) << 16 | i64::from(low[x]);
        (1..low.len()).fold(0, |signs, x| signs | (number(x) - number(x - 1) - 1)) >= 0
    }
}

/// Whether the public key T is that of the code with this g and this ordering.
///
/// The parity-check matrix is (A | A T), and its row j holds α^j / g(α). No fixed rows would do
/// for a check: after an upset in one row, elimination gives a T that still fits all the others.
/// So we check sums of all rows, with weights that come from `delta`. Each misses any given damage
/// with a chance of at most 2 / 2^m, and all four do with one of at most 2^-44.
pub(super) fn public_key_matches(
    set: &Set,
    g: &Goppa,
    images: &[u16],
    key: &[u8],
    delta: &[u8],
) -> bool {
    let sums = row_sums(set, g, images, delta);
    let (left, right) = sums.split_at(set.rows());
    let row_bytes = set.columns().div_ceil(8);

    // Eight bytes of each row at a time. A bucket adds up the left elements of the rows in which a
    // byte of T, which is public, has one value.
    let (mut buckets, mut faults) = (Zeroizing::new(vec![[0_u64; 256]; 8]), 0);
    for (at, right) in (0..).step_by(8).zip(right.chunks(64)) {
        buckets.fill([0; 256]);
        for (row, element) in key.chunks_exact(row_bytes).zip(left) {
            for (buckets, &byte) in buckets.iter_mut().zip(&row[at..]) {
                buckets[usize::from(byte)] ^= element;
            }
        }
        for (buckets, right) in buckets.iter_mut().zip(right.chunks(8)) {
            for bit in (0..8).rev() {
                let (clear, set) = buckets[..2 << bit].split_at_mut(1 << bit);
                let column = set.iter().fold(0, |sum, bucket| sum ^ bucket);
                faults |= column ^ right.get(bit).unwrap_or(&0);
                (clear.iter_mut().zip(set)).for_each(|(clear, set)| *clear ^= *set);
            }
        }
    }
    faults == 0 && badly_padded(key, set.columns()).is_none()
}

/// For each column, [`CHECKS`] values p(α) / g(α) side by side.
///
/// Each p is u(x) v(x^s), where u has s coefficients and v has t / s. That gives every row a weight
/// of its own, for about 2√t steps of Horner's rule.
fn row_sums(set: &Set, g: &Goppa, images: &[u16], delta: &[u8]) -> Zeroizing<Vec<u64>> {
    let field = Field::new(set.m);
    let support = images[..set.n].iter().map(|&image| field.reverse(image));
    let support = Vector::new(support.collect());
    let first_row = field.invert(&g.evaluate(&support));
    let s = (1..=set.t.isqrt())
        .rfind(|s| set.t.is_multiple_of(*s))
        .unwrap_or(1);
    let powers = (1..s).fold(support.clone(), |power, _| field.multiply(&power, &support));

    let mut random = Shake256::default()
        .chain(CHECK_DOMAIN)
        .chain(delta)
        .finalize_xof();
    let mut random_monic = |coefficients: usize, points: &[u16]| {
        let mut bytes = Zeroizing::new(vec![0; 2 * (coefficients - 1)]);
        random.read(&mut bytes);
        Goppa::parse(field, &bytes).evaluate(points)
    };
    let mut sums = Zeroizing::new(vec![0; set.n]);
    for _ in 0..CHECKS {
        let p = field.multiply(
            &random_monic(s, &support),
            &random_monic(set.t / s, &powers),
        );
        for (sum, &element) in sums.iter_mut().zip(field.multiply(&p, &first_row).iter()) {
            *sum = *sum << u16::BITS | u64::from(element);
        }
    }
    sums
}
