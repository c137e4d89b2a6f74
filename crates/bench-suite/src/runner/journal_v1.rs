//! Reads the records of journal version 1. The structs here are that format, and never change.
//!
//! A record is its payload's length and checksum (little-endian `u64`), then the key and the
//! result's bytes in postcard. The result is postcard too, so it depends on the order of fields.

use lqr_core::{Matrix, Plant, ProblemError};
use serde::Deserialize;

use super::JobError;
use super::journal::Records;
use crate::{Episode, ModelSnapshot, Outcome};

#[derive(Deserialize)]
struct OutcomeV1 {
    regret: f64,
    cost: Option<f64>,
    violation: f64,
    state_violation: f64,
    diverged: bool,
    comparator_diverged: bool,
    curve: Vec<f32>,
    snapshots: Vec<SnapshotV1>,
    episodes: Vec<EpisodeV1>,
}

#[derive(Deserialize)]
struct SnapshotV1 {
    step: u64,
    truth: PlantV1,
    estimate: Option<PlantV1>,
}

#[derive(Deserialize)]
struct PlantV1 {
    a: Vec<Vec<f64>>,
    b: Vec<Vec<f64>>,
}

#[derive(Deserialize)]
struct EpisodeV1 {
    regret: f64,
    comparator_cost: f64,
    violation: f64,
    state_violation: f64,
    estimation_error: f64,
    prediction_regret: f64,
    diverged: bool,
}

/// Returns the key and result of the first record, and the bytes after it.
pub fn read_record(bytes: &[u8]) -> Option<(String, Vec<u8>, &[u8])> {
    let (length, bytes) = bytes.split_first_chunk()?;
    let (checksum, bytes) = bytes.split_first_chunk()?;
    let (payload, bytes) = bytes.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
    (compute_version_1_checksum(payload) == u64::from_le_bytes(*checksum)).then_some(())?;
    let (key, result) = postcard::from_bytes(payload).ok()?;
    Some((key, result, bytes))
}

/// The checksum of version 1 journals and `control` state files: FNV-1a's steps on 64-bit words,
/// with a rotation. It misses some two-bit errors, so it is only for reading those files.
pub fn compute_version_1_checksum(bytes: &[u8]) -> u64 {
    let (words, remainder) = bytes.as_chunks();
    let words = words.iter().map(|&word| u64::from_le_bytes(word));
    words
        .chain(remainder.iter().map(|&byte| byte.into()))
        .fold(0xcbf2_9ce4_8422_2325, |hash, value| {
            (hash ^ value).wrapping_mul(0x100_0000_01b3).rotate_left(29)
        })
}

/// Encodes a result of `run` in the current format. Results of other jobs become empty: only the
/// experiments of the release that wrote them could interpret them.
pub fn migrate_result(key: &str, bytes: &[u8]) -> Result<Vec<u8>, JobError> {
    if key.starts_with("run/tuning/") {
        let regrets: Vec<f64> = postcard::from_bytes(bytes).map_err(JobError::from_codec(key))?;
        Records::encode(key, &regrets)
    } else if key.starts_with("run/scoring/") {
        let stored: Vec<_> = postcard::from_bytes(bytes).map_err(JobError::from_codec(key))?;
        let outcomes: Result<Vec<_>, _> = stored.into_iter().map(migrate_outcome).collect();
        Records::encode(key, &outcomes.map_err(JobError::from_codec(key))?)
    } else {
        Ok(Vec::new())
    }
}

fn migrate_outcome(stored: OutcomeV1) -> Result<Outcome, ProblemError> {
    Ok(Outcome {
        regret: stored.regret,
        cost: stored.cost,
        violation: stored.violation,
        state_violation: stored.state_violation,
        diverged: stored.diverged,
        comparator_diverged: stored.comparator_diverged,
        curve: stored.curve,
        snapshots: stored.snapshots.into_iter().map(migrate_snapshot).collect::<Result<_, _>>()?,
        episodes: stored.episodes.into_iter().map(migrate_episode).collect(),
        ..Outcome::default()
    })
}

fn migrate_snapshot(stored: SnapshotV1) -> Result<ModelSnapshot, ProblemError> {
    let migrate_plant =
        |PlantV1 { a, b }| Plant::new(Matrix::from_rows(&a)?, Matrix::from_rows(&b)?);
    Ok(ModelSnapshot {
        step: stored.step,
        truth: migrate_plant(stored.truth)?,
        estimate: stored.estimate.map(migrate_plant).transpose()?,
    })
}

fn migrate_episode(stored: EpisodeV1) -> Episode {
    Episode {
        regret: stored.regret,
        comparator_cost: stored.comparator_cost,
        violation: stored.violation,
        state_violation: stored.state_violation,
        estimation_error: stored.estimation_error,
        prediction_regret: stored.prediction_regret,
        diverged: stored.diverged,
    }
}
