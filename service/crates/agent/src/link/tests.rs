//! Messages go around h2 whole, however frames and reads cut them.

use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use kempool_proto::board::{RunBatchRequest, RunBatchResponse};
use prost::Message;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, duplex},
    task::JoinSet,
    time::sleep,
};
use tonic::{Code, Status, codegen::http::Request};

use super::{
    Call, ReadAhead,
    bypass::{Bypass, Zeros},
    connection::sending,
};

const MAX_BYTES: usize = 200_000;

fn noise(rng: &mut Rng, most: usize) -> Vec<u8> {
    (0..rng.usize(1..most)).map(|_| rng.u8(1..)).collect()
}

fn framed(message: &[u8]) -> Vec<u8> {
    [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat()
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = &(payload.len() as u32).to_be_bytes()[1..];
    [length, &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

#[tokio::test]
async fn h2_reads_every_byte_but_the_payloads_and_streams_get_those() {
    for seed in 0..50 {
        let mut rng = Rng::with_seed(seed);
        let (mut sent, mut shown) = (vec![b'P'; 24], vec![b'P'; 24]);
        let messages = [1, 3, 5].map(|id| (id, framed(&noise(&mut rng, 3000))));
        let mut left = Vec::from_iter(messages.iter().map(|(id, bytes)| (*id, &bytes[..])));
        for (id, _) in &left {
            let headers = frame(1, 0, *id, &noise(&mut rng, 50));
            (sent, shown) = ([sent, headers.clone()].concat(), [shown, headers].concat());
        }
        while !left.is_empty() {
            let index = rng.usize(..left.len());
            let (id, rest) = &mut left[index];
            let piece = rest.split_off(..rng.usize(..=rest.len())).unwrap();
            let (padding, ping) = (rng.u8(..), frame(6, 0x8, 0, &noise(&mut rng, 9)));
            let is_padded = rng.bool();
            let data = |piece: &[u8]| {
                let padded = [&[padding], piece, &vec![0; padding.into()]].concat();
                let (flags, payload) = if is_padded {
                    (8, &padded[..])
                } else {
                    (0, piece)
                };
                [frame(0, flags, *id | 1 << 31, payload), ping.clone()].concat()
            };
            sent.extend(data(piece));
            shown.extend(data(&vec![0; piece.len()]));
            left.retain(|(_, rest)| !rest.is_empty());
        }
        let (mut near, far) = duplex(rng.usize(1..200));
        let mut bypass = Bypass::new(Box::new(ReadAhead::new(Box::new(far))), MAX_BYTES);
        tokio::spawn(async move { near.write_all(&sent).await });
        let mut read = Vec::new();
        bypass.read_to_end(&mut read).await.unwrap();
        assert_eq!(read, shown);
        for (id, message) in messages {
            assert_eq!(bypass.stream(id, |it| it.request.clone()), Some(message));
        }
    }
}

type Client = h2::client::SendRequest<Bytes>;

/// A connection whose calls answer with their batch's input.
async fn echo(window: u32, pipe_bytes: usize) -> (Client, Bypass) {
    let (near, far) = duplex(pipe_bytes);
    let bypass = Bypass::new(Box::new(ReadAhead::new(Box::new(far))), MAX_BYTES);
    let wire = bypass.clone();
    tokio::spawn(async move {
        let builder = h2::server::Builder::new();
        let handshake = builder.handshake::<_, Zeros>(wire.clone());
        let mut connection = sending(&wire, handshake).await.unwrap().unwrap();
        while let Some(Some(Ok((request, respond)))) = sending(&wire, connection.accept()).await {
            let mut call = Call::new(request.into_body(), respond, wire.clone());
            tokio::spawn(async move {
                let outcome = match call.receive::<RunBatchRequest>(MAX_BYTES).await {
                    Ok(batch) => call.send_with(&RunBatchResponse::default(), 1, batch.input),
                    Err(status) => Err(status),
                };
                call.finish(outcome);
            });
        }
    });
    let mut builder = h2::client::Builder::new();
    let handshake = builder.initial_window_size(window).handshake(near);
    let (client, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    (client, bypass)
}

/// Leaves after `pieces` of the reply.
async fn call(client: Client, body: Vec<u8>, pieces: usize) -> Result<Vec<u8>, Code> {
    let request = Request::post("http://agent/echo").body(()).unwrap();
    let mut client = client.ready().await.unwrap();
    let (response, mut stream) = client.send_request(request, false).unwrap();
    stream.send_data(body.into(), true).unwrap();
    let (head, mut body) = response.await.unwrap().into_parts();
    if let Some(status) = Status::from_header_map(&head.headers) {
        return Err(status.code());
    }
    let mut reply = Vec::new();
    for _ in 0..pieces {
        let Some(piece) = body.data().await.transpose().unwrap() else {
            return Ok(reply);
        };
        body.flow_control().release_capacity(piece.len()).unwrap();
        reply.extend(piece);
    }
    Err(Code::Cancelled)
}

fn batch(input: &[u8]) -> Vec<u8> {
    let request = RunBatchRequest {
        input: input.to_vec().into(),
        ..Default::default()
    };
    framed(&request.encode_to_vec())
}

#[tokio::test(start_paused = true)]
async fn calls_side_by_side_get_their_own_bytes_and_leave_no_stream_behind() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let (client, bypass) = echo(rng.u32(3000..100_000), rng.usize(100..50_000)).await;
        let mut calls = JoinSet::new();
        for _ in 0..12 {
            let most = rng.choice([20, 400, 150_000]).unwrap();
            let input = noise(&mut rng, most);
            let pieces = rng.choice([0, 2, usize::MAX, usize::MAX]).unwrap();
            let calling = call(client.clone(), batch(&input), pieces);
            calls.spawn(async move { (input, pieces, calling.await) });
        }
        for (input, pieces, reply) in calls.join_all().await {
            let expected = RunBatchResponse {
                output: input.into(),
                ..Default::default()
            };
            let has_left = pieces < usize::MAX && reply == Err(Code::Cancelled);
            assert!(has_left || reply == Ok(framed(&expected.encode_to_vec())));
        }
        sleep(Duration::from_secs(1)).await;
        assert!((0..30).all(|id| bypass.stream(id, |_| ()).is_none()));
    }
}

#[tokio::test]
async fn a_body_that_is_not_one_plain_message_is_refused_and_the_next_is_served() {
    let (client, _) = echo(65_535, 4096).await;
    let good = batch(b"a secret");
    for (body, code) in [
        (vec![], Code::InvalidArgument),
        (good[..3].to_vec(), Code::InvalidArgument),
        (good[..good.len() - 1].to_vec(), Code::InvalidArgument),
        (good.repeat(2), Code::InvalidArgument),
        (framed(&[0xFF]), Code::InvalidArgument),
        ([&[1], &good[1..]].concat(), Code::Unimplemented),
        (vec![0, 0xFF, 0xFF, 0xFF, 0xFF], Code::ResourceExhausted),
    ] {
        assert_eq!(call(client.clone(), body, usize::MAX).await, Err(code));
        assert!(call(client.clone(), good.clone(), usize::MAX).await.is_ok());
    }
}
