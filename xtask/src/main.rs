//! The Trimtab command line: `cargo xtask VERB` in the checkout, `trimtab VERB` once installed.

mod bench;
mod commands;
mod console;
mod experiments;
mod job_execution;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use console::Format;

/// Controls linear plants that are unknown and may change.
#[derive(Parser)]
#[command(name = "trimtab", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON value instead of text
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run the papers' experiments: tables, plots, claims and a report
    Reproduce(commands::reproduce::Arguments),
    /// Compare the controllers of a problem file by Monte Carlo
    Run(commands::run::Arguments),
    /// Combine the shards of a `run` or `reproduce`
    Merge(commands::merge::Arguments),
    /// List the controllers, instances, kinds of noise and experiments
    List,
    /// Solve the Riccati equation of a problem file
    Lqr(commands::lqr::Arguments),
    /// Simulate model predictive control of a known plant under constraints
    Mpc(commands::mpc::Arguments),
    /// Fit a model to a recorded log, and say how good it is and where the plant changed
    Identify(commands::identify::Arguments),
    /// Print a test signal to apply while recording a log
    Signal(commands::test_signal::Arguments),
    /// Control a live plant: a line of JSON in, and one out, for each sample
    Control(commands::control::Arguments),
    /// Draw a run that `control` recorded
    Plot(commands::plot_log::Arguments),
    /// Time the job of a problem file, or every feature, on one thread
    Bench(bench::Arguments),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let format = if cli.json { Format::Json } else { Format::Text };
    let result = match cli.command {
        Command::Reproduce(arguments) => commands::reproduce::main(arguments, format),
        Command::Run(arguments) => commands::run::main(arguments, format),
        Command::Merge(arguments) => commands::merge::main(&arguments, format),
        Command::List => commands::list::main(format),
        Command::Mpc(arguments) => commands::mpc::main(&arguments, format),
        Command::Lqr(arguments) => commands::lqr::main(&arguments, format),
        Command::Identify(arguments) => commands::identify::main(&arguments, format),
        Command::Signal(arguments) => commands::test_signal::main(&arguments, format),
        Command::Control(arguments) => commands::control::main(arguments),
        Command::Plot(arguments) => commands::plot_log::main(&arguments, format),
        Command::Bench(arguments) => bench::main(&arguments, format),
    };
    result.map_or_else(
        |error| {
            console::print_notice(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
