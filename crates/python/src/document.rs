//! Problem files, and the commands that take nothing else.

use std::path::PathBuf;

use numpy::{PyArray1, PyArray2, PyArrayMethods};
use problem_io::signal::{Signal, SignalOptions};
use problem_io::{Syntax, identify, lqr, mpc};
use pyo3::prelude::*;

use crate::array::Object;
use crate::error::IntoPyResult;
use crate::json::{export_value, extract_value};
use crate::task::run_interruptibly;

/// The text of a problem file.
#[pyclass(frozen, module = "trimtab._trimtab")]
pub struct Document(pub problem_io::Document);

#[pymethods]
impl Document {
    #[new]
    fn new(text: &str, is_toml: bool) -> PyResult<Self> {
        let syntax = if is_toml { Syntax::Toml } else { Syntax::Json };
        problem_io::Document::from_text("", text, syntax).map(Self).into_py_result()
    }

    #[staticmethod]
    fn read(py: Python, path: PathBuf) -> PyResult<Self> {
        let document = py.detach(|| problem_io::Document::read(&path)).into_py_result()?;
        py.detach(|| document.to_value()).into_py_result()?;
        Ok(Self(document))
    }

    #[staticmethod]
    fn from_tables(tables: &Object) -> PyResult<Self> {
        problem_io::Document::from_value(&extract_value(tables)?).map(Self).into_py_result()
    }

    fn __getnewargs__(&self) -> (&str, bool) {
        (self.0.text(), self.0.syntax() == Syntax::Toml)
    }

    fn to_json(&self) -> PyResult<String> {
        Ok(self.0.to_value().into_py_result()?.to_string())
    }

    fn write(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.write(&path)).into_py_result()
    }

    fn configure_tracking(&self, changes: &Object) -> PyResult<Self> {
        identify::configure_tracking(&self.0, &extract_value(changes)?).map(Self).into_py_result()
    }

    fn solve_lqr<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        export_value(py, &py.detach(|| lqr::solve(&self.0)).into_py_result()?.to_json())
    }

    /// Returns the trace, its text and its plot.
    fn simulate_mpc<'py>(
        &self,
        on_progress: &Object<'py>,
    ) -> PyResult<(Object<'py>, String, String)> {
        let document = self.0.clone();
        let result = run_interruptibly(on_progress, move |_| -> problem_io::Result<_> {
            let job = mpc::Job::read(&document)?;
            let trace = mpc::simulate(&job, None).map_err(|error| document.locate_error(error))?;
            Ok((
                serde_json::to_value(&trace)?,
                mpc::render_text(&job, &trace),
                mpc::render_plot(&job, &trace)?,
            ))
        });
        let (trace, text, plot) = result?.into_py_result()?;
        Ok((export_value(on_progress.py(), &trace)?, text, plot))
    }

    /// Returns a row of inputs for each step, and the notes.
    fn generate_signal<'py>(
        &self,
        py: Python<'py>,
        steps: u64,
        hold: f64,
        amplitude: f64,
        seed: u64,
    ) -> PyResult<(Bound<'py, PyArray2<f64>>, Vec<&'static str>)> {
        let options = SignalOptions { steps, hold, amplitude, seed };
        let (mut signal, mut values) =
            (Signal::read(&self.0, options).into_py_result()?, Vec::new());
        py.detach(|| {
            while let Some(row) = signal.next_row() {
                values.extend_from_slice(row);
            }
        });
        let shape = [steps as usize, signal.input_names.len()];
        Ok((PyArray1::from_vec(py, values).reshape(shape)?, signal.notes))
    }
}
