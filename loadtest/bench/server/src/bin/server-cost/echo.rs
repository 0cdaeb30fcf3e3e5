//! A bare tonic server, which answers `Encapsulate` with as many bytes as a real answer has.

use std::{
    convert::Infallible,
    future::{Ready, ready},
    net::Ipv4Addr,
    thread,
};

use hyper::{server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kempool_bench_server::Result;
use kempool_proto::v1::{EncapsulateRequest, EncapsulateResponse, encapsulate_request::Key};
use tokio::{net::TcpListener, runtime::Builder};
use tonic::{
    Request, Response, Status,
    server::{Grpc, UnaryService},
};
use tonic_prost::ProstCodec;

/// The argument with which this program is that server.
pub(crate) const FLAG: &str = "--echo";
const CIPHERTEXT_BYTES: usize = 1088;
const SECRET_BYTES: usize = 32;

struct Echo;

impl UnaryService<EncapsulateRequest> for Echo {
    type Response = EncapsulateResponse;
    type Future = Ready<std::result::Result<Response<EncapsulateResponse>, Status>>;

    fn call(&mut self, request: Request<EncapsulateRequest>) -> Self::Future {
        let Some(Key::PublicKey(mut ciphertext)) = request.into_inner().key else {
            return ready(Err(Status::invalid_argument("no public key")));
        };
        ciphertext.truncate(CIPHERTEXT_BYTES);
        ready(Ok(Response::new(EncapsulateResponse {
            ciphertext,
            shared_secret: vec![0; SECRET_BYTES],
            ..Default::default()
        })))
    }
}

/// Serves on loopback, with as many threads as `kempool serve` has for I/O.
pub(crate) fn serve() -> Result<bool> {
    let threads = thread::available_parallelism()?.get().div_ceil(2);
    let mut runtime = Builder::new_multi_thread();
    let runtime = runtime.worker_threads(threads).enable_all().build()?;
    runtime.block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        eprintln!(r#"{{"message":"listening for gRPC","address":"{address}"}}"#);
        loop {
            let (socket, _) = listener.accept().await?;
            socket.set_nodelay(true)?;
            let service = service_fn(|request| async {
                Ok::<_, Infallible>(Grpc::new(ProstCodec::default()).unary(Echo, request).await)
            });
            let connection = http2::Builder::new(TokioExecutor::new());
            tokio::spawn(connection.serve_connection(TokioIo::new(socket), service));
        }
    })
}
