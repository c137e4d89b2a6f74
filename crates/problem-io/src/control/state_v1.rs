//! Reads the body of a version 1 state file. The structs here are that format, and never change.

use adaptive::OutputSnapshot;
use bench_suite::runner::compute_version_1_checksum;
use serde::Deserialize;

use super::session::FileTargets;
use super::{Names, SessionState};
use crate::Result;
use crate::error::invalid;

/// In postcard, so the order of the fields is part of the format.
#[derive(Deserialize)]
struct BodyV1 {
    input_names: Vec<String>,
    output_names: Vec<String>,
    targets: Option<Vec<f64>>,
    controller: OutputSnapshot,
}

pub fn compute_checksum(body: &[u8]) -> String {
    format!("{:016x}", compute_version_1_checksum(body))
}

pub fn decode_body(body: &[u8]) -> Result<SessionState> {
    let BodyV1 { input_names, output_names, targets, controller } =
        postcard::from_bytes(body).map_err(|error| invalid!("it is damaged: {error}"))?;
    let names = Names { inputs: input_names, outputs: output_names, disturbances: Vec::new() };
    Ok(SessionState { names, targets, file_targets: FileTargets::Unknown, controller })
}
