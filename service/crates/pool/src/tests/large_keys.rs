use super::*;
use crate::keys::KeyCache;

async fn loaded_pool(board: &Mock) -> Pool {
    board.hold(Mock::large_build());
    ready_pool(&[board]).await
}

#[tokio::test(start_paused = true)]
async fn requests_for_one_key_merge_across_callers_up_to_the_width() {
    let board = Mock::new(ms(100));
    let pool = loaded_pool(&board).await;
    let mut callers = Vec::new();
    // The first finds the board idle; the rest gather behind it, with two keys interleaved.
    for key in [0, 1, 0, 1, 0, 0, 1, 0, 0] {
        let jobs = large(Operation::Encap, 1, key);
        callers.push((key, submit_jobs(&pool, jobs, Placement::Hardware, MINUTE)));
        sleep(ms(1)).await;
    }
    for (key, caller) in callers {
        let jobs = large(Operation::Encap, 1, key);
        assert_eq!(routes_of(jobs, caller).await, [ON_BOARD]);
    }
    // Key 1 thrice; then key 0 five times, which at a width of 4 is two jobs.
    assert_eq!(board.take_batches(), [1, 3, 5]);
    assert_eq!(metric(&pool, "kempool_compute_seconds", &[]), 0.4);
    assert_eq!(metric(&pool, "kempool_queue_bytes", &[]), 0.0);
}

#[tokio::test(start_paused = true)]
async fn requests_that_come_together_make_one_job_within_the_budget() {
    let board = Mock::new(ms(70));
    let pool = loaded_pool(&board).await;
    let jobs = || large(Operation::Encap, 12, 0);
    let caller = submit_jobs(&pool, jobs(), Placement::Default, MINUTE);
    let routes = routes_of(jobs(), caller).await;
    assert_eq!(routes[..8], [ON_BOARD; 8]);
    assert_eq!(routes[8..], [const { fell_back(Fallback::OverBudget) }; 4]);
    assert_eq!(board.take_batches(), [8]);
}

#[tokio::test(start_paused = true)]
async fn a_board_that_holds_the_key_beats_one_that_is_a_little_faster() {
    let (first, second) = (Mock::new(ms(12)), Mock::new(ms(10)));
    first.hold(Mock::large_build());
    second.start("loading");
    let pool = pool_of(&settings(), &[&first, &second]);
    let board_for = async |key| {
        let jobs = large(Operation::Encap, 1, key);
        let mut outcomes = in_order(submit_jobs(&pool, jobs, Placement::Hardware, MINUTE)).await;
        outcomes.remove(0).unwrap().execution.board.unwrap()
    };
    assert_eq!(&*board_for(0).await, "mock:0");
    second.hold(Mock::large_build());
    reach(&pool, BoardState::Ready).await;
    assert_eq!(&*board_for(1).await, "mock:1");
    assert_eq!(&*board_for(0).await, "mock:0");
}

#[tokio::test(start_paused = true)]
async fn a_prepared_key_is_its_owners_alone_and_expires() {
    let pool = loaded_pool(&Mock::new(ms(1))).await;
    let owners = [Owner::unique(), Owner::unique()];
    for (owner, key, placement, kept) in [
        (0, 0, Placement::Hardware, 1.0),
        (0, 0, Placement::Software, 1.0),
        (1, 0, Placement::Default, 2.0),
        (1, 1, Placement::Software, 3.0),
    ] {
        let jobs = large(Operation::Decap, 2, key);
        let caller = submit_as(&pool, owners[owner], jobs, placement, MINUTE);
        assert!(in_order(caller).await.iter().all(Result::is_ok));
        assert_eq!(metric(&pool, "kempool_prepared_keys", &[]), kept);
    }
    pool.forget(owners[1]);
    sleep(settings().pool.prepared_key_life - ms(100)).await;
    assert_eq!(metric(&pool, "kempool_prepared_keys", &[]), 1.0);
    sleep(ms(200)).await;
    assert_eq!(metric(&pool, "kempool_prepared_keys", &[]), 0.0);
}

#[tokio::test(start_paused = true)]
async fn the_cache_is_bounded_and_a_greedy_owner_only_hurts_itself() {
    let mut limits = settings().pool;
    (limits.prepared_keys, limits.prepared_keys_per_caller) = (5, 3);
    let mut cache = KeyCache::new(limits);
    let [modest, greedy, late] = [(); 3].map(|()| Owner::unique());
    let [old, new] = [0, 1].map(|byte| kempool_algorithms::PrivateKey::from(vec![byte]));
    cache.find(modest, [0; 32], &old);
    cache.find(greedy, [0; 32], &old);
    for byte in 1..50 {
        sleep(ms(1)).await;
        cache.find(greedy, [byte; 32], &old);
    }
    assert_eq!(cache.len(), 4);
    assert_eq!(cache.find(greedy, [0; 32], &new).expose(), [1]);
    for byte in 0..2 {
        cache.find(late, [byte; 32], &old);
    }
    assert_eq!(cache.len(), 5);
    for owner in [modest, late] {
        assert_eq!(cache.find(owner, [0; 32], &new).expose(), [0]);
    }
}

/// With one worker for both, every round trip would wait for a key generation to end.
#[tokio::test]
async fn a_flood_of_long_key_generations_never_comes_before_short_work() {
    const ROUNDS: usize = 200;
    let mut settings = settings();
    settings.pool.workers = 1;
    let pool = pool_of(&settings, &[]);
    let flood = sample_jobs(&ALGORITHMS[11], Operation::Keygen, 2 * ROUNDS, 0);
    let _flood = submit_jobs(&pool, flood, Placement::Default, 10 * MINUTE);
    for _ in 0..ROUNDS {
        assert!(route(&pool, Placement::Default).await.is_ok());
    }
    let ended = metric(&pool, "kempool_operations_total", &["keygen"]);
    assert!(ended < (ROUNDS / 2) as f64, "{ended}");
}
