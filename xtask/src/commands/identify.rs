//! `identify LOG..`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use problem_io::identify::{Options, Report};
use problem_io::log::{DecimalMark, LogOptions, TimeColumn};
use problem_io::output::{check_distinct_paths, write_file};

use crate::console::{Format, print_notice};

const PAGE_NAME: &str = "identification.html";

#[derive(clap::Args)]
pub struct Arguments {
    /// Tables of text with a row for each sample or change; several are fitted together
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// An input's column, by name or by number from 1; repeat for each input
    #[arg(long = "input", value_name = "COL", required = true, allow_hyphen_values = true)]
    inputs: Vec<String>,
    /// An output's column; repeat for each output
    #[arg(long = "output", value_name = "COL", required = true, allow_hyphen_values = true)]
    outputs: Vec<String>,
    /// A measured disturbance's column; repeat for each
    #[arg(long = "disturbance", value_name = "COL", allow_hyphen_values = true)]
    disturbances: Vec<String>,
    /// The time column [default: one of dates, or with a header such as `time`]
    #[arg(long, value_name = "COL")]
    time: Option<String>,
    /// Take the rows as evenly spaced, whatever a time column says
    #[arg(long, conflicts_with = "time")]
    no_time: bool,
    /// The period to resample at, in the time column's units or seconds; without one, the rows' period
    #[arg(long, value_name = "PERIOD", allow_negative_numbers = true)]
    dt: Option<f64>,
    /// Return the least-squares ARX model with this many past samples
    #[arg(long, conflicts_with_all = ["order", "feedthrough"])]
    lags: Option<usize>,
    /// The number of states for each output [default: selected by simulation]
    #[arg(long)]
    order: Option<usize>,
    /// Whether inputs may act within the same sample [default: where the data rule out feedback]
    #[arg(long, value_name = "yes|no", hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(["yes", "no"]).map(|answer| answer == "yes"))]
    feedthrough: Option<bool>,
    /// The decimal mark, for a log in which it is ambiguous
    #[arg(long, value_name = "MARK")]
    #[arg(value_parser = PossibleValuesParser::new(["point", "comma"])
        .map(|mark| if mark == "point" { DecimalMark::Point } else { DecimalMark::Comma }))]
    decimal: Option<DecimalMark>,
    /// Score the model on another log of the same signals; may be repeated
    #[arg(long, value_name = "FILE")]
    validate: Vec<PathBuf>,
    /// Plot measured against simulated outputs, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Write an HTML page with plots and tests to DIR/identification.html
    #[arg(long = "out", value_name = "DIR")]
    output_directory: Option<PathBuf>,
    /// Write a problem file, .toml or .json, for `lqr`, `mpc`, `run` and `control`
    #[arg(long, value_name = "FILE")]
    write: Option<PathBuf>,
}

pub fn main(arguments: &Arguments, format: Format) -> Result<()> {
    let Arguments { logs, validate, plot, write, output_directory, .. } = arguments;
    let page = output_directory.as_ref().map(|directory| directory.join(PAGE_NAME));
    let written = [plot.as_deref(), write.as_deref(), page.as_deref()];
    for read in [logs, validate] {
        check_distinct_paths(read.iter().map(|path| Some(&**path)).chain(written))?;
    }
    let log_options = LogOptions {
        inputs: arguments.inputs.clone(),
        disturbances: arguments.disturbances.clone(),
        outputs: arguments.outputs.clone(),
        time: match &arguments.time {
            Some(name) => TimeColumn::Named(name.clone()),
            None if arguments.no_time => TimeColumn::Ignored,
            None => TimeColumn::Auto,
        },
        sample_time: arguments.dt,
        decimal_mark: arguments.decimal,
    };
    let options = Options {
        lags: arguments.lags,
        order: arguments.order,
        feedthrough: arguments.feedthrough,
    };
    let mut report = Report::from_logs(logs, &log_options, &options)?;
    if !validate.is_empty() {
        report.validate(validate, &log_options)?;
    }

    // All contents are rendered before the first file is written.
    let mut files = Vec::new();
    if let Some(path) = plot {
        files.push((path, report.to_svg()?));
    }
    if let Some(path) = write {
        files.push((path, report.format_problem_file(path)?));
    }
    if let (Some(path), Some(directory)) = (&page, output_directory) {
        let words: Vec<_> =
            std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
        files.push((path, report.to_html(&format!("trimtab {}", words.join(" ")))?));
        std::fs::create_dir_all(directory)
            .with_context(|| format!("cannot create the directory {}", directory.display()))?;
    }
    files.into_iter().try_for_each(|(path, text)| write_file(path, text))?;
    if let Some(path) = page {
        print_notice(format_args!("Wrote {}", path.display()));
    }
    format.print(&report.to_json(), || report.to_text())
}
