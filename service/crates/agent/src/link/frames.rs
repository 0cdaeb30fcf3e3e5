//! Finds the payloads of DATA frames in one direction of an HTTP/2 connection (RFC 9113, sections
//! 4.1 and 6.1). It judges nothing: h2 sees the same frames, and ends a connection that breaks a rule.

const HEADER_BYTES: usize = 9;
/// What a client sends before its first frame.
const PREFACE_BYTES: usize = 24;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const END_STREAM: u8 = 0x1;
const PADDED: u8 = 0x8;

/// What some bytes of a connection are. Each number is a stream's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Span {
    /// Part of a message.
    Payload(u32),
    /// The end of a HEADERS frame's own header, and whether the frame ends its stream.
    Headers(u32, bool),
    /// The end of a RST_STREAM frame's header.
    Reset(u32),
    Other,
}

#[derive(Default)]
pub(super) struct Scanner {
    header: [u8; HEADER_BYTES],
    filled: usize,
    stream: u32,
    /// What is left of the frame, in order: the padding's length, payload, and anything else.
    padded: bool,
    payload: usize,
    other: usize,
}

impl Scanner {
    pub(super) fn of_client() -> Self {
        Self {
            other: PREFACE_BYTES,
            ..Self::default()
        }
    }

    /// Takes the first span off `bytes`, which must not be empty.
    pub(super) fn next<'a>(&mut self, bytes: &mut &'a [u8]) -> (Span, &'a [u8]) {
        let mut take = |most: usize| {
            let (taken, rest) = bytes.split_at(most.min(bytes.len()));
            *bytes = rest;
            taken
        };
        if self.padded {
            let taken = take(1);
            self.padded = false;
            self.other = self.payload.min(taken[0].into());
            self.payload -= self.other;
            (Span::Other, taken)
        } else if self.payload > 0 {
            let taken = take(self.payload);
            self.payload -= taken.len();
            (Span::Payload(self.stream), taken)
        } else if self.other > 0 {
            let taken = take(self.other);
            self.other -= taken.len();
            (Span::Other, taken)
        } else {
            let taken = take(HEADER_BYTES - self.filled);
            self.header[self.filled..][..taken.len()].copy_from_slice(taken);
            self.filled = (self.filled + taken.len()) % HEADER_BYTES;
            match self.filled {
                0 => (self.begin_frame(), taken),
                _ => (Span::Other, taken),
            }
        }
    }

    fn begin_frame(&mut self) -> Span {
        let [high, middle, low, kind, flags, stream @ ..] = self.header;
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        // The top bit is reserved.
        self.stream = u32::from_be_bytes(stream) << 1 >> 1;
        if kind == DATA {
            self.padded = flags & PADDED != 0 && length > 0;
            self.payload = length - usize::from(self.padded);
        } else {
            self.other = length;
        }
        match kind {
            HEADERS => Span::Headers(self.stream, flags & END_STREAM != 0),
            RST_STREAM => Span::Reset(self.stream),
            _ => Span::Other,
        }
    }
}
