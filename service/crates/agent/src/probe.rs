//! Sends an agent batches that the shell refuses unread, so that only the agent's own work is left.

use std::{
    error::Error,
    time::{Duration, Instant},
};

use kempool_abi::{Completion, Descriptor, Status};
use kempool_client::{Client, Credentials, Dialer, Options, Target};
use kempool_proto::board::{
    RunBatchRequest, State, WatchStatusRequest, board_service_client::BoardServiceClient,
};
use kempool_tls::Connector;
use tokio::{
    runtime::{self, Runtime},
    time::timeout,
};

const CALL_TIME: Duration = Duration::from_secs(120);

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// A blocking client of one agent.
pub struct Probe {
    runtime: Runtime,
    client: BoardServiceClient<Client>,
    build_hash: u64,
}

impl Probe {
    /// Connects to `HOST:PORT`, and waits up to `patience` for the board to be ready.
    pub fn connect(address: &str, tls: Option<Connector>, patience: Duration) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let dialer = Dialer::new(tls.map(Credentials::from));
        let client = Client::new(Target::list(address)?, dialer, Options::default())?;
        let ready = Self::await_ready(BoardServiceClient::new(client));
        let (client, build_hash) = runtime.block_on(async { timeout(patience, ready).await })??;
        Ok(Self {
            runtime,
            client,
            build_hash,
        })
    }

    async fn await_ready(
        mut client: BoardServiceClient<Client>,
    ) -> Result<(BoardServiceClient<Client>, u64)> {
        let mut statuses = client.watch_status(WatchStatusRequest {}).await?;
        while let Some(status) = statuses.get_mut().message().await? {
            match (status.state(), status.build) {
                (State::Ready, Some(build)) => return Ok((client, build.build_hash)),
                (State::Failed, _) => return Err(status.reason.into()),
                _ => {}
            }
        }
        Err("the agent has stopped".into())
    }

    /// Sends `batches`, one after another, and returns how long each took.
    pub fn send(
        &mut self,
        batches: usize,
        input_bytes: usize,
        output_bytes: u32,
        job_count: u32,
    ) -> Result<Vec<Duration>> {
        // Its output would lie over the completions.
        let refused = Descriptor {
            out_words: 1,
            ..Descriptor::default()
        };
        let mut input = refused.to_bytes().to_vec();
        input.resize(input_bytes, 0);
        let request = RunBatchRequest {
            build_hash: self.build_hash,
            job_count,
            input: input.into(),
            output_bytes,
            known_answers: true,
            ..Default::default()
        };
        let mut send = async || {
            let start = Instant::now();
            let reply = timeout(CALL_TIME, self.client.run_batch(request.clone())).await??;
            let done = reply.get_ref().output.first_chunk();
            match done.map(|done| Completion::from_bytes(done).status) {
                Some(status) if status == Status::BadDescriptor as u8 => Ok(start.elapsed()),
                _ => Err("the shell did not refuse a bad descriptor".into()),
            }
        };
        (0..batches)
            .map(|_| self.runtime.block_on(send()))
            .collect()
    }
}
