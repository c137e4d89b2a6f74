//! The state file: a header line, then a [`SessionState`], both in JSON.
//!
//! The header is `{"format": "trimtab control state", "version": 2, "checksum": ".."}`. The checksum
//! is the CRC-32 of every byte after the header line, in eight hexadecimal digits.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use same_file::Handle;
use serde::{Deserialize, Serialize};

use super::{SessionState, state_v1};
use crate::error::{check_limit, ensure, invalid};
use crate::output::{follow_links, parent_directory, replace_file};
use crate::{Error, Result};

const FORMAT: &str = "trimtab control state";
const VERSION: u64 = 2;
const MAX_BYTE_COUNT: usize = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
    checksum: String,
}

/// Reads a state file of any version.
///
/// # Errors
/// If it cannot be read, is damaged, or is from a later release.
pub fn read_state(path: &Path) -> Result<SessionState> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTE_COUNT as u64 + 1).read_to_end(&mut bytes))
        .map_err(Error::from_io("read", path))?;
    decode_state(&bytes).map_err(|error| error.in_file(path))
}

/// The contents of a state file.
///
/// # Errors
/// If `state` cannot be represented in JSON.
pub fn encode_state(state: &SessionState) -> Result<Vec<u8>> {
    prepend_header(&(serde_json::to_string(state)? + "\n").into_bytes())
}

fn prepend_header(body: &[u8]) -> Result<Vec<u8>> {
    let header =
        Header { format: FORMAT.into(), version: VERSION, checksum: compute_checksum(body) };
    Ok([&serde_json::to_vec(&header)?, &b"\n"[..], body].concat())
}

/// The state in the contents of a state file of any version.
///
/// # Errors
/// If they are damaged, or from a later release.
pub fn decode_state(bytes: &[u8]) -> Result<SessionState> {
    check_limit("the size in bytes", bytes.len(), MAX_BYTE_COUNT)?;
    let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
    let header = parts.next().and_then(|line| serde_json::from_slice::<Header>(line).ok());
    let header = header.filter(|header| header.format == FORMAT);
    let header = header.ok_or_else(|| invalid!("it is damaged, or not a state file"))?;
    let body = parts.next().unwrap_or_default();
    match header.version {
        1 if header.checksum == state_v1::compute_checksum(body) => state_v1::decode_body(body),
        VERSION if header.checksum == compute_checksum(body) => Ok(serde_json::from_slice(body)?),
        1 | VERSION => Err(Error::ChecksumMismatch),
        actual => Err(Error::UnsupportedVersion { actual, latest: VERSION }),
    }
}

fn compute_checksum(body: &[u8]) -> String {
    format!("{:08x}", crc32fast::hash(body))
}

/// Takes an exclusive lock on `file`, on behalf of `path`.
pub(super) fn lock_file(file: &File, path: &Path) -> Result<()> {
    // Some network file systems have no locks; only a lock that is held is a reason to stop.
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(Error::Locked { path: path.to_owned() }),
        Ok(()) | Err(TryLockError::Error(_)) => Ok(()),
    }
}

/// A state file that only this process may write.
///
/// Each save replaces the file, so the lock is on `.NAME.lock` beside it. The lock also makes
/// `.NAME.tmp` private to this process, so one left by a crash is reused and none accumulate.
pub(super) struct StateFile {
    /// As the user gave it, for messages.
    path: PathBuf,
    /// With symbolic links followed.
    target: PathBuf,
    _lock: Handle,
}

fn name_sibling(target: &Path, suffix: &str) -> PathBuf {
    let name = target.file_name().unwrap_or_default();
    target.with_file_name(OsString::from_iter([".".as_ref(), name, suffix.as_ref()]))
}

impl StateFile {
    pub fn lock(path: &Path) -> Result<Self> {
        ensure!(!path.exists() || path.is_file(), "{} is not a regular file", path.display());
        let write_error = Error::from_io("write", path);
        let target = follow_links(path).map_err(&write_error)?;
        let lock_path = name_sibling(&target, ".lock");
        let file = File::options().write(true).create(true).truncate(false).open(&lock_path);
        let lock = file.and_then(Handle::from_file).map_err(&write_error)?;
        lock_file(lock.as_file(), path)?;
        // A process that was still running when the file was opened may have removed it since.
        if !Handle::from_path(&lock_path).is_ok_and(|current| current == lock) {
            return Err(Error::Locked { path: path.to_owned() });
        }
        Ok(Self { path: path.to_owned(), target, _lock: lock })
    }

    /// Replaces the file atomically and durably.
    pub fn save(&self, state: &SessionState) -> Result<()> {
        // A state that cannot be read back, such as one with a NaN, must not replace one that can.
        let bytes = encode_state(state).and_then(|bytes| decode_state(&bytes).map(|_| bytes));
        let temporary_path = name_sibling(&self.target, ".tmp");
        let _ = fs::remove_file(&temporary_path);
        let result = bytes.map_err(io::Error::other).and_then(|bytes| {
            replace_file(&self.target, File::create_new(&temporary_path)?, &temporary_path, &bytes)
        });
        if result.is_err() {
            let _ = fs::remove_file(&temporary_path);
        }
        result.map_err(Error::from_io("write", &self.path))?;
        // Makes the rename durable. Windows and some network file systems cannot sync a directory.
        let _ =
            File::open(parent_directory(&self.target)).and_then(|directory| directory.sync_all());
        Ok(())
    }
}

impl Drop for StateFile {
    fn drop(&mut self) {
        // The lock is still held here. A lock file that remains is harmless.
        let _ = fs::remove_file(name_sibling(&self.target, ".lock"));
    }
}

#[cfg(test)]
mod tests {
    use lqr_core::Rng;
    use serde_json::json;

    use super::{decode_state, encode_state, prepend_header};
    use crate::Document;
    use crate::control::{Session, Setup};
    use crate::mutation::{mutate, read_round_count};

    fn read_setup() -> Setup {
        let file = json!({
            "signals": { "inputs": ["u"], "outputs": ["y"] },
            "cost": { "q": 1, "r_rate": 0.1, "x_ref": 5 },
            "limits": { "u_min": 0, "u_max": 10 },
        });
        Setup::read(&Document::from_value(&file).unwrap()).unwrap()
    }

    #[test]
    fn a_mutated_state_is_refused_or_with_a_valid_checksum_gives_safe_inputs() {
        let (mut session, mut output) = (Session::new(read_setup(), None).unwrap(), 0.0);
        for _ in 0..120 {
            session.answer(json!({ "y": output }).to_string().as_bytes());
            output = 0.8 * output + 0.2 * session.input()[0];
        }
        let (mut rng, saved) = (Rng::new(2), encode_state(&session.to_state()).unwrap());
        let body = saved.splitn(2, |&byte| byte == b'\n').nth(1).unwrap();
        // Sizes and counters follow a key; most other numbers are entries of matrices.
        let scalars: Vec<_> =
            (1..body.len()).filter(|&i| body[i - 1] == b':' && body[i].is_ascii_digit()).collect();
        let mut accepted_count = 0;
        for round in 0..read_round_count(200) {
            let damaged = mutate(&saved, &mut rng);
            assert!(damaged.ends_with(body) || decode_state(&damaged).is_err());
            let mut edited = if round % 4 == 0 { mutate(body, &mut rng) } else { body.to_vec() };
            if round % 4 != 0 {
                let digits = (1 + rng.uniform_index(10_usize.pow(round as u32 % 7))).to_string();
                let index = scalars[rng.uniform_index(scalars.len())];
                edited.splice(index..=index, digits.bytes());
            }
            let state = decode_state(&prepend_header(&edited).unwrap());
            if let Ok(mut session) = state.and_then(|state| Session::resume(read_setup(), &state)) {
                accepted_count += 1;
                for _ in 0..10 {
                    session.answer(br#"{"y": [4], "r": [5]}"#);
                    assert!((0.0..=10.0).contains(&session.input()[0]), "round {round}");
                }
            }
        }
        assert!(accepted_count >= 20, "only {accepted_count} edited states were accepted");
    }
}
