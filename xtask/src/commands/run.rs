//! `run FILE`.

use std::path::PathBuf;

use anyhow::Result;
use problem_io::{Document, run};

use crate::console::Format;
use crate::job_execution::ExecutionArguments;

#[derive(clap::Args)]
pub struct Arguments {
    /// A problem file, TOML or JSON, with `run` and `controllers`
    file: PathBuf,
    #[command(flatten)]
    execution: ExecutionArguments,
}

pub fn main(arguments: Arguments, format: Format) -> Result<()> {
    let document = Document::read(&arguments.file)?;
    arguments.execution.execute_and_report(format, |options| {
        Ok(run::execute(&document, options)?.map(|results| results.to_report()))
    })
}
