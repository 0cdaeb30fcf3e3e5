use kempool_board_policy::PolicySettings;

use super::{agent::LOAD_TIME, *};
use crate::{Build, Order};

const WRONG: Route = Err(Failure::BoardFailed(FaultKind::WrongAnswer));

#[tokio::test(start_paused = true)]
async fn with_every_answer_checked_no_wrong_one_gets_out() {
    let board = Mock::new(ms(1));
    let pool = checking_pool(1.0, &[&board]).await;
    board.behave(Behaviour::AnswerWrongly);
    let default = submit(&pool, 3, Placement::Default);
    let hardware = submit(&pool, 2, Placement::Hardware);
    assert_eq!(
        routes(default).await,
        vec![fell_back(Fallback::WrongAnswer); 3]
    );
    assert_eq!(routes(hardware).await, [WRONG; 2]);
    reach(&pool, BoardState::Quarantined).await;
    assert_eq!(metric(&pool, "kempool_board_mismatches_total", &[]), 1.0);
    assert_eq!(
        route(&pool, Placement::Default).await,
        fell_back(Fallback::BoardDown)
    );

    // A quarantine ends with a fresh load.
    sleep(PolicySettings::default().quarantine + LOAD_TIME + ms(1000)).await;
    let view = pool.boards().remove(0);
    assert_eq!(
        (view.state, view.mismatches, view.jobs),
        (BoardState::Quarantined, 2, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn one_wrong_answer_at_the_end_condemns_its_batch() {
    let board = Mock::new(ms(1));
    let pool = checking_pool(1.0, &[&board]).await;
    board.behave(Behaviour::SpoilLast);
    let caller = submit(&pool, 5, Placement::Hardware);
    assert_eq!(routes(caller).await, [WRONG; 5]);
    assert_eq!(board.take_batches(), [5]);
}

#[tokio::test(start_paused = true)]
async fn one_wrong_answer_at_the_end_fails_the_self_test() {
    let board = Mock::new(ms(1));
    board.behave(Behaviour::SpoilLast);
    let pool = pool_of(&settings(), &[&board]);
    reach(&pool, BoardState::Quarantined).await;
    assert!(matches!(board.take_batches()[..], [size] if size > 1));
}

#[tokio::test(start_paused = true)]
async fn the_share_that_is_checked_is_the_one_that_is_set() {
    // The mean is 300, and the standard deviation 15.
    for (share, expected) in [(0.0, 0..=0), (0.25, 200..=400), (1.0, 1200..=1200)] {
        let pool = checking_pool(share, &[&Mock::new(ms(1))]).await;
        in_order(submit(&pool, 1200, Placement::Hardware)).await;
        assert!(expected.contains(&pool.boards()[0].checked), "{share}");
    }
    assert_eq!(settings().pool.checked_share, 0.01);
}

#[tokio::test(start_paused = true)]
async fn sampling_catches_a_cheat_and_distrusts_it_whatever_its_agent_says() {
    let board = Mock::new(ms(1));
    let pool = ready_pool(&[&board]).await;
    board.behave(Behaviour::Cheat);
    // At 1%, the chance to miss all of these is below 2^-40.
    for _ in 0..50 {
        if pool.boards()[0].mismatches == 0 {
            in_order(submit(&pool, 64, Placement::Hardware)).await;
        }
    }
    reach(&pool, BoardState::Down).await;
    assert!(
        pool.boards()[0]
            .reason
            .contains("wrong answer to ML-KEM-512")
    );
    reach(&pool, BoardState::Ready).await;
    assert!(pool.boards()[0].probation);
    assert_eq!(route(&pool, Placement::Hardware).await, WRONG);

    board.behave(Behaviour::Sound);
    reach(&pool, BoardState::Ready).await;
    let before = pool.boards()[0].checked;
    routes(submit(&pool, 1000, Placement::Hardware)).await;
    let view = pool.boards().remove(0);
    assert_eq!((view.checked - before, view.probation), (1000, false));
}

#[tokio::test(start_paused = true)]
async fn known_answers_repeat_on_a_board_that_is_never_idle() {
    let board = Mock::new(ms(50));
    let mut settings = settings();
    (settings.pool.cross_check, settings.pool.checked_share) = (false, 0.0);
    let pool = pool_of(&settings, &[&board]);
    reach(&pool, BoardState::Ready).await;
    let _flood = submit(&pool, 1000, Placement::Hardware);
    board.behave(Behaviour::AnswerWrongly);
    let start = Instant::now();
    reach(&pool, BoardState::Quarantined).await;
    assert!(start.elapsed() < ms(13_000));
}

#[tokio::test(start_paused = true)]
async fn a_quarantine_and_its_probation_hold_for_every_server() {
    let board = Mock::new(ms(1));
    let first = checking_pool(1.0, &[&board]).await;
    let second = checking_pool(0.0, &[&board]).await;
    board.behave(Behaviour::AnswerWrongly);
    assert_eq!(route(&first, Placement::Hardware).await, WRONG);
    reach(&second, BoardState::Quarantined).await;

    board.behave(Behaviour::Sound);
    second.order("mock:0", Order::Resume).await.unwrap();
    reach(&second, BoardState::Ready).await;
    assert_eq!(route(&second, Placement::Hardware).await, ON_BOARD);
    assert_eq!(second.boards()[0].checked, 1);
}

/// Boards that cannot have two cores confirm a job: one core, an older shell, or tiny buffers.
fn unconfirming_builds() -> [Build; 3] {
    let mut builds = [(); 3].map(|()| Mock::build());
    (
        builds[0].cores,
        builds[1].input_checksums,
        builds[2].limit.jobs,
    ) = (1, false, 2);
    builds
}

async fn pool_with(build: Build, share: f64) -> (Mock, Pool) {
    let board = Mock::new(ms(1));
    board.hold(build);
    let mut settings = settings();
    settings.pool.checked_share = share;
    settings.pool.recompute_required_keys = true;
    let pool = pool_of(&settings, &[&board]);
    reach(&pool, BoardState::Ready).await;
    board.take_batches();
    (board, pool)
}

async fn routes_with(pool: &Pool, count: usize, recompute: Recompute) -> Vec<Route> {
    let mut requests = requests(encaps(count), Placement::Hardware, MINUTE);
    requests.iter_mut().for_each(|it| it.recompute = recompute);
    let mut caller = pool.caller(Owner::unique());
    caller.submit(requests);
    routes(caller).await
}

#[tokio::test(start_paused = true)]
async fn without_any_sample_no_fault_of_a_core_lets_an_answer_out() {
    use Behaviour::{AnswerWrongly, Upset};
    for build in [Mock::build()].into_iter().chain(unconfirming_builds()) {
        for behaviour in [Upset, AnswerWrongly] {
            for recompute in [Recompute::AsNeeded, Recompute::IfOneCore] {
                let (board, pool) = pool_with(build.clone(), 0.0).await;
                board.behave(behaviour);
                assert_eq!(routes_with(&pool, 2, recompute).await, [WRONG; 2]);
                reach(&pool, BoardState::Quarantined).await;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_caller_is_answered_before_the_known_answer_behind_it_has_passed() {
    let (board, pool) = pool_with(Mock::build(), 0.0).await;
    board.behave(Behaviour::SpoilKnownAnswer);
    let routes = routes(submit(&pool, 3, Placement::Default)).await;
    assert_eq!(routes, vec![fell_back(Fallback::WrongAnswer); 3]);
}

#[tokio::test(start_paused = true)]
async fn two_runs_on_one_core_confirm_nothing() {
    for recompute in [Recompute::AsNeeded, Recompute::IfOneCore, Recompute::Never] {
        let (board, pool) = pool_with(Mock::build(), 0.0).await;
        board.behave(Behaviour::OneBadCore);
        assert_eq!(routes_with(&pool, 3, recompute).await, [WRONG; 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn what_two_cores_cannot_confirm_is_recomputed_and_so_gets_no_default_work() {
    for build in unconfirming_builds() {
        let (_board, pool) = pool_with(build, 0.0).await;
        assert_eq!(
            routes_with(&pool, 5, Recompute::AsNeeded).await,
            [ON_BOARD; 5]
        );
        assert_eq!(pool.boards()[0].checked, 5);
        assert_eq!(
            route(&pool, Placement::Default).await,
            fell_back(Fallback::NoGain)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_requires_hardware_is_never_used_on_the_host() {
    for recompute in [Recompute::Never, Recompute::IfOneCore] {
        let (_board, pool) = pool_with(Mock::build(), 1.0).await;
        assert_eq!(routes_with(&pool, 5, recompute).await, [ON_BOARD; 5]);
        assert_eq!(pool.boards()[0].checked, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn one_core_gets_no_work_that_software_may_not_check() {
    for build in unconfirming_builds() {
        let (board, pool) = pool_with(build, 0.0).await;
        let refused = routes_with(&pool, 3, Recompute::Never).await;
        assert_eq!(refused, [const { Err(Failure::NoSecondCore) }; 3]);
        assert_eq!(board.take_batches(), [0_usize; 0]);

        // This board passes every known answer, and repeats its mistakes.
        board.behave(Behaviour::Cheat);
        assert_eq!(routes_with(&pool, 1, Recompute::IfOneCore).await, [WRONG]);
    }
}

#[tokio::test(start_paused = true)]
async fn such_work_finds_the_only_board_with_two_cores_among_many() {
    let boards = [(); 40].map(|()| Mock::new(ms(1)));
    for board in &boards[1..] {
        board.hold(unconfirming_builds()[0].clone());
    }
    let pool = checking_pool(0.0, &boards.each_ref()).await;
    for count in [1; 20].into_iter().chain([3000]) {
        let routes = routes_with(&pool, count, Recompute::IfOneCore).await;
        assert!(routes.iter().all(|it| *it == ON_BOARD), "{routes:?}");
    }
    assert_eq!(pool.boards()[0].jobs, 3020);
}

#[tokio::test(start_paused = true)]
async fn a_cheat_is_caught_at_once_by_work_that_is_always_recomputed() {
    let (board, pool) = pool_with(Mock::build(), 0.0).await;
    board.behave(Behaviour::Cheat);
    assert_eq!(routes_with(&pool, 1, Recompute::Always).await, [WRONG]);
    assert_ne!(pool.boards()[0].state, BoardState::Ready);
}

#[tokio::test(start_paused = true)]
async fn with_the_checks_off_an_upset_gets_out() {
    let (board, mut settings) = (Mock::new(ms(1)), settings());
    assert!(settings.pool.cross_check);
    (settings.pool.cross_check, settings.pool.checked_share) = (false, 0.0);
    let pool = pool_of(&settings, &[&board]);
    reach(&pool, BoardState::Ready).await;
    board.behave(Behaviour::Upset);
    let answer = in_order(submit(&pool, 1, Placement::Default))
        .await
        .remove(0);
    assert_ne!(answer.unwrap().output, encaps(1)[0].run().unwrap());
}
