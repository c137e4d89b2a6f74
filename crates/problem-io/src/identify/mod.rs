//! `identify`: a model from logs or arrays, and its presentation.
//!
//! ```
//! use problem_io::identify::{Options, Report};
//! use lqr_core::Matrix;
//!
//! let heater = Matrix::from_fn(200, 1, |t, _| f64::from(t >= 20));
//! let temperature = Matrix::from_fn(200, 1, |t, _| 25.0 - 5.0 * 0.9_f64.powi(t.saturating_sub(20) as i32));
//! let report = Report::from_arrays(&heater, &temperature, Some(60.0), &Options::default())?;
//! assert!((report.identification.gains()[(0, 0)] - 5.0).abs() < 1e-6);
//! assert!(report.format_warnings().is_empty());
//! # Ok::<(), problem_io::Error>(())
//! ```

mod json;
mod page;
mod problem;
mod tables;
mod tracking;
mod warnings;

use std::path::PathBuf;

use lqr_core::Matrix;
pub use sysid::identification::Options;
use sysid::identification::{Identification, IdentifyError, Samples, Simulation, identify};

pub use tracking::configure_tracking;

use crate::error::invalid;
use crate::log::{LogOptions, RowLocation, SampledLogs};
use crate::{Error, Result};

/// An identified model, with the names, units and row numbers of its source.
pub struct Report {
    /// The model and its analysis. Its inputs are followed by the disturbances.
    pub identification: Identification,
    /// A simulation of other logs, after [`Report::validate`].
    pub validation: Option<Simulation>,
    /// Of the inputs, the disturbances and the outputs.
    names: Vec<String>,
    disturbance_count: usize,
    sample_time: Option<f64>,
    /// Of each outlier.
    outlier_locations: Vec<RowLocation>,
    /// Of each change, and of its detection.
    change_locations: Vec<[RowLocation; 2]>,
    source: Source,
}

/// What is known of the files; the default for arrays.
#[derive(Default)]
struct Source {
    file_names: Vec<String>,
    row_count: usize,
    time_unit: Option<&'static str>,
    first_gap: Option<String>,
    is_reported_on_change: bool,
    notes: Vec<String>,
    warnings: Vec<String>,
}

impl Report {
    /// Identifies a model from a row for each sample and a column for each signal. NaN is a gap.
    /// The signals are named `u1`, `u2`, … and `y1`, `y2`, ….
    ///
    /// # Errors
    /// If the numbers of rows differ, or as [`identify`].
    pub fn from_arrays(
        inputs: &Matrix,
        outputs: &Matrix,
        sample_time: Option<f64>,
        options: &Options,
    ) -> Result<Self> {
        sample_time.map_or(Ok(()), |time| lqr_core::check::positive("dt", time))?;
        let identification = identify(&Samples::new(inputs, outputs)?, options)?;
        let name = |prefix: char, count: usize| (1..=count).map(move |k| format!("{prefix}{k}"));
        let names = name('u', inputs.cols()).chain(name('y', outputs.cols())).collect();
        let locations = list_flagged_values(&identification)
            .iter()
            .map(|value| RowLocation { file: 0, row: value.0 + 1 })
            .collect();
        let source = Source { row_count: inputs.rows(), ..Source::default() };
        Ok(Self { sample_time, ..Self::new(identification, names, locations, source) })
    }

    /// Identifies one model from the logs at `paths`.
    ///
    /// # Errors
    /// As [`SampledLogs::open`] and [`identify`].
    pub fn from_logs(
        paths: &[PathBuf],
        log_options: &LogOptions,
        options: &Options,
    ) -> Result<Self> {
        Self::from_sampled_logs(&SampledLogs::open(paths, log_options)?, log_options, options)
    }

    /// As [`Report::from_logs`], for logs that were read with `log_options`.
    ///
    /// # Errors
    /// As [`identify`].
    pub fn from_sampled_logs(
        logs: &SampledLogs,
        log_options: &LogOptions,
        options: &Options,
    ) -> Result<Self> {
        let identification = identify(logs, options).map_err(|error| explain_error(error, logs))?;
        let locations = logs.locate_values(&list_flagged_values(&identification))?;
        let (notes, warnings) = logs.describe_timing();
        let source = Source {
            file_names: logs.list_file_names(),
            row_count: logs.count_rows(),
            time_unit: logs.time_unit(),
            first_gap: logs.describe_first_gap(),
            is_reported_on_change: logs.is_reported_on_change(),
            notes,
            warnings,
        };
        let report = Self::new(identification, logs.names().to_vec(), locations, source);
        Ok(Self {
            disturbance_count: log_options.disturbances.len(),
            sample_time: logs.sample_time(),
            ..report
        })
    }

    fn new(
        identification: Identification,
        names: Vec<String>,
        mut locations: Vec<RowLocation>,
        source: Source,
    ) -> Self {
        let change_locations =
            locations.split_off(identification.outliers.len()).as_chunks().0.to_vec();
        Self {
            identification,
            validation: None,
            names,
            disturbance_count: 0,
            sample_time: None,
            outlier_locations: locations,
            change_locations,
            source,
        }
    }

    /// Sets [`Report::validation`] to a simulation of the logs at `paths`, resampled at the model's
    /// sample time.
    ///
    /// # Errors
    /// As [`SampledLogs::open`] and [`Identification::validate`].
    pub fn validate(&mut self, paths: &[PathBuf], log_options: &LogOptions) -> Result<()> {
        let logs = SampledLogs::open(
            paths,
            &LogOptions { sample_time: self.sample_time, ..log_options.clone() },
        )?;
        self.validate_sampled_logs(&logs)
    }

    /// As [`Report::validate`], for logs that were read at the model's sample time.
    ///
    /// # Errors
    /// As [`Identification::validate`].
    pub fn validate_sampled_logs(&mut self, logs: &SampledLogs) -> Result<()> {
        logs.check_time_unit(self.source.time_unit)?;
        self.validation =
            Some(self.identification.validate(logs).map_err(|error| explain_error(error, logs))?);
        let (notes, warnings) = logs.describe_timing();
        self.source.notes.extend(notes);
        self.source.warnings.extend(warnings);
        Ok(())
    }

    /// The names of the inputs, followed by the disturbances.
    pub fn input_names(&self) -> &[String] {
        &self.names[..self.identification.excitation.len()]
    }

    /// The names of the outputs.
    pub fn output_names(&self) -> &[String] {
        &self.names[self.identification.excitation.len()..]
    }

    fn is_arx(&self) -> bool {
        self.identification.get_returned_arx().is_some()
    }

    /// The held-out rows' simulation if there is one, else the whole log's.
    fn get_scored_simulation(&self) -> &Simulation {
        self.identification.held_out.as_ref().unwrap_or(&self.identification.simulation)
    }

    /// The duration of a sample, and the name of its unit.
    fn get_time_base(&self) -> (f64, &'static str) {
        match self.sample_time {
            Some(time) => (time, self.source.time_unit.unwrap_or("time units")),
            None => (1.0, "samples"),
        }
    }
}

/// The sample and the signal of each outlier, then of each change and of its detection.
fn list_flagged_values(identification: &Identification) -> Vec<(usize, usize)> {
    let first_output = identification.excitation.len();
    let changes = identification.changes.iter().flat_map(|change| [change.row, change.detected_at]);
    let outliers = identification.outliers.iter().map(|outlier| (outlier.row, outlier.signal));
    outliers.chain(changes.map(|row| (row as usize - 1, first_output))).collect()
}

fn explain_error(error: IdentifyError, logs: &SampledLogs) -> Error {
    let cause = match (&error, logs.describe_first_gap()) {
        (IdentifyError::TooShort { .. }, Some(gap)) => invalid!("{error}; the first gap is {gap}"),
        _ => error.into(),
    };
    Error::File { name: logs.list_file_names().join(", "), line: None, cause: cause.into() }
}
