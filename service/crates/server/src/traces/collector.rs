//! Connects to a collector over TLS.

use std::{
    io,
    path::PathBuf,
    sync::Arc,
    task::{Context, Poll},
};

use hyper_util::{
    client::legacy::connect::{Connected, Connection},
    rt::TokioIo,
};
use kempool_tls::rustls::{ClientConfig, crypto::aws_lc_rs, pki_types::ServerName};
use tokio::{net::TcpStream, task::spawn_blocking};
use tokio_rustls::TlsConnector;
use tonic::{
    codegen::{BoxFuture, Service, StdError},
    transport::Uri,
};

use crate::listener::Socket;

const HTTPS_PORT: u16 = 443;

/// Its files are read again for each connection, since they are renewed under a running server.
#[derive(Clone, Debug)]
pub(super) struct TlsCollector {
    /// Without it, the system's authorities are trusted.
    ca: Option<PathBuf>,
    /// The certificate that we show, and its key.
    identity: Option<(PathBuf, PathBuf)>,
    is_grpc: bool,
}

impl TlsCollector {
    /// Checks the files.
    pub(super) fn new(
        ca: Option<PathBuf>,
        identity: Option<(PathBuf, PathBuf)>,
        is_grpc: bool,
    ) -> Result<Self, String> {
        let collector = Self {
            ca,
            identity,
            is_grpc,
        };
        collector.config().map_err(|error| error.to_string())?;
        Ok(collector)
    }

    /// Spans hold no secret, so a collector need not have a post-quantum key exchange.
    fn config(&self) -> Result<ClientConfig, StdError> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let roots = match &self.ca {
            Some(file) => kempool_tls::authorities(file)?.0,
            None => kempool_store::system_roots()?.into(),
        };
        let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let mut config = match &self.identity {
            Some((certificate, key)) => {
                let (own, _) = kempool_tls::credentials(certificate, key, &provider)?;
                builder.with_client_cert_resolver(own)
            }
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![if self.is_grpc { "h2" } else { "http/1.1" }.into()];
        Ok(config)
    }

    async fn connect(self, url: Uri) -> Result<Box<dyn Socket>, StdError> {
        let config = spawn_blocking(move || self.config()).await??;
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned())?;
        let socket = TcpStream::connect((host, url.port_u16().unwrap_or(HTTPS_PORT))).await?;
        socket.set_nodelay(true)?;
        let handshake = TlsConnector::from(Arc::new(config)).connect(name, socket);
        Ok(Box::new(handshake.await?))
    }
}

impl Service<Uri> for TlsCollector {
    type Response = TokioIo<Box<dyn Socket>>;
    type Error = io::Error;
    type Future = BoxFuture<Self::Response, io::Error>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        let connected = self.clone().connect(url);
        Box::pin(async move {
            // The exporter's own line leaves out the cause.
            let socket = connected.await.inspect_err(|error| {
                tracing::warn!(%error, "cannot connect to the collector of traces");
            });
            socket.map(TokioIo::new).map_err(io::Error::other)
        })
    }
}

impl Connection for Box<dyn Socket> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}
