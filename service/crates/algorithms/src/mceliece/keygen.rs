//! Key generation in the layout of `rtl/mceliece_keygen/family.toml`, and the server's share of it.

use kempool_abi::{JobSpec, Segment::Own, WORD_BYTES, mceliece_keygen::op};
use kempool_mceliece::{Library, Ordering, SEED_BYTES, SETS, Set};
use subtle::ConstantTimeEq;
use zeroize::zeroize_stack;

use super::{
    field::{Field, Vector},
    goppa::{Goppa, support},
    pivots::Pivots,
    verify::{Attempt, public_key_matches},
};
use crate::{Algorithm, BadOutput, Codec, Input, Job, Output, Secret};

/// 71% of attempts fail, so fewer than one seed in 2^125 has more failures than this.
const MAX_FAILURES: u32 = 255;
/// A failure takes under two thirds of a success, so this allows for 94: all but one job in 2^46.
const SPREAD: u32 = 64;
/// No core makes a strip wider than a word.
const MAX_STRIP_BYTES: usize = WORD_BYTES;
/// More than decoding uses.
const STACK_BYTES: usize = 32 << 10;

/// One size's, with and without `f`.
pub(super) struct KeygenCodec {
    set: &'static Set,
    /// The first byte of a seed, otherwise zero, whose first matrix is singular and second is not.
    /// With `f`, that first matrix needs its columns exchanged.
    one_restart: u8,
}

pub(super) static CODECS: [KeygenCodec; 5] = [
    KeygenCodec::new(&SETS[0], 1),
    KeygenCodec::new(&SETS[2], 0),
    KeygenCodec::new(&SETS[4], 25),
    KeygenCodec::new(&SETS[6], 5),
    KeygenCodec::new(&SETS[8], 1),
];

/// The sizes of the header, the pivots, the strips, g, the ordering, delta and s. Each is padded to
/// words.
pub(super) fn field_bytes(set: &Set) -> [usize; 7] {
    let pivots = if set.is_semi_systematic() { 8 } else { 0 };
    let (strips, ordering) = (set.public_key_bytes(), 2 << set.m);
    [
        8,
        pivots,
        strips,
        2 * set.t,
        ordering,
        SEED_BYTES,
        set.n / 8,
    ]
}

fn padded(bytes: usize) -> usize {
    bytes.next_multiple_of(WORD_BYTES)
}

fn seed(job: &Job) -> &[u8] {
    match job.input() {
        Input::Keygen { seed, .. } => seed.expose(),
        _ => unreachable!("this family only generates keys"),
    }
}

impl Codec for KeygenCodec {
    fn encode<'a>(&self, job: &'a Job, variant: u8) -> JobSpec<'a> {
        JobSpec {
            op: self.mode(job.algorithm()),
            variant,
            inputs: [Own(seed(job)), Own(&[])],
            output_bytes: field_bytes(self.set_of(job.algorithm()))
                .into_iter()
                .map(padded)
                .sum(),
        }
    }

    fn decode(&self, job: &Job, output: &[u8]) -> Result<Output, BadOutput> {
        let pair = Self::key_pair(self.set_of(job.algorithm()), seed(job), output);
        zeroize_stack::<STACK_BYTES>();
        pair
    }

    fn mode(&self, algorithm: &Algorithm) -> u8 {
        match self.set_of(algorithm).is_semi_systematic() {
            true => op::KEYGEN_F,
            false => op::KEYGEN,
        }
    }

    fn checks_output(&self) -> bool {
        true
    }

    fn is_long(&self) -> bool {
        true
    }

    fn spread(&self) -> u32 {
        SPREAD
    }

    fn self_test_seed(&self) -> Option<Secret> {
        let mut seed = vec![0; SEED_BYTES];
        seed[0] = self.one_restart;
        Some(seed.into())
    }
}

impl KeygenCodec {
    const fn new(set: &'static Set, one_restart: u8) -> Self {
        Self { set, one_restart }
    }

    fn set_of(&self, algorithm: &Algorithm) -> &'static Set {
        match algorithm.name == self.set.name {
            true => self.set,
            false => self.set.semi_systematic(),
        }
    }

    /// Each check makes only its verdict public, and a sound board passes them all.
    #[inline(never)]
    fn key_pair(set: &'static Set, seed: &[u8], mut output: &[u8]) -> Result<Output, BadOutput> {
        let field = Field::new(set.m);
        let [header, pivots, strips, g, images, delta, s] = field_bytes(set).map(|bytes| {
            let field;
            (field, output) = output.split_at(padded(bytes));
            &field[..bytes]
        });
        let require = |sound: bool, fault| sound.then_some(()).ok_or(BadOutput(fault));

        let numbers = header.as_chunks().0;
        let [width, failures] = [numbers[0], numbers[1]].map(u32::from_le_bytes);
        require(
            (1..=MAX_STRIP_BYTES).contains(&(width as usize)) && failures <= MAX_FAILURES,
            "its header is impossible",
        )?;
        let attempt = (0..failures).fold(Attempt::new(set, seed), |failed, _| failed.next());
        require(
            (delta.ct_eq(attempt.delta()) & s.ct_eq(attempt.s())).into(),
            "delta and s do not follow from the seed",
        )?;

        let images = images.as_chunks().0.iter();
        let mut images = Vector::new(images.map(|&pair| u16::from_le_bytes(pair)).collect());
        let mut ordering = Ordering::new(&images)
            .filter(|ordering| attempt.is_sorted_by(ordering))
            .ok_or(BadOutput(
                "the field's ordering does not follow from the seed",
            ))?;

        let mut recorded = Pivots::SYSTEMATIC;
        if set.is_semi_systematic() {
            recorded = Pivots::parse(pivots).ok_or(BadOutput("it has not named 32 pivots"))?;
            recorded.gather(set, &mut images);
            ordering = Ordering::new(&images).expect("exchanges leave a permutation");
        }

        let goppa = Goppa::parse(field, g);
        require(
            goppa.has_root(&Goppa::extension(field, set.t), &attempt.beta()),
            "the Goppa polynomial does not follow from the seed",
        )?;

        let public_key = rows_from_strips(set, strips, width as usize);
        require(
            public_key_matches(set, &goppa, &images, &public_key, delta),
            "the public key does not belong to the private key",
        )?;

        // Sized once: growing would leave copies behind.
        let mut private_key = Vec::with_capacity(set.private_key_bytes());
        private_key.extend(delta);
        private_key.extend(recorded.to_bytes());
        private_key.extend(goppa.coefficients.iter().flat_map(|g| g.to_le_bytes()));
        private_key.extend(ordering.control_bits().iter());
        private_key.extend(s);
        Ok(Output::Keygen {
            public_key,
            private_key: private_key.into(),
        })
    }
}

fn rows_from_strips(set: &Set, strips: &[u8], width: usize) -> Vec<u8> {
    /// A constant width makes each copy an instruction or two, and not a call.
    fn join<const WIDTH: usize>(strips: &[u8], rows: usize) -> Vec<u8> {
        let row_bytes = strips.len() / rows;
        let (whole, last) = strips.split_at(row_bytes / WIDTH * WIDTH * rows);
        let whole = whole.as_chunks::<WIDTH>().0;
        let mut key = vec![0; strips.len()];
        for (index, row) in key.chunks_exact_mut(row_bytes).enumerate() {
            let (pieces, rest) = row.as_chunks_mut();
            for (piece, strip) in pieces.iter_mut().zip(whole.chunks_exact(rows)) {
                *piece = strip[index];
            }
            rest.copy_from_slice(&last[index * rest.len()..][..rest.len()]);
        }
        key
    }
    let joins: [_; MAX_STRIP_BYTES] = [
        join::<1>, join::<2>, join::<3>, join::<4>, join::<5>, join::<6>, join::<7>, join::<8>,
    ];
    joins[width - 1](strips, set.rows())
}

/// What a core with strips of `width` bytes would write for this job, worked back from software's
/// key pair. It lets tests and benchmarks decode without a board.
pub fn sample_keygen_output(job: &Job, width: usize) -> Vec<u8> {
    let named = |set: &&Set| set.name == job.algorithm().name;
    let set = SETS.iter().find(named).expect("a core makes such keys");
    let (public_key, key) = Library::best().keygen(set, seed(job));
    let (mut attempt, mut failures) = (Attempt::new(set, seed(job)), 0);
    while attempt.delta() != &key[..SEED_BYTES] {
        (attempt, failures) = (attempt.next(), failures + 1);
    }

    let header = [width as u32, failures].map(u32::to_le_bytes);
    let (mut strips, row_bytes) = (Vec::new(), set.columns().div_ceil(8));
    for at in (0..row_bytes).step_by(width) {
        for row in public_key.chunks(row_bytes) {
            strips.extend(&row[at..row_bytes.min(at + width)]);
        }
    }
    let field = Field::new(set.m);
    let mut support = support(field, &key[set.control_bits()]);
    let pivots = &key[SEED_BYTES..set.polynomial().start];
    let parsed = Pivots::parse(pivots).expect("software's key is sound");
    parsed.scatter(set, &mut support);
    let pivots = &pivots[..field_bytes(set)[1]];
    let images = support.iter().map(|&alpha| field.reverse(alpha));
    let images: Vec<_> = images.flat_map(u16::to_le_bytes).collect();

    let (g, delta, s) = (&key[set.polynomial()], attempt.delta(), attempt.s());
    let mut output = Vec::new();
    for field in [header.as_flattened(), pivots, &strips, g, &images, delta, s] {
        output.extend(field);
        output.resize(padded(output.len()), 0);
    }
    output
}
