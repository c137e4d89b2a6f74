//! Several log files as one dataset of evenly spaced samples.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use bench_report::format_number;
use sysid::identification::{Dataset, IdentifyError, Row};

use super::parse::ParsedLog;
use super::resample::{Sample, visit_samples};
use super::timing::{Spacing, Timing};
use super::{DecimalMark, TimeColumn};
use crate::error::ensure;
use crate::{Error, Result};

/// Periods that differ by less than this fraction are the same.
const PERIOD_TOLERANCE: f64 = 0.03;
/// A sample time may be at most this many times shorter than a log's period.
const MAX_UPSAMPLING: f64 = 100.0;

/// Which signals to read, and how.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LogOptions {
    /// The manipulated inputs: columns by name or by number from 1, or signals of the long format.
    pub inputs: Vec<String>,
    /// The measured disturbances, which follow the inputs in each sample.
    pub disturbances: Vec<String>,
    /// The outputs.
    pub outputs: Vec<String>,
    /// The time column.
    pub time: TimeColumn,
    /// The period to resample at, in the time column's units, or seconds for dates. With no time
    /// column, the period of the rows.
    pub sample_time: Option<f64>,
    /// For a log in which it is ambiguous.
    pub decimal_mark: Option<DecimalMark>,
}

/// Where a sample is in the files.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct RowLocation {
    /// The index of the file.
    pub file: usize,
    /// The data row, from 1.
    pub row: usize,
}

struct LogFile {
    name: String,
    parsed: ParsedLog,
    timing: Timing,
}

impl LogFile {
    fn get_time_unit(&self) -> Option<&'static str> {
        self.parsed.time_column.as_ref().filter(|_| self.timing.period.is_some())?.1
    }
}

/// Logs of the same signals, resampled at one period. Long logs are kept in a temporary file.
pub struct SampledLogs {
    files: Vec<LogFile>,
    input_count: usize,
    sample_time: Option<f64>,
}

impl SampledLogs {
    /// Reads the files at `paths`.
    ///
    /// # Errors
    /// As [`SampledLogs::read`].
    pub fn open(paths: &[PathBuf], options: &LogOptions) -> Result<Self> {
        let open = |path: &PathBuf| {
            Ok((
                path.display().to_string(),
                File::open(path).map_err(Error::from_io("read", path))?,
            ))
        };
        Self::read(paths.iter().map(open), options)
    }

    /// Reads each source, whose name is used in messages.
    ///
    /// # Errors
    /// If a source cannot be read, lacks a signal or is ambiguous, or if an option is out of range.
    pub fn read(
        sources: impl IntoIterator<Item = Result<(String, impl Read)>>,
        options: &LogOptions,
    ) -> Result<Self> {
        let input_count = options.inputs.len() + options.disturbances.len();
        lqr_core::check::count(
            "inputs",
            options.inputs.len() as u64,
            sysid::lagged::MAX_SIGNALS as u64,
        )?;
        lqr_core::check::count(
            "outputs",
            options.outputs.len() as u64,
            sysid::lagged::MAX_SIGNALS as u64,
        )?;
        options.sample_time.map_or(Ok(()), |time| lqr_core::check::positive("dt", time))?;
        let mut files = Vec::new();
        for source in sources {
            let (name, source) = source?;
            let read = || {
                let parsed = ParsedLog::read(source, options)?;
                let timing = Timing::infer(&parsed, input_count)?;
                let is_named = matches!(options.time, TimeColumn::Named(_));
                ensure!(
                    !is_named || timing.spacing != Spacing::Unsorted,
                    "the time column neither increases nor decreases; sort the rows by time"
                );
                if let (Some(period), Some(requested)) = (timing.period, options.sample_time) {
                    ensure!(
                        period <= MAX_UPSAMPLING * requested,
                        "dt = {requested} is far below the log's period of {}",
                        format_number(period)
                    );
                }
                Ok(LogFile { name: name.clone(), parsed, timing })
            };
            files.push(read().map_err(|cause: Error| Error::File {
                name,
                line: None,
                cause: cause.into(),
            })?);
        }
        ensure!(!files.is_empty(), "no log is given");
        let longest_period = files.iter().filter_map(|file| file.timing.period).reduce(f64::max);
        // Six digits, so that the rounding errors of the times do not show.
        let sample_time = options
            .sample_time
            .or(longest_period.and_then(|period| format!("{period:.5e}").parse().ok()));
        let logs = Self { files, input_count, sample_time };
        logs.check_time_unit(logs.time_unit())?;
        Ok(logs)
    }

    /// Refuses a file whose times are known to be in another unit than `expected`.
    pub(crate) fn check_time_unit(&self, expected: Option<&str>) -> Result<()> {
        for file in &self.files {
            if let Some((actual, expected)) = file.get_time_unit().zip(expected) {
                ensure!(
                    actual == expected,
                    "{}: the time unit is {actual}, but an earlier log's is {expected}; export all logs in one unit",
                    file.name
                );
            }
        }
        Ok(())
    }

    /// The names of the inputs, the disturbances and the outputs.
    pub fn names(&self) -> &[String] {
        &self.files[0].parsed.names
    }

    /// The names of the files.
    pub(crate) fn list_file_names(&self) -> Vec<String> {
        self.files.iter().map(|file| file.name.clone()).collect()
    }

    /// The time between samples, if a time column or an option gives it.
    pub fn sample_time(&self) -> Option<f64> {
        self.sample_time
    }

    /// The unit of the time column, if its header or its dates show it.
    pub fn time_unit(&self) -> Option<&'static str> {
        self.files.iter().find_map(LogFile::get_time_unit)
    }

    /// The number of data rows in all files.
    pub(crate) fn count_rows(&self) -> usize {
        self.files.iter().map(|file| file.parsed.data_row_count).sum()
    }

    /// Describes the first cell that holds no number.
    pub(crate) fn describe_first_gap(&self) -> Option<String> {
        let is_relevant = |file: &&LogFile| {
            file.parsed.source_rows.is_some() || !file.timing.is_sparse.contains(&true)
        };
        self.files
            .iter()
            .filter(is_relevant)
            .find_map(|file| Some(format!("in {} {}", file.name, file.parsed.first_gap.as_ref()?)))
    }

    /// Whether an output is held between the rows that report its changes.
    pub(crate) fn is_reported_on_change(&self) -> bool {
        self.files.iter().any(|file| file.timing.is_held[self.input_count..].contains(&true))
    }

    /// The sample time for `file`: its own period, if that is the same up to clock errors.
    fn select_sample_time(&self, file: &LogFile) -> f64 {
        let sample_time = self.sample_time.unwrap_or(1.0);
        let is_same = |period: &f64| {
            file.timing.spacing != Spacing::Irregular
                && (period / sample_time - 1.0).abs() < PERIOD_TOLERANCE
        };
        file.timing.period.filter(is_same).unwrap_or(sample_time)
    }

    /// Returns sentences on how the times were interpreted: notes, and then warnings.
    pub(crate) fn describe_timing(&self) -> (Vec<String>, Vec<String>) {
        let (mut notes, mut warnings) = (Vec::new(), Vec::new());
        for file @ LogFile { name, parsed, timing } in &self.files {
            let column = parsed.time_column.as_ref().map_or("", |column| &column.0);
            if let Some(column) = &parsed.unparsed_time_column {
                warnings.push(format!("The column {column:?} of {name} holds neither numbers nor dates such as 2024-01-31 13:45:00, so the rows are taken as evenly spaced and oldest first."));
            }
            if timing.spacing == Spacing::Unsorted {
                warnings.push(format!("The column {column:?} of {name} is not a time in order, so the rows are taken as evenly spaced and oldest first. If they are not, sort them."));
            }
            if timing.is_reversed {
                notes.push(format!("The rows of {name} are newest first, and were reversed."));
            }
            if timing.restart_count > 0 {
                notes.push(format!(
                    "The time in {name} restarts, so it holds {} recordings.",
                    timing.restart_count + 1
                ));
            }
            let Some(period) = timing.period else { continue };
            let sample_time = self.select_sample_time(file);
            let cause = if parsed.source_rows.is_some() {
                "has a row for each signal"
            } else if timing.is_held[self.input_count..].contains(&true) {
                "has a row for each change"
            } else if timing.spacing == Spacing::Irregular
                || timing.duration > 1.2 * period * parsed.data_row_count as f64
            {
                "is unevenly spaced"
            } else if sample_time != period {
                "has another period"
            } else {
                continue;
            };
            let unit = self.time_unit().map(|unit| format!(" {unit}")).unwrap_or_default();
            notes.push(format!(
                "{name} {cause}, and was resampled at a period of {}{unit}.",
                format_number(sample_time)
            ));
        }
        (notes, warnings)
    }

    fn visit_samples(&self, mut visit: impl FnMut(usize, Sample)) -> std::io::Result<()> {
        self.files.iter().enumerate().try_for_each(|(index, file)| {
            visit_samples(
                &file.parsed,
                &file.timing,
                self.input_count,
                self.select_sample_time(file),
                &mut |sample| visit(index, sample),
            )
        })
    }

    /// Returns the origin of each of `values`: pairs of a sample's index and a signal's.
    ///
    /// # Errors
    /// If the temporary file cannot be read.
    pub(crate) fn locate_values(&self, values: &[(usize, usize)]) -> Result<Vec<RowLocation>> {
        let (mut order, mut locations) =
            (Vec::from_iter(0..values.len()), vec![RowLocation::default(); values.len()]);
        order.sort_by_key(|&k| std::cmp::Reverse(values[k].0));
        let mut index = 0;
        if !values.is_empty() {
            self.visit_samples(|file, sample| {
                while let Some(k) = order.pop_if(|k| values[*k].0 == index) {
                    let (row, source_rows) =
                        (sample.rows[values[k].1], &self.files[file].parsed.source_rows);
                    locations[k] = RowLocation {
                        file,
                        row: 1 + source_rows.as_ref().map_or(row, |rows| rows[row] as usize),
                    };
                }
                index += 1;
            })?;
        }
        Ok(locations)
    }
}

impl Dataset for SampledLogs {
    fn count_signals(&self) -> (usize, usize) {
        (self.input_count, self.names().len() - self.input_count)
    }

    fn visit_rows(&self, visit: &mut dyn FnMut(Row)) -> Result<(), IdentifyError> {
        let result = self.visit_samples(|_, Sample { values, starts_recording, .. }| {
            let (inputs, outputs) = values.split_at(self.input_count);
            visit(Row { inputs, outputs, starts_recording });
        });
        result.map_err(|error| IdentifyError::Read(error.to_string()))
    }
}
