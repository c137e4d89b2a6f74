//! The report's tables, and its text form.

use bench_report::{Cell, Table, format_number};
use bench_suite::Estimate;
use sysid::identification::{CandidateSummary, Excitation, NoiseModel, Uncertain};
use sysid::lagged::ArxFit;

use super::Report;

const MAX_LISTED_POLES: usize = 20;

pub(super) fn convert_interval(quantity: Uncertain) -> Estimate {
    Estimate { margin: quantity.margin(), ..Estimate::exact(quantity.value) }
}

fn format_interval(quantity: Uncertain) -> Cell {
    if (quantity.value + quantity.standard_error).is_finite() {
        convert_interval(quantity).into()
    } else {
        "unknown".into()
    }
}

fn name_noise(noise: NoiseModel) -> &'static str {
    match noise {
        NoiseModel::White => "white",
        NoiseModel::Colored => "colored",
        NoiseModel::Drift => "drifting load",
        NoiseModel::Process => "process",
    }
}

impl Report {
    /// What `identify` prints.
    pub fn to_text(&self) -> String {
        let result = &self.identification;
        let mut parts = vec![self.summarize() + "\n"];
        parts.extend(
            [self.tabulate_channels(), self.tabulate_fit(), self.tabulate_poles()]
                .iter()
                .map(Table::to_text),
        );
        parts.extend(
            result
                .arx
                .as_ref()
                .filter(|_| self.is_arx())
                .map(|fit| self.tabulate_coefficients(fit).to_text()),
        );
        parts.push(
            self.list_verdicts().join("\n").replace(|c: char| c.is_control() && c != '\n', " "),
        );
        parts.join("\n")
    }

    /// The notes, the warnings, and the checks that passed.
    pub(super) fn list_verdicts(&self) -> Vec<String> {
        let mut verdicts = [self.source.notes.clone(), self.format_warnings()].concat();
        if self.identification.excitation.iter().all(|&excitation| excitation == Excitation::Enough)
        {
            verdicts.push("All inputs are sufficiently exciting.".to_owned());
        }
        if self.identification.changes.is_empty() {
            verdicts.push("No change of the dynamics was found.".to_owned());
        }
        verdicts
    }

    pub(super) fn summarize(&self) -> String {
        let (result, (sample_time, unit)) = (&self.identification, self.get_time_base());
        let period = self
            .sample_time
            .map(|_| format!(", sample time {} {unit}", format_number(sample_time)))
            .unwrap_or_default();
        let model = match result.arx.as_ref().filter(|_| self.is_arx()) {
            Some(fit) => format!(
                "ARX model with {} lags, fitted to {} steps",
                fit.model.lags(),
                fit.step_count
            ),
            None => format!("State-space model of order {}", result.poles.len()),
        };
        format!("{} rows, {} samples{period}. {model}.", self.source.row_count, result.row_count)
    }

    pub(super) fn tabulate_channels(&self) -> Table {
        let (sample_time, unit) = self.get_time_base();
        let has_rates = self.identification.channels.iter().any(|row| row[0].is_integrating);
        let mut columns = ["input", "output", "steady-state gain"].map(String::from).to_vec();
        columns.extend(has_rates.then(|| {
            format!(
                "integrator's rate, per {}",
                unit.strip_suffix('s').filter(|_| unit.len() > 3).unwrap_or(unit)
            )
        }));
        columns.extend([format!("time constant, {unit}"), format!("dead time, {unit}")]);
        let mut table =
            Table::new("", "Responses ± 95% intervals", columns.iter().map(String::as_str));
        for (j, input) in self.input_names().iter().enumerate() {
            for (output, channel) in self
                .output_names()
                .iter()
                .zip(self.identification.channels.iter().map(|row| row[j]))
            {
                let mut cells: Vec<Cell> = vec![input.as_str().into(), output.as_str().into()];
                if channel.is_integrating {
                    cells.extend([
                        "integrates".into(),
                        format_interval(channel.gain.scale(sample_time.recip())),
                    ]);
                } else {
                    cells.push(format_interval(channel.gain));
                    cells.extend(has_rates.then(|| "".into()));
                }
                cells.extend(
                    [channel.time_constant, channel.dead_time]
                        .map(|time| format_interval(time.scale(sample_time))),
                );
                table.push(cells);
            }
        }
        table
    }

    pub(super) fn tabulate_fit(&self) -> Table {
        let result = &self.identification;
        let simulations = [
            ("whole log", Some(&result.simulation)),
            ("held-out rows", result.held_out.as_ref()),
            ("validation log", self.validation.as_ref()),
        ];
        let simulations: Vec<_> = simulations
            .into_iter()
            .filter_map(|(name, simulation)| Some((name, simulation?)))
            .collect();
        let caption = match result.simulation.restart_interval {
            Some(count) => format!("Fit of simulations of {count} samples at a time, in %"),
            None => "Fit of the free simulation, in %".to_owned(),
        };
        let mut table = Table::new(
            "",
            caption,
            ["output", "noise model"].into_iter().chain(simulations.iter().map(|pair| pair.0)),
        );
        for (i, name) in self.output_names().iter().enumerate() {
            let fits = simulations
                .iter()
                .map(|pair| pair.1.fit_percent[i])
                .map(|fit| if fit.is_nan() { "unknown".into() } else { fit.into() });
            table.push(
                [name.as_str().into(), name_noise(result.noise_models[i]).into()]
                    .into_iter()
                    .chain(fits),
            );
        }
        table
    }

    pub(super) fn tabulate_poles(&self) -> Table {
        let (sample_time, unit) = self.get_time_base();
        let (decay, period) = (format!("time constant, {unit}"), format!("period, {unit}"));
        let mut table =
            Table::new("", "Slowest poles", ["real", "± imaginary", "modulus", &decay, &period]);
        for pole in
            self.identification.poles.iter().filter(|pole| pole.im >= 0.0).take(MAX_LISTED_POLES)
        {
            let decay = if pole.norm() < 1.0 - 1e-12 {
                (-sample_time / pole.norm().ln()).into()
            } else {
                "does not decay".into()
            };
            let period = if pole.im > 0.0 {
                (std::f64::consts::TAU * sample_time / pole.arg()).into()
            } else {
                "".into()
            };
            table.push([pole.re.into(), pole.im.into(), pole.norm().into(), decay, period]);
        }
        table
    }

    pub(super) fn tabulate_coefficients(&self, fit: &ArxFit) -> Table {
        let name_terms = |names: &[String]| -> Vec<String> {
            let format_time =
                |lag| if lag == 0 { "[t]".to_owned() } else { format!("[t−{lag}]") };
            (0..fit.model.lags())
                .flat_map(|lag| names.iter().map(move |name| name.clone() + &format_time(lag)))
                .collect()
        };
        let terms =
            [name_terms(self.output_names()), name_terms(self.input_names()), vec!["1".to_owned()]]
                .concat();
        let columns = ["term"].into_iter().chain(self.output_names().iter().map(String::as_str));
        let mut table =
            Table::new("", "Coefficients of each output at t+1 ± 95% intervals", columns);
        for (j, term) in terms.into_iter().enumerate() {
            let pairs = fit.model.coefficients().col(j).iter().zip(fit.standard_errors.col(j));
            table.push([term.into()].into_iter().chain(pairs.map(|(&value, &standard_error)| {
                format_interval(Uncertain { value, standard_error })
            })));
        }
        table.push(
            ["one-step RMSE".into()]
                .into_iter()
                .chain(fit.model.noise().iter().map(|&rmse| rmse.into())),
        );
        table
    }

    /// A table for each group of outputs.
    pub(super) fn tabulate_candidates(&self) -> Vec<Table> {
        let tabulate = |group: &[CandidateSummary]| {
            let names: Vec<&str> =
                group[0].outputs.iter().map(|&i| self.output_names()[i].as_str()).collect();
            let columns = [
                "order",
                "noise model",
                "structure",
                "parameters",
                "BIC above the lowest",
                "simulation fit, %",
                "verdict",
            ];
            let mut table = Table::new("", format!("Candidates for {}", names.join(", ")), columns);
            let (lowest, mut sorted) =
                (group.iter().map(|c| c.bic).fold(f64::INFINITY, f64::min), Vec::from_iter(group));
            sorted.sort_by_key(|candidate| candidate.order);
            for candidate in sorted {
                let is_delayed = candidate.delays.iter().any(|&delay| delay > 0.0);
                let features = [
                    ("integrator", candidate.is_integrating),
                    ("feedthrough", candidate.has_feedthrough),
                    ("dead time", is_delayed),
                ];
                let features: Vec<&str> =
                    features.iter().filter(|pair| pair.1).map(|pair| pair.0).collect();
                let verdicts = [
                    ("selected", candidate.is_selected),
                    ("unstable", candidate.is_unstable),
                    ("a slow mode that no input drives", candidate.has_spurious_mode),
                ];
                let noise_order = match candidate.noise_order {
                    0 => String::new(),
                    order => format!(", order {order}"),
                };
                table.push([
                    candidate.order.into(),
                    format!("{}{noise_order}", name_noise(candidate.noise)).into(),
                    features.join(", ").into(),
                    candidate.parameter_count.into(),
                    (candidate.bic - lowest).round().into(),
                    if candidate.is_unstable {
                        "".into()
                    } else {
                        (100.0 * (1.0 - candidate.simulation_error)).into()
                    },
                    verdicts.iter().find(|pair| pair.1).map_or("", |pair| pair.0).into(),
                ]);
            }
            table
        };
        self.identification
            .candidates
            .chunk_by(|a, b| a.outputs == b.outputs)
            .map(tabulate)
            .collect()
    }
}
