use super::*;
use crate::Order;

#[tokio::test(start_paused = true)]
async fn a_failed_batch_is_rerun_in_software_and_the_board_rejoins() {
    for (behaviour, kind) in [
        (Behaviour::Fail(FaultKind::Error), FaultKind::Error),
        (Behaviour::Fail(FaultKind::BadReply), FaultKind::BadReply),
        (Behaviour::FailJobs, FaultKind::BadReply),
    ] {
        let board = Mock::new(ms(10));
        let pool = ready_pool(&[&board]).await;
        board.behave(behaviour);
        let (default, hardware) = (
            submit(&pool, 3, Placement::Default),
            submit(&pool, 1, Placement::Hardware),
        );
        assert_eq!(routes(default).await, vec![fell_back(kind.into()); 3]);
        assert_eq!(routes(hardware).await, [Err(Failure::BoardFailed(kind))]);
        assert!(pool.boards()[0].reason.contains("failed its self-test"));
        assert_eq!(metric(&pool, "kempool_board_faults_total", &[]), 2.0);

        board.behave(Behaviour::Sound);
        reach(&pool, BoardState::Ready).await;
        assert_eq!(route(&pool, Placement::Default).await, ON_BOARD);
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_board_stays_in_service() {
    let board = Mock::new(ms(10));
    let pool = ready_pool(&[&board]).await;
    board.behave(Behaviour::Fail(FaultKind::Busy));
    assert_eq!(
        route(&pool, Placement::Default).await,
        fell_back(Fallback::BoardBusy)
    );
    let waiting = submit(&pool, 1, Placement::Hardware);
    sleep(ms(1000)).await;
    assert!(board.take_batches().len() <= 11, "it must be left to rest");
    board.behave(Behaviour::Sound);
    assert_eq!(routes(waiting).await, [ON_BOARD]);
    assert_eq!(route(&pool, Placement::Default).await, ON_BOARD);
}

#[tokio::test(start_paused = true)]
async fn a_hung_board_is_overtaken_within_the_deadline_and_then_reset() {
    let board = Mock::new(ms(10));
    let pool = ready_pool(&[&board]).await;
    board.behave(Behaviour::Hang);
    let start = Instant::now();
    let hasty = submit_jobs(&pool, encaps(1), Placement::Default, ms(400));
    let (patient, hardware) = (
        submit(&pool, 1, Placement::Default),
        submit(&pool, 1, Placement::Hardware),
    );
    for (caller, time) in [(hasty, ms(300)), (patient, ms(1000))] {
        assert_eq!(routes(caller).await, [fell_back(Fallback::BoardTimeout)]);
        assert_eq!(start.elapsed(), time);
    }
    reach(&pool, BoardState::Starting).await;
    assert!(start.elapsed() <= ms(2000));
    assert_eq!(routes(hardware).await, [ON_BOARD]);
    assert!(
        pool.boards()[0]
            .reason
            .contains("after: a batch got no answer")
    );
    assert_eq!(
        metric(&pool, "kempool_retries_total", &["board_timeout"]),
        1.0
    );
}

#[tokio::test(start_paused = true)]
async fn a_board_that_hangs_while_idle_is_noticed() {
    let board = Mock::new(ms(10));
    let pool = ready_pool(&[&board]).await;
    board.behave(Behaviour::Hang);
    reach(&pool, BoardState::Starting).await;
    assert!(pool.boards()[0].reason.contains("no answer"));
}

#[tokio::test(start_paused = true)]
async fn a_frozen_board_is_out_within_two_seconds_even_in_a_long_job_and_rejoins() {
    for (job_time, delay) in [(ms(10), ms(1)), (ms(10), ms(240)), (ms(9000), ms(30))] {
        let board = Mock::new(job_time);
        let pool = ready_pool(&[&board]).await;
        sleep(delay).await;
        board.behave(Behaviour::Freeze);
        let (start, hardware) = (Instant::now(), submit(&pool, 1, Placement::Hardware));
        while pool.boards()[0].state == BoardState::Ready {
            sleep(ms(1)).await;
        }
        assert!(start.elapsed() < ms(2000));
        let failed = Err(Failure::BoardFailed(FaultKind::Timeout));
        assert_eq!(routes(hardware).await, [failed]);
        sleep(MINUTE).await;
        board.revive();
        reach(&pool, BoardState::Ready).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_boards_work_moves_to_another_board() {
    let (doomed, spare) = (Mock::new(ms(1)), Mock::new(ms(50)));
    let pool = ready_pool(&[&doomed, &spare]).await;
    let caller = submit(&pool, 200, Placement::Hardware);
    sleep(ms(5)).await;
    doomed.kill();
    assert_eq!(routes(caller).await, vec![ON_BOARD; 200]);
    assert_eq!(metric(&pool, "kempool_retries_total", &[]), 2.0 * 64.0);
    assert_eq!((pool.boards()[0].faults, pool.boards()[1].jobs), (1, 200));
}

#[tokio::test(start_paused = true)]
async fn a_job_under_which_boards_keep_dying_is_tried_three_times() {
    let boards = [(); 4].map(|()| Mock::new(ms(100)));
    let pool = ready_pool(&boards.each_ref()).await;
    let caller = submit(&pool, 1, Placement::Hardware);
    for board in &boards[..3] {
        sleep(ms(10)).await;
        board.kill();
    }
    let failed = Err(Failure::BoardFailed(FaultKind::Error));
    assert_eq!(routes(caller).await, [failed]);
    assert!(boards[3].take_batches().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_board_with_wrong_answers_never_gets_traffic() {
    let board = Mock::new(ms(1));
    board.behave(Behaviour::AnswerWrongly);
    let pool = pool_of(&settings(), &[&board]);
    assert_eq!(
        route(&pool, Placement::Hardware).await,
        Err(Failure::BoardsDown)
    );
    assert_eq!(pool.boards()[0].state, BoardState::Quarantined);
    sleep(MINUTE).await;
    assert_eq!(pool.boards()[0].jobs, 0);
    assert!(board.take_batches().len() <= 3, "retests must wait");
}

#[tokio::test(start_paused = true)]
async fn a_listed_board_that_never_answers_is_down_after_a_short_grace() {
    let board = Mock::new(ms(1));
    board.kill();
    let (pool, start) = (pool_of(&settings(), &[&board]), Instant::now());
    assert_eq!(
        route(&pool, Placement::Hardware).await,
        Err(Failure::BoardsDown)
    );
    assert!((ms(2000)..=ms(3000)).contains(&start.elapsed()));
    board.revive();
    reach(&pool, BoardState::Ready).await;
}

/// Whatever three boards do, every request of default placement gets its right answer exactly
/// once, no hardware request runs in software or gets a wrong answer, nothing stays behind in the
/// queues, and the boards come back.
#[tokio::test(start_paused = true)]
async fn random_faults_lose_nothing() {
    for seed in 1..=16_u64 {
        let mut state = seed;
        let mut random = |bound: u64| {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            (state >> 33) % bound
        };
        let boards = [3, 9, 20].map(|time| Mock::loadable(ms(time)));
        // Only recomputing catches a cheat at once.
        let share = if seed % 4 == 0 { 1.0 } else { 0.0 };
        let pool = checking_pool(share, &boards.each_ref()).await;
        let (mut default, mut hardware, mut submitted) = (Vec::new(), Vec::new(), 0);
        for _ in 0..150 {
            let board = &boards[random(3) as usize];
            match random(50) {
                0 => board.kill(),
                1 => board.behave(Behaviour::Hang),
                2 => board.behave(Behaviour::Freeze),
                3 => board.behave(Behaviour::FailJobs),
                4 => board.behave(Behaviour::Fail(FaultKind::Busy)),
                5 => board.behave(Behaviour::Fail(FaultKind::Error)),
                6 if seed % 2 == 0 => board.behave(Behaviour::AnswerWrongly),
                7 if seed % 4 == 0 => board.behave(Behaviour::Cheat),
                8 => board.start("recovering"),
                9 => board.order(Order::Drain),
                10 => board.order(Order::Pin("mceliece".into())),
                11 if seed % 2 == 0 => board.behave(Behaviour::Upset),
                12..27 => restore(board),
                27..31 => board.set_job_time(ms(1 + random(100))),
                _ => {}
            }
            let (count, time) = (1 + random(6) as usize, ms(50 + random(3000)));
            let placement = [Placement::Default, Placement::Hardware][random(2) as usize];
            let caller = submit_jobs(&pool, encaps(count), placement, time);
            submitted += count;
            match (random(8), placement) {
                (0, _) => drop(caller),
                (_, Placement::Default) => default.push(caller),
                _ => hardware.push(caller),
            }
            sleep(ms(random(200))).await;
        }
        for caller in default {
            assert!(
                routes(caller).await.iter().all(Result::is_ok),
                "seed {seed}"
            );
        }
        for caller in hardware {
            assert!(
                routes(caller)
                    .await
                    .into_iter()
                    .all(|route| route.is_err() || route == ON_BOARD)
            );
        }
        sleep(ms(100)).await;
        assert!(metric(&pool, "kempool_operations_total", &["simulator"]) > 0.0);
        assert_eq!(
            metric(&pool, "kempool_operations_total", &[]),
            submitted as f64
        );
        assert_eq!(metric(&pool, "kempool_queue_bytes", &[]), 0.0);
        boards.iter().for_each(restore);
        reach(&pool, BoardState::Ready).await;
        assert_eq!(route(&pool, Placement::Hardware).await, ON_BOARD);
    }
}

pub(super) fn restore(board: &Mock) {
    board.revive();
    board.order(Order::Resume);
    board.order(Order::Pin(String::new()));
}
