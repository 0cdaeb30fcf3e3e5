use std::future::poll_fn;

use super::*;

fn starting_board() -> Mock {
    let board = Mock::new(ms(1));
    board.start("loading");
    board
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_refuses_at_once_and_shuts_out_nothing_else() {
    for (items, bytes) in [(3, 1 << 20), (100, 3 * 832), (100, 4 * 832 - 1)] {
        let mut settings = settings();
        (settings.limits.queue_items, settings.limits.queue_bytes) = (items, bytes);
        let board = starting_board();
        let (pool, start) = (pool_of(&settings, &[&board]), Instant::now());
        let owner = Owner::unique();
        let waiting = submit_as(&pool, owner, encaps(3), Placement::Hardware, MINUTE);
        let surplus = submit_as(&pool, owner, encaps(1), Placement::Hardware, MINUTE);
        assert_eq!(routes(surplus).await, [Err(Failure::QueueFull)]);
        assert_eq!(start.elapsed(), Duration::ZERO);
        assert_eq!(
            metric(&pool, "kempool_queue_items", &["ML-KEM-512", "encap"]),
            3.0
        );

        assert!(route(&pool, Placement::Default).await.is_ok());
        let keygen = sample_jobs(&ALGORITHMS[0], Operation::Keygen, 1, 0);
        let other_lane = submit_jobs(&pool, keygen, Placement::Hardware, MINUTE);
        board.revive();
        assert!(in_order(other_lane).await[0].is_ok());
        assert_eq!(routes(waiting).await, [ON_BOARD; 3]);
        assert_eq!(route(&pool, Placement::Hardware).await, ON_BOARD);
    }
}

/// Streams are held back by this figure, and a key generation's bulk is all in its answer.
#[tokio::test(start_paused = true)]
async fn a_caller_is_charged_for_inputs_and_answers_until_it_collects_them() {
    let pool = pool_of(&settings(), &[]);
    let jobs = sample_jobs(&ALGORITHMS[0], Operation::Keygen, 2, 0);
    let each = jobs[0].input_bytes() + jobs[0].output_bytes();
    let mut caller = submit_jobs(&pool, jobs, Placement::Hardware, MINUTE);
    assert_eq!(caller.outstanding_bytes(), 2 * each);
    poll_fn(|context| caller.poll_outcomes(context, 2)).await;
    assert_eq!(caller.outstanding_bytes(), 0);
}

#[tokio::test(start_paused = true)]
async fn cancelled_and_expired_work_leaves_the_queue_and_is_never_run() {
    let board = Mock::new(ms(1));
    let pool = ready_pool(&[&board]).await;
    board.set_job_time(ms(100));
    let mut ahead = Vec::new();
    for _ in 0..2 {
        ahead.push(submit(&pool, 10, Placement::Hardware));
        sleep(ms(1)).await;
    }
    let start = Instant::now();
    drop(submit(&pool, 5, Placement::Hardware));
    let expiring = submit_jobs(&pool, encaps(2), Placement::Hardware, ms(300));
    assert_eq!(
        routes(expiring).await,
        [const { Err(Failure::Deadline) }; 2]
    );
    assert!((ms(300)..=ms(305)).contains(&start.elapsed()));
    assert_eq!(metric(&pool, "kempool_queue_items", &[]), 20.0);
    assert_eq!(
        metric(&pool, "kempool_operations_total", &["none", "cancelled"]),
        5.0
    );
    assert_eq!(
        metric(&pool, "kempool_operations_total", &["none", "deadline"]),
        2.0
    );
    for caller in ahead {
        routes(caller).await;
    }
    assert_eq!(board.take_batches().iter().sum::<usize>(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_holds_while_the_job_is_on_a_board() {
    let pool = ready_pool(&[&Mock::new(ms(100))]).await;
    let start = Instant::now();
    let hasty = submit_jobs(&pool, encaps(1), Placement::Hardware, ms(50));
    let patient = submit(&pool, 2, Placement::Hardware);
    assert_eq!(routes(hasty).await, [Err(Failure::Deadline)]);
    assert_eq!(start.elapsed(), ms(50));
    assert_eq!(routes(patient).await, [ON_BOARD; 2]);
}

#[tokio::test(start_paused = true)]
async fn work_that_arrives_late_is_not_run() {
    let pool = pool_of(&settings(), &[]);
    let late = submit_jobs(&pool, encaps(1), Placement::Software, Duration::ZERO);
    assert_eq!(routes(late).await, [Err(Failure::Deadline)]);
    assert_eq!(metric(&pool, "kempool_batch_size", &[]), 0.0);
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_refused_whole_only_if_its_owner_has_crowded_all_of_its_queues() {
    let mut settings = settings();
    settings.limits.queue_items = 8;
    let pool = pool_of(&settings, &[&starting_board()]);
    let [greedy, modest] = [(); 2].map(|()| Owner::unique());
    let sort = |operation, count| ((&ALGORITHMS[0], operation, Placement::Hardware), count);
    let screen = |owner, sorts: &[_]| pool.screen(owner, sorts, Instant::now() + MINUTE);
    assert_eq!(screen(greedy, &[sort(Operation::Encap, 20)]), Ok(()));
    let _waiting = submit_as(&pool, greedy, encaps(6), Placement::Hardware, MINUTE);
    let (fits, surplus) = (sort(Operation::Encap, 2), sort(Operation::Encap, 3));
    assert_eq!(screen(greedy, &[fits]), Ok(()));
    assert_eq!(screen(modest, &[surplus]), Ok(()));
    assert_eq!(
        screen(greedy, &[surplus, sort(Operation::Decap, 1)]),
        Ok(())
    );
    assert_eq!(screen(greedy, &[surplus]), Err(Failure::QueueFull));
    assert_eq!(
        metric(&pool, "kempool_operations_total", &["queue_full"]),
        3.0
    );
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_would_be_late_is_refused_whole() {
    let pool = ready_pool(&[&Mock::new(ms(50))]).await;
    let owner = Owner::unique();
    let _ahead = submit_as(&pool, owner, encaps(100), Placement::Hardware, MINUTE);
    let sorts = [((&ALGORITHMS[0], Operation::Encap, Placement::Hardware), 5)];
    for (time, verdict) in [(ms(9000), Err(Failure::Overloaded)), (ms(11_000), Ok(()))] {
        assert_eq!(pool.screen(owner, &sorts, Instant::now() + time), verdict);
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_flood_gets_half_of_a_full_queue_and_no_more() {
    let mut settings = settings();
    settings.limits.queue_items = 20;
    let board = starting_board();
    let pool = pool_of(&settings, &[&board]);
    let floods = [(); 2].map(|()| submit(&pool, 20, Placement::Hardware));
    board.revive();
    for flood in floods {
        assert_eq!(routes(flood).await.iter().flatten().count(), 10);
    }
}

#[tokio::test(start_paused = true)]
async fn work_that_a_closing_pool_holds_still_gets_an_outcome() {
    let pool = ready_pool(&[&Mock::new(ms(100))]).await;
    let caller = submit(&pool, 2, Placement::Hardware);
    sleep(ms(10)).await;
    drop(pool);
    assert_eq!(routes(caller).await, [const { Err(Failure::Internal) }; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_flood_that_fills_the_queue_neither_shuts_out_nor_holds_up_another_caller() {
    let mut settings = settings();
    settings.limits.queue_items = 600;
    let pool = pool_of(&settings, &[&Mock::new(ms(50))]);
    reach(&pool, BoardState::Ready).await;
    let flood = submit(&pool, 600, Placement::Hardware);
    let start = Instant::now();
    let modest = submit(&pool, 3, Placement::Hardware);
    assert_eq!(routes(modest).await, [ON_BOARD; 3]);
    assert!(start.elapsed() < ms(3100), "the flood takes 30 s");
    let flood = routes(flood).await;
    assert!(flood[..597].iter().all(|route| *route == ON_BOARD));
    assert_eq!(flood[597..], [const { Err(Failure::QueueFull) }; 3]);
}

#[tokio::test(start_paused = true)]
async fn at_ten_times_overload_the_surplus_is_refused_at_once_and_the_rest_is_answered() {
    for deadline in [ms(500), ms(8000)] {
        let pool = ready_pool(&[&Mock::new(ms(50))]).await;
        let (owner, mut callers, mut deepest) = (Owner::unique(), Vec::new(), 0.0_f64);
        for _ in 0..400 {
            let keygens = sample_jobs(&ALGORITHMS[0], Operation::Keygen, 10, 0);
            for job in keygens {
                callers.push(submit_as(
                    &pool,
                    owner,
                    vec![job],
                    Placement::Hardware,
                    deadline,
                ));
                sleep(ms(5)).await;
            }
            deepest = deepest.max(metric(&pool, "kempool_queue_items", &[]));
        }
        let count = |outcome| metric(&pool, "kempool_operations_total", &[outcome]);
        assert!(count("ok") > 0.9 * 400.0, "{}", count("ok"));
        assert_eq!(count("deadline"), 0.0);
        assert!(count("queue_full") > 3400.0);
        assert!(deepest <= deadline.div_duration_f64(ms(50)), "{deepest}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_one_kind_leaves_other_kinds_their_turns_on_a_board() {
    for job_time in [ms(2), ms(300)] {
        let pool = ready_pool(&[&Mock::new(job_time)]).await;
        let _flood = submit_jobs(&pool, encaps(1000), Placement::Hardware, 60 * MINUTE);
        for operation in [Operation::Keygen, Operation::Decap] {
            let jobs = sample_jobs(&ALGORITHMS[0], operation, 1, 0);
            assert!(
                in_order(submit_jobs(&pool, jobs, Placement::Hardware, MINUTE)).await[0].is_ok()
            );
        }
        assert!(metric(&pool, "kempool_operations_total", &["encap"]) < 600.0);
    }
}

#[tokio::test(start_paused = true)]
async fn work_that_is_late_already_pushes_no_other_callers_out() {
    let mut settings = settings();
    settings.limits.queue_items = 20;
    let board = starting_board();
    let pool = pool_of(&settings, &[&board]);
    let full = submit(&pool, 20, Placement::Hardware);
    let late = submit_jobs(&pool, encaps(5), Placement::Hardware, Duration::ZERO);
    assert_eq!(routes(late).await, [const { Err(Failure::Deadline) }; 5]);
    board.revive();
    assert_eq!(routes(full).await, [ON_BOARD; 20]);
}
