//! A problem file for the identified model.

use std::path::Path;

use lqr_core::{Cost, Matrix, solve_dare};
use serde_json::{Value, json};
use sysid::identification::{Excitation, SignalStatistics};
use sysid::lagged::ArxModel;

use super::Report;
use crate::Result;
use crate::error::{ensure, invalid};
use crate::problem::{Syntax, VERSION};

/// The file compares the `adaptive` controller, whose cost grows with the cube of this, up to here.
const MAX_ADAPTIVE_STATES: usize = 40;

impl Report {
    /// Returns a problem file for `lqr`, `mpc`, `run` and `control`, in the syntax that the
    /// extension of `path` names.
    ///
    /// # Errors
    /// If the model is known to be wrong, because the log is an unexcited closed loop or outliers
    /// distort an ARX fit; if its dead time is too long; or if it cannot be stabilized.
    pub fn format_problem_file(&self, path: &Path) -> Result<String> {
        let (syntax, result) = (Syntax::from_path(path)?, &self.identification);
        let is_unidentifiable = |&j: &usize| result.excitation[j] == Excitation::Feedback;
        let unidentifiable =
            (0..self.input_names().len() - self.disturbance_count).find(is_unidentifiable);
        let cause = unidentifiable.and_then(|j| self.describe_excitation(j));
        let cause = cause.or(self.describe_outliers().into_iter().find(|_| self.is_arx()));
        ensure!(cause.is_none(), "no model is written. {}", cause.unwrap_or_default());
        let problem = self.build_problem()?;
        match syntax {
            Syntax::Toml => toml::to_string(&problem).map_err(|error| invalid!("{error}")),
            Syntax::Json => Ok(format!("{problem:#}\n")),
        }
    }

    /// Regulation to the log's operating point, within the inputs' logged range. By Bryson's rule,
    /// a signal's standard deviation in the log costs 1 for an output and a tenth for an input.
    pub(super) fn build_problem(&self) -> Result<Value> {
        let result = &self.identification;
        let (exogenous, outputs) = result.statistics.split_at(self.input_names().len());
        let m = exogenous.len() - self.disturbance_count;
        let (inputs, (u_op, d_op)) = (&exogenous[..m], result.model.u_op.split_at(m));
        let full_model = result.convert_to_arx().map_err(|error| invalid!("no model is written, since its dead time spans too many samples; resample with a longer --dt: {error}"))?;
        let model = fix_disturbances(&full_model, d_op)?;
        let plant = model.plant();

        let pad = |mut values: Vec<f64>| {
            values.resize(plant.states(), 0.0);
            values
        };
        let list = |signals: &[SignalStatistics], get_value: fn(&SignalStatistics) -> f64| {
            Vec::from_iter(signals.iter().map(get_value))
        };
        let (q, r) = (
            pad(list(outputs, |y| y.scale().powi(-2))),
            list(inputs, |u| 0.1 * u.scale().powi(-2)),
        );
        let lqr = solve_dare(&plant, &Cost::new(Matrix::diagonal(&q), Matrix::diagonal(&r))?)
            .map_err(|error| {
                invalid!("no controller stabilizes this model; see `excitation`: {error}")
            })?;
        let u_ref: Vec<f64> =
            u_op.iter().zip(inputs).map(|(u, input)| u.clamp(input.min, input.max)).collect();
        let is_in_range = result
            .model
            .y_op
            .iter()
            .zip(outputs)
            .all(|(y, output)| (output.min..=output.max).contains(y));
        let y_ref = if is_in_range { result.model.y_op.clone() } else { list(outputs, |y| y.mean) };
        let y0: Vec<f64> =
            y_ref.iter().zip(outputs).map(|(y, output)| y + output.standard_deviation).collect();

        let (input_names, disturbance_names) = self.input_names().split_at(m);
        let mut signals =
            json!({ "inputs": input_names, "outputs": self.output_names(), "model": full_model });
        if !disturbance_names.is_empty() {
            signals["disturbances"] = json!(disturbance_names);
        }
        let kinds = &["fixed-gain", "adaptive"]
            [..1 + usize::from(self.is_arx() || plant.states() <= MAX_ADAPTIVE_STATES)];
        Ok(json!({
            "version": VERSION,
            "signals": signals,
            "cost": { "q": q, "r": r, "x_ref": model.equilibrium_state(&u_ref, &y_ref), "u_ref": u_ref },
            "limits": { "u_min": list(inputs, |u| u.min), "u_max": list(inputs, |u| u.max) },
            "plant": {
                "a": plant.a(),
                "b": plant.b(),
                "affine": pad(model.constant().to_vec()),
                "noise": pad(model.noise().iter().map(|noise| noise * noise).collect()),
                "x0": model.equilibrium_state(&u_ref, &y0),
            },
            "known": { "gain": lqr.gain() },
            "mpc": { "horizon": 20 + model.lags(), "steps": 100.max(2 * model.lags()) },
            "run": { "steps": 1000, "runs": 8 },
            "controllers": Vec::from_iter(kinds.iter().map(|kind| json!({ "kind": kind }))),
        }))
    }
}

/// Returns `model` with its last inputs constant at `values`.
fn fix_disturbances(model: &ArxModel, values: &[f64]) -> Result<ArxModel> {
    let (first_input, input_count) = (model.lags() * model.outputs(), model.inputs());
    let mut rows = Vec::new();
    for row in model.coefficients().to_rows() {
        let (mut kept, mut constant) = (row[..first_input].to_vec(), row[row.len() - 1]);
        for block in row[first_input..row.len() - 1].chunks_exact(input_count) {
            let (inputs, disturbances) = block.split_at(input_count - values.len());
            kept.extend(inputs);
            constant += lqr_core::vector::dot(disturbances, values);
        }
        kept.push(constant);
        rows.push(kept);
    }
    let coefficients = Matrix::from_fn(rows.len(), rows[0].len(), |i, j| rows[i][j]);
    Ok(ArxModel::new(model.lags(), coefficients, model.noise().to_vec())?)
}
