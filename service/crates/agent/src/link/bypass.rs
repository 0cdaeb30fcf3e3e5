//! Carries messages around h2, which would keep copies of them in buffers that nobody can wipe.
//!
//! h2 still runs the protocol, flow control included, but every payload that it reads or writes is
//! zeros of the right length. The real bytes go between the socket and the [`Stream`]s.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, ErrorKind, IoSlice},
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};

use super::frames::{Scanner, Span};

/// gRPC puts a flag and a length before each message.
pub(super) const PREFIX_BYTES: usize = 5;
/// With this many pieces unsent, h2 must wait for the socket.
const MAX_UNSENT: usize = 24;

static ZEROS: [u8; 64 << 10] = [0; _];

/// What h2 is given to send in place of a message of this length.
pub(super) struct Zeros(pub(super) usize);

impl Buf for Zeros {
    fn remaining(&self) -> usize {
        self.0
    }

    fn chunk(&self) -> &[u8] {
        &ZEROS[..self.0.min(ZEROS.len())]
    }

    fn advance(&mut self, count: usize) {
        self.0 -= count;
    }
}

/// One stream's messages.
#[derive(Default)]
pub(super) struct Stream {
    /// The first that came in, with its prefix. Of one that is too long, only the prefix is kept.
    pub(super) request: Vec<u8>,
    /// What is still to go out.
    pub(super) replies: VecDeque<Bytes>,
}

impl Stream {
    /// The request's length by its prefix, once that has come.
    pub(super) fn declared(&self) -> Option<usize> {
        let [_, length @ ..] = *self.request.first_chunk::<PREFIX_BYTES>()?;
        Some(u32::from_be_bytes(length) as usize)
    }

    fn receive(&mut self, bytes: &[u8], most: usize) {
        let missing = PREFIX_BYTES.saturating_sub(self.request.len());
        let (prefix, rest) = bytes.split_at(missing.min(bytes.len()));
        self.request.extend_from_slice(prefix);
        if let Some(length) = self.declared().filter(|length| *length <= most) {
            let room = PREFIX_BYTES + length - self.request.len();
            self.request.reserve_exact(room);
            (self.request).extend_from_slice(&rest[..room.min(rest.len())]);
        }
    }
}

/// A connection's plaintext, with TLS below it or not.
pub(crate) trait Plaintext: AsyncBufRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncBufRead + AsyncWrite + Send + Unpin> Plaintext for T {}

/// The socket as h2 sees it. The connection's calls have clones, through which they reach their
/// messages.
#[derive(Clone)]
pub(super) struct Bypass(Arc<Mutex<Wire>>);

struct Wire {
    socket: Box<dyn Plaintext>,
    /// Each lasts from its first frame until it is reset or answered.
    streams: BTreeMap<u32, Stream>,
    last_stream: u32,
    max_request_bytes: usize,
    incoming: Scanner,
    outgoing: Scanner,
    /// What h2 has written and the socket has not taken: `unsent`, and then `framing`.
    unsent: VecDeque<Bytes>,
    framing: BytesMut,
}

impl Bypass {
    pub(super) fn new(socket: Box<dyn Plaintext>, max_request_bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(Wire {
            socket,
            streams: BTreeMap::new(),
            last_stream: 0,
            max_request_bytes,
            incoming: Scanner::of_client(),
            outgoing: Scanner::default(),
            unsent: VecDeque::new(),
            framing: BytesMut::new(),
        })))
    }

    fn wire(&self) -> MutexGuard<'_, Wire> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns `None` if the stream has been reset.
    pub(super) fn stream<T>(&self, id: u32, work: impl FnOnce(&mut Stream) -> T) -> Option<T> {
        self.wire().streams.get_mut(&id).map(work)
    }

    /// Sends what h2 has written. Call it whenever h2 has no more to do. h2's own flushes do
    /// nothing, since they come after every frame, and each would cost a packet and a system call.
    pub(super) fn poll_send(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut wire = self.wire();
        ready!(wire.poll_drain(cx))?;
        Pin::new(&mut wire.socket).poll_flush(cx)
    }
}

impl Wire {
    fn queue(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let streams = &mut self.streams;
        while !bytes.is_empty() {
            let (span, written) = self.outgoing.next(&mut bytes);
            let stream = match span {
                Span::Payload(id) => streams.get_mut(&id),
                Span::Headers(id, true) | Span::Reset(id) => {
                    streams.remove(&id);
                    None
                }
                _ => None,
            };
            // A stream that its peer has reset gets the zeros, which the peer discards.
            let Some(Stream { replies, .. }) = stream else {
                self.framing.extend_from_slice(written);
                continue;
            };
            if !self.framing.is_empty() {
                self.unsent.push_back(self.framing.split().freeze());
            }
            let mut wanted = written.len();
            while wanted > 0 {
                let mut piece = replies.pop_front().ok_or(ErrorKind::InvalidData)?;
                if piece.len() > wanted {
                    replies.push_front(piece.split_off(wanted));
                }
                wanted -= piece.len();
                self.unsent.push_back(piece);
            }
        }
        Ok(())
    }

    fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.framing.is_empty() {
            self.unsent.push_back(self.framing.split().freeze());
        }
        while !self.unsent.is_empty() {
            let mut slices = [IoSlice::new(&[]); MAX_UNSENT];
            let pairs = slices.iter_mut().zip(&self.unsent);
            let count = (pairs.map(|(slice, piece)| *slice = IoSlice::new(piece))).count();
            let socket = Pin::new(&mut self.socket);
            let mut sent = ready!(socket.poll_write_vectored(cx, &slices[..count]))?;
            if sent == 0 {
                return Poll::Ready(Err(ErrorKind::WriteZero.into()));
            }
            while let Some(piece) = self.unsent.front_mut() {
                if piece.len() > sent {
                    piece.advance(sent);
                    break;
                }
                sent -= piece.len();
                self.unsent.pop_front();
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Bypass {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = &mut *self.wire();
        let available = ready!(Pin::new(&mut this.socket).poll_fill_buf(cx))?;
        let count = available.len().min(buffer.remaining());
        let (mut bytes, streams) = (&available[..count], &mut this.streams);
        while !bytes.is_empty() {
            let (span, shown) = this.incoming.next(&mut bytes);
            match span {
                Span::Payload(id) => {
                    if let Some(stream) = streams.get_mut(&id) {
                        stream.receive(shown, this.max_request_bytes);
                    }
                    buffer.initialize_unfilled_to(shown.len());
                    buffer.advance(shown.len());
                    continue;
                }
                Span::Headers(id, _) if id > this.last_stream => {
                    this.last_stream = id;
                    streams.insert(id, Stream::default());
                }
                Span::Reset(id) => drop(streams.remove(&id)),
                _ => {}
            }
            buffer.put_slice(shown);
        }
        Pin::new(&mut this.socket).consume(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Bypass {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let this = &mut *self.wire();
        if this.unsent.len() >= MAX_UNSENT || this.framing.len() >= ZEROS.len() {
            ready!(this.poll_drain(cx))?;
        }
        Poll::Ready(this.queue(bytes).map(|()| bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        Pin::new(&mut self.wire().socket).poll_shutdown(cx)
    }
}
