use std::{
    collections::{HashMap, hash_map::Entry},
    fmt,
    ops::Add,
    ptr,
};

use crc32fast::Hasher;
use zeroize::Zeroizing;

use crate::{
    Completion, Descriptor, KeyDigest, Layout, MAX_WORDS, StoredKey, WORD_BYTES, checksum,
    layout::{Outputs, padded},
    public_checksum,
};

/// One of a job's two inputs. It is padded with zeros to a whole number of words.
#[derive(Clone, Copy)]
pub enum Segment<'a> {
    /// Copied for this job alone, and never compared, so it may be a secret.
    Own(&'a [u8]),
    /// A private key: jobs that borrow the same one get one copy.
    Stored(&'a StoredKey),
    /// A public key: jobs that bring the same bytes get one copy.
    Shared(&'a [u8]),
    /// A public key in the board's cache, as the second segment. Neighbours that differ only in
    /// their first segments can merge into one job, which reads those segments joined and writes
    /// the outputs joined.
    Cached(&'a KeyDigest, &'a [u8]),
}

impl Segment<'_> {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Own(bytes) | Self::Shared(bytes) | Self::Cached(_, bytes) => bytes,
            Self::Stored(key) => key.expose(),
        }
    }
}

/// A job in its family's terms.
#[derive(Clone, Copy)]
pub struct JobSpec<'a> {
    /// The family's operation code.
    pub op: u8,
    /// The family's variant code.
    pub variant: u8,
    /// What the core reads, in order.
    pub inputs: [Segment<'a>; 2],
    /// How much the core writes.
    pub output_bytes: usize,
}

impl<'a> JobSpec<'a> {
    /// The room that this job takes in a batch if it shares nothing.
    pub fn footprint(&self) -> Footprint {
        let inputs: usize = self
            .inputs
            .iter()
            .map(|input| padded(input.bytes().len()))
            .sum();
        let key_bytes = self.cached().map_or(0, |(_, key)| padded(key.len()));
        Footprint {
            jobs: 1,
            input_bytes: Descriptor::BYTES + inputs - key_bytes,
            output_bytes: Completion::BYTES + padded(self.output_bytes),
            key_bytes,
            key: self.cached().map(|(digest, _)| *digest),
        }
    }

    fn cached(&self) -> Option<(&'a KeyDigest, &'a [u8])> {
        match self.inputs[1] {
            Segment::Cached(digest, key) => Some((digest, key)),
            _ => None,
        }
    }

    fn merges_with(&self, other: &Self) -> bool {
        let kind = |job: &Self| Some((job.cached()?.0, job.op, job.variant));
        kind(self).is_some() && kind(self) == kind(other)
    }
}

/// The size of a batch, or a limit on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// The number of jobs.
    pub jobs: usize,
    /// The input buffer, descriptors included.
    pub input_bytes: usize,
    /// The output buffer, completions included.
    pub output_bytes: usize,
    /// The key in the board's cache. A batch has one at most, so two count as endless.
    pub key_bytes: usize,
    /// Which key that is. A limit names none.
    pub key: Option<KeyDigest>,
}

impl Footprint {
    /// The most room that these jobs take as one batch.
    pub fn of(jobs: &[JobSpec<'_>]) -> Self {
        let sizes = jobs.iter().map(JobSpec::footprint);
        sizes.fold(Self::default(), Add::add)
    }

    /// Whether a batch of this size is within `limit`, and within what the shell can address.
    pub fn fits(&self, limit: &Self) -> bool {
        let most = MAX_WORDS * WORD_BYTES;
        self.jobs <= limit.jobs
            && self.input_bytes <= limit.input_bytes.min(most)
            && self.output_bytes <= limit.output_bytes.min(most)
            && self.key_bytes <= limit.key_bytes
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (jobs, input, output) = (self.jobs, self.input_bytes, self.output_bytes);
        write!(f, "{jobs} jobs, {input} bytes in, {output} out and ")?;
        match self.key_bytes {
            usize::MAX => f.write_str("several cached keys"),
            bytes => write!(f, "one cached key of {bytes}"),
        }
    }
}

impl Add for Footprint {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            jobs: self.jobs + other.jobs,
            input_bytes: self.input_bytes + other.input_bytes,
            output_bytes: self.output_bytes + other.output_bytes,
            key_bytes: match (&self.key, &other.key) {
                (Some(ours), Some(theirs)) if ours != theirs => usize::MAX,
                _ => self.key_bytes.max(other.key_bytes),
            },
            key: self.key.or(other.key),
        }
    }
}

fn words(bytes: usize) -> u32 {
    u32::try_from(bytes.div_ceil(WORD_BYTES)).expect("the batch's footprint fits")
}

/// Builds a batch's input buffer, and the layout with which to parse its output. Tags count up
/// from `first_tag`, and up to `width` requests merge into one job.
///
/// The jobs of the first `doubled` requests get two like descriptors each, which ask for the
/// input's checksum. Two cores then write the same output to the same place. The caller has checked
/// with [`Footprint::fits`] that the batch fits, those descriptors and their completions included.
pub fn pack<'a>(
    requests: &[JobSpec<'a>],
    first_tag: u32,
    width: usize,
    doubled: usize,
) -> (Zeroizing<Vec<u8>>, Layout<'a>) {
    let mut jobs = Vec::with_capacity(requests.len());
    for (part, runs) in [(&requests[..doubled], 2), (&requests[doubled..], 1)] {
        let merged = part.chunk_by(JobSpec::merges_with);
        jobs.extend(merged.flat_map(|it| it.chunks(width)).map(|it| (it, runs)));
    }
    let records: usize = jobs.iter().map(|(_, runs)| runs).sum();
    // Sized once: growing would leave copies of secrets behind.
    let most = Footprint::of(requests).input_bytes + doubled * Descriptor::BYTES;
    let mut input = Zeroizing::new(Vec::with_capacity(most));
    input.resize(records * Descriptor::BYTES, 0);
    let mut record = 0;
    let (mut shared, mut stored) = (HashMap::new(), HashMap::new());
    let mut layout = Layout {
        first_tag,
        outputs: Vec::with_capacity(jobs.len()),
        output_bytes: records * Completion::BYTES,
        key: None,
    };

    for (index, (merged, runs)) in (0..).zip(jobs) {
        let job = &merged[0];
        let mut place = |segment| match segment {
            Segment::Own(bytes) => append(&mut input, bytes),
            Segment::Stored(key) => *(stored.entry(ptr::from_ref(key)))
                .or_insert_with(|| append(&mut input, key.expose())),
            // A checksum is far quicker than a keyed hash, and a collision costs only a copy.
            Segment::Shared(bytes) => match shared.entry(public_checksum(0, bytes)) {
                Entry::Vacant(entry) => entry.insert((bytes, append(&mut input, bytes))).1,
                Entry::Occupied(first) if first.get().0 == bytes => first.get().1,
                Entry::Occupied(_) => append(&mut input, bytes),
            },
            // It is the whole of the key buffer.
            Segment::Cached(..) => 0,
        };
        let in0_offset = place(job.inputs[0]);
        for request in &merged[1..] {
            place(Segment::Own(request.inputs[0].bytes()));
        }
        let tag = first_tag.wrapping_add(index);
        let outputs = Outputs {
            input_checksum: (runs > 1).then(|| input_checksum(tag, merged)),
            start: layout.output_bytes,
            each: job.output_bytes,
            requests: merged.len(),
        };
        let descriptor = Descriptor {
            tag,
            op: job.op,
            variant: job.variant,
            in1_from_key: job.cached().is_some().into(),
            sum_input: (runs > 1).into(),
            in0_offset,
            in0_words: words(merged.len() * padded(job.inputs[0].bytes().len())),
            in1_offset: place(job.inputs[1]),
            in1_words: words(job.inputs[1].bytes().len()),
            out_offset: words(outputs.start),
            out_words: words(outputs.range().len()),
        };
        input.as_chunks_mut().0[record..][..runs].fill(descriptor.to_bytes());
        record += runs;
        layout.output_bytes = outputs.range().end;
        layout.outputs.push(outputs);
        layout.key = layout.key.or(job.cached());
    }
    (input, layout)
}

/// What the shell makes of the words that a core reads for these merged requests.
fn input_checksum(tag: u32, merged: &[JobSpec<'_>]) -> u32 {
    let job = &merged[0];
    let start = tag ^ u32::from_le_bytes([job.op, job.variant, 0, 0]);
    let firsts = merged.iter().map(|request| &request.inputs[0]);
    firsts.chain([&job.inputs[1]]).fold(start, |sum, segment| {
        let bytes = segment.bytes();
        let sum = match segment {
            Segment::Stored(key) => {
                let mut hasher = Hasher::new_with_initial(sum);
                hasher.combine(&Hasher::new_with_initial_len(
                    *key.checksum,
                    bytes.len() as u64,
                ));
                hasher.finalize()
            }
            _ => checksum(sum, bytes),
        };
        checksum(sum, &[0; WORD_BYTES][..padded(bytes.len()) - bytes.len()])
    })
}

/// Adds a segment to the buffer and returns its offset in words.
fn append(buffer: &mut Vec<u8>, bytes: &[u8]) -> u32 {
    let offset = words(buffer.len());
    buffer.extend_from_slice(bytes);
    buffer.resize(padded(buffer.len()), 0);
    offset
}
