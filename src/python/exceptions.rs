//! The Python exception for each of the crate's errors.

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyOSError, PyValueError};
use pyo3::prelude::*;

use crate::util::error::Error;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Parameter { .. } | Error::Data(_) | Error::Model(_) => PyValueError::new_err(message),
            // OSError selects its subclass from the code. On Windows that is a Win32 code, which belongs
            // in the fourth argument, `winerror`, and from which Python derives `errno`.
            Error::Io { path, source } => match (source.raw_os_error(), path.into_os_string()) {
                (Some(code), path) if cfg!(windows) => {
                    PyOSError::new_err((0, source.to_string(), path, code))
                }
                (Some(errno), path) => PyOSError::new_err((errno, source.to_string(), path)),
                (None, _) => PyOSError::new_err(message),
            },
            Error::Memory { .. } => PyMemoryError::new_err(message),
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        }
    }
}
