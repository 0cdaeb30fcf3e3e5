//! Lets clients built on gRPC's C core (Python, C++, Ruby, PHP) call over a Unix socket.
//!
//! They send the socket's percent-encoded path as `:authority`, and the `h2` crate resets every
//! call whose authority has a `%`. No kempool server reads that header, so its value is made
//! harmless on the way in. Every length stays the same, which keeps both ends' HPACK tables in step.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::UnixStream,
};

const PREFACE_BYTES: usize = 24;
const FRAME_HEADER_BYTES: usize = 9;
const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
/// The header's name as the C core spells it: a length, then plain text. The length is a line feed,
/// which no header value may hold, so a value cannot be mistaken for it.
const NAME: &[u8] = b"\x0a:authority";
/// An HPACK string's first byte: larger means Huffman coding, equal means more length bytes.
const LONG_STRING: u8 = 0x7F;

/// A Unix socket whose incoming `:authority` values are mended.
pub struct AnyAuthority {
    socket: UnixStream,
    scanner: Scanner,
}

impl AnyAuthority {
    /// For a connection that has just been accepted.
    pub fn new(socket: UnixStream) -> Self {
        Self {
            socket,
            scanner: Scanner::new(),
        }
    }
}

/// Follows HTTP/2 framing across reads of any size, and looks only into header blocks.
struct Scanner {
    frame_header: Vec<u8>,
    payload_left: usize,
    in_headers: bool,
    field: Field,
}

/// How far into an `:authority` field the scanner is.
#[derive(Clone, Copy)]
enum Field {
    Name { matched: usize },
    Length,
    LongLength { length: usize, shift: u32 },
    Value { left: usize },
}

impl Scanner {
    fn new() -> Self {
        Self {
            frame_header: Vec::with_capacity(FRAME_HEADER_BYTES),
            payload_left: PREFACE_BYTES,
            in_headers: false,
            field: Field::Name { matched: 0 },
        }
    }

    fn mend(&mut self, mut bytes: &mut [u8]) {
        while !bytes.is_empty() {
            let (payload, rest) = bytes.split_at_mut(self.payload_left.min(bytes.len()));
            self.payload_left -= payload.len();
            if self.in_headers {
                payload
                    .iter_mut()
                    .for_each(|byte| self.field = self.field.step(byte));
            }
            let wanted = FRAME_HEADER_BYTES - self.frame_header.len();
            let (header, rest) = rest.split_at_mut(wanted.min(rest.len()));
            self.frame_header.extend_from_slice(header);
            if let [high, middle, low, kind, _, _, _, _, _] = self.frame_header[..] {
                self.payload_left = u32::from_be_bytes([0, high, middle, low]) as usize;
                self.in_headers = matches!(kind, HEADERS | CONTINUATION);
                self.frame_header.clear();
            }
            bytes = rest;
        }
    }
}

impl Field {
    fn step(self, byte: &mut u8) -> Self {
        let value = |left| {
            if left == 0 {
                Self::Name { matched: 0 }
            } else {
                Self::Value { left }
            }
        };
        match self {
            Self::Name { matched } if *byte != NAME[matched] => Self::Name {
                matched: (*byte == NAME[0]).into(),
            },
            Self::Name { matched } if matched + 1 < NAME.len() => Self::Name {
                matched: matched + 1,
            },
            Self::Name { .. } => Self::Length,
            Self::Length => match *byte {
                ..LONG_STRING => value((*byte).into()),
                LONG_STRING => Self::LongLength {
                    length: LONG_STRING.into(),
                    shift: 0,
                },
                _ => value(0),
            },
            Self::LongLength { length, shift } => {
                let length = length + (usize::from(*byte & 0x7F) << shift);
                match (*byte & 0x80, shift) {
                    (0, _) => value(length),
                    (_, 0) => Self::LongLength { length, shift: 7 },
                    _ => value(0),
                }
            }
            Self::Value { left } => {
                if !byte.is_ascii_alphanumeric() {
                    *byte = b'-';
                }
                value(left - 1)
            }
        }
    }
}

impl AsyncRead for AnyAuthority {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.socket).poll_read(context, buffer))?;
        self.scanner.mend(&mut buffer.filled_mut()[start..]);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for AnyAuthority {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A connection's bytes, with `field` in a header block that is split over two frames, and a
    /// look-alike in a message.
    fn connection(field: &[u8]) -> Vec<u8> {
        let frame = |kind, payload: &[u8]| {
            [
                &(payload.len() as u32).to_be_bytes()[1..],
                &[kind, 0, 0, 0, 0, 1],
                payload,
            ]
            .concat()
        };
        let block = [b"\x40", NAME, field, b"\x40\x02te\x03a%b"].concat();
        let (first, second) = block.split_at(15);
        let message = frame(0, &[NAME, b"\x03a%b"].concat());
        let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec();
        [
            preface,
            frame(4, &[]),
            frame(HEADERS, first),
            frame(CONTINUATION, second),
            message,
        ]
        .concat()
    }

    #[test]
    fn only_the_authority_changes_however_the_bytes_arrive() {
        let long = |byte| [&[0x7F, 0x81, 0x01][..], &[byte; 256]].concat();
        for (sent, mended) in [
            (b"\x0ctmp%2Fa.sock".to_vec(), b"\x0ctmp-2Fa-sock".to_vec()),
            (long(b'%'), long(b'-')),
            (b"\x83%%%".to_vec(), b"\x83%%%".to_vec()),
        ] {
            for read_size in 1..400 {
                let (mut bytes, mut scanner) = (connection(&sent), Scanner::new());
                bytes
                    .chunks_mut(read_size)
                    .for_each(|read| scanner.mend(read));
                assert_eq!(bytes, connection(&mended));
            }
        }
    }
}
