//! The Monte Carlo comparison of a problem file's controllers.
//!
//! ```
//! use bench_suite::runner::ExecutionOptions;
//! use problem_io::{Document, run};
//!
//! let document = Document::from_value(&serde_json::json!({
//!     "plant": { "instance": "cassel" },
//!     "run": { "steps": 500, "runs": 4 },
//!     "controllers": ["fixed-gain", "doubling"],
//! }))?;
//! let comparison = run::execute(&document, &ExecutionOptions::default())?.expect("not a shard");
//! assert_eq!(comparison.results[1].outcomes.len(), 4);
//! println!("{}", comparison.to_report().to_text());
//! # Ok::<(), problem_io::Error>(())
//! ```

mod plan;
mod plots;
mod raw_data;
mod report;

use bench_report::Report;
use bench_suite::runner::{ExecutionOptions, ShardSet, TrialResult, execute_job, skip_deferred};

pub use plan::{BuildContender, ControllerEntry, Plan, SweepValues};
use serde_json::json;

use crate::error::invalid;
use crate::output::check_report_directory;
use crate::problem::commands;
use crate::registry::build_contender;
use crate::{Document, Error, Result};

/// The name of the job in journals: the key of its description, and the prefix of its records.
const JOB_NAME: &str = "run";

/// A plan with its results.
pub struct RunResults {
    /// What was run.
    pub plan: Plan,
    /// One for each of the plan's trials.
    pub results: Vec<TrialResult>,
}

impl RunResults {
    /// The tables, plots and JSON. [`write_report`](crate::output::write_report) saves them.
    pub fn to_report(&self) -> Report {
        report::build_report(&self.plan, &self.results)
    }
}

/// Runs the job of `document`. Returns `None` for one shard of several.
///
/// # Errors
/// As [`Plan::read`]; or if the job is cancelled, or its output directory cannot be used.
pub fn execute(document: &Document, options: &ExecutionOptions) -> Result<Option<RunResults>> {
    execute_plan(Plan::read(document)?, options)
}

/// As [`execute`], for a plan that is already read.
///
/// # Errors
/// If the job is cancelled, or its output directory cannot be used.
pub fn execute_plan(plan: Plan, options: &ExecutionOptions) -> Result<Option<RunResults>> {
    options
        .output_directory
        .as_deref()
        .map(|directory| check_report_directory(directory, true))
        .transpose()?;
    let results = execute_job(&json!({ JOB_NAME: plan.document }), options, |runner| {
        skip_deferred(runner.compare(JOB_NAME, &plan.trials)).map_err(Error::from)
    })?;
    Ok(results.map(|results| RunResults { plan, results }))
}

/// Returns the results in the shards of a `run`, which an earlier release may have written.
///
/// # Errors
/// If the shards are of another kind of job, or lack a result.
pub fn merge(shards: &ShardSet) -> Result<RunResults> {
    let document = shards.description().get(JOB_NAME);
    let document = document.ok_or_else(|| invalid!("the shards are not those of a `run`"))?;
    let document = serde_json::from_value(document.clone())?;
    let plan = Plan::read_with_keys(&document, &commands::MERGE, &build_contender)?;
    let results = shards.runner().compare(JOB_NAME, &plan.trials)?;
    Ok(RunResults { plan, results })
}
