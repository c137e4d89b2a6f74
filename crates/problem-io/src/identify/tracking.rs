//! Output feedback for the problem file of an identified model.

use lqr_core::Matrix;
use serde_json::{Value, json};

use super::Report;
use crate::problem::{KeyContext, NumericValue, parse_value};
use crate::{Document, Result};

/// The filter's process noise, relative to the one-step residual. With most of the residual
/// attributed to the sensor, a persistent error is attributed to the disturbance.
const PROCESS_NOISE_RATIO: f64 = 0.01;
/// The least residual variance, relative to the output's variance: a log may have no noise.
const MIN_NOISE_RATIO: f64 = 1e-8;

impl Report {
    /// Returns the file of [`Report::format_problem_file`], with an `mpc` that tracks set points from
    /// the measured outputs, without offset.
    ///
    /// There is a disturbance on each input, or on each output if that has fewer. Its steps have the
    /// residual's size, relative to the signal's standard deviation in the log.
    ///
    /// # Errors
    /// If that file cannot be built.
    pub fn build_tracking_problem(&self) -> Result<Document> {
        let mut problem = self.build_problem()?;
        let read = |table: &str, key: &str| parse_value::<Vec<f64>>(&problem[table][key], key);
        let (noise, x_ref, u_ref) =
            (read("plant", "noise")?, read("cost", "x_ref")?, read("cost", "u_ref")?);
        let (inputs, outputs) = self.identification.statistics.split_at(self.input_names().len());
        let (m, p) = (u_ref.len(), outputs.len());
        let ratios: Vec<_> =
            (0..p).map(|i| (noise[i] / outputs[i].scale().powi(2)).max(MIN_NOISE_RATIO)).collect();
        let sensor_noise: Vec<_> = (0..p).map(|i| ratios[i] * outputs[i].scale().powi(2)).collect();
        let mut process_noise: Vec<_> =
            sensor_noise.iter().map(|variance| PROCESS_NOISE_RATIO * variance).collect();
        process_noise.resize(x_ref.len(), 0.0);
        let mean_ratio = ratios.iter().sum::<f64>() / p as f64;
        let (location, disturbance_noise) = if m <= p {
            ("inputs", inputs[..m].iter().map(|u| mean_ratio * u.scale().powi(2)).collect())
        } else {
            ("outputs", sensor_noise.clone())
        };
        let observer = json!({
            "disturbances": location,
            "disturbance_noise": disturbance_noise,
            "process_noise": process_noise,
            "sensor_noise": sensor_noise,
            "x0": x_ref,
        });
        let changes = json!({
            "cost": { "x_ref": null },
            "mpc": { "y_ref": x_ref[..p], "u0": u_ref, "observer": observer },
        });
        merge_tables(&mut problem, &changes);
        Document::from_value(&problem)
    }
}

/// Returns a file of [`Report::build_tracking_problem`] with the keys of `changes` replaced.
///
/// There `cost.q` weighs the outputs. `cost.r_rate` replaces the default `cost.r`, unless there are
/// more inputs than outputs, which then need a weight of their own.
///
/// # Errors
/// If `cost.q` does not have the size of the outputs.
pub fn configure_tracking(document: &Document, changes: &Value) -> Result<Document> {
    let (mut problem, mut changes) = (document.to_value()?, changes.clone());
    let [n, m, p] = [("plant", "a"), ("signals", "inputs"), ("signals", "outputs")]
        .map(|(table, key)| problem[table][key].as_array().map_or(0, Vec::len));
    if let Some(q) = changes.pointer_mut("/cost/q") {
        let weight =
            parse_value::<NumericValue>(q, "cost.q")?.to_weight_matrix(p).at_key("cost.q")?;
        // The state starts with the outputs.
        *q = json!(Matrix::from_fn(n, n, |i, j| if i.max(j) < p { weight[(i, j)] } else { 0.0 }));
    }
    if changes.pointer("/cost/r_rate").is_some() && m <= p {
        merge_tables(&mut problem, &json!({ "cost": { "r": null } }));
    }
    merge_tables(&mut problem, &changes);
    Document::from_value(&problem)
}

/// Replaces the keys of `target` that `changes` has, table by table. `null` removes a key.
fn merge_tables(target: &mut Value, changes: &Value) {
    let (Some(table), Some(keys)) = (target.as_object_mut(), changes.as_object()) else {
        return target.clone_from(changes);
    };
    for (key, value) in keys {
        if value.is_null() {
            table.shift_remove(key);
        } else {
            merge_tables(table.entry(key).or_insert(Value::Null), value);
        }
    }
}
