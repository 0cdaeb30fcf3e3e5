//! Lets grpc-java, and clients built on gRPC's C core (Python, C++, Ruby, PHP), call over a Unix
//! socket.
//!
//! They send the socket's path as `:authority`, plain or percent-encoded, and the `h2` crate resets
//! every call whose authority has a `/` or a `%` (hyperium/h2#487). No kempool server reads that
//! header, so its value is made harmless on the way in. Every length stays the same, which keeps
//! both ends' HPACK tables in step. These clients use no Huffman coding, and such values are left.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const PREFACE_BYTES: usize = 24;
const FRAME_HEADER_BYTES: usize = 9;
const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;
const PRIORITY_BYTES: usize = 5;
/// The header's name, and its index in HPACK's static table.
const NAME: &[u8] = b":authority";
const NAME_INDEX: usize = 1;

/// A socket whose incoming `:authority` values are mended.
pub struct AnyAuthority<S> {
    socket: S,
    scanner: Scanner,
}

impl<S> AnyAuthority<S> {
    /// For a connection that has just been accepted.
    pub fn new(socket: S) -> Self {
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
    /// Whether the payload's next byte is the length of its padding.
    is_padded: bool,
    /// How many bytes of the payload come before the rest of the header block, and how many after.
    before_block: usize,
    after_block: usize,
    field: Field,
}

/// How far into a header field the scanner is (RFC 7541, section 6).
#[derive(Clone, Copy)]
enum Field {
    Start,
    /// Within an integer that did not fit its first byte.
    Integer {
        of: Integer,
        sum: usize,
        shift: u32,
    },
    NameLength,
    Name {
        left: usize,
        is_authority: bool,
    },
    ValueLength {
        is_authority: bool,
    },
    Value {
        left: usize,
        is_authority: bool,
    },
}

/// What an integer stands for.
#[derive(Clone, Copy)]
enum Integer {
    /// A whole field's index, or the table's size.
    Alone,
    NameIndex,
    NameLength {
        is_plain: bool,
    },
    ValueLength {
        is_authority: bool,
    },
}

impl Scanner {
    fn new() -> Self {
        Self {
            frame_header: Vec::with_capacity(FRAME_HEADER_BYTES),
            payload_left: PREFACE_BYTES,
            in_headers: false,
            is_padded: false,
            before_block: 0,
            after_block: 0,
            field: Field::Start,
        }
    }

    fn mend(&mut self, mut bytes: &mut [u8]) {
        while !bytes.is_empty() {
            let (payload, rest) = bytes.split_at_mut(self.payload_left.min(bytes.len()));
            match self.in_headers {
                true => payload.iter_mut().for_each(|byte| self.step(byte)),
                false => self.payload_left -= payload.len(),
            }
            let wanted = FRAME_HEADER_BYTES - self.frame_header.len();
            let (header, rest) = rest.split_at_mut(wanted.min(rest.len()));
            self.frame_header.extend_from_slice(header);
            if let [high, middle, low, kind, flags, _, _, _, _] = self.frame_header[..] {
                let has = |flag| kind == HEADERS && flags & flag != 0;
                self.payload_left = u32::from_be_bytes([0, high, middle, low]) as usize;
                self.in_headers = matches!(kind, HEADERS | CONTINUATION);
                self.is_padded = has(PADDED);
                self.before_block = usize::from(has(PRIORITY)) * PRIORITY_BYTES;
                self.after_block = 0;
                self.frame_header.clear();
            }
            bytes = rest;
        }
    }

    /// Takes one byte of a frame that holds a header block.
    fn step(&mut self, byte: &mut u8) {
        if self.is_padded {
            (self.is_padded, self.after_block) = (false, (*byte).into());
        } else if self.before_block > 0 {
            self.before_block -= 1;
        } else if self.payload_left > self.after_block {
            self.field = self.field.step(byte);
        }
        self.payload_left -= 1;
    }
}

impl Integer {
    /// `mask` covers the bits of its first byte that belong to it.
    fn begin(self, byte: u8, mask: u8) -> Field {
        let sum = usize::from(byte & mask);
        match byte & mask == mask {
            true => Field::Integer {
                of: self,
                sum,
                shift: 0,
            },
            false => self.end(sum),
        }
    }

    fn end(self, number: usize) -> Field {
        match (self, number) {
            (Self::Alone, _) | (Self::ValueLength { .. }, 0) => Field::Start,
            (Self::NameIndex, 0) => Field::NameLength,
            (Self::NameIndex, index) => Field::ValueLength {
                is_authority: index == NAME_INDEX,
            },
            (Self::NameLength { .. }, 0) => Field::ValueLength {
                is_authority: false,
            },
            (Self::NameLength { is_plain }, left) => Field::Name {
                left,
                is_authority: is_plain && left == NAME.len(),
            },
            (Self::ValueLength { is_authority }, left) => Field::Value { left, is_authority },
        }
    }
}

impl Field {
    fn step(self, byte: &mut u8) -> Self {
        // In a string's length this bit means Huffman coding, and in an integer that more follows.
        let is_plain = *byte & 0x80 == 0;
        match self {
            Self::Start => match *byte {
                0x80.. => Integer::Alone.begin(*byte, 0x7F),
                0x40.. => Integer::NameIndex.begin(*byte, 0x3F),
                0x20.. => Integer::Alone.begin(*byte, 0x1F),
                _ => Integer::NameIndex.begin(*byte, 0x0F),
            },
            Self::Integer { of, sum, shift } => {
                let sum = sum + (usize::from(*byte & 0x7F) << shift);
                // `h2` ends a connection that sends anything longer.
                match is_plain || shift == 21 {
                    true => of.end(sum),
                    false => Self::Integer {
                        of,
                        sum,
                        shift: shift + 7,
                    },
                }
            }
            Self::NameLength => Integer::NameLength { is_plain }.begin(*byte, 0x7F),
            Self::Name { left, is_authority } => {
                let is_authority = is_authority && *byte == NAME[NAME.len() - left];
                match left - 1 {
                    0 => Self::ValueLength { is_authority },
                    left => Self::Name { left, is_authority },
                }
            }
            Self::ValueLength { is_authority } => {
                let is_authority = is_authority && is_plain;
                Integer::ValueLength { is_authority }.begin(*byte, 0x7F)
            }
            Self::Value { left, is_authority } => {
                if is_authority && !byte.is_ascii_alphanumeric() {
                    *byte = b'-';
                }
                Integer::ValueLength { is_authority }.end(left - 1)
            }
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for AnyAuthority<S> {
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

impl<S: AsyncWrite + Unpin> AsyncWrite for AnyAuthority<S> {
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

    /// A connection's bytes. `field` is in a header block that is padded and split over two frames,
    /// and look-alikes are in another header's value and in a message.
    fn connection(field: &[u8]) -> Vec<u8> {
        let frame = |kind, flags, payload: &[u8]| {
            let length = (payload.len() as u32).to_be_bytes();
            [&length[1..], &[kind, flags, 0, 0, 0, 1], payload].concat()
        };
        let others = b"\x3f\xe1\x1f\x83\x0f\x10\x05\x41\x03a/b";
        let block = [others, field, b"\x40\x02te\x03a%b"].concat();
        let (first, second) = block.split_at(15);
        let first = [b"\x02\x41\x03a/b", first, b"\x41\x7f"].concat();
        [
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(),
            frame(4, 0, &[]),
            frame(HEADERS, PADDED | PRIORITY, &first),
            frame(CONTINUATION, 0, second),
            frame(0, 0, b"\x41\x03a%b"),
        ]
        .concat()
    }

    #[test]
    fn only_the_authority_changes_however_the_bytes_arrive() {
        let long = |byte| [&[0x7F, 0x81, 0x01][..], &[byte; 256]].concat();
        for name in [&b"\x40\x0a:authority"[..], b"\x41", b"\x01"] {
            for (sent, mended) in [
                (b"\x0c/tmp%2a.sock".to_vec(), b"\x0c-tmp-2a-sock".to_vec()),
                (long(b'%'), long(b'-')),
                (b"\x83%%%".to_vec(), b"\x83%%%".to_vec()),
            ] {
                let [sent, mended] = [sent, mended].map(|it| connection(&[name, &it].concat()));
                for read_size in 1..400 {
                    let (mut bytes, mut scanner) = (sent.clone(), Scanner::new());
                    (bytes.chunks_mut(read_size)).for_each(|read| scanner.mend(read));
                    assert_eq!(bytes, mended);
                }
            }
        }
    }
}
