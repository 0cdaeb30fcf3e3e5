use std::{collections::BTreeMap, path::PathBuf};

use kempool_client::Credentials;
use kempool_loadtest::{Error, Run, Scenario, Service, Target, Terminator};
use pyo3::{create_exception, prelude::*};

use crate::{InputError, OrRaise, client::Tls};

create_exception!(
    kempool._native,
    UnreachableError,
    crate::Error,
    "The server under test does not answer."
);

fn exception(error: Error) -> PyErr {
    match error {
        Error::Scenario(text) => InputError::new_err(text),
        Error::Unreachable(text) => UnreachableError::new_err(text),
        Error::System(text) => crate::Error::new_err(text),
    }
}

#[pyclass(frozen, module = "kempool._native")]
pub(crate) struct LoadTarget(Target);

#[pymethods]
impl LoadTarget {
    #[staticmethod]
    #[pyo3(signature = (address, tls=None))]
    fn service(address: &str, tls: Option<Tls>) -> PyResult<Self> {
        let tls = tls.map(|tls| Credentials::read(&tls.into()));
        let tls = tls.transpose().or_raise::<InputError>()?;
        Ok(Self(Target::Service(
            Service::new(address, tls).map_err(exception)?,
        )))
    }

    #[staticmethod]
    #[pyo3(signature = (address, group, ca=None, name=None))]
    fn terminator(
        py: Python<'_>,
        address: &str,
        group: &str,
        ca: Option<PathBuf>,
        name: Option<&str>,
    ) -> PyResult<Self> {
        let terminator = py.detach(|| Terminator::new(address, group, ca.as_deref(), name));
        Ok(Self(Target::Terminator(terminator.map_err(exception)?)))
    }
}

#[pyclass(frozen, module = "kempool._native")]
pub(crate) struct LoadTest {
    scenario: Scenario,
    target: Target,
    run: Run,
}

#[pyclass(frozen, get_all, module = "kempool._native")]
pub(crate) struct LoadProgress {
    doing: String,
    done: Option<f64>,
    succeeded: u64,
    errors: u64,
    wrong_secrets: u64,
    p99_ms: Option<f64>,
}

#[pymethods]
impl LoadTest {
    #[new]
    #[pyo3(signature = (target, flags, file=None))]
    fn new(
        target: &LoadTarget,
        flags: BTreeMap<String, String>,
        file: Option<(String, Vec<u8>)>,
    ) -> PyResult<Self> {
        let file = file.as_ref().map(|(name, bytes)| (&name[..], &bytes[..]));
        Ok(Self {
            scenario: Scenario::new(file, &flags, &target.0).map_err(exception)?,
            target: target.0.clone(),
            run: Run::default(),
        })
    }

    fn run(&self, py: Python<'_>) -> PyResult<String> {
        py.detach(|| self.run.execute(self.scenario.clone(), &self.target))
            .map_err(exception)
    }

    fn describe(&self) -> String {
        self.scenario.describe()
    }

    fn stop(&self) {
        self.run.stop();
    }

    fn progress(&self) -> LoadProgress {
        let progress = self.run.progress();
        LoadProgress {
            doing: progress.doing,
            done: progress.done,
            succeeded: progress.succeeded,
            errors: progress.errors,
            wrong_secrets: progress.wrong_secrets,
            p99_ms: progress.p99.map(|time| time.as_secs_f64() * 1e3),
        }
    }
}
