//! Executes a job, or one shard of it, on a thread pool.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::journal::{Header, Journal, Records};
use super::output_directory::open_journal;
use super::{JobError, JobRunner, Mode, Shard, WorkUnit};

/// How a job is executed. None of these options changes its results.
#[derive(Clone, Default)]
pub struct ExecutionOptions<'a> {
    /// Where the journal is kept, from which an interrupted job resumes. Nothing is stored if unset.
    pub output_directory: Option<PathBuf>,
    /// The part of the job to run; all of it if unset. Requires `output_directory`.
    pub shard: Option<Shard>,
    /// The size of a thread pool for this job; rayon's current pool is used if unset.
    pub thread_count: Option<usize>,
    /// The file whose checksum identifies the build in journals; the current executable if unset.
    /// A dynamic library, such as a Python extension, must give its own path.
    pub program_path: Option<PathBuf>,
    /// Receives each event, on the worker threads.
    pub on_event: Option<&'a (dyn Fn(JobEvent) + Sync)>,
    /// Once this is true, simulations stop, no further unit of work starts, and the job returns
    /// [`JobError::Cancelled`]. The journal keeps the finished units.
    pub cancellation: Option<&'a AtomicBool>,
}

/// What a running job reports.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobEvent {
    /// The journal already contains results, which are not computed again.
    Resumed,
    /// A unit of work has finished.
    Progress {
        /// The work done in this execution, in estimated scalar steps.
        completed: u64,
        /// The estimate for the whole execution; it falls as stored results are found.
        total: u64,
    },
}

impl ExecutionOptions<'_> {
    /// A checksum of `description` and of the build: equal for executions that can share a journal.
    ///
    /// # Errors
    /// If the program's file cannot be read.
    pub fn compute_job_checksum(&self, description: &Value) -> Result<u32, JobError> {
        let Header { job, build, .. } = Header::new(description, self)?;
        Ok(crc32fast::hash(format!("{job}{build}").as_bytes()))
    }

    fn emit_event(&self, event: JobEvent) {
        if let Some(on_event) = self.on_event {
            on_event(event);
        }
    }
}

/// Executes `job`, and returns its result; `None` for one shard of several.
///
/// `description` must determine the results, given the build. Journals store it, and
/// [`ShardSet::description`](super::ShardSet::description) returns it.
///
/// # Errors
/// Those of `job`; or if the output directory belongs to another job or build, or cannot be written.
pub fn execute_job<T: Send, E: From<JobError> + Send>(
    description: &Value,
    options: &ExecutionOptions,
    job: impl Fn(&JobRunner) -> Result<Option<T>, E> + Sync,
) -> Result<Option<T>, E> {
    let execute = || {
        // The counting pass also validates the job, before anything is written.
        let total_work = AtomicU64::new(0);
        job(&JobRunner { mode: Mode::Count(&total_work) })?;
        let worker = Worker::new(description, options, total_work.into_inner())?;
        let result = job(&JobRunner { mode: Mode::Compute(&worker) })?;
        if let Some(journal) = worker.journal {
            journal.into_inner().unwrap_or_else(PoisonError::into_inner).finish()?;
        }
        Ok(result)
    };
    let Some(thread_count) = options.thread_count else { return execute() };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build();
    pool.map_err(JobError::ThreadPool)?.install(execute)
}

/// Computes the units that belong to its shard and are not yet in its journal.
pub(super) struct Worker<'a> {
    pub options: &'a ExecutionOptions<'a>,
    shard: Shard,
    journal: Option<Mutex<Journal>>,
    stored: Records,
    /// Completed and total work. One lock orders the progress events.
    progress: Mutex<(u64, u64)>,
}

impl<'a> Worker<'a> {
    fn new(
        description: &Value,
        options: &'a ExecutionOptions<'a>,
        total_work: u64,
    ) -> Result<Self, JobError> {
        let (journal, stored) = match &options.output_directory {
            Some(directory) => {
                let (journal, stored) =
                    open_journal(directory, &Header::new(description, options)?)?;
                (Some(Mutex::new(journal)), stored)
            }
            None if options.shard.is_some() => return Err(JobError::ShardWithoutDirectory),
            None => (None, Records::default()),
        };
        if !stored.0.is_empty() {
            options.emit_event(JobEvent::Resumed);
        }
        let shard = options.shard.unwrap_or(Shard::WHOLE_JOB);
        let progress = Mutex::new((0, total_work / shard.count() as u64));
        Ok(Self { options, shard, journal, stored, progress })
    }

    pub fn compute_units<T: Serialize + DeserializeOwned + Send>(
        &self,
        units: &[WorkUnit],
        compute: &(dyn Fn(usize) -> Result<T, JobError> + Sync),
    ) -> Result<Vec<T>, JobError> {
        let results = self.select_units(units).into_iter().par_bridge().map(|index| {
            self.compute_unit(&units[index], &|| compute(index)).map(|result| (index, result))
        });
        let mut results = results.collect::<Result<Vec<_>, _>>()?;
        if self.shard.count() > 1 {
            return Err(JobError::Deferred);
        }
        results.sort_unstable_by_key(|&(index, _)| index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// The indices of this shard's units. They are assigned round-robin, longest first, so that
    /// threads and shards finish together; the first shard of each round varies with the request.
    fn select_units(&self, units: &[WorkUnit]) -> Vec<usize> {
        let mut order: Vec<usize> = (0..units.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(units[index].work));
        let shard_count = self.shard.count();
        let hash = units.first().map_or(0, |unit| crc32fast::hash(unit.key.as_bytes()));
        let first_rank = (self.shard.index() + hash as usize % shard_count) % shard_count;
        order.into_iter().skip(first_rank).step_by(shard_count).collect()
    }

    fn compute_unit<T: Serialize + DeserializeOwned>(
        &self,
        unit: &WorkUnit,
        compute: &dyn Fn() -> Result<T, JobError>,
    ) -> Result<T, JobError> {
        if self.options.cancellation.is_some_and(|flag| flag.load(Relaxed)) {
            return Err(JobError::Cancelled);
        }
        if self.stored.0.contains_key(&unit.key) {
            self.report_progress(0, unit.work);
            return self.stored.decode(&unit.key);
        }
        let result = compute()?;
        if let Some(journal) = &self.journal {
            let bytes = Records::encode(&unit.key, &result)?;
            journal.lock().unwrap_or_else(PoisonError::into_inner).append(&unit.key, &bytes)?;
        }
        self.report_progress(unit.work, 0);
        Ok(result)
    }

    fn report_progress(&self, completed_work: u64, skipped_work: u64) {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        let completed = progress.0.saturating_add(completed_work);
        let total = progress.1.saturating_sub(skipped_work).max(completed);
        *progress = (completed, total);
        self.options.emit_event(JobEvent::Progress { completed, total });
    }
}
