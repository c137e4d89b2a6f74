//! The adaptive controller that measures the state.

use adaptive::{Controller, LearnedPrior};
use numpy::{PyArray1, PyArray2};
use problem_io::adaptive::AdaptiveSetup;
use pyo3::prelude::*;
use pyo3::types::PyString;
use serde::{Deserialize, Serialize};

use crate::array::{Array, Object, export_matrix, export_vector, extract_optional};
use crate::document::Document;
use crate::error::IntoPyResult;
use crate::step::Step;
use crate::task::detach_if_long;

type PyMatrix = Py<PyArray2<f64>>;

/// `adaptive::Adaptive`, with the targets in force.
#[pyclass(module = "trimtab._trimtab")]
#[derive(Clone, Serialize, Deserialize)]
pub struct Adaptive {
    controller: Box<adaptive::Adaptive>,
    x_ref: Vec<f64>,
    u_ref: Vec<f64>,
}

#[pymethods]
impl Adaptive {
    /// Restores a pickled controller.
    #[new]
    fn new(state: &str) -> PyResult<Self> {
        serde_json::from_str(state).into_py_result()
    }

    fn __getnewargs__(&self) -> PyResult<(String,)> {
        Ok((serde_json::to_string(self).into_py_result()?,))
    }

    #[staticmethod]
    fn build(
        document: &Document,
        horizon: Option<usize>,
        forecast_horizon: Option<usize>,
        seed: Option<u64>,
        prior: Option<&str>,
    ) -> PyResult<Self> {
        let AdaptiveSetup { mut builder, targets: (x_ref, u_ref), .. } =
            AdaptiveSetup::read(&document.0).into_py_result()?;
        builder = horizon.into_iter().fold(builder, adaptive::AdaptiveBuilder::horizon);
        builder =
            forecast_horizon.into_iter().fold(builder, adaptive::AdaptiveBuilder::forecast_horizon);
        builder = seed.into_iter().fold(builder, adaptive::AdaptiveBuilder::seed);
        if let Some(prior) = prior {
            builder = builder.prior(&serde_json::from_str::<LearnedPrior>(prior).into_py_result()?);
        }
        Ok(Self { controller: Box::new(builder.build().into_py_result()?), x_ref, u_ref })
    }

    fn copy(&self) -> Self {
        self.clone()
    }

    fn get_sizes(&self) -> (usize, usize) {
        (self.x_ref.len(), self.u_ref.len())
    }

    fn step(&mut self, x: &Object, forecast: Option<&Object>) -> PyResult<Step> {
        let (py, (n, m)) = (x.py(), self.get_sizes());
        let state = Array::extract("x", x)?.into_vector(n)?;
        if let Some(forecast) = extract_optional("forecast", forecast, |rows| rows.into_rows(n))? {
            self.controller.set_forecast(&forecast).into_py_result()?;
        }
        let step = detach_if_long(py, 16 * (n + m).pow(3), || self.controller.step(&state));
        let status = PyString::new(py, step.status.as_str()).unbind();
        Ok(Step { u: export_vector(py, step.input), status })
    }

    fn set_applied(&mut self, u: &Object) -> PyResult<()> {
        let input = Array::extract("u", u)?.into_vector(self.u_ref.len())?;
        self.controller.set_applied(&input).into_py_result()
    }

    fn set_targets(&mut self, x_ref: Option<&Object>, u_ref: Option<&Object>) -> PyResult<()> {
        let extract = |name, value, current: &Vec<f64>| {
            let given =
                extract_optional(name, value, |array| array.broadcast_to_vector(current.len()));
            given.map(|given| given.unwrap_or_else(|| current.clone()))
        };
        let targets =
            (extract("x_ref", x_ref, &self.x_ref)?, extract("u_ref", u_ref, &self.u_ref)?);
        self.controller.set_targets(&targets.0, &targets.1).into_py_result()?;
        (self.x_ref, self.u_ref) = targets;
        Ok(())
    }

    fn end_episode(&mut self) {
        self.controller.end_episode();
    }

    fn get_model(&self, py: Python) -> Option<(PyMatrix, PyMatrix)> {
        let model = self.controller.model()?;
        Some((export_matrix(py, model.a()), export_matrix(py, model.b())))
    }

    fn get_uncertainty(&self, py: Python) -> PyMatrix {
        export_matrix(py, &self.controller.uncertainty())
    }

    fn get_noise(&self, py: Python) -> PyMatrix {
        export_matrix(py, &self.controller.noise())
    }

    fn get_forecast_trust(&self, py: Python) -> Option<PyMatrix> {
        self.controller.forecast_trust().map(|trust| export_matrix(py, &trust.transpose()))
    }

    fn get_plan_weight(&self) -> f64 {
        self.controller.plan_weight()
    }

    fn get_change_steps(&self) -> Vec<u64> {
        self.controller.changes().iter().map(|change| change.step).collect()
    }

    fn get_periods<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_iter(py, self.controller.periods())
    }

    fn get_prior(&self) -> PyResult<Option<String>> {
        self.controller.prior().map(serde_json::to_string).transpose().into_py_result()
    }
}
