use std::sync::{Mutex, PoisonError};

use kempool_access::Right;
use kempool_server::{PageCaller, WebError, WebResponse};
use pyo3::{create_exception, exceptions::PyValueError, prelude::*};
use tokio::sync::oneshot;

use crate::{Error, OrRaise};

create_exception!(
    kempool._native,
    HttpError,
    Error,
    "A request has failed. The arguments are its reply's status, headers and body."
);

#[pyclass(frozen, module = "kempool._native")]
pub(crate) struct Exchange {
    #[pyo3(get)]
    method: String,
    #[pyo3(get)]
    path: String,
    #[pyo3(get)]
    query: String,
    #[pyo3(get)]
    headers: Vec<(Vec<u8>, Vec<u8>)>,
    caller: PageCaller,
    reply: Mutex<Option<oneshot::Sender<WebResponse>>>,
}

impl From<kempool_server::Exchange> for Exchange {
    fn from(exchange: kempool_server::Exchange) -> Self {
        let head = exchange.head;
        let headers = (head.headers.iter())
            .map(|(name, value)| (name.as_str().into(), value.as_bytes().into()));
        Self {
            method: head.method.to_string(),
            path: head.uri.path().into(),
            query: head.uri.query().unwrap_or_default().into(),
            headers: headers.collect(),
            caller: exchange.caller,
            reply: Mutex::new(Some(exchange.reply)),
        }
    }
}

fn raise(error: WebError) -> PyErr {
    let (head, body) = error.into_response().into_parts();
    let headers = (head.headers.iter())
        .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
    HttpError::new_err((head.status.as_u16(), Vec::from_iter(headers), body.to_vec()))
}

#[pymethods]
impl Exchange {
    #[getter]
    fn identity(&self) -> &str {
        self.caller.identity()
    }

    #[getter]
    fn secure(&self) -> bool {
        self.caller.is_secure()
    }

    fn check(&self, right: &str) -> PyResult<()> {
        let unknown = || PyValueError::new_err(format!("no right {right:?}"));
        (self.caller.check(Right::find(right).ok_or_else(unknown)?)).map_err(raise)
    }

    fn reply(&self, status: u16, headers: Vec<(Vec<u8>, Vec<u8>)>, body: &[u8]) -> PyResult<()> {
        let mut reply = WebResponse::new(body.to_vec().into());
        *reply.status_mut() = status.try_into().or_raise::<PyValueError>()?;
        for (name, value) in headers {
            let name = kempool_server::HeaderName::from_bytes(&name).or_raise::<PyValueError>()?;
            (reply.headers_mut()).append(name, value.try_into().or_raise::<PyValueError>()?);
        }
        let mut sender = self.reply.lock().unwrap_or_else(PoisonError::into_inner);
        // The client may have hung up.
        sender.take().map(|sender| sender.send(reply));
        Ok(())
    }
}

#[pyfunction]
pub(crate) fn api() -> Vec<u8> {
    kempool_server::descriptors()
}
