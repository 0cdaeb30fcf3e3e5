//! Reads a socket in large pieces, and leaves no plaintext behind.

use std::{
    io::{self, IoSlice},
    ops::Range,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};

/// By itself, rustls would make a system call for every 4 KB.
const BUFFER_BYTES: usize = 64 << 10;

/// A connection of any kind.
pub(crate) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub(crate) struct ReadAhead {
    socket: Box<dyn Socket>,
    buffer: Box<[u8]>,
    unread: Range<usize>,
}

impl ReadAhead {
    pub(crate) fn new(socket: Box<dyn Socket>) -> Self {
        Self {
            socket,
            buffer: vec![0; BUFFER_BYTES].into(),
            unread: 0..0,
        }
    }
}

/// For a link without TLS, where the buffer holds plaintext.
impl AsyncBufRead for ReadAhead {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.get_mut();
        if this.unread.is_empty() {
            let mut buffer = ReadBuf::new(&mut this.buffer);
            ready!(Pin::new(&mut this.socket).poll_read(cx, &mut buffer))?;
            this.unread = 0..buffer.filled().len();
        }
        Poll::Ready(Ok(&this.buffer[this.unread.clone()]))
    }

    fn consume(mut self: Pin<&mut Self>, count: usize) {
        let start = self.unread.start;
        self.buffer[start..][..count].fill(0);
        self.unread.start += count;
    }
}

/// For rustls, which decrypts in the buffer that it reads into, and keeps that buffer. The part
/// that it offers for the next read is wiped whenever nothing has come.
impl AsyncRead for ReadAhead {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        offered: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Poll::Ready(available) = self.as_mut().poll_fill_buf(cx)? else {
            offered.initialize_unfilled().fill(0);
            return Poll::Pending;
        };
        let count = available.len().min(offered.remaining());
        offered.put_slice(&available[..count]);
        self.unread.start += count;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ReadAhead {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
