//! HTTP/2 by hand. tonic's client joins messages into large frames, which most others do not.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::*;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;
const INITIAL_WINDOW_SIZE: u8 = 4;

fn frame(kind: u8, flags: u8, stream: u8, payload: &[u8]) -> Vec<u8> {
    let [_, high, middle, low] = (payload.len() as u32).to_be_bytes();
    let mut bytes = vec![high, middle, low, kind, flags, 0, 0, 0, stream];
    bytes.extend_from_slice(payload);
    bytes
}

fn message(operation: &v1::Operation) -> Vec<u8> {
    let mut bytes = vec![0];
    bytes.extend((operation.encoded_len() as u32).to_be_bytes());
    bytes.extend(operation.encode_to_vec());
    bytes
}

/// HPACK's plainest form: no table, and no Huffman coding.
fn header_block(path: &str) -> Vec<u8> {
    let mut block = Vec::new();
    for (name, value) in [
        (":method", "POST"),
        (":scheme", "http"),
        (":authority", "localhost"),
        (":path", path),
        ("content-type", "application/grpc"),
    ] {
        block.push(0);
        for text in [name, value] {
            block.push(text.len() as u8);
            block.extend_from_slice(text.as_bytes());
        }
    }
    block
}

/// The payload of the next frame of this kind. The call and the connection must last until then.
async fn next(socket: &mut TcpStream, wanted: u8) -> Vec<u8> {
    loop {
        let mut header = [0_u8; 9];
        socket.read_exact(&mut header).await.unwrap();
        let [high, middle, low, kind, ..] = header;
        let mut payload = vec![0_u8; u32::from_be_bytes([0, high, middle, low]) as usize];
        socket.read_exact(&mut payload).await.unwrap();
        let ended = matches!(kind, RST_STREAM | GOAWAY);
        assert!(!ended, "{:?}", String::from_utf8_lossy(&payload));
        if kind == wanted {
            return payload;
        }
    }
}

#[tokio::test]
async fn a_stream_that_is_not_being_read_may_fill_its_window_with_short_operations() {
    let (server, _client, _scratch) = start_stalled(&[("LIMITS_STREAM_ITEMS", "1")]).await;
    let address = server.addresses()[0].to_string();
    let mut socket = TcpStream::connect(address).await.unwrap();
    let greeting = [PREFACE.to_vec(), frame(SETTINGS, 0, 0, &[])].concat();
    socket.write_all(&greeting).await.unwrap();
    let announced = next(&mut socket, SETTINGS).await;
    let setting = announced.chunks(6).find(|it| it[1] == INITIAL_WINDOW_SIZE);
    let window = u32::from_be_bytes(setting.unwrap()[2..].try_into().unwrap()) as usize;

    let stalled = Request::Keygen(keygen(v1::Placement::Hardware));
    let by_name = Request::Encapsulate(v1::EncapsulateRequest {
        key: Some(encapsulate_request::Key::KeyName("k".into())),
        ..Default::default()
    });
    let [first, short] = [stalled, by_name].map(|request| message(&operation(1, request)));
    let headers = header_block("/kempool.v1.KemService/Stream");
    let opening = [
        frame(SETTINGS, ACK, 0, &[]),
        frame(HEADERS, END_HEADERS, 1, &headers),
    ];
    socket.write_all(&opening.concat()).await.unwrap();
    // The connection's window grows for the call.
    next(&mut socket, WINDOW_UPDATE).await;
    let frames = [
        frame(DATA, 0, 1, &first),
        frame(DATA, 0, 1, &short).repeat((window - first.len()) / short.len()),
        // Frames are handled in order, so its answer shows that all were accepted.
        frame(PING, 0, 0, b"the last"),
    ];
    socket.write_all(&frames.concat()).await.unwrap();
    assert_eq!(next(&mut socket, PING).await, b"the last");
}
