//! The pool in real time, with many callers on many threads. No test here judges speed.

use std::{hint::black_box, panic::catch_unwind, sync::Arc};

use tokio::task::JoinSet;

use super::{faults::restore, *};
use crate::Order;

const CALLERS: u64 = 24;

/// Makes calls of every size and placement, and cancels some. Gives how many requests it made.
async fn client(pool: Arc<Pool>, seed: u64, judge: fn(Placement, &Route) -> bool) -> usize {
    let (mut random, owner, mut made) = (fastrand::Rng::with_seed(seed), Owner::unique(), 0);
    for _ in 0..40 {
        let placements = [Placement::Default, Placement::Hardware, Placement::Software];
        let (count, placement) = (random.usize(1..12), placements[random.usize(..3)]);
        let caller = submit_as(&pool, owner, encaps(count), placement, 10 * MINUTE);
        made += count;
        if random.u8(..8) > 0 {
            for route in routes(caller).await {
                assert!(judge(placement, &route), "{placement:?}: {route:?}");
            }
        }
    }
    made
}

/// Every request must get exactly one outcome, and all room must come back.
async fn crowd(pool: &Arc<Pool>, judge: fn(Placement, &Route) -> bool) {
    let clients = (0..CALLERS).map(|seed| client(Arc::clone(pool), seed, judge));
    let made: usize = JoinSet::from_iter(clients).join_all().await.iter().sum();
    let deadline = Instant::now() + 5 * MINUTE;
    while metric(pool, "kempool_operations_total", &[]) < made as f64 {
        assert!(Instant::now() < deadline, "cancelled work has no outcome");
        sleep(ms(5)).await;
    }
    assert_eq!(metric(pool, "kempool_operations_total", &[]), made as f64);
    assert_eq!(metric(pool, "kempool_operations_total", &["deadline"]), 0.0);
    assert_eq!(metric(pool, "kempool_queue_items", &[]), 0.0);
    assert_eq!(metric(pool, "kempool_queue_bytes", &[]), 0.0);
    assert!(metric(pool, "kempool_operations_total", &["simulator"]) > 0.0);
}

/// With a board timeout that a busy machine does not reach.
async fn patient_pool(boards: &[Mock], queue_items: usize) -> Arc<Pool> {
    let mut settings = settings();
    (settings.pool.workers, settings.pool.board_timeout) = (8, MINUTE);
    settings.limits.queue_items = queue_items;
    let pool = pool_of(&settings, &Vec::from_iter(boards));
    reach(&pool, BoardState::Ready).await;
    Arc::new(pool)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 8)]
async fn no_wake_up_is_lost_however_many_boards_share_the_work() {
    for count in [1, 3, 20] {
        let mut build = Mock::build();
        build.limit.jobs = 9;
        let boards =
            Vec::from_iter((0..count).map(|_| Mock::with_builds(ms(0), vec![build.clone()])));
        crowd(&patient_pool(&boards, 1000).await, |_, route| route.is_ok()).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 8)]
async fn callers_who_displace_each_other_lose_no_room() {
    let pool = patient_pool(&[Mock::new(ms(0))], 16).await;
    crowd(&pool, |_, route| {
        matches!(route, Ok(_) | Err(Failure::QueueFull))
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 8)]
async fn boards_that_fail_come_and_go_fail_no_default_work() {
    let boards = [(); 3].map(|()| Mock::new(ms(0)));
    let pool = patient_pool(&boards, 1000).await;
    let trouble = async {
        let mut random = fastrand::Rng::with_seed(1);
        loop {
            // The first stays sound, so that work keeps flowing.
            let board = &boards[random.usize(1..3)];
            let visitor = pool.attach(None, "visitor".into(), Mock::new(ms(0)));
            match random.u8(..8) {
                0 => board.kill(),
                1 => board.behave(Behaviour::Upset),
                2 => board.behave(Behaviour::FailJobs),
                3 => board.order(Order::Drain),
                _ => restore(board),
            }
            sleep(ms(random.u64(..20))).await;
            pool.detach(visitor);
        }
    };
    let judge = |placement, route: &Route| match placement {
        Placement::Hardware => *route == ON_BOARD || matches!(route, Err(Failure::BoardFailed(_))),
        _ => route.is_ok(),
    };
    tokio::select! {
        () = crowd(&pool, judge) => {}
        _ = trouble => {}
    }
}

#[test]
fn the_pool_is_built_with_overflow_checks() {
    assert!(catch_unwind(|| black_box(u8::MAX) + 1).is_err());
}
