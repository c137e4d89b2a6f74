//! An MPC's smooth cost, written in Python.

use std::sync::{Arc, Mutex, PoisonError};

use lqr_core::Matrix;
use mpc::SmoothCost;
use pyo3::prelude::*;

use crate::array::{Array, Object, export_vector};

/// An object with `value(t, x, u)` and `derivatives(t, x, u)`. After an exception the cost is NaN,
/// which ends the solve, and [`PythonCost::raise_pending`] raises it.
#[derive(Clone)]
pub struct PythonCost(Arc<(Py<PyAny>, Mutex<Option<PyErr>>)>);

impl PythonCost {
    pub fn new(object: Py<PyAny>) -> Self {
        Self(Arc::new((object, Mutex::new(None))))
    }

    fn swap_exception(&self, exception: Option<PyErr>) -> Option<PyErr> {
        let mut pending = self.0.1.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut pending, exception)
    }

    pub fn raise_pending(&self) -> PyResult<()> {
        self.swap_exception(None).map_or(Ok(()), Err)
    }

    fn call_method<T>(
        &self,
        name: &str,
        (time, state, input): (usize, &[f64], &[f64]),
        extract: impl FnOnce(Object) -> PyResult<T>,
    ) -> Option<T> {
        let result = self.raise_pending().and_then(|()| {
            Python::attach(|py| {
                let arguments = (time, export_vector(py, state), export_vector(py, input));
                extract(self.0.0.bind(py).call_method1(name, arguments)?)
            })
        });
        result.map_err(|exception| self.swap_exception(Some(exception))).ok()
    }
}

impl SmoothCost for PythonCost {
    fn value(&self, time: usize, state: &[f64], input: &[f64]) -> f64 {
        let extract = |value: Object| Ok(Array::extract("value", &value)?.into_vector(1)?[0]);
        self.call_method("value", (time, state, input), extract).unwrap_or(f64::NAN)
    }

    fn derivatives(
        &self,
        time: usize,
        state: &[f64],
        input: &[f64],
        gradient: &mut [f64],
        hessian: &mut Matrix,
    ) {
        let size = gradient.len();
        let extract = |result: Object| {
            let (first, second): (Object, Object) = result.extract()?;
            let first = Array::extract("gradient", &first)?.into_vector(size)?;
            Ok((first, Array::extract("hessian", &second)?.into_weight(size)?))
        };
        match self.call_method("derivatives", (time, state, input), extract) {
            Some((first, second)) => {
                gradient.copy_from_slice(&first);
                hessian.copy_from(&second);
            }
            None => gradient.fill(f64::NAN),
        }
    }
}
