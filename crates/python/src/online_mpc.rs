//! Model predictive control.

use lqr_core::{Matrix, check};
use mpc::{Outcome, Prediction};
use numpy::{PyArray1, PyArray2};
use problem_io::mpc::OnlineMpc;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyString};

use crate::array::{
    Array, Object, export_entries, export_matrix, export_vector, extract_optional, extract_plant,
};
use crate::document::Document;
use crate::error::{IntoPyResult, create_argument_error};
use crate::json::extract_value;
use crate::smooth_cost::PythonCost;
use crate::step::{MpcStep, Plan};
use crate::task::detach_if_long;

type PyVector = Py<PyArray1<f64>>;

/// `problem_io::mpc::OnlineMpc`.
#[pyclass(module = "trimtab._trimtab")]
#[derive(Clone)]
pub struct Mpc {
    controller: Box<OnlineMpc>,
    smooth_cost: Option<PythonCost>,
    has_stepped: bool,
    /// Whether a setter has succeeded, so that the problem file is out of date.
    is_modified: bool,
}

impl Mpc {
    fn modify<E: Into<problem_io::Error>>(
        &mut self,
        change: impl FnOnce(&mut OnlineMpc) -> Result<(), E>,
    ) -> PyResult<()> {
        change(&mut self.controller).into_py_result().inspect(|()| self.is_modified = true)
    }

    /// A rough count for a step that factorizes.
    fn estimate_operation_count(&self) -> usize {
        let (n, m, _) = self.controller.sizes();
        self.controller.mpc().horizon().saturating_mul((n + m).pow(3))
    }
}

#[pymethods]
impl Mpc {
    #[staticmethod]
    fn build(py: Python, document: &Document, smooth_cost: Option<Py<PyAny>>) -> PyResult<Self> {
        let smooth_cost = smooth_cost.map(PythonCost::new);
        let add_cost =
            |builder| smooth_cost.iter().cloned().fold(builder, mpc::MpcBuilder::smooth_cost);
        let controller =
            py.detach(|| OnlineMpc::read_with(&document.0, add_cost)).into_py_result()?;
        Ok(Self {
            controller: Box::new(controller),
            smooth_cost,
            has_stepped: false,
            is_modified: false,
        })
    }

    fn copy(&self) -> Self {
        self.clone()
    }

    fn step(&mut self, measurement: &Object, returns_plan: bool) -> PyResult<MpcStep> {
        let (py, (n, _, p)) = (measurement.py(), self.controller.sizes());
        let (name, length) = if self.controller.filter().is_some() { ("y", p) } else { ("x", n) };
        let measurement = Array::extract(name, measurement)?.into_vector(length)?;
        if self.controller.filter().is_none() {
            check::finite(name, &measurement).into_py_result()?;
        }
        let read_multipliers = returns_plan.then(|| self.controller.build_multiplier_reader());
        let operation_count = self.estimate_operation_count();
        let step = detach_if_long(py, operation_count, || self.controller.step(&measurement));
        self.smooth_cost.iter().try_for_each(PythonCost::raise_pending)?;
        let step = step.into_py_result()?;
        self.has_stepped = true;
        let (u, iterations) = (export_vector(py, step.input()), step.iterations());
        let (status, violation) = match step.outcome() {
            Outcome::Optimal => (intern!(py, "optimal").clone(), 0.0),
            outcome @ Outcome::Softened { violation } => {
                (PyString::new(py, outcome.as_str()), violation)
            }
            outcome => (PyString::new(py, outcome.as_str()), 0.0),
        };
        let plan = read_multipliers.and_then(|read| {
            let prediction = step.prediction()?;
            Some(export_plan(py, &prediction, &read(&prediction)))
        });
        Ok(MpcStep { u, status: status.unbind(), iterations, violation, plan: plan.transpose()? })
    }

    fn set_model(
        &mut self,
        a: &Object,
        b: &Object,
        dt: Option<f64>,
        stage: Option<usize>,
    ) -> PyResult<()> {
        let (plant, operation_count) = (extract_plant(a, b, dt)?, self.estimate_operation_count());
        self.modify(|mpc| detach_if_long(a.py(), operation_count, || mpc.set_model(&plant, stage)))
    }

    fn set_weights(
        &mut self,
        q: Option<&Object>,
        r: Option<&Object>,
        s: Option<&Object>,
        stage: Option<usize>,
        weighs_outputs: bool,
    ) -> PyResult<()> {
        let ((n, m, p), c) = (self.controller.sizes(), self.controller.output_matrix());
        let q = extract_optional("q", q, |q| {
            if weighs_outputs {
                Ok(&(&c.transpose() * &q.into_weight(p)?) * c)
            } else {
                q.into_weight(n)
            }
        })?;
        let r = extract_optional("r", r, |r| r.into_weight(m))?;
        let s = extract_optional("s", s, |s| Ok(s.to_matrix_with_rows(n)))?;
        self.modify(|mpc| mpc.set_weights([&q, &r, &s].map(Option::as_ref), stage))
    }

    fn set_move_weight(&mut self, r_rate: &Object) -> PyResult<()> {
        let weight = Array::extract("r_rate", r_rate)?.into_weight(self.controller.sizes().1)?;
        self.modify(|mpc| mpc.mpc_mut().set_move_weight(&weight))
    }

    fn set_terminal_weight(&mut self, terminal: &Object) -> PyResult<()> {
        let weight =
            Array::extract("terminal", terminal)?.into_weight(self.controller.sizes().0)?;
        self.modify(|mpc| mpc.mpc_mut().set_terminal_weight(&weight))
    }

    fn set_targets(
        &mut self,
        x_ref: Option<&Object>,
        u_ref: Option<&Object>,
        y_ref: Option<&Object>,
    ) -> PyResult<()> {
        let (n, m, p) = self.controller.sizes();
        if p == 0 && y_ref.is_some() {
            let message = "can change only if given when the controller is built";
            return Err(create_argument_error("y_ref", message));
        }
        let x_ref = extract_optional("x_ref", x_ref, |rows| rows.into_rows(n))?;
        let u_ref = extract_optional("u_ref", u_ref, |rows| rows.into_rows(m))?;
        let y_ref = extract_optional("y_ref", y_ref, |rows| rows.into_rows(p))?;
        self.modify(|mpc| mpc.set_targets(x_ref.as_deref(), u_ref.as_deref(), y_ref.as_deref()))
    }

    fn set_affine(&mut self, affine: &Object) -> PyResult<()> {
        let rows = Array::extract("affine", affine)?.into_rows(self.controller.sizes().0)?;
        self.modify(|mpc| mpc.set_affine(&rows))
    }

    fn set_limits(&mut self, limits: &Object, stage: Option<usize>) -> PyResult<()> {
        let limits = extract_value(limits)?;
        self.modify(|mpc| mpc.set_limits(&limits, stage))
    }

    fn set_constraint(
        &mut self,
        index: usize,
        min: f64,
        max: f64,
        stage: Option<usize>,
    ) -> PyResult<()> {
        self.modify(|mpc| mpc.set_constraint(index, min..=max, stage))
    }

    fn set_horizon(&mut self, horizon: usize) -> PyResult<()> {
        self.modify(|mpc| mpc.set_horizon(horizon))
    }

    fn set_applied(&mut self, u: &Object) -> PyResult<()> {
        let input = Array::extract("u", u)?.into_vector(self.controller.sizes().1)?;
        self.controller.mpc_mut().set_previous_input(&input).into_py_result()
    }

    fn get_sizes(&self) -> (usize, usize, usize) {
        self.controller.sizes()
    }

    fn get_horizon(&self) -> usize {
        self.controller.mpc().horizon()
    }

    fn get_period(&self) -> Option<f64> {
        self.controller.period()
    }

    fn get_previous_input(&self, py: Python) -> PyVector {
        export_vector(py, self.controller.mpc().previous_input())
    }

    /// The observer's state and disturbances.
    fn get_estimate(&self, py: Python) -> Option<(PyVector, PyVector)> {
        let filter = self.controller.filter()?;
        Some((export_vector(py, filter.state()), export_vector(py, filter.disturbances())))
    }

    fn get_output_matrix(&self, py: Python) -> Py<PyArray2<f64>> {
        export_matrix(py, self.controller.output_matrix())
    }

    /// Whether there is more state than the problem file and the previous input.
    fn has_history(&self) -> bool {
        self.is_modified
            || self.has_stepped && (self.controller.has_history() || self.smooth_cost.is_some())
    }
}

fn export_plan(
    py: Python,
    plan: &Prediction,
    multipliers: &[(&str, Matrix)],
) -> PyResult<Py<Plan>> {
    let (horizon, n, m) = (plan.horizon(), plan.state(0).len(), plan.input(0).len());
    let x = export_entries(py, (horizon + 1, n), |stage, i| plan.state(stage)[i]);
    let u = export_entries(py, (horizon, m), |stage, j| plan.input(stage)[j]);
    let multipliers = multipliers.iter().map(|(name, values)| (name, export_matrix(py, values)));
    Py::new(py, Plan { x, u, multipliers: multipliers.into_py_dict(py)?.unbind() })
}
