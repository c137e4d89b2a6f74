//! One of the equal parts into which a job is split.

use serde::{Deserialize, Serialize};

use super::JobError;

const MAX_SHARD_COUNT: usize = 100_000;

/// Part `index`, from 0, of `count`. It parses from `"index/count"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    pub(super) const WHOLE_JOB: Self = Self { index: 0, count: 1 };

    /// # Errors
    /// Unless `index < count ≤ 100,000`.
    pub fn new(index: usize, count: usize) -> Result<Self, JobError> {
        if index < count && count <= MAX_SHARD_COUNT {
            return Ok(Self { index, count });
        }
        Err(JobError::InvalidShard { text: format!("{index}/{count}"), limit: MAX_SHARD_COUNT })
    }

    /// The index of this shard, from 0.
    pub fn index(self) -> usize {
        self.index
    }

    /// The number of shards in the job.
    pub fn count(self) -> usize {
        self.count
    }
}

impl std::str::FromStr for Shard {
    type Err = JobError;

    fn from_str(text: &str) -> Result<Self, JobError> {
        let parsed = text.split_once('/').map(|(index, count)| (index.parse(), count.parse()));
        match parsed {
            Some((Ok(index), Ok(count))) => Self::new(index, count),
            _ => Err(JobError::InvalidShard { text: text.to_owned(), limit: MAX_SHARD_COUNT }),
        }
    }
}
