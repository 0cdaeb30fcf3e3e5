use super::*;

#[tokio::test(start_paused = true)]
async fn without_boards_software_is_no_fallback_and_hardware_work_fails() {
    let pool = pool_of(&settings(), &[]);
    assert_eq!(
        route(&pool, Placement::Default).await,
        Ok((Backend::Software, None))
    );
    assert_eq!(
        route(&pool, Placement::Software).await,
        Ok((Backend::Software, None))
    );
    assert_eq!(
        route(&pool, Placement::Hardware).await,
        Err(Failure::NoBoard)
    );
    assert_eq!(metric(&pool, "kempool_fallbacks_total", &[]), 0.0);
    assert_eq!(
        metric(
            &pool,
            "kempool_operations_total",
            &["encap", "software", "ok"]
        ),
        2.0
    );
    pool.expect_boards();
    assert_eq!(
        route(&pool, Placement::Default).await,
        fell_back(Fallback::NoBoard)
    );
}

#[tokio::test(start_paused = true)]
async fn an_idle_board_gets_a_lone_request_at_once() {
    let board = Mock::new(ms(20));
    let pool = ready_pool(&[&board]).await;
    let start = Instant::now();
    let execution = in_order(submit(&pool, 1, Placement::Default))
        .await
        .remove(0)
        .unwrap()
        .execution;
    assert_eq!(start.elapsed(), ms(22));
    assert_eq!(
        (execution.board.as_deref(), execution.cycles),
        (Some("mock:0"), 2000)
    );
    assert_eq!(
        metric(&pool, "kempool_compute_seconds", &["simulator"]),
        0.020
    );
    assert_eq!(
        metric(&pool, "kempool_transfer_seconds", &["simulator"]),
        0.002
    );
}

#[tokio::test(start_paused = true)]
async fn software_placement_and_unserved_algorithms_never_reach_a_board() {
    let board = Mock::new(ms(1));
    let pool = ready_pool(&[&board]).await;
    assert_eq!(
        route(&pool, Placement::Software).await,
        Ok((Backend::Software, None))
    );
    let unserved = sample_jobs(&ALGORITHMS[1], Operation::Keygen, 1, 0);
    let outcomes = in_order(submit_jobs(&pool, unserved, Placement::Hardware, MINUTE)).await;
    assert_eq!(outcomes[0].as_ref().err(), Some(&Failure::NoBoard));
    let unserved = sample_jobs(&ALGORITHMS[1], Operation::Keygen, 1, 0);
    let mut outcomes = in_order(submit_jobs(&pool, unserved, Placement::Default, MINUTE)).await;
    assert_eq!(
        outcomes.remove(0).unwrap().execution.fallback,
        Some(Fallback::NoBoard)
    );
    assert!(board.take_batches().is_empty());
}

#[tokio::test(start_paused = true)]
async fn batches_grow_across_callers_and_keep_the_core_busy() {
    let board = Mock::new(ms(10));
    let pool = ready_pool(&[&board]).await;
    let start = Instant::now();
    let mut callers = Vec::new();
    for _ in 0..40 {
        callers.push(submit(&pool, 1, Placement::Hardware));
        sleep(ms(1)).await;
    }
    for caller in callers {
        assert_eq!(routes(caller).await, [ON_BOARD]);
    }
    let batches = board.take_batches();
    assert!(batches[0] == 1 && batches.len() <= 6, "{batches:?}");
    // Only the first transfer in and the last one out are not hidden behind computing.
    assert_eq!(start.elapsed(), ms(40 * 10 + 2));
}

#[tokio::test(start_paused = true)]
async fn batches_keep_to_the_boards_limits_and_to_a_second() {
    let mut small = Mock::build();
    // Three jobs, beside all second descriptors and the largest known answer.
    small.limit.input_bytes = 3 * (32 + 832) + 64 * 32 + (32 + 768 + 1632);
    for (build, job_time, count, expected) in [
        (Mock::build(), ms(1), 130, vec![64, 64, 2]),
        (small, ms(1), 7, vec![3, 3, 1]),
        (Mock::build(), ms(300), 9, vec![4, 4, 1]),
    ] {
        let board = Mock::new(job_time);
        board.hold(build);
        let pool = ready_pool(&[&board]).await;
        assert_eq!(
            routes(submit(&pool, count, Placement::Hardware)).await,
            vec![ON_BOARD; count]
        );
        assert_eq!(board.take_batches(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_board_takes_what_fits_the_budget_and_software_the_rest() {
    let pool = ready_pool(&[&Mock::new(ms(20))]).await;
    let routes = routes(submit(&pool, 50, Placement::Default)).await;
    assert_eq!(routes[..9], [ON_BOARD; 9]);
    assert_eq!(routes[9..], [const { fell_back(Fallback::OverBudget) }; 41]);
}

#[tokio::test(start_paused = true)]
async fn a_short_deadline_keeps_work_in_software() {
    let pool = ready_pool(&[&Mock::new(ms(20))]).await;
    for (time, expected) in [(ms(40), fell_back(Fallback::Deadline)), (ms(50), ON_BOARD)] {
        assert_eq!(
            routes(submit_jobs(&pool, encaps(1), Placement::Default, time)).await,
            [expected]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn work_is_shared_by_speed() {
    let (fast, slow) = (Mock::new(ms(5)), Mock::new(ms(15)));
    let pool = ready_pool(&[&slow, &fast]).await;
    routes(submit(&pool, 40, Placement::Hardware)).await;
    assert_eq!(
        (fast.take_batches(), slow.take_batches()),
        (vec![30], vec![10])
    );
}

#[tokio::test(start_paused = true)]
async fn one_slow_batch_does_not_spoil_the_estimate() {
    let board = Mock::new(ms(20));
    let pool = ready_pool(&[&board]).await;
    board.set_job_time(ms(900));
    assert_eq!(route(&pool, Placement::Hardware).await, ON_BOARD);
    board.set_job_time(ms(20));
    assert_eq!(route(&pool, Placement::Default).await, ON_BOARD);
}

#[tokio::test(start_paused = true)]
async fn a_spoiled_estimate_recovers_without_traffic() {
    let board = Mock::new(ms(900));
    let pool = ready_pool(&[&board]).await;
    assert_eq!(
        route(&pool, Placement::Default).await,
        fell_back(Fallback::OverBudget)
    );
    board.set_job_time(ms(20));
    sleep(ms(300)).await;
    assert_eq!(route(&pool, Placement::Default).await, ON_BOARD);
}

#[tokio::test(start_paused = true)]
async fn hardware_work_waits_for_a_starting_board_and_default_work_does_not() {
    let board = Mock::new(ms(1));
    board.start("compiling");
    let pool = pool_of(&settings(), &[&board]);
    let patient = submit(&pool, 1, Placement::Hardware);
    let hasty = submit_jobs(&pool, encaps(1), Placement::Hardware, ms(500));
    assert_eq!(
        route(&pool, Placement::Default).await,
        fell_back(Fallback::BoardStarting)
    );
    assert_eq!(routes(hasty).await, [Err(Failure::Deadline)]);
    sleep(ms(45_000)).await;
    assert_eq!(pool.boards()[0].reason, "compiling");
    board.change(|agent| agent.name = "lab".into());
    board.revive();
    assert_eq!(routes(patient).await, [ON_BOARD]);
    assert_eq!(metric(&pool, "kempool_board_state", &["lab", "ready"]), 1.0);
}

#[tokio::test(start_paused = true)]
async fn a_launched_board_is_starting_until_its_launcher_gives_up() {
    let board = Mock::new(ms(1));
    board.kill();
    let pool = pool_of(&settings(), &[]);
    pool.attach(Some("virtual-0"), "mock:0".into(), board);
    let waiting = submit(&pool, 1, Placement::Hardware);
    sleep(ms(30_000)).await;
    assert_eq!(pool.boards()[0].state, BoardState::Starting);
    assert!(pool.report_launch("virtual-0", false, "no compiler"));
    assert_eq!(routes(waiting).await, [Err(Failure::BoardsDown)]);
    assert_eq!(pool.boards()[0].reason, "no compiler");
}

#[tokio::test(start_paused = true)]
async fn a_bad_key_gets_one_error_everywhere_and_spoils_nothing() {
    let expected = Failure::Invalid(bad_encap().run().unwrap_err());
    let pool = ready_pool(&[&Mock::new(ms(1))]).await;
    for placement in [Placement::Default, Placement::Hardware, Placement::Software] {
        let jobs = [bad_encap()].into_iter().chain(encaps(1)).collect();
        let outcomes = in_order(submit_jobs(&pool, jobs, placement, MINUTE)).await;
        assert_eq!(outcomes[0].as_ref().err(), Some(&expected));
        assert_eq!(
            outcomes[1].as_ref().unwrap().output,
            encaps(1)[0].run().unwrap()
        );
        for pool in [&pool, &pool_of(&settings(), &[])] {
            let alone = in_order(submit_jobs(pool, vec![bad_encap()], placement, MINUTE)).await;
            assert_eq!(alone[0].as_ref().err(), Some(&expected));
        }
    }
    assert_eq!((pool.boards()[0].jobs, pool.boards()[0].faults), (2, 0));
}
