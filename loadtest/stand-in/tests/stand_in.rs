//! Stand-in boards keep their set speed, and answer through the server's own link.

use std::{sync::Arc, time::Duration};

use kempool_algorithms::{Operation, find, sample_jobs, self_test_jobs};
use kempool_board::run_once;
use kempool_pool::Backend;
use kempool_stand_in::{Answers, Rack, Speed, Timeline};
use tokio::time::Instant;

/// When each of three batches is back, in milliseconds, if all are sent at once.
fn returns(speed: Speed) -> [u128; 3] {
    let now = Instant::now();
    let mut timeline = Timeline::new(now);
    [(); 3].map(|()| {
        let trip = timeline.book(&speed, now, 100, [2000, 1000]);
        (trip.back - now + Duration::from_micros(1)).as_millis()
    })
}

#[test]
fn the_slowest_stage_sets_the_pace_and_the_others_overlap_it() {
    let base = Speed {
        clock: 1e6,
        cycles: 100,
        dma: 1e6,
        link: 1e6,
        latency: Duration::from_millis(5),
    };
    assert_eq!(returns(base), [18, 28, 38]);
    assert_eq!(returns(Speed { dma: 1e5, ..base }), [28, 48, 68]);
    assert_eq!(returns(Speed { link: 5e4, ..base }), [75, 115, 155]);
}

#[tokio::test]
async fn answers_are_intact_and_right_only_if_computed() {
    for answers in [Answers::Computed, Answers::Replayed] {
        let rack = Rack {
            boards: 1,
            speed: Speed::default(),
            answers,
            sockets: None,
            tls: None,
        };
        let address = rack.start().await.unwrap().remove(0);
        for name in ["ML-KEM-512", "ML-KEM-768", "ML-KEM-1024"] {
            let algorithm = find(name).unwrap();
            let expanded = sample_jobs(algorithm, Operation::Keygen, 1, 0);
            let jobs = self_test_jobs(algorithm).into_iter().chain(expanded);
            let jobs: Vec<_> = jobs.map(Arc::new).collect();
            let run = run_once(address.clone(), &jobs, Duration::from_secs(600), |_| ());
            let run = run.await.unwrap();
            assert_eq!(run.backend, Backend::Simulator);
            for (job, reply) in jobs.iter().zip(run.jobs) {
                let right = reply.output.unwrap() == job.run().unwrap();
                assert_eq!(right, answers == Answers::Computed);
            }
        }
    }
}
