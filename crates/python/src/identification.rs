//! Identification from arrays and logs.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::PathBuf;

use problem_io::identify::{Options, Report};
use problem_io::log::{DecimalMark, LogOptions, SampledLogs, TimeColumn};
use problem_io::{Error, Result};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::array::{Array, Object};
use crate::error::{IntoPyResult, create_argument_error};
use crate::json::export_value;
use crate::task::run_interruptibly;

/// The options of `trimtab.identify`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct FitOptions {
    dt: Option<f64>,
    lags: Option<usize>,
    order: Option<usize>,
    feedthrough: Option<bool>,
}

impl FitOptions {
    fn to_options(&self) -> Options {
        Options { lags: self.lags, order: self.order, feedthrough: self.feedthrough }
    }
}

/// The options that select a log's columns.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct ColumnOptions {
    inputs: Vec<String>,
    outputs: Vec<String>,
    disturbances: Vec<String>,
    time: Option<String>,
    ignores_time: bool,
    decimal: Option<String>,
}

/// A file, or the name and CSV text of a data frame.
#[derive(FromPyObject)]
pub enum LogSource {
    Text(String, PyBackedBytes),
    Path(PathBuf),
}

fn read_logs(sources: &[LogSource], options: &LogOptions) -> Result<SampledLogs> {
    let sources = sources.iter().map(|source| -> Result<(_, Box<dyn Read>)> {
        Ok(match source {
            LogSource::Text(name, bytes) => (name.clone(), Box::new(Cursor::new(&**bytes))),
            LogSource::Path(path) => {
                let wrap = |cause| Error::Io { operation: "read", path: path.clone(), cause };
                (path.display().to_string(), Box::new(File::open(path).map_err(wrap)?))
            }
        })
    });
    SampledLogs::read(sources, options)
}

/// Returns the report's JSON, with its text, its page, and its problem files or why there are none.
fn fit_and_export<'py>(
    on_progress: &Object<'py>,
    fit: impl FnOnce() -> Result<Report> + Send + 'static,
) -> PyResult<Object<'py>> {
    let json = run_interruptibly(on_progress, |_| -> Result<_> {
        let report = fit()?;
        let mut json = report.to_json();
        json["text"] = report.to_text().into();
        json["html"] = report.to_html("trimtab.identify(...)")?.into();
        let problem = report.format_problem_file("problem.json".as_ref());
        match problem.and_then(|problem| Ok((problem, report.build_tracking_problem()?))) {
            Ok((problem, tracking)) => {
                (json["_problem"], json["_tracking_problem"]) =
                    (problem.into(), tracking.text().into());
            }
            Err(error) => json["_problem_error"] = error.to_string().into(),
        }
        Ok(json)
    })?;
    export_value(on_progress.py(), &json.into_py_result()?)
}

/// Fits a model to a row of inputs and of outputs for each sample.
#[pyfunction]
pub fn identify_arrays<'py>(
    u: &Object,
    y: &Object,
    options: FitOptions,
    on_progress: &Object<'py>,
) -> PyResult<Object<'py>> {
    let (u, y) = (Array::extract("u", u)?.to_matrix(), Array::extract("y", y)?.to_matrix());
    if u.rows() != y.rows() || u.rows() < u.cols() {
        let message = format!(
            "has shape {:?} and `y` has {:?}, but each needs a row for each sample",
            u.shape(),
            y.shape()
        );
        return Err(create_argument_error("u", &message));
    }
    fit_and_export(on_progress, move || {
        Report::from_arrays(&u, &y, options.dt, &options.to_options())
    })
}

/// Fits one model to `logs`, and scores it on `validation_logs`.
#[pyfunction]
pub fn identify_logs<'py>(
    logs: Vec<LogSource>,
    validation_logs: Vec<LogSource>,
    columns: ColumnOptions,
    options: FitOptions,
    on_progress: &Object<'py>,
) -> PyResult<Object<'py>> {
    let ColumnOptions { inputs, outputs, disturbances, time, ignores_time, decimal } = columns;
    let decimal_mark = match decimal.as_deref() {
        None => None,
        Some("point") => Some(DecimalMark::Point),
        Some("comma") => Some(DecimalMark::Comma),
        Some(_) => return Err(create_argument_error("decimal", "must be \"point\" or \"comma\"")),
    };
    let default_time = if ignores_time { TimeColumn::Ignored } else { TimeColumn::Auto };
    let (time, sample_time) = (time.map_or(default_time, TimeColumn::Named), options.dt);
    let log_options = LogOptions { inputs, disturbances, outputs, time, sample_time, decimal_mark };
    fit_and_export(on_progress, move || {
        let logs = read_logs(&logs, &log_options)?;
        let mut report = Report::from_sampled_logs(&logs, &log_options, &options.to_options())?;
        if !validation_logs.is_empty() {
            let options = LogOptions { sample_time: logs.sample_time(), ..log_options };
            report.validate_sampled_logs(&read_logs(&validation_logs, &options)?)?;
        }
        Ok(report)
    })
}
