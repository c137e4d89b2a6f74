//! `signal FILE`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use problem_io::Document;
use problem_io::signal::{Signal, SignalOptions};

use crate::console::{Format, print_notice};

#[derive(clap::Args)]
pub struct Arguments {
    /// A problem file with `signals` and input constraints
    file: PathBuf,
    /// The number of rows
    #[arg(long, default_value_t = SignalOptions::default().steps)]
    steps: u64,
    /// The mean number of rows between switches; about a third of the settling time
    #[arg(long, default_value_t = SignalOptions::default().hold)]
    hold: f64,
    /// The fraction of each input's range to use, around `cost.u_ref` or else the middle
    #[arg(long, default_value_t = SignalOptions::default().amplitude)]
    amplitude: f64,
    /// The seed of the switching times
    #[arg(long, default_value_t = SignalOptions::default().seed)]
    seed: u64,
}

pub fn main(arguments: &Arguments, format: Format) -> Result<()> {
    let &Arguments { ref file, steps, hold, amplitude, seed } = arguments;
    let options = SignalOptions { steps, hold, amplitude, seed };
    let signal = Signal::read(&Document::read(file)?, options)?;
    signal.notes.iter().for_each(print_notice);
    let stdout = std::io::stdout().lock();
    let written = match format {
        Format::Json => signal.write_json(stdout),
        Format::Text => signal.write_csv(stdout),
    };
    written.context("cannot write to standard output")
}
