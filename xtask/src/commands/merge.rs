//! `merge DIR`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bench_suite::runner::ShardSet;

use super::reproduce;
use crate::console::{Format, print_notice};
use crate::experiments;
use crate::job_execution::output_report;

#[derive(clap::Args)]
pub struct Arguments {
    /// The directory that contains every shard's journal
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub fn main(arguments: &Arguments, format: Format) -> Result<()> {
    let shards = ShardSet::read(&arguments.directory)?;
    if shards.cpus().len() > 1 {
        print_notice(format_args!("the shards ran on {:?}: last digits may differ", shards.cpus()));
    }
    let report = match shards.description().get(reproduce::JOB_NAME) {
        Some(selection) => {
            ensure!(
                shards.is_current_release(),
                "the shards hold the experiments of another release, build {}; merge them with \
                 that build, or run `reproduce` again",
                shards.build()
            );
            let selection = serde_json::from_value(selection.clone())?;
            experiments::build_report(&selection, &shards.runner())?
                .context("a result is missing")?
        }
        None => problem_io::run::merge(&shards)?.to_report(),
    };
    output_report(&report, Some(&arguments.directory), format)
}
