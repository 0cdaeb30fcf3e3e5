//! Errors on their way between Python and the driver.

use std::{error, fmt};

use kempool_agent::log::{self, Level};
use kempool_driver::Error;
use pyo3::{import_exception, prelude::*, types::PyTracebackMethods};

import_exception!(kempool_accel.errors, AccelError);
import_exception!(kempool_accel.errors, BadBatchError);
import_exception!(kempool_accel.errors, DesignError);
import_exception!(kempool_accel.errors, HardwareError);

/// An exception, with what may be said of it to a server.
#[derive(Debug)]
struct Raised(PyErr, String);

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}

impl error::Error for Raised {}

/// Runs Python for the driver. Only our own exceptions' messages are known to hold no secret.
pub(crate) fn in_python<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, Error> {
    Python::attach(|py| {
        work(py).map_err(|error| {
            if error.is_instance_of::<AccelError>(py) {
                let message = error.value(py).to_string();
                return Error::Platform(Box::new(Raised(error, message)));
            }
            let frames = error.traceback(py).and_then(|frames| frames.format().ok());
            let traceback = format!("{}{error}", frames.unwrap_or_default());
            let fields = [("traceback", traceback.into())];
            log::write(Level::ERROR, "internal_error", fields);
            let kind = error.get_type(py).name().map(|name| name.to_string());
            let kind = kind.unwrap_or_default();
            let message = format!("an internal error, {kind}; see the log");
            Error::Unforeseen(Box::new(Raised(error, message)))
        })
    })
}

pub(crate) fn raise(error: Error) -> PyErr {
    match error {
        Error::Hardware(message) => HardwareError::new_err(message),
        Error::Platform(error) | Error::Unforeseen(error) => match error.downcast::<Raised>() {
            Ok(raised) => raised.0,
            Err(error) => HardwareError::new_err(error.to_string()),
        },
        error => BadBatchError::new_err(error.to_string()),
    }
}
