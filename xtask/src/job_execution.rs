//! What `run`, `reproduce` and `merge` share: execution options, the progress bar and the report.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bench_report::Report;
use bench_suite::runner::{ExecutionOptions, JobEvent, Shard};
use indicatif::{ProgressBar, ProgressStyle};
use problem_io::output::write_report;
use serde_json::json;

use crate::console::{Format, print_notice};

#[derive(clap::Args)]
pub struct ExecutionArguments {
    /// Directory for the report, tables and plots; an interrupted job resumes from it
    #[arg(long = "out", value_name = "DIR")]
    pub output_directory: Option<PathBuf>,
    /// Run only shard I (from 0) of N; `merge DIR` combines the shards
    #[arg(long, value_name = "I/N", requires = "output_directory")]
    shard: Option<Shard>,
    /// Number of threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl ExecutionArguments {
    /// Calls `execute` with a progress bar, then writes and prints its report.
    pub fn execute_and_report(
        self,
        format: Format,
        execute: impl FnOnce(&ExecutionOptions) -> Result<Option<Report>>,
    ) -> Result<()> {
        let template = "{wide_bar} {percent:>3}%  {elapsed} elapsed, about {eta} remaining";
        let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(template)?);
        let directory = self.output_directory.clone().unwrap_or_default();
        let directory = directory.display();
        let on_event = |event| match event {
            JobEvent::Resumed => {
                print_notice(format_args!("resuming from the results in {directory}"))
            }
            JobEvent::Progress { completed, total } => {
                bar.set_length(total);
                bar.set_position(completed);
            }
        };
        let report = execute(&ExecutionOptions {
            output_directory: self.output_directory.clone(),
            shard: self.shard,
            thread_count: self.threads.map(usize::from),
            on_event: Some(&on_event),
            ..ExecutionOptions::default()
        });
        bar.finish_and_clear();
        if let Some(report) = report? {
            return output_report(&report, self.output_directory.as_deref(), format);
        }
        let shard = self.shard.context("the job returned no report")?;
        let (index, count) = (shard.index(), shard.count());
        format.print(&json!({ "shard": index, "of": count }), || {
            format!("shard {index}/{count} is complete; when all are, merge {directory}")
        })
    }
}

/// Writes the report's files in `directory`, if there is one, and prints its results.
pub fn output_report(report: &Report, directory: Option<&Path>, format: Format) -> Result<()> {
    let page_path = directory.map(|directory| write_report(report, directory)).transpose()?;
    format.print(&report.json, || report.to_text())?;
    if let Some(path) = page_path {
        print_notice(format_args!("the report is {}", path.display()));
    }
    Ok(())
}
