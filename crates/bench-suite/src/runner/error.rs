//! Why a job has no results.

use std::path::{Path, PathBuf};

use super::BoxedError;
use crate::SimulationError;

/// Why a job has no results.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its fields")]
pub enum JobError {
    /// Not a failure: this runner only counts the work, or runs one shard of several.
    #[error("the results are deferred to another pass or shard")]
    Deferred,
    #[error("the job was cancelled")]
    Cancelled,
    #[error(transparent)]
    Simulation(#[from] SimulationError),
    #[error("measurement {key} failed: {cause}")]
    Measurement { key: String, cause: BoxedError },
    #[error("cannot start the worker threads: {0}")]
    ThreadPool(rayon::ThreadPoolBuildError),
    #[error("invalid shard {text:?}: expected I/N, with I from 0 to N − 1 and N at most {limit}")]
    InvalidShard { text: String, limit: usize },
    #[error("`shard` requires `output_directory`")]
    ShardWithoutDirectory,
    #[error("cannot {operation} {}: {cause}", path.display())]
    Io { operation: &'static str, path: PathBuf, cause: std::io::Error },
    #[error("cannot read {}: its header line is damaged", path.display())]
    DamagedHeader { path: PathBuf },
    #[error("{} has format version {actual}; this program reads 1 to {latest}", path.display())]
    UnsupportedVersion { path: PathBuf, actual: u64, latest: u64 },
    #[error("another process holds the lock on {}", path.display())]
    Locked { path: PathBuf },
    #[error(
        "{} is from {difference}; choose another output directory, or remove this one",
        path.display()
    )]
    ForeignJournal { path: PathBuf, difference: String },
    #[error("{} contains no shards", directory.display())]
    NoShards { directory: PathBuf },
    #[error(
        "cannot merge the {shard_count} shards:{}",
        faults.iter().map(|fault| format!("\n  {fault}")).collect::<String>()
    )]
    IncompleteShards { shard_count: usize, faults: Vec<ShardFault> },
    #[error("no shard contains the record {key}")]
    MissingRecord { key: String },
    #[error("invalid journal record {key}: {cause}")]
    InvalidRecord { key: String, cause: BoxedError },
}

/// Why a directory's journals are not the complete shards of one job.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its fields")]
pub enum ShardFault {
    #[error("{} is foreign: it is from {difference}", path.display())]
    Foreign { path: PathBuf, difference: String },
    #[error("shard {index} is duplicated: {} and {}", first.display(), second.display())]
    Duplicated { index: usize, first: PathBuf, second: PathBuf },
    #[error("shard {index} is unfinished or damaged: {}; run it again", path.display())]
    Unfinished { index: usize, path: PathBuf },
    #[error("shard {index} is missing")]
    Missing { index: usize },
}

impl JobError {
    /// For `map_err` on a file operation.
    pub(super) fn from_io(operation: &'static str, path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self::Io { operation, path: path.to_owned(), cause }
    }

    /// For `map_err` on the encoding or decoding of a record.
    pub(super) fn from_codec<E: Into<BoxedError>>(key: &str) -> impl Fn(E) -> Self {
        move |cause| Self::InvalidRecord { key: key.to_owned(), cause: cause.into() }
    }
}

/// Maps [`JobError::Deferred`] to `Ok(None)`.
///
/// # Errors
/// Any other error of `result`.
pub fn skip_deferred<T>(result: Result<T, JobError>) -> Result<Option<T>, JobError> {
    match result {
        Err(JobError::Deferred) => Ok(None),
        result => result.map(Some),
    }
}
