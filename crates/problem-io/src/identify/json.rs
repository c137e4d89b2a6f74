//! The report as JSON. A number that is not finite becomes `null`.

use serde_json::{Value, json};
use sysid::identification::{Channel, Uncertain};

use super::Report;

impl Report {
    /// What `identify --json` prints.
    pub fn to_json(&self) -> Value {
        let (result, sample_time) = (&self.identification, self.get_time_base().0);
        let (inputs, disturbances) =
            self.input_names().split_at(self.input_names().len() - self.disturbance_count);
        let (arx, simulation) = (result.arx.as_ref(), self.get_scored_simulation());
        let list_changes =
            |k: usize| self.change_locations.iter().map(|pair| pair[k].row).collect::<Vec<_>>();
        let outliers = result.outliers.iter().zip(&self.outlier_locations).map(|(outlier, location)| {
            json!({ "file": self.source.file_names.get(location.file), "row": location.row, "signal": self.names[outlier.signal], "value": outlier.value })
        });
        let mut report = json!({
            "inputs": inputs,
            "disturbances": disturbances,
            "outputs": self.output_names(),
            "sample_time": self.sample_time,
            "time_unit": self.source.time_unit,
            "model": result.model,
            "order": result.poles.len(),
            "noise_models": result.noise_models,
            "poles": result.poles.iter().map(|pole| [pole.re, pole.im]).collect::<Vec<_>>(),
        });
        type Quantity<'a> = (&'a str, &'a dyn Fn(&Channel) -> Option<Uncertain>);
        let quantities: [Quantity; 4] = [
            ("gain", &|channel| (!channel.is_integrating).then_some(channel.gain)),
            ("rate", &|channel| {
                channel.is_integrating.then(|| channel.gain.scale(sample_time.recip()))
            }),
            ("time_constant", &|channel| Some(channel.time_constant.scale(sample_time))),
            ("dead_time", &|channel| Some(channel.dead_time.scale(sample_time))),
        ];
        for (name, get_quantity) in quantities {
            let tabulate = |get_part: fn(Uncertain) -> f64| -> Vec<Vec<Option<f64>>> {
                result
                    .channels
                    .iter()
                    .map(|row| {
                        row.iter().map(|channel| get_quantity(channel).map(get_part)).collect()
                    })
                    .collect()
            };
            report[format!("{name}s")] = json!(tabulate(|quantity| quantity.value));
            report[format!("{name}_standard_errors")] =
                json!(tabulate(|quantity| quantity.standard_error));
        }
        let entries = [
            ("simulation_fit_percent", json!(simulation.fit_percent)),
            ("simulation_is_held_out", json!(result.held_out.is_some())),
            (
                "validation_fit_percent",
                json!(self.validation.as_ref().map(|simulation| &simulation.fit_percent)),
            ),
            ("excitation", json!(result.excitation)),
            ("candidates", json!(result.candidates)),
            ("lags", json!(arx.map(|fit| fit.model.lags()))),
            ("coefficients", json!(arx.map(|fit| fit.model.coefficients()))),
            ("standard_errors", json!(arx.map(|fit| &fit.standard_errors))),
            ("one_step_rmse", json!(arx.map(|fit| fit.model.noise()))),
            ("fitted_steps", json!(arx.map_or(0, |fit| fit.step_count))),
            ("rows", json!(self.source.row_count)),
            ("samples", json!(result.row_count)),
            ("gaps", json!(result.gap_count)),
            ("outliers", outliers.collect()),
            ("changes", json!(list_changes(0))),
            (
                "change_files",
                self.change_locations
                    .iter()
                    .map(|pair| json!(self.source.file_names.get(pair[0].file)))
                    .collect(),
            ),
            ("changes_detected_at", json!(list_changes(1))),
            ("notes", json!(self.source.notes)),
            ("warnings", json!(self.format_warnings())),
        ];
        entries.into_iter().for_each(|(key, value)| report[key] = value);
        report
    }
}
