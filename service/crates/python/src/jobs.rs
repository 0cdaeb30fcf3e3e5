//! Explicit jobs below the API, for known-answer tests and benchmarks.

use std::{
    pin::pin,
    sync::{Arc, mpsc},
    time::Duration,
};

use kempool_abi::Status;
use kempool_algorithms::{Input, KeyForm, Operation, Output};
use kempool_mceliece::{Library, SETS, Stream};
use pyo3::{
    prelude::*,
    types::{IntoPyDict, PyBytes, PyDict},
};
use tokio::{runtime::Builder, time};

use crate::{BoardError, InputError, OrRaise, algorithms::find};

const MAX_SAMPLES: usize = 65_536;
const MAX_TIMEOUT: Duration = Duration::from_secs(86_400);
/// How often a wait for a board lets Python handle Ctrl-C.
const SIGNAL_CHECK: Duration = Duration::from_millis(100);

#[derive(Clone)]
#[pyclass(frozen, from_py_object, module = "kempool._native")]
pub(crate) struct Job(Arc<kempool_algorithms::Job>);

#[pymethods]
impl Job {
    #[new]
    #[pyo3(signature = (
        algorithm, operation, *, seed=None, public_key=None, randomness=None, private_key=None,
        ciphertext=None
    ))]
    fn new(
        algorithm: &str,
        operation: &str,
        seed: Option<&[u8]>,
        public_key: Option<&[u8]>,
        randomness: Option<&[u8]>,
        private_key: Option<&[u8]>,
        ciphertext: Option<&[u8]>,
    ) -> PyResult<Self> {
        let keygen = |seed: &[u8], form| Input::Keygen {
            seed: seed.into(),
            form,
        };
        let input = match (
            operation,
            seed,
            public_key,
            randomness,
            private_key,
            ciphertext,
        ) {
            ("keygen", Some(seed), None, None, None, None) => keygen(seed, KeyForm::Usual),
            ("keygen_expanded", Some(seed), None, None, None, None) => {
                keygen(seed, KeyForm::Expanded)
            }
            ("encap", None, Some(key), Some(randomness), None, None) => Input::Encap {
                public_key: key.into(),
                randomness: randomness.into(),
            },
            ("decap", None, None, None, Some(key), Some(ciphertext)) => Input::Decap {
                private_key: key.into(),
                ciphertext: ciphertext.into(),
            },
            _ => {
                return Err(InputError::new_err(
                    "expected keygen or keygen_expanded with seed, encap with public_key and \
                     randomness, or decap with private_key and ciphertext",
                ));
            }
        };
        let job = kempool_algorithms::Job::new(find(algorithm)?, input).or_raise::<InputError>()?;
        Ok(Self(Arc::new(job)))
    }
}

#[derive(Clone)]
#[pyclass(frozen, module = "kempool._native")]
pub(crate) struct JobResult {
    output: Result<Arc<Output>, Status>,
    #[pyo3(get)]
    cycles: u32,
}

#[pymethods]
impl JobResult {
    /// The status's name in the ABI: `InvalidPublicKey` becomes `invalid_public_key`.
    #[getter]
    fn status(&self) -> String {
        let status = self.output.as_ref().err().unwrap_or(&Status::Ok);
        let mut name = String::new();
        for letter in format!("{status:?}").chars() {
            if letter.is_ascii_uppercase() && !name.is_empty() {
                name.push('_');
            }
            name.push(letter.to_ascii_lowercase());
        }
        name
    }

    #[getter]
    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let outputs: Vec<(&str, &[u8])> = match self.output.as_deref() {
            Ok(Output::Keygen {
                public_key,
                private_key,
            }) => {
                vec![
                    ("public_key", public_key),
                    ("private_key", private_key.expose()),
                ]
            }
            Ok(Output::Encap {
                ciphertext,
                shared_secret,
            }) => {
                vec![
                    ("ciphertext", ciphertext),
                    ("shared_secret", shared_secret.expose()),
                ]
            }
            Ok(Output::Decap { shared_secret }) => vec![("shared_secret", shared_secret.expose())],
            Err(_) => Vec::new(),
        };
        outputs
            .into_iter()
            .map(|(name, bytes)| (name, PyBytes::new(py, bytes)))
            .into_py_dict(py)
    }
}

#[pyclass(frozen, module = "kempool._native")]
pub(crate) struct BoardRun {
    #[pyo3(get)]
    results: Vec<JobResult>,
    #[pyo3(get)]
    cycles: u64,
    #[pyo3(get)]
    backend: &'static str,
    stages: Vec<(String, u64)>,
}

#[pymethods]
impl BoardRun {
    #[getter]
    fn stages<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.stages.clone().into_py_dict(py)
    }
}

pub(crate) fn operation_named(name: &str) -> PyResult<Operation> {
    let found = Operation::ALL
        .into_iter()
        .find(|known| known.name() == name);
    let problem = || format!("expected keygen, encap or decap, got {name:?}");
    found.ok_or_else(problem).or_raise::<InputError>()
}

#[pyfunction]
#[pyo3(signature = (algorithm, operation, count, seed=0))]
pub(crate) fn sample_jobs(
    py: Python<'_>,
    algorithm: &str,
    operation: &str,
    count: usize,
    seed: u64,
) -> PyResult<Vec<Job>> {
    let (algorithm, operation) = (find(algorithm)?, operation_named(operation)?);
    if count > MAX_SAMPLES {
        return Err(InputError::new_err(format!(
            "expected at most {MAX_SAMPLES} jobs, got {count}"
        )));
    }
    let jobs = py.detach(|| kempool_algorithms::sample_jobs(algorithm, operation, count, seed));
    Ok(jobs.into_iter().map(|job| Job(Arc::new(job))).collect())
}

#[pyfunction]
pub(crate) fn run_in_software(py: Python<'_>, jobs: Vec<Job>) -> Vec<JobResult> {
    let status = |error| match error {
        kempool_algorithms::InputError::PublicKey(_) => Status::InvalidPublicKey,
        kempool_algorithms::InputError::Ciphertext(_) => Status::InvalidCiphertext,
        _ => Status::InvalidPrivateKey,
    };
    let run = |job: &Job| JobResult {
        output: job.0.run().map(Arc::new).map_err(status),
        cycles: 0,
    };
    py.detach(|| jobs.iter().map(run).collect())
}

#[pyfunction]
pub(crate) fn encapsulate_from_stream(
    py: Python<'_>,
    algorithm: &str,
    public_key: &[u8],
    stream: &[u8],
) -> PyResult<JobResult> {
    let row = find(algorithm)?;
    row.check_public_key_size(public_key)
        .or_raise::<InputError>()?;
    let set = SETS.iter().find(|set| set.name == row.name);
    let set = set
        .ok_or("only Classic McEliece reads a stream")
        .or_raise::<InputError>()?;
    let result =
        py.detach(|| Library::best().encap(set, public_key, Stream::starting_with(stream)));
    let output = result.map(|(ciphertext, secret)| Output::Encap {
        ciphertext,
        shared_secret: secret.into(),
    });
    Ok(JobResult {
        output: output.map(Arc::new).ok_or(Status::InvalidPublicKey),
        cycles: 0,
    })
}

#[pyfunction]
#[pyo3(signature = (address, jobs, timeout=600.0, tell=None))]
pub(crate) fn run_on_board(
    py: Python<'_>,
    address: &str,
    jobs: Vec<Job>,
    timeout: f64,
    tell: Option<Py<PyAny>>,
) -> PyResult<BoardRun> {
    let limit = Duration::try_from_secs_f64(timeout)
        .or_raise::<InputError>()?
        .min(MAX_TIMEOUT);
    let target = address.parse().or_raise::<InputError>()?;
    let jobs: Vec<_> = jobs.into_iter().map(|job| job.0).collect();
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let (told, news) = mpsc::channel();
    let note = move |doing: &str| told.send(doing.to_owned()).unwrap_or_default();
    let mut running = pin!(kempool_board::run_once(target, &jobs, limit, note));
    let run = loop {
        let step = async { time::timeout(SIGNAL_CHECK, &mut running).await };
        match py.detach(|| runtime.block_on(step)) {
            Ok(run) => break run,
            Err(_) => py.check_signals()?,
        }
        if let (Some(tell), Some(doing)) = (&tell, news.try_iter().last()) {
            tell.call1(py, (doing,))?;
        }
    };
    let run = run.map_err(|fault| BoardError::new_err(format!("board {address}: {fault}")))?;
    let results = run.jobs.into_iter().map(|job| JobResult {
        output: job.output.map(Arc::new),
        cycles: job.cycles,
    });
    Ok(BoardRun {
        results: results.collect(),
        cycles: run.cycles,
        backend: run.backend.name(),
        stages: run.stages,
    })
}
