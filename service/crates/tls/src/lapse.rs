//! Notices when a certificate that was accepted at a handshake would no longer be.

use std::{
    io::{self, ErrorKind, IoSlice},
    pin::Pin,
    task::{Context, Poll},
    time::{Duration, SystemTime},
};

use rustls::{
    CertificateError::{Expired, ExpiredContext, Revoked},
    Error,
    pki_types::{CertificateDer, UnixTime},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::watch,
    time::timeout,
};

use crate::Expiry;

/// The wall clock can jump, so no wait for a date is longer than this.
const CLOCK_CHECK: Duration = Duration::from_secs(10);

/// Waits until `verify` refuses a peer's chain. It is asked after each reload, and whenever a
/// certificate of the chain has expired.
pub(crate) async fn lapse<Loaded>(
    chain: &[CertificateDer<'static>],
    loaded: &mut watch::Receiver<Loaded>,
    verify: impl Fn(&Loaded, &CertificateDer<'_>, &[CertificateDer<'_>], UnixTime) -> Result<(), Error>,
) -> Error {
    let Some((own, others)) = chain.split_first() else {
        return Error::NoCertificatesPresented;
    };
    // A certificate is valid all through its last second.
    let ends = |each| Some(Expiry::of(each)?.time() + Duration::from_secs(1));
    let mut dates: Vec<_> = chain.iter().filter_map(ends).collect();
    loop {
        let now = SystemTime::now();
        let left = |date: &SystemTime| date.duration_since(now).unwrap_or_default();
        let wait = dates.iter().map(left).fold(CLOCK_CHECK, Ord::min);
        let reload = async {
            // With its sender gone nothing is reloaded, but certificates still expire.
            if loaded.changed().await.is_err() {
                std::future::pending().await
            }
        };
        let reloaded = timeout(wait, reload).await.is_ok();
        let (count, now) = (dates.len(), SystemTime::now());
        dates.retain(|date| *date > now);
        if (reloaded || dates.len() < count)
            && let Err(error) = verify(&loaded.borrow(), own, others, UnixTime::now())
        {
            return error;
        }
    }
}

/// A connection on which every read and write fails once the peer's certificate has lapsed.
pub(crate) struct UntilLapse<S> {
    stream: S,
    standing: Standing,
}

enum Standing {
    Valid(Pin<Box<dyn Future<Output = Error> + Send>>),
    Lapsed(String),
}

impl<S: Unpin> UntilLapse<S> {
    pub(crate) fn new(stream: S, lapse: impl Future<Output = Error> + Send + 'static) -> Self {
        let standing = Standing::Valid(Box::pin(lapse));
        Self { stream, standing }
    }

    /// Gives the stream while the certificate holds. The task is woken when it no longer does.
    fn checked(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut S>> {
        if let Standing::Valid(lapse) = &mut self.standing
            && let Poll::Ready(error) = lapse.as_mut().poll(context)
        {
            self.standing = Standing::Lapsed(explain(&error));
        }
        match &self.standing {
            Standing::Valid(_) => Ok(Pin::new(&mut self.stream)),
            Standing::Lapsed(why) => Err(io::Error::new(ErrorKind::InvalidData, why.clone())),
        }
    }
}

fn explain(error: &Error) -> String {
    match error {
        Error::InvalidCertificate(Expired | ExpiredContext { .. }) => {
            "its certificate has expired".into()
        }
        Error::InvalidCertificate(Revoked) => "its certificate is revoked".into(),
        error => format!("its certificate is no longer trusted: {error}"),
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for UntilLapse<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.checked(context)?.poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for UntilLapse<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.checked(context)?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.checked(context)?.poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.checked(context)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.checked(context)?.poll_shutdown(context)
    }
}
