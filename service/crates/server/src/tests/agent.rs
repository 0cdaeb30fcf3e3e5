//! A stand-in for a board's agent. It reads the real buffer layout, and can damage its replies.

use std::sync::{Arc, Mutex};

use hyper::{server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kempool_abi::{self as abi, Completion, Descriptor, mlkem::op};
use kempool_algorithms::{Input, Job, KeyForm, Output, find};
use kempool_proto::board::{
    self, RunBatchRequest, RunBatchResponse, WatchStatusRequest, WatchStatusResponse,
    board_service_server::{BoardService, BoardServiceServer},
};
use kempool_settings::Address;
use tokio::task::{JoinHandle, JoinSet};
use tokio_stream::StreamExt;
use tonic::{
    Request, Response, Status,
    codegen::{BoxStream, Service},
};

use crate::listener::{Accepted, Listener};

pub(super) const CYCLES: u32 = 1234;

pub(super) type Damage = fn(&mut Vec<u8>);

#[derive(Clone, Default)]
pub(super) struct StandIn {
    /// Applied to the next reply whose batch has this many jobs.
    damage: Arc<Mutex<Option<(u32, Damage)>>>,
}

impl StandIn {
    /// Serves until the task is aborted, which closes its connections too.
    pub(super) async fn listen(&self, address: &Address) -> JoinHandle<()> {
        let listener = Listener::bind(address, 0o600).await.unwrap();
        let service = BoardServiceServer::new(self.clone());
        tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok(Accepted::Unix(socket)) = listener.accept().await {
                let service = service.clone();
                let service = service_fn(move |request| service.clone().call(request));
                let http = http2::Builder::new(TokioExecutor::new());
                connections.spawn(http.serve_connection(TokioIo::new(socket), service));
            }
        })
    }

    pub(super) fn damage_next(&self, jobs: u32, damage: Damage) {
        *self.damage.lock().unwrap() = Some((jobs, damage));
    }
}

#[tonic::async_trait]
impl BoardService for StandIn {
    type WatchStatusStream = BoxStream<WatchStatusResponse>;

    async fn watch_status(
        &self,
        _: Request<WatchStatusRequest>,
    ) -> Result<Response<Self::WatchStatusStream>, Status> {
        let status = WatchStatusResponse {
            name: "stand-in".into(),
            kind: board::Kind::Simulator.into(),
            state: board::State::Ready.into(),
            build: Some(board::Build {
                family_id: abi::mlkem::ID,
                variants: 1 << abi::mlkem::variant::ML_KEM_768,
                abi_version: abi::ABI_VERSION,
                cores: 2,
                input_checksums: true,
                ..Default::default()
            }),
            limits: Some(board::Limits {
                max_jobs: 64,
                max_input_bytes: 1 << 20,
                max_output_bytes: 1 << 20,
                ..Default::default()
            }),
            ..Default::default()
        };
        Ok(Response::new(Box::pin(
            tokio_stream::once(Ok(status)).chain(tokio_stream::pending()),
        )))
    }

    async fn pulse(
        &self,
        _: Request<board::PulseRequest>,
    ) -> Result<Response<board::PulseResponse>, Status> {
        Ok(Response::new(Default::default()))
    }

    async fn report_fault(
        &self,
        _: Request<board::ReportFaultRequest>,
    ) -> Result<Response<board::ReportFaultResponse>, Status> {
        Ok(Response::new(Default::default()))
    }

    async fn command(
        &self,
        _: Request<board::CommandRequest>,
    ) -> Result<Response<board::CommandResponse>, Status> {
        Err(Status::not_found("it has one bitstream\x1b[2J"))
    }

    async fn run_batch(
        &self,
        request: Request<RunBatchRequest>,
    ) -> Result<Response<RunBatchResponse>, Status> {
        let RunBatchRequest {
            input,
            job_count,
            output_bytes,
            ..
        } = request.into_inner();
        let span = |offset: u32, words: u32| offset as usize * 8..(offset + words) as usize * 8;
        let mut output = vec![0; output_bytes as usize];
        for (index, record) in input.as_chunks().0[..job_count as usize].iter().enumerate() {
            let job = Descriptor::from_bytes(record);
            let [first, second] = [
                span(job.in0_offset, job.in0_words),
                span(job.in1_offset, job.in1_words),
            ];
            let read = [&input[first], &input[second]].concat();
            let written = compute(job.op, &read);
            output[span(job.out_offset, job.out_words)].copy_from_slice(&written);
            let completion = Completion {
                tag: match job.sum_input {
                    0 => job.tag,
                    _ => abi::checksum(
                        job.tag ^ u32::from_le_bytes([job.op, job.variant, 0, 0]),
                        &read,
                    ),
                },
                status: abi::Status::Ok as u8,
                core: index as u8 % 2,
                cycles: CYCLES,
                checksum: abi::checksum(job.tag, &written),
            };
            output.as_chunks_mut().0[index] = completion.to_bytes();
        }
        if let Some((_, damage)) = self
            .damage
            .lock()
            .unwrap()
            .take_if(|(jobs, _)| *jobs == job_count)
        {
            damage(&mut output);
        }
        Ok(Response::new(RunBatchResponse {
            output: output.into(),
            ..Default::default()
        }))
    }
}

/// An ML-KEM-768 core's output, by the stream orders of the family table.
fn compute(code: u8, stream: &[u8]) -> Vec<u8> {
    let input = match code {
        op::KEYGEN => Input::Keygen {
            seed: stream.into(),
            form: KeyForm::Usual,
        },
        op::ENCAP => Input::Encap {
            public_key: stream[..1184].into(),
            randomness: stream[1184..].into(),
        },
        _ => Input::Decap {
            ciphertext: stream[..1088].into(),
            private_key: stream[1088..].into(),
        },
    };
    match Job::new(find(super::ALGORITHM).unwrap(), input)
        .unwrap()
        .run()
        .unwrap()
    {
        Output::Keygen { public_key, .. } => public_key,
        Output::Encap {
            ciphertext,
            shared_secret,
        } => [&ciphertext, shared_secret.expose()].concat(),
        Output::Decap { shared_secret } => shared_secret.into_exposed(),
    }
}
