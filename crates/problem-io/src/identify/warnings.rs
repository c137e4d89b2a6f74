//! The reasons to distrust a model, each with its cause.

use bench_report::format_number;
use sysid::identification::{Channel, Excitation, NoiseModel};

use super::Report;
use crate::log::RowLocation;

/// The most rows that one warning lists.
const MAX_LISTED_ROWS: usize = 20;
/// A simulation that fits less than this percentage gets a warning.
const MIN_FIT_PERCENT: f64 = 30.0;
/// Residuals with a lower p-value are correlated.
const SIGNIFICANCE_LEVEL: f64 = 1e-3;

impl Report {
    /// One or two sentences for each reason to distrust the model.
    pub fn format_warnings(&self) -> Vec<String> {
        let (result, mut warnings) = (&self.identification, self.source.warnings.clone());
        warnings.extend(self.describe_outliers());
        if result.gap_count > 0 {
            let cause = match &self.source.first_gap {
                Some(gap) => format!(" The first is {gap}."),
                None if self.source.file_names.is_empty() => String::new(),
                None => " The time column shows missing rows there.".to_owned(),
            };
            // A log of changes has no values before each signal's first row.
            if self.source.first_gap.is_some() || !self.source.is_reported_on_change {
                warnings.push(format!(
                    "Samples with a gap: {} of {}.{cause}",
                    result.gap_count, result.row_count
                ));
            }
        }
        warnings.extend(
            (0..self.input_names().len()).filter_map(|input| self.describe_excitation(input)),
        );
        if result.is_unstable() {
            warnings.push(format!(
                "The model is unstable, with a pole of modulus {}: {}.",
                format_number(result.poles[0].norm()),
                if self.is_arx() {
                    "without --lags it is so only if the data demand it"
                } else {
                    "no stable model predicts the log nearly as well"
                }
            ));
        }
        if result.excitation.contains(&Excitation::Enough) {
            warnings.extend(
                (0..self.output_names().len()).filter_map(|output| self.describe_poor_fit(output)),
            );
        }
        for (name, fit) in self
            .output_names()
            .iter()
            .zip(self.validation.iter().flat_map(|simulation| &simulation.fit_percent))
        {
            if *fit < MIN_FIT_PERCENT {
                warnings.push(format!("The model simulates {name:?} poorly on the validation log (fit {:.0}%). The load or the operating point may differ there.", fit.max(-9999.0)));
            }
        }
        if !self.change_locations.is_empty() {
            let rows =
                join_rows(self.change_locations.iter().map(|pair| self.format_location(pair[0])));
            warnings.push(format!(
                "The dynamics or the load changed at data {rows}. The fit spans these changes."
            ));
        }
        warnings
    }

    fn format_location(&self, location: RowLocation) -> String {
        match &self.source.file_names[..] {
            [] | [_] => format!("row {}", location.row),
            names => format!("row {} of {}", location.row, names[location.file]),
        }
    }

    /// A sentence for each signal that has outliers.
    pub(super) fn describe_outliers(&self) -> Vec<String> {
        let describe = |(signal, name): (usize, &String)| {
            let outliers = self
                .identification
                .outliers
                .iter()
                .zip(&self.outlier_locations)
                .filter(|pair| pair.0.signal == signal);
            let rows = join_rows(outliers.map(|(outlier, &location)| {
                format!("{} ({})", self.format_location(location), format_number(outlier.value))
            }));
            (!rows.is_empty()).then(|| match self.is_arx() {
                true => format!("Outliers of {name:?} distort the ARX fit: data {rows}. Empty those cells, or omit --lags."),
                false => format!("Outliers of {name:?} were left out: data {rows}."),
            })
        };
        self.names.iter().enumerate().filter_map(describe).collect()
    }

    pub(super) fn describe_excitation(&self, input: usize) -> Option<String> {
        let (name, result) = (&self.input_names()[input], &self.identification);
        let cause = match result.excitation[input] {
            Excitation::Constant => "it never moves. Log some samples before a step, too",
            Excitation::Feedback => {
                "it follows from the outputs by feedback, as in a closed loop at a constant target, so the gain is not identifiable. Step the target, or add a test signal to the input"
            }
            Excitation::Collinear => {
                "it moves together with other inputs, so their gains cannot be separated. Move each on its own"
            }
            Excitation::Weak => {
                "its effect is not significant against the noise. Move it further, or for longer"
            }
            Excitation::Enough => {
                let is_uncertain =
                    |row: &Vec<Channel>| row[input].gain.margin() > row[input].gain.value.abs();
                let has_settled = |row: &Vec<Channel>| {
                    10.0 * row[input].time_constant.value < result.simulation.rows.len() as f64
                };
                let is_undetermined = result.channels.iter().all(is_uncertain)
                    && !result.channels.iter().all(has_settled);
                return is_undetermined.then(|| format!("The steady-state gain of {name:?} is not determined: the log is too short for the response to settle."));
            }
        };
        Some(format!("Input {name:?} did not excite the plant enough: {cause}."))
    }

    fn describe_poor_fit(&self, output: usize) -> Option<String> {
        let (name, result) = (&self.output_names()[output], &self.identification);
        let fit = Some(self.get_scored_simulation().fit_percent[output])
            .filter(|&fit| fit < MIN_FIT_PERCENT)?;
        let is_correlated =
            result.test_residuals(output)[1..].iter().any(|test| test.p_value < SIGNIFICANCE_LEVEL);
        let cause = if self.is_arx() && !result.outliers.is_empty() {
            "Outliers distort the fit"
        } else if !result.changes.is_empty() {
            "The dynamics or the load changed during the log"
        } else if self.is_arx() {
            "An ARX fit is biased by noise and by too few lags; omit --lags"
        } else if is_correlated {
            "Its errors follow the inputs, so the plant may be nonlinear"
        } else if result.noise_models[output] == NoiseModel::Drift
            || result.channels[output][0].is_integrating
        {
            "An unmeasured load drifts; the intervals allow for that"
        } else {
            "Noise or an unmeasured disturbance outweighs the inputs' effect; the intervals allow for that"
        };
        let order = if self.sample_time.is_none() && !self.source.file_names.is_empty() {
            " The log has no time column: check that its rows are evenly spaced and oldest first."
        } else {
            ""
        };
        Some(format!(
            "The model simulates {name:?} poorly (fit {:.0}%). {cause}.{order}",
            fit.max(-9999.0)
        ))
    }
}

fn join_rows(mut rows: impl Iterator<Item = String>) -> String {
    let listed: Vec<String> = rows.by_ref().take(MAX_LISTED_ROWS).collect();
    match rows.count() {
        0 => listed.join(", "),
        count => format!("{} and {count} more", listed.join(", ")),
    }
}
