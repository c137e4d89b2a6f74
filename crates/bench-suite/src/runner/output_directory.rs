//! The journals in a job's output directory: opening one, and merging them all.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::journal::{Contents, Header, Journal, Records};
use super::{JobError, JobRunner, Mode, ShardFault};

/// Whether `directory` contains the journal of any job.
pub fn contains_journal(directory: &Path) -> bool {
    list_journals(directory).is_ok_and(|paths| !paths.is_empty())
}

fn list_journals(directory: &Path) -> Result<Vec<PathBuf>, JobError> {
    let entries = std::fs::read_dir(directory).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(JobError::from_io("read the directory", directory))?;
    let mut paths: Vec<_> = entries.iter().map(std::fs::DirEntry::path).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "journal"));
    paths.sort();
    Ok(paths)
}

fn read_headers(directory: &Path) -> Result<Vec<(PathBuf, Header)>, JobError> {
    let paths = list_journals(directory)?.into_iter();
    paths.map(|path| Header::read(&path).map(|header| (path, header))).collect()
}

/// Why the journal with the header `actual` does not belong to the job of `expected`.
fn describe_difference(expected: &Header, actual: &Header) -> Option<String> {
    let (expected_count, actual_count) = (expected.shard.count(), actual.shard.count());
    if expected.job != actual.job {
        Some("another job".into())
    } else if expected_count != actual_count {
        Some(format!("a job in {actual_count} shards, not {expected_count}"))
    } else {
        (expected.build != actual.build)
            .then(|| format!("another build, {} and not {}", actual.build, expected.build))
    }
}

/// Opens the journal of `header`'s shard, unless `directory` belongs to another job or build.
pub(super) fn open_journal(
    directory: &Path,
    header: &Header,
) -> Result<(Journal, Records), JobError> {
    std::fs::create_dir_all(directory)
        .map_err(JobError::from_io("create the directory", directory))?;
    for (path, existing) in read_headers(directory)? {
        if let Some(difference) = describe_difference(header, &existing) {
            return Err(JobError::ForeignJournal { path, difference });
        }
    }
    let name = format!("shard-{}-of-{}.journal", header.shard.index(), header.shard.count());
    Journal::open(&directory.join(name), header)
}

/// The complete shards of one job, all from one build, which may be an earlier one.
pub struct ShardSet {
    header: Header,
    records: Records,
    cpus: BTreeSet<String>,
}

impl ShardSet {
    /// Reads every journal in `directory`.
    ///
    /// # Errors
    /// [`JobError::IncompleteShards`] lists each shard that is missing, unfinished, duplicated, or
    /// from another job or build.
    pub fn read(directory: &Path) -> Result<Self, JobError> {
        let journals = read_headers(directory)?;
        let headers = || journals.iter().map(|(_, header)| header);
        let is_majority = |expected: &&Header| {
            let matches =
                headers().filter(|actual| describe_difference(expected, actual).is_none());
            2 * matches.count() > journals.len()
        };
        let header = headers().find(is_majority).or(headers().next());
        let header = header.ok_or_else(|| JobError::NoShards { directory: directory.into() })?;
        let mut set =
            Self { header: header.clone(), records: Records::default(), cpus: BTreeSet::new() };
        let (mut faults, mut shard_paths) = (Vec::new(), vec![None; header.shard.count()]);
        for (path, actual) in &journals {
            let (path, index) = (path.clone(), actual.shard.index());
            if let Some(difference) = describe_difference(header, actual) {
                faults.push(ShardFault::Foreign { path, difference });
            } else if let Some(first) = shard_paths[index].replace(path.clone()) {
                faults.push(ShardFault::Duplicated { index, first, second: path });
            } else {
                let contents = Contents::read(&path)?;
                if !contents.is_finished {
                    faults.push(ShardFault::Unfinished { index, path });
                }
                set.cpus.insert(actual.cpu.clone());
                set.records.0.extend(contents.records.0);
            }
        }
        let shard_count = shard_paths.len();
        let missing = (0..shard_count).filter(|&index| shard_paths[index].is_none());
        faults.extend(missing.map(|index| ShardFault::Missing { index }));
        if faults.is_empty() {
            Ok(set)
        } else {
            Err(JobError::IncompleteShards { shard_count, faults })
        }
    }

    /// The description that was given to [`execute_job`](super::execute_job).
    pub fn description(&self) -> &Value {
        &self.header.job
    }

    /// The version and checksum of the program that ran the shards.
    pub fn build(&self) -> &str {
        &self.header.build
    }

    /// Whether that program was of this release.
    pub fn is_current_release(&self) -> bool {
        self.header.is_current_release()
    }

    /// The kinds of CPU that ran the shards. With more than one, last digits may differ from those
    /// of a single machine.
    pub fn cpus(&self) -> &BTreeSet<String> {
        &self.cpus
    }

    /// A runner that answers every request from the stored results.
    pub fn runner(&self) -> JobRunner<'_> {
        JobRunner { mode: Mode::Replay(&self.records) }
    }
}
