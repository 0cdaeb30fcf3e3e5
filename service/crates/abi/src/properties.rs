//! What must hold for any reply at all. The seeded tests and the fuzzer both assert it.

use crate::{Completion, Descriptor, JobSpec, Segment, Status, WORD_BYTES, checksum, pack};

const SHAPE_BYTES: usize = 8;
const KEY: [u8; 32] = [7; 32];

/// Lets `data` choose a batch, then damage an honest board's reply to it. Gives whether the parser
/// took that reply.
///
/// # Panics
///
/// If the parser does, if it refuses an honest reply, or if it gives an output that is not at its
/// own place or does not match its job's tag and checksum.
#[doc(hidden)]
pub fn check(data: &[u8]) -> bool {
    let Some((&[width, tag, ref shape @ ..], damage)) = data.split_first_chunk::<SHAPE_BYTES>()
    else {
        return false;
    };
    let (width, first_tag) = (usize::from(width % 4) + 1, u32::MAX - u32::from(tag % 8));
    let requests: Vec<_> = (shape.iter().filter(|&&byte| byte < 224))
        .map(|&byte| {
            let (key, output_bytes) = match byte % 2 {
                0 => (Segment::Cached(&KEY, &KEY), 13),
                _ => (Segment::Own(&[]), usize::from(byte / 4)),
            };
            JobSpec {
                op: 1,
                variant: 1,
                inputs: [Segment::Own(&KEY), key],
                output_bytes,
            }
        })
        .collect();
    let runs = 1 + usize::from(tag >= 128);
    let (input, layout) = pack(&requests, first_tag, width, (runs - 1) * requests.len());
    let jobs = input.as_chunks().0[..layout.jobs()].iter();
    let jobs: Vec<_> = jobs.map(Descriptor::from_bytes).collect();
    let span = |job: &Descriptor| {
        job.out_offset as usize * WORD_BYTES..(job.out_offset + job.out_words) as usize * WORD_BYTES
    };
    // Every segment that is not empty is the key, once for each request.
    let tag_of = |job: &Descriptor| {
        let keys = (job.in0_words + job.in1_words) as usize * WORD_BYTES / KEY.len();
        match job.sum_input {
            0 => job.tag,
            _ => checksum(job.tag ^ 0x101, &KEY.repeat(keys)),
        }
    };

    let mut reply: Vec<_> = (0..layout.output_bytes()).map(|at| at as u8).collect();
    for (index, job) in jobs.iter().enumerate() {
        let completion = Completion {
            tag: tag_of(job),
            status: Status::Ok as u8,
            core: 0,
            cycles: 1,
            checksum: checksum(job.tag, &reply[span(job)]),
        };
        reply.as_chunks_mut().0[index] = completion.to_bytes();
    }
    let honest = layout.parse(&reply).expect("an honest reply is taken");
    assert!(honest.iter().all(|request| request.output.is_ok()));

    for &[high, low, mask] in damage.as_chunks().0 {
        let at = usize::from(u16::from_be_bytes([high, low]));
        match (mask, reply.len()) {
            (0, length) => reply.resize(at % (length + 16), 0),
            (_, 0) => {}
            (_, length) => reply[at % length] ^= mask,
        }
    }
    let Ok(finished) = layout.parse(&reply) else {
        return false;
    };
    assert_eq!(reply.len(), layout.output_bytes());
    assert_eq!(finished.len(), requests.len());
    let (mut places, mut job, mut at) = (
        jobs.iter()
            .step_by(runs)
            .zip(reply.as_chunks().0.chunks(runs)),
        None,
        0,
    );
    for (result, request) in finished.iter().zip(&requests) {
        if !result.merged {
            job = places.next();
            at = job.map_or(0, |(job, _)| span(job).start);
        }
        let (job, records) = job.expect("every request has a job");
        let completions: Vec<_> = records.iter().map(Completion::from_bytes).collect();
        assert_eq!(completions[0].cycles, result.cycles);
        assert_eq!(
            result.confirmed,
            completions[0].core != completions[runs - 1].core
        );
        match result.output {
            Ok(output) => {
                for completion in completions {
                    assert_eq!(
                        (completion.tag, completion.status),
                        (tag_of(job), Status::Ok as u8)
                    );
                    assert_eq!(completion.checksum, checksum(job.tag, &reply[span(job)]));
                }
                assert_eq!(output, &reply[at..at + request.output_bytes]);
            }
            Err(status) => {
                let failed = |it: &Completion| (it.tag, it.status) == (job.tag, status as u8);
                assert!(completions.iter().any(failed));
                assert!(!matches!(status, Status::Ok | Status::Pending));
            }
        }
        at += request.output_bytes.next_multiple_of(WORD_BYTES);
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_damage_to_random_batches_keeps_the_properties() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut taken = 0;
        for _ in 0..5000 {
            let mut data = vec![0; SHAPE_BYTES + 3 * random.usize(1..4)];
            random.fill(&mut data);
            taken += usize::from(check(&data));
        }
        // Some damage hits only a cycle count, so both outcomes must have been met.
        assert!((100..2500).contains(&taken), "{taken}");
    }
}
