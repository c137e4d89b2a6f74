//! Monte Carlo comparisons.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bench_report::Report;
use bench_suite::runner::{ExecutionOptions, JobEvent, Shard, ShardSet, Trial};
use bench_suite::{Episode, Outcome};
use lqr_core::check;
use numpy::{PyArray1, PyArrayMethods};
use problem_io::output::{check_report_directory, write_report};
use problem_io::registry::{CONTROLLERS, INSTANCES, RegistryEntry};
use problem_io::run::{self, Plan, RunResults};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::{Value, json};

use crate::array::{Object, export_entries};
use crate::custom_controller::build_contender;
use crate::document::Document;
use crate::error::IntoPyResult;
use crate::json::export_value;
use crate::task::{Task, run_interruptibly};

const MAX_THREAD_COUNT: u64 = 1024;
/// 2 GB of recorded states and inputs.
const MAX_TRAJECTORY_VALUES: u64 = 250_000_000;

/// The options of `trimtab.Problem.compare`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct CompareOptions {
    output_directory: Option<PathBuf>,
    /// Whether `output_directory` gets a journal besides the report.
    has_journal: bool,
    shard: Option<(usize, usize)>,
    threads: Option<u64>,
    trajectories: bool,
    /// The path of this extension module, which identifies the build in journals.
    program_path: PathBuf,
}

/// A finished job with its report, which is rendered without the GIL.
struct RenderedResults {
    results: RunResults,
    report: Report,
    html: String,
}

impl RenderedResults {
    fn new(results: RunResults, directory: Option<&Path>) -> problem_io::Result<Self> {
        let report = results.to_report();
        directory.map(|directory| write_report(&report, directory)).transpose()?;
        Ok(Self { html: report.to_html()?, results, report })
    }

    /// The report's JSON with its text, its page, and the arrays of each controller's runs.
    fn export(self, py: Python) -> PyResult<Object> {
        let (exported, RunResults { plan, results }) =
            (export_value(py, &self.report.json)?, &self.results);
        let arrays = plan.trials.iter().zip(results);
        let arrays = arrays.map(|(trial, result)| export_outcomes(py, trial, &result.outcomes));
        exported.set_item("arrays", arrays.collect::<PyResult<Vec<_>>>()?)?;
        exported.set_item("text", self.report.to_text())?;
        exported.set_item("html", self.html)?;
        Ok(exported)
    }
}

fn export_outcomes<'py>(
    py: Python<'py>,
    trial: &Trial,
    outcomes: &[Outcome],
) -> PyResult<Bound<'py, PyDict>> {
    let (arrays, run_count, first) = (PyDict::new(py), outcomes.len(), &outcomes[0]);
    let export_column =
        |get: fn(&Outcome) -> f64| PyArray1::from_iter(py, outcomes.iter().map(get));
    arrays.set_item("regrets", export_column(|outcome| outcome.regret))?;
    arrays.set_item("violations", export_column(|outcome| outcome.violation))?;
    arrays.set_item("state_violations", export_column(|outcome| outcome.state_violation))?;
    let is_diverged = outcomes.iter().map(|outcome| outcome.diverged);
    arrays.set_item("is_diverged", PyArray1::from_iter(py, is_diverged))?;

    let checkpoints = trial.scenario.checkpoints().into_iter().take(first.curve.len());
    arrays.set_item("checkpoints", PyArray1::from_iter(py, checkpoints.map(|step| step as i64)))?;
    let get_point = |run: usize, index: usize| outcomes[run].curve[index].into();
    arrays.set_item("curves", export_entries(py, (run_count, first.curve.len()), get_point))?;
    let export_episodes = |get: fn(&Episode) -> f64| {
        let shape = (run_count, first.episodes.len());
        export_entries(py, shape, |run, index| get(&outcomes[run].episodes[index]))
    };
    arrays.set_item("episode_regrets", export_episodes(|episode| episode.regret))?;

    if !first.trajectory.is_empty() {
        // A run that diverged ends early.
        let (step_count, width) = get_trajectory_shape(trial);
        let values = outcomes.iter().flat_map(|outcome| {
            let padding = std::iter::repeat(f64::NAN);
            outcome.trajectory.iter().copied().chain(padding).take(step_count as usize * width)
        });
        let shape = [run_count, step_count as usize, width];
        arrays.set_item("trajectories", PyArray1::from_iter(py, values).reshape(shape)?)?;
        arrays.set_item("state_count", trial.scenario.cost().states())?;
    }
    Ok(arrays)
}

fn get_trajectory_shape(Trial { scenario, .. }: &Trial) -> (u64, usize) {
    let step_count = scenario.steps().saturating_mul(scenario.episodes().unwrap_or(1) as u64);
    (step_count, scenario.cost().states() + scenario.cost().inputs())
}

fn enable_trajectories(plan: &mut Plan) -> problem_io::Result<()> {
    let mut value_count = 0_u64;
    for trial in &mut plan.trials {
        let (step_count, width) = get_trajectory_shape(trial);
        let count = step_count.saturating_mul((width * trial.run_count) as u64);
        value_count = value_count.saturating_add(count);
        trial.scenario = trial.scenario.clone().with_trajectories();
    }
    Ok(check::count("the size of the trajectories", value_count, MAX_TRAJECTORY_VALUES)?)
}

fn execute(
    document: &problem_io::Document,
    start_batch: Py<PyAny>,
    options: CompareOptions,
    task: &Arc<Task>,
) -> problem_io::Result<Option<RenderedResults>> {
    check::count("threads", options.threads.unwrap_or(1), MAX_THREAD_COUNT)?;
    let (start_batch, directory) = (Arc::new(start_batch), options.output_directory.as_deref());
    let mut plan = Plan::read_with_kinds(document, &|value, config| {
        build_contender(value, config, &start_batch, task)
    })?;
    if options.trajectories {
        enable_trajectories(&mut plan)?;
    }
    directory
        .map(|directory| check_report_directory(directory, options.has_journal))
        .transpose()?;
    let on_event = |event| {
        if let JobEvent::Progress { completed, total } = event {
            task.set_progress(completed as f64 / total as f64);
        }
    };
    let execution = ExecutionOptions {
        output_directory: options.output_directory.clone().filter(|_| options.has_journal),
        shard: options.shard.map(|(index, count)| Shard::new(index, count)).transpose()?,
        // Zero is rayon's default size. The global pool would deadlock in a forked process.
        thread_count: Some(options.threads.unwrap_or(0) as usize),
        program_path: Some(options.program_path.clone()),
        on_event: Some(&on_event),
        cancellation: Some(&task.cancellation),
    };
    let results = run::execute_plan(plan, &execution)?;
    results.map(|results| RenderedResults::new(results, directory)).transpose()
}

/// Runs the comparison of `document`. Returns `None` for one shard of several.
#[pyfunction]
pub fn compare<'py>(
    document: &Document,
    start_batch: Py<PyAny>,
    options: CompareOptions,
    on_progress: &Object<'py>,
) -> PyResult<Option<Object<'py>>> {
    let document = document.0.clone();
    let results =
        run_interruptibly(on_progress, move |task| execute(&document, start_batch, options, task))?;
    results.into_py_result()?.map(|results| results.export(on_progress.py())).transpose()
}

/// Returns the results in the journals of `directory`.
#[pyfunction]
pub fn merge(py: Python<'_>, directory: PathBuf) -> PyResult<Object<'_>> {
    let read = || RenderedResults::new(run::merge(&ShardSet::read(&directory)?)?, None);
    py.detach(read).into_py_result()?.export(py)
}

/// Returns, as JSON, the description and defaults of each built-in controller and instance.
#[pyfunction]
pub fn list_kinds() -> PyResult<String> {
    fn describe<C, P>(entries: &[RegistryEntry<C, P>]) -> PyResult<Value> {
        let describe_entry = |entry: &RegistryEntry<C, P>| {
            let defaults = (entry.defaults)().into_py_result()?;
            Ok((entry.name, json!({ "about": entry.description, "defaults": defaults })))
        };
        entries.iter().map(describe_entry).collect()
    }
    Ok(json!({ "controllers": describe(CONTROLLERS)?, "instances": describe(INSTANCES)? })
        .to_string())
}
