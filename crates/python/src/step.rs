//! The results of a controller's step.

use numpy::{PyArray1, PyArray2};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

/// An adaptive controller's input, and how it was computed.
#[pyclass(frozen, get_all, module = "trimtab")]
pub struct Step {
    /// The input to apply. It is finite and within the hard input constraints.
    pub u: Py<PyArray1<f64>>,
    /// How the input was computed.
    pub status: Py<PyString>,
}

#[pymethods]
impl Step {
    #[new]
    fn new(u: Py<PyArray1<f64>>, status: Py<PyString>) -> Self {
        Self { u, status }
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (&self.u, &self.status).into_pyobject(py)
    }

    fn __repr__(&self) -> String {
        format!("Step(u={}, status='{}')", self.u, self.status)
    }
}

/// An MPC's input, and the status of its solve.
#[pyclass(frozen, get_all, module = "trimtab")]
pub struct MpcStep {
    /// The input to apply. It is finite and within the hard input constraints, for every status.
    pub u: Py<PyArray1<f64>>,
    /// "optimal", "softened", "out-of-budget", "infeasible" or "ill-conditioned".
    pub status: Py<PyString>,
    /// The solver's iterations, as `budget` counts them.
    pub iterations: usize,
    /// The largest predicted violation of a soft constraint.
    pub violation: f64,
    /// The predicted trajectory, if `plan=True` was passed and the step was solved.
    pub plan: Option<Py<Plan>>,
}

#[pymethods]
impl MpcStep {
    #[new]
    fn new(
        u: Py<PyArray1<f64>>,
        status: Py<PyString>,
        iterations: usize,
        violation: f64,
        plan: Option<Py<Plan>>,
    ) -> Self {
        Self { u, status, iterations, violation, plan }
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (&self.u, &self.status, self.iterations, self.violation, &self.plan).into_pyobject(py)
    }

    fn __repr__(&self) -> String {
        format!("MpcStep(u={}, status='{}', iterations={})", self.u, self.status, self.iterations)
    }
}

/// The trajectory that an MPC step predicts.
#[pyclass(frozen, get_all, module = "trimtab")]
pub struct Plan {
    /// The states, with shape `(horizon + 1, states)`.
    pub x: Py<PyArray2<f64>>,
    /// The inputs, with shape `(horizon, inputs)`.
    pub u: Py<PyArray2<f64>>,
    /// The Lagrange multipliers of "u", "f_u", "du", "x", "y" and "constraints", with a row for
    /// each stage: positive at an upper bound, and negative at a lower one.
    pub multipliers: Py<PyDict>,
}

#[pymethods]
impl Plan {
    #[new]
    fn new(x: Py<PyArray2<f64>>, u: Py<PyArray2<f64>>, multipliers: Py<PyDict>) -> Self {
        Self { x, u, multipliers }
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (&self.x, &self.u, &self.multipliers).into_pyobject(py)
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        Ok(format!("Plan(horizon={})", self.u.bind(py).len()?))
    }
}
