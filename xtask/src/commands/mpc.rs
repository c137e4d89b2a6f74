//! `mpc FILE`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use problem_io::Document;
use problem_io::mpc::{self, Job};
use problem_io::output::{check_distinct_paths, write_file};

use crate::console::Format;

#[derive(clap::Args)]
pub struct Arguments {
    /// A problem file, TOML or JSON, with `plant`, `cost` and `mpc`
    file: PathBuf,
    /// Draw the closed loop, with its limits and targets, in this SVG file
    #[arg(long, value_name = "SVG")]
    plot: Option<PathBuf>,
    /// Also print the trajectory that this step predicted, and its multipliers
    #[arg(long, value_name = "STEP")]
    plan: Option<usize>,
}

pub fn main(arguments: &Arguments, format: Format) -> Result<()> {
    let is_distinct = check_distinct_paths([Some(&*arguments.file), arguments.plot.as_deref()]);
    ensure!(is_distinct.is_ok(), "the plot would overwrite the problem file");
    let document = Document::read(&arguments.file)?;
    let job = Job::read(&document)?;
    let trace =
        mpc::simulate(&job, arguments.plan).map_err(|error| document.locate_error(error))?;
    if let Some(path) = &arguments.plot {
        write_file(path, mpc::render_plot(&job, &trace)?)?;
    }
    format.print(&trace, || mpc::render_text(&job, &trace))
}
