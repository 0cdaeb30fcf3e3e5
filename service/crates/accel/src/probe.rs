//! What the doctor needs to measure an agent under TLS.

use std::{fmt::Display, path::PathBuf, time::Duration};

use kempool_tls::{
    ClientFiles, Connector,
    pki::{Authority, Usage},
};
use pyo3::prelude::*;

use crate::errors::AccelError;

const TRIAL_LIFE: Duration = Duration::from_secs(24 * 3600);

fn failure(error: impl Display) -> PyErr {
    AccelError::new_err(error.to_string())
}

#[pyfunction]
pub(crate) fn trial_certificate(names: Vec<String>) -> PyResult<(String, String, String)> {
    let authority = Authority::new(TRIAL_LIFE).map_err(failure)?;
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let issued = authority.issue("kempool doctor", &names, Usage::Both);
    let issued = issued.map_err(failure)?;
    let key = issued.key.to_string();
    Ok((authority.certificate(), issued.certificate, key))
}

#[pyclass(module = "kempool_accel._native")]
pub(crate) struct Probe(kempool_agent::Probe);

#[pymethods]
impl Probe {
    #[new]
    fn new(
        py: Python<'_>,
        address: &str,
        files: Option<(PathBuf, PathBuf, PathBuf)>,
        patience_s: f64,
    ) -> PyResult<Self> {
        let connector = |(ca, certificate, key)| {
            let files = ClientFiles {
                ca,
                certificate,
                key,
            };
            Connector::new(&files, false).map_err(failure)
        };
        let tls = files.map(connector).transpose()?;
        let patience = Duration::from_secs_f64(patience_s);
        let probe = py.detach(|| kempool_agent::Probe::connect(address, tls, patience));
        probe.map(Self).map_err(failure)
    }

    #[pyo3(signature = (batches, input_bytes, output_bytes, jobs=1))]
    fn send(
        &mut self,
        py: Python<'_>,
        batches: usize,
        input_bytes: usize,
        output_bytes: u32,
        jobs: u32,
    ) -> PyResult<Vec<f64>> {
        let times = py.detach(|| self.0.send(batches, input_bytes, output_bytes, jobs));
        let seconds = |times: Vec<_>| times.iter().map(Duration::as_secs_f64).collect();
        times.map(seconds).map_err(failure)
    }
}
