//! The client's end.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    task::{Context, Poll},
};

use hyper_util::rt::TokioIo;
use rustls::{
    AlertDescription, ClientConfig,
    client::{Resumption, WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::ServerName,
    version,
};
use tokio::{net::TcpStream, sync::watch};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tonic::{
    codegen::{BoxFuture, Service},
    transport::{self, Channel, Endpoint, Uri},
};

use crate::{
    Expiry, Protocol, TLS13, TlsError, files,
    lapse::{UntilLapse, lapse},
    provider,
};

/// What a client needs, in PEM or DER.
#[derive(Clone, Debug)]
pub struct ClientFiles {
    /// The authorities that may vouch for the server. The system's are never used.
    pub ca: PathBuf,
    /// The client's certificate, followed by any intermediate ones.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

/// Makes TLS connections for gRPC. Clones share one configuration, through reloads too.
#[derive(Clone, Debug)]
pub struct Connector {
    files: Arc<ClientFiles>,
    revoked: Option<PathBuf>,
    allow_classical: bool,
    loaded: watch::Sender<Loaded>,
    name: Option<ServerName<'static>>,
}

#[derive(Debug)]
struct Loaded {
    config: Arc<ClientConfig>,
    verifier: Arc<WebPkiServerVerifier>,
    expiries: [Expiry; 2],
}

impl Loaded {
    fn read(
        paths: &ClientFiles,
        revoked: Option<&Path>,
        allow_classical: bool,
    ) -> Result<Self, TlsError> {
        let provider = provider(allow_classical);
        let (roots, ca) = files::authorities(&paths.ca)?;
        let (own, certificate) = files::credentials(&paths.certificate, &paths.key, &provider)?;
        let verifier = WebPkiServerVerifier::builder_with_provider(roots, Arc::clone(&provider))
            .with_crls(revoked.map_or(Ok(Vec::new()), files::revocations)?)
            // An authority need not have a list.
            .allow_unknown_revocation_status()
            .build()
            .map_err(|error| TlsError::at(revoked.unwrap_or(&paths.ca), error))?;
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&version::TLS13])
            .expect(TLS13)
            .with_webpki_verifier(Arc::clone(&verifier))
            .with_client_cert_resolver(own);
        config.alpn_protocols = vec![Protocol::Grpc.alpn()];
        config.resumption = Resumption::disabled();
        Ok(Self {
            config: config.into(),
            verifier,
            expiries: [certificate, ca],
        })
    }
}

impl Connector {
    /// Reads the files. Without `allow_classical`, only X25519MLKEM768 is offered.
    pub fn new(files: &ClientFiles, allow_classical: bool) -> Result<Self, TlsError> {
        Self::with_revocations(files, None, allow_classical)
    }

    /// As [`Connector::new`], and refuses a server that the lists in the file `revoked` name.
    pub fn with_revocations(
        files: &ClientFiles,
        revoked: Option<&Path>,
        allow_classical: bool,
    ) -> Result<Self, TlsError> {
        Ok(Self {
            loaded: watch::Sender::new(Loaded::read(files, revoked, allow_classical)?),
            files: files.clone().into(),
            revoked: revoked.map(PathBuf::from),
            allow_classical,
            name: None,
        })
    }

    /// Expects this name in the server's certificate, rather than the host that was dialled.
    pub fn named(mut self, name: &str) -> Result<Self, TlsError> {
        self.name = Some(server_name(name)?);
        Ok(self)
    }

    /// Whether [`Connector::named`] has given it a name.
    pub fn is_named(&self) -> bool {
        self.name.is_some()
    }

    /// Reads the files again. After an error the old ones stay in use.
    pub fn reload(&self) -> Result<(), TlsError> {
        let loaded = Loaded::read(&self.files, self.revoked.as_deref(), self.allow_classical)?;
        self.loaded.send_replace(loaded);
        Ok(())
    }

    /// When the client's certificate expires, and the first of the authorities.
    pub fn expiries(&self) -> [Expiry; 2] {
        self.loaded.borrow().expiries
    }

    /// The configuration itself, for callers that drive rustls without tokio.
    pub fn config(&self) -> Arc<ClientConfig> {
        Arc::clone(&self.loaded.borrow().config)
    }

    /// Connects to `HOST:PORT` and shakes hands. In TLS 1.3 a server that refuses our certificate
    /// says so only afterwards, so that error comes from the first read.
    pub async fn connect(&self, address: &str) -> io::Result<TlsStream<TcpStream>> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        self.shake_hands(host(address), socket).await
    }

    /// As [`Connector::connect`], on a connection to `host` that is open already.
    pub async fn shake_hands(
        &self,
        host: &str,
        socket: TcpStream,
    ) -> io::Result<TlsStream<TcpStream>> {
        let name = self.name_of(host)?;
        let handshake = TlsConnector::from(self.config()).connect(name, socket);
        handshake.await.map_err(|error| {
            let hint = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(rustls::Error::AlertReceived(
                    AlertDescription::HandshakeFailure | AlertDescription::ProtocolVersion,
                )) if !self.allow_classical => "; does it have TLS 1.3 with X25519MLKEM768?",
                Some(rustls::Error::InvalidMessage(_)) | None => "; does it speak TLS?",
                _ => "",
            };
            io::Error::new(error.kind(), format!("TLS failed: {error}{hint}"))
        })
    }

    /// Opens a channel to an endpoint made from `http://HOST:PORT`. Its connection closes, and its
    /// calls fail with the cause, once the server's certificate has expired, or a reload has revoked
    /// it or dropped its authority.
    pub async fn channel(&self, endpoint: Endpoint) -> Result<Channel, transport::Error> {
        endpoint
            .connect_with_connector(Vigilant(self.clone()))
            .await
    }

    pub(crate) async fn connect_until_lapse(
        &self,
        address: &str,
    ) -> io::Result<UntilLapse<TlsStream<TcpStream>>> {
        // Subscribing first means that a reload during the handshake is not missed.
        let (mut loaded, name) = (self.loaded.subscribe(), self.name_of(host(address))?);
        let stream = self.connect(address).await?;
        let chain = Vec::from(stream.get_ref().1.peer_certificates().unwrap_or_default());
        Ok(UntilLapse::new(stream, async move {
            let lapsed = lapse(&chain, &mut loaded, |loaded, own, others, now| {
                (loaded
                    .verifier
                    .verify_server_cert(own, others, &name, &[], now))
                .map(drop)
            });
            lapsed.await
        }))
    }

    fn name_of(&self, host: &str) -> io::Result<ServerName<'static>> {
        match &self.name {
            Some(name) => Ok(name.clone()),
            None => server_name(host).map_err(io::Error::other),
        }
    }
}

/// Makes connections whose certificates are checked only at the handshake.
impl Service<Uri> for Connector {
    type Response = TokioIo<TlsStream<TcpStream>>;
    type Error = io::Error;
    type Future = BoxFuture<Self::Response, io::Error>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connector = self.clone();
        Box::pin(async move { connector.connect(address(&uri)).await.map(TokioIo::new) })
    }
}

/// Makes connections that last only as long as the server's certificate holds.
struct Vigilant(Connector);

impl Service<Uri> for Vigilant {
    type Response = TokioIo<UntilLapse<TlsStream<TcpStream>>>;
    type Error = io::Error;
    type Future = BoxFuture<Self::Response, io::Error>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connector = self.0.clone();
        Box::pin(async move {
            let stream = connector.connect_until_lapse(address(&uri)).await?;
            Ok(TokioIo::new(stream))
        })
    }
}

fn address(uri: &Uri) -> &str {
    uri.authority().map_or("", |authority| authority.as_str())
}

fn host(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host)
}

fn server_name(host: &str) -> Result<ServerName<'static>, TlsError> {
    ServerName::try_from(host.trim_matches(['[', ']']).to_owned())
        .map_err(|_| TlsError(format!("expected a DNS name or IP address, got {host:?}")))
}
