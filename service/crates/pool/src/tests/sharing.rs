//! Boards that come and go, and that other servers use too.

use super::*;
use crate::{Order, OrderError};

#[tokio::test(start_paused = true)]
async fn a_board_that_joins_shares_the_backlog_and_one_that_leaves_loses_nothing() {
    let pool = ready_pool(&[&Mock::new(ms(20))]).await;
    let backlog = submit(&pool, 900, Placement::Hardware);
    sleep(ms(1000)).await;
    let id = pool.attach(None, "late".into(), Mock::new(ms(20)));
    sleep(ms(3500)).await;
    assert!(pool.boards()[1].jobs >= 150 && pool.boards()[1].queued > 0);
    pool.detach(id);
    assert_eq!(routes(backlog).await, vec![ON_BOARD; 900]);
    assert_eq!(pool.boards().len(), 1);
    assert_eq!(metric(&pool, "kempool_retries_total", &[]), 0.0);
}

#[tokio::test(start_paused = true)]
async fn a_drain_through_one_server_lets_batches_finish_and_holds_for_both() {
    let board = Mock::new(ms(100));
    let (first, second) = (ready_pool(&[&board]).await, ready_pool(&[&board]).await);
    let running = submit(&second, 3, Placement::Hardware);
    sleep(ms(10)).await;
    let view = first.order("mock:0", Order::Drain).await.unwrap();
    assert_eq!(view.state, BoardState::Draining);
    assert_eq!(routes(running).await, [ON_BOARD; 3]);
    for pool in [&first, &second] {
        reach(pool, BoardState::Drained).await;
        assert_eq!(
            route(pool, Placement::Default).await,
            fell_back(Fallback::BoardDown)
        );
        assert_eq!(
            route(pool, Placement::Hardware).await,
            Err(Failure::BoardsDown)
        );
    }
    second.order("mock:0", Order::Resume).await.unwrap();
    for pool in [&first, &second] {
        assert_eq!(route(pool, Placement::Hardware).await, ON_BOARD);
        assert_eq!(pool.boards()[0].faults, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_needs_one_board_that_can_be_heard() {
    let boards = [(); 2].map(|()| Mock::new(ms(1)));
    for board in &boards {
        board.change(|agent| agent.name = "twin".into());
    }
    let pool = ready_pool(&[&boards[0], &boards[1]]).await;
    let drain = async |name| pool.order(name, Order::Drain).await.map(|view| view.state);
    assert_eq!(drain("other").await, Err(OrderError::Unknown));
    assert_eq!(drain("twin").await, Err(OrderError::Ambiguous));
    assert_eq!(drain("mock:0").await, Ok(BoardState::Drained));
    boards[1].kill();
    sleep(ms(1)).await;
    assert_eq!(
        drain("mock:1").await,
        Err(OrderError::Unreachable("dead".into()))
    );
}

#[tokio::test(start_paused = true)]
async fn a_long_job_is_no_dead_board_for_its_own_server_or_another() {
    let board = Mock::new(ms(10));
    let (first, second) = (ready_pool(&[&board]).await, ready_pool(&[&board]).await);
    board.set_job_time(ms(40_000));
    let long = submit(&first, 1, Placement::Hardware);
    sleep(ms(10)).await;
    board.set_job_time(ms(10));
    assert_eq!(route(&second, Placement::Hardware).await, ON_BOARD);
    assert_eq!(routes(long).await, [ON_BOARD]);
    assert_eq!(
        (first.boards()[0].faults, second.boards()[0].faults),
        (0, 0)
    );
}
