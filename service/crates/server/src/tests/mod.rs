//! The whole server in this process, through real sockets.

mod agent;
mod api;
mod boards;
mod frames;
mod lifecycle;

use std::{
    env, fs,
    path::PathBuf,
    process,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use kempool_proto::v1::{
    self, decapsulate_request, encapsulate_request, kem_service_client::KemServiceClient,
    operation::Request, operation_result::Outcome,
};
use kempool_settings::{Address, Flags, Settings};
use prost::Message;
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Status, Streaming, transport::Channel};
use tonic_types::{StatusExt, pb};

use crate::Server;

type Client = KemServiceClient<Channel>;

const ALGORITHM: &str = "ML-KEM-768";

/// Settings on a free port, with these `KEMPOOL_*` variables.
fn settings(variables: &[(&str, &str)]) -> Settings {
    let all = [("LISTEN", "127.0.0.1:0"), ("HTTP", "127.0.0.1:0")]
        .iter()
        .chain(variables);
    let environment = all.map(|(name, value)| (format!("KEMPOOL_{name}"), value.to_string()));
    Settings::load(&Flags::default(), &environment.collect()).unwrap()
}

/// A stock client's connection.
async fn channel(address: &Address) -> Result<Channel, tonic::transport::Error> {
    let uri = match address {
        Address::Unix(path) => format!("unix://{}", path.display()),
        address => format!("http://{address}"),
    };
    tonic::transport::Endpoint::from_shared(uri)?
        .connect()
        .await
}

async fn connect(server: &Server) -> Channel {
    channel(&server.addresses()[0]).await.unwrap()
}

async fn start(variables: &[(&str, &str)]) -> (Server, Client) {
    let server = Server::start(&settings(variables), &[]).await.unwrap();
    let client = Client::new(connect(&server).await);
    (server, client)
}

/// A server whose one board never finishes launching, so that hardware-placed work waits.
async fn start_stalled(variables: &[(&str, &str)]) -> (Server, Client, Scratch) {
    let scratch = Scratch::new();
    let board = ("virtual-0".into(), Address::Unix(scratch.0.join("absent")));
    let server = Server::start(&settings(variables), &[board]).await.unwrap();
    let client = Client::new(connect(&server).await);
    (server, client, scratch)
}

/// A folder that is removed on drop.
pub(crate) struct Scratch(pub(crate) PathBuf);

impl Scratch {
    pub(crate) fn new() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let path = env::temp_dir().join(format!(
            "kempool-{}-{}",
            process::id(),
            COUNT.fetch_add(1, Relaxed)
        ));
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).ok();
    }
}

async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(Duration::from_secs(60), wait).await.unwrap();
}

/// The sum of a metric's series that have this label value.
fn metric(server: &Server, name: &str, label: &str) -> f64 {
    let metric = server
        .pool()
        .metrics()
        .into_iter()
        .find(|metric| metric.name == name)
        .unwrap();
    let samples = metric
        .samples
        .iter()
        .filter(|sample| sample.labels.iter().any(|l| l == label));
    samples.map(|sample| sample.value).sum()
}

fn keygen(placement: v1::Placement) -> v1::KeygenRequest {
    v1::KeygenRequest {
        algorithm: ALGORITHM.into(),
        placement: placement.into(),
        seed: None,
    }
}

fn encap(key: &[u8]) -> v1::EncapsulateRequest {
    let key = Some(encapsulate_request::Key::PublicKey(key.into()));
    v1::EncapsulateRequest {
        algorithm: ALGORITHM.into(),
        key,
        ..Default::default()
    }
}

fn decap(key: &[u8], ciphertext: &[u8]) -> v1::DecapsulateRequest {
    v1::DecapsulateRequest {
        algorithm: ALGORITHM.into(),
        key: Some(decapsulate_request::Key::PrivateKey(key.into())),
        ciphertext: ciphertext.into(),
        ..Default::default()
    }
}

fn operation(id: u64, request: Request) -> v1::Operation {
    v1::Operation {
        id,
        request: Some(request),
        timeout: None,
    }
}

async fn batch(
    client: &mut Client,
    operations: Vec<v1::Operation>,
) -> Result<Vec<v1::OperationResult>, Status> {
    Ok(client
        .batch(v1::BatchRequest::from(operations))
        .await?
        .into_inner()
        .results)
}

async fn open_stream(
    client: &mut Client,
) -> (
    mpsc::UnboundedSender<v1::Operation>,
    Streaming<v1::OperationResult>,
) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (
        sender,
        client
            .stream(UnboundedReceiverStream::new(receiver))
            .await
            .unwrap()
            .into_inner(),
    )
}

fn reason(status: &Status) -> String {
    let info = status.get_details_error_info().unwrap();
    assert_eq!(info.domain, "kempool");
    info.reason
}

/// An item's error reason, or "ok".
fn item_reason(result: &v1::OperationResult) -> String {
    match result.outcome.as_ref().unwrap() {
        Outcome::Error(status) => {
            pb::ErrorInfo::decode(&*status.details[0].value)
                .unwrap()
                .reason
        }
        _ => "ok".into(),
    }
}

/// Runs keygen, encap and decap, checks that the secrets agree, and gives the last execution.
async fn exchange(client: &mut Client, placement: v1::Placement) -> v1::Execution {
    let pair = client.keygen(keygen(placement)).await.unwrap().into_inner();
    let placement = placement.into();
    let request = v1::EncapsulateRequest {
        placement,
        ..encap(&pair.public_key)
    };
    let sent = client.encapsulate(request).await.unwrap().into_inner();
    let request = v1::DecapsulateRequest {
        placement,
        ..decap(&pair.private_key, &sent.ciphertext)
    };
    let received = client.decapsulate(request).await.unwrap().into_inner();
    assert_eq!(
        (received.shared_secret.len(), &received.shared_secret),
        (32, &sent.shared_secret)
    );
    received.execution.unwrap()
}
