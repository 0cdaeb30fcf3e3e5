//! Requests, put together from parts that were encoded beforehand.

use std::{mem, time::Duration};

use prost::{
    Message,
    bytes::{BufMut, Bytes, BytesMut},
    encoding::{WireType, encode_key, encode_varint, encoded_len_varint},
};

const PREFIX_BYTES: usize = 5;
/// Larger requests are shared among the calls that send them.
const MAX_COPIED_BYTES: usize = 16 << 10;

// The fields of an operation and a batch, in either service. Each has a key of one byte.
const ID: u32 = 1;
const FIRST_KIND: u32 = 2;
const TIMEOUT: u32 = 5;
const OPERATIONS: u32 = 1;

/// An encoded request of one operation.
#[derive(Clone)]
pub(crate) struct Request {
    /// Its kind's place among those of its service, from 0.
    pub(crate) kind: usize,
    pub(crate) bytes: Bytes,
}

/// Messages to send, in pieces.
#[derive(Default)]
pub(crate) struct Body {
    pieces: Vec<Bytes>,
    open: BytesMut,
}

/// The size of a field that holds `length` bytes.
fn delimited(length: usize) -> usize {
    1 + encoded_len_varint(length as u64) + length
}

fn operation_bytes(id: u64, request: &Request) -> usize {
    1 + encoded_len_varint(id) + delimited(request.bytes.len())
}

impl Body {
    /// One message.
    pub(crate) fn of(message: &Bytes) -> Self {
        let mut body = Self::default();
        body.begin(message.len());
        body.append(message);
        body
    }

    /// A `BatchRequest`, whose ids count from 0.
    pub(crate) fn batch<'a>(requests: impl Iterator<Item = &'a Request> + Clone) -> Self {
        let sizes = (0..).zip(requests.clone());
        let mut body = Self::default();
        body.begin(
            sizes
                .map(|(id, it)| delimited(operation_bytes(id, it)))
                .sum(),
        );
        for (id, request) in (0..).zip(requests) {
            body.field(OPERATIONS, operation_bytes(id, request));
            body.operation(id, request);
        }
        body
    }

    /// Adds an `Operation` of a stream.
    pub(super) fn push(&mut self, id: u64, request: &Request, timeout: Duration) {
        let timeout = prost_types::Duration::try_from(timeout).unwrap_or_default();
        self.begin(operation_bytes(id, request) + delimited(timeout.encoded_len()));
        self.operation(id, request);
        prost::encoding::message::encode(TIMEOUT, &timeout, &mut self.open);
    }

    pub(super) fn into_pieces(mut self) -> impl Iterator<Item = Bytes> {
        let last = (!self.open.is_empty()).then(|| mem::take(&mut self.open).freeze());
        self.pieces.into_iter().chain(last)
    }

    fn begin(&mut self, length: usize) {
        if length < 8 * MAX_COPIED_BYTES {
            self.open.reserve(PREFIX_BYTES + length);
        }
        self.open.put_u8(0);
        self.open.put_u32(u32::try_from(length).unwrap_or(u32::MAX));
    }

    fn field(&mut self, number: u32, length: usize) {
        encode_key(number, WireType::LengthDelimited, &mut self.open);
        encode_varint(length as u64, &mut self.open);
    }

    fn operation(&mut self, id: u64, request: &Request) {
        prost::encoding::uint64::encode(ID, &id, &mut self.open);
        self.field(FIRST_KIND + request.kind as u32, request.bytes.len());
        self.append(&request.bytes);
    }

    fn append(&mut self, bytes: &Bytes) {
        if bytes.len() <= MAX_COPIED_BYTES {
            self.open.extend_from_slice(bytes);
        } else {
            self.pieces
                .extend([self.open.split().freeze(), bytes.clone()]);
        }
    }
}

#[cfg(test)]
mod tests {
    use kempool_algorithms::Operation;
    use kempool_proto::v1::{self, encapsulate_request::Key, operation};

    use super::*;

    fn message<M: Message + Default>(body: Body) -> M {
        let bytes = body.into_pieces().collect::<Vec<_>>().concat();
        let (prefix, message) = bytes.split_at(PREFIX_BYTES);
        assert_eq!(prefix[1..], (message.len() as u32).to_be_bytes());
        M::decode(message).unwrap()
    }

    #[test]
    fn the_generated_code_reads_what_is_written_here() {
        let encap = |size| v1::EncapsulateRequest {
            key: Some(Key::PublicKey(vec![7; size])),
            ..Default::default()
        };
        let keygen = v1::KeygenRequest::default();
        let decap = v1::DecapsulateRequest {
            key_version: 3,
            ..Default::default()
        };
        let cases = [
            (
                Operation::Keygen,
                keygen.encode_to_vec(),
                operation::Request::Keygen(keygen),
            ),
            (
                Operation::Encap,
                encap(1 << 20).encode_to_vec(),
                operation::Request::Encapsulate(encap(1 << 20)),
            ),
            (
                Operation::Encap,
                encap(125).encode_to_vec(),
                operation::Request::Encapsulate(encap(125)),
            ),
            (
                Operation::Decap,
                decap.encode_to_vec(),
                operation::Request::Decapsulate(decap),
            ),
        ]
        .map(|(operation, bytes, whole)| {
            (
                Request {
                    kind: operation as usize,
                    bytes: bytes.into(),
                },
                whole,
            )
        });

        let batch: v1::BatchRequest = message(Body::batch(cases.iter().map(|(it, _)| it)));
        for (id, (request, whole)) in cases.iter().enumerate() {
            let mut expected = v1::Operation {
                id: id as u64,
                request: Some(whole.clone()),
                timeout: None,
            };
            assert_eq!(batch.operations[id], expected);
            let (mut body, timeout) = (Body::default(), Duration::from_millis(1500));
            body.push(u64::MAX, request, timeout);
            (expected.id, expected.timeout) = (u64::MAX, timeout.try_into().ok());
            assert_eq!(message::<v1::Operation>(body), expected);
        }
    }
}
