use super::*;

const KEY: [u8; 16] = [7; 16];
/// Chosen so that tags wrap inside the batch.
const FIRST_TAG: u32 = u32::MAX;

fn jobs() -> [JobSpec<'static>; 3] {
    let job = |inputs, output_bytes| JobSpec {
        op: 3,
        variant: 2,
        inputs,
        output_bytes,
    };
    [
        job([Segment::Shared(&KEY), Segment::Own(b"abc")], 19),
        job([Segment::Shared(&KEY), Segment::Own(b"12345678")], 24),
        job([Segment::Own(&KEY), Segment::Own(&[])], 16),
    ]
}

fn descriptors(input: &[u8], layout: &Layout) -> Vec<Descriptor> {
    input.as_chunks().0[..layout.jobs()]
        .iter()
        .map(Descriptor::from_bytes)
        .collect()
}

/// What a shell with echoing cores would write.
fn echo(input: &[u8], layout: &Layout) -> Vec<u8> {
    let mut output = vec![0; layout.output_bytes()];
    let span = |offset: u32, words: u32| offset as usize * 8..(offset + words) as usize * 8;
    for (index, job) in descriptors(input, layout).into_iter().enumerate() {
        let (first, second) = (
            span(job.in0_offset, job.in0_words),
            span(job.in1_offset, job.in1_words),
        );
        let data = [&input[first], &input[second]].concat();
        output[span(job.out_offset, job.out_words)].copy_from_slice(&data);
        let completion = Completion {
            tag: match job.sum_input {
                0 => job.tag,
                _ => checksum(
                    job.tag ^ u32::from(job.op) ^ u32::from(job.variant) << 8,
                    &data,
                ),
            },
            status: Status::Ok as u8,
            core: index as u8 % 3,
            cycles: 100,
            checksum: checksum(job.tag, &data),
        };
        output[index * 16..][..16].copy_from_slice(&completion.to_bytes());
    }
    output
}

#[test]
fn outputs_come_back_without_padding() {
    let (input, layout) = pack(&jobs(), FIRST_TAG, 1, 0);
    let output = echo(&input, &layout);
    let finished = layout.parse(&output).unwrap();
    let outputs: Vec<_> = finished.iter().map(|job| job.output.unwrap()).collect();
    assert_eq!(
        outputs,
        [
            &[&KEY[..], b"abc"].concat(),
            &[&KEY[..], b"12345678"].concat(),
            &KEY[..]
        ]
    );
    assert_eq!(finished[2].cycles, 100);
}

#[test]
fn only_shared_segments_are_shared() {
    let (input, layout) = pack(&jobs(), FIRST_TAG, 1, 0);
    let table = descriptors(&input, &layout);
    assert_eq!(table[0].in0_offset, table[1].in0_offset);
    assert_ne!(table[0].in0_offset, table[2].in0_offset);
    let total = jobs()
        .iter()
        .fold(Footprint::default(), |sum, job| sum + job.footprint());
    assert_eq!(input.len(), total.input_bytes - KEY.len());
    assert_eq!(layout.output_bytes(), total.output_bytes);
}

#[test]
fn keys_with_the_same_checksum_are_not_taken_for_one() {
    let keys = [*b"plumless", *b"buckeroo"];
    assert_eq!(checksum(0, &keys[0]), checksum(0, &keys[1]));
    let job = |key| JobSpec {
        inputs: [Segment::Shared(key), Segment::Own(&[])],
        ..jobs()[0]
    };
    let (input, _) = pack(&[job(&keys[0]), job(&keys[1])], FIRST_TAG, 1, 0);
    assert!(input.ends_with(keys.as_flattened()));
}

#[test]
fn damaged_buffers_are_refused_with_the_cause() {
    let (input, layout) = pack(&jobs(), FIRST_TAG, 1, 0);
    let good = echo(&input, &layout);
    let error = |output: &[u8]| layout.parse(output).err();
    assert_eq!(
        error(&good[..8]),
        Some(ReplyError::Length {
            expected: good.len(),
            actual: 8
        })
    );
    assert_eq!(error(&vec![0; good.len()]), Some(ReplyError::Missing(0)));
    assert_eq!(
        error(&echo(&pack(&jobs(), 5, 1, 0).0, &layout)),
        Some(ReplyError::Tag(0))
    );
    let mut undefined = good.clone();
    undefined[16 + 4] = 200;
    assert_eq!(error(&undefined), Some(ReplyError::Status(1)));
}

#[test]
fn no_flipped_bit_yields_a_wrong_output() {
    let (input, layout) = pack(&jobs(), FIRST_TAG, 1, 0);
    let good = echo(&input, &layout);
    let expected = layout.parse(&good).unwrap();
    for bit in 0..good.len() * 8 {
        let mut damaged = good.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        match layout.parse(&damaged) {
            Ok(jobs) => {
                assert!(
                    bit / 8 < 3 * Completion::BYTES,
                    "output bit {bit} went unnoticed"
                );
                for (job, expected) in jobs.iter().zip(&expected) {
                    assert!(job.output.is_err() || job.output == expected.output);
                }
            }
            Err(error) => assert!(!matches!(error, ReplyError::Length { .. })),
        }
    }
}

#[test]
fn a_doubled_job_has_one_output_and_is_confirmed_only_by_two_cores() {
    let (_, single) = pack(&jobs(), FIRST_TAG, 1, 0);
    let (input, layout) = pack(&jobs(), FIRST_TAG, 1, 2);
    assert_eq!(layout.jobs(), 5);
    assert_eq!(
        layout.output_bytes(),
        single.output_bytes() + 2 * Completion::BYTES
    );
    let mut output = echo(&input, &layout);
    let confirmed = |output: &[u8]| -> Vec<_> {
        let finished = layout.parse(output).unwrap();
        finished.iter().map(|job| job.confirmed).collect()
    };
    assert_eq!(confirmed(&output), [true, true, false]);
    output.copy_within(..16, 16);
    assert_eq!(confirmed(&output), [false, true, false]);
}

#[test]
fn either_run_of_a_doubled_job_shows_up_the_other_whichever_writes_last() {
    let (input, layout) = pack(&jobs()[2..], 7, 1, 1);
    for (run, writes_last) in [(0, false), (0, true), (1, false), (1, true)] {
        let mut output = echo(&input, &layout);
        let mut wrong = KEY;
        wrong[3] ^= 4;
        output[16 * run + 12..][..4].copy_from_slice(&checksum(7, &wrong).to_le_bytes());
        output[32..].copy_from_slice(if writes_last { &wrong } else { &KEY });
        assert_eq!(
            layout.parse(&output).err(),
            Some(ReplyError::Disagreement(0))
        );
    }
    for run in 0..2 {
        let mut output = echo(&input, &layout);
        let failed = Completion {
            tag: 7,
            status: Status::Timeout as u8,
            ..Completion::default()
        };
        output[16 * run..][..16].copy_from_slice(&failed.to_bytes());
        assert_eq!(
            layout.parse(&output).unwrap()[0].output,
            Err(Status::Timeout)
        );
    }
}

#[test]
fn any_flipped_bit_of_a_doubled_jobs_input_shows() {
    let (input, layout) = pack(&jobs(), FIRST_TAG, 1, 3);
    for bit in 6 * Descriptor::BYTES * 8..input.len() * 8 {
        let mut damaged = input.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        let error = layout.parse(&echo(&damaged, &layout)).err();
        assert!(matches!(error, Some(ReplyError::Input(_))), "bit {bit}");
    }
}

#[test]
fn neighbours_with_one_cached_key_merge_up_to_the_width() {
    let (first, second) = ([1; 32], [2; 32]);
    let coins: Vec<_> = (0..4).map(|index| [index; 5]).collect();
    let keys = [&first, &first, &first, &second];
    let requests: Vec<_> = (coins.iter().zip(keys))
        .map(|(coins, digest)| JobSpec {
            op: 1,
            variant: 1,
            inputs: [Segment::Own(coins), Segment::Cached(digest, &KEY[..9])],
            output_bytes: 5,
        })
        .collect();
    assert_eq!(Footprint::of(&requests).key_bytes, usize::MAX);
    let requests = &requests[..3];
    assert_eq!(Footprint::of(requests).key_bytes, 16);

    let (mut input, layout) = pack(requests, FIRST_TAG, 2, 0);
    assert_eq!(input.len(), 2 * Descriptor::BYTES + 3 * 8);
    assert_eq!(layout.key, Some((&first, &KEY[..9])));

    // These cores echo the first segment alone.
    for record in &mut input.as_chunks_mut().0[..2] {
        let mut job = Descriptor::from_bytes(record);
        assert_eq!((job.in1_from_key, job.in1_offset, job.in1_words), (1, 0, 2));
        job.in1_words = 0;
        *record = job.to_bytes();
    }
    let output = echo(&input, &layout);
    let finished = layout.parse(&output).unwrap();
    for (index, (request, coins)) in finished.iter().zip(&coins).enumerate() {
        assert_eq!(
            (request.output, request.merged),
            (Ok(&coins[..]), index == 1)
        );
    }
    assert_eq!(finished.len(), 3);
}
