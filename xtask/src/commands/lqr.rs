//! `lqr FILE`.

use std::path::PathBuf;

use anyhow::Result;
use problem_io::{Document, lqr};

use crate::console::Format;

#[derive(clap::Args)]
pub struct Arguments {
    /// A problem file, TOML or JSON, with `plant` and `cost`
    file: PathBuf,
}

pub fn main(arguments: &Arguments, format: Format) -> Result<()> {
    let solution = lqr::solve(&Document::read(&arguments.file)?)?;
    format.print(&solution.to_json(), || solution.to_text())
}
