//! `plot FILE LOG --out SVG`.

use std::path::PathBuf;

use anyhow::Result;
use problem_io::Document;
use problem_io::control::plot_log;
use problem_io::output::{check_distinct_paths, write_file};

use crate::console::Format;

#[derive(clap::Args)]
pub struct Arguments {
    /// The problem file of the run, which gives the signals and their constraints
    file: PathBuf,
    /// A log from `control --log`
    log: PathBuf,
    /// The file to write
    #[arg(long = "out", value_name = "SVG")]
    output_path: PathBuf,
}

pub fn main(Arguments { file, log, output_path }: &Arguments, format: Format) -> Result<()> {
    check_distinct_paths([file, log, output_path].map(|path| Some(path.as_path())))?;
    write_file(output_path, plot_log(&Document::read(file)?, log)?)?;
    if format == Format::Json {
        format.print(&serde_json::json!({ "plot": output_path.to_string_lossy() }), String::new)?;
    }
    Ok(())
}
