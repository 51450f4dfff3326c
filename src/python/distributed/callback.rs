//! Calls from the crate's work back to a Python object that reaches the workers.

use std::sync::Mutex;

use pyo3::prelude::*;

use crate::util::error::{Error, Result};
use crate::util::lazy::lock;

pub(super) struct Callback {
    object: Py<PyAny>,
    /// The exception that cancelled the work, if one did.
    exception: Mutex<Option<PyErr>>,
}

impl Callback {
    pub fn new(object: Py<PyAny>) -> Self {
        Self { object, exception: Mutex::new(None) }
    }

    /// Runs `call` with the GIL. An exception is stored, and reported to the caller as a cancellation.
    pub fn run<R>(&self, call: impl FnOnce(&Bound<PyAny>) -> PyResult<R>) -> Result<R> {
        Python::attach(|py| call(self.object.bind(py))).map_err(|exception| {
            *lock(&self.exception) = Some(exception);
            Error::Cancelled
        })
    }

    /// Returns the stored exception if there is one, and otherwise `error`.
    pub fn resolve_error(&self, error: PyErr) -> PyErr {
        lock(&self.exception).take().unwrap_or(error)
    }
}
