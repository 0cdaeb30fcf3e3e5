//! A blocking gRPC connection to one server, which makes progress only while a caller waits on it.

use std::{
    error::Error,
    fmt, io, mem, ptr,
    time::{Duration, Instant},
};

use kempool_algorithms::{Input, Output, Sizes};
use kempool_proto::v1::{
    DecapsulateRequest, EncapsulateRequest, Execution, KeygenRequest, Placement,
    decapsulate_request, encapsulate_request, kem_service_client::KemServiceClient,
};
use kempool_settings::Address;
use kempool_tls::Connector;
use tokio::{runtime, time};
use tonic::{
    Request, Status,
    transport::{Channel, Endpoint},
};

/// How long a link may take to connect. That can span several calls, since a name lookup and a TLS
/// handshake may need more than one call's deadline.
const CONNECT_TIME: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 16 << 10;

/// A server, and the way to reach it.
pub(crate) struct Target {
    address: Address,
    endpoint: Endpoint,
    tls: Option<Connector>,
}

impl Target {
    /// With a connector, every address but a Unix socket's uses TLS.
    pub(crate) fn new(address: &Address, connector: Option<&Connector>) -> Result<Self, String> {
        let (uri, tls) = match address {
            Address::Unix(path) => (format!("unix://{}", path.display()), None),
            _ => (format!("http://{address}"), connector.cloned()),
        };
        if tls.is_none() && !address.is_local() {
            return Err(format!(
                "{address} is not on this machine, and secrets cross the link: set ca, cert and cert_key"
            ));
        }
        Ok(Self {
            address: address.clone(),
            endpoint: Endpoint::from_shared(uri).map_err(|error| format!("{address}: {error}"))?,
            tls,
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

/// An ML-KEM operation. The server draws its own randomness, so the input's is not sent.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) algorithm: &'static str,
    pub(crate) sizes: &'a Sizes,
    pub(crate) placement: Placement,
    pub(crate) input: &'a Input,
}

/// A server's answer, whose sizes are right.
pub(crate) type Answer = (Output, Execution);

pub(crate) struct Link {
    client: KemServiceClient<Channel>,
    /// Taken only by `drop`.
    runtime: Option<runtime::Runtime>,
    opened: Instant,
    has_answered: bool,
}

impl Link {
    /// Connects during the first call.
    pub(crate) fn new(target: &Target) -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            // The only thread is one for a name lookup. It must not take the host's signals.
            .max_blocking_threads(1)
            .thread_keep_alive(Duration::ZERO)
            .on_thread_start(block_signals)
            .build()?;
        let entered = runtime.enter();
        let channel = match &target.tls {
            Some(connector) => (target.endpoint).connect_with_connector_lazy(connector.clone()),
            None => target.endpoint.connect_lazy(),
        };
        drop(entered);
        Ok(Self {
            client: KemServiceClient::new(channel).max_decoding_message_size(MAX_REPLY_BYTES),
            runtime: Some(runtime),
            opened: Instant::now(),
            has_answered: false,
        })
    }

    pub(crate) fn has_answered(&self) -> bool {
        self.has_answered
    }

    /// Whether a call that timed out may only have been waiting for the connection.
    pub(crate) fn may_be_connecting(&self) -> bool {
        !self.has_answered && self.opened.elapsed() < CONNECT_TIME
    }

    pub(crate) fn call(&mut self, call: Call, deadline: Instant) -> Result<Answer, String> {
        let runtime = self
            .runtime
            .as_ref()
            .expect("the link is not being dropped");
        let left = deadline.saturating_duration_since(Instant::now());
        let reply = send(&mut self.client, call, left);
        let _muted = MutedSigpipe::unless_blocked();
        let (output, execution) = match runtime.block_on(async { time::timeout(left, reply).await })
        {
            Ok(Ok(answer)) => answer,
            Ok(Err(status)) if Instant::now() < deadline => return Err(cause(&status)),
            _ => return Err("no answer in time".into()),
        };
        if !has_sizes(&output, call.sizes) {
            return Err("its answer has the wrong size".into());
        }
        self.has_answered = true;
        Ok((output, execution.unwrap_or_default()))
    }
}

impl Drop for Link {
    /// A runtime that is merely dropped waits for its name lookup.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Discards the SIGPIPE of this thread's writes, until it is dropped. HTTP/2 writes with `writev`,
/// which raises it once a server has gone, and a host that does not ignore it would be killed.
struct MutedSigpipe(libc::sigset_t);

impl MutedSigpipe {
    /// A host that blocks the signal may have one of its own pending, so it is left alone.
    fn unless_blocked() -> Option<Self> {
        // SAFETY: both sets are initialised before they are read.
        unsafe {
            let mut pipe: libc::sigset_t = mem::zeroed();
            let mut before: libc::sigset_t = mem::zeroed();
            libc::sigemptyset(&mut pipe);
            libc::sigaddset(&mut pipe, libc::SIGPIPE);
            libc::pthread_sigmask(libc::SIG_BLOCK, &pipe, &mut before);
            match libc::sigismember(&before, libc::SIGPIPE) {
                0 => Some(Self(pipe)),
                _ => None,
            }
        }
    }
}

impl Drop for MutedSigpipe {
    fn drop(&mut self) {
        // SAFETY: the set is initialised, and a time of all zeroes is valid.
        unsafe {
            let no_wait: libc::timespec = mem::zeroed();
            libc::sigtimedwait(&self.0, ptr::null_mut(), &no_wait);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &self.0, ptr::null_mut());
        }
    }
}

fn block_signals() {
    // SAFETY: the set is initialised before it is used.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut());
    }
}

/// Tells the server the deadline, so that it uses a board only if one can answer in time.
fn within<T>(left: Duration, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.set_timeout(left);
    request
}

async fn send(
    client: &mut KemServiceClient<Channel>,
    call: Call<'_>,
    left: Duration,
) -> Result<(Output, Option<Execution>), Status> {
    let (algorithm, placement) = (call.algorithm.into(), call.placement.into());
    Ok(match call.input {
        Input::Keygen { .. } => {
            let request = KeygenRequest {
                algorithm,
                placement,
                seed: None,
            };
            let reply = client.keygen(within(left, request)).await?.into_inner();
            let output = Output::Keygen {
                public_key: reply.public_key,
                private_key: reply.private_key.into(),
            };
            (output, reply.execution)
        }
        Input::Encap { public_key, .. } => {
            let request = EncapsulateRequest {
                algorithm,
                placement,
                key: Some(encapsulate_request::Key::PublicKey(public_key.to_vec())),
            };
            let reply = client
                .encapsulate(within(left, request))
                .await?
                .into_inner();
            let output = Output::Encap {
                ciphertext: reply.ciphertext,
                shared_secret: reply.shared_secret.into(),
            };
            (output, reply.execution)
        }
        Input::Decap {
            private_key,
            ciphertext,
        } => {
            let request = DecapsulateRequest {
                algorithm,
                placement,
                ciphertext: ciphertext.clone(),
                key: Some(decapsulate_request::Key::PrivateKey(
                    private_key.expose().into(),
                )),
                key_version: 0,
                key_fingerprint: String::new(),
            };
            let reply = client
                .decapsulate(within(left, request))
                .await?
                .into_inner();
            let shared_secret = reply.shared_secret.into();
            (Output::Decap { shared_secret }, reply.execution)
        }
    })
}

pub(crate) fn has_sizes(output: &Output, sizes: &Sizes) -> bool {
    match output {
        Output::Keygen {
            public_key,
            private_key,
        } => {
            (public_key.len(), private_key.expose().len()) == (sizes.public_key, sizes.private_key)
        }
        Output::Encap {
            ciphertext,
            shared_secret,
        } => {
            (ciphertext.len(), shared_secret.expose().len())
                == (sizes.ciphertext, sizes.shared_secret)
        }
        Output::Decap { shared_secret } => shared_secret.expose().len() == sizes.shared_secret,
    }
}

/// The server's own words, or else the innermost error of the transport.
fn cause(status: &Status) -> String {
    match std::iter::successors(status.source(), |&error| error.source()).last() {
        Some(error) => error.to_string(),
        None => format!("{:?}: {}", status.code(), status.message()),
    }
}
