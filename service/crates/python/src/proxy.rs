use std::{io::ErrorKind, time::Duration};

use kempool_client::{Address, TlsFiles};
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};

use crate::{
    OrRaise, ServerError, SettingsError,
    client::{Tls, client},
    heap,
    settings::texts,
};

#[pyclass(frozen, module = "kempool._native")]
pub(crate) struct Proxy {
    proxy: kempool_server::Proxy,
    runtime: Runtime,
}

#[pymethods]
impl Proxy {
    #[new]
    fn new(
        py: Python<'_>,
        listen: Vec<String>,
        socket_mode: u32,
        servers: &str,
        tls: Option<Tls>,
        timeout: f64,
    ) -> PyResult<Self> {
        let listen: Result<Vec<Address>, _> = listen.iter().map(|it| it.trim().parse()).collect();
        let listen = listen.map_err(|it| SettingsError::new_err(format!("--listen: {it}")))?;
        let timeout = Duration::try_from_secs_f64(timeout).or_raise::<SettingsError>()?;
        let files = tls.map(TlsFiles::from);
        py.detach(|| {
            let client = client(servers, files.as_ref()).or_raise::<SettingsError>()?;
            kempool_server::log_to_stderr("info").or_raise::<ServerError>()?;
            // All calls share one connection, so more threads would only wait for each other.
            let runtime = Builder::new_multi_thread()
                .worker_threads(1)
                .on_thread_park(heap::return_free_memory)
                .enable_all()
                .build()
                .or_raise::<ServerError>()?;
            let start = kempool_server::Proxy::start(&listen, socket_mode, client, timeout);
            let proxy = runtime
                .block_on(start)
                .map_err(|error| match error.kind() {
                    ErrorKind::InvalidData => SettingsError::new_err(error.to_string()),
                    _ => ServerError::new_err(error.to_string()),
                })?;
            Ok(Self { proxy, runtime })
        })
    }

    #[getter]
    fn addresses(&self) -> Vec<String> {
        texts(self.proxy.addresses())
    }

    fn stop(&self, py: Python<'_>) {
        py.detach(|| self.runtime.block_on(self.proxy.stop()));
    }
}
