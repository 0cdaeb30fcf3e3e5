use std::{
    future::ready,
    io::ErrorKind,
    net::{Ipv6Addr, SocketAddr, TcpListener},
    sync::{Arc, Mutex},
};

use kempool_board::Agent;
use kempool_pool::Pool;
use v1::{
    Placement::{Hardware, Unspecified},
    pool_service_client::PoolServiceClient,
};

use super::{
    agent::{CYCLES, Damage, StandIn},
    *,
};
use crate::discovery::follow;

/// A server with one listed board, and so much patience that a loaded machine changes nothing.
async fn start_with(board: &Address, diagnostics: &str) -> (Server, Client) {
    let address = board.to_string();
    let patience = [("POOL_LATENCY_BUDGET", "1m"), ("POOL_BOARD_TIMEOUT", "1m")];
    start(&[
        ("BOARDS", &address),
        ("DIAGNOSTICS", diagnostics),
        patience[0],
        patience[1],
    ])
    .await
}

async fn reach(server: &Server, state: v1::BoardState) -> v1::Board {
    let mut client = PoolServiceClient::new(connect(server).await);
    let mut board = v1::Board::default();
    until(async || {
        board = client
            .list_boards(v1::ListBoardsRequest {})
            .await
            .unwrap()
            .into_inner()
            .boards
            .remove(0);
        board.state() == state
    })
    .await;
    board
}

#[tokio::test]
async fn a_board_answers_is_lost_and_comes_back() {
    for (diagnostics, batch_size, cycles) in [("true", 1, CYCLES.into()), ("false", 0, 0)] {
        let scratch = Scratch::new();
        let address = Address::Unix(scratch.0.join("agent"));
        let agent = StandIn::default().listen(&address).await;
        let (server, mut client) = start_with(&address, diagnostics).await;
        let on_board = v1::Execution {
            backend: v1::Backend::Simulator.into(),
            board: "stand-in".into(),
            batch_size,
            cycles,
            fallback_reason: String::new(),
        };
        assert_eq!(exchange(&mut client, Hardware).await, on_board);
        let board = reach(&server, v1::BoardState::Ready).await;
        let served = [ALGORITHM, "X25519MLKEM768", "SecP256r1MLKEM768", "X-Wing"];
        assert_eq!(board.algorithms, served);
        assert_eq!(board.jobs, 3);

        agent.abort();
        agent.await.unwrap_err();
        reach(&server, v1::BoardState::Down).await;
        assert_eq!(
            exchange(&mut client, Unspecified).await.fallback_reason,
            "board_down"
        );
        assert_eq!(
            reason(&client.keygen(keygen(Hardware)).await.unwrap_err()),
            "BOARD_UNAVAILABLE"
        );

        let _agent = StandIn::default().listen(&address).await;
        reach(&server, v1::BoardState::Ready).await;
        assert_eq!(exchange(&mut client, Unspecified).await, on_board);
    }
}

#[tokio::test]
async fn damaged_replies_never_reach_the_caller() {
    let scratch = Scratch::new();
    let (address, agent) = (Address::Unix(scratch.0.join("agent")), StandIn::default());
    let _task = agent.listen(&address).await;
    let (server, mut client) = start_with(&address, "false").await;
    let damages: [Damage; 4] = [
        |output| output[0] ^= 1,
        |output| *output.last_mut().unwrap() ^= 1,
        |output| output.fill(0),
        |output| output.truncate(8),
    ];
    let operations = vec![operation(0, Request::Keygen(keygen(Unspecified))); 2];
    for damage in damages {
        reach(&server, v1::BoardState::Ready).await;
        // Each runs twice, before a known answer.
        agent.damage_next(5, damage);
        for result in batch(&mut client, operations.clone()).await.unwrap() {
            let Some(Outcome::Keygen(pair)) = result.outcome else {
                panic!("{result:?}")
            };
            assert_eq!(pair.execution.unwrap().fallback_reason, "bad_reply");
        }
    }
    assert_eq!(metric(&server, "kempool_fallbacks_total", "bad_reply"), 8.0);
}

#[tokio::test]
async fn an_order_that_fails_says_why() {
    let scratch = Scratch::new();
    let address = Address::Unix(scratch.0.join("agent"));
    let agent = StandIn::default().listen(&address).await;
    // On a Unix socket the server's own user may give orders.
    let listen = format!("unix:{}", scratch.0.join("grpc").display());
    let board = address.to_string();
    let patience = ("POOL_BOARD_TIMEOUT", "1m");
    let (server, _client) = start(&[("LISTEN", &listen), ("BOARDS", &board), patience]).await;
    reach(&server, v1::BoardState::Ready).await;
    let client = PoolServiceClient::new(connect(&server).await);
    let pin = async |name: &str, family: &str| {
        let (name, family) = (name.into(), family.into());
        let request = v1::PinBoardRequest { name, family };
        let status = client.clone().pin_board(request).await.unwrap_err();
        format!("{}: {}", reason(&status), status.message())
    };
    for (name, family, expected) in [
        ("", "mlkem", "MISSING_FIELD: name"),
        (
            "other",
            "mlkem",
            "UNKNOWN_BOARD: name: there is no board \"other\"",
        ),
        (
            "stand-in",
            &"x".repeat(33),
            "INVALID_FIELD: family: expected at most 32",
        ),
        (
            "stand-in",
            "ldpc",
            "INVALID_FIELD: family: board \"stand-in\": it has one bitstream [2J",
        ),
    ] {
        let error = pin(name, family).await;
        assert!(error.starts_with(expected), "{error}");
    }
    agent.abort();
    reach(&server, v1::BoardState::Down).await;
    assert!(pin("stand-in", "").await.starts_with("BOARD_UNAVAILABLE"));
}

#[tokio::test(start_paused = true)]
async fn the_boards_behind_a_name_join_and_leave() {
    // They never answer, and so are down 7 s after they join.
    let silent = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [a, b, c] = silent.each_ref().map(|it| it.local_addr().unwrap());
    let twin = (Ipv6Addr::LOCALHOST, c.port()).into();
    let settings = settings(&[("POOL_BOARD_TIMEOUT", "7s")]);
    let pool = Arc::new(Pool::new(settings.limits, settings.pool));
    let answers = Mutex::new(vec![vec![twin, b, c, c], vec![a, b]]);
    let look_up = move || {
        let answer = answers.lock().unwrap().pop();
        ready(answer.ok_or(ErrorKind::NotFound.into()))
    };
    let agent = Agent::new(Address::Host("boards".into(), 1));
    let weak = Arc::downgrade(&pool);
    tokio::spawn(follow(weak, "boards".into(), agent, look_up));
    sleep(Duration::from_secs(1)).await;
    for mut expected in [vec![a, b], vec![b, c], vec![c], vec![]] {
        let views = pool.boards().into_iter();
        let mut found: Vec<SocketAddr> = views.map(|it| it.address.parse().unwrap()).collect();
        found.sort();
        expected.sort();
        assert_eq!(found, expected);
        sleep(Duration::from_secs(5)).await;
    }
}
