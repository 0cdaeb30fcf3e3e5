use std::collections::HashSet;

use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use super::*;
use v1::Placement::{Hardware, Software, Unspecified};

/// All zeros is a valid public key.
const KEY: [u8; 1184] = [0; 1184];

#[tokio::test]
async fn secrets_agree_and_diagnostics_need_the_right() {
    for (right, batch_size) in [("false", 0), ("true", 1)] {
        let (_server, mut client) = start(&[("DIAGNOSTICS", right)]).await;
        let expected = v1::Execution {
            backend: v1::Backend::Software.into(),
            batch_size,
            ..Default::default()
        };
        assert_eq!(exchange(&mut client, Unspecified).await, expected);
    }
}

#[tokio::test]
async fn randomness_is_fresh_unless_a_seed_is_given() {
    let (_server, mut client) = start(&[]).await;
    let seeded = v1::KeygenRequest {
        seed: Some(vec![5; 64]),
        ..keygen(Software)
    };
    let kinds = [
        Request::Keygen(seeded),
        Request::Keygen(keygen(Software)),
        Request::Encapsulate(encap(&KEY)),
    ];
    for (request, distinct) in kinds.into_iter().zip([1, 300, 300]) {
        let results = batch(&mut client, vec![operation(0, request); 300])
            .await
            .unwrap();
        assert_eq!(
            results
                .iter()
                .map(Message::encode_to_vec)
                .collect::<HashSet<_>>()
                .len(),
            distinct
        );
    }
}

fn bad_requests() -> Vec<(Option<Request>, &'static str)> {
    let named = |algorithm: &str| v1::KeygenRequest {
        algorithm: algorithm.into(),
        ..keygen(Software)
    };
    let stored = Some(encapsulate_request::Key::KeyName("web".into()));
    [
        (Request::Keygen(named("Kyber768")), "UNKNOWN_ALGORITHM"),
        (
            Request::Keygen(named(&"é".repeat(100_000))),
            "UNKNOWN_ALGORITHM",
        ),
        (Request::Keygen(named("")), "MISSING_FIELD"),
        (
            Request::Keygen(v1::KeygenRequest {
                placement: 7,
                ..keygen(Software)
            }),
            "INVALID_FIELD",
        ),
        (
            Request::Keygen(v1::KeygenRequest {
                seed: Some(vec![]),
                ..keygen(Software)
            }),
            "WRONG_LENGTH",
        ),
        (Request::Keygen(keygen(Hardware)), "NO_BOARD"),
        (Request::Encapsulate(encap(&KEY[1..])), "WRONG_LENGTH"),
        (
            Request::Encapsulate(encap(&[0xFF; 1184])),
            "INVALID_PUBLIC_KEY",
        ),
        (
            Request::Encapsulate(v1::EncapsulateRequest {
                key: None,
                ..encap(&KEY)
            }),
            "MISSING_FIELD",
        ),
        (
            Request::Encapsulate(v1::EncapsulateRequest {
                key: stored,
                ..Default::default()
            }),
            "PERMISSION_DENIED",
        ),
        (
            Request::Decapsulate(decap(&[0; 2400], &[0; 1088])),
            "INVALID_PRIVATE_KEY",
        ),
        (
            Request::Decapsulate(decap(&[0; 64], &[0; 1087])),
            "WRONG_LENGTH",
        ),
        (
            Request::Decapsulate(v1::DecapsulateRequest {
                key_version: 1,
                ..decap(&[0; 64], &[0; 1088])
            }),
            "INVALID_FIELD",
        ),
    ]
    .into_iter()
    .map(|(request, reason)| (Some(request), reason))
    .chain([(None, "MISSING_FIELD")])
    .collect()
}

#[tokio::test]
async fn bad_input_gets_the_same_reason_alone_in_a_batch_and_on_a_stream() {
    let (server, mut client) = start(&[]).await;
    let (mut operations, mut expected) = (Vec::new(), Vec::new());
    for (request, wanted) in bad_requests() {
        let status = match request.clone() {
            Some(Request::Keygen(request)) => client.keygen(request).await.err(),
            Some(Request::Encapsulate(request)) => client.encapsulate(request).await.err(),
            Some(Request::Decapsulate(request)) => client.decapsulate(request).await.err(),
            None => None,
        };
        assert_eq!(
            status.as_ref().map(reason).as_deref(),
            request.as_ref().map(|_| wanted)
        );
        for (request, wanted) in [
            (request, wanted),
            (Some(Request::Encapsulate(encap(&KEY))), "ok"),
        ] {
            let id = operations.len() as u64;
            operations.push(v1::Operation {
                id,
                request,
                timeout: None,
            });
            expected.push((id, wanted.to_string()));
        }
    }
    let summary = |result: &v1::OperationResult| (result.id, item_reason(result));
    let results = batch(&mut client, operations.clone()).await.unwrap();
    assert_eq!(results.iter().map(summary).collect::<Vec<_>>(), expected);

    let mut stream = client
        .stream(tokio_stream::iter(operations))
        .await
        .unwrap()
        .into_inner();
    let mut results = Vec::new();
    while let Some(result) = stream.message().await.unwrap() {
        results.push(summary(&result));
    }
    results.sort();
    assert_eq!(results, expected);
    // What the policy refuses never becomes an operation.
    assert_eq!(
        metric(&server, "kempool_operations_total", "invalid"),
        11.0 + 12.0 + 12.0
    );
    let mut metrics = server.metrics().into_iter();
    let refusals = metrics.find(|metric| metric.name == "kempool_refusals_total");
    let counts = refusals.unwrap().samples.into_iter().map(|it| it.value);
    assert_eq!(counts.sum::<f64>(), 3.0);
}

#[tokio::test]
async fn the_largest_legal_batches_pass_on_an_idle_server() {
    let (_server, mut client) = start(&[]).await;
    let request = v1::DecapsulateRequest {
        algorithm: "ML-KEM-1024".into(),
        ..decap(&[1; 64], &[0; 1568])
    };
    for (request, count) in [
        (Request::Decapsulate(request), 4096),
        (Request::Encapsulate(encap(&KEY)), 3500),
    ] {
        let results = batch(&mut client, vec![operation(u64::MAX, request); count])
            .await
            .unwrap();
        assert_eq!(
            results
                .iter()
                .filter(|result| item_reason(result) == "ok")
                .count(),
            count
        );
    }
    assert_eq!(batch(&mut client, vec![]).await.unwrap(), []);
}

#[tokio::test]
async fn oversized_requests_name_their_limit_and_run_nothing() {
    let (server, mut client) = start(&[]).await;
    let huge = operation(0, Request::Encapsulate(encap(&vec![0; 16 << 20])));
    for (operations, wanted, words) in [
        (
            vec![v1::Operation::default(); 4097],
            "TOO_MANY_ITEMS",
            "4097 items, but the limit is 4096",
        ),
        (
            vec![v1::Operation::default(); 70_000],
            "TOO_MANY_ITEMS",
            "got 70000 items",
        ),
        (
            vec![operation(0, Request::Keygen(keygen(Software))); 4096],
            "REPLY_TOO_LARGE",
            "use Stream",
        ),
        (
            vec![huge.clone()],
            "REQUEST_TOO_LARGE",
            "the limit is 16777216 (limits.request_bytes)",
        ),
    ] {
        let status = batch(&mut client, operations).await.unwrap_err();
        assert_eq!(
            (status.code(), reason(&status).as_str()),
            (Code::InvalidArgument, wanted)
        );
        assert!(status.message().contains(words), "{}", status.message());
    }
    assert_eq!(metric(&server, "kempool_operations_total", ALGORITHM), 0.0);

    let operations = [operation(1, Request::Keygen(keygen(Software))), huge];
    let mut stream = client
        .stream(tokio_stream::iter(operations))
        .await
        .unwrap()
        .into_inner();
    assert_eq!(stream.message().await.unwrap().unwrap().id, 1);
    assert_eq!(
        reason(&stream.message().await.unwrap_err()),
        "REQUEST_TOO_LARGE"
    );
}

#[tokio::test]
async fn a_full_queue_refuses_the_items_past_its_limit() {
    let (_server, mut client) = start(&[("LIMITS_QUEUE_ITEMS", "2")]).await;
    let results = batch(
        &mut client,
        vec![operation(0, Request::Keygen(keygen(Software))); 3],
    )
    .await;
    assert_eq!(
        results.unwrap().iter().map(item_reason).collect::<Vec<_>>(),
        ["ok", "ok", "QUEUE_FULL"]
    );
}

#[tokio::test]
async fn an_items_timeout_ends_only_that_item() {
    let (_server, mut client, _scratch) = start_stalled(&[]).await;
    let timed = |placement, seconds, nanos| v1::Operation {
        timeout: Some(prost_types::Duration { seconds, nanos }),
        ..operation(0, Request::Keygen(keygen(placement)))
    };
    let operations = vec![
        timed(Hardware, 0, 10_000_000),
        timed(Software, i64::MAX, 0),
        timed(Software, -1, 0),
    ];
    let results = batch(&mut client, operations).await.unwrap();
    let reasons: Vec<_> = results.iter().map(item_reason).collect();
    assert_eq!(reasons, ["DEADLINE_EXCEEDED", "ok", "INVALID_FIELD"]);
}

#[tokio::test]
async fn a_call_without_a_deadline_gets_the_servers() {
    let (_server, mut client, _scratch) = start_stalled(&[("LIMITS_CALL_TIME", "20ms")]).await;
    let waiting = vec![operation(0, Request::Keygen(keygen(Hardware)))];
    let unary = client.keygen(keygen(Hardware)).await.unwrap_err();
    for status in [unary, batch(&mut client, waiting).await.unwrap_err()] {
        assert_eq!(
            (status.code(), reason(&status).as_str()),
            (Code::DeadlineExceeded, "DEADLINE_EXCEEDED")
        );
    }
}

/// tonic's client minds a deadline only until the reply's headers, so the server must end these.
#[tokio::test]
async fn a_streamed_reply_ends_at_its_callers_deadline() {
    fn timed<T>(message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        request.set_timeout(Duration::from_secs(3));
        request
    }
    async fn end<T>(replies: tonic::Response<Streaming<T>>) -> Status {
        let mut replies = replies.into_inner();
        assert!(replies.message().await.unwrap().is_some());
        let next = timeout(Duration::from_secs(60), replies.message()).await;
        next.unwrap().err().unwrap()
    }
    let (server, mut client) = start(&[]).await;
    let (sender, receiver) = mpsc::unbounded_channel();
    let first = operation(0, Request::Keygen(keygen(Software)));
    sender.send(first).unwrap();
    let operations = timed(UnboundedReceiverStream::new(receiver));
    let results = client.stream(operations).await.unwrap();
    let mut health = HealthClient::new(connect(&server).await);
    let watch = timed(HealthCheckRequest::default());
    let statuses = health.watch(watch).await.unwrap();
    for status in [end(results).await, end(statuses).await] {
        assert_eq!(
            (status.code(), reason(&status).as_str()),
            (Code::DeadlineExceeded, "DEADLINE_EXCEEDED")
        );
    }
}

#[tokio::test]
async fn a_full_stream_is_not_read_and_closing_it_cancels_its_work() {
    let (server, mut client, _scratch) = start_stalled(&[("LIMITS_STREAM_ITEMS", "8")]).await;
    let operations = vec![operation(0, Request::Keygen(keygen(Hardware))); 100];
    let stream = client.stream(tokio_stream::iter(operations)).await.unwrap();
    let queued = || metric(&server, "kempool_queue_items", ALGORITHM);
    until(async || queued() >= 8.0).await;
    exchange(&mut client, Software).await;
    assert_eq!(queued(), 8.0);
    drop(stream);
    until(async || queued() == 0.0).await;
    assert_eq!(
        metric(&server, "kempool_operations_total", "cancelled"),
        8.0
    );
}

#[tokio::test]
async fn a_stream_longer_than_its_window_answers_everything_once() {
    let (_server, mut client) = start(&[("LIMITS_STREAM_ITEMS", "16")]).await;
    let operations = (0..2000).map(|id| operation(id, Request::Encapsulate(encap(&KEY))));
    let mut stream = client
        .stream(tokio_stream::iter(operations))
        .await
        .unwrap()
        .into_inner();
    let mut seen = HashSet::new();
    while let Some(result) = stream.message().await.unwrap() {
        assert!(item_reason(&result) == "ok" && seen.insert(result.id));
    }
    assert_eq!(seen.len(), 2000);
}
