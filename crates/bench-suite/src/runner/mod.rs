//! Runs the measurements of a job in parallel, with progress, cancellation, resumption and shards.
//!
//! A job is a function that requests measurements from a [`JobRunner`]. [`execute_job`] calls it
//! twice, first to total the work and then to do it, so it must do nothing slow outside the runner.
//! A runner that only counts, or runs one shard of several, returns [`JobError::Deferred`]. A job
//! must therefore make all its requests before it propagates the first error.
//!
//! ```
//! use bench_suite::runner::{ExecutionOptions, JobRunner, execute_job, skip_deferred};
//!
//! let square = |x: &u32| x.checked_mul(*x).ok_or("overflow");
//! let job = |runner: &JobRunner| skip_deferred(runner.measure("squares", &[2, 3], square));
//! let squares = execute_job(&"squares".into(), &ExecutionOptions::default(), job)?;
//! assert_eq!(squares, Some(vec![4, 9]));
//! # Ok::<(), bench_suite::runner::JobError>(())
//! ```

mod error;
mod execution;
mod journal;
mod journal_v1;
mod output_directory;
mod shard;
mod trials;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use error::{JobError, ShardFault, skip_deferred};
use execution::Worker;
pub use execution::{ExecutionOptions, JobEvent, execute_job};
use journal::Records;
#[doc(hidden)]
pub use journal_v1::compute_version_1_checksum;
pub use output_directory::{ShardSet, contains_journal};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use shard::Shard;
pub use trials::{Trial, TrialResult};

/// The work that progress assumes for one item of [`JobRunner::measure`], in scalar steps.
const WORK_PER_ITEM: u64 = 1 << 20;

type BoxedError = Box<dyn std::error::Error + Send + Sync>;

/// Computes a job's measurements, or reads them from its journals.
pub struct JobRunner<'a> {
    mode: Mode<'a>,
}

enum Mode<'a> {
    /// Totals the work and computes nothing.
    Count(&'a AtomicU64),
    Compute(&'a Worker<'a>),
    /// Reads every measurement from the records of a complete set of shards.
    Replay(&'a Records),
}

/// The unit of scheduling and of storage: one journal record.
struct WorkUnit {
    /// Unique in the job.
    key: String,
    /// Estimated cost, in scalar steps.
    work: u64,
}

impl JobRunner<'_> {
    /// Returns `measure(item)` for each item, computed in parallel. `name` must be unique in the
    /// job, and each result must depend on its item alone.
    ///
    /// # Errors
    /// [`JobError::Deferred`], or if `measure` fails or the journal cannot be written.
    pub fn measure<I: Sync, T: Serialize + DeserializeOwned + Send, E: Into<BoxedError>>(
        &self,
        name: &str,
        items: &[I],
        measure: impl Fn(&I) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, JobError> {
        let units: Vec<_> = (0..items.len())
            .map(|index| WorkUnit { key: format!("{name}/{index}"), work: WORK_PER_ITEM })
            .collect();
        self.evaluate_units(&units, &|index| {
            measure(&items[index]).map_err(|cause| JobError::Measurement {
                key: units[index].key.clone(),
                cause: cause.into(),
            })
        })
    }

    fn evaluate_units<T: Serialize + DeserializeOwned + Send>(
        &self,
        units: &[WorkUnit],
        compute: &(dyn Fn(usize) -> Result<T, JobError> + Sync),
    ) -> Result<Vec<T>, JobError> {
        match self.mode {
            Mode::Count(total_work) => {
                let work = units.iter().fold(0, |sum, unit| unit.work.saturating_add(sum));
                total_work.fetch_add(work, Relaxed);
                Err(JobError::Deferred)
            }
            Mode::Compute(worker) => worker.compute_units(units, compute),
            Mode::Replay(records) => units.iter().map(|unit| records.decode(&unit.key)).collect(),
        }
    }
}
