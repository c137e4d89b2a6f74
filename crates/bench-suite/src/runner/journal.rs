//! The file in which a shard stores its finished measurements.
//!
//! Version 2 is one line of JSON, the [`Header`], then records. A record is its payload's length
//! (`u64`) and CRC-32 (`u32`), both little-endian, then the payload: the key and the result's bytes,
//! in postcard. The result is MessagePack with field names, so that a later build can add fields.
//! The last record has an empty key.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ExecutionOptions, JobError, Shard, journal_v1};

const FORMAT_VERSION: u64 = 2;
/// Above the size of the largest problem file, once escaped.
const MAX_HEADER_BYTES: u64 = 1 << 28;

/// Encoded results by their keys.
#[derive(Default)]
pub struct Records(pub HashMap<String, Vec<u8>>);

impl Records {
    pub fn encode(key: &str, result: &impl Serialize) -> Result<Vec<u8>, JobError> {
        rmp_serde::to_vec_named(result).map_err(JobError::from_codec(key))
    }

    pub fn decode<T: DeserializeOwned>(&self, key: &str) -> Result<T, JobError> {
        let bytes = self.0.get(key).ok_or_else(|| JobError::MissingRecord { key: key.into() })?;
        rmp_serde::from_slice(bytes).map_err(JobError::from_codec(key))
    }
}

/// The first line of a journal, in every version.
#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    format: u64,
    pub shard: Shard,
    /// `version+checksum` of the program.
    pub build: String,
    /// The architecture, and the instruction set, which affects rounding.
    pub cpu: String,
    pub job: Value,
}

impl Header {
    pub fn new(description: &Value, options: &ExecutionOptions) -> Result<Self, JobError> {
        let path = options.program_path.clone().map_or_else(std::env::current_exe, Ok);
        let path = path.map_err(JobError::from_io("locate", Path::new("this program")))?;
        let program = std::fs::read(&path).map_err(JobError::from_io("read", &path))?;
        Ok(Self {
            format: FORMAT_VERSION,
            shard: options.shard.unwrap_or(Shard::WHOLE_JOB),
            build: format!("{}+{:08x}", env!("CARGO_PKG_VERSION"), crc32fast::hash(&program)),
            cpu: format!("{} {}", std::env::consts::ARCH, lqr_core::lanes::instruction_set()),
            job: description.clone(),
        })
    }

    pub fn read(path: &Path) -> Result<Self, JobError> {
        let file = File::open(path).map_err(JobError::from_io("read", path))?;
        Self::read_from(&mut BufReader::new(file), path)
    }

    fn read_from(reader: &mut impl BufRead, path: &Path) -> Result<Self, JobError> {
        let mut line = Vec::new();
        let mut reader = reader.take(MAX_HEADER_BYTES);
        reader.read_until(b'\n', &mut line).map_err(JobError::from_io("read", path))?;
        let value: Value = serde_json::from_slice(&line).unwrap_or_default();
        if let Some(actual) = value["format"].as_u64()
            && !(1..=FORMAT_VERSION).contains(&actual)
        {
            let path = path.to_owned();
            return Err(JobError::UnsupportedVersion { path, actual, latest: FORMAT_VERSION });
        }
        let is_valid =
            |header: &Self| Shard::new(header.shard.index(), header.shard.count()).is_ok();
        let header = serde_json::from_value(value).ok().filter(is_valid);
        header.ok_or_else(|| JobError::DamagedHeader { path: path.to_owned() })
    }

    /// Whether a build of this release wrote the journal.
    pub fn is_current_release(&self) -> bool {
        self.format == FORMAT_VERSION
            && self.build.split('+').next() == Some(env!("CARGO_PKG_VERSION"))
    }
}

/// A journal's records, up to the first that is truncated or damaged.
pub struct Contents {
    pub records: Records,
    pub is_finished: bool,
    valid_byte_count: u64,
}

impl Contents {
    pub fn read(path: &Path) -> Result<Self, JobError> {
        let bytes = std::fs::read(path).map_err(JobError::from_io("read", path))?;
        let mut remainder = &bytes[..];
        let is_version_1 = Header::read_from(&mut remainder, path)?.format == 1;
        let read_record = if is_version_1 { journal_v1::read_record } else { read_record };
        let (mut records, mut is_finished) = (Records::default(), false);
        while let Some((key, result, next)) = read_record(remainder) {
            is_finished |= key.is_empty();
            let result =
                if is_version_1 { journal_v1::migrate_result(&key, &result)? } else { result };
            records.0.insert(key, result);
            remainder = next;
        }
        Ok(Self { records, is_finished, valid_byte_count: (bytes.len() - remainder.len()) as u64 })
    }
}

/// Returns the key and result of the first record, and the bytes after it.
fn read_record(bytes: &[u8]) -> Option<(String, Vec<u8>, &[u8])> {
    let (length, bytes) = bytes.split_first_chunk()?;
    let (checksum, bytes) = bytes.split_first_chunk()?;
    let (payload, bytes) = bytes.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
    (crc32fast::hash(payload) == u32::from_le_bytes(*checksum)).then_some(())?;
    let (key, result): (String, &[u8]) = postcard::from_bytes(payload).ok()?;
    Some((key, result.to_vec(), bytes))
}

/// A journal that only this process writes.
pub struct Journal {
    file: File,
    path: PathBuf,
    is_finished: bool,
    /// A separate file: Windows locks are mandatory, and other shards read this journal's header.
    lock: File,
}

impl Journal {
    /// Opens or creates the journal at `path`, and returns its records.
    pub fn open(path: &Path, header: &Header) -> Result<(Self, Records), JobError> {
        let write_error = JobError::from_io("write", path);
        let mut options = File::options();
        options.write(true).create(true).truncate(false);
        let lock = options.open(path.with_extension("lock")).map_err(&write_error)?;
        // Some cluster file systems have no locks; only a lock that is held is a reason to stop.
        if matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
            return Err(JobError::Locked { path: path.to_owned() });
        }
        if !path.try_exists().map_err(JobError::from_io("read", path))? {
            create_journal(path, header).map_err(&write_error)?;
        }
        let Contents { records, is_finished, valid_byte_count } = Contents::read(path)?;
        // Not in append mode, in which Windows cannot truncate.
        let mut file = File::options().write(true).open(path).map_err(&write_error)?;
        file.set_len(valid_byte_count).map_err(&write_error)?;
        file.seek(SeekFrom::End(0)).map_err(&write_error)?;
        Ok((Self { file, path: path.to_owned(), is_finished, lock }, records))
    }

    pub fn append(&mut self, key: &str, result: &[u8]) -> Result<(), JobError> {
        let payload = postcard::to_stdvec(&(key, result)).map_err(JobError::from_codec(key))?;
        let (length, checksum) = (payload.len() as u64, crc32fast::hash(&payload));
        let record = [&length.to_le_bytes()[..], &checksum.to_le_bytes(), &payload].concat();
        self.file.write_all(&record).map_err(JobError::from_io("write", &self.path))
    }

    /// Marks the shard as complete.
    pub fn finish(mut self) -> Result<(), JobError> {
        if !self.is_finished {
            self.append("", &[])?;
            self.file.sync_data().map_err(JobError::from_io("write", &self.path))?;
        }
        // Nothing appends to a finished journal, so a race on the lock file is now harmless.
        let _ = std::fs::remove_file(self.path.with_extension("lock"));
        Ok(())
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        // Closing alone does not release a lock that a forked child has inherited.
        let _ = self.lock.unlock();
    }
}

/// Writes the header atomically, since other shards may read it at any time.
fn create_journal(path: &Path, header: &Header) -> std::io::Result<()> {
    let temporary_path = path.with_extension("tmp");
    let mut file = File::create(&temporary_path)?;
    file.write_all((serde_json::to_string(header)? + "\n").as_bytes())?;
    file.sync_data()?;
    std::fs::rename(temporary_path, path)
}
