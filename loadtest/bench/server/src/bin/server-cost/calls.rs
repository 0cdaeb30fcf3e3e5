//! The ways in which a client sends the workload.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use kempool_bench_server::Result;
use kempool_proto::v1::{self, kem_service_client::KemServiceClient};
use tokio::{sync::mpsc, task::JoinSet};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Streaming, transport::Channel};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::workload::Workload;

/// Enough to keep the server's workers busy while a reply travels.
const BATCHES_IN_FLIGHT: usize = 4;
const CALLS_IN_FLIGHT: usize = 64;

#[derive(Clone, Copy)]
pub(crate) enum Mode {
    Batch(usize),
    Stream,
    Unary,
    /// Unary calls whose answers are not real, and so are not checked.
    Echo,
}

/// Sends `count` operations of default placement. Calls take the connections in turn.
pub(crate) async fn send(
    workload: &Arc<Workload>,
    channels: &[Channel],
    mode: Mode,
    count: usize,
) -> Result<()> {
    let (size, in_flight) = match mode {
        Mode::Batch(size) => (size, BATCHES_IN_FLIGHT),
        Mode::Stream => (count, 1),
        Mode::Unary | Mode::Echo => (1, CALLS_IN_FLIGHT),
    };
    let mut calls = JoinSet::new();
    for (first, channel) in (0..count).step_by(size).zip(channels.iter().cycle()) {
        if calls.len() == in_flight
            && let Some(done) = calls.join_next().await
        {
            done??;
        }
        let client = KemServiceClient::new(channel.clone());
        calls.spawn(call(Arc::clone(workload), client, mode, first, size));
    }
    calls.join_all().await.into_iter().collect()
}

async fn call(
    workload: Arc<Workload>,
    mut client: KemServiceClient<Channel>,
    mode: Mode,
    first: usize,
    size: usize,
) -> Result<()> {
    let source = Arc::clone(&workload);
    let operations = (first..first + size).map(move |id| source.operation(id));
    let mut answered = 0;
    let mut check = |result| {
        answered += 1;
        workload.check_result(result)
    };
    match mode {
        Mode::Unary => {
            let answer = client.encapsulate(workload.request(first)).await?;
            return workload.check(first, answer.into_inner());
        }
        Mode::Echo => {
            return Ok(client
                .encapsulate(workload.request(first))
                .await
                .map(drop)?);
        }
        Mode::Batch(_) => {
            let request = v1::BatchRequest::from(operations.collect::<Vec<_>>());
            let results = client.batch(request).await?.into_inner().results;
            results.into_iter().try_for_each(check)?;
        }
        Mode::Stream => {
            let results = client.stream(tokio_stream::iter(operations)).await?;
            let mut results = results.into_inner();
            while let Some(result) = results.message().await? {
                check(result)?;
            }
        }
    }
    match answered == size {
        true => Ok(()),
        false => Err("the server left operations unanswered".into()),
    }
}

/// A stream that has had one answer. It stays open until this is dropped.
pub(crate) async fn open_stream(
    workload: &Workload,
    channel: &Channel,
) -> Result<(mpsc::Sender<v1::Operation>, Streaming<v1::OperationResult>)> {
    let (sender, operations) = mpsc::channel(1);
    sender.send(workload.operation(1)).await?;
    let mut client = KemServiceClient::new(channel.clone());
    let results = client.stream(ReceiverStream::new(operations)).await?;
    let mut results = results.into_inner();
    workload.check_result(results.message().await?.ok_or("the stream ended")?)?;
    Ok((sender, results))
}

/// The median times of a health check and of an encapsulation, which take turns.
pub(crate) async fn lone_latencies(
    workload: &Workload,
    channel: &Channel,
    count: usize,
) -> Result<[Duration; 2]> {
    let mut health = HealthClient::new(channel.clone());
    let mut kem = KemServiceClient::new(channel.clone());
    let (mut checks, mut encapsulations) = (Vec::new(), Vec::new());
    for id in 0..count {
        let (request, start) = (workload.request(id), Instant::now());
        health.check(HealthCheckRequest::default()).await?;
        let between = Instant::now();
        let answer = kem.encapsulate(request).await?;
        encapsulations.push(between.elapsed());
        checks.push(between - start);
        workload.check(id, answer.into_inner())?;
    }
    Ok([checks, encapsulations].map(|mut times| *times.select_nth_unstable(count / 2).1))
}
