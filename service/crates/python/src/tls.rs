use std::time::Duration;

use kempool_tls::pki::{Authority, Usage};
use pyo3::prelude::*;

use crate::{InputError, OrRaise};

#[pyclass(frozen, module = "kempool._native")]
pub(crate) struct TrialAuthority(Authority);

#[pymethods]
impl TrialAuthority {
    #[new]
    fn new(days: u16) -> PyResult<Self> {
        let life = Duration::from_secs(u64::from(days) * 86_400);
        Authority::new(life).map(Self).or_raise::<InputError>()
    }

    #[getter]
    fn certificate(&self) -> String {
        self.0.certificate()
    }

    #[pyo3(signature = (subject, names, *, server, client))]
    fn issue(
        &self,
        subject: &str,
        names: Vec<String>,
        server: bool,
        client: bool,
    ) -> PyResult<(String, String)> {
        let usage = match (server, client) {
            (true, true) => Usage::Both,
            (true, false) => Usage::Server,
            (false, _) => Usage::Client,
        };
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let issued = self
            .0
            .issue(subject, &names, usage)
            .or_raise::<InputError>()?;
        Ok((issued.certificate, issued.key.to_string()))
    }
}
