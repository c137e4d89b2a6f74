//! `reproduce [EXPERIMENT..]`.

use anyhow::Result;
use bench_suite::runner::{ExecutionOptions, execute_job};
use clap::builder::PossibleValuesParser;
use problem_io::output::check_report_directory;

use crate::console::Format;
use crate::experiments::{EXPERIMENTS, Scale, Selection};
use crate::job_execution::ExecutionArguments;

/// The key of the job's description in journals.
pub const JOB_NAME: &str = "reproduce";

#[derive(clap::Args)]
pub struct Arguments {
    /// The experiments to run [default: all]
    #[arg(value_name = "EXPERIMENT", value_parser = PossibleValuesParser::new(EXPERIMENTS.iter().map(|experiment| experiment.name)))]
    experiments: Vec<String>,
    /// Longer and more runs, for the published results
    #[arg(long, conflicts_with = "small")]
    full: bool,
    /// A few seconds of work, too short for the asymptotic claims and the aims
    #[arg(long)]
    small: bool,
    /// The seed of every random draw
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    execution: ExecutionArguments,
}

pub fn main(arguments: Arguments, format: Format) -> Result<()> {
    let Arguments { experiments, full, small, seed, mut execution } = arguments;
    let scale = if full {
        Scale::Full
    } else if small {
        Scale::Small
    } else {
        Scale::Default
    };
    let names = EXPERIMENTS.iter().map(|experiment| experiment.name.to_owned());
    let experiments =
        names.filter(|name| experiments.is_empty() || experiments.contains(name)).collect();
    let selection = Selection { experiments, scale, seed };
    let description = serde_json::json!({ JOB_NAME: selection });
    if execution.output_directory.is_none() {
        let checksum = ExecutionOptions::default().compute_job_checksum(&description)?;
        execution.output_directory = Some(format!("trimtab-out/reproduce-{checksum:08x}").into());
    }
    execution
        .output_directory
        .as_deref()
        .map(|directory| check_report_directory(directory, true))
        .transpose()?;
    execution.execute_and_report(format, |options| {
        execute_job(&description, options, |runner| {
            crate::experiments::build_report(&selection, runner)
        })
    })
}
