//! Gives `h2` a few frames at a time.
//!
//! Left alone, `h2` reads all that the socket has before it hands anything over. It keeps some
//! hundreds of bytes for each frame, however short, in tables that never shrink.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use hyper::body::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::listener::Socket;

const FRAMES_PER_TURN: usize = 64;
const PREFACE_BYTES: usize = 24;
const FRAME_HEADER_BYTES: usize = 9;

/// How many frames may still be read before the connection's task lets others run.
#[derive(Clone, Default)]
pub(super) struct Turn(Arc<AtomicUsize>);

impl Turn {
    pub(super) fn begin(&self) {
        self.0.store(FRAMES_PER_TURN, Relaxed);
    }
}

/// Follows HTTP/2's framing across reads of any size.
struct Framing {
    header: [u8; FRAME_HEADER_BYTES],
    header_bytes: usize,
    payload_left: usize,
}

impl Framing {
    /// Passes over the start of `bytes`, in which at most `frames` begin, and gives its length.
    fn pass(&mut self, bytes: &[u8], frames: &mut usize) -> usize {
        let mut passed = 0;
        loop {
            let payload = self.payload_left.min(bytes.len() - passed);
            self.payload_left -= payload;
            passed += payload;
            if passed == bytes.len() || (self.header_bytes == 0 && *frames == 0) {
                return passed;
            }
            *frames -= usize::from(self.header_bytes == 0);
            let step = (FRAME_HEADER_BYTES - self.header_bytes).min(bytes.len() - passed);
            self.header[self.header_bytes..][..step].copy_from_slice(&bytes[passed..][..step]);
            passed += step;
            self.header_bytes = (self.header_bytes + step) % FRAME_HEADER_BYTES;
            if self.header_bytes == 0 {
                let [high, middle, low, ..] = self.header;
                self.payload_left = u32::from_be_bytes([0, high, middle, low]) as usize;
            }
        }
    }
}

pub(super) struct PacedSocket {
    socket: Box<dyn Socket>,
    turn: Turn,
    framing: Framing,
    /// What one read brought beyond its turn's frames.
    early: Bytes,
    /// While the peer takes nothing, nothing is read from it, or answers to it would pile up.
    is_write_blocked: bool,
}

impl PacedSocket {
    pub(super) fn new(socket: Box<dyn Socket>, turn: Turn) -> Self {
        turn.begin();
        Self {
            socket,
            turn,
            framing: Framing {
                header: [0; FRAME_HEADER_BYTES],
                header_bytes: 0,
                payload_left: PREFACE_BYTES,
            },
            early: Bytes::new(),
            is_write_blocked: false,
        }
    }

    fn note_write<T>(&mut self, context: &Context<'_>, written: Poll<T>) -> Poll<T> {
        if self.is_write_blocked && written.is_ready() {
            context.waker().wake_by_ref();
        }
        self.is_write_blocked = written.is_pending();
        written
    }
}

impl AsyncRead for PacedSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if this.is_write_blocked {
            return Poll::Pending;
        }
        let mut frames = this.turn.0.load(Relaxed);
        if frames == 0 {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        if this.early.is_empty() {
            let start = buffer.filled().len();
            ready!(Pin::new(&mut this.socket).poll_read(context, buffer))?;
            let end = start + this.framing.pass(&buffer.filled()[start..], &mut frames);
            this.early = Bytes::copy_from_slice(&buffer.filled()[end..]);
            buffer.set_filled(end);
        } else {
            let offered = &this.early[..this.early.len().min(buffer.remaining())];
            let passed = this.framing.pass(offered, &mut frames);
            buffer.put_slice(&offered[..passed]);
            match passed == this.early.len() {
                true => this.early = Bytes::new(),
                false => this.early.advance(passed),
            }
        }
        this.turn.0.store(frames, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for PacedSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(context, bytes);
        self.note_write(context, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(context, parts);
        self.note_write(context, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.socket).poll_flush(context);
        self.note_write(context, flushed)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn each_turn_gives_its_frames_and_no_byte_is_lost_wherever_reads_are_cut() {
        let frame = [0, 0, 3, 0, 0, 0, 0, 0, 1, 7, 8, 9];
        let sent = [&[b'P'; PREFACE_BYTES][..], &frame.repeat(200)].concat();
        for read_size in [1, 5, 12, 100, 4096] {
            let ((mut peer, socket), turn) = (duplex(1 << 16), Turn::default());
            peer.write_all(&sent).await.unwrap();
            let mut socket = PacedSocket::new(Box::new(socket), turn.clone());
            let (mut received, mut buffer) = (Vec::new(), vec![0; read_size]);
            for turns in 1..=4 {
                let mut read = |buffer: &mut [u8]| {
                    tokio::task::unconstrained(socket.read(buffer)).now_or_never()
                };
                while let Some(count) = read(&mut buffer) {
                    received.extend_from_slice(&buffer[..count.unwrap()]);
                }
                let begun = (received.len() - PREFACE_BYTES).div_ceil(frame.len());
                assert_eq!(begun, (turns * FRAMES_PER_TURN).min(200));
                turn.begin();
            }
            assert_eq!(received, sent);
        }
    }
}
