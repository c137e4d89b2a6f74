//! The adaptive controller that measures only outputs.

use std::path::PathBuf;

use adaptive::OutputSample;
use numpy::{PyArray1, PyArray2};
use problem_io::control::{Session, Setup, decode_state, encode_state, read_state};
use problem_io::output::write_file;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::array::{Array, Object, export_matrix, export_vector, extract_optional};
use crate::document::Document;
use crate::error::{IntoPyResult, create_argument_error};
use crate::json::extract_value;
use crate::step::Step;
use crate::task::detach_if_long;

type PyMatrix = Py<PyArray2<f64>>;

/// Where a new controller gets its model.
#[derive(FromPyObject)]
pub enum Prior<'py> {
    Controller(PyRef<'py, OutputController>),
    StateFile(PathBuf),
}

/// `problem_io::control::Session`.
#[pyclass(module = "trimtab._trimtab")]
pub struct OutputController(Box<Session>);

#[pymethods]
impl OutputController {
    /// Resumes from the contents of a state file.
    #[staticmethod]
    fn resume(document: &Document, state: &[u8]) -> PyResult<Self> {
        let resume = || Session::resume(Setup::read(&document.0)?, &decode_state(state)?);
        resume().map(Box::new).map(Self).into_py_result()
    }

    fn encode_state(&self) -> PyResult<Vec<u8>> {
        encode_state(&self.0.to_state()).into_py_result()
    }

    #[staticmethod]
    fn build(document: &Document, prior: Option<Prior>, state: Option<PathBuf>) -> PyResult<Self> {
        let build = || {
            let setup = Setup::read(&document.0)?;
            let prior = match (state, prior) {
                (Some(path), _) => return Session::resume(setup, &read_state(&path)?),
                (None, Some(Prior::Controller(controller))) => Some(controller.0.to_state()),
                (None, Some(Prior::StateFile(path))) => Some(read_state(&path)?),
                (None, None) => None,
            };
            Session::new(setup, prior.as_ref())
        };
        build().map(Box::new).map(Self).into_py_result()
    }

    fn copy(&self) -> Self {
        Self(self.0.clone())
    }

    fn write_state(&self, py: Python, path: PathBuf) -> PyResult<()> {
        let state = self.0.to_state();
        py.detach(|| write_file(&path, encode_state(&state)?)).into_py_result()
    }

    fn step(
        &mut self,
        y: &Object,
        r: Option<&Object>,
        d: Option<&Object>,
        u_baseline: Option<&Object>,
        r_preview: Option<&Object>,
        d_forecast: Option<&Object>,
    ) -> PyResult<Step> {
        let (py, names) = (y.py(), self.0.names());
        let (m, p, k) = (names.inputs.len(), names.outputs.len(), names.disturbances.len());
        if r.is_none() && self.0.targets().is_none() {
            return Err(create_argument_error("r", "is required until a target is in force"));
        }
        if k == 0 && (d.is_some() || d_forecast.is_some()) {
            return Err(create_argument_error("d", "requires `disturbances` at construction"));
        }
        let outputs = Array::extract("y", y)?.into_vector(p)?;
        let [targets, disturbances, baseline, target_preview, disturbance_forecast] = [
            extract_optional("r", r, |r| r.broadcast_to_vector(p))?,
            extract_optional("d", d, |d| d.into_vector(k))?,
            extract_optional("u_baseline", u_baseline, |u| u.into_vector(m))?,
            extract_optional("r_preview", r_preview, |rows| rows.into_rows(p))?,
            extract_optional("d_forecast", d_forecast, |rows| rows.into_rows(k))?,
        ]
        .map(Option::unwrap_or_default);
        let sample = OutputSample {
            outputs: &outputs,
            targets: &targets,
            disturbances: &disturbances,
            baseline: &baseline,
            target_preview: &target_preview,
            disturbance_forecast: &disturbance_forecast,
        };
        let step = detach_if_long(py, p * (m + k + p).pow(2) * 4096, || self.0.step(&sample));
        let status = PyString::new(py, step.status.name()).unbind();
        Ok(Step { u: export_vector(py, step.input), status })
    }

    fn set_applied(&mut self, u: &Object) -> PyResult<()> {
        let input = Array::extract("u", u)?.into_vector(self.0.input().len())?;
        self.0.controller_mut().set_applied(&input).into_py_result()
    }

    fn set_manual(&mut self, index: usize, value: Option<f64>) -> PyResult<()> {
        self.0.controller_mut().set_manual(index, value).into_py_result()
    }

    fn set_learning(&mut self, is_learning: bool) {
        self.0.controller_mut().set_learning(is_learning);
    }

    fn set_limits(&mut self, limits: &Object) -> PyResult<()> {
        self.0.set_limits(&extract_value(limits)?).into_py_result()
    }

    fn interrupt(&mut self) {
        self.0.controller_mut().interrupt();
    }

    /// The names of the inputs, the outputs and the disturbances.
    fn get_names(&self) -> (&[String], &[String], &[String]) {
        let names = self.0.names();
        (&names.inputs, &names.outputs, &names.disturbances)
    }

    fn get_input(&self, py: Python) -> Py<PyArray1<f64>> {
        export_vector(py, self.0.input())
    }

    fn get_predicted_outputs(&self, py: Python) -> PyMatrix {
        export_matrix(py, &self.0.controller().predicted_outputs())
    }

    /// The steady-state gains and their standard errors.
    fn get_gains(&self, py: Python) -> (PyMatrix, PyMatrix) {
        let gains = self.0.controller().gains();
        (export_matrix(py, &gains.values), export_matrix(py, &gains.standard_errors))
    }
}
