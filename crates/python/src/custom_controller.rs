//! Controllers written in Python. They run on the thread that called `compare`, where debuggers,
//! signals and NumPy's error state work as usual.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bench_suite::{BatchController, Contender, SimulationError};
use lqr_core::lanes::LANES;
use numpy::PyArray2;
use numpy::ndarray::ArrayView2;
use problem_io::registry::{self, ControllerConfig};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::Value;

use crate::array::{Array, Object, export_entries, export_matrix, export_vector};
use crate::json::export_value;
use crate::task::{ProgressReporter, Task};

/// The `kind` that `trimtab._custom` gives to the entries of Python controllers.
const KIND: &str = "python";
/// The most runs in one call of a batched controller, which bounds the simulator's memory.
const MAX_BATCH_SIZE: usize = 4096;
/// The clock is read once in this many steps.
const POLL_STEP_COUNT: u64 = 16;

/// Builds an entry of `controllers`. For a Python controller, each batch of runs is given to the
/// result of `start_batch(entry, config, seeds)`.
pub fn build_contender(
    entry: &Value,
    config: &ControllerConfig,
    start_batch: &Arc<Py<PyAny>>,
    task: &Arc<Task>,
) -> problem_io::Result<Contender> {
    if entry["kind"] != KIND || !entry["factory_index"].is_u64() {
        return registry::build_contender(entry, config);
    }
    let name = entry["name"].as_str().unwrap_or(KIND);
    let batch_size = if entry["batched"] == true { MAX_BATCH_SIZE } else { LANES };
    let (factory, task) =
        (Arc::new((entry.clone(), config.clone(), start_batch.clone())), task.clone());
    Ok(Contender::batched(name, batch_size, move |batch| {
        let (factory, caller) = (factory.clone(), task.clone());
        let result = task.call_python(move |py, reporter| {
            let (entry, config, start_batch) = &*factory;
            let name = entry["name"].as_str().unwrap_or(KIND);
            let (exception, step) = (RefCell::new(None), Cell::new(0));
            let context = BatchContext { task: &caller, reporter, config, name, exception, step };
            let build = |seeds: &[u64]| {
                let object = context.call_unless_failed(|| {
                    let arguments = (export_value(py, entry)?, export_config(py, config)?, seeds);
                    start_batch.bind(py).call1(arguments)
                });
                let object = object.unwrap_or_else(|| py.None().into_bound(py));
                PythonController { object, run_count: seeds.len(), context: &context }
            };
            let outcomes = batch.simulate(build, &caller.cancellation);
            context.exception.take().map_or(Ok(outcomes), Err)
        });
        result.unwrap_or(Err(SimulationError::Cancelled))
    }))
}

/// The fields of `trimtab.ControllerConfig`.
fn export_config<'py>(py: Python<'py>, config: &ControllerConfig) -> PyResult<Bound<'py, PyDict>> {
    let (fields, ControllerConfig { cost, limits, model, .. }) = (PyDict::new(py), config);
    let matrices = [
        ("q", Some(cost.q())),
        ("r", Some(cost.r())),
        ("s", Some(cost.s())),
        ("gain", config.gains.as_ref().map(|gains| gains.at(0).0)),
        ("a", model.as_ref().map(|model| model.a())),
        ("b", model.as_ref().map(|model| model.b())),
    ];
    for (name, matrix) in matrices {
        fields.set_item(name, matrix.map(|matrix| export_matrix(py, matrix)))?;
    }
    let (normals, bounds): (Vec<_>, Vec<_>) = limits.inputs().rows().unzip();
    let vectors = [
        ("u_min", limits.inputs().lower()),
        ("u_max", limits.inputs().upper()),
        ("x_min", limits.states().lower()),
        ("x_max", limits.states().upper()),
        ("b_u", &bounds),
    ];
    for (name, values) in vectors {
        fields.set_item(name, export_vector(py, values))?;
    }
    let shape = (normals.len(), cost.inputs());
    fields.set_item("f_u", export_entries(py, shape, |i, j| normals[i][j]))?;
    fields.set_item("steps", config.task.as_ref().map(|task| task.steps()))?;
    Ok(fields)
}

/// What the controllers of one batch share.
struct BatchContext<'a, 'py> {
    task: &'a Task,
    reporter: &'a ProgressReporter<'a, 'py>,
    config: &'a ControllerConfig,
    name: &'a str,
    exception: RefCell<Option<PyErr>>,
    step: Cell<u64>,
}

impl BatchContext<'_, '_> {
    /// Keeps the first exception, and cancels the simulation. Later calls are skipped.
    fn call_unless_failed<T>(&self, call: impl FnOnce() -> PyResult<T>) -> Option<T> {
        if self.exception.borrow().is_some() {
            return None;
        }
        let result = call().map_err(|exception| {
            self.task.cancellation.store(true, Relaxed);
            self.exception.replace(Some(exception))
        });
        result.ok()
    }
}

struct PythonController<'a, 'py, 'context> {
    object: Object<'py>,
    run_count: usize,
    context: &'a BatchContext<'a, 'context>,
}

impl<'py> PythonController<'_, 'py, '_> {
    fn export_rows(&self, values: &[f64]) -> Bound<'py, PyArray2<f64>> {
        let shape = (self.run_count, values.len() / self.run_count);
        let view = ArrayView2::from_shape(shape, values).expect("there is a row for each run");
        PyArray2::from_array(self.object.py(), &view)
    }
}

impl BatchController for PythonController<'_, '_, '_> {
    fn act(&mut self, states: &[f64], inputs: &mut [f64]) {
        let (py, context) = (self.object.py(), self.context);
        context.call_unless_failed(|| {
            let step = context.step.replace(context.step.get() + 1);
            if step % POLL_STEP_COUNT == 0 {
                context.reporter.poll(|| format!("{} at step {step}", context.name))?;
            }
            let result =
                self.object.call_method1(intern!(py, "act"), (self.export_rows(states),))?;
            let shape = (self.run_count, context.config.cost.inputs());
            inputs.copy_from_slice(&Array::extract("act(x)", &result)?.into_shape(shape)?);
            Ok(())
        });
    }

    fn observe(&mut self, states: &[f64], inputs: &[f64], next_states: &[f64]) {
        self.context.call_unless_failed(|| {
            let [x, u, x_next] = [states, inputs, next_states].map(|rows| self.export_rows(rows));
            self.object.call_method1(intern!(self.object.py(), "observe"), (x, u, x_next))
        });
    }

    fn end_episode(&mut self) -> bool {
        let call = || self.object.call_method0("end_episode")?.extract();
        self.context.call_unless_failed(call).unwrap_or(true)
    }
}
