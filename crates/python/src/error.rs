//! Converts the libraries' errors to the exceptions of `trimtab._errors`.

use mpc::MpcError;
use problem_io::Error;
use pyo3::prelude::*;

pyo3::import_exception!(trimtab._errors, ProblemError);
pyo3::import_exception!(trimtab._errors, RiccatiError);

/// A `ProblemError` whose message starts with the argument's `name`.
pub fn create_argument_error(name: &str, message: &str) -> PyErr {
    ProblemError::new_err((format!("`{name}` {message}"), name.to_owned()))
}

/// Converts a library's error to an exception.
pub trait IntoPyResult<T> {
    /// `OSError` for a failed file operation, and otherwise `ProblemError` or its subclass.
    fn into_py_result(self) -> PyResult<T>;
}

impl<T, E: Into<Error>> IntoPyResult<T> for Result<T, E> {
    #[inline]
    fn into_py_result(self) -> PyResult<T> {
        self.map_err(|error| convert_error(&error.into()))
    }
}

#[cold]
fn convert_error(error: &Error) -> PyErr {
    let create_arguments = |name: Option<&str>| {
        (error.to_string(), error.key().or(name).map(str::to_owned), error.line())
    };
    match error.root_cause() {
        Error::Io { cause, .. } | Error::Stream(cause) => {
            std::io::Error::new(cause.kind(), error.to_string()).into()
        }
        Error::Problem(cause)
        | Error::Mpc(MpcError::Problem(cause))
        | Error::Riccati(lqr_core::RiccatiError::Problem(cause)) => {
            ProblemError::new_err(create_arguments(cause.name()))
        }
        Error::Riccati(_) | Error::Mpc(MpcError::Terminal(_)) => {
            RiccatiError::new_err(create_arguments(None))
        }
        _ => ProblemError::new_err(create_arguments(None)),
    }
}
