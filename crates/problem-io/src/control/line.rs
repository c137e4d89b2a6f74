//! The requests and replies of the line protocol.

use std::io::{BufRead, Read};

use adaptive::{OutputController, OutputSample, OutputStatus};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::Names;
use crate::Result;
use crate::error::{ensure, invalid};
use crate::problem::LimitsSection;

pub const MAX_LINE_BYTES: usize = 1 << 16;
/// The keys of `limits` that a line may change.
const LIMIT_KEYS: [&str; 6] = ["u_min", "u_max", "du_min", "du_max", "y_min", "y_max"];

/// Reads a line, truncated just past `MAX_LINE_BYTES`. Returns false at the end of the input.
pub fn read(input: &mut impl BufRead, line: &mut Vec<u8>) -> std::io::Result<bool> {
    line.clear();
    input.take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', line)?;
    if line.len() > MAX_LINE_BYTES && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
    }
    Ok(!line.is_empty())
}

/// A line's contents, with NaN for `null`. A list is empty if its key is absent.
#[derive(Default)]
pub struct Request {
    pub outputs: Vec<f64>,
    pub targets: Vec<f64>,
    pub applied: Vec<f64>,
    pub disturbances: Vec<f64>,
    pub baseline: Vec<f64>,
    pub target_preview: Vec<f64>,
    pub disturbance_forecast: Vec<f64>,
    pub manual: Vec<f64>,
    pub limits: Option<LimitsSection>,
    pub is_learning: Option<bool>,
    pub has_report: bool,
}

/// Other keys, such as a time stamp, are ignored.
#[derive(Deserialize)]
struct Keys {
    y: Option<Value>,
    r: Option<Value>,
    u: Option<Value>,
    d: Option<Value>,
    u_baseline: Option<Value>,
    r_preview: Option<Value>,
    d_forecast: Option<Value>,
    /// Here `null` is a command, unlike an absent key.
    #[serde(default, deserialize_with = "deserialize_present")]
    u_manual: Option<Value>,
    limits: Option<serde_json::Map<String, Value>>,
    learn: Option<bool>,
    report: Option<bool>,
}

fn deserialize_present<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(value).map(Some)
}

impl Request {
    pub fn parse(line: &[u8], names: &Names) -> Result<Self> {
        ensure!(line.len() <= MAX_LINE_BYTES, "the line is longer than {MAX_LINE_BYTES} bytes");
        // Python's `json` writes these words, which JSON lacks, for numbers that are not finite.
        let text =
            String::from_utf8_lossy(line).replace("-Infinity", "null").replace("Infinity", "null");
        let text = text.replace("NaN", "null");
        let text = text.trim_start_matches('\u{feff}').trim();
        ensure!(text.starts_with('{'), "a line must be a JSON object");
        let keys: Keys = serde_json::from_str(text)?;
        let (m, p, n) = (names.inputs.len(), names.outputs.len(), names.disturbances.len());
        let limits = keys.limits.map(|table| {
            match table.keys().find(|key| !LIMIT_KEYS.contains(&key.as_str())) {
                Some(key) => Err(invalid!("`limits` has {key:?}, expected one of {LIMIT_KEYS:?}")),
                None => Ok(serde_json::from_value(Value::Object(table))?),
            }
        });
        Ok(Self {
            outputs: parse_vector("y", keys.y.as_ref(), p)?,
            targets: parse_vector("r", keys.r.as_ref(), p)?,
            applied: parse_vector("u", keys.u.as_ref(), m)?,
            disturbances: parse_vector("d", keys.d.as_ref().filter(|_| n > 0), n)?,
            baseline: parse_vector("u_baseline", keys.u_baseline.as_ref(), m)?,
            target_preview: parse_rows("r_preview", keys.r_preview.as_ref(), p)?,
            disturbance_forecast: parse_rows("d_forecast", keys.d_forecast.as_ref(), n)?,
            manual: match &keys.u_manual {
                Some(Value::Null) => vec![f64::NAN; m],
                values => parse_vector("u_manual", values.as_ref(), m)?,
            },
            limits: limits.transpose()?,
            is_learning: keys.learn,
            has_report: keys.report.unwrap_or(false),
        })
    }

    /// The controller's view of this line. `last_targets` apply if it has none.
    pub fn to_sample<'a>(&'a self, last_targets: &'a [f64]) -> OutputSample<'a> {
        OutputSample {
            outputs: &self.outputs,
            targets: if self.targets.is_empty() { last_targets } else { &self.targets },
            disturbances: &self.disturbances,
            baseline: &self.baseline,
            target_preview: &self.target_preview,
            disturbance_forecast: &self.disturbance_forecast,
        }
    }
}

/// A list of `count` numbers or nulls. A single number needs no brackets.
fn parse_vector(key: &str, value: Option<&Value>, count: usize) -> Result<Vec<f64>> {
    let Some(value) = value else { return Ok(Vec::new()) };
    let entries = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    ensure!(entries.len() == count, "`{key}` has {} entries, expected {count}", entries.len());
    let is_numeric = entries.iter().all(|entry| entry.is_number() || entry.is_null());
    ensure!(is_numeric, "`{key}` must contain numbers");
    Ok(entries.iter().map(|entry| entry.as_f64().unwrap_or(f64::NAN)).collect())
}

/// A list with such a vector for each future sample, concatenated.
fn parse_rows(key: &str, value: Option<&Value>, count: usize) -> Result<Vec<f64>> {
    let Some(value) = value else { return Ok(Vec::new()) };
    let rows = value.as_array().ok_or_else(|| invalid!("`{key}` must be a list of samples"))?;
    let rows = rows.iter().take(OutputController::HORIZON);
    Ok(rows.map(|row| parse_vector(key, Some(row), count)).collect::<Result<Vec<_>>>()?.concat())
}

/// The answer to a line. It serializes to the reply of the protocol.
#[derive(Serialize)]
pub struct Reply {
    /// The input to apply.
    pub u: Vec<f64>,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(flatten)]
    report: Option<Report>,
}

/// A value that is not finite serializes as `null`.
#[derive(Serialize)]
struct Report {
    y_predicted: Vec<Vec<f64>>,
    gains: Vec<Vec<f64>>,
    gain_standard_errors: Vec<Vec<f64>>,
}

impl Reply {
    pub(super) fn new(
        controller: &OutputController,
        status: OutputStatus,
        error: Option<crate::Error>,
        has_report: bool,
    ) -> Self {
        let report = has_report.then(|| controller.gains()).map(|gains| Report {
            y_predicted: controller.predicted_outputs().to_rows(),
            gains: gains.values.to_rows(),
            gain_standard_errors: gains.standard_errors.to_rows(),
        });
        Self {
            u: controller.input().to_vec(),
            status: if error.is_some() { "malformed-line" } else { status.name() },
            error: error.map(|error| error.to_string()),
            report,
        }
    }
}
